//! Kernels over many vectors of one length, written once for short and for long ones.
//!
//! A long vector fills packs by itself, and its sum is a sum across lanes. Short ones would waste
//! most lanes that way, so they are transposed: a pack then holds the same entry of many vectors,
//! and each lane keeps its own sum. Either way a kernel sweeps the packs of one [`Group`].

use super::{BLOCK, Offsets, Pulse, Walk, zeroed};
use crate::error::Result;
use crate::math::{Pack, Real, Simd, unrolled, vectorized};

/// How vectors of one length go into packs.
#[derive(Clone, Copy, Debug)]
pub struct Packing {
    length: usize,
    transposed: bool,
    /// The vectors in a group, and the room that each takes in a workspace.
    together: usize,
    width: usize,
}

impl Packing {
    pub fn new<T: Real>(length: usize) -> Self {
        let transposed = length < 4 + T::LANES / 2;
        let (together, width) =
            if transposed { (T::LANES, length) } else { (1, length.next_multiple_of(T::LANES)) };
        Self { length, transposed, together, width }
    }

    /// The vectors in a block.
    pub fn block(self) -> usize {
        (4 * BLOCK).div_ceil(self.width.max(1)).next_multiple_of(self.together)
    }

    /// Room for a block of at most `vectors` vectors, in the order that groups sweep them.
    pub fn workspace<T: Real>(self, vectors: usize) -> Result<Vec<T>> {
        zeroed(vectors.min(self.block()).next_multiple_of(self.together) * self.width)
    }

    /// Room to reduce a block of at most `vectors` vectors.
    pub fn partials<T: Real>(self, vectors: usize) -> Partials<T> {
        let groups = vectors.min(self.block()).div_ceil(self.together);
        Partials { lanes: vec![T::ZERO; groups * T::LANES], transposed: self.transposed }
    }

    #[inline(always)]
    pub fn groups<'a, S: Simd>(self, simd: S, vectors: usize, pulse: &'a Pulse) -> Groups<'a, S> {
        Groups { next: Group { simd, packing: self, pulse, first: 0 }, vectors }
    }

    /// Has `kernel` write whole vectors with [`Group::write`], and leaves them in `out`.
    pub fn write<T: Real>(self, out: &mut [T], spare: &mut Vec<T>, kernel: impl FnOnce(&mut [T])) {
        let size = self.length * self.together;
        if self.transposed {
            spare.resize(out.len().next_multiple_of(size), T::ZERO);
        }
        kernel(if self.transposed { spare } else { out });
        if let Self { length, transposed: true, .. } = self {
            unrolled!(length in [2, 3, 4, 5, 6, 7, 8, 9, 10, 11], untranspose(length, spare, out));
        }
    }
}

#[inline(always)]
fn transpose<T: Real>(length: usize, data: &[T], starts: &[usize], out: &mut [T]) {
    for (group, starts) in out.chunks_exact_mut(length * T::LANES).zip(starts.chunks(T::LANES)) {
        for lane in 0..T::LANES {
            // Spare lanes repeat a vector, so that they pass any check that it does.
            let vector = &data[*starts.get(lane).unwrap_or(&starts[0])..][..length];
            (0..length).for_each(|j| group[j * T::LANES + lane] = vector[j]);
        }
    }
}

#[inline(always)]
fn untranspose<T: Real>(length: usize, groups: &[T], out: &mut [T]) {
    let size = length * T::LANES;
    for (out, group) in out.chunks_mut(size).zip(groups.chunks_exact(size)) {
        for (lane, vector) in (0..T::LANES).zip(out.chunks_exact_mut(length)) {
            (0..length).for_each(|j| vector[j] = group[j * T::LANES + lane]);
        }
    }
}

/// The lanes that each vector of a block ended with, to be reduced in a pass of its own.
pub struct Partials<T> {
    lanes: Vec<T>,
    transposed: bool,
}

impl<T: Real> Partials<T> {
    pub fn sums(&self, out: &mut [T]) {
        self.reduce(false, out);
    }

    pub fn largest(&self, out: &mut [T]) {
        self.reduce(true, out);
    }

    fn reduce(&self, largest: bool, out: &mut [T]) {
        if self.transposed {
            return out.copy_from_slice(&self.lanes[..out.len()]);
        }
        vectorized!(
            |simd| for (out, lanes) in out.iter_mut().zip(self.lanes.chunks_exact(T::LANES)) {
                let lanes = Pack::load(simd, lanes);
                *out = if largest { lanes.largest() } else { lanes.sum() };
            }
        );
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
    /// Each lane's entry in a table that has one for each vector of the block.
    #[inline(always)]
    pub fn get<T: Real>(self, table: &[T]) -> Pack<T, S> {
        if self.packing.transposed {
            Pack::load(self.simd, &table[self.first..])
        } else {
            Pack::splat(self.simd, table[self.first])
        }
    }

    /// Sets aside lanes that are to be reduced to a number for each vector.
    #[inline(always)]
    pub fn put<T: Real>(self, lanes: Pack<T, S>, partials: &mut Partials<T>) {
        let stride = if self.packing.transposed { 1 } else { T::LANES };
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
        mut visit: impl FnMut(usize, [Pack<T, S>; N]) -> [Pack<T, S>; M],
    ) -> [Pack<T, S>; M] {
        let (zero, length) = (Pack::zero(self.simd), self.packing.length * self.packing.together);
        let mut data = [&[][..]; N];
        for (data, operand) in data.iter_mut().zip(operands) {
            *data = operand.group(self.packing, self.first);
        }
        // Runs are added in `T` and their totals in `f64`, so a long sum is as good as a short one.
        let (mut sums, mut earlier, mut at) = ([zero; M], [0.0; M], 0);
        let (mut packs, whole, run) = ([zero; N], length - length % T::LANES, 64 * T::LANES);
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
                *pack =
                    Pack::load(self.simd, &data[whole..]).pad_from(length - whole, operand.padding);
            }
            add(&mut sums, visit(whole, packs));
        }
        if whole > run {
            for (sum, earlier) in sums.iter_mut().zip(earlier) {
                *sum += zero.constant(earlier).keep_first(1);
            }
        }
        sums
    }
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

pub(crate) use sweep;

/// A block of one operand's vectors.
pub struct Block<'a, T> {
    data: &'a [T],
    starts: &'a [usize],
    transposed: &'a [T],
    padding: f64,
}

impl<'a, T> Block<'a, T> {
    /// Starts with vector `i`, and may run on past it.
    pub fn vector(&self, i: usize) -> &'a [T] {
        &self.data[self.starts[i]..]
    }

    #[inline(always)]
    fn group(&self, packing: Packing, first: usize) -> &'a [T] {
        if packing.transposed {
            &self.transposed[first * packing.length..]
        } else {
            &self.data[self.starts[first]..]
        }
    }
}

/// Makes blocks.
pub struct Arranger<T> {
    packing: Packing,
    padding: f64,
    starts: Vec<usize>,
    transposed: Vec<T>,
}

impl<T: Real> Arranger<T> {
    pub fn new(packing: Packing, padding: f64) -> Self {
        Self { packing, padding, starts: Vec::new(), transposed: Vec::new() }
    }

    /// The first `count` vectors of `data`, where they lie one after another.
    pub fn dense<'a>(&'a mut self, data: &'a [T], count: usize) -> Block<'a, T> {
        self.starts.clear();
        self.starts.extend((0..count).map(|i| i * self.packing.length));
        self.transpose(data);
        self.block(data)
    }

    fn transpose(&mut self, data: &[T]) {
        let Packing { length, transposed: true, .. } = self.packing else { return };
        self.transposed.resize(self.starts.len().next_multiple_of(T::LANES) * length, T::ONE);
        let (starts, out) = (&self.starts, &mut self.transposed);
        unrolled!(length in [2, 3, 4, 5, 6, 7, 8, 9, 10, 11], transpose(length, data, starts, out));
    }

    fn block<'a>(&'a self, data: &'a [T]) -> Block<'a, T> {
        Block { data, starts: &self.starts, transposed: &self.transposed, padding: self.padding }
    }
}

/// Reads a broadcast operand as consecutive blocks.
pub struct Vectors<'a, T> {
    data: &'a [T],
    offsets: Offsets<'a>,
    /// How many numbers an offset of 1 stands for.
    unit: usize,
    constant: bool,
    arranger: Arranger<T>,
}

impl<'a, T: Real> Vectors<'a, T> {
    pub fn new(
        data: &'a [T],
        (walk, unit): (&'a Walk, usize),
        first: usize,
        arranger: Arranger<T>,
    ) -> Self {
        Self { data, offsets: walk.from(first), unit, constant: walk.is_constant(), arranger }
    }

    pub fn take(&mut self, count: usize) -> Block<'_, T> {
        let starts = &mut self.arranger.starts;
        if !self.constant || starts.len() < count {
            starts.clear();
            while starts.len() < count {
                let (offset, length) = self.offsets.run(count - starts.len());
                let (first, step) = (offset * self.unit, self.offsets.stride() * self.unit);
                starts.extend((0..length).map(|i| first + i * step));
            }
            self.arranger.transpose(self.data);
        }
        self.arranger.block(self.data)
    }
}
