//! Solving with the factors of many vectors, which lie in groups with one vector in each lane.

use crate::batch::Context;
use crate::linalg::Lower;
use crate::math::lanes::{dot, pack_at};
use crate::math::microkernel::Order;
use crate::math::{Float, Pack, Simd, vectorized};

/// The largest factors that go into lanes too, so that vectors with different ones make one group.
pub(super) const SIDE_BY_SIDE: usize = 16;

/// The L of each vector.
#[derive(Clone, Copy)]
pub(super) struct Factors<'a, T> {
    dim: usize,
    entries: &'a [T],
    is_shared: bool,
}

impl<'a, T: Float> Factors<'a, T> {
    /// One for all.
    pub fn shared(dim: usize, factor: &'a [T]) -> Self {
        Self { dim, entries: factor, is_shared: true }
    }

    /// For each group, a pack for each entry.
    pub fn side_by_side(dim: usize, packs: &'a [T]) -> Self {
        debug_assert!(dim <= SIDE_BY_SIDE);
        Self { dim, entries: packs, is_shared: false }
    }

    /// Overwrites each vector r with L⁻¹r.
    pub fn solve(self, cx: &Context, groups: &mut [T]) {
        match self.dim > SIDE_BY_SIDE {
            true => Lower::new(self.dim, self.entries).solve(cx, groups),
            false => self.solve_small(Order::Forward, groups),
        }
    }

    /// The same with Lᵀ.
    pub fn solve_transposed(self, cx: &Context, groups: &mut [T]) {
        match self.dim > SIDE_BY_SIDE {
            true => Lower::new(self.dim, self.entries).solve_transposed(cx, groups),
            false => self.solve_small(Order::Backward, groups),
        }
    }

    /// Substitution, one entry of every vector at a time, so that no division waits for another:
    ///
    /// ```text
    /// yₖ = (rₖ − Σⱼ₍<ₖ₎ Lₖⱼ yⱼ) / Lₖₖ        or        yₖ = (rₖ − Σⱼ₍>ₖ₎ Lⱼₖ yⱼ) / Lₖₖ
    /// ```
    fn solve_small(self, order: Order, groups: &mut [T]) {
        let dim = self.dim;
        vectorized!(|simd| for step in 0..dim {
            let (k, solved, [by_k, by_j]) = match order {
                Order::Forward => (step, 0..step, [dim, 1]),
                Order::Backward => (dim - 1 - step, dim - step..dim, [1, dim]),
            };
            for (group, packs) in groups.chunks_exact_mut(dim * T::LANES).enumerate() {
                let mut rest = pack_at(simd, packs, k);
                for j in solved.clone() {
                    let entry = self.entry(simd, group, k * by_k + j * by_j);
                    rest = (-entry).mul_add(pack_at(simd, packs, j), rest);
                }
                let y = rest / self.entry(simd, group, k * dim + k);
                y.store(&mut packs[k * T::LANES..][..T::LANES]);
            }
        });
    }

    #[inline(always)]
    fn entry<S: Simd>(self, simd: S, group: usize, at: usize) -> Pack<T, S> {
        match self.is_shared {
            true => Pack::splat(simd, self.entries[at]),
            false => pack_at(simd, self.entries, group * self.dim * self.dim + at),
        }
    }
}

/// Σₖ yₖ², for each lane of some `groups`.
pub(super) fn sum_squares<T: Float>(groups: &[T], out: &mut [T]) {
    let size = groups.len() / (out.len() / T::LANES);
    vectorized!(
        |simd| for (packs, out) in groups.chunks(size).zip(out.chunks_exact_mut(T::LANES)) {
            let mut total = Pack::zero(simd);
            // Runs are added apart, so that a long sum is as good as a short one.
            for run in packs.chunks(128 * T::LANES) {
                total += dot(simd, run, run);
            }
            total.store(out);
        }
    );
}
