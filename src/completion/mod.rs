//! The positive definite matrix of largest determinant within some bounds, for any pattern.
//!
//! It is the inverse of the K that minimises the convex
//!
//! ```text
//! θ(K) = −ln det K + Σ max(Kᵢⱼ · lowerᵢⱼ, Kᵢⱼ · upperᵢⱼ),        with Kᵢⱼ = 0 where there is no bound,
//! ```
//!
//! which is the dual problem (Dempster, 1972, for fixed entries). So an entry is at its upper bound
//! where K is positive, at its lower one where K is negative, and between them only where K is 0.
//! The search needs no valid matrix to start from, since K = I will do. If there is none, θ has no
//! minimum, and K grows into a [witness](conflict) of that.
//!
//! θ is smooth while each entry keeps its side. There it takes Newton's steps, by conjugate gradients:
//! the Hessian is Δ ↦ X Δ X, with X = K⁻¹. The preconditioner is Δ ↦ K Δ K, which is the Hessian's
//! inverse if no entry is left out.
//!
//! A repair shares the [`Pattern`] of the multipliers, the conjugate gradients and the witness.

mod conjugate;
mod pattern;
mod witness;

use std::iter::zip;

pub use self::conjugate::{Progress, conjugate_gradients};
pub use self::pattern::Pattern;
pub use self::witness::conflict;
#[cfg(feature = "repair")]
pub use self::witness::rounding;
use crate::batch::Context;
use crate::error::{Error, Result};
use crate::linalg::{Dense, Factorizer, Matrices, add_scaled};
use crate::support::Bounds;

/// With less room than this for the least eigenvalue, rounding in K hides the answer.
const LEAST_ROOM: f64 = 1e-9;
/// The squared Newton decrement at which one more step is exact, and below which a step is safe.
const SOLVED: f64 = 1e-11;
const SAFE: f64 = 0.1;
/// A face is known only to about this, so bounds that it makes redundant are met no closer.
const FACE_ERROR: f64 = 1e-8;
/// Bounds that are nearly redundant can stall the search. It then settles for a decrement below
/// this, which is about what ln det may still lack.
const CLOSE: f64 = 1e-2;
const MOST_STEPS: usize = 200;
const MOST_HALVINGS: i32 = 40;

pub enum Outcome<T = Dense> {
    Solved(T),
    /// The last multipliers of a problem that has no answer, or none that was found.
    Unsolved(Dense),
}

/// The correlation matrix of largest determinant within `bounds`, which it keeps exactly.
pub fn complete(cx: &Context, bounds: &Bounds) -> Result<Dense> {
    match maximize(cx, bounds, None, LEAST_ROOM)? {
        Outcome::Solved(matrix) => Ok(matrix),
        Outcome::Unsolved(witness) => {
            Err(Error::Conflict(conflict(|i, j| witness[i][j], bounds, 0.0)))
        }
    }
}

/// The matrix of largest determinant within `bounds`, whose diagonal need not be 1. It gives up once
/// every such matrix is known to have an eigenvalue under `least_room`.
///
/// With the orthogonal projector onto a `face`, the matrix lies in that subspace, and its
/// determinant is taken there.
pub fn maximize(
    cx: &Context,
    bounds: &Bounds,
    face: Option<&Dense>,
    least_room: f64,
) -> Result<Outcome> {
    let pattern = Pattern::new(bounds.dim(), |i, j| !bounds.is_free(i, j));
    let dual = Dual { cx, bounds, pattern: &pattern, face };
    let start = pattern.entries().map(|[i, j]| f64::from(i == j) / bounds.upper[i][i]);
    let mut point = dual.evaluate(start.collect())?.expect("the diagonal is positive");
    let mut closest: Option<(Point, Step)> = None;
    for _ in 0..MOST_STEPS {
        let trace: f64 = point.multipliers[..pattern.dim].iter().sum();
        if dual.support(&point.multipliers) < least_room * trace {
            break;
        }
        let step = dual.step(&point)?;
        if step.decrement <= SOLVED {
            let matrix = dual.finish(&point, &step)?;
            if face.is_some() || Factorizer::new(pattern.dim).is_definite(cx, &matrix.data)? {
                return Ok(Outcome::Solved(matrix));
            }
            break;
        }
        let Some(next) = dual.search(&point, &step)? else { break };
        let last = std::mem::replace(&mut point, next);
        if face.is_some() && step.decrement < closest.as_ref().map_or(CLOSE, |it| it.1.decrement) {
            closest = Some((last, step));
        }
    }
    match closest {
        Some((point, step)) => dual.finish(&point, &step).map(Outcome::Solved),
        None => pattern.matrix(&point.multipliers).map(Outcome::Unsolved),
    }
}

struct Dual<'a> {
    cx: &'a Context<'a>,
    bounds: &'a Bounds,
    pattern: &'a Pattern,
    face: Option<&'a Dense>,
}

/// The entries of K, with θ there.
struct Point {
    multipliers: Vec<f64>,
    objective: f64,
    /// K and X. Outside a face they are the identity and 0.
    precision: Dense,
    matrix: Dense,
}

/// Which bound holds an entry, and so what sign its multiplier has.
#[derive(Clone, Copy, PartialEq)]
enum Side {
    Lower,
    Upper,
    Both,
    Neither,
}

impl Side {
    fn allows(self, multiplier: f64) -> bool {
        match self {
            Self::Lower => multiplier <= 0.0,
            Self::Upper => multiplier >= 0.0,
            Self::Both => true,
            Self::Neither => multiplier == 0.0,
        }
    }
}

struct Step {
    sides: Vec<Side>,
    direction: Vec<f64>,
    /// How fast θ falls along the direction.
    fall: f64,
    /// The squared Newton decrement, which is 0 only at the minimum.
    decrement: f64,
}

impl Dual<'_> {
    /// `None` unless K is positive definite.
    fn evaluate(&self, multipliers: Vec<f64>) -> Result<Option<Point>> {
        let (shape, mut precision) = ([self.pattern.dim; 2], self.pattern.matrix(&multipliers)?);
        let outside = |i, j| self.face.map_or(0.0, |face| f64::from(i == j) - face[i][j]);
        if let Some(face) = self.face {
            let inside = precision.rotated(self.cx, face.view())?;
            precision = Dense::from_fn(shape, |i, j| inside[i.max(j)][i.min(j)] + outside(i, j))?;
        }
        // The factorizer scales K to a unit diagonal.
        let (mut ln_det, mut inverse) = ([0.0], Dense::zeros(shape)?);
        let one = Matrices { data: &precision.data, starts: &[0], symmetric: true };
        Factorizer::new(shape[0]).invert(self.cx, one, &mut ln_det, &mut inverse.data)?;
        self.cx.check()?;
        if ln_det[0] == f64::NEG_INFINITY {
            return Ok(None);
        }
        let scales: Vec<_> = (0..shape[0]).map(|i| 1.0 / precision[i][i].sqrt()).collect();
        let matrix =
            Dense::from_fn(shape, |i, j| inverse[i][j] * (scales[i] * scales[j]) - outside(i, j))?;
        let ln_det = ln_det[0] - 2.0 * scales.iter().map(|&scale| libm::log(scale)).sum::<f64>();
        let objective = self.support(&multipliers) - ln_det;
        Ok(Some(Point { multipliers, objective, precision, matrix }))
    }

    /// The most that ⟨K, R⟩ can be, for an R within the bounds.
    fn support(&self, multipliers: &[f64]) -> f64 {
        let term = |([i, j], &k): ([usize; 2], _)| if i == j { 1.0 } else { 2.0 } * self.bounds.most(i, j, k);
        zip(self.pattern.entries(), multipliers).map(term).sum()
    }

    /// Newton's step. Multipliers that it would take across 0 stop there, and the rest try again.
    fn step(&self, point: &Point) -> Result<Step> {
        let side = |([i, j], &multiplier): ([usize; 2], &f64)| {
            let excess = point.matrix[i][j] - self.bounds.clamp(i, j, point.matrix[i][j]);
            match if multiplier == 0.0 { excess } else { multiplier } {
                _ if self.bounds.is_fixed(i, j) => Side::Both,
                0.0 => Side::Neither,
                ..0.0 => Side::Lower,
                _ => Side::Upper,
            }
        };
        let sides: Vec<_> = zip(self.pattern.entries(), &point.multipliers).map(side).collect();
        let descent = zip(self.pattern.entries(), &sides)
            .map(|([i, j], &side)| point.matrix[i][j] - self.held_at(point, [i, j], side));
        let descent: Vec<_> = descent.collect();
        let mut moves: Vec<_> = sides.iter().map(|&side| side != Side::Neither).collect();
        let damping = self.damping(point, &sides, &descent);
        let newton = self.solve(point, &moves, &damping, descent.clone())?;
        let (decrement, mut direction) = (self.pattern.dot(&descent, &newton), newton.clone());
        loop {
            let mut has_stopped = false;
            for (at, multiplier) in point.multipliers.iter().enumerate() {
                if !sides[at].allows(multiplier + direction[at]) {
                    (direction[at], moves[at], has_stopped) = (-multiplier, false, true);
                }
            }
            if !has_stopped || decrement <= SOLVED {
                break;
            }
            let mut rest = descent.clone();
            add_scaled(&mut rest, -1.0, &self.pattern.between(self.cx, &point.matrix, &direction)?);
            add_scaled(&mut direction, 1.0, &self.solve(point, &moves, &damping, rest)?);
        }
        // Stopping the wrong ones can spoil the step, and the plain one always leads down.
        Ok(match self.pattern.dot(&descent, &direction) {
            fall if fall > 1e-3 * decrement => Step { sides, direction, fall, decrement },
            _ => Step { sides, direction: newton, fall: decrement, decrement },
        })
    }

    /// Within a face, two bounds may limit the same move, and θ is then flat where one multiplier
    /// gives way to the other. Damping keeps such a step to about the size of the multipliers.
    fn damping(&self, point: &Point, sides: &[Side], descent: &[f64]) -> Vec<f64> {
        let size = self.pattern.norm(descent) / self.pattern.norm(&point.multipliers);
        let is_damped = |side| self.face.is_some() && side != Side::Both;
        sides.iter().map(|&side| if is_damped(side) { size } else { 0.0 }).collect()
    }

    /// The value of an entry that is held on this side.
    fn held_at(&self, point: &Point, [i, j]: [usize; 2], side: Side) -> f64 {
        match side {
            Side::Lower | Side::Both => self.bounds.lower[i][j],
            Side::Upper => self.bounds.upper[i][j],
            Side::Neither => point.matrix[i][j],
        }
    }

    /// The Δ that is 0 but in the entries that `moves` has, where X Δ X + `damping` · Δ is `right`.
    fn solve(
        &self,
        point: &Point,
        moves: &[bool],
        damping: &[f64],
        right: Vec<f64>,
    ) -> Result<Vec<f64>> {
        let masked = |mut vector: Vec<f64>| {
            zip(&mut vector, moves).for_each(|(entry, &moves)| *entry *= f64::from(moves));
            vector
        };
        let between = |a, vector: &[f64]| self.pattern.between(self.cx, a, vector).map(masked);
        // The energy is at least the squared error, since K Δ K is at least the Hessian's inverse.
        let is_done = |Progress { residual, energy, gain }: Progress| {
            energy <= (gain * gain.clamp(1e-6, 1e-2)).max(1e-24)
                || self.face.is_some() && self.pattern.norm(residual) < FACE_ERROR
        };
        let times = |vector: &[f64]| {
            let mut product = between(&point.matrix, vector)?;
            zip(&mut product, zip(vector, damping))
                .for_each(|(sum, (x, damping))| *sum += damping * x);
            Ok(product)
        };
        let (solution, _) = conjugate_gradients(
            self.pattern,
            times,
            |vector| between(&point.precision, vector),
            masked(right),
            is_done,
        )?;
        Ok(solution)
    }

    /// Halves a step until it meets Armijo's rule, or is too short for θ to show its fall.
    fn search(&self, from: &Point, step: &Step) -> Result<Option<Point>> {
        for length in (0..MOST_HALVINGS).map(|halvings| 0.5f64.powi(halvings)) {
            let (mut multipliers, mut is_straight) = (from.multipliers.clone(), true);
            add_scaled(&mut multipliers, length, &step.direction);
            for (multiplier, side) in zip(&mut multipliers, &step.sides) {
                if !side.allows(*multiplier) {
                    (*multiplier, is_straight) = (0.0, false);
                }
            }
            let is_safe = is_straight && step.decrement < SAFE && step.fall >= step.decrement;
            if let Some(to) = self.evaluate(multipliers)?
                && (is_safe || to.objective <= from.objective - 1e-4 * length * step.fall)
            {
                return Ok(Some(to));
            }
        }
        Ok(None)
    }

    /// X − X Δ X, which takes the last step without the rounding of another inverse.
    fn finish(&self, point: &Point, step: &Step) -> Result<Dense> {
        let change = self.pattern.matrix(&step.direction)?.rotated(self.cx, point.matrix.view())?;
        let entry = |i: usize, j: usize| point.matrix[i][j] - change[i.max(j)][i.min(j)];
        let mut matrix =
            Dense::from_fn([self.pattern.dim; 2], |i, j| self.bounds.clamp(i, j, entry(i, j)))?;
        for ([i, j], &side) in zip(self.pattern.entries(), &step.sides) {
            if side != Side::Neither {
                matrix[i][j] = self.held_at(point, [i, j], side);
                matrix[j][i] = matrix[i][j];
            }
        }
        Ok(matrix)
    }
}
