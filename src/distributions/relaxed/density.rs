//! The relaxed log-density and its gradients.
//!
//! Over the n possible categories, with y the logarithm of the value and z = x − τy, it is
//!
//! ```text
//! lnΓ(n) + (n − 1) ln τ + Σ zⱼ − n · ln Σ exp zⱼ        and, on the simplex, − Σ yⱼ
//! ```

use super::RelaxedBatch;
use crate::batch::{
    BLOCK, Offsets, Pulse, Rows, Shape, View, Violation, Walk, count, fill, pull_back, zeroed,
};
use crate::distributions::categorical::CategoricalBatch;
use crate::distributions::categorical::row::{Rest, Row};
use crate::distributions::family::{Argument, Family, NO_DERIVATIVE, Out, check_cotangent};
use crate::error::Result;
use crate::math::{Pack, Real, Sum, lanewise, vectorized};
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

/// One value that has been read.
struct Point<'a, T> {
    value: &'a [T],
    row: Row<'a, T>,
    temperature: T,
    /// n, or 0 if the value is off the face of the simplex that the possible categories span.
    possible: u32,
    /// The largest y or z, whichever the reading has got to.
    peak: T,
    /// Σ z after subtracting the largest, less Σ y on the simplex.
    linear: f64,
    /// Σ exp z, less the 1 of the largest.
    rest: f64,
}

/// One thread's reading of consecutive values, a block at a time.
struct Reading<'a, T: Real> {
    scoring: &'a Scoring<'a, T>,
    position: usize,
    offsets: [Offsets<'a>; 3],
    points: Vec<Point<'a, T>>,
    /// For each value, in whole packs: y less its largest, and exp z over its largest.
    ys: Vec<T>,
    weights: Vec<T>,
}

impl<'a, T: Real> Scoring<'a, T> {
    fn new(relaxed: &'a RelaxedBatch<T>, value: &View<'a, T>, validate: bool) -> Result<Self> {
        let (events, shape) = relaxed.events(value)?;
        let logarithms = count(&shape).saturating_mul(relaxed.categorical.count);
        let categorical = relaxed.categorical.for_logarithms(logarithms)?;
        let walks = [&events.layout, &categorical.rows, &relaxed.temperature.layout]
            .map(|layout| layout.over(&shape));
        Ok(Self { relaxed, categorical, events, shape, validate, walks })
    }

    fn width(&self) -> usize {
        self.categorical.count.next_multiple_of(T::LANES)
    }

    fn block(&self) -> usize {
        BLOCK.div_ceil(self.width())
    }

    fn reading(&self, first: usize, values: usize) -> Result<Reading<'_, T>> {
        let (offsets, size) = (
            self.walks.each_ref().map(|walk| walk.from(first)),
            values.min(self.block()) * self.width(),
        );
        Ok(Reading {
            scoring: self,
            position: first,
            offsets,
            points: Vec::new(),
            ys: zeroed(size)?,
            weights: zeroed(size)?,
        })
    }

    #[cold]
    fn underflow(&self, value: &[T], row: Row<T>) -> Violation {
        let lost = |&j: &usize| {
            row.data[j].wide() > row.given.impossible() && value[j].wide() <= self.relaxed.floor
        };
        let j = (0..row.count).find(lost).unwrap_or(0);
        let rule = "it has underflowed and lost its density; ExpRelaxedCategorical works in log space, \
                    where that does not happen";
        Violation::entry(&[j], value[j], rule)
    }
}

impl<T: Real> Reading<'_, T> {
    /// Reads the next `count` values. Each step is taken for them all, so that none waits for its
    /// own sums.
    fn read(&mut self, count: usize, pulse: &Pulse) -> Result<()> {
        let Self { scoring, offsets: [values, rows, taus], points, ys, weights, position } = self;
        let (relaxed, stored, events) =
            (scoring.relaxed, scoring.categorical.stored(), &scoring.events);
        let (k, width, log_space) = (relaxed.categorical.count, scoring.width(), relaxed.log_space);
        let support = if log_space { Support::LogSimplex } else { Support::Simplex };
        points.clear();
        vectorized!(|simd| {
            let nothing = Pack::splat(simd, T::of(f64::NEG_INFINITY));
            for ys in ys.chunks_exact_mut(width).take(count) {
                let (value, row) = (&events.data[values.step()..], stored.get(rows.step()));
                let refuse = |violation| events.refuse(*position, &scoring.shape, violation);
                if scoring.validate {
                    support.verify_vector(simd, value, k, pulse).map_err(refuse)?;
                }
                let (mut peak, mut sum, mut possible, mut on_face) =
                    (nothing, Sum::new(simd), 0, true);
                for at in pulse.steps(k, T::LANES) {
                    let (given, open) = (Pack::load(simd, &value[at..]), row.possible(simd, at));
                    let absent = if log_space { f64::NEG_INFINITY } else { 0.0 };
                    let given = given.pad_from(k - at, absent);
                    if !log_space && (open & given.le(relaxed.floor)).any() {
                        return Err(refuse(scoring.underflow(value, row)));
                    }
                    on_face &= open.bits() == (!given.eq(absent)).bits();
                    let y = open
                        .select(if log_space { given } else { open.select(given, 1.0).ln() }, 0.0);
                    y.store(&mut ys[at..]);
                    sum += y;
                    peak = peak.max(open.select(y, nothing));
                    possible += open.bits().count_ones();
                }
                let (temperature, linear) = (
                    relaxed.temperature.data()[taus.step()],
                    if log_space { 0.0 } else { -sum.total() },
                );
                let possible = if on_face { possible } else { 0 };
                points.push(Point {
                    value,
                    row,
                    temperature,
                    possible,
                    peak: peak.largest(),
                    linear,
                    rest: 0.0,
                });
                *position += 1;
            }
            // Shifting y changes nothing, and keeps τy in range at any temperature.
            for ((point, ys), zs) in points
                .iter_mut()
                .zip(ys.chunks_exact_mut(width))
                .zip(weights.chunks_exact_mut(width))
            {
                let mut peak = nothing;
                for at in pulse.steps(k, T::LANES) {
                    let y = Pack::load(simd, &ys[at..]) - Pack::splat(simd, point.peak);
                    let y = point.row.possible(simd, at).select(y, 0.0);
                    let z = y.mul_add(
                        Pack::splat(simd, -point.temperature),
                        point.row.ln_weight(simd, at),
                    );
                    y.store(&mut ys[at..]);
                    z.store(&mut zs[at..]);
                    peak = peak.max(z);
                }
                point.peak = peak.largest();
            }
            for (point, zs) in points.iter_mut().zip(weights.chunks_exact_mut(width)) {
                let (mut sum, mut rest) = (Sum::new(simd), Rest::new(simd));
                for at in pulse.steps(k, T::LANES) {
                    let z = Pack::load(simd, &zs[at..]) - Pack::splat(simd, point.peak);
                    let weight = z.exp();
                    sum += point.row.possible(simd, at).select(z, 0.0);
                    rest.add(weight);
                    weight.store(&mut zs[at..]);
                }
                (point.linear, point.rest) = (point.linear + sum.total(), rest.total());
                if point.peak.wide() == f64::INFINITY {
                    point.possible = 0;
                }
            }
            Ok(())
        })
    }
}

impl<T: Real> RelaxedBatch<T> {
    pub(super) fn log_density(&self, value: &View<T>, validate: bool, out: Out<T>) -> Result<()> {
        let scoring = Scoring::new(self, value, validate)?;
        fill(
            Rows::new(out.reserve(&scoring.shape)?, 1),
            4.0 * self.categorical.row_cost(),
            |first, run, pulse| {
                let mut reading = scoring.reading(first, run.data.len())?;
                let (mut rests, mut temperatures, mut ln_gamma) =
                    (Vec::new(), Vec::new(), (1, 0.0));
                for out in run.data.chunks_mut(scoring.block()) {
                    reading.read(out.len(), pulse)?;
                    rests.splice(.., reading.points.iter().map(|point| point.rest));
                    temperatures
                        .splice(.., reading.points.iter().map(|point| point.temperature.wide()));
                    lanewise!(rests, |rests| rests.ln_1p());
                    lanewise!(temperatures, |temperatures| temperatures.ln());
                    for (i, (out, point)) in out.iter_mut().zip(&reading.points).enumerate() {
                        let n = f64::from(point.possible);
                        if ln_gamma.0 != point.possible {
                            ln_gamma = (point.possible, libm::lgamma(n));
                        }
                        let density =
                            ln_gamma.1 + (n - 1.0) * temperatures[i] + point.linear - n * rests[i];
                        *out = T::of(if point.possible == 0 { f64::NEG_INFINITY } else { density });
                    }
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
        let (scoring, k) = (Scoring::new(self, value, false)?, self.categorical.count);
        check_cotangent(cotangent, &scoring.shape)?;
        let (whole, argument, width) = match by {
            Argument::Value => (value.shape(), scoring.events.shape(), k),
            Argument::Weights => {
                (self.categorical.parameter.shape(), self.categorical.batch_shape(), k)
            }
            Argument::Temperature => (self.temperature.shape(), self.temperature.shape(), 1),
            _ => return Err(NO_DERIVATIVE),
        };
        let (walk, out) = (cotangent.layout.over(&scoring.shape), out.reserve(whole)?);
        pull_back(
            &scoring.shape,
            argument,
            width,
            out,
            5.0 * self.categorical.row_cost(),
            |first, out, pulse| {
                let (mut reading, mut cotangents) =
                    (scoring.reading(first, out.len() / width)?, walk.from(first));
                for out in out.chunks_mut(scoring.block() * width) {
                    reading.read(out.len() / width, pulse)?;
                    vectorized!(|simd| for (i, point) in reading.points.iter().enumerate() {
                        let (g, out) =
                            (cotangent.data[cotangents.step()].wide(), &mut out[i * width..]);
                        if point.possible == 0 {
                            out[..width].fill(T::ZERO);
                            continue;
                        }
                        let (n, tau) = (f64::from(point.possible), point.temperature.wide());
                        let (start, mut by_temperature) = (i * scoring.width(), Sum::new(simd));
                        for at in pulse.steps(k, T::LANES) {
                            let open = point.row.possible(simd, at);
                            let weight = Pack::load(simd, &reading.weights[start + at..]);
                            let c = open.select(weight.mul_add(-n / (1.0 + point.rest), 1.0), 0.0);
                            match by {
                                Argument::Temperature => {
                                    by_temperature +=
                                        c * Pack::load(simd, &reading.ys[start + at..])
                                }
                                Argument::Weights => (c * g).store(&mut out[at..]),
                                _ if self.log_space => (c * (-tau * g)).store(&mut out[at..]),
                                _ => {
                                    let by_value = c.mul_add(-tau * g, -g)
                                        / Pack::load(simd, &point.value[at..]);
                                    open.select(by_value, 0.0).store(&mut out[at..]);
                                }
                            }
                        }
                        if by == Argument::Temperature {
                            out[0] = T::of(g * ((n - 1.0) / tau - by_temperature.total()));
                        }
                    });
                }
                Ok(())
            },
        )?;
        if by == Argument::Weights { self.categorical.through_shift(out) } else { Ok(()) }
    }
}
