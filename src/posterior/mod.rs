//! The posterior of a covariance matrix, given a table of rows. Start at [`CovariancePosterior`].

// In the order that a fit goes through them:
//
//     model          what is assumed
//     data           reduces a table to a scatter matrix and the rows that need more, or refuses it
//     fit            makes room for the draws, and runs the chains until they agree
//     chain          one chain, whose steps alternate between `priors` and `rows`
//     priors, lkj    move Σ, given a scatter matrix
//     rows           draws the means, the weights and the gaps, given Σ
//     diagnostics    judges whether the chains agree
//     agreement      judges whether the posterior agrees with the data
//     warnings       says what those two found

mod agreement;
mod chain;
mod data;
mod diagnostics;
mod fit;
mod lkj;
mod model;
mod priors;
mod rows;
mod variates;
mod warnings;

use self::data::Counts;
pub(crate) use self::data::Data;
#[cfg(feature = "python")]
pub(crate) use self::data::Scatter;
pub use self::diagnostics::r_hat;
pub use self::fit::{Fit, Progress, Quantity, Sampling};
use self::lkj::LkjPrior;
pub use self::lkj::Transition;
pub use self::model::{Means, Model, Prior, Tails};
use crate::api::call;
use crate::batch::{Context, View};
pub use crate::error::Obstacle;
use crate::error::{Error, Result};
use crate::random::Seed;

/// The posterior of Σ, when the rows of a table are independent and have the covariance Σ.
///
/// For complete normal rows, once it is built no cost depends on their number.
///
/// ```
/// use elliptope::posterior::{CovariancePosterior, Model, Sampling};
///
/// let data = [[0.1, 0.3], [1.2, 0.8], [-0.7, -1.1], [0.4, f64::NAN], [0.5, 0.9], [-1.0, -0.6]];
/// let posterior = CovariancePosterior::new(2, data.as_flattened(), Model::default())?;
///
/// let fit = posterior.sample(7, Sampling::default())?;
/// fit.warnings(&|variable| variable.to_string()).iter().for_each(|it| eprintln!("{it}"));
/// let positive = fit.corr.chunks(4).filter(|corr| corr[1] > 0.0).count();
/// assert!(positive > 3000 && fit.prior == "shrink");
/// # Ok::<(), elliptope::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct CovariancePosterior {
    prior: Prior,
    pub(crate) data: Data,
}

impl CovariancePosterior {
    /// The posterior given `data`, which holds one row of `dim` variables after another. There may
    /// be 500 variables, and fewer rows than variables.
    ///
    /// NaN is a missing cell, which is integrated out as missing at random. Data that leave no
    /// posterior give an [`Obstacle`].
    pub fn new(dim: usize, data: &[f64], model: Model) -> Result<Self> {
        let data = View::batch("data", data, &[dim])?;
        Self::from_data(model.prior.clone(), call(|cx| Data::new(cx, &data, &[], &model))?)
    }

    /// The number of variables.
    pub fn dim(&self) -> usize {
        self.data.dim()
    }

    /// Draws, with nothing to tune. Read [`Fit::warnings`] before use.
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
    /// It needs an LKJ prior and complete normal rows without groups: one for each variable, and
    /// one more if their mean is unknown.
    pub fn mode(&self) -> Result<Vec<f64>> {
        call(|cx| self.explicit()?.mode(cx, &self.data.complete))
    }

    pub(crate) fn from_data(prior: Prior, data: Data) -> Result<Self> {
        let Counts { freedom, rank, .. } = data.counts();
        Error::check_limit("rank", rank as i128, 1, data.dim().min(freedom) as u64)?;
        data::check_prior(&prior, &data)?;
        Ok(Self { prior, data })
    }

    /// The prior, if the posterior's density is one that we write out.
    pub(crate) fn explicit(&self) -> Result<LkjPrior> {
        match &self.prior {
            Prior::Lkj(prior)
                if self.data.latent().is_none() && self.data.complete.weights.len() <= 1 =>
            {
                LkjPrior::new(prior)
            }
            _ => Err(Error::Unsupported(
                "the mode, the density and its coordinates need an LKJ prior and complete normal \
                 rows without groups: use sample, and for one estimate the mean of its draws",
            )),
        }
    }

    /// The automatic prior is vague where complete rows abound, also beyond the means of many groups.
    /// Otherwise it shrinks, and fits again as vague if that erased a dependence among the columns.
    pub(crate) fn fit(&self, cx: &Context, seed: Seed, sampling: Sampling) -> Result<Fit> {
        let under = |prior: &Prior| Fit::new(cx, prior, &self.data, seed, sampling);
        let (dim, complete) = (self.dim(), &self.data.complete);
        let (is_automatic, suits_vague) =
            (matches!(self.prior, Prior::Automatic), self.suits_vague());
        if is_automatic && suits_vague && complete.rows >= 10 * dim && complete.freedom >= 5 * dim {
            return under(&Prior::Vague);
        } else if !is_automatic && !matches!(self.prior, Prior::Shrink) {
            return under(&self.prior);
        }
        let fit = under(&Prior::Shrink)?;
        let mean_df = fit.df.iter().sum::<f64>() / fit.df.len() as f64;
        let erased =
            agreement::erased_dependence(cx, &fit, complete, self.data.tails.df_or(mean_df))?;
        if is_automatic && suits_vague && !erased.is_empty() {
            drop(fit);
            return under(&Prior::Vague);
        }
        Ok(Fit { erased, suits_vague, ..fit })
    }

    /// Whether the vague prior has a posterior, and one that follows the data.
    ///
    /// Under Student-t rows it lowers each ln σ by about d (d − 1)/(2 n df). That must stay under
    /// half of 1/√n, which is about the posterior's spread. A learnt df counts as 4.
    fn suits_vague(&self) -> bool {
        let (dim, freedom) = (self.dim(), self.data.counts().freedom as f64);
        let is_unbiased = (dim * (dim - 1)) as f64 <= self.data.tails.df_or(4.0) * freedom.sqrt();
        is_unbiased && data::check_prior(&Prior::Vague, &self.data).is_ok()
    }
}
