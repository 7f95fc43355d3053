//! Reading one-hot vectors as labels, which need no other check and one lookup each.

use crate::batch::{BLOCK, BroadcastIndex, Context};
use crate::math::{Float, Pack, Simd, vectorized};

/// The entries that make one word of bits.
const WORD: usize = u64::BITS as usize;

/// How many vectors of `k` entries are read at once.
pub fn block_length(k: usize) -> usize {
    if k > 2 * BLOCK { 1 } else { (16 * BLOCK / k).min(BLOCK).next_multiple_of(8) }
}

/// Says whether the next `count` vectors of `k` entries that `index` finds in `data` are neighbours
/// and one-hot, and starts `labels` with theirs. They are one-hot if every entry is 0 or 1, and the
/// i-th 1 of them all is in the i-th vector.
pub fn find_labels<T: Float>(
    cx: &Context,
    data: &[T],
    index: &mut BroadcastIndex,
    [count, k]: [usize; 2],
    labels: &mut Vec<usize>,
) -> bool {
    let (start, neighbours) = index.run(if index.stride() == k { count } else { 1 });
    if neighbours < count {
        return false;
    }
    let entries = &data[start..][..count * k];
    // A word can touch `per_word` vectors. Taking that many ones from each, whether they are there
    // or not, spares the processor a guess. The next word's overwrite any that were not.
    let per_word = (WORD - 2) / k + 2;
    labels.resize(count + per_word, 0);
    let (words, rest) = entries.as_chunks::<WORD>();
    let mut last = [T::ZERO; WORD];
    last[..rest.len()].copy_from_slice(rest);
    vectorized!(|simd| {
        let mut found = 0;
        for start in cx.steps(entries.len(), WORD) {
            let Some(mut ones) = ones_of(simd, words.get(start / WORD).unwrap_or(&last)) else {
                return false;
            };
            let places = &mut labels[found..][..per_word];
            found += ones.count_ones() as usize;
            for place in places {
                *place = start + ones.trailing_zeros() as usize;
                ones &= ones.wrapping_sub(1);
            }
            if ones != 0 || found > count {
                return false;
            }
        }
        // Count the i-th place from the start of the i-th vector, which it must be within.
        let mut largest = 0;
        for (i, place) in labels[..count].iter_mut().enumerate() {
            *place = place.wrapping_sub(i * k);
            largest = largest.max(*place);
        }
        found == count && largest < k
    })
}

/// A bit for each entry that is 1, if all the others are 0.
#[inline(always)]
fn ones_of<T: Float, S: Simd>(simd: S, entries: &[T; WORD]) -> Option<u64> {
    // `stray` has the bits of every e² − e, which is 0 only at 0 and 1.
    let (mut ones, mut stray) = (0, Pack::<T, S>::zero(simd).bits());
    for pack in 0..WORD / T::LANES {
        let e = Pack::load(simd, &entries[pack * T::LANES..]);
        stray |= e.mul_add(e, -e).bits();
        ones |= e.ne(0.0).bits() << (pack * T::LANES);
    }
    Pack::<T, S>::from_bits(stray).eq(0.0).all().then_some(ones)
}
