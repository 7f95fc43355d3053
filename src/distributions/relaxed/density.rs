//! The relaxed log-density and its gradients.
//!
//! Over the n possible categories, with y the logarithm of the value and z = x − τy, it is
//!
//! ```text
//! lnΓ(n) + (n − 1) ln τ + Σ zⱼ − n · ln Σ exp zⱼ        and, on the simplex, − Σ yⱼ
//! ```

use super::RelaxedBatch;
use crate::batch::{
    Arranger, Block, Gather, Partials, Pulse, Rows, Shape, Vectors, View, Violation, Walk,
    Workspace, count, fill, pull_back, sweep,
};
use crate::distributions::categorical::CategoricalBatch;
use crate::distributions::categorical::weights::{Distributions, Given, Rests};
use crate::distributions::family::{Argument, Family, Out, check_cotangent};
use crate::error::Result;
use crate::math::{Pack, Real, lanewise, specialized, vectorized};
use crate::support::Support;

/// What the threads of one call on values share.
struct Scoring<'a, T: Real> {
    relaxed: &'a RelaxedBatch<T>,
    categorical: &'a CategoricalBatch<T>,
    events: View<'a, T>,
    shape: Shape,
    validate: bool,
    /// Of the values, the rows and the temperatures.
    walks: [Walk; 3],
}

/// One thread's reading of consecutive values.
struct Reading<'a, T: Real> {
    scoring: &'a Scoring<'a, T>,
    position: usize,
    values: Vectors<'a, T>,
    rows: Distributions<'a, T>,
    temperatures: Gather<'a, T>,
    /// Workspaces.
    ys: Workspace<T>,
    weights: Workspace<T>,
    partials: [Partials<T>; 3],
    rests: Rests<T>,
}

/// A block of values that has been read.
struct Terms<'a, T> {
    value: Block<'a, T>,
    parameters: Block<'a, T>,
    temperatures: &'a [T],
    /// y, and exp z over its largest, as workspaces.
    ys: &'a [T],
    weights: &'a [T],
    /// n, or NaN for a value of density 0: off the face that the possible categories span.
    counts: Vec<T>,
    /// Σ z after subtracting the largest, less Σ y on the simplex.
    linear: Vec<T>,
    /// Σ exp z, less the 1 of the largest.
    rests: Vec<T>,
}

/// What a value has for an impossible category.
#[inline(always)]
fn absent(log_space: bool) -> f64 {
    if log_space { f64::NEG_INFINITY } else { 0.0 }
}

impl<'a, T: Real> Scoring<'a, T> {
    fn new(
        relaxed: &'a RelaxedBatch<T>,
        categorical: &'a CategoricalBatch<T>,
        value: &View<'a, T>,
        validate: bool,
    ) -> Result<Self> {
        let (events, shape) = relaxed.events(value)?;
        let walks = [&events.layout, &categorical.rows, &relaxed.temperature.layout]
            .map(|layout| layout.over(&shape));
        Ok(Self { relaxed, categorical, events, shape, validate, walks })
    }

    fn reading(&self, first: usize, values: usize) -> Result<Reading<'_, T>> {
        let (packing, [value_walk, row_walk, tau_walk]) = (self.categorical.packing, &self.walks);
        Ok(Reading {
            scoring: self,
            position: first,
            values: Vectors::new(
                self.events.data,
                (value_walk, 1),
                first,
                Arranger::new(packing, absent(self.relaxed.log_space)),
            ),
            rows: self.categorical.distributions(row_walk, first),
            temperatures: Gather::new(self.relaxed.temperature.data(), tau_walk, first),
            ys: packing.workspace(values)?,
            weights: packing.workspace(values)?,
            partials: [(); 3].map(|()| packing.partials(values)),
            rests: Rests::new(packing, values),
        })
    }

    /// Refuses the first entry of a block that has underflowed.
    #[cold]
    fn refuse_underflow(
        &self,
        position: usize,
        count: usize,
        value: &Block<T>,
        x: &Block<T>,
    ) -> Result<()> {
        let rule = "it has underflowed and lost its density; ExpRelaxedCategorical works in log \
                    space, where that does not happen";
        for i in 0..count {
            for (j, (&entry, x)) in
                value.vector(i).iter().zip(&x.vector(i)[..self.categorical.count]).enumerate()
            {
                if x.wide() > self.categorical.given.impossible()
                    && entry.wide() <= self.relaxed.floor
                {
                    return Err(self.events.refuse(
                        position + i,
                        &self.shape,
                        Violation::entry(&[j], entry, rule),
                    ));
                }
            }
        }
        Ok(())
    }
}

impl<T: Real> Reading<'_, T> {
    /// Reads the next `count` values. Each step is taken for them all, so that none waits for its
    /// own sums.
    fn read(&mut self, count: usize, pulse: &Pulse) -> Result<Terms<'_, T>> {
        let Self { scoring, ys, weights, partials: [ns, sums, bests], rests, .. } = self;
        let CategoricalBatch { count: k, given, packing, .. } = *scoring.categorical;
        let (log_space, ys, weights) = (scoring.relaxed.log_space, &mut **ys, &mut **weights);
        let (value, (x, peaks), taus) =
            (self.values.take(count), self.rows.take(count), self.temperatures.take(count));
        let [mut counts, mut linear, mut best, mut ln_product] =
            [(); 4].map(|()| vec![T::ZERO; count]);
        let position = self.position;
        self.position += count;
        if scoring.validate {
            let support = if log_space { Support::LogSimplex } else { Support::Simplex };
            support.verify_vectors(&value, k, &mut linear, pulse).map_err(|(i, violation)| {
                scoring.events.refuse(position + i, &scoring.shape, violation)
            })?;
        }
        let underflows = vectorized!(|simd| specialized!(
            given as Given,
            Given::ALL,
            specialized!(log_space as bool, [true, false], {
                let nothing = Pack::splat(simd, T::of(f64::NEG_INFINITY));
                let mut least = -nothing;
                for group in packing.groups(simd, count, pulse) {
                    // z is kept divided by max(τ, 1), which is in range at any temperature.
                    let (peak, tau, mut largest) = (group.get(peaks), group.get(taus), nothing);
                    let (shrink, slope) = (1.0 / tau.max(1.0), -tau.min(1.0));
                    let [n, sum] = sweep!(group, |at, value, x| {
                        let (possible, present) = (given.possible(x), value.ne(absent(log_space)));
                        let own = possible.select(value, 1.0);
                        let y = if log_space { possible.keep(value) } else { own.ln() };
                        let z = y.mul_add(slope, given.ln_weight(x, peak) * shrink);
                        (least, largest) = (least.min(own), largest.max(z));
                        group.keep(y, ys, at);
                        group.keep(z, weights, at);
                        [(possible ^ present).select(f64::NAN, possible.keep(x.constant(1.0))), y]
                    });
                    group.put(n, ns);
                    group.put(largest, bests);
                    if !log_space {
                        group.put(sum, sums);
                    }
                }
                !log_space && !least.gt(scoring.relaxed.floor).all()
            })
        ));
        if underflows {
            scoring.refuse_underflow(position, count, &value, &x)?;
        }
        ns.sums(&mut counts);
        bests.largest(&mut best);
        if !log_space {
            sums.sums(&mut ln_product);
        }
        vectorized!(|simd| for group in packing.groups(simd, count, pulse) {
            let (best, stretch, mut largest) =
                (group.get(&best), group.get(taus).max(1.0), group.zero());
            let impossible = Pack::splat(simd, T::of(given.impossible()));
            let [others, sum] = sweep!(group, |at, x| {
                let z = (group.recall(weights, at) - best) * stretch;
                let weight = z.exp_nonpositive();
                group.keep(weight, weights, at);
                [largest.keep_larger(weight), x.gt(impossible).keep(z)]
            });
            rests.put(group, largest, others);
            group.put(sum, sums);
        });
        sums.sums(&mut linear);
        linear.iter_mut().zip(ln_product).for_each(|(linear, ln_product)| *linear -= ln_product);
        rests.finish(&mut best);
        let rests = best;
        Ok(Terms { value, parameters: x, temperatures: taus, ys, weights, counts, linear, rests })
    }
}

impl<T: Real> RelaxedBatch<T> {
    pub(super) fn log_density(&self, value: &View<T>, validate: bool, out: Out<T>) -> Result<()> {
        let batch = self.categorical.for_logarithms(count(value.shape()))?;
        let scoring = Scoring::new(self, batch, value, validate)?;
        fill(
            Rows::new(out.reserve(&scoring.shape)?, 1),
            4.0 * batch.row_cost(),
            |first, run, pulse| {
                let (mut reading, mut ln_gamma) =
                    (scoring.reading(first, run.data.len())?, (T::ONE, T::ZERO));
                for out in run.data.chunks_mut(batch.packing.block()) {
                    let Terms { temperatures: tau, counts: n, linear, rests, .. } =
                        reading.read(out.len(), pulse)?;
                    for (out, &n) in out.iter_mut().zip(&n) {
                        if n != ln_gamma.0 {
                            ln_gamma = (n, T::of(libm::lgamma(n.wide())));
                        }
                        *out = ln_gamma.1;
                    }
                    lanewise!(out, |out, tau, n, linear, rests| {
                        n.is_nan().select(
                            f64::NEG_INFINITY,
                            out + (n - 1.0) * tau.ln() + linear - n * rests.ln_1p(),
                        )
                    });
                }
                Ok(())
            },
        )
    }

    /// Every derivative follows from cⱼ = 1 − n · softmax(z)ⱼ, the one by zⱼ.
    pub(super) fn log_density_vjp(
        &self,
        value: &View<T>,
        by: Argument,
        cotangent: &View<T>,
        out: Out<T>,
    ) -> Result<()> {
        let (batch, log_space) = (&self.categorical, self.log_space);
        let (scoring, given, packing) =
            (Scoring::new(self, batch, value, false)?, batch.given, batch.packing);
        check_cotangent(cotangent, &scoring.shape)?;
        let (argument, width, out) = match by {
            Argument::Value => (scoring.events.shape(), batch.count, out.reserve(value.shape())?),
            _ => self.gradient_target(by, out)?,
        };
        let walk = cotangent.layout.over(&scoring.shape);
        pull_back(
            &scoring.shape,
            argument,
            width,
            out,
            5.0 * batch.row_cost(),
            |first, out, pulse| {
                let (mut reading, mut gs) = (
                    scoring.reading(first, out.len() / width)?,
                    Gather::new(cotangent.data, &walk, first),
                );
                let (mut spare, mut partials) =
                    (Workspace::default(), packing.partials(out.len() / width));
                for out in out.chunks_mut(packing.block() * width) {
                    let count = out.len() / width;
                    let (terms, gs) = (reading.read(count, pulse)?, gs.take(count));
                    let Terms { value, parameters: x, temperatures: taus, counts: ns, .. } = &terms;
                    let mut kernel = |out: &mut [T]| {
                        vectorized!(|simd| for group in packing.groups(simd, count, pulse) {
                            let (n, tau, g) = (group.get(ns), group.get(taus), group.get(gs));
                            let (factor, has_density) =
                                (-n / (group.get(&terms.rests) + 1.0), !n.is_nan());
                            let [sum] = sweep!(group, |at, value, x| {
                                let c = group.recall(terms.weights, at).mul_add(factor, 1.0);
                                let gradient = match by {
                                    Argument::Temperature => {
                                        return [c * group.recall(terms.ys, at)];
                                    }
                                    Argument::Weights => given.by_parameter(c * g, x),
                                    _ if log_space => c * -tau * g,
                                    _ => c.mul_add(-tau, -1.0) * g / value,
                                };
                                group.write(
                                    (has_density & given.possible(x)).keep(gradient),
                                    out,
                                    at,
                                );
                                [c]
                            });
                            if by == Argument::Temperature {
                                group.put(sum, &mut partials);
                            }
                        });
                    };
                    if by == Argument::Temperature {
                        kernel(out);
                        partials.sums(out);
                        lanewise!(out, |out, ns, taus, gs| (!ns.is_nan())
                            .keep(gs * ((ns - 1.0) / taus - out)));
                    } else {
                        packing.write(out, &mut spare, kernel);
                    }
                }
                Ok(())
            },
        )
    }
}
