//! Running kernels over broadcast arrays, on many threads.
//!
//! [`fill`] hands runs of a result to threads. A [`Walk`] says where each element of the result
//! finds its operand, so nothing is ever broadcast in memory. [`map`] joins the two for
//! elementwise work, and [`pull_back`] goes the other way, for gradients.

mod elementwise;
mod layout;
mod memory;
mod parallel;
mod pull_back;
mod vectors;
mod view;

pub use elementwise::{BLOCK, Gather, map};
pub use layout::{Layout, Offsets, Shape, Walk, broadcast, count, join, unravel};
pub use memory::{Cache, Output, clear, zeroed};
#[cfg(feature = "python")]
pub use parallel::{Job, set_host};
pub use parallel::{Pulse, Rows, fill};
pub use pull_back::{pull_back, pull_back_map, scatter_add};
pub(crate) use vectors::sweep;
pub use vectors::{Arranger, Block, Group, Packing, Partials, Vectors};
pub use view::{Parameter, View, Violation};
