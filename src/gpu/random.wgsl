// The generator and the variates of `random/`, which explains them.

// A ChaCha state or block: word w is row w / 4, lane w % 4.
struct Block {
    a: vec4u,
    b: vec4u,
    c: vec4u,
    d: vec4u,
}

fn word_of(block: Block, word: u32) -> u32 {
    let odd = (word & 4u) != 0u;
    let row = select(select(block.a, block.b, odd), select(block.c, block.d, odd), word >= 8u);
    return row[word % 4u];
}

fn rotate(words: vec4u, bits: u32) -> vec4u {
    return (words << vec4u(bits)) | (words >> vec4u(32u - bits));
}

fn quarter_rounds(state: Block) -> Block {
    var s = state;
    s.a += s.b; s.d = rotate(s.d ^ s.a, 16u);
    s.c += s.d; s.b = rotate(s.b ^ s.c, 12u);
    s.a += s.b; s.d = rotate(s.d ^ s.a, 8u);
    s.c += s.d; s.b = rotate(s.b ^ s.c, 7u);
    return s;
}

// A 128-bit counter, `blocks` further on.
fn advance(counter: vec4u, blocks: u32) -> vec4u {
    var sum = counter;
    sum.x += blocks;
    sum.y += u32(sum.x < counter.x);
    sum.z += u32(sum.y < counter.y);
    sum.w += u32(sum.z < counter.z);
    return sum;
}

fn chacha(counter: vec4u) -> Block {
    let input = Block(CHACHA_CONSTANTS, chunk.key[0], chunk.key[1], counter);
    var s = input;
    for (var rounds = 0u; rounds < 8u; rounds += 2u) {
        s = quarter_rounds(s);
        s = quarter_rounds(Block(s.a, s.b.yzwx, s.c.zwxy, s.d.wxyz));
        s = Block(s.a, s.b.wxyz, s.c.zwxy, s.d.yzwx);
    }
    return Block(s.a + input.a, s.b + input.b, s.c + input.c, s.d + input.d);
}

// The midpoint of one of 2³¹ equal cells of (0, 1).
fn uniform_of(word: u32) -> f32 {
    return min(fma(f32(word >> 1u), 0x1p-31f, 0x1p-32f), BELOW_ONE);
}

// Two independent normals of variance ½, neither ever 0.
fn box_muller(radius: u32, angle: u32) -> vec2f {
    let size = sqrt(-ln(uniform_of(radius)));
    let q = fma(f32(bitcast<i32>(angle) >> 2u), 0x1p-30f, 0x1p-31f);
    let pair = select(size, -size, (angle & 1u) != 0u) * sin_cos_right_angles(q);
    return select(pair.yx, pair, (angle & 2u) != 0u);
}

fn four_normals(words: vec4u) -> vec4f {
    return vec4f(box_muller(words.x, words.y), box_muller(words.z, words.w));
}

// The bits of sixteen normals.
fn normals_of(words: Block) -> Block {
    return Block(
        bitcast<vec4u>(four_normals(words.a)),
        bitcast<vec4u>(four_normals(words.b)),
        bitcast<vec4u>(four_normals(words.c)),
        bitcast<vec4u>(four_normals(words.d)),
    );
}

// Marsaglia and Tsang's test, after a bound that spares nearly every proposal the logarithms.
fn accepts(z: f32, t: f32, u: f32) -> bool {
    let tz = t * z;
    if u * fma(min(t, 0.0), 6.0, 6.0) > tz * tz {
        return true;
    } else if t <= -1.0 {
        return false;
    }
    var excess = t * t * test_series(t);
    if abs(t) >= SERIES_BELOW {
        excess = (t * fma(t, fma(t, 1.0 / 3.0, -0.5), 1.0) - ln_1p(t)) / (t * t);
    }
    return ln_1p(-u) < z * z * excess * (-2.0 / 3.0);
}

const REJECTED = -1.0;

// A shape below 1 is drawn as one that is greater by 1, which `boost` then makes up for.
fn root_of_d(shape: f32) -> f32 {
    return sqrt(shape + f32(shape < 1.0) - 1.0 / 3.0);
}

// The root of a gamma variate, from a normal and a word for the test, or else REJECTED.
fn try_gamma_root(shape: f32, z: f32, word: u32) -> f32 {
    let root_d = root_of_d(shape);
    let t = z * ((SQRT_2 / 3.0) / root_d);
    if !accepts(z, t, uniform_of(word)) {
        return REJECTED;
    }
    return fma(root_d, t, root_d) * sqrt(t + 1.0);
}

// The root of a rejected variate, whose own blocks of retries have this counter.
fn retry_gamma_root(shape: f32, counter: vec4u) -> f32 {
    for (var attempt = 1u; attempt <= MAX_RETRIES; attempt++) {
        let words = chacha(counter + attempt * ONE_ATTEMPT).a;
        let root = try_gamma_root(shape, box_muller(words.x, words.y).x, words.z);
        if root != REJECTED {
            return root;
        }
    }
    return root_of_d(shape);
}

// U^(1 / 2·shape), which turns the root of a Gamma(shape + 1) into that of a Gamma(shape), or 1
// for a shape that was drawn as it is.
fn boost(shape: f32, word: u32) -> Wide {
    if shape >= 1.0 {
        return Wide(1.0, 0);
    }
    let ln_u = ln(uniform_of(word));
    // Past e⁻²⁰⁰ every result is the same, and the quotient might overflow.
    return wide_exp(ln_u / max(2.0 * shape, ln_u / -200.0));
}

// A standard half-Cauchy variate from a 64-bit word. Its tail probability is the distance of a
// 52-bit uniform from ½.
fn half_cauchy(low: u32, high: u32) -> f32 {
    let upper = (high & SIGN) != 0u;
    let words = select(~vec2u(low, high), vec2u(low, high), upper);
    let tail = fma(f32(words.y & ~SIGN), 0x1p-32f, (f32(words.x >> 12u) + 0.5) * 0x1p-52f);
    let sin_cos = sin_cos_right_angles(tail);
    let ratio = select(sin_cos, sin_cos.yx, upper);
    return ratio.x / ratio.y;
}
