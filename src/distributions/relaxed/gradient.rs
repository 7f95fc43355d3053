//! The gradients of the relaxed log-density.
//!
//! All follow from its derivative by the score zⱼ = ln wⱼ − τyⱼ, which is cⱼ = 1 − n · softmax(z)ⱼ.
//! They are 0 at a value of density 0, and by an impossible category.

use super::RelaxedBatch;
use super::density::{ScoreReader, ScoredBlock};
use crate::batch::{ByArgument, Context, Partials, Workspace, take_derivatives, write_gradients};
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
        let (k, packing) = (self.categorical.count, self.categorical.packing);
        let by_value =
            by_value.map(|out| ByArgument { out, shape: values.events.shape(), width: k });
        let [by_temperature, by_weights] = self.by_parameters(by_parameters);
        let (wanted, cost) =
            ([by_value, by_temperature, by_weights], self.categorical.row_cost() * 4);
        let validate = values.verify_if_broadcast(cx, self.support, k)?;
        write_gradients(cx, values.shape, cost, 1, wanted, &|results, mut outs, cx| {
            let mut reader =
                ScoreReader::new(self, values, validate, results.start, results.len())?;
            let mut partials = Partials::new(packing, results.len());
            let mut spare = Workspace::default();
            for first in results.clone().step_by(packing.block()) {
                let count = packing.block().min(results.end - first);
                let block = reader.next_block(cx, count)?;
                let [by_value, by_temperature, by_weights] =
                    take_derivatives(&mut outs, [k, 1, k], count);
                if let Some(out) = by_value {
                    packing.write(out, &mut spare, |out| {
                        write_by_value(&block, self.log_space(), out)
                    });
                }
                if let Some(out) = by_temperature {
                    write_by_temperature(&block, &mut partials, out);
                }
                if let Some(out) = by_weights {
                    packing.write(out, &mut spare, |out| write_by_weights(&block, out));
                }
            }
            Ok(())
        })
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

/// (n − 1) / τ − Σ c y.
fn write_by_temperature<T: Float>(block: &ScoredBlock<T>, sums: &mut Partials<T>, out: &mut [T]) {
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
    sums.add_up(out);
    let ScoredBlock { counts: n, temperatures: tau, .. } = *block;
    lanewise!(out, |out, n, tau| (!n.is_nan()).select_or_zero((n - 1.0) / tau - out));
}
