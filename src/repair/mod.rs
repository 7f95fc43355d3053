//! The valid correlation matrix that is nearest to an invalid one. It needs the feature `repair`.
//!
//! ```
//! use elliptope::repair::{Options, nearest_correlation};
//!
//! let views = [1.0, 0.9, 0.9, 0.9, 1.0, 0.0, 0.9, 0.0, 1.0];
//! let nearest = nearest_correlation(3, &views, &Options::default())?;
//! assert!((nearest[1] - 0.743).abs() < 1e-3);
//!
//! // Keep the entries that are 0, and leave more room.
//! let fixed = views.map(|entry| entry == 0.0);
//! let kept = nearest_correlation(3, &views, &Options { fixed: &fixed, min_eigenvalue: 0.01 })?;
//! assert!(kept[5] == 0.0 && (kept[1] - 0.99 / 2f64.sqrt()).abs() < 1e-9);
//! # Ok::<(), elliptope::Error>(())
//! ```

mod blocks;
mod hessian;
mod nearest;
mod newton;
mod pattern;
mod spectrum;
mod witness;

use crate::batch::{Context, Cost, Rows, View, broadcast, current_pool, join, unravel};
pub use crate::error::Conflict;
use crate::error::{Defect, Error, Result};
use crate::linalg::MAX_DIM;
use crate::support::HeldMatrix;

const LARGEST_ENTRY: f64 = 100.0;

/// What a repair must keep to.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Options<'a> {
    /// True where an entry must be kept, in either triangle: one mask, or one for each matrix. By
    /// default it is empty, which fixes nothing.
    pub fixed: &'a [bool],
    /// No eigenvalue of a result is below this, which is from 0 to 1, and 1e-8 by default.
    pub min_eigenvalue: f64,
}

impl Default for Options<'_> {
    fn default() -> Self {
        Self { fixed: &[], min_eigenvalue: 1e-8 }
    }
}

/// The valid correlation matrix that is nearest, in the Frobenius norm, to each of some symmetric
/// matrices of `dim` rows with 1 on their diagonals. One triangle may be NaN.
///
/// A result is exactly symmetric, and its diagonal and its fixed entries are exact. A matrix that
/// needs no repair keeps every bit. The threads of the current rayon pool share the work, and do
/// not change the result.
///
/// # Errors
///
/// [`Error::Conflict`] if the fixed entries cannot all hold, and [`Error::NotConverged`] in place of
/// an unfinished answer.
pub fn nearest_correlation(dim: usize, matrices: &[f64], options: &Options) -> Result<Vec<f64>> {
    Error::check_limit("dim", dim as i128, 1, MAX_DIM)?;
    let batch = [View::batch("matrix", matrices, &[dim, dim])?.shape()[0]];
    let fixed =
        (!options.fixed.is_empty()).then(|| View::batch("fixed", options.fixed, &[dim, dim]));
    let mut stack = matrices.to_vec();
    let (fixed, floor) = (fixed.transpose()?, options.min_eigenvalue);
    Context::enter(current_pool, |cx| repair_stack(cx, &batch, dim, &mut stack, fixed, floor))?;
    Ok(stack)
}

/// Repairs a batch of matrices in place.
pub(crate) fn repair_stack(
    cx: &Context,
    batch: &[usize],
    dim: usize,
    stack: &mut [f64],
    fixed: Option<View<bool>>,
    min_eigenvalue: f64,
) -> Result<()> {
    if !(0.0..=1.0).contains(&min_eigenvalue) {
        let (name, rule) = ("min_eigenvalue", "it must be from 0 to 1");
        let (index, value) = (Vec::new(), min_eigenvalue);
        return Err(Error::Invalid { name, index, measure: "is", value, rule });
    }
    if let Some(fixed) = &fixed
        && broadcast(batch, "fixed", &fixed.layout.outer(2).shape)?[..] != *batch
    {
        return Err(fixed.wrong_shape("there must be one mask, or one for each matrix".into()));
    }
    HeldMatrix::CORRELATION.clean(cx, "matrix", &join(batch, &[dim, dim]), stack)?;
    let cost = Cost::scalar(dim * dim * (500 + dim));
    cx.for_each(Rows::new(stack, dim * dim), cost, |first, run, cx| {
        for (n, matrix) in (first..).zip(run.data.chunks_exact_mut(dim * dim)) {
            let mask = fixed.as_ref().map_or(&[][..], |fixed| {
                &fixed.data[fixed.layout.outer(2).index(batch, n).step()..][..dim * dim]
            });
            refuse_huge_entries(dim, matrix)
                .and_then(|()| nearest::repair(cx, dim, matrix, mask, min_eigenvalue))
                .map_err(|error| error.in_matrix(unravel(n, batch)))?;
        }
        Ok(())
    })
}

fn refuse_huge_entries(dim: usize, matrix: &[f64]) -> Result<()> {
    let Some(at) = matrix.iter().position(|x| x.abs() > LARGEST_ENTRY) else { return Ok(()) };
    let (entry, defect) = ([at / dim, at % dim], Defect::Rule("an entry must be from -100 to 100"));
    Err(Error::Entry { name: "matrix", index: Vec::new(), entry, value: matrix[at], defect })
}
