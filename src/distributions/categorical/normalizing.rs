//! Gradients by the parameters, in two steps. Each quantity gives cotangents c of the normalised
//! logits, as if those were free. Normalising then makes the gradient by the logits cⱼ − pⱼ Σc.
//!
//! Where one category dominates, its own term would cancel in that. So the c of the peak is summed
//! apart from the others, and its gradient is (cⱼ · rest − Σ others) / (1 + rest).

use super::CategoricalBatch;
use super::information::Ratios;
use super::weights::{Given, times_ln};
use crate::batch::{
    Arranger, Block, Gather, Packing, Partials, Pulse, Vectors, View, Workspace, pull_back, sweep,
};
use crate::distributions::family::{Family, Statistic, check_cotangent, pair_shape};
use crate::error::Result;
use crate::math::{Real, vectorized};

/// Where the cotangents of a distribution come from. All are multiplied by one more number.
#[derive(Clone, Copy)]
pub enum Source<'a, T: Real> {
    /// Of the normalised logits.
    Logits(&'a View<'a, T>),
    /// The same, and already in the result's place.
    InPlace,
    /// Of a statistic of the one-hot vector.
    Statistic(Statistic, &'a View<'a, T>),
    Entropy,
    KlTo(&'a CategoricalBatch<T>),
    KlFrom(&'a CategoricalBatch<T>),
}

/// A block of distributions, or of other vectors beside them.
struct Operand<'a, T> {
    given: Given,
    vectors: Block<'a, T>,
    peaks: &'a [T],
    rests: &'a [T],
}

/// What the first step leaves for the second.
struct Cotangents<'a, T: Real> {
    source: Source<'a, T>,
    packing: Packing,
    /// c, or for a statistic c/p, since p = 0 has a derivative by probs.
    cs: Workspace<T>,
    probs: Workspace<T>,
    /// Σc over the categories at the peak, and over those below it.
    partials: [Partials<T>; 2],
    sums: [Vec<T>; 2],
}

impl<T: Real> CategoricalBatch<T> {
    pub(super) fn by_parameters(
        &self,
        source: Source<T>,
        factor: &View<T>,
        out: &mut [T],
    ) -> Result<()> {
        let (k, packing) = (self.count, self.packing);
        // Each source has a second operand, which is just these parameters if it needs none.
        let (other, vectors, shape) = match source {
            Source::Logits(view) | Source::Statistic(_, view) => {
                self.events(view).map(|(events, shape)| (self, Some(events), shape))?
            }
            Source::KlTo(other) | Source::KlFrom(other) => (other, None, pair_shape(self, other)?),
            _ => (self, None, self.rows.shape.clone()),
        };
        check_cotangent(factor, &shape)?;
        let vector_layout = vectors.as_ref().map_or(&other.rows, |vectors| &vectors.layout);
        let [p_walk, q_walk, vector_walk, g_walk] =
            [&self.rows, &other.rows, vector_layout, &factor.layout]
                .map(|layout| layout.over(&shape));
        let tables = [(self.rests()?, &p_walk), (other.rests()?, &q_walk), (factor.data, &g_walk)];
        pull_back(&shape, self.batch_shape(), k, out, 2.0 * self.row_cost(), |first, out, pulse| {
            let (mut ps, mut qs) =
                (self.distributions(&p_walk, first), other.distributions(&q_walk, first));
            let arranger = || Arranger::new(packing, 0.0);
            let mut vectors = vectors
                .as_ref()
                .map(|v| Vectors::new(v.data, (&vector_walk, 1), first, arranger()));
            let mut tables = tables.map(|(table, walk)| Gather::new(table, walk, first));
            let mut cotangents = Cotangents::new(source, packing, out.len() / k)?;
            let (mut in_place, mut spare) = (arranger(), Workspace::default());
            for out in out.chunks_mut(packing.block() * k) {
                let count = out.len() / k;
                let [rests, q_rests, gs] = tables.each_mut().map(|table| table.take(count));
                let (x, peaks) = ps.take(count);
                let (y, q_peaks) = match (source, &mut vectors) {
                    (_, Some(vectors)) => (vectors.take(count), peaks),
                    (Source::InPlace, _) => (in_place.dense(out, count), peaks),
                    (Source::Entropy, _) => (x, peaks),
                    _ => qs.take(count),
                };
                let p = Operand { given: self.given, vectors: x, peaks, rests };
                let q = Operand { given: other.given, vectors: y, peaks: q_peaks, rests: q_rests };
                cotangents.find(&p, &q, gs, pulse);
                packing.write(out, &mut spare, |out| cotangents.normalize(&p, out, pulse));
            }
            Ok(())
        })
    }
}

impl<'a, T: Real> Cotangents<'a, T> {
    fn new(source: Source<'a, T>, packing: Packing, rows: usize) -> Result<Self> {
        let (cs, probs) = (packing.workspace(rows)?, packing.workspace(rows)?);
        Ok(Self {
            source,
            packing,
            cs,
            probs,
            partials: [(); 2].map(|()| packing.partials(rows)),
            sums: Default::default(),
        })
    }

    /// The first step. A constant in a logarithm adds a multiple of p to c, which cancels.
    fn find(&mut self, own: &Operand<T>, other: &Operand<T>, factors: &[T], pulse: &Pulse) {
        let Self { source, packing, cs, probs, partials, sums } = self;
        let (given, x, y, cs, probs) =
            (own.given, own.vectors, other.vectors, &mut **cs, &mut **probs);
        vectorized!(|simd| for group in packing.groups(simd, factors.len(), pulse) {
            let (peak, rest, g) = (group.get(own.peaks), group.get(own.rests), group.get(factors));
            let share = 1.0 / (rest + 1.0);
            macro_rules! keep {
                (|$x:ident, $y:ident, $weight:ident, $p:ident| $kept:expr, $to_c:expr) => {
                    sweep!(group, |at, $x, $y| {
                        let $weight = given.weight($x, peak);
                        let $p = $weight * share;
                        let kept = $kept;
                        group.keep(kept, cs, at);
                        group.keep($p, probs, at);
                        let (c, at_peak) = (kept * $to_c, $x.eq(peak));
                        [at_peak.keep(c), (!at_peak).keep(c)]
                    })
                };
            }
            let [at_peak, below] = match *source {
                Source::Logits(_) | Source::InPlace => {
                    keep!(|x, y, weight, p| given.possible(x).keep(y * g), 1.0)
                }
                Source::Statistic(which, _) => keep!(
                    |x, y, weight, p| {
                        let complement = (1.0 - weight + rest) * share;
                        let (variance, slope) = (p * complement, y * (complement - p));
                        match which {
                            Statistic::Variance => slope,
                            Statistic::Stddev => {
                                variance.gt(0.0).keep(slope * 0.5 / variance.sqrt())
                            }
                            _ => y,
                        }
                    },
                    p
                ),
                Source::Entropy => keep!(
                    |x, y, weight, p| {
                        let _ = y;
                        -g * times_ln(p, given.ln_weight(x, peak))
                    },
                    1.0
                ),
                Source::KlTo(_) => {
                    let ratios = Ratios::new([given, other.given], [peak, group.get(other.peaks)]);
                    keep!(
                        |x, y, weight, p| g * match ratios.ordinary_ln(x, y) {
                            Some(ln) => p * ln,
                            // An infinite divergence has no gradient to speak of.
                            None => times_ln(p, other.given.possible(y).keep(ratios.ln(x, y))),
                        },
                        1.0
                    )
                }
                Source::KlFrom(_) => {
                    let (q_peak, factor) =
                        (group.get(other.peaks), -g / (group.get(other.rests) + 1.0));
                    keep!(
                        |x, y, weight, p| given
                            .possible(x)
                            .keep(other.given.weight(y, q_peak) * factor),
                        1.0
                    )
                }
            };
            group.put(at_peak, &mut partials[0]);
            group.put(below, &mut partials[1]);
        });
        for (partials, sums) in partials.iter().zip(sums) {
            sums.resize(factors.len(), T::ZERO);
            partials.sums(sums);
        }
    }

    /// The second step.
    fn normalize(&self, own: &Operand<T>, out: &mut [T], pulse: &Pulse) {
        let (given, x, cs, probs) = (own.given, own.vectors, &*self.cs, &*self.probs);
        let of_probs = matches!(self.source, Source::Statistic(..));
        let homogeneous = matches!(self.source, Source::Entropy | Source::KlTo(_));
        vectorized!(|simd| for group in self.packing.groups(simd, own.peaks.len(), pulse) {
            let (at_peak, below) = (group.get(&self.sums[0]), group.get(&self.sums[1]));
            let (peak, rest, sum) = (group.get(own.peaks), group.get(own.rests), at_peak + below);
            let share = 1.0 / (rest + 1.0);
            let through_total = sum * share / peak;
            sweep!(group, |at, x| {
                let (kept, p, is_peak) =
                    (group.recall(cs, at), group.recall(probs, at), x.eq(peak));
                let c = if of_probs { kept * p } else { kept };
                let by_logit =
                    is_peak.select((c * rest - (at_peak - c + below)) * share, p.mul_add(-sum, c));
                let mut gradient = given.by_parameter(by_logit, x);
                if given == Given::Probs && !homogeneous {
                    // This form also holds where p is 0, but both its terms can overflow.
                    let direct = if of_probs {
                        (kept - sum) * share / peak
                    } else {
                        given.by_parameter(c, x) - through_total
                    };
                    gradient = (is_peak | direct.is_nan()).select(gradient, direct);
                }
                group.write(gradient, out, at)
            });
        });
    }
}
