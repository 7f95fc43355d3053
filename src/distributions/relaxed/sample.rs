//! Relaxed draws: the softmax of (ln w + G) / τ, or its logarithm.

use super::RelaxedBatch;
use crate::batch::{
    Arranger, BLOCK, Context, Groups, Partials, Reductions, Rows, VectorBlock, Workspace, clear,
    count, join,
};
use crate::distributions::categorical::weights::ParameterBlock;
use crate::error::Result;
use crate::math::{Float, Pack, Slot, lanewise, pack_starts, vectorized};
use crate::random::{Draws, Owner, Purpose, Reader};

impl<T: Float> RelaxedBatch<T> {
    pub(super) fn draw(&self, cx: &Context, draws: &Draws, out: &mut [Slot<T>]) -> Result<()> {
        let (k, packing, log_space) =
            (self.categorical.count, self.categorical.packing, self.log_space());
        let shape = join(draws.shape, &self.batch.shape);
        let weights = self.categorical.ln_weights(cx, out.len())?;
        cx.for_each(Rows::new(out, k), self.categorical.row_cost() * 4, |first, run, cx| {
            let length = run.data.len() / k;
            let address = draws.address(Owner::SHARED, count(&self.batch.shape), first).part(k, 0);
            let mut uniforms = address.uniforms(Purpose::Gumbel);
            let mut reader = weights.reader(packing, &shape, first);
            let mut temperatures = self.temperature.gather(&shape, first);
            let mut noise = Arranger::new(packing, 0.0);
            let mut scores = packing.workspace(length)?;
            let mut reductions = Reductions::new(packing, length);
            let mut per_row = vec![T::ZERO; length.min(packing.block())];
            let mut spare = Workspace::default();
            // Each step is taken for a whole block, so that no vector waits for its own sums.
            for out in run.data.chunks_mut(packing.block() * k) {
                let out = clear(cx, out)?;
                let count = out.len() / k;
                let (rows, per_row) = (reader.take(count), &mut per_row[..count]);
                let groups = packing.groups(cx, count);
                write_gumbels(cx, &mut uniforms, out);
                let (gumbels, taus) = (noise.dense(out, count), temperatures.take(count));
                perturb(groups, &rows, &gumbels, &mut scores, &mut reductions.largest);
                reductions.largest.maximize(per_row);
                exponentiate(groups, log_space, per_row, taus, &mut scores, &mut reductions);
                reductions.rests(per_row);
                packing.write(out, &mut spare, |out| {
                    normalize(groups, log_space, &rows, &scores, per_row, out)
                });
            }
            Ok(())
        })
    }
}

/// G = −ln(−ln u). The uniform is known by its distance from 0 or from 1, so that both tails keep
/// 52 bits in either precision.
fn write_gumbels<T: Float>(cx: &Context, uniforms: &mut Reader<f64>, out: &mut [T]) {
    for start in cx.steps(out.len(), BLOCK) {
        let end = out.len().min(start + BLOCK);
        let (uniforms, out) = (uniforms.take(end - start), &mut out[start..end]);
        vectorized!(|simd| for at in pack_starts(out) {
            let distance = Pack::<T, _>::load_offset(simd, &uniforms[at..], 0.5);
            (-distance.abs().ln_or_ln_1m(distance.gt(0.0))).store(&mut out[at..]);
        });
        lanewise!(out, |out| -out.ln_normal());
    }
}

/// The scores s = ln w + G, and the best of them.
fn perturb<T: Float>(
    groups: Groups,
    rows: &ParameterBlock<T>,
    gumbels: &VectorBlock<T>,
    scores: &mut [T],
    bests: &mut Partials<T>,
) {
    vectorized!(|simd| for group in groups.iter(simd) {
        let (given, peak) = (rows.given, group.get(rows.peaks));
        let mut best = group.constant(f64::NEG_INFINITY);
        group.sweep(
            [&rows.parameters, gumbels],
            #[inline(always)]
            |at, [x, gumbel]| {
                let score = given.ln_weight(x, peak) + gumbel;
                best = best.max(score);
                group.store(score, scores, at)
            },
        );
        group.put(best, bests);
    });
}

/// Replaces each score by v = exp((s − best) / τ), or in log space by ln v, and finds the rest of Σ v.
fn exponentiate<T: Float>(
    groups: Groups,
    log_space: bool,
    bests: &[T],
    temperatures: &[T],
    scores: &mut [T],
    out: &mut Reductions<T>,
) {
    vectorized!(|simd| for group in groups.iter(simd) {
        let (best, tau) = (group.get(bests), group.get(temperatures));
        let mut largest = group.constant(0.0);
        let [others] = group.sweep(
            [],
            #[inline(always)]
            |at, []| {
                let ln_v = (group.load(scores, at) - best) / tau;
                let v = ln_v.exp_nonpositive();
                group.store(if log_space { ln_v } else { v }, scores, at);
                [largest.keep_larger_return_smaller(v)]
            },
        );
        out.put_largest_and_others(group, largest, others);
    });
}

/// v / Σv, or its logarithm. Only an impossible category gets 0, or −∞.
fn normalize<T: Float>(
    groups: Groups,
    log_space: bool,
    rows: &ParameterBlock<T>,
    entries: &[T],
    rests: &[T],
    out: &mut [T],
) {
    vectorized!(|simd| for group in groups.iter(simd) {
        let (given, rest) = (rows.given, group.get(rests));
        let normalizer = if log_space { rest.ln_1p() } else { 1.0 / (rest + 1.0) };
        group.sweep(
            [&rows.parameters],
            #[inline(always)]
            |at, [x]| {
                let (entry, possible) = (group.load(entries, at), given.possible(x));
                let entry = match log_space {
                    true => possible.select((entry - normalizer).max(-T::HUGE), f64::NEG_INFINITY),
                    false => possible.select_or_zero((entry * normalizer).max(T::TINY)),
                };
                group.write(entry, out, at)
            },
        );
    });
}
