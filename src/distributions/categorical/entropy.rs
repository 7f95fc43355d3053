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
        let kernel =
            if self.given == Given::Logits { sum_terms::<T, true> } else { sum_terms::<T, false> };
        cx.for_each(Rows::new(out, 1), self.row_cost(), |first, run, cx| {
            let mut reader = self.weights().reader(packing, shape, first);
            let mut sums = WeightedSums::new(cx, self, shape, first, run.data.len())?;
            for out in run.data.chunks_mut(packing.block()) {
                let (rows, groups) = (reader.take(out.len()), packing.groups(cx, out.len()));
                kernel(groups, &rows, &mut sums.reductions);
                let rests = sums.add_up(out);
                lanewise!(out, |out, rests| rests.ln_1p() - out / (rests + 1.0));
            }
            Ok(())
        })
    }
}

/// Sets aside, lane by lane, Σ w ln w, and for `LOGITS` the parts of the *rest*, Σ w − 1.
///
/// Each lane holds back its largest [weight](super::weights) and sums the others. So the peak's 1 is
/// never added and taken away again, and a tiny entropy keeps its digits.
fn sum_terms<T: Float, const LOGITS: bool>(
    groups: Groups,
    rows: &ParameterBlock<T>,
    out: &mut Reductions<T>,
) {
    vectorized!(|simd| for group in groups.iter(simd) {
        let peak = group.get(rows.peaks);
        let mut largest = group.constant(0.0);
        let [others, sum] = group.sweep(
            [&rows.parameters],
            #[inline(always)]
            |_, [x]| {
                if LOGITS {
                    let weight = (x - peak).exp_nonpositive();
                    return [
                        largest.keep_larger_return_smaller(weight),
                        times_ln(weight, x - peak),
                    ];
                }
                // `ln_normal` is finite at 0, and rough only where w makes the term negligible.
                let weight = x / peak;
                [x.constant(0.0), weight * weight.ln_normal()]
            },
        );
        out.put_largest_and_others(group, largest, others);
        group.put(sum, &mut out.sums);
    });
}

/// One thread's room for sums Σ w·f over consecutive rows, and for the rests that normalise them.
pub(super) struct WeightedSums<'a, T> {
    pub reductions: Reductions<T>,
    /// Probabilities have had their rests from the start. A kernel over logits finds its own.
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

    /// Writes the sums that a kernel has left in the `reductions`, and returns the block's rests.
    pub fn add_up(&mut self, sums: &mut [T]) -> &[T] {
        self.reductions.sums.add_up(sums);
        if let Some(known) = &mut self.known_rests {
            return known.take(sums.len());
        }
        self.found_rests.resize(sums.len(), T::ZERO);
        self.reductions.rests(&mut self.found_rests);
        &self.found_rests
    }
}
