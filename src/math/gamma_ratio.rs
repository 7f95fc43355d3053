//! The half-step ratio of gamma functions, from which every LKJ constant follows.
//!
//! Subtracting two values of lnΓ loses everything at large arguments, so this module works with
//! the small excess e(x) = lnΓ(x + ½) − lnΓ(x) − ½ ln x ≈ −1/(8x) directly. It climbs by
//! e(x) = e(x + 1) − ½ ln(1 + 1/(4x(x + 1))) to where an asymptotic series is exact.

use super::{Simd, Wide};

const STEPS: u32 = 16;

/// e(x) ~ Σ SERIES[n] / x²ⁿ⁺¹.
const SERIES: [f64; 6] =
    [-1.0 / 8.0, 1.0 / 192.0, -1.0 / 640.0, 17.0 / 14336.0, -31.0 / 18432.0, 691.0 / 180224.0];

/// e(1/u), from that series.
#[inline(always)]
pub(super) fn series<S: Simd>(u: Wide<S>) -> Wide<S> {
    u * (u * u).polynomial(&SERIES)
}

/// `sum` + `factor` · e′(1/u), from that series.
#[inline(always)]
pub(super) fn add_series_derivative<S: Simd>(
    mut sum: Wide<S>,
    factor: Wide<S>,
    u: Wide<S>,
) -> Wide<S> {
    let mut power = factor * u * u;
    for (n, coefficient) in (0..).zip(SERIES) {
        sum += power * (-f64::from(2 * n + 1) * coefficient);
        power = power * u * u;
    }
    sum
}

/// e(x + STEPS) − e(x).
#[inline(always)]
fn climb<S: Simd>(x: Wide<S>) -> Wide<S> {
    let mut product_m1 = x.constant(0.0);
    for step in 0..STEPS {
        let y = x + f64::from(step);
        let factor_m1 = 0.25 / y.mul_add(y, y);
        product_m1 = product_m1.mul_add(factor_m1 + 1.0, factor_m1);
    }
    product_m1.ln_1p() * 0.5
}

/// lnΓ(x + ½) − lnΓ(x), for x ≥ ½.
#[inline(always)]
pub fn ln_half_step<S: Simd>(x: Wide<S>) -> Wide<S> {
    let u = 1.0 / (x + f64::from(STEPS));
    x.ln_normal().mul_add(0.5, series(u) - climb(x))
}

/// The derivative of [`ln_half_step`]: a difference of digammas.
#[inline(always)]
pub fn ln_half_step_derivative<S: Simd>(x: Wide<S>) -> Wide<S> {
    let u = 1.0 / (x + f64::from(STEPS));
    let mut derivative = add_series_derivative(u * 0.5, x.constant(1.0), u);
    for step in 0..STEPS {
        let y = x + f64::from(step);
        derivative += 1.0 / (y * y.mul_add(2.0, 1.0));
    }
    derivative
}

/// e(x) − e(x + gap), to full relative accuracy even when the gap is tiny beside x.
#[inline(always)]
pub fn excess_difference<S: Simd>(x: Wide<S>, gap: Wide<S>) -> Wide<S> {
    let (u, v) = (1.0 / (x + f64::from(STEPS)), 1.0 / (x + gap + f64::from(STEPS)));
    // uᵐ − vᵐ = (u − v) · quotient, a sum of positive terms.
    let (mut quotient, mut power, mut series) = (x.constant(1.0), v, x.constant(0.0));
    for coefficient in SERIES {
        series += quotient * coefficient;
        quotient = quotient.mul_add(u * u, power * (u + v));
        power = power * v * v;
    }
    gap * u * v * series - (climb(x) - climb(x + gap))
}
