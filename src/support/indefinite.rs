//! Why a symmetric matrix is not positive definite.

use crate::batch::{Context, zeroed};
use crate::error::{Defect, Error, Result};
use crate::linalg::{Factorizer, Matrices, margin};
use crate::math::Float;

/// The error for the matrix that `matrix` starts with, which is `name[index]` and has failed the
/// decision on positive definiteness.
pub fn not_definite<T: Float>(
    cx: &Context,
    name: &'static str,
    index: Vec<usize>,
    dim: usize,
    matrix: &[T],
) -> Result<Error> {
    let (variance, is_single) = (|k: usize| matrix[k * dim + k].wide(), size_of::<T>() == 4);
    if let Some(k) = (0..dim).find(|&k| variance(k) <= 0.0) {
        let defect = Defect::Variance(if is_single { "float32" } else { "float64" });
        return Ok(Error::Entry { name, index, entry: [k, k], value: variance(k), defect });
    }
    // Rounding moves each entry by at most ε/2, and so an eigenvalue by at most d times that.
    let floor = is_single.then(|| 10_f64.powf((dim as f64 * T::EPSILON).log10().ceil()));
    let mut eigenvalue = 0.0;
    cx.blocking(Factorizer::cost(dim), |cx| {
        least_eigenvalue(cx, dim, matrix).map(|it| eigenvalue = it)
    })?;
    Ok(Error::NotPositiveDefinite { name, index, eigenvalue, floor })
}

/// The smallest eigenvalue λ of the matrix's correlations R, to four digits, or 0 within rounding.
///
/// R + tI is positive definite just if t > −λ, so this bisects on ln t.
fn least_eigenvalue<T: Float>(cx: &Context, dim: usize, matrix: &[T]) -> Result<f64> {
    let deviations: Vec<f64> = (0..dim).map(|k| matrix[k * dim + k].wide().sqrt()).collect();
    let (mut shifted, mut factorizer) = (zeroed(dim * dim)?, Factorizer::new(dim));
    for (at, out) in shifted.iter_mut().enumerate() {
        *out = matrix[at].wide() / deviations[at / dim] / deviations[at % dim];
    }
    // The decision's own margin blurs anything smaller, and Gershgorin's circles bound the other end.
    let least = 4.0 * margin::<f64>(dim);
    let largest = shifted.iter().fold(1.0, |largest, x: &f64| x.abs().max(largest));
    let (mut low, mut high) = (least, (largest * dim as f64).min(f64::MAX));
    while high > 1.0001 * low {
        let (shift, mut ln_det) = (low.sqrt() * high.sqrt(), [0.0]);
        shifted.iter_mut().step_by(dim + 1).for_each(|diagonal| *diagonal = 1.0 + shift);
        let matrices = Matrices { data: &shifted, starts: &[0], symmetric: false };
        factorizer.factor(cx, matrices, &mut ln_det)?;
        cx.check()?;
        *(if ln_det[0] > f64::NEG_INFINITY { &mut high } else { &mut low }) = shift;
    }
    Ok(if low == least { 0.0 } else { -low })
}
