//! The mathematics of each family, over arrays of parameters.

pub mod categorical;
pub mod family;
pub mod half_cauchy;
pub mod lkj;
pub mod relaxed;
