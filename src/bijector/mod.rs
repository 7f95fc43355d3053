//! Maps from unconstrained vectors onto supports, for optimisers and gradient-based samplers.

mod factor;
mod inverse;
mod jacobian;

use std::ops::Range;

pub use self::factor::ln_cosh_and_tanh;
use crate::batch::{Broadcast, Constraint, Context, Cost, Output, View, join, map};
use crate::error::{Error, Result};
use crate::linalg::{MAX_DIM, below_diagonal};
use crate::math::{Float, Pack, Simd, lanewise};
use crate::support::Support;

/// A smooth one-to-one map from vectors x of [`size`](Self::size) real numbers onto a support.
///
/// Row k of a Cholesky factor is built from the partial correlations tanh xₖⱼ, in row order:
///
/// ```text
/// Lₖⱼ = σₖ · tanh xₖⱼ · Π sech xₖᵢ over i < j        Lₖₖ = σₖ · Π sech xₖᵢ over all i
/// ```
///
/// For a correlation σ is 1. For a covariance, x starts with the d numbers ln σₖ; the map onto
/// the positive numbers is the case d = 1. Slices hold any number of points, one after another.
///
/// ```
/// let bijector = elliptope::Bijector::corr_cholesky(2)?;
/// let mut factor = [0.0; 4];
/// bijector.forward_into(&[0.6_f64.atanh()], &mut factor)?;
/// assert!((factor[2] - 0.6).abs() < 1e-15 && (factor[3] - 0.8).abs() < 1e-15);
/// # Ok::<(), elliptope::Error>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Bijector {
    event: [usize; 2],
    support: Support,
}

impl Bijector {
    /// `exp`, onto the positive numbers.
    pub fn exp() -> Self {
        Self { event: [1, 1], support: Support::Positive }
    }

    /// Onto the Cholesky factors of correlation matrices.
    pub fn corr_cholesky(dim: usize) -> Result<Self> {
        Error::check_limit("dim", dim as i128, 2, MAX_DIM)?;
        Ok(Self { event: [dim, dim], support: Support::CorrCholesky })
    }

    /// Onto the Cholesky factors of covariance matrices.
    pub fn cov_cholesky(dim: usize) -> Result<Self> {
        Ok(Self { support: Support::LowerCholesky, ..Self::corr_cholesky(dim)? })
    }

    /// The length of one x.
    pub fn size(&self) -> usize {
        self.log_scales() + below_diagonal(self.dim())
    }

    fn dim(&self) -> usize {
        self.event[0]
    }

    pub(crate) fn event_shape(&self) -> &[usize] {
        &self.event[..self.support.rank()]
    }

    /// How many numbers ln σ there are at the start of x.
    pub(crate) fn log_scales(&self) -> usize {
        if self.support == Support::CorrCholesky { 0 } else { self.dim() }
    }

    /// The place in x of row k's partial correlations.
    #[inline(always)]
    pub(crate) fn row(&self, k: usize) -> Range<usize> {
        let start = self.log_scales() + below_diagonal(k);
        start..start + k
    }

    /// The power of sech xₖⱼ in the Jacobian determinant.
    #[inline(always)]
    pub(crate) fn sech_power(&self, k: usize, j: usize) -> f64 {
        (k - j + usize::from(self.support == Support::CorrCholesky)) as i64 as f64
    }

    /// The power of σₖ in the Jacobian determinant.
    #[inline(always)]
    pub(crate) fn sigma_power(k: usize) -> f64 {
        (k + 1) as i64 as f64
    }

    pub(crate) fn forward<T: Float>(
        &self,
        cx: &Context,
        x: &View<T>,
        out: &mut dyn Output<T>,
    ) -> Result<()> {
        let points = x.events(&[self.size()])?;
        write_distinct(cx, &Broadcast::of(&points.layout), self.event_shape(), out, |shape, out| {
            if self.support != Support::Positive {
                return self.factors(cx, &points, shape, out);
            }
            map(cx, shape, [&points], out, Cost::elementary::<T>(1), |[x], out| {
                lanewise!(out, |x| {
                    let exp = bounded_exp(x);
                    exp.lt(T::TINY).select(T::TINY, exp)
                });
            })
        })
    }

    pub(crate) fn log_det_jacobian<T: Float>(
        &self,
        cx: &Context,
        x: &View<T>,
        out: &mut dyn Output<T>,
    ) -> Result<()> {
        let points = x.events(&[self.size()])?;
        write_distinct(cx, &Broadcast::of(&points.layout), &[], out, |shape, out| {
            if self.support != Support::Positive {
                return self.factor_log_det_jacobians(cx, &points, shape, out);
            }
            map(cx, shape, [&points], out, Cost::stream::<T>(1), |[x], out| out.copy_from_slice(x))
        })
    }

    /// The result has one gradient for each element that x and the cotangent broadcast to.
    pub(crate) fn vjp<T: Float>(
        &self,
        cx: &Context,
        x: &View<T>,
        cotangent: &View<T>,
        out: &mut dyn Output<T>,
    ) -> Result<()> {
        let (points, cotangents) =
            (x.events(&[self.size()])?, cotangent.events(self.event_shape())?);
        let result = Broadcast::of(&points.layout)
            .with(cotangent.name, &Broadcast::of(&cotangents.layout))?;
        write_distinct(cx, &result, &[self.size()], out, |shape, out| {
            if self.support != Support::Positive {
                return self.factor_vjps(cx, &points, &cotangents, shape, out);
            }
            map(cx, shape, [&points, &cotangents], out, Cost::elementary::<T>(1), |[x, g], out| {
                lanewise!(out, |x, g| g * bounded_exp(x));
            })
        })
    }

    pub(crate) fn inverse<T: Float>(
        &self,
        cx: &Context,
        value: &View<T>,
        out: &mut dyn Output<T>,
    ) -> Result<()> {
        let values = value.events(self.event_shape())?;
        write_distinct(cx, &Broadcast::of(&values.layout), &[self.size()], out, |shape, out| {
            if self.support != Support::Positive {
                return self.invert_factors(cx, &values, shape, out);
            }
            Constraint::Positive.require(cx, &values)?;
            map(cx, shape, [&values], out, Cost::elementary::<T>(1), |[x], out| {
                lanewise!(out, |x| x.ln())
            })
        })
    }
}

/// Has `write(shape, out)` fill in the distinct elements of a result, and repeats them.
fn write_distinct<T: Float>(
    cx: &Context,
    result: &Broadcast,
    event: &[usize],
    out: &mut dyn Output<T>,
    write: impl FnOnce(&[usize], &mut [T]) -> Result<()>,
) -> Result<()> {
    result
        .write(cx, out.zeros(cx, &join(&result.shape, event))?, |out| write(&result.distinct, out))
}

/// exp x, but at most the largest number.
#[inline(always)]
fn bounded_exp<T: Float, S: Simd>(x: Pack<T, S>) -> Pack<T, S> {
    let exp = x.exp();
    exp.gt(T::HUGE).select(T::HUGE, exp)
}
