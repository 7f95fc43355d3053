//! The LKJ distribution (Lewandowski, Kurowicka and Joe, 2009), in its four forms.
//!
//! Throughout, d is the dimension, η the concentration, and rows are numbered k = 0…d−1, with
//!
//! ```text
//! a = η + (d − 1)/2        bₖ = a − k/2
//! ```
//!
//! The rows of the Cholesky factor L are independent, and Lₖₖ² ~ Beta(bₖ, k/2).

mod constants;
mod density;
mod gradient;
mod information;
mod onion;
mod quadratic_form;
mod rows;
mod sample;
mod split;
mod statistics;
mod unconstrained;

use self::constants::Constant;
pub use self::split::split_covariance;
use super::family::{Argument, Family, NO_DERIVATIVE, Out, Quantity, Statistic, downcast};
use super::half_cauchy::HalfCauchyBatch;
use crate::batch::{Cache, Gather, Intake, Parameter, Shape, View, Walk, broadcast, join};
use crate::error::{Error, Result};
use crate::math::Real;
use crate::matrix::MAX_DIM;
use crate::random::Draws;
use crate::support::Support;

/// How a matrix is written down.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Form {
    /// As its lower Cholesky factor.
    Factor,
    Full,
}

/// LKJ distributions with an array of concentrations, over correlation matrices R or, given a
/// prior for σ, over covariance matrices diag(σ) · R · diag(σ).
#[derive(Clone, Debug)]
pub struct LkjBatch<T: Real> {
    pub dim: usize,
    pub form: Form,
    pub concentration: Parameter<T>,
    /// Its batch shape broadcasts to that of the matrices, followed by d.
    pub scale_prior: Option<HalfCauchyBatch<T>>,
    batch: Shape,
    event: [usize; 2],
    log_normalizers: Cache<Vec<f64>>,
}

impl<T: Real> LkjBatch<T> {
    pub fn new(
        dim: usize,
        form: Form,
        concentration: impl Intake<T>,
        scale_prior: Option<HalfCauchyBatch<T>>,
    ) -> Result<Self> {
        Error::check_limit("dim", dim as i128, 2, MAX_DIM)?;
        let concentration = Parameter::positive(concentration)?;
        let mut batch = Shape::from_slice(concentration.shape());
        if let Some(prior) = &scale_prior
            && let [outer @ .., last] = prior.batch_shape()
        {
            if ![1, dim].contains(last) {
                let expected = format!("its last axis must be 1 or dim = {dim}");
                let shape = prior.batch_shape().to_vec();
                return Err(Error::Shape { name: "scale_prior", shape, expected });
            }
            batch = broadcast(&batch, "scale_prior", outer)?;
        }
        let (event, log_normalizers) = ([dim, dim], Cache::default());
        Ok(Self { dim, form, concentration, scale_prior, batch, event, log_normalizers })
    }

    pub fn support(&self) -> Support {
        match (self.form, &self.scale_prior) {
            (Form::Factor, None) => Support::CorrCholesky,
            (Form::Factor, Some(_)) => Support::LowerCholesky,
            (Form::Full, None) => Support::CorrMatrix,
            (Form::Full, Some(_)) => Support::PositiveDefinite,
        }
    }

    /// The density has Lₖₖ to the power 2(η − 1) plus this, which comes from the Jacobian.
    #[inline(always)]
    fn diagonal_power(&self, k: usize) -> f64 {
        match self.form {
            Form::Factor => (self.dim - k - usize::from(self.scale_prior.is_none())) as i64 as f64,
            Form::Full => 0.0,
        }
    }

    /// Half of that whole power is η plus this. In that form it neither overflows at a huge η nor
    /// swallows a tiny one.
    #[inline(always)]
    fn half_power_offset(&self, k: usize) -> f64 {
        self.diagonal_power(k) / 2.0 - 1.0
    }

    /// The density of a covariance has σₖ to minus this power, besides its prior.
    #[inline(always)]
    fn scale_power(&self, k: usize) -> f64 {
        (if self.form == Form::Factor { k } else { self.dim }) as i64 as f64
    }

    /// The last part of the Jacobian: each variance σₖ² brings a factor of 2.
    fn log_jacobian_constant(&self) -> f64 {
        let doubled = self.support() == Support::PositiveDefinite;
        if doubled { self.dim as f64 * std::f64::consts::LN_2 } else { 0.0 }
    }

    /// Finds the prior's scale for each row of each matrix in `shape`.
    fn scale_walk(&self, shape: &[usize]) -> Option<Walk> {
        Some(self.scale_prior.as_ref()?.scale.layout.over(&join(shape, &[self.dim])))
    }

    /// Reads those scales, from matrix number `first` on.
    fn scales<'a>(&'a self, walk: Option<&'a Walk>, first: usize) -> Option<Gather<'a, T>> {
        Some(Gather::new(self.scale_prior.as_ref()?.scale.data(), walk?, first * self.dim))
    }

    /// `other`, if it is of the same one of the four classes.
    fn same_class<'a>(&self, other: &'a dyn Family<T>) -> Result<&'a Self> {
        let other: &Self = downcast(other)?;
        if other.support() == self.support() { Ok(other) } else { Err(super::family::OTHER_CLASS) }
    }
}

impl<T: Real> Family<T> for LkjBatch<T> {
    fn batch_shape(&self) -> &[usize] {
        &self.batch
    }

    fn event_shape(&self) -> &[usize] {
        &self.event
    }

    fn widen(&self) -> Result<Box<dyn Family<f64>>> {
        let scale = self.scale_prior.as_ref().map(|prior| prior.scale.widen()).transpose()?;
        let prior = scale.map(|scale| HalfCauchyBatch { scale });
        Ok(Box::new(LkjBatch::new(self.dim, self.form, self.concentration.widen()?, prior)?))
    }

    fn sample(&self, draws: &Draws, out: Out<T>) -> Result<()> {
        match self.form {
            Form::Factor => self.sample_factors(draws, out),
            Form::Full => self.sample_matrices(draws, out),
        }
    }

    fn log_prob(&self, value: &View<T>, validate: bool, out: Out<T>) -> Result<()> {
        self.log_density(value, validate, out)
    }

    /// A diagonal can be read at any stride.
    fn dense_axes(&self, validate: bool) -> usize {
        if self.support() == Support::CorrCholesky && !validate { 0 } else { 2 }
    }

    fn entropy(&self, out: Out<T>) -> Result<()> {
        self.entropies(out)
    }

    fn statistic(&self, statistic: Statistic, out: Out<T>) -> Result<()> {
        self.entrywise(statistic, out)
    }

    fn kl(&self, other: &dyn Family<T>, out: Out<T>) -> Result<()> {
        self.divergences(self.same_class(other)?, out)
    }

    fn vjp(&self, of: Quantity<T>, by: Argument, cotangent: &View<T>, out: Out<T>) -> Result<()> {
        match of {
            Quantity::LogProb(value) => self.log_density_vjp(value, by, cotangent, out),
            Quantity::Entropy => self.entropy_vjp(by, cotangent, out),
            Quantity::KlTo(q) => {
                self.kl_vjp(self.same_class(q)?, Constant::DivergenceSlope, by, cotangent, out)
            }
            Quantity::KlFrom(p) => self.kl_vjp(
                self.same_class(p)?,
                Constant::ReverseDivergenceSlope,
                by,
                cotangent,
                out,
            ),
            _ => Err(NO_DERIVATIVE),
        }
    }
}
