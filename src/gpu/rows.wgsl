// The variates of which a row has one: the root of its gamma variate, and a covariance's σ.

// A root is kept times 2⁶⁰, since one below the range of f32 can still give a diagonal within it.
const ROOT_EXPONENT = 60;

// bₖ = η + (d − 1 − k)/2. Row k of factor n has root number n(d − 1) + k − 1, and row 0 has none.
fn shape_of(index: u32) -> f32 {
    let factor = index / (chunk.dim - 1u);
    let rows_below = (factor + 1u) * (chunk.dim - 1u) - 1u - index;
    return bitcast<f32>(table[chunk.concentrations_at + factor % chunk.concentrations]) + f32(rows_below) * 0.5;
}

fn store_root(index: u32, shape: f32, root: f32, boost_word: u32) {
    let shrink = boost(shape, boost_word);
    scratch[index] = times(root, Wide(shrink.fraction, shrink.exponent + ROOT_EXPONENT));
}

// The three streams keep in step, so a block of each makes sixteen roots. Retries come last,
// because invocations run in lockstep: among neighbours, nearly every word has one that needs it.
fn draw_roots(block: u32) {
    let normals = normals_of(block_of(GAMMA_NORMAL, block));
    let uniforms = block_of(GAMMA_UNIFORM, block);
    let boosts = block_of(GAMMA_BOOST, block);
    let first = place_of(GAMMA_NORMAL, block);
    var rejected = 0u;
    for (var word = 0u; word < SIDE; word++) {
        let index = first + word * SIDE;
        if index < chunk.factors * (chunk.dim - 1u) {
            let shape = shape_of(index);
            let z = bitcast<f32>(word_of(normals, word));
            let root = try_gamma_root(shape, z, word_of(uniforms, word));
            if root == REJECTED {
                rejected |= 1u << word;
            } else {
                store_root(index, shape, root, word_of(boosts, word));
            }
        }
    }
    for (; rejected != 0u; rejected &= rejected - 1u) {
        let word = firstTrailingBit(rejected);
        let index = first + word * SIDE;
        let shape = shape_of(index);
        let root = retry_gamma_root(shape, advance(chunk.retries, index));
        store_root(index, shape, root, word_of(boosts, word));
    }
}

@compute @workgroup_size(WORKGROUP)
fn roots(given: Builtins) {
    let invocation = Invocation(given.workgroup, given.grid, given.lane);
    let count = blocks_for(GAMMA_NORMAL, chunk.factors * (chunk.dim - 1u));
    for (var block = first_item(invocation); block < count; block += stride(invocation)) {
        draw_roots(block);
    }
    sign_receipt(invocation);
}

// The halves of a 64-bit word are in neighbouring blocks, so two blocks make sixteen σ.
fn draw_sigmas(block: u32) {
    let low = block_of(COVARIANCE_SCALE, block);
    let high = block_of(COVARIANCE_SCALE, block + 1u);
    for (var word = 0u; word < SIDE; word++) {
        let row = (place_of(COVARIANCE_SCALE, block) + word * SIDE) / 2u;
        if row < chunk.factors * chunk.dim {
            let standard = half_cauchy(word_of(low, word), word_of(high, word));
            let scale = widen(table[chunk.scales_at + row % chunk.scales]);
            scratch[chunk.sigmas_at + row] = times(standard, scale);
        }
    }
}

@compute @workgroup_size(WORKGROUP)
fn sigmas(given: Builtins) {
    let invocation = Invocation(given.workgroup, given.grid, given.lane);
    let count = blocks_for(COVARIANCE_SCALE, 2u * chunk.factors * chunk.dim) / 2u;
    for (var pair = first_item(invocation); pair < count; pair += stride(invocation)) {
        draw_sigmas(2u * pair);
    }
    sign_receipt(invocation);
}
