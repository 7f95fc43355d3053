//! The Onion sampler: consecutive rows of consecutive Cholesky factors.
//!
//! ```text
//! row k = (z₀, …, zₖ₋₁, √g) / its length,    z ~ Normal(0, ½),    g ~ Gamma(bₖ)
//! ```
//!
//! Factors are numbered n = draw · batch size + batch element. Row k of factor n takes the normals
//! from place n·d(d−1)/2 + k(k−1)/2 of their stream, and gamma variate number n(d−1) + k − 1. So
//! a block of rows, of one factor or of many, is a flat run of each, and can start anywhere.

use super::rows::{self, Block};
use crate::batch::{Gather, Walk};
use crate::math::Real;
use crate::matrix::below_diagonal;
use crate::random::gamma::GammaRoots;
use crate::random::{Draws, Purpose, Reader};

/// About how many entries are made at once, so that their ingredients stay in cache.
pub const BLOCK_ENTRIES: usize = 8192;

/// A source of rows.
pub struct Onion<'a, T> {
    dim: usize,
    /// The next row of the current factor, and that factor's concentration.
    row: usize,
    concentration: T,
    concentrations: Gather<'a, T>,
    normals: Reader<T>,
    gammas: GammaRoots<T>,
    /// The kind of block that `gammas` has the shapes for, if they are the same for every factor.
    shapes_of: Option<Block>,
    one_concentration: bool,
    /// Two numbers for each random row of a block: Σz², then 1/length; and √g, then Lₖₖ.
    per_row: Vec<T>,
}

impl<'a, T: Real> Onion<'a, T> {
    /// Starts at row `first_row` of a call, counted over all its factors. `walk` finds each
    /// factor's concentration, and a draw has `per_draw` factors.
    pub fn new(
        dim: usize,
        draws: &Draws,
        per_draw: usize,
        (concentrations, walk): (&'a [T], &'a Walk),
        first_row: usize,
    ) -> Self {
        let (factor, row) = (first_row / dim, first_row % dim);
        let position = |per_factor: usize, within: usize| {
            draws.position(per_draw, factor) * per_factor as u128 + within as u128
        };
        let normals = position(below_diagonal(dim), below_diagonal(row));
        let mut concentrations = Gather::new(concentrations, walk, factor);
        Self {
            dim,
            row,
            concentration: if row > 0 { concentrations.take(1)[0] } else { T::ONE },
            concentrations,
            normals: Reader::normal(draws.stream(Purpose::Direction), normals),
            gammas: GammaRoots::new(draws, position(dim - 1, row.saturating_sub(1))),
            shapes_of: None,
            one_concentration: walk.is_constant(),
            per_row: Vec::new(),
        }
    }

    /// The most rows in a block.
    pub fn block_rows(dim: usize) -> usize {
        (BLOCK_ENTRIES / dim).max(8)
    }

    /// Writes a block of at most `most` rows to the start of `out`, and says which they are.
    /// What follows them in `out` may be overwritten too.
    pub fn next_block(&mut self, most: usize, out: &mut [T]) -> Block {
        let (dim, most) = (self.dim, most.min(Self::block_rows(self.dim)));
        let block = if self.row == 0 && most >= dim {
            Block { factors: most / dim, rows: 0..dim }
        } else {
            Block { factors: 1, rows: self.row..dim.min(self.row + most) }
        };
        self.set_shapes(&block);
        self.row = block.rows.end % dim;

        let count = block.factors * block.random_rows().len();
        let padded = count.next_multiple_of(T::LANES);
        self.per_row.resize(2 * padded, T::ONE);
        let (scales, diagonals) = self.per_row.split_at_mut(padded);
        self.gammas.draw(count, diagonals);
        let normals = self.normals.take(block.factors * block.normals_before(block.rows.end));

        rows::normalize(dim, &block, normals, scales, diagonals);
        rows::write(dim, &block, normals, &scales[..count], diagonals, out);
        block
    }

    fn set_shapes(&mut self, block: &Block) {
        if self.shapes_of.as_ref() == Some(block) {
            return;
        }
        self.shapes_of = Some(block.clone()).filter(|_| self.one_concentration);
        let current = [self.concentration];
        let concentrations =
            if block.rows.start == 0 { self.concentrations.take(block.factors) } else { &current };
        self.concentration = concentrations[0];
        let (dim, rows) = (self.dim, block.random_rows());
        self.gammas.set_shapes(block.factors * rows.len(), |shapes| {
            let width = rows.len();
            for (place, k) in rows.enumerate() {
                let offset = T::of((dim - 1 - k) as i64 as f64 / 2.0);
                for (factor, &eta) in concentrations.iter().enumerate() {
                    shapes[factor * width + place] = eta + offset;
                }
            }
        });
    }
}
