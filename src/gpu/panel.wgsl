// A panel of rows in a workgroup's own memory, which its normals never leave. `panels.rs` says what
// a panel is.

// A panel's normals, in the order of their stream. Then each row's 1/length, and then each row's
// Lₖₖ. Until those are known, their places and some after them hold the parts of each row's Σz².
var<workgroup> memory: array<f32, WORKGROUP_WORDS>;

// The rows from `top` to before `bottom`. Its namesake in `panels.rs` explains the rest.
struct Level {
    top: u32,
    bottom: u32,
    parts: u32,
    sums_before: u32,
}

fn level_of(number: u32) -> Level {
    let at = 4u * number;
    return Level(table[at], table[at + 1u], table[at + 2u], table[at + 3u]);
}

// One level of so many `factors`, from `first_factor` on.
struct Panel {
    level: Level,
    first_factor: u32,
    factors: u32,
    normals_per_factor: u32,
    rows: u32,
}

fn below_diagonal(rows: u32) -> u32 {
    return rows * (rows - 1u) / 2u;
}

// A panel past the chunk's last has no factors.
fn panel_of(number: u32) -> Panel {
    let level = level_of(number % chunk.levels);
    let first_factor = min(number / chunk.levels * chunk.factors_per_panel, chunk.factors);
    let factors = min(chunk.factors_per_panel, chunk.factors - first_factor);
    let normals = below_diagonal(level.bottom) - below_diagonal(level.top);
    return Panel(level, first_factor, factors, normals, factors * (level.bottom - level.top));
}

// Row k of one of the chunk's factors, and its places in `memory`.
struct Row {
    factor: u32,
    k: u32,
    normals_at: u32,
    scale_at: u32,
    diagonal_at: u32,
}

// Here factors are counted from the panel's first.
fn row_of(panel: Panel, factor: u32, k: u32) -> Row {
    let level = panel.level;
    let index = factor * (level.bottom - level.top) + k - level.top;
    let above = below_diagonal(k) - below_diagonal(level.top);
    let normals_at = factor * panel.normals_per_factor + above;
    let scale_at = panel.factors * panel.normals_per_factor + index;
    return Row(panel.first_factor + factor, k, normals_at, scale_at, scale_at + panel.rows);
}

fn nth_row(panel: Panel, index: u32) -> Row {
    let place = divide(index, panel.level.bottom - panel.level.top);
    return row_of(panel, place.quotient, panel.level.top + place.remainder);
}

// Puts four consecutive words of a block in `memory`, as normals, if their places are below `count`.
fn keep_normals(words: vec4u, place: u32, count: u32) {
    let normals = four_normals(words);
    let places = place + SIDE * vec4u(0u, 1u, 2u, 3u);
    if places.x < count { memory[places.x] = normals.x; }
    if places.y < count { memory[places.y] = normals.y; }
    if places.z < count { memory[places.z] = normals.z; }
    if places.w < count { memory[places.w] = normals.w; }
}

fn draw_normals(panel: Panel, lane: u32) {
    let first = panel.first_factor * below_diagonal(chunk.dim) + below_diagonal(panel.level.top);
    let count = panel.factors * panel.normals_per_factor;
    let end = blocks_for(DIRECTION, first + count);
    var block = blocks_before(DIRECTION, first) + lane;
    loop {
        let words = block_of(DIRECTION, block);
        let place = place_of(DIRECTION, block) - first;
        keep_normals(words.a, place, count);
        keep_normals(words.b, place + 4u * SIDE, count);
        keep_normals(words.c, place + 8u * SIDE, count);
        keep_normals(words.d, place + 12u * SIDE, count);
        block += WORKGROUP;
        if block >= end {
            break;
        }
    }
}

// Σz² of each row, in interleaved parts.
fn sum_squares(panel: Panel, lane: u32) {
    for (var item = lane; item < panel.rows * panel.level.parts; item += WORKGROUP) {
        let place = divide(item, panel.level.parts);
        let row = nth_row(panel, place.quotient);
        let part = place.remainder;
        var squares = 0.0;
        for (var j = part; j < row.k; j += panel.level.parts) {
            let z = memory[row.normals_at + j];
            squares = fma(z, z, squares);
        }
        memory[row.scale_at + part * panel.rows] = squares;
    }
}

// 1/length = 1/√(root² + Σz²), and Lₖₖ = root/length, which is at least the smallest normal number.
fn scale_and_diagonal(row: Row, squares: f32) -> vec2f {
    if row.k == 0u {
        return vec2f(1.0);
    }
    // Both uses take out the 2^ROOT_EXPONENT that a root is kept with.
    let root = scratch[row.factor * (chunk.dim - 1u) + row.k - 1u];
    // Halved, because the square of the largest root could round up to overflow.
    let half_root = times(root, Wide(1.0, -ROOT_EXPONENT - 1));
    let scale = 0.5 * inverseSqrt(fma(half_root, half_root, 0.25 * squares));
    return vec2f(scale, min(times(root * scale, Wide(1.0, -ROOT_EXPONENT)), 1.0));
}

fn normalize_rows(panel: Panel, lane: u32) {
    for (var index = lane; index < panel.rows; index += WORKGROUP) {
        let row = nth_row(panel, index);
        var squares = 0.0;
        for (var part = 0u; part < panel.level.parts; part++) {
            squares += memory[row.scale_at + part * panel.rows];
        }
        let pair = scale_and_diagonal(row, squares);
        memory[row.scale_at] = pair.x;
        memory[row.diagonal_at] = pair.y;
    }
}

// Fills `memory`. Every invocation of a workgroup must call this, with the same panel.
fn draw_panel(panel: Panel, lane: u32) {
    draw_normals(panel, lane);
    workgroupBarrier();
    sum_squares(panel, lane);
    workgroupBarrier();
    normalize_rows(panel, lane);
    workgroupBarrier();
}

// Lₖⱼ, for any j. The caller reads the row's 1/length, which may then serve several entries.
fn entry_of(row: Row, scale: f32, j: u32) -> f32 {
    let is_below = j < row.k;
    let number = memory[select(row.diagonal_at, row.normals_at + j, is_below)];
    return number * select(f32(j == row.k), scale, is_below);
}
