//! The half-Cauchy distribution.

use std::f64::consts::{FRAC_2_PI, FRAC_PI_2, LN_2};

use super::family::{
    Argument, Curve, Family, NO_DERIVATIVE, Out, Quantity, Statistic, check_cotangent, downcast,
    pair_shape,
};
use crate::batch::{
    BLOCK, Gather, Intake, Parameter, Rows, View, Walk, count, fill, join, map, pull_back_map,
};
use crate::error::Result;
use crate::math::{Mask, Pack, Real, Simd, lanewise, pack_starts, vectorized};
use crate::random::{Draws, Purpose, Reader};

const LN_2_OVER_PI: f64 = -0.4515827052894549;
pub const LN_2_PI: f64 = 1.8378770664093456;

/// Half-Cauchy distributions with an array of scales.
#[derive(Clone, Debug)]
pub struct HalfCauchyBatch<T: Real> {
    pub scale: Parameter<T>,
}

impl<T: Real> HalfCauchyBatch<T> {
    pub fn new(scale: impl Intake<T>) -> Result<Self> {
        Ok(Self { scale: Parameter::positive(scale)? })
    }

    /// The draws from item `first` of a call on, where `walk` finds each item's scale and a draw
    /// has `per_draw` items.
    pub fn sampler<'a>(
        &'a self,
        draws: &Draws,
        purpose: Purpose,
        per_draw: usize,
        walk: &'a Walk,
        first: usize,
    ) -> Sampler<'a, T> {
        Sampler {
            uniforms: Reader::uniform(draws.stream(purpose), draws.position(per_draw, first)),
            scales: Gather::new(self.scale.data(), walk, first),
        }
    }

    pub fn curve(&self, curve: Curve, value: &View<T>, out: Out<T>) -> Result<()> {
        let (_, shape) = self.events(value)?;
        map(&shape, [value, &self.scale.view()], out, 1.0, |[x, s], out| match curve {
            Curve::Cdf | Curve::Sf => lanewise!(out, |x, s| probability(x, s, curve == Curve::Sf)),
            _ => lanewise!(out, |x, s| quantile(x, s, curve == Curve::Isf)),
        })
    }

    /// Writes the log-density of exp(x), with or without the Jacobian, and its derivative by x.
    pub fn unconstrained(
        &self,
        x: &View<T>,
        jacobian: bool,
        logp: Out<T>,
        grad: Out<T>,
    ) -> Result<()> {
        let (x, shape) = self.events(&x.events(&[1])?)?;
        let walks = [&x.layout, &self.scale.layout].map(|layout| layout.over(&shape));
        let results =
            (Rows::new(logp.reserve(&shape)?, 1), Rows::new(grad.reserve(&join(&shape, &[1]))?, 1));
        fill(results, 3.0, |first, (logp, grad), _| {
            let mut xs = Gather::new(x.data, &walks[0], first);
            let mut scales = Gather::new(self.scale.data(), &walks[1], first);
            for (logp, grad) in logp.data.chunks_mut(BLOCK).zip(grad.data.chunks_mut(BLOCK)) {
                let (xs, scales) = (xs.take(logp.len()), scales.take(logp.len()));
                vectorized!(|simd| for at in pack_starts(xs) {
                    let x = Pack::load(simd, &xs[at..]);
                    let (value, slope) =
                        log_density_from_logs(x, Pack::load(simd, &scales[at..]).ln());
                    let (value, slope) =
                        if jacobian { (value + x, slope + 1.0) } else { (value, slope) };
                    value.store(&mut logp[at..]);
                    slope.store(&mut grad[at..]);
                });
            }
            Ok(())
        })
    }
}

/// Consecutive half-Cauchy draws.
pub struct Sampler<'a, T> {
    uniforms: Reader<f64>,
    scales: Gather<'a, T>,
}

impl<T: Real> Sampler<'_, T> {
    pub fn fill(&mut self, out: &mut [T]) {
        for block in out.chunks_mut(BLOCK) {
            draw(self.uniforms.take(block.len()), self.scales.take(block.len()), block);
        }
    }
}

/// Turns 52-bit uniforms into draws. Each is measured from the middle of (0, 1) before it is
/// rounded to `T`, and that distance is the tail probability: so both tails keep all 52 bits.
pub fn draw<T: Real>(uniforms: &[f64], scales: &[T], out: &mut [T]) {
    vectorized!(|simd| for at in pack_starts(out) {
        let tail = Pack::load_offset(simd, &uniforms[at..], 0.5);
        let standard = tangent(tail.abs(), tail.gt(0.0));
        (standard * Pack::load(simd, &scales[at..])).clamp_normal().store(&mut out[at..]);
    });
}

/// tan(πq/2) for q ≤ ½, or its reciprocal.
#[inline(always)]
fn tangent<T: Real, S: Simd>(q: Pack<T, S>, reciprocal: Mask<T, S>) -> Pack<T, S> {
    let (sin, cos) = q.sin_cos_right_angles();
    reciprocal.select(cos, sin) / reciprocal.select(sin, cos)
}

/// [`tangent`], with the last ulp that quantiles need: near 1 it is found as 1 plus a correction,
/// from tan(π/4 ± δ) = 1 ± 2 sin δ / (cos δ ∓ sin δ).
#[inline(always)]
fn precise_tangent<T: Real, S: Simd>(q: Pack<T, S>, reciprocal: Mask<T, S>) -> Pack<T, S> {
    let central = q.gt(0.32);
    let (sin, cos) = central.select(0.5 - q, q).sin_cos_right_angles();
    let signed = reciprocal.select(sin, -sin);
    let numerator = central.select(signed + signed, reciprocal.select(cos, sin));
    let denominator = central.select(cos - signed, reciprocal.select(sin, cos));
    numerator / denominator + central.keep(q.constant(1.0))
}

/// The x with P(X < x) = p, or with P(X > x) = p if `upper`.
#[inline(always)]
fn quantile<T: Real, S: Simd>(p: Pack<T, S>, s: Pack<T, S>, upper: bool) -> Pack<T, S> {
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
fn shares<T: Real, S: Simd>(x: Pack<T, S>, s: Pack<T, S>) -> [Pack<T, S>; 3] {
    let beyond = x.gt(s);
    let larger = beyond.select(x, s);
    let ratio = beyond.select(s, x) / larger;
    [beyond.select(1.0, ratio), beyond.select(ratio, 1.0), larger]
}

/// P(X < x), or P(X > x) if `upper`.
#[inline(always)]
fn probability<T: Real, S: Simd>(x: Pack<T, S>, s: Pack<T, S>, upper: bool) -> Pack<T, S> {
    let (x, beyond) = (x.le(0.0).select(0.0, x), x.gt(s));
    let tail = (beyond.select(s, x) / beyond.select(x, s)).atan_right_angles();
    if upper { !beyond } else { beyond }.select(1.0 - tail, tail)
}

/// The density, and the lanes in which it has all its digits.
#[inline(always)]
fn plain_density<T: Real, S: Simd>(x: Pack<T, S>, s: Pack<T, S>) -> (Pack<T, S>, Mask<T, S>) {
    let (squares, outside) = (x.mul_add(x, s * s), x.lt(0.0));
    let density = s * FRAC_2_PI / squares;
    (
        (!outside).keep(density),
        density.ge(T::TINY) & squares.ge(T::TINY / T::EPSILON) & s.ge(2.0 * T::TINY) | outside,
    )
}

#[inline(always)]
fn ln_plain_density<T: Real, S: Simd>(density: Pack<T, S>) -> Pack<T, S> {
    density.eq(0.0).select(f64::NEG_INFINITY, density.ln_normal())
}

/// Writes densities, or their logarithms. Only a block with a rare input takes the careful path.
fn densities<T: Real>(x: &[T], s: &[T], log: bool, out: &mut [T]) {
    let all_plain = vectorized!(|simd| {
        let mut all_plain = Pack::<T, _>::zero(simd).eq(0.0);
        for at in pack_starts(out) {
            let (density, plain) =
                plain_density(Pack::load(simd, &x[at..]), Pack::load(simd, &s[at..]));
            all_plain = all_plain & plain;
            density.store(&mut out[at..]);
        }
        all_plain.all()
    });
    if !all_plain {
        lanewise!(out, |x, s| {
            let ((density, plain), [a, b, larger]) = (plain_density(x, s), shares(x, s));
            let ln = s.ln() - larger.ln() * 2.0 - a.mul_add(a, b * b).ln() + LN_2_OVER_PI;
            if log {
                plain.select(ln_plain_density(density), ln)
            } else {
                plain.select(density, ln.exp())
            }
        });
    } else if log {
        lanewise!(out, |out| ln_plain_density(out));
    }
}

/// The log-density at x, and its derivative by ln x, from ln x and ln s.
#[inline(always)]
pub fn log_density_from_logs<T: Real, S: Simd>(
    ln_x: Pack<T, S>,
    ln_s: Pack<T, S>,
) -> (Pack<T, S>, Pack<T, S>) {
    let (softplus, slope) = ((ln_x - ln_s) * 2.0).softplus();
    (LN_2_OVER_PI - ln_s - softplus, slope * -2.0)
}

/// ln((s₁ + s₂)² / (4 s₁ s₂)).
#[inline(always)]
pub fn divergence<T: Real, S: Simd>(s1: Pack<T, S>, s2: Pack<T, S>) -> Pack<T, S> {
    let (low, high) = (s1.min(s2), s1.max(s2));
    let (ratio, gap) = (low / high, (high - low) / high);
    let near = ratio.gt(0.125);
    let ln = near.select(gap * gap / (ratio * 4.0), ratio).ln_1p();
    near.select(ln, (ln - LN_2) * 2.0 - low.ln_ratio(high))
}

/// The derivative of [`divergence`] by s₁.
#[inline(always)]
pub fn divergence_slope<T: Real, S: Simd>(s1: Pack<T, S>, s2: Pack<T, S>) -> Pack<T, S> {
    let high = s1.max(s2);
    (s1 - s2) / high / (s1.min(s2) / high + 1.0) / s1
}

/// The derivative, by the value or else by the scale, of the log-density or else of a curve.
#[inline(always)]
fn slope<T: Real, S: Simd>(
    curve: Option<Curve>,
    by_value: bool,
    x: Pack<T, S>,
    s: Pack<T, S>,
) -> Pack<T, S> {
    let sign = if matches!(curve, Some(Curve::Sf | Curve::Isf)) { -1.0 } else { 1.0 };
    if matches!(curve, Some(Curve::Icdf | Curve::Isf)) {
        let standard = quantile(x, x.constant(1.0), sign < 0.0);
        return if by_value {
            (s * standard).mul_add(standard, s) * (sign * FRAC_PI_2)
        } else {
            standard
        };
    }
    let [a, b, larger] = shares(x, s);
    let (numerator, denominator) = match (curve, by_value) {
        (None, true) => (a * -2.0, larger),
        (None, false) => ((a - b) * (a + b), s),
        (Some(_), true) => (b * (sign * FRAC_2_PI), larger),
        (Some(_), false) => (a * (-sign * FRAC_2_PI), larger),
    };
    x.lt(0.0).select(0.0, numerator / a.mul_add(a, b * b) / denominator)
}

impl<T: Real> Family<T> for HalfCauchyBatch<T> {
    fn batch_shape(&self) -> &[usize] {
        self.scale.shape()
    }

    fn event_shape(&self) -> &[usize] {
        &[]
    }

    fn widen(&self) -> Result<Box<dyn Family<f64>>> {
        Ok(Box::new(HalfCauchyBatch { scale: self.scale.widen()? }))
    }

    fn sample(&self, draws: &Draws, out: Out<T>) -> Result<()> {
        let (shape, per_draw) = (self.draws_shape(draws), count(self.batch_shape()));
        let walk = self.scale.layout.over(&shape);
        fill(Rows::new(out.reserve(&shape)?, 1), 1.7, |first, rows, _| {
            self.sampler(draws, Purpose::HalfCauchy, per_draw, &walk, first).fill(rows.data);
            Ok(())
        })
    }

    fn log_prob(&self, value: &View<T>, _validate: bool, out: Out<T>) -> Result<()> {
        let (_, shape) = self.events(value)?;
        map(&shape, [value, &self.scale.view()], out, 1.0, |[x, s], out| densities(x, s, true, out))
    }

    fn prob(&self, value: &View<T>, _validate: bool, out: Out<T>) -> Result<()> {
        let (_, shape) = self.events(value)?;
        map(&shape, [value, &self.scale.view()], out, 0.4, |[x, s], out| {
            densities(x, s, false, out)
        })
    }

    fn entropy(&self, out: Out<T>) -> Result<()> {
        map(self.batch_shape(), [&self.scale.view()], out, 1.0, |[s], out| {
            lanewise!(out, |s| s.ln() + LN_2_PI);
        })
    }

    fn statistic(&self, statistic: Statistic, out: Out<T>) -> Result<()> {
        let value = T::of(if statistic == Statistic::Mode { 0.0 } else { f64::INFINITY });
        map::<T, T, 0>(self.batch_shape(), [], out, 0.3, |[], out| out.fill(value))
    }

    fn kl(&self, other: &dyn Family<T>, out: Out<T>) -> Result<()> {
        let scales = [&self.scale.view(), &downcast::<T, Self>(other)?.scale.view()];
        map(&pair_shape(self, other)?, scales, out, 2.5, |[s1, s2], out| {
            lanewise!(out, |s1, s2| divergence(s1, s2));
        })
    }

    fn vjp(&self, of: Quantity<T>, by: Argument, cotangent: &View<T>, out: Out<T>) -> Result<()> {
        let scale = self.scale.view();
        let (x, shape) = match of {
            Quantity::LogProb(x) | Quantity::Curve(_, x) | Quantity::Draws(x) => self.events(x)?,
            Quantity::KlTo(other) | Quantity::KlFrom(other) => {
                (downcast::<T, Self>(other)?.scale.view(), pair_shape(self, other)?)
            }
            Quantity::Entropy => self.events(&scale)?,
            _ => return Err(NO_DERIVATIVE),
        };
        let argument = match (by, of) {
            (Argument::Value, Quantity::LogProb(_) | Quantity::Curve(..)) => x.shape(),
            (Argument::Scale, _) => scale.shape(),
            _ => return Err(NO_DERIVATIVE),
        };
        check_cotangent(cotangent, &shape)?;
        let curve = if let Quantity::Curve(curve, _) = of { Some(curve) } else { None };
        let (operands, out) = ([cotangent, &x, &scale], out.reserve(argument)?);
        pull_back_map(&shape, argument, operands, out, 1.2, |[g, x, s], out| {
            lanewise!(out, |g, x, s| g * match of {
                Quantity::Draws(_) => x / s,
                Quantity::Entropy => 1.0 / s,
                Quantity::KlTo(_) | Quantity::KlFrom(_) => divergence_slope(s, x),
                _ => slope(curve, by == Argument::Value, x, s),
            });
        })
    }
}
