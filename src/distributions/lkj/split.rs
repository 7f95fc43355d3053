//! Taking a covariance matrix apart.

use crate::batch::{Rows, View, Violation, fill};
use crate::distributions::family::Out;
use crate::error::Result;
use crate::math::Real;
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
    let results = (
        Rows::new(sigma.reserve(&whole[..whole.len() - 1])?, dim),
        Rows::new(corr.reserve(whole)?, dim * dim),
    );
    let walk = matrices.layout.over(matrices.shape());
    fill(results, 10.0 + 3.0 * (dim * dim) as f64, |first, (sigma, corr), pulse| {
        let mut offsets = walk.from(first);
        let results = sigma.data.chunks_exact_mut(dim).zip(corr.data.chunks_exact_mut(dim * dim));
        for (position, (sigma, corr)) in (first..).zip(results) {
            let matrix = &cov.data[offsets.step()..][..dim * dim];
            let refuse = |violation| matrices.refuse(position, matrices.shape(), violation);
            Support::PositiveDefinite.verify_symmetric(matrix, dim, pulse).map_err(refuse)?;
            for i in pulse.rows(dim) {
                let variance = matrix[i * dim + i];
                if !(variance > T::ZERO) {
                    return Err(refuse(Violation::entry(
                        &[i, i],
                        variance,
                        "a variance must be positive",
                    )));
                }
                (sigma[i], corr[i * dim + i]) = (T::of(variance.wide().sqrt()), T::ONE);
                for j in 0..i {
                    let (a, b) = (matrix[i * dim + j], matrix[j * dim + i]);
                    let r = (a + T::of(0.5) * (b - a)) / sigma[i] / sigma[j];
                    if r.wide().abs() > 1.0 + Support::tolerance(dim) {
                        let rule = "a covariance matrix has correlations from -1 to 1";
                        return Err(refuse(Violation::measured(
                            &[i, j],
                            "is a correlation of",
                            r.wide(),
                            rule,
                        )));
                    }
                    (corr[i * dim + j], corr[j * dim + i]) =
                        (r.within(-1.0, 1.0), r.within(-1.0, 1.0));
                }
            }
        }
        Ok(())
    })
}
