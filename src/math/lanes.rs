//! Moving rows of numbers into the lanes of packs, and back.
//!
//! Rows go in groups, with a row for each lane, and a group's pack j holds entry j of its rows.
//! The rows may be vectors, those of one matrix, or whole small matrices.

use super::{Float, Pack, Simd, vectorized};

/// Fills `packs` with the groups of the rows that start at `starts` in `data`. Spare lanes repeat
/// the first row of their group, so that they pass any check that it does.
pub fn gather_lanes<T: Float>(data: &[T], starts: &[usize], packs: &mut [T]) {
    if packs.is_empty() {
        return;
    }
    let length = packs.len() / starts.len().next_multiple_of(T::LANES);
    let groups = starts.chunks(T::LANES).zip(packs.chunks_mut(length * T::LANES));
    vectorized!(|simd| for (starts, packs) in groups {
        match starts.get(..T::LANES) {
            Some(starts) => gather_group(simd, data, starts, packs),
            None => gather_partial_group(data, starts, packs),
        }
    });
}

#[inline(never)]
fn gather_partial_group<T: Float>(data: &[T], starts: &[usize], packs: &mut [T]) {
    let all: [usize; 16] = std::array::from_fn(|lane| *starts.get(lane).unwrap_or(&starts[0]));
    gather_lanes(data, &all[..T::LANES], packs);
}

#[inline(always)]
fn gather_group<T: Float, S: Simd>(simd: S, data: &[T], starts: &[usize], packs: &mut [T]) {
    let length = packs.len() / T::LANES;
    // A row that is shorter than a quarter of a pack is read with what follows it, if anything does.
    let width = length.max(T::QUARTER);
    let mut rows = [data; 16];
    for (row, &start) in rows.iter_mut().zip(starts) {
        let Some(entries) = data[start..].get(..width) else {
            return gather_singly(data, starts, packs);
        };
        *row = entries;
    }
    for j in quarter_starts::<T>(width) {
        let columns = Pack::columns(simd, |lane| &rows[lane][j..]);
        for (i, column) in columns[..T::QUARTER].iter().enumerate() {
            if let Some(pack) = packs.get_mut((j + i) * T::LANES..(j + i + 1) * T::LANES) {
                column.store(pack);
            }
        }
    }
}

#[cold]
fn gather_singly<T: Float>(data: &[T], starts: &[usize], packs: &mut [T]) {
    for (j, pack) in packs.chunks_exact_mut(T::LANES).enumerate() {
        pack.iter_mut().zip(starts).for_each(|(lane, start)| *lane = data[start + j]);
    }
}

/// The reverse: writes the starts of the rows of `out`, which are `stride` long, from their groups.
pub fn scatter_lanes<T: Float>(packs: &[T], stride: usize, out: &mut [T]) {
    if packs.is_empty() {
        return;
    }
    let length = packs.len() / (out.len() / stride).next_multiple_of(T::LANES);
    debug_assert!(length <= stride);
    // Whole rows that are shorter than a quarter of a pack overrun into the next, which repairs that.
    let overrun = T::QUARTER.saturating_sub(length);
    vectorized!(|simd| for (number, packs) in packs.chunks(length * T::LANES).enumerate() {
        let out = &mut out[number * T::LANES * stride..];
        if out.len() < T::LANES * stride + overrun || overrun > 0 && length < stride {
            scatter_singly(packs, stride, out);
            continue;
        }
        for j in quarter_starts::<T>(length + overrun) {
            let mut columns = [Pack::zero(simd); 4];
            for (i, column) in columns[..T::QUARTER].iter_mut().enumerate() {
                *column = pack_at(simd, packs, (j + i).min(length - 1));
            }
            Pack::store_rows(columns, &mut out[j..], stride);
        }
    });
}

#[inline(never)]
fn scatter_singly<T: Float>(packs: &[T], stride: usize, out: &mut [T]) {
    for (lane, row) in out.chunks_mut(stride).take(T::LANES).enumerate() {
        let packs = packs.chunks_exact(T::LANES);
        row.iter_mut().zip(packs).for_each(|(entry, pack)| *entry = pack[lane]);
    }
}

/// Where the quarters of a pack start that cover a row. The last may overlap the one before.
#[inline(always)]
fn quarter_starts<T: Float>(length: usize) -> impl Iterator<Item = usize> {
    (0..length.div_ceil(T::QUARTER)).map(move |i| (i * T::QUARTER).min(length - T::QUARTER))
}

/// Pack number `j` of `packs`.
#[inline(always)]
pub fn pack_at<T: Float, S: Simd>(simd: S, packs: &[T], j: usize) -> Pack<T, S> {
    Pack::load(simd, &packs[j * T::LANES..][..T::LANES])
}

/// Adds `multiple` times each pack of `terms` to a pack of `sums`.
#[inline(always)]
pub fn add_multiple<T: Float, S: Simd>(multiple: Pack<T, S>, terms: &[T], sums: &mut [T]) {
    let simd = multiple.simd();
    for (term, sum) in terms.chunks_exact(T::LANES).zip(sums.chunks_exact_mut(T::LANES)) {
        Pack::load(simd, term).mul_add(multiple, Pack::load(simd, sum)).store(sum);
    }
}

/// The inner product of two rows in each lane, as far as the shorter goes.
#[inline(always)]
pub fn dot<T: Float, S: Simd>(simd: S, a: &[T], b: &[T]) -> Pack<T, S> {
    let mut sum = Pack::zero(simd);
    for (a, b) in a.chunks_exact(T::LANES).zip(b.chunks_exact(T::LANES)) {
        sum = Pack::load(simd, a).mul_add(Pack::load(simd, b), sum);
    }
    sum
}

/// The starts of consecutive rows of this `stride`, for any number of lanes.
pub fn evenly_spaced(first: usize, stride: usize) -> [usize; 16] {
    std::array::from_fn(|lane| first + lane * stride)
}
