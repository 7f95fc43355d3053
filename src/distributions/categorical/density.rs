//! The log-probability Σ eⱼ ln pⱼ of a point e of the simplex, such as a one-hot vector.

use super::CategoricalBatch;
use super::labels::{Scorer, to_ln_probs};
use super::weights::{ParameterBlock, Weights, times_ln};
use crate::batch::{
    Arranger, Context, Cost, Groups, Layout, Pairs, Partials, Rows, VectorBlock, Vectors, View,
    count, zeroed,
};
use crate::error::Result;
use crate::family::Values;
use crate::math::{Float, Pack, slots, vectorized};
use crate::support::Support;
use crate::support::vector::SimplexChecker;

/// With more categories, looking up a label is quicker than a matrix product.
const FEW_CATEGORIES: usize = 48;
/// The most one-hot vectors that are turned into labels, and the most categories that they have.
const MOST_LABELS: usize = 1 << 20;

impl<T: Float> CategoricalBatch<T> {
    pub(super) fn score_vectors(
        &self,
        cx: &Context,
        values: &Values<T>,
        out: &mut [T],
    ) -> Result<()> {
        let (k, events) = (self.count, &values.events);
        if out.is_empty() {
            return Ok(());
        }
        let looks_one_hot = events.data[..k.min(64)].iter().all(|&e| e == T::ZERO || e == T::ONE);
        if values.reads_of_each() > 1 {
            let stored = events.layout.stored_shape();
            let pairs = Pairs::find(&stored, &self.batch.distinct, values.shape, k);
            if looks_one_hot
                && (pairs.is_none() || k > FEW_CATEGORIES)
                && let Some(labels) = self.labels_of(cx, events, &stored)?
            {
                let labels = View::dense(events.name, &labels, &stored);
                return Scorer::new(cx, self, values.shape, false, true)?.score(
                    cx,
                    &labels,
                    slots(out),
                );
            } else if let Some(pairs) = pairs {
                Support::Simplex.verify_if_broadcast(cx, values, k)?;
                return self.score_pairs(cx, &pairs, values, out);
            }
        }
        let validate = Support::Simplex.verify_if_broadcast(cx, values, k)?;
        let logarithms = if looks_one_hot { out.len() } else { out.len().saturating_mul(k) };
        let weights = self.ln_weights(cx, logarithms)?;
        self.ln_totals(cx)?;
        let cost = Cost::scalar(3) + Cost::stream::<T>(2 * k);
        cx.for_each(Rows::new(out, 1), cost, |first, run, cx| {
            self.score_run(cx, &weights, values, validate, first, run.data)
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
        let mut partials = [(); 2].map(|()| Partials::new(packing, length));
        let mut checker = None;
        let mut one_hot = true;
        for (first, out) in (first..).step_by(packing.block()).zip(out.chunks_mut(packing.block()))
        {
            let count = out.len();
            let (e, rows, ln_totals) =
                (vectors.take(count), reader.take(count), ln_totals.take(count));
            let groups = packing.groups(cx, count);
            // One-hot vectors need no other check, and one logarithm each.
            one_hot = one_hot && pick_if_one_hot(groups, &e, &rows.parameters, &mut partials, out);
            if one_hot {
                to_ln_probs(rows.given, rows.peaks, ln_totals, out);
                continue;
            }
            if validate {
                let checker = checker.get_or_insert_with(|| {
                    SimplexChecker::new(Support::Simplex, self.count, length)
                });
                checker.verify(cx, &e, count).map_err(|(i, why)| values.refuse(first + i, why))?;
            }
            sum_ln_probs(groups, &e, &rows, ln_totals, &mut partials[0]);
            partials[0].add_up(out);
        }
        Ok(())
    }

    /// The label of each stored vector, if all are one-hot: what it picks from 0, 1, 2, ….
    fn labels_of(
        &self,
        cx: &Context,
        events: &View<T>,
        stored: &[usize],
    ) -> Result<Option<Vec<usize>>> {
        let (k, packing) = (self.count, self.packing);
        if count(stored).max(k) > MOST_LABELS {
            return Ok(None);
        }
        let numbers: Vec<T> = (0..k as i32).map(|j| T::of(j.into())).collect();
        let numbers = View { name: "", data: &numbers, layout: Layout::dense(&[]) };
        let mut labels = zeroed(count(stored))?;
        let one_hot = cx.all(
            Rows::new(&mut labels, 1),
            Cost::scalar(3) + Cost::stream::<T>(k),
            |first, run, cx| {
                let [mut vectors, mut numbers] = [events, &numbers]
                    .map(|it| Vectors::of(it, stored, first, Arranger::new(packing, 0.0)));
                let mut partials = [(); 2].map(|()| Partials::new(packing, run.data.len()));
                let mut picked = vec![T::ZERO; run.data.len().min(packing.block())];
                run.data.chunks_mut(packing.block()).all(|labels| {
                    let count = labels.len();
                    let groups = packing.groups(cx, count);
                    let one_hot = pick_if_one_hot(
                        groups,
                        &vectors.take(count),
                        &numbers.take(count),
                        &mut partials,
                        &mut picked[..count],
                    );
                    labels
                        .iter_mut()
                        .zip(&picked)
                        .for_each(|(label, j)| *label = j.wide() as i32 as usize);
                    one_hot
                })
            },
        );
        Ok(one_hot.then_some(labels))
    }
}

/// Says whether all the `vectors` of a block are one-hot. If so, `out` has what they pick from their `rows`.
fn pick_if_one_hot<T: Float>(
    groups: Groups,
    vectors: &VectorBlock<T>,
    rows: &VectorBlock<T>,
    [picks, sums]: &mut [Partials<T>; 2],
    out: &mut [T],
) -> bool {
    let binary = pick_parameters(groups, vectors, rows, picks, sums);
    sums.add_up(out);
    let one_hot = out.iter().fold(binary, |all, &sum| all & (sum == T::ONE));
    picks.add_up(out);
    one_hot
}

/// Σ xⱼ over the j with eⱼ ≠ 0, and Σ eⱼ. Returns whether every eⱼ is 0 or 1.
fn pick_parameters<T: Float>(
    groups: Groups,
    vectors: &VectorBlock<T>,
    rows: &VectorBlock<T>,
    picks: &mut Partials<T>,
    sums: &mut Partials<T>,
) -> bool {
    vectorized!(|simd| {
        // The bits of every e² − e, which is 0 only at 0 and 1.
        let mut stray = Pack::<T, _>::zero(simd).bits();
        for group in groups.iter(simd) {
            let [picked, sum] = group.sweep(
                [vectors, rows],
                #[inline(always)]
                |_, [e, x]| {
                    stray |= e.mul_add(e, -e).bits();
                    [e.ne(0.0).select_or_zero(x), e]
                },
            );
            group.put(picked, picks);
            group.put(sum, sums);
        }
        Pack::<T, _>::from_bits(stray).eq(0.0).all()
    })
}

/// Σ eⱼ (ln wⱼ − ln Σw), with 0 · −∞ = 0.
fn sum_ln_probs<T: Float>(
    groups: Groups,
    vectors: &VectorBlock<T>,
    rows: &ParameterBlock<T>,
    ln_totals: &[T],
    sums: &mut Partials<T>,
) {
    vectorized!(|simd| for group in groups.iter(simd) {
        let (given, peak, ln_total) = (rows.given, group.get(rows.peaks), group.get(ln_totals));
        let [sum] = group.sweep(
            [vectors, &rows.parameters],
            #[inline(always)]
            |_, [e, x]| [times_ln(e, given.ln_weight(x, peak) - ln_total)],
        );
        group.put(sum, sums);
    });
}
