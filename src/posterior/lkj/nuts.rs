//! One chain of the No-U-Turn Sampler of nuts-rs, on any log-density.

use std::collections::HashMap;

use nuts_rs::rand::{Rng, RngExt, SeedableRng, rngs::ChaCha8Rng};
use nuts_rs::{Chain, CpuLogpFunc, CpuMath, CpuMathError, DiagNutsSettings, Settings};

use crate::batch::Context;
use crate::error::{Error, Obstacle, Result};
use crate::posterior::Progress;
use crate::random::{Owner, Purpose, Seed, Stream};

const OWNER: Owner = Owner(8);
/// How many starting points a chain tries.
const MOST_STARTS: usize = 100;

/// A density over all real vectors of one size, whose mass lies within a few units of the origin.
pub trait LogDensity {
    fn size(&self) -> usize;

    /// The log-density up to a constant. Writes its gradient. Either may overflow.
    fn evaluate(&mut self, cx: &Context, point: &[f64], gradient: &mut [f64]) -> Result<f64>;
}

/// The sampler's record of the trajectory that led to one draw.
#[derive(Clone, Copy, Debug, PartialEq, bytemuck::Zeroable)]
#[non_exhaustive]
pub struct Transition {
    /// The log-density of the draw in the sampler's coordinates, up to a constant.
    pub log_density: f64,
    /// The Hamiltonian at the draw.
    pub energy: f64,
    /// The mean probability of accepting a point of the trajectory.
    pub acceptance_rate: f64,
    /// The length of a leapfrog step, which varies by a tenth from draw to draw.
    pub step_size: f64,
    /// The number of leapfrog steps.
    pub steps: u32,
    /// How often the trajectory was doubled.
    pub depth: u32,
    /// Whether it was cut off before it turned back.
    pub reached_max_depth: bool,
    /// Whether its energy ran away, or that of a trajectory whose draw was thinned out before it.
    pub diverged: bool,
}

/// What the chains of one run share.
pub struct Nuts<'a> {
    pub seed: Seed,
    /// What the warm-up sets the step size for.
    pub acceptance_rate: f64,
    /// The transitions that tune the step size and the scale of each coordinate.
    pub warm_up: usize,
    pub draws: usize,
    /// One draw in so many is kept.
    pub thinning: usize,
    pub progress: Option<&'a Progress>,
}

impl Nuts<'_> {
    /// Runs the chain of this `number`, and gives `keep` each draw's number, point and record.
    pub fn run_chain(
        &self,
        cx: &Context,
        density: &mut dyn LogDensity,
        number: usize,
        keep: &mut impl FnMut(usize, &[f64], Transition) -> Result<()>,
    ) -> Result<()> {
        // nuts-rs wraps our errors in its own, so an interrupt is told apart by asking again.
        let failure = || cx.check().err().unwrap_or(Obstacle::Unsolved { task: "a chain" }.into());
        let count = || self.progress.map(Progress::count);
        let mut settings = DiagNutsSettings { num_tune: self.warm_up as u64, ..Default::default() };
        settings.adapt_options.step_size_settings.target_accept = self.acceptance_rate;
        let (size, mut rng) = (density.size(), self.generator(number));
        let math = CpuMath::new(Adapter { cx, density });
        let mut chain = settings.new_chain(number as u64, math, &mut rng).map_err(|_| failure())?;

        let mut start = || (0..size).map(|_| rng.random_range(-1.0..1.0)).collect::<Vec<f64>>();
        (0..MOST_STARTS).find(|_| chain.set_position(&start()).is_ok()).ok_or_else(failure)?;
        for _ in 0..self.warm_up {
            chain.draw().map_err(|_| failure())?;
            count();
        }
        for draw in 0..self.draws {
            let mut diverged = false;
            for _ in 1..self.thinning {
                diverged |= chain.draw().map_err(|_| failure())?.1.diverging;
                count();
            }
            let (point, _, stats, summary) = chain.expanded_draw().map_err(|_| failure())?;
            count();
            let transition = Transition {
                log_density: stats.point.logp,
                energy: stats.point.energy,
                acceptance_rate: stats.adapt.step_size.mean_tree_accept,
                step_size: summary.step_size,
                steps: summary.num_steps as u32,
                depth: stats.depth as u32,
                reached_max_depth: stats.maxdepth_reached,
                diverged: diverged | summary.diverging,
            };
            keep(draw, &point, transition)?;
        }
        Ok(())
    }

    /// A chain's own generator, whose key is the first 256 bits of that tile of our stream.
    fn generator(&self, chain: usize) -> ChaCha8Rng {
        let mut tiles = [Default::default()];
        Stream::new(self.seed, OWNER, Purpose::ChainKey).fill(chain as u128, &mut tiles);
        ChaCha8Rng::from_seed(std::array::from_fn(|i| tiles[0][0][i / 4].to_le_bytes()[i % 4]))
    }
}

/// A log-density as nuts-rs wants it, which looks for an interrupt before each gradient.
struct Adapter<'a> {
    cx: &'a Context<'a>,
    density: &'a mut dyn LogDensity,
}

/// Why a point has no log-density.
#[derive(Debug, thiserror::Error)]
enum Stop {
    #[error("the log-density overflowed")]
    Diverged,
    #[error(transparent)]
    Interrupted(#[from] Error),
}

impl nuts_rs::LogpError for Stop {
    fn is_recoverable(&self) -> bool {
        matches!(self, Self::Diverged)
    }
}

impl nuts_rs::HasDims for Adapter<'_> {
    fn dim_sizes(&self) -> HashMap<String, u64> {
        HashMap::new()
    }
}

impl CpuLogpFunc for Adapter<'_> {
    type LogpError = Stop;
    type FlowParameters = ();
    type ExpandedVector = ();

    fn dim(&self) -> usize {
        self.density.size()
    }

    fn logp(&mut self, point: &[f64], gradient: &mut [f64]) -> Result<f64, Stop> {
        self.cx.check()?;
        let log_density = self.density.evaluate(self.cx, point, gradient)?;
        let is_finite = log_density.is_finite() && gradient.iter().all(|slope| slope.is_finite());
        if is_finite { Ok(log_density) } else { Err(Stop::Diverged) }
    }

    fn expand_vector<R: Rng + ?Sized>(&mut self, _: &mut R, _: &[f64]) -> Result<(), CpuMathError> {
        Ok(())
    }
}
