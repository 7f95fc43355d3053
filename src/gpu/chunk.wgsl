// What all passes share: the description of a chunk, its buffers, its streams and its receipt.

// Where a chunk begins in a stream.
struct StreamStart {
    // Of the first block of the first tile that the chunk touches.
    counter: vec4u,
    // The words of that tile which come before the chunk's.
    skipped: u32,
}

// `Header` in `task.rs` is its twin.
struct Chunk {
    key: array<vec4u, 2>,
    // The counter of the first gamma variate's retries.
    retries: vec4u,
    streams: array<StreamStart, STREAMS>,
    dim: u32,
    factors: u32,
    portfolios: u32,
    // `panels.rs` explains these.
    factors_per_panel: u32,
    levels: u32,
    sums_per_form: u32,
    portfolios_per_workgroup: u32,
    // `table` holds the levels, so many concentrations, so many prior scales, and the weights. The
    // parameters repeat if there are too few.
    concentrations_at: u32,
    concentrations: u32,
    scales_at: u32,
    scales: u32,
    weights_at: u32,
    // `scratch` holds the roots, the σ of each row, the exposures, and the sums of each form.
    sigmas_at: u32,
    exposures_at: u32,
    sums_at: u32,
    results_at: u32,
    serial: u32,
}

// `Receipt` in `transfer.rs` is its twin, and says why it is needed.
struct Receipt {
    serial: atomic<u32>,
    workgroups: atomic<u32>,
}

@group(0) @binding(0) var<uniform> chunk: Chunk;
// Its floats are kept as bits, so that subnormal ones survive.
@group(0) @binding(1) var<storage, read> table: array<u32>;
@group(0) @binding(2) var<storage, read_write> scratch: array<f32>;
@group(0) @binding(3) var<storage, read_write> receipt: Receipt;
@group(0) @binding(4) var<storage, read_write> results: array<f32>;

// What an entry point is given. On DX12 only the entry point itself can read `grid`: a function that
// is handed this whole gets the wrong numbers. So each starts by copying it to an `Invocation`.
struct Builtins {
    @builtin(workgroup_id) workgroup: vec3u,
    @builtin(num_workgroups) grid: vec3u,
    @builtin(local_invocation_index) lane: u32,
}

// A grid has a second axis because a device limits the first. So it can have a few more
// workgroups than were asked for.
struct Invocation {
    workgroup: vec3u,
    grid: vec3u,
    lane: u32,
}

fn workgroup_number(invocation: Invocation) -> u32 {
    return invocation.workgroup.y * invocation.grid.x + invocation.workgroup.x;
}

// In a pass without panels, an invocation takes this item, and each one a stride further on.
fn first_item(invocation: Invocation) -> u32 {
    return workgroup_number(invocation) * WORKGROUP + invocation.lane;
}

fn stride(invocation: Invocation) -> u32 {
    return invocation.grid.x * invocation.grid.y * WORKGROUP;
}

// Counts a workgroup, once all its invocations have got here. Every pass ends with this.
fn sign_receipt(invocation: Invocation) {
    storageBarrier();
    if invocation.lane == 0u {
        atomicAdd(&receipt.workgroups, 1u);
        if workgroup_number(invocation) == 0u {
            atomicStore(&receipt.serial, chunk.serial);
        }
    }
}

// Blocks are numbered from the start of the first tile that the chunk touches.
fn block_of(stream: u32, block: u32) -> Block {
    return chacha(advance(chunk.streams[stream].counter, block));
}

// The place of a block's first word among the chunk's words. Its others follow at steps of SIDE.
// Places before the chunk's wrap around, so one comparison rules out both ends.
fn place_of(stream: u32, block: u32) -> u32 {
    return block / SIDE * TILE + block % SIDE - chunk.streams[stream].skipped;
}

// The first block of the tile that holds the word at this place.
fn blocks_before(stream: u32, place: u32) -> u32 {
    return (chunk.streams[stream].skipped + place) / TILE * SIDE;
}

// The blocks of all the tiles that hold the chunk's first so many words.
fn blocks_for(stream: u32, words: u32) -> u32 {
    return blocks_before(stream, words + TILE - 1u);
}
