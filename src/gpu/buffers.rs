//! The buffers that a call needs, which are kept for the next call.

use bytemuck::{Pod, Zeroable};
use wgpu::BufferUsages;

use super::shader::WORD;
use super::task::{Cut, Header};
use crate::error::{Error, Result};

/// The chunks under way: one for the host to read, one for the device to make, and one so that
/// neither waits.
pub const PIPELINE_DEPTH: usize = 3;

/// Where buffers are made.
#[derive(Clone, Copy)]
pub struct DeviceMemory<'a> {
    pub device: &'a wgpu::Device,
    /// The most words in a buffer.
    pub capacity: u64,
}

/// One buffer for each role, as large as the largest call so far has needed.
#[derive(Debug, Default)]
pub struct BufferCache {
    header: Kept,
    table: Kept,
    scratch: Kept,
    receipt: Kept,
    results: Kept,
    staging: [Kept; PIPELINE_DEPTH],
}

/// The buffers that the shader binds, apart from its results.
pub struct Bindings {
    pub header: wgpu::Buffer,
    pub table: wgpu::Buffer,
    pub scratch: wgpu::Buffer,
    pub receipt: wgpu::Buffer,
}

/// The shader's proof that it did all of a chunk, and the twin of `Receipt` in `chunk.wgsl`.
///
/// Metal and DX12 can report work as complete that the system ended or never began. A staging
/// buffer would then still hold an earlier chunk's draws, which look like any others.
#[derive(Clone, Copy, PartialEq, Pod, Zeroable)]
#[repr(C)]
pub struct Receipt {
    /// Tells the chunk from those before it.
    pub serial: u32,
    /// Those that reached their end, in all passes.
    pub workgroups: u32,
}

impl Receipt {
    pub const SIZE: u64 = size_of::<Self>() as u64;
}

impl BufferCache {
    pub fn bindings(&mut self, memory: DeviceMemory, cut: &Cut) -> Result<Bindings> {
        let largest = cut.table.max(cut.scratch).max(cut.results) as u64 * WORD;
        let name = "the size in bytes of one matrix's buffer on this device";
        Error::check_limit(name, largest.into(), 0, memory.capacity * WORD)?;
        let uniform = BufferUsages::UNIFORM | BufferUsages::COPY_DST;
        let input = BufferUsages::STORAGE | BufferUsages::COPY_DST;
        Ok(Bindings {
            header: self.header.get(memory, size_of::<Header>() as u64, uniform),
            table: self.table.get(memory, rounded_size(memory, cut.table), input),
            scratch: self.scratch.get(
                memory,
                rounded_size(memory, cut.scratch),
                BufferUsages::STORAGE,
            ),
            receipt: self.receipt.get(memory, Receipt::SIZE, input | BufferUsages::COPY_SRC),
        })
    }

    /// Where the shader writes results that are on their way to the host.
    pub fn results(&mut self, memory: DeviceMemory, words: usize) -> wgpu::Buffer {
        let usage = BufferUsages::STORAGE | BufferUsages::COPY_SRC;
        self.results.get(memory, rounded_size(memory, words), usage)
    }

    /// Where the host reads so many words of the chunk with this `number`, and then its receipt.
    ///
    /// For a buffer that is mapped only to be read, wgpu prefers memory that the CPU caches.
    pub fn staging(&mut self, memory: DeviceMemory, number: usize, words: usize) -> wgpu::Buffer {
        let usage = BufferUsages::MAP_READ | BufferUsages::COPY_DST;
        let size = rounded_size(memory, words) + Receipt::SIZE;
        self.staging[number % PIPELINE_DEPTH].get(memory, size, usage)
    }
}

/// In bytes. It is rounded up, so that calls of growing size seldom need a new buffer.
fn rounded_size(memory: DeviceMemory, words: usize) -> u64 {
    (words as u64).next_power_of_two().min(memory.capacity) * WORD
}

/// The buffer of one role, once a call has needed it.
#[derive(Debug, Default)]
struct Kept(Option<wgpu::Buffer>);

impl Kept {
    /// Its buffer, or a new one if that has fewer than `size` bytes.
    fn get(&mut self, memory: DeviceMemory, size: u64, usage: BufferUsages) -> wgpu::Buffer {
        self.0.take_if(|buffer| buffer.size() < size);
        let label = Some("elliptope");
        let descriptor = wgpu::BufferDescriptor { label, size, usage, mapped_at_creation: false };
        self.0.get_or_insert_with(|| memory.device.create_buffer(&descriptor)).clone()
    }
}
