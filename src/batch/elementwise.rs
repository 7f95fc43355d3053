//! Elementwise work on broadcast operands.

use super::layout::Offsets;
use super::{Output, Rows, View, Walk, fill};
use crate::error::Result;

/// The elements that a kernel gets at once: few enough that its operands stay in the first cache.
pub const BLOCK: usize = 1024;

/// Reads a broadcast operand as consecutive slices, in place where it can.
pub struct Gather<'a, T> {
    data: &'a [T],
    walk: &'a Walk,
    offsets: Offsets<'a>,
    position: usize,
    buffer: Vec<T>,
}

impl<'a, T: Copy + Default> Gather<'a, T> {
    #[inline]
    pub fn new(data: &'a [T], walk: &'a Walk, first: usize) -> Self {
        Self { data, walk, offsets: walk.from(first), position: first, buffer: Vec::new() }
    }

    /// The next `count` elements.
    pub fn take(&mut self, count: usize) -> &[T] {
        if let Some(period) = self.walk.period().filter(|&period| period <= BLOCK) {
            // Short repeating patterns, scalars among them, are laid out only once.
            let phase = self.position % period;
            self.position += count;
            if self.buffer.len() < phase + count {
                self.lay_out(period, phase + count);
            }
            return &self.buffer[phase..phase + count];
        }
        let (offset, length) = self.offsets.run(count);
        if length == count && (self.walk.stride() == 1 || count == 1) {
            return &self.data[offset..offset + count];
        }
        self.buffer.resize(count, T::default());
        copy_run(&self.data[offset..], self.walk.stride(), &mut self.buffer[..length]);
        self.copy_runs(length);
        &self.buffer
    }

    fn lay_out(&mut self, period: usize, length: usize) {
        if period == 1 {
            return self.buffer.resize(length, self.data[0]);
        }
        self.offsets = self.walk.from(0);
        self.buffer.resize(period, T::default());
        self.copy_runs(0);
        self.buffer = self.buffer.repeat(length.div_ceil(period));
    }

    fn copy_runs(&mut self, mut done: usize) {
        while done < self.buffer.len() {
            let (offset, length) = self.offsets.run(self.buffer.len() - done);
            copy_run(&self.data[offset..], self.walk.stride(), &mut self.buffer[done..][..length]);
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

/// Fills a result of `shape`, a block at a time, from operands that broadcast to it. An element
/// takes about `cost` nanoseconds.
pub fn map<T: Copy + Default + Sync, O: Send, const N: usize>(
    shape: &[usize],
    operands: [&View<T>; N],
    out: &mut dyn Output<O>,
    cost: f64,
    kernel: impl Fn([&[T]; N], &mut [O]) + Sync,
) -> Result<()> {
    let walks = operands.map(|operand| operand.layout.over(shape));
    fill(Rows::new(out.reserve(shape)?, 1), cost, |first, rows, _| {
        map_run(operands, &walks, first, rows.data, &kernel);
        Ok(())
    })
}

/// One thread's part of [`map`].
pub(super) fn map_run<T: Copy + Default, O, const N: usize>(
    operands: [&View<T>; N],
    walks: &[Walk; N],
    first: usize,
    out: &mut [O],
    kernel: &impl Fn([&[T]; N], &mut [O]),
) {
    let mut gathers: [_; N] =
        std::array::from_fn(|i| Gather::new(operands[i].data, &walks[i], first));
    for block in out.chunks_mut(BLOCK) {
        kernel(gathers.each_mut().map(|gather| gather.take(block.len())), block);
    }
}
