//! Kernels over many vectors of one length, written once for short and for long ones.
//!
//! Whatever the [`Packing`], a kernel sweeps the packs of one [`Group`] at a time.

use std::ops::Range;

use super::{Block, Packing, Pulse, Rows, Workspace};
use crate::math::{Pack, Real, Simd, pack_starts, vectorized};

/// The packs of a vector that outgrows one core's cache, and is worth sharing among threads.
const VERY_LONG: usize = 1 << 14;
/// The packs that a thread then tallies at once.
const SEGMENT: usize = 1 << 11;

impl Packing {
    /// Room to reduce a block of at most `vectors` vectors.
    pub fn partials<T: Real>(self, vectors: usize) -> Partials<T> {
        let vectors = vectors.min(self.block()).next_multiple_of(T::LANES);
        let mut lanes = Workspace::default();
        lanes.grow(vectors * if self.transposed() { 1 } else { T::LANES });
        Partials { lanes, transposed: self.transposed() }
    }

    #[inline(always)]
    pub fn groups<'a, S: Simd>(self, simd: S, vectors: usize, pulse: &'a Pulse) -> Groups<'a, S> {
        Groups { next: Group { simd, packing: self, pulse, first: 0 }, vectors }
    }
}

/// The lanes that each vector of a block ended with, to be reduced in a pass of its own.
pub struct Partials<T> {
    lanes: Workspace<T>,
    transposed: bool,
}

impl<T: Real> Partials<T> {
    pub fn sums(&self, out: &mut [T]) {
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

    pub fn largest(&self, out: &mut [T]) {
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
    pub fn each_lane<S: Simd>(&self, simd: S, first: usize, mut visit: impl FnMut(Pack<T, S>)) {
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

pub struct Groups<'a, S> {
    next: Group<'a, S>,
    vectors: usize,
}

impl<'a, S: Simd> Iterator for Groups<'a, S> {
    type Item = Group<'a, S>;

    #[inline(always)]
    fn next(&mut self) -> Option<Self::Item> {
        let group = self.next;
        self.next.first += group.packing.together;
        (group.first < self.vectors).then_some(group)
    }
}

/// What a sweep that only stores has to add up.
type NoTerms<T, S> = [Pack<T, S>; 0];

/// One long vector of a block, or a pack's worth of short ones.
#[derive(Clone, Copy)]
pub struct Group<'a, S> {
    simd: S,
    packing: Packing,
    pulse: &'a Pulse<'a>,
    first: usize,
}

impl<S: Simd> Group<'_, S> {
    #[inline(always)]
    pub fn zero<T: Real>(self) -> Pack<T, S> {
        Pack::zero(self.simd)
    }

    /// Each lane's entry in a table that has one for each vector of the block.
    #[inline(always)]
    pub fn get<T: Real>(self, table: &[T]) -> Pack<T, S> {
        if self.packing.transposed() {
            Pack::load(self.simd, &table[self.first..])
        } else {
            Pack::splat(self.simd, table[self.first])
        }
    }

    /// Sets aside lanes that are to be reduced to a number for each vector.
    #[inline(always)]
    pub fn put<T: Real>(self, lanes: Pack<T, S>, partials: &mut Partials<T>) {
        let stride = if self.packing.transposed() { 1 } else { T::LANES };
        lanes.store(&mut partials.lanes[self.first * stride..][..T::LANES]);
    }

    /// Loads a pack from a [`Packing::workspace`].
    #[inline(always)]
    pub fn recall<T: Real>(self, workspace: &[T], at: usize) -> Pack<T, S> {
        Pack::load(self.simd, &workspace[self.first * self.packing.width + at..][..T::LANES])
    }

    #[inline(always)]
    pub fn keep<T: Real>(self, lanes: Pack<T, S>, workspace: &mut [T], at: usize) -> NoTerms<T, S> {
        lanes.store(&mut workspace[self.first * self.packing.width + at..][..T::LANES]);
        []
    }

    /// Stores a pack of the result. It may overrun into the next vector, which is written later.
    #[inline(always)]
    pub fn write<T: Real>(self, lanes: Pack<T, S>, out: &mut [T], at: usize) -> NoTerms<T, S> {
        lanes.store(&mut out[self.first * self.packing.length + at..]);
        []
    }

    /// Calls `visit(at, packs)` on each pack of the operands, and adds up what it returns, lane by
    /// lane. Lanes past the end of a vector hold the operand's padding.
    #[inline(always)]
    pub fn sweep<T: Real, const N: usize, const M: usize>(
        self,
        operands: [&Block<T>; N],
        visit: impl FnMut(usize, [Pack<T, S>; N]) -> [Pack<T, S>; M],
    ) -> [Pack<T, S>; M] {
        self.sweep_over(0..self.packing.length * self.packing.together, operands, visit)
    }

    /// A sweep that only adds up two `terms`, and so can share a very long vector among threads.
    /// Of the first term, which is at least `lowest`, each lane keeps its largest apart.
    #[inline(always)]
    pub fn tally<T: Real, const N: usize>(
        self,
        operands: [&Block<T>; N],
        lowest: f64,
        terms: impl Fn([Pack<T, S>; N]) -> [Pack<T, S>; 2] + Sync,
    ) -> Tally<Pack<T, S>> {
        let Self { simd, packing, pulse, first } = self;
        if packing.length <= VERY_LONG * T::LANES {
            return self.tally_over(0..packing.length * packing.together, operands, lowest, &terms);
        }
        let whole = tally_segments(packing.length, SEGMENT * T::LANES, pulse, &|range, pulse| {
            vectorized!(simd, {
                let group = Group { simd, packing, pulse, first };
                let Tally { largest, others, sum } =
                    group.tally_over(range, operands, lowest, &terms);
                let lanes = largest.to_array().map(|largest| Tally {
                    largest: largest.wide(),
                    others: 0.0,
                    sum: 0.0,
                });
                let sums =
                    Tally { largest: lowest, others: others.sum().wide(), sum: sum.sum().wide() };
                lanes[..T::LANES].iter().fold(sums, Tally::merge)
            })
        });
        let zero = self.zero::<T>();
        Tally {
            largest: zero.constant(whole.largest).pad_from(1, T::of(lowest)),
            others: zero.constant(whole.others).keep_first(1),
            sum: zero.constant(whole.sum).keep_first(1),
        }
    }

    #[inline(always)]
    fn tally_over<T: Real, const N: usize>(
        self,
        range: Range<usize>,
        operands: [&Block<T>; N],
        lowest: f64,
        terms: &impl Fn([Pack<T, S>; N]) -> [Pack<T, S>; 2],
    ) -> Tally<Pack<T, S>> {
        let mut largest = self.zero().constant(lowest);
        let [others, sum] = self.sweep_over(
            range,
            operands,
            #[inline(always)]
            |_, packs| {
                let [first, second] = terms(packs);
                [largest.keep_larger(first), second]
            },
        );
        Tally { largest, others, sum }
    }

    #[inline(always)]
    fn sweep_over<T: Real, const N: usize, const M: usize>(
        self,
        Range { start, end: length }: Range<usize>,
        operands: [&Block<T>; N],
        mut visit: impl FnMut(usize, [Pack<T, S>; N]) -> [Pack<T, S>; M],
    ) -> [Pack<T, S>; M] {
        let zero = Pack::zero(self.simd);
        let (whole, run) = (length - length % T::LANES, Packing::RUN * T::LANES);
        let (mut data, mut packs) = ([&[][..]; N], [zero; N]);
        for (data, operand) in data.iter_mut().zip(operands) {
            *data = operand.group(self.packing, self.first);
        }
        // Runs are added in `T` and their totals in `f64`, so a long sum is as good as a short one.
        let (mut sums, mut earlier, mut at) = ([zero; M], [0.0; M], start);
        loop {
            let end = whole.min(at + run);
            while at < end {
                for (pack, data) in packs.iter_mut().zip(data) {
                    *pack = Pack::load(self.simd, &data[at..at + T::LANES]);
                }
                add(&mut sums, visit(at, packs));
                at += T::LANES;
            }
            if at == whole || at.is_multiple_of(1 << 20) && self.pulse.check().is_err() {
                break;
            }
            for (earlier, sum) in earlier.iter_mut().zip(&mut sums) {
                *earlier += std::mem::replace(sum, zero).sum().wide();
            }
        }
        if whole < length {
            for ((pack, data), operand) in packs.iter_mut().zip(data).zip(operands) {
                *pack = operand.last_pack(self.simd, &data[whole..], length - whole);
            }
            add(&mut sums, visit(whole, packs));
        }
        if whole > start + run {
            for (sum, earlier) in sums.iter_mut().zip(earlier) {
                *sum += zero.constant(earlier).keep_first(1);
            }
        }
        sums
    }
}

/// The largest of some numbers, the sum of the others, and the sum of a second term.
#[derive(Clone, Copy, Default)]
pub struct Tally<N> {
    pub largest: N,
    pub others: N,
    pub sum: N,
}

impl Tally<f64> {
    fn merge(self, more: &Self) -> Self {
        let others = self.others + more.others + self.largest.min(more.largest);
        Self { largest: self.largest.max(more.largest), others, sum: self.sum + more.sum }
    }
}

/// Segments are cut by size alone and merged in order, so threads do not change the rounding.
fn tally_segments(
    length: usize,
    segment: usize,
    pulse: &Pulse,
    tally: &(dyn Fn(Range<usize>, &Pulse) -> Tally<f64> + Sync),
) -> Tally<f64> {
    let mut parts = vec![Tally::default(); length.div_ceil(segment)];
    // The only error is an interrupt, which discards the result anyway.
    let _ = pulse.fill(Rows::new(&mut parts, 1), 8.0 * SEGMENT as f64, |first, run, pulse| {
        for (start, part) in (first * segment..).step_by(segment).zip(run.data) {
            *part = tally(start..length.min(start + segment), pulse);
        }
        Ok(())
    });
    parts[1..].iter().fold(parts[0], Tally::merge)
}

#[inline(always)]
fn add<T: Real, S: Simd, const M: usize>(sums: &mut [Pack<T, S>; M], terms: [Pack<T, S>; M]) {
    for (sum, term) in sums.iter_mut().zip(terms) {
        *sum += term;
    }
}

/// `sweep!(group, |at, a, b| [a * b])` is [`Group::sweep`] over the blocks `a` and `b`.
macro_rules! sweep {
    ($group:ident, |$at:pat_param $(, $operand:ident)*| $body:expr) => {
        $group.sweep(
            [$(&$operand),*],
            #[inline(always)]
            |$at, [$($operand),*]| $body,
        )
    };
}

/// `tally!(group, lowest, |a, b| [a, a * b])` is [`Group::tally`] in the same way. The second term
/// may be left out.
macro_rules! tally {
    ($group:ident, $lowest:expr, |$operand:ident| [$term:expr]) => {
        $crate::batch::tally!($group, $lowest, |$operand| [$term, $operand.constant(0.0)])
    };
    ($group:ident, $lowest:expr, |$($operand:ident),*| $body:expr) => {
        $group.tally(
            [$(&$operand),*],
            $lowest,
            #[inline(always)]
            |[$($operand),*]| $body,
        )
    };
}

pub(crate) use {sweep, tally};
