//! Tabulating a quantile function, by halving each piece until a polynomial fits it.
//!
//! ```text
//! for each tail:
//!     cut it into pieces of length ½, from the median outward
//!     until none is left:  ask for the quantiles at all their nodes at once;
//!                          keep each piece that fits, and halve each other one
//! ```
//!
//! That closes in on kinks and jumps too. Far out, many quantile functions are noise or NaN, so there
//! a piece is also kept once halving stops helping. Whatever is kept is then made to rise.

use std::array::from_fn;

use super::axis::{Axis, REACH};
use super::marginal::Quantiles;
use super::polynomial::{NODES, Polynomial, TERMS};
use crate::error::{Misfit, Result};

/// The error at a node, relative to the value or to the tail. It leaves room below the promised 1e-9.
const TOLERANCE: f64 = 2e-10;
/// The error of a tail that was computed from 1 − p.
const ROUNDING: f64 = 1.5 * f64::EPSILON;
/// The tolerance is promised for tails above this.
const FAR: f64 = 1e-6;
const FIRST_LENGTH: f64 = 0.5;
/// The pieces that are tried in one tail. A kink takes about 40.
const MOST_PIECES: usize = 1 << 15;
const POINTS: usize = NODES.len();

/// The side of the median that a probability is measured on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Tail {
    /// P(X ≤ x).
    Lower,
    /// P(X > x).
    Upper,
}

/// A piece of a tail. The lower tail is mirrored, so that in both, positions and values rise outward.
#[derive(Clone, Copy)]
struct Piece {
    start: f64,
    length: f64,
    /// The [error](Self::error) of the piece that it is half of.
    earlier_error: f64,
    tails: [f64; POINTS],
    values: [f64; POINTS],
}

/// The start of a finished piece, and the values that fix its polynomial.
type Row = (f64, [f64; TERMS]);

/// The rows of the table of a marginal, which errors call by the number of its `variable`.
pub fn tabulate(axis: Axis, quantiles: &Quantiles, variable: usize) -> Result<Vec<f64>> {
    let half = |tail, median| finish(refine(axis, quantiles, tail, variable)?, median, variable);
    let lower = half(Tail::Lower, f64::MIN)?;
    let upper = half(Tail::Upper, -lower[0].1[0])?;
    let end = |i: usize| lower.get(i + 1).map_or(REACH, |next| next.0);
    let mirrored = |i: usize| (-end(i), from_fn(|k| 0.0 - lower[i].1[TERMS - 1 - k]));
    let rows = (0..lower.len()).rev().map(mirrored).chain(upper);
    Ok(rows.flat_map(|(start, values): Row| [start].into_iter().chain(values)).collect())
}

/// The pieces of a tail, in any order.
fn refine(axis: Axis, quantiles: &Quantiles, tail: Tail, variable: usize) -> Result<Vec<Piece>> {
    let first = |i| Piece::new(f64::from(i) * FIRST_LENGTH, FIRST_LENGTH, f64::INFINITY);
    let mut pending: Vec<Piece> = (0..(REACH / FIRST_LENGTH) as u32).map(first).collect();
    let (mut kept, mut tried) = (Vec::new(), 0);
    while !pending.is_empty() {
        tried += pending.len();
        if tried > MOST_PIECES {
            let tail = axis.tails(&[pending[pending.len() / 2].start])[0];
            return Err(Misfit::Rough { variable, tail }.into());
        }
        let positions = pending.iter().flat_map(|it| NODES.map(|t| it.start + t * it.length));
        let tails = axis.tails(&positions.collect::<Vec<_>>());
        let mut values = tails.clone();
        quantiles(tail, &mut values)?;
        if let Some(at) = (0..tails.len()).find(|&at| tails[at] >= FAR && !values[at].is_finite()) {
            return Err(Misfit::NotFinite { variable, tail: tails[at], value: values[at] }.into());
        }
        let sign = if tail == Tail::Lower { -1.0 } else { 1.0 };
        for (i, piece) in pending.iter_mut().enumerate() {
            piece.tails = from_fn(|j| tails[i * POINTS + j]);
            piece.values = from_fn(|j| sign * values[i * POINTS + j]);
        }
        let mut halves = Vec::new();
        for twins in pending.chunks(2) {
            // A kink or a jump spoils one half of a piece, and noise spoils both.
            let may_be_noise = !twins.iter().any(Piece::fits);
            for piece in twins {
                let is_stuck = !(piece.error() < piece.earlier_error / 8.0);
                let is_noise = may_be_noise && piece.tails[0] < FAR;
                match piece.fits() || is_stuck && (is_noise || piece.is_within_rounding()) {
                    true => kept.push(*piece),
                    false => halves.extend(piece.halves()),
                }
            }
        }
        pending = halves;
    }
    Ok(kept)
}

/// The rows of a tail, in order, whose values never fall below `level` or an earlier one. A piece
/// whose polynomial might fall becomes steps, at values that the quantile function really gave.
fn finish(mut pieces: Vec<Piece>, mut level: f64, variable: usize) -> Result<Vec<Row>> {
    pieces.sort_unstable_by(|a, b| a.start.total_cmp(&b.start));
    let mut rows = Vec::new();
    for mut piece in pieces {
        let (inner, outer) = (piece.tails[0], piece.tails[POINTS - 1]);
        let has_fallen = piece.values[POINTS - 1] < level - TOLERANCE * level.abs();
        if has_fallen && outer >= FAR && inner - outer > 100.0 * TOLERANCE * inner {
            return Err(Misfit::Falls { variable, tail: outer }.into());
        }
        for value in &mut piece.values {
            level = if value.is_finite() { level.max(*value) } else { level };
            *value = level;
        }
        if piece.polynomial().rises() {
            rows.push((piece.start, from_fn(|k| piece.values[2 * k])));
        } else {
            let step = |j: usize| (piece.start + NODES[j] * piece.length, [piece.values[j]; TERMS]);
            rows.extend((0..POINTS - 1).map(step));
        }
    }
    // Flat neighbours of one value become one row.
    rows.dedup_by(|next, row| row.1[0] == next.1[TERMS - 1]);
    Ok(rows)
}

impl Piece {
    fn new(start: f64, length: f64, earlier_error: f64) -> Self {
        Self { start, length, earlier_error, tails: [0.0; POINTS], values: [0.0; POINTS] }
    }

    fn halves(&self) -> [Self; 2] {
        let length = self.length / 2.0;
        [self.start, self.start + length].map(|start| Self::new(start, length, self.error()))
    }

    fn polynomial(&self) -> Polynomial {
        Polynomial::through(from_fn(|k| self.values[2 * k]))
    }

    /// The polynomial's worst error at the nodes that test it, over what is allowed there.
    fn error(&self) -> f64 {
        let (x, p, polynomial) = (&self.values, &self.tails, self.polynomial());
        let slope = |j: usize| (x[j + 1] - x[j]) / (p[j] - p[j + 1]).max(f64::MIN_POSITIVE);
        let error = |j: usize| {
            let in_tail = p[j] * (TOLERANCE + ROUNDING / p[j].max(FAR));
            let allowed = (TOLERANCE * x[j].abs()).max(in_tail * slope(j - 1).min(slope(j)));
            (polynomial.at(NODES[j]) - x[j]).abs() / allowed.max(f64::MIN_POSITIVE)
        };
        let worse = |a: f64, b: f64| if b.is_nan() { f64::INFINITY } else { a.max(b) };
        (1..POINTS).step_by(2).map(error).fold(0.0, worse)
    }

    /// Whether its polynomial is accurate and rises, or else steps would be as accurate.
    fn fits(&self) -> bool {
        let (first, last) = (self.values[0], self.values[POINTS - 1]);
        let is_flat = (last - first).abs() <= (TOLERANCE * first.abs()).max(f64::MIN_POSITIVE);
        self.error() <= 1.0 && (is_flat || self.polynomial().rises())
    }

    /// Whether it holds so little probability that any of its values will do for all of it.
    fn is_within_rounding(&self) -> bool {
        self.tails[0] - self.tails[POINTS - 1] <= TOLERANCE * self.tails[0] + ROUNDING
    }
}
