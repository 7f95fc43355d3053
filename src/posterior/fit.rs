//! Running the chains of a covariance's posterior, and what comes of them.

use super::diagnostics::{FEWEST_DRAWS, MOST_R_HAT, largest_r_hat, may_be_chance};
use super::nuts::{Nuts, Progress, Transition};
use super::whitened::{Evaluator, Whitened};
use crate::batch::{Context, Cost, Rows, count, zeroed};
use crate::distributions::matrices::multiply_factor;
use crate::error::{Error, Result};
use crate::random::Seed;

const MAX_CHAINS: u64 = 4096;
const MAX_DRAWS: u64 = 100_000_000;

/// How much to sample. By default, 4 chains of 1,000 draws.
#[derive(Clone, Copy, Debug)]
pub struct Sampling<'a> {
    /// In each chain, after a warm-up that is not returned. At most 10⁸.
    pub draws: usize,
    /// At most 4,096.
    pub chains: usize,
    /// Where the chains count their transitions.
    pub progress: Option<&'a Progress>,
}

impl Default for Sampling<'_> {
    fn default() -> Self {
        Self { draws: 1000, chains: 4, progress: None }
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
}

/// Draws from a posterior. Each vector holds those of one chain after those of another.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Fit {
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
    /// The sampler's record of each draw.
    pub transitions: Vec<Transition>,
    /// The largest [`r_hat`](super::r_hat) of any σ or correlation.
    pub r_hat: f64,
    /// The quantity that has it.
    pub least_mixed: Quantity,
}

impl Fit {
    /// The draws of one quantity. It panics if there is no such variable.
    pub fn draws_of(&self, quantity: Quantity) -> impl ExactSizeIterator<Item = f64> + '_ {
        let (numbers, rows, i, j) = match quantity {
            Quantity::Sigma(k) => (&self.sigma, 1, 0, k),
            Quantity::Correlation(i, j) => (&self.corr, self.dim, i, j),
        };
        assert!(i.max(j) < self.dim, "there is no {quantity:?} among {} variables", self.dim);
        numbers[i * self.dim + j..].iter().step_by(rows * self.dim).copied()
    }

    /// Each sign that the draws may not represent the posterior, with a `name` for each variable.
    pub fn warnings(&self, name: &dyn Fn(usize) -> String) -> Vec<String> {
        let mut warnings = Vec::new();
        let divergences = self.transitions.iter().filter(|it| it.diverged).count();
        if divergences > 0 {
            warnings.push(format!(
                "{divergences} of {} draws diverged, so the chains may miss part of the posterior: \
                 check that the prior suits the data's units, or raise its concentration",
                self.transitions.len()
            ));
        }
        if self.draws < FEWEST_DRAWS {
            warnings.push(format!("R-hat needs {FEWEST_DRAWS} draws in each chain"));
        } else if !(self.r_hat <= MOST_R_HAT) {
            let quantity = match self.least_mixed {
                Quantity::Sigma(k) => format!("sigma[{}]", name(k)),
                Quantity::Correlation(i, j) => format!("corr[{}, {}]", name(i), name(j)),
            };
            warnings.push(format!(
                "R-hat is {:.4} for {quantity}, above {MOST_R_HAT}, so the chains disagree: take \
                 more draws",
                self.r_hat
            ));
        }
        warnings
    }

    pub(super) fn new(
        cx: &Context,
        whitened: &Whitened,
        seed: Seed,
        Sampling { draws, chains, progress }: Sampling,
    ) -> Result<Self> {
        Error::check_limit("draws", draws as i128, 1, MAX_DRAWS)?;
        Error::check_limit("chains", chains as i128, 1, MAX_CHAINS)?;
        let dim = whitened.dim();
        let mut fit = Self {
            dim,
            chains,
            draws,
            sigma: zeroed(count(&[chains, draws, dim]))?,
            corr: zeroed(count(&[chains, draws, dim, dim]))?,
            cov: zeroed(count(&[chains, draws, dim, dim]))?,
            transitions: zeroed(count(&[chains, draws]))?,
            r_hat: f64::NAN,
            least_mixed: Quantity::Sigma(0),
        };
        let acceptance_rate = whitened.acceptance_rate();
        // A marginal R-hat brings a second run, twice as long, which is thinned to the same size.
        for thinning in [1, 2] {
            fit.run_chains(cx, whitened, &Nuts { seed, acceptance_rate, thinning, progress })?;
            fit.diagnose(cx)?;
            if !may_be_chance(fit.r_hat, draws) {
                break;
            }
        }
        Ok(fit)
    }

    /// Each chain is one thread's item, and writes its draws into place as it makes them.
    fn run_chains(&mut self, cx: &Context, whitened: &Whitened, nuts: &Nuts) -> Result<()> {
        let (dim, size, draws) = (self.dim, self.dim * self.dim, self.draws);
        let [corr, cov] = [&mut self.corr, &mut self.cov].map(|it| Rows::new(it, draws * size));
        let sigma = Rows::new(&mut self.sigma, draws * dim);
        let chains = (Rows::new(&mut self.transitions, draws), (sigma, (corr, cov)));
        nuts.announce(self.chains, draws);
        let cost = Cost::microseconds(5000);
        cx.for_each(chains, cost, |first, (transitions, (sigma, (corr, cov))), cx| {
            // The chain borrows one evaluator for as long as it runs, so its draws need another.
            let (mut density, mut reader) = (Evaluator::new(whitened)?, Evaluator::new(whitened)?);
            for (chain, transitions) in transitions.data.chunks_mut(draws).enumerate() {
                let mut keep = |draw: usize, point: &[f64]| {
                    let at = chain * draws + draw;
                    let sigma = &mut sigma.data[at * dim..][..dim];
                    let factor = reader.constrain(cx, point, sigma)?;
                    multiply_factor(cx, dim, factor, &[], &mut corr.data[at * size..][..size])?;
                    multiply_factor(cx, dim, factor, sigma, &mut cov.data[at * size..][..size])
                };
                nuts.run_chain(cx, &mut density, first + chain, transitions, &mut keep)?;
            }
            Ok(())
        })
    }

    fn diagnose(&mut self, cx: &Context) -> Result<()> {
        let pairs = (0..self.dim).flat_map(|j| (0..j).map(move |i| Quantity::Correlation(i, j)));
        let quantities: Vec<_> = (0..self.dim).map(Quantity::Sigma).chain(pairs).collect();
        let shape = (self.chains, self.draws);
        (self.least_mixed, self.r_hat) =
            largest_r_hat(cx, shape, &quantities, |quantity| self.draws_of(quantity))?;
        Ok(())
    }
}
