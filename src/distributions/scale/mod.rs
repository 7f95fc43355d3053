//! Laws of one positive number. Each is a distribution by itself, and a prior for a covariance's σ.
//!
//! A law is one file, which implements [`ScaleLaw`](law::ScaleLaw) on packs. [`kernels`] makes
//! loops over slices of that, [`Scorer`] adds the terms that depend on one parameter alone, and
//! [`ScaleFamily`] broadcasts and schedules it all.

mod exponential;
mod family;
mod half_cauchy;
mod half_normal;
mod half_student_t;
mod kernels;
mod known;
mod law;
mod log_normal;
mod parameters;
mod scorer;

pub use self::exponential::{EXPONENTIAL, ExponentialLaw};
pub use self::family::{Sampler, ScaleFamily};
pub use self::half_cauchy::{HALF_CAUCHY, HalfCauchyLaw};
pub use self::half_normal::{HALF_NORMAL, HalfNormalLaw};
pub use self::half_student_t::{HALF_STUDENT_T, HalfStudentTLaw};
pub use self::kernels::LogSpaceTerms;
pub use self::known::KNOWN_SCALES;
pub use self::law::Moments;
pub use self::log_normal::{LOG_NORMAL, LogNormalLaw};
pub use self::scorer::Scorer;
use crate::family::Definition;

pub fn definitions() -> impl Iterator<Item = &'static Definition> {
    [&HALF_CAUCHY, &HALF_NORMAL, &HALF_STUDENT_T, &EXPONENTIAL, &LOG_NORMAL, &KNOWN_SCALES]
        .into_iter()
}
