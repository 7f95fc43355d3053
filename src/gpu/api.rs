//! The methods that the public LKJ types gain.

use super::device::Gpu;
use super::shader::WORD;
use super::task::Task;
use super::transfer::Sink;
use crate::api::kind::Lkj;
use crate::api::{LKJCholesky, Law, call};
use crate::batch::{View, count};
use crate::error::{Error, Result};
use crate::family::Family;
use crate::math::slots;
use crate::random::{Draws, Seed};

/// Where a call puts its results. Slices, vectors, buffers and parts of buffers convert into it.
#[derive(Debug)]
pub enum Destination<'a> {
    /// Ordinary memory.
    Host(&'a mut [f32]),
    /// Whole `f32`s of a buffer with `STORAGE` usage, on the same device. The call returns once
    /// they are written.
    Device(wgpu::BufferSlice<'a>),
}

impl LKJCholesky<f32> {
    /// [`sample_into`](Self::sample_into) on a GPU, into memory or into one of its buffers.
    ///
    /// The dimension must be at most [`MAX_DIM`](super::MAX_DIM).
    pub fn sample_on<'a>(
        &self,
        gpu: &Gpu,
        seed: impl Into<Seed>,
        start: u64,
        out: impl Into<Destination<'a>>,
    ) -> Result<()> {
        fill(gpu, &*self.family, None, (seed.into(), start), out.into())
    }
}

impl<Form, Of> Law<f32, Lkj<Form, Of>> {
    /// [`sample_quadratic_form_into`](Self::sample_quadratic_form_into) on a GPU, into memory or
    /// into one of its buffers. No matrix leaves the device.
    pub fn sample_quadratic_form_on<'a>(
        &self,
        gpu: &Gpu,
        weights: &[f32],
        seed: impl Into<Seed>,
        start: u64,
        out: impl Into<Destination<'a>>,
    ) -> Result<()> {
        let weights = View::batch("weights", weights, &[self.dim()])?;
        fill(gpu, &*self.family, Some(&weights), (seed.into(), start), out.into())
    }
}

/// Makes as many draws as `out` holds.
fn fill(
    gpu: &Gpu,
    lkj: &dyn Family<f32>,
    weights: Option<&View<f32>>,
    (seed, start): (Seed, u64),
    out: Destination,
) -> Result<()> {
    let size = weights.map_or(count(lkj.event_shape()), |weights| weights.shape()[0]);
    let (length, out) = match out {
        Destination::Host(memory) => (memory.len(), Sink::Host(slots(memory))),
        Destination::Device(slice) if (slice.offset() | slice.size()).is_multiple_of(WORD) => {
            ((slice.size() / WORD) as usize, Sink::Device(slice))
        }
        Destination::Device(slice) => {
            let expected = format!("its offset and size must be multiples of {WORD} bytes");
            return Err(Error::Shape { name: "out", shape: vec![slice.size() as usize], expected });
        }
    };
    if !length.is_multiple_of(size) {
        let expected = format!("its length must be a multiple of {size}");
        return Err(Error::Shape { name: "out", shape: vec![length], expected });
    }
    let shape = [length.checked_div(size).unwrap_or(0)];
    let draws = Draws::new(seed, start, &shape)?;
    call(|cx| gpu.run(cx, &Task::new(cx, lkj, weights, &draws)?, out))
}

impl<'a, M: AsMut<[f32]> + ?Sized> From<&'a mut M> for Destination<'a> {
    fn from(memory: &'a mut M) -> Self {
        Self::Host(memory.as_mut())
    }
}

impl<'a> From<wgpu::BufferSlice<'a>> for Destination<'a> {
    fn from(slice: wgpu::BufferSlice<'a>) -> Self {
        Self::Device(slice)
    }
}

impl<'a> From<&'a wgpu::Buffer> for Destination<'a> {
    fn from(buffer: &'a wgpu::Buffer) -> Self {
        Self::Device(buffer.slice(..))
    }
}
