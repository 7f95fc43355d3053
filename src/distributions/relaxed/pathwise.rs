//! The derivatives of relaxed draws, with their Gumbel variates held fixed.
//!
//! A draw is all that they need. Let h be its cotangent g, pulled back through the softmax:
//!
//! ```text
//! hⱼ = yⱼ (gⱼ − Σ g y)   for a draw y,          hⱼ = gⱼ − yⱼ Σ g   for a draw ln y
//! ```
//!
//! Then the gradient is hⱼ / τ by ln wⱼ, and −Σ hⱼ ln yⱼ / τ by the temperature.

use super::RelaxedBatch;
use crate::batch::{
    Arranger, Context, Groups, Partials, VectorBlock, Vectors, View, Workspace, take_derivatives,
    write_gradients,
};
use crate::distributions::categorical::weights::{ParameterBlock, times_ln};
use crate::error::Result;
use crate::family::Values;
use crate::math::{Float, Pack, Simd, vectorized};

impl<T: Float> RelaxedBatch<T> {
    pub(super) fn pathwise_gradients(
        &self,
        cx: &Context,
        draws: &Values<T>,
        cotangents: &View<T>,
        by_parameters: &mut [Option<&mut [T]>],
    ) -> Result<()> {
        let (cost, wanted) = (self.categorical.row_cost(), self.by_parameters(by_parameters));
        let (k, packing, shape) = (self.categorical.count, self.categorical.packing, draws.shape);
        write_gradients(cx, shape, cost, 1, wanted, &|results, mut outs, cx| {
            let (first, length) = (results.start, results.len());
            let [mut draws, mut cotangents] = [&draws.events, cotangents]
                .map(|it| Vectors::of(it, shape, first, Arranger::new(packing, 0.0)));
            let mut reader = self.categorical.weights().reader(packing, shape, first);
            let mut temperatures = self.temperature.gather(shape, first);
            let mut partials = Partials::new(packing, length);
            let mut sums = vec![T::ZERO; length.min(packing.block())];
            let mut spare = Workspace::default();
            for done in (0..length).step_by(packing.block()) {
                let count = packing.block().min(length - done);
                let block = DrawBlock {
                    groups: packing.groups(cx, count),
                    log_space: self.log_space(),
                    rows: reader.take(count),
                    draws: draws.take(count),
                    cotangents: cotangents.take(count),
                    temperatures: temperatures.take(count),
                };
                sum_cotangents(&block, &mut partials);
                partials.add_up(&mut sums);
                let [by_temperature, by_weights] = take_derivatives(&mut outs, [1, k], count);
                if let Some(out) = by_weights {
                    packing.write(out, &mut spare, |out| write_by_weights(&block, &sums, out));
                }
                if let Some(out) = by_temperature {
                    sum_by_temperature(&block, &sums, &mut partials);
                    partials.add_up(out);
                }
            }
            Ok(())
        })
    }
}

/// A block of draws, with their cotangents and their distributions.
struct DrawBlock<'a, T> {
    groups: Groups<'a>,
    log_space: bool,
    rows: ParameterBlock<'a, T>,
    draws: VectorBlock<'a, T>,
    cotangents: VectorBlock<'a, T>,
    temperatures: &'a [T],
}

impl<'a, T: Float> DrawBlock<'a, T> {
    #[inline(always)]
    fn operands(&self) -> [&VectorBlock<'a, T>; 3] {
        [&self.rows.parameters, &self.draws, &self.cotangents]
    }

    /// h, given the `sum` from [`sum_cotangents`].
    #[inline(always)]
    fn pull_back<S: Simd>(&self, draw: Pack<T, S>, g: Pack<T, S>, sum: Pack<T, S>) -> Pack<T, S> {
        if self.log_space {
            return draw.exp().mul_add(-sum, g);
        }
        // An entry that underflowed stands for a far smaller one, which 1/τ or 1/p must not enlarge.
        draw.gt(T::TINY).select_or_zero(draw) * (g - sum)
    }
}

/// Σ g y, or in log space Σ g, over the possible categories.
fn sum_cotangents<T: Float>(block: &DrawBlock<T>, sums: &mut Partials<T>) {
    vectorized!(|simd| for group in block.groups.iter(simd) {
        let [sum] = group.sweep(
            block.operands(),
            #[inline(always)]
            |_, [x, draw, g]| {
                [block.rows.given.possible(x).select_or_zero(if block.log_space {
                    g
                } else {
                    g * draw
                })]
            },
        );
        group.put(sum, sums);
    });
}

/// h / τ, as a derivative by the probabilities or logits.
fn write_by_weights<T: Float>(block: &DrawBlock<T>, sums: &[T], out: &mut [T]) {
    vectorized!(|simd| for group in block.groups.iter(simd) {
        let (sum, tau) = (group.get(sums), group.get(block.temperatures));
        group.sweep(
            block.operands(),
            #[inline(always)]
            |at, [x, draw, g]| {
                let h = block.pull_back(draw, g, sum);
                group.write(block.rows.given.by_parameter(h / tau, x), out, at)
            },
        );
    });
}

/// −Σ h ln y / τ.
fn sum_by_temperature<T: Float>(block: &DrawBlock<T>, sums: &[T], out: &mut Partials<T>) {
    vectorized!(|simd| for group in block.groups.iter(simd) {
        let (sum, tau) = (group.get(sums), group.get(block.temperatures));
        let [total] = group.sweep(
            block.operands(),
            #[inline(always)]
            |_, [x, draw, g]| {
                let h = block.rows.given.possible(x).select_or_zero(block.pull_back(draw, g, sum));
                [times_ln(h, if block.log_space { draw } else { draw.ln() })]
            },
        );
        group.put(-total / tau, out);
    });
}
