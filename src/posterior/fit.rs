//! Draws from a covariance's posterior, and how many are made.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use faer::MatRef;

use super::agreement::{Conflict, conflict, sample_covariance};
use super::chain::{Method, Run};
use super::data::{Data, HeavyTail};
use super::diagnostics::{largest_r_hat, most_r_hat};
use super::{Prior, Tails, Transition};
use crate::batch::{Context, count, zeroed};
use crate::error::{Error, Obstacle, Result};
use crate::linalg::add_scaled;
use crate::random::Seed;

const MAX_CHAINS: u64 = 4096;
const MAX_DRAWS: u64 = 100_000_000;
/// Shorter chains are taken to be a trial, and do not run again if they disagree.
const FEWEST_TO_RERUN: usize = 500;

/// How much to sample, and what to keep. By default, 4 chains of 1,000 draws.
#[derive(Clone, Copy, Debug)]
pub struct Sampling<'a> {
    /// In each chain, after a warm-up that is not returned. At most 10⁸.
    pub draws: usize,
    /// At most 4,096.
    pub chains: usize,
    /// Whether to fill [`Fit::log_likelihood`].
    pub log_likelihood: bool,
    /// Whether to fill [`Fit::imputed`].
    pub imputed: bool,
    /// Where the chains count their steps.
    pub progress: Option<&'a Progress>,
}

impl Default for Sampling<'_> {
    fn default() -> Self {
        Self { draws: 1000, chains: 4, log_likelihood: false, imputed: false, progress: None }
    }
}

/// How far some chains have come, for another thread to read while they run.
#[derive(Debug, Default)]
pub struct Progress {
    done: AtomicUsize,
    total: AtomicUsize,
}

impl Progress {
    /// The steps that have been made, those of the warm-up included.
    pub fn done(&self) -> usize {
        self.done.load(Relaxed)
    }

    /// The steps that are planned. It grows if the chains run again.
    pub fn total(&self) -> usize {
        self.total.load(Relaxed)
    }

    pub(super) fn plan(&self, steps: usize) {
        self.total.fetch_add(steps, Relaxed);
    }

    pub(super) fn count(&self) {
        self.done.fetch_add(1, Relaxed);
    }
}

/// One number that a fit draws.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Quantity {
    /// The standard deviation of a variable.
    Sigma(usize),
    /// The correlation of two variables.
    Correlation(usize, usize),
    /// The mean, in a group, of a variable. Without groups, all rows are in group 0.
    Loc(usize, usize),
    /// The degrees of freedom, if they are learnt.
    Df,
}

impl Quantity {
    pub(super) fn correlations(dim: usize) -> impl Iterator<Item = Self> {
        (0..dim).flat_map(|j| (0..j).map(move |i| Self::Correlation(i, j)))
    }

    /// The σ or the correlation that a `covariance` has.
    pub(super) fn of(self, covariance: MatRef<f64>) -> f64 {
        let sigma = |k: usize| covariance[(k, k)].sqrt();
        match self {
            Self::Sigma(k) => sigma(k),
            Self::Correlation(i, j) => covariance[(i, j)] / sigma(i) / sigma(j),
            _ => f64::NAN,
        }
    }
}

/// Draws from a posterior. Each vector of them holds those of one chain after those of another.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Fit {
    /// The [name](Prior::name) of the prior that was used, which is never `"automatic"`.
    pub prior: &'static str,
    /// The number of variables.
    pub dim: usize,
    /// The number of chains.
    pub chains: usize,
    /// The number of draws in each chain.
    pub draws: usize,
    /// The standard deviations: `dim` for each draw.
    pub sigma: Vec<f64>,
    /// The correlation matrices, row by row.
    pub corr: Vec<f64>,
    /// The covariance matrices, row by row.
    pub cov: Vec<f64>,
    /// The means: for each draw, `dim` for each group.
    pub loc: Vec<f64>,
    /// The degrees of freedom, if they are learnt.
    pub df: Vec<f64>,
    /// For each draw, a number for each of the `gaps`.
    pub imputed: Vec<f64>,
    /// The row and the column of each missing cell, if those were asked for. Empty rows have none.
    pub gaps: Vec<[usize; 2]>,
    /// For each draw, the log-density of the seen cells of each of the `rows`.
    pub log_likelihood: Vec<f64>,
    /// The rows that are not empty, if their log-likelihood was asked for.
    pub rows: Vec<usize>,
    /// The sample covariance, row by row: a mean over the draws, if there are gaps or weights.
    pub sample_cov: Vec<f64>,
    /// The record of each draw's trajectory. Only an LKJ prior has any.
    pub transitions: Vec<Transition>,
    /// The quantity with the largest [`r_hat`](super::r_hat), and that. Exact draws have none.
    pub least_mixed: Option<(Quantity, f64)>,
    pub(super) most_r_hat: f64,
    pub(super) conflict: Option<Conflict>,
    pub(super) heavy_tail: Option<HeavyTail>,
    /// The columns of a near-dependence that shrinking has erased.
    pub(super) erased: Vec<usize>,
    pub(super) suits_vague: bool,
}

impl Fit {
    /// The draws of one quantity. It panics if there is no such quantity.
    pub fn draws_of(&self, quantity: Quantity) -> impl ExactSizeIterator<Item = f64> + '_ {
        let (numbers, i, j) = match quantity {
            Quantity::Sigma(k) => (&self.sigma, 0, k),
            Quantity::Correlation(i, j) => (&self.corr, i, j),
            Quantity::Loc(group, k) => (&self.loc, group, k),
            Quantity::Df => (&self.df, 0, 0),
        };
        let (size, at) = (numbers.len() / (self.chains * self.draws), i * self.dim + j);
        assert!(j < self.dim && at < size, "this fit has no {quantity:?}");
        numbers[at..].iter().step_by(size).copied()
    }

    /// The mean of one of its vectors of draws.
    pub(super) fn mean_of(&self, draws: &[f64]) -> Vec<f64> {
        let count = self.chains * self.draws;
        let mut mean = vec![0.0; draws.len() / count];
        draws
            .chunks(mean.len())
            .for_each(|draw| add_scaled(&mut mean, (count as f64).recip(), draw));
        mean
    }

    pub(super) fn new(
        cx: &Context,
        prior: &Prior,
        data: &Data,
        seed: Seed,
        sampling: Sampling,
    ) -> Result<Self> {
        let (mut fit, method) = (Self::empty(prior, data, sampling)?, Method::of(prior, data));
        // Chains that disagree run again for longer, and are thinned to the same size.
        let thinnings: &[usize] = if method == Method::Gibbs { &[1, 4, 16] } else { &[1, 2] };
        let mut last_excess = f64::INFINITY;
        for &thinning in thinnings {
            let comparisons = Run { prior, data, seed, sampling, thinning }.fill(cx, &mut fit)?;
            fit.sample_cov = sample_covariance(&comparisons);
            fit.conflict = conflict(&fit, &comparisons, data.counts().freedom);
            if method == Method::Exact {
                break;
            }
            let r_hat = fit.diagnose(cx, data)?;
            // A longer run is worth trying only while each takes 30% off R-hat's excess over 1.
            let may_help = fit.draws >= FEWEST_TO_RERUN && r_hat - 1.0 < 0.7 * last_excess;
            if r_hat <= fit.most_r_hat || !may_help {
                break;
            }
            last_excess = r_hat - 1.0;
        }
        Ok(fit)
    }

    fn empty(prior: &Prior, data: &Data, sampling: Sampling) -> Result<Self> {
        let (dim, Sampling { draws, chains, .. }) = (data.dim(), sampling);
        Error::check_limit("draws", draws as i128, 1, MAX_DRAWS)?;
        Error::check_limit("chains", chains as i128, 1, MAX_CHAINS)?;
        let (mut rows, mut gaps) = (Vec::new(), Vec::new());
        if sampling.log_likelihood {
            rows.clone_from(&data.kept.as_ref().ok_or(Obstacle::RowsNotKept)?.used);
        }
        if let Some(kept) = data.latent().filter(|_| sampling.imputed) {
            kept.latent.iter().for_each(|&row| gaps.extend(kept.gaps_in(row).map(|k| [row, k])));
        }
        let each = |size: usize| zeroed(count(&[chains, draws, size]));
        Ok(Self {
            prior: prior.name(),
            dim,
            chains,
            draws,
            sigma: each(dim)?,
            corr: each(dim * dim)?,
            cov: each(dim * dim)?,
            loc: each(data.complete.means.data.len())?,
            df: each((data.tails == Tails::Learnt).into())?,
            imputed: each(gaps.len())?,
            gaps,
            log_likelihood: each(rows.len())?,
            rows,
            transitions: zeroed(if let Prior::Lkj(_) = prior { chains * draws } else { 0 })?,
            heavy_tail: data.heavy_tail,
            ..Self::default()
        })
    }

    /// Finds the largest R-hat, and returns it.
    fn diagnose(&mut self, cx: &Context, data: &Data) -> Result<f64> {
        let (dim, weights) = (self.dim, &data.complete.weights);
        // The means of complete normal rows are drawn afresh for each Σ.
        let chained =
            (0..weights.len()).filter(|&it| data.latent().is_some() && weights[it].is_finite());
        let quantities: Vec<_> = ((0..dim).map(Quantity::Sigma).chain(Quantity::correlations(dim)))
            .chain(chained.flat_map(|group| (0..dim).map(move |k| Quantity::Loc(group, k))))
            .chain((data.tails == Tails::Learnt).then_some(Quantity::Df))
            .collect();
        let shape = (self.chains, self.draws);
        let worst = largest_r_hat(cx, shape, &quantities, |quantity| self.draws_of(quantity))?;
        (self.least_mixed, self.most_r_hat) = (Some(worst), most_r_hat(shape, quantities.len()));
        Ok(worst.1)
    }
}
