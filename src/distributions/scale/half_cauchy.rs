//! The half-Cauchy distribution: h(x) = 2 / (π s (1 + (x/s)²)) for x ≥ 0.

use std::f64::consts::{FRAC_2_PI, LN_2};

use super::law::{Densities, InLogSpace, Moments, Point, ScaleLaw, definition};
use crate::batch::{Constraint, Declaration};
use crate::error::Result;
use crate::family::{Curve, Definition};
use crate::math::{Float, Mask, Pack, Simd, Slot, lanewise, pack_starts, vectorized, write_packs};
use crate::random::{Address, Owner, Purpose};

const LN_2_OVER_PI: f64 = -0.4515827052894549;
const LN_2_PI: f64 = 1.8378770664093456;

pub static HALF_CAUCHY: Definition = definition::<HalfCauchyLaw, 1>("HalfCauchy");

pub struct HalfCauchyLaw;

impl ScaleLaw<1> for HalfCauchyLaw {
    const PARAMETERS: [Declaration; 1] = [Declaration::scalar("scale", Constraint::Positive)];
    const OWNERS: [Owner; 2] = [Owner::SHARED; 2];

    fn sampler<T: Float>(first: Address, purpose: Purpose) -> impl FnMut([&[T]; 1], &mut [T]) {
        let mut uniforms = first.uniforms(purpose);
        move |scales, out| invert(uniforms.take(out.len()), scales, out)
    }

    fn draw_by_inversion<T: Float>(uniform: &mut dyn FnMut() -> f64, [s]: [T; 1]) -> Option<T> {
        // Whole packs are quicker to load than one number is to pad.
        let mut draws = [T::ZERO; 16];
        invert(&[uniform(); 16], [&[s; 16]], &mut draws[..T::LANES]);
        Some(draws[0])
    }

    #[inline(always)]
    fn log_density<T: Float, S: Simd>(x: Pack<T, S>, [s]: [Pack<T, S>; 1]) -> Pack<T, S> {
        let [a, b, larger] = shares(x, s);
        let ln = s.ln() - larger.ln() * 2.0 - a.mul_add(a, b * b).ln() + LN_2_OVER_PI;
        x.lt(0.0).select(f64::NEG_INFINITY, ln)
    }

    fn shortcut<T: Float>() -> Option<Densities<T, 1>> {
        Some(densities)
    }

    /// −2x / (s² + x²) and (x² − s²) / (s (s² + x²)).
    #[inline(always)]
    fn gradient<T: Float, S: Simd>(
        x: Pack<T, S>,
        [s]: [Pack<T, S>; 1],
    ) -> (Pack<T, S>, [Pack<T, S>; 1]) {
        let [a, b, larger] = shares(x, s);
        let inverse_squares = 1.0 / a.mul_add(a, b * b);
        let by_value = a * -2.0 * inverse_squares / larger;
        let by_scale = (a - b) * (a + b) * inverse_squares / s;
        (by_value, [by_scale])
    }

    #[inline(always)]
    fn in_log_space<T: Float, S: Simd>(
        point: Point<T, S>,
        [s]: [Pack<T, S>; 1],
    ) -> InLogSpace<T, S, 1> {
        let ln_s = s.ln();
        let (softplus, slope) = ((point.ln_x - ln_s) * 2.0).softplus();
        InLogSpace {
            log_density: LN_2_OVER_PI - ln_s - softplus,
            by_ln_x: slope * -2.0,
            by_parameters: [slope.mul_add(2.0, -1.0) / s],
        }
    }

    fn moments(_: [f64; 1]) -> Moments {
        Moments::new(f64::INFINITY, f64::INFINITY, f64::INFINITY, f64::INFINITY)
    }

    fn entropies<T: Float>([s]: [&[T]; 1], out: &mut [T]) {
        lanewise!(out, |s| s.ln() + LN_2_PI);
    }

    fn mean_logs<T: Float>([s]: [&[T]; 1], out: &mut [T]) {
        lanewise!(out, |s| s.ln());
    }

    /// ln((s₁ + s₂)² / (4 s₁ s₂)).
    fn divergences<T: Float>([s1]: [&[T]; 1], [s2]: [&[T]; 1], out: &mut [T]) -> Result<()> {
        lanewise!(out, |s1, s2| {
            let (low, high) = (s1.min(s2), s1.max(s2));
            let (ratio, gap) = (low / high, (high - low) / high);
            let near = ratio.gt(0.125);
            let ln = near.select(gap * gap / (ratio * 4.0), ratio).ln_1p();
            near.select(ln, (ln - LN_2) * 2.0 - low.ln_ratio(high))
        });
        Ok(())
    }

    fn curve<T: Float>(curve: Curve, x: &[T], [s]: [&[T]; 1], out: &mut [T]) -> Result<()> {
        match curve {
            Curve::Cdf | Curve::Sf => lanewise!(out, |x, s| probability(x, s, curve == Curve::Sf)),
            Curve::Icdf | Curve::Isf => lanewise!(out, |x, s| quantile(x, s, curve == Curve::Isf)),
        }
        Ok(())
    }
}

/// s · tan(πu/2). Each u is measured from ½ before it is rounded to `T`, and that distance is the
/// tail probability: so both tails keep all 52 bits.
fn invert<T: Float>(uniforms: &[f64], [scales]: [&[T]; 1], out: &mut [T]) {
    vectorized!(|simd| for at in pack_starts(out) {
        let tail = Pack::load_offset(simd, &uniforms[at..], 0.5);
        let standard = tangent(tail.abs(), tail.gt(0.0));
        (standard * Pack::load(simd, &scales[at..])).clamp_normal().store(&mut out[at..]);
    });
}

/// tan(πq/2) for q ≤ ½, or its reciprocal.
#[inline(always)]
fn tangent<T: Float, S: Simd>(q: Pack<T, S>, reciprocal: Mask<T, S>) -> Pack<T, S> {
    let (sin, cos) = q.sin_cos_right_angles();
    reciprocal.select(cos, sin) / reciprocal.select(sin, cos)
}

/// [`tangent`], with the last ulp that quantiles need: near 1 it is found as 1 plus a correction,
/// from tan(π/4 ± δ) = 1 ± 2 sin δ / (cos δ ∓ sin δ).
#[inline(always)]
fn precise_tangent<T: Float, S: Simd>(q: Pack<T, S>, reciprocal: Mask<T, S>) -> Pack<T, S> {
    let central = q.gt(0.32);
    let (sin, cos) = central.select(0.5 - q, q).sin_cos_right_angles();
    let signed = reciprocal.select(sin, -sin);
    let numerator = central.select(signed + signed, reciprocal.select(cos, sin));
    let denominator = central.select(cos - signed, reciprocal.select(sin, cos));
    numerator / denominator + central.select_or_zero(q.constant(1.0))
}

/// The x with P(X < x) = p, or with P(X > x) = p if `upper`.
#[inline(always)]
fn quantile<T: Float, S: Simd>(p: Pack<T, S>, s: Pack<T, S>, upper: bool) -> Pack<T, S> {
    let far = p.gt(0.5);
    let (q, reciprocal) = (far.select(1.0 - p, p), if upper { !far } else { far });
    let x = s * precise_tangent(q, reciprocal);
    let ordinary = q.ge(T::TINY);
    if ordinary.all() {
        return x;
    }
    // A subnormal tangent would lose digits, or overflow, before the scale could rescue it.
    let rescued = s * precise_tangent(q.abs() * (1.0 / T::EPSILON), reciprocal);
    let rescued = rescued * reciprocal.select(1.0 / T::EPSILON, T::EPSILON);
    ordinary.select(x, q.ge(0.0).select(rescued, f64::NAN))
}

/// x and s as shares of the larger of them, and that larger one. NaN stays NaN.
#[inline(always)]
fn shares<T: Float, S: Simd>(x: Pack<T, S>, s: Pack<T, S>) -> [Pack<T, S>; 3] {
    let beyond = x.gt(s);
    let larger = beyond.select(x, s);
    let ratio = beyond.select(s, x) / larger;
    [beyond.select(1.0, ratio), beyond.select(ratio, 1.0), larger]
}

/// P(X < x), or P(X > x) if `upper`.
#[inline(always)]
fn probability<T: Float, S: Simd>(x: Pack<T, S>, s: Pack<T, S>, upper: bool) -> Pack<T, S> {
    let (x, beyond) = (x.le(0.0).select(0.0, x), x.gt(s));
    let tail = (beyond.select(s, x) / beyond.select(x, s)).atan_right_angles();
    if upper { !beyond } else { beyond }.select(1.0 - tail, tail)
}

/// One division gives most densities. Only a block with a rare input takes the careful path.
fn densities<T: Float>(x: &[T], [s]: [&[T]; 1], log: bool, out: &mut [Slot<T>]) {
    let (out, all_plain) = plain_densities(x, s, out);
    if !all_plain {
        lanewise!(out, |x, s| {
            let (density, is_plain) = plain_density(x, s);
            match (log, HalfCauchyLaw::log_density(x, [s])) {
                (true, ln) => is_plain.select(ln_plain_density(density), ln),
                (false, ln) => is_plain.select(density, ln.exp()),
            }
        });
    } else if log {
        lanewise!(out, |out| ln_plain_density(out));
    }
}

/// The density, and the lanes in which it has all its digits.
#[inline(always)]
fn plain_density<T: Float, S: Simd>(x: Pack<T, S>, s: Pack<T, S>) -> (Pack<T, S>, Mask<T, S>) {
    let (squares, outside) = (x.mul_add(x, s * s), x.lt(0.0));
    let density = s * FRAC_2_PI / squares;
    (
        (!outside).select_or_zero(density),
        density.ge(T::TINY) & squares.ge(T::TINY / T::EPSILON) & s.ge(2.0 * T::TINY) | outside,
    )
}

#[inline(always)]
fn ln_plain_density<T: Float, S: Simd>(density: Pack<T, S>) -> Pack<T, S> {
    density.eq(0.0).select(f64::NEG_INFINITY, density.ln_normal())
}

/// Writes [`plain_density`], and says whether every one has all its digits.
fn plain_densities<'a, T: Float>(x: &[T], s: &[T], out: &'a mut [Slot<T>]) -> (&'a mut [T], bool) {
    vectorized!(|simd| {
        let mut all_plain = Pack::<T, _>::zero(simd).eq(0.0);
        let densities = write_packs(
            out,
            #[inline(always)]
            |at| {
                let (density, is_plain) =
                    plain_density(Pack::load(simd, &x[at..]), Pack::load(simd, &s[at..]));
                all_plain = all_plain & is_plain;
                density
            },
        );
        (densities, all_plain.all())
    })
}
