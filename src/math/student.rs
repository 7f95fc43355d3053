//! The distribution function of Student's t and its inverse, far into the tails and for any ν.
//!
//! Both are written for the size |T|, whose upper tail is twice that of T. With |T| = √ν sinh θ,
//! the angle θ stays in range where T does not, and has a log-concave density:
//!
//! ```text
//! f(θ) = ν sech^ν θ / C        C = a B(a, ½)        a = ν/2
//! ```
//!
//! The incomplete beta functions of statrs, special and puruspe lose digits from ν = 10,000 on.

use std::f64::consts::{FRAC_PI_2, LN_2};

use super::half_df::excess_of;
use super::hazard::MOST_HAZARD;
use super::{Float, Pack, Simd, Wide, hazard, lanewise};

/// Beyond this, the distribution is normal to the last digit.
pub const NORMAL_DF: f64 = 1e22;
/// Below this, even a large θ has a small probability beneath it, which must not cancel.
const SMALL_DF: f64 = 1.0 / 32.0;
/// Below this angle, the density is constant.
const LEAST_ANGLE: f64 = 1e-30;
/// Beyond this angle, no scale brings T into range.
const MOST_ANGLE: f64 = 2000.0;

/// ln C = ν Σ LN_C[k] (−ν)ᵏ, whose coefficients are Dirichlet's η(k + 1)/(k + 1).
const LN_C: [f64; 10] = [
    LN_2,
    0.4112335167120566,
    0.30051422578989856,
    0.23675820737431147,
    0.19442395408938187,
    0.1642585152162392,
    0.1417991171318329,
    0.12452912523158098,
    0.11089936639351171,
    0.09990395075982715,
];

/// Replaces each x ≥ 0 by P(scale · |T| ≤ x), or by the probability above x if `upper`.
pub fn size_probabilities(x: &mut [f64], [df, scale]: [&[f64]; 2], upper: bool) {
    lanewise!(x, |x, df, scale| {
        hazard::to_probability(StudentT::new(df).hazard_of_size(x, scale), upper)
    });
}

/// The inverse of [`size_probabilities`], for each p from 0 to 1.
pub fn size_quantiles(p: &mut [f64], [df, scale]: [&[f64]; 2], upper: bool) {
    lanewise!(p, |p, df, scale| {
        StudentT::new(df).size_at(hazard::from_probability(p, upper), scale)
    });
}

/// A distribution in each lane. Its probabilities are cumulative [hazards](hazard), H.
#[derive(Clone, Copy)]
pub struct StudentT<S: Simd> {
    df: Wide<S>,
    ln_c: Wide<S>,
    /// f(0).
    peak: Wide<S>,
}

impl<S: Simd> StudentT<S> {
    #[inline(always)]
    pub fn new(df: Wide<S>) -> Self {
        let df = df.min(NORMAL_DF);
        let general = (df * FRAC_PI_2).ln_normal() * 0.5 - excess_of(df);
        let ln_c = df.lt(SMALL_DF).select(df * (-df).polynomial(&LN_C), general);
        Self { df, ln_c, peak: df * (-ln_c).exp() }
    }

    #[inline(always)]
    fn hazard_of_size(self, x: Wide<S>, scale: Wide<S>) -> Wide<S> {
        let spread = Spread::at(x, self.df, scale);
        let linear = x / scale * (self.peak / self.df.sqrt());
        let general = self.hazard(spread.ln * 0.5, spread.share().sqrt());
        spread.w.lt(LEAST_ANGLE * LEAST_ANGLE).select(linear, general)
    }

    /// The inverse of [`hazard_of_size`](Self::hazard_of_size).
    #[inline(always)]
    fn size_at(self, hazard: Wide<S>, scale: Wide<S>) -> Wide<S> {
        let (angle, root) = (self.angle_at(hazard), self.df.sqrt());
        let exp_m1 = angle.min(40.0).exp_m1();
        let general = (exp_m1 + exp_m1 / (exp_m1 + 1.0)) * 0.5 * root;
        let mut x = angle.gt(LEAST_ANGLE).select(general, hazard / (self.peak / root)) * scale;
        if angle.gt(40.0).any() {
            x = angle.gt(40.0).select((angle + (root * 0.5).ln() + scale.ln()).exp(), x);
        }
        hazard.lt(MOST_HAZARD).select(x, hazard)
    }

    /// The θ that has this H, within the limits on angles. H is convex, so Halley's method reaches
    /// the root from the nearer of two bounds: H ≥ f(0) θ, and H ≥ ν (√(1 + θ²) − 1).
    #[inline(always)]
    pub fn angle_at(self, hazard: Wide<S>) -> Wide<S> {
        let wanted = hazard.lt(MOST_HAZARD).select(hazard, MOST_HAZARD);
        let per_df = wanted / self.df;
        let bound = (wanted / self.peak).min((per_df * (per_df + 2.0)).sqrt());
        let mut angle = bound.max(LEAST_ANGLE).min(MOST_ANGLE);
        let mut unsettled = angle.gt(LEAST_ANGLE);
        for _ in 0..10 {
            let (ln_cosh, tanh) = angle.ln_cosh();
            let found = self.hazard(ln_cosh, tanh);
            let slope = self.peak * (found - self.df * ln_cosh).exp();
            let step = (found - wanted) / slope;
            // H″/H′ = H′ − ν tanh θ. Where the root is out of range, this is only noise.
            let bend = step * (slope - self.df * tanh) * 0.5;
            let next = (angle - step / (1.0 - bend.abs().lt(0.5).select_or_zero(bend)))
                .max(LEAST_ANGLE)
                .min(MOST_ANGLE);
            let has_moved = (next - angle).abs().gt(angle * 1e-5);
            (angle, unsettled) = (unsettled.select(next, angle), unsettled & has_moved);
            if !unsettled.any() {
                break;
            }
        }
        angle
    }

    /// H at the θ that has this ln cosh θ and tanh θ. With F Gauss's hypergeometric function:
    ///
    /// ```text
    /// P(below) = sech^ν θ / C · ν tanh θ · F(1, a + ½; 3/2; tanh² θ)      near 0
    /// P(above) = sech^ν θ / C · coth θ · F(1, ½; a + 1; −csch² θ)         further out
    ///          = sech^ν θ / C · F(a, ½; a + 1; sech² θ)                   there, for small ν
    /// ```
    #[inline(always)]
    pub fn hazard(self, ln_cosh: Wide<S>, tanh: Wide<S>) -> Wide<S> {
        let (a, square) = (self.df * 0.5, tanh * tanh);
        let shared = self.df.mul_add(ln_cosh, self.ln_c);
        let (is_near, is_small) = ((square * (a + 8.0)).lt(2.5), self.df.lt(SMALL_DF));
        let below = (-shared).exp() * self.df * tanh * near_series(a, square);
        let reciprocal = reciprocal_far_fraction(a, (1.0 - square) / square);
        let mut far = shared + (tanh * reciprocal).ln_normal();
        if is_small.any() {
            far = is_small.select(shared - small_df_series_m1(a, 1.0 - square).ln_1p(), far);
        }
        is_near.select(-(-below).ln_1p(), far)
    }
}

/// F(1, a + ½; 3/2; y), for y (a + 8) < 2.5.
#[inline(always)]
fn near_series<S: Simd>(a: Wide<S>, y: Wide<S>) -> Wide<S> {
    let mut sum = a.constant(1.0);
    for n in (0..32).rev().map(f64::from) {
        sum = sum.mul_add((a + (n + 0.5)) * y * (1.0 / (n + 1.5)), 1.0);
    }
    sum
}

/// 1/F(1, ½; a + 1; −r) = 1 + r/(2 D₁), by Gauss's continued fraction, whose terms are positive:
///
/// ```text
/// Dⱼ = a + j + (j + 1)/2 · (a + j/2) · r / Dⱼ₊₁
/// ```
#[inline(always)]
fn reciprocal_far_fraction<S: Simd>(a: Wide<S>, r: Wide<S>) -> Wide<S> {
    // unit · D is kept as a fraction, which needs no division. The unit keeps its parts in range.
    let unit = 1.0 / (a + 8.0);
    let (mut top, mut bottom) = ((a + 64.0) * unit, a.constant(1.0));
    for j in (1..64).rev().map(f64::from) {
        let numerator = (a + j / 2.0) * (r * unit * unit) * ((j + 1.0) / 2.0);
        (top, bottom) = (top.mul_add((a + j) * unit, numerator * bottom), top);
    }
    (r * unit * 0.5).mul_add(bottom / top, 1.0)
}

/// F(a, ½; a + 1; x) − 1, for x < 0.7.
#[inline(always)]
fn small_df_series_m1<S: Simd>(a: Wide<S>, x: Wide<S>) -> Wide<S> {
    let mut sum = a.constant(0.0);
    for n in (1..=80).rev().map(f64::from) {
        sum = (sum + 1.0 / (a + n)) * x * (1.0 - 0.5 / n);
    }
    sum * a
}

/// What is needed of w = z²/ν, where z = x/s.
#[derive(Clone, Copy)]
pub struct Spread<T: Float, S: Simd> {
    /// At most the largest number.
    pub w: Pack<T, S>,
    /// ln(1 + w), also beyond that.
    pub ln: Pack<T, S>,
}

impl<T: Float, S: Simd> Spread<T, S> {
    #[inline(always)]
    pub fn at(x: Pack<T, S>, df: Pack<T, S>, s: Pack<T, S>) -> Self {
        Self::new(
            x / s,
            df,
            s,
            #[inline(always)]
            || x.ln(),
        )
    }

    #[inline(always)]
    pub fn new(
        z: Pack<T, S>,
        df: Pack<T, S>,
        s: Pack<T, S>,
        ln_x: impl Fn() -> Pack<T, S>,
    ) -> Self {
        let w = z / df * z;
        let in_range = w.le(T::HUGE);
        if in_range.all() {
            return Self { w, ln: w.ln_1p() };
        }
        let ln_w = (ln_x() - s.ln()) * 2.0 - df.ln();
        Self { w: w.gt(T::HUGE).select(T::HUGE, w), ln: in_range.select(w.ln_1p(), ln_w) }
    }

    /// r = w/(1 + w).
    #[inline(always)]
    pub fn share(self) -> Pack<T, S> {
        self.w / (self.w + 1.0)
    }
}
