//! The layout in packs of many vectors of one length.
//!
//! A long vector fills packs by itself, and its sum is a sum across lanes. Short ones would waste
//! lanes and time that way, so they are transposed: a pack then holds the same entry of many
//! vectors, and each lane keeps its own sum.
//!
//! Either way, kernels take vectors a *block* at a time: as many as fit in the first cache.

use super::{BroadcastIndex, View, Workspace};
use crate::error::Result;
use crate::math::Float;
use crate::math::lanes::scatter_lanes;

/// About how many bytes of an operand are taken at once.
const BLOCK_BYTES: usize = 8192;

/// How vectors of one length are laid into packs.
#[derive(Clone, Copy, Debug)]
pub struct Packing {
    pub(super) length: usize,
    /// The vectors in a group: one, or one for each lane.
    pub(super) together: usize,
    /// The room that each vector takes in a workspace.
    pub(super) width: usize,
    block: usize,
}

impl Packing {
    /// The most packs that are summed in `T` before their total moves to `f64`. A transposed vector
    /// may not be longer, since that move adds across lanes.
    pub(super) const PACKS_PER_SUM: usize = 64;

    pub fn new<T: Float>(length: usize) -> Self {
        // Transposing adds about a quarter to a kernel. It saves the padding, and a start that
        // costs about a pack.
        let padded = length.next_multiple_of(T::LANES);
        let pays = length + length / 4 < padded + T::LANES;
        Self::with::<T>(length, pays && length <= Self::PACKS_PER_SUM)
    }

    /// For kernels that write vectors and add nothing up, whose results no packing changes. They
    /// would pay for transposing twice.
    pub fn for_writing<T: Float>(length: usize) -> Self {
        Self::with::<T>(length, length < 2 * T::LANES)
    }

    fn with<T: Float>(length: usize, transposed: bool) -> Self {
        let padded = length.next_multiple_of(T::LANES);
        let (together, width) = if transposed { (T::LANES, length) } else { (1, padded) };
        let block = BLOCK_BYTES.div_ceil(size_of::<T>() * width.max(1));
        // A number for each vector of a block should fill whole packs too, unless they are long.
        let is_short = width <= Self::PACKS_PER_SUM * T::LANES;
        let block = if is_short { block.next_multiple_of(T::LANES) } else { block };
        Self { length, together, width, block }
    }

    /// Not a field, since copying the bytes around a `bool` would stall the loop over groups.
    #[inline(always)]
    pub(super) fn transposed(self) -> bool {
        self.together > 1
    }

    /// The vectors in a block.
    pub fn block(self) -> usize {
        self.block
    }

    /// Room for a block of at most `vectors` vectors, in the order that groups sweep them.
    pub fn workspace<T: Float>(self, vectors: usize) -> Result<Workspace<T>> {
        Workspace::new(vectors.min(self.block).next_multiple_of(self.together) * self.width)
    }

    /// Has `kernel` write whole vectors with [`Group::write`](super::Group::write), and leaves
    /// them in `out`.
    pub fn write<T: Float>(
        self,
        out: &mut [T],
        spare: &mut Workspace<T>,
        kernel: impl FnOnce(&mut [T]),
    ) {
        if !self.transposed() {
            return kernel(out);
        }
        let size = (out.len() / self.length).next_multiple_of(T::LANES) * self.length;
        spare.grow(size);
        kernel(spare);
        scatter_lanes(&spare[..size], self.length, out);
    }
}

/// A block of one operand's vectors.
#[derive(Clone, Copy)]
pub struct VectorBlock<'a, T> {
    data: &'a [T],
    /// Where each vector starts in `data`.
    starts: &'a [usize],
    /// Their packs, if they are short ones.
    transposed: &'a [T],
    /// 1, or 0 if all the vectors are the same one.
    step: usize,
    /// What the lanes past the end of a vector hold.
    pub(super) padding: T,
}

impl<'a, T: Float> VectorBlock<'a, T> {
    /// Starts with vector `i`, and may run on past it.
    #[inline(always)]
    pub fn vector(&self, i: usize) -> &'a [T] {
        &self.data[self.starts[i * self.step]..]
    }

    /// Starts with the packs of the group whose first vector is `first`.
    #[inline(always)]
    pub(super) fn group(&self, packing: Packing, first: usize) -> &'a [T] {
        if packing.transposed() {
            &self.transposed[first * self.step * packing.length..]
        } else {
            self.vector(first)
        }
    }
}

/// Makes a [`VectorBlock`] of some vectors, transposing them if they are short.
pub struct Arranger<T> {
    packing: Packing,
    padding: T,
    starts: Vec<usize>,
    transposed: Workspace<T>,
}

impl<T: Float> Arranger<T> {
    /// The lanes past the end of a vector will hold `padding`.
    pub fn new(packing: Packing, padding: f64) -> Self {
        Self {
            packing,
            padding: T::of(padding),
            starts: Vec::new(),
            transposed: Workspace::default(),
        }
    }

    /// The first `count` vectors of `data`, where they lie one after another.
    pub fn dense<'a>(&'a mut self, data: &'a [T], count: usize) -> VectorBlock<'a, T> {
        let length = self.packing.length;
        if self.starts.len() != count {
            self.starts = (0..count).map(|i| i * length).collect();
        }
        self.arrange(data);
        self.block(data, 1)
    }

    fn arrange(&mut self, data: &[T]) {
        if self.packing.transposed() {
            self.transposed.gather(data, &self.starts, self.packing.length);
        }
    }

    fn block<'a>(&'a self, data: &'a [T], step: usize) -> VectorBlock<'a, T> {
        let Self { ref starts, ref transposed, padding, .. } = *self;
        VectorBlock { data, starts, transposed, step, padding }
    }
}

/// Reads a broadcast operand as consecutive blocks.
pub struct Vectors<'a, T> {
    data: &'a [T],
    index: BroadcastIndex,
    /// How many numbers an offset of 1 stands for.
    unit: usize,
    constant: bool,
    arranger: Arranger<T>,
}

impl<'a, T: Float> Vectors<'a, T> {
    pub fn new(data: &'a [T], index: BroadcastIndex, unit: usize, arranger: Arranger<T>) -> Self {
        Self { data, constant: index.is_constant(), index, unit, arranger }
    }

    /// Reads the `events` of an array for the elements of `shape` from `first` on.
    pub fn of(events: &View<'a, T>, shape: &[usize], first: usize, arranger: Arranger<T>) -> Self {
        Self::new(events.data, events.layout.index(shape, first), 1, arranger)
    }

    /// The next `count` vectors.
    pub fn take(&mut self, count: usize) -> VectorBlock<'_, T> {
        let starts = &mut self.arranger.starts;
        let count = if self.constant { 1 } else { count };
        if !self.constant || starts.is_empty() {
            self.index.steps(count, starts);
            starts.iter_mut().for_each(|start| *start *= self.unit);
            self.arranger.arrange(self.data);
        }
        self.arranger.block(self.data, usize::from(!self.constant))
    }
}

/// Fills `out` with the vectors of `length` numbers that `starts` finds in `data`.
pub fn copy_vectors<T: Copy>(
    data: &[T],
    starts: &mut BroadcastIndex,
    length: usize,
    mut out: &mut [T],
) {
    while !out.is_empty() {
        // Vectors that follow one another are copied in one go.
        let most = if starts.stride() == length { out.len() / length } else { 1 };
        let (start, count) = starts.run(most);
        let (run, later) = out.split_at_mut(count * length);
        run.copy_from_slice(&data[start..][..run.len()]);
        out = later;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn transposing_is_undone<T: Float>() {
        for length in
            (1..=Packing::PACKS_PER_SUM).filter(|&length| Packing::new::<T>(length).transposed())
        {
            for count in [1, T::LANES, 2 * T::LANES + 1, 3 * T::LANES + 3] {
                let data: Vec<T> = (0..count * length).map(|i| T::of(i as f64)).collect();
                let (packing, mut out) = (Packing::new::<T>(length), vec![T::ZERO; data.len()]);
                let mut arranger = Arranger::new(packing, 0.0);
                let packs = arranger.dense(&data, count).transposed;
                for (i, j) in (0..count).flat_map(|i| (0..length).map(move |j| (i, j))) {
                    let place = (i / T::LANES * length + j) * T::LANES + i % T::LANES;
                    assert_eq!(packs[place], data[i * length + j]);
                }
                packing
                    .write(&mut out, &mut Workspace::default(), |out| out.copy_from_slice(packs));
                assert_eq!(out, data);
            }
        }
    }

    #[test]
    fn short_vectors_go_into_lanes_and_back() {
        transposing_is_undone::<f32>();
        transposing_is_undone::<f64>();
    }
}
