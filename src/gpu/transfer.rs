//! Feeding chunks to a device, and reading back some while it makes the next.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::{Mutex, mpsc};

use wgpu::BufferUsages;

use super::device::{Shelf, WORD};
use super::task::{Chunk, Task};
use super::{Fault, Gpu};
use crate::batch::count;
use crate::error::{Error, Result};

/// Where a call puts its results. Slices, vectors, buffers and parts of buffers convert into it.
#[derive(Debug)]
pub enum Destination<'a> {
    /// Ordinary memory.
    Host(&'a mut [f32]),
    /// Whole `f32`s of a buffer with `STORAGE` usage, on the same device. The call returns once
    /// the last of its work is in the queue, so later submissions see the results.
    Device(wgpu::BufferSlice<'a>),
}

/// What the calling program allows.
pub struct Host<'a> {
    /// For copying results, which is mostly page faults and slower than the bus on one thread.
    pub threads: usize,
    /// Asked often. True ends the call at once, and what is in the queue is left to finish.
    pub interrupted: &'a dyn Fn() -> bool,
}

impl Host<'_> {
    pub(super) fn check(&self) -> Result<()> {
        if (self.interrupted)() { Err(Error::Interrupted) } else { Ok(()) }
    }
}

/// A chunk that has been submitted.
struct Flight {
    results: Range<usize>,
    staging: Option<wgpu::Buffer>,
    /// Says that it has finished, and whether it can be read.
    landed: mpsc::Receiver<bool>,
}

impl Gpu {
    /// Does a task whose result is the size of `out`. With no `out` the results are made and
    /// dropped, which times the shader alone.
    pub(crate) fn run(&self, task: &Task, out: Option<Destination>, host: &Host) -> Result<()> {
        if count(&task.shape) == 0 {
            return Ok(());
        }
        self.take_turn(host, |shelf| self.run_chunks(task, out, host, shelf))
    }

    fn run_chunks(
        &self,
        task: &Task,
        out: Option<Destination>,
        host: &Host,
        shelf: &mut Shelf,
    ) -> Result<()> {
        let cut = task.cut(self.budget);
        let inputs = self.inputs(shelf, &cut)?;
        let (mut memory, given) = match out {
            Some(Destination::Host(memory)) => (Some(memory), None),
            Some(Destination::Device(slice)) => (None, Some(slice)),
            None => (None, None),
        };
        let results = given.map(|slice| slice.buffer().clone()).unwrap_or_else(|| {
            let usage = BufferUsages::STORAGE | BufferUsages::COPY_SRC;
            self.buffer(&mut shelf.results, cut.results, usage)
        });

        let (mut flights, depth) = (VecDeque::new(), shelf.staging.len());
        for (number, chunk) in task.chunks(&cut).enumerate() {
            if flights.len() == depth
                && let Some(oldest) = flights.pop_front()
            {
                self.land(oldest, memory.as_deref_mut(), host)?;
            }
            // Lavapipe's `submit` waits for the one before, where no interrupt could reach it.
            while self.is_software && !self.poll()? {
                host.check()?;
            }
            let staging = memory.is_some().then(|| {
                let usage = BufferUsages::MAP_READ | BufferUsages::COPY_DST;
                self.buffer(&mut shelf.staging[number % depth], cut.results, usage)
            });
            let at = given.map_or(0, |slice| slice.offset() + chunk.results.start as u64 * WORD);
            flights.push_back(self.submit(chunk, &inputs, (&results, at), staging)?);
        }
        if given.is_some() {
            return Ok(());
        }
        flights.into_iter().try_for_each(|flight| self.land(flight, memory.as_deref_mut(), host))
    }

    /// Has a chunk written to `results` from byte `at` on, and copied from there to `staging`.
    fn submit(
        &self,
        mut chunk: Chunk,
        [header, table, scratch]: &[wgpu::Buffer; 3],
        (results, at): (&wgpu::Buffer, u64),
        staging: Option<wgpu::Buffer>,
    ) -> Result<Flight> {
        let bytes = chunk.results.len() as u64 * WORD;
        let lead = at % u64::from(self.device.limits().min_storage_buffer_offset_alignment);
        chunk.header.results_at = (lead / WORD) as u32;
        self.queue.write_buffer(header, 0, bytemuck::bytes_of(&chunk.header));
        self.queue.write_buffer(table, 0, bytemuck::cast_slice(&chunk.table));

        let window = wgpu::BindingResource::Buffer(wgpu::BufferBinding {
            buffer: results,
            offset: at - lead,
            size: wgpu::BufferSize::new(lead + bytes),
        });
        let resources = [header, table, scratch].map(wgpu::Buffer::as_entire_binding);
        let entries: Vec<_> = (0..)
            .zip(resources.into_iter().chain([window]))
            .map(|(binding, resource)| wgpu::BindGroupEntry { binding, resource })
            .collect();
        let bindings = self.device.create_bind_group(&wgpu::BindGroupDescriptor {
            label: None,
            layout: &self.pipelines.layout,
            entries: &entries,
        });
        let mut commands = self.device.create_command_encoder(&Default::default());
        let mut compute = commands.begin_compute_pass(&Default::default());
        compute.set_bind_group(0, &bindings, &[]);
        for (pass, invocations) in chunk.passes {
            self.pipelines.dispatch(&mut compute, pass, invocations);
        }
        drop(compute);
        if let Some(staging) = &staging {
            commands.copy_buffer_to_buffer(results, at, staging, 0, bytes);
        }
        // If it is refused for another reason than a loss, the error scopes say which.
        self.queue.submit([commands.finish()]).ok_or(Error::Gpu(Fault::Lost))?;

        let (sender, landed) = mpsc::channel();
        let report = move |readable: bool| sender.send(readable).unwrap_or_default();
        match &staging {
            Some(staging) => {
                staging.map_async(wgpu::MapMode::Read, ..bytes, move |map| report(map.is_ok()));
            }
            None => self.queue.on_submitted_work_done(move || report(true)),
        }
        Ok(Flight { results: chunk.results, staging, landed })
    }

    /// Waits for a chunk, and copies its results to their place in `memory`.
    fn land(&self, flight: Flight, memory: Option<&mut [f32]>, host: &Host) -> Result<()> {
        loop {
            host.check()?;
            match flight.landed.try_recv() {
                Ok(true) => break,
                Err(mpsc::TryRecvError::Empty) => _ = self.poll()?,
                _ => return Err(Error::Gpu(Fault::Lost)),
            }
        }
        if let Some((staging, memory)) = flight.staging.zip(memory) {
            let to = bytemuck::cast_slice_mut(&mut memory[flight.results]);
            let from =
                staging.get_mapped_range(..to.len() as u64).map_err(|_| Error::Gpu(Fault::Lost))?;
            copy(&from, to, host.threads);
            drop(from);
            staging.unmap();
        }
        Ok(())
    }
}

fn copy(from: &[u8], to: &mut [u8], threads: usize) {
    // A huge page, which is also enough work to pay for a thread.
    const PART: usize = 2 << 20;
    let helpers = threads.min(from.len() / PART).saturating_sub(1);
    let parts = Mutex::new(to.chunks_mut(PART).zip(from.chunks(PART)));
    let next = || parts.lock().ok()?.next();
    let work = || std::iter::from_fn(next).for_each(|(to, from)| to.copy_from_slice(from));
    std::thread::scope(|scope| {
        for _ in 0..helpers {
            // Without a helper, the others do its share.
            std::thread::Builder::new().spawn_scoped(scope, work).ok();
        }
        work();
    });
}
