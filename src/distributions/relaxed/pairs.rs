//! The density of every value under every row, from a matrix product.
//!
//! With v = exp(−τ(y − min y)), which lies in (0, 1] as weights do, the scores are z = ln w + ln v.
//! So Σ z is one sum for the value and one for the row, and only S = Σ exp z = Σ w v needs both.

use super::RelaxedBatch;
use super::density::{LnGamma, Operands};
use crate::batch::{
    Arranger, BLOCK, Chunk, Context, Gather, Groups, Layout, Pairs, Partials, Rows, Shape,
    VectorBlock, Vectors, View, broadcast, count, redo_nans, zeroed,
};
use crate::distributions::categorical::weights::Given;
use crate::distributions::categorical::{CategoricalBatch, write_probs};
use crate::error::Result;
use crate::family::{Checks, Values};
use crate::math::{Float, Pack, lanewise, vectorized};

/// The most values and rows, which keeps their summaries within 16 MiB.
const MOST_VECTORS: usize = 1 << 19;

/// For each of some vectors, over its entries that are not masked: their number, and the sum and
/// the least of their logarithms.
struct Summaries<T> {
    counts: Vec<T>,
    sums: Vec<T>,
    least: Vec<T>,
}

impl<T: Float> RelaxedBatch<T> {
    /// The stored shape of the values with their temperatures, and how they pair with the rows.
    pub(super) fn find_pairs(&self, values: &Values<T>) -> Option<(Shape, Pairs)> {
        let rows = &self.categorical.batch.distinct;
        let own = broadcast(
            &values.events.layout.stored_shape(),
            "",
            &self.temperature.layout.stored_shape(),
        )
        .ok()?;
        let pairs = Pairs::find(&own, rows, values.shape, self.categorical.count)?;
        (count(&own) + count(rows) <= MOST_VECTORS).then_some((own, pairs))
    }

    /// The log-densities of values that have been checked, and whose stored shape is `own`.
    pub(super) fn score_pairs(
        &self,
        cx: &Context,
        pairs: &Pairs,
        own: &[usize],
        values: &Values<T>,
        out: &mut [T],
    ) -> Result<()> {
        let CategoricalBatch { parameter, batch, count: k, .. } = &self.categorical;
        let weights = self.categorical.weights();
        let rows = parameter.view().events(&[*k])?;
        let rows =
            self.summarize(cx, weights.given, &rows, Some(weights.peaks), &batch.distinct)?;
        let mut vectors = self.summarize(cx, self.values_given(), &values.events, None, own)?;
        let constants = self.separate_terms(cx, own, values.checks, &mut vectors)?;

        let dense = Layout::dense(own);
        let operands = Operands { values, weights, validate: false, logarithms: None };
        let factors = |chunk: Chunk<T>| self.write_factors(values, own, &vectors.least, chunk);
        pairs.multiply(
            cx,
            &factors,
            &|chunk| write_probs(&weights, None, chunk),
            out,
            &|first, out, cx| {
                let mut of_values = [&vectors.counts, &vectors.sums, &constants]
                    .map(|it| Gather::new(it, &dense, values.shape, first));
                let mut of_rows = [&rows.counts, &rows.sums]
                    .map(|it| Gather::new(it, weights.layout, values.shape, first));
                for out in out.chunks_mut(BLOCK) {
                    let of_values = of_values.each_mut().map(|it| it.take(out.len()));
                    let of_rows = of_rows.each_mut().map(|it| it.take(out.len()));
                    finish_densities(self.log_space(), weights.count, of_values, of_rows, out);
                }
                redo_nans(first, out, |first, out| self.score_run(cx, &operands, first, out))
            },
        )
    }

    /// A value is read as a row is: of probabilities with a peak of 1, or of logits with one of 0.
    fn values_given(&self) -> Given {
        if self.log_space() { Given::Logits } else { Given::Probs }
    }

    /// Of the `vectors` for each element of `shape`: rows with their `peaks`, or else values.
    fn summarize(
        &self,
        cx: &Context,
        given: Given,
        vectors: &View<T>,
        peaks: Option<&[T]>,
        shape: &[usize],
    ) -> Result<Summaries<T>> {
        let zeros = || zeroed(count(shape));
        let packing = self.categorical.packing;
        let mut all = Summaries { counts: zeros()?, sums: zeros()?, least: zeros()? };
        let items = (
            Rows::new(&mut all.counts, 1),
            (Rows::new(&mut all.sums, 1), Rows::new(&mut all.least, 1)),
        );
        cx.for_each(items, self.categorical.row_cost(), |first, (counts, (sums, least)), cx| {
            let length = counts.data.len();
            let mut vectors =
                Vectors::of(vectors, shape, first, Arranger::new(packing, given.impossible()));
            let mut partials = [(); 3].map(|()| Partials::new(packing, length));
            for start in (0..length).step_by(packing.block()) {
                let block = start..length.min(start + packing.block());
                let peaks = peaks.map(|peaks| &peaks[first + start..]);
                let groups = packing.groups(cx, block.len());
                sum_logarithms(groups, given, &vectors.take(block.len()), peaks, &mut partials);
                partials[0].add_up(&mut counts.data[block.clone()]);
                partials[1].add_up(&mut sums.data[block.clone()]);
                partials[2].maximize(&mut least.data[block]);
            }
            least.data.iter_mut().for_each(|depth| *depth = -*depth);
            Ok(())
        })?;
        Ok(all)
    }

    /// Turns each value's Σ y into Σ ln v, and returns the terms that need no row:
    /// lnΓ(n) + (n − 1) ln τ, less Σ y on the simplex. They are NaN if an entry may have been clamped.
    fn separate_terms(
        &self,
        cx: &Context,
        own: &[usize],
        checks: Checks,
        vectors: &mut Summaries<T>,
    ) -> Result<Vec<T>> {
        let Summaries { counts, sums, least } = vectors;
        let log_space = self.log_space();
        let lowest = self.ln_unclamped(checks);
        let mut constants = zeroed(counts.len())?;
        let mut temperatures = self.temperature.gather(own, 0);
        let mut ln_gamma = LnGamma::default();
        for start in cx.steps(counts.len(), BLOCK) {
            let block = start..counts.len().min(start + BLOCK);
            let (n, least, tau) =
                (&counts[block.clone()], &least[block.clone()], temperatures.take(block.len()));
            let (sum, out) = (&mut sums[block.clone()], &mut constants[block]);
            out.iter_mut().zip(n).for_each(|(out, &n)| *out = ln_gamma.of(n));
            lanewise!(out, |out, n, sum, least, tau| {
                let constant = out + (n - 1.0) * tau.ln();
                least.gt(lowest).select(if log_space { constant } else { constant - sum }, f64::NAN)
            });
            lanewise!(sum, |sum, n, least, tau| n.mul_add(least, -sum) * tau);
        }
        Ok(constants)
    }

    /// v = exp(−τ(y − min y)), or 0 for an absent category.
    fn write_factors(&self, values: &Values<T>, own: &[usize], least: &[T], mut chunk: Chunk<T>) {
        let given = self.values_given();
        let [mut starts, mut temperatures] = [&values.events.layout, &self.temperature.layout]
            .map(|it| it.index(own, chunk.vectors.start));
        let all_temperatures = self.temperature.data();
        vectorized!(|simd| for vector in chunk.vectors.clone() {
            let (least, tau) = (
                Pack::splat(simd, least[vector]),
                Pack::splat(simd, all_temperatures[temperatures.step()]),
            );
            chunk.write(
                simd,
                vector,
                &values.events.data[starts.step()..],
                given.impossible(),
                #[inline(always)]
                |value| {
                    let present = value.ne(given.impossible());
                    let y = if given == Given::Logits {
                        value
                    } else {
                        present.select(value, 1.0).ln()
                    };
                    (present.select_or_zero(((least - y) * tau).exp_nonpositive()), present)
                },
            );
        });
    }
}

/// n, Σ y and max(−y), where y is the logarithm of a weight, or without `peaks` of a value.
fn sum_logarithms<T: Float>(
    groups: Groups,
    given: Given,
    vectors: &VectorBlock<T>,
    peaks: Option<&[T]>,
    [counts, sums, depths]: &mut [Partials<T>; 3],
) {
    vectorized!(|simd| for group in groups.iter(simd) {
        let peak = match peaks {
            Some(peaks) => group.get(peaks),
            None => group.constant(if given == Given::Logits { 0.0 } else { 1.0 }),
        };
        let mut depth = group.constant(f64::NEG_INFINITY);
        let [n, sum] = group.sweep(
            [vectors],
            #[inline(always)]
            |_, [x]| {
                let unmasked = x.ne(given.impossible());
                let y = unmasked.select_or_zero(given.ln_weight(x, peak));
                depth = depth.max(unmasked.select(-y, f64::NEG_INFINITY));
                [unmasked.select_or_zero(x.constant(1.0)), y]
            },
        );
        group.put(n, counts);
        group.put(sum, sums);
        group.put(depth, depths);
    });
}

/// Turns S into the log-density, constant + Σ ln v + Σ ln w − n ln S. It is NaN, to be worked out
/// again by itself, where S is too small to have all its digits or the terms cancel.
fn finish_densities<T: Float>(
    log_space: bool,
    k: usize,
    [n, ln_v, constant]: [&[T]; 3],
    [row_n, ln_w]: [&[T]; 2],
    s: &mut [T],
) {
    lanewise!(s, |s, n, ln_v, constant, row_n, ln_w| {
        let normalizer = n * s.ln_normal();
        let scores = ln_v + ln_w - normalizer;
        let accurate = s.gt(T::TINY / (T::EPSILON * T::EPSILON))
            & scores.ge(-T::HUGE)
            & normalizer.ge(scores.mul_add(8.0, -8.0));
        // A value off the row's face has no density, but on the simplex a 0 may have to be refused.
        let off_the_face = s.lt(0.0) | n.ne(row_n);
        let refusable =
            constant.is_nan() | ln_v.is_nan() | n.lt(if log_space { 0.0 } else { k as f64 });
        off_the_face.select(
            refusable.select(f64::NAN, f64::NEG_INFINITY),
            accurate.select(constant + scores, f64::NAN),
        )
    });
}
