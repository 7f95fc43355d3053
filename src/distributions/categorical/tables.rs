//! What a batch works out when it is first needed, or first pays, and then keeps.
//!
//! Tables follow the stored rows. No result depends on whether there is one.

use super::CategoricalBatch;
use super::statistics::PerCategory;
use super::weights::{Given, ParameterBlock, Weights};
use crate::batch::{Cache, Context, Cost, Demand, Groups, Reductions, Rows, zeroed};
use crate::error::Result;
use crate::math::{Float, lanewise, vectorized};

#[derive(Debug, Default)]
pub struct Tables<T> {
    rests: Cache<Vec<T>>,
    ln_totals: Cache<Vec<T>>,
    /// How many logarithms have been asked for.
    logarithms: Demand,
    /// The logarithms of the weights, and their peaks, which are 0.
    ln_weights: Cache<[Vec<T>; 2]>,
    /// How many labels have been drawn.
    pub labels: Demand,
    pub cumulative: Cache<Vec<f64>>,
    /// A lookup table for each stored row: the labels of u = 0, 1/cells, …, 1.
    pub lookup: Cache<Vec<u32>>,
}

impl<T: Float> Tables<T> {
    pub fn new(rests: Option<Vec<T>>) -> Self {
        Self { rests: rests.map(Cache::from).unwrap_or_default(), ..Self::default() }
    }
}

impl<T: Float> CategoricalBatch<T> {
    /// The rest of each row. Probabilities have had theirs from the start.
    pub(super) fn rests(&self, cx: &Context) -> Result<&[T]> {
        let make = || {
            let packing = self.packing;
            let mut rests = zeroed(self.peaks.len())?;
            cx.for_each(Rows::new(&mut rests, 1), self.row_cost(), |first, run, cx| {
                let mut reader = self.weights().reader(packing, &self.batch.distinct, first);
                let mut reductions = Reductions::new(packing, run.data.len());
                for out in run.data.chunks_mut(packing.block()) {
                    let rows = reader.take(out.len());
                    sum_weights_of_logits(packing.groups(cx, out.len()), &rows, &mut reductions);
                    reductions.rests(out);
                }
                Ok(())
            })?;
            Ok(rests)
        };
        Ok(self.tables.rests.get_or_make(make)?)
    }

    /// ln Σ w = ln(1 + rest) of each row.
    pub(super) fn ln_totals(&self, cx: &Context) -> Result<&[T]> {
        let make = || {
            let rests = self.rests(cx)?;
            let mut totals = zeroed(rests.len())?;
            cx.for_each(Rows::new(&mut totals, 1), Cost::elementary::<T>(1), |first, run, _| {
                let (rests, out) = (&rests[first..], run.data);
                lanewise!(out, |rests| rests.ln_1p());
                Ok(())
            })?;
            Ok(totals)
        };
        Ok(self.tables.ln_totals.get_or_make(make)?)
    }

    /// The rows in the form that is quickest for a call that `uses` so many logarithms of weights.
    /// Probabilities become logits once this call and the earlier ones use more than a table has.
    pub fn ln_weights(&self, cx: &Context, uses: usize) -> Result<Weights<'_, T>> {
        let table = &self.tables.ln_weights;
        let pays =
            || self.tables.logarithms.add(uses).saturating_add(uses) > self.parameter.data().len();
        if self.given == Given::Logits || table.get().is_none() && !pays() {
            return Ok(self.weights());
        }
        let make = || {
            let mut logarithms = zeroed(self.parameter.data().len())?;
            self.tabulate(cx, PerCategory::LnWeights, &mut logarithms)?;
            Ok([logarithms, zeroed(self.peaks.len())?])
        };
        let [parameters, peaks] = table.get_or_make(make)?;
        Ok(Weights { given: Given::Logits, parameters, peaks, ..self.weights() })
    }
}

/// The rest of Σ exp(xⱼ − peak).
fn sum_weights_of_logits<T: Float>(
    groups: Groups,
    rows: &ParameterBlock<T>,
    out: &mut Reductions<T>,
) {
    debug_assert_eq!(rows.given, Given::Logits);
    vectorized!(|simd| for group in groups.iter(simd) {
        let peak = group.get(rows.peaks);
        let mut largest = group.constant(0.0);
        let [others] = group.sweep(
            [&rows.parameters],
            #[inline(always)]
            |_, [x]| [largest.keep_larger_return_smaller((x - peak).exp_nonpositive())],
        );
        out.put_largest_and_others(group, largest, others);
    });
}
