//! What can go wrong with a GPU.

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
