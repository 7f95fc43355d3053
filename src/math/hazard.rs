//! The cumulative hazard H = −ln P(X > x): one number that holds all the digits of both tails.

use super::{Simd, Wide};

/// The hazard of any probability that is not 0 is below this.
pub const MOST_HAZARD: f64 = 750.0;

/// P(X ≤ x), or P(X > x) if `upper`.
#[inline(always)]
pub fn to_probability<S: Simd>(hazard: Wide<S>, upper: bool) -> Wide<S> {
    if upper { (-hazard).exp() } else { hazard.gt(80.0).select(-80.0, -hazard).exp_m1().abs() }
}

/// The inverse of [`to_probability`], for p from 0 to 1. NaN stays NaN.
#[inline(always)]
pub fn from_probability<S: Simd>(p: Wide<S>, upper: bool) -> Wide<S> {
    if upper { p.ln() } else { p.lt(1.0).select((-p).ln_1p(), p * f64::INFINITY) }.abs()
}
