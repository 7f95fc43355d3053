//! Newton's method on the dual of the nearest correlation problem (Qi and Sun, 2006).
//!
//! The problem is to minimise ½ ‖R − G‖² + ½ Σ cᵢⱼ (Rᵢⱼ − Gᵢⱼ)² with no eigenvalue below τ, where the
//! sum is over a pattern, whose entries may also have bounds. A second copy Y of those entries takes
//! their surplus weights c and their bounds. Under multipliers Z for R = Y, the two copies are
//!
//! ```text
//! R = τI + (G + Z)₊,        Y = G − Z/c, clamped to the bounds,
//! ```
//!
//! where ₊ sets the negative eigenvalues to 0. For a fixed entry c is infinite. Z minimises the convex
//!
//! ```text
//! θ(Z) = ½ ‖(G + Z)₊‖² − ⟨Z, Y − τI⟩ − ½ Σ c (Y − G)²,
//! ```
//!
//! whose gradient is R − Y. Writing Y over R keeps the bounds exactly, and moves no eigenvalue by more
//! than that gradient's norm. So each eigenvalue of (G + Z)₊ is lifted by twice the tolerance.

use std::iter::zip;

use super::blocks::{Block, Geometry};
use super::hessian::Hessian;
use super::spectrum::Spectrum;
use crate::batch::Context;
use crate::completion::{Outcome, Pattern};
use crate::error::Result;
use crate::linalg::{Dense, add_scaled};
use crate::support::Bounds;

/// The norm that the gradient must fall to. It starts at the least, and rises with the rounding.
const LEAST_TOLERANCE: f64 = 5e-12;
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
    center: &'a Dense,
    pattern: &'a Pattern,
    bounds: &'a Bounds,
    /// 1/c of each entry of the pattern.
    softness: Vec<f64>,
    /// What each entry of (G + Z)₊ lacks: τ on the diagonal, and all that lies outside the face.
    offsets: Vec<f64>,
    /// Disjoint tight blocks, with their positions in the pattern.
    blocks: Vec<(&'a Block, Vec<usize>)>,
    span: Option<&'a Dense>,
    pub tolerance: f64,
}

/// Multipliers Z, with the spectrum of G + Z, and with θ and its gradient there.
pub struct Point {
    pub multipliers: Vec<f64>,
    pub spectrum: Spectrum,
    objective: f64,
    gradient: Vec<f64>,
    /// The norm of the gradient.
    pub error: f64,
}

impl<'a> Dual<'a> {
    /// The problem with this `center` G, and a positive `surplus` c in each entry of the pattern.
    pub fn new(
        center: &'a Dense,
        pattern: &'a Pattern,
        surplus: impl Fn(usize, usize) -> f64,
        bounds: &'a Bounds,
        Geometry { floor, blocks: tight, face }: Geometry<'a>,
    ) -> Self {
        let excess = |i, j| face.map_or(0.0, |face| face.excess[i][j]);
        let offsets = pattern.entries().map(|[i, j]| floor * f64::from(i == j) + excess(i, j));
        let (mut blocks, mut is_taken) = (Vec::new(), vec![false; pattern.dim]);
        for block in tight {
            if !block.variables.iter().any(|&i| is_taken[i]) {
                block.variables.iter().for_each(|&i| is_taken[i] = true);
                blocks.push((block, block.positions(pattern)));
            }
        }
        Self {
            center,
            pattern,
            bounds,
            softness: pattern.entries().map(|[i, j]| 1.0 / surplus(i, j)).collect(),
            offsets: offsets.collect(),
            blocks,
            span: face.map(|face| &face.span),
            tolerance: LEAST_TOLERANCE,
        }
    }

    /// Searches, from some multipliers if there are any, until the gradient's norm is within the
    /// tolerance or within `enough`.
    pub fn solve(
        &mut self,
        cx: &Context,
        start: Option<Vec<f64>>,
        enough: f64,
    ) -> Result<Outcome<Point>> {
        let mut point = match start {
            Some(multipliers) => self.evaluate(cx, multipliers)?,
            None => self.start(cx)?,
        };
        let (mut stalls, mut recent) = (0, [f64::NEG_INFINITY; MEMORY]);
        for step in 0..MOST_STEPS {
            let rounding = self.rounding(&point.spectrum);
            if rounding > self.tolerance {
                self.tolerance = 1.25 * rounding;
                point = self.measure(cx, point.multipliers, point.spectrum)?;
            }
            let goal = self.tolerance.max(enough);
            if point.error <= goal {
                return Ok(Outcome::Solved(point));
            }
            let is_hard = step >= USUAL_STEPS;
            let is_stuck = stalls > MOST_STALLS || self.tolerance > MOST_TOLERANCE;
            if is_hard && (is_stuck || self.proves_conflict(cx, &point)?) {
                break;
            }
            // Where θ is flat, damping keeps a step within this reach.
            let reach =
                if is_hard { 3.0 } else { 100.0 } * (1.0 + self.pattern.norm(&point.multipliers));
            let accuracy = (point.error * (point.error / 10.0).min(1e-2)).max(goal / 4.0);
            let descent = point.gradient.iter().map(|slope| -slope).collect();
            let (give, damping) = (self.give(&point.multipliers), point.error / reach + 1e-15);
            let hessian = Hessian::new(self.pattern, &point.spectrum, give, damping)?;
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
        Ok(Outcome::Unsolved(self.pattern.matrix(&self.of_bounds(&point))?))
    }

    /// R − τI.
    pub fn matrix(&self, cx: &Context, point: &Point) -> Result<Dense> {
        point.spectrum.map(cx, |value| self.lifted(value))
    }

    /// That `matrix` with Y written over it.
    pub fn answer(&self, point: &Point, mut matrix: Dense) -> Dense {
        for ([i, j], (_, entry)) in zip(self.pattern.entries(), self.copies(&point.multipliers)) {
            (matrix[i][j], matrix[j][i]) = (entry, entry);
        }
        matrix
    }

    /// Each entry of Y, before and after it is clamped.
    fn copies(&self, multipliers: &[f64]) -> impl Iterator<Item = (f64, f64)> {
        zip(self.pattern.entries(), zip(multipliers, &self.softness)).map(|([i, j], (z, soft))| {
            let loose = self.center[i][j] - z * soft;
            (loose, self.bounds.clamp(i, j, loose))
        })
    }

    /// The derivative of each entry of −Y by its multiplier.
    fn give(&self, multipliers: &[f64]) -> Vec<f64> {
        let give = |((loose, entry), &soft)| if loose == entry { soft } else { 0.0 };
        zip(self.copies(multipliers), &self.softness).map(give).collect()
    }

    /// The minimum of θ along the identity, which moves no eigenvector and saves about two steps.
    fn start(&self, cx: &Context) -> Result<Point> {
        let mut spectrum = Spectrum::within(cx, Dense::copy_of(self.center.view())?, self.span)?;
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
            let to = self.evaluate(cx, multipliers)?;
            let is_gain =
                to.error <= from.error / 2.0 || to.objective <= ceiling + 1e-4 * length * slope;
            if is_gain || halvings == MOST_HALVINGS {
                return Ok(to);
            }
            halvings += 1;
        }
    }

    fn evaluate(&self, cx: &Context, multipliers: Vec<f64>) -> Result<Point> {
        let shifted = self.pattern.add(&multipliers, Dense::copy_of(self.center.view())?);
        self.measure(cx, multipliers, Spectrum::within(cx, shifted, self.span)?)
    }

    fn measure(&self, cx: &Context, multipliers: Vec<f64>, spectrum: Spectrum) -> Result<Point> {
        let scaled = spectrum.scaled_axes(|value| self.lifted(value))?;
        let mut gradient = self.pattern.of_product(cx, &scaled, &spectrum.axes)?;
        let integral = |&value: &f64| value.max(0.0).powi(2) / 2.0 + 2.0 * self.tolerance * value;
        let mut objective: f64 = spectrum.values.iter().map(integral).sum();
        let copies = zip(self.pattern.entries(), self.copies(&multipliers));
        for (at, ([i, j], (_, entry))) in copies.enumerate() {
            let (target, softness) = (entry - self.offsets[at], self.softness[at]);
            gradient[at] -= target;
            objective -= if i == j { 1.0 } else { 2.0 } * multipliers[at] * target;
            if softness > 0.0 {
                objective -= (entry - self.center[i][j]).powi(2) / softness;
            }
        }
        let error = self.pattern.norm(&gradient);
        Ok(Point { multipliers, spectrum, objective, gradient, error })
    }

    fn lifted(&self, eigenvalue: f64) -> f64 {
        eigenvalue.max(0.0) + 2.0 * self.tolerance
    }

    /// The trace of the answer less τI.
    fn trace(&self) -> f64 {
        self.offsets[..self.pattern.dim].iter().map(|offset| 1.0 - offset).sum()
    }

    /// How far rounding in the eigenvalues may keep the gradient from 0.
    fn rounding(&self, spectrum: &Spectrum) -> f64 {
        4.0 * f64::EPSILON * (self.pattern.dim as f64).sqrt() * spectrum.norm()
    }

    /// The multipliers of the entries that are fixed or have bounds, and 0 for the others.
    fn of_bounds(&self, point: &Point) -> Vec<f64> {
        let kept = |([i, j], &z): ([usize; 2], _)| if self.bounds.is_free(i, j) { 0.0 } else { z };
        zip(self.pattern.entries(), &point.multipliers).map(kept).collect()
    }

    /// Whether those multipliers Z prove that there is no answer, with 1 to spare for rounding.
    ///
    /// An answer less τI is some X ⪰ 0. The bounds keep ⟨Z, X⟩ up, and it is at most λ_max(Z) · trace X.
    fn proves_conflict(&self, cx: &Context, point: &Point) -> Result<bool> {
        let multipliers = self.of_bounds(point);
        if multipliers[self.pattern.dim..].iter().all(|&z| z == 0.0) {
            return Ok(false);
        }
        let ends = zip(self.pattern.entries(), zip(&multipliers, &self.offsets))
            .map(|([i, j], (&z, offset))| self.bounds.range(i, j)[usize::from(z < 0.0)] - offset);
        let least = self.pattern.dot(&multipliers, &ends.collect::<Vec<_>>());
        let largest =
            Spectrum::within(cx, self.pattern.matrix(&multipliers)?, self.span)?.largest();
        Ok(least > largest * self.trace() + 1.0)
    }
}
