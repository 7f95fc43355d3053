//! Probabilities, moments, entropy and divergence.

use super::CategoricalBatch;
use super::weights::{Given, Rests, times_ln};
use crate::batch::{Gather, Layout, Pulse, Rows, fill, join, map, sweep};
use crate::distributions::family::{Out, pair_shape};
use crate::error::Result;
use crate::math::{Pack, Real, Simd, hypot, lanewise, vectorized};

/// A number for each category.
#[derive(Clone, Copy, PartialEq)]
pub enum PerCategory {
    Probs,
    NormalizedLogits,
    LnWeights,
    /// Of a one-hot vector, as are the next two.
    Mode,
    Variance,
    Stddev,
}

impl<T: Real> CategoricalBatch<T> {
    pub fn per_category(&self, quantity: PerCategory, out: Out<T>) -> Result<()> {
        let out = out.reserve(&join(&self.rows.shape, &[self.count]))?;
        self.write_per_category(quantity, &self.rows, out)
    }

    pub(super) fn write_per_category(
        &self,
        quantity: PerCategory,
        rows: &Layout,
        out: &mut [T],
    ) -> Result<()> {
        let (k, given, packing) = (self.count, self.given, self.packing);
        let (totals, walk) = (self.totals()?, rows.over(&rows.shape));
        let cost = if quantity == PerCategory::Probs {
            self.weights_cost()
        } else {
            1.5 * self.row_cost()
        };
        fill(Rows::new(out, k), cost, |first, run, pulse| {
            let (mut rows, mut spare) = (self.distributions(&walk, first), Vec::new());
            let [mut rests, mut ln_totals] =
                [&totals.rest, &totals.ln].map(|table| Gather::new(table, &walk, first));
            for out in run.data.chunks_mut(packing.block() * k) {
                let count = out.len() / k;
                let ((x, peaks), rests, ln_totals) =
                    (rows.take(count), rests.take(count), ln_totals.take(count));
                packing.write(out, &mut spare, |out| {
                    vectorized!(|simd| for group in packing.groups(simd, count, pulse) {
                        let (peak, rest, ln_total) =
                            (group.get(peaks), group.get(rests), group.get(ln_totals));
                        let share = 1.0 / (rest + 1.0);
                        if quantity == PerCategory::Probs {
                            sweep!(group, |at, x| group.write(
                                given.weight(x, peak) * share,
                                out,
                                at
                            ));
                            continue;
                        }
                        if quantity == PerCategory::Variance {
                            sweep!(group, |at, x| {
                                let weight = given.weight(x, peak);
                                group.write(
                                    weight * share * ((1.0 - weight + rest) * share),
                                    out,
                                    at,
                                )
                            });
                            continue;
                        }
                        sweep!(group, |at, x| {
                            let ln_weight = given.ln_weight(x, peak);
                            let numbers = match quantity {
                                PerCategory::NormalizedLogits => ln_weight - ln_total,
                                PerCategory::LnWeights => ln_weight,
                                PerCategory::Stddev => {
                                    let weight = given.weight(x, peak);
                                    let underflowed = (ln_weight * 0.5).exp_nonpositive();
                                    let root =
                                        weight.lt(T::TINY).select(underflowed, weight.sqrt());
                                    root * share * (1.0 - weight + rest).sqrt()
                                }
                                _ => x.constant(0.0),
                            };
                            group.write(numbers, out, at)
                        });
                    });
                });
                let mode =
                    |i: usize| vectorized!(|simd| mode(simd, x.vector(i), peaks[i], k, pulse));
                for (i, out) in out.chunks_exact_mut(k).enumerate() {
                    if quantity == PerCategory::Mode {
                        out[mode(i)] = T::ONE;
                    } else if quantity == PerCategory::Stddev
                        && rests[i].wide() < T::TINY / T::EPSILON
                    {
                        // The rest has underflowed, but it is the sum of the others' variances.
                        let mode = mode(i);
                        let others = pulse.steps(k, 1).filter(|&j| j != mode);
                        out[mode] =
                            T::of(others.fold(0.0, |length, j| hypot(length, out[j].wide())));
                    }
                }
            }
            Ok(())
        })
    }

    /// The logits as they were given, or else normalised.
    pub fn logits(&self, out: Out<T>) -> Result<()> {
        if self.given == Given::Probs {
            return self.per_category(PerCategory::NormalizedLogits, out);
        }
        map(self.parameter.shape(), [&self.parameter.view()], out, 0.5, |[x], out| {
            out.copy_from_slice(x)
        })
    }

    /// The first likeliest label of each distribution.
    pub fn modes(&self, out: Out<i64>) -> Result<()> {
        let (k, data, walk) = (self.count, self.parameter.data(), self.rows.over(&self.rows.shape));
        fill(
            Rows::new(out.reserve(&self.rows.shape)?, 1),
            3.0 + k as f64 / 10.0,
            |first, run, pulse| {
                let mut rows = walk.from(first);
                vectorized!(|simd| for out in run.data {
                    let row = rows.step();
                    *out = mode(simd, &data[row * k..], self.peaks[row], k, pulse) as i64;
                });
                Ok(())
            },
        )
    }

    /// NaN for each distribution: labels are names, and have no moments.
    pub fn undefined(&self, out: Out<T>) -> Result<()> {
        map::<T, T, 0>(&self.rows.shape, [], out, 0.3, |[], out| out.fill(T::of(f64::NAN)))
    }

    /// ln Σw − Σ w ln w / Σw, in one pass.
    pub(super) fn entropies(&self, out: Out<T>) -> Result<()> {
        let (given, packing, walk) = (self.given, self.packing, self.rows.over(&self.rows.shape));
        fill(Rows::new(out.reserve(&self.rows.shape)?, 1), self.row_cost(), |first, run, pulse| {
            let mut rows = self.distributions(&walk, first);
            let (mut rests, mut sums) =
                (Rests::new(packing, run.data.len()), packing.partials(run.data.len()));
            for out in run.data.chunks_mut(packing.block()) {
                let (x, peaks) = rows.take(out.len());
                vectorized!(|simd| for group in packing.groups(simd, out.len(), pulse) {
                    let peak = group.get(peaks);
                    let [below_one, ones, sum] = sweep!(group, |_, x| {
                        let weight = given.weight(x, peak);
                        let [below_one, ones] = Rests::terms(weight);
                        [below_one, ones, times_ln(weight, given.ln_weight(x, peak))]
                    });
                    rests.put(group, [below_one, ones]);
                    group.put(sum, &mut sums);
                });
                sums.sums(out);
                let rests = rests.finish(out.len());
                lanewise!(out, |out, rests| rests.ln_1p() - out / (rests + 1.0));
            }
            Ok(())
        })
    }

    /// Σ w ln(w/v) / Σw − ln Σw + ln Σv, for weights w of self and v of the other.
    pub(super) fn divergences(&self, other: &Self, out: Out<T>) -> Result<()> {
        let shape = pair_shape(self, other)?;
        let (out, packing, q_totals) = (out.reserve(&shape)?, self.packing, other.totals()?);
        let (p_given, q_given) = (self.given, other.given);
        let [p_walk, q_walk] = [self, other].map(|batch| batch.rows.over(&shape));
        fill(Rows::new(out, 1), 1.5 * self.row_cost(), |first, run, pulse| {
            let (mut ps, mut qs) =
                (self.distributions(&p_walk, first), other.distributions(&q_walk, first));
            let mut q_totals = Gather::new(&q_totals.ln, &q_walk, first);
            let (mut rests, mut sums) =
                (Rests::new(packing, run.data.len()), packing.partials(run.data.len()));
            for out in run.data.chunks_mut(packing.block()) {
                let ((p, p_peaks), (q, q_peaks)) = (ps.take(out.len()), qs.take(out.len()));

                vectorized!(|simd| for group in packing.groups(simd, out.len(), pulse) {
                    let (p_peak, q_peak) = (group.get(p_peaks), group.get(q_peaks));
                    let [below_one, ones, sum] = sweep!(group, |_, p, q| {
                        let weight = p_given.weight(p, p_peak);
                        let [below_one, ones] = Rests::terms(weight);
                        let term = times_ln(
                            weight,
                            ln_weight_ratio([p_given, q_given], [p, q], [p_peak, q_peak]),
                        );
                        // However small its weight, a category that q rules out costs everything.
                        let ruled_out = p_given.possible(p) & q.eq(q_given.impossible());
                        [below_one, ones, ruled_out.select(f64::INFINITY, term)]
                    });
                    rests.put(group, [below_one, ones]);
                    group.put(sum, &mut sums);
                });
                sums.sums(out);
                let (rests, q_totals) = (rests.finish(out.len()), q_totals.take(out.len()));
                lanewise!(out, |out, rests, q_totals| (out / (rests + 1.0)
                    + (q_totals - rests.ln_1p()))
                .max(0.0));
            }
            Ok(())
        })
    }
}

/// ln(w/v) wherever w > 0, with one logarithm where that is enough.
#[inline(always)]
pub(super) fn ln_weight_ratio<T: Real, S: Simd>(
    given: [Given; 2],
    [p, q]: [Pack<T, S>; 2],
    [p_peak, q_peak]: [Pack<T, S>; 2],
) -> Pack<T, S> {
    let mut quick = None;
    if given == [Given::Probs; 2] {
        let (w, v) = (p / p_peak, q / q_peak);
        let (ordinary, ln) = (w.min(v).ge(T::TINY) | w.eq(0.0), (w / v).ln_normal());
        if ordinary.all() {
            return ln;
        }
        quick = Some((ordinary, ln));
    }
    let careful = given[0].ln_weight(p, p_peak) - given[1].ln_weight(q, q_peak);
    if let Some((ordinary, ln)) = quick { ordinary.select(ln, careful) } else { careful }
}

/// The first of the `k` parameters that `data` starts with to equal their `peak`.
#[inline(always)]
fn mode<T: Real, S: Simd>(simd: S, data: &[T], peak: T, k: usize, pulse: &Pulse) -> usize {
    for at in pulse.steps(k, T::LANES) {
        let found = Pack::load(simd, &data[at..]).eq(Pack::splat(simd, peak)).bits();
        if found != 0 {
            return (k - 1).min(at + found.trailing_zeros() as usize);
        }
    }
    0
}
