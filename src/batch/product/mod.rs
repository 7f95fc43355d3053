//! The inner products of all pairs of two operands' vectors, as a blocked matrix product.
//!
//! The operands are never whole in memory. Each is a function that writes a *chunk* of some of its
//! vectors, with their *supports*: a bit for each entry that is not masked. The right operand is
//! laid out once, a few megabytes at a time, in *panels* that have a vector in each lane. Threads
//! then share the left operand's vectors. Each product is one sum, in one order.

mod panels;

use std::ops::Range;

use self::panels::{Panels, Product};
use super::{Context, Cost, Rows, count};
use crate::error::Result;
use crate::math::{Float, Mask, Pack, Simd, vectorized};

/// The entries in a chunk. Their products are added in one chain, which bounds its rounding.
const CHUNK: usize = u128::BITS as usize;
/// The left vectors that meet a panel at once: as many as there are registers for.
const STRIP: usize = 6;
/// The left vectors that meet a panel while it is in the first cache.
const BAND: usize = 8 * STRIP;
/// The most entries, vectors and bytes of the right operand that are laid out at once.
const DEPTH: usize = 32 * CHUNK;
const WIDTH: usize = 1024;
const PANEL_BYTES: usize = 8 << 20;

/// Writes a chunk of an operand.
pub type Operand<'a, T> = dyn Fn(Chunk<T>) + Sync + 'a;
/// Turns consecutive products, from the given element of the result on, into results.
pub type Finish<'a, T> = dyn Fn(usize, &mut [T], &Context) -> Result<()> + Sync + 'a;

/// Room for the same `entries` of some `vectors`, which are numbered in the operand's C order.
pub struct Chunk<'a, T> {
    pub vectors: Range<usize>,
    entries: Range<usize>,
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
        let out = &mut self.out[i * CHUNK..][..CHUNK];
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
        let pays = rows >= STRIP && columns >= 4 && columns * length >= 32;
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
        // Each matrix in progress has its own panels, so large ones take turns.
        let is_small = self.columns * self.length * size_of::<T>() <= PANEL_BYTES / 32;
        let item = if is_small { size } else { out.len() };
        cx.for_each(Rows::new(out, item), self.cost::<T>(item, self.length), |first, run, cx| {
            let mut panels = Panels::new(self)?;
            for (matrix, out) in (first..).zip(run.data.chunks_mut(size)) {
                for columns in pieces(0..self.columns, panels.width) {
                    for entries in pieces(0..self.length, DEPTH) {
                        panels.lay_out(cx, &product, matrix, columns.clone(), entries)?;
                        product.add_panels(cx, &panels, matrix, out)?;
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

#[cfg(test)]
mod tests {
    use super::*;
    use crate::batch::current_pool;

    /// Small whole numbers, whose products add up exactly. A 0 is masked.
    fn write(data: &[f32], length: usize, mut chunk: Chunk<f32>) {
        vectorized!(|simd| for vector in chunk.vectors.clone() {
            chunk.write(
                simd,
                vector,
                &data[vector * length..],
                0.0,
                #[inline(always)]
                |x| (x, x.ne(0.0)),
            );
        });
    }

    #[test]
    fn products_agree_with_a_plain_loop_whatever_the_result_held() {
        for (m, n, k) in [(50, 19, 37), (7, WIDTH + 3, 9), (6, 6, DEPTH + CHUNK + 1)] {
            let numbers = |count: usize, period: usize| -> Vec<f32> {
                (1..=count * k)
                    .map(|i| if i % period == 0 { 0.0 } else { (i % 7 + 1) as f32 })
                    .collect()
            };
            let (a, b) = (numbers(m, 5), numbers(n, 3 * k + 1));
            let plain = |i: usize, j: usize| -> f32 {
                let term = |(&a, &b): (&f32, &f32)| {
                    if a != 0.0 && b == 0.0 { f32::NEG_INFINITY } else { a * b }
                };
                a[i * k..][..k].iter().zip(&b[j * k..]).map(term).sum()
            };
            for (first, second, shape) in [([m, 1], [1, n], [m, n]), ([1, m], [n, 1], [n, m])] {
                let pairs = Pairs {
                    rows: shape[0],
                    columns: shape[1],
                    length: k,
                    first_is_left: first[1] == 1,
                };
                let mut out = vec![f32::NAN; m * n];
                Context::enter(current_pool, |cx| {
                    pairs.multiply(
                        cx,
                        &|it| write(&a, k, it),
                        &|it| write(&b, k, it),
                        &mut out,
                        &|_, _, _| Ok(()),
                    )
                })
                .unwrap();
                let [mut is, mut js] =
                    [first, second].map(|own| crate::batch::Layout::dense(&own).index(&shape, 0));
                out.into_iter()
                    .for_each(|product| assert_eq!(product, plain(is.step(), js.step())));
            }
        }
    }
}
