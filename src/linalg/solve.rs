//! Solving with a lower triangular L, or with its transpose, by substitution:
//!
//! ```text
//! forward, for L:  xᵢ = (bᵢ − Σₖ₍<ᵢ₎ Lᵢₖ xₖ) / Lᵢᵢ        backward, for Lᵀ:  xᵢ = (bᵢ − Σₖ₍>ᵢ₎ Lₖᵢ xₖ) / Lᵢᵢ
//! ```
//!
//! The right-hand sides come in *panels*, with a vector b in each lane and a pack for each entry.
//! Each b is overwritten with its x.

use super::Matrix;
use super::microkernel::{GROUP, Order, group, group_of_rows, substitute};
use super::thresholds::SOLVE_SIDE_BY_SIDE;
use crate::batch::Context;
use crate::math::lanes::pack_at;
use crate::math::{Float, Pack, Simd, vectorized};

/// Solves with one L, which lies row by row, for all the vectors of some `panels`.
pub fn solve<T: Float>(cx: &Context, l: Matrix<T>, order: Order, panels: &mut [T]) {
    assert!(l.rows == l.columns && l.column_stride == 1, "L must be square, and lie row by row");
    match order {
        _ if l.rows <= SOLVE_SIDE_BY_SIDE => vectorized!(|simd| solve_small(
            simd,
            l.rows,
            order,
            #[inline(always)]
            |_, i, k| Pack::splat(simd, l.data[i * l.row_stride + k]),
            panels,
        )),
        Order::Forward => solve_forward(cx, l, panels),
        Order::Backward => solve_backward(cx, l, panels),
    }
}

/// Solves with an L for each vector. For each panel, `factors` has a pack for each entry of a square.
pub fn solve_side_by_side<T: Float>(dim: usize, factors: &[T], order: Order, panels: &mut [T]) {
    vectorized!(|simd| solve_small(
        simd,
        dim,
        order,
        #[inline(always)]
        |panel, i, k| pack_at(simd, factors, (panel * dim + i) * dim + k),
        panels,
    ));
}

/// Finds one entry of every vector at a time, so that no division waits for another. A panel's Lᵢₖ
/// is `entry(panel, i, k)`.
#[inline(always)]
fn solve_small<T: Float, S: Simd>(
    simd: S,
    dim: usize,
    order: Order,
    entry: impl Fn(usize, usize, usize) -> Pack<T, S>,
    panels: &mut [T],
) {
    for step in 0..dim {
        let i = if let Order::Forward = order { step } else { dim - 1 - step };
        for (panel, packs) in panels.chunks_exact_mut(dim * T::LANES).enumerate() {
            let mut rest = pack_at(simd, packs, i);
            match order {
                Order::Forward => {
                    for k in 0..i {
                        rest = (-entry(panel, i, k)).mul_add(pack_at(simd, packs, k), rest);
                    }
                }
                Order::Backward => {
                    for k in i + 1..dim {
                        rest = (-entry(panel, k, i)).mul_add(pack_at(simd, packs, k), rest);
                    }
                }
            }
            (rest / entry(panel, i, i)).store(&mut packs[i * T::LANES..][..T::LANES]);
        }
    }
}

/// Takes a group of L's rows at a time, which all the panels share.
fn solve_forward<T: Float>(cx: &Context, l: Matrix<T>, panels: &mut [T]) {
    vectorized!(|simd| for number in cx.rows(l.rows.div_ceil(GROUP)) {
        let group = group(0..l.rows, number);
        let rows = group_of_rows(l.data, l.row_stride, group.clone(), group.end);
        for panel in panels.chunks_exact_mut(l.rows * T::LANES) {
            substitute(
                simd,
                Order::Forward,
                [group.clone(), 0..group.start],
                |i, k| rows[i][k],
                #[inline(always)]
                |i, rest| divide(rest, rows[i][group.start + i]),
                panel,
            );
        }
    });
}

/// Takes a group of L's columns at a time, from the last.
fn solve_backward<T: Float>(cx: &Context, l: Matrix<T>, panels: &mut [T]) {
    let count = l.rows.div_ceil(GROUP);
    vectorized!(|simd| for done in cx.rows(count) {
        let group = group(0..l.rows, count - 1 - done);
        // Only the last group can be short. It goes first, so no row that it lacks is asked for.
        let entry = |i: usize, k: usize| l.data[k * l.row_stride + group.start..][..group.len()][i];
        for panel in panels.chunks_exact_mut(l.rows * T::LANES) {
            substitute(
                simd,
                Order::Backward,
                [group.clone(), group.end..l.rows],
                entry,
                #[inline(always)]
                |i, rest| divide(rest, entry(i, group.start + i)),
                panel,
            );
        }
    });
}

/// `rest / diagonal`. The next row waits for this, so it multiplies by a reciprocal, which can be
/// found before `rest` is. Only a subnormal, whose reciprocal may overflow, is really divided by.
#[inline(always)]
fn divide<T: Float, S: Simd>(rest: Pack<T, S>, diagonal: T) -> Pack<T, S> {
    match diagonal >= T::of(T::TINY) {
        true => rest * Pack::splat(rest.simd(), T::ONE / diagonal),
        false => rest / Pack::splat(rest.simd(), diagonal),
    }
}
