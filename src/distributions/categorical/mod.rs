//! Categorical distributions, over labels or over one-hot vectors.

mod density;
mod gradient;
pub mod row;
mod sample;
mod statistics;

use std::sync::Arc;

pub use self::density::Label;
use self::row::{Given, Row};
use self::sample::Tables;
pub use self::statistics::PerCategory;
use super::family::{Argument, Family, Out, Quantity, Statistic, downcast};
use crate::batch::{Cache, Layout, Parameter, Rows, View, Violation, count, fill, zeroed};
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
    /// The batch, with strides in stored rows. The tables below have an entry for each of those.
    pub rows: Layout,
    peaks: Arc<Vec<T>>,
    totals: Cache<Totals<T>>,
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
        let peaks = Arc::new(find_peaks(&parameter, given, categories, &rows)?);
        let (totals, as_logits, tables) = (Cache::default(), Cache::default(), Arc::default());
        Ok(Self { parameter, given, count: categories, rows, peaks, totals, as_logits, tables })
    }

    pub fn stored(&self) -> StoredRows<'_, T> {
        let Self { count, given, .. } = *self;
        StoredRows { data: self.parameter.data(), peaks: &self.peaks, count, given }
    }

    /// Nanoseconds for a pass over a row that takes an exponential of each category.
    pub fn row_cost(&self) -> f64 {
        6.0 + self.count as f64 * size_of::<T>() as f64 / 8.0
    }

    fn totals(&self) -> Result<&Totals<T>> {
        self.totals.get_or_make(|| {
            let (mut rest, mut ln) = (zeroed(self.peaks.len())?, zeroed(self.peaks.len())?);
            let (rows, both) = (self.stored(), (Rows::new(&mut rest, 1), Rows::new(&mut ln, 1)));
            fill(
                both,
                self.row_cost(),
                |first, (Rows { data: rest, .. }, Rows { data: ln, .. }), pulse| {
                    vectorized!(|simd| for (row, rest) in (first..).zip(rest.iter_mut()) {
                        *rest = T::of(rows.get(row).rest(simd, pulse));
                    });
                    lanewise!(ln, |rest| rest.ln_1p());
                    Ok(())
                },
            )?;
            Ok(Totals { rest, ln })
        })
    }

    /// These distributions in the form that is quickest for taking `count` logarithms.
    pub fn for_logarithms(&self, count: usize) -> Result<&Self> {
        let stored = self.parameter.data().len();
        if self.given == Given::Logits || count < 2 * stored {
            return Ok(self);
        }
        self.as_logits.get_or_make(|| {
            let mut logits = zeroed(stored)?;
            self.write_per_category(
                PerCategory::LnWeights,
                &Layout::dense(&[self.peaks.len()]),
                &mut logits,
            )?;
            let parameter =
                Parameter::new(self.parameter.name, logits, self.parameter.layout.clone());
            let twin = Self::new(parameter, Given::Logits)?;
            // The same totals, so that a result does not depend on how many are asked for.
            self.totals()?;
            Ok(Self { totals: self.totals.clone(), ..twin })
        })
    }

    pub fn widened(&self) -> Result<CategoricalBatch<f64>> {
        CategoricalBatch::new(self.parameter.widen()?, self.given)
    }
}

/// The stored rows of a batch.
#[derive(Clone, Copy)]
pub struct StoredRows<'a, T> {
    data: &'a [T],
    peaks: &'a [T],
    count: usize,
    given: Given,
}

impl<'a, T: Real> StoredRows<'a, T> {
    #[inline(always)]
    pub fn get(&self, row: usize) -> Row<'a, T> {
        let Self { count, given, .. } = *self;
        Row { data: &self.data[row * count..], count, given, peak: self.peaks[row] }
    }
}

/// The largest parameter of each stored row, if all are legal.
fn find_peaks<T: Real>(
    parameter: &Parameter<T>,
    given: Given,
    k: usize,
    rows: &Layout,
) -> Result<Vec<T>> {
    let (data, shape) = (parameter.data(), rows.stored_shape());
    let mut peaks = zeroed(count(&shape))?;
    fill(
        Rows::new(&mut peaks, 1),
        3.0 + k as f64 * size_of::<T>() as f64 / 20.0,
        |first, run, pulse| {
            vectorized!(|simd| {
                for (number, out) in (first..).zip(run.data) {
                    let row = Row { data: &data[number * k..], count: k, given, peak: T::ZERO };
                    let mut peak = Pack::splat(simd, T::of(given.impossible()));
                    let mut legal = peak.eq(peak);
                    for at in pulse.steps(k, T::LANES) {
                        let x = row.parameter(simd, at);
                        (legal, peak) = (legal & x.ge(given.impossible()), peak.max(x));
                    }
                    *out = peak.largest();
                    if !(legal.all() && out.wide() > given.impossible() && out.wide().is_finite()) {
                        let events = View { layout: rows.clone(), ..parameter.view() };
                        return Err(events.refuse(number, &shape, diagnose(&row.data[..k], given)));
                    }
                }
                Ok(())
            })
        },
    )?;
    Ok(peaks)
}

#[cold]
fn diagnose<T: Real>(row: &[T], given: Given) -> Violation {
    let rule = match given {
        Given::Probs => "it must be finite and at least 0",
        Given::Logits => "it must be finite, or -inf to mask its category",
    };
    let legal = given.impossible()..f64::INFINITY;
    match row.iter().enumerate().find(|(_, x)| !legal.contains(&x.wide())) {
        Some((j, &x)) => Violation::entry(&[j], x, rule),
        None => Violation::measured(&[], "is all", given.impossible(), "no category is possible"),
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
