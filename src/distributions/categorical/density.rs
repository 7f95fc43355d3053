//! Log-probabilities of labels and of points of the simplex.

use super::CategoricalBatch;
use super::row::{Given, times_ln};
use crate::batch::{BLOCK, Gather, Rows, Shape, View, Violation, broadcast, count, fill};
use crate::distributions::family::{Family, Out};
use crate::error::Result;
use crate::math::{Pack, Real, Sum, lanewise, vectorized};
use crate::support::{Support, label};

/// A type that labels can be given in.
pub trait Label: Copy + Default + Sync {
    /// The category, if this is a whole number below `count`.
    fn category(self, count: usize) -> Option<usize>;
    fn number(self) -> f64;
}

macro_rules! integer_labels {
    ($($integer:ty),*) => {$(
        impl Label for $integer {
            #[inline(always)]
            fn category(self, count: usize) -> Option<usize> {
                ((self as u64) < count as u64).then_some(self as usize)
            }

            fn number(self) -> f64 {
                self as f64
            }
        }
    )*};
}

integer_labels!(i64, usize);

impl Label for f64 {
    #[inline(always)]
    fn category(self, count: usize) -> Option<usize> {
        label(self, count)
    }

    fn number(self) -> f64 {
        self
    }
}

impl<T: Real> CategoricalBatch<T> {
    pub(super) fn labels_shape<L>(&self, labels: &View<L>) -> Result<Shape> {
        broadcast(self.batch_shape(), labels.name, labels.shape())
    }

    pub fn log_prob_of_labels<L: Label>(
        &self,
        labels: &View<L>,
        validate: bool,
        out: Out<T>,
    ) -> Result<()> {
        let shape = self.labels_shape(labels)?;
        let (out, batch) = (out.reserve(&shape)?, self.for_logarithms(count(&shape))?);
        let (label_walk, row_walk) = (labels.layout.over(&shape), batch.rows.over(&shape));
        let (data, totals, k) = (batch.parameter.data(), batch.totals()?, batch.count);
        let impossible = T::of(batch.given.impossible());
        fill(Rows::new(out, 1), if row_walk.is_constant() { 1.0 } else { 4.0 }, |first, run, _| {
            let mut values = Gather::new(labels.data, &label_walk, first);
            let [mut peaks, mut totals] =
                [&batch.peaks[..], &totals.ln].map(|table| Gather::new(table, &row_walk, first));
            let mut rows = row_walk.from(first);
            for (first, out) in (first..).step_by(BLOCK).zip(run.data.chunks_mut(BLOCK)) {
                let (values, mut all_legal) = (values.take(out.len()), true);
                let mut pick = |row: &[T], value: &L| {
                    value.category(row.len()).map(|j| row[j]).unwrap_or_else(|| {
                        all_legal = false;
                        impossible
                    })
                };
                let pairs = out.iter_mut().zip(values);
                if row_walk.is_constant() {
                    pairs.for_each(|(out, value)| *out = pick(&data[..k], value));
                } else {
                    pairs
                        .for_each(|(out, value)| *out = pick(&data[rows.step() * k..][..k], value));
                }
                if validate && !all_legal {
                    let i =
                        values.iter().position(|value| value.category(k).is_none()).unwrap_or(0);
                    let rule =
                        "a label is a whole number from 0 to one below the number of categories";
                    return Err(labels.refuse(
                        first + i,
                        &shape,
                        Violation::entry(&[], values[i].number(), rule),
                    ));
                }
                let (peaks, totals) = (peaks.take(out.len()), totals.take(out.len()));
                lanewise!(out, |out, peaks, totals| batch.given.ln_weight(out, peaks) - totals);
            }
            Ok(())
        })
    }

    pub(super) fn log_prob_of_vectors(
        &self,
        value: &View<T>,
        validate: bool,
        out: Out<T>,
    ) -> Result<()> {
        let ((events, shape), k) = (self.events(value)?, self.count);
        let (out, batch) =
            (out.reserve(&shape)?, self.for_logarithms(count(&shape).saturating_mul(k))?);
        let walks = [&events.layout, &batch.rows].map(|layout| layout.over(&shape));
        let (stored, totals) = (batch.stored(), batch.totals()?);
        fill(Rows::new(out, 1), batch.row_cost() / 2.0, |first, run, pulse| {
            let [mut vectors, mut rows] = walks.each_ref().map(|walk| walk.from(first));
            vectorized!(|simd| {
                for (position, out) in (first..).zip(run.data) {
                    let (vector, number) = (&value.data[vectors.step()..], rows.step());
                    if validate {
                        let verdict = Support::Simplex.verify_vector(simd, vector, k, pulse);
                        verdict.map_err(|violation| events.refuse(position, &shape, violation))?;
                    }
                    let (row, ln_total) =
                        (stored.get(number), Pack::splat(simd, totals.ln[number]));
                    let mut sum = Sum::new(simd);
                    for at in pulse.steps(k, T::LANES) {
                        let e = Pack::load(simd, &vector[at..]).keep_first(k - at);
                        // Most of a one-hot vector needs no logarithm.
                        let skipped = row.given == Given::Probs && e.eq(0.0).all();
                        sum += if skipped {
                            e
                        } else {
                            times_ln(e, row.ln_weight(simd, at) - ln_total)
                        };
                    }
                    *out = T::of(sum.total());
                }
                Ok(())
            })
        })
    }
}
