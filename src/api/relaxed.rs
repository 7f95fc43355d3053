//! Differentiable stand-ins for one-hot choices.

use super::kind::{Defined, LogSpace, Relaxed, Simplex};
use super::{Argument, Law, Real, call};
use crate::batch::View;
use crate::error::Result;
use crate::family::calls;

/// The Concrete, or Gumbel-softmax, distribution: points of the simplex that tend to one-hot
/// vectors as the temperature falls.
///
/// An impossible category is exactly 0, and the density is over all but one of the others. Cold
/// draws underflow, and their density is refused: [`ExpRelaxedCategorical`] can be far colder.
/// Both refuse a density at a temperature above 2¹⁴ in `f32` or 2⁴³ in `f64`, or with a finite
/// logit that far below the largest, since rounding then erases the noise of a draw.
///
/// ```
/// let relaxed = elliptope::RelaxedOneHotCategorical::new(0.5, &[0.0, 0.4, 0.6])?;
/// let mut draw = [0.0; 3];
/// relaxed.sample_into(7, 0, &mut draw)?;
/// assert!(draw[0] == 0.0 && relaxed.support().contains(&draw));
/// # Ok::<(), elliptope::Error>(())
/// ```
pub type RelaxedOneHotCategorical<T> = Law<T, Relaxed<Simplex>>;

/// The logarithm of a [`RelaxedOneHotCategorical`], whose cold draws keep their density. An
/// impossible category is −∞.
pub type ExpRelaxedCategorical<T> = Law<T, Relaxed<LogSpace>>;

impl<T: Real, Space> Law<T, Relaxed<Space>>
where
    Relaxed<Space>: Defined,
{
    /// From a positive, finite temperature, and probabilities that need not sum to 1.
    pub fn new(temperature: T, probs: &[T]) -> Result<Self> {
        let given = [(&[temperature][..], &[][..]), (probs, &[probs.len()])];
        Self::build(Relaxed::<Space>::DEFINITION, 0, None, &given)
    }

    /// From a positive, finite temperature, and logits. −∞ rules a category out.
    pub fn from_logits(temperature: T, logits: &[T]) -> Result<Self> {
        let given = [(&[temperature][..], &[][..]), (logits, &[logits.len()])];
        Self::build(Relaxed::<Space>::FROM_LOGITS, 0, None, &given)
    }
}

impl<T: Real, Space> Law<T, Relaxed<Space>> {
    /// The temperature.
    pub fn temperature(&self) -> T {
        self.parameter(0)[0]
    }

    /// Writes the gradient of Σ cotangent · draw by a parameter, for draws of this distribution,
    /// with their random numbers held fixed.
    pub fn rsample_vjp_into(
        &self,
        draws: &[T],
        cotangent: &[T],
        by: Argument,
        mut out: &mut [T],
    ) -> Result<()> {
        let draws = View::batch("draws", draws, self.family.event_shape())?;
        let cotangent = View::batch("cotangent", cotangent, self.family.event_shape())?;
        let mut outs = self.only(by, &mut out)?;
        call(|cx| calls::rsample_vjp(cx, &*self.family, &draws, &cotangent, &mut outs))
    }
}
