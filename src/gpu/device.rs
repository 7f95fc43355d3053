//! An open device: its pipelines, whose turn it is, and what can go wrong with it.

use std::cell::Cell;
use std::sync::{Mutex, TryLockError};

use wgpu::ErrorFilter;

use super::buffers::{BufferCache, DeviceMemory};
use super::driver::{self, POLL_INTERVAL, resolve};
use super::shader::{Pipelines, WORD, source};
use super::task::Budget;
use crate::batch::Context;
use crate::error::{Error, Fault, Result};

thread_local!(static HAS_A_TURN: Cell<bool> = const { Cell::new(false) });

/// A device with the sampler compiled for it.
///
/// It keeps the buffers of its largest call for the next ones: about 150 MiB, or 350 MiB at the
/// largest dimension. Threads may share it, and then take turns.
#[derive(Debug)]
pub struct Gpu {
    pub(super) device: wgpu::Device,
    pub(super) queue: wgpu::Queue,
    pub(super) pipelines: Pipelines,
    pub(super) budget: Budget,
    pub(super) is_software: bool,
    /// The most words in a buffer, with room to align a binding.
    capacity: u64,
    /// Whoever has locked it has the turn.
    cache: Mutex<BufferCache>,
}

impl Gpu {
    /// Compiles the sampler for a device of your own. It needs no optional feature, works within
    /// the device's limits, and leaves its error and loss handlers alone.
    pub fn new(device: &wgpu::Device, queue: &wgpu::Queue) -> Result<Self> {
        driver::enter(|| Self::compile(device, queue))
    }

    fn compile(device: &wgpu::Device, queue: &wgpu::Queue) -> Result<Self> {
        if device.as_core().is_none() {
            return Err(Error::Unsupported("the GPU sampler needs a native wgpu device"));
        }
        let limits = device.limits();
        let bytes = limits.max_storage_buffer_binding_size.min(limits.max_buffer_size);
        let capacity =
            bytes.saturating_sub(limits.min_storage_buffer_offset_alignment.into()) / WORD;
        // Chunks take milliseconds: long enough to hide the cost of a submission, and short enough
        // for an interrupted call to leave little behind.
        let is_software = device.adapter_info().device_type == wgpu::DeviceType::Cpu;
        let unit: u64 = if is_software { 1 << 18 } else { 1 << 22 };
        // More memory for each workgroup would leave room for too few of them at once.
        let workgroup_bytes = limits.max_compute_workgroup_storage_size.min(32 << 10);
        let budget = Budget {
            results: unit.min(capacity) as usize,
            scratch: (4 * unit).min(capacity) as usize,
            products: 64 * unit as usize,
            workgroups: if is_software { 32 } else { 4096 },
            workgroup_words: workgroup_bytes as usize / WORD as usize,
        };
        let source = source(budget.workgroup_words);
        let pipelines = catch_errors(device, || Ok(Pipelines::new(device, &source)))?;
        let (device, queue) = (device.clone(), queue.clone());
        Ok(Self {
            device,
            queue,
            pipelines,
            budget,
            is_software,
            capacity,
            cache: Mutex::default(),
        })
    }

    /// The device, for making buffers to fill.
    pub fn device(&self) -> &wgpu::Device {
        &self.device
    }

    /// The queue that calls are submitted to.
    pub fn queue(&self) -> &wgpu::Queue {
        &self.queue
    }

    pub(super) fn memory(&self) -> DeviceMemory<'_> {
        DeviceMemory { device: &self.device, capacity: self.capacity }
    }

    pub(super) fn is_lost(&self) -> bool {
        is_lost(&self.device)
    }

    /// Puts commands in the queue, and returns their index there.
    pub(super) fn enqueue(&self, commands: wgpu::CommandBuffer) -> Result<u64> {
        // Only the core's index can be given to the core's `poll`.
        let core = self.queue.as_core().zip(commands.as_core());
        // If they are refused for another reason than a loss, the error scopes say which.
        core.and_then(|(queue, commands)| queue.submit(&[commands])).ok_or(Error::Gpu(Fault::Lost))
    }

    /// Waits briefly for a submission, or else for all of them, and says whether that has ended.
    /// It also runs the callbacks of whatever has.
    pub(super) fn poll(&self, submission_index: Option<u64>) -> Result<bool> {
        // wgpu's own `poll` panics when the driver reports a loss. The core's marks the device.
        let wait = wgpu::wgt::PollType::Wait { submission_index, timeout: Some(POLL_INTERVAL) };
        let ended = self.device.as_core().is_some_and(|core| core.poll(wait).is_ok());
        if self.is_lost() { Err(Error::Gpu(Fault::Lost)) } else { Ok(ended) }
    }

    /// Waits for the device to be free, and lends its buffers to `call`.
    pub(super) fn take_turn(
        &self,
        cx: &Context,
        call: impl FnOnce(&mut BufferCache) -> Result<()>,
    ) -> Result<()> {
        // The call that has the turn may be waiting for this very thread: for a signal handler to
        // return, or for its pool to help with a copy.
        let may_wait = !HAS_A_TURN.get() && rayon::current_thread_index().is_none();
        let mut kept = loop {
            match self.cache.try_lock() {
                Ok(kept) => break Some(kept),
                Err(TryLockError::Poisoned(kept)) => break Some(kept.into_inner()),
                Err(TryLockError::WouldBlock) if may_wait => std::thread::sleep(POLL_INTERVAL),
                Err(TryLockError::WouldBlock) => break None,
            }
            keep_waiting(cx)?;
        };
        let _turn = Turn { had_one_before: HAS_A_TURN.replace(true) };
        // A call that fails may leave buffers invalid or mapped, so they are then dropped.
        let mut cache = kept.as_deref_mut().map(std::mem::take).unwrap_or_default();
        catch_errors(&self.device, || call(&mut cache))?;
        if let Some(kept) = &mut kept {
            **kept = cache;
        }
        Ok(())
    }
}

/// Restores `HAS_A_TURN` however a call ends, a panic included.
struct Turn {
    had_one_before: bool,
}

impl Drop for Turn {
    fn drop(&mut self) {
        HAS_A_TURN.set(self.had_one_before);
    }
}

/// Fails if a call must end at once. What it has submitted is then left to finish.
pub fn keep_waiting(cx: &Context) -> Result<()> {
    cx.check().and_then(|()| driver::check())
}

fn is_lost(device: &wgpu::Device) -> bool {
    device.as_core().is_some_and(|core| !core.is_valid())
}

/// Calls `work`, and returns the errors that wgpu would otherwise panic over. One error brings on
/// others, so the likeliest cause is chosen.
fn catch_errors<R>(device: &wgpu::Device, work: impl FnOnce() -> Result<R>) -> Result<R> {
    let mut scopes = [ErrorFilter::Validation, ErrorFilter::Internal, ErrorFilter::OutOfMemory]
        .map(|filter| device.push_error_scope(filter));
    // They must end in the opposite order, also if `work` panics.
    scopes.reverse();
    let result = work();
    let [memory, internal, validation] = scopes.map(|scope| resolve(scope.pop()));
    let fault = match internal.or(validation) {
        // The host is holding an exception, or is leaving.
        _ if matches!(result, Err(Error::Interrupted | Error::Gpu(Fault::Exiting))) => {
            return result;
        }
        _ if memory.is_some() => Fault::OutOfMemory,
        _ if is_lost(device) => Fault::Lost,
        Some(error) => Fault::Refused(error.to_string()),
        None => return result,
    };
    Err(Error::Gpu(fault))
}
