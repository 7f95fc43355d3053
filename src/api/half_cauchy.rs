use super::prelude::*;
use crate::bijector::Bijector;
use crate::distributions::family::Curve;
use crate::distributions::half_cauchy::{HalfCauchyBatch, draw};

/// The half-Cauchy distribution: the size of a Cauchy variate centred on 0.
///
/// With scale s, its density is 2 / (π s (1 + (x/s)²)) on x ≥ 0.
///
/// ```
/// let prior = elliptope::HalfCauchy::new(2.5)?;
/// let (mut draws, mut probabilities) = ([0.0; 1000], [0.0; 1000]);
/// prior.sample_into(7, 0, &mut draws)?;
/// prior.cdf_into(&draws, &mut probabilities)?;
/// assert!(probabilities.iter().all(|p| (0.0..1.0).contains(p)));
/// # Ok::<(), elliptope::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct HalfCauchy<T: Real>(pub(super) HalfCauchyBatch<T>);

macro_rules! curves {
    ($($name:ident = $curve:ident, $doc:literal;)*) => {$(
        #[doc = $doc]
        pub fn $name(&self, values: &[T], mut out: &mut [T]) -> Result<()> {
            self.0.curve(Curve::$curve, &View::batch("value", values, &[])?, &mut out)
        }
    )*};
}

impl<T: Real> HalfCauchy<T> {
    /// The scale, which is also the median, must be positive and finite.
    pub fn new(scale: T) -> Result<Self> {
        HalfCauchyBatch::new(Parameter::scalar("scale", scale)).map(Self)
    }

    /// The scale.
    pub fn scale(&self) -> T {
        self.0.scale.data()[0]
    }

    /// [`Support::NonNegative`].
    pub fn support(&self) -> Support {
        Support::NonNegative
    }

    sampling_and_scoring!();
    information!();
    statistics!(T, |values: Vec<T>| values[0]);

    curves! {
        cdf_into = Cdf, "Writes P(X ≤ x) for each x.";
        sf_into = Sf, "Writes P(X > x) for each x.";
        icdf_into = Icdf, "Writes the x with P(X ≤ x) = p for each p, or NaN outside 0 to 1.";
        isf_into = Isf, "Writes the x with P(X > x) = p for each p, or NaN outside 0 to 1.";
    }

    /// `exp`.
    pub fn bijector(&self) -> Bijector {
        Bijector::exp()
    }

    /// Writes the log-density of exp(x), plus the log-Jacobian if asked, and its derivative by x.
    pub fn unconstrained_log_prob_and_grad_into(
        &self,
        x: &[T],
        jacobian: bool,
        mut log_prob: &mut [T],
        mut grad: &mut [T],
    ) -> Result<()> {
        self.0.unconstrained(&View::batch("x", x, &[1])?, jacobian, &mut log_prob, &mut grad)
    }
}

impl<T: Real> rand::distr::Distribution<T> for HalfCauchy<T> {
    fn sample<R: rand::Rng + ?Sized>(&self, rng: &mut R) -> T {
        let mut draws = [T::ZERO; 16];
        draw(&super::uniform(rng), &[self.scale(); 16], &mut draws[..T::LANES]);
        draws[0]
    }
}
