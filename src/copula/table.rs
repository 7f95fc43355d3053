//! A marginal's value as a function of the latent position, in pieces.

use super::axis::REACH;
use super::polynomial::{Polynomial, TERMS};
use crate::error::{Error, Result};

/// The numbers in a row of a discrete marginal's table, and of a continuous one's.
pub const STEP_WIDTH: usize = 2;
pub const CURVE_WIDTH: usize = 1 + TERMS;

#[derive(Debug, PartialEq)]
pub struct Table {
    /// Where each piece starts, and then ∞.
    starts: Vec<f64>,
    pieces: Pieces,
    /// The piece in which each cell of an even grid starts, so that a search takes a step or none.
    guide: Vec<u32>,
    cells_per_unit: f64,
    /// Whether two draws are equal often enough to change a rank correlation.
    pub has_ties: bool,
}

#[derive(Debug, PartialEq)]
enum Pieces {
    Steps(Vec<f64>),
    Curves(Vec<Curve>),
}

#[derive(Debug, PartialEq)]
struct Curve {
    polynomial: Polynomial,
    inverse_length: f64,
    /// The value at its end. Rounding must not pass that, which may be the end of the support.
    top: f64,
}

impl Table {
    /// Each of the `rows` has the start of a piece, and then its one value or those that fix its
    /// polynomial.
    pub fn new(rows: &[f64], width: usize, has_ties: bool) -> Result<Self> {
        if ![STEP_WIDTH, CURVE_WIDTH].contains(&width) || rows.len() < width {
            return Err(Error::Unsupported("a marginal's table is malformed"));
        }
        let rows = rows.chunks_exact(width);
        let starts: Vec<f64> = rows.clone().map(|row| row[0]).chain([f64::INFINITY]).collect();
        let curve = |(row, end): (&[f64], &f64)| Curve {
            polynomial: Polynomial::through(std::array::from_fn(|k| row[1 + k])),
            inverse_length: 1.0 / (end.min(REACH) - row[0]),
            top: row[TERMS],
        };
        let pieces = match width {
            STEP_WIDTH => Pieces::Steps(rows.map(|row| row[1]).collect()),
            _ => Pieces::Curves(rows.zip(&starts[1..]).map(curve).collect()),
        };
        // A power of two, so that the pieces that halving makes start where cells do.
        let cells_per_unit = (starts.len() / 2).clamp(64, 1 << 16).next_power_of_two() as f64;
        let piece_at = |s: f64| starts[1..].partition_point(|&start| start <= s) as u32;
        let cells = 0..=(2.0 * REACH * cells_per_unit) as u32;
        let guide = cells.map(|cell| piece_at(f64::from(cell) / cells_per_unit - REACH)).collect();
        Ok(Self { starts, pieces, guide, cells_per_unit, has_ties })
    }

    /// Replaces positions within the reach by the marginal's values there.
    pub fn look_up<'a>(&self, positions: impl Iterator<Item = &'a mut f64>) {
        match &self.pieces {
            Pieces::Steps(values) => positions.for_each(|s| *s = values[self.piece_at(*s)]),
            Pieces::Curves(curves) => positions.for_each(|s| {
                let piece = self.piece_at(*s);
                let curve = &curves[piece];
                let value = curve.polynomial.at((*s - self.starts[piece]) * curve.inverse_length);
                *s = if value < curve.top { value } else { curve.top };
            }),
        }
    }

    #[inline(always)]
    fn piece_at(&self, s: f64) -> usize {
        let mut piece = self.guide[((s + REACH) * self.cells_per_unit) as u32 as usize] as usize;
        while self.starts[piece + 1] <= s {
            piece += 1;
        }
        piece
    }

    pub fn is_constant(&self) -> bool {
        let mut ends = [-REACH, REACH];
        self.look_up(ends.iter_mut());
        ends[0] == ends[1]
    }

    /// The starts and the levels of a step function that follows it. Where the table is curved, no
    /// step is longer than `length`, and each has the value at its middle.
    pub fn steps(&self, length: f64) -> (Vec<f64>, Vec<f64>) {
        if let Pieces::Steps(values) = &self.pieces {
            return (self.starts[..values.len()].to_vec(), values.clone());
        }
        let (mut starts, mut levels) = (Vec::new(), Vec::new());
        for piece in self.starts.windows(2) {
            let span = piece[1].min(REACH) - piece[0];
            let count = (span / length).ceil();
            for step in (0..count as u32).map(f64::from) {
                starts.push(piece[0] + span * step / count);
                levels.push(piece[0] + span * (step + 0.5) / count);
            }
        }
        self.look_up(levels.iter_mut());
        (starts, levels)
    }
}
