//! Probabilities, moments and modes.

use super::CategoricalBatch;
use super::weights::ParameterBlock;
use crate::batch::{Context, Cost, Groups, Rows, Workspace};
use crate::error::Result;
use crate::math::{Float, Pack, Simd, hypot, vectorized};

/// A number for each category.
#[derive(Clone, Copy, PartialEq)]
pub enum PerCategory {
    Probs,
    LnProbs,
    LnWeights,
    /// Of a one-hot vector, as is the next.
    Variance,
    Stddev,
}

impl<T: Float> CategoricalBatch<T> {
    /// Writes a quantity for each category of each stored row.
    pub(super) fn tabulate(
        &self,
        cx: &Context,
        quantity: PerCategory,
        out: &mut [T],
    ) -> Result<()> {
        let (k, packing, shape) = (self.count, self.for_writing, &self.batch.distinct);
        let totals =
            if quantity == PerCategory::LnProbs { self.ln_totals(cx)? } else { self.rests(cx)? };
        cx.for_each(Rows::new(out, k), self.row_cost(), |first, run, cx| {
            let mut reader = self.weights().reader(packing, shape, first);
            let mut spare = Workspace::default();
            for (out, totals) in run
                .data
                .chunks_mut(packing.block() * k)
                .zip(totals[first..].chunks(packing.block()))
            {
                let rows = reader.take(out.len() / k);
                let groups = packing.groups(cx, out.len() / k);
                packing.write(out, &mut spare, |out| match quantity {
                    PerCategory::Probs => write_probs(groups, &rows, totals, out),
                    PerCategory::LnProbs => write_logarithms(groups, &rows, Some(totals), out),
                    PerCategory::LnWeights => write_logarithms(groups, &rows, None, out),
                    PerCategory::Variance => write_variances(groups, &rows, totals, out),
                    PerCategory::Stddev => write_stddevs(groups, &rows, totals, out),
                });
                if quantity == PerCategory::Stddev {
                    mend_stddevs_of_modes(cx, &rows, totals, out);
                }
            }
            Ok(())
        })
    }

    pub(super) fn one_hot_modes(&self, cx: &Context, out: &mut [T]) -> Result<()> {
        self.write_modes(cx, out, self.count, |label, out| out[label] = T::ONE)
    }

    /// Has `write(label, out)` turn the mode of each stored row into `width` numbers.
    pub(super) fn write_modes<O: Send>(
        &self,
        cx: &Context,
        out: &mut [O],
        width: usize,
        write: impl Fn(usize, &mut [O]) + Sync,
    ) -> Result<()> {
        let (k, parameters) = (self.count, self.parameter.data());
        let cost = Cost::scalar(5) + Cost::stream::<T>(k + width);
        cx.for_each(Rows::new(out, width), cost, |first, run, cx| {
            vectorized!(|simd| for (row, out) in (first..).zip(run.data.chunks_exact_mut(width)) {
                write(mode(simd, cx, &parameters[row * k..], k, self.peaks[row]), out);
            });
            Ok(())
        })
    }
}

/// w.
pub(super) fn write_weights<T: Float>(groups: Groups, rows: &ParameterBlock<T>, out: &mut [T]) {
    vectorized!(|simd| for group in groups.iter(simd) {
        let (given, peak) = (rows.given, group.get(rows.peaks));
        group.sweep(
            [&rows.parameters],
            #[inline(always)]
            |at, [x]| group.write(given.weight(x, peak), out, at),
        );
    });
}

/// p = w / (1 + rest).
fn write_probs<T: Float>(groups: Groups, rows: &ParameterBlock<T>, rests: &[T], out: &mut [T]) {
    vectorized!(|simd| for group in groups.iter(simd) {
        let (given, peak) = (rows.given, group.get(rows.peaks));
        let p_max = 1.0 / (group.get(rests) + 1.0);
        group.sweep(
            [&rows.parameters],
            #[inline(always)]
            |at, [x]| group.write(given.weight(x, peak) * p_max, out, at),
        );
    });
}

/// ln p = ln w − ln Σw, or just ln w without the `ln_totals`.
fn write_logarithms<T: Float>(
    groups: Groups,
    rows: &ParameterBlock<T>,
    ln_totals: Option<&[T]>,
    out: &mut [T],
) {
    vectorized!(|simd| for group in groups.iter(simd) {
        let (given, peak) = (rows.given, group.get(rows.peaks));
        let ln_total = match ln_totals {
            Some(ln_totals) => group.get(ln_totals),
            None => group.constant(0.0),
        };
        group.sweep(
            [&rows.parameters],
            #[inline(always)]
            |at, [x]| group.write(given.ln_weight(x, peak) - ln_total, out, at),
        );
    });
}

/// p (1 − p), where 1 − p = (1 − w + rest) / (1 + rest) does not cancel.
fn write_variances<T: Float>(groups: Groups, rows: &ParameterBlock<T>, rests: &[T], out: &mut [T]) {
    vectorized!(|simd| for group in groups.iter(simd) {
        let (given, peak, rest) = (rows.given, group.get(rows.peaks), group.get(rests));
        let p_max = 1.0 / (rest + 1.0);
        group.sweep(
            [&rows.parameters],
            #[inline(always)]
            |at, [x]| {
                let weight = given.weight(x, peak);
                group.write(weight * p_max * ((1.0 - weight + rest) * p_max), out, at)
            },
        );
    });
}

/// √w · √(1 − w + rest) / (1 + rest), with √w = exp(½ ln w) where w underflows.
fn write_stddevs<T: Float>(groups: Groups, rows: &ParameterBlock<T>, rests: &[T], out: &mut [T]) {
    vectorized!(|simd| for group in groups.iter(simd) {
        let (given, peak, rest) = (rows.given, group.get(rows.peaks), group.get(rests));
        let p_max = 1.0 / (rest + 1.0);
        group.sweep(
            [&rows.parameters],
            #[inline(always)]
            |at, [x]| {
                let weight = given.weight(x, peak);
                let underflowed = weight.lt(T::TINY);
                let mut root = weight.sqrt();
                if underflowed.any() {
                    root = underflowed
                        .select((given.ln_weight(x, peak) * 0.5).exp_nonpositive(), root);
                }
                group.write(root * p_max * (1.0 - weight + rest).sqrt(), out, at)
            },
        );
    });
}

/// Where a rest has underflowed, the mode's variance is the sum of the other categories'.
fn mend_stddevs_of_modes<T: Float>(
    cx: &Context,
    rows: &ParameterBlock<T>,
    rests: &[T],
    stddevs: &mut [T],
) {
    let k = stddevs.len() / rows.peaks.len();
    for (i, stddevs) in stddevs.chunks_exact_mut(k).enumerate() {
        if rests[i].wide() < T::TINY / T::EPSILON {
            let mode =
                vectorized!(|simd| mode(simd, cx, rows.parameters.vector(i), k, rows.peaks[i]));
            let others = cx.steps(k, 1).filter(|&j| j != mode);
            stddevs[mode] = T::of(others.fold(0.0, |length, j| hypot(length, stddevs[j].wide())));
        }
    }
}

/// The first of the `k` parameters that `data` starts with to equal their `peak`.
#[inline(always)]
fn mode<T: Float, S: Simd>(simd: S, cx: &Context, data: &[T], k: usize, peak: T) -> usize {
    for at in cx.steps(k, T::LANES) {
        let found = Pack::load(simd, &data[at..]).eq(Pack::splat(simd, peak)).bits();
        if found != 0 {
            return (k - 1).min(at + found.trailing_zeros() as usize);
        }
    }
    0
}
