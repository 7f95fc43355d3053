//! From the lanes that sweeps end with to one number for each vector.
//!
//! Reducing across lanes is slow, so a kernel only sets its lanes aside. A pass of its own then
//! reduces them for the whole block, a pack's worth of vectors at a time.

use super::group::Group;
use super::{Packing, Workspace};
use crate::math::{Float, Pack, Simd, pack_starts, vectorized};

/// The lanes that each vector of a block ended with.
pub struct Partials<T> {
    pub(super) lanes: Workspace<T>,
    transposed: bool,
}

impl<T: Float> Partials<T> {
    /// Room for a block of at most `vectors` vectors.
    pub fn new(packing: Packing, vectors: usize) -> Self {
        let vectors = vectors.min(packing.block()).next_multiple_of(T::LANES);
        let mut lanes = Workspace::default();
        lanes.grow(vectors * if packing.transposed() { 1 } else { T::LANES });
        Self { lanes, transposed: packing.transposed() }
    }

    /// Writes the sum of each vector's lanes.
    pub fn add_up(&self, out: &mut [T]) {
        vectorized!(|simd| for first in pack_starts(out) {
            let mut sum = Pack::zero(simd);
            self.each_lane(
                simd,
                first,
                #[inline(always)]
                |lane| sum += lane,
            );
            sum.store(&mut out[first..]);
        });
    }

    /// Writes the largest of each vector's lanes.
    pub fn maximize(&self, out: &mut [T]) {
        vectorized!(|simd| for first in pack_starts(out) {
            let mut largest = Pack::splat(simd, T::of(f64::NEG_INFINITY));
            self.each_lane(
                simd,
                first,
                #[inline(always)]
                |lane| largest = largest.max(lane),
            );
            largest.store(&mut out[first..]);
        });
    }

    /// Calls `visit` with each lane in turn of a pack's worth of vectors, from `first` on.
    #[inline(always)]
    fn each_lane<S: Simd>(&self, simd: S, first: usize, mut visit: impl FnMut(Pack<T, S>)) {
        if self.transposed {
            return visit(Pack::load(simd, &self.lanes[first..][..T::LANES]));
        }
        let square = &self.lanes[first * T::LANES..][..T::LANES * T::LANES];
        for quarter in 0..4 {
            let columns = Pack::columns(simd, |i| &square[i * T::LANES + quarter * T::QUARTER..]);
            for &column in &columns[..T::QUARTER] {
                visit(column);
            }
        }
    }
}

/// For each vector of a block: its largest number, the sum of its others, and one more sum.
///
/// A sweep gets the first two from [`Pack::keep_larger_return_smaller`], so the largest is never added in and then
/// subtracted, which would cost the others their digits.
pub struct Reductions<T> {
    pub largest: Partials<T>,
    others: Partials<T>,
    pub sums: Partials<T>,
}

impl<T: Float> Reductions<T> {
    /// Room for a block of at most `vectors` vectors.
    pub fn new(packing: Packing, vectors: usize) -> Self {
        let [largest, others, sums] = [(); 3].map(|()| Partials::new(packing, vectors));
        Self { largest, others, sums }
    }

    /// Sets aside each lane's largest number, and the sum of its others.
    #[inline(always)]
    pub fn put_largest_and_others<S: Simd>(
        &mut self,
        group: Group<S>,
        largest: Pack<T, S>,
        others: Pack<T, S>,
    ) {
        group.put(largest, &mut self.largest);
        group.put(others, &mut self.others);
    }

    /// Writes the sum of all but the largest number of each vector. None may be negative.
    pub fn rests(&self, rests: &mut [T]) {
        vectorized!(|simd| for first in pack_starts(rests) {
            let [mut largest, mut displaced, mut others] = [Pack::zero(simd); 3];
            self.largest.each_lane(
                simd,
                first,
                #[inline(always)]
                |lane| displaced += largest.keep_larger_return_smaller(lane),
            );
            self.others.each_lane(
                simd,
                first,
                #[inline(always)]
                |lane| others += lane,
            );
            (displaced + others).store(&mut rests[first..]);
        });
    }
}
