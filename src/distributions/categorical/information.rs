//! Entropy and divergence, each in one sweep.

use super::CategoricalBatch;
use super::weights::{Given, Rests, times_ln};
use crate::batch::{Block, Gather, Group, Partials, Pulse, Rows, Tally, Walk, fill, tally};
use crate::distributions::family::{Out, pair_shape};
use crate::error::Result;
use crate::math::{Mask, Pack, Real, Simd, lanewise, specialized, vectorized};

/// Means over categories, with a block's weights: Σ w·f / (1 + rest).
struct Averager<'a, T> {
    sums: Partials<T>,
    /// Rests are found in the same sweep, unless they are known.
    known: Option<Gather<'a, T>>,
    found: Rests<T>,
    rests: Vec<T>,
}

impl<'a, T: Real> Averager<'a, T> {
    fn new(batch: &'a CategoricalBatch<T>, walk: &'a Walk, first: usize, rows: usize) -> Self {
        let known = batch.rests.get().filter(|_| batch.given == Given::Probs);
        Self {
            sums: batch.packing.partials(rows),
            known: known.map(|rests| Gather::new(rests, walk, first)),
            found: Rests::new(batch.packing, if known.is_some() { 0 } else { rows }),
            rests: Vec::new(),
        }
    }

    /// Takes the tally of w and w·f.
    #[inline(always)]
    fn put<S: Simd>(&mut self, group: Group<S>, given: Given, tally: Tally<Pack<T, S>>) {
        group.put(tally.sum, &mut self.sums);
        if given == Given::Logits {
            self.found.put(group, tally.largest, tally.others);
        }
    }

    /// Writes the block's means, and returns its rests.
    fn finish(&mut self, out: &mut [T]) -> &[T] {
        let rests = match &mut self.known {
            Some(known) => known.take(out.len()),
            None => {
                self.rests.resize(out.len(), T::ZERO);
                self.found.finish(&mut self.rests);
                &self.rests
            }
        };
        self.sums.sums(out);
        lanewise!(out, |out, rests| out / (rests + 1.0));
        rests
    }
}

impl<T: Real> CategoricalBatch<T> {
    /// ln Σw − Σ w ln w / Σw.
    pub(super) fn entropies(&self, out: Out<T>) -> Result<()> {
        let (given, packing, walk) = (self.given, self.packing, self.rows.over(&self.rows.shape));
        fill(Rows::new(out.reserve(&self.rows.shape)?, 1), self.row_cost(), |first, run, pulse| {
            let mut rows = self.distributions(&walk, first);
            let mut means = Averager::new(self, &walk, first, run.data.len());
            for out in run.data.chunks_mut(packing.block()) {
                let (x, peaks) = rows.take(out.len());
                vectorized!(|simd| specialized!(
                    given as Given,
                    Given::ALL,
                    for group in packing.groups(simd, out.len(), pulse) {
                        let peak = group.get(peaks);
                        let tally = tally!(group, 0.0, |x| {
                            let weight = given.weight(x, peak);
                            [weight, given.weight_times_ln(weight, x, peak)]
                        });
                        means.put(group, given, tally);
                    }
                ));
                let rests = means.finish(out);
                lanewise!(out, |out, rests| rests.ln_1p() - out);
            }
            Ok(())
        })
    }

    /// Σ w ln(w/v) / Σw − ln Σw + ln Σv, for weights w of self and v of the other.
    pub(super) fn divergences(&self, other: &Self, out: Out<T>) -> Result<()> {
        let shape = pair_shape(self, other)?;
        let (out, packing, q_totals) = (out.reserve(&shape)?, self.packing, other.ln_totals()?);
        let [p_walk, q_walk] = [self, other].map(|batch| batch.rows.over(&shape));
        fill(Rows::new(out, 1), 1.5 * self.row_cost(), |first, run, pulse| {
            let (mut ps, mut qs) =
                (self.distributions(&p_walk, first), other.distributions(&q_walk, first));
            let mut q_totals = Gather::new(q_totals, &q_walk, first);
            let mut means = Averager::new(self, &p_walk, first, run.data.len());
            for out in run.data.chunks_mut(packing.block()) {
                let (p, q) = (ps.take(out.len()), qs.take(out.len()));
                add_divergences(&mut means, [self, other], [p, q], pulse);
                let (rests, q_totals) = (means.finish(out), q_totals.take(out.len()));
                lanewise!(out, |out, rests, q_totals| (out + (q_totals - rests.ln_1p())).max(0.0));
            }
            Ok(())
        })
    }
}

fn add_divergences<T: Real>(
    means: &mut Averager<T>,
    [own, other]: [&CategoricalBatch<T>; 2],
    [(p, p_peaks), (q, q_peaks)]: [(Block<T>, &[T]); 2],
    pulse: &Pulse,
) {
    let (p_given, q_given) = (own.given, other.given);
    vectorized!(|simd| specialized!(
        p_given as Given,
        Given::ALL,
        specialized!(
            q_given as Given,
            Given::ALL,
            for group in own.packing.groups(simd, p_peaks.len(), pulse) {
                let p_peak = group.get(p_peaks);
                let ratios = Ratios::new([p_given, q_given], [p_peak, group.get(q_peaks)]);
                let tally = tally!(group, 0.0, |p, q| {
                    let weight = p_given.weight(p, p_peak);
                    if let Some(ln) = ratios.ordinary_ln(p, q) {
                        return [weight, weight * ln];
                    }
                    // However small its weight, a category that q rules out costs everything.
                    let ruled_out = p_given.possible(p) & q.eq(q_given.impossible());
                    [weight, ruled_out.select(f64::INFINITY, times_ln(weight, ratios.ln(p, q)))]
                });
                means.put(group, p_given, tally);
            }
        )
    ));
}

/// The ratios w/v of the weights of two distributions.
#[derive(Clone, Copy)]
pub(super) struct Ratios<T: Real, S: Simd> {
    given: [Given; 2],
    peaks: [Pack<T, S>; 2],
    /// For probabilities, the second peak over the first, or 0 if that is out of range.
    factor: Pack<T, S>,
}

impl<T: Real, S: Simd> Ratios<T, S> {
    #[inline(always)]
    pub fn new(given: [Given; 2], peaks: [Pack<T, S>; 2]) -> Self {
        let factor = peaks[1] / peaks[0];
        Self { given, peaks, factor: factor.is_normal().keep(factor) }
    }

    /// ln(w/v) wherever w > 0.
    #[inline(always)]
    pub fn ln(self, p: Pack<T, S>, q: Pack<T, S>) -> Pack<T, S> {
        let Self { given, peaks, .. } = self;
        let careful = given[0].ln_weight(p, peaks[0]) - given[1].ln_weight(q, peaks[1]);
        match self.quick_ln(p, q) {
            Some((ordinary, quick)) => ordinary.select(quick, careful),
            None => careful,
        }
    }

    /// The same, and finite everywhere, if one logarithm is enough for every lane.
    #[inline(always)]
    pub fn ordinary_ln(self, p: Pack<T, S>, q: Pack<T, S>) -> Option<Pack<T, S>> {
        let (ordinary, quick) = self.quick_ln(p, q)?;
        ordinary.all().then_some(quick)
    }

    /// For probabilities, the lanes in which one logarithm is enough, and that logarithm.
    #[inline(always)]
    fn quick_ln(self, p: Pack<T, S>, q: Pack<T, S>) -> Option<(Mask<T, S>, Pack<T, S>)> {
        if self.given != [Given::Probs; 2] {
            return None;
        }
        let scaled = p * self.factor;
        let ratio = scaled / q;
        Some((scaled.ge(T::TINY) & ratio.is_normal() | p.eq(0.0), ratio.ln_normal()))
    }
}
