//! From one matrix to its repair.
//!
//! `blocks` looks among the fixed entries for a plain conflict, and for eigenvectors that they force.
//! `newton` then solves the dual problem. If that has no solution, `witness` says whose fault it is.

use super::blocks::{Face, NO_ROOM, tight_blocks};
use super::newton::{Dual, Outcome};
use super::pattern::Pattern;
use super::witness;
use crate::batch::Context;
use crate::error::{Error, Result};
use crate::linalg::{Dense, Factorizer, Matrix, margin};

/// Overwrites a correlation matrix that needs it. `fixed` is empty, or as large as the matrix.
pub fn repair(
    cx: &Context,
    dim: usize,
    entries: &mut [f64],
    fixed: &[bool],
    min_eigenvalue: f64,
) -> Result<()> {
    // An eigenvalue that is below the floor only by rounding needs no repair.
    let rounding = 2.0 * margin::<f64>(dim);
    if Factorizer::shifted(dim, (min_eigenvalue - rounding).max(0.0)).is_definite(cx, entries)? {
        return Ok(());
    }
    let (matrix, floor) = (Matrix::square(entries, dim), min_eigenvalue.max(rounding));
    let is_fixed = |i, j| !fixed.is_empty() && (fixed[i * dim + j] || fixed[j * dim + i]);
    let (pattern, blocks) =
        (Pattern::new(dim, is_fixed), tight_blocks(cx, matrix, is_fixed, floor)?);
    let least = (floor - witness::rounding(dim)).max(rounding);
    if let Some(block) = blocks.iter().find(|block| block.spectrum.values[0] < least) {
        let axis = block.axis(0, dim);
        return Err(Error::Conflict(witness::conflict(|i, j| axis[i] * axis[j], matrix, floor)));
    }

    let face = Face::of(cx, &blocks, matrix, floor)?;
    let solve = |face| Dual::new(matrix, &pattern, floor, &blocks, face).solve(cx);
    // A floor of 1 leaves only the identity, and nothing to search for.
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
                (answer[i][j], answer[j][i]) = (matrix.get(i, j), matrix.get(i, j));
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
