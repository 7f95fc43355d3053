//! The log-density. In every form it is
//!
//! ```text
//! normaliser(η) + (η − 1) · ln det R + log-Jacobian + Σₖ ln prior(σₖ)
//! ```
//!
//! so the forms differ only in how those terms are read from a value.

use super::terms::{TermReader, Terms};
use super::{LARGE_CONCENTRATION, Lkj};
use crate::batch::{Broadcast, Context, Cost, Excerpt, Gather, Reading, broadcast, count};
use crate::distributions::scale::{LogSpaceTerms, Scorer};
use crate::error::Result;
use crate::family::{Family, Values};
use crate::math::{Float, vectorized};

/// What is kept of a value besides its [`Terms`], for the distributions that score it.
#[derive(Clone, Copy, PartialEq)]
enum Kept {
    /// If it meets only one scale prior, that prior's density is among the terms.
    Nothing,
    /// σ and then ln σ, for a value that meets several priors.
    Scales,
    /// ln det R from the whole rows of a correlation factor, for the large η.
    LnDetFromRows,
}

impl<T: Float> Lkj<T> {
    pub(super) fn log_densities(
        &self,
        cx: &Context,
        values: &Values<T>,
        out: &mut [T],
    ) -> Result<()> {
        let stored = &values.events.layout.stored_shape();
        let with_priors = broadcast(stored, "scale_prior", &self.priors().distinct)?;
        let (kept, width) = if count(&with_priors) > count(stored) {
            (Kept::Scales, 2 * self.dim)
        } else if self.needs_whole_rows(values) {
            (Kept::LnDetFromRows, 1)
        } else {
            (Kept::Nothing, 0)
        };
        let (block, cost) = (self.block_length(), self.reading_cost(values));
        let reader = |first| self.reader(values, stored, kept, first);
        let normalizers = self.log_normalizers(cx)?;
        let scorer = |first| self.scorer(normalizers, values.shape, kept, first);
        let scoring_cost = Cost::scalar(1) + Cost::elementary::<T>(2 * width);
        Reading { shape: stored, width, block, cost, reader }.score(
            cx,
            values.shape,
            out,
            scoring_cost,
            scorer,
        )
    }

    /// The batch of the scale priors of whole matrices.
    pub(super) fn priors(&self) -> Broadcast {
        self.scale_prior.as_ref().map(|prior| prior.batch().outer()).unwrap_or_default()
    }

    /// Scores the σ of the elements of `shape` from `first` on, if they are covariances.
    pub(super) fn prior_scorer(&self, shape: &[usize], first: usize) -> Option<Scorer<'_, T>> {
        Some(self.scale_prior.as_ref()?.scorer(&self.rows_shape(shape), first * self.dim))
    }

    fn reader<'a>(
        &'a self,
        values: &'a Values<'a, T>,
        stored: &'a [usize],
        kept: Kept,
        first: usize,
    ) -> impl FnMut(&Context, &mut [Terms], &mut [T]) -> Result<()> + 'a {
        let mut reader = TermReader::new(self, values, stored, first);
        let mut prior = (kept == Kept::Nothing).then(|| self.prior_scorer(stored, first)).flatten();
        let mut room = Vec::new();
        move |cx, terms, details| {
            reader.read(cx, terms, None)?;
            let (dim, TermReader { sigma, ln_sigma, .. }) = (self.dim, &reader);
            match kept {
                Kept::Nothing => {
                    if let Some(prior) = &mut prior {
                        add_priors(prior, [sigma, ln_sigma], &mut room, terms);
                    }
                }
                Kept::Scales => {
                    let rows = sigma.chunks_exact(dim).zip(ln_sigma.chunks_exact(dim));
                    for (out, (sigma, ln_sigma)) in details.chunks_exact_mut(2 * dim).zip(rows) {
                        out[..dim].copy_from_slice(sigma);
                        out[dim..].copy_from_slice(ln_sigma);
                    }
                }
                Kept::LnDetFromRows => {
                    for (i, (out, terms)) in details.iter_mut().zip(terms).enumerate() {
                        *out = T::of(reader.ln_det(i, terms, f64::INFINITY));
                    }
                }
            }
            Ok(())
        }
    }

    fn scorer<'a>(
        &'a self,
        normalizers: &'a [f64],
        shape: &'a [usize],
        kept: Kept,
        first: usize,
    ) -> impl FnMut(&Context, Excerpt<Terms, T>, &mut [T]) -> Result<()> + 'a {
        let mut etas = self.concentration.gather(shape, first);
        let mut normalizers = Gather::new(normalizers, &self.concentration.layout, shape, first);
        let mut prior = (kept == Kept::Scales).then(|| self.prior_scorer(shape, first)).flatten();
        let (mut completed, mut scales, mut room) = (Vec::new(), [vec![], vec![]], Vec::new());
        let dim = self.dim;
        move |_, Excerpt { summaries: mut terms, details, starts }, out| {
            let etas = etas.take(out.len());
            if let Some(prior) = &mut prior {
                for (rows, at) in scales.iter_mut().zip([0, dim]) {
                    rows.clear();
                    starts
                        .iter()
                        .for_each(|start| rows.extend_from_slice(&details[start + at..][..dim]));
                }
                terms.clone_into(&mut completed);
                add_priors(prior, [&scales[0], &scales[1]], &mut room, &mut completed);
                terms = &completed;
            } else if kept == Kept::LnDetFromRows {
                terms.clone_into(&mut completed);
                for ((terms, eta), &start) in completed.iter_mut().zip(etas).zip(starts) {
                    if eta.wide() > LARGE_CONCENTRATION {
                        terms.ln_det = details[start].wide();
                    }
                }
                terms = &completed;
            }
            add_terms(etas, normalizers.take(out.len()), self.ln_det_origin, terms, out);
            Ok(())
        }
    }
}

/// Adds Σₖ ln prior(σₖ) to the `terms` of each of the next matrices.
fn add_priors<T: Float>(
    prior: &mut Scorer<T>,
    [sigma, ln_sigma]: [&[T]; 2],
    room: &mut Vec<T>,
    terms: &mut [Terms],
) {
    room.resize(sigma.len(), T::ZERO);
    prior.in_log_space(
        sigma,
        ln_sigma,
        LogSpaceTerms { log_density: Some(room), ..Default::default() },
    );
    for (rows, terms) in room.chunks_exact(sigma.len() / terms.len()).zip(terms) {
        terms.rest += rows.iter().map(|row| row.wide()).sum::<f64>();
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
            any_singular |= terms.is_singular();
        }
        any_singular
    });
    // A branch for these would keep the loop above from being vectorised.
    if any_singular {
        let singular = out.iter_mut().zip(terms).filter(|(_, it)| it.is_singular());
        singular.for_each(|(out, _)| *out = T::of(f64::NEG_INFINITY));
    }
}
