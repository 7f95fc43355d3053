//! Categorical distributions, over labels or over one-hot vectors.

mod density;
mod gradient;
mod information;
mod normalizing;
mod sample;
mod statistics;
mod sums;
mod survey;
pub mod weights;

use std::sync::Arc;

use self::density::Lookups;
use self::sample::Tables;
pub use self::statistics::PerCategory;
use self::survey::Survey;
use self::weights::{Distributions, Given, Rests};
use super::family::{Argument, Family, Out, Quantity, Statistic, downcast};
use crate::batch::{
    Arranger, Cache, Gather, Intake, Layout, Packing, Parameter, Rows, Vectors, View, Walk, fill,
    map, tally, zeroed,
};
use crate::error::Result;
use crate::math::{Real, lanewise, vectorized};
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
    for_writing: Packing,
    /// The batch, with strides in stored rows. The tables below have an entry for each of those.
    pub rows: Layout,
    peaks: Arc<Vec<T>>,
    rests: Cache<Vec<T>>,
    ln_totals: Cache<Vec<T>>,
    lookups: Arc<Lookups<T>>,
    as_logits: Cache<Self>,
    tables: Arc<Tables>,
}

impl<T: Real> CategoricalBatch<T> {
    pub fn new(mut parameter: impl Intake<T>, given: Given) -> Result<Self> {
        let (view, copy) = parameter.open();
        let Survey { categories, rows, peaks, rests } = Survey::new(&view, copy, given)?;
        drop(view);
        Ok(Self {
            parameter: parameter.keep(),
            given,
            count: categories,
            packing: Packing::new::<T>(categories),
            for_writing: Packing::for_writing::<T>(categories),
            rows,
            peaks: Arc::new(peaks),
            rests: rests.map(Cache::from).unwrap_or_default(),
            ln_totals: Cache::default(),
            lookups: Arc::default(),
            as_logits: Cache::default(),
            tables: Arc::default(),
        })
    }

    /// Reads the rows that `walk` finds, from element `first` on.
    pub fn distributions<'a>(&'a self, walk: &'a Walk, first: usize) -> Distributions<'a, T> {
        self.packed(self.packing, walk, first)
    }

    fn packed<'a>(
        &'a self,
        packing: Packing,
        walk: &'a Walk,
        first: usize,
    ) -> Distributions<'a, T> {
        let arranger = Arranger::new(packing, self.given.impossible());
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

    /// What the weights of each stored row add up to, less the 1 of its peak.
    fn rests(&self) -> Result<&[T]> {
        let rests = self.rests.get_or_make(|| {
            let (mut table, packing) = (zeroed(self.peaks.len())?, self.packing);
            let walk = self.stored_rows().over(&[table.len()]);
            fill(Rows::new(&mut table, 1), self.row_cost(), |first, run, pulse| {
                let (mut rows, mut rests) =
                    (self.distributions(&walk, first), Rests::new(packing, run.data.len()));
                for out in run.data.chunks_mut(packing.block()) {
                    let (x, peaks) = rows.take(out.len());
                    vectorized!(|simd| for group in packing.groups(simd, out.len(), pulse) {
                        // Probabilities have had their rests from the start.
                        let peak = group.get(peaks);
                        let tally = tally!(group, 0.0, |x| [Given::Logits.weight(x, peak)]);
                        rests.put(group, tally.largest, tally.others);
                    });
                    rests.finish(out);
                }
                Ok(())
            })?;
            Ok(table)
        });
        Ok(rests?)
    }

    /// ln(1 + rest) of each stored row.
    fn ln_totals(&self) -> Result<&[T]> {
        let (rests, mut table) = (self.rests()?, Vec::new());
        let totals = self.ln_totals.get_or_make(|| {
            let rests = View::dense("", rests, &[rests.len()]);
            map(rests.shape(), [&rests], &mut table, 1.0, |[rests], out| {
                lanewise!(out, |rests| rests.ln_1p())
            })?;
            Ok(table)
        });
        Ok(totals?)
    }

    fn tabulate(&self, quantity: PerCategory) -> Result<Vec<T>> {
        let mut table = zeroed(self.parameter.data().len())?;
        self.write_per_category(quantity, &self.stored_rows(), &mut table)?;
        Ok(table)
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
            Statistic::Mode => return self.one_hot_modes(out),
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
