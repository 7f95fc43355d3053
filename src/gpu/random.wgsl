// The generator and the variates of `random/`, which explains them.

// A ChaCha state or block: word w is row w / 4, lane w % 4.
struct Block {
    a: vec4u,
    b: vec4u,
    c: vec4u,
    d: vec4u,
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

// The root of the chunk's gamma variate number `index`, for a shape of at least 1.
fn gamma_root(shape: f32, index: u32) -> f32 {
    let root_d = sqrt(shape - 1.0 / 3.0);
    let slope = (SQRT_2 / 3.0) / root_d;
    var z = bitcast<f32>(variate(GAMMA_NORMAL, index));
    var u = uniform_of(variate(GAMMA_UNIFORM, index));
    for (var attempt = 1u; !accepts(z, z * slope, u); attempt++) {
        if attempt > MAX_RETRIES {
            return root_d;
        }
        let words = chacha(advance(chunk.retries, index) + attempt * ONE_ATTEMPT).a;
        z = box_muller(words.x, words.y).x;
        u = uniform_of(words.z);
    }
    let t = z * slope;
    return fma(root_d, t, root_d) * sqrt(t + 1.0);
}

// U^(1 / 2·shape), which turns the root of a Gamma(shape + 1) into that of a Gamma(shape).
fn boost(shape: f32, index: u32) -> Wide {
    let ln_u = ln(uniform_of(variate(GAMMA_BOOST, index)));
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
