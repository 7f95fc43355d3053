//! Log-probabilities of labels and of points of the simplex.

use super::weights::times_ln;
use super::{CategoricalBatch, PerCategory};
use crate::batch::{
    Arranger, BLOCK, Block, Cache, Demand, Gather, Partials, Pulse, Rows, Shape, Vectors, View,
    broadcast, fill, sweep,
};
use crate::distributions::family::{Family, Out};
use crate::error::Result;
use crate::math::{Pack, Real, lanewise, vectorized};
use crate::support::Support;
use crate::support::label::{Label, not_a_label};

/// The probability of every stored category and its logarithm, once enough labels have been scored.
#[derive(Debug, Default)]
pub struct Lookups<T> {
    labels: Demand,
    probs: Cache<Vec<T>>,
    logs: Cache<Vec<T>>,
}

impl<T: Real> CategoricalBatch<T> {
    /// With more labels than categories it pays to finish the categories, not the labels.
    fn lookup(&self, labels: usize, log: bool) -> Result<Option<&[T]>> {
        let Lookups { labels: demand, probs, logs } = &*self.lookups;
        let (table, quantity) =
            if log { (logs, PerCategory::NormalizedLogits) } else { (probs, PerCategory::Probs) };
        if table.get().is_none()
            && demand.add(labels).saturating_add(labels) <= self.parameter.data().len()
        {
            return Ok(None);
        }
        Ok(Some(table.get_or_make(|| self.tabulate(quantity))?))
    }

    pub(super) fn labels_shape<L>(&self, labels: &View<L>) -> Result<Shape> {
        broadcast(self.batch_shape(), labels.name, labels.shape())
    }

    /// Their probabilities, or the logarithms of those.
    pub fn score_labels<L: Label>(
        &self,
        labels: &View<L>,
        validate: bool,
        log: bool,
        out: Out<T>,
    ) -> Result<()> {
        let (shape, k) = (self.labels_shape(labels)?, self.count);
        let out = out.reserve(&shape)?;
        let (label_walk, row_walk) = (labels.layout.over(&shape), self.rows.over(&shape));
        let (given, rests, table) = (self.given, self.rests()?, self.lookup(out.len(), log)?);
        let (data, impossible) = match table {
            Some(table) => (table, if log { f64::NEG_INFINITY } else { 0.0 }),
            None => (self.parameter.data(), given.impossible()),
        };
        fill(Rows::new(out, 1), if row_walk.is_constant() { 0.6 } else { 4.0 }, |first, run, _| {
            let (mut values, mut rows) =
                (Gather::new(labels.data, &label_walk, first), row_walk.from(first));
            let [mut peaks, mut rests] =
                [&self.peaks[..], rests].map(|table| Gather::new(table, &row_walk, first));
            for (first, out) in (first..).step_by(BLOCK).zip(run.data.chunks_mut(BLOCK)) {
                let (values, mut illegal) = (values.take(out.len()), None);
                let mut pick = |i: usize, row: &[T], value: L| match value.category(row.len()) {
                    Some(j) => row[j],
                    None => note_illegal(&mut illegal, i, value, impossible),
                };
                let done =
                    if row_walk.is_constant() { look_up(&data[..k], values, out) } else { 0 };
                for (i, (out, &value)) in out.iter_mut().zip(values).enumerate().skip(done) {
                    *out = pick(i, &data[rows.step() * k..][..k], value);
                }
                if let Some((i, value)) = illegal.filter(|_| validate) {
                    return Err(labels.refuse(first + i, &shape, not_a_label(value)));
                }
                if table.is_none() {
                    let (peaks, rests) = (peaks.take(out.len()), rests.take(out.len()));
                    lanewise!(out, |out, peaks, rests| match log {
                        true => given.ln_weight(out, peaks) - rests.ln_1p(),
                        false => given.weight(out, peaks) * (1.0 / (rests + 1.0)),
                    });
                }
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
        let (events, shape) = self.events(value)?;
        let (out, given, packing) = (out.reserve(&shape)?, self.given, self.packing);
        let ([value_walk, row_walk], totals) =
            ([&events.layout, &self.rows].map(|layout| layout.over(&shape)), self.ln_totals()?);
        fill(Rows::new(out, 1), self.row_cost() / 2.0, |first, run, pulse| {
            let mut values =
                Vectors::new(value.data, (&value_walk, 1), first, Arranger::new(packing, 0.0));
            let (mut rows, mut totals) =
                (self.distributions(&row_walk, first), Gather::new(totals, &row_walk, first));
            let mut partials = [(); 2].map(|()| packing.partials(run.data.len()));
            for (first, out) in
                (first..).step_by(packing.block()).zip(run.data.chunks_mut(packing.block()))
            {
                let (e, (x, peaks), totals) =
                    (values.take(out.len()), rows.take(out.len()), totals.take(out.len()));
                if self.pick_one_hot(&e, &x, &mut partials, out, pulse) {
                    lanewise!(out, |out, peaks, totals| given.ln_weight(out, peaks) - totals);
                    continue;
                } else if validate {
                    let verdict = Support::Simplex.verify_vectors(&e, self.count, out, pulse);
                    verdict
                        .map_err(|(i, violation)| events.refuse(first + i, &shape, violation))?;
                }
                vectorized!(|simd| for group in packing.groups(simd, out.len(), pulse) {
                    let (peak, total) = (group.get(peaks), group.get(totals));
                    let [sum] =
                        sweep!(group, |_, e, x| [times_ln(e, given.ln_weight(x, peak) - total)]);
                    group.put(sum, &mut partials[0]);
                });
                partials[0].sums(out);
            }
            Ok(())
        })
    }

    /// If every vector `e` is one-hot, which spares a logarithm for each category, writes the
    /// parameters that they pick and returns true.
    fn pick_one_hot(
        &self,
        e: &Block<T>,
        x: &Block<T>,
        [picks, sums]: &mut [Partials<T>; 2],
        out: &mut [T],
        pulse: &Pulse,
    ) -> bool {
        let all_binary = vectorized!(|simd| {
            let mut stray = Pack::<T, _>::zero(simd).bits();
            for group in self.packing.groups(simd, out.len(), pulse) {
                let [picked, sum] = sweep!(group, |_, e, x| {
                    stray |= e.mul_add(e, -e).bits();
                    [e.ne(0.0).keep(x), e]
                });
                group.put(picked, picks);
                group.put(sum, sums);
            }
            Pack::<T, _>::from_bits(stray).eq(0.0).all()
        });
        sums.sums(out);
        let one_hot = out.iter().fold(all_binary, |all, &sum| all & (sum == T::ONE));
        picks.sums(out);
        one_hot
    }
}

/// Picks from one row, eight labels a turn, and says how far it got before an illegal one or the
/// last few.
#[inline(never)]
fn look_up<T: Real, L: Label>(row: &[T], labels: &[L], out: &mut [T]) -> usize {
    let eights = labels.as_chunks::<8>().0.iter().zip(out.as_chunks_mut::<8>().0);
    for (turn, (labels, out)) in eights.enumerate() {
        for (out, label) in out.iter_mut().zip(labels) {
            let Some(j) = label.category(row.len()) else { return 8 * turn };
            *out = row[j];
        }
    }
    labels.len() / 8 * 8
}

#[cold]
fn note_illegal<T: Real, L>(first: &mut Option<(usize, L)>, i: usize, value: L, result: f64) -> T {
    first.get_or_insert((i, value));
    T::of(result)
}
