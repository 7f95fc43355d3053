//! Maps from unconstrained vectors onto supports, for optimisers and gradient-based samplers.

mod factor;

use std::ops::Range;

use self::factor::bounded_exp;
pub use self::factor::ln_cosh_and_tanh;
use crate::batch::{Output, View, broadcast, join, map};
use crate::error::{Error, Result};
use crate::math::{Real, lanewise};
use crate::matrix::{MAX_DIM, below_diagonal};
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

    /// Writes the value of each x.
    pub fn forward_into<T: Real>(&self, x: &[T], mut out: &mut [T]) -> Result<()> {
        self.forward(&View::batch("x", x, &[self.size()])?, &mut out)
    }

    /// Writes the x of each value, which must be in the support.
    pub fn inverse_into<T: Real>(&self, values: &[T], mut out: &mut [T]) -> Result<()> {
        self.inverse(&View::batch("value", values, self.event_shape())?, &mut out)
    }

    /// Writes ln |det ∂value/∂x| at each x, over the free entries of the value.
    pub fn log_det_jacobian_into<T: Real>(&self, x: &[T], mut out: &mut [T]) -> Result<()> {
        self.log_det_jacobian(&View::batch("x", x, &[self.size()])?, &mut out)
    }

    /// Writes the gradient by each x of Σ cotangent · value.
    pub fn vjp_into<T: Real>(&self, x: &[T], cotangent: &[T], mut out: &mut [T]) -> Result<()> {
        let cotangent = View::batch("cotangent", cotangent, self.event_shape())?;
        self.vjp(&View::batch("x", x, &[self.size()])?, &cotangent, &mut out)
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

    pub(crate) fn forward<T: Real>(&self, x: &View<T>, out: &mut dyn Output<T>) -> Result<()> {
        let x = x.events(&[self.size()])?;
        if self.support != Support::Positive {
            return self.factors(&x, out);
        }
        map(x.shape(), [&x], out, 1.0, |[x], out| {
            lanewise!(out, |x| {
                let exp = bounded_exp(x);
                exp.lt(T::TINY).select(T::TINY, exp)
            });
        })
    }

    pub(crate) fn log_det_jacobian<T: Real>(
        &self,
        x: &View<T>,
        out: &mut dyn Output<T>,
    ) -> Result<()> {
        let x = x.events(&[self.size()])?;
        if self.support != Support::Positive {
            return self.factor_log_det_jacobians(&x, out);
        }
        map(x.shape(), [&x], out, 0.3, |[x], out| lanewise!(out, |x| x))
    }

    /// The result has one gradient for each element that x and the cotangent broadcast to.
    pub(crate) fn vjp<T: Real>(
        &self,
        x: &View<T>,
        cotangent: &View<T>,
        out: &mut dyn Output<T>,
    ) -> Result<()> {
        let (x, cotangent) = (x.events(&[self.size()])?, cotangent.events(self.event_shape())?);
        let shape = broadcast(x.shape(), cotangent.name, cotangent.shape())?;
        if self.support != Support::Positive {
            return self.factor_vjps(&x, &cotangent, &shape, out);
        }
        map(
            &join(&shape, &[1]),
            [&x.with_last_axis(), &cotangent.with_last_axis()],
            out,
            1.0,
            |[x, g], out| {
                lanewise!(out, |x, g| g * bounded_exp(x));
            },
        )
    }

    pub(crate) fn inverse<T: Real>(&self, value: &View<T>, out: &mut dyn Output<T>) -> Result<()> {
        if self.support != Support::Positive {
            return self.invert_factors(&value.events(self.event_shape())?, out);
        }
        value.require_positive()?;
        let value = value.with_last_axis();
        map(value.shape(), [&value], out, 1.2, |[value], out| lanewise!(out, |value| value.ln()))
    }
}
