//! What a distribution over categories can do besides.

use super::Statistic;
use crate::batch::{Broadcast, Context};
use crate::error::Result;
use crate::math::{Float, Slot};
use crate::random::Draws;
use crate::support::label::Labels;

/// Room for labels: NumPy's type, or Rust's.
pub enum LabelsOut<'a> {
    Integers(&'a mut [Slot<i64>]),
    Indices(&'a mut [Slot<usize>]),
}

/// Categorical distributions, seen as choices of labels. Results are as in [`Family`](super::Family).
pub trait Categories<T: Float> {
    /// K.
    fn count(&self) -> usize;
    /// The batch axes of the probabilities or logits.
    fn rows(&self) -> &Broadcast;

    /// A statistic of each category's entry in a one-hot vector, so that its mean is a probability.
    fn per_category(&self, cx: &Context, statistic: Statistic, out: &mut [T]) -> Result<()>;
    fn normalized_logits(&self, cx: &Context, out: &mut [T]) -> Result<()>;
    /// The first likeliest label of each distribution.
    fn modes(&self, cx: &Context, out: &mut [i64]) -> Result<()>;

    fn sample_labels(&self, cx: &Context, draws: &Draws, out: LabelsOut) -> Result<()>;
    /// The label that a 52-bit uniform gives the first distribution.
    fn label_from_uniform(&self, cx: &Context, uniform: f64) -> Result<usize>;

    /// The probability, or its `log`, for each element of `shape`.
    fn score_labels(
        &self,
        cx: &Context,
        labels: &Labels,
        shape: &[usize],
        validate: bool,
        log: bool,
        out: &mut [Slot<T>],
    ) -> Result<()>;

    /// The gradient by the parameter of the log-probabilities, summed over `shape`.
    fn labels_grad(
        &self,
        cx: &Context,
        labels: &Labels,
        shape: &[usize],
        out: &mut [T],
    ) -> Result<()>;
}
