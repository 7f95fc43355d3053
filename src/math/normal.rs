//! The standard normal distribution function and its inverse, far into the tails.
//!
//! Both follow from the cumulative [hazard](super::hazard) of the size |Z|, and from its slope:
//!
//! ```text
//! H(z) = z²/2 − ln R(z)        H′ = √(2/π) / R        H″ = H′ (H′ − z)
//! ```
//!
//! R(z) = exp(z²/2) P(|Z| > z) is smooth, and one polynomial fits it. libm's `erf` and statrs's
//! inverse are as accurate, but take one number at a time and fall behind SciPy's.

use std::f64::consts::FRAC_1_PI;

use super::coefficients::NORMAL_TAIL;
use super::hazard::MOST_HAZARD;
use super::{Simd, Wide, lanewise};

/// √(2/π), the density of |Z| at 0.
pub const PEAK: f64 = 0.7978845608028654;

/// P(Z ≤ z).
#[inline(always)]
pub fn cdf<S: Simd>(z: Wide<S>) -> Wide<S> {
    let tail = (-hazard_and_slope(z.abs()).0).exp() * 0.5;
    z.gt(0.0).select(1.0 - tail, tail)
}

/// Replaces each p from 0 to 1 by the z with P(Z ≤ z) = p.
pub fn quantiles(p: &mut [f64]) {
    let mut size = p.to_vec();
    lanewise!(size, |p| (p.gt(0.5).select(1.0 - p, p) * 2.0).ln().abs());
    invert_hazards(&mut size);
    lanewise!(p, |p, size| size.copysign(p - 0.5));
}

/// H(z) and H′(z), for z ≥ 0.
#[inline(always)]
pub fn hazard_and_slope<S: Simd>(z: Wide<S>) -> (Wide<S>, Wide<S>) {
    // Beyond the fit, the upper tail underflows whatever R is.
    let fitted = z.gt(40.0).select(40.0, z);
    let inverse = 1.0 / (fitted + 5.0);
    let (q, t) = (fitted * inverse, inverse * 5.0);
    let fit = (q - t).polynomial(NORMAL_TAIL);
    let (r, rest) = (t * q.mul_add(fit, 1.0), q * t.mul_add(-fit, 1.0));
    let near_one = rest.lt(0.25);
    ((z * 0.5).mul_add(z, -near_one.select(rest, r).ln_or_ln_1m(near_one)), PEAK / r)
}

/// Replaces each H by its z. Each step solves H's Taylor polynomial of degree two, the first at 0.
pub fn invert_hazards(hazard: &mut [f64]) {
    let mut z = hazard.to_vec();
    lanewise!(z, |hazard| {
        let first = hazard * 2.0 / (hazard.mul_add(4.0 * FRAC_1_PI, PEAK * PEAK).sqrt() + PEAK);
        first.min((hazard * 2.0).sqrt())
    });
    for _ in 0..2 {
        lanewise!(z, |z, hazard| {
            let (found, slope) = hazard_and_slope(z);
            let twice_gap = (hazard - found) * 2.0;
            z + twice_gap / ((twice_gap.mul_add(slope - z, slope) * slope).sqrt() + slope)
        });
    }
    lanewise!(hazard, |hazard, z| hazard.lt(MOST_HAZARD).select(z, hazard));
}
