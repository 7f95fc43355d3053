//! Any weights, and blanks, by a few rounds of a problem whose weights are 1 or more.
//!
//! [`Dual`] needs a weight of at least 1 on each entry, and of at least 2 on one with bounds. So the
//! weights are scaled by σ, and an entry that is still too light, as a blank always is, makes up the
//! rest with a pull toward its value X in the last round:
//!
//! ```text
//! σw · (r − a)² + (least − σw) · (r − X)²  =  least · (r − center)² + constant
//! ```
//!
//! This is the proximal point method. The pull vanishes where X settles, which is sooner the larger
//! σ is. But a large σ needs a good start, so it grows from round to round. A problem with equal
//! weights and no blanks takes one round.

use super::blocks::Geometry;
use super::newton::{Dual, Point};
use super::problem::Problem;
use crate::batch::Context;
use crate::completion::{Outcome, Pattern};
use crate::error::Result;
use crate::linalg::Dense;
use crate::support::pairs;

/// The largest σ · weight · |target| that the first round may have.
const FIRST_FORCE: f64 = 100.0;
const GROWTH: f64 = 10.0;
/// For the sake of blanks, σ grows only while the multipliers stay below this.
const LARGEST_MULTIPLIER: f64 = 1e4;
const MOST_ROUNDS: usize = 100;

pub struct Rounds<'a> {
    problem: &'a Problem<'a>,
    geometry: Geometry<'a>,
    /// The weight that σ = 1 scales to 1.
    unit: f64,
    /// The σ from which on only blanks are too light.
    full: f64,
    pub sigma: f64,
    /// X, which the next round pulls toward.
    pub last: Dense,
    /// X − center − multipliers, over σ: the multiplier of the floor. It starts the next round.
    slack: Option<Dense>,
    /// How far the next round may stop from its solution.
    accuracy: f64,
}

impl<'a> Rounds<'a> {
    pub fn new(problem: &'a Problem<'a>, geometry: Geometry<'a>) -> Result<Self> {
        let (dim, unit) = (problem.dim(), problem.least_weight());
        let (mut force, mut full) = (1.0, 1.0);
        for [i, j] in pairs(dim).filter(|&[i, j]| problem.is_weighed(i, j)) {
            let weight = problem.weights[i][j] / unit;
            force = f64::max(force, weight * problem.target[i][j].abs().max(1.0));
            full = f64::max(full, least_weight(problem, i, j) / weight);
        }
        let last = Dense::from_fn([dim; 2], |i, j| match problem.is_blank(i, j) {
            true => problem.bounds.clamp(i, j, 0.0),
            false => problem.wish(i, j),
        })?;
        let sigma = full.min(FIRST_FORCE / force);
        Ok(Self { problem, geometry, unit, full, sigma, last, slack: None, accuracy: 0.1 })
    }

    /// The last round's solution, and the answer in it.
    pub fn run(&mut self, cx: &Context) -> Result<Outcome<(Point, Dense)>> {
        let (problem, dim) = (self.problem, self.problem.dim());
        for round in 1.. {
            let is_pulled = |i, j| self.share(i, j) < 1.0;
            let center = Dense::from_fn([dim; 2], |i, j| match self.share(i, j) {
                _ if problem.bounds.is_fixed(i, j) => problem.bounds.lower[i][j],
                1.0.. => problem.target[i][j],
                0.0 => self.last[i][j],
                share => self.last[i][j] + share * (problem.target[i][j] - self.last[i][j]),
            })?;
            let surplus = |i, j| self.weight(i, j).max(least_weight(problem, i, j)) - 1.0;
            let pattern = Pattern::new(dim, |i, j| surplus(i, j) > 0.0);
            let mut dual = Dual::new(&center, &pattern, surplus, &problem.bounds, self.geometry);
            let start = self.slack.as_ref().map(|slack| {
                let multiplier =
                    |[i, j]: [usize; 2]| self.last[i][j] - center[i][j] - self.sigma * slack[i][j];
                pattern.entries().map(multiplier).collect()
            });
            let has_pull = pairs(dim).any(|[i, j]| is_pulled(i, j));
            let point = match dual.solve(cx, start, if has_pull { self.accuracy } else { 0.0 })? {
                Outcome::Solved(point) if round < MOST_ROUNDS => point,
                Outcome::Solved(_) => break,
                Outcome::Unsolved(multipliers) => return Ok(Outcome::Unsolved(multipliers)),
            };

            let found = dual.matrix(cx, &point)?;
            let pulled = pairs(dim).filter(|&[i, j]| has_pull && is_pulled(i, j));
            let squares = pulled.map(|[i, j]| (found[i][j] - self.last[i][j]).powi(2));
            let moved = squares.sum::<f64>().sqrt();
            let is_settled = moved <= dual.tolerance * self.sigma && self.sigma >= self.full;
            let is_done = is_settled && point.error <= dual.tolerance;
            if !has_pull {
                let answer = dual.answer(&point, found);
                return Ok(Outcome::Solved((point, answer)));
            }
            let shifted = pattern.add(&point.multipliers, center.clone());
            self.slack =
                Some(Dense::from_fn([dim; 2], |i, j| (found[i][j] - shifted[i][j]) / self.sigma)?);
            self.last = found;
            if is_done {
                let answer = dual.answer(&point, self.last.clone());
                return Ok(Outcome::Solved((point, answer)));
            }
            self.accuracy = if is_settled { 0.0 } else { (self.accuracy / 3.0).min(moved * 0.01) };
            let room = LARGEST_MULTIPLIER / point.spectrum.norm();
            let most = self.full.max(self.sigma * room.max(1.0)).min(1e10);
            let has_blanks = pairs(dim).any(|[i, j]| problem.is_blank(i, j));
            self.sigma = (GROWTH * self.sigma).min(if has_blanks { most } else { self.full });
        }
        Dense::zeros([dim; 2]).map(Outcome::Unsolved)
    }

    /// σw. It is 0 for a blank, and infinite for a fixed entry.
    fn weight(&self, i: usize, j: usize) -> f64 {
        match self.problem.bounds.is_fixed(i, j) {
            true => f64::INFINITY,
            false if self.problem.target[i][j].is_nan() => 0.0,
            false => self.sigma * (self.problem.weights[i][j] / self.unit),
        }
    }

    /// How much of the weight that an entry needs is its own.
    fn share(&self, i: usize, j: usize) -> f64 {
        self.weight(i, j) / least_weight(self.problem, i, j)
    }
}

fn least_weight(problem: &Problem, i: usize, j: usize) -> f64 {
    if problem.bounds.is_free(i, j) { 1.0 } else { 2.0 }
}
