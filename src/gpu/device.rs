//! An open device: its pipelines, its buffers, and what can go wrong with it.

use std::cell::Cell;
use std::sync::{Mutex, TryLockError};
use std::time::Duration;

use wgpu::{BufferUsages, ErrorFilter};

use super::adapter::check_process;
use super::shader::Pipelines;
use super::task::{Budget, Cut, Header};
use super::transfer::Host;
use super::{Fault, resolve};
use crate::error::{Error, Result};

/// The bytes in a word of any buffer.
pub const WORD: u64 = 4;
/// The longest wait between two looks for an interrupt.
const PATIENCE: Duration = Duration::from_millis(1);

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
    shelf: Mutex<Shelf>,
}

/// Buffers that outlive a call, by their roles.
#[derive(Debug, Default)]
pub(super) struct Shelf {
    header: Option<wgpu::Buffer>,
    table: Option<wgpu::Buffer>,
    scratch: Option<wgpu::Buffer>,
    pub results: Option<wgpu::Buffer>,
    /// One for the host to read, one for the device to fill, and one so that neither waits.
    pub staging: [Option<wgpu::Buffer>; 3],
}

impl Gpu {
    /// Compiles the sampler for a device of your own. It needs no optional feature, works within
    /// the device's limits, and leaves its error and loss handlers alone.
    pub fn new(device: &wgpu::Device, queue: &wgpu::Queue) -> Result<Self> {
        check_process()?;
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
        let budget = Budget {
            results: unit.min(capacity) as usize,
            scratch: (4 * unit).min(capacity) as usize,
            products: 64 * unit as usize,
        };
        let pipelines = catch_errors(device, || Ok(Pipelines::new(device)))?;
        let (device, queue) = (device.clone(), queue.clone());
        Ok(Self {
            device,
            queue,
            pipelines,
            budget,
            is_software,
            capacity,
            shelf: Mutex::default(),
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

    pub(super) fn is_lost(&self) -> bool {
        is_lost(&self.device)
    }

    /// Waits briefly for the queue, runs the callbacks of whatever has finished, and says whether
    /// everything has.
    pub(super) fn poll(&self) -> Result<bool> {
        // wgpu's own `poll` panics when the driver reports a loss. The core's marks the device.
        let wait = wgpu::wgt::PollType::Wait { submission_index: None, timeout: Some(PATIENCE) };
        let idle = self.device.as_core().is_some_and(|core| core.poll(wait).is_ok());
        if self.is_lost() { Err(Error::Gpu(Fault::Lost)) } else { Ok(idle) }
    }

    /// Waits for the device to be free, and lends its buffers to `call`.
    pub(super) fn take_turn(
        &self,
        host: &Host,
        call: impl FnOnce(&mut Shelf) -> Result<()>,
    ) -> Result<()> {
        thread_local!(static IN_A_CALL: Cell<bool> = const { Cell::new(false) });
        check_process()?;
        // A signal handler can start a call inside another, and must not wait for that one.
        if IN_A_CALL.get() {
            return catch_errors(&self.device, || call(&mut Shelf::default()));
        }
        let mut turn = loop {
            match self.shelf.try_lock() {
                Ok(turn) => break turn,
                Err(TryLockError::Poisoned(turn)) => break turn.into_inner(),
                Err(TryLockError::WouldBlock) => std::thread::sleep(PATIENCE),
            }
            host.check()?;
        };
        // A call that fails may leave buffers invalid or mapped, so they are then dropped.
        let mut shelf = std::mem::take(&mut *turn);
        IN_A_CALL.set(true);
        let result = catch_errors(&self.device, || call(&mut shelf));
        IN_A_CALL.set(false);
        result.map(|()| *turn = shelf)
    }

    /// The buffers for the shader's first three bindings.
    pub(super) fn inputs(&self, shelf: &mut Shelf, cut: &Cut) -> Result<[wgpu::Buffer; 3]> {
        let largest = cut.table.max(cut.scratch).max(cut.results) as u64 * WORD;
        let name = "the size in bytes of one matrix's buffer on this device";
        Error::check_limit(name, largest.into(), 0, self.capacity * WORD)?;
        let (header, filled) = (size_of::<Header>() / WORD as usize, BufferUsages::COPY_DST);
        Ok([
            self.buffer(&mut shelf.header, header, BufferUsages::UNIFORM | filled),
            self.buffer(&mut shelf.table, cut.table, BufferUsages::STORAGE | filled),
            self.buffer(&mut shelf.scratch, cut.scratch, BufferUsages::STORAGE),
        ])
    }

    /// The buffer in `place`, or a new one if that is too small.
    pub(super) fn buffer(
        &self,
        place: &mut Option<wgpu::Buffer>,
        words: usize,
        usage: BufferUsages,
    ) -> wgpu::Buffer {
        place.take_if(|buffer| buffer.size() < words as u64 * WORD);
        let descriptor = wgpu::BufferDescriptor {
            label: Some("elliptope"),
            size: (words as u64).next_power_of_two().min(self.capacity) * WORD,
            usage,
            mapped_at_creation: false,
        };
        place.get_or_insert_with(|| self.device.create_buffer(&descriptor)).clone()
    }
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
        // The host is holding an exception.
        _ if matches!(result, Err(Error::Interrupted)) => return result,
        _ if memory.is_some() => Fault::OutOfMemory,
        _ if is_lost(device) => Fault::Lost,
        Some(error) => Fault::Refused(error.to_string()),
        None => return result,
    };
    Err(Error::Gpu(fault))
}
