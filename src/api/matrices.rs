//! What the distributions of correlation and covariance matrices share.

use super::kind::Matrix;
use super::{Law, Real, call, draws_to_fill};
use crate::batch::View;
use crate::error::{Error, Result};
use crate::linalg::MAX_DIM;
use crate::math::slots;
use crate::random::Seed;

impl<T: Real, K: Matrix> Law<T, K> {
    /// The number of rows, and of columns.
    pub fn dim(&self) -> usize {
        self.family.event_shape()[0]
    }

    /// Writes the lower Cholesky factors of the matrices that
    /// [`sample_into`](Self::sample_into) would draw. A distribution of factors draws just these.
    pub fn sample_cholesky_into(
        &self,
        seed: impl Into<Seed>,
        start: u64,
        out: &mut [T],
    ) -> Result<()> {
        draws_to_fill(seed.into(), start, out.len(), self.family.event_shape(), |cx, draws| {
            self.family.matrix_law()?.sample_factors(cx, draws, slots(out))
        })
    }

    /// Writes wᵀRw, or wᵀΣw for a covariance, for the matrices that
    /// [`sample_into`](Self::sample_into) would draw, without storing one.
    ///
    /// `weights` holds one or more vectors w, and `out` gets as many numbers for each draw.
    pub fn sample_quadratic_form_into(
        &self,
        weights: &[T],
        seed: impl Into<Seed>,
        start: u64,
        mut out: &mut [T],
    ) -> Result<()> {
        let (law, weights) =
            (self.family.matrix_law()?, View::batch("weights", weights, &[self.dim()])?);
        draws_to_fill(seed.into(), start, out.len(), &weights.shape()[..1], |cx, draws| {
            (T::entry_points().sample_quadratic_forms)(cx, law, &weights, draws, &mut out)
        })
    }
}

/// Splits symmetric matrices of `dim` rows, with positive diagonals, into σ and R.
pub fn split_covariance<T: Real>(
    dim: usize,
    cov: &[T],
    mut sigma: &mut [T],
    mut corr: &mut [T],
) -> Result<()> {
    Error::check_limit("dim", dim as i128, 1, MAX_DIM)?;
    let cov = View::batch("cov", cov, &[dim, dim])?;
    call(|cx| (T::entry_points().split_covariance)(cx, &cov, &mut sigma, &mut corr))
}
