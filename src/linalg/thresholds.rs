//! The sizes at which an operation changes from one kernel to another.
//!
//! The rows of a small matrix would leave most lanes of a pack idle. So such matrices lie *side by
//! side*, one in each lane, and the very smallest are taken *singly*, one number at a time. Each
//! threshold is the largest dimension at which the way that it names was measured to be quicker.
//! The kernels round differently, so moving a threshold may change seeded draws.

use crate::math::Float;

/// Cholesky factors, determinants and inverses.
pub const CHOLESKY_SIDE_BY_SIDE: usize = 32;
/// Q⁻¹P, of two triangular matrices.
pub const QUOTIENT_SIDE_BY_SIDE: usize = 24;
/// Q⁻¹P, in which a thread takes one panel of P at a time, and not four.
pub const QUOTIENT_BY_ONE_PANEL: usize = 255;
/// The rows of factors with known entries.
pub const CONDITIONAL_SIDE_BY_SIDE: usize = 64;
/// L⁻¹b, of a triangular matrix and a vector.
pub const SOLVE_SIDE_BY_SIDE: usize = 16;
/// L Lᵀ.
pub const GRAM_SINGLY: usize = 7;
pub const GRAM_SIDE_BY_SIDE: usize = 16;
/// ‖Lᵀw‖².
pub const QUADRATIC_FORM_SIDE_BY_SIDE: usize = 6;
/// L z, for which Lᵀ is written out in full even if there is only one z.
pub const TRANSPOSE_FOR_ONE_VECTOR: usize = 64;

/// C Z and C Z⁻¹, of two triangular matrices.
pub const fn apply_side_by_side<T: Float>() -> usize {
    T::LANES * 3 / 2
}
