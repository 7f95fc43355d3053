//! Choices among categories.

use super::kind::{Choice, Defined, Label, OneHot, OverCategories};
use super::{Law, Real, call, collect, draws_to_fill, values};
use crate::error::Result;
use crate::family::calls::{self, Table};
use crate::family::{Categories, LabelsOut};
use crate::math::slots;
use crate::random::{Seed, uniform};
use crate::support::label::Labels;

/// A choice among K categories, as a label from 0 to K − 1.
///
/// An impossible category is never drawn, and a rare one is drawn at its true rate, to about 2⁻⁵²
/// in either precision.
///
/// ```
/// let choice = elliptope::Categorical::from_logits(&[0.0, f32::NEG_INFINITY, 1.0])?;
/// let mut labels = [0; 1000];
/// choice.sample_into(7, 0, &mut labels)?;
/// assert!(!labels.contains(&1));
/// # Ok::<(), elliptope::Error>(())
/// ```
pub type Categorical<T> = Law<T, Choice<Label>>;

/// A choice among K categories, as a vector with a single 1.
///
/// With one seed its draws are those of [`Categorical`]. Any point e of the simplex has the
/// log-probability Σ eⱼ ln pⱼ.
pub type OneHotCategorical<T> = Law<T, Choice<OneHot>>;

impl<T: Real, K: OverCategories> Law<T, K> {
    fn choice(&self) -> &dyn Categories<T> {
        self.family.categories().expect("its kind has categories")
    }

    /// K.
    pub fn categories(&self) -> usize {
        self.choice().count()
    }

    /// The probabilities, normalised.
    pub fn probs(&self) -> Vec<T> {
        collect(|cx, out| calls::table(cx, self.choice(), Table::Probs, out))
    }

    /// The logits as they were given, or else the logarithms of the probabilities.
    pub fn logits(&self) -> Vec<T> {
        let given = self.family.parameters().into_iter().find(|it| it.name() == "logits");
        given.map_or_else(|| self.normalized_logits(), |logits| logits.data().to_vec())
    }

    /// The logarithms of the probabilities.
    pub fn normalized_logits(&self) -> Vec<T> {
        collect(|cx, out| calls::table(cx, self.choice(), Table::NormalizedLogits, out))
    }
}

impl<T: Real, Form> Law<T, Choice<Form>>
where
    Choice<Form>: Defined,
{
    /// From probabilities that are finite, at least 0 and not all 0, with any sum.
    pub fn new(probs: &[T]) -> Result<Self> {
        Self::build(Choice::<Form>::DEFINITION, 0, None, &[(probs, &[probs.len()])])
    }

    /// From unnormalised logarithms of probabilities. −∞ rules a category out.
    pub fn from_logits(logits: &[T]) -> Result<Self> {
        Self::build(Choice::<Form>::FROM_LOGITS, 0, None, &[(logits, &[logits.len()])])
    }
}

impl<T: Real> Categorical<T> {
    /// The labels, in order.
    pub fn enumerate_support(&self) -> std::ops::Range<usize> {
        0..self.categories()
    }

    /// The first likeliest label.
    pub fn mode(&self) -> usize {
        collect(|cx, out| calls::modes(cx, self.choice(), out))[0] as usize
    }

    /// Fills `out` with draws number `start`, `start + 1`, … of `seed`.
    pub fn sample_into(&self, seed: impl Into<Seed>, start: u64, out: &mut [usize]) -> Result<()> {
        draws_to_fill(seed.into(), start, out.len(), &[], |cx, draws| {
            self.choice().sample_labels(cx, draws, LabelsOut::Indices(slots(out)))
        })
    }

    /// Writes the log-probability of each label, refusing one that is K or more.
    pub fn log_prob_into(&self, labels: &[usize], out: &mut [T]) -> Result<()> {
        self.score_labels(labels, true, true, out)
    }

    /// [`log_prob_into`](Self::log_prob_into), but with −∞ for a label that is K or more.
    pub fn log_prob_unchecked_into(&self, labels: &[usize], out: &mut [T]) -> Result<()> {
        self.score_labels(labels, false, true, out)
    }

    /// Writes the probability of each label.
    pub fn prob_into(&self, labels: &[usize], out: &mut [T]) -> Result<()> {
        self.score_labels(labels, true, false, out)
    }

    /// Writes the gradient of the summed log-probabilities by the K parameters as they were given.
    pub fn log_prob_grad_into(&self, labels: &[usize], mut out: &mut [T]) -> Result<()> {
        let labels = Labels::Indices(values(labels, &[])?);
        call(|cx| calls::labels_grad(cx, self.choice(), &labels, &mut out))
    }

    fn score_labels(
        &self,
        labels: &[usize],
        validate: bool,
        log: bool,
        mut out: &mut [T],
    ) -> Result<()> {
        let labels = Labels::Indices(values(labels, &[])?);
        call(|cx| calls::score_labels(cx, self.choice(), &labels, validate, log, &mut out))
    }
}

impl<T: Real> rand::distr::Distribution<usize> for Categorical<T> {
    fn sample<R: rand::Rng + ?Sized>(&self, rng: &mut R) -> usize {
        let label = call(|cx| self.choice().label_from_uniform(cx, uniform(rng.next_u64())));
        label.unwrap_or_else(|error| panic!("{error}"))
    }
}

impl<T: Real> OneHotCategorical<T> {
    /// The K one-hot vectors, in order.
    pub fn enumerate_support(&self) -> impl Iterator<Item = Vec<T>> + use<T> {
        let count = self.categories();
        (0..count).map(move |hot| (0..count).map(|j| T::from(j == hot)).collect())
    }
}
