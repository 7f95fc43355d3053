//! What lnΓ and its derivative ψ add to their leading terms.
//!
//! A formula whose large terms have been cancelled by hand needs only these small remainders.

use std::f64::consts::TAU;

/// From here on, the series are exact to rounding.
const LARGE: f64 = 12.0;

/// B₂ₙ / 2n, for n = 1, 2, …
const BERNOULLI: [f64; 7] = [
    1.0 / 12.0,
    -1.0 / 120.0,
    1.0 / 252.0,
    -1.0 / 240.0,
    1.0 / 132.0,
    -691.0 / 32760.0,
    1.0 / 12.0,
];

/// lnΓ(x) − ((x − ½) ln x − x + ½ ln 2π), which is about 1/(12x).
pub fn ln_gamma_remainder(x: f64) -> f64 {
    if x < LARGE {
        return libm::lgamma(x) - ((x - 0.5) * libm::log(x) - x + 0.5 * libm::log(TAU));
    }
    let (u, terms) = (1.0 / x, BERNOULLI.iter().enumerate().rev());
    u * terms.fold(0.0, |sum, (n, term)| sum * u * u + term / (2 * n + 1) as f64)
}

/// ln x − ψ(x), which is about 1/(2x).
pub fn digamma_deficit(x: f64) -> f64 {
    // ψ(y + 1) = ψ(y) + 1/y.
    let (mut y, mut climb) = (x, 0.0);
    while y < LARGE {
        climb += 1.0 / y;
        y += 1.0;
    }
    let u = 1.0 / y;
    let series = BERNOULLI.iter().rev().fold(0.0, |sum, term| sum * u * u + term);
    (climb - libm::log(y / x)) + u * (0.5 + u * series)
}

/// lnΓ(x + gap) − lnΓ(x), which keeps its digits however large x is.
#[cfg(feature = "posterior")]
pub fn ln_gamma_ratio(x: f64, gap: f64) -> f64 {
    let leading = (x - 0.5) * libm::log1p(gap / x) + gap * (libm::log(x + gap) - 1.0);
    leading + (ln_gamma_remainder(x + gap) - ln_gamma_remainder(x))
}
