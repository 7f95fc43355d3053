//! Arithmetic that knows nothing of distributions, written once for both precisions and for
//! every instruction set.

pub mod coefficients;
mod dispatch;
mod elementary;
mod float;
mod float_mode;
pub mod gamma_ratio;
pub mod half_df;
pub mod hazard;
pub mod lanes;
mod length;
mod magnitude;
pub mod normal;
mod pack;
mod slot;
pub mod stirling;
pub mod student;
mod transpose;

#[cfg(target_arch = "x86_64")]
pub use dispatch::{align_stack, call};
pub use dispatch::{instruction_set, level};
pub(crate) use dispatch::{lanewise, unrolled, vectorized};
pub use fearless_simd::Simd;
pub use float::Float;
pub use float_mode::DefaultFloatMode;
pub use length::{hypot, length};
pub use magnitude::Magnitude;
pub use pack::{Mask, Pack, Wide, pack_starts};
pub use slot::{Slot, assume_written, slots, write_packs, write_zeros};
