//! The one matrix layer.
//!
//! | In | Job |
//! |---|---|
//! | [`view`] | [`Matrix`], which says where a matrix lies in memory. Read it first. |
//! | [`dense`] | [`Dense`], a matrix that owns its entries, for the solvers |
//! | [`transpose`] | Copies, transposes, and making a matrix symmetric |
//! | [`product`] | A B, for any shapes and strides |
//! | [`solve`](mod@solve) | L⁻¹b and L⁻ᵀb, for a triangular L and many vectors |
//! | [`cholesky`] | The two kernels of the Cholesky factorisation |
//! | [`definite`] | [`Factorizer`], which calls those and decides what is positive definite |
//! | [`semidefinite`] | The factor of a singular matrix, and of B Bᵀ from any root B |
//! | [`condition`] | Telling from a factor that its matrix is far from singular |
//! | [`gram`] | L Lᵀ, which makes a full draw of its factor |
//! | [`apply`] | C Z and C Z⁻¹, the factors of Wishart and inverse Wishart draws |
//! | [`quotient`] | The size of Q⁻¹P, for the divergence of two factors |
//! | [`diagonal`] | The diagonals of many matrices |
//! | [`panels`] | The storage in which a large triangular matrix is made and used |
//! | [`microkernel`] | The inner loops that the products and solves share |
//! | [`thresholds`] | The sizes at which an operation changes its kernel |
//!
//! These are the crate's own, and not a BLAS, for two reasons. Seeded draws need each sum to be taken
//! in one order, whatever the processor and the threads. And Ctrl-C needs a way in, which is the
//! [`Context`](crate::batch::Context) that long operations take. The fit and the repair promise no
//! such bits, so they also use faer, above all for eigenvalues, QR and the SVD.

mod apply;
mod cholesky;
mod condition;
mod definite;
mod dense;
mod diagonal;
mod gram;
mod microkernel;
mod panels;
mod product;
mod quotient;
mod semidefinite;
mod solve;
pub mod thresholds;
mod transpose;
mod view;

pub use apply::{Operation, apply_side_by_side};
pub use cholesky::side_by_side;
pub use condition::ConditionScreen;
pub use definite::{Factorizer, Matrices, clearance, margin};
#[cfg_attr(not(feature = "python"), allow(unused_imports))]
pub use dense::{Dense, add_scaled, inner_product, scale};
pub use diagonal::{add_row_sums, diagonals};
pub use gram::gram_side_by_side;
pub use microkernel::Order;
pub use panels::PanelMatrix;
pub use product::{
    multiply, multiply_add_lower, multiply_each, multiply_mapped, multiply_symmetric,
};
pub use quotient::{Operands, Quotients};
pub use semidefinite::{factor_singular, triangulate};
pub use solve::{solve, solve_side_by_side};
pub use transpose::{mirror, transpose_each};
pub use view::{Matrix, Triangle};

/// The most rows that a matrix may have.
pub const MAX_DIM: u64 = 32_768;

/// The number of entries below the diagonal in the first `rows` rows.
#[inline(always)]
pub const fn below_diagonal(rows: usize) -> usize {
    rows * rows.saturating_sub(1) / 2
}
