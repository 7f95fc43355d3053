//! The gradients of the relaxed log-density.
//!
//! All follow from its derivative by the score zⱼ = ln wⱼ − τyⱼ, which is cⱼ = 1 − n · softmax(z)ⱼ.
//! They are 0 at a value of density 0, and by an impossible category.

use std::ops::Range;

use super::RelaxedBatch;
use super::density::{Operands, ScoreReader, ScoredBlock};
use crate::batch::{ByArgument, Context, Partials, Workspace, write_gradients};
use crate::error::Result;
use crate::family::Values;
use crate::math::{Float, lanewise, vectorized};

impl<T: Float> RelaxedBatch<T> {
    pub(super) fn log_density_gradients(
        &self,
        cx: &Context,
        values: &Values<T>,
        by_value: Option<&mut [T]>,
        by_parameters: &mut [Option<&mut [T]>],
    ) -> Result<()> {
        let (shape, width) = (values.events.shape(), self.categorical.count);
        let by_value = by_value.map(|out| ByArgument { out, shape, width });
        let [by_temperature, by_weights] = self.by_parameters(by_parameters);
        let operands = self.operands(cx, values)?;
        write_gradients(
            cx,
            values.shape,
            self.categorical.row_cost() * 4,
            1,
            [by_value, by_temperature, by_weights],
            &|results, outs, cx| self.write_derivatives(cx, &operands, results, outs),
        )
    }

    /// Writes those derivatives of some `results` that are wanted, from one reading of the values.
    fn write_derivatives(
        &self,
        cx: &Context,
        operands: &Operands<T>,
        results: Range<usize>,
        [mut by_value, mut by_temperature, mut by_weights]: [Option<&mut [T]>; 3],
    ) -> Result<()> {
        let (k, packing, weights) =
            (self.categorical.count, self.categorical.packing, self.categorical.weights());
        let (first, length) = (results.start, results.len());
        let mut reader = ScoreReader::new(self, operands, first, length)?;
        // A derivative by probabilities needs them, even if the scores come from their logarithms.
        let mut probs = (operands.weights.given != weights.given)
            .then(|| weights.reader(packing, operands.values.shape, first));
        let mut partials = Partials::new(packing, length);
        let mut spare = Workspace::default();
        for done in (0..length).step_by(packing.block()) {
            let count = packing.block().min(length - done);
            let block = reader.next_block(cx, count)?;
            if let Some(out) = &mut by_value {
                let out = &mut out[done * k..][..count * k];
                packing.write(out, &mut spare, |out| write_by_value(&block, self.log_space(), out));
            }
            if let Some(out) = &mut by_temperature {
                let out = &mut out[done..][..count];
                sum_slopes_times_logarithms(&block, &mut partials);
                partials.add_up(out);
                finish_by_temperature(&block, out);
            }
            if let Some(out) = &mut by_weights {
                let out = &mut out[done * k..][..count * k];
                let block = ScoredBlock {
                    rows: probs.as_mut().map_or(block.rows, |it| it.take(count)),
                    ..block
                };
                packing.write(out, &mut spare, |out| write_by_weights(&block, out));
            }
        }
        Ok(())
    }
}

/// −τc in log space, and (−τc − 1) / value on the simplex.
fn write_by_value<T: Float>(block: &ScoredBlock<T>, log_space: bool, out: &mut [T]) {
    vectorized!(|simd| for group in block.groups.iter(simd) {
        let (given, n, tau) =
            (block.rows.given, group.get(block.counts), group.get(block.temperatures));
        let factor = -n / (group.get(block.rests) + 1.0);
        group.sweep(
            [&block.values, &block.rows.parameters],
            #[inline(always)]
            |at, [value, x]| {
                let c = group.load(block.exponentials, at).mul_add(factor, 1.0);
                let gradient = if log_space { c * -tau } else { c.mul_add(-tau, -1.0) / value };
                group.write((!n.is_nan() & given.possible(x)).select_or_zero(gradient), out, at)
            },
        );
    });
}

/// c, as a derivative by the probabilities or logits.
fn write_by_weights<T: Float>(block: &ScoredBlock<T>, out: &mut [T]) {
    vectorized!(|simd| for group in block.groups.iter(simd) {
        let (given, n) = (block.rows.given, group.get(block.counts));
        let factor = -n / (group.get(block.rests) + 1.0);
        group.sweep(
            [&block.rows.parameters],
            #[inline(always)]
            |at, [x]| {
                let c = group.load(block.exponentials, at).mul_add(factor, 1.0);
                group.write((!n.is_nan()).select_or_zero(given.by_parameter(c, x)), out, at)
            },
        );
    });
}

/// Σ c y.
fn sum_slopes_times_logarithms<T: Float>(block: &ScoredBlock<T>, sums: &mut Partials<T>) {
    vectorized!(|simd| for group in block.groups.iter(simd) {
        let factor = -group.get(block.counts) / (group.get(block.rests) + 1.0);
        let [sum] = group.sweep(
            [],
            #[inline(always)]
            |at, []| {
                let c = group.load(block.exponentials, at).mul_add(factor, 1.0);
                [c * group.load(block.logarithms, at)]
            },
        );
        group.put(sum, sums);
    });
}

/// Turns Σ c y into the derivative by the temperature, (n − 1) / τ − Σ c y.
fn finish_by_temperature<T: Float>(block: &ScoredBlock<T>, sums: &mut [T]) {
    let ScoredBlock { counts: n, temperatures: tau, .. } = *block;
    lanewise!(sums, |sums, n, tau| (!n.is_nan()).select_or_zero((n - 1.0) / tau - sums));
}
