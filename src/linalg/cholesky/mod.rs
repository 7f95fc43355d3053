//! The Cholesky factorisation of a matrix with a unit diagonal, and the inverse that follows from it.
//!
//! There are two kernels, because neither is quick at the other's sizes. Small matrices lie
//! [`side_by_side`], with one in each lane. A [`large`] one is factored by itself, [`in_panels`].

mod in_panels;
pub mod large;
pub mod side_by_side;
