use super::categorical::{category_parameters, from_logits, from_probs};
use super::prelude::*;
use crate::distributions::categorical::{CategoricalBatch, PerCategory};
use crate::distributions::relaxed::RelaxedBatch;

/// The Concrete, or Gumbel-softmax, distribution: points of the simplex that tend to one-hot
/// vectors as the temperature falls.
///
/// An impossible category is exactly 0, and the density is over all but one of the others. Cold
/// draws underflow, and their density is refused: [`ExpRelaxedCategorical`] has no such limit.
///
/// ```
/// let relaxed = elliptope::RelaxedOneHotCategorical::new(0.5, &[0.0, 0.4, 0.6])?;
/// let mut draw = [0.0; 3];
/// relaxed.sample_into(7, 0, &mut draw)?;
/// assert!(draw[0] == 0.0 && relaxed.support().contains(&draw));
/// # Ok::<(), elliptope::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct RelaxedOneHotCategorical<T: Real>(RelaxedBatch<T>);

/// The logarithm of a [`RelaxedOneHotCategorical`], exact at any temperature. An impossible
/// category is −∞.
#[derive(Clone, Debug)]
pub struct ExpRelaxedCategorical<T: Real>(RelaxedBatch<T>);

macro_rules! both_forms {
    ($($name:ident on $support:ident),*) => {$(
        impl<T: Real> $name<T> {
            /// From a positive, finite temperature, and probabilities that need not sum to 1.
            pub fn new(temperature: T, probs: &[T]) -> Result<Self> {
                batch(temperature, from_probs(probs)?, Support::$support).map(Self)
            }

            /// From a positive, finite temperature, and logits. −∞ rules a category out.
            pub fn from_logits(temperature: T, logits: &[T]) -> Result<Self> {
                batch(temperature, from_logits(logits)?, Support::$support).map(Self)
            }

            /// The temperature.
            pub fn temperature(&self) -> T {
                self.0.temperature.data()[0]
            }

            /// The set that draws lie in.
            pub fn support(&self) -> Support {
                Support::$support
            }

            category_parameters!(0.categorical);
            sampling_and_scoring!();

            /// Writes the gradient of Σ cotangent · draw by a parameter, for draws of this
            /// distribution, with their random numbers held fixed.
            pub fn rsample_vjp_into(
                &self,
                draws: &[T],
                cotangent: &[T],
                by: Argument,
                mut out: &mut [T],
            ) -> Result<()> {
                let draws = View::batch("draws", draws, self.0.event_shape())?;
                let cotangent = View::batch("cotangent", cotangent, self.0.event_shape())?;
                self.0.vjp(Quantity::Draws(&draws), by, &cotangent, &mut out)
            }
        }

        draws_from_rng!($name);
    )*};
}

both_forms!(RelaxedOneHotCategorical on Simplex, ExpRelaxedCategorical on LogSimplex);

fn batch<T: Real>(
    temperature: T,
    categorical: CategoricalBatch<T>,
    support: Support,
) -> Result<RelaxedBatch<T>> {
    let temperature = Parameter::scalar("temperature", temperature);
    RelaxedBatch::new(temperature, categorical, support == Support::LogSimplex)
}
