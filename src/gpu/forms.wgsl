// The quadratic forms ‖Lᵀw‖². `exposures` multiplies each weight by its row's σ, `products` sums
// Lᵀw over the rows of each panel, `columns` adds up the panels of a factor that has several, and
// `forms` takes the squared length. Neighbours, in `scratch` as among invocations, are different
// portfolios of one factor.

// The place in `scratch` of the exposure of a factor's first row. A correlation's σ are all 1, so
// its factors share the exposures of the first.
fn place_of_exposures(factor: u32, portfolio: u32) -> u32 {
    let rows_before = select(0u, factor * chunk.dim, chunk.scales > 0u);
    return chunk.exposures_at + rows_before * chunk.portfolios + portfolio;
}

// Here rows are counted through all the chunk's factors.
fn weigh_row(row: u32, portfolio: u32) -> f32 {
    let weight = table[chunk.weights_at + portfolio * chunk.dim + row % chunk.dim];
    if (weight & ~SIGN) == 0u {
        return 0.0;
    }
    var sigma = Wide(1.0, 0);
    if chunk.scales > 0u {
        sigma = split_exponent(scratch[chunk.sigmas_at + row]);
    }
    let parts = widen(weight & ~SIGN);
    let size = times(sigma.fraction, Wide(parts.fraction, parts.exponent + sigma.exponent));
    // From here on the form overflows anyway, and no sum of such terms does.
    return min(size, 0x1p80f) * select(1.0, -1.0, (weight & SIGN) != 0u);
}

@compute @workgroup_size(WORKGROUP)
fn exposures(given: Builtins) {
    let invocation = Invocation(given.workgroup, given.grid, given.lane);
    let count = chunk.sums_at - chunk.exposures_at;
    for (var item = first_item(invocation); item < count; item += stride(invocation)) {
        let exposure = weigh_row(item / chunk.portfolios, item % chunk.portfolios);
        scratch[chunk.exposures_at + item] = exposure;
    }
    sign_receipt(invocation);
}

// The place in `scratch` of one of a form's sums. The first `dim` of them end as Lᵀw.
fn place_of_sum(factor: u32, portfolio: u32, sum: u32) -> u32 {
    return chunk.sums_at + (factor * chunk.sums_per_form + sum) * chunk.portfolios + portfolio;
}

// A panel's part of Lᵀw in a quad: column j and the next three, which share the reading of each
// row's 1/length and exposure. Here factors are counted from the panel's first.
fn sum_quad(panel: Panel, factor: u32, j: u32, portfolio: u32) {
    let level = panel.level;
    let exposures_at = place_of_exposures(panel.first_factor + factor, portfolio);
    var sums = vec4f();
    // From the last row up, so that neighbours read the same row at the same time.
    var k = level.bottom;
    loop {
        k--;
        let row = row_of(panel, factor, k);
        let scale = memory[row.scale_at];
        let quad = vec4f(
            entry_of(row, scale, j),
            entry_of(row, scale, j + 1u),
            entry_of(row, scale, j + 2u),
            entry_of(row, scale, j + 3u),
        );
        sums = fma(quad, vec4f(scratch[exposures_at + k * chunk.portfolios]), sums);
        if k <= max(j, level.top) {
            break;
        }
    }
    let at = place_of_sum(panel.first_factor + factor, portfolio, level.sums_before + j);
    scratch[at] = sums.x;
    if j + 1u < level.bottom { scratch[at + chunk.portfolios] = sums.y; }
    if j + 2u < level.bottom { scratch[at + 2u * chunk.portfolios] = sums.z; }
    if j + 3u < level.bottom { scratch[at + 3u * chunk.portfolios] = sums.w; }
}

// One workgroup for each panel and set of portfolios.
@compute @workgroup_size(WORKGROUP)
fn products(given: Builtins) {
    let invocation = Invocation(given.workgroup, given.grid, given.lane);
    let sets = (chunk.portfolios - 1u) / chunk.portfolios_per_workgroup + 1u;
    let panel = panel_of(workgroup_number(invocation) / sets);
    draw_panel(panel, invocation.lane);
    let first = workgroup_number(invocation) % sets * chunk.portfolios_per_workgroup;
    let portfolios = min(chunk.portfolios_per_workgroup, chunk.portfolios - first);
    let quads = (panel.level.bottom + 3u) / 4u;
    let count = panel.factors * quads * portfolios;
    for (var item = invocation.lane; item < count; item += WORKGROUP) {
        // item = (factor · quads + quad) · portfolios + portfolio
        let inner = divide(item, portfolios);
        let outer = divide(inner.quotient, quads);
        sum_quad(panel, outer.quotient, 4u * outer.remainder, first + inner.remainder);
    }
    sign_receipt(invocation);
}

// Leaves entry j of Lᵀw in the place of the first level's sum. Levels above row j have no part in it.
fn add_levels(factor: u32, portfolio: u32, j: u32) {
    var sum = 0.0;
    var at = place_of_sum(factor, portfolio, j);
    for (var number = 0u; number < chunk.levels; number++) {
        let bottom = level_of(number).bottom;
        if bottom <= j {
            break;
        }
        sum += scratch[at];
        at += bottom * chunk.portfolios;
    }
    scratch[place_of_sum(factor, portfolio, j)] = sum;
}

@compute @workgroup_size(WORKGROUP)
fn columns(given: Builtins) {
    let invocation = Invocation(given.workgroup, given.grid, given.lane);
    let count = chunk.factors * chunk.dim * chunk.portfolios;
    for (var item = first_item(invocation); item < count; item += stride(invocation)) {
        let column = item / chunk.portfolios;
        add_levels(column / chunk.dim, item % chunk.portfolios, column % chunk.dim);
    }
    sign_receipt(invocation);
}

// Summed in quarters, so that it can stop at the largest number without passing it.
fn squared_length(factor: u32, portfolio: u32) -> f32 {
    let first = place_of_sum(factor, portfolio, 0u);
    var quarter = 0.0;
    for (var j = 0u; j < chunk.dim; j++) {
        let halved = min(0.5 * abs(scratch[first + j * chunk.portfolios]), 0x1p63f);
        quarter = min(fma(halved, halved, quarter), QUARTER_OF_HUGE);
    }
    return 4.0 * quarter;
}

@compute @workgroup_size(WORKGROUP)
fn forms(given: Builtins) {
    let invocation = Invocation(given.workgroup, given.grid, given.lane);
    let count = chunk.factors * chunk.portfolios;
    for (var form = first_item(invocation); form < count; form += stride(invocation)) {
        let variance = squared_length(form / chunk.portfolios, form % chunk.portfolios);
        results[chunk.results_at + form] = variance;
    }
    sign_receipt(invocation);
}
