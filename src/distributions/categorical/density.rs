//! The log-probability Σ eⱼ ln pⱼ of a point e of the simplex, such as a one-hot vector.

use super::CategoricalBatch;
use super::inner_products::Pairs;
use super::labels::LabelScorer;
use super::one_hot::OneHotReader;
use super::weights::{ParameterBlock, SAFE_SCALE, Weights, any_infinite, times_ln, unscaled};
use crate::batch::{
    Context, Cost, Groups, Partials, Rows, VectorBlock, Vectors, View, clear, count, zeroed,
};
use crate::error::Result;
use crate::family::Values;
use crate::math::{Float, Slot, lanewise, vectorized, write_zeros};
use crate::support::Support;
use crate::support::vector::SimplexChecker;

/// With more categories, looking up a label is quicker than a matrix product.
const FEW_CATEGORIES: usize = 48;
/// The most one-hot vectors whose labels are kept, for all the rows that score them.
const MOST_LABELS: usize = 1 << 20;

impl<T: Float> CategoricalBatch<T> {
    pub(super) fn score_vectors(
        &self,
        cx: &Context,
        values: &Values<T>,
        out: &mut [Slot<T>],
    ) -> Result<()> {
        let (k, events) = (self.count, &values.events);
        if out.is_empty() {
            return Ok(());
        }
        // A guess from the first few entries. It only picks the way to try first.
        let looks_one_hot = events.data[..k.min(64)].iter().all(|&e| e == T::ZERO || e == T::ONE);
        if values.reads_of_each() > 1 {
            let stored = events.layout.stored_shape();
            let pairs = Pairs::find(&stored, &self.batch.distinct, values.shape, k);
            if looks_one_hot
                && (pairs.is_none() || k > FEW_CATEGORIES)
                && let Some(labels) = self.labels_of(cx, events, &stored)?
            {
                let labels = View::dense(events.name, &labels, &stored);
                return LabelScorer::new(cx, self, values.shape, false, true)?
                    .score(cx, &labels, out);
            } else if let Some(pairs) = pairs {
                values.verify_if_broadcast(cx, Support::Simplex, k)?;
                return self.score_pairs(cx, &pairs, values, clear(cx, out)?);
            }
        }
        let validate = values.verify_if_broadcast(cx, Support::Simplex, k)?;
        let cost = Cost::scalar(3) + Cost::stream::<T>(2 * k);
        if !looks_one_hot {
            let weights = self.ln_weights(cx, out.len().saturating_mul(k))?;
            self.ln_totals(cx)?;
            return cx.for_each(Rows::new(out, 1), cost, |first, run, cx| {
                self.score_run(cx, &weights, values, validate, first, write_zeros(run.data))
            });
        }
        let scorer = LabelScorer::new(cx, self, values.shape, false, true)?;
        cx.for_each(Rows::new(out, 1), cost, |first, Rows { data: out, .. }, cx| {
            let mut vectors = OneHotReader::new(events, k, values.shape, first);
            let (mut rows, block) = (scorer.rows(first), vectors.block_length());
            for done in (0..out.len()).step_by(block) {
                let (out, first) = (&mut out[done..], first + done);
                let Some(labels) = vectors.take(cx, block.min(out.len())) else {
                    return self.score_run(
                        cx,
                        &scorer.weights,
                        values,
                        validate,
                        first,
                        write_zeros(out),
                    );
                };
                scorer.score_block(&mut rows, labels, &mut out[..labels.len()]);
            }
            Ok(())
        })
    }

    /// Writes the elements of the result from `first` on, each from its own sweep.
    pub(super) fn score_run(
        &self,
        cx: &Context,
        weights: &Weights<T>,
        values: &Values<T>,
        validate: bool,
        first: usize,
        out: &mut [T],
    ) -> Result<()> {
        let (packing, shape, length) = (self.packing, values.shape, out.len());
        let mut vectors =
            Vectors::of(&values.events, shape, first, Support::Simplex.arranger(packing));
        let mut reader = weights.reader(packing, shape, first);
        let mut ln_totals = self.gather(self.ln_totals(cx)?, shape, first);
        let mut partials = Partials::new(packing, length);
        let mut checker = None;
        for (first, out) in (first..).step_by(packing.block()).zip(out.chunks_mut(packing.block()))
        {
            let count = out.len();
            let (e, rows, ln_totals) =
                (vectors.take(count), reader.take(count), ln_totals.take(count));
            let groups = packing.groups(cx, count);
            if validate {
                let checker = checker.get_or_insert_with(|| {
                    SimplexChecker::new(Support::Simplex, self.count, length)
                });
                checker.verify(cx, &e, count).map_err(|(i, why)| values.refuse(first + i, why))?;
            }
            sum_ln_probs(groups, &e, &rows, ln_totals, 1.0, &mut partials);
            partials.add_up(out);
            if any_infinite(out) {
                let scaled = &mut out.to_vec();
                sum_ln_probs(groups, &e, &rows, ln_totals, SAFE_SCALE, &mut partials);
                partials.add_up(scaled);
                lanewise!(out, |out, scaled| out
                    .ge(-T::HUGE)
                    .select(out, unscaled(scaled, SAFE_SCALE)));
            }
        }
        Ok(())
    }

    /// The label of each stored vector, if all are one-hot.
    fn labels_of(
        &self,
        cx: &Context,
        events: &View<T>,
        stored: &[usize],
    ) -> Result<Option<Vec<usize>>> {
        if count(stored) > MOST_LABELS {
            return Ok(None);
        }
        let mut labels = zeroed(count(stored))?;
        let cost = Cost::scalar(1) + Cost::stream::<T>(self.count);
        let one_hot = cx.all(Rows::new(&mut labels, 1), cost, |first, run, cx| {
            let mut vectors = OneHotReader::new(events, self.count, stored, first);
            run.data.chunks_mut(vectors.block_length()).all(|out| {
                vectors.take(cx, out.len()).map(|labels| out.copy_from_slice(labels)).is_some()
            })
        });
        Ok(one_hot.then_some(labels))
    }
}

/// `scale` · Σ eⱼ (ln wⱼ − ln Σw), with 0 · −∞ = 0.
fn sum_ln_probs<T: Float>(
    groups: Groups,
    vectors: &VectorBlock<T>,
    rows: &ParameterBlock<T>,
    ln_totals: &[T],
    scale: f64,
    sums: &mut Partials<T>,
) {
    vectorized!(|simd| for group in groups.iter(simd) {
        let (given, peak, ln_total) = (rows.given, group.get(rows.peaks), group.get(ln_totals));
        let [sum] = group.sweep(
            [vectors, &rows.parameters],
            #[inline(always)]
            |_, [e, x]| [times_ln(e, given.scaled_ln_weight(x, peak, scale) - ln_total * scale)],
        );
        group.put(sum, sums);
    });
}
