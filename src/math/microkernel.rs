//! The inner loops of matrix products and triangular solves.
//!
//! Both make a group of rows at once, with a pack for each row. Callers say through closures where
//! the operands lie. Each lane is one sum in one order, whatever the processor.

use std::ops::Range;

use fearless_simd::prelude::*;

use super::lanes::pack_at;
use super::{Float, Pack};

/// The rows in a group. With fewer, a processor would wait for each sum's last multiply-add.
pub const GROUP: usize = 8;

/// Runs the body with `i` each of the constants below [`GROUP`]. Left to itself, the compiler does
/// not unroll a triangular loop, and then a group's packs do not stay in registers.
macro_rules! each_row {
    ($i:ident, $body:block) => {
        $crate::math::microkernel::each_row!($i, $body, 0 1 2 3 4 5 6 7)
    };
    ($i:ident, $body:block, $($row:literal)*) => {$({
        let $i: usize = $row;
        $body
    })*};
}

pub(crate) use each_row;

/// Σₖ left(i, k) · (pack k of `panel`) over some `terms` k, in order, for each row i of a group.
///
/// Only the first `height` sums are wanted, but `left` may be asked for the entries of them all.
#[inline(always)]
pub fn products<T: Float, S: Simd>(
    simd: S,
    height: usize,
    terms: Range<usize>,
    left: impl Fn(usize, usize) -> T,
    panel: &[T],
) -> [Pack<T, S>; GROUP] {
    if S::f64s::LEN == f64::LANES {
        return sums_from_row(simd, 0, terms, &left, panel);
    }
    // Where a pack takes several registers, there are only enough of them for half a group. The
    // first half has to wait in memory, or the compiler spills some of the second.
    const HALF: usize = GROUP / 2;
    let mut halves = [[Pack::zero(simd); HALF]; 2];
    halves[0] = sums_from_row(simd, 0, terms.clone(), &left, panel);
    if height > HALF {
        std::hint::black_box(&mut halves);
        halves[1] = sums_from_row(simd, HALF, terms, &left, panel);
    }
    let [[a, b, c, d], [e, f, g, h]] = halves;
    [a, b, c, d, e, f, g, h]
}

#[inline(always)]
fn sums_from_row<T: Float, S: Simd, const ROWS: usize>(
    simd: S,
    first: usize,
    terms: Range<usize>,
    left: &impl Fn(usize, usize) -> T,
    panel: &[T],
) -> [Pack<T, S>; ROWS] {
    let mut sums = [Pack::zero(simd); ROWS];
    let packs = panel[terms.start * T::LANES..].chunks_exact(T::LANES);
    for (k, pack) in terms.zip(packs) {
        let right = Pack::load(simd, pack);
        for (i, sum) in sums.iter_mut().enumerate() {
            *sum = right.mul_add(Pack::splat(simd, left(first + i, k)), *sum);
        }
    }
    sums
}

/// Writes the first `height` packs of a group to `out`, in order and `stride` apart.
#[inline(always)]
pub fn store_group<T: Float, S: Simd>(
    packs: [Pack<T, S>; GROUP],
    height: usize,
    stride: usize,
    out: &mut [T],
) {
    each_row!(i, {
        if i < height {
            packs[i].store(&mut out[i * stride..]);
        }
    });
}

/// The order in which substitution finds its unknowns.
#[derive(Clone, Copy)]
pub enum Order {
    /// From the first, for a lower triangular matrix.
    Forward,
    Backward,
}

/// Solves a `group` of the rows of a panel, in place:
///
/// ```text
/// xᵢ = divide(i, bᵢ − Σₖ entry(i, k) · xₖ)
/// ```
///
/// Here i counts from the top of the group, and k from the top of the panel. The sum is over the
/// rows that are already `solved`, and then over those of the group that `order` puts before i.
/// As in [`products`], `entry` may be asked for rows that a short group lacks.
#[inline(always)]
pub fn substitute<T: Float, S: Simd>(
    simd: S,
    order: Order,
    [group, solved]: [Range<usize>; 2],
    entry: impl Fn(usize, usize) -> T,
    divide: impl Fn(usize, Pack<T, S>) -> Pack<T, S>,
    panel: &mut [T],
) {
    let (top, height) = (group.start, group.len());
    let mut sums = products(simd, height, solved, &entry, panel);
    let row = |step: usize| if let Order::Forward = order { step } else { GROUP - 1 - step };
    each_row!(step, {
        let i = row(step);
        if i < height {
            let x = divide(i, pack_at(simd, panel, top + i) - sums[i]);
            x.store(&mut panel[(top + i) * T::LANES..][..T::LANES]);
            for later in step + 1..GROUP {
                let later = row(later);
                sums[later] = x.mul_add(Pack::splat(simd, entry(later, top + i)), sums[later]);
            }
        }
    });
}

/// The groups that cover some `rows`, from the first.
#[inline(always)]
pub fn groups(rows: Range<usize>) -> impl Iterator<Item = Range<usize>> {
    (0..rows.len().div_ceil(GROUP)).map(move |number| group(rows.clone(), number))
}

/// One of those.
#[inline(always)]
pub fn group(rows: Range<usize>, number: usize) -> Range<usize> {
    let top = rows.start + number * GROUP;
    top..rows.end.min(top + GROUP)
}
