//! Taking a covariance matrix apart.

use std::ops::Range;

use crate::batch::{BLOCK, BroadcastIndex, Context, Cost, Rows, View, Violation};
use crate::error::Result;
use crate::family::calls::Out;
use crate::math::{Float, Pack, Simd, lanewise, unrolled, vectorized};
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
    cx.for_each((sigma, corr), Cost::scalar(10 + dim * dim), |first, (sigma, corr), cx| {
        let mut index = matrices.layout.index(matrices.shape(), first);
        let block = (4 * BLOCK).div_ceil(dim * dim);
        let blocks =
            sigma.data.chunks_mut(block * dim).zip(corr.data.chunks_mut(block * dim * dim));
        for (first, (sigma, corr)) in (first..).step_by(block).zip(blocks) {
            standard_deviations(dim, cov.data, index.clone(), sigma);
            correlations(cx, dim, cov.data, &mut index, sigma, corr).map_err(
                |(i, violation)| matrices.refuse(first + i, matrices.shape(), violation),
            )?;
        }
        Ok(())
    })
}

/// σₖ = √Σₖₖ, for consecutive matrices.
fn standard_deviations<T: Float>(dim: usize, data: &[T], mut index: BroadcastIndex, out: &mut [T]) {
    for variances in out.chunks_exact_mut(dim) {
        let matrix = &data[index.step()..];
        variances.iter_mut().enumerate().for_each(|(k, out)| *out = matrix[k * dim + k]);
    }
    lanewise!(out, |out| out.sqrt());
}

/// Rᵢⱼ = Σᵢⱼ / (σᵢ σⱼ), for consecutive matrices, or the first that is not a covariance.
fn correlations<T: Float>(
    cx: &Context,
    dim: usize,
    data: &[T],
    index: &mut BroadcastIndex,
    sigma: &[T],
    out: &mut [T],
) -> Result<(), (usize, Violation)> {
    vectorized!(|simd| {
        for i in 0..sigma.len() / dim {
            let (matrix, sigma, out) =
                (&data[index.step()..], &sigma[i * dim..], &mut out[i * dim * dim..]);
            unrolled!(dim, correlate(simd, dim, matrix, sigma, out, cx))
                .map_err(|violation| (i, violation))?;
        }
        Ok(())
    })
}

/// Writes the R of the matrix and σ that the slices start with, and perhaps a pack past it.
#[inline(always)]
fn correlate<T: Float, S: Simd>(
    simd: S,
    dim: usize,
    matrix: &[T],
    sigma: &[T],
    corr: &mut [T],
    cx: &Context,
) -> Result<(), Violation> {
    let symmetric = Support::PositiveDefinite.verify_matrix(simd, matrix, dim, cx)?;
    let bounded = match cx.has_spare_threads() {
        true => divide_in_parts(dim, matrix, sigma, &mut corr[..dim * dim], cx),
        false => divide(simd, (dim, 0..dim), matrix, sigma, corr, cx),
    };
    if !bounded {
        diagnose(matrix, &sigma[..dim], cx)?;
    }
    // The two triangles agree within the tolerance, and the lower one stands for both.
    for i in cx.rows(if symmetric { 0 } else { dim }) {
        (0..i).for_each(|j| corr[j * dim + i] = corr[i * dim + j]);
    }
    Ok(())
}

/// Writes some `rows` of R, and says whether all their entries were correlations.
#[inline(always)]
fn divide<T: Float, S: Simd>(
    simd: S,
    (dim, rows): (usize, Range<usize>),
    matrix: &[T],
    sigma: &[T],
    out: &mut [T],
    cx: &Context,
) -> bool {
    let bound = Pack::splat(simd, T::of(1.0 + Support::tolerance(dim)));
    let mut bounded = bound.eq(bound);
    for done in cx.rows(rows.len()) {
        let (i, row) = (rows.start + done, &mut out[done * dim..]);
        let (covariances, own) = (&matrix[i * dim..], Pack::splat(simd, sigma[i]));
        for at in (0..dim).step_by(T::LANES) {
            let r = Pack::load(simd, &covariances[at..]) / (own * Pack::load(simd, &sigma[at..]));
            bounded = bounded & r.abs().zero_from(dim - at).le(bound);
            r.max(-1.0).min(1.0).store(&mut row[at..]);
        }
        row[i] = T::ONE;
    }
    bounded.all()
}

#[inline(never)]
fn divide_in_parts<T: Float>(
    dim: usize,
    matrix: &[T],
    sigma: &[T],
    out: &mut [T],
    cx: &Context,
) -> bool {
    cx.all(Rows::new(out, dim), Cost::stream::<T>(2 * dim), |first, run, cx| {
        let rows = first..first + run.data.len() / dim;
        vectorized!(|simd| divide(simd, (dim, rows), matrix, sigma, run.data, cx))
    })
}

/// Finds nothing if only a diagonal entry was out of bounds, as a subnormal variance can make it.
#[cold]
fn diagnose<T: Float>(matrix: &[T], sigma: &[T], cx: &Context) -> Result<(), Violation> {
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
