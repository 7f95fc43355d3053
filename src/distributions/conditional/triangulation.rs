//! Factors that are lower triangular with the variables in their own order.
//!
//! The rows of a pivoted factor, put back in that order, are a square root B of the matrix. Then
//! B = L Q by modified Gram–Schmidt, which holds to rounding however near to singular B is (Björck,
//! 1967). Factoring B Bᵀ would not.

use super::lanes::{Lanes, scale_by};
use crate::batch::{Context, Workspace, zeroed};
use crate::error::Result;
use crate::family::{FactorRows, RowBlock};
use crate::math::lanes::add_multiple;
use crate::math::{Float, vectorized};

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
        orthogonalize(cx, self.pivots, &mut self.root, &mut self.factor)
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

/// Writes L and uses up B, whose row j is 0 after column `pivots[j]`. For each j in turn, and i > j:
///
/// ```text
/// Lⱼⱼ = ‖Bⱼ‖        q = Bⱼ / Lⱼⱼ        Lᵢⱼ = Bᵢ · q        Bᵢ ← Bᵢ − Lᵢⱼ q
/// ```
fn orthogonalize<T: Float>(
    cx: &Context,
    pivots: &[usize],
    root: &mut [T],
    factor: &mut [T],
) -> Result<()> {
    let (dim, stride) = (pivots.len(), root.len() / pivots.len());
    let mut reach = 0;
    vectorized!(|simd| (0..dim).try_for_each(
        #[inline(always)]
        |j| {
            reach = reach.max((pivots[j] + 1).next_multiple_of(T::LANES));
            let (own, later) = root[j * stride..].split_at_mut(stride);
            let own = &mut own[..reach];
            let squares = Lanes::Entries.dot(simd, own, own);
            let length = squares.sqrt();
            scale_by(squares.gt(T::TINY).select_or_zero(1.0 / length), own);
            factor[j * dim + j] = length.to_array()[0].within(T::TINY, 1.0);
            factor[j * dim..][j + 1..dim].fill(T::ZERO);
            for (i, row) in (j + 1..).zip(later.chunks_exact_mut(stride)) {
                let entry = Lanes::Entries.dot(simd, own, row);
                add_multiple(-entry, own, row);
                factor[i * dim + j] = entry.to_array()[0];
            }
            if dim > 256 { cx.check() } else { Ok(()) }
        }
    ))
}
