//! Taking a covariance matrix apart.

use std::ops::Range;

use crate::batch::{BLOCK, Pulse, Rows, View, Violation, fill};
use crate::distributions::family::Out;
use crate::error::Result;
use crate::math::{Pack, Real, Simd, lanewise, unrolled, vectorized};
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
        let (mut offsets, block) = (walk.from(first), (4 * BLOCK).div_ceil(dim * dim));
        let (count, all_sigmas) = (sigma.data.len() / dim, sigma.data);
        for done in (0..count).step_by(block) {
            let (end, mut ahead) = (count.min(done + block), offsets.clone());
            let sigmas = &mut all_sigmas[done * dim..end * dim];
            for variances in sigmas.chunks_exact_mut(dim) {
                let matrix = &cov.data[ahead.step()..];
                variances.iter_mut().enumerate().for_each(|(k, out)| *out = matrix[k * dim + k]);
            }
            lanewise!(sigmas, |sigmas| sigmas.sqrt());
            vectorized!(|simd| {
                for i in done..end {
                    let (matrix, corr) =
                        (&cov.data[offsets.step()..], &mut corr.data[i * dim * dim..]);
                    unrolled!(
                        dim,
                        correlate(simd, dim, matrix, &all_sigmas[i * dim..], corr, pulse)
                    )
                    .map_err(|violation| matrices.refuse(first + i, matrices.shape(), violation))?;
                }
                Result::<()>::Ok(())
            })?;
        }
        Ok(())
    })
}

/// Writes the R of the matrix and σ that the slices start with, and perhaps a pack past it.
#[inline(always)]
fn correlate<T: Real, S: Simd>(
    simd: S,
    dim: usize,
    matrix: &[T],
    sigma: &[T],
    corr: &mut [T],
    pulse: &Pulse,
) -> Result<(), Violation> {
    let symmetric = Support::PositiveDefinite.verify_matrix(simd, matrix, dim, pulse)?;
    let bounded = match pulse.has_spare_threads() {
        true => divide_in_parts(dim, matrix, sigma, &mut corr[..dim * dim], pulse),
        false => divide(simd, (dim, 0..dim), matrix, sigma, corr, pulse),
    };
    if !bounded {
        diagnose(matrix, &sigma[..dim], pulse)?;
    }
    // The two triangles agree within the tolerance, and the lower one stands for both.
    for i in pulse.rows(if symmetric { 0 } else { dim }) {
        (0..i).for_each(|j| corr[j * dim + i] = corr[i * dim + j]);
    }
    Ok(())
}

/// Writes some `rows` of R, and says whether all their entries were correlations.
#[inline(always)]
fn divide<T: Real, S: Simd>(
    simd: S,
    (dim, rows): (usize, Range<usize>),
    matrix: &[T],
    sigma: &[T],
    out: &mut [T],
    pulse: &Pulse,
) -> bool {
    let bound = Pack::splat(simd, T::of(1.0 + Support::tolerance(dim)));
    let mut bounded = bound.eq(bound);
    for done in pulse.rows(rows.len()) {
        let (i, row) = (rows.start + done, &mut out[done * dim..]);
        let (covariances, own) = (&matrix[i * dim..], Pack::splat(simd, sigma[i]));
        for at in (0..dim).step_by(T::LANES) {
            let r = Pack::load(simd, &covariances[at..]) / (own * Pack::load(simd, &sigma[at..]));
            bounded = bounded & r.abs().keep_first(dim - at).le(bound);
            r.max(-1.0).min(1.0).store(&mut row[at..]);
        }
        row[i] = T::ONE;
    }
    bounded.all()
}

#[inline(never)]
fn divide_in_parts<T: Real>(
    dim: usize,
    matrix: &[T],
    sigma: &[T],
    out: &mut [T],
    pulse: &Pulse,
) -> bool {
    pulse.all(Rows::new(out, dim), (dim * size_of::<T>()) as f64 / 12.0, |first, run, pulse| {
        let rows = first..first + run.data.len() / dim;
        vectorized!(|simd| divide(simd, (dim, rows), matrix, sigma, run.data, pulse))
    })
}

/// Finds nothing if only a diagonal entry was out of bounds, as a subnormal variance can make it.
#[cold]
fn diagnose<T: Real>(matrix: &[T], sigma: &[T], pulse: &Pulse) -> Result<(), Violation> {
    let dim = sigma.len();
    if let Some(i) = sigma.iter().position(|&sigma| !(sigma > T::ZERO)) {
        return Err(Violation::entry(&[i, i], matrix[i * dim + i], "a variance must be positive"));
    }
    for (i, j) in pulse.rows(dim).flat_map(|i| (0..dim).map(move |j| (i, j))) {
        let r = (matrix[i * dim + j] / (sigma[i] * sigma[j])).wide();
        if i != j && r.abs() > T::of(1.0 + Support::tolerance(dim)).wide() {
            let rule = "a covariance matrix has correlations from -1 to 1";
            return Err(Violation::measured(&[i, j], "is a correlation of", r, rule));
        }
    }
    Ok(())
}
