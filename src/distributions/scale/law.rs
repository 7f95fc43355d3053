//! What a law of one positive number has to say about itself.

use super::ScaleFamily;
use super::kernels::each_density;
use crate::batch::Declaration;
use crate::error::{Error, Result};
use crate::family::{Curve, Definition};
use crate::math::{Float, Pack, Simd};
use crate::random::{Address, Owner, Purpose};

/// The mathematics of a law with N parameters. Methods on packs must be `#[inline(always)]`.
pub trait ScaleLaw<const N: usize>: 'static {
    const PARAMETERS: [Declaration; N];
    /// The streams of its draws: by itself, and as a covariance's prior.
    const OWNERS: [Owner; 2];

    /// A function that writes consecutive blocks of draws, each from the smallest normal number to
    /// the largest. Its main variates have this `purpose`.
    fn sampler<T: Float>(first: Address, purpose: Purpose) -> impl FnMut([&[T]; N], &mut [T]);

    /// What turns 52-bit uniforms into draws, for a law that is drawn by inversion.
    fn inversion<T: Float>() -> Option<Inversion<T, N>> {
        None
    }

    /// ln h(x), for any x: −∞ below 0, and NaN for NaN.
    fn log_density<T: Float, S: Simd>(x: Pack<T, S>, parameters: [Pack<T, S>; N]) -> Pack<T, S>;

    /// A block of densities, or of their logarithms, for a law that has a quicker way to them.
    fn densities<T: Float>(x: &[T], parameters: [&[T]; N], log: bool, out: &mut [T]) {
        each_density::<Self, T, N>(x, parameters, log, out);
    }

    /// The derivatives of ln h(x) by x and by each parameter. They are 0 where h is.
    fn gradient<T: Float, S: Simd>(
        x: Pack<T, S>,
        parameters: [Pack<T, S>; N],
    ) -> (Pack<T, S>, [Pack<T, S>; N]);

    /// ln h(x) and its derivatives at an x that may be out of range, though its logarithm is not.
    fn in_log_space<T: Float, S: Simd>(
        point: Point<T, S>,
        parameters: [Pack<T, S>; N],
    ) -> InLogSpace<T, S, N>;

    /// A moment that diverges is ∞.
    fn summary<T: Float, S: Simd>(summary: Summary, parameters: [Pack<T, S>; N]) -> Pack<T, S>;

    /// KL(p ‖ q), never negative, and exactly 0 for equal parameters.
    fn divergences<T: Float>(_p: [&[T]; N], _q: [&[T]; N], _out: &mut [T]) -> Result<()> {
        Err(Error::Unsupported("the KL divergence of this law has no closed form"))
    }

    fn curve<T: Float>(_: Curve, _x: &[T], _parameters: [&[T]; N], _out: &mut [T]) -> Result<()> {
        Err(Error::Unsupported("the core has no distribution function for this law"))
    }
}

/// Takes uniforms and parameters, and writes draws.
pub type Inversion<T, const N: usize> = fn(&[f64], [&[T]; N], &mut [T]);

/// The definition of a law's family.
pub const fn definition<L: ScaleLaw<N>, const N: usize>(name: &'static str) -> Definition {
    Definition {
        name,
        parameters: const { &L::PARAMETERS },
        single: ScaleFamily::build::<L, N>,
        double: ScaleFamily::build::<L, N>,
    }
}

/// A positive number, given twice.
#[derive(Clone, Copy)]
pub struct Point<T: Float, S: Simd> {
    /// It has more digits than its logarithm, unless it has underflowed or overflowed.
    pub x: Pack<T, S>,
    pub ln_x: Pack<T, S>,
}

/// ln h(x), and its derivatives.
pub struct InLogSpace<T: Float, S: Simd, const N: usize> {
    pub log_density: Pack<T, S>,
    pub by_ln_x: Pack<T, S>,
    pub by_parameters: [Pack<T, S>; N],
}

/// A number that depends on the parameters alone. A covariance's statistics follow from these.
#[derive(Clone, Copy, PartialEq)]
pub enum Summary {
    Mean,
    Mode,
    Stddev,
    /// The standard deviation of x².
    StddevOfSquare,
    Entropy,
    /// E ln x.
    MeanLog,
}
