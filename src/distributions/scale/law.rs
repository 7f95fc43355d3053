//! What a law of one positive number has to say about itself.

use super::ScaleFamily;
use crate::batch::{Cost, Declaration};
use crate::error::{Error, Result};
use crate::family::{Curve, Definition};
use crate::math::{Float, Magnitude, Pack, Simd, Slot, Wide, lanewise};
use crate::random::{Address, Owner, Purpose};
use crate::support::Support;

/// The mathematics of a law with N parameters and the density h. Methods on packs must be
/// `#[inline(always)]`, and may give anything for an x outside the support.
pub trait ScaleLaw<const N: usize>: 'static {
    const PARAMETERS: [Declaration; N];
    /// The streams of its draws: by itself, and as a covariance's prior.
    const OWNERS: [Owner; 2];
    const SUPPORT: Support = Support::NonNegative;
    /// Why it has no density, if it has none.
    const NO_DENSITY: Option<&'static str> = None;
    /// Of one probability or quantile.
    const CURVE_COST: Cost = Cost::scalar(1);

    /// A function that writes consecutive blocks of draws, each from the smallest normal number to
    /// the largest. Its main variates have this `purpose`.
    fn sampler<T: Float>(first: Address, purpose: Purpose) -> impl FnMut([&[T]; N], &mut [T]);

    /// What turns 52-bit uniforms into draws, for a law that is drawn by inversion.
    fn inversion<T: Float>() -> Option<Inversion<T, N>> {
        None
    }

    /// For each parameter, a costly term of ln h that depends on it alone. The methods below leave
    /// these out, so that they need not be worked out for every value.
    fn terms<T: Float>() -> [Term<T>; N] {
        [Term::NONE; N]
    }

    /// ln h(x).
    fn log_density<T: Float, S: Simd>(x: Pack<T, S>, parameters: [Pack<T, S>; N]) -> Pack<T, S>;

    /// A quicker way to a block of whole densities, or of their logarithms, if there is one.
    fn shortcut<T: Float>() -> Option<Densities<T, N>> {
        None
    }

    /// The derivatives of ln h(x) by x and by each parameter.
    fn gradient<T: Float, S: Simd>(
        x: Pack<T, S>,
        parameters: [Pack<T, S>; N],
    ) -> (Pack<T, S>, [Pack<T, S>; N]);

    /// ln h(x) and its derivatives at an x that may be out of range, though its logarithm is not.
    fn in_log_space<T: Float, S: Simd>(
        point: Point<T, S>,
        parameters: [Pack<T, S>; N],
    ) -> InLogSpace<T, S, N>;

    fn moments(parameters: [f64; N]) -> Moments;

    /// The mean and the standard deviation, or NaN in the lanes that need [`moments`](Self::moments).
    #[inline(always)]
    fn quick_moments<S: Simd>(parameters: [Wide<S>; N]) -> [Wide<S>; 2] {
        [parameters[0].constant(f64::NAN); 2]
    }

    /// The x at which h(x) / x^power is largest, unless that is 0. A covariance's Jacobian brings
    /// such powers.
    fn mode(_parameters: [f64; N], _power: f64) -> Option<f64> {
        None
    }

    fn entropies<T: Float>(parameters: [&[T]; N], out: &mut [T]);

    /// E ln x.
    fn mean_logs<T: Float>(parameters: [&[T]; N], out: &mut [T]);

    /// KL(p ‖ q), never negative, and exactly 0 for equal parameters.
    fn divergences<T: Float>(p: [&[T]; N], q: [&[T]; N], out: &mut [T]) -> Result<()> {
        out.fill(T::ZERO);
        if p == q { Ok(()) } else { Err(NO_DIVERGENCE) }
    }

    fn curve<T: Float>(_: Curve, _x: &[T], _parameters: [&[T]; N], _out: &mut [T]) -> Result<()> {
        Err(Error::Unsupported("known standard deviations have no distribution function"))
    }
}

const NO_DIVERGENCE: Error = Error::Unsupported(
    "the KL divergence has no closed form between two different scale laws of this class",
);

/// Takes uniforms and parameters, and writes draws.
pub type Inversion<T, const N: usize> = fn(&[f64], [&[T]; N], &mut [T]);

/// Takes values, parameters and whether logarithms are wanted, and writes densities.
pub type Densities<T, const N: usize> = fn(&[T], [&[T]; N], bool, &mut [Slot<T>]);

/// The definition of a law's family.
pub const fn definition<L: ScaleLaw<N>, const N: usize>(name: &'static str) -> Definition {
    Definition {
        name,
        parameters: const { &L::PARAMETERS },
        single: ScaleFamily::build::<L, N>,
        double: ScaleFamily::build::<L, N>,
    }
}

/// Writes a function of each number in a block of one parameter.
pub type OfParameter<T> = fn(&[T], &mut [T]);

/// A term of ln h that depends on one parameter alone.
#[derive(Clone, Copy)]
pub struct Term<T> {
    pub value: Option<OfParameter<T>>,
    /// Its derivative, if that is costly too. Otherwise the law's own derivatives include it.
    pub derivative: Option<OfParameter<T>>,
}

impl<T: Float> Term<T> {
    pub const NONE: Self = Self { value: None, derivative: None };
    /// The logarithm of a rate.
    pub const LN: Self =
        Self { value: Some(|rate, out| lanewise!(out, |rate| rate.ln())), derivative: None };
    /// Minus the logarithm of a scale.
    pub const MINUS_LN: Self =
        Self { value: Some(|scale, out| lanewise!(out, |scale| -scale.ln())), derivative: None };
}

/// A positive number, given twice.
#[derive(Clone, Copy)]
pub struct Point<T: Float, S: Simd> {
    /// It has more digits than its logarithm, unless it has underflowed or overflowed.
    pub x: Pack<T, S>,
    pub ln_x: Pack<T, S>,
}

impl<T: Float, S: Simd> Point<T, S> {
    /// x / scale, with all the digits that there are.
    #[inline(always)]
    pub fn over(self, scale: Pack<T, S>) -> Pack<T, S> {
        match self.x.is_normal() {
            in_range if in_range.all() => self.x / scale,
            in_range => in_range.select(self.x / scale, (self.ln_x - scale.ln()).exp()),
        }
    }

    /// x · rate, likewise.
    #[inline(always)]
    pub fn times(self, rate: Pack<T, S>) -> Pack<T, S> {
        match self.x.is_normal() {
            in_range if in_range.all() => self.x * rate,
            in_range => in_range.select(self.x * rate, (self.ln_x + rate.ln()).exp()),
        }
    }
}

/// ln h(x), and its derivatives.
pub struct InLogSpace<T: Float, S: Simd, const N: usize> {
    pub log_density: Pack<T, S>,
    pub by_ln_x: Pack<T, S>,
    pub by_parameters: [Pack<T, S>; N],
}

/// What a covariance's moments follow from. One that diverges is infinite.
#[derive(Clone, Copy)]
pub struct Moments {
    pub mean: Magnitude,
    pub stddev: Magnitude,
    /// √(E x²).
    pub rms: Magnitude,
    /// The standard deviation of x².
    pub stddev_of_square: Magnitude,
}

impl Moments {
    /// Those of the constant 1.
    pub const ONE: Self = Self::new(1.0, 0.0, 1.0, 0.0);

    pub const fn new(mean: f64, stddev: f64, rms: f64, stddev_of_square: f64) -> Self {
        Self {
            mean: Magnitude::of(mean),
            stddev: Magnitude::of(stddev),
            rms: Magnitude::of(rms),
            stddev_of_square: Magnitude::of(stddev_of_square),
        }
    }

    /// Those of scale · x.
    #[inline]
    pub fn scaled(self, scale: Magnitude) -> Self {
        Self {
            mean: self.mean * scale,
            stddev: self.stddev * scale,
            rms: self.rms * scale,
            stddev_of_square: self.stddev_of_square * scale * scale,
        }
    }
}
