//! The half-normal distribution: h(x) = √(2/π) exp(−z²/2) / s for x ≥ 0, with z = x/s.

use std::f64::consts::SQRT_2;

use super::law::{InLogSpace, InPlace, Moments, Point, ScaleLaw, Term, definition};
use crate::batch::{Constraint, Cost, Declaration};
use crate::error::Result;
use crate::family::Definition;
use crate::math::{Float, Magnitude, Pack, Simd, Wide, hazard, lanewise, normal};
use crate::random::{Address, FineTails, Owner, Purpose};

/// ln √(2/π).
pub const LN_PEAK: f64 = -0.22579135264472744;
/// E ln z = −(γ + ln 2)/2.
pub const MEAN_LOG: f64 = -0.6351814227307391;
/// The moments of z, whose mean is √(2/π) and whose variance is 1 − 2/π.
const STANDARD: Moments = Moments::new(normal::PEAK, 0.602810274989087, 1.0, SQRT_2);

pub static HALF_NORMAL: Definition = definition::<HalfNormalLaw, 1>("HalfNormal");

pub struct HalfNormalLaw;

impl ScaleLaw<1> for HalfNormalLaw {
    const PARAMETERS: [Declaration; 1] = [Declaration::scalar("scale", Constraint::Positive)];
    const OWNERS: [Owner; 2] = [Owner(64), Owner(65)];
    const CURVES: Option<[InPlace<1>; 2]> = Some([probabilities, quantiles]);
    const CURVE_COST: Cost = Cost::scalar(4);

    fn sampler<T: Float>(first: Address, purpose: Purpose) -> impl FnMut([&[T]; 1], &mut [T]) {
        let mut normals = FineTails::normal(first, purpose);
        move |[s], out| {
            let z = normals.take(out.len());
            lanewise!(out, |z, s| (z.abs() * SQRT_2 * s).clamp_normal());
        }
    }

    fn terms<T: Float>() -> [Term<T>; 1] {
        [Term::MINUS_LN]
    }

    #[inline(always)]
    fn log_density<T: Float, S: Simd>(x: Pack<T, S>, [s]: [Pack<T, S>; 1]) -> Pack<T, S> {
        ln_standard_density(x / s)
    }

    #[inline(always)]
    fn gradient<T: Float, S: Simd>(
        x: Pack<T, S>,
        [s]: [Pack<T, S>; 1],
    ) -> (Pack<T, S>, [Pack<T, S>; 1]) {
        let z = x / s;
        (-z / s, [by_scale(z, s)])
    }

    #[inline(always)]
    fn in_log_space<T: Float, S: Simd>(
        point: Point<T, S>,
        [s]: [Pack<T, S>; 1],
    ) -> InLogSpace<T, S, 1> {
        let z = point.over(s);
        InLogSpace {
            log_density: ln_standard_density(z),
            by_ln_x: -z * z,
            by_parameters: [by_scale(z, s)],
        }
    }

    fn moments([s]: [f64; 1]) -> Moments {
        STANDARD.scaled(Magnitude::of(s))
    }

    #[inline(always)]
    fn quick_moments<S: Simd>([s]: [Wide<S>; 1]) -> [Wide<S>; 2] {
        let Moments { mean, stddev, .. } = STANDARD;
        [s * mean.value(), s * stddev.value()]
    }

    fn entropies<T: Float>([s]: [&[T]; 1], out: &mut [T]) {
        lanewise!(out, |s| s.ln() + (0.5 - LN_PEAK));
    }

    fn mean_logs<T: Float>([s]: [&[T]; 1], out: &mut [T]) {
        lanewise!(out, |s| s.ln() + MEAN_LOG);
    }

    fn divergences<T: Float>([s1]: [&[T]; 1], [s2]: [&[T]; 1], out: &mut [T]) -> Result<()> {
        lanewise!(out, |s1, s2| divergence(s1, s2));
        Ok(())
    }
}

fn probabilities(x: &mut [f64], [s]: [&[f64]; 1], upper: bool) {
    lanewise!(x, |x, s| hazard::to_probability(normal::hazard_and_slope(x / s).0, upper));
}

fn quantiles(p: &mut [f64], [s]: [&[f64]; 1], upper: bool) {
    lanewise!(p, |p| hazard::from_probability(p, upper));
    normal::invert_hazards(p);
    lanewise!(p, |p, s| p * s);
}

#[inline(always)]
fn ln_standard_density<T: Float, S: Simd>(z: Pack<T, S>) -> Pack<T, S> {
    (z * -0.5).mul_add(z, LN_PEAK)
}

/// (z² − 1)/s, the derivative of a normal log-density by its scale.
#[inline(always)]
pub fn by_scale<T: Float, S: Simd>(z: Pack<T, S>, s: Pack<T, S>) -> Pack<T, S> {
    (z.abs() - 1.0) / s * (z.abs() + 1.0)
}

/// (ρ² − 1)/2 − ln ρ with ρ = s₁/s₂, the divergence of two normals that have one mean.
#[inline(always)]
pub fn divergence<T: Float, S: Simd>(s1: Pack<T, S>, s2: Pack<T, S>) -> Pack<T, S> {
    let ratio = s1 / s2;
    ((ratio - 1.0) * 0.5).mul_add(ratio + 1.0, -s1.ln_ratio(s2)).max(0.0)
}
