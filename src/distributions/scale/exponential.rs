//! The exponential distribution: h(x) = λ exp(−λx) for x ≥ 0.

use super::law::{InLogSpace, InPlace, Moments, Point, ScaleLaw, Term, definition};
use crate::batch::{Constraint, Cost, Declaration};
use crate::error::Result;
use crate::family::Definition;
use crate::math::{Float, Magnitude, Pack, Simd, Wide, hazard, lanewise};
use crate::random::{Address, FineTails, Owner, Purpose};

/// E ln λx, which is minus Euler's constant.
const MEAN_LOG: f64 = -0.5772156649015329;

pub static EXPONENTIAL: Definition = definition::<ExponentialLaw, 1>("Exponential");

pub struct ExponentialLaw;

impl ScaleLaw<1> for ExponentialLaw {
    const PARAMETERS: [Declaration; 1] = [Declaration::scalar("rate", Constraint::Positive)];
    const OWNERS: [Owner; 2] = [Owner(68), Owner(69)];
    const CURVES: Option<[InPlace<1>; 2]> = Some([probabilities, quantiles]);
    const CURVE_COST: Cost = Cost::scalar(2);

    /// −ln(q)/λ in the upper tail and −ln(1 − q)/λ in the lower, where q is that tail's probability.
    fn sampler<T: Float>(first: Address, purpose: Purpose) -> impl FnMut([&[T]; 1], &mut [T]) {
        let mut tails = FineTails::centered_uniform(first, purpose);
        move |[rate], out| {
            let q = tails.take(out.len());
            lanewise!(out, |q, rate| (-q.abs().ln_or_ln_1m(q.lt(0.0)) / rate).clamp_normal());
        }
    }

    fn terms<T: Float>() -> [Term<T>; 1] {
        [Term::LN]
    }

    #[inline(always)]
    fn log_density<T: Float, S: Simd>(x: Pack<T, S>, [rate]: [Pack<T, S>; 1]) -> Pack<T, S> {
        -rate * x
    }

    #[inline(always)]
    fn gradient<T: Float, S: Simd>(
        x: Pack<T, S>,
        [rate]: [Pack<T, S>; 1],
    ) -> (Pack<T, S>, [Pack<T, S>; 1]) {
        (x.is_nan().select(x, -rate), [by_rate(x, rate)])
    }

    #[inline(always)]
    fn in_log_space<T: Float, S: Simd>(
        point: Point<T, S>,
        [rate]: [Pack<T, S>; 1],
    ) -> InLogSpace<T, S, 1> {
        let exponent = -point.times(rate);
        InLogSpace {
            log_density: exponent,
            by_ln_x: exponent,
            by_parameters: [by_rate(point.x, rate)],
        }
    }

    fn moments([rate]: [f64; 1]) -> Moments {
        Moments::new(1.0, 1.0, 2f64.sqrt(), 20f64.sqrt()).scaled(Magnitude::reciprocal(rate))
    }

    #[inline(always)]
    fn quick_moments<S: Simd>([rate]: [Wide<S>; 1]) -> [Wide<S>; 2] {
        [1.0 / rate; 2]
    }

    fn entropies<T: Float>([rate]: [&[T]; 1], out: &mut [T]) {
        lanewise!(out, |rate| 1.0 - rate.ln());
    }

    fn mean_logs<T: Float>([rate]: [&[T]; 1], out: &mut [T]) {
        lanewise!(out, |rate| MEAN_LOG - rate.ln());
    }

    /// ρ − 1 − ln ρ, with ρ = λ₂/λ₁.
    fn divergences<T: Float>([p]: [&[T]; 1], [q]: [&[T]; 1], out: &mut [T]) -> Result<()> {
        lanewise!(out, |p, q| (q / p - 1.0 - q.ln_ratio(p)).max(0.0));
        Ok(())
    }
}

fn probabilities(x: &mut [f64], [rate]: [&[f64]; 1], upper: bool) {
    lanewise!(x, |x, rate| hazard::to_probability(rate * x, upper));
}

fn quantiles(p: &mut [f64], [rate]: [&[f64]; 1], upper: bool) {
    lanewise!(p, |p, rate| hazard::from_probability(p, upper) / rate);
}

/// 1/λ − x, without a 1/λ that could overflow by itself.
#[inline(always)]
fn by_rate<T: Float, S: Simd>(x: Pack<T, S>, rate: Pack<T, S>) -> Pack<T, S> {
    rate.lt(1.0).select((-rate).mul_add(x, 1.0), 1.0 / rate - x) / rate.min(1.0)
}
