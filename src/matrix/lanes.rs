//! Moving rows of numbers into the lanes of packs, and back.
//!
//! Pack j holds entry j of every row. The rows may be those of one matrix, or whole small matrices.

use crate::math::{Float, Pack, Simd, vectorized};

/// Fills `packs` from the rows that start at `starts` in `data`. Spare lanes repeat the first row.
pub fn gather_lanes<T: Float>(data: &[T], starts: &[usize], packs: &mut [T]) {
    debug_assert!((1..=T::LANES).contains(&starts.len()));
    let length = packs.len() / T::LANES;
    let mut rows = [&data[starts[0]..][..length]; 16];
    for (lane, row) in rows[..T::LANES].iter_mut().enumerate() {
        *row = &data[*starts.get(lane).unwrap_or(&starts[0])..][..length];
    }
    if length < T::QUARTER {
        for (j, pack) in packs.chunks_exact_mut(T::LANES).enumerate() {
            pack.iter_mut().zip(&rows).for_each(|(lane, row)| *lane = row[j]);
        }
        return;
    }
    vectorized!(|simd| for j in quarter_starts::<T>(length) {
        let columns = Pack::columns(simd, |lane| &rows[lane][..length][j..]);
        let packs = packs[j * T::LANES..][..T::QUARTER * T::LANES].chunks_exact_mut(T::LANES);
        for (pack, column) in packs.zip(columns) {
            column.store(pack);
        }
    });
}

/// Writes the first lanes of `packs` to the starts of the rows of `out`, which are `stride` long.
pub fn scatter_lanes<T: Float>(packs: &[T], stride: usize, out: &mut [T]) {
    let length = packs.len() / T::LANES;
    debug_assert!(length <= stride && out.len() <= T::LANES * stride);
    if length < T::QUARTER || out.len() < T::LANES * stride {
        for (lane, row) in out.chunks_exact_mut(stride).enumerate() {
            let packs = packs.chunks_exact(T::LANES);
            row.iter_mut().zip(packs).for_each(|(entry, pack)| *entry = pack[lane % T::LANES]);
        }
        return;
    }
    vectorized!(|simd| for j in quarter_starts::<T>(length) {
        let mut columns = [Pack::zero(simd); 4];
        let packs = packs[j * T::LANES..][..T::QUARTER * T::LANES].chunks_exact(T::LANES);
        for (column, pack) in columns.iter_mut().zip(packs) {
            *column = Pack::load(simd, pack);
        }
        Pack::store_rows(columns, &mut out[j..], stride);
    });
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

/// The starts of consecutive rows of this `stride`, for any number of lanes.
pub fn evenly_spaced(first: usize, stride: usize) -> [usize; 16] {
    std::array::from_fn(|lane| first + lane * stride)
}
