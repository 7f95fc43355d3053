//! Douglas and Rachford's splitting, for any weights, bounds and blanks.
//!
//! Take the floor off the matrix. The nearest positive semidefinite matrix and the best entries within
//! the bounds are each easy to find alone. With a penalty ρ, and ₊ for setting negative eigenvalues to 0,
//!
//! ```text
//! X = V₊        Y = (w·A + ρ·(2X − V)) / (w + ρ), clamped to the bounds        V ← V + Y − X
//! ```
//!
//! converges to X = Y, which is the answer. Then S = ρ·(X − V) is the multiplier of the floor. Any ρ
//! will do, but it is quickest where X and X − V move alike. As in `newton`, X is lifted by twice the
//! tolerance, so that Y has no eigenvalue below the floor.

use std::iter::zip;

use super::anderson::Anderson;
use super::blocks::Geometry;
use super::newton::LEAST_TOLERANCE;
use super::problem::Problem;
use super::spectrum::Spectrum;
use crate::batch::Context;
use crate::completion::Pattern;
use crate::error::Result;
use crate::linalg::{Dense, scale};

/// The steps between two reviews of ρ: at first, and its growth, which lets ρ settle.
const FIRST_REVIEW: f64 = 25.0;
const REVIEW_GROWTH: f64 = 1.1;
/// After each so many steps the tolerance grows tenfold, until it is past the most.
const PATIENCE: usize = 1000;
const MOST_TOLERANCE: f64 = 1e-9;
/// How far ρ may be from the least weight. The larger it is, the less that weight moves Y from X.
const PENALTY_RANGE: f64 = 1e6;

pub struct Splitting<'a> {
    problem: &'a Problem<'a>,
    geometry: Geometry<'a>,
    /// Every entry.
    pattern: Pattern,
    penalty: f64,
    tolerance: f64,
    /// V.
    point: Vec<f64>,
    steps: usize,
}

pub struct Solution {
    /// Y, with the floor.
    pub answer: Dense,
    /// That of V, whose negative eigenvalues are those of −S/ρ.
    pub spectrum: Spectrum,
    /// S/ρ.
    pub multipliers: Dense,
    /// An entry or an eigenvalue of those that is smaller than this may be 0.
    pub noise: f64,
}

/// Where the search stood at a review: X, X − V, and the norm of Y − X.
struct Mark {
    cone: Vec<f64>,
    multipliers: Vec<f64>,
    error: f64,
}

impl<'a> Splitting<'a> {
    /// Starts from the targets, with ρ at the geometric mean of the weights.
    pub fn new(problem: &'a Problem<'a>, geometry: Geometry<'a>) -> Self {
        let pattern = Pattern::new(problem.dim(), |_, _| true);
        let start = pattern.entries().map(|[i, j]| match problem.is_blank(i, j) {
            true => problem.bounds.clamp(i, j, 0.0) - geometry.base(i, j),
            false => problem.wish(i, j) - geometry.base(i, j),
        });
        let weighed = pattern.entries().filter(|&[i, j]| problem.is_weighed(i, j));
        let logs: Vec<_> = weighed.map(|[i, j]| libm::log(problem.weights[i][j])).collect();
        let penalty = libm::exp(logs.iter().sum::<f64>() / logs.len().max(1) as f64);
        // The largest eigenvalue may be d, and its rounding must stay below the tolerance.
        let tolerance = LEAST_TOLERANCE.max(5.0 * f64::EPSILON * (problem.dim() as f64).powf(1.5));
        let point = start.collect();
        Self { problem, geometry, pattern, penalty, tolerance, point, steps: 0 }
    }

    /// Goes on from this X, with the `multipliers` of an earlier solution.
    pub fn move_to(&mut self, matrix: &Dense, multipliers: &Dense) {
        let entry = |[i, j]: [usize; 2]| matrix[i][j] - multipliers[i][j];
        self.point = self.pattern.entries().map(entry).collect();
    }

    /// The solution, unless so many more `steps` are too few.
    pub fn run(&mut self, cx: &Context, steps: usize) -> Result<Option<Solution>> {
        let (mut anderson, mut mark) = (Anderson::default(), None);
        let (mut review, mut interval) = (3, FIRST_REVIEW);
        for step in 0..steps {
            let matrix = self.pattern.matrix(&self.point)?;
            let spectrum = Spectrum::within(cx, matrix, self.geometry.span())?;
            self.steps += 1;
            if self.steps.is_multiple_of(PATIENCE) && self.tolerance < MOST_TOLERANCE {
                (self.tolerance, anderson) = (10.0 * self.tolerance, Anderson::default());
            }
            let cone = spectrum.map(cx, |value| value.max(2.0 * self.tolerance))?;
            let cone: Vec<_> = self.pattern.entries().map(|[i, j]| cone[i][j]).collect();
            let multipliers: Vec<_> = zip(&cone, &self.point).map(|(x, v)| x - v).collect();
            let (answer, gap): (Vec<_>, Vec<_>) =
                zip(self.pattern.entries(), zip(&cone, &multipliers))
                    .map(|([i, j], (x, u))| {
                        let x = x + self.geometry.base(i, j);
                        let y = self.best_entry(i, j, x + u);
                        (y, y - x)
                    })
                    .unzip();
            let error = self.pattern.norm(&gap);
            if error <= self.tolerance {
                let (answer, noise) = (self.pattern.matrix(&answer)?, 100.0 * self.tolerance);
                let multipliers = self.pattern.matrix(&multipliers)?;
                return Ok(Some(Solution { answer, spectrum, multipliers, noise }));
            }
            if step == review {
                review += interval as usize;
                let mut now = Mark { cone, multipliers, error };
                let has_changed = mark.is_some_and(|before| self.rebalance(&before, &mut now));
                mark = Some(now);
                if has_changed {
                    (anderson, interval) = (Anderson::default(), interval * REVIEW_GROWTH);
                    continue;
                }
            }
            self.point = anderson.step(&self.pattern, &self.point, gap);
        }
        Ok(None)
    }

    /// The r within the bounds that minimises w·(r − a)² + ρ·(r − `pull`)².
    fn best_entry(&self, i: usize, j: usize, pull: f64) -> f64 {
        let (target, weight) = (self.problem.target[i][j], self.problem.weights[i][j]);
        let share = weight / (weight + self.penalty);
        self.problem.bounds.clamp(
            i,
            j,
            if target.is_nan() { pull } else { pull + share * (target - pull) },
        )
    }

    /// Changes ρ if progress has been slow and X and X − V have moved unlike, and says whether it has.
    fn rebalance(&mut self, before: &Mark, now: &mut Mark) -> bool {
        let distance = |a: &[f64], b: &[f64]| {
            self.pattern.norm(&zip(a, b).map(|(a, b)| a - b).collect::<Vec<_>>())
        };
        let ratio =
            distance(&now.multipliers, &before.multipliers) / distance(&now.cone, &before.cone);
        if now.error < before.error / 30.0 || !(ratio.max(ratio.recip()) > 3.0) {
            return false;
        }
        let least = self.problem.least_weight() / self.penalty;
        let factor = libm::pow(ratio.clamp(0.01, 100.0), 0.75);
        let factor = factor.clamp(least / PENALTY_RANGE, least * PENALTY_RANGE);
        self.penalty *= factor;
        scale(&mut now.multipliers, factor.recip());
        self.point = zip(&now.cone, &now.multipliers).map(|(x, u)| x - u).collect();
        true
    }
}
