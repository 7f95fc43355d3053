//! The product of a few rows and a matrix, with the lanes of a pack along the result's rows.

use crate::batch::Context;
use crate::math::{Float, Pack, Simd, vectorized};

/// The rows that share each load of the right-hand matrix.
const TOGETHER: usize = 4;

/// A matrix of `rows` × `terms` numbers, whose entry (i, k) is at i · `row_stride` + k · `term_stride`.
#[derive(Clone, Copy)]
pub(super) struct Left<'a, T> {
    pub data: &'a [T],
    pub rows: usize,
    pub terms: usize,
    pub row_stride: usize,
    pub term_stride: usize,
}

/// Matrices of rows of this `width`, followed by at least a pack of numbers to ignore.
#[derive(Clone, Copy)]
pub(super) struct Right<'a, T> {
    pub data: &'a [T],
    /// For each left-hand row, the number of its square matrix. Without any, all take the first.
    pub numbers: &'a [usize],
    pub width: usize,
    /// Whether it is 0 below its diagonal, which saves half the work.
    pub is_upper: bool,
}

impl<T> Right<'_, T> {
    #[inline(always)]
    fn start(&self, row: usize) -> usize {
        self.numbers.get(row).map_or(0, |number| number * self.width * self.width)
    }
}

/// outᵢⱼ = Σₖ leftᵢₖ · rightₖⱼ, in order of k, and at most the largest number in size. What follows
/// those rows in `out` may be overwritten too.
pub(super) fn multiply<T: Float>(cx: &Context, left: Left<T>, right: Right<T>, out: &mut [T]) {
    debug_assert!(right.data.len() >= left.terms * right.width + T::LANES);
    let groups = left.rows / TOGETHER;
    vectorized!(|simd| {
        for top in cx.rows(groups).map(|group| group * TOGETHER) {
            let starts: [usize; TOGETHER] = std::array::from_fn(|i| right.start(top + i));
            // Rows that are known to have one matrix share its loads.
            match starts == [starts[0]; TOGETHER] {
                true => multiply_rows(simd, left, top, right, [starts[0]; TOGETHER], out),
                false => multiply_rows(simd, left, top, right, starts, out),
            }
        }
        for top in groups * TOGETHER..left.rows {
            multiply_rows(simd, left, top, right, [right.start(top)], out);
        }
    });
}

#[inline(always)]
fn multiply_rows<T: Float, S: Simd, const N: usize>(
    simd: S,
    left: Left<T>,
    top: usize,
    right: Right<T>,
    starts: [usize; N],
    out: &mut [T],
) {
    // Packs overrun the ends of rows, so the right-hand ones go first and the rows in order.
    for at in (0..right.width.div_ceil(T::LANES)).rev().map(|pack| pack * T::LANES) {
        let terms = if right.is_upper { left.terms.min(at + T::LANES) } else { left.terms };
        let mut sums = [Pack::zero(simd); N];
        for k in 0..terms {
            for ((i, sum), start) in (top..).zip(&mut sums).zip(starts) {
                let entries = &right.data[start + k * right.width + at..][..T::LANES];
                let factor = left.data[i * left.row_stride + k * left.term_stride];
                *sum = Pack::load(simd, entries).mul_add(Pack::splat(simd, factor), *sum);
            }
        }
        for (i, sum) in (top..).zip(sums) {
            sum.min(T::HUGE).max(-T::HUGE).store(&mut out[i * right.width + at..]);
        }
    }
}
