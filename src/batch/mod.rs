//! Running kernels over broadcast arrays, on many threads.
//!
//! [`fill`] hands runs of a result to threads. A [`Walk`] says where each element of the result
//! finds its operand, so nothing is ever broadcast in memory. [`map`] joins the two for
//! elementwise work, and [`pull_back`] goes the other way, for gradients.

mod elementwise;
mod layout;
mod memory;
mod packing;
mod parallel;
mod parameter;
mod pull_back;
mod sweep;
mod view;

pub use elementwise::{BLOCK, Gather, map};
pub use layout::{Layout, Offsets, Shape, Walk, broadcast, count, join, unravel};
pub use memory::{Cache, Demand, Output, Workspace, clear, zeroed};
pub use packing::{Arranger, Block, Packing, Vectors};
#[cfg(feature = "python")]
pub use parallel::{Job, set_host};
pub use parallel::{Pulse, Rows, fill};
pub use parameter::{Intake, Parameter, screen};
pub use pull_back::{pull_back, pull_back_map, scatter_add};
pub use sweep::{Group, Partials, Tally};
pub(crate) use sweep::{sweep, tally};
pub use view::{View, Violation};
