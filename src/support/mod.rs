//! The sets that values live in, and what is wrong with a value that does not.

mod bounds;
#[cfg(feature = "python")]
mod explain;
mod factor;
mod held;
mod indefinite;
pub mod label;
mod matrix;
pub mod vector;

#[cfg(feature = "repair")]
pub use self::bounds::read_entrywise;
pub use self::bounds::{Bounds, pairs};
pub use self::held::{HeldMatrix, square_dim};
pub use self::indefinite::not_definite;
use self::label::Label;
use crate::batch::{Broadcast, Context, Cost, Output, Rows, View, map};
use crate::error::Result;
use crate::math::{Float, vectorized};

const FINITE: &str = "it must be finite, and not NaN";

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
    /// Vectors of finite numbers.
    RealVector,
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
            Self::RealVector | Self::Simplex | Self::LogSimplex => 1,
            _ => 2,
        }
    }

    /// Whether each number, vector or matrix of an array is in the set.
    pub(crate) fn check<T: Float>(
        self,
        cx: &Context,
        value: &View<T>,
        out: &mut dyn Output<bool>,
    ) -> Result<()> {
        let n = value.shape().last().copied().unwrap_or(1);
        let mut events = value.events(&[n, n][..self.rank()])?;
        let result = Broadcast::of(&events.layout);
        events.layout.shape = result.distinct.clone();
        result.write(cx, out.zeros(cx, &result.shape)?, |out| match self {
            Self::Positive => check_each(cx, &events, out, |x| x > T::ZERO),
            Self::NonNegative => check_each(cx, &events, out, |x| x >= T::ZERO),
            Self::Labels(count) => check_each(cx, &events, out, |x| x.is_below(count)),
            _ if n == 0 => {
                map::<T, _, 0>(cx, events.shape(), [], out, Cost::stream::<bool>(1), |[], out| {
                    out.fill(false)
                })
            }
            Self::RealVector => check_finite(cx, &events, n, out),
            Self::Simplex | Self::LogSimplex => self.check_vectors(cx, &events, n, out),
            _ => self.check_matrices(cx, &events, n, out),
        })
    }

    #[inline(always)]
    fn is_full(self) -> bool {
        matches!(self, Self::CorrMatrix | Self::PositiveDefinite)
    }
}

/// Writes whether each of the `numbers` is `legal`.
fn check_each<L: Label>(
    cx: &Context,
    numbers: &View<L>,
    out: &mut [bool],
    legal: impl Fn(L) -> bool + Sync,
) -> Result<()> {
    map(cx, numbers.shape(), [numbers], out, Cost::stream::<L>(1), |[x], out| {
        vectorized!(|_simd| out.iter_mut().zip(x).for_each(|(out, &x)| *out = legal(x)));
    })
}

fn check_finite<T: Float>(
    cx: &Context,
    vectors: &View<T>,
    n: usize,
    out: &mut [bool],
) -> Result<()> {
    cx.for_each(Rows::new(out, 1), Cost::scalar(1) + Cost::stream::<T>(n), |first, run, _| {
        let mut index = vectors.layout.index(vectors.shape(), first);
        for out in run.data {
            *out = vectors.data[index.step()..][..n]
                .iter()
                .fold(true, |all, x| all & x.wide().is_finite());
        }
        Ok(())
    })
}

#[inline(always)]
fn is_one<T: Float>(x: T, tolerance: f64) -> bool {
    (x.wide() - 1.0).abs() <= tolerance
}
