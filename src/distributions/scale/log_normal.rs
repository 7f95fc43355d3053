//! The log-normal distribution: h(x) = exp(−z²/2) / (x s √(2π)) for x > 0, with z = (ln x − μ)/s.

use std::f64::consts::SQRT_2;

use super::half_normal::{by_scale, divergence};
use super::law::{InLogSpace, InPlace, Moments, Point, ScaleLaw, Term, definition};
use crate::batch::{Constraint, Cost, Declaration};
use crate::error::Result;
use crate::family::Definition;
use crate::math::{Float, Magnitude, Pack, Simd, Wide, lanewise, normal};
use crate::random::{Address, FineTails, Owner, Purpose};
use crate::support::Support;

const LN_SQRT_2_PI: f64 = 0.9189385332046728;

pub static LOG_NORMAL: Definition = definition::<LogNormalLaw, 2>("LogNormal");

pub struct LogNormalLaw;

impl ScaleLaw<2> for LogNormalLaw {
    const PARAMETERS: [Declaration; 2] = [
        Declaration::scalar("loc", Constraint::Finite),
        Declaration::scalar("scale", Constraint::Positive),
    ];
    const OWNERS: [Owner; 2] = [Owner(70), Owner(71)];
    const CURVES: Option<[InPlace<2>; 2]> = Some([probabilities, quantiles]);
    const CURVE_COST: Cost = Cost::scalar(4);
    const SUPPORT: Support = Support::Positive;

    fn sampler<T: Float>(first: Address, purpose: Purpose) -> impl FnMut([&[T]; 2], &mut [T]) {
        let mut normals = FineTails::normal(first, purpose);
        move |[loc, s], out| {
            let z = normals.take(out.len());
            lanewise!(out, |z, loc, s| (z * SQRT_2).mul_add(s, loc).exp().clamp_normal());
        }
    }

    fn terms<T: Float>() -> [Term<T>; 2] {
        [Term::NONE, Term::MINUS_LN]
    }

    #[inline(always)]
    fn log_density<T: Float, S: Simd>(x: Pack<T, S>, [loc, s]: [Pack<T, S>; 2]) -> Pack<T, S> {
        let (ln_x, gap) = x.ln_and_gap(loc);
        ln_density(ln_x, gap / s)
    }

    #[inline(always)]
    fn gradient<T: Float, S: Simd>(
        x: Pack<T, S>,
        [loc, s]: [Pack<T, S>; 2],
    ) -> (Pack<T, S>, [Pack<T, S>; 2]) {
        let z = x.ln_and_gap(loc).1 / s;
        let by_loc = z / s;
        // A large x can bring an overflowing z/s back into range.
        let by_x = by_loc.abs().gt(T::HUGE).select(-z / x / s, (-1.0 - by_loc) / x);
        (x.gt(T::HUGE).select(0.0, by_x), [by_loc, by_scale(z, s)])
    }

    #[inline(always)]
    fn in_log_space<T: Float, S: Simd>(
        Point { ln_x, .. }: Point<T, S>,
        [loc, s]: [Pack<T, S>; 2],
    ) -> InLogSpace<T, S, 2> {
        let z = (ln_x - loc) / s;
        InLogSpace {
            log_density: ln_density(ln_x, z),
            by_ln_x: -1.0 - z / s,
            by_parameters: [z / s, by_scale(z, s)],
        }
    }

    /// E xⁿ = exp(nμ + (ns)²/2), and Var xⁿ = E x²ⁿ · (1 − exp(−(ns)²)).
    fn moments([loc, s]: [f64; 2]) -> Moments {
        let root_of_moment = |n: f64| Magnitude::exp(libm::fma(s, s * (n / 2.0), loc));
        let share = |n: f64| match n * s {
            spread if spread < 1e-8 => spread,
            spread => (-libm::expm1(-spread * spread)).sqrt(),
        };
        Moments {
            mean: root_of_moment(1.0),
            stddev: root_of_moment(2.0) * share(1.0),
            rms: root_of_moment(2.0),
            stddev_of_square: root_of_moment(4.0) * root_of_moment(4.0) * share(2.0),
        }
    }

    fn mode([loc, s]: [f64; 2], power: f64) -> Option<f64> {
        Some(libm::exp(libm::fma(s, -(power + 1.0) * s, loc)))
    }

    #[inline(always)]
    fn quick_moments<S: Simd>([loc, s]: [Wide<S>; 2]) -> [Wide<S>; 2] {
        let is_plain = loc.abs().lt(600.0) & s.gt(1e-100) & s.lt(8.0);
        let mean = is_plain.select((s * 0.5).mul_add(s, loc).exp(), f64::NAN);
        [mean, mean * (s * s).exp_m1().sqrt()]
    }

    fn entropies<T: Float>([loc, s]: [&[T]; 2], out: &mut [T]) {
        lanewise!(out, |loc, s| loc + (s.ln() + (0.5 + LN_SQRT_2_PI)));
    }

    fn mean_logs<T: Float>([loc, _]: [&[T]; 2], out: &mut [T]) {
        out.copy_from_slice(loc);
    }

    /// The divergence of the logarithms, which are normal.
    fn divergences<T: Float>(p: [&[T]; 2], q: [&[T]; 2], out: &mut [T]) -> Result<()> {
        let ([loc1, s1], [loc2, s2]) = (p, q);
        lanewise!(out, |loc1, s1, loc2, s2| {
            let overflows = (loc1 - loc2).abs().gt(T::HUGE);
            let shift = overflows.select(loc1 / s2 - loc2 / s2, (loc1 - loc2) / s2);
            (shift * 0.5).mul_add(shift, divergence(s1, s2))
        });
        Ok(())
    }
}

fn probabilities(x: &mut [f64], [loc, s]: [&[f64]; 2], upper: bool) {
    lanewise!(x, |x, loc, s| x.ln_and_gap(loc).1 / if upper { -s } else { s });
    lanewise!(x, |x| normal::cdf(x));
}

fn quantiles(p: &mut [f64], [loc, s]: [&[f64]; 2], upper: bool) {
    normal::quantiles(p);
    lanewise!(p, |p, loc, s| p.mul_add(if upper { -s } else { s }, loc).exp());
}

#[inline(always)]
fn ln_density<T: Float, S: Simd>(ln_x: Pack<T, S>, z: Pack<T, S>) -> Pack<T, S> {
    (z * -0.5).mul_add(z, -LN_SQRT_2_PI - ln_x)
}
