//! Gradients, in two steps. Each quantity gives cotangents c of the normalised logits, as if those
//! were free. Normalising then makes the gradient by the logits cⱼ − pⱼ Σc.

use super::CategoricalBatch;
use super::statistics::ln_weight_ratio;
use super::weights::{Given, times_ln};
use crate::batch::{Arranger, Gather, Layout, Vectors, View, count, pull_back, scatter_add, sweep};
use crate::distributions::family::{
    Argument, Family, NO_DERIVATIVE, Out, Quantity, Statistic, check_cotangent, downcast,
    pair_shape,
};
use crate::error::Result;
use crate::math::{Real, vectorized};
use crate::support::label::Label;

/// Where the cotangents of a distribution come from. All are multiplied by one more number.
#[derive(Clone, Copy)]
enum Source<'a, T: Real> {
    /// Of the normalised logits.
    Logits(&'a View<'a, T>),
    /// The same, from a function that writes them over a run of the result.
    Written(&'a (dyn Fn(usize, &mut [T]) + Sync)),
    /// Of a statistic of the one-hot vector.
    Statistic(Statistic, &'a View<'a, T>),
    Entropy,
    KlTo(&'a CategoricalBatch<T>),
    KlFrom(&'a CategoricalBatch<T>),
}

impl<T: Real> CategoricalBatch<T> {
    pub(super) fn gradient(
        &self,
        of: Quantity<T>,
        by: Argument,
        cotangent: &View<T>,
        out: Out<T>,
    ) -> Result<()> {
        let one = [T::ONE];
        let one = View::dense("", &one, &[]);
        let (source, factor) = match (of, by) {
            (Quantity::LogProb(value), Argument::Value) => {
                return self.by_value(value, cotangent, out);
            }
            (_, by) if by != Argument::Weights => return Err(NO_DERIVATIVE),
            (Quantity::LogProb(value), _) => (Source::Logits(value), cotangent),
            (Quantity::NormalizedLogits, _) => (Source::Logits(cotangent), &one),
            (Quantity::Statistic(which), _) if which != Statistic::Mode => {
                (Source::Statistic(which, cotangent), &one)
            }
            (Quantity::Entropy, _) => (Source::Entropy, cotangent),
            (Quantity::KlTo(q), _) => (Source::KlTo(downcast(q)?), cotangent),
            (Quantity::KlFrom(p), _) => (Source::KlFrom(downcast(p)?), cotangent),
            _ => return Err(NO_DERIVATIVE),
        };
        self.by_parameters(source, factor, out.reserve(self.parameter.shape())?)
    }

    /// The gradient of Σ cotangent · log_prob(labels) by the parameters.
    pub fn labels_vjp<L: Label>(
        &self,
        labels: &View<L>,
        cotangent: &View<T>,
        out: Out<T>,
    ) -> Result<()> {
        let (shape, k, one) = (self.labels_shape(labels)?, self.count, [T::ONE]);
        check_cotangent(cotangent, &shape)?;
        let (out, one) = (out.reserve(self.parameter.shape())?, View::dense("", &one, &[]));
        let rows = Layout::dense(self.batch_shape());
        let walks = [&rows, &labels.layout, &cotangent.layout].map(|layout| layout.over(&shape));
        // Calls `add(row, category, cotangent)` for each of some labels.
        let each_label = |items: std::ops::Range<usize>, add: &mut dyn FnMut(usize, usize, T)| {
            let [mut rows, mut values, mut cotangents] =
                walks.each_ref().map(|walk| walk.from(items.start));
            for _ in items {
                let (row, g) = (rows.step(), cotangent.data[cotangents.step()]);
                labels.data[values.step()].category(k).inspect(|&j| add(row, j, g));
            }
        };
        if count(&shape) == count(self.batch_shape()) && k < 1 << 20 {
            let write = |first: usize, block: &mut [T]| {
                block.fill(T::ZERO);
                each_label(first..first + block.len() / k, &mut |row, j, g| {
                    block[(row - first) * k + j] = g
                });
            };
            return self.by_parameters(Source::Written(&write), &one, out);
        }
        scatter_add(count(&shape), 3.0, out, |items, sums, _| {
            each_label(items, &mut |row, j, g| sums[row * k + j] += g.wide());
            Ok(())
        })?;
        self.by_parameters(Source::Written(&|_, _| ()), &one, out)
    }

    /// The normalised logits, with 0 for an impossible category.
    fn by_value(&self, value: &View<T>, cotangent: &View<T>, out: Out<T>) -> Result<()> {
        let ((events, shape), k, given, packing) =
            (self.events(value)?, self.count, self.given, self.packing);
        check_cotangent(cotangent, &shape)?;
        let ([walk, g_walk], totals) =
            ([&self.rows, &cotangent.layout].map(|layout| layout.over(&shape)), self.totals()?);
        pull_back(
            &shape,
            events.shape(),
            k,
            out.reserve(value.shape())?,
            self.row_cost(),
            |first, out, pulse| {
                let (mut rows, mut spare) = (self.distributions(&walk, first), Vec::new());
                let (mut totals, mut gs) = (
                    Gather::new(&totals.ln, &walk, first),
                    Gather::new(cotangent.data, &g_walk, first),
                );
                for out in out.chunks_mut(packing.block() * k) {
                    let count = out.len() / k;
                    let ((x, peaks), totals, gs) =
                        (rows.take(count), totals.take(count), gs.take(count));
                    packing.write(out, &mut spare, |out| {
                        vectorized!(|simd| for group in packing.groups(simd, count, pulse) {
                            let (peak, total, g) =
                                (group.get(peaks), group.get(totals), group.get(gs));
                            sweep!(group, |at, x| {
                                group.write(
                                    given.possible(x).keep((given.ln_weight(x, peak) - total) * g),
                                    out,
                                    at,
                                )
                            });
                        });
                    });
                }
                Ok(())
            },
        )
    }

    fn by_parameters(&self, source: Source<T>, factor: &View<T>, out: &mut [T]) -> Result<()> {
        let (k, given, packing) = (self.count, self.given, self.packing);
        // Each source has a second operand, which is just these parameters if it needs none.
        let (other, vectors, shape) = match source {
            Source::Logits(view) | Source::Statistic(_, view) => {
                self.events(view).map(|(events, shape)| (self, Some(events), shape))?
            }
            Source::KlTo(other) | Source::KlFrom(other) => (other, None, pair_shape(self, other)?),
            _ => (self, None, self.rows.shape.clone()),
        };
        check_cotangent(factor, &shape)?;
        let layouts = [
            &self.rows,
            &other.rows,
            vectors.as_ref().map_or(&other.rows, |v| &v.layout),
            &factor.layout,
        ];
        let [p_walk, q_walk, vector_walk, g_walk] = layouts.map(|layout| layout.over(&shape));
        let (p_totals, q_totals) = (self.totals()?, other.totals()?);
        pull_back(&shape, self.batch_shape(), k, out, 2.0 * self.row_cost(), |first, out, pulse| {
            let (mut ps, mut qs) =
                (self.distributions(&p_walk, first), other.distributions(&q_walk, first));
            let arranger = || Arranger::new(packing, 0.0);
            let mut vectors = vectors
                .as_ref()
                .map(|v| Vectors::new(v.data, (&vector_walk, 1), first, arranger()));
            let tables =
                [(&p_totals.rest[..], &p_walk), (&q_totals.rest, &q_walk), (factor.data, &g_walk)];
            let mut tables = tables.map(|(table, walk)| Gather::new(table, walk, first));
            let (mut cs, mut probs) =
                (packing.workspace(out.len() / k)?, packing.workspace(out.len() / k)?);
            let (mut written, mut spare, mut sums) =
                (arranger(), Vec::new(), vec![T::ZERO; packing.block().min(out.len() / k)]);
            let mut partials = packing.partials(out.len() / k);
            for (first, out) in
                (first..).step_by(packing.block()).zip(out.chunks_mut(packing.block() * k))
            {
                let count = out.len() / k;
                let [rests, q_rests, gs] = tables.each_mut().map(|table| table.take(count));
                let (x, peaks) = ps.take(count);
                let (y, q_peaks) = match (source, &mut vectors) {
                    (_, Some(vectors)) => (vectors.take(count), peaks),
                    (Source::Written(write), _) => {
                        write(first, out);
                        (written.dense(out, count), peaks)
                    }
                    _ => qs.take(count),
                };
                vectorized!(|simd| for group in packing.groups(simd, count, pulse) {
                    let (peak, q_peak, g, rest) =
                        (group.get(peaks), group.get(q_peaks), group.get(gs), group.get(rests));
                    let share = 1.0 / (rest + 1.0);
                    let [sum] = sweep!(group, |at, x, y| {
                        let weight = given.weight(x, peak);
                        let p = weight * share;
                        // A constant in these logarithms adds a multiple of p to c, which cancels.
                        let c = match source {
                            Source::Logits(_) | Source::Written(_) => given.possible(x).keep(y * g),
                            Source::Statistic(which, _) => {
                                let complement = (1.0 - weight + rest) * share;
                                let variance = p * complement;
                                let by_p = match which {
                                    Statistic::Variance => y * (complement - p),
                                    Statistic::Stddev => variance
                                        .gt(0.0)
                                        .keep(y * (complement - p) * 0.5 / variance.sqrt()),
                                    _ => y,
                                };
                                group.keep(by_p, &mut cs, at);
                                group.keep(p, &mut probs, at);
                                return [by_p * p];
                            }
                            Source::Entropy => -g * times_ln(p, given.ln_weight(x, peak)),
                            Source::KlTo(_) => {
                                let ln =
                                    ln_weight_ratio([given, other.given], [x, y], [peak, q_peak]);
                                // An infinite divergence has no gradient to speak of.
                                g * times_ln(p, other.given.possible(y).keep(ln))
                            }
                            Source::KlFrom(_) => given.possible(x).keep(
                                other.given.weight(y, q_peak) * (-g / (group.get(q_rests) + 1.0)),
                            ),
                        };
                        group.keep(c, &mut cs, at);
                        group.keep(p, &mut probs, at);
                        [c]
                    });
                    group.put(sum, &mut partials);
                });
                partials.sums(&mut sums[..count]);
                // A cotangent of p itself is kept undivided, since p = 0 has a derivative by probs.
                let of_probs = matches!(source, Source::Statistic(..));
                let homogeneous = matches!(source, Source::Entropy | Source::KlTo(_));
                packing.write(out, &mut spare, |out| {
                    vectorized!(|simd| for group in packing.groups(simd, count, pulse) {
                        let (sum, mut by_total) = (group.get(&sums), group.get(peaks));
                        if given == Given::Probs {
                            by_total = 1.0 / (group.get(rests) + 1.0) / by_total;
                        }
                        sweep!(group, |at, x| {
                            let (c, p) = (group.recall(&cs, at), group.recall(&probs, at));
                            let gradient = match (given, of_probs) {
                                (Given::Logits, true) => given.possible(x).keep(p * (c - sum)),
                                (Given::Probs, true) => (c - sum) * by_total,
                                (Given::Probs, false) if !homogeneous => {
                                    given.by_parameter(c, x) - sum * by_total
                                }
                                _ => given.by_parameter(p.mul_add(-sum, c), x),
                            };
                            group.write(gradient, out, at)
                        });
                    });
                });
            }
            Ok(())
        })
    }
}
