//! The matrix product C = A B, for any shapes and strides.
//!
//! ```text
//! for each band of C's rows                         threads share these
//!     for each range of DEPTH terms k               the band's block of A stays in the second cache
//!         for each pack or two of columns           their block of B stays in the first
//!             for each strip of the band's rows     this tile of C stays in registers
//!                 for each k:  Cᵢⱼ += Aᵢₖ Bₖⱼ
//! ```
//!
//! So each entry is one chain of multiply-adds in order of k, whatever the blocks, the threads and
//! the processor. Blocks are read in place where that is quick, and otherwise copied first.

use std::ops::Range;

use super::Matrix;
use super::microkernel::{add_products, each_row, is_one_register};
use super::transpose::mirror;
use crate::batch::{Context, Cost, Rows, Workspace};
use crate::error::Result;
use crate::math::{Float, Pack, Simd, vectorized};

/// The terms that are added to a tile before it goes back to memory.
const DEPTH: usize = 256;
/// The rows of a tile. Its sums take two registers in each row, and so 12 of the 16 that AVX2 has.
const STRIP: usize = 6;

/// Writes A B to `out`, row by row.
pub fn multiply<T: Float>(cx: &Context, a: Matrix<T>, b: Matrix<T>, out: &mut [T]) -> Result<()> {
    Product::of(a, b).write(cx, out)
}

/// Adds the lower triangle of A B to a square `out`, whose other entries then mean nothing. A sum
/// that is made in several calls rounds as it would in one.
pub fn multiply_add_lower<T: Float>(
    cx: &Context,
    a: Matrix<T>,
    b: Matrix<T>,
    out: &mut [T],
) -> Result<()> {
    Product { adds: true, lower_only: true, ..Product::of(a, b) }.write(cx, out)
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
    Product { lower_only: true, ..Product::of(a, b) }.write(cx, out)?;
    mirror(cx, a.rows, out)
}

/// Writes A f(B), where f works on each entry and keeps zeros. `map` applies it to one block of B
/// at a time, so f(B) is never whole in memory.
pub fn multiply_mapped<T: Float>(
    cx: &Context,
    a: Matrix<T>,
    b: Matrix<T>,
    map: fn(&mut [T]),
    out: &mut [T],
) -> Result<()> {
    Product { map: Some(map), ..Product::of(a, b) }.write(cx, out)
}

/// Writes the product of each row of A with an upper triangular matrix of its own, with the sums of
/// [`multiply`]. Those start at `starts` in `uppers`, where a pack of numbers follows the last.
/// Everything lies row by row.
pub fn multiply_each<T: Float>(
    cx: &Context,
    a: Matrix<T>,
    uppers: &[T],
    starts: &[usize],
    out: &mut [T],
) {
    // A tile of one row needs four packs, or each sum would wait for its last multiply-add.
    let (dim, width) = (a.columns, 4 * T::LANES);
    let blocks = dim.div_ceil(width);
    vectorized!(|simd| for left in cx.rows(blocks).map(|done| (blocks - 1 - done) * width) {
        let right = dim.min(left + width);
        for (i, &start) in starts.iter().enumerate() {
            let a = Matrix::new(&a.data[i * a.row_stride..], 1, right);
            let b = Matrix::strided(&uppers[start + left..], [right, right - left], [dim, 1]);
            let (tile, out) =
                (Tile { a, b, from_zero: true, stride: dim }, &mut out[i * dim + left..]);
            match tile.packs() {
                1 => tile.add::<_, 1, 1>(simd, out),
                2 => tile.add::<_, 1, 2>(simd, out),
                3 => tile.add::<_, 1, 3>(simd, out),
                _ => tile.add::<_, 1, 4>(simd, out),
            }
        }
    });
}

struct Product<'a, T> {
    a: Matrix<'a, T>,
    b: Matrix<'a, T>,
    /// What is done to the entries of B.
    map: Option<fn(&mut [T])>,
    /// Whether the sums start from what C holds, and not from 0.
    adds: bool,
    /// Whether tiles above the diagonal are left out.
    lower_only: bool,
}

impl<'a, T: Float> Product<'a, T> {
    fn of(a: Matrix<'a, T>, b: Matrix<'a, T>) -> Self {
        assert_eq!(a.columns, b.rows, "A must have a column for each row of B");
        Self { a, b, map: None, adds: false, lower_only: false }
    }

    fn write(&self, cx: &Context, out: &mut [T]) -> Result<()> {
        let (rows, terms, columns) = (self.a.rows, self.a.columns, self.b.columns);
        // Each band reads all of B, so bands are as high as leaves several to share out. Short rows
        // make a higher one.
        let band = (rows / 8).clamp(96, 192).max(16_384 / (terms + columns + 1));
        let band = band.next_multiple_of(STRIP);
        let cost = Cost::multiply_adds::<T>(band.min(rows) * terms * columns);
        let bands = Rows::new(&mut out[..rows * columns], band * columns);
        cx.for_each(bands, cost, |first, run, cx| {
            let mut copies = [Workspace::default(), Workspace::default()];
            for (number, out) in (first..).zip(run.data.chunks_mut(band * columns)) {
                let rows = number * band..rows.min((number + 1) * band);
                // With no terms, one pass still writes the zeros.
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
        let (stride, from_zero) = (self.b.columns, terms.start == 0 && !self.adds);
        let terms = overlap(&terms, &self.a.nonzero_columns(rows));
        let mut a = self.a.block(rows.clone(), terms.clone());
        if a.column_stride != 1 || terms.is_empty() {
            a = Matrix::new(copy(a, a.columns, a_copy), a.rows, a.columns);
        }
        let end = if self.lower_only { rows.end } else { stride };
        vectorized!(|simd| {
            let width = if is_one_register(simd) { 2 * T::LANES } else { T::LANES };
            let blocks = end.div_ceil(width);
            // From the right, since a tile's packs may overrun into the starts of the next rows.
            for left in cx.rows(blocks).map(|done| (blocks - 1 - done) * width) {
                let columns = left..end.min(left + width);
                let b_terms = overlap(&terms, &self.b.transposed().nonzero_columns(&columns));
                if b_terms.is_empty() && !from_zero {
                    continue;
                }
                let b = self.readable(self.b.block(b_terms.clone(), columns), b_copy);
                for top in rows.clone().step_by(STRIP) {
                    let strip = top..rows.end.min(top + STRIP);
                    if self.lower_only && strip.end <= left {
                        continue;
                    }
                    let own = overlap(&b_terms, &self.a.nonzero_columns(&strip));
                    let a = a.block(within(&strip, rows), within(&own, &terms));
                    let b = b.block(within(&own, &b_terms), 0..b.columns);
                    let tile = Tile { a, b, from_zero, stride };
                    let out = &mut out[(top - rows.start) * stride + left..];
                    match is_one_register(simd) && tile.packs() == 2 {
                        true => tile.add::<_, STRIP, 2>(simd, out),
                        false => tile.add::<_, STRIP, 1>(simd, out),
                    }
                }
            }
        });
    }

    /// A `block` of B, or else a copy of it in `room`, whose rows are quick to read as whole packs.
    #[inline(always)]
    fn readable<'b>(&self, block: Matrix<'b, T>, room: &'b mut Workspace<T>) -> Matrix<'b, T> {
        /// Rows that are spread over more bytes than this evict each other from the first cache.
        const COMPACT: usize = 32 << 10;
        let width = block.columns.next_multiple_of(T::LANES);
        let extent = block.rows.saturating_sub(1) * block.row_stride + width;
        let has_whole_packs = block.column_stride == 1 && extent <= block.data.len();
        let is_quick = self.a.rows <= STRIP || extent * size_of::<T>() <= COMPACT;
        if has_whole_packs && is_quick && self.map.is_none() {
            return block;
        }
        let entries = copy(block, width, room);
        self.map.inspect(|map| map(entries));
        Matrix::strided(entries, [block.rows, block.columns], [width, 1])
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
    fn packs(&self) -> usize {
        self.b.columns.div_ceil(T::LANES)
    }

    /// Adds the blocks' product to the tile that `out` starts with.
    #[inline(always)]
    fn add<S: Simd, const ROWS: usize, const PACKS: usize>(&self, simd: S, out: &mut [T]) {
        let Self { a, b, from_zero, stride } = *self;
        let (mut rows, mut sums) = ([a.data; ROWS], [[Pack::zero(simd); PACKS]; ROWS]);
        each_row!(i in ROWS, {
            // A short strip repeats its last row, so that every loop has a constant length.
            let row = i.min(a.rows - 1);
            rows[i] = a.row(row);
            if !from_zero {
                for p in 0..PACKS {
                    sums[i][p] = Pack::load(simd, &out[row * stride + p * T::LANES..]);
                }
            }
        });
        let right = (0..a.columns).map(|k| (k, &b.data[k * b.row_stride..][..PACKS * T::LANES]));
        add_products(simd, |i, k| rows[i][k], right, &mut sums);
        each_row!(i in ROWS.min(a.rows), {
            // Whole packs are quicker to store, and may cover entries that are not yet written.
            let row = &mut out[i * stride..];
            let row = if from_zero { row } else { &mut row[..b.columns] };
            for p in 0..PACKS {
                sums[i][p].store(&mut row[p * T::LANES..]);
            }
        });
    }
}

/// Copies a `block` to the start of `room`, with its rows `stride` apart.
fn copy<'a, T: Float>(block: Matrix<T>, stride: usize, room: &'a mut Workspace<T>) -> &'a mut [T] {
    room.grow(block.rows * stride);
    block.copy_to(room, stride);
    &mut room[..block.rows * stride]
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
            let mut out = vec![T::of(f64::NAN); a.rows * a.rows];
            multiply_symmetric(cx, a, a.transposed(), &mut out).unwrap();
            assert_eq!(wide(&out), plain(a, a.transposed(), 1.0));
            multiply_add_lower(cx, a, a.transposed(), &mut out).unwrap();
            mirror(cx, a.rows, &mut out).unwrap();
            assert_eq!(wide(&out), plain(a, a.transposed(), 2.0));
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
