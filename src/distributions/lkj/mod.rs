//! The LKJ distribution (Lewandowski, Kurowicka and Joe, 2009), in its four forms.
//!
//! Throughout, d is the dimension, η the concentration, and rows are numbered k = 0…d−1, with
//!
//! ```text
//! a = η + (d − 1)/2        bₖ = a − k/2
//! ```
//!
//! The rows of the Cholesky factor L are independent, and Lₖₖ² ~ Beta(bₖ, k/2). A covariance is such
//! a correlation matrix R and independent standard deviations σ from a scale distribution.

mod constants;
mod density;
mod gradient;
mod information;
mod onion;
mod rows;
mod statistics;
mod terms;
mod unconstrained;

use std::sync::Arc;

use self::onion::LkjRows;
use super::matrices::sample_matrices;
use super::scale::ScaleFamily;
use crate::batch::{
    Broadcast, Cache, Constraint, Context, Cost, Declaration, Parameter, Shape, clear, join,
};
use crate::bijector::Bijector;
use crate::error::{Error, Result};
use crate::family::{
    Arguments, Definition, FactorRows, Family, MatrixLaw, OTHER_CLASS, Shared, Statistic, Values,
    same_family,
};
use crate::linalg::MAX_DIM;
use crate::math::{Float, Slot};
use crate::random::Draws;
use crate::support::Support;

pub const CONCENTRATION: Declaration = Declaration::scalar("concentration", Constraint::Positive);

pub static CORRELATION_FACTOR: Definition = define::<true>("LKJCholesky");
pub static CORRELATION: Definition = define::<false>("LKJ");
/// The covariances are built on their scale prior.
pub static COVARIANCE_FACTOR: Definition = define::<true>("LKJCholeskyCov");
pub static COVARIANCE: Definition = define::<false>("LKJCov");

const fn define<const IS_FACTOR: bool>(name: &'static str) -> Definition {
    let parameters = &[CONCENTRATION];
    Definition {
        name,
        parameters,
        single: Lkj::build::<IS_FACTOR>,
        double: Lkj::build::<IS_FACTOR>,
    }
}

/// How a matrix is written down.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Form {
    /// As its lower Cholesky factor.
    Factor,
    Full,
}

/// LKJ distributions with an array of concentrations, over correlation matrices R or, given a
/// prior for σ, over covariance matrices diag(σ) · R · diag(σ).
#[derive(Debug)]
pub struct Lkj<T: Float> {
    pub dim: usize,
    pub form: Form,
    pub concentration: Parameter<T>,
    /// Its batch shape broadcasts to that of the matrices, followed by d.
    pub scale_prior: Option<ScaleFamily<T>>,
    batch: Broadcast,
    event: [usize; 2],
    log_normalizers: Cache<Vec<f64>>,
    /// The ln det R at which the log-density is its normaliser.
    ln_det_origin: f64,
    /// Whether any η is above [`LARGE_CONCENTRATION`].
    is_concentrated: bool,
}

/// The density multiplies the rounding of a correlation factor's diagonal by 2η. Above this η that
/// would show, so its checked density takes the diagonal's distance from 1 from the rest of its row.
const LARGE_CONCENTRATION: f64 = 1000.0;

impl<T: Float> Lkj<T> {
    fn build<const IS_FACTOR: bool>(
        cx: &Context,
        mut arguments: Arguments<T>,
    ) -> Result<Shared<T>> {
        let (dim, form) = (arguments.dim, if IS_FACTOR { Form::Factor } else { Form::Full });
        Error::check_limit("dim", dim as i128, 2, MAX_DIM)?;
        let concentration = arguments.checked(cx)?;
        let scale_prior = arguments.inner.map(|prior| scale_prior(&*prior, dim)).transpose()?;
        let batch = match &scale_prior {
            Some(prior) => concentration.batch().with("scale_prior", &prior.batch().outer())?,
            None => concentration.batch(),
        };
        let (event, log_normalizers) = ([dim, dim], Cache::default());
        let is_large = |eta: &T| eta.wide() > LARGE_CONCENTRATION;
        let is_concentrated =
            concentration.data().iter().fold(false, |any, eta| any | is_large(eta));
        Ok(Arc::new(Self {
            dim,
            form,
            concentration,
            scale_prior,
            batch,
            event,
            log_normalizers,
            ln_det_origin: 0.0,
            is_concentrated,
        }))
    }

    /// For a density of correlation matrices that differs only in its constants: a normaliser for
    /// each stored concentration, plus (η − 1) · (ln det R − `ln_det_origin`).
    pub fn rescaled(
        dim: usize,
        concentration: Parameter<T>,
        log_normalizers: Vec<f64>,
        ln_det_origin: f64,
    ) -> Self {
        Self {
            dim,
            form: Form::Full,
            batch: concentration.batch(),
            concentration,
            scale_prior: None,
            event: [dim, dim],
            log_normalizers: log_normalizers.into(),
            ln_det_origin,
            is_concentrated: false,
        }
    }

    fn require_density(&self) -> Result<()> {
        self.scale_prior.as_ref().map_or(Ok(()), ScaleFamily::require_density)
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

    /// The shape of the σ of matrices of this `shape`.
    fn rows_shape(&self, shape: &[usize]) -> Shape {
        join(shape, &[self.dim])
    }
}

/// `prior`, if it is a scale distribution for `dim` standard deviations.
fn scale_prior<T: Float>(prior: &dyn Family<T>, dim: usize) -> Result<ScaleFamily<T>> {
    let prior: &ScaleFamily<T> = same_family(prior)
        .map_err(|_| Error::Unsupported("a scale prior is a law of one positive number"))?;
    match prior.batch().shape.last() {
        Some(&last) if last != 1 && last != dim => Err(Error::Shape {
            name: "scale_prior",
            shape: prior.batch().shape.to_vec(),
            expected: format!("its last axis must be 1 or dim = {dim}"),
        }),
        _ => Ok(prior.clone()),
    }
}

impl<T: Float> Family<T> for Lkj<T> {
    fn batch(&self) -> &Broadcast {
        &self.batch
    }

    fn event_shape(&self) -> &[usize] {
        &self.event
    }

    fn support(&self) -> Support {
        match (self.form, &self.scale_prior) {
            (Form::Factor, None) => Support::CorrCholesky,
            (Form::Factor, Some(_)) => Support::LowerCholesky,
            (Form::Full, None) => Support::CorrMatrix,
            (Form::Full, Some(_)) => Support::PositiveDefinite,
        }
    }

    fn prior_class(&self) -> Option<&'static str> {
        self.scale_prior.as_ref().map(|prior| prior.name)
    }

    fn parameters(&self) -> Vec<&Parameter<T>> {
        let of_prior = self.scale_prior.iter().flat_map(|prior| &prior.parameters);
        [&self.concentration].into_iter().chain(of_prior).collect()
    }

    fn sample(&self, cx: &Context, draws: &Draws, out: &mut [Slot<T>]) -> Result<()> {
        match self.form {
            Form::Factor => self.draw_factors(cx, draws, out),
            Form::Full => sample_matrices(cx, self, draws, out),
        }
    }

    fn log_prob(&self, cx: &Context, values: &Values<T>, out: &mut [Slot<T>]) -> Result<()> {
        self.require_density()?;
        self.log_densities(cx, values, clear(cx, out)?)
    }

    fn log_prob_grad(
        &self,
        cx: &Context,
        values: &Values<T>,
        by_value: Option<&mut [T]>,
        by_parameters: &mut [Option<&mut [T]>],
    ) -> Result<()> {
        self.require_density()?;
        self.gradients(cx, values, by_value, by_parameters)
    }

    /// A diagonal can be read at any stride.
    fn dense_axes(&self, validate: bool) -> usize {
        if self.support() == Support::CorrCholesky && !validate { 0 } else { 2 }
    }

    fn entropy(&self, cx: &Context, out: &mut [T]) -> Result<()> {
        self.require_density()?;
        self.entropies(cx, out)
    }

    fn statistic(&self, cx: &Context, statistic: Statistic, out: &mut [T]) -> Result<()> {
        self.entrywise(cx, statistic, out)
    }

    fn kl(
        &self,
        cx: &Context,
        other: &dyn Family<T>,
        shape: &[usize],
        out: &mut [T],
    ) -> Result<()> {
        let other: &Self = same_family(other)?;
        if other.support() != self.support() {
            return Err(OTHER_CLASS);
        }
        self.divergences(cx, other, shape, out)
    }

    fn bijector(&self) -> Result<Bijector> {
        self.require_density()?;
        match (self.form, &self.scale_prior) {
            (Form::Factor, None) => Bijector::corr_cholesky(self.dim),
            (Form::Factor, Some(_)) => Bijector::cov_cholesky(self.dim),
            (Form::Full, _) => Err(Error::Unsupported("only the factor forms have a bijector")),
        }
    }

    fn unconstrained(
        &self,
        cx: &Context,
        points: &Values<T>,
        jacobian: bool,
        log_prob: &mut [T],
        gradient: &mut [T],
    ) -> Result<()> {
        self.unconstrained_densities(cx, points, jacobian, log_prob, gradient)
    }

    fn matrix_law(&self) -> Result<&dyn MatrixLaw<T>> {
        Ok(self)
    }
}

impl<T: Float> MatrixLaw<T> for Lkj<T> {
    fn row_cost(&self) -> Cost {
        Cost::variates::<T>(3 + self.dim / 2)
    }

    fn sample_factors(&self, cx: &Context, draws: &Draws, out: &mut [Slot<T>]) -> Result<()> {
        self.draw_factors(cx, draws, out)
    }

    fn factor_rows<'a>(
        &'a self,
        draws: &'a Draws,
        first: usize,
    ) -> Result<Box<dyn FactorRows<T> + 'a>> {
        Ok(Box::new(LkjRows::new(self, draws, first * self.dim)))
    }
}
