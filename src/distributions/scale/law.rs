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
    /// The kernels of its probabilities and of its quantiles, which work in `f64`. Apart from NaN,
    /// the first gets no number below 0, and the second none outside 0 to 1.
    const CURVES: Option<[InPlace<N>; 2]> = None;
    /// The cost of one probability or quantile.
    const CURVE_COST: Cost = Cost::scalar(1);

    /// A function that writes consecutive blocks of draws, each from the smallest normal number to
    /// the largest. Its main variates have this `purpose`.
    fn sampler<T: Float>(first: Address, purpose: Purpose) -> impl FnMut([&[T]; N], &mut [T]);

    /// One draw from one 52-bit uniform, if it is drawn by inversion.
    fn draw_by_inversion<T: Float>(_uniform: &mut dyn FnMut() -> f64, _: [T; N]) -> Option<T> {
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

    fn curve<T: Float>(curve: Curve, x: &[T], parameters: [&[T]; N], out: &mut [T]) -> Result<()> {
        let [probabilities, quantiles] = Self::CURVES.ok_or(NO_CURVE)?;
        let widen = |block: &[T]| block.iter().map(|number| number.wide()).collect::<Vec<_>>();
        let (mut x, parameters) = (widen(x), parameters.map(widen));
        let kernel = if matches!(curve, Curve::Cdf | Curve::Sf) {
            lanewise!(x, |x| x.le(0.0).select(0.0, x));
            probabilities
        } else {
            lanewise!(x, |x| (x.ge(0.0) & x.le(1.0)).select(x.abs(), f64::NAN));
            quantiles
        };
        let upper = matches!(curve, Curve::Sf | Curve::Isf);
        kernel(&mut x, parameters.each_ref().map(Vec::as_slice), upper);
        out.iter_mut().zip(x).for_each(|(out, result)| *out = T::of(result));
        Ok(())
    }
}

const NO_CURVE: Error = Error::Unsupported("known standard deviations have no quantiles");
const NO_DIVERGENCE: Error = Error::Unsupported(
    "the KL divergence has no closed form between two different scale laws of this class",
);

/// Replaces each number of a block, given blocks of parameters and whether the upper tail is meant.
pub type InPlace<const N: usize> = fn(&mut [f64], [&[f64]; N], bool);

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
    /// The moments of the constant 1.
    pub const ONE: Self = Self::new(1.0, 0.0, 1.0, 0.0);

    pub const fn new(mean: f64, stddev: f64, rms: f64, stddev_of_square: f64) -> Self {
        Self {
            mean: Magnitude::of(mean),
            stddev: Magnitude::of(stddev),
            rms: Magnitude::of(rms),
            stddev_of_square: Magnitude::of(stddev_of_square),
        }
    }

    /// The moments of scale · x.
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
