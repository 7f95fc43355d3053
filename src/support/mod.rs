//! The sets that values live in, and what is wrong with a value that does not.

pub mod label;
mod matrix;
mod vector;

use crate::batch::{Output, Packing, Rows, Vectors, View, count, fill, map};
use crate::error::Result;
use crate::math::{Real, vectorized};
use crate::matrix::Factorizer;

/// A set of values.
///
/// A sum, a squared length, a unit diagonal or (relative) symmetry among n numbers may be off by
/// 1e-5 + 1e-6·√n, so that values pass which went through `f32` or were printed with six digits.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Support {
    /// Numbers above 0.
    Positive,
    /// Numbers that are 0 or above.
    NonNegative,
    /// Whole numbers from 0 to one below this count.
    Labels(usize),
    /// Non-negative vectors that sum to 1.
    Simplex,
    /// The logarithms of such vectors.
    LogSimplex,
    /// Lower triangular matrices with a positive diagonal and rows of length 1.
    CorrCholesky,
    /// Lower triangular matrices with a positive diagonal.
    LowerCholesky,
    /// Symmetric positive definite matrices with a unit diagonal.
    CorrMatrix,
    /// Symmetric positive definite matrices.
    PositiveDefinite,
}

impl Support {
    #[inline(always)]
    pub(crate) fn tolerance(n: usize) -> f64 {
        1e-5 + 1e-6 * (n as i64 as f64).sqrt()
    }

    /// The number of axes of one value.
    pub fn rank(self) -> usize {
        match self {
            Self::Positive | Self::NonNegative | Self::Labels(_) => 0,
            Self::Simplex | Self::LogSimplex => 1,
            _ => 2,
        }
    }

    /// Whether one number, vector or row-major square matrix is in the set.
    pub fn contains<T: Real>(self, value: &[T]) -> bool {
        let n = if self.rank() == 2 { value.len().isqrt() } else { value.len() };
        let (shape, mut inside) = (&[n, n][..self.rank()], [false]);
        count(shape) == value.len()
            && self.check(&View::dense("value", value, shape), &mut &mut inside[..]).is_ok()
            && inside[0]
    }

    /// The length of a vector, or the rows of a matrix, and the batch of them in `value`.
    fn events<'a, T>(self, value: &View<'a, T>) -> Result<(usize, View<'a, T>)> {
        let n = value.shape().last().copied().unwrap_or(1);
        Ok((n, value.events(&[n, n][..self.rank()])?))
    }

    /// [`Self::contains`] for each event of an array.
    pub(crate) fn check<T: Real>(self, value: &View<T>, out: &mut dyn Output<bool>) -> Result<()> {
        let (n, events) = self.events(value)?;
        let (shape, walk) = (events.shape(), events.layout.over(events.shape()));
        match self {
            Self::Labels(count) => label::check(count, value, out),
            Self::Positive | Self::NonNegative => map(shape, [value], out, 0.15, |[x], out| {
                let closed = self == Self::NonNegative;
                vectorized!(|_simd| for (out, &x) in out.iter_mut().zip(x) {
                    *out = (x > T::ZERO) | closed & (x == T::ZERO);
                });
            }),
            _ if n == 0 => map::<T, _, 0>(shape, [], out, 0.1, |[], out| out.fill(false)),
            Self::Simplex | Self::LogSimplex => {
                fill(Rows::new(out.reserve(shape)?, 1), self.cost(n), |first, run, pulse| {
                    let packing = Packing::new::<T>(n);
                    let mut vectors =
                        Vectors::new(value.data, (&walk, 1), first, self.arranger(packing));
                    for out in run.data.chunks_mut(packing.block()) {
                        let (mut sums, tolerance) = (vec![T::ZERO; out.len()], Self::tolerance(n));
                        self.sum_vectors(&vectors.take(out.len()), n, &mut sums, pulse);
                        out.iter_mut()
                            .zip(sums)
                            .for_each(|(out, sum)| *out = is_one(sum, tolerance));
                    }
                    Ok(())
                })
            }
            _ => fill(Rows::new(out.reserve(shape)?, 1), self.cost(n), |first, run, pulse| {
                let mut offsets = walk.from(first);
                let mut factorizer = Factorizer::new(if self.is_full() { n } else { 0 })?;
                vectorized!(|simd| {
                    for out in run.data {
                        let matrix = &value.data[offsets.step()..];
                        *out = self.verify_matrix(simd, matrix, n, pulse).is_ok()
                            && (0..n).all(|k| matrix[k * n + k] > T::ZERO)
                            && (!self.is_full()
                                || factorizer.factor(matrix, true, false, pulse)?);
                    }
                    Ok(())
                })
            }),
        }
    }

    /// Refuses the first vector or matrix of an array that is malformed, as `log_prob` does.
    pub(crate) fn verify<T: Real>(self, value: &View<T>) -> Result<()> {
        let (n, events) = self.events(value)?;
        let (walk, packing) = (events.layout.over(events.shape()), Packing::new::<T>(n));
        let refuse = |position, violation| events.refuse(position, events.shape(), violation);
        let values = if n == 0 || self.rank() == 0 { 0 } else { count(events.shape()) };
        fill(values, self.cost(n), |first, length, pulse| {
            if self.rank() == 2 {
                let mut offsets = walk.from(first);
                return vectorized!(|simd| {
                    for position in first..first + length {
                        let verdict =
                            self.verify_matrix(simd, &value.data[offsets.step()..], n, pulse);
                        verdict.map_err(|violation| refuse(position, violation))?;
                    }
                    Ok(())
                });
            }
            let mut vectors = Vectors::new(value.data, (&walk, 1), first, self.arranger(packing));
            (first..first + length).step_by(packing.block()).try_for_each(|start| {
                let mut sums = vec![T::ZERO; packing.block().min(first + length - start)];
                let verdict = self.verify_vectors(&vectors.take(sums.len()), n, &mut sums, pulse);
                verdict.map_err(|(i, violation)| refuse(start + i, violation))
            })
        })
    }

    #[inline(always)]
    fn is_full(self) -> bool {
        matches!(self, Self::CorrMatrix | Self::PositiveDefinite)
    }

    /// Nanoseconds to check one value.
    fn cost(self, n: usize) -> f64 {
        let per_entry = if self.is_full() { 2.0 + n as f64 / 50.0 } else { 0.5 };
        5.0 + (n as f64).powi(self.rank() as i32) * per_entry
    }
}

#[inline(always)]
fn is_one<T: Real>(x: T, tolerance: f64) -> bool {
    (x.wide() - 1.0).abs() <= tolerance
}
