//! Relaxed draws, and their derivatives with the Gumbel variates held fixed.

use super::RelaxedBatch;
use crate::batch::{
    Arranger, BLOCK, Gather, Pulse, Rows, Vectors, View, Workspace, count, fill, join, pull_back,
    sweep, zeroed,
};
use crate::distributions::categorical::weights::{Given, Rests, times_ln};
use crate::distributions::family::{Argument, Family, Out, check_cotangent};
use crate::error::Result;
use crate::math::{Pack, Real, lanewise, pack_starts, specialized, vectorized};
use crate::random::{Draws, Purpose, Reader};

/// Writes −ln(−ln u). As for half-Cauchy draws, u is known by its distance from 0 or from 1, so
/// that both tails keep 52 bits.
fn gumbels<T: Real>(uniforms: &mut Reader<f64>, out: &mut [T], pulse: &Pulse) {
    for start in pulse.steps(out.len(), BLOCK) {
        let end = out.len().min(start + BLOCK);
        let (uniforms, out) = (uniforms.take(end - start), &mut out[start..end]);
        vectorized!(|simd| for at in pack_starts(out) {
            let distance = Pack::<T, _>::load_offset(simd, &uniforms[at..], 0.5);
            (-distance.abs().ln_or_ln_1m(distance.gt(0.0))).store(&mut out[at..]);
        });
        lanewise!(out, |out| -out.ln_normal());
    }
}

impl<T: Real> RelaxedBatch<T> {
    pub(super) fn draw(&self, draws: &Draws, out: Out<T>) -> Result<()> {
        let (shape, k, log_space) =
            (self.draws_shape(draws), self.categorical.count, self.log_space);
        let out = out.reserve(&join(&shape, &[k]))?;
        let batch = self.categorical.for_logarithms(out.len())?;
        let (given, packing) = (batch.given, batch.packing);
        let [row_walk, tau_walk] =
            [&batch.rows, &self.temperature.layout].map(|layout| layout.over(&shape));
        fill(Rows::new(out, k), 5.0 * batch.row_cost(), |first, run, pulse| {
            let position = draws.position(count(&self.batch) * k, first * k);
            let mut uniforms = Reader::uniform(draws.stream(Purpose::Gumbel), position);
            let (mut rows, mut taus) = (
                batch.distributions(&row_walk, first),
                Gather::new(self.temperature.data(), &tau_walk, first),
            );
            let (mut work, mut spare, mut noise) = (
                packing.workspace(run.data.len() / k)?,
                Workspace::default(),
                Arranger::new(packing, 0.0),
            );
            let (mut bests, mut rests) =
                (packing.partials(run.data.len() / k), Rests::new(packing, run.data.len() / k));
            for out in run.data.chunks_mut(packing.block() * k) {
                let count = out.len() / k;
                let ((x, peaks), taus) = (rows.take(count), taus.take(count));
                let (mut totals, work) = (zeroed(count)?, &mut *work);
                gumbels(&mut uniforms, out, pulse);
                let noise = noise.dense(out, count);
                // Each step is taken for the whole block, so that no vector waits for its own sums.
                vectorized!(|simd| specialized!(
                    given as Given,
                    Given::ALL,
                    for group in packing.groups(simd, count, pulse) {
                        let (peak, mut best) =
                            (group.get(peaks), Pack::splat(simd, T::of(f64::NEG_INFINITY)));
                        sweep!(group, |at, x, noise| {
                            let score = given.ln_weight(x, peak) + noise;
                            best = best.max(score);
                            group.keep(score, work, at)
                        });
                        group.put(best, &mut bests);
                    }
                ));
                bests.largest(&mut totals);
                vectorized!(|simd| specialized!(
                    log_space as bool,
                    [true, false],
                    for group in packing.groups(simd, count, pulse) {
                        let (best, tau, mut largest) =
                            (group.get(&totals), group.get(taus), group.zero());
                        let [others] = sweep!(group, |at| {
                            let ln_weight = (group.recall(work, at) - best) / tau;
                            let weight = ln_weight.exp_nonpositive();
                            group.keep(if log_space { ln_weight } else { weight }, work, at);
                            [largest.keep_larger(weight)]
                        });
                        rests.put(group, largest, others);
                    }
                ));
                rests.finish(&mut totals);
                lanewise!(totals, |totals| if log_space {
                    totals.ln_1p()
                } else {
                    1.0 / (totals + 1.0)
                });
                packing.write(out, &mut spare, |out| {
                    vectorized!(|simd| for group in packing.groups(simd, count, pulse) {
                        let total = group.get(&totals);
                        sweep!(group, |at, x| {
                            let (entry, possible) = (group.recall(work, at), given.possible(x));
                            let entry = if log_space {
                                possible.select((entry - total).max(-T::HUGE), f64::NEG_INFINITY)
                            } else {
                                possible.keep((entry * total).max(T::TINY))
                            };
                            group.write(entry, out, at)
                        });
                    });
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
        let ((values, shape), batch, log_space) =
            (self.events(value)?, &self.categorical, self.log_space);
        let (given, packing, cotangents) =
            (batch.given, batch.packing, cotangent.events(&[batch.count])?);
        check_cotangent(&cotangents, &shape)?;
        let (argument, width, out) = self.gradient_target(by, out)?;
        let layouts = [&values.layout, &cotangents.layout, &batch.rows, &self.temperature.layout];
        let [value_walk, g_walk, row_walk, tau_walk] = layouts.map(|layout| layout.over(&shape));
        pull_back(&shape, argument, width, out, batch.row_cost(), |first, out, pulse| {
            let vectors =
                |data, walk| Vectors::new(data, (walk, 1), first, Arranger::new(packing, 0.0));
            let (mut draws, mut gs) =
                (vectors(value.data, &value_walk), vectors(cotangent.data, &g_walk));
            let (mut rows, mut taus) = (
                batch.distributions(&row_walk, first),
                Gather::new(self.temperature.data(), &tau_walk, first),
            );
            let (mut spare, mut partials) =
                (Workspace::default(), packing.partials(out.len() / width));
            for out in out.chunks_mut(packing.block() * width) {
                let count = out.len() / width;
                let (y, g, (x, _), taus) =
                    (draws.take(count), gs.take(count), rows.take(count), taus.take(count));
                let mut sums = zeroed(count)?;
                vectorized!(|simd| for group in packing.groups(simd, count, pulse) {
                    let [sum] = sweep!(group, |_, x, y, g| [given
                        .possible(x)
                        .keep(if log_space { g } else { g * y })]);
                    group.put(sum, &mut partials);
                });
                partials.sums(&mut sums);
                let mut kernel = |out: &mut [T]| {
                    vectorized!(|simd| for group in packing.groups(simd, count, pulse) {
                        let (sum, tau) = (group.get(&sums), group.get(taus));
                        let [by_temperature] = sweep!(group, |at, x, y, g| {
                            let h =
                                if log_space { y.exp().mul_add(-sum, g) } else { y * (g - sum) };
                            if by == Argument::Weights {
                                group.write(given.by_parameter(h / tau, x), out, at);
                                return [h];
                            }
                            [times_ln(
                                given.possible(x).keep(h),
                                if log_space { y } else { y.ln() },
                            )]
                        });
                        if by == Argument::Temperature {
                            group.put(-by_temperature / tau, &mut partials);
                        }
                    });
                };
                if by == Argument::Weights {
                    packing.write(out, &mut spare, kernel)
                } else {
                    kernel(out);
                    partials.sums(out);
                }
            }
            Ok(())
        })
    }
}
