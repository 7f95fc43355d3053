//! The entropy of a row, in one sweep.

use super::CategoricalBatch;
use super::weights::{Given, ParameterBlock, times_ln};
use crate::batch::{Context, Gather, Groups, Reductions, Rows};
use crate::error::Result;
use crate::math::{Float, lanewise, vectorized};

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
}

/// Sets aside, lane by lane, Σ w ln w and the parts of the *rest*, Σ w − 1, where ln w = x − peak.
///
/// Each lane holds back its largest [weight](super::weights) and sums the others. So the peak's 1 is
/// never added and taken away again, and a tiny entropy keeps its digits.
fn entropy_sums_of_logits<T: Float>(
    groups: Groups,
    rows: &ParameterBlock<T>,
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
                [largest.keep_larger_return_smaller(weight), times_ln(weight, ln_weight)]
            },
        );
        out.put_largest_and_others(group, largest, others);
        group.put(sum, &mut out.sums);
    });
}

/// Σ w ln w, where w = x / peak. For w = 0, `ln_normal` is finite, so the term is 0. For a subnormal
/// w it is rough, with an absolute error of a few times the smallest normal number.
fn entropy_sums_of_probs<T: Float>(
    groups: Groups,
    rows: &ParameterBlock<T>,
    out: &mut Reductions<T>,
) {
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

/// One thread's room for sums Σ w·f over consecutive rows, and for the rests that normalise them.
pub(super) struct WeightedSums<'a, T> {
    reductions: Reductions<T>,
    /// Those of probabilities. A kernel over logits finds its own, since it has their weights.
    known_rests: Option<Gather<'a, T>>,
    found_rests: Vec<T>,
}

impl<'a, T: Float> WeightedSums<'a, T> {
    pub fn new(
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
    pub fn reduce(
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
