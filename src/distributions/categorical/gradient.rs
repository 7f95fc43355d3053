//! Gradients of log-probabilities, and the choice of a method for the others.

use super::CategoricalBatch;
use super::normalizing::Source;
use super::weights::Given;
use crate::batch::{
    Gather, Layout, Rows, View, Workspace, count, fill, pull_back, scatter_add, sweep,
};
use crate::distributions::family::{
    Argument, Family, NO_DERIVATIVE, Out, Quantity, Statistic, check_cotangent, downcast,
};
use crate::error::Result;
use crate::math::{Real, lanewise, vectorized};
use crate::support::label::Label;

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
        if count(&shape) == count(self.batch_shape()) && k < 1 << 20 {
            return self.one_label_each(labels, cotangent, &shape, out);
        }
        let rows = Layout::dense(self.batch_shape());
        let walks = [&rows, &labels.layout, &cotangent.layout].map(|layout| layout.over(&shape));
        scatter_add(count(&shape), 3.0, out, |items, sums, _| {
            let [mut rows, mut values, mut gs] =
                walks.each_ref().map(|walk| walk.from(items.start));
            for _ in items {
                let (row, g) = (rows.step(), cotangent.data[gs.step()]);
                labels.data[values.step()].category(k).inspect(|j| sums[row * k + j] += g.wide());
            }
            Ok(())
        })?;
        self.by_parameters(Source::InPlace, &one, out)
    }

    /// With a single label the gradient by the logits is −g · p, but for g · (1 − p) at the label.
    fn one_label_each<L: Label>(
        &self,
        labels: &View<L>,
        cotangent: &View<T>,
        shape: &[usize],
        out: &mut [T],
    ) -> Result<()> {
        let (k, given, packing, rests) = (self.count, self.given, self.for_writing, self.rests()?);
        let [walk, label_walk, g_walk] =
            [&self.rows, &labels.layout, &cotangent.layout].map(|layout| layout.over(shape));
        fill(Rows::new(out, k), 5.0 + self.row_cost(), |first, run, pulse| {
            let (mut rows, mut spare) = (self.packed(packing, &walk, first), Workspace::default());
            let (mut rests, mut gs) =
                (Gather::new(rests, &walk, first), Gather::new(cotangent.data, &g_walk, first));
            let mut labels = Gather::new(labels.data, &label_walk, first);
            let (mut picked, mut factors) = (Vec::new(), Vec::new());
            for out in run.data.chunks_mut(packing.block() * k) {
                let count = out.len() / k;
                let ((x, peaks), rests) = (rows.take(count), rests.take(count));
                let (labels, gs) = (labels.take(count), gs.take(count));
                picked.clear();
                picked.extend(labels.iter().enumerate().map(|(i, label)| {
                    label.category(k).map_or(T::of(given.impossible()), |j| x.vector(i)[j])
                }));
                factors.resize(count, T::ZERO);
                lanewise!(factors, |gs, picked, rests, peaks| {
                    given.by_parameter(given.possible(picked).keep(-gs / (rests + 1.0)), peaks)
                });
                if given == Given::Probs {
                    out.chunks_exact_mut(k)
                        .zip(&factors)
                        .for_each(|(out, &factor)| out.fill(factor));
                } else {
                    packing.write(out, &mut spare, |out| {
                        vectorized!(|simd| for group in packing.groups(simd, count, pulse) {
                            let (given, peak, factor) =
                                (Given::Logits, group.get(peaks), group.get(&factors));
                            sweep!(group, |at, x| {
                                group.write(
                                    given.possible(x).keep(given.weight(x, peak) * factor),
                                    out,
                                    at,
                                )
                            });
                        });
                    });
                }
                lanewise!(picked, |picked, gs, rests, peaks| {
                    let complement = (1.0 - given.weight(picked, peaks) + rests) / (rests + 1.0);
                    given.by_parameter(gs * complement, picked)
                });
                for ((out, label), &entry) in out.chunks_exact_mut(k).zip(labels).zip(&picked) {
                    label.category(k).inspect(|&j| out[j] = entry);
                }
            }
            Ok(())
        })
    }

    /// The normalised logits, with 0 for an impossible category.
    fn by_value(&self, value: &View<T>, cotangent: &View<T>, out: Out<T>) -> Result<()> {
        let ((events, shape), k, given, packing) =
            (self.events(value)?, self.count, self.given, self.for_writing);
        check_cotangent(cotangent, &shape)?;
        let ([walk, g_walk], totals) =
            ([&self.rows, &cotangent.layout].map(|layout| layout.over(&shape)), self.ln_totals()?);
        pull_back(
            &shape,
            events.shape(),
            k,
            out.reserve(value.shape())?,
            self.row_cost(),
            |first, out, pulse| {
                let (mut rows, mut spare) =
                    (self.packed(packing, &walk, first), Workspace::default());
                let (mut totals, mut gs) = (
                    Gather::new(totals, &walk, first),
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
}
