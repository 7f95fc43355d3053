//! The matrix product C = A B, for any shapes and strides.
//!
//! ```text
//! for each band of C's rows                         threads share these
//!     for each range of DEPTH terms k               the band's block of A stays in the second cache
//!         for each few packs of C's columns         their block of B stays in the first
//!             for each strip of the band's rows     this tile of C stays in registers
//!                 for each k:  Cᵢⱼ += Aᵢₖ Bₖⱼ
//! ```
//!
//! So each entry is one chain of multiply-adds in order of k, whatever the blocks, the threads and
//! the processor. Blocks are read in place where that is quick, and otherwise copied first.

use std::ops::Range;

use fearless_simd::prelude::*;

use super::{Matrix, mirror};
use crate::batch::{Context, Cost, Rows, Workspace};
use crate::error::Result;
use crate::math::{Float, Pack, vectorized};

/// The terms that are added to a tile before it goes back to memory.
const DEPTH: usize = 256;
/// The rows of a tile.
const STRIP: usize = 6;

/// Writes A B to `out`, row by row.
pub fn multiply<T: Float>(cx: &Context, a: Matrix<T>, b: Matrix<T>, out: &mut [T]) -> Result<()> {
    Product { a, b, adds: false, lower_only: false }.write(cx, out)
}

/// Adds A B to `out`. A sum that is made in several calls rounds as it would in one.
pub fn multiply_add<T: Float>(
    cx: &Context,
    a: Matrix<T>,
    b: Matrix<T>,
    out: &mut [T],
) -> Result<()> {
    Product { a, b, adds: true, lower_only: false }.write(cx, out)
}

/// Adds the lower triangle of A B to a square `out`, whose other entries then mean nothing.
pub fn multiply_add_lower<T: Float>(
    cx: &Context,
    a: Matrix<T>,
    b: Matrix<T>,
    out: &mut [T],
) -> Result<()> {
    Product { a, b, adds: true, lower_only: true }.write(cx, out)
}

/// Writes a product A B that is known to be symmetric, such as A Aᵀ. Only its lower triangle is
/// computed, so the result is exactly symmetric.
pub fn multiply_symmetric<T: Float>(
    cx: &Context,
    a: Matrix<T>,
    b: Matrix<T>,
    out: &mut [T],
) -> Result<()> {
    assert_eq!(a.rows, b.columns, "a symmetric product is square");
    Product { a, b, adds: false, lower_only: true }.write(cx, out)?;
    mirror(cx, a.rows, out)
}

struct Product<'a, T> {
    a: Matrix<'a, T>,
    b: Matrix<'a, T>,
    /// Whether the sums start from what C holds, and not from 0.
    adds: bool,
    /// Whether tiles above the diagonal are left out.
    lower_only: bool,
}

impl<T: Float> Product<'_, T> {
    fn write(&self, cx: &Context, out: &mut [T]) -> Result<()> {
        let (rows, terms, columns) = (self.a.rows, self.a.columns, self.b.columns);
        assert_eq!(terms, self.b.rows, "A must have a column for each row of B");
        let out = &mut out[..rows * columns];
        // Each band reads all of B, so bands are as high as leaves several to share out.
        let band = (rows / (8 * STRIP)).clamp(8, 32) * STRIP;
        let cost = Cost::multiply_adds::<T>(band.min(rows) * terms * columns);
        cx.for_each(Rows::new(out, band * columns), cost, |first, run, cx| {
            let mut copies = [Workspace::default(), Workspace::default()];
            for (top, out) in
                (first * band..).step_by(band).zip(run.data.chunks_mut(band * columns))
            {
                let rows = top..rows.min(top + band);
                for start in (0..terms.max(1)).step_by(DEPTH) {
                    if start > 0 {
                        cx.check()?;
                    }
                    self.add_terms(cx, &rows, start..terms.min(start + DEPTH), &mut copies, out);
                }
            }
            Ok(())
        })
    }

    /// Adds some `terms` to the band of C that has these `rows`.
    fn add_terms(
        &self,
        cx: &Context,
        rows: &Range<usize>,
        terms: Range<usize>,
        [a_copy, b_copy]: &mut [Workspace<T>; 2],
        out: &mut [T],
    ) {
        let stride = self.b.columns;
        let from_zero = terms.start == 0 && !self.adds;
        let terms = overlap(&terms, &self.a.nonzero_columns(rows));
        let mut a = self.a.block(rows.clone(), terms.clone());
        if a.column_stride != 1 || terms.is_empty() {
            a = copied(a, a.columns, a_copy);
        }
        let end = if self.lower_only { rows.end } else { stride };
        vectorized!(|simd| {
            // A tile takes 24 of the 32 registers of AVX-512, and 12 of the 16 of AVX2.
            let width = if is_one_register(simd) { 4 * T::LANES } else { T::LANES };
            let blocks = end.div_ceil(width);
            // From the right, since a tile's packs may overrun into the starts of the next rows.
            for left in cx.rows(blocks).map(|done| (blocks - 1 - done) * width) {
                let columns = left..end.min(left + width);
                let b_terms = overlap(&terms, &self.b.transposed().nonzero_columns(&columns));
                if b_terms.is_empty() && !from_zero {
                    continue;
                }
                let b = in_whole_packs(self.b.block(b_terms.clone(), columns), rows.len(), b_copy);
                for top in rows.clone().step_by(STRIP) {
                    let strip = top..rows.end.min(top + STRIP);
                    if self.lower_only && strip.end <= left {
                        continue;
                    }
                    let own = overlap(&b_terms, &self.a.nonzero_columns(&strip));
                    let tile = Tile {
                        a: a.block(within(&strip, rows), within(&own, &terms)),
                        b: b.block(within(&own, &b_terms), 0..b.columns),
                        from_zero,
                        stride,
                    };
                    let out = &mut out[(top - rows.start) * stride + left..];
                    match b.columns.div_ceil(T::LANES) {
                        4 if is_one_register(simd) => tile.add::<_, 4>(simd, out),
                        3 if is_one_register(simd) => tile.add::<_, 3>(simd, out),
                        2 if is_one_register(simd) => tile.add::<_, 2>(simd, out),
                        _ => tile.add::<_, 1>(simd, out),
                    }
                }
            }
        });
    }
}

/// The blocks of A and B that meet in one tile of C, whose rows are `stride` apart.
struct Tile<'a, T> {
    a: Matrix<'a, T>,
    b: Matrix<'a, T>,
    from_zero: bool,
    stride: usize,
}

impl<T: Float> Tile<'_, T> {
    #[inline(always)]
    fn add<S: Simd, const PACKS: usize>(&self, simd: S, out: &mut [T]) {
        let Self { a, b, from_zero, stride } = *self;
        let mut sums = [[Pack::zero(simd); PACKS]; STRIP];
        // A short strip repeats its last row, so that every loop has a constant length.
        let mut rows = [a.data; STRIP];
        for (i, (row, sums)) in rows.iter_mut().zip(&mut sums).enumerate() {
            let i = i.min(a.rows - 1);
            *row = a.row(i);
            for (p, sum) in sums.iter_mut().enumerate().filter(|_| !from_zero) {
                *sum = Pack::load(simd, &out[i * stride + p * T::LANES..]);
            }
        }
        for k in 0..a.columns {
            let packs = &b.data[k * b.row_stride..][..PACKS * T::LANES];
            for (row, sums) in rows.iter().zip(&mut sums) {
                let entry = Pack::splat(simd, row[k]);
                for (p, sum) in sums.iter_mut().enumerate() {
                    *sum = Pack::load(simd, &packs[p * T::LANES..]).mul_add(entry, *sum);
                }
            }
        }
        for (i, sums) in sums.into_iter().enumerate().filter(|&(i, _)| i < a.rows) {
            // Whole packs are quicker to store, and may cover entries that are not yet written.
            let row = &mut out[i * stride..];
            let row = if from_zero { row } else { &mut row[..b.columns] };
            for (p, sum) in sums.into_iter().enumerate() {
                sum.store(&mut row[p * T::LANES..]);
            }
        }
    }
}

/// Whether a pack fits in one register.
#[inline(always)]
fn is_one_register<S: Simd>(_: S) -> bool {
    S::f64s::LEN == f64::LANES
}

/// A block of B whose rows can be read as whole packs, and quickly by so many rows of A.
#[inline(always)]
fn in_whole_packs<'a, T: Float>(
    b: Matrix<'a, T>,
    readers: usize,
    room: &'a mut Workspace<T>,
) -> Matrix<'a, T> {
    /// Rows that are spread over more bytes than this evict each other from the first cache.
    const COMPACT: usize = 32 << 10;
    let width = b.columns.next_multiple_of(T::LANES);
    let extent = b.rows.saturating_sub(1) * b.row_stride + width;
    let is_quick = readers <= STRIP || extent * size_of::<T>() <= COMPACT;
    if b.column_stride == 1 && extent <= b.data.len() && is_quick {
        b
    } else {
        copied(b, width, room)
    }
}

/// A copy of a `block` that lies row by row, with this `stride`.
fn copied<'a, T: Float>(
    block: Matrix<T>,
    stride: usize,
    room: &'a mut Workspace<T>,
) -> Matrix<'a, T> {
    room.grow(block.rows * stride);
    block.copy_to(room, stride);
    Matrix::strided(room, [block.rows, block.columns], [stride, 1])
}

/// The part of `range` that is also in `other`. Even if it is empty, it lies within `range`.
#[inline(always)]
fn overlap(range: &Range<usize>, other: &Range<usize>) -> Range<usize> {
    let start = other.start.max(range.start).min(range.end);
    start..other.end.min(range.end).max(start)
}

/// A `part` of a range, counted from the start of the `whole`.
#[inline(always)]
fn within(part: &Range<usize>, whole: &Range<usize>) -> Range<usize> {
    part.start - whole.start..part.end - whole.start
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::batch::current_pool;
    use crate::linalg::Triangle;

    /// How an operand lies: which strides it has, and where its zeros are.
    type Storage = (usize, Option<Triangle>);

    /// Calls `then` with a matrix of small whole numbers, whose products add up exactly. Whatever
    /// lies between its entries is NaN.
    fn with_matrix<T: Float>(
        shape: [usize; 2],
        (kind, triangle): Storage,
        then: impl FnOnce(Matrix<T>),
    ) {
        let [rows, columns] = shape;
        let strides = [[columns, 1], [columns + 9, 1], [1, rows], [2, 2 * rows + 1]][kind];
        let mut data = Vec::new();
        for (i, j) in (0..rows).flat_map(|i| (0..columns).map(move |j| (i, j))) {
            let at = i * strides[0] + j * strides[1];
            let is_zero =
                triangle.is_some_and(|it| if it == Triangle::Lower { j > i } else { j < i });
            data.resize(data.len().max(at + 1), T::of(f64::NAN));
            data[at] =
                T::of(if is_zero { 0.0 } else { ((5 * i + 3 * j + i * j) % 11) as f64 - 4.0 });
        }
        then(Matrix { triangle, ..Matrix::strided(&data, shape, strides) });
    }

    fn check<T: Float>(a: Matrix<T>, b: Matrix<T>) {
        let plain = |a: Matrix<T>, b: Matrix<T>, times: f64| -> Vec<f64> {
            let entry =
                |i, j| (0..a.columns).map(|k| (a.get(i, k) * b.get(k, j)).wide()).sum::<f64>();
            (0..a.rows * b.columns)
                .map(|at| times * entry(at / b.columns, at % b.columns))
                .collect()
        };
        let wide = |out: &[T]| -> Vec<f64> { out.iter().map(|x| x.wide()).collect() };
        Context::enter(current_pool, |cx| {
            let mut out = vec![T::of(f64::NAN); a.rows * b.columns];
            multiply(cx, a, b, &mut out).unwrap();
            assert_eq!(wide(&out), plain(a, b, 1.0));
            multiply_add(cx, a, b, &mut out).unwrap();
            assert_eq!(wide(&out), plain(a, b, 2.0));
            let mut out = vec![T::of(f64::NAN); a.rows * a.rows];
            multiply_symmetric(cx, a, a.transposed(), &mut out).unwrap();
            assert_eq!(wide(&out), plain(a, a.transposed(), 1.0));
        });
    }

    fn length() -> impl Strategy<Value = usize> {
        prop_oneof![3 => 0..10usize, 3 => 10..70usize, 1 => DEPTH - 2..DEPTH + 40]
    }

    fn storage() -> impl Strategy<Value = Storage> {
        (
            0..4usize,
            prop_oneof![Just(None), Just(Some(Triangle::Lower)), Just(Some(Triangle::Upper))],
        )
    }

    proptest! {
        #![proptest_config(crate::seeded_cases(150))]
        #[test]
        fn products_agree_with_a_plain_loop(
            (m, k, n) in (length(), length(), length()),
            (a, b) in (storage(), storage()),
        ) {
            with_matrix::<f64>([m, k], a, |a| with_matrix([k, n], b, |b| check(a, b)));
            with_matrix::<f32>([m, k], a, |a| with_matrix([k, n], b, |b| check(a, b)));
        }
    }
}
