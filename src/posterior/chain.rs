//! One chain, which writes its draws into place as it makes them.
//!
//! ```text
//! repeat    Σ given the scatter matrix                   the prior's step
//!           the means, weights and gaps, given Σ         the rows' step
//!           the scatter matrix of the completed rows
//! ```
//!
//! Complete normal rows have a fixed scatter matrix. Under an inverse Wishart each draw is then
//! exact and independent, and under an LKJ prior the whole chain is one run of NUTS.

use super::agreement::{COMPARISONS, Comparison};
use super::data::Data;
use super::lkj::{Evaluator, LkjPrior, Nuts, Whitened};
use super::rows::RowSampler;
use super::variates::{CHAIN, REPLICATES, Variates};
use super::{Fit, Prior, Sampling, Transition, priors};
use crate::batch::{Context, Cost, Rows};
use crate::distributions::matrices::multiply_factor;
use crate::error::{Obstacle, Result};
use crate::linalg::{Dense, inner_product, scale};
use crate::random::Seed;

/// How the draws of a posterior are made.
#[derive(Clone, Copy, PartialEq)]
pub enum Method {
    Exact,
    Nuts,
    Gibbs,
}

impl Method {
    pub fn of(prior: &Prior, data: &Data) -> Self {
        match (prior, data.latent()) {
            (Prior::Vague | Prior::InverseWishart(_), None) => Self::Exact,
            (Prior::Lkj(_), None) => Self::Nuts,
            _ => Self::Gibbs,
        }
    }

    /// The steps that come before the first draw.
    fn warm_up(self, thinning: usize) -> usize {
        match self {
            Self::Exact => 0,
            Self::Nuts => 400,
            Self::Gibbs => 200 * thinning,
        }
    }
}

/// What the chains of one run share.
pub struct Run<'a> {
    pub prior: &'a Prior,
    pub data: &'a Data,
    pub seed: Seed,
    pub sampling: Sampling<'a>,
    /// One step in so many is kept.
    pub thinning: usize,
}

/// One chain's part of each result of a [`Fit`], which is empty where that result is.
struct Draws<'a> {
    numbers: [&'a mut [f64]; 7],
    transitions: &'a mut [Transition],
    comparisons: Vec<Comparison>,
}

impl Run<'_> {
    /// Fills the draws of a fit, and returns some comparisons of them with the data.
    pub fn fill(&self, cx: &Context, fit: &mut Fit) -> Result<Vec<Comparison>> {
        fn parts<'a, T>(all: &'a mut [T], count: usize) -> impl FnMut() -> &'a mut [T] {
            let mut parts = all.chunks_mut((all.len() / count).max(1));
            move || parts.next().unwrap_or_default()
        }
        let Sampling { chains, draws, progress, .. } = self.sampling;
        let Fit { sigma, corr, cov, loc, df, imputed, log_likelihood, transitions, .. } = fit;
        let numbers = [sigma, corr, cov, loc, df, imputed, log_likelihood];
        let (mut numbers, mut transitions) =
            (numbers.map(|it| parts(it, chains)), parts(transitions, chains));
        let part = |_| {
            let numbers = numbers.each_mut().map(|next| next());
            Draws { numbers, transitions: transitions(), comparisons: Vec::new() }
        };
        let mut parts: Vec<_> = (0..chains).map(part).collect();

        let method = Method::of(self.prior, self.data);
        let warm_up = method.warm_up(self.thinning);
        progress.inspect(|progress| progress.plan(chains * (warm_up + draws * self.thinning)));
        cx.for_each(Rows::new(&mut parts, 1), Cost::microseconds(5000), |first, run, cx| {
            (first..).zip(run.data).try_for_each(|(number, out)| {
                let mut chain = Chain {
                    run: self,
                    number,
                    rows: RowSampler::new(self.data)?,
                    variates: Variates::new(self.seed, CHAIN, number)?,
                    replicates: Variates::new(self.seed, REPLICATES, number)?,
                    out,
                };
                match self.prior {
                    Prior::Lkj(prior) if method == Method::Nuts => {
                        chain.run_nuts(cx, &LkjPrior::new(prior)?, warm_up)
                    }
                    _ => chain.alternate(cx, warm_up),
                }
            })
        })?;
        Ok(parts.into_iter().flat_map(|part| part.comparisons).collect())
    }
}

struct Chain<'a, 'b> {
    run: &'a Run<'a>,
    number: usize,
    rows: RowSampler<'a>,
    variates: Variates,
    replicates: Variates,
    out: &'a mut Draws<'b>,
}

impl Chain<'_, '_> {
    fn alternate(&mut self, cx: &Context, warm_up: usize) -> Result<()> {
        let &Run { prior, data, sampling, thinning, .. } = self.run;
        let mut prior = priors::sampler(prior, data.dim(), warm_up)?;
        // The first gaps and weights are those of independent columns.
        let mut factor = Dense::zeros([data.dim(); 2])?;
        let spreads = data.latent().into_iter().flat_map(|kept| &kept.survey.spreads);
        spreads.enumerate().for_each(|(k, &spread)| factor[k][k] = spread);
        self.rows.complete(cx, &mut factor, None, &mut self.variates)?;

        let mut diverged = false;
        for step in 0..warm_up + sampling.draws * thinning {
            cx.check()?;
            let transition = prior.step(cx, &self.rows.scatter, &mut self.variates, &mut factor)?;
            self.rows.draw_means(&factor, &mut self.variates);
            self.rows.complete(cx, &mut factor, Some(&mut *prior), &mut self.variates)?;
            sampling.progress.inspect(|progress| progress.count());
            let Some(step) = step.checked_sub(warm_up) else { continue };
            diverged |= transition.is_some_and(|it| it.diverged);
            if (step + 1) % thinning == 0 {
                let transition = transition.map(|it| Transition { diverged, ..it });
                self.keep(cx, step / thinning, &factor, transition)?;
                diverged = false;
            }
        }
        Ok(())
    }

    fn run_nuts(&mut self, cx: &Context, prior: &LkjPrior, warm_up: usize) -> Result<()> {
        let &Run { data, seed, sampling: Sampling { draws, progress, .. }, thinning, .. } =
            self.run;
        let whitened = Whitened::new(cx, prior, &data.complete)?;
        let acceptance_rate = whitened.acceptance_rate();
        let nuts = Nuts { seed, acceptance_rate, warm_up, draws, thinning, progress };
        // The chain borrows one evaluator for as long as it runs, so its draws need another.
        let (mut density, mut reader) = (Evaluator::new(&whitened)?, Evaluator::new(&whitened)?);
        nuts.run_chain(cx, &mut density, self.number, &mut |draw, point, transition| {
            let factor = reader.factor(cx, point)?;
            self.rows.draw_means(&factor, &mut self.variates);
            self.keep(cx, draw, &factor, Some(transition))
        })
    }

    /// Writes the state of the rows, and the Σ that has this Cholesky `factor`.
    fn keep(
        &mut self,
        cx: &Context,
        draw: usize,
        factor: &Dense,
        transition: Option<Transition>,
    ) -> Result<()> {
        let (dim, Sampling { chains, draws, .. }) = (factor.rows, self.run.sampling);
        let [sigma, corr, cov, loc, df, imputed, log_likelihood] =
            self.out.numbers.each_mut().map(|all| {
                let size = all.len() / draws;
                &mut all[draw * size..][..size]
            });
        let mut unit = factor.clone();
        for (k, sigma) in sigma.iter_mut().enumerate() {
            *sigma = inner_product(&factor[k], &factor[k]).sqrt();
            scale(&mut unit[k], sigma.recip());
        }
        if !sigma.iter().all(|sigma| sigma.is_normal()) {
            return Err(Obstacle::Unsolved { task: "a chain" }.into());
        }
        multiply_factor(cx, dim, &unit.data, &[], corr)?;
        multiply_factor(cx, dim, &unit.data, sigma, cov)?;
        loc.copy_from_slice(&self.rows.means.data);
        df.fill(self.rows.df);
        if let Some(kept) = &self.run.data.kept {
            self.rows.write_gaps(kept, imputed);
            if !log_likelihood.is_empty() {
                self.rows.write_log_likelihood(cx, kept, factor, log_likelihood)?;
            }
        }
        transition.inspect(|&transition| self.out.transitions[draw] = transition);
        if (self.number * draws + draw).is_multiple_of((chains * draws / COMPARISONS).max(4)) {
            self.out.comparisons.push(Comparison::new(&self.rows, factor, &mut self.replicates)?);
        }
        Ok(())
    }
}
