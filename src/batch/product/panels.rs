//! Laying the right operand out in panels, and multiplying the left one by them.

use std::ops::Range;

use super::{BAND, CHUNK, Chunk, DEPTH, Finish, Operand, PANEL_BYTES, Pairs, STRIP, WIDTH, pieces};
use crate::batch::{Context, Cost, Rows, Workspace};
use crate::error::Result;
use crate::math::{Float, Pack, vectorized};

/// One call of [`Pairs::multiply`].
pub(super) struct Product<'a, T> {
    pub pairs: &'a Pairs,
    pub left: &'a Operand<'a, T>,
    pub right: &'a Operand<'a, T>,
    pub finish: &'a Finish<'a, T>,
}

/// Some `entries` of some `columns` of one matrix: for each chunk in turn, a row of panels.
pub(super) struct Panels<T> {
    columns: Range<usize>,
    entries: Range<usize>,
    /// The most columns.
    pub width: usize,
    /// The packs in each panel.
    height: usize,
    data: Workspace<T>,
    /// For each chunk and column, the entries that clash with the same ones in a left vector.
    marks: Vec<u128>,
}

impl<T: Float> Panels<T> {
    pub(super) fn new(pairs: &Pairs) -> Result<Self> {
        let height = pairs.length.min(CHUNK).next_multiple_of(T::QUARTER);
        let chunks = pairs.length.min(DEPTH).div_ceil(CHUNK);
        let width = (PANEL_BYTES / size_of::<T>() / (chunks * height)).min(WIDTH);
        let width = width.min(pairs.columns).next_multiple_of(T::LANES);
        let data = Workspace::new(chunks * height * width)?;
        Ok(Self {
            columns: 0..0,
            entries: 0..0,
            width,
            height,
            data,
            marks: vec![0; chunks * width],
        })
    }

    /// The columns, with those that fill the last panel.
    fn lanes(&self) -> usize {
        self.columns.len().next_multiple_of(T::LANES)
    }

    pub(super) fn lay_out(
        &mut self,
        cx: &Context,
        product: &Product<T>,
        matrix: usize,
        columns: Range<usize>,
        entries: Range<usize>,
    ) -> Result<()> {
        (self.columns, self.entries) = (columns.clone(), entries.clone());
        let (across, size) = (self.lanes() / T::LANES, self.height * T::LANES);
        let panels = across * entries.len().div_ceil(CHUNK);
        let items = (
            Rows::new(&mut self.data[..panels * size], size),
            Rows::new(&mut self.marks[..panels * T::LANES], T::LANES),
        );
        let first_vector = matrix * product.pairs.columns + columns.start;
        cx.for_each(items, Cost::elementary::<T>(size), |first, (panels, marks), _| {
            let mut vectors = Workspace::new(T::LANES * CHUNK)?;
            for (number, (panel, marks)) in
                (first..).zip(panels.data.chunks_mut(size).zip(marks.data.chunks_mut(T::LANES)))
            {
                let (start, column) =
                    (entries.start + number / across * CHUNK, number % across * T::LANES);
                (product.right)(Chunk {
                    vectors: first_vector + column
                        ..first_vector + columns.len().min(column + T::LANES),
                    entries: start..entries.end.min(start + CHUNK),
                    out: &mut vectors,
                    supports: marks,
                });
                transpose(&vectors, panel);
                if product.pairs.first_is_left {
                    marks.iter_mut().for_each(|marks| *marks = !*marks);
                }
            }
            Ok(())
        })
    }
}

impl<T: Float> Product<'_, T> {
    /// Adds what the `panels` contribute to their columns of one matrix.
    pub(super) fn add_panels(
        &self,
        cx: &Context,
        panels: &Panels<T>,
        matrix: usize,
        out: &mut [T],
    ) -> Result<()> {
        let Pairs { rows, columns, .. } = *self.pairs;
        let lanes = panels.lanes();
        let cost = self.pairs.cost::<T>(2 * STRIP * lanes, panels.entries.len());
        cx.for_each(Rows::new(out, 2 * STRIP * columns), cost, |first, run, cx| {
            let height = (run.data.len() / columns).min(BAND).next_multiple_of(STRIP);
            let mut vectors = Workspace::new(height * CHUNK)?;
            let mut sums = Workspace::new(height * lanes)?;
            let first_row = matrix * rows + first * 2 * STRIP;
            for (row, out) in (first_row..).step_by(BAND).zip(run.data.chunks_mut(BAND * columns)) {
                self.multiply_band(row..row + out.len() / columns, panels, &mut vectors, &mut sums);
                self.store_band(cx, row * columns, panels, &sums, out)?;
            }
            Ok(())
        })
    }

    /// Writes the `sums` of a `band` of left vectors with the panels, using room for their chunks.
    fn multiply_band(
        &self,
        band: Range<usize>,
        panels: &Panels<T>,
        vectors: &mut [T],
        sums: &mut [T],
    ) {
        let lanes = panels.lanes();
        let strips = band.len().next_multiple_of(STRIP);
        let mut marks = [0; BAND];
        let marks = &mut marks[..band.len()];
        for (chunk, entries) in pieces(panels.entries.clone(), CHUNK).enumerate() {
            let length = entries.len();
            (self.left)(Chunk { vectors: band.clone(), entries, out: vectors, supports: marks });
            if !self.pairs.first_is_left {
                marks.iter_mut().for_each(|marks| *marks = !*marks);
            }
            let row_of_panels =
                &panels.data[chunk * panels.height * lanes..][..panels.height * lanes];
            multiply_chunks(
                &vectors[..strips * CHUNK],
                row_of_panels,
                panels.height,
                length,
                chunk > 0,
                sums,
            );
            mark_clashes(
                marks,
                &panels.marks[chunk * lanes..][..panels.columns.len()],
                lanes,
                sums,
            );
        }
    }

    /// Moves those sums to rows of the result, which start at element `first`.
    fn store_band(
        &self,
        cx: &Context,
        first: usize,
        panels: &Panels<T>,
        sums: &[T],
        out: &mut [T],
    ) -> Result<()> {
        let Pairs { columns, length, .. } = *self.pairs;
        for (row, sums) in out.chunks_mut(columns).zip(sums.chunks(panels.lanes())) {
            let row = &mut row[panels.columns.clone()];
            if panels.entries.start == 0 {
                row.copy_from_slice(&sums[..row.len()]);
            } else {
                row.iter_mut().zip(sums).for_each(|(out, &sum)| *out += sum);
            }
        }
        if panels.entries.end < length {
            return Ok(());
        } else if panels.columns.len() == columns {
            return (self.finish)(first, out, cx);
        }
        let mut rows = (first..).step_by(columns).zip(out.chunks_mut(columns));
        rows.try_for_each(|(first, row)| {
            (self.finish)(first + panels.columns.start, &mut row[panels.columns.clone()], cx)
        })
    }
}

/// From a chunk for each lane to a pack for each entry.
fn transpose<T: Float>(vectors: &[T], panel: &mut [T]) {
    let vectors = &vectors[..T::LANES * CHUNK];
    vectorized!(|simd| for (at, out) in
        (0..CHUNK).step_by(T::QUARTER).zip(panel.chunks_exact_mut(T::QUARTER * T::LANES))
    {
        let columns = Pack::columns(simd, |lane| &vectors[lane * CHUNK + at..]);
        for (column, out) in columns.into_iter().zip(out.chunks_exact_mut(T::LANES)) {
            column.store(out);
        }
    });
}

/// Σ aⱼ bⱼ over `length` entries, for each of the left `vectors` and each lane of the `panels`.
/// That is added to the `sums`, a row for each left vector, or else replaces them.
fn multiply_chunks<T: Float>(
    vectors: &[T],
    panels: &[T],
    height: usize,
    length: usize,
    add: bool,
    sums: &mut [T],
) {
    debug_assert!(length <= height && vectors.len().is_multiple_of(STRIP * CHUNK));
    let lanes = panels.len() / height;
    vectorized!(|simd| for (column, panel) in
        (0..).step_by(T::LANES).zip(panels.chunks_exact(height * T::LANES))
    {
        for (row, strip) in (0..).step_by(STRIP).zip(vectors.chunks_exact(STRIP * CHUNK)) {
            let mut products = [Pack::zero(simd); STRIP];
            for (j, b) in (0..length.min(CHUNK)).zip(panel.chunks_exact(T::LANES)) {
                let b = Pack::load(simd, b);
                for (i, product) in products.iter_mut().enumerate() {
                    *product = b.mul_add(Pack::splat(simd, strip[i * CHUNK + j]), *product);
                }
            }
            for (i, product) in products.into_iter().enumerate() {
                let sum = &mut sums[(row + i) * lanes + column..][..T::LANES];
                if add { product + Pack::load(simd, sum) } else { product }.store(sum);
            }
        }
    });
}

/// Makes the sum −∞ for each pair of vectors that mark the same entry.
fn mark_clashes<T: Float>(left: &[u128], right: &[u128], lanes: usize, sums: &mut [T]) {
    let any = right.iter().fold(0, |any, marks| any | marks);
    for (left, sums) in left.iter().zip(sums.chunks_mut(lanes)).filter(|&(left, _)| left & any != 0)
    {
        for (sum, right) in sums.iter_mut().zip(right) {
            *sum = if left & right == 0 { *sum } else { T::of(f64::NEG_INFINITY) };
        }
    }
}
