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

pub use adapter::{Adapter, adapters};
pub use api::Destination;
pub use device::Gpu;
/// The version of wgpu that devices and buffers must come from.
pub use wgpu;
#[cfg(feature = "python")]
pub(crate) use {stages::Stages, task::Task, transfer::Sink};

/// The largest dimension on a GPU.
pub const MAX_DIM: u64 = 4096;

/// Why a GPU could not do a call.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[non_exhaustive]
pub enum Fault {
    /// There is no adapter, or there are only software ones.
    #[error(
        "no hardware GPU was found: install its Vulkan, Metal or DX12 driver, sample on the CPU, \
         or choose a software adapter from gpu.adapters() explicitly"
    )]
    NoHardware,
    /// The device was reset, removed or destroyed.
    #[error("the GPU device was lost: try again, which opens its adapter anew")]
    Lost,
    /// The driver called some work complete that the shader did not finish.
    #[error(
        "the GPU did not finish its work, which the system may have cut short: try again, or \
         sample on the CPU"
    )]
    Incomplete,
    /// The device has no room for a call's buffers.
    #[error("the GPU is out of memory: free some of it and try again, or sample on the CPU")]
    OutOfMemory,
    /// Graphics drivers do not survive `fork`.
    #[error(
        "this process was forked after its parent had loaded the GPU driver, and cannot use it: \
         start workers with the \"spawn\" method, or fork before the first use of the GPU"
    )]
    Forked,
    /// The Python interpreter has begun to exit, and the driver is about to be unloaded.
    #[error("the GPU cannot be used once the interpreter has begun to exit")]
    Exiting,
    /// wgpu or the driver refused something, for this reason.
    #[error("the GPU refused the call: {0}")]
    Refused(String),
}

/// Takes the value of one of wgpu's futures, which outside a browser never have to wait.
fn resolve<F: Future>(future: F) -> F::Output {
    use std::task::{Context, Poll, Waker};
    let mut future = std::pin::pin!(future);
    loop {
        match future.as_mut().poll(&mut Context::from_waker(Waker::noop())) {
            Poll::Ready(value) => return value,
            Poll::Pending => std::thread::yield_now(),
        }
    }
}
