//! Gamma functions at ν/2, for any positive number ν of degrees of freedom.
//!
//! They take ν itself, since half of a subnormal number is rounded. e is the excess of
//! [`gamma_ratio`](super::gamma_ratio), whose functions need a larger argument.

use super::gamma_ratio::{add_series_derivative, series};
use super::stirling::digamma_deficit;
use super::{Float, Simd, Wide, vectorized};

/// From this x on, the asymptotic series are exact.
const STEPS: u32 = 12;

/// e(ν/2).
pub fn excess(df: f64) -> f64 {
    let mut out = [0.0];
    excesses(&[df], &mut out);
    out[0]
}

/// The derivative of e(ν/2) by ln ν, which falls from ½ to 1/(4ν).
pub fn excess_by_ln(df: f64) -> f64 {
    vectorized!(|simd| excess_by_ln_of(Wide::splat(simd, df)).to_array()[0])
}

/// e(ν/2) of each ν, to a small absolute error.
pub fn excesses<T: Float>(df: &[T], out: &mut [T]) {
    vectorized!(|simd| for (df, out) in df.chunks(f64::LANES).zip(out.chunks_mut(f64::LANES)) {
        excess_of(Wide::load_widened(simd, df)).store_narrowed(out);
    });
}

/// The derivative of e(ν/2) by each ν.
pub fn excess_derivatives<T: Float>(df: &[T], out: &mut [T]) {
    vectorized!(|simd| for (df, out) in df.chunks(f64::LANES).zip(out.chunks_mut(f64::LANES)) {
        let df = Wide::load_widened(simd, df);
        (excess_by_ln_of(df) / df).store_narrowed(out);
    });
}

/// E ln √(χ²/ν) = (ψ(x) − ln x)/2 at x = ν/2.
pub fn mean_log_chi(df: f64) -> f64 {
    // One step of ψ(x + 1) = ψ(x) + 1/x leaves only whole ν to divide by.
    (libm::log(df + 2.0) - libm::log(df) - digamma_deficit(df / 2.0 + 1.0)) / 2.0 - 1.0 / df
}

/// e(ν/2). With n steps, A = Π (x + j + ½) over 0 ≤ j < n, and B = Π (x + j) over 0 < j < n:
///
/// ```text
/// e(x) = e(x + n) + ½ ln(x (x + n) B²/A²)
/// ```
#[inline(always)]
pub fn excess_of<S: Simd>(df: Wide<S>) -> Wide<S> {
    let (x, steps) = (df * 0.5, f64::from(STEPS));
    let (mut a, mut b) = (x + 0.5, x.constant(1.0));
    for step in 1..STEPS {
        a = a * (x + (f64::from(step) + 0.5));
        b = b * (x + f64::from(step));
    }
    let climbs = x.lt(steps);
    let u = 1.0 / climbs.select(x + steps, x);
    let ratio = climbs.select(a * a * u / (b * b) * 2.0, df);
    df.ln_ratio(ratio).mul_add(0.5, series(u))
}

/// x e′(x) = x e′(x + n) + Σ x / (4y (y + ½)(y + 1)) over y = x, …, x + n − 1: all are positive.
#[inline(always)]
fn excess_by_ln_of<S: Simd>(df: Wide<S>) -> Wide<S> {
    let x = df * 0.5;
    let u = 1.0 / (x + f64::from(STEPS));
    let mut total = add_series_derivative(0.25 / ((x + 0.5) * (x + 1.0)), x, u);
    for step in 1..STEPS {
        let y = x + f64::from(step);
        total += x * 0.25 / (y * (y + 0.5) * (y + 1.0));
    }
    total
}
