//! The probabilities of labels, and their logarithms.

use super::CategoricalBatch;
use super::weights::{Given, Weights};
use crate::batch::{BLOCK, BroadcastIndex, Context, Cost, Gather, Rows, View, count};
use crate::error::Result;
use crate::math::{Float, Slot, lanewise, write_zeros};
use crate::support::label::{Label, not_a_label};

/// One call that scores labels.
pub struct LabelScorer<'a, T: Float> {
    batch: &'a CategoricalBatch<T>,
    /// What labels pick from: the parameters, or a table that has taken their place.
    weights: Weights<'a, T>,
    /// Each row's ln Σw for logarithms, and else its rest.
    totals: &'a [T],
    /// Whether logarithms are wanted.
    log: bool,
    shape: &'a [usize],
    validate: bool,
}

/// The rows of consecutive results, with their peaks and totals.
pub struct RowReader<'a, T> {
    index: BroadcastIndex,
    peaks: Gather<'a, T>,
    totals: Gather<'a, T>,
}

impl<'a, T: Float> LabelScorer<'a, T> {
    /// With more labels than categories it pays to work on the categories, and keep a table.
    pub fn new(
        cx: &Context,
        batch: &'a CategoricalBatch<T>,
        shape: &'a [usize],
        validate: bool,
        log: bool,
    ) -> Result<Self> {
        let weights = if log { batch.ln_weights(cx, count(shape))? } else { batch.weights() };
        let totals = if log { batch.ln_totals(cx)? } else { batch.rests(cx)? };
        Ok(Self { batch, weights, totals, log, shape, validate })
    }

    pub fn score<L: Label>(
        &self,
        cx: &Context,
        labels: &View<L>,
        out: &mut [Slot<T>],
    ) -> Result<()> {
        let cost =
            if self.weights.peaks.len() == 1 { Cost::stream::<L>(2) } else { Cost::scalar(4) };
        cx.for_each(Rows::new(out, 1), cost, |first, run, _| {
            let (mut values, mut rows) = (labels.gather(self.shape, first), self.rows(first));
            for (first, out) in (first..).step_by(BLOCK).zip(run.data.chunks_mut(BLOCK)) {
                let values = values.take(out.len());
                if let Some(i) = self.score_block(&mut rows, values, out).filter(|_| self.validate)
                {
                    return Err(labels.refuse(first + i, self.shape, not_a_label(values[i])));
                }
            }
            Ok(())
        })
    }

    /// Starts at result number `first`.
    pub fn rows(&self, first: usize) -> RowReader<'a, T> {
        let Self { batch, weights, shape, .. } = *self;
        let [peaks, totals] = [weights.peaks, self.totals].map(|it| batch.gather(it, shape, first));
        RowReader { index: weights.layout.index(shape, first), peaks, totals }
    }

    /// Scores some `labels` under the next `rows`, and returns the place of the first illegal one.
    pub fn score_block<L: Label>(
        &self,
        RowReader { index, peaks, totals }: &mut RowReader<T>,
        labels: &[L],
        out: &mut [Slot<T>],
    ) -> Option<usize> {
        let done = self.score_from_one_row(labels, out);
        if done == out.len() {
            return None;
        }
        let (given, out) = (self.weights.given, write_zeros(&mut out[done..]));
        let illegal = pick(&self.weights, index, &labels[done..], out);
        let (peaks, totals) = (peaks.take(out.len()), totals.take(out.len()));
        if self.log {
            lanewise!(out, |out, peaks, totals| given.ln_weight(out, peaks) - totals);
        } else {
            lanewise!(out, |out, peaks, totals| given.weight(out, peaks) * (1.0 / (totals + 1.0)));
        }
        illegal.map(|i| done + i)
    }

    /// The quick way, for a single row whose entries need no logarithm or exponential. It says how many
    /// labels it has scored.
    fn score_from_one_row<L: Label>(&self, labels: &[L], out: &mut [Slot<T>]) -> usize {
        let (&[peak], true, Given::Logits) = (self.weights.peaks, self.log, self.weights.given)
        else {
            return 0;
        };
        let ln_total = self.totals[0];
        look_up(self.weights.row(0), labels, out, move |x| x - peak - ln_total)
    }
}

/// Writes `finish(row[label])`, eight labels a turn, and says how far it got before an illegal one
/// or the last few.
#[inline(never)]
fn look_up<T: Float, L: Label>(
    row: &[T],
    labels: &[L],
    out: &mut [Slot<T>],
    finish: impl Fn(T) -> T,
) -> usize {
    let eights = labels.as_chunks::<8>().0.iter().zip(out.as_chunks_mut::<8>().0);
    for (turn, (labels, out)) in eights.enumerate() {
        for (out, label) in out.iter_mut().zip(labels) {
            let Some(j) = label.category(row.len()) else { return 8 * turn };
            out.set(finish(row[j]));
        }
    }
    labels.len() / 8 * 8
}

/// Writes the entry that each label picks from the next of the `rows`. An illegal label picks an
/// impossible category, and the place of the first is returned.
#[inline(never)]
fn pick<T: Float, L: Label>(
    weights: &Weights<T>,
    rows: &mut BroadcastIndex,
    labels: &[L],
    out: &mut [T],
) -> Option<usize> {
    let Weights { count: k, parameters, .. } = *weights;
    let step = rows.stride() * k;
    let mut illegal = None;
    let mut done = 0;
    while done < out.len() {
        let (row, length) = rows.run(out.len() - done);
        for (i, (out, label)) in out[done..][..length].iter_mut().zip(&labels[done..]).enumerate() {
            *out = match label.category(k) {
                Some(j) => parameters[row * k + i * step + j],
                None => note_illegal(&mut illegal, done + i, weights.given),
            };
        }
        done += length;
    }
    illegal
}

#[cold]
fn note_illegal<T: Float>(first: &mut Option<usize>, place: usize, given: Given) -> T {
    first.get_or_insert(place);
    T::of(given.impossible())
}
