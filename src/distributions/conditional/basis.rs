//! The orthonormal vectors of one draw, of which each row takes some as its basis Q.

use super::lanes::LaneLayout;
use super::plan::{Rotation, Step};
use crate::math::lanes::add_multiple;
use crate::math::{Float, Pack, Simd};

/// The most times that a direction is projected. Each gains all the digits of the precision.
const MOST_PROJECTIONS: usize = 4;

/// The vectors that a plan numbers, as far as the current row reaches. They are 0 beyond that.
pub struct Vectors<'a, T> {
    pub data: &'a mut [T],
    pub stride: usize,
    pub length: usize,
}

impl<T: Float> Vectors<'_, T> {
    #[inline(always)]
    fn range(&self, number: usize) -> std::ops::Range<usize> {
        number * self.stride..number * self.stride + self.length
    }

    #[inline(always)]
    fn get(&self, number: usize) -> &[T] {
        &self.data[self.range(number)]
    }

    #[inline(always)]
    pub fn get_mut(&mut self, number: usize) -> &mut [T] {
        let range = self.range(number);
        &mut self.data[range]
    }

    /// Turns the basis of a step's source into that of its neighbours.
    #[inline(always)]
    pub fn change_basis<S: Simd>(&mut self, simd: S, step: &Step) {
        for &[from, to] in &step.copies {
            self.data.copy_within(self.range(from), to * self.stride);
        }
        for &Rotation { pair: [a, b], cos, sin } in &step.rotations {
            let ranges = [self.range(a), self.range(b)];
            let [a, b] = self.data.get_disjoint_mut(ranges).expect("a rotation has two vectors");
            for (a, b) in a.chunks_exact_mut(T::LANES).zip(b.chunks_exact_mut(T::LANES)) {
                let (x, y) = (Pack::load(simd, a), Pack::load(simd, b));
                x.mul_add(cos, y * sin).store(a);
                x.mul_add(-sin, y * cos).store(b);
            }
        }
    }

    /// Writes Q x to `coordinates`, and returns 1/‖x − QᵀQ x‖, or 0 if nothing is left of x.
    ///
    /// Where most of x cancels, the rest would pass on the errors of Q enlarged. So that rest takes
    /// the place of x, and is projected again. Each factor decides this by itself.
    #[inline(always)]
    pub fn project<S: Simd>(
        &self,
        simd: S,
        lanes: LaneLayout,
        basis: &[usize],
        x: &mut [T],
        coordinates: &mut [T],
    ) -> Pack<T, S> {
        let mut projections = 0;
        loop {
            let mut removed = Pack::zero(simd);
            for (&number, out) in basis.iter().zip(coordinates.chunks_exact_mut(T::LANES)) {
                let along = lanes.dot(simd, self.get(number), x);
                removed = along.mul_add(along, removed);
                along.store(out);
            }
            let rest = lanes.dot(simd, x, x) - removed;
            // Less than 60% of ‖x‖² is left. Seeded draws depend on this bound.
            let cancels = rest.lt(removed * 1.5);
            projections += 1;
            if !cancels.any() || projections == MOST_PROJECTIONS {
                return (!cancels & rest.gt(T::TINY)).select_or_zero(1.0 / rest.sqrt());
            }
            for (&number, along) in basis.iter().zip(coordinates.chunks_exact(T::LANES)) {
                add_multiple(cancels.select_or_zero(-Pack::load(simd, along)), self.get(number), x);
            }
        }
    }

    /// One pack of Qᵀ `coordinates` and of Qᵀ `loadings`.
    #[inline(always)]
    pub fn combine<S: Simd>(
        &self,
        simd: S,
        basis: &[usize],
        coordinates: &[T],
        loadings: &[T],
        at: usize,
    ) -> (Pack<T, S>, Pack<T, S>) {
        let [mut projection, mut known_part] = [Pack::zero(simd); 2];
        for ((&number, along), &loading) in
            basis.iter().zip(coordinates.chunks_exact(T::LANES)).zip(loadings)
        {
            let q = Pack::load(simd, &self.data[number * self.stride + at..][..T::LANES]);
            projection = q.mul_add(Pack::load(simd, along), projection);
            known_part = q.mul_add(Pack::splat(simd, loading), known_part);
        }
        (projection, known_part)
    }
}
