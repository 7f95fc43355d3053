//! Taking a covariance matrix apart.

use crate::batch::{Pulse, Rows, View, Violation, fill};
use crate::distributions::family::Out;
use crate::error::Result;
use crate::math::{Real, unrolled, vectorized};
use crate::support::Support;

/// Writes σ and R of each Σ = diag(σ) · R · diag(σ). R is exactly symmetric, with a diagonal of 1.
pub fn split_covariance<T: Real>(cov: &View<T>, sigma: Out<T>, corr: Out<T>) -> Result<()> {
    let dim = match cov.shape() {
        [.., rows, columns] if rows == columns => *rows,
        _ => {
            return Err(
                cov.wrong_shape("its last two axes must be those of square matrices".into())
            );
        }
    };
    let (matrices, whole) = (cov.events(&[dim, dim])?, cov.shape());
    let sigma = Rows::new(sigma.reserve(&whole[..whole.len() - 1])?, dim);
    let (corr, walk) =
        (Rows::new(corr.reserve(whole)?, dim * dim), matrices.layout.over(matrices.shape()));
    fill((sigma, corr), 10.0 + (dim * dim) as f64, |first, (sigma, corr), pulse| {
        let mut offsets = walk.from(first);
        let results = sigma.data.chunks_exact_mut(dim).zip(corr.data.chunks_exact_mut(dim * dim));
        vectorized!(|simd| {
            for (position, (sigma, corr)) in (first..).zip(results) {
                let matrix = &cov.data[offsets.step()..];
                let refuse = |violation| matrices.refuse(position, matrices.shape(), violation);
                let verdict = Support::PositiveDefinite.verify_matrix(simd, matrix, dim, pulse);
                let symmetric = verdict.map_err(refuse)?;
                unrolled!(dim, split(dim, matrix, sigma, corr, pulse)).map_err(refuse)?;
                // The two triangles agree within the tolerance, and the lower one stands for both.
                for i in pulse.rows(if symmetric { 0 } else { dim }) {
                    (0..i).for_each(|j| corr[j * dim + i] = corr[i * dim + j]);
                }
            }
            Ok(())
        })
    })
}

#[inline(always)]
fn split<T: Real>(
    dim: usize,
    matrix: &[T],
    sigma: &mut [T],
    corr: &mut [T],
    pulse: &Pulse,
) -> Result<(), Violation> {
    let (matrix, sigma, corr) = (&matrix[..dim * dim], &mut sigma[..dim], &mut corr[..dim * dim]);
    let bound = T::of(1.0 + Support::tolerance(dim));
    for (i, sigma) in sigma.iter_mut().enumerate() {
        let variance = matrix[i * dim + i];
        if !(variance > T::ZERO) {
            return Err(Violation::entry(&[i, i], variance, "a variance must be positive"));
        }
        *sigma = T::of(variance.wide().sqrt());
    }
    for i in pulse.rows(dim) {
        let (covariances, row) = (&matrix[i * dim..][..dim], &mut corr[i * dim..][..dim]);
        let (correlation, mut bounded) = (|j: usize| covariances[j] / (sigma[i] * sigma[j]), true);
        for (j, entry) in row.iter_mut().enumerate() {
            let r = correlation(j);
            bounded &= (r <= bound) & (r >= -bound);
            *entry = r.within(-1.0, 1.0);
        }
        row[i] = T::ONE;
        let unbounded = |&j: &usize| j != i && correlation(j).wide().abs() > bound.wide();
        if !bounded && let Some(j) = (0..dim).find(unbounded) {
            let rule = "a covariance matrix has correlations from -1 to 1";
            return Err(Violation::measured(
                &[i, j],
                "is a correlation of",
                correlation(j).wide(),
                rule,
            ));
        }
    }
    Ok(())
}
