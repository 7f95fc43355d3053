//! Categorical distributions, over labels or over one-hot vectors.

mod density;
mod gradient;
mod sample;
mod statistics;
pub mod weights;

use std::sync::Arc;

use self::sample::Tables;
pub use self::statistics::PerCategory;
use self::weights::{Distributions, Given, Rests};
use super::family::{Argument, Family, Out, Quantity, Statistic, downcast};
use crate::batch::{
    Arranger, Cache, Gather, Layout, Packing, Parameter, Rows, Vectors, View, Violation, Walk,
    count, fill, sweep, zeroed,
};
use crate::error::{Error, Result};
use crate::math::{Pack, Real, lanewise, vectorized};
use crate::random::Draws;

/// The most categories.
pub const MAX_CATEGORIES: u64 = (1 << 31) - 1;

/// Categorical distributions, one for each row of an array. As a [`Family`] they are one-hot.
#[derive(Clone, Debug)]
pub struct CategoricalBatch<T: Real> {
    pub parameter: Parameter<T>,
    pub given: Given,
    pub count: usize,
    pub packing: Packing,
    /// The batch, with strides in stored rows. The tables below have an entry for each of those.
    pub rows: Layout,
    peaks: Arc<Vec<T>>,
    totals: Cache<Totals<T>>,
    log_probs: Cache<Vec<T>>,
    as_logits: Cache<Self>,
    tables: Arc<Tables>,
}

/// What the weights of each row add up to.
struct Totals<T> {
    rest: Vec<T>,
    /// ln(1 + rest).
    ln: Vec<T>,
}

impl<T: Real> CategoricalBatch<T> {
    pub fn new(parameter: Parameter<T>, given: Given) -> Result<Self> {
        let Some(&categories) = parameter.shape().last() else {
            return Err(parameter.view().wrong_shape("it needs a last axis of categories".into()));
        };
        Error::check_limit("the number of categories", categories as i128, 1, MAX_CATEGORIES)?;
        let mut rows = parameter.layout.outer(1);
        rows.strides.iter_mut().for_each(|stride| *stride /= categories);
        Ok(Self {
            peaks: Arc::new(find_peaks(&parameter, given, categories, &rows)?),
            parameter,
            given,
            count: categories,
            packing: Packing::new::<T>(categories),
            rows,
            totals: Cache::default(),
            log_probs: Cache::default(),
            as_logits: Cache::default(),
            tables: Arc::default(),
        })
    }

    /// Reads the rows that `walk` finds, from element `first` on.
    pub fn distributions<'a>(&'a self, walk: &'a Walk, first: usize) -> Distributions<'a, T> {
        let arranger = Arranger::new(self.packing, self.given.impossible());
        let parameters = Vectors::new(self.parameter.data(), (walk, self.count), first, arranger);
        Distributions { parameters, peaks: Gather::new(&self.peaks, walk, first) }
    }

    /// The stored rows, as a batch of one axis.
    fn stored_rows(&self) -> Layout {
        Layout::dense(&[self.peaks.len()])
    }

    /// Nanoseconds for a pass over a row that takes an exponential of each category.
    pub fn row_cost(&self) -> f64 {
        3.0 + self.count as f64 * size_of::<T>() as f64 / 8.0
    }

    /// Nanoseconds for a pass that needs only the weights.
    fn weights_cost(&self) -> f64 {
        self.row_cost() * if self.given == Given::Probs { 0.4 } else { 1.0 }
    }

    fn totals(&self) -> Result<&Totals<T>> {
        self.totals.get_or_make(|| {
            let (mut rest, mut ln) = (zeroed(self.peaks.len())?, zeroed(self.peaks.len())?);
            let (given, packing, walk) =
                (self.given, self.packing, self.stored_rows().over(&[rest.len()]));
            fill(
                (Rows::new(&mut rest, 1), Rows::new(&mut ln, 1)),
                self.weights_cost(),
                |first, (rest, ln), pulse| {
                    let (mut rows, mut rests) =
                        (self.distributions(&walk, first), Rests::new(packing, rest.data.len()));
                    for (rest, ln) in rest
                        .data
                        .chunks_mut(packing.block())
                        .zip(ln.data.chunks_mut(packing.block()))
                    {
                        let (x, peaks) = rows.take(rest.len());
                        vectorized!(|simd| for group in packing.groups(simd, rest.len(), pulse) {
                            let peak = group.get(peaks);
                            rests.put(
                                group,
                                sweep!(group, |_, x| Rests::terms(given.weight(x, peak))),
                            );
                        });
                        rest.copy_from_slice(&rests.finish(rest.len()));
                        lanewise!(ln, |rest| rest.ln_1p());
                    }
                    Ok(())
                },
            )?;
            Ok(Totals { rest, ln })
        })
    }

    fn tabulate(&self, quantity: PerCategory) -> Result<Vec<T>> {
        let mut table = zeroed(self.parameter.data().len())?;
        self.write_per_category(quantity, &self.stored_rows(), &mut table)?;
        Ok(table)
    }

    fn stored_log_probs(&self) -> Result<&[T]> {
        Ok(self.log_probs.get_or_make(|| self.tabulate(PerCategory::NormalizedLogits))?)
    }

    /// These distributions in the form that is quickest for taking `count` log-weights.
    pub fn for_logarithms(&self, count: usize) -> Result<&Self> {
        if self.given == Given::Logits || count < 2 * self.parameter.data().len() {
            return Ok(self);
        }
        self.as_logits.get_or_make(|| {
            let logits = self.tabulate(PerCategory::LnWeights)?;
            Self::new(
                Parameter::new("logits", logits, self.parameter.layout.clone()),
                Given::Logits,
            )
        })
    }

    pub fn widened(&self) -> Result<CategoricalBatch<f64>> {
        CategoricalBatch::new(self.parameter.widen()?, self.given)
    }
}

/// The largest parameter of each stored row, if all are legal.
fn find_peaks<T: Real>(
    parameter: &Parameter<T>,
    given: Given,
    k: usize,
    rows: &Layout,
) -> Result<Vec<T>> {
    let (shape, packing, lowest) = (rows.stored_shape(), Packing::new::<T>(k), given.impossible());
    let mut peaks = zeroed(count(&shape))?;
    fill(
        Rows::new(&mut peaks, 1),
        2.0 + (k * size_of::<T>()) as f64 / 30.0,
        |first, run, pulse| {
            let (mut arranger, mut partials) =
                (Arranger::new(packing, lowest), packing.partials(run.data.len()));
            for (first, peaks) in
                (first..).step_by(packing.block()).zip(run.data.chunks_mut(packing.block()))
            {
                let x = arranger.dense(&parameter.data()[first * k..], peaks.len());
                let legal = vectorized!(|simd| {
                    let floor = Pack::splat(simd, T::of(lowest));
                    let mut legal = floor.eq(floor);
                    for group in packing.groups(simd, peaks.len(), pulse) {
                        let mut peak = floor;
                        sweep!(group, |_, x| {
                            (legal, peak) = (legal & x.ge(floor), peak.max(x));
                            []
                        });
                        group.put(peak, &mut partials);
                    }
                    partials.largest(peaks);
                    let inside = |peak: T| (peak > T::of(lowest)) & (peak <= T::of(T::HUGE));
                    peaks.iter().fold(legal.all(), |all, &peak| all & inside(peak))
                });
                let mut faults =
                    (0..peaks.len()).filter_map(|i| Some((i, diagnose(&x.vector(i)[..k], given)?)));
                if !legal && let Some((i, violation)) = faults.next() {
                    let events = View { layout: rows.clone(), ..parameter.view() };
                    return Err(events.refuse(first + i, &shape, violation));
                }
            }
            Ok(())
        },
    )?;
    Ok(peaks)
}

#[cold]
fn diagnose<T: Real>(row: &[T], given: Given) -> Option<Violation> {
    let rule = match given {
        Given::Probs => "it must be finite and at least 0",
        Given::Logits => "it must be finite, or -inf to mask its category",
    };
    let legal = given.impossible()..f64::INFINITY;
    match row.iter().enumerate().find(|(_, x)| !legal.contains(&x.wide())) {
        Some((j, &x)) => Some(Violation::entry(&[j], x, rule)),
        None if row.iter().any(|x| x.wide() > given.impossible()) => None,
        None => {
            Some(Violation::measured(&[], "is all", given.impossible(), "no category is possible"))
        }
    }
}

impl<T: Real> Family<T> for CategoricalBatch<T> {
    fn batch_shape(&self) -> &[usize] {
        &self.rows.shape
    }

    fn event_shape(&self) -> &[usize] {
        std::slice::from_ref(&self.count)
    }

    fn widen(&self) -> Result<Box<dyn Family<f64>>> {
        Ok(Box::new(self.widened()?))
    }

    fn sample(&self, draws: &Draws, out: Out<T>) -> Result<()> {
        self.sample_one_hot(draws, out)
    }

    fn log_prob(&self, value: &View<T>, validate: bool, out: Out<T>) -> Result<()> {
        self.log_prob_of_vectors(value, validate, out)
    }

    fn entropy(&self, out: Out<T>) -> Result<()> {
        self.entropies(out)
    }

    fn statistic(&self, statistic: Statistic, out: Out<T>) -> Result<()> {
        let quantity = match statistic {
            Statistic::Mean => PerCategory::Probs,
            Statistic::Mode => PerCategory::Mode,
            Statistic::Variance => PerCategory::Variance,
            Statistic::Stddev => PerCategory::Stddev,
        };
        self.per_category(quantity, out)
    }

    fn kl(&self, other: &dyn Family<T>, out: Out<T>) -> Result<()> {
        self.divergences(downcast(other)?, out)
    }

    fn vjp(&self, of: Quantity<T>, by: Argument, cotangent: &View<T>, out: Out<T>) -> Result<()> {
        self.gradient(of, by, cotangent, out)
    }
}
