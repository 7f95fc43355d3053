//! From one matrix to its repair.

use super::blocks::{Face, NO_ROOM, tight_blocks};
use super::dense::Dense;
use super::newton::{Dual, Outcome};
use super::pattern::Pattern;
use super::witness;
use crate::batch::Context;
use crate::error::{Error, Result};
use crate::linalg::{Factorizer, Matrices, Matrix, margin};

/// Overwrites a correlation matrix that needs it. `fixed` is empty, or as large as the matrix.
pub fn repair(
    cx: &Context,
    dim: usize,
    entries: &mut [f64],
    fixed: &[bool],
    min_eigenvalue: f64,
) -> Result<()> {
    if is_valid(cx, dim, entries, min_eigenvalue)? {
        return Ok(());
    }
    let (matrix, floor) =
        (Matrix::square(entries, dim), min_eigenvalue.max(2.0 * margin::<f64>(dim)));
    let is_fixed = |i, j| !fixed.is_empty() && (fixed[i * dim + j] || fixed[j * dim + i]);
    let (pattern, blocks) =
        (Pattern::new(dim, is_fixed), tight_blocks(cx, matrix, is_fixed, floor)?);
    let least = (floor - witness::rounding(dim)).max(2.0 * margin::<f64>(dim));
    if let Some(block) = blocks.iter().find(|block| block.spectrum.values[0] < least) {
        let axis = block.axis(0, dim);
        return Err(Error::Conflict(witness::conflict(|i, j| axis[i] * axis[j], matrix, floor)));
    }

    let face = Face::of(cx, &blocks, matrix, floor)?;
    let solve = |face| Dual::new(matrix, &pattern, floor, &blocks, face).solve(cx);
    let mut outcome = match floor > 1.0 - NO_ROOM {
        true => Outcome::Solved(Dense::zeros([dim, dim])?),
        false => solve(face.as_ref())?,
    };
    if face.is_some() && matches!(outcome, Outcome::Unsolved(_)) {
        // Multipliers within a face make no witness.
        outcome = solve(None)?;
    }
    match outcome {
        Outcome::Solved(mut answer) => {
            for [i, j] in pattern.entries() {
                (answer.data[i * dim + j], answer.data[j * dim + i]) =
                    (matrix.get(i, j), matrix.get(i, j));
            }
            entries.copy_from_slice(&answer.data);
            Ok(())
        }
        Outcome::Unsolved(_) if pattern.pairs.is_empty() => {
            Err(Error::NotConverged { index: Vec::new(), floor })
        }
        Outcome::Unsolved(multipliers) => {
            Err(Error::Conflict(witness::from_multipliers(cx, &multipliers, matrix, floor)?))
        }
    }
}

/// Whether a correlation matrix is positive definite, with no eigenvalue below `min_eigenvalue` by
/// more than rounding.
fn is_valid(cx: &Context, dim: usize, entries: &[f64], min_eigenvalue: f64) -> Result<bool> {
    let shift = (min_eigenvalue - 2.0 * margin::<f64>(dim)).max(0.0);
    let shifted =
        Dense::from_fn([dim, dim], |i, j| if i == j { 1.0 - shift } else { entries[i * dim + j] })?;
    let (matrices, mut ln_det) =
        (Matrices { data: &shifted.data, starts: &[0], symmetric: true }, [0.0]);
    Factorizer::new(dim).factor(cx, matrices, &mut ln_det, None)?;
    cx.check().map(|()| ln_det[0] > f64::NEG_INFINITY)
}
