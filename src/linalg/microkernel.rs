//! The inner loops of matrix products and triangular solves.
//!
//! Each makes a few rows at once, whose sums stay in registers. Callers say through closures where
//! the operands lie. Each lane is one sum in one order, whatever the processor.

use std::ops::Range;

use fearless_simd::prelude::*;

use crate::math::lanes::pack_at;
use crate::math::{Float, Pack};

/// The rows in a group. With fewer, a processor would wait for each sum's last multiply-add.
pub const GROUP: usize = 8;

/// Runs the body with `i` each of the constants below [`GROUP`]. Left to itself, the compiler does
/// not unroll a triangular loop, and then a group's packs do not stay in registers.
macro_rules! each_row {
    ($i:ident in $rows:expr, $body:block) => {
        $crate::linalg::microkernel::each_row!($i, { if $i < $rows $body })
    };
    ($i:ident, $body:block) => {
        $crate::linalg::microkernel::each_row!($i, $body, 0 1 2 3 4 5 6 7)
    };
    ($i:ident, $body:block, $($row:literal)*) => {$({
        let $i: usize = $row;
        $body
    })*};
}

pub(crate) use each_row;

/// Whether a pack fits in one register, as it does with AVX-512.
#[inline(always)]
pub fn is_one_register<S: Simd>(_: S) -> bool {
    S::f64s::LEN == f64::LANES
}

/// For each term k and its row of `right`, in order: sums\[i\] += left(i, k) · (the packs of that row).
#[inline(always)]
pub fn add_products<'a, T: Float, S: Simd, const ROWS: usize, const PACKS: usize>(
    simd: S,
    left: impl Fn(usize, usize) -> T,
    right: impl Iterator<Item = (usize, &'a [T])>,
    sums: &mut [[Pack<T, S>; PACKS]; ROWS],
) {
    const { assert!(ROWS <= GROUP) };
    for (k, row) in right {
        let mut packs = [Pack::zero(simd); PACKS];
        for (p, pack) in packs.iter_mut().enumerate() {
            *pack = pack_at(simd, row, p);
        }
        each_row!(i in ROWS, {
            let entry = Pack::splat(simd, left(i, k));
            for p in 0..PACKS {
                sums[i][p] = packs[p].mul_add(entry, sums[i][p]);
            }
        });
    }
}

/// Rows of A B: Σₖ left(i, k) · (pack k of `panel`) over some `terms` k, in order, for each row i.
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
    if is_one_register(simd) {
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
    let mut sums = [[Pack::zero(simd)]; ROWS];
    let packs = panel[terms.start * T::LANES..].chunks_exact(T::LANES);
    add_products(simd, |i, k| left(first + i, k), terms.zip(packs), &mut sums);
    *sums.as_flattened().first_chunk().expect("each row has a pack")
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
    /// From the last, for an upper triangular one.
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

/// One of the [`groups`] that cover some `rows`.
#[inline(always)]
pub fn group(rows: Range<usize>, number: usize) -> Range<usize> {
    let top = rows.start + number * GROUP;
    top..rows.end.min(top + GROUP)
}

/// The first `length` entries of a `group` of rows. The last row stands in for any that it lacks.
#[inline(always)]
pub fn group_of_rows<T>(
    data: &[T],
    stride: usize,
    group: Range<usize>,
    length: usize,
) -> [&[T]; GROUP] {
    let mut rows = [data; GROUP];
    for (i, row) in rows.iter_mut().enumerate() {
        *row = &data[(group.start + i).min(group.end - 1) * stride..][..length];
    }
    rows
}
