//! Running kernels over broadcast arrays, on many threads.
//!
//! A [`Context`] hands runs of a result to threads. A [`BroadcastIndex`] says where each element
//! of the result finds its operand, so nothing is ever broadcast in memory. [`map`] joins the two
//! for elementwise work, a [`Reading`] scores values that are costly to read, and
//! [`write_gradients`] goes the other way. Those two keep memory bounded by working in tiles, which
//! nothing outside this module sees.

mod broadcast;
mod context;
mod cost;
mod elementwise;
mod gradient;
mod group;
mod index;
mod items;
mod layout;
mod memory;
mod packing;
mod parameter;
mod reduction;
mod table;
mod tile;
mod traversal;
mod view;

pub use broadcast::Broadcast;
#[cfg(feature = "python")]
pub use context::Job;
pub use context::{Context, current_pool};
pub use cost::Cost;
pub use elementwise::{BLOCK, Gather, map};
pub use gradient::{
    ByArgument, Chunks, Derivatives, take_derivatives, write_gradient_by_chunks, write_gradients,
};
pub use group::Groups;
pub use index::BroadcastIndex;
pub use items::Rows;
pub use layout::{Layout, Shape, broadcast, count, join, unravel};
pub use memory::{Cache, Demand, Output, Workspace, clear, zeroed};
pub use packing::{Arranger, Packing, VectorBlock, Vectors, copy_vectors};
#[cfg(feature = "python")]
pub use parameter::Memory;
pub use parameter::{Constraint, Declaration, Parameter, Unchecked};
pub use reduction::{Partials, Reductions};
pub use table::{Excerpt, Reading};
pub use traversal::Traversal;
pub use view::{View, Violation, events_in};
