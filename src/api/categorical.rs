use super::prelude::*;
use crate::distributions::categorical::weights::Given;
use crate::distributions::categorical::{CategoricalBatch, PerCategory};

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
#[derive(Clone, Debug)]
pub struct Categorical<T: Real>(CategoricalBatch<T>);

/// A choice among K categories, as a vector with a single 1.
///
/// With one seed its draws are those of [`Categorical`]. Any point e of the simplex has the
/// log-probability Σ eⱼ ln pⱼ.
#[derive(Clone, Debug)]
pub struct OneHotCategorical<T: Real>(CategoricalBatch<T>);

pub(super) fn from_probs<T: Real>(probs: &[T]) -> Result<CategoricalBatch<T>> {
    CategoricalBatch::new(Parameter::vector("probs", probs), Given::Probs)
}

pub(super) fn from_logits<T: Real>(logits: &[T]) -> Result<CategoricalBatch<T>> {
    CategoricalBatch::new(Parameter::vector("logits", logits), Given::Logits)
}

/// The parameters of the `CategoricalBatch` at `self.$field`.
macro_rules! category_parameters {
    ($($field:tt).+) => {
        /// K.
        pub fn categories(&self) -> usize {
            self.$($field).+.count
        }

        /// The probabilities, normalised.
        pub fn probs(&self) -> Vec<T> {
            collect(|out| self.$($field).+.per_category(PerCategory::Probs, out))
        }

        /// The logits as they were given, or else the logarithms of the probabilities.
        pub fn logits(&self) -> Vec<T> {
            collect(|out| self.$($field).+.logits(out))
        }

        /// The logarithms of the probabilities.
        pub fn normalized_logits(&self) -> Vec<T> {
            collect(|out| self.$($field).+.per_category(PerCategory::NormalizedLogits, out))
        }
    };
}

pub(super) use category_parameters;

macro_rules! both_forms {
    ($($name:ident),*) => {$(
        impl<T: Real> $name<T> {
            /// From probabilities that are finite, at least 0 and not all 0, with any sum.
            pub fn new(probs: &[T]) -> Result<Self> {
                from_probs(probs).map(Self)
            }

            /// From unnormalised logarithms of probabilities. −∞ rules a category out.
            pub fn from_logits(logits: &[T]) -> Result<Self> {
                from_logits(logits).map(Self)
            }

            category_parameters!(0);
            information!();
        }
    )*};
}

both_forms!(Categorical, OneHotCategorical);

impl<T: Real> Categorical<T> {
    /// The labels, as a set.
    pub fn support(&self) -> Support {
        Support::Labels(self.categories())
    }

    /// The labels, in order.
    pub fn enumerate_support(&self) -> std::ops::Range<usize> {
        0..self.categories()
    }

    /// The first likeliest label.
    pub fn mode(&self) -> usize {
        collect(|out| self.0.modes(out))[0] as usize
    }

    /// Fills `out` with draws number `start`, `start + 1`, … of `seed`.
    pub fn sample_into(&self, seed: impl Into<Seed>, start: u64, out: &mut [usize]) -> Result<()> {
        fill_with_draws((seed.into(), start), (out, &[]), |draws, out| {
            self.0.sample_labels(draws, out)
        })
    }

    /// Writes the log-probability of each label, refusing one that is K or more.
    pub fn log_prob_into(&self, labels: &[usize], mut out: &mut [T]) -> Result<()> {
        self.0.score_labels(&View::batch("value", labels, &[])?, true, true, &mut out)
    }

    /// [`log_prob_into`](Self::log_prob_into), but with −∞ for a label that is K or more.
    pub fn log_prob_unchecked_into(&self, labels: &[usize], mut out: &mut [T]) -> Result<()> {
        self.0.score_labels(&View::batch("value", labels, &[])?, false, true, &mut out)
    }

    /// Writes the probability of each label.
    pub fn prob_into(&self, labels: &[usize], mut out: &mut [T]) -> Result<()> {
        self.0.score_labels(&View::batch("value", labels, &[])?, true, false, &mut out)
    }

    /// Writes the gradient of the summed log-probabilities by the K parameters as they were given.
    pub fn log_prob_grad_into(&self, labels: &[usize], mut out: &mut [T]) -> Result<()> {
        let (labels, one) = (View::batch("value", labels, &[])?, [T::ONE]);
        self.0.labels_vjp(&labels, &View::dense("", &one, &[]), &mut out)
    }
}

impl<T: Real> rand::distr::Distribution<usize> for Categorical<T> {
    fn sample<R: rand::Rng + ?Sized>(&self, rng: &mut R) -> usize {
        self.0.label_of(super::uniform(rng)[0]).unwrap_or_else(|error| panic!("{error}"))
    }
}

impl<T: Real> OneHotCategorical<T> {
    /// [`Support::Simplex`].
    pub fn support(&self) -> Support {
        Support::Simplex
    }

    /// The K one-hot vectors, in order.
    pub fn enumerate_support(&self) -> impl Iterator<Item = Vec<T>> + use<T> {
        let count = self.categories();
        (0..count).map(move |hot| (0..count).map(|j| T::from(j == hot)).collect())
    }

    sampling_and_scoring!();
    statistics!(Vec<T>, std::convert::identity);
}

draws_from_rng!(OneHotCategorical);
