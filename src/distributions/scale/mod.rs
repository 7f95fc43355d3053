//! Laws of one positive number. Each is a distribution by itself, and a prior for a covariance's σ.
//!
//! A law is one file, which implements [`ScaleLaw`](law::ScaleLaw) on packs. [`kernels`] makes
//! loops over slices of that, and [`ScaleFamily`] broadcasts and schedules those loops.

mod family;
mod half_cauchy;
mod kernels;
mod law;

pub use self::family::{Parameters, Sampler, ScaleFamily};
pub use self::kernels::LogSpaceTerms;
pub use self::law::Summary;
use crate::api::kind::ScaleKind;
use crate::family::Definition;

/// The public types.
pub mod laws {
    pub use super::half_cauchy::HalfCauchy;
}

pub fn definitions() -> impl Iterator<Item = &'static Definition> {
    [half_cauchy::HalfCauchyLaw::definition()].into_iter()
}
