//! Taking a covariance matrix apart.

use super::MatrixReader;
use crate::batch::{BLOCK, Context, Cost, Rows, View, Violation};
use crate::error::Result;
use crate::family::calls::Out;
use crate::linalg::mirror;
use crate::math::{Float, Pack, unrolled, vectorized};
use crate::support::Support;

/// Writes σ and R of each Σ = diag(σ) · R · diag(σ). R is exactly symmetric, with a diagonal of 1.
pub fn split_covariance<T: Float>(
    cx: &Context,
    cov: &View<T>,
    sigma: Out<T>,
    corr: Out<T>,
) -> Result<()> {
    let dim = match cov.shape() {
        [.., rows, columns] if rows == columns => *rows,
        _ => {
            return Err(
                cov.wrong_shape("its last two axes must be those of square matrices".into())
            );
        }
    };
    let (matrices, whole) = (cov.events(&[dim, dim])?, cov.shape());
    let sigma = Rows::new(sigma.zeros(cx, &whole[..whole.len() - 1])?, dim);
    let corr = Rows::new(corr.zeros(cx, whole)?, dim * dim);
    let (shape, support) = (matrices.shape(), Some(Support::PositiveDefinite));
    cx.for_each((sigma, corr), Cost::scalar(10 + dim * dim), |first, (sigma, corr), cx| {
        let mut reader = MatrixReader::new(dim, &matrices, support, shape, first);
        let (size, block) = (dim * dim, (4 * BLOCK).div_ceil(dim * dim));
        let blocks = sigma.data.chunks_mut(block * dim).zip(corr.data.chunks_mut(block * size));
        for (first, (sigma, corr)) in (first..).step_by(block).zip(blocks) {
            reader.next_block(cx, sigma.len() / dim)?;
            sigma.iter_mut().zip(reader.diagonals()).for_each(|(out, it)| *out = T::of(it.sqrt()));
            if !divide(cx, dim, cov.data, &reader.starts, sigma, corr) {
                for (i, (&start, sigma)) in reader.starts.iter().zip(sigma.chunks(dim)).enumerate()
                {
                    diagnose(cx, &cov.data[start..], sigma)
                        .map_err(|violation| matrices.refuse(first + i, shape, violation))?;
                }
            }
            // The two triangles agree within the tolerance, and the lower one stands for both.
            if !reader.symmetric {
                corr.chunks_mut(size).try_for_each(|corr| mirror(cx, dim, corr))?;
            }
        }
        Ok(())
    })
}

/// Writes Rᵢⱼ = Σᵢⱼ / (σᵢ σⱼ) of the matrices at `starts`, and says whether all were correlations.
fn divide<T: Float>(
    cx: &Context,
    dim: usize,
    data: &[T],
    starts: &[usize],
    sigma: &[T],
    out: &mut [T],
) -> bool {
    vectorized!(|simd| unrolled!(dim, {
        let bound = Pack::splat(simd, T::of(1.0 + Support::tolerance(dim)));
        let mut bounded = bound.eq(bound);
        for (n, &start) in starts.iter().enumerate() {
            let sigma = &sigma[n * dim..];
            for i in cx.rows(dim) {
                let (row, out) = (&data[start + i * dim..], &mut out[(n * dim + i) * dim..]);
                let own = Pack::splat(simd, sigma[i]);
                for j in (0..dim).step_by(T::LANES) {
                    let r = Pack::load(simd, &row[j..]) / (own * Pack::load(simd, &sigma[j..]));
                    bounded = bounded & r.abs().zero_from(dim - j).le(bound);
                    r.max(-1.0).min(1.0).store(&mut out[j..]);
                }
                out[i] = T::ONE;
            }
        }
        bounded.all()
    }))
}

/// Finds nothing if only a diagonal entry was out of bounds, as a subnormal variance can make it.
#[cold]
fn diagnose<T: Float>(cx: &Context, matrix: &[T], sigma: &[T]) -> Result<(), Violation> {
    let dim = sigma.len();
    if let Some(i) = sigma.iter().position(|&sigma| !(sigma > T::ZERO)) {
        return Err(Violation::entry(&[i, i], matrix[i * dim + i], "a variance must be positive"));
    }
    for (i, j) in cx.rows(dim).flat_map(|i| (0..dim).map(move |j| (i, j))) {
        let r = (matrix[i * dim + j] / (sigma[i] * sigma[j])).wide();
        if i != j && r.abs() > T::of(1.0 + Support::tolerance(dim)).wide() {
            let rule = "a covariance matrix has correlations from -1 to 1";
            return Err(Violation::measured(&[i, j], "is a correlation of", r, rule));
        }
    }
    Ok(())
}
