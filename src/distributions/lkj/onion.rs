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
        let (items, cost) = (Rows::new(out, rows_per_item * dim), self.row_cost() * rows_per_item);
        cx.for_each(items, cost, |first, run, cx| {
            let first_row = first * rows_per_item;
            if self.scale_prior.is_none() {
                self.onion(draws, first_row).fill(run.data);
                return Ok(());
            }
            write_factors(cx, &mut LkjRows::new(self, draws, first_row), dim, clear(cx, run.data)?)
        })
    }

    /// `first_row` is counted over all the factors of the result.
    fn onion(&self, draws: &Draws, first_row: usize) -> Onion<'_, T> {
        let (factor, row) = (first_row / self.dim, first_row % self.dim);
        let address = draws.address(Owner::SHARED, count(&self.batch.shape), factor);
        let concentrations = self.concentration.gather(&draws_shape(self, draws), factor);
        Onion::new(self.dim, address, row, concentrations)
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

    fn fill(&mut self, mut out: &mut [Slot<T>]) {
        while !out.is_empty() {
            let block = self.next_block(out.len() / self.dim, out);
            out = &mut out[block.row_count() * self.dim..];
        }
    }
}

/// The Onion's rows, each with a σ from the scale prior if there is one.
pub(super) struct LkjRows<'a, T: Float> {
    lkj: &'a Lkj<T>,
    draws: &'a Draws<'a>,
    /// Counted over all the factors of the result.
    next_row: usize,
    onion: Onion<'a, T>,
    prior: Option<Sampler<'a, T>>,
    sigmas: Vec<T>,
}

impl<'a, T: Float> LkjRows<'a, T> {
    pub fn new(lkj: &'a Lkj<T>, draws: &'a Draws, first_row: usize) -> Self {
        let prior = lkj.scale_prior.as_ref().map(|prior| {
            let shape = lkj.rows_shape(&draws_shape(lkj, draws));
            prior.prior_sampler(draws, &shape, count(&lkj.batch.shape) * lkj.dim, first_row)
        });
        let onion = lkj.onion(draws, first_row);
        Self { lkj, draws, next_row: first_row, onion, prior, sigmas: Vec::new() }
    }

    /// Has threads share the next rows of a large factor, which fill `out`.
    fn draw_together(&mut self, cx: &Context, out: &mut [T]) -> Result<RowBlock> {
        let Self { lkj, draws, next_row, .. } = *self;
        let (top, height) = (next_row % lkj.dim, out.len() / lkj.dim);
        cx.for_each(Rows::new(slots(out), lkj.dim), lkj.row_cost(), |first, run, _| {
            lkj.onion(draws, next_row + first).fill(run.data);
            Ok(())
        })?;
        self.onion = lkj.onion(draws, next_row + height);
        Ok(RowBlock { factors: 1, rows: top..top + height })
    }
}

impl<T: Float> FactorRows<T> for LkjRows<'_, T> {
    fn next_block(&mut self, cx: &Context, most: usize, out: &mut [T]) -> Result<(RowBlock, &[T])> {
        let block = match self.onion.bartlett.rows_to_share(cx, most) {
            Some(rows) => self.draw_together(cx, &mut out[..rows * self.lkj.dim])?,
            None => self.onion.next_block(most, slots(out)),
        };
        self.next_row += block.row_count();
        if let Some(prior) = &mut self.prior {
            self.sigmas.resize(block.row_count(), T::ZERO);
            prior.fill(&mut self.sigmas);
        }
        Ok((block, &self.sigmas))
    }
}
