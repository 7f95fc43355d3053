// The Onion sampler of `distributions/lkj/onion.rs`, for a chunk of consecutive factors.
//
//     variates → rows → entries                        the factors
//                     → exposures → columns → forms    their quadratic forms
//
// Each pass shares the things that it is named after among its invocations, and leaves its results
// in `scratch`. So no random block is computed twice, and neighbours write neighbouring words.
//
// Lavapipe silently ends an invocation's loops after 65,535 turns in all. `Budget` keeps them to
// about 10,000.

// The whole tiles of a stream that hold the chunk's variates.
struct Tiles {
    // Of the first block.
    counter: vec4u,
    // The number of the first tile in `scratch`.
    first: u32,
    // The place in `scratch` of the chunk's first variate.
    at: u32,
}

// `Header` in `task.rs` is its twin.
struct Chunk {
    key: array<vec4u, 2>,
    // The counter of the first gamma variate's retries.
    retries: vec4u,
    streams: array<Tiles, STREAMS>,
    blocks: u32,
    dim: u32,
    factors: u32,
    portfolios: u32,
    // `table` holds so many concentrations, then so many prior scales, then the weights. The
    // parameters repeat if there are too few.
    concentrations: u32,
    scales: u32,
    // Places in `scratch`: for each row, 1/length and Lₖₖ.
    rows_at: u32,
    // For each row and portfolio, those two times the row's weight.
    exposures_at: u32,
    results_at: u32,
    serial: u32,
}

// `Receipt` in `transfer.rs` is its twin, and says why it is needed.
struct Receipt {
    serial: atomic<u32>,
    workgroups: atomic<u32>,
}

@group(0) @binding(0) var<uniform> chunk: Chunk;
@group(0) @binding(1) var<storage, read> table: array<u32>;
@group(0) @binding(2) var<storage, read_write> scratch: array<u32>;
@group(0) @binding(3) var<storage, read_write> receipt: Receipt;
@group(0) @binding(4) var<storage, read_write> results: array<f32>;

// A grid has a second axis because a device limits the first.
struct Invocation {
    @builtin(workgroup_id) workgroup: vec3u,
    @builtin(num_workgroups) grid: vec3u,
    @builtin(local_invocation_index) lane: u32,
}

fn workgroup_number(invocation: Invocation) -> u32 {
    return invocation.workgroup.y * invocation.grid.x + invocation.workgroup.x;
}

// An invocation takes this thing, and then each one that is a stride further on.
fn first(invocation: Invocation) -> u32 {
    return workgroup_number(invocation) * WORKGROUP + invocation.lane;
}

fn stride(invocation: Invocation) -> u32 {
    return invocation.grid.x * invocation.grid.y * WORKGROUP;
}

// Counts a workgroup, once all its invocations have got here. Every pass ends with this.
fn sign_receipt(invocation: Invocation) {
    storageBarrier();
    if invocation.lane == 0u {
        if atomicAdd(&receipt.workgroups, 1u) == 0u {
            atomicStore(&receipt.serial, chunk.serial);
        }
    }
}

fn load(at: u32) -> f32 {
    return bitcast<f32>(scratch[at]);
}

fn store(at: u32, value: f32) {
    scratch[at] = bitcast<u32>(value);
}

fn variate(stream: u32, index: u32) -> u32 {
    return scratch[chunk.streams[stream].at + index];
}

fn below_diagonal(rows: u32) -> u32 {
    return rows * (rows - 1u) / 2u;
}

// The place in `scratch` of the normals of row k.
fn normals_at(factor: u32, k: u32) -> u32 {
    return chunk.streams[DIRECTION].at + factor * below_diagonal(chunk.dim) + below_diagonal(k);
}

// Writes four consecutive words of a block to their places in its tile.
fn interleave(at: u32, words: vec4u, normal: bool) {
    var values = words;
    if normal {
        values = bitcast<vec4u>(vec4f(box_muller(words.x, words.y), box_muller(words.z, words.w)));
    }
    scratch[at] = values.x;
    scratch[at + SIDE] = values.y;
    scratch[at + 2u * SIDE] = values.z;
    scratch[at + 3u * SIDE] = values.w;
}

// One block of one stream: sixteen normals, or sixteen plain words.
fn draw_block(block: u32) {
    let tile = block / SIDE;
    var stream = 0u;
    for (var next = 1u; next < STREAMS; next++) {
        stream += u32(tile >= chunk.streams[next].first);
    }
    let tiles = chunk.streams[stream];
    let words = chacha(advance(tiles.counter, block - tiles.first * SIDE));
    let normal = stream == DIRECTION || stream == GAMMA_NORMAL;
    let at = tile * SIDE * SIDE + block % SIDE;
    interleave(at, words.a, normal);
    interleave(at + 4u * SIDE, words.b, normal);
    interleave(at + 8u * SIDE, words.c, normal);
    interleave(at + 12u * SIDE, words.d, normal);
}

@compute @workgroup_size(WORKGROUP)
fn variates(invocation: Invocation) {
    let count = chunk.blocks;
    for (var block = first(invocation); block < count; block += stride(invocation)) {
        draw_block(block);
    }
    sign_receipt(invocation);
}

// 1/length and Lₖₖ of a row after the first.
fn normalize_row(factor: u32, k: u32) -> vec2f {
    let index = factor * (chunk.dim - 1u) + k - 1u;
    let shape = bitcast<f32>(table[factor % chunk.concentrations]) + f32(chunk.dim - 1u - k) * 0.5;
    let root = gamma_root(shape + f32(shape < 1.0), index);
    var shrink = Wide(1.0, 0);
    if shape < 1.0 {
        shrink = boost(shape, index);
    }
    var squares = 0.0;
    let start = normals_at(factor, k);
    for (var at = start; at < start + k; at++) {
        let z = load(at);
        squares = fma(z, z, squares);
    }
    // Halved, because the square of the root of the largest shape could round up to overflow.
    let half_root = times(0.5 * root, shrink);
    let scale = 0.5 * inverseSqrt(fma(half_root, half_root, 0.25 * squares));
    return vec2f(scale, min(times(root * scale, shrink), 1.0));
}

fn finish_row(row: u32) {
    var pair = vec2f(1.0);
    if row % chunk.dim > 0u {
        pair = normalize_row(row / chunk.dim, row % chunk.dim);
    }
    store(chunk.rows_at + 2u * row, pair.x);
    store(chunk.rows_at + 2u * row + 1u, pair.y);
}

@compute @workgroup_size(WORKGROUP)
fn rows(invocation: Invocation) {
    let count = chunk.factors * chunk.dim;
    for (var row = first(invocation); row < count; row += stride(invocation)) {
        finish_row(row);
    }
    sign_receipt(invocation);
}

fn write_entry(entry: u32) {
    let row = entry / chunk.dim;
    let factor = row / chunk.dim;
    let k = row - factor * chunk.dim;
    let j = entry - row * chunk.dim;
    var value = 0.0;
    if j <= k {
        value = load(chunk.rows_at + 2u * row + u32(j == k));
    }
    if j < k {
        value *= load(normals_at(factor, k) + j);
    }
    results[chunk.results_at + entry] = value;
}

@compute @workgroup_size(WORKGROUP)
fn entries(invocation: Invocation) {
    let count = chunk.factors * chunk.dim * chunk.dim;
    for (var entry = first(invocation); entry < count; entry += stride(invocation)) {
        write_entry(entry);
    }
    sign_receipt(invocation);
}

// σ of a row of a covariance's factor, and 1 for a correlation's.
fn sigma(row: u32) -> f32 {
    if chunk.scales == 0u {
        return 1.0;
    }
    let low = variate(COVARIANCE_SCALE, 2u * row);
    let high = variate(COVARIANCE_SCALE, 2u * row + 1u);
    return times(half_cauchy(low, high), widen(table[chunk.concentrations + row % chunk.scales]));
}

fn weigh_row(index: u32) {
    let per_factor = chunk.portfolios * chunk.dim;
    let row = index / per_factor * chunk.dim + index % chunk.dim;
    let weight = table[chunk.concentrations + chunk.scales + index % per_factor];
    var exposure = 0.0;
    if (weight & ~SIGN) != 0u {
        let parts = widen(weight & ~SIGN);
        let spread = split_exponent(sigma(row));
        let size = times(spread.fraction, Wide(parts.fraction, parts.exponent + spread.exponent));
        // From here on the form overflows anyway, and 1/length < 2⁴⁵ cannot make this do so.
        exposure = min(size, 0x1p80f) * select(1.0, -1.0, (weight & SIGN) != 0u);
    }
    store(chunk.exposures_at + 2u * index, exposure * load(chunk.rows_at + 2u * row));
    store(chunk.exposures_at + 2u * index + 1u, exposure * load(chunk.rows_at + 2u * row + 1u));
}

@compute @workgroup_size(WORKGROUP)
fn exposures(invocation: Invocation) {
    let count = chunk.factors * chunk.portfolios * chunk.dim;
    for (var index = first(invocation); index < count; index += stride(invocation)) {
        weigh_row(index);
    }
    sign_receipt(invocation);
}

// Entry j of Lᵀw, in the place of its diagonal term, which no other invocation reads.
fn sum_column(index: u32) {
    let form = index / chunk.dim;
    let j = index % chunk.dim;
    let pairs = chunk.exposures_at + 2u * form * chunk.dim;
    var sum = load(pairs + 2u * j + 1u);
    // From the last row up, so that neighbours read the same row at the same time.
    var at = normals_at(form / chunk.portfolios, chunk.dim) + j;
    for (var k = chunk.dim - 1u; k > j; k--) {
        at -= k;
        sum = fma(load(at), load(pairs + 2u * k), sum);
    }
    store(pairs + 2u * j + 1u, sum);
}

@compute @workgroup_size(WORKGROUP)
fn columns(invocation: Invocation) {
    let count = chunk.factors * chunk.portfolios * chunk.dim;
    for (var index = first(invocation); index < count; index += stride(invocation)) {
        sum_column(index);
    }
    sign_receipt(invocation);
}

// ‖Lᵀw‖², summed in quarters so that it can stop at the largest number without passing it.
fn write_form(form: u32) {
    var quarter = 0.0;
    for (var j = 0u; j < chunk.dim; j++) {
        let column = load(chunk.exposures_at + 2u * (form * chunk.dim + j) + 1u);
        let halved = min(0.5 * abs(column), 0x1p63f);
        quarter = min(fma(halved, halved, quarter), QUARTER_OF_HUGE);
    }
    results[chunk.results_at + form] = 4.0 * quarter;
}

@compute @workgroup_size(WORKGROUP)
fn forms(invocation: Invocation) {
    let count = chunk.factors * chunk.portfolios;
    for (var form = first(invocation); form < count; form += stride(invocation)) {
        write_form(form);
    }
    sign_receipt(invocation);
}
