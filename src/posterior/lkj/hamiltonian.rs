//! Hamiltonian Monte Carlo under an LKJ prior, for a scatter matrix that changes between steps.
//!
//! nuts-rs cannot change its density within a chain. So each step here whitens the new posterior,
//! finds the current Σ in those coordinates, and follows one trajectory of a random length, which
//! is about a quarter of a standard normal's period.

use super::nuts::{LogDensity, Transition};
use super::whitened::{Evaluator, Whitened};
use super::{LkjPrior, Scales};
use crate::batch::Context;
use crate::error::{Error, Result};
use crate::linalg::{Dense, add_scaled, inner_product};
use crate::posterior::data::Scatter;
use crate::posterior::priors::PriorSampler;
use crate::posterior::variates::Variates;

const MOST_STEPS: u32 = 255;
/// A trajectory whose energy grows by more has diverged.
const MOST_ENERGY_ERROR: f64 = 1000.0;

pub struct Hamiltonian {
    prior: LkjPrior,
    /// The diagonal of the A of [`Whitened`], which Σ does not tell. It is empty at first.
    squares: Vec<f64>,
    step_size: f64,
    transitions: usize,
    warm_up: usize,
}

impl Hamiltonian {
    pub fn new(prior: LkjPrior, warm_up: usize) -> Self {
        Self { prior, squares: Vec::new(), step_size: 0.2, transitions: 0, warm_up }
    }

    /// Moves `point` to the end of a trajectory, if Metropolis's test accepts that.
    fn follow(
        &self,
        cx: &Context,
        density: &mut Evaluator,
        point: &mut Vec<f64>,
        variates: &mut Variates,
    ) -> Result<Transition> {
        let step_size = self.step_size * (0.9 + 0.2 * variates.uniform());
        let planned =
            (((1.0 + 1.5 * variates.uniform()) / step_size).ceil() as u32).min(MOST_STEPS);
        let (mut end, mut gradient) = (point.clone(), point.clone());
        let mut momentum = variates.normals(point.len()).to_vec();
        let mut evaluate = |at: &[f64], momentum: &mut [f64], gradient: &mut [f64], kick: f64| {
            cx.check()?;
            let log_density = density.evaluate(cx, at, gradient)?;
            add_scaled(momentum, kick, gradient);
            Ok::<_, Error>((log_density, inner_product(momentum, momentum) / 2.0 - log_density))
        };
        let first = evaluate(&end, &mut momentum, &mut gradient, 0.0)?;
        let (mut last, mut steps) = (first, 0);
        while steps < planned {
            add_scaled(&mut momentum, step_size / 2.0, &gradient);
            add_scaled(&mut end, step_size, &momentum);
            last = evaluate(&end, &mut momentum, &mut gradient, step_size / 2.0)?;
            steps += 1;
            if !last.1.is_finite() {
                break;
            }
        }
        let diverged = !(last.1 - first.1 <= MOST_ENERGY_ERROR && last.1.is_finite());
        let acceptance_rate = if diverged { 0.0 } else { libm::exp(first.1 - last.1).min(1.0) };
        let (mut log_density, mut energy) = first;
        if variates.uniform() < acceptance_rate {
            (*point, (log_density, energy)) = (end, last);
        }
        let (depth, reached_max_depth) = ((steps + 1).ilog2(), steps == MOST_STEPS);
        Ok(Transition {
            log_density,
            energy,
            acceptance_rate,
            step_size,
            steps,
            depth,
            reached_max_depth,
            diverged,
        })
    }
}

impl PriorSampler for Hamiltonian {
    fn step(
        &mut self,
        cx: &Context,
        scatter: &Scatter,
        variates: &mut Variates,
        factor: &mut Dense,
    ) -> Result<Option<Transition>> {
        let whitened = Whitened::new(cx, &self.prior, scatter)?;
        let mut density = Evaluator::new(&whitened)?;
        let mut point = match self.transitions {
            0 => variates.normals(density.size()).to_vec(),
            _ => density.locate(cx, factor, &self.squares)?,
        };
        let transition = self.follow(cx, &mut density, &mut point, variates)?;
        *factor = density.factor(cx, &point)?;
        self.squares = density.squares;
        self.transitions += 1;
        if self.transitions <= self.warm_up {
            // Robbins and Monro's search. A rejection here wastes a whole trajectory, so it aims high.
            let miss = transition.acceptance_rate - whitened.acceptance_rate().max(0.9);
            self.step_size *= libm::exp(miss * 20.0 / (10 + self.transitions) as f64);
        }
        Ok(Some(transition))
    }

    fn along_scale(&self, factor: &Dense) -> Box<dyn FnMut(f64) -> f64 + '_> {
        let rows = factor.as_faer().row_iter();
        let ln_sigma: Vec<_> = rows.map(|row| libm::log(row.norm_l2())).collect();
        let mut scales = Scales::new(ln_sigma.len());
        Box::new(move |x| {
            ln_sigma.iter().enumerate().for_each(|(k, ln_sigma)| scales.set(k, ln_sigma + x / 2.0));
            scales.score(&self.prior);
            scales.log_prior.iter().sum()
        })
    }
}
