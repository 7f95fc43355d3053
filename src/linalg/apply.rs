//! Multiplying rows, one in each lane, by a lower triangular Z or by its inverse.
//!
//! ```text
//! product:   mⱼ = Σₖ₍≥ⱼ₎ cₖ Zₖⱼ                quotient:   mⱼ = (cⱼ − Σₖ₍>ⱼ₎ mₖ Zₖⱼ) / Zⱼⱼ
//! ```
//!
//! The rows of a large matrix share one Z. Small matrices lie side by side, each with its own.

use std::ops::Range;

use super::microkernel::{GROUP, Order, group, products, store_group, substitute};
use super::panels::columns;
use super::{PanelMatrix, below_diagonal};
use crate::batch::Context;
use crate::math::lanes::{add_multiple, pack_at};
use crate::math::{Float, Pack, vectorized};

/// What is done with Z.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Operation {
    Multiply,
    /// For this, Z is given with the reciprocals of its diagonal.
    Divide,
}

impl<T: Float> PanelMatrix<T> {
    /// Overwrites some `rows` of a lower triangular matrix. `below` has their entries below the
    /// diagonal, and then a pack of numbers to ignore.
    pub fn set_lower_rows(&mut self, rows: Range<usize>, mut below: &[T], diagonal: &[T]) {
        vectorized!(|simd| for (k, &entry) in rows.zip(diagonal) {
            let last_pack = k - k % T::LANES;
            for (panel, pack) in below[..last_pack].chunks_exact(T::LANES).enumerate() {
                self.store(k, panel * T::LANES, Pack::load(simd, pack));
            }
            let last = Pack::load(simd, &below[last_pack..][..T::LANES]);
            self.store(k, last_pack, last.zero_from(k % T::LANES));
            self.set(k, k, entry);
            below = &below[k..];
        });
    }

    /// Applies the top of this lower triangular Z to the rows in the lanes of some `packs`.
    pub fn apply_to_rows(&self, cx: &Context, operation: Operation, packs: &mut [T]) {
        match operation {
            Operation::Multiply => self.multiply(cx, packs),
            Operation::Divide => self.divide(cx, packs),
        }
    }

    /// From the first column, since mⱼ needs no earlier cₖ, and so may overwrite cⱼ.
    fn multiply(&self, cx: &Context, packs: &mut [T]) {
        let length = packs.len() / T::LANES;
        vectorized!(|simd| for number in cx.rows(length.div_ceil(GROUP)) {
            let group = group(0..length, number);
            let z = columns(self.panel_of(group.start), group.start);
            let sums = products(simd, group.len(), group.start..length, z, packs);
            store_group(sums, group.len(), T::LANES, &mut packs[group.start * T::LANES..]);
        });
    }

    fn divide(&self, cx: &Context, packs: &mut [T]) {
        let length = packs.len() / T::LANES;
        let count = length.div_ceil(GROUP);
        vectorized!(|simd| for done in cx.rows(count) {
            let group = group(0..length, count - 1 - done);
            let z = &columns(self.panel_of(group.start), group.start);
            substitute(
                simd,
                Order::Backward,
                [group.clone(), group.end..length],
                z,
                #[inline(always)]
                |i, rest| rest * Pack::splat(simd, z(i, group.start + i)),
                packs,
            );
        });
    }
}

/// [`PanelMatrix::apply_to_rows`] for lower triangular `matrices` that lie side by side, as a pack for
/// each entry of a square. Z has packs for the entries `below` its diagonal, row by row, and for its
/// `diagonal`.
pub fn apply_side_by_side<T: Float>(
    operation: Operation,
    below: &[T],
    diagonal: &[T],
    matrices: &mut [T],
) {
    let width = diagonal.len();
    let z = |k: usize| &below[below_diagonal(k) * T::LANES..];
    vectorized!(|simd| for (i, row) in matrices.chunks_exact_mut(width).enumerate() {
        for step in 0..=i {
            let k = if operation == Operation::Multiply { step } else { i - step };
            let (earlier, own) = row.split_at_mut(k * T::LANES);
            let entry = pack_at(simd, own, 0);
            let scaled = entry * pack_at(simd, diagonal, k);
            scaled.store(own);
            let multiple = if operation == Operation::Multiply { entry } else { -scaled };
            add_multiple(multiple, z(k), earlier);
        }
    });
}
