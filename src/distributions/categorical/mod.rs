//! Categorical distributions, over labels or over one-hot vectors.
//!
//! Read [`weights`] first: it defines the *peak*, the *weights* and the *rest* of a row.

mod check;
mod cumulative;
mod density;
mod divergence;
mod entropy;
mod gradient;
mod inner_products;
mod labels;
mod one_hot;
mod pairs;
mod sample;
mod statistics;
mod tables;
mod totals;
pub mod weights;

use std::sync::Arc;

use self::statistics::PerCategory;
use self::tables::Tables;
use self::totals::Totals;
use self::weights::{Given, Weights};
use crate::batch::{
    Broadcast, Constraint, Context, Cost, Declaration, Gather, Layout, Packing, Parameter, map,
};
use crate::error::{Error, Result};
use crate::family::{
    Arguments, Categories, Definition, Family, LabelsOut, Shared, Statistic, Values, same_family,
};
use crate::math::{Float, Slot};
use crate::random::Draws;
use crate::support::Support;
use crate::support::label::Labels;

/// The most categories.
pub const MAX_CATEGORIES: u64 = (1 << 31) - 1;

pub const PROBS: Declaration =
    Declaration { name: "probs", event_rank: 1, constraint: Constraint::NonNegative };
pub const LOGITS: Declaration =
    Declaration { name: "logits", event_rank: 1, constraint: Constraint::Logit };

pub static LABELS_FROM_PROBS: Definition = over_labels(&[PROBS]);
pub static LABELS_FROM_LOGITS: Definition = over_labels(&[LOGITS]);
pub static ONE_HOT_FROM_PROBS: Definition = one_hot(&[PROBS]);
pub static ONE_HOT_FROM_LOGITS: Definition = one_hot(&[LOGITS]);

const fn over_labels(parameters: &'static [Declaration]) -> Definition {
    let (single, double) = (build::<f32, false>, build::<f64, false>);
    Definition { name: "Categorical", parameters, single, double }
}

const fn one_hot(parameters: &'static [Declaration]) -> Definition {
    let (single, double) = (build::<f32, true>, build::<f64, true>);
    Definition { name: "OneHotCategorical", parameters, single, double }
}

fn build<T: Float, const ONE_HOT: bool>(
    cx: &Context,
    mut arguments: Arguments<T>,
) -> Result<Shared<T>> {
    let batch = CategoricalBatch::new(cx, arguments.unchecked())?;
    Ok(Arc::new(CategoricalBatch { one_hot: ONE_HOT, ..batch }))
}

/// Categorical distributions, one for each row of an array.
#[derive(Debug)]
pub struct CategoricalBatch<T: Float> {
    pub parameter: Parameter<T>,
    given: Given,
    /// Whether a value is a vector, and not a label.
    one_hot: bool,
    /// K.
    pub count: usize,
    pub batch: Broadcast,
    /// The batch, with strides in rows. A row that the batch repeats is stored once.
    layout: Layout,
    pub packing: Packing,
    peaks: Vec<T>,
    tables: Tables<T>,
}

impl<T: Float> CategoricalBatch<T> {
    pub fn weights(&self) -> Weights<'_, T> {
        let Self { given, count, ref peaks, ref layout, .. } = *self;
        Weights { given, count, parameters: self.parameter.data(), peaks, layout }
    }

    /// Reads a table with an entry for each stored row, for the elements of `shape` from `first` on.
    fn gather<'a>(&self, table: &'a [T], shape: &[usize], first: usize) -> Gather<'a, T> {
        Gather::new(table, &self.layout, shape, first)
    }

    /// A pass over one row that takes an exponential or a logarithm of each category.
    pub fn row_cost(&self) -> Cost {
        Cost::scalar(3) + Cost::elementary::<T>(self.count)
    }

    fn require_one_hot(&self) -> Result<()> {
        self.one_hot
            .then_some(())
            .ok_or(Error::Unsupported("the values of this distribution are labels"))
    }
}

impl Given {
    fn constraint(self) -> Constraint {
        if self == Self::Logits { LOGITS.constraint } else { PROBS.constraint }
    }
}

impl<T: Float> Family<T> for CategoricalBatch<T> {
    fn batch(&self) -> &Broadcast {
        &self.batch
    }

    fn event_shape(&self) -> &[usize] {
        if self.one_hot { std::slice::from_ref(&self.count) } else { &[] }
    }

    fn support(&self) -> Support {
        if self.one_hot { Support::Simplex } else { Support::Labels(self.count) }
    }

    fn parameters(&self) -> Vec<&Parameter<T>> {
        vec![&self.parameter]
    }

    fn sample(&self, cx: &Context, draws: &Draws, out: &mut [Slot<T>]) -> Result<()> {
        self.require_one_hot()?;
        self.draw_one_hot(cx, draws, out)
    }

    fn log_prob(&self, cx: &Context, values: &Values<T>, out: &mut [Slot<T>]) -> Result<()> {
        self.require_one_hot()?;
        self.score_vectors(cx, values, out)
    }

    fn log_prob_grad(
        &self,
        cx: &Context,
        values: &Values<T>,
        by_value: Option<&mut [T]>,
        by_parameters: &mut [Option<&mut [T]>],
    ) -> Result<()> {
        self.require_one_hot()?;
        if values.checks.validate {
            Support::Simplex.verify_vectors(cx, &values.events, self.count)?;
        }
        if let Some(out) = by_value {
            self.gradient_by_vectors(cx, values, out)?;
        }
        match by_parameters {
            [Some(out)] => self.gradient_at_vectors(cx, values, out),
            _ => Ok(()),
        }
    }

    fn entropy(&self, cx: &Context, out: &mut [T]) -> Result<()> {
        self.entropies(cx, out)
    }

    fn statistic(&self, cx: &Context, statistic: Statistic, out: &mut [T]) -> Result<()> {
        if self.one_hot {
            return self.per_category(cx, statistic, out);
        }
        // Labels are names, and have no moments.
        map::<T, T, 0>(cx, &self.batch.distinct, [], out, Cost::stream::<T>(1), |[], out| {
            out.fill(T::of(f64::NAN))
        })
    }

    fn kl(
        &self,
        cx: &Context,
        other: &dyn Family<T>,
        shape: &[usize],
        out: &mut [T],
    ) -> Result<()> {
        let other: &Self = same_family(other)?;
        if other.count != self.count {
            let expected = format!("p's has shape ({},)", self.count);
            return Err(Error::Shape { name: "q's event", shape: vec![other.count], expected });
        }
        self.divergences(cx, other, shape, out)
    }

    fn categories(&self) -> Result<&dyn Categories<T>> {
        Ok(self)
    }
}

impl<T: Float> Categories<T> for CategoricalBatch<T> {
    fn count(&self) -> usize {
        self.count
    }

    fn rows(&self) -> &Broadcast {
        &self.batch
    }

    fn per_category(&self, cx: &Context, statistic: Statistic, out: &mut [T]) -> Result<()> {
        let quantity = match statistic {
            Statistic::Mean => PerCategory::Probs,
            Statistic::Mode => {
                return self.write_modes(cx, out, self.count, |j, out| out[j] = T::ONE);
            }
            Statistic::Variance => PerCategory::Variance,
            Statistic::Stddev => PerCategory::Stddev,
        };
        self.tabulate(cx, quantity, out)
    }

    fn normalized_logits(&self, cx: &Context, out: &mut [T]) -> Result<()> {
        self.tabulate(cx, PerCategory::LnProbs, out)
    }

    fn modes(&self, cx: &Context, out: &mut [i64]) -> Result<()> {
        self.write_modes(cx, out, 1, |label, out| out[0] = label as i64)
    }

    fn sample_labels(&self, cx: &Context, draws: &Draws, out: LabelsOut) -> Result<()> {
        match out {
            LabelsOut::Integers(out) => self.draw_labels(cx, draws, out, i64::from),
            LabelsOut::Indices(out) => self.draw_labels(cx, draws, out, |label| label as usize),
        }
    }

    fn label_from_uniform(&self, cx: &Context, uniform: f64) -> Result<usize> {
        self.invert_first_row(cx, uniform)
    }

    fn score_labels(
        &self,
        cx: &Context,
        labels: &Labels,
        shape: &[usize],
        validate: bool,
        log: bool,
        out: &mut [Slot<T>],
    ) -> Result<()> {
        let scorer = labels::LabelScorer::new(cx, self, shape, validate, log)?;
        match labels {
            Labels::Integers(labels) => scorer.score(cx, labels, out),
            Labels::Indices(labels) => scorer.score(cx, labels, out),
            Labels::Floats(labels) => scorer.score(cx, labels, out),
        }
    }

    fn labels_grad(
        &self,
        cx: &Context,
        labels: &Labels,
        shape: &[usize],
        out: &mut [T],
    ) -> Result<()> {
        let totals = Totals::new(labels.layout(), shape, &self.batch.shape);
        match labels {
            Labels::Integers(labels) => totals.of_labels(cx, self.count, labels, out)?,
            Labels::Indices(labels) => totals.of_labels(cx, self.count, labels, out)?,
            Labels::Floats(labels) => totals.of_labels(cx, self.count, labels, out)?,
        }
        self.gradient_at_counts(cx, None, &self.batch.shape, out)
    }
}
