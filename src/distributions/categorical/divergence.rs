//! The KL divergence between two rows, in one sweep.

use super::CategoricalBatch;
use super::entropy::WeightedSums;
use super::inner_products::Pairs;
use super::weights::{
    Given, ParameterBlock, SAFE_SCALE, Weights, any_infinite, times_ln, unscaled,
};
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
        // Two rows of probabilities share one logarithm, so a table would save nothing.
        let q = if self.given == Given::Logits && out.len() >= 4 * other.peaks.len() {
            other.ln_weights(cx, out.len().saturating_mul(self.count))?
        } else {
            other.weights()
        };
        cx.for_each(Rows::new(out, 1), self.row_cost() * 2, |first, run, cx| {
            self.divergence_run(cx, other, &q, shape, first, run.data)
        })
    }

    /// Writes the elements of `shape` from `first` on, where `q` has the other's weights.
    pub(super) fn divergence_run(
        &self,
        cx: &Context,
        other: &Self,
        q: &Weights<T>,
        shape: &[usize],
        first: usize,
        out: &mut [T],
    ) -> Result<()> {
        let packing = self.packing;
        let [mut ps, mut qs] = [&self.weights(), q].map(|it| it.reader(packing, shape, first));
        let mut q_totals = other.gather(other.ln_totals(cx)?, shape, first);
        let mut sums = WeightedSums::new(cx, self, shape, first, out.len())?;
        for out in out.chunks_mut(packing.block()) {
            let (p, q) = (ps.take(out.len()), qs.take(out.len()));
            let groups = packing.groups(cx, out.len());
            let kernel = &|groups: Groups, out: &mut Reductions<T>| match (p.given, q.given) {
                (Given::Logits, Given::Logits) => divergence_sums_of_logits(groups, &p, &q, out),
                (Given::Probs, Given::Probs) => divergence_sums_of_probs(groups, &p, &q, out),
                _ => divergence_sums(groups, &p, &q, 1.0, out),
            };
            let rests = sums.reduce(groups, kernel, out);
            finish_divergences(rests, q_totals.take(out.len()), out);
            if q.given == Given::Logits && any_infinite(out) {
                // Beside a sum that has overflowed, the logarithms of the totals are nothing.
                let scaled = &mut out.to_vec();
                let mut again = Reductions::new(packing, out.len());
                again.reduce(groups, &|groups, out| {
                    divergence_sums(groups, &p, &q, SAFE_SCALE, out)
                });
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

/// `scale` · Σ w ln(w/v), and the rest of Σ w, however the two are given.
#[inline(always)]
fn sweep_divergences<T: Float, S: Simd>(
    simd: S,
    given: [Given; 2],
    groups: Groups,
    [p, q]: [&ParameterBlock<T>; 2],
    scale: f64,
    out: &mut Reductions<T>,
) {
    debug_assert_eq!(given, [p.given, q.given]);
    for group in groups.iter(simd) {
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
    }
}

fn divergence_sums<T: Float>(
    groups: Groups,
    p: &ParameterBlock<T>,
    q: &ParameterBlock<T>,
    scale: f64,
    out: &mut Reductions<T>,
) {
    vectorized!(|simd| sweep_divergences(simd, [p.given, q.given], groups, [p, q], scale, out));
}

/// [`divergence_sums`], compiled without the logarithms that probabilities need.
fn divergence_sums_of_logits<T: Float>(
    groups: Groups,
    p: &ParameterBlock<T>,
    q: &ParameterBlock<T>,
    out: &mut Reductions<T>,
) {
    vectorized!(|simd| sweep_divergences(simd, [Given::Logits; 2], groups, [p, q], 1.0, out));
}

/// Σ w ln(w/v) with one logarithm a category, that of w/v = p · (q's peak / p's peak) / q, wherever
/// that ratio is in range.
fn divergence_sums_of_probs<T: Float>(
    groups: Groups,
    p: &ParameterBlock<T>,
    q: &ParameterBlock<T>,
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
        group.put(sum, &mut out.sums);
    });
}

/// Turns Σ w ln(w/v) into KL, which rounding must not make negative.
fn finish_divergences<T: Float>(p_rests: &[T], q_totals: &[T], sums: &mut [T]) {
    lanewise!(sums, |sums, p_rests, q_totals| {
        (sums / (p_rests + 1.0) + (q_totals - p_rests.ln_1p())).max(0.0)
    });
}
