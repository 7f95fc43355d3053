//! The inner products of all pairs of two operands' vectors, as matrix products.
//!
//! ```text
//! for each band of the left operand's vectors       threads share these
//!     for each WIDTH vectors of the right one
//!         halve the entries until a chunk is left   adding by halves bounds the rounding
//!         write both operands' chunks, and multiply them
//! ```
//!
//! So the operands are never whole in memory. Each is a function that writes a *chunk* of some of
//! its vectors, with a *mark* on some entries. Two vectors *clash* if both mark the same one.

use std::ops::Range;

use crate::batch::{Context, Cost, Rows, Workspace, count};
use crate::error::Result;
use crate::linalg::{Matrix, multiply};
use crate::math::{Float, Mask, Pack, Simd, lanewise, vectorized};

/// The entries in a chunk.
const CHUNK: usize = u128::BITS as usize;
/// The most vectors of the left operand and of the right one that are multiplied at once.
const BAND: usize = 192;
const WIDTH: usize = 256;

/// Writes a chunk of an operand.
pub type Operand<'a, T> = dyn Fn(Chunk<T>) + Sync + 'a;
/// Turns consecutive products, from the given element of the result on, into results.
pub type Finish<'a, T> = dyn Fn(usize, &mut [T], &Context) -> Result<()> + Sync + 'a;

/// Room for the same `entries` of some `vectors`, which are numbered in the operand's C order.
pub struct Chunk<'a, T> {
    pub vectors: Range<usize>,
    entries: Range<usize>,
    /// How far apart the vectors are in `out`.
    stride: usize,
    out: &'a mut [T],
    marks: &'a mut [u128],
}

impl<T: Float> Chunk<'_, T> {
    /// Writes what `convert` makes of one vector's numbers: its entries, and which to mark.
    /// `data` starts with those numbers, and `padding` is a masked one.
    #[inline(always)]
    pub fn write<S: Simd>(
        &mut self,
        simd: S,
        vector: usize,
        data: &[T],
        padding: f64,
        convert: impl Fn(Pack<T, S>) -> (Pack<T, S>, Mask<T, S>),
    ) {
        let i = vector - self.vectors.start;
        let (data, length) = (&data[self.entries.start..], self.entries.len());
        let out = &mut self.out[i * self.stride..][..self.stride];
        let mut marks = 0;
        for at in (0..length).step_by(T::LANES) {
            let mut x = Pack::load(simd, &data[at..]);
            if length - at < T::LANES {
                x = x.pad_from(length - at, T::of(padding));
            }
            let (entries, marked) = convert(x);
            entries.store(&mut out[at..][..T::LANES]);
            marks |= u128::from(marked.bits()) << at;
        }
        self.marks[i] = marks;
    }
}

/// A result that is a batch of matrices, with a row for each vector of one operand and a column for
/// each of the other's.
pub struct Pairs {
    rows: usize,
    columns: usize,
    /// Of each vector.
    length: usize,
    /// Whether the first operand has the rows.
    first_is_left: bool,
}

impl Pairs {
    /// If the vectors of two operands of these stored shapes broadcast to `shape` in that way, and
    /// are enough for a product to pay.
    pub fn find(first: &[usize], second: &[usize], shape: &[usize], length: usize) -> Option<Self> {
        if count(shape).saturating_mul(length) < 1 << 13 {
            return None;
        }
        let mut axes: Vec<(usize, bool, bool)> = Vec::new();
        for (from_end, &axis) in shape.iter().rev().enumerate().filter(|&(_, &axis)| axis > 1) {
            let varies = |own: &[usize]| own.iter().rev().nth(from_end).is_some_and(|&own| own > 1);
            axes.push((axis, varies(first), varies(second)));
        }
        // From the last axis: the right operand's own axes, the left one's, and those of both.
        let first_is_left = !axes.first()?.1;
        let mut axes = axes.into_iter().peekable();
        let [columns, rows, _] =
            [(!first_is_left, first_is_left), (first_is_left, !first_is_left), (true, true)].map(
                |kind| {
                    std::iter::from_fn(|| axes.next_if(|axis| (axis.1, axis.2) == kind))
                        .map(|axis| axis.0)
                        .product()
                },
            );
        let pays = rows >= 6 && columns >= 4 && columns * length >= 32;
        (axes.next().is_none() && pays).then_some(Self { rows, columns, length, first_is_left })
    }

    /// Writes Σ aⱼ bⱼ for each vector a of the `first` operand and b of the `second`, and has
    /// `finish` work on them while they are in cache. The product of two that clash is −∞, or NaN.
    pub fn multiply<T: Float>(
        &self,
        cx: &Context,
        first: &Operand<T>,
        second: &Operand<T>,
        out: &mut [T],
        finish: &Finish<T>,
    ) -> Result<()> {
        let Self { rows, columns, length, first_is_left } = *self;
        let operands = if first_is_left { [first, second] } else { [second, first] };
        let band = (rows / 2).clamp(BAND / 4, BAND).next_multiple_of(6).min(rows);
        let cost = (Cost::multiply_adds::<T>(length) + Cost::elementary::<T>(1)) * (band * columns);
        cx.for_each(Rows::new(out, band * columns), cost, |first, Rows { mut data, .. }, cx| {
            let mut multiplier =
                Multiplier { operands, chunks: Default::default(), marks: Default::default() };
            let levels = 1 + length.div_ceil(CHUNK).ilog2() as usize;
            let mut sums = Workspace::new(levels * band * WIDTH.min(columns))?;
            let mut top = first * band;
            while !data.is_empty() {
                // A band stays within one matrix.
                let height = band.min(rows - top % rows).min(data.len() / columns);
                let out = data.split_off_mut(..height * columns).expect("the rows are whole");
                for left in (0..columns).step_by(WIDTH) {
                    let (width, start) = (WIDTH.min(columns - left), top / rows * columns + left);
                    let vectors = [top..top + height, start..start + width];
                    multiplier.multiply(cx, &vectors, 0..length, &mut sums)?;
                    for (row, sums) in out.chunks_mut(columns).zip(sums.chunks(width)) {
                        row[left..][..width].copy_from_slice(sums);
                    }
                }
                finish(top * columns, out, cx)?;
                top += height;
            }
            Ok(())
        })
    }
}

/// The left and the right operand, with one thread's room for a chunk of each.
struct Multiplier<'a, T> {
    operands: [&'a Operand<'a, T>; 2],
    chunks: [Workspace<T>; 2],
    marks: [Vec<u128>; 2],
}

impl<T: Float> Multiplier<'_, T> {
    /// Starts `out` with the products over some `entries` of the left and the right `vectors`, row
    /// by row. It has as much room again for each time that the entries are halved.
    fn multiply(
        &mut self,
        cx: &Context,
        vectors: &[Range<usize>; 2],
        entries: Range<usize>,
        out: &mut [T],
    ) -> Result<()> {
        let (height, width, terms) = (vectors[0].len(), vectors[1].len(), entries.len());
        if terms > CHUNK {
            let middle = entries.start + terms.div_ceil(2 * CHUNK) * CHUNK;
            self.multiply(cx, vectors, entries.start..middle, out)?;
            let (sums, more) = out.split_at_mut(height * width);
            self.multiply(cx, vectors, middle..entries.end, more)?;
            lanewise!(sums, |sums, more| sums + more);
            return Ok(());
        }
        let stride = terms.next_multiple_of(T::LANES);
        for (side, vectors) in vectors.iter().cloned().enumerate() {
            let (out, marks) = (&mut self.chunks[side], &mut self.marks[side]);
            out.grow(vectors.len() * stride);
            marks.resize(vectors.len(), 0);
            self.operands[side](Chunk { vectors, entries: entries.clone(), stride, out, marks });
        }
        let a = Matrix::strided(&self.chunks[0], [height, terms], [stride, 1]);
        let b = Matrix::strided(&self.chunks[1], [terms, width], [1, stride]);
        multiply(cx, a, b, out)?;
        let [left, right] = &self.marks;
        let any = right.iter().fold(0, |any, right| any | right);
        for (left, sums) in left.iter().zip(out.chunks_mut(width)).filter(|it| it.0 & any != 0) {
            for (sum, right) in sums.iter_mut().zip(right) {
                *sum = if left & right == 0 { *sum } else { T::of(f64::NEG_INFINITY) };
            }
        }
        cx.check()
    }
}

/// Calls `redo(first, run)` on each run of NaNs in some results, which start at element `first`.
pub fn redo_nans<T: Float>(
    first: usize,
    out: &mut [T],
    redo: impl Fn(usize, &mut [T]) -> Result<()>,
) -> Result<()> {
    let is_nan = |x: &T| x.partial_cmp(x).is_none();
    if !vectorized!(|_simd| out.iter().fold(false, |any, x| any | is_nan(x))) {
        return Ok(());
    }
    let mut position = first;
    for run in out.chunk_by_mut(|a, b| is_nan(a) == is_nan(b)) {
        if is_nan(&run[0]) {
            redo(position, run)?;
        }
        position += run.len();
    }
    Ok(())
}
