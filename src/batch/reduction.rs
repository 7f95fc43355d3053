//! From the lanes that sweeps end with to one number for each vector.
//!
//! Reducing across lanes is slow, so a kernel only sets its lanes aside. A pass of its own then
//! reduces them for the whole block, a pack's worth of vectors at a time.

use super::group::Group;
use super::{Cost, Groups, Packing, Rows, Workspace};
use crate::math::{Float, Pack, Simd, pack_starts, vectorized};

/// The packs of a vector that outgrows one core's cache, and is worth sharing among threads.
const VERY_LONG: usize = 1 << 14;
/// The packs that a thread then sweeps at once.
const SEGMENT: usize = 1 << 11;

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
    pub fn rests(&self, out: &mut [T]) {
        self.rests_and_largest(out, None);
    }

    /// Writes the [`rests`](Self::rests), and the largest numbers if they are wanted.
    pub fn rests_and_largest(&self, rests: &mut [T], mut maxima: Option<&mut [T]>) {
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
            if let Some(maxima) = &mut maxima {
                largest.store(&mut maxima[first..]);
            }
        });
    }

    /// Runs a `kernel` that writes nothing but these reductions, and so can share a very long
    /// vector among threads. Segments are cut by size alone and merged in order, so threads do not
    /// change the rounding.
    pub fn reduce(&mut self, groups: Groups, kernel: &(dyn Fn(Groups, &mut Self) + Sync)) {
        let Groups { cx, packing, vectors, .. } = groups;
        if packing.length <= VERY_LONG * T::LANES {
            return kernel(groups, self);
        }
        debug_assert_eq!(vectors, 1);
        let segment = SEGMENT * T::LANES;
        let mut parts = vec![Reduced::default(); packing.length.div_ceil(segment)];
        // The only error is an interrupt, which discards the result anyway.
        let _ = cx.for_each(
            Rows::new(&mut parts, 1),
            Cost::elementary::<T>(segment),
            |first, run, cx| {
                let mut lanes = Self::new(packing, 1);
                for (start, part) in (first * segment..).step_by(segment).zip(run.data) {
                    let end = packing.length.min(start + segment);
                    kernel(Groups { cx, packing, vectors, start, end }, &mut lanes);
                    *part = (1..T::LANES)
                        .map(|lane| lanes.lane(lane))
                        .fold(lanes.lane(0), Reduced::merge);
                }
                Ok(())
            },
        );
        let whole = parts.into_iter().reduce(Reduced::merge).unwrap_or_default();
        // The other lanes must add nothing to a rest, and exceed no maximum.
        self.set_lane(0, whole);
        for lane in 1..T::LANES {
            self.set_lane(lane, Reduced { largest: whole.largest.min(0.0), others: 0.0, sum: 0.0 });
        }
    }

    fn lane(&self, lane: usize) -> Reduced {
        let [largest, others, sum] =
            [&self.largest, &self.others, &self.sums].map(|it| it.lanes[lane].wide());
        Reduced { largest, others, sum }
    }

    fn set_lane(&mut self, lane: usize, reduced: Reduced) {
        self.largest.lanes[lane] = T::of(reduced.largest);
        self.others.lanes[lane] = T::of(reduced.others);
        self.sums.lanes[lane] = T::of(reduced.sum);
    }
}

/// The [`Reductions`] of a part of one vector.
#[derive(Clone, Copy, Default)]
struct Reduced {
    largest: f64,
    others: f64,
    sum: f64,
}

impl Reduced {
    fn merge(self, more: Self) -> Self {
        let others = self.others + more.others + self.largest.min(more.largest);
        Self { largest: self.largest.max(more.largest), others, sum: self.sum + more.sum }
    }
}
