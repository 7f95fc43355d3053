//! Assembling a block of rows from a flat run of normals and one of gamma roots.

use crate::family::RowBlock;
use crate::linalg::below_diagonal;
use crate::math::{Float, Pack, Simd, Slot, unrolled, vectorized};

/// The rows of a block that are random: row 0 is always (1, 0, …).
pub fn random_rows(block: &RowBlock) -> std::ops::Range<usize> {
    block.rows.start.max(1)..block.rows.end
}

/// `dim` if the block has whole factors, and otherwise 0, which matches no unrolled size.
fn whole_dim(block: &RowBlock, dim: usize) -> usize {
    if block.rows.len() == dim { dim } else { 0 }
}

/// Writes Σz² of each random row to `out`.
pub fn sum_squares<T: Float>(dim: usize, block: &RowBlock, normals: &[T], out: &mut [T]) {
    debug_assert_eq!(out.len(), block.factors * random_rows(block).len());
    let whole = whole_dim(block, dim);
    unrolled!(
        whole in [2, 3, 4, 5, 6, 7, 8],
        sum_short_squares(whole, normals, out),
        vectorized!(|simd| sum_long_squares(simd, block, normals, out))
    );
}

/// Replaces each row's Σz² and √g by what scales it to unit length, and by its diagonal entry:
///
/// ```text
/// scale = 1 / √(Σz² + g)        Lₖₖ = √g · scale
/// ```
pub fn normalize<T: Float>(squares: &mut [T], roots: &mut [T]) {
    debug_assert!(squares.len() == roots.len() && roots.len().is_multiple_of(T::LANES));
    let packs = squares.chunks_exact_mut(T::LANES).zip(roots.chunks_exact_mut(T::LANES));
    vectorized!(|simd| for (squares, roots) in packs {
        let root = Pack::load(simd, roots);
        let length = root.mul_add(root, Pack::load(simd, squares)).sqrt();
        let scale = 1.0 / length;
        // The diagonal is exactly 1 when the rest of its row is negligible.
        root.lt(length).select((root * scale).max(T::TINY), 1.0).store(roots);
        scale.store(squares);
    });
}

/// Writes each row, (scale · z, Lₖₖ, 0, …), to the start of `out`, and perhaps a little past them.
pub fn write<T: Float>(
    dim: usize,
    block: &RowBlock,
    normals: &[T],
    scales: &[T],
    diagonals: &[T],
    out: &mut [Slot<T>],
) {
    debug_assert!(out.len() >= block.row_count() * dim);
    let whole = whole_dim(block, dim);
    let packs = whole.div_ceil(T::LANES);
    unrolled!(
        whole in [2, 3, 4, 5, 6, 7, 8],
        write_short(whole, normals, scales, diagonals, out),
        vectorized!(|simd| unrolled!(
            packs in [1, 2, 3, 4],
            write_masked(simd, (dim, packs), normals, scales, diagonals, out),
            write_long(simd, dim, block, normals, scales, diagonals, out)
        ))
    );
}

/// Going through all the factors for one k keeps the inner loops alike.
#[inline(always)]
fn sum_long_squares<T: Float, S: Simd>(simd: S, block: &RowBlock, normals: &[T], out: &mut [T]) {
    let (per_factor, rows) = (block.entries_before(block.rows.end), random_rows(block));
    for (place, k) in rows.clone().enumerate() {
        let (first, last_pack_start) = (block.entries_before(k), k - k % T::LANES);
        for factor in 0..block.factors {
            let row = &normals[first + factor * per_factor..][..last_pack_start + T::LANES];
            let z = Pack::load(simd, &row[last_pack_start..][..T::LANES]).zero_from(k % T::LANES);
            let (mut sum, mut at) = (z * z, 0);
            while at < last_pack_start {
                let z = Pack::load(simd, &row[at..][..T::LANES]);
                (sum, at) = (z.mul_add(z, sum), at + T::LANES);
            }
            out[place + factor * rows.len()] = sum.sum();
        }
    }
}

/// Packs overrun the end of a row, and the next row repairs that.
#[inline(always)]
fn write_long<T: Float, S: Simd>(
    simd: S,
    dim: usize,
    block: &RowBlock,
    normals: &[T],
    scales: &[T],
    diagonals: &[T],
    out: &mut [Slot<T>],
) {
    let (mut first_normal, mut start, mut place) = (0, 0, 0);
    for _ in 0..block.factors {
        for k in block.rows.clone() {
            let (row, last_pack_start, mut at) = (&mut out[start..], k - k % T::LANES, 0);
            let z = &normals[first_normal..][..last_pack_start + T::LANES];
            let (scale, diagonal) =
                if k > 0 { (scales[place], diagonals[place]) } else { (T::ONE, T::ONE) };
            let scale = Pack::splat(simd, scale);
            while at < last_pack_start {
                (Pack::load(simd, &z[at..][..T::LANES]) * scale).write(&mut row[at..][..T::LANES]);
                at += T::LANES;
            }
            let last = Pack::load(simd, &z[last_pack_start..][..T::LANES]).zero_from(k % T::LANES);
            (last * scale).write(&mut row[at..]);
            while at + T::LANES < dim {
                at += T::LANES;
                Pack::zero(simd).write(&mut row[at..]);
            }
            row[k].set(diagonal);
            (first_normal, start, place) =
                (first_normal + k, start + dim, place + usize::from(k > 0));
        }
    }
}

/// [`write_long`] for whole factors whose rows take a few `packs`, all masked to spare the loops.
#[inline(always)]
fn write_masked<T: Float, S: Simd>(
    simd: S,
    (dim, packs): (usize, usize),
    mut normals: &[T],
    scales: &[T],
    diagonals: &[T],
    mut out: &mut [Slot<T>],
) {
    let columns = Pack::<T, S>::count_from(simd, 0);
    for (scales, diagonals) in scales.chunks_exact(dim - 1).zip(diagonals.chunks_exact(dim - 1)) {
        for pack in 0..packs {
            Pack::zero(simd).write(&mut out[pack * T::LANES..]);
        }
        out[0].set(T::ONE);
        let mut last_column = Pack::zero(simd);
        for (k, (&scale, &diagonal)) in (1..).zip(scales.iter().zip(diagonals)) {
            let (z, scale) = (&normals[..packs * T::LANES], Pack::splat(simd, scale));
            (normals, out) = (&normals[k..], &mut out[dim..]);
            for at in (0..packs).map(|pack| pack * T::LANES) {
                let below = (columns + at as f64).le(last_column);
                below.select_or_zero(Pack::load(simd, &z[at..]) * scale).write(&mut out[at..]);
            }
            out[k].set(diagonal);
            last_column += last_column.constant(1.0);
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

/// Callers never split a factor with d ≤ 8. They must not: [`sum_long_squares`] rounds differently,
/// so a draw would depend on the cut.
#[inline(always)]
fn sum_short_squares<T: Float>(dim: usize, normals: &[T], out: &mut [T]) {
    for (z, out) in normals.chunks_exact(below_diagonal(dim)).zip(out.chunks_exact_mut(dim - 1)) {
        each_short_row!(k < dim, {
            let z = &z[below_diagonal(k)..][..k];
            out[k - 1] = z[1..].iter().fold(z[0] * z[0], |sum, &z| sum + z * z);
        });
    }
}

#[inline(always)]
fn write_short<T: Float>(
    dim: usize,
    normals: &[T],
    scales: &[T],
    diagonals: &[T],
    out: &mut [Slot<T>],
) {
    let per_row = scales.chunks_exact(dim - 1).zip(diagonals.chunks_exact(dim - 1));
    let factors = normals.chunks_exact(below_diagonal(dim)).zip(out.chunks_exact_mut(dim * dim));
    for ((scales, diagonals), (z, out)) in per_row.zip(factors) {
        out[0].set(T::ONE);
        out[1..dim].fill(Slot::new(T::ZERO));
        each_short_row!(k < dim, {
            let (z, row) = (&z[below_diagonal(k)..][..k], &mut out[k * dim..][..dim]);
            row.iter_mut().zip(z).for_each(|(entry, &z)| entry.set(z * scales[k - 1]));
            row[k].set(diagonals[k - 1]);
            row[k + 1..].fill(Slot::new(T::ZERO));
        });
    }
}
