//! The triangular matrix algebra of the full-matrix distributions.

mod factorizer;
mod square;

pub use factorizer::{Factorizer, SIDE_BY_SIDE, pivots_side_by_side};
pub use square::{Square, Triangle};

/// The most rows that a matrix may have.
pub const MAX_DIM: u64 = 32_768;

/// The number of entries below the diagonal in the first `rows` rows.
#[inline(always)]
pub const fn below_diagonal(rows: usize) -> usize {
    rows * rows.saturating_sub(1) / 2
}
