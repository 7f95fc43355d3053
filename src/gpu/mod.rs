//! LKJ draws made on a graphics processor, from the same random bits as on the CPU.
//!
//! ```no_run
//! use elliptope::{LKJCholesky, gpu::Gpu};
//!
//! let (gpu, lkj) = (Gpu::hardware()?, LKJCholesky::new(50, 2f32)?);
//! let mut variances = vec![0.0; 100_000_000];
//! lkj.sample_quadratic_form_on(&gpu, &[0.02; 50], 7, 0, &mut variances)?;
//! # Ok::<(), elliptope::Error>(())
//! ```
//!
//! A [`Gpu`] comes from one of the [`adapters`], or wraps a device of your own, whose buffers it
//! can then fill. It computes in `f32`, and its draws agree with the CPU's up to rounding, except
//! for the rare row in which rounding flips a rejection.

// A call is a `Task`, which cuts itself into chunks, and those into `panels`. `transfer` feeds the
// chunks to the `Gpu`, whose `shader` makes them, and collects the results. All of that happens
// inside `driver::enter`. To read the shader, start at `onion.wgsl`.
mod adapter;
mod api;
mod buffers;
mod device;
pub(crate) mod driver;
mod panels;
mod shader;
#[cfg(feature = "python")]
mod stages;
mod task;
#[cfg(test)]
mod tests;
mod transfer;

#[cfg(feature = "python")]
pub(crate) use adapter::shut_down;
pub use adapter::{Adapter, adapters};
pub use api::Destination;
pub use device::Gpu;
pub use task::MAX_DIM;
/// The version of wgpu that devices and buffers must come from.
pub use wgpu;
#[cfg(feature = "python")]
pub(crate) use {stages::Stages, task::Task, transfer::Sink};

pub use crate::error::Fault;
