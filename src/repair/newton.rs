//! Newton's method on the dual of the nearest correlation problem (Qi and Sun, 2006).
//!
//! The nearest matrix to G with no eigenvalue below τ is τI + (G + Z)₊, where ₊ sets the negative
//! eigenvalues to 0. The multipliers Z are 0 outside the kept entries, and minimise the convex
//!
//! ```text
//! θ(Z) = ½ ‖(G + Z)₊‖² − ⟨Z, G − τI⟩,
//! ```
//!
//! whose gradient is what τI + (G + Z)₊ is off by in the kept entries. Writing their exact values
//! over them moves no eigenvalue by more than that gradient's norm. So each eigenvalue of (G + Z)₊
//! is lifted by twice the tolerance.

use std::iter::zip;

use super::blocks::{Block, Geometry};
use super::hessian::Hessian;
use super::spectrum::Spectrum;
use crate::batch::Context;
use crate::completion::{Outcome, Pattern};
use crate::error::Result;
use crate::linalg::{Dense, Matrix, add_scaled};

/// The norm that the gradient must fall to. It starts at the least, and rises with the rounding.
pub const LEAST_TOLERANCE: f64 = 5e-12;
const MOST_TOLERANCE: f64 = 1e-7;
/// Steps after which a problem counts as hard, and after which it is given up.
const USUAL_STEPS: usize = 7;
const MOST_STEPS: usize = 200;
const MOST_HALVINGS: usize = 30;
/// The steps whose values of θ a step of a hard problem is compared with.
const MEMORY: usize = 20;
/// Solves that may end at the limit of their iterations. Those are what takes long.
const MOST_STALLS: usize = 10;

pub struct Dual<'a> {
    matrix: Matrix<'a, f64>,
    pattern: &'a Pattern,
    /// Disjoint tight blocks, with their positions in the pattern.
    blocks: Vec<(&'a Block, Vec<usize>)>,
    span: Option<&'a Dense>,
    /// The kept entries of G − τI.
    targets: Vec<f64>,
    tolerance: f64,
}

/// Multipliers Z, with the spectrum of G + Z, and with θ and its gradient there.
struct Point {
    multipliers: Vec<f64>,
    spectrum: Spectrum,
    objective: f64,
    gradient: Vec<f64>,
    /// The norm of the gradient.
    error: f64,
}

impl<'a> Dual<'a> {
    pub fn new(matrix: Matrix<'a, f64>, pattern: &'a Pattern, geometry: Geometry<'a>) -> Self {
        let target = |[i, j]: [usize; 2]| matrix.get(i, j) - geometry.base(i, j);
        let (mut blocks, mut is_taken) = (Vec::new(), vec![false; pattern.dim]);
        for block in geometry.blocks {
            if !block.variables.iter().any(|&i| is_taken[i]) {
                block.variables.iter().for_each(|&i| is_taken[i] = true);
                blocks.push((block, block.positions(pattern)));
            }
        }
        let (span, targets) = (geometry.span(), pattern.entries().map(target).collect());
        Self { matrix, pattern, blocks, span, targets, tolerance: LEAST_TOLERANCE }
    }

    /// The answer, in which the diagonal and the kept entries have yet to be written.
    pub fn solve(mut self, cx: &Context) -> Result<Outcome> {
        let (mut point, mut stalls, mut recent) = (self.start(cx)?, 0, [f64::NEG_INFINITY; MEMORY]);
        for step in 0..MOST_STEPS {
            let rounding = point.spectrum.rounding();
            if rounding > self.tolerance {
                self.tolerance = 1.25 * rounding;
                point = self.measure(cx, point.multipliers, point.spectrum)?;
            }
            if point.error <= self.tolerance {
                return Ok(Outcome::Solved(point.spectrum.map(cx, |value| self.lifted(value))?));
            }
            let is_hard = step >= USUAL_STEPS;
            let is_stuck = stalls > MOST_STALLS || self.tolerance > MOST_TOLERANCE;
            if is_hard && (is_stuck || self.proves_conflict(cx, &point)?) {
                break;
            }
            // Where θ is flat, damping keeps a step within this reach.
            let reach =
                if is_hard { 3.0 } else { 100.0 } * (1.0 + self.pattern.norm(&point.multipliers));
            let accuracy = (point.error * (point.error / 10.0).min(1e-2)).max(self.tolerance / 4.0);
            let descent = point.gradient.iter().map(|slope| -slope).collect();
            let hessian = Hessian::new(self.pattern, &point.spectrum, point.error / reach + 1e-15)?;
            let (direction, is_accurate) = hessian.solve(cx, &self.blocks, descent, accuracy)?;
            stalls += usize::from(!is_accurate);
            // A hard problem has a narrow, curved valley, which whole steps follow best if they may
            // climb a little (Grippo and others, 1986).
            if is_hard {
                recent[step % MEMORY] = point.objective;
            }
            let ceiling = recent.into_iter().fold(point.objective, f64::max);
            point =
                self.search(cx, &point, &direction, ceiling + self.pattern.dim as f64 * rounding)?;
        }
        Ok(Outcome::Unsolved(self.pattern.matrix(&point.multipliers)?))
    }

    /// The minimum of θ along the identity, which moves no eigenvector and saves about two steps.
    fn start(&self, cx: &Context) -> Result<Point> {
        let mut spectrum = Spectrum::within(cx, Dense::copy_of(self.matrix)?, self.span)?;
        let (mut excess, mut shift) = (-self.trace(), f64::NEG_INFINITY);
        for (count, value) in zip(1.., spectrum.values.iter().rev()) {
            excess += value;
            shift = shift.max(excess / f64::from(count));
        }
        spectrum.values.iter_mut().for_each(|value| *value -= shift);
        let multipliers = self.pattern.entries().map(|[i, j]| if i == j { -shift } else { 0.0 });
        self.measure(cx, multipliers.collect(), spectrum)
    }

    /// Halves a step until it halves the gradient, or takes θ below `ceiling` by Armijo's rule.
    fn search(&self, cx: &Context, from: &Point, direction: &[f64], ceiling: f64) -> Result<Point> {
        let (slope, mut halvings) = (self.pattern.dot(&from.gradient, direction), 0);
        loop {
            let (length, mut multipliers) =
                (0.5f64.powi(halvings as i32), from.multipliers.clone());
            add_scaled(&mut multipliers, length, direction);
            let shifted = self.pattern.add(&multipliers, Dense::copy_of(self.matrix)?);
            let to = self.measure(cx, multipliers, Spectrum::within(cx, shifted, self.span)?)?;
            let is_gain =
                to.error <= from.error / 2.0 || to.objective <= ceiling + 1e-4 * length * slope;
            if is_gain || halvings == MOST_HALVINGS {
                return Ok(to);
            }
            halvings += 1;
        }
    }

    fn measure(&self, cx: &Context, multipliers: Vec<f64>, spectrum: Spectrum) -> Result<Point> {
        let scaled = spectrum.scaled_axes(|value| self.lifted(value))?;
        let mut gradient = self.pattern.of_product(cx, &scaled, &spectrum.axes)?;
        add_scaled(&mut gradient, -1.0, &self.targets);
        let integral = |&value: &f64| value.max(0.0).powi(2) / 2.0 + 2.0 * self.tolerance * value;
        let objective = spectrum.values.iter().map(integral).sum::<f64>()
            - self.pattern.dot(&self.targets, &multipliers);
        let error = self.pattern.norm(&gradient);
        Ok(Point { multipliers, spectrum, objective, gradient, error })
    }

    fn lifted(&self, eigenvalue: f64) -> f64 {
        eigenvalue.max(0.0) + 2.0 * self.tolerance
    }

    /// The trace of the answer less τI.
    fn trace(&self) -> f64 {
        self.targets[..self.pattern.dim].iter().sum()
    }

    /// Whether the multipliers prove that there is no answer, with 1 to spare for rounding.
    ///
    /// An answer less τI is some Y ⪰ 0, with ⟨Z, G − τI⟩ = ⟨Z, Y⟩ ≤ λ_max(Z) · trace Y.
    fn proves_conflict(&self, cx: &Context, point: &Point) -> Result<bool> {
        if self.pattern.pairs.is_empty() {
            return Ok(false);
        }
        let largest =
            Spectrum::within(cx, self.pattern.matrix(&point.multipliers)?, self.span)?.largest();
        Ok(self.pattern.dot(&point.multipliers, &self.targets) > largest * self.trace() + 1.0)
    }
}
