//! The log-density. In every form it is
//!
//! ```text
//! normaliser(η) + (η − 1) · ln det R + log-Jacobian + Σₖ ln prior(σₖ)
//! ```
//!
//! so the forms differ only in how those terms are read from a value.

use std::ops::Range;

use super::Lkj;
use super::reader::{Summaries, Terms, ValueReader};
use crate::batch::{BLOCK, Context, Cost, Gather, Layout, Rows, broadcast, count, tiles};
use crate::distributions::scale::{self, LogSpaceTerms};
use crate::error::Result;
use crate::family::{Family, Values};
use crate::math::{Float, vectorized};

/// About the most numbers in a table of what has been read from values.
const TABLE: usize = 1 << 18;

impl<T: Float> Lkj<T> {
    pub(super) fn log_densities(
        &self,
        cx: &Context,
        values: &Values<T>,
        out: &mut [T],
    ) -> Result<()> {
        let distinct = values.events.layout.stored_shape();
        if count(&distinct) < out.len() {
            return self.score_repeated_values(cx, values, &distinct, out);
        }
        let normalizers = self.log_normalizers(cx)?;
        cx.for_each(Rows::new(out, 1), self.reading_cost(values), |first, run, cx| {
            let mut reader = ValueReader::new(self, values, first);
            let mut prior = self.prior_scorer(values.shape, first);
            let mut scorer = Scorer::new(self, normalizers, values.shape, first);
            for out in run.data.chunks_mut(self.block_length()) {
                let Summaries { terms, sigma, ln_sigma } = reader.read(cx, out.len(), None)?;
                prior.iter_mut().for_each(|prior| prior.add(sigma, ln_sigma, terms));
                scorer.write(terms, out);
            }
            Ok(())
        })
    }

    /// The values in a tile, and so in a table.
    pub(super) fn tile_length(&self) -> usize {
        (TABLE / (1 + self.sigma_count())).max(BLOCK)
    }

    /// Reads each value once, into a table, for all the distributions that score it.
    fn score_repeated_values(
        &self,
        cx: &Context,
        values: &Values<T>,
        distinct: &[usize],
        out: &mut [T],
    ) -> Result<()> {
        let once = Values { shape: distinct, events: values.events.clone(), ..*values };
        // If each value meets only one prior, that term goes into the table too.
        let prior_varies =
            count(&self.prior_shape(distinct, |batch| &batch.distinct)?) > count(distinct);
        for tile in tiles(distinct, values.shape, self.tile_length()) {
            let table = self.tabulate(cx, &once, tile.operand.clone(), None, |first, block| {
                if !prior_varies && let Some(mut prior) = self.prior_scorer(distinct, first) {
                    prior.add(&block.sigma, &block.ln_sigma, &mut block.terms);
                }
            })?;
            let table = Table { summaries: &table, shape: distinct, first: tile.operand.start };
            for results in tile.results {
                self.score_table(
                    cx,
                    &table,
                    prior_varies,
                    values.shape,
                    results.clone(),
                    &mut out[results],
                )?;
            }
        }
        Ok(())
    }

    fn score_table(
        &self,
        cx: &Context,
        table: &Table<T>,
        with_prior: bool,
        shape: &[usize],
        results: Range<usize>,
        out: &mut [T],
    ) -> Result<()> {
        let normalizers = self.log_normalizers(cx)?;
        let cost =
            Cost::scalar(1) + Cost::elementary::<T>(if with_prior { 4 * self.dim } else { 0 });
        cx.for_each(Rows::new(out, 1), cost, |first, run, _| {
            let first = results.start + first;
            let (mut stored, mut terms) = (table.terms(shape, first), Vec::new());
            let mut prior = self
                .prior_scorer(shape, first)
                .filter(|_| with_prior)
                .map(|prior| (prior, table.scales(self.dim, shape, first * self.dim)));
            let mut scorer = Scorer::new(self, normalizers, shape, first);
            for out in run.data.chunks_mut(if with_prior { self.block_length() } else { BLOCK }) {
                let Some((prior, [sigma, ln_sigma])) = &mut prior else {
                    scorer.write(stored.take(out.len()), out);
                    continue;
                };
                stored.take(out.len()).clone_into(&mut terms);
                prior.add(
                    sigma.take(out.len() * self.dim),
                    ln_sigma.take(out.len() * self.dim),
                    &mut terms,
                );
                scorer.write(&terms, out);
            }
            Ok(())
        })
    }

    /// What values of this shape broadcast to with the scale prior alone, of whose batch `pick`
    /// chooses the whole shape or the distinct one.
    pub(super) fn prior_shape(
        &self,
        values: &[usize],
        pick: impl Fn(&crate::batch::Broadcast) -> &[usize],
    ) -> Result<crate::batch::Shape> {
        let batch =
            self.scale_prior.as_ref().map(|prior| prior.batch().outer()).unwrap_or_default();
        broadcast(values, "scale_prior", pick(&batch))
    }

    fn prior_scorer(&self, shape: &[usize], first: usize) -> Option<PriorScorer<'_, T>> {
        let prior = self.scale_prior.as_ref()?.scorer(&self.rows_shape(shape), first * self.dim);
        Some(PriorScorer { prior, log_densities: Vec::new() })
    }
}

/// The summaries of the elements of an array of values of this `shape`, from number `first` on.
pub(super) struct Table<'a, T> {
    pub summaries: &'a Summaries<T>,
    pub shape: &'a [usize],
    pub first: usize,
}

impl<'a, T: Float> Table<'a, T> {
    /// Reads the terms for the elements of `shape` from `first` on.
    pub fn terms(&self, shape: &[usize], first: usize) -> Gather<'a, Terms> {
        Gather::new(&self.summaries.terms, &Layout::dense(self.shape), shape, first)
            .starting_at(self.first)
    }

    /// Reads σ and ln σ for the rows of the elements of `shape`, from `first_row` of them all on.
    pub fn scales(&self, dim: usize, shape: &[usize], first_row: usize) -> [Gather<'a, T>; 2] {
        let with_rows = |shape| crate::batch::join(shape, &[dim]);
        let (layout, shape) = (Layout::dense(&with_rows(self.shape)), with_rows(shape));
        [&self.summaries.sigma, &self.summaries.ln_sigma].map(|table| {
            Gather::new(table, &layout, &shape, first_row).starting_at(self.first * dim)
        })
    }
}

/// The scale priors of consecutive results.
struct PriorScorer<'a, T: Float> {
    prior: scale::Scorer<'a, T>,
    log_densities: Vec<T>,
}

impl<T: Float> PriorScorer<'_, T> {
    /// Adds Σₖ ln prior(σₖ) to the terms of each of the next matrices.
    fn add(&mut self, sigma: &[T], ln_sigma: &[T], terms: &mut [Terms]) {
        self.log_densities.resize(sigma.len(), T::ZERO);
        let out =
            LogSpaceTerms { log_density: Some(&mut self.log_densities), ..Default::default() };
        self.prior.in_log_space(sigma, ln_sigma, out);
        let matrices = self.log_densities.chunks_exact(sigma.len() / terms.len());
        for (terms, rows) in terms.iter_mut().zip(matrices) {
            terms.rest += rows.iter().map(|row| row.wide()).sum::<f64>();
        }
    }
}

/// The concentrations of consecutive results.
struct Scorer<'a, T> {
    concentrations: Gather<'a, T>,
    normalizers: Gather<'a, f64>,
    ln_det_origin: f64,
}

impl<'a, T: Float> Scorer<'a, T> {
    fn new(lkj: &'a Lkj<T>, normalizers: &'a [f64], shape: &[usize], first: usize) -> Self {
        Self {
            concentrations: lkj.concentration.gather(shape, first),
            normalizers: Gather::new(normalizers, &lkj.concentration.layout, shape, first),
            ln_det_origin: lkj.ln_det_origin,
        }
    }

    fn write(&mut self, terms: &[Terms], out: &mut [T]) {
        let etas = self.concentrations.take(out.len());
        add_terms(etas, self.normalizers.take(out.len()), self.ln_det_origin, terms, out);
    }
}

/// normaliser + (η − 1) · (ln det R − `origin`) + the other terms.
fn add_terms<T: Float>(
    etas: &[T],
    normalizers: &[f64],
    origin: f64,
    terms: &[Terms],
    out: &mut [T],
) {
    let any_singular = vectorized!(|_simd| {
        let (origin, mut any_singular) = (origin, false);
        let parameters = etas.iter().zip(normalizers);
        for ((out, terms), (eta, normalizer)) in out.iter_mut().zip(terms).zip(parameters) {
            *out = T::of((normalizer + terms.rest) + (eta.wide() - 1.0) * (terms.ln_det - origin));
            any_singular |= terms.ln_det == f64::NEG_INFINITY;
        }
        any_singular
    });
    // A branch for these would keep the loop above from being vectorised.
    if any_singular {
        let singular = out.iter_mut().zip(terms).filter(|(_, it)| it.ln_det == f64::NEG_INFINITY);
        singular.for_each(|(out, _)| *out = T::of(f64::NEG_INFINITY));
    }
}
