//! Assembling a block of rows from a flat run of normals and one of gamma roots.

use std::ops::Range;

use crate::math::{Pack, Real, Simd, pack_starts, unrolled, vectorized};
use crate::matrix::below_diagonal;

/// The same rows of one or more factors. With more than one, they are all the rows.
#[derive(Clone, PartialEq)]
pub struct Block {
    pub factors: usize,
    pub rows: Range<usize>,
}

impl Block {
    /// Row 0 is always (1, 0, …).
    pub fn random_rows(&self) -> Range<usize> {
        self.rows.start.max(1)..self.rows.end
    }

    /// How many normals a factor's rows in this block take before row k.
    #[inline(always)]
    pub fn normals_before(&self, k: usize) -> usize {
        below_diagonal(k) - below_diagonal(self.rows.start)
    }

    /// `dim` if the block has whole factors, and otherwise 0.
    fn whole(&self, dim: usize) -> usize {
        if self.rows.len() == dim { dim } else { 0 }
    }

    pub fn row_count(&self) -> usize {
        self.factors * self.rows.len()
    }
}

/// Writes 1/length of each random row to `scales`, and turns its √g in `diagonals` into Lₖₖ.
/// Both have room for whole packs.
pub fn normalize<T: Real>(
    dim: usize,
    block: &Block,
    normals: &[T],
    scales: &mut [T],
    diagonals: &mut [T],
) {
    let (dim, count) = (block.whole(dim), block.factors * block.random_rows().len());
    vectorized!(|simd| unrolled!(
        dim in [2, 3, 4, 5, 6, 7, 8],
        sum_short_squares(dim, normals, &mut scales[..count]),
        sum_squares(simd, block, normals, scales)
    ));
    vectorized!(|simd| for at in pack_starts(scales) {
        let (scales, diagonals) = (&mut scales[at..][..T::LANES], &mut diagonals[at..][..T::LANES]);
        let root = Pack::load(simd, diagonals);
        let length = root.mul_add(root, Pack::load(simd, scales)).sqrt();
        // The diagonal is exactly 1 when the rest of its row is negligible.
        let scale = 1.0 / length;
        root.lt(length).select((root * scale).max(T::TINY), 1.0).store(diagonals);
        scale.store(scales);
    });
}

/// Writes the rows to the start of `out`, and perhaps a little past them.
pub fn write<T: Real>(
    dim: usize,
    block: &Block,
    normals: &[T],
    scales: &[T],
    diagonals: &[T],
    out: &mut [T],
) {
    let (whole, packs) = (block.whole(dim), block.whole(dim).div_ceil(T::LANES));
    vectorized!(|simd| unrolled!(
        whole in [2, 3, 4, 5, 6, 7, 8],
        write_short(whole, normals, scales, diagonals, out),
        unrolled!(
            packs in [1, 2, 3, 4],
            write_masked(simd, (dim, packs), normals, scales, diagonals, out),
            write_long(simd, dim, block, normals, scales, diagonals, out)
        )
    ));
}

/// Σz² of each random row. Going through all the factors for one k keeps the inner loops alike.
#[inline(always)]
fn sum_squares<T: Real, S: Simd>(simd: S, block: &Block, normals: &[T], out: &mut [T]) {
    let (per_factor, rows) = (block.normals_before(block.rows.end), block.random_rows());
    for (place, k) in rows.clone().enumerate() {
        let (first, last_pack) = (block.normals_before(k), k - k % T::LANES);
        for factor in 0..block.factors {
            let row = &normals[first + factor * per_factor..][..last_pack + T::LANES];
            let z = Pack::load(simd, &row[last_pack..][..T::LANES]).keep_first(k % T::LANES);
            let (mut sum, mut at) = (z * z, 0);
            while at < last_pack {
                let z = Pack::load(simd, &row[at..][..T::LANES]);
                (sum, at) = (z.mul_add(z, sum), at + T::LANES);
            }
            out[place + factor * rows.len()] = sum.sum();
        }
    }
}

/// Packs overrun the end of a row, and the next row repairs that.
#[inline(always)]
fn write_long<T: Real, S: Simd>(
    simd: S,
    dim: usize,
    block: &Block,
    normals: &[T],
    scales: &[T],
    diagonals: &[T],
    out: &mut [T],
) {
    let (mut first_normal, mut start, mut place) = (0, 0, 0);
    for _ in 0..block.factors {
        for k in block.rows.clone() {
            let (row, last_pack, mut at) = (&mut out[start..], k - k % T::LANES, 0);
            let z = &normals[first_normal..][..last_pack + T::LANES];
            let (scale, diagonal) =
                if k > 0 { (scales[place], diagonals[place]) } else { (T::ONE, T::ONE) };
            let scale = Pack::splat(simd, scale);
            while at < last_pack {
                (Pack::load(simd, &z[at..][..T::LANES]) * scale).store(&mut row[at..][..T::LANES]);
                at += T::LANES;
            }
            let last = Pack::load(simd, &z[last_pack..][..T::LANES]).keep_first(k % T::LANES);
            (last * scale).store(&mut row[at..]);
            while at + T::LANES < dim {
                at += T::LANES;
                Pack::zero(simd).store(&mut row[at..]);
            }
            row[k] = diagonal;
            (first_normal, start, place) =
                (first_normal + k, start + dim, place + usize::from(k > 0));
        }
    }
}

/// [`write_long`] for whole factors whose rows take a few `packs`, all masked to spare the loops.
#[inline(always)]
fn write_masked<T: Real, S: Simd>(
    simd: S,
    (dim, packs): (usize, usize),
    mut normals: &[T],
    scales: &[T],
    diagonals: &[T],
    mut out: &mut [T],
) {
    let columns = Pack::<T, S>::count_from(simd, 0);
    for (scales, diagonals) in scales.chunks_exact(dim - 1).zip(diagonals.chunks_exact(dim - 1)) {
        for pack in 0..packs {
            Pack::zero(simd).store(&mut out[pack * T::LANES..]);
        }
        out[0] = T::ONE;
        let mut last = Pack::zero(simd);
        for (k, (&scale, &diagonal)) in (1..).zip(scales.iter().zip(diagonals)) {
            let (z, scale) = (&normals[..packs * T::LANES], Pack::splat(simd, scale));
            (normals, out) = (&normals[k..], &mut out[dim..]);
            for at in (0..packs).map(|pack| pack * T::LANES) {
                let below = (columns + at as f64).le(last);
                below.keep(Pack::load(simd, &z[at..]) * scale).store(&mut out[at..]);
            }
            (out[k], last) = (diagonal, last + 1.0);
        }
        out = &mut out[dim..];
    }
}

/// Runs the body with `k` each of the constants 1…7 that is below `dim`. Left to itself, the
/// compiler does not unroll a triangular loop.
macro_rules! each_short_row {
    ($k:ident < $dim:ident, $body:block) => {
        each_short_row!($k < $dim, $body, 1 2 3 4 5 6 7)
    };
    ($k:ident < $dim:ident, $body:block, $($row:literal)*) => {$(
        let $k: usize = $row;
        if $k < $dim $body
    )*};
}

/// [`sum_squares`] for small factors, which always come whole.
#[inline(always)]
fn sum_short_squares<T: Real>(dim: usize, normals: &[T], out: &mut [T]) {
    for (z, out) in normals.chunks_exact(below_diagonal(dim)).zip(out.chunks_exact_mut(dim - 1)) {
        each_short_row!(k < dim, {
            let z = &z[below_diagonal(k)..][..k];
            out[k - 1] = z[1..].iter().fold(z[0] * z[0], |sum, &z| sum + z * z);
        });
    }
}

#[inline(always)]
fn write_short<T: Real>(dim: usize, normals: &[T], scales: &[T], diagonals: &[T], out: &mut [T]) {
    let per_row = scales.chunks_exact(dim - 1).zip(diagonals.chunks_exact(dim - 1));
    let factors = normals.chunks_exact(below_diagonal(dim)).zip(out.chunks_exact_mut(dim * dim));
    for ((scales, diagonals), (z, out)) in per_row.zip(factors) {
        out[0] = T::ONE;
        out[1..dim].fill(T::ZERO);
        each_short_row!(k < dim, {
            let (z, row) = (&z[below_diagonal(k)..][..k], &mut out[k * dim..][..dim]);
            row.iter_mut().zip(z).for_each(|(entry, &z)| *entry = z * scales[k - 1]);
            row[k] = diagonals[k - 1];
            row[k + 1..].fill(T::ZERO);
        });
    }
}
