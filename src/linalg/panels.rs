//! A square matrix that is stored as *panels*: first the columns that one pack spans, from the top
//! row to the bottom one, and then the next such columns. A microkernel then reads memory in order.

use std::ops::Range;

use super::microkernel::GROUP;
use crate::batch::{Context, Cost, Rows, Workspace};
use crate::error::Result;
use crate::math::lanes::{evenly_spaced, gather_lanes};
use crate::math::{Float, Pack, Simd};

/// The rows that are finished together, so that each panel is fetched once for them all.
pub(super) const STRIP: usize = 32;

/// A square workspace, stored as panels.
pub struct PanelMatrix<T> {
    dim: usize,
    pub(super) data: Workspace<T>,
}

impl<T: Float> PanelMatrix<T> {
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
}

/// Entry (k, `first` + i) of a matrix, from the panel that holds that column. A microkernel that is
/// given this as its entry (i, k) multiplies by the transpose.
#[inline(always)]
pub(super) fn columns<T: Float>(panel: &[T], first: usize) -> impl Fn(usize, usize) -> T {
    let (groups, _) = panel[first % T::LANES..].as_chunks::<GROUP>();
    move |i, k| groups[k * (T::LANES / GROUP)][i]
}
