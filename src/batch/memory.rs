//! Where results and tables go.

use std::ops::{Deref, DerefMut};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};

use super::{Context, Cost, Rows, count};
use crate::error::{Error, Result};
use crate::math::lanes::gather_lanes;
use crate::math::{Float, Slot, assume_written, slots, write_zeros};

/// The destination of a result whose shape the callee works out.
pub trait Output<T: Copy + Default + Send> {
    /// The slots of an array of this shape, in C order. A call that succeeds has written them all.
    fn slots(&mut self, shape: &[usize]) -> Result<&mut [Slot<T>]>;

    /// The memory of an array of this shape, cleared, for a kernel that works in place.
    fn zeros(&mut self, cx: &Context, shape: &[usize]) -> Result<&mut [T]> {
        clear(cx, self.slots(shape)?)
    }
}

impl<T: Copy + Default + Send> Output<T> for &mut [T] {
    fn slots(&mut self, shape: &[usize]) -> Result<&mut [Slot<T>]> {
        if self.len() == count(shape) {
            return Ok(slots(self));
        }
        let expected = format!("the result has {} numbers", count(shape));
        Err(Error::Shape { name: "out", shape: vec![self.len()], expected })
    }
}

impl<T: bytemuck::Zeroable + Copy + Default + Send> Output<T> for Vec<T> {
    fn slots(&mut self, shape: &[usize]) -> Result<&mut [Slot<T>]> {
        *self = zeroed(count(shape))?;
        Ok(slots(self))
    }
}

/// A vector of zeros, for sizes that callers control: running out of memory is an error.
pub fn zeroed<T: bytemuck::Zeroable>(length: usize) -> Result<Vec<T>> {
    // Allocators keep small blocks ready for each thread, but not for a request for zeros, which
    // the compiler would make of these two steps if it could see through them.
    if length.saturating_mul(size_of::<T>()) <= 1024 {
        let mut zeros = std::hint::black_box(Vec::with_capacity(length));
        zeros.resize_with(length, T::zeroed);
        return Ok(zeros);
    }
    bytemuck::try_zeroed_vec(length).map_err(|()| Error::OutOfMemory { shape: vec![length] })
}

/// Room for packs, which starts a cache line so that none of them straddles two.
pub struct Workspace<T> {
    buffer: Vec<T>,
    start: usize,
}

impl<T: bytemuck::Pod> Workspace<T> {
    const LINE: usize = 64 / size_of::<T>();

    pub fn new(length: usize) -> Result<Self> {
        let mut buffer: Vec<T> = zeroed(length + Self::LINE)?;
        let start = buffer.as_ptr().addr().wrapping_neg() % 64 / size_of::<T>();
        buffer.truncate(start + length);
        Ok(Self { buffer, start })
    }

    /// Makes it at least this long, and keeps what it holds. For sizes that we control.
    pub fn grow(&mut self, length: usize) {
        if self.len() < length {
            let mut longer = Self::new(length).expect("a small workspace fits in memory");
            longer[..self.len()].copy_from_slice(self);
            *self = longer;
        }
    }
}

impl<T: Float> Workspace<T> {
    /// Puts the rows of this `length` that start at `starts` into lanes, and returns their packs.
    pub fn gather(&mut self, data: &[T], starts: &[usize], length: usize) -> &mut [T] {
        let size = starts.len().next_multiple_of(T::LANES) * length;
        self.grow(size);
        gather_lanes(data, starts, &mut self[..size]);
        &mut self[..size]
    }
}

impl<T> Default for Workspace<T> {
    fn default() -> Self {
        Self { buffer: Vec::new(), start: 0 }
    }
}

impl<T> Deref for Workspace<T> {
    type Target = [T];

    #[inline(always)]
    fn deref(&self) -> &[T] {
        &self.buffer[self.start..]
    }
}

impl<T> DerefMut for Workspace<T> {
    #[inline(always)]
    fn deref_mut(&mut self) -> &mut [T] {
        &mut self.buffer[self.start..]
    }
}

/// [`write_zeros`] for any number of slots: threads share the work, and hear an interrupt.
#[inline]
pub fn clear<'a, T: Copy + Default + Send>(
    cx: &Context,
    out: &'a mut [Slot<T>],
) -> Result<&'a mut [T]> {
    cx.for_each(Rows::new(out, 1), Cost::stream::<T>(1), |_, run, _| {
        write_zeros(run.data);
        Ok(())
    })?;
    // SAFETY: the runs cover them all, unless `for_each` fails.
    Ok(unsafe { assume_written(out) })
}

/// A table that is made on first use and shared among clones.
///
/// No lock is held while it is made, since a host may fork or switch threads meanwhile. Threads
/// that race each make it, and all but one drop theirs.
pub struct Cache<V>(OnceLock<Arc<V>>);

impl<V> Cache<V> {
    pub fn get(&self) -> Option<&V> {
        self.0.get().map(Arc::as_ref)
    }

    pub fn get_or_make(&self, make: impl FnOnce() -> Result<V>) -> Result<&V> {
        if let Some(table) = self.get() {
            return Ok(table);
        }
        let table = Arc::new(make()?);
        Ok(self.0.get_or_init(|| table))
    }
}

/// How much has been asked for without a table, so that one is made once it would have paid.
#[derive(Debug, Default)]
pub struct Demand(AtomicUsize);

impl Demand {
    /// Adds `count`, and returns the total before it.
    pub fn add(&self, count: usize) -> usize {
        // Threads that race may lose a count, which is cheaper than their waiting for each other.
        let before = self.0.load(Relaxed);
        self.0.store(before.saturating_add(count), Relaxed);
        before
    }
}

impl<V> From<V> for Cache<V> {
    fn from(table: V) -> Self {
        Self(Arc::new(table).into())
    }
}

impl<V> Default for Cache<V> {
    fn default() -> Self {
        Self(OnceLock::new())
    }
}

impl<V> Clone for Cache<V> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<V> std::fmt::Debug for Cache<V> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("..")
    }
}
