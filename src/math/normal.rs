//! The standard normal distribution function and its inverse, far into the tails.

use std::f64::consts::SQRT_2;

use statrs::function::erf::{erf_inv, erfc_inv};

/// P(Z ≤ z).
pub fn cdf(z: f64) -> f64 {
    libm::erfc(-z / SQRT_2) / 2.0
}

/// The z with P(Z ≤ z) = p, for p from 0 to 1.
pub fn quantile(p: f64) -> f64 {
    -SQRT_2 * erfc_inv(2.0 * p)
}

/// P(|Z| ≤ z), or P(|Z| > z) if `upper`, for z ≥ 0.
pub fn size_probability(z: f64, upper: bool) -> f64 {
    if upper { libm::erfc(z / SQRT_2) } else { libm::erf(z / SQRT_2) }
}

/// The inverse of [`size_probability`], for p from 0 to 1.
pub fn size_quantile(p: f64, upper: bool) -> f64 {
    SQRT_2 * if upper { erfc_inv(p) } else { erf_inv(p) }
}
