//! Known standard deviations: the law that is sure of its one parameter.
//!
//! It serves only as a covariance's prior. Its density is the limit of narrower and narrower ones,
//! which no caller is shown.

use super::law::{InLogSpace, Moments, Point, ScaleLaw, definition};
use crate::batch::{Constraint, Declaration};
use crate::error::Result;
use crate::family::Definition;
use crate::math::{Float, Magnitude, Pack, Simd, lanewise};
use crate::random::{Address, Owner, Purpose};

pub static KNOWN_SCALES: Definition = definition::<Known, 1>("known standard deviations");

struct Known;

impl ScaleLaw<1> for Known {
    /// Errors name the argument of the covariance.
    const PARAMETERS: [Declaration; 1] = [Declaration::scalar("scale_prior", Constraint::Positive)];
    const OWNERS: [Owner; 2] = [Owner(72), Owner(73)];
    const NO_DENSITY: Option<&'static str> = Some(
        "a covariance with known standard deviations has no density, entropy or bijector, since \
         only its correlations are random: use LKJ or LKJCholesky for those",
    );

    fn sampler<T: Float>(_: Address, _: Purpose) -> impl FnMut([&[T]; 1], &mut [T]) {
        |[sigma], out| out.copy_from_slice(sigma)
    }

    #[inline(always)]
    fn log_density<T: Float, S: Simd>(x: Pack<T, S>, [sigma]: [Pack<T, S>; 1]) -> Pack<T, S> {
        x.eq(sigma).select(f64::INFINITY, f64::NEG_INFINITY)
    }

    #[inline(always)]
    fn gradient<T: Float, S: Simd>(
        x: Pack<T, S>,
        _: [Pack<T, S>; 1],
    ) -> (Pack<T, S>, [Pack<T, S>; 1]) {
        (x.constant(f64::NAN), [x.constant(f64::NAN)])
    }

    #[inline(always)]
    fn in_log_space<T: Float, S: Simd>(
        Point { x, .. }: Point<T, S>,
        sigma: [Pack<T, S>; 1],
    ) -> InLogSpace<T, S, 1> {
        let (by_ln_x, by_parameters) = Self::gradient(x, sigma);
        InLogSpace { log_density: Self::log_density(x, sigma), by_ln_x, by_parameters }
    }

    fn moments([sigma]: [f64; 1]) -> Moments {
        Moments::ONE.scaled(Magnitude::of(sigma))
    }

    fn mode([sigma]: [f64; 1], _: f64) -> Option<f64> {
        Some(sigma)
    }

    fn entropies<T: Float>(_: [&[T]; 1], out: &mut [T]) {
        out.fill(T::of(f64::NEG_INFINITY));
    }

    fn mean_logs<T: Float>([sigma]: [&[T]; 1], out: &mut [T]) {
        lanewise!(out, |sigma| sigma.ln());
    }

    /// Each rules out what the other is sure of, unless they agree.
    fn divergences<T: Float>([p]: [&[T]; 1], [q]: [&[T]; 1], out: &mut [T]) -> Result<()> {
        lanewise!(out, |p, q| p.eq(q).select(0.0, f64::INFINITY));
        Ok(())
    }
}
