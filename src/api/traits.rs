//! Drawing and scoring, for code that is generic over distributions.

use super::kind::{Density, Numeric};
use super::{Categorical, Law, Real};
use crate::batch::count;
use crate::error::Result;
use crate::random::Seed;

/// A distribution that fills slices with draws. It can be a trait object.
///
/// ```
/// use elliptope::{Categorical, HalfCauchy, Result, Score};
///
/// /// The entropy, by Monte Carlo.
/// fn entropy<D: Score<Real = f64>>(dist: &D, draws: usize) -> Result<f64> {
///     let mut values = vec![D::Entry::default(); draws * dist.value_len()];
///     let mut log_probs = vec![0.0; draws];
///     dist.sample_into(7.into(), 0, &mut values)?;
///     dist.log_prob_into(&values, &mut log_probs)?;
///     Ok(-log_probs.iter().sum::<f64>() / draws as f64)
/// }
///
/// let (scale, choice) = (HalfCauchy::new(2.5)?, Categorical::new(&[0.2, 0.8])?);
/// assert!((entropy(&scale, 100_000)? - scale.entropy()).abs() < 0.05);
/// assert!((entropy(&choice, 100_000)? - choice.entropy()).abs() < 0.05);
/// # Ok::<(), elliptope::Error>(())
/// ```
pub trait Sample {
    /// What values are made of: real numbers, or `usize` for labels.
    type Entry: Copy + Default;

    /// The entries in one value.
    fn value_len(&self) -> usize;

    /// Fills `out` with draws number `start`, `start + 1`, … of `seed`, one after another.
    fn sample_into(&self, seed: Seed, start: u64, out: &mut [Self::Entry]) -> Result<()>;
}

/// A distribution that also scores values. It can be a trait object.
pub trait Score: Sample {
    /// The precision of its densities.
    type Real: Real;

    /// Writes the log-density, or log-probability, of each of `values`, refusing a malformed one.
    fn log_prob_into(&self, values: &[Self::Entry], out: &mut [Self::Real]) -> Result<()>;
}

impl<T: Real, K: Numeric> Sample for Law<T, K> {
    type Entry = T;

    fn value_len(&self) -> usize {
        count(self.family.event_shape())
    }

    fn sample_into(&self, seed: Seed, start: u64, out: &mut [T]) -> Result<()> {
        self.sample_into(seed, start, out)
    }
}

impl<T: Real, K: Density> Score for Law<T, K> {
    type Real = T;

    fn log_prob_into(&self, values: &[T], out: &mut [T]) -> Result<()> {
        self.log_prob_into(values, out)
    }
}

impl<T: Real> Sample for Categorical<T> {
    type Entry = usize;

    fn value_len(&self) -> usize {
        1
    }

    fn sample_into(&self, seed: Seed, start: u64, out: &mut [usize]) -> Result<()> {
        self.sample_into(seed, start, out)
    }
}

impl<T: Real> Score for Categorical<T> {
    type Real = T;

    fn log_prob_into(&self, labels: &[usize], out: &mut [T]) -> Result<()> {
        self.log_prob_into(labels, out)
    }
}
