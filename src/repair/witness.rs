//! Which fixed entries cannot all hold.
//!
//! The proof is a witness: a positive semidefinite W that is 0 outside the kept entries. Every matrix
//! that keeps those of G has an eigenvalue of at most ⟨W, G⟩ / trace W. A principal block of a
//! witness is one too, which narrows down the variables at fault.

use super::spectrum::Spectrum;
use crate::batch::Context;
use crate::error::{Conflict, Result};
use crate::linalg::{Dense, Matrix};

/// What a computed eigenvalue of a correlation matrix may be off by.
pub fn rounding(dim: usize) -> f64 {
    4.0 * dim as f64 * f64::EPSILON
}

/// The conflict that diverging multipliers Z point to. Its witness is λ_max(Z) · I − Z.
pub fn from_multipliers(
    cx: &Context,
    multipliers: &Dense,
    matrix: Matrix<f64>,
    floor: f64,
) -> Result<Conflict> {
    let largest = Spectrum::of(cx, Dense::copy_of(multipliers.view())?)?.largest();
    Ok(conflict(|i, j| largest * f64::from(i == j) - multipliers[i][j], matrix, floor))
}

/// The fewest of a witness's heaviest variables that prove about as much as all of them do.
pub fn conflict(
    witness: impl Fn(usize, usize) -> f64,
    matrix: Matrix<f64>,
    floor: f64,
) -> Conflict {
    let dim = matrix.shape()[0];
    let mut variables: Vec<_> = (0..dim).collect();
    variables.sort_by(|&i, &j| witness(j, j).total_cmp(&witness(i, i)));
    let (mut product, mut trace, mut bounds) = (0.0, 0.0, Vec::new());
    for (count, &i) in variables.iter().enumerate() {
        let earlier: f64 =
            variables[..count].iter().map(|&j| witness(i, j) * matrix.get(i, j)).sum();
        product += witness(i, i) + 2.0 * earlier;
        trace += witness(i, i);
        bounds.push(product / trace);
    }
    // A bound is enough if it is half as negative as the least, or within 1% of a positive one.
    let least = bounds.iter().copied().fold(f64::INFINITY, f64::min);
    let enough = if least < 0.0 { least / 2.0 } else { least * 1.01 }.max(least + rounding(dim));
    let is_enough = |&bound: &f64| bound <= enough && (bound < floor) == (least < floor);
    let last = bounds.iter().position(is_enough).unwrap_or(dim - 1);
    variables.truncate(last + 1);
    variables.sort_unstable();
    let eigenvalue = if bounds[last].abs() <= rounding(dim) { 0.0 } else { bounds[last] };
    let is_proven = eigenvalue <= 0.0 || eigenvalue < floor - rounding(dim);
    Conflict {
        index: Vec::new(),
        variables,
        has_bounds: false,
        eigenvalue: is_proven.then_some(eigenvalue),
        floor,
    }
}
