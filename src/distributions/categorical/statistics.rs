//! Probabilities, moments, entropy and divergence.

use super::CategoricalBatch;
use super::row::{Given, Rest, times_ln};
use crate::batch::{BLOCK, Layout, Rows, fill, join, map};
use crate::distributions::family::{Out, pair_shape};
use crate::error::Result;
use crate::math::{Pack, Real, Sum, lanewise, vectorized};

/// A number for each category.
#[derive(Clone, Copy, PartialEq)]
pub enum PerCategory {
    Probs,
    /// As given, or else normalised.
    Logits,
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
        let (k, stored, totals, walk) =
            (self.count, self.stored(), self.totals()?, rows.over(&rows.shape));
        fill(Rows::new(out, k), 1.5 * self.row_cost(), |first, Rows { data: out, .. }, pulse| {
            let mut numbers = walk.from(first);
            vectorized!(|simd| for start in (0..out.len()).step_by(k) {
                let number = numbers.step();
                let (row, rest) = (stored.get(number), Pack::splat(simd, totals.rest[number]));
                let share = 1.0 / (rest + 1.0);
                for at in pulse.steps(k, T::LANES) {
                    let numbers = match quantity {
                        PerCategory::Mode => Pack::zero(simd),
                        PerCategory::Logits if row.given == Given::Logits => {
                            row.parameter(simd, at)
                        }
                        PerCategory::LnWeights => row.ln_weight(simd, at),
                        PerCategory::Logits | PerCategory::NormalizedLogits => {
                            row.ln_weight(simd, at) - Pack::splat(simd, totals.ln[number])
                        }
                        PerCategory::Probs => row.weight(simd, at) * share,
                        PerCategory::Variance | PerCategory::Stddev => {
                            let weight = row.weight(simd, at);
                            let variance = weight * share * ((1.0 - weight + rest) * share);
                            if quantity == PerCategory::Stddev { variance.sqrt() } else { variance }
                        }
                    };
                    numbers.store(&mut out[start + at..]);
                }
                if quantity == PerCategory::Mode {
                    out[start + row.mode()] = T::ONE;
                }
            });
            Ok(())
        })
    }

    /// The first likeliest label of each distribution.
    pub fn modes(&self, out: Out<i64>) -> Result<()> {
        let (stored, walk) = (self.stored(), self.rows.over(&self.rows.shape));
        fill(Rows::new(out.reserve(&self.rows.shape)?, 1), self.row_cost(), |first, run, _| {
            let mut numbers = walk.from(first);
            run.data.fill_with(|| stored.get(numbers.step()).mode() as i64);
            Ok(())
        })
    }

    /// NaN for each distribution: labels are names, and have no moments.
    pub fn undefined(&self, out: Out<T>) -> Result<()> {
        map::<T, T, 0>(&self.rows.shape, [], out, 0.3, |[], out| out.fill(T::of(f64::NAN)))
    }

    /// ln Σw − Σ w ln w / Σw, in one pass.
    pub(super) fn entropies(&self, out: Out<T>) -> Result<()> {
        let (stored, walk) = (self.stored(), self.rows.over(&self.rows.shape));
        fill(Rows::new(out.reserve(&self.rows.shape)?, 1), self.row_cost(), |first, run, pulse| {
            let (mut numbers, mut rests) =
                (walk.from(first), vec![T::ZERO; BLOCK.min(run.data.len())]);
            for out in run.data.chunks_mut(BLOCK) {
                vectorized!(|simd| for (out, row_rest) in out.iter_mut().zip(&mut rests) {
                    let row = stored.get(numbers.step());
                    let (mut rest, mut sum) = (Rest::new(simd), Sum::new(simd));
                    for at in pulse.steps(row.count, T::LANES) {
                        let weight = row.weight(simd, at);
                        rest.add(weight);
                        sum += times_ln(weight, row.ln_weight(simd, at));
                    }
                    (*out, *row_rest) = (T::of(sum.total()), T::of(rest.total()));
                });
                lanewise!(out, |out, rests| rests.ln_1p() - out / (rests + 1.0));
            }
            Ok(())
        })
    }

    /// Σ w ln(w/v) / Σw − ln Σw + ln Σv, in one pass, for weights w of self and v of the other.
    pub(super) fn divergences(&self, other: &Self, out: Out<T>) -> Result<()> {
        let shape = pair_shape(self, other)?;
        let walks = [self, other].map(|batch| batch.rows.over(&shape));
        let (own, theirs) = (self.stored(), other.stored());
        fill(Rows::new(out.reserve(&shape)?, 1), 2.0 * self.row_cost(), |first, run, pulse| {
            let [mut ps, mut qs] = walks.each_ref().map(|walk| walk.from(first));
            let [mut p_rests, mut q_rests] =
                [(); 2].map(|()| vec![T::ZERO; BLOCK.min(run.data.len())]);
            for out in run.data.chunks_mut(BLOCK) {
                vectorized!(|simd| for (i, out) in out.iter_mut().enumerate() {
                    let (p, q) = (own.get(ps.step()), theirs.get(qs.step()));
                    let (mut p_rest, mut q_rest, mut sum) =
                        (Rest::new(simd), Rest::new(simd), Sum::new(simd));
                    for at in pulse.steps(p.count, T::LANES) {
                        let weight = p.weight(simd, at);
                        p_rest.add(weight);
                        q_rest.add(q.weight(simd, at));
                        let term = times_ln(weight, p.ln_weight(simd, at) - q.ln_weight(simd, at));
                        // However small its weight, a category that q rules out costs everything.
                        sum += (p.possible(simd, at) & !q.possible(simd, at))
                            .select(f64::INFINITY, term);
                    }
                    *out = T::of(sum.total());
                    (p_rests[i], q_rests[i]) = (T::of(p_rest.total()), T::of(q_rest.total()));
                });
                lanewise!(out, |out, p_rests, q_rests| {
                    (out / (p_rests + 1.0) + (q_rests.ln_1p() - p_rests.ln_1p())).max(0.0)
                });
            }
            Ok(())
        })
    }
}
