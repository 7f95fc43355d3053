//! Copying a matrix so that it lies row by row, which transposes one that lay column by column.

use super::Matrix;
use crate::batch::{Context, Cost, Rows};
use crate::error::Result;
use crate::math::{Float, Pack, unrolled, vectorized};

impl<T: Float> Matrix<'_, T> {
    /// Writes the rows to `out`, `stride` apart. `a.transposed().copy_to(..)` writes Aᵀ.
    pub fn copy_to(self, out: &mut [T], stride: usize) {
        if self.column_stride == 1 && self.columns > 0 {
            for i in 0..self.rows {
                out[i * stride..][..self.columns].copy_from_slice(self.row(i));
            }
        } else if self.row_stride == 1 && self.rows >= T::QUARTER && self.columns >= T::LANES {
            transpose_by_packs(self.transposed(), out, stride);
        } else {
            self.copy_singly(out, stride);
        }
    }

    #[inline(always)]
    fn copy_singly(self, out: &mut [T], stride: usize) {
        for j in 0..self.columns {
            (0..self.rows).for_each(|i| out[i * stride + j] = self.get(i, j));
        }
    }
}

/// Writes the transposes of consecutive square `matrices`.
pub fn transpose_each<T: Float>(cx: &Context, dim: usize, matrices: &[T], out: &mut [T]) {
    /// The rows that are written at once, and so between two looks for an interrupt.
    const STRIP: usize = 64;
    unrolled!(
        dim,
        for (matrix, out) in matrices.chunks(dim * dim).zip(out.chunks_exact_mut(dim * dim)) {
            Matrix::square(matrix, dim).transposed().copy_singly(out, dim);
        },
        for (matrix, out) in matrices.chunks(dim * dim).zip(out.chunks_exact_mut(dim * dim)) {
            let transpose = Matrix::square(matrix, dim).transposed();
            for top in cx.rows(dim).step_by(STRIP) {
                transpose
                    .block(top..dim.min(top + STRIP), 0..dim)
                    .copy_to(&mut out[top * dim..], dim);
            }
        }
    );
}

/// outⱼᵢ = sourceᵢⱼ, a pack of rows i and a quarter of a pack of columns j at a time. The last of
/// each overlap the ones before.
fn transpose_by_packs<T: Float>(source: Matrix<T>, out: &mut [T], stride: usize) {
    vectorized!(|simd| for top in (0..source.rows).step_by(T::LANES) {
        let top = top.min(source.rows - T::LANES);
        let mut rows = [source.data; 16];
        for (lane, row) in rows[..T::LANES].iter_mut().enumerate() {
            *row = source.row(top + lane);
        }
        for left in (0..source.columns).step_by(T::QUARTER) {
            let left = left.min(source.columns - T::QUARTER);
            let columns = Pack::columns(simd, |lane| &rows[lane][left..]);
            for (j, column) in columns[..T::QUARTER].iter().enumerate() {
                column.store(&mut out[(left + j) * stride + top..][..T::LANES]);
            }
        }
    });
}

/// Makes a square matrix symmetric, by copying what lies below its diagonal to its place above.
pub fn mirror<T: Float>(cx: &Context, dim: usize, matrix: &mut [T]) -> Result<()> {
    for i in 0..dim {
        (i - i % T::LANES..i).for_each(|j| matrix[j * dim + i] = matrix[i * dim + j]);
    }
    mirror_off_diagonal(cx, dim, 0, &mut matrix[..dim * dim])
}

/// Mirrors the square that some `rows` make with the same columns, from number `first` on, except
/// for the squares of one pack along its diagonal.
pub(super) fn mirror_off_diagonal<T: Float>(
    cx: &Context,
    dim: usize,
    first: usize,
    rows: &mut [T],
) -> Result<()> {
    /// The largest square that is copied without being cut in four, and the rows that a thread writes.
    const WHOLE: usize = 128;
    const STRIP: usize = 32;
    let height = rows.len() / dim.max(1);
    if height <= WHOLE {
        for top in (T::LANES..height).step_by(T::LANES) {
            let (upper, lower) = rows.split_at_mut(top * dim);
            let source = Matrix::new(lower, T::LANES.min(height - top), dim);
            let source = source.block(0..source.rows, first..first + top);
            source.transposed().copy_to(&mut upper[first + top..], dim);
        }
        return Ok(());
    }
    let half = height.div_ceil(2).next_multiple_of(STRIP);
    let (upper, lower) = rows.split_at_mut(half * dim);
    let (source, cost) = (Matrix::new(lower, height - half, dim), Cost::stream::<T>(2 * half));
    cx.for_each(Rows::new(upper, STRIP * dim), cost * STRIP, |done, run, _| {
        for (strip, out) in (done..).zip(run.data.chunks_exact_mut(STRIP * dim)) {
            let left = first + strip * STRIP;
            let source = source.block(0..source.rows, left..left + STRIP);
            source.transposed().copy_to(&mut out[first + half..], dim);
        }
        Ok(())
    })?;
    cx.for_each(Rows::new(rows, half * dim), cost * (half / 2), |done, run, cx| {
        let mut halves = (done..).zip(run.data.chunks_mut(half * dim));
        halves.try_for_each(|(i, rows)| mirror_off_diagonal(cx, dim, first + i * half, rows))
    })
}
