//! Factors that are lower triangular with the variables in their own order.
//!
//! The rows of a pivoted factor, put back in that order, are a square root B of the matrix, which
//! [`triangulate`] turns into L.

use crate::batch::{Context, Workspace, zeroed};
use crate::error::Result;
use crate::family::{FactorRows, RowBlock};
use crate::linalg::triangulate;
use crate::math::Float;

pub struct TriangulatedRows<'a, T> {
    pivoted: Box<dyn FactorRows<T> + 'a>,
    pivots: &'a [usize],
    /// The next row.
    row: usize,
    /// The pivoted factor, and then L.
    factor: Vec<T>,
    /// B, with whole packs in each row.
    root: Workspace<T>,
}

impl<'a, T: Float> TriangulatedRows<'a, T> {
    pub fn new(pivoted: Box<dyn FactorRows<T> + 'a>, pivots: &'a [usize]) -> Result<Self> {
        let dim = pivots.len();
        let root = Workspace::new(dim * dim.next_multiple_of(T::LANES))?;
        Ok(Self { pivoted, pivots, row: 0, factor: zeroed(dim * dim)?, root })
    }

    fn next_factor(&mut self, cx: &Context) -> Result<()> {
        let dim = self.pivots.len();
        let mut done = 0;
        while done < dim {
            let out = &mut self.factor[done * dim..];
            done += self.pivoted.next_block(cx, dim - done, out)?.0.row_count();
            if done < dim {
                cx.check()?;
            }
        }
        let rows = self.root.chunks_exact_mut(dim.next_multiple_of(T::LANES));
        for (row, &place) in rows.zip(self.pivots) {
            row[..dim].copy_from_slice(&self.factor[place * dim..][..dim]);
        }
        let lengths = self.pivots.iter().map(|place| place + 1);
        triangulate(cx, lengths, T::TINY, &mut self.root, &mut self.factor)?;
        self.factor.iter_mut().step_by(dim + 1).for_each(|it| *it = it.within(T::TINY, 1.0));
        Ok(())
    }
}

impl<T: Float> FactorRows<T> for TriangulatedRows<'_, T> {
    fn next_block(&mut self, cx: &Context, most: usize, out: &mut [T]) -> Result<(RowBlock, &[T])> {
        let dim = self.pivots.len();
        let block = RowBlock::starting_at(self.row, dim, most);
        for out in out.chunks_exact_mut(block.rows.len() * dim).take(block.factors) {
            if block.rows.start == 0 {
                self.next_factor(cx)?;
            }
            out.copy_from_slice(&self.factor[block.rows.start * dim..block.rows.end * dim]);
        }
        self.row = block.rows.end % dim;
        Ok((block, &[]))
    }
}
