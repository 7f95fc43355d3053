//! Triangular products, Cholesky factors, triangular solves, and what positive definite means.

mod blocked;
mod cholesky;
mod condition;
mod definite;
mod lower;
mod panels;
mod plain;
#[allow(dead_code)]
mod product;
mod semidefinite;
mod side_by_side;
mod transpose;
mod triangular;
#[allow(dead_code)]
mod view;

pub use condition::ConditionScreen;
pub use definite::{Factorizer, Matrices, clearance, margin};
pub use lower::{Lower, group_of_rows};
pub use panels::Panels;
pub use plain::{Operands, Quotients, add_row_sums, diagonals};
#[allow(unused_imports)]
pub use product::{multiply, multiply_add, multiply_add_lower, multiply_symmetric};
pub use semidefinite::{factor_singular, triangulate};
pub use transpose::mirror;
pub use triangular::{Operation, apply_side_by_side, gram_side_by_side};
pub use view::{Matrix, Triangle};

/// The most rows that a matrix may have.
pub const MAX_DIM: u64 = 32_768;

/// The number of entries below the diagonal in the first `rows` rows.
#[inline(always)]
pub const fn below_diagonal(rows: usize) -> usize {
    rows * rows.saturating_sub(1) / 2
}
