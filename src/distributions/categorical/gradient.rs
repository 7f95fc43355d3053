//! Gradients of summed log-probabilities.
//!
//! The values of a row matter only through their *counts* c: the sum of the vectors, or how often
//! each label occurs. The summed log-probability is Σ cⱼ ln pⱼ, and its gradient by the logits is
//! cⱼ − pⱼ Σc. An impossible category counts for nothing.

use super::CategoricalBatch;
use super::statistics::PerCategory;
use super::totals::Totals;
use super::weights::{Given, ParameterBlock};
use crate::batch::{
    Arranger, Context, Cost, Groups, Partials, Rows, VectorBlock, Vectors, View, Workspace,
    copy_vectors, count,
};
use crate::error::Result;
use crate::family::Values;
use crate::math::{Float, vectorized};

impl<T: Float> CategoricalBatch<T> {
    /// By the values: the sum of ln p over the rows that score each, with 0 in place of −∞.
    pub(super) fn gradient_by_vectors(
        &self,
        cx: &Context,
        values: &Values<T>,
        out: &mut [T],
    ) -> Result<()> {
        let k = self.count;
        self.ln_totals(cx)?;
        let totals = Totals::new(&self.layout, values.shape, values.events.shape());
        totals.of_rows(cx, k, self.row_cost(), out, &|terms, out, cx| {
            self.write_rows(cx, PerCategory::FiniteLnProbs, &totals.terms, terms.start, out)
        })
    }

    /// By the parameters, at points of the simplex.
    pub(super) fn gradient_at_vectors(
        &self,
        cx: &Context,
        values: &Values<T>,
        out: &mut [T],
    ) -> Result<()> {
        let (k, events) = (self.count, &values.events);
        if count(values.shape) == count(&self.batch.shape) {
            return self.gradient_at_counts(cx, Some(events), values.shape, out);
        }
        let totals = Totals::new(&events.layout, values.shape, &self.batch.shape);
        totals.of_rows(cx, k, Cost::stream::<T>(4 * k), out, &|terms, out, _| {
            copy_vectors(events.data, &mut events.layout.index(&totals.terms, terms.start), k, out);
            Ok(())
        })?;
        self.gradient_at_counts(cx, None, &self.batch.shape, out)
    }

    /// By the parameters. Each row's counts are one of the `vectors`, or else they are in `out`.
    pub(super) fn gradient_at_counts(
        &self,
        cx: &Context,
        vectors: Option<&View<T>>,
        shape: &[usize],
        out: &mut [T],
    ) -> Result<()> {
        let (k, packing) = (self.count, self.packing);
        let rests = self.rests(cx)?;
        cx.for_each(Rows::new(out, k), self.row_cost() * 2, |first, run, cx| {
            let length = run.data.len() / k;
            let mut reader = self.weights().reader(packing, shape, first);
            let mut rests = self.gather(rests, shape, first);
            let mut vectors =
                vectors.map(|it| Vectors::of(it, shape, first, Arranger::new(packing, 0.0)));
            let mut in_place = Arranger::new(packing, 0.0);
            let mut kept = packing.workspace(length)?;
            let mut partials = [(); 2].map(|()| Partials::new(packing, length));
            let mut sums = [(); 2].map(|()| vec![T::ZERO; length.min(packing.block())]);
            let mut spare = Workspace::default();
            for out in run.data.chunks_mut(packing.block() * k) {
                let count = out.len() / k;
                let (rows, rests) = (reader.take(count), rests.take(count));
                let groups = packing.groups(cx, count);
                let counts = match &mut vectors {
                    Some(vectors) => vectors.take(count),
                    None => in_place.dense(out, count),
                };
                sum_counts(groups, &rows, &counts, &mut kept, &mut partials);
                partials.iter().zip(&mut sums).for_each(|(partials, sums)| partials.add_up(sums));
                packing.write(out, &mut spare, |out| {
                    write_by_parameters(groups, &rows, rests, &kept, &sums, out)
                });
            }
            Ok(())
        })
    }
}

/// Keeps the counts of the possible categories, and adds up those at the peak and those below it.
fn sum_counts<T: Float>(
    groups: Groups,
    rows: &ParameterBlock<T>,
    counts: &VectorBlock<T>,
    kept: &mut [T],
    [at_peak, below]: &mut [Partials<T>; 2],
) {
    vectorized!(|simd| for group in groups.iter(simd) {
        let (given, peak) = (rows.given, group.get(rows.peaks));
        let sums = group.sweep(
            [&rows.parameters, counts],
            #[inline(always)]
            |at, [x, c]| {
                let c = given.possible(x).select_or_zero(c);
                group.store(c, kept, at);
                [x.eq(peak).select_or_zero(c), x.ne(peak).select_or_zero(c)]
            },
        );
        group.put(sums[0], at_peak);
        group.put(sums[1], below);
    });
}

/// cⱼ − pⱼ Σc by a logit, and cⱼ/xⱼ − Σc / Σx by a probability.
///
/// Where one category dominates, its own terms would cancel in those. So at the peak the derivative
/// by the logit is (cⱼ · rest − the other counts) / (1 + rest).
fn write_by_parameters<T: Float>(
    groups: Groups,
    rows: &ParameterBlock<T>,
    rests: &[T],
    counts: &[T],
    [at_peak, below]: &[Vec<T>; 2],
    out: &mut [T],
) {
    vectorized!(|simd| for group in groups.iter(simd) {
        let (given, peak, rest) = (rows.given, group.get(rows.peaks), group.get(rests));
        let (at_peak, below) = (group.get(at_peak), group.get(below));
        let total = at_peak + below;
        let p_max = 1.0 / (rest + 1.0);
        let total_over_sum = total * p_max / peak;
        group.sweep(
            [&rows.parameters],
            #[inline(always)]
            |at, [x]| {
                let c = group.load(counts, at);
                let by_peak = (c * rest - (at_peak - c + below)) * p_max;
                // By a probability this form also holds where p is 0, but both its terms can overflow.
                let mut gradient = x.constant(f64::NAN);
                if given == Given::Probs {
                    gradient = given.by_parameter(x.eq(peak).select(by_peak, c), x)
                        - x.ne(peak).select_or_zero(total_over_sum);
                }
                if gradient.is_nan().any() {
                    let below_peak = (given.weight(x, peak) * p_max).mul_add(-total, c);
                    let by_ln_weight = x.eq(peak).select(by_peak, below_peak);
                    gradient =
                        gradient.is_nan().select(given.by_parameter(by_ln_weight, x), gradient);
                }
                group.write(gradient, out, at)
            },
        );
    });
}
