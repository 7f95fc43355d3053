//! Gradients, in two steps: by the normalised log-probabilities as if they were free, and from
//! there through the normalisation to the parameters as given.

use super::row::{Given, times_ln};
use super::{CategoricalBatch, Label};
use crate::batch::{BLOCK, Layout, Rows, View, count, fill, join, pull_back, scatter_add};
use crate::distributions::family::{
    Argument, Family, NO_DERIVATIVE, Out, Quantity, check_cotangent, downcast, pair_shape,
};
use crate::error::Result;
use crate::math::{Pack, Real, Sum, vectorized};

/// What a row's cotangent is made from.
#[derive(Clone, Copy, PartialEq)]
enum Source {
    /// A vector times a number: a point of the simplex, or a cotangent of each category.
    Vector,
    /// The same, for a quantity that is a probability and not its logarithm.
    Probs,
    Entropy,
    KlTo,
    KlFrom,
    /// The gradient is by a point of the simplex, and no second step follows.
    LogProbs,
}

impl<T: Real> CategoricalBatch<T> {
    pub(super) fn gradient(
        &self,
        of: Quantity<T>,
        by: Argument,
        cotangent: &View<T>,
        out: Out<T>,
    ) -> Result<()> {
        let (k, one) = (self.count, [T::ONE]);
        let (one, parameter) = (View::dense("", &one, &[]), self.parameter.view());
        // An operand that a source does not need is stood in for by one of this batch's own.
        let (source, other, vector, factor) = match (of, by) {
            (Quantity::LogProb(value), Argument::Value) => {
                (Source::LogProbs, self, value, cotangent)
            }
            (Quantity::LogProb(value), Argument::Weights) => {
                (Source::Vector, self, value, cotangent)
            }
            (Quantity::NormalizedLogits, Argument::Weights) => {
                (Source::Vector, self, cotangent, &one)
            }
            (Quantity::Probs, Argument::Weights) => (Source::Probs, self, cotangent, &one),
            (Quantity::Entropy, Argument::Weights) => {
                (Source::Entropy, self, &parameter, cotangent)
            }
            (Quantity::KlTo(q), Argument::Weights) => {
                (Source::KlTo, downcast(q)?, &parameter, cotangent)
            }
            (Quantity::KlFrom(p), Argument::Weights) => {
                (Source::KlFrom, downcast(p)?, &parameter, cotangent)
            }
            _ => return Err(NO_DERIVATIVE),
        };
        let (vectors, mut shape) = self.events(vector)?;
        if matches!(source, Source::KlTo | Source::KlFrom) {
            shape = pair_shape(self, other)?;
        }
        check_cotangent(factor, &shape)?;
        let argument = if by == Argument::Value { vectors.shape() } else { self.batch_shape() };
        let out = out.reserve(&join(argument, &[k]))?;
        let walks = [&self.rows, &other.rows, &vectors.layout, &factor.layout]
            .map(|layout| layout.over(&shape));
        let (own, theirs, totals) =
            (self.stored(), other.stored(), [self.totals()?, other.totals()?]);
        pull_back(&shape, argument, k, out, self.row_cost(), |first, out, pulse| {
            let mut offsets = walks.each_ref().map(|walk| walk.from(first));
            vectorized!(|simd| for start in (0..out.len()).step_by(k) {
                let [p, q, vector, g] =
                    [offsets[0].step(), offsets[1].step(), offsets[2].step(), offsets[3].step()];
                let (p_rest, q_rest) = (totals[0].rest[p].wide(), totals[1].rest[q].wide());
                let (p_ln, q_ln) = (totals[0].ln[p].wide(), totals[1].ln[q].wide());
                let (p, q, g) = (own.get(p), theirs.get(q), factor.data[g].wide());
                for at in pulse.steps(k, T::LANES) {
                    let row = match source {
                        Source::Vector | Source::Probs => {
                            Pack::load(simd, &vectors.data[vector + at..]) * g
                        }
                        Source::KlFrom => q.weight(simd, at) * (-g / (1.0 + q_rest)),
                        Source::LogProbs => {
                            p.possible(simd, at).select((p.ln_weight(simd, at) - p_ln) * g, 0.0)
                        }
                        Source::Entropy | Source::KlTo => {
                            let mut ln = p_ln - p.ln_weight(simd, at);
                            if source == Source::KlTo {
                                // An infinite divergence has no gradient to speak of.
                                ln = q
                                    .possible(simd, at)
                                    .select(q_ln - q.ln_weight(simd, at) - ln, 0.0);
                            }
                            times_ln(p.weight(simd, at), ln) * (g / (1.0 + p_rest))
                        }
                    };
                    row.store(&mut out[start + at..]);
                }
            });
            Ok(())
        })?;
        if source == Source::LogProbs {
            Ok(())
        } else {
            self.through_normalization(out, source == Source::Probs)
        }
    }

    /// The gradient of Σ cotangent · log_prob(labels) by the parameters.
    pub fn labels_vjp<L: Label>(
        &self,
        labels: &View<L>,
        cotangent: &View<T>,
        out: Out<T>,
    ) -> Result<()> {
        let (shape, k) = (self.labels_shape(labels)?, self.count);
        check_cotangent(cotangent, &shape)?;
        let out = out.reserve(self.parameter.shape())?;
        let rows = Layout::dense(self.batch_shape());
        let walks = [&rows, &labels.layout, &cotangent.layout].map(|layout| layout.over(&shape));
        if count(&shape) == count(self.batch_shape()) {
            fill(Rows::new(out, k), k as f64 / 4.0 + 2.0, |first, run, _| {
                let [_, mut values, mut cotangents] = walks.each_ref().map(|walk| walk.from(first));
                run.data.fill(T::ZERO);
                for row in run.data.chunks_exact_mut(k) {
                    let (label, g) =
                        (labels.data[values.step()], cotangent.data[cotangents.step()]);
                    label.category(k).inspect(|&j| row[j] = g);
                }
                Ok(())
            })?;
        } else {
            scatter_add(count(&shape), 2.0, out, |items, sums, _| {
                let [mut rows, mut values, mut cotangents] =
                    walks.each_ref().map(|walk| walk.from(items.start));
                for _ in items {
                    let (row, g) = (rows.step(), cotangent.data[cotangents.step()]);
                    labels.data[values.step()]
                        .category(k)
                        .inspect(|&j| sums[row * k + j] += g.wide());
                }
                Ok(())
            })?;
        }
        self.through_normalization(out, false)
    }

    /// [`Self::through_normalization`] for a quantity that a shift of all logits leaves as it is.
    pub fn through_shift(&self, gradient: &mut [T]) -> Result<()> {
        if self.given == Given::Logits {
            Ok(())
        } else {
            self.through_normalization(gradient, false)
        }
    }

    /// Turns cotangents c of the normalised logits, or `of_probs`, into the gradient by the
    /// parameters. For logits that is cⱼ − pⱼ Σc; what is said of an impossible category counts
    /// for nothing.
    fn through_normalization(&self, gradient: &mut [T], of_probs: bool) -> Result<()> {
        let (k, stored, totals) = (self.count, self.stored(), self.totals()?);
        let walk = self.rows.over(self.batch_shape());
        fill(Rows::new(gradient, k), self.row_cost(), |first, Rows { data: out, .. }, pulse| {
            let mut numbers = walk.from(first);
            // Rows are finished in order and packs overrun them, so they are read from a copy.
            let (together, mut copy) = (BLOCK.div_ceil(k) * k, Vec::new());
            for out in out.chunks_mut(together) {
                copy.clear();
                copy.extend_from_slice(out);
                copy.extend([T::ZERO; 16]);
                vectorized!(|simd| for start in (0..out.len()).step_by(k) {
                    let number = numbers.step();
                    let (row, share) =
                        (stored.get(number), 1.0 / (1.0 + totals.rest[number].wide()));
                    let mut sum = Sum::new(simd);
                    for at in pulse.steps(k, T::LANES) {
                        let c = Pack::load(simd, &copy[start + at..]);
                        let c = if of_probs { c * row.weight(simd, at) * share } else { c };
                        sum += row.possible(simd, at).select(c, 0.0);
                    }
                    let (sum, peak) = (sum.total(), Pack::splat(simd, row.peak));
                    for at in pulse.steps(k, T::LANES) {
                        let (c, possible) =
                            (Pack::load(simd, &copy[start + at..]), row.possible(simd, at));
                        let by_parameter = match (row.given, of_probs) {
                            (Given::Probs, true) => (c - sum) * share / peak,
                            (Given::Probs, false) => {
                                possible.select(c / row.parameter(simd, at), 0.0)
                                    - sum * share / peak
                            }
                            (Given::Logits, _) => {
                                let p = row.weight(simd, at) * share;
                                possible.select(
                                    if of_probs { p * (c - sum) } else { p.mul_add(-sum, c) },
                                    0.0,
                                )
                            }
                        };
                        by_parameter.store(&mut out[start + at..]);
                    }
                });
            }
            Ok(())
        })
    }
}
