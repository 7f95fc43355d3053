//! The Onion sampler: consecutive rows of consecutive Cholesky factors.
//!
//! ```text
//! row k = (z₀, …, zₖ₋₁, √g) / its length,    z ~ Normal(0, ½),    g ~ Gamma(bₖ)
//! ```
//!
//! Factors are numbered n = draw · batch size + batch element. Row k of factor n takes the normals
//! from place n·d(d−1)/2 + k(k−1)/2 of their stream, and gamma variate number n(d−1) + k − 1. So
//! a block of rows, of one factor or of many, is a flat run of each, and can start anywhere.

use super::Lkj;
use super::rows::{self, random_rows};
use crate::batch::{Context, Gather, count};
use crate::distributions::scale::Sampler;
use crate::error::Result;
use crate::family::calls::draws_shape;
use crate::family::{FactorRows, RowBlock};
use crate::math::Float;
use crate::matrix::below_diagonal;
use crate::random::gamma::GammaRoots;
use crate::random::{Address, Draws, Owner, Purpose, Reader};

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
    shapes_of: Option<RowBlock>,
    /// Two numbers for each random row of a block: Σz², then 1/length; and √g, then Lₖₖ.
    per_row: Vec<T>,
}

impl<'a, T: Float> Onion<'a, T> {
    /// Starts at this `row` of the `factor` whose concentration is the next of `concentrations`.
    pub fn new(dim: usize, factor: Address, row: usize, mut concentrations: Gather<'a, T>) -> Self {
        Self {
            dim,
            row,
            concentration: if row > 0 { concentrations.take(1)[0] } else { T::ONE },
            concentrations,
            normals: factor
                .part(below_diagonal(dim), below_diagonal(row))
                .normals(Purpose::Direction),
            gammas: GammaRoots::new(factor.part(dim - 1, row.saturating_sub(1))),
            shapes_of: None,
            per_row: Vec::new(),
        }
    }

    /// Writes a block of at most `most` rows to the start of `out`, and says which they are.
    /// What follows them in `out` may be overwritten too.
    pub fn next_block(&mut self, most: usize, out: &mut [T]) -> RowBlock {
        let block = RowBlock::starting_at(self.row, self.dim, most);
        self.set_shapes(&block);
        self.row = block.rows.end % self.dim;

        let count = block.factors * random_rows(&block).len();
        let padded = count.next_multiple_of(T::LANES);
        self.per_row.resize(2 * padded, T::ONE);
        let (scales, diagonals) = self.per_row.split_at_mut(padded);
        self.gammas.draw(count, diagonals);
        let normals = self.normals.take(block.factors * block.entries_before(block.rows.end));

        rows::sum_squares(self.dim, &block, normals, &mut scales[..count]);
        rows::normalize(scales, diagonals);
        rows::write(self.dim, &block, normals, &scales[..count], diagonals, out);
        block
    }

    /// bₖ = η + (d − 1 − k)/2, for each random row of a block.
    fn set_shapes(&mut self, block: &RowBlock) {
        if self.shapes_of.as_ref() == Some(block) {
            return;
        }
        self.shapes_of = self.concentrations.is_constant().then(|| block.clone());
        let current = [self.concentration];
        let concentrations =
            if block.rows.start == 0 { self.concentrations.take(block.factors) } else { &current };
        self.concentration = concentrations[0];
        let (dim, rows) = (self.dim, random_rows(block));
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

/// The Onion's rows, each with a σ from the scale prior if there is one.
pub(super) struct LkjRows<'a, T> {
    onion: Onion<'a, T>,
    prior: Option<Sampler<'a, T>>,
    sigmas: Vec<T>,
}

impl<'a, T: Float> LkjRows<'a, T> {
    pub fn new(lkj: &'a Lkj<T>, draws: &Draws, first_row: usize) -> Self {
        let (dim, shape, per_draw) = (lkj.dim, draws_shape(lkj, draws), count(&lkj.batch.shape));
        let factor = first_row / dim;
        let address = draws.address(Owner::SHARED, per_draw, factor);
        Self {
            onion: Onion::new(
                dim,
                address,
                first_row % dim,
                lkj.concentration.gather(&shape, factor),
            ),
            prior: lkj.scale_prior.as_ref().map(|prior| {
                prior.prior_sampler(draws, &lkj.rows_shape(&shape), per_draw * dim, first_row)
            }),
            sigmas: Vec::new(),
        }
    }
}

impl<T: Float> FactorRows<T> for LkjRows<'_, T> {
    fn next_block(&mut self, _: &Context, most: usize, out: &mut [T]) -> Result<(RowBlock, &[T])> {
        let block = self.onion.next_block(most, out);
        if let Some(prior) = &mut self.prior {
            self.sigmas.resize(block.row_count(), T::ZERO);
            prior.fill(&mut self.sigmas);
        }
        Ok((block, &self.sigmas))
    }
}
