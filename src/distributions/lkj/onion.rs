//! The Onion sampler: consecutive rows of consecutive Cholesky factors.
//!
//! Each is a row of a [`Bartlett`] factor over its length, with bₖ = η + (d − 1 − k)/2. Since z has
//! variance ½, Σz² ~ Gamma(k/2) and Lₖₖ² ~ Beta(bₖ, k/2). Row 0 is always (1, 0, …), so row k of
//! factor n takes gamma variate number n(d−1) + k − 1. The kernels are in [`rows`].

use super::Lkj;
use super::rows::{self, random_rows};
use crate::batch::{Context, Gather, Rows, clear, count};
use crate::distributions::matrices::{Bartlett, GammaShapes, Variates, write_factors};
use crate::distributions::scale::Sampler;
use crate::error::Result;
use crate::family::calls::draws_shape;
use crate::family::{FactorRows, MatrixLaw, RowBlock};
use crate::math::{Float, Slot, slots};
use crate::random::{Address, Draws, Owner};

impl<T: Float> Lkj<T> {
    /// Writes diag(σ) · L of each draw. Threads share out the rows of large factors, and small
    /// factors whole.
    pub(super) fn draw_factors(
        &self,
        cx: &Context,
        draws: &Draws,
        out: &mut [Slot<T>],
    ) -> Result<()> {
        let dim = self.dim;
        let rows_per_item = if RowBlock::most_rows(dim) < dim { 1 } else { dim };
        let items = Rows::new(out, rows_per_item * dim);
        cx.for_each(
            items,
            self.row_cost() * rows_per_item,
            |first, Rows { data: mut out, .. }, cx| {
                let mut rows = LkjRows::new(self, draws, first * rows_per_item);
                if rows.prior.is_some() {
                    return write_factors(cx, &mut rows, dim, clear(cx, out)?);
                }
                while !out.is_empty() {
                    let block = rows.onion.next_block(out.len() / dim, out);
                    out = &mut out[block.row_count() * dim..];
                }
                Ok(())
            },
        )
    }
}

/// Writes consecutive rows of LKJ factors.
pub struct Onion<'a, T> {
    dim: usize,
    bartlett: Bartlett<'a, T>,
    /// For each random row of a block: Σz², then 1/length.
    inverse_lengths: Vec<T>,
}

impl<'a, T: Float> Onion<'a, T> {
    /// Starts at this `row` of the `factor` whose concentration is the next of `concentrations`.
    pub fn new(dim: usize, factor: Address, row: usize, concentrations: Gather<'a, T>) -> Self {
        let offset = (dim - 1) as f64 / 2.0;
        let shapes = GammaShapes { first_drawn_row: 1, weight: 1.0, offset, step: -0.5 };
        let bartlett = Bartlett::new(dim, shapes, factor, row, concentrations);
        Self { dim, bartlett, inverse_lengths: Vec::new() }
    }

    /// Writes a block of at most `most` rows to the start of `out`, and says which they are.
    /// What follows them in `out` may be overwritten too.
    pub fn next_block(&mut self, most: usize, out: &mut [Slot<T>]) -> RowBlock {
        let Variates { block, normals, roots } = self.bartlett.next_block(most);
        let count = block.factors * random_rows(&block).len();
        self.inverse_lengths.resize(roots.len(), T::ONE);
        rows::sum_squares(self.dim, &block, normals, &mut self.inverse_lengths[..count]);
        // In place, Σz² becomes 1/length and √g becomes Lₖₖ. Lanes past `count` are ignored.
        rows::normalize(&mut self.inverse_lengths, roots);
        let diagonals = roots;
        rows::write(self.dim, &block, normals, &self.inverse_lengths[..count], diagonals, out);
        block
    }
}

/// The Onion's rows, each with a σ from the scale prior if there is one.
pub(super) struct LkjRows<'a, T> {
    onion: Onion<'a, T>,
    prior: Option<Sampler<'a, T>>,
    sigmas: Vec<T>,
}

impl<'a, T: Float> LkjRows<'a, T> {
    /// `first_row` is counted over all the factors of the result.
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
        let block = self.onion.next_block(most, slots(out));
        if let Some(prior) = &mut self.prior {
            self.sigmas.resize(block.row_count(), T::ZERO);
            prior.fill(&mut self.sigmas);
        }
        Ok((block, &self.sigmas))
    }
}
