//! Kernels over many vectors of one length, written once for short and for long ones.
//!
//! A *group* is what fills the lanes of a pack: one long vector, or a short one in each lane.
//! Whatever the [`Packing`], a kernel loops over the groups of a block, and *sweeps* each: it
//! visits the packs from the first entry to the last, and adds up some terms on the way.

use super::{Context, Packing, Partials, VectorBlock};
use crate::math::{Float, Pack, Simd};

impl Packing {
    /// The groups of a block of so many `vectors`.
    pub fn groups<'a>(self, cx: &'a Context, vectors: usize) -> Groups<'a> {
        debug_assert!(vectors <= self.block());
        Groups { cx, packing: self, vectors }
    }
}

/// The groups of one block.
#[derive(Clone, Copy)]
pub struct Groups<'a> {
    cx: &'a Context<'a>,
    packing: Packing,
    vectors: usize,
}

impl<'a> Groups<'a> {
    #[inline(always)]
    pub fn iter<S: Simd>(self, simd: S) -> impl Iterator<Item = Group<'a, S>> {
        let firsts = (0..self.vectors).step_by(self.packing.together);
        firsts.map(move |first| Group { simd, block: self, first })
    }
}

/// What a sweep that only stores has to add up.
type NoTerms<T, S> = [Pack<T, S>; 0];

/// One long vector of a block, or a pack's worth of short ones.
#[derive(Clone, Copy)]
pub struct Group<'a, S> {
    simd: S,
    block: Groups<'a>,
    /// The number in the block of its first vector.
    first: usize,
}

impl<S: Simd> Group<'_, S> {
    #[inline(always)]
    pub fn constant<T: Float>(self, x: f64) -> Pack<T, S> {
        Pack::splat(self.simd, T::of(x))
    }

    /// Each lane's entry in a table that has one for each vector of the block.
    #[inline(always)]
    pub fn get<T: Float>(self, table: &[T]) -> Pack<T, S> {
        if self.block.packing.transposed() {
            Pack::load(self.simd, &table[self.first..])
        } else {
            Pack::splat(self.simd, table[self.first])
        }
    }

    /// Sets aside lanes that are to be reduced to a number for each vector.
    #[inline(always)]
    pub fn put<T: Float>(self, lanes: Pack<T, S>, partials: &mut Partials<T>) {
        let stride = if self.block.packing.transposed() { 1 } else { T::LANES };
        lanes.store(&mut partials.lanes[self.first * stride..][..T::LANES]);
    }

    /// Loads a pack from a [`Packing::workspace`].
    #[inline(always)]
    pub fn load<T: Float>(self, workspace: &[T], at: usize) -> Pack<T, S> {
        Pack::load(self.simd, &workspace[self.first * self.block.packing.width + at..][..T::LANES])
    }

    /// Stores a pack in one.
    #[inline(always)]
    pub fn store<T: Float>(
        self,
        lanes: Pack<T, S>,
        workspace: &mut [T],
        at: usize,
    ) -> NoTerms<T, S> {
        lanes.store(&mut workspace[self.first * self.block.packing.width + at..][..T::LANES]);
        []
    }

    /// Stores a pack of the result, within [`Packing::write`]. It may overrun into the next
    /// vector, which is written later.
    #[inline(always)]
    pub fn write<T: Float>(self, lanes: Pack<T, S>, out: &mut [T], at: usize) -> NoTerms<T, S> {
        lanes.store(&mut out[self.first * self.block.packing.length + at..]);
        []
    }

    /// Calls `visit(at, packs)` on each pack of the operands, and adds up what it returns, lane by
    /// lane. Lanes past the end of a vector hold the operand's padding.
    #[inline(always)]
    pub fn sweep<T: Float, const N: usize, const M: usize>(
        self,
        operands: [&VectorBlock<T>; N],
        mut visit: impl FnMut(usize, [Pack<T, S>; N]) -> [Pack<T, S>; M],
    ) -> [Pack<T, S>; M] {
        let Groups { cx, packing, .. } = self.block;
        let (zero, end) = (Pack::zero(self.simd), packing.length * packing.together);
        let whole = end - end % T::LANES;
        let stretch = Packing::PACKS_PER_SUM * T::LANES;
        let mut data = [&[][..]; N];
        for (data, operand) in data.iter_mut().zip(operands) {
            *data = operand.group(packing, self.first);
        }
        // Stretches are added in `T` and their totals in `f64`, so a long sum loses no more.
        let (mut sums, mut totals) = ([zero; M], [0.0; M]);
        let mut packs = [zero; N];
        let mut at = 0;
        loop {
            let stretch_end = whole.min(at + stretch);
            while at < stretch_end {
                for (pack, data) in packs.iter_mut().zip(data) {
                    *pack = Pack::load(self.simd, &data[at..at + T::LANES]);
                }
                add(&mut sums, visit(at, packs));
                at += T::LANES;
            }
            if at == whole || at.is_multiple_of(1 << 20) && cx.check().is_err() {
                break;
            }
            for (total, sum) in totals.iter_mut().zip(&mut sums) {
                *total += std::mem::replace(sum, zero).sum().wide();
            }
        }
        if whole < end {
            for ((pack, data), operand) in packs.iter_mut().zip(data).zip(operands) {
                *pack =
                    Pack::load(self.simd, &data[whole..]).pad_from(end - whole, operand.padding);
            }
            add(&mut sums, visit(whole, packs));
        }
        if whole > stretch {
            for (sum, total) in sums.iter_mut().zip(totals) {
                // It goes into lane 0.
                *sum += zero.constant(total).zero_from(1);
            }
        }
        sums
    }
}

#[inline(always)]
fn add<T: Float, S: Simd, const M: usize>(sums: &mut [Pack<T, S>; M], terms: [Pack<T, S>; M]) {
    for (sum, term) in sums.iter_mut().zip(terms) {
        *sum += term;
    }
}
