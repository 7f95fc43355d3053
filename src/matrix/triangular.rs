//! Multiplying rows, one in each lane, by a lower triangular Z or by its inverse, in place.
//!
//! ```text
//! product:   mⱼ = Σₖ₍≥ⱼ₎ cₖ Zₖⱼ                quotient:   mⱼ = (cⱼ − Σₖ₍>ⱼ₎ mₖ Zₖⱼ) / Zⱼⱼ
//! ```
//!
//! The rows of a large matrix share one Z. Small matrices lie side by side, each with its own.

use std::ops::Range;

use super::lanes::{add_multiple, pack_at};
use super::panels::{GROUP, product, subtract};
use super::{Panels, below_diagonal};
use crate::batch::Context;
use crate::math::{Float, Pack, vectorized};

/// What is done with Z.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Operation {
    Multiply,
    /// For this, Z is given with the reciprocals of its diagonal.
    Divide,
}

impl<T: Float> Panels<T> {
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

    /// Applies this lower triangular Z to the rows in the first `length` packs of a panel, which
    /// are 0 beyond those.
    pub fn apply_to_rows(&self, cx: &Context, operation: Operation, length: usize, rows: &mut [T]) {
        let rows = &mut rows[..length.next_multiple_of(GROUP) * T::LANES];
        rows[length * T::LANES..].fill(T::ZERO);
        match operation {
            Operation::Multiply => self.multiply(cx, rows),
            Operation::Divide => self.divide(cx, rows),
        }
    }

    fn multiply(&self, cx: &Context, rows: &mut [T]) {
        let end = rows.len() / T::LANES;
        vectorized!(|simd| for top in cx.rows(end / GROUP).map(|group| group * GROUP) {
            let sums = product(simd, self.panel_of(top), top, rows, top..end);
            let packs = rows[top * T::LANES..][..GROUP * T::LANES].chunks_exact_mut(T::LANES);
            for (pack, sum) in packs.zip(sums) {
                sum.store(pack);
            }
        });
    }

    fn divide(&self, cx: &Context, rows: &mut [T]) {
        let end = rows.len() / T::LANES;
        vectorized!(|simd| for top in cx.rows(end / GROUP).map(|done| end - (done + 1) * GROUP) {
            let z = self.panel_of(top);
            subtract(product(simd, z, top, rows, top + GROUP..end), top, rows);
            let corner = &z[top * T::LANES..][..GROUP * T::LANES];
            let entry =
                |k: usize, j: usize| corner[k * T::LANES + top % T::LANES / GROUP * GROUP + j];
            let group = &mut rows[top * T::LANES..][..GROUP * T::LANES];
            for j in (0..GROUP).rev() {
                let mut m = pack_at(simd, group, j);
                for k in (j + 1..GROUP).rev() {
                    m = pack_at(simd, group, k).mul_add(Pack::splat(simd, -entry(k, j)), m);
                }
                (m * Pack::splat(simd, entry(j, j))).store(&mut group[j * T::LANES..]);
            }
        });
    }
}

/// The same for lower triangular `matrices` that lie side by side, as a pack for each entry of a
/// square. Z has packs for the entries `below` its diagonal, row by row, and for its `diagonal`.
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
            add_multiple(
                if operation == Operation::Multiply { entry } else { -scaled },
                z(k),
                earlier,
            );
        }
    });
}
