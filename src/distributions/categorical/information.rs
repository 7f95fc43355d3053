//! Entropy and divergence, each in one sweep over a row.

use super::CategoricalBatch;
use super::weights::{Given, WeightBlock, times_ln};
use crate::batch::{Context, Gather, Groups, Reductions, Rows};
use crate::error::Result;
use crate::math::{Float, Pack, Simd, lanewise, vectorized};

impl<T: Float> CategoricalBatch<T> {
    /// H = ln Σw − Σ w ln w / Σw.
    pub(super) fn entropies(&self, cx: &Context, out: &mut [T]) -> Result<()> {
        let (packing, shape) = (self.packing, &self.batch.distinct);
        let kernel = match self.given {
            Given::Logits => entropy_sums_of_logits,
            Given::Probs => entropy_sums_of_probs,
        };
        cx.for_each(Rows::new(out, 1), self.row_cost(), |first, run, cx| {
            let mut reader = self.weights().reader(packing, shape, first);
            let mut sums = WeightedSums::new(cx, self, shape, first, run.data.len())?;
            for out in run.data.chunks_mut(packing.block()) {
                let rows = reader.take(out.len());
                let groups = packing.groups(cx, out.len());
                let rests = sums.reduce(groups, &|groups, out| kernel(groups, &rows, out), out);
                finish_entropies(rests, out);
            }
            Ok(())
        })
    }

    /// KL = Σ w ln(w/v) / Σw − ln Σw + ln Σv, for weights w of self and v of the other.
    pub(super) fn divergences(
        &self,
        cx: &Context,
        other: &Self,
        shape: &[usize],
        out: &mut [T],
    ) -> Result<()> {
        let packing = self.packing;
        let q_totals = other.ln_totals(cx)?;
        let kernel = match (self.given, other.given) {
            (Given::Logits, Given::Logits) => divergence_sums_of_logits,
            (Given::Probs, Given::Probs) => divergence_sums_of_probs,
            _ => divergence_sums,
        };
        cx.for_each(Rows::new(out, 1), self.row_cost() * 2, |first, run, cx| {
            let [mut ps, mut qs] =
                [self, other].map(|it| it.weights().reader(packing, shape, first));
            let mut q_totals = other.gather(q_totals, shape, first);
            let mut sums = WeightedSums::new(cx, self, shape, first, run.data.len())?;
            for out in run.data.chunks_mut(packing.block()) {
                let (p, q) = (ps.take(out.len()), qs.take(out.len()));
                let groups = packing.groups(cx, out.len());
                let rests = sums.reduce(groups, &|groups, out| kernel(groups, &p, &q, out), out);
                finish_divergences(rests, q_totals.take(out.len()), out);
            }
            Ok(())
        })
    }
}

/// Σ w ln w, where ln w = x − peak, and the rest of Σ w.
fn entropy_sums_of_logits<T: Float>(
    groups: Groups,
    rows: &WeightBlock<T>,
    out: &mut Reductions<T>,
) {
    debug_assert_eq!(rows.given, Given::Logits);
    vectorized!(|simd| for group in groups.iter(simd) {
        let peak = group.get(rows.peaks);
        let mut largest = group.constant(0.0);
        let [others, sum] = group.sweep(
            [&rows.parameters],
            #[inline(always)]
            |_, [x]| {
                let ln_weight = x - peak;
                let weight = ln_weight.exp_nonpositive();
                [largest.raise_to(weight), times_ln(weight, ln_weight)]
            },
        );
        out.put_rest(group, largest, others);
        group.put(sum, &mut out.sums);
    });
}

/// Σ w ln w, where w = x / peak. For a subnormal w the term is rough, and too small to matter.
fn entropy_sums_of_probs<T: Float>(groups: Groups, rows: &WeightBlock<T>, out: &mut Reductions<T>) {
    debug_assert_eq!(rows.given, Given::Probs);
    vectorized!(|simd| for group in groups.iter(simd) {
        let peak = group.get(rows.peaks);
        let [sum] = group.sweep(
            [&rows.parameters],
            #[inline(always)]
            |_, [x]| {
                let weight = x / peak;
                [weight * weight.ln_normal()]
            },
        );
        group.put(sum, &mut out.sums);
    });
}

/// Turns Σ w ln w into H.
fn finish_entropies<T: Float>(rests: &[T], sums: &mut [T]) {
    lanewise!(sums, |sums, rests| rests.ln_1p() - sums / (rests + 1.0));
}

/// w ln(w/v) for a category with the parameters `p` and `q`, given its weight w.
#[inline(always)]
fn divergence_term<T: Float, S: Simd>(
    [p_given, q_given]: [Given; 2],
    [p, q]: [Pack<T, S>; 2],
    [p_peak, q_peak]: [Pack<T, S>; 2],
    weight: Pack<T, S>,
) -> Pack<T, S> {
    // However small its weight, a category that q rules out costs everything.
    let ruled_out = p_given.possible(p) & q.eq(q_given.impossible());
    let ln_ratio = p_given.ln_weight(p, p_peak) - q_given.ln_weight(q, q_peak);
    ruled_out.select(f64::INFINITY, times_ln(weight, ln_ratio))
}

/// Σ w ln(w/v), and the rest of Σ w, however the two are given.
#[inline(always)]
fn sweep_divergences<T: Float, S: Simd>(
    simd: S,
    given: [Given; 2],
    groups: Groups,
    [p, q]: [&WeightBlock<T>; 2],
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
                [largest.raise_to(weight), divergence_term(given, [p, q], peaks, weight)]
            },
        );
        out.put_rest(group, largest, others);
        group.put(sum, &mut out.sums);
    }
}

fn divergence_sums<T: Float>(
    groups: Groups,
    p: &WeightBlock<T>,
    q: &WeightBlock<T>,
    out: &mut Reductions<T>,
) {
    vectorized!(|simd| sweep_divergences(simd, [p.given, q.given], groups, [p, q], out));
}

/// The same loop, compiled without the logarithms that probabilities need.
fn divergence_sums_of_logits<T: Float>(
    groups: Groups,
    p: &WeightBlock<T>,
    q: &WeightBlock<T>,
    out: &mut Reductions<T>,
) {
    vectorized!(|simd| sweep_divergences(simd, [Given::Logits; 2], groups, [p, q], out));
}

/// Σ w ln(w/v) with one logarithm a category, that of w/v = p · (q's peak / p's peak) / q, wherever
/// that ratio is in range.
fn divergence_sums_of_probs<T: Float>(
    groups: Groups,
    p: &WeightBlock<T>,
    q: &WeightBlock<T>,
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
                [in_range.select(term, divergence_term([Given::Probs; 2], [p, q], peaks, weight))]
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

/// One thread's room for sums Σ w·f over consecutive rows, and for the rests that normalise them.
struct WeightedSums<'a, T> {
    reductions: Reductions<T>,
    /// Those of probabilities. A kernel over logits finds its own, since it has their weights.
    known_rests: Option<Gather<'a, T>>,
    found_rests: Vec<T>,
}

impl<'a, T: Float> WeightedSums<'a, T> {
    fn new(
        cx: &Context,
        batch: &'a CategoricalBatch<T>,
        shape: &[usize],
        first: usize,
        rows: usize,
    ) -> Result<Self> {
        let known_rests = match batch.given {
            Given::Probs => Some(batch.gather(batch.rests(cx)?, shape, first)),
            Given::Logits => None,
        };
        Ok(Self {
            reductions: Reductions::new(batch.packing, rows),
            known_rests,
            found_rests: Vec::new(),
        })
    }

    /// Writes the sums that `kernel` makes of the next block, and returns its rests.
    fn reduce(
        &mut self,
        groups: Groups,
        kernel: &(dyn Fn(Groups, &mut Reductions<T>) + Sync),
        sums: &mut [T],
    ) -> &[T] {
        self.reductions.reduce(groups, kernel);
        self.reductions.sums.add_up(sums);
        if let Some(known) = &mut self.known_rests {
            return known.take(sums.len());
        }
        self.found_rests.resize(sums.len(), T::ZERO);
        self.reductions.rests(&mut self.found_rests);
        &self.found_rests
    }
}
