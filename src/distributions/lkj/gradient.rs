//! Gradients of the summed log-densities. A singular value, whose density is 0, adds nothing.
//!
//! They are taken over the *pairs* of a value and a scale prior. Where several η score one pair,
//! its derivatives by the value are linear in η, and so need only their mean.

use std::ops::Range;

use super::constants::Constant;
use super::terms::{TermReader, Terms};
use super::{Form, LARGE_CONCENTRATION, Lkj};
use crate::batch::{
    ByArgument, Context, Cost, Derivatives, Gather, Layout, Rows, Shape, View, broadcast, count,
    take_derivatives, write_gradients, zeroed,
};
use crate::distributions::scale::LogSpaceTerms;
use crate::error::Result;
use crate::family::{Family, Values};
use crate::linalg::Factorizer;
use crate::math::{Float, lanewise, unrolled, vectorized};
use crate::support::Support;

/// The pairs of a call.
struct Pairing<'a, T> {
    values: &'a Values<'a, T>,
    shape: &'a [usize],
    /// How many η score each, and their mean.
    repeats: f64,
    etas: View<'a, T>,
    /// c′ of each stored η, if the gradient by them is wanted.
    normalizer_slopes: &'a [f64],
    /// The numbers in the derivatives by the value, by η, and by the prior's parameters.
    widths: [usize; 4],
}

/// One value, and what its gradient depends on.
struct Point<'a, T> {
    value: &'a [T],
    /// How many η score it, and their mean.
    repeats: f64,
    eta: f64,
    /// For each row of a covariance, the derivative of ln prior(σ) by ln σ, and ln σ.
    prior_slope: &'a [T],
    ln_sigma: &'a [T],
}

impl<T: Float> Lkj<T> {
    pub(super) fn gradients(
        &self,
        cx: &Context,
        values: &Values<T>,
        by_value: Option<&mut [T]>,
        by_parameters: &mut [Option<&mut [T]>],
    ) -> Result<()> {
        if count(values.shape) == 0 {
            return Ok(());
        }
        let (own, size) = (values.events.shape(), self.dim * self.dim);
        let mut wanted =
            [by_value.map(|out| ByArgument { out, shape: own, width: size }), None, None, None];
        for (place, (out, parameter)) in (1..).zip(by_parameters.iter_mut().zip(self.parameters()))
        {
            // The last axis of a prior's parameter is that of the rows.
            let (width, shape) = match parameter.shape().split_last() {
                Some((&rows, shape)) if place > 1 => (rows, shape),
                _ => (1, parameter.shape()),
            };
            wanted[place] = out.take().map(|out| ByArgument { out, shape, width });
        }
        let normalizer_slopes = &match wanted[1] {
            Some(_) => self.tabulate_constant(cx, Constant::LogNormalizerSlope)?,
            None => Vec::new(),
        };
        let shape = &broadcast(own, "scale_prior", &self.priors().shape)?;
        let widths = wanted.each_ref().map(|it| it.as_ref().map_or(0, |it| it.width));
        let (repeats, etas) =
            ((count(values.shape) / count(shape)) as f64, self.concentration.view());
        let mut pairs = Pairing { values, shape, repeats, etas, normalizer_slopes, widths };
        let means;
        if repeats > 1.0 {
            let groups = &self.groups_of_concentrations(shape);
            if let Some(by_eta) = wanted[1].take() {
                self.by_grouped_concentrations(cx, &pairs, groups, by_eta.out)?;
            }
            means = self.mean_concentrations(cx, groups, repeats)?;
            pairs.etas = View::dense("", &means, groups);
        }
        let cost = self.reading_cost(values) * 3 + Cost::scalar(4 * self.dim + widths[0] / 2);
        write_gradients(
            cx,
            shape,
            cost,
            Factorizer::batch(self.dim),
            wanted,
            &|results, outs, cx| self.write_derivatives(cx, &pairs, results, outs),
        )
    }

    /// Writes the derivatives of some `results` among the pairs.
    fn write_derivatives(
        &self,
        cx: &Context,
        pairs: &Pairing<T>,
        results: Range<usize>,
        mut outs: Derivatives<T, 4>,
    ) -> Result<()> {
        let Pairing { values, shape, repeats, .. } = *pairs;
        let (dim, first) = (self.dim, results.start);
        let mut reader = TermReader::new(self, values, shape, first);
        let mut starts = values.events.layout.index(shape, first);
        let mut etas = pairs.etas.gather(shape, first);
        let mut slopes =
            Gather::new(pairs.normalizer_slopes, &self.concentration.layout, shape, first);
        let mut prior = self
            .scale_prior
            .as_ref()
            .map(|it| it.differentiator(&self.rows_shape(shape), first * dim));
        let rows = if prior.is_some() { dim } else { 0 };
        let (mut terms, mut by_rows) = (Vec::new(), [const { Vec::new() }; 3]);
        for done in results.clone().step_by(self.block_length()) {
            let count = self.block_length().min(results.end - done);
            let [mut by_value, by_eta, by_prior @ ..] =
                take_derivatives(&mut outs, pairs.widths, count);
            terms.resize(count, Terms::default());
            reader.read(
                cx,
                &mut terms,
                by_value.as_deref_mut().filter(|_| self.form == Form::Full),
            )?;
            let etas = etas.take(count);

            if let Some(out) = by_eta {
                let slopes = slopes.take(count);
                for (i, terms) in terms.iter().enumerate().filter(|(_, it)| !it.is_singular()) {
                    out[i] = T::of(reader.ln_det(i, terms, etas[i].wide()) + slopes[i]);
                }
            }
            by_rows.iter_mut().for_each(|it| it.resize(count * rows, T::ZERO));
            let [by_ln_sigma, by_parameters @ ..] = &mut by_rows;
            if let Some(prior) = &mut prior {
                let wanted = &mut [0, 1].map(|i| by_prior[i].is_some()).into_iter();
                let mut by_parameters =
                    by_parameters.each_mut().map(|it| wanted.next()?.then_some(&mut it[..]));
                let (by_ln_x, room) = (Some(&mut by_ln_sigma[..]), &mut by_parameters);
                let out = LogSpaceTerms { log_density: None, by_ln_x, by_parameters: room };
                prior.in_log_space(&reader.sigma, &reader.ln_sigma, out);
                for (by_rows, out) in
                    by_parameters.into_iter().flatten().zip(by_prior.into_iter().flatten())
                {
                    collect_rows(&terms, repeats, by_rows, out);
                }
            }
            let Some(out) = by_value else { continue };
            vectorized!(|_simd| unrolled!(
                dim,
                for (i, out) in out.chunks_exact_mut(dim * dim).enumerate() {
                    let point = Point {
                        value: &values.events.data[starts.step()..][..dim * dim],
                        repeats,
                        eta: etas[i].wide(),
                        prior_slope: &by_ln_sigma[i * rows..][..rows],
                        ln_sigma: &reader.ln_sigma[i * rows..][..rows],
                    };
                    match self.support() {
                        _ if terms[i].is_singular() => {}
                        Support::CorrCholesky => self.by_correlation_factor(dim, &point, out),
                        Support::LowerCholesky => self.by_covariance_factor(cx, &point, out),
                        _ => self.by_matrix(cx, &point, out),
                    }
                }
            ));
        }
        Ok(())
    }

    /// The shape of η, with each axis cut to 1 along which η scores the same `pairs`.
    fn groups_of_concentrations(&self, pairs: &[usize]) -> Shape {
        let mut groups = Shape::from_slice(self.concentration.shape());
        let pairs = pairs.iter().rev().chain(std::iter::repeat(&1));
        groups
            .iter_mut()
            .rev()
            .zip(pairs)
            .for_each(|(length, &other)| *length = other.min(*length));
        groups
    }

    /// The mean η of each of the `groups`, which have `size` members.
    fn mean_concentrations(&self, cx: &Context, groups: &[usize], size: f64) -> Result<Vec<T>> {
        let (shape, mut means) = (self.concentration.shape(), zeroed(count(groups))?);
        let wanted = [Some(ByArgument { out: &mut means, shape: groups, width: 1 })];
        write_gradients(cx, shape, Cost::stream::<T>(2), 1, wanted, &|results, [out], _| {
            let (out, mut etas) =
                (out.unwrap_or_default(), self.concentration.gather(shape, results.start));
            let etas = etas.take(results.len());
            lanewise!(out, |etas| etas / size);
            Ok(())
        })?;
        Ok(means)
    }

    /// Σ ln det R + n · c′(η), over the n pairs of η's group that are not singular. The two nearly
    /// cancel, so the sums are kept in `f64`.
    fn by_grouped_concentrations(
        &self,
        cx: &Context,
        pairs: &Pairing<T>,
        groups: &[usize],
        out: &mut [T],
    ) -> Result<()> {
        // Each group has its n, and its sums for a small η and for a large one.
        let mut totals = zeroed::<f64>(3 * count(groups))?;
        let wanted = [Some(ByArgument { out: &mut totals, shape: groups, width: 3 })];
        let (cost, block) = (self.reading_cost(pairs.values), self.block_length());
        write_gradients(
            cx,
            pairs.shape,
            cost,
            Factorizer::batch(self.dim),
            wanted,
            &|results, [out], cx| {
                let mut reader = TermReader::new(self, pairs.values, pairs.shape, results.start);
                for out in out.unwrap_or_default().as_chunks_mut::<3>().0.chunks_mut(block) {
                    let mut terms = vec![Terms::default(); out.len()];
                    reader.read(cx, &mut terms, None)?;
                    for (i, terms) in terms.iter().enumerate().filter(|(_, it)| !it.is_singular()) {
                        out[i] = [1.0, terms.ln_det, reader.ln_det(i, terms, f64::INFINITY)];
                    }
                }
                Ok(())
            },
        )?;
        let (shape, totals) = (self.concentration.shape(), totals.as_chunks::<3>().0);
        cx.for_each(Rows::new(out, 1), Cost::scalar(3), |first, run, _| {
            let mut group = Layout::dense(groups).index(shape, first);
            let mut stored = self.concentration.layout.index(shape, first);
            for out in run.data {
                let ([n, for_small, for_large], at) = (totals[group.step()], stored.step());
                let is_large = self.concentration.data()[at].wide() > LARGE_CONCENTRATION;
                let sum = if is_large { for_large } else { for_small };
                *out = T::of(if n == 0.0 { 0.0 } else { sum + n * pairs.normalizer_slopes[at] });
            }
            Ok(())
        })
    }

    /// Each diagonal entry's power over that entry.
    #[inline(always)]
    fn by_correlation_factor(&self, dim: usize, point: &Point<T>, out: &mut [T]) {
        for k in 1..dim {
            let half_power = point.eta + self.half_power_offset(k);
            out[k * dim + k] =
                T::of(half_power / point.value[k * dim + k].wide() * (2.0 * point.repeats));
        }
    }

    /// Lₖₖ is the diagonal entry over σₖ, and σₖ is the length of the row.
    fn by_covariance_factor(&self, cx: &Context, point: &Point<T>, out: &mut [T]) {
        let (dim, repeats) = (self.dim, point.repeats);
        for k in cx.rows(dim) {
            let (row, out) = (&point.value[k * dim..][..=k], &mut out[k * dim..][..dim]);
            let half_power = point.eta + self.half_power_offset(k);
            let by_ln_sigma = point.prior_slope[k].wide() - self.scale_power(k);
            let sigma = libm::exp(point.ln_sigma[k].wide());
            let (shared, inverse) = (by_ln_sigma / 2.0 - half_power, (1.0 / sigma).min(f64::MAX));
            // 1 − Lₖₖ², as the sum of the other squares so that it keeps its digits.
            let mut others = 0.0;
            for (out, entry) in out.iter_mut().zip(&row[..k]) {
                let cosine = entry.wide() / sigma;
                others += cosine * cosine;
                *out = T::of(cosine * shared * inverse * (2.0 * repeats));
            }
            let cosine = row[k].wide() / sigma;
            let by_ln_entry = by_ln_sigma * cosine * cosine + half_power * others * 2.0;
            out[k] = T::of(repeats * by_ln_entry / row[k].wide());
        }
    }

    /// Turns the R⁻¹ in `out` into (η − 1) Σ⁻¹, plus the diagonal's part through σ.
    fn by_matrix(&self, cx: &Context, point: &Point<T>, out: &mut [T]) {
        let (dim, weight) = (self.dim, point.repeats * (point.eta - 1.0));
        let variances = point.value.iter().step_by(dim + 1);
        let inverse_scales: smallvec::SmallVec<[f64; 32]> =
            variances.map(|variance| 1.0 / variance.wide().sqrt()).collect();
        for (k, row) in cx.rows(dim).zip(out.chunks_exact_mut(dim)) {
            let (own, diagonal) = (inverse_scales[k], row[k].wide());
            for (entry, other) in row.iter_mut().zip(&inverse_scales) {
                *entry = T::of(entry.wide() * weight * (own * other).min(f64::MAX));
            }
            if let Some(slope) = point.prior_slope.get(k) {
                let by_ln_sigma = point.repeats * (slope.wide() - self.scale_power(k));
                row[k] = T::of((weight * (diagonal - 1.0) + by_ln_sigma / 2.0) * own * own);
            }
        }
    }
}

/// Turns the derivatives `by_rows` of matrices with these `terms` into those by a parameter that
/// has a number for each row, or one for all the rows of a matrix.
fn collect_rows<T: Float>(terms: &[Terms], repeats: f64, by_rows: &[T], out: &mut [T]) {
    let (dim, width) = (by_rows.len() / terms.len(), out.len() / terms.len());
    let matrices = by_rows.chunks_exact(dim).zip(out.chunks_exact_mut(width));
    for (_, (rows, out)) in terms.iter().zip(matrices).filter(|(it, _)| !it.is_singular()) {
        for (out, rows) in out.iter_mut().zip(rows.chunks_exact(dim / width)) {
            *out = T::of(repeats * rows.iter().map(|row| row.wide()).sum::<f64>());
        }
    }
}
