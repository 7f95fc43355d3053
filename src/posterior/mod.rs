//! The posterior of a covariance matrix, given normal rows. Start at [`CovariancePosterior`].

// In the order that a fit goes through them:
//
//     scatter        reduces the data to a root of their scatter matrix, or refuses them
//     whitened       has the log-density in coordinates that suit a sampler, with split and prior
//     nuts           runs one chain on any log-density
//     fit            shares the chains among threads, and keeps their draws
//     diagnostics    judges whether the chains agree
//
// `mode` and `unconstrained` serve the other methods.

mod diagnostics;
mod fit;
mod mode;
mod nuts;
mod prior;
mod scatter;
mod split;
mod unconstrained;
mod whitened;

pub use self::diagnostics::r_hat;
pub use self::fit::{Fit, Quantity, Sampling};
pub use self::nuts::{Progress, Transition};
pub(crate) use self::prior::Prior;
pub(crate) use self::scatter::Scatter;
use self::whitened::Whitened;
use crate::api::{LKJCov, call};
use crate::batch::{Context, View};
pub use crate::error::Obstacle;
use crate::error::{Error, Result};
use crate::family::calls::Out;
use crate::math::Float;
use crate::random::Seed;

/// The posterior of Σ, when each row of some data is normal with covariance Σ.
///
/// It keeps only a root of the data's scatter matrix, so once it is built no cost depends on the
/// number of rows.
///
/// ```
/// use elliptope::posterior::{CovariancePosterior, Sampling};
/// use elliptope::{HalfNormal, LKJCov};
///
/// let prior = LKJCov::new(2, 2.0, &[HalfNormal::new(1.0)?])?;
/// let data = [[0.1, 0.3], [1.2, 0.8], [-0.7, -1.1], [0.4, 0.9], [-1.0, -0.6]];
/// let posterior = CovariancePosterior::new(&prior, data.as_flattened(), None)?;
///
/// let fit = posterior.sample(7, Sampling::default())?;
/// fit.warnings(&|variable| variable.to_string()).iter().for_each(|it| eprintln!("{it}"));
/// let positive = fit.corr.chunks(4).filter(|corr| corr[1] > 0.0).count();
/// assert!(positive > 3000 && posterior.mode()?[1] > 0.0);
/// # Ok::<(), elliptope::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct CovariancePosterior {
    prior: Prior,
    pub(crate) scatter: Scatter,
}

impl CovariancePosterior {
    /// The posterior given `data`, which holds one row after another. There may be fewer rows than
    /// variables, of which the prior may have 500.
    ///
    /// `loc` is the mean of the rows. With `None` it has a flat prior and is integrated out, which
    /// costs one degree of freedom. Data that leave no posterior give an [`Obstacle`].
    pub fn new(prior: &LKJCov<f64>, data: &[f64], loc: Option<&[f64]>) -> Result<Self> {
        let prior = Prior::new(prior.family.clone())?;
        let data = View::batch("data", data, &[prior.dim])?;
        let loc = loc.map(|loc| View::dense("loc", loc, &[loc.len()]));
        call(|cx| Self::from_data(cx, prior, &data, loc.as_ref(), f64::EPSILON))
    }

    /// The number of variables.
    pub fn dim(&self) -> usize {
        self.prior.dim
    }

    /// Draws by the No-U-Turn Sampler, with nothing to tune. Read [`Fit::warnings`] before use.
    ///
    /// The chains share the current rayon pool. On one machine a seed gives one result, at any
    /// number of threads.
    pub fn sample(&self, seed: impl Into<Seed>, sampling: Sampling) -> Result<Fit> {
        self.sample_on_current_pool(seed.into(), sampling)
    }

    /// Not generic, so that a dependent crate compiles none of it.
    #[inline(never)]
    fn sample_on_current_pool(&self, seed: Seed, sampling: Sampling) -> Result<Fit> {
        call(|cx| self.fit(cx, seed, sampling))
    }

    /// The Σ at which the density of ln σ and the correlation matrix is greatest, row by row.
    ///
    /// The data need a row for each variable, and one more without `loc`.
    pub fn mode(&self) -> Result<Vec<f64>> {
        call(|cx| self.find_mode(cx))
    }

    pub(crate) fn fit(&self, cx: &Context, seed: Seed, sampling: Sampling) -> Result<Fit> {
        Fit::new(cx, &Whitened::new(cx, &self.prior, &self.scatter)?, seed, sampling)
    }

    pub(crate) fn find_mode(&self, cx: &Context) -> Result<Vec<f64>> {
        let Scatter { rows, freedom, rank, .. } = self.scatter;
        if rank < self.dim() {
            return Err(Obstacle::NoMode { rows, needed: self.dim() + rows - freedom }.into());
        }
        mode::find(cx, &self.prior, &self.scatter, &self.central_factor(cx)?)
    }

    /// The Cholesky factor of a Σ near the middle of the posterior.
    pub(crate) fn central_factor(&self, cx: &Context) -> Result<Vec<f64>> {
        Whitened::new(cx, &self.prior, &self.scatter)?.central_factor(cx)
    }

    /// Writes the log-density at each point `x` of the prior's bijector, and its gradient.
    pub(crate) fn unconstrained(
        &self,
        cx: &Context,
        x: &View<f64>,
        jacobian: bool,
        outs: [Out<f64>; 2],
    ) -> Result<()> {
        unconstrained::log_densities(cx, (&self.prior, &self.scatter), x, jacobian, outs)
    }

    /// Reduces `data` to their scatter. `epsilon` is the relative spacing of their first dtype.
    pub(crate) fn from_data<T: Float>(
        cx: &Context,
        prior: Prior,
        data: &View<T>,
        loc: Option<&View<f64>>,
        epsilon: f64,
    ) -> Result<Self> {
        let scatter = Scatter::of(cx, prior.dim, data, loc, epsilon)?;
        Self::from_scatter(prior, scatter)
    }

    pub(crate) fn from_scatter(prior: Prior, scatter: Scatter) -> Result<Self> {
        let Scatter { freedom, rank, .. } = scatter;
        Error::check_limit("rank", rank as i128, 1, prior.dim.min(freedom) as u64)?;
        // With so many repeated rows, near a singular Σ the likelihood grows faster than the prior falls.
        if rank < prior.dim && 2.0 * prior.concentration <= (freedom - rank) as f64 {
            return Err(Obstacle::Repeated { freedom, rank }.into());
        }
        Ok(Self { prior, scatter })
    }
}
