//! Relaxed draws, and their derivatives with the Gumbel variates held fixed.

use super::RelaxedBatch;
use crate::batch::{BLOCK, Rows, View, count, fill, join, pull_back, zeroed};
use crate::distributions::categorical::row::{Rest, times_ln};
use crate::distributions::family::{Argument, Family, NO_DERIVATIVE, Out, check_cotangent};
use crate::error::Result;
use crate::math::{Pack, Real, Sum, pack_starts, vectorized};
use crate::random::{Draws, Purpose, Reader};

/// Writes −ln(−ln u). As for half-Cauchy draws, u is known by its distance from 0 or from 1, so
/// that both tails keep 52 bits.
fn gumbels<T: Real>(uniforms: &mut Reader<f64>, out: &mut [T]) {
    for out in out.chunks_mut(BLOCK) {
        let uniforms = uniforms.take(out.len());
        vectorized!(|simd| for at in pack_starts(out) {
            let distance = Pack::<T, _>::load_offset(simd, &uniforms[at..], 0.5);
            let ln_u = distance.abs().ln_or_ln_1m(distance.gt(0.0));
            (-(-ln_u).ln_normal()).store(&mut out[at..]);
        });
    }
}

impl<T: Real> RelaxedBatch<T> {
    pub(super) fn draw(&self, draws: &Draws, out: Out<T>) -> Result<()> {
        let (shape, k) = (self.draws_shape(draws), self.categorical.count);
        let out = out.reserve(&join(&shape, &[k]))?;
        let batch = self.categorical.for_logarithms(out.len())?;
        let walks = [&batch.rows, &self.temperature.layout].map(|layout| layout.over(&shape));
        let (stored, temperatures) = (batch.stored(), self.temperature.data());
        fill(Rows::new(out, k), 5.0 * batch.row_cost(), |first, run, pulse| {
            let [mut rows, mut taus] = walks.each_ref().map(|walk| walk.from(first));
            let position = draws.position(count(&self.batch) * k, first * k);
            let mut uniforms = Reader::uniform(draws.stream(Purpose::Gumbel), position);
            // Each step is taken for a whole block of rows, so that none waits for its own sums.
            let (together, width) =
                (BLOCK.div_ceil(k).min(run.data.len() / k), k.next_multiple_of(T::LANES));
            let (mut noise, mut work) =
                (zeroed(together * k + T::LANES)?, zeroed(together * width)?);
            let (mut block, mut totals) = (Vec::new(), vec![T::ZERO; together]);
            for out in run.data.chunks_mut(together * k) {
                for at in pulse.steps(out.len(), 1 << 16) {
                    gumbels(&mut uniforms, &mut noise[at..out.len().min(at + (1 << 16))]);
                }
                block.clear();
                block.extend(
                    (0..out.len() / k)
                        .map(|_| (stored.get(rows.step()), temperatures[taus.step()])),
                );
                vectorized!(|simd| {
                    for (i, ((row, _), work)) in
                        block.iter().zip(work.chunks_exact_mut(width)).enumerate()
                    {
                        let mut peak = Pack::splat(simd, T::of(f64::NEG_INFINITY));
                        for at in pulse.steps(k, T::LANES) {
                            let score =
                                row.ln_weight(simd, at) + Pack::load(simd, &noise[i * k + at..]);
                            peak = peak.max(score);
                            score.store(&mut work[at..]);
                        }
                        totals[i] = peak.largest();
                    }
                    for (((_, tau), work), total) in
                        block.iter().zip(work.chunks_exact_mut(width)).zip(&mut totals)
                    {
                        let (peak, tau, mut rest) =
                            (Pack::splat(simd, *total), Pack::splat(simd, *tau), Rest::new(simd));
                        for at in pulse.steps(k, T::LANES) {
                            let ln_weight = (Pack::load(simd, &work[at..]) - peak) / tau;
                            let weight = ln_weight.exp();
                            rest.add(weight);
                            if self.log_space { ln_weight } else { weight }.store(&mut work[at..]);
                        }
                        *total = T::of(rest.total());
                    }
                    for at in pack_starts(&totals) {
                        let rest = Pack::load(simd, &totals[at..]);
                        if self.log_space { rest.ln_1p() } else { 1.0 / (rest + 1.0) }
                            .store(&mut totals[at..]);
                    }
                    for (i, ((row, _), work)) in
                        block.iter().zip(work.chunks_exact(width)).enumerate()
                    {
                        let total = Pack::splat(simd, totals[i]);
                        for at in pulse.steps(k, T::LANES) {
                            let (entry, possible) =
                                (Pack::load(simd, &work[at..]), row.possible(simd, at));
                            let entry = if self.log_space {
                                possible.select((entry - total).max(-T::HUGE), f64::NEG_INFINITY)
                            } else {
                                possible.select((entry * total).max(T::TINY), 0.0)
                            };
                            entry.store(&mut out[i * k + at..]);
                        }
                    }
                });
            }
            Ok(())
        })
    }

    /// A draw is all that its derivatives need. With h the cotangent pulled back through the
    /// softmax, they are h/τ by the log-weights and −Σ h · ln(draw) / τ by the temperature.
    pub(super) fn draws_vjp(
        &self,
        value: &View<T>,
        by: Argument,
        cotangent: &View<T>,
        out: Out<T>,
    ) -> Result<()> {
        let ((values, shape), k) = (self.events(value)?, self.categorical.count);
        let cotangents = cotangent.events(&[k])?;
        check_cotangent(&cotangents, &shape)?;
        let (whole, argument, width) = match by {
            Argument::Weights => {
                (self.categorical.parameter.shape(), self.categorical.batch_shape(), k)
            }
            Argument::Temperature => (self.temperature.shape(), self.temperature.shape(), 1),
            _ => return Err(NO_DERIVATIVE),
        };
        let layouts =
            [&values.layout, &cotangents.layout, &self.categorical.rows, &self.temperature.layout];
        let (walks, out) = (layouts.map(|layout| layout.over(&shape)), out.reserve(whole)?);
        let (stored, temperatures) = (self.categorical.stored(), self.temperature.data());
        pull_back(
            &shape,
            argument,
            width,
            out,
            self.categorical.row_cost(),
            |first, out, pulse| {
                let [mut draws, mut gs, mut rows, mut taus] =
                    walks.each_ref().map(|walk| walk.from(first));
                vectorized!(|simd| for start in (0..out.len()).step_by(width) {
                    let (draw, g) = (&value.data[draws.step()..], &cotangent.data[gs.step()..]);
                    let (row, tau) = (stored.get(rows.step()), temperatures[taus.step()].wide());
                    let mut sum = Sum::new(simd);
                    for at in pulse.steps(k, T::LANES) {
                        let g = Pack::load(simd, &g[at..]);
                        let by_log =
                            if self.log_space { g } else { g * Pack::load(simd, &draw[at..]) };
                        sum += row.possible(simd, at).select(by_log, 0.0);
                    }
                    let (sum, mut by_temperature) = (sum.total(), Sum::new(simd));
                    for at in pulse.steps(k, T::LANES) {
                        let (y, g) = (Pack::load(simd, &draw[at..]), Pack::load(simd, &g[at..]));
                        let h =
                            if self.log_space { y.exp().mul_add(-sum, g) } else { y * (g - sum) };
                        let h = row.possible(simd, at).select(h, 0.0);
                        if by == Argument::Weights {
                            (h / tau).store(&mut out[start + at..]);
                        } else {
                            by_temperature += times_ln(h, if self.log_space { y } else { y.ln() });
                        }
                    }
                    if by == Argument::Temperature {
                        out[start] = T::of(-by_temperature.total() / tau);
                    }
                });
                Ok(())
            },
        )?;
        if by == Argument::Weights { self.categorical.through_shift(out) } else { Ok(()) }
    }
}
