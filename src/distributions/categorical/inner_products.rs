//! The inner products of all pairs of two operands' vectors, as matrix products.
//!
//! The operands are never whole in memory. Each is a function that writes a *chunk* of some of its
//! vectors, with their *supports*: a bit for each entry that is not masked. A few megabytes of the
//! right operand are written at a time, and threads then share the left operand's vectors.
//!
//! A long sum is added in three levels, which bounds its rounding: the terms of a chunk, the chunks
//! of a block, and the blocks.

use std::ops::Range;

use crate::batch::{Context, Cost, Rows, Workspace, count};
use crate::error::Result;
use crate::linalg::{Matrix, multiply};
use crate::math::{Float, Mask, Pack, Simd, lanewise, vectorized};

/// The entries in a chunk.
const CHUNK: usize = u128::BITS as usize;
/// The most entries and vectors in a block of the right operand.
const DEPTH: usize = 32 * CHUNK;
const WIDTH: usize = 256;
/// The vectors of the right operand that a thread writes at once, and the most of the left one.
const GROUP: usize = 16;
const BAND: usize = 192;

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
    supports: &'a mut [u128],
}

impl<T: Float> Chunk<'_, T> {
    /// Writes what `convert` makes of one vector's numbers: its entries, and which are not masked.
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
        let mut support = 0;
        for at in (0..length).step_by(T::LANES) {
            let mut x = Pack::load(simd, &data[at..]);
            if length - at < T::LANES {
                x = x.pad_from(length - at, T::of(padding));
            }
            let (entries, unmasked) = convert(x);
            entries.store(&mut out[at..][..T::LANES]);
            support |= u128::from(unmasked.bits()) << at;
        }
        self.supports[i] = support;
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
        // A longer sum would lose digits in `f32`.
        if count(shape).saturating_mul(length) < 1 << 13 || length > 256 * DEPTH {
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
    /// `finish` work on them while they are in cache. The product is −∞, or else NaN, if b masks an
    /// entry that a does not.
    pub fn multiply<T: Float>(
        &self,
        cx: &Context,
        first: &Operand<T>,
        second: &Operand<T>,
        out: &mut [T],
        finish: &Finish<T>,
    ) -> Result<()> {
        let (left, right) = if self.first_is_left { (first, second) } else { (second, first) };
        let product = Product { pairs: self, left, right, finish };
        let size = self.rows * self.columns;
        // Each matrix in progress has its own block, so large ones take turns.
        let is_small = self.columns * self.length * size_of::<T>() <= 256 << 10;
        let item = if is_small { size } else { out.len() };
        cx.for_each(Rows::new(out, item), self.cost::<T>(item, self.length), |first, run, cx| {
            let mut block = Block::default();
            for (matrix, out) in (first..).zip(run.data.chunks_mut(size)) {
                for columns in pieces(0..self.columns, WIDTH) {
                    for entries in pieces(0..self.length, DEPTH) {
                        product.write_block(cx, matrix, [columns.clone(), entries], &mut block)?;
                        product.add_block(cx, matrix, &block, out)?;
                    }
                }
            }
            Ok(())
        })
    }

    fn cost<T>(&self, products: usize, length: usize) -> Cost {
        (Cost::multiply_adds::<T>(length) + Cost::elementary::<T>(1)) * products
    }
}

/// Some `entries` of the right vectors that belong to some `columns` of one matrix.
#[derive(Default)]
struct Block<T> {
    columns: Range<usize>,
    entries: Range<usize>,
    /// For each chunk in turn, and each column: its entries, and its support.
    data: Workspace<T>,
    supports: Vec<u128>,
}

/// One call of [`Pairs::multiply`].
struct Product<'a, T> {
    pairs: &'a Pairs,
    left: &'a Operand<'a, T>,
    right: &'a Operand<'a, T>,
    finish: &'a Finish<'a, T>,
}

impl<T: Float> Product<'_, T> {
    fn write_block(
        &self,
        cx: &Context,
        matrix: usize,
        [columns, entries]: [Range<usize>; 2],
        block: &mut Block<T>,
    ) -> Result<()> {
        let (width, first_vector) =
            (columns.len().next_multiple_of(GROUP), matrix * self.pairs.columns);
        let (count, stride) = (width * entries.len().div_ceil(CHUNK), stride::<T>(entries.len()));
        (block.columns, block.entries) = (columns.clone(), entries.clone());
        block.data.grow(count * stride);
        block.supports.resize(count, 0);
        let groups = (
            Rows::new(&mut block.data[..count * stride], GROUP * stride),
            Rows::new(&mut block.supports, GROUP),
        );
        cx.for_each(groups, Cost::elementary::<T>(GROUP * stride), |first, (data, supports), _| {
            let groups = data.data.chunks_mut(GROUP * stride).zip(supports.data.chunks_mut(GROUP));
            for (at, (out, supports)) in (first * GROUP..).step_by(GROUP).zip(groups) {
                let (start, column) =
                    (entries.start + at / width * CHUNK, columns.start + at % width);
                let vectors = first_vector + column..first_vector + columns.end.min(column + GROUP);
                (self.right)(Chunk {
                    vectors,
                    entries: start..entries.end.min(start + CHUNK),
                    stride,
                    out,
                    supports,
                });
            }
            Ok(())
        })
    }

    /// Adds what a `block` contributes to its columns of one matrix.
    fn add_block(
        &self,
        cx: &Context,
        matrix: usize,
        block: &Block<T>,
        out: &mut [T],
    ) -> Result<()> {
        let Pairs { rows, columns, length, .. } = *self.pairs;
        let width = block.columns.len();
        let band = (rows / 2).clamp(BAND / 8, BAND).next_multiple_of(6).min(rows);
        let cost = self.pairs.cost::<T>(band * width, block.entries.len());
        cx.for_each(Rows::new(out, band * columns), cost, |first, run, cx| {
            let mut room = Workspace::new(band * (stride::<T>(length) + 2 * width))?;
            let tops = (matrix * rows + first * band..).step_by(band);
            for (top, out) in tops.zip(run.data.chunks_mut(band * columns)) {
                let sums =
                    self.multiply_band(cx, top..top + out.len() / columns, block, &mut room)?;
                for (row, sums) in out.chunks_mut(columns).zip(sums.chunks(width)) {
                    let row = &mut row[block.columns.clone()];
                    match block.entries.start {
                        0 => row.copy_from_slice(sums),
                        _ => row.iter_mut().zip(sums).for_each(|(out, &sum)| *out += sum),
                    }
                }
                if block.entries.end == length && block.columns.end == columns {
                    (self.finish)(top * columns, out, cx)?;
                }
            }
            Ok(())
        })
    }

    /// The products of a `band` of left vectors with a `block`, row by row.
    fn multiply_band<'r>(
        &self,
        cx: &Context,
        band: Range<usize>,
        block: &Block<T>,
        room: &'r mut [T],
    ) -> Result<&'r [T]> {
        let (height, width, stride) =
            (band.len(), block.columns.len(), stride::<T>(block.entries.len()));
        let (left, room) = room.split_at_mut(height * stride);
        let (sums, products) = room[..2 * height * width].split_at_mut(height * width);
        let supports = &mut [0; BAND][..height];
        for (chunk, entries) in pieces(block.entries.clone(), CHUNK).enumerate() {
            let (terms, first) = (entries.len(), chunk * width.next_multiple_of(GROUP));
            (self.left)(Chunk { vectors: band.clone(), entries, stride, out: left, supports });
            let a = Matrix::strided(left, [height, terms], [stride, 1]);
            let b = Matrix::strided(&block.data[first * stride..], [terms, width], [1, stride]);
            multiply(cx, a, b, if chunk == 0 { sums } else { products })?;
            if chunk > 0 {
                lanewise!(sums, |sums, products| sums + products);
            }
            self.mark_clashes(supports, &block.supports[first..][..width], sums);
        }
        Ok(sums)
    }

    /// Makes the sum −∞ for each pair whose first vector has an entry that its second masks.
    fn mark_clashes(&self, left: &[u128], right: &[u128], sums: &mut [T]) {
        let (flip_left, flip_right) = if self.pairs.first_is_left { (0, !0) } else { (!0, 0) };
        let any = right.iter().fold(0, |any, right| any | right ^ flip_right);
        for (left, sums) in
            left.iter().map(|left| left ^ flip_left).zip(sums.chunks_mut(right.len()))
        {
            if left & any != 0 {
                for (sum, right) in sums.iter_mut().zip(right) {
                    *sum = if left & (right ^ flip_right) == 0 {
                        *sum
                    } else {
                        T::of(f64::NEG_INFINITY)
                    };
                }
            }
        }
    }
}

/// The room for a chunk of a vector with this many entries.
fn stride<T: Float>(entries: usize) -> usize {
    entries.min(CHUNK).next_multiple_of(T::LANES)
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

fn pieces(whole: Range<usize>, length: usize) -> impl Iterator<Item = Range<usize>> {
    whole.clone().step_by(length).map(move |start| start..whole.end.min(start + length))
}
