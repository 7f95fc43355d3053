//! The KL divergence between two rows, in one sweep.

use super::CategoricalBatch;
use super::entropy::WeightedSums;
use super::inner_products::Pairs;
use super::weights::{Given, ParameterBlock, SAFE_SCALE, any_infinite, times_ln, unscaled};
use crate::batch::{Context, Groups, Reductions, Rows};
use crate::error::Result;
use crate::math::{Float, Pack, Simd, lanewise, vectorized};

impl<T: Float> CategoricalBatch<T> {
    /// KL = Σ w ln(w/v) / Σw − ln Σw + ln Σv, for weights w of self and v of the other.
    pub(super) fn divergences(
        &self,
        cx: &Context,
        other: &Self,
        shape: &[usize],
        out: &mut [T],
    ) -> Result<()> {
        if let Some(pairs) =
            Pairs::find(&self.batch.distinct, &other.batch.distinct, shape, self.count)
        {
            return self.pairwise_divergences(cx, &pairs, other, shape, out);
        }
        other.ln_totals(cx)?;
        cx.for_each(Rows::new(out, 1), self.row_cost() * 2, |first, run, cx| {
            self.divergence_run(cx, other, shape, first, run.data)
        })
    }

    /// Writes the elements of `shape` from `first` on, each from its own sweep.
    pub(super) fn divergence_run(
        &self,
        cx: &Context,
        other: &Self,
        shape: &[usize],
        first: usize,
        out: &mut [T],
    ) -> Result<()> {
        let packing = self.packing;
        let [mut ps, mut qs] = [self, other].map(|it| it.weights().reader(packing, shape, first));
        let mut q_totals = other.gather(other.ln_totals(cx)?, shape, first);
        let mut sums = WeightedSums::new(cx, self, shape, first, out.len())?;
        for out in out.chunks_mut(packing.block()) {
            let (p, q) = (ps.take(out.len()), qs.take(out.len()));
            let groups = packing.groups(cx, out.len());
            let kernel = match (p.given, q.given) {
                (Given::Logits, Given::Logits) => sum_terms::<T, true>,
                (Given::Probs, Given::Probs) => sum_terms_of_probs,
                _ => sum_terms::<T, false>,
            };
            kernel(groups, [&p, &q], 1.0, &mut sums.reductions);
            let (rests, q_totals) = (sums.add_up(out), q_totals.take(out.len()));
            // Rounding must not make it negative.
            lanewise!(out, |out, rests, q_totals| {
                (out / (rests + 1.0) + (q_totals - rests.ln_1p())).max(0.0)
            });
            if q.given == Given::Logits && any_infinite(out) {
                // Beside a sum that has overflowed, the logarithms of the totals are nothing.
                let scaled = &mut out.to_vec();
                let mut again = Reductions::new(packing, out.len());
                kernel(groups, [&p, &q], SAFE_SCALE, &mut again);
                again.sums.add_up(scaled);
                lanewise!(out, |out, scaled, rests| {
                    out.le(T::HUGE).select(out, unscaled(scaled / (rests + 1.0), SAFE_SCALE))
                });
            }
        }
        Ok(())
    }
}

/// `scale` · w ln(w/v) for a category with the parameters `p` and `q`, given its weight w.
#[inline(always)]
fn divergence_term<T: Float, S: Simd>(
    [p_given, q_given]: [Given; 2],
    [p, q]: [Pack<T, S>; 2],
    [p_peak, q_peak]: [Pack<T, S>; 2],
    weight: Pack<T, S>,
    scale: f64,
) -> Pack<T, S> {
    // However small its weight, a category that q rules out costs everything.
    let ruled_out = p_given.possible(p) & q.eq(q_given.impossible());
    let ln_ratio =
        p_given.scaled_ln_weight(p, p_peak, scale) - q_given.scaled_ln_weight(q, q_peak, scale);
    ruled_out.select(f64::INFINITY, times_ln(weight, ln_ratio))
}

/// `scale` · Σ w ln(w/v), and the rest of Σ w. If both rows are known to be `LOGITS`, it is compiled
/// without the logarithms that probabilities need.
fn sum_terms<T: Float, const LOGITS: bool>(
    groups: Groups,
    [p, q]: [&ParameterBlock<T>; 2],
    scale: f64,
    out: &mut Reductions<T>,
) {
    vectorized!(|simd| for group in groups.iter(simd) {
        let given = if LOGITS { [Given::Logits; 2] } else { [p.given, q.given] };
        let peaks = [group.get(p.peaks), group.get(q.peaks)];
        let mut largest = group.constant(0.0);
        let [others, sum] = group.sweep(
            [&p.parameters, &q.parameters],
            #[inline(always)]
            |_, [p, q]| {
                let weight = given[0].weight(p, peaks[0]);
                [
                    largest.keep_larger_return_smaller(weight),
                    divergence_term(given, [p, q], peaks, weight, scale),
                ]
            },
        );
        out.put_largest_and_others(group, largest, others);
        group.put(sum, &mut out.sums);
    });
}

/// `scale` · Σ w ln(w/v) with one logarithm a category, that of w/v = p · (q's peak / p's peak) / q,
/// wherever that ratio is in range.
fn sum_terms_of_probs<T: Float>(
    groups: Groups,
    [p, q]: [&ParameterBlock<T>; 2],
    scale: f64,
    out: &mut Reductions<T>,
) {
    debug_assert_eq!([p.given, q.given], [Given::Probs; 2]);
    vectorized!(|simd| for group in groups.iter(simd) {
        let peaks = [group.get(p.peaks), group.get(q.peaks)];
        let factor = peaks[1] / peaks[0];
        let factor = factor.is_normal().select_or_zero(factor);
        let [sum] = group.sweep(
            [&p.parameters, &q.parameters],
            #[inline(always)]
            |_, [p, q]| {
                let weight = p / peaks[0];
                let scaled = p * factor;
                let ratio = scaled / q;
                let in_range = scaled.ge(T::TINY) & ratio.is_normal() | p.eq(0.0);
                let term = weight * ratio.ln_normal();
                if in_range.all() {
                    return [term];
                }
                [in_range
                    .select(term, divergence_term([Given::Probs; 2], [p, q], peaks, weight, 1.0))]
            },
        );
        group.put(sum * scale, &mut out.sums);
    });
}
