// The Onion sampler of `distributions/lkj/onion.rs`, for a chunk of consecutive factors. Row k of
// a factor is k normals and the root of a gamma variate, divided by their length.
//
//     roots → entries                                           the factors
//     roots, sigmas → exposures → products → columns → forms    their quadratic forms
//
// `roots` and `sigmas`, in `rows.wgsl`, leave one number for each row in `scratch`. The normals
// never go there: a workgroup of `entries` or `products` draws those of a panel of rows into its own
// memory, by `panel.wgsl`. The passes from `exposures` on are in `forms.wgsl`.
//
// Lavapipe, which runs the tests, has two habits:
// - It silently ends an invocation's loops after 65,535 turns in all. `Budget` and `Panels` keep
//   them below about 10,000.
// - It runs the body of a `for` loop once more than needed, with every lane switched off. So two
//   costly loops of few turns have their test at the end.

// One workgroup for each panel. Neighbours write neighbouring words.
@compute @workgroup_size(WORKGROUP)
fn entries(given: Builtins) {
    let invocation = Invocation(given.workgroup, given.grid, given.lane);
    let panel = panel_of(workgroup_number(invocation));
    draw_panel(panel, invocation.lane);
    let first_row = panel.first_factor * chunk.dim + panel.level.top;
    let first = chunk.results_at + first_row * chunk.dim;
    for (var entry = invocation.lane; entry < panel.rows * chunk.dim; entry += WORKGROUP) {
        let place = divide(entry, chunk.dim);
        let row = nth_row(panel, place.quotient);
        results[first + entry] = entry_of(row, memory[row.scale_at], place.remainder);
    }
    sign_receipt(invocation);
}
