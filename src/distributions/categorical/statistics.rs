//! Probabilities, moments and modes.

use super::CategoricalBatch;
use super::weights::ParameterBlock;
use crate::batch::{Context, Cost, Groups, Packing, Rows, Workspace};
use crate::error::Result;
use crate::math::{Float, Pack, Simd, hypot, vectorized};

/// A number for each category.
#[derive(Clone, Copy, PartialEq)]
pub enum PerCategory {
    Weights,
    LnWeights,
    /// p = w / (1 + rest).
    Probs,
    /// ln p = ln w − ln Σw.
    LnProbs,
    /// ln p, or 0 for an impossible category.
    FiniteLnProbs,
    /// Of a one-hot vector: p (1 − p), where 1 − p = (1 − w + rest) / (1 + rest) does not cancel.
    Variance,
    /// Its root, with √w = exp(½ ln w) where w underflows.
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
        let (k, totals) = (self.count, self.totals_for(cx, quantity)?);
        cx.for_each(Rows::new(out, k), self.row_cost(), |first, run, cx| {
            self.write_rows(cx, quantity, &self.batch.distinct, first, run.data)?;
            if quantity == PerCategory::Stddev {
                self.mend_stddevs_of_modes(cx, first, totals, run.data);
            }
            Ok(())
        })
    }

    /// Writes a quantity for each category of the rows of `shape`, from row `first` on.
    pub(super) fn write_rows(
        &self,
        cx: &Context,
        quantity: PerCategory,
        shape: &[usize],
        first: usize,
        out: &mut [T],
    ) -> Result<()> {
        let (k, packing) = (self.count, Packing::for_writing::<T>(self.count));
        let mut reader = self.weights().reader(packing, shape, first);
        let mut totals = self.gather(self.totals_for(cx, quantity)?, shape, first);
        let mut spare = Workspace::default();
        for out in out.chunks_mut(packing.block() * k) {
            let count = out.len() / k;
            let (groups, rows, totals) =
                (packing.groups(cx, count), reader.take(count), totals.take(count));
            packing.write(out, &mut spare, |out| write_block(quantity, groups, &rows, totals, out));
        }
        Ok(())
    }

    /// What normalises a quantity in each stored row: its peak, its ln Σw, or its rest.
    fn totals_for(&self, cx: &Context, quantity: PerCategory) -> Result<&[T]> {
        match quantity {
            PerCategory::Weights | PerCategory::LnWeights => Ok(&self.peaks),
            PerCategory::LnProbs | PerCategory::FiniteLnProbs => self.ln_totals(cx),
            _ => self.rests(cx),
        }
    }

    /// Where a rest has underflowed, the mode's variance is the sum of the other categories'.
    fn mend_stddevs_of_modes(&self, cx: &Context, first: usize, rests: &[T], stddevs: &mut [T]) {
        for (row, stddevs) in (first..).zip(stddevs.chunks_exact_mut(self.count)) {
            if rests[row].wide() < T::TINY / T::EPSILON {
                let mode = vectorized!(|simd| self.mode(simd, cx, row));
                let others = cx.steps(self.count, 1).filter(|&j| j != mode);
                stddevs[mode] = T::of(others.fold(0.0, |norm, j| hypot(norm, stddevs[j].wide())));
            }
        }
    }

    /// Has `write(label, out)` turn the mode of each stored row into `width` numbers.
    pub(super) fn write_modes<O: Send>(
        &self,
        cx: &Context,
        out: &mut [O],
        width: usize,
        write: impl Fn(usize, &mut [O]) + Sync,
    ) -> Result<()> {
        let cost = Cost::scalar(5) + Cost::stream::<T>(self.count + width);
        cx.for_each(Rows::new(out, width), cost, |first, run, cx| {
            vectorized!(|simd| for (row, out) in (first..).zip(run.data.chunks_exact_mut(width)) {
                write(self.mode(simd, cx, row), out);
            });
            Ok(())
        })
    }

    /// The first category of a stored `row` whose parameter is the peak.
    #[inline(always)]
    fn mode<S: Simd>(&self, simd: S, cx: &Context, row: usize) -> usize {
        let (k, peak) = (self.count, Pack::splat(simd, self.peaks[row]));
        let parameters = &self.parameter.data()[row * k..];
        for at in cx.steps(k, T::LANES) {
            let found = Pack::load(simd, &parameters[at..]).eq(peak).bits();
            if found != 0 {
                return (k - 1).min(at + found.trailing_zeros() as usize);
            }
        }
        0
    }
}

fn write_block<T: Float>(
    quantity: PerCategory,
    groups: Groups,
    rows: &ParameterBlock<T>,
    totals: &[T],
    out: &mut [T],
) {
    // Each quantity is compiled into a loop of its own.
    macro_rules! each {
        (|$x:ident, $peak:ident, $total:pat_param| $entry:expr) => {
            vectorized!(|simd| for group in groups.iter(simd) {
                let ($peak, $total) = (group.get(rows.peaks), group.get(totals));
                group.sweep(
                    [&rows.parameters],
                    #[inline(always)]
                    |at, [$x]| group.write($entry, out, at),
                );
            })
        };
    }
    let given = rows.given;
    match quantity {
        PerCategory::Weights => each!(|x, peak, _| given.weight(x, peak)),
        PerCategory::LnWeights => each!(|x, peak, _| given.ln_weight(x, peak)),
        PerCategory::Probs => each!(|x, peak, rest| given.weight(x, peak) * (1.0 / (rest + 1.0))),
        PerCategory::LnProbs => each!(|x, peak, ln_total| given.ln_weight(x, peak) - ln_total),
        PerCategory::FiniteLnProbs => each!(|x, peak, ln_total| {
            given.possible(x).select_or_zero(given.ln_weight(x, peak) - ln_total)
        }),
        PerCategory::Variance => each!(|x, peak, rest| {
            let (weight, p_max) = (given.weight(x, peak), 1.0 / (rest + 1.0));
            weight * p_max * ((1.0 - weight + rest) * p_max)
        }),
        PerCategory::Stddev => each!(|x, peak, rest| {
            let weight = given.weight(x, peak);
            let (mut root, underflowed) = (weight.sqrt(), weight.lt(T::TINY));
            if underflowed.any() {
                root = underflowed.select((given.ln_weight(x, peak) * 0.5).exp_nonpositive(), root);
            }
            root * (1.0 / (rest + 1.0)) * (1.0 - weight + rest).sqrt()
        }),
    }
}
