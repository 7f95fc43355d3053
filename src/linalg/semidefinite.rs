//! Lower triangular factors of matrices that are singular, or nearly so.
//!
//! Cholesky's method in the variables' own order can divide rounding errors by a pivot that is no
//! larger than they are. So a root B is found in the order of the largest pivots, and is then
//! rotated into a triangle.

use super::{Factorizer, margin};
use crate::batch::{Context, Cost, Rows, Workspace, zeroed};
use crate::error::Result;
use crate::math::lanes::{add_multiple, dot};
use crate::math::{Float, Pack, vectorized};

/// How far rounding to six digits can take an eigenvalue of d correlated variables, over √d.
const PRINTING_ERROR: f64 = 1e-5;
/// A pivot is noise unless it is so many times any negative variance that it leaves.
const SIGNAL_TO_NOISE: f64 = 10.0;
/// So many rows are triangulated too soon for an interrupt to be kept waiting.
const UNINTERRUPTED_DIM: usize = 256;

/// Writes L with L Lᵀ = Σ, for a `covariance` that lacks this [`clearance`](super::clearance), and
/// returns its rank. There is none if it has a negative eigenvalue that rounding cannot explain.
pub fn factor_singular<T: Float>(
    cx: &Context,
    dim: usize,
    covariance: &[T],
    clearance: f64,
    out: &mut [f64],
) -> Result<Option<usize>> {
    let entry = |i: usize, j: usize| covariance[i * dim + j].wide();
    let sigmas: Vec<f64> = (0..dim).map(|k| entry(k, k).sqrt()).collect();
    for (i, row) in cx.rows(dim).zip(out.chunks_exact_mut(dim)) {
        for (j, correlation) in row.iter_mut().enumerate() {
            *correlation = match entry(i, j).midpoint(entry(j, i)) {
                0.0 => f64::from(i == j),
                covariance => covariance / sigmas[i] / sigmas[j],
            };
        }
    }
    let root_dim = (dim as f64).sqrt();
    if !Factorizer::shifted(dim, -PRINTING_ERROR * root_dim).is_definite(cx, out)? {
        return Ok(None);
    }
    // A constant variable had a 1 only to pass that test. It adds nothing to the rank.
    (0..dim).filter(|&k| sigmas[k] == 0.0).for_each(|k| out[k * dim + k] = 0.0);

    let rounding = margin::<f64>(dim);
    let (mut root, rank) = pivoted_root(cx, dim, out, 2.0 * rounding + root_dim * clearance)?;
    triangulate(cx, (0..dim).map(|_| rank), rounding * rounding, &mut root, out)?;
    for (row, sigma) in out.chunks_exact_mut(dim).zip(sigmas) {
        // What was dropped as noise must not change a variance.
        let scale = sigma / row.iter().map(|entry| entry * entry).sum::<f64>().sqrt();
        row.iter_mut().for_each(|it| *it = if it.abs() > rounding { *it * scale } else { 0.0 });
    }
    Ok(Some(rank))
}

/// A root B of singular `correlations`, with whole packs in each row, and its number of columns.
/// With vᵢ = Rᵢᵢ − ‖Bᵢ‖² the variance that is left, and p the place of the largest, the next is
///
/// ```text
/// bᵢ = (Rₚᵢ − Bₚ · Bᵢ) / √vₚ        until vₚ is below the `floor`, or is noise
/// ```
fn pivoted_root(
    cx: &Context,
    dim: usize,
    correlations: &[f64],
    floor: f64,
) -> Result<(Workspace<f64>, usize)> {
    let stride = dim.next_multiple_of(f64::LANES);
    let (mut root, mut column) = (Workspace::new(dim * stride)?, zeroed(dim)?);
    let mut variances: Vec<f64> = correlations.iter().step_by(dim + 1).copied().collect();
    for rank in 0..dim - 1 {
        let p = (0..dim).fold(0, |p, i| if variances[i] > variances[p] { i } else { p });
        let (pivot, own) = (variances[p], &root[p * stride..][..rank.next_multiple_of(f64::LANES)]);
        cx.for_each(Rows::new(&mut column, 1), Cost::stream::<f64>(rank + 8), |first, run, _| {
            vectorized!(|simd| for (i, out) in (first..).zip(run.data) {
                let explained = dot(simd, own, &root[i * stride..]).sum();
                *out = (correlations[p * dim + i] - explained) / pivot.sqrt();
            });
            Ok(())
        })?;
        variances.iter_mut().zip(&column).for_each(|(rest, entry)| *rest -= entry * entry);
        if pivot <= floor || variances.iter().any(|&rest| -rest * SIGNAL_TO_NOISE > pivot) {
            return Ok((root, rank));
        }
        root.chunks_exact_mut(stride).zip(&column).for_each(|(row, &entry)| row[rank] = entry);
    }
    Ok((root, dim - 1))
}

/// Factors a `root` B as L Q, so that L Lᵀ = B Bᵀ. It writes the lower triangular L, and leaves the
/// rows q of Q in `root`. Rows have whole packs, and are 0 past their `lengths`. For each j, and i > j:
///
/// ```text
/// Lⱼⱼ = ‖Bⱼ‖        q = Bⱼ / Lⱼⱼ, or 0 if Lⱼⱼ² is `negligible`        Lᵢⱼ = Bᵢ · q        Bᵢ ← Bᵢ − Lᵢⱼ q
/// ```
///
/// This is modified Gram–Schmidt. L holds to rounding however near to singular B is, but Q is
/// orthonormal only to rounding times B's condition number (Björck, 1967).
pub fn triangulate<T: Float>(
    cx: &Context,
    lengths: impl ExactSizeIterator<Item = usize>,
    negligible: f64,
    root: &mut [T],
    factor: &mut [T],
) -> Result<()> {
    let (dim, stride) = (lengths.len(), root.len() / lengths.len());
    let mut reach = 0;
    vectorized!(|simd| {
        for (j, nonzero) in lengths.enumerate() {
            reach = reach.max(nonzero.next_multiple_of(T::LANES));
            let (own, later) = root[j * stride..].split_at_mut(stride);
            let own = &mut own[..reach];
            let squares = Pack::splat(simd, dot(simd, own, own).sum());
            let length = squares.sqrt();
            let scale = squares.gt(negligible).select_or_zero(1.0 / length);
            for pack in own.chunks_exact_mut(T::LANES) {
                (scale * Pack::load(simd, pack)).store(pack);
            }
            factor[j * dim + j] = length.to_array()[0];
            factor[j * dim..][j + 1..dim].fill(T::ZERO);
            for (i, row) in (j + 1..).zip(later.chunks_exact_mut(stride)) {
                let entry = dot(simd, own, row).sum();
                add_multiple(-Pack::splat(simd, entry), own, row);
                factor[i * dim + j] = entry;
            }
            if dim > UNINTERRUPTED_DIM {
                cx.check()?;
            }
        }
        Ok(())
    })
}
