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
                Support::PositiveDefinite
                    .verify_matrix(simd, matrix, dim, pulse)
                    .map_err(refuse)?;
                let split = unrolled!(dim, split(dim, matrix, sigma, corr, pulse));
                split.map_err(refuse)?;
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
    let bound = 1.0 + Support::tolerance(dim);
    for i in pulse.rows(dim) {
        let (variance, (above, row)) = (matrix[i * dim + i], corr.split_at_mut(i * dim));
        if !(variance > T::ZERO) {
            return Err(Violation::entry(&[i, i], variance, "a variance must be positive"));
        }
        (sigma[i], row[i]) = (T::of(variance.wide().sqrt()), T::ONE);
        // The lower triangle stands for both, which have been found to agree.
        let (row, inverse) = (&mut row[..i], T::ONE / sigma[i]);
        let mut bounded = true;
        for ((r, &covariance), &other) in row.iter_mut().zip(&matrix[i * dim..]).zip(&*sigma) {
            *r = covariance * inverse / other;
            bounded &= *r == r.within(-bound, bound);
        }
        if !bounded && let Some(j) = row.iter().position(|r| r.wide().abs() > T::of(bound).wide()) {
            let rule = "a covariance matrix has correlations from -1 to 1";
            return Err(Violation::measured(&[i, j], "is a correlation of", row[j].wide(), rule));
        }
        for (r, mirror) in row.iter_mut().zip(above.chunks_exact_mut(dim)) {
            *r = r.within(-1.0, 1.0);
            mirror[i] = *r;
        }
    }
    Ok(())
}
