//! Memory that is to hold numbers, and may hold none yet.
//!
//! Clearing a new result first would add a tenth to the time of the quickest kernels. They write to
//! slots instead, which cannot be read. Each function here that gives back numbers has written them.

use std::mem::MaybeUninit;

use super::{Float, Pack, Simd};

/// The place of one `T`. It is only ever given a `T`, or a copy of a slot of the same result.
#[repr(transparent)]
pub struct Slot<T>(MaybeUninit<T>);

impl<T: Copy> Copy for Slot<T> {}

impl<T: Copy> Clone for Slot<T> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T> Slot<T> {
    #[inline(always)]
    pub fn new(number: T) -> Self {
        Self(MaybeUninit::new(number))
    }

    #[inline(always)]
    pub fn set(&mut self, number: T) {
        *self = Self::new(number);
    }
}

/// The places of some numbers that may be overwritten.
#[inline(always)]
pub fn slots<T: Copy>(numbers: &mut [T]) -> &mut [Slot<T>] {
    // SAFETY: the layouts are equal, and a slot that holds a `T` always will.
    unsafe { std::slice::from_raw_parts_mut(numbers.as_mut_ptr().cast(), numbers.len()) }
}

/// The numbers in some slots.
///
/// # Safety
///
/// Each of the slots must have been written.
#[inline(always)]
pub unsafe fn assume_written<T>(slots: &mut [Slot<T>]) -> &mut [T] {
    // SAFETY: the layouts are equal, and the caller promises the rest.
    unsafe { std::slice::from_raw_parts_mut(slots.as_mut_ptr().cast(), slots.len()) }
}

/// Writes zeros, for a kernel that works in place.
#[inline]
pub fn write_zeros<T: Copy + Default>(out: &mut [Slot<T>]) -> &mut [T] {
    out.fill(Slot::new(T::default()));
    // SAFETY: that wrote them all.
    unsafe { assume_written(out) }
}

/// Writes `pack(at)` from the start `at` of each pack on.
#[inline(always)]
pub fn write_packs<T: Float, S: Simd>(
    out: &mut [Slot<T>],
    mut pack: impl FnMut(usize) -> Pack<T, S>,
) -> &mut [T] {
    for at in (0..out.len().div_ceil(T::LANES)).map(|number| number * T::LANES) {
        pack(at).write(&mut out[at..]);
    }
    // SAFETY: those packs cover them all.
    unsafe { assume_written(out) }
}

impl<T: Float, S: Simd> Pack<T, S> {
    /// [`store`](Self::store), to slots.
    #[cfg_attr(optimized, inline(always))]
    pub fn write(self, out: &mut [Slot<T>]) {
        match out.get_mut(..T::LANES) {
            Some(out) => out.copy_from_slice(slots(&mut self.to_array()[..T::LANES])),
            None => write_partly(self.to_array(), out),
        }
    }
}

#[cold]
#[inline(never)]
pub(super) fn write_partly<T: Float>(mut lanes: [T; 16], out: &mut [Slot<T>]) {
    out.copy_from_slice(slots(&mut lanes[..out.len()]));
}
