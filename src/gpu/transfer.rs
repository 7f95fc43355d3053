//! Feeding chunks to a device, and reading back some while it makes the next.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::sync::mpsc::{self, TryRecvError};

use super::buffers::{Bindings, BufferCache, PIPELINE_DEPTH, Receipt};
use super::device::{Gpu, keep_waiting};
use super::driver;
use super::shader::WORD;
use super::task::{Chunk, Task};
use crate::batch::{Context, Cost, Rows, count};
use crate::error::{Error, Fault, Result};
use crate::math::Slot;

/// A [`Destination`](super::Destination) whose memory need not hold numbers yet.
pub enum Sink<'a> {
    Host(&'a mut [Slot<f32>]),
    Device(wgpu::BufferSlice<'a>),
}

/// What the host will read of a chunk.
pub(super) struct Readback {
    /// Holds the results, unless they stay on the device, and then the receipt.
    staging: wgpu::Buffer,
    /// The place in host memory of the results in `staging`.
    results: Range<usize>,
    expected: Receipt,
}

/// A chunk that has been submitted.
pub(super) struct InFlight {
    readback: Readback,
    submission: u64,
    /// Says, when the chunk has ended, whether its staging buffer can be read.
    mapped: mpsc::Receiver<bool>,
}

/// Where the shader writes.
pub(super) enum Target<'a> {
    /// A buffer that each chunk fills from its start, and that is copied to the host.
    Reused(wgpu::Buffer),
    /// The caller's, for all chunks.
    Given(wgpu::BufferSlice<'a>),
}

impl Gpu {
    /// Does a task whose result is the size of `out`. If it succeeds, it has written all of that.
    pub(crate) fn run(&self, cx: &Context, task: &Task, out: Sink) -> Result<()> {
        if count(&task.shape) == 0 {
            return Ok(());
        }
        let copied = if let Sink::Host(memory) = &out { memory.len() } else { 0 };
        cx.blocking(copy_cost(copied), |cx| {
            driver::enter(|| self.take_turn(cx, |cache| self.run_chunks(cx, task, out, cache)))
        })
    }

    fn run_chunks(
        &self,
        cx: &Context,
        task: &Task,
        out: Sink,
        cache: &mut BufferCache,
    ) -> Result<()> {
        let cut = task.cut(self.budget)?;
        let bindings = cache.bindings(self.memory(), &cut)?;
        let (target, memory) = match out {
            Sink::Host(memory) => {
                (Target::Reused(cache.results(self.memory(), cut.results)), memory)
            }
            Sink::Device(slice) => (Target::Given(slice), Default::default()),
        };
        let mut in_flight = VecDeque::new();
        for (number, chunk) in task.chunks(&cut).enumerate() {
            if in_flight.len() == PIPELINE_DEPTH
                && let Some(oldest) = in_flight.pop_front()
            {
                self.wait_for(cx, oldest)?.read(cx, memory)?;
            }
            // Lavapipe's `submit` waits for the one before, where no interrupt could reach it.
            while self.is_software && !self.poll(None)? {
                keep_waiting(cx)?;
            }
            let staging = cache.staging(self.memory(), number, cut.results.min(memory.len()));
            let (commands, readback) = self.encode(chunk, &bindings, &target, staging);
            in_flight.push_back(self.submit(commands, readback)?);
        }
        in_flight.into_iter().try_for_each(|chunk| self.wait_for(cx, chunk)?.read(cx, memory))
    }

    /// Uploads a chunk's inputs, and returns the commands that make it and fill `staging`.
    pub(super) fn encode(
        &self,
        mut chunk: Chunk,
        bindings: &Bindings,
        target: &Target,
        staging: wgpu::Buffer,
    ) -> (wgpu::CommandBuffer, Readback) {
        static NEXT_SERIAL: AtomicU32 = AtomicU32::new(1);
        let Bindings { header, table, scratch, receipt } = bindings;
        let (results, offset, read_back) = match target {
            Target::Reused(buffer) => (buffer, 0, chunk.results.clone()),
            Target::Given(slice) => {
                (slice.buffer(), slice.offset() + chunk.results.start as u64 * WORD, 0..0)
            }
        };
        let lead = offset % u64::from(self.device.limits().min_storage_buffer_offset_alignment);
        chunk.header.results_at = (lead / WORD) as u32;
        chunk.header.serial = NEXT_SERIAL.fetch_add(1, Relaxed);
        self.queue.write_buffer(table, 0, bytemuck::cast_slice(&chunk.table));
        self.queue.write_buffer(header, 0, bytemuck::bytes_of(&chunk.header));

        let window = wgpu::BindingResource::Buffer(wgpu::BufferBinding {
            buffer: results,
            offset: offset - lead,
            size: wgpu::BufferSize::new(lead + chunk.results.len() as u64 * WORD),
        });
        let resources = [header, table, scratch, receipt].map(wgpu::Buffer::as_entire_binding);
        let entries: Vec<_> = (0..)
            .zip(resources.into_iter().chain([window]))
            .map(|(binding, resource)| wgpu::BindGroupEntry { binding, resource })
            .collect();
        let bind_group = self.device.create_bind_group(&wgpu::BindGroupDescriptor {
            label: None,
            layout: &self.pipelines.layout,
            entries: &entries,
        });

        let mut commands = self.device.create_command_encoder(&Default::default());
        commands.clear_buffer(receipt, 0, None);
        let mut compute = commands.begin_compute_pass(&Default::default());
        compute.set_bind_group(0, &bind_group, &[]);
        let mut expected = Receipt { serial: chunk.header.serial, workgroups: 0 };
        for (pass, workgroups) in chunk.passes {
            expected.workgroups += self.pipelines.dispatch(&mut compute, pass, workgroups);
        }
        drop(compute);
        let bytes = read_back.len() as u64 * WORD;
        if bytes > 0 {
            commands.copy_buffer_to_buffer(results, 0, &staging, 0, bytes);
        }
        commands.copy_buffer_to_buffer(receipt, 0, &staging, bytes, Receipt::SIZE);
        (commands.finish(), Readback { staging, results: read_back, expected })
    }

    pub(super) fn submit(
        &self,
        commands: wgpu::CommandBuffer,
        readback: Readback,
    ) -> Result<InFlight> {
        let submission = self.enqueue(commands)?;
        let (sender, mapped) = mpsc::channel();
        readback.staging.map_async(wgpu::MapMode::Read, ..readback.size(), move |outcome| {
            sender.send(outcome.is_ok()).ok();
        });
        Ok(InFlight { readback, submission, mapped })
    }

    /// Waits until a chunk has ended and its staging buffer can be read.
    pub(super) fn wait_for(&self, cx: &Context, chunk: InFlight) -> Result<Readback> {
        loop {
            keep_waiting(cx)?;
            match chunk.mapped.try_recv() {
                Ok(true) => return Ok(chunk.readback),
                Err(TryRecvError::Empty) => _ = self.poll(Some(chunk.submission))?,
                _ => return Err(Error::Gpu(Fault::Lost)),
            }
        }
    }
}

impl Readback {
    fn size(&self) -> u64 {
        self.results.len() as u64 * WORD + Receipt::SIZE
    }

    /// Checks the receipt, and copies the results to their place in `memory`.
    pub(super) fn read(self, cx: &Context, memory: &mut [Slot<f32>]) -> Result<()> {
        let view = self.staging.get_mapped_range(..self.size());
        let view = view.map_err(|_| Error::Gpu(Fault::Lost))?;
        let (results, receipt) = view.split_at(view.len() - size_of::<Receipt>());
        if bytemuck::pod_read_unaligned::<Receipt>(receipt) != self.expected {
            return Err(Error::Gpu(Fault::Incomplete));
        }
        copy(cx, bytemuck::cast_slice(results), &mut memory[self.results])?;
        drop(view);
        self.staging.unmap();
        Ok(())
    }
}

/// A copy into a new array reads, writes, and has the system clear each page first.
pub(super) fn copy_cost(words: usize) -> Cost {
    Cost::stream::<f32>(words) * 3
}

/// Gives each huge page of `to` to one thread. Threads that touch a new one together each clear a
/// page of their own, and all but one then throw theirs away.
fn copy(cx: &Context, from: &[f32], to: &mut [Slot<f32>]) -> Result<()> {
    const HUGE_PAGE: usize = (2 << 20) / size_of::<f32>();
    let lead = (to.as_ptr().addr().wrapping_neg() / size_of::<f32>() % HUGE_PAGE).min(to.len());
    let (to_lead, to) = to.split_at_mut(lead);
    let (from_lead, from) = from.split_at(lead);
    let mut pages: Vec<_> = to.chunks_mut(HUGE_PAGE).zip(from.chunks(HUGE_PAGE)).collect();
    pages.push((to_lead, from_lead));
    let cost = copy_cost((lead + from.len()) / pages.len());
    cx.for_each(Rows::new(&mut pages, 1), cost, |_, pages, _| {
        pages.data.iter_mut().for_each(|(to, from)| copy_page(from, to));
        Ok(())
    })
}

/// Within a function of their own the slices are known not to overlap, so this becomes `memcpy`.
#[inline(never)]
fn copy_page(from: &[f32], to: &mut [Slot<f32>]) {
    to.iter_mut().zip(from).for_each(|(to, &from)| to.set(from));
}
