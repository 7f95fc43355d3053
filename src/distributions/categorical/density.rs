//! The log-probability Σ eⱼ ln pⱼ of a point e of the simplex, such as a one-hot vector.

use super::CategoricalBatch;
use super::inner_products::Pairs;
use super::labels::LabelScorer;
use super::one_hot::{block_length, find_labels};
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
        // A guess from the first few entries. It only decides which tables are made.
        let looks_one_hot =
            events.data.iter().take(k.min(64)).all(|&e| e == T::ZERO || e == T::ONE);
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
        let weights =
            self.ln_weights(cx, if looks_one_hot { 0 } else { out.len().saturating_mul(k) })?;
        let scorer = LabelScorer::new(cx, self, values.shape, false, true)?;
        cx.for_each(Rows::new(out, 1), cost, |first, Rows { data: out, .. }, cx| {
            let (mut index, mut rows) =
                (events.layout.index(values.shape, first), scorer.rows(first));
            let (mut labels, mut done) = (Vec::new(), 0);
            while done < out.len() {
                let count = block_length(k).min(out.len() - done);
                if !find_labels(cx, events.data, &mut index, [count, k], &mut labels) {
                    let out = write_zeros(&mut out[done..]);
                    return self.score_run(cx, &weights, values, validate, first + done, out);
                }
                scorer.score_block(&mut rows, &labels[..count], &mut out[done..][..count]);
                done += count;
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
        let (k, cost) = (self.count, Cost::scalar(1) + Cost::stream::<T>(self.count));
        let one_hot = cx.all(Rows::new(&mut labels, 1), cost, |first, run, cx| {
            let (mut index, mut found) = (events.layout.index(stored, first), Vec::new());
            run.data.chunks_mut(block_length(k)).all(|out| {
                let one_hot = find_labels(cx, events.data, &mut index, [out.len(), k], &mut found);
                one_hot.then(|| out.copy_from_slice(&found[..out.len()])).is_some()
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
