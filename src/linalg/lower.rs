//! Solving with a lower triangular matrix that lies row by row.

use std::ops::Range;

use crate::batch::Context;
use crate::math::microkernel::{GROUP, Order, group, substitute};
use crate::math::{Float, Pack, Simd, vectorized};

/// A lower triangular L, which may be a corner of a larger one.
#[derive(Clone, Copy)]
pub struct Lower<'a, T> {
    data: &'a [T],
    dim: usize,
    stride: usize,
}

impl<'a, T: Float> Lower<'a, T> {
    /// The one that `data` starts with.
    pub fn new(dim: usize, data: &'a [T]) -> Self {
        Self { data, dim, stride: dim }
    }

    /// Its rows and columns from number `first` on.
    pub fn corner(self, first: usize) -> Self {
        Self { data: &self.data[first * self.stride + first..], dim: self.dim - first, ..self }
    }

    /// Overwrites each of some `panels` B, which have a pack for each row, with L⁻¹B.
    pub fn solve(self, cx: &Context, panels: &mut [T]) {
        vectorized!(|simd| for number in cx.rows(self.dim.div_ceil(GROUP)) {
            let group = group(0..self.dim, number);
            let rows = group_of_rows(self.data, self.stride, group.clone(), group.end);
            for panel in panels.chunks_exact_mut(self.dim * T::LANES) {
                substitute(
                    simd,
                    Order::Forward,
                    [group.clone(), 0..group.start],
                    |i, k| rows[i][k],
                    #[inline(always)]
                    |i, rest| divide(rest, rows[i][group.start + i]),
                    panel,
                );
            }
        });
    }

    /// The same with Lᵀ.
    pub fn solve_transposed(self, cx: &Context, panels: &mut [T]) {
        let count = self.dim.div_ceil(GROUP);
        vectorized!(|simd| for done in cx.rows(count) {
            let group = group(0..self.dim, count - 1 - done);
            // Only the last group can be short. It goes first, so no row that it lacks is asked for.
            let entry =
                |i: usize, k: usize| self.data[k * self.stride + group.start..][..group.len()][i];
            for panel in panels.chunks_exact_mut(self.dim * T::LANES) {
                substitute(
                    simd,
                    Order::Backward,
                    [group.clone(), group.end..self.dim],
                    entry,
                    #[inline(always)]
                    |i, rest| divide(rest, entry(i, group.start + i)),
                    panel,
                );
            }
        });
    }
}

/// `rest / diagonal`. The next row waits for this, so it multiplies by a reciprocal, which can be
/// found before `rest` is. Only a subnormal, whose reciprocal may overflow, is really divided by.
#[inline(always)]
fn divide<T: Float, S: Simd>(rest: Pack<T, S>, diagonal: T) -> Pack<T, S> {
    match diagonal >= T::of(T::TINY) {
        true => rest * Pack::splat(rest.simd(), T::ONE / diagonal),
        false => rest / Pack::splat(rest.simd(), diagonal),
    }
}

/// The first `length` entries of a `group` of rows. The last row stands in for any that it lacks.
#[inline(always)]
pub fn group_of_rows<T>(
    data: &[T],
    stride: usize,
    group: Range<usize>,
    length: usize,
) -> [&[T]; GROUP] {
    let mut rows = [data; GROUP];
    for (i, row) in rows.iter_mut().enumerate() {
        *row = &data[(group.start + i).min(group.end - 1) * stride..][..length];
    }
    rows
}
