//! A square matrix that is stored for the microkernels, and the products of triangular ones.
//!
//! The threads of a call may share one matrix. Each entry is still one sum, in one order.

use std::ops::Range;

use crate::batch::{Context, Cost, Rows, Workspace};
use crate::error::Result;
use crate::math::lanes::{evenly_spaced, gather_lanes};
use crate::math::microkernel::{GROUP, groups, products, store_group};
use crate::math::{Float, Pack, Simd, vectorized};

/// The rows that are finished together, so that each panel is fetched once for them all.
pub(super) const STRIP: usize = 32;

/// Where the nonzero entries of a triangular matrix lie.
#[derive(Clone, Copy)]
pub enum Triangle {
    Upper,
    Lower,
}

/// A square workspace, stored as panels one pack wide so that products read it in order.
pub struct Panels<T> {
    dim: usize,
    pub(super) data: Workspace<T>,
}

impl<T: Float> Panels<T> {
    pub fn new(dim: usize) -> Result<Self> {
        Ok(Self { dim, data: Workspace::new(dim * dim.next_multiple_of(T::LANES))? })
    }

    #[inline(always)]
    pub fn dim(&self) -> usize {
        self.dim
    }

    /// The numbers in a panel: a pack for each row.
    #[inline(always)]
    pub fn panel_size(&self) -> usize {
        self.dim * T::LANES
    }

    #[inline(always)]
    fn index(&self, row: usize, column: usize) -> usize {
        column / T::LANES * self.panel_size() + row * T::LANES + column % T::LANES
    }

    #[inline(always)]
    pub fn get(&self, row: usize, column: usize) -> T {
        self.data[self.index(row, column)]
    }

    #[inline(always)]
    pub fn set(&mut self, row: usize, column: usize, entry: T) {
        let index = self.index(row, column);
        self.data[index] = entry;
    }

    #[inline(always)]
    pub(super) fn store<S: Simd>(&mut self, row: usize, column: usize, lanes: Pack<T, S>) {
        debug_assert!(column.is_multiple_of(T::LANES));
        let index = self.index(row, column);
        lanes.store(&mut self.data[index..][..T::LANES]);
    }

    /// The panel that holds a column.
    #[inline(always)]
    pub(super) fn panel_of(&self, column: usize) -> &[T] {
        &self.data[column / T::LANES * self.panel_size()..][..self.panel_size()]
    }

    /// Has `write(columns, packs)` fill each panel of some `columns` of an upper triangular matrix,
    /// down to the row of its last diagonal entry.
    pub(super) fn write_upper(
        &mut self,
        cx: &Context,
        columns: Range<usize>,
        write: impl Fn(Range<usize>, &mut [T]) + Sync,
    ) -> Result<()> {
        debug_assert!(columns.start.is_multiple_of(T::LANES));
        let size = self.panel_size();
        let panels = columns.start / T::LANES * size..columns.end.div_ceil(T::LANES) * size;
        let cost = Cost::stream::<T>(2 * T::LANES * columns.end);
        cx.for_each(Rows::new(&mut self.data[panels], size), cost, |first, run, _| {
            let mut left = columns.start + first * T::LANES;
            for panel in run.data.chunks_mut(size) {
                let right = columns.end.min(left + T::LANES);
                write(left..right, &mut panel[..right * T::LANES]);
                left = right;
            }
            Ok(())
        })
    }

    /// Sets some `columns` to the same `rows` of a lower triangular matrix.
    pub fn set_transposed(
        &mut self,
        cx: &Context,
        columns: Range<usize>,
        rows: &[T],
    ) -> Result<()> {
        let (dim, first) = (self.dim, columns.start);
        self.write_upper(cx, columns, |columns, packs| {
            let starts = evenly_spaced((columns.start - first) * dim, dim);
            gather_lanes(rows, &starts[..columns.len()], packs);
        })
    }

    /// Writes selfᵀ · self, exactly symmetric, for a triangular matrix.
    pub fn gram(&self, cx: &Context, triangle: Triangle, out: &mut [T]) -> Result<()> {
        let (dim, out) = (self.dim, &mut out[..self.dim * self.dim]);
        if dim <= STRIP {
            self.gram_strip(cx, triangle, 0, out);
        } else {
            // No strip takes longer than this, so none is left waiting behind others in a run.
            let cost = Cost::multiply_adds::<T>(STRIP * dim * dim / 2);
            cx.for_each(Rows::new(out, STRIP * dim), cost, |first, run, cx| {
                for (strip, out) in (first..).zip(run.data.chunks_mut(STRIP * dim)) {
                    self.gram_strip(cx, triangle, strip * STRIP, out);
                }
                Ok(())
            })?;
        }
        mirror(cx, dim, 0, out)
    }

    /// Writes the rows from `first` on, as far as the panel of their diagonal.
    fn gram_strip(&self, cx: &Context, triangle: Triangle, first: usize, out: &mut [T]) {
        // Packs overrun the ends of rows, so the right-hand panels go first and the rows in order.
        vectorized!(|simd| {
            let (dim, end) = (self.dim, self.dim.min(first + STRIP));
            let panels = end.div_ceil(T::LANES);
            for left in cx.rows(panels).map(|done| (panels - 1 - done) * T::LANES) {
                for group in groups(first.max(left)..end) {
                    let terms = match triangle {
                        Triangle::Upper => 0..group.end.min(left + T::LANES),
                        Triangle::Lower => group.start..dim,
                    };
                    let own = columns(self.panel_of(group.start), group.start);
                    let sums = products(simd, group.len(), terms, own, self.panel_of(left));
                    store_group(
                        sums,
                        group.len(),
                        dim,
                        &mut out[(group.start - first) * dim + left..],
                    );
                }
            }
        });
    }
}

/// The group of columns from `left` on, in the panel that holds them, as a microkernel's rows.
#[inline(always)]
pub(super) fn columns<T: Float>(panel: &[T], left: usize) -> impl Fn(usize, usize) -> T {
    let (groups, _) = panel[left % T::LANES..].as_chunks::<GROUP>();
    move |i, k| groups[k * (T::LANES / GROUP)][i]
}

/// Copies what lies below the diagonal to its place above it, in the square that some `rows` make
/// with the same columns, from number `first` on. The squares of one pack are symmetric already.
fn mirror<T: Float>(cx: &Context, dim: usize, first: usize, rows: &mut [T]) -> Result<()> {
    /// The largest square that is copied without being cut in four.
    const SMALL: usize = 128;
    let height = rows.len() / dim;
    if height <= SMALL {
        for top in (T::LANES..height).step_by(T::LANES) {
            let (upper, lower) = rows.split_at_mut(top * dim);
            let width = T::LANES.min(height - top);
            transpose(dim, [top, width], &lower[first..], &mut upper[first + top..]);
        }
        return Ok(());
    }
    let half = height.div_ceil(2).next_multiple_of(STRIP);
    let (upper, lower) = rows.split_at_mut(half * dim);
    let cost = Cost::stream::<T>(2 * half);
    cx.for_each(Rows::new(upper, STRIP * dim), cost * STRIP, |done, run, _| {
        for (strip, out) in (done..).zip(run.data.chunks_exact_mut(STRIP * dim)) {
            let source = &lower[first + strip * STRIP..];
            transpose(dim, [STRIP, height - half], source, &mut out[first + half..]);
        }
        Ok(())
    })?;
    cx.for_each(Rows::new(rows, half * dim), cost * (half / 2), |done, run, cx| {
        let mut halves = (done..).zip(run.data.chunks_mut(half * dim));
        halves.try_for_each(|(i, rows)| mirror(cx, dim, first + i * half, rows))
    })
}

/// outᵢⱼ = sourceⱼᵢ for `height` rows i and `width` columns j, where all rows are `stride` apart.
fn transpose<T: Float>(stride: usize, [height, width]: [usize; 2], source: &[T], out: &mut [T]) {
    debug_assert!(height.is_multiple_of(T::QUARTER));
    let whole = width - width % T::LANES;
    vectorized!(|simd| for left in (0..whole).step_by(T::LANES) {
        let mut rows = [source; 16];
        for (lane, row) in rows[..T::LANES].iter_mut().enumerate() {
            *row = &source[(left + lane) * stride..][..height];
        }
        for top in (0..height).step_by(T::QUARTER) {
            let columns = Pack::columns(simd, |lane| &rows[lane][top..]);
            for (i, column) in columns[..T::QUARTER].iter().enumerate() {
                column.store(&mut out[(top + i) * stride + left..][..T::LANES]);
            }
        }
    });
    for j in whole..width {
        let entries = source[j * stride..][..height].iter();
        out[j..].iter_mut().step_by(stride).zip(entries).for_each(|(out, &entry)| *out = entry);
    }
}
