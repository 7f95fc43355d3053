//! Elementwise work on broadcast operands.

use super::{BroadcastIndex, Context, Cost, Layout, Rows, View};
use crate::error::Result;

/// The elements that a kernel gets at once: few enough that its operands stay in the first cache.
pub const BLOCK: usize = 1024;

/// Reads a broadcast operand as consecutive slices, in place where it can.
pub struct Gather<'a, T> {
    data: &'a [T],
    index: BroadcastIndex,
    /// Of a pattern that repeats, if it is short enough to be laid out only once.
    period: Option<usize>,
    position: usize,
    buffer: Vec<T>,
}

impl<'a, T: Copy + Default> Gather<'a, T> {
    /// Reads `data`, which has this layout, for the elements of `shape` from `first` on.
    #[inline]
    pub fn new(data: &'a [T], layout: &Layout, shape: &[usize], first: usize) -> Self {
        let index = layout.index(shape, first);
        let period = index.period().filter(|&period| period <= BLOCK);
        Self { data, index, period, position: first, buffer: Vec::new() }
    }

    /// Reads `data` only where `index` leads, so that it may be a tile of an operand.
    pub(super) fn following(data: &'a [T], index: BroadcastIndex) -> Self {
        Self { data, index, period: None, position: 0, buffer: Vec::new() }
    }

    /// Whether every element is the same one.
    pub fn is_constant(&self) -> bool {
        self.index.is_constant()
    }

    /// The next `count` elements.
    pub fn take(&mut self, count: usize) -> &[T] {
        if let Some(period) = self.period {
            let phase = self.position % period;
            self.position += count;
            if count == 1 && period == 1 {
                return &self.data[..1];
            } else if self.buffer.len() < phase + count {
                self.lay_out(period, phase + count);
            }
            return &self.buffer[phase..phase + count];
        }
        let (offset, length) = self.index.run(count);
        if length == count && (self.index.stride() == 1 || count == 1) {
            return &self.data[offset..offset + count];
        }
        self.buffer.resize(count, T::default());
        copy_run(&self.data[offset..], self.index.stride(), &mut self.buffer[..length]);
        self.copy_runs(length);
        &self.buffer
    }

    fn lay_out(&mut self, period: usize, length: usize) {
        if period == 1 {
            return self.buffer.resize(length, self.data[0]);
        }
        self.index.seek(0);
        self.buffer.resize(period, T::default());
        self.copy_runs(0);
        self.buffer = self.buffer.repeat(length.div_ceil(period));
    }

    fn copy_runs(&mut self, mut done: usize) {
        while done < self.buffer.len() {
            let (offset, length) = self.index.run(self.buffer.len() - done);
            copy_run(&self.data[offset..], self.index.stride(), &mut self.buffer[done..][..length]);
            done += length;
        }
    }
}

#[inline]
fn copy_run<T: Copy>(from: &[T], stride: usize, to: &mut [T]) {
    match stride {
        0 => to.fill(from[0]),
        1 => to.copy_from_slice(&from[..to.len()]),
        _ => to.iter_mut().enumerate().for_each(|(i, to)| *to = from[i * stride]),
    }
}

/// Fills `out`, which has this `shape`, a block at a time from operands that broadcast to it.
pub fn map<T: Copy + Default + Sync, O: Send, const N: usize>(
    cx: &Context,
    shape: &[usize],
    operands: [&View<T>; N],
    out: &mut [O],
    cost: Cost,
    kernel: impl Fn([&[T]; N], &mut [O]) + Sync,
) -> Result<()> {
    cx.for_each(Rows::new(out, 1), cost, |first, run, _| {
        let mut gathers = operands.map(|operand| operand.gather(shape, first));
        for block in run.data.chunks_mut(BLOCK) {
            kernel(gathers.each_mut().map(|gather| gather.take(block.len())), block);
        }
        Ok(())
    })
}
