//! Solving with the factors of many vectors, which lie in groups with one vector in each lane.

use crate::batch::Context;
pub(super) use crate::linalg::thresholds::SOLVE_SIDE_BY_SIDE as SIDE_BY_SIDE;
use crate::linalg::{Matrix, Order, solve, solve_side_by_side};
use crate::math::lanes::dot;
use crate::math::{Float, Pack, vectorized};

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
        Self { dim, entries: packs, is_shared: false }
    }

    /// Overwrites each vector r with L⁻¹r.
    pub fn solve(self, cx: &Context, groups: &mut [T]) {
        self.substitute(cx, Order::Forward, groups);
    }

    /// Overwrites each vector r with L⁻ᵀr.
    pub fn solve_transposed(self, cx: &Context, groups: &mut [T]) {
        self.substitute(cx, Order::Backward, groups);
    }

    fn substitute(self, cx: &Context, order: Order, groups: &mut [T]) {
        match self.is_shared {
            true => solve(cx, Matrix::square(self.entries, self.dim), order, groups),
            false => solve_side_by_side(self.dim, self.entries, order, groups),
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
