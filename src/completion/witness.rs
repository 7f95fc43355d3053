//! Which fixed entries and bounds cannot all hold.
//!
//! The proof is a witness: a positive semidefinite W that is 0 wherever there is no bound. Every
//! matrix R has an eigenvalue of at most ⟨W, R⟩ / trace W, and the bounds limit that. A principal
//! block of a witness is one too, which narrows down the variables at fault.

use crate::error::Conflict;
use crate::support::Bounds;

/// What a computed eigenvalue of a correlation matrix may be off by.
pub fn rounding(dim: usize) -> f64 {
    4.0 * dim as f64 * f64::EPSILON
}

/// The fewest of a witness's heaviest variables that prove about as much as all of them do.
pub fn conflict(witness: impl Fn(usize, usize) -> f64, bounds: &Bounds, floor: f64) -> Conflict {
    let dim = bounds.dim();
    let mut variables: Vec<_> = (0..dim).collect();
    variables.sort_by(|&i, &j| witness(j, j).total_cmp(&witness(i, i)));
    let (mut product, mut trace, mut limits) = (0.0, 0.0, Vec::new());
    for (count, &i) in variables.iter().enumerate() {
        let earlier: f64 =
            variables[..count].iter().map(|&j| bounds.most(i, j, witness(i, j))).sum();
        product += witness(i, i) + 2.0 * earlier;
        trace += witness(i, i);
        limits.push(product / trace);
    }
    // A limit is enough if it is half as negative as the least, or within 1% of a positive one.
    let least = limits.iter().copied().fold(f64::INFINITY, f64::min);
    let enough = if least < 0.0 { least / 2.0 } else { least * 1.01 }.max(least + rounding(dim));
    let is_enough = |&limit: &f64| limit <= enough && (limit < floor) == (least < floor);
    let last = limits.iter().position(is_enough).unwrap_or(dim - 1);
    variables.truncate(last + 1);
    variables.sort_unstable();
    let eigenvalue = if limits[last].abs() <= rounding(dim) { 0.0 } else { limits[last] };
    let is_proven = eigenvalue <= 0.0 || eigenvalue < floor - rounding(dim);
    let is_range = |i, j| !bounds.is_fixed(i, j) && !bounds.is_free(i, j);
    let has_bounds = variables.iter().any(|&i| variables.iter().any(|&j| is_range(i, j)));
    let eigenvalue = is_proven.then_some(eigenvalue);
    Conflict { index: Vec::new(), variables, has_bounds, eigenvalue, floor }
}
