//! Gradients of the summed log-densities. A singular value, whose density is 0, adds nothing.
//!
//! However often a value is broadcast, it is read once, and its gradient is written once. That
//! gradient is linear in η and in the prior's slope, so it needs only their means over the
//! distributions that score the value.

use std::ops::Range;

use super::constants::Constant;
use super::density::Table;
use super::reader::Summaries;
use super::{Form, Lkj};
use crate::batch::{
    BLOCK, Broadcast, Context, Cost, Gather, Gradient, Layout, Rows, Tile, count, sum_gradients,
    tiles,
};
use crate::distributions::scale::{LogSpaceTerms, ScaleFamily};
use crate::error::Result;
use crate::family::{Family, Values};
use crate::math::{Float, lanewise, unrolled, vectorized};
use crate::support::Support;

/// For each value of a tile, the means over the distributions that score it.
struct Means<T> {
    concentration: Vec<T>,
    /// For each row, the derivative of ln prior(σ) by ln σ.
    prior_slope: Vec<T>,
}

/// One value, and what its gradient depends on.
struct Point<'a, T> {
    value: &'a [T],
    /// How many distributions score it.
    repeats: f64,
    eta: f64,
    prior_slope: &'a [T],
    ln_sigma: &'a [T],
}

impl<T: Float> Lkj<T> {
    pub(super) fn gradients(
        &self,
        cx: &Context,
        values: &Values<T>,
        mut by_value: Option<&mut [T]>,
        by_parameters: &mut [Option<&mut [T]>],
    ) -> Result<()> {
        let (shape, own, size) =
            (values.shape, Broadcast::of(&values.events.layout), self.dim * self.dim);
        if count(shape) == 0 {
            return Ok(());
        }
        let (by_eta, by_prior) = by_parameters.split_at_mut(1);
        let eta_shape = self.concentration.shape();
        let mut by_eta =
            by_eta[0].as_mut().map(|out| Gradient::new(out, eta_shape, 1, shape)).transpose()?;
        let normalizer_slopes = match by_eta {
            Some(_) => self.tabulate_constant(cx, Constant::LogNormalizerSlope)?,
            None => Vec::new(),
        };
        let prior_shape = self.prior_shape(&own.shape, |batch| &batch.shape)?;
        let mut by_prior = match &self.scale_prior {
            Some(prior) => prior.gradients(by_prior, &self.rows_shape(&prior_shape))?,
            None => Default::default(),
        };

        // Values that repeat in memory make one tile, whose table holds only the distinct ones.
        let repeats = own.distinct != own.shape;
        let most = if repeats { usize::MAX } else { self.tile_length() };
        let once = Values { shape: &own.distinct, events: values.events.clone(), ..*values };
        for (tile, prior_tile) in
            tiles(&own.shape, shape, most).into_iter().zip(tiles(&own.shape, &prior_shape, most))
        {
            let (range, first) = (tile.operand.clone(), tile.operand.start);
            let mut out = by_value.as_mut().map(|out| &mut out[first * size..range.end * size]);
            let distinct = if repeats { 0..count(&own.distinct) } else { range.clone() };
            let summaries =
                self.read_for_gradients(cx, &once, &own, distinct, out.as_deref_mut())?;
            let table = Table { summaries: &summaries, shape: &own.distinct, first };

            let mut mean = Gradient::of_tile(range.clone(), &own.shape, shape)?;
            for results in tile.results {
                self.add_concentrations(
                    cx,
                    values,
                    &table,
                    &normalizer_slopes,
                    results,
                    [by_eta.as_mut(), Some(&mut mean)],
                )?;
            }
            let mut means = Means { concentration: mean.into_vec(cx)?, prior_slope: Vec::new() };
            if let Some(prior) = &self.scale_prior {
                let rows =
                    PriorRows { prior, table: &table, dim: self.dim, shape: &prior_shape, values };
                means.prior_slope = rows.add(cx, &prior_tile, &mut by_prior)?;
            }
            if let Some(out) = out {
                self.write_by_value(cx, values, &table, &means, out)?;
            }
        }
        by_prior.into_iter().chain([by_eta]).flatten().try_for_each(|gradient| gradient.finish(cx))
    }

    /// The summaries, in which a singular value has σ = 0. A full matrix leaves R⁻¹ in `by_value`.
    fn read_for_gradients(
        &self,
        cx: &Context,
        values: &Values<T>,
        own: &Broadcast,
        range: Range<usize>,
        by_value: Option<&mut [T]>,
    ) -> Result<Summaries<T>> {
        let mark_singular = |_, block: &mut Summaries<T>| {
            for (terms, sigma) in block.terms.iter().zip(block.sigma.chunks_exact_mut(self.dim)) {
                if terms.ln_det == f64::NEG_INFINITY {
                    sigma.fill(T::ZERO);
                }
            }
        };
        let Some(out) = by_value.filter(|_| self.form == Form::Full) else {
            return self.tabulate(cx, values, range, None, mark_singular);
        };
        let mut summaries = Summaries::default();
        own.write(cx, out, |inverses| {
            summaries = self.tabulate(cx, values, range, Some(inverses), mark_singular)?;
            Ok(())
        })?;
        Ok(summaries)
    }

    /// Adds ln det R + normaliser′(η) to the gradient by η, and η to its mean for each value.
    fn add_concentrations(
        &self,
        cx: &Context,
        values: &Values<T>,
        table: &Table<T>,
        normalizer_slopes: &[f64],
        results: Range<usize>,
        gradients: [Option<&mut Gradient<T>>; 2],
    ) -> Result<()> {
        let (shape, repeats) = (values.shape, repeats(values));
        sum_gradients(cx, results, Cost::scalar(3), gradients, |results, [by_eta, mean], _| {
            let first = results.start;
            let mut terms = table.terms(shape, first);
            let mut slopes =
                Gather::new(normalizer_slopes, &self.concentration.layout, shape, first);
            for out in by_eta.into_iter().flat_map(|out| out.chunks_mut(BLOCK)) {
                let operands = terms.take(out.len()).iter().zip(slopes.take(out.len()));
                for (out, (terms, slope)) in out.iter_mut().zip(operands) {
                    *out = T::of(if terms.ln_det == f64::NEG_INFINITY {
                        0.0
                    } else {
                        terms.ln_det + slope
                    });
                }
            }
            let mut concentrations = self.concentration.gather(shape, first);
            for out in mean.into_iter().flat_map(|out| out.chunks_mut(BLOCK)) {
                let eta = concentrations.take(out.len());
                lanewise!(out, |eta| eta / repeats);
            }
            Ok(())
        })
    }

    fn write_by_value(
        &self,
        cx: &Context,
        values: &Values<T>,
        table: &Table<T>,
        means: &Means<T>,
        out: &mut [T],
    ) -> Result<()> {
        let (dim, rows, events) = (self.dim, self.sigma_count(), &values.events);
        let cost = Cost::scalar(4 * dim) + Cost::stream::<T>(2 * dim * dim);
        cx.for_each(Rows::new(out, dim * dim), cost, |first, run, cx| {
            let mut offsets = events.layout.index(events.shape(), table.first + first);
            let mut stored = Layout::dense(table.shape).index(events.shape(), table.first + first);
            vectorized!(|_simd| unrolled!(
                dim,
                for (i, out) in (first..).zip(run.data.chunks_exact_mut(dim * dim)) {
                    let stored = stored.step() - table.first;
                    let point = Point {
                        value: &events.data[offsets.step()..][..dim * dim],
                        repeats: repeats(values),
                        eta: means.concentration[i].wide(),
                        prior_slope: &means.prior_slope[i * rows..][..rows],
                        ln_sigma: &table.summaries.ln_sigma[stored * rows..][..rows],
                    };
                    match self.support() {
                        _ if table.summaries.terms[stored].ln_det == f64::NEG_INFINITY => {}
                        Support::CorrCholesky => self.by_correlation_factor(dim, &point, out),
                        Support::LowerCholesky => self.by_covariance_factor(cx, &point, out),
                        _ => self.by_matrix(cx, &point, out),
                    }
                }
            ));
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

/// How many distributions score each value.
#[inline(always)]
fn repeats<T>(values: &Values<T>) -> f64 {
    (count(values.shape) / count(values.events.shape())) as f64
}

/// The rows of the values, each beside a scale prior. The concentrations play no part.
struct PriorRows<'a, T: Float> {
    prior: &'a ScaleFamily<T>,
    table: &'a Table<'a, T>,
    dim: usize,
    /// What the values and the priors broadcast to.
    shape: &'a [usize],
    values: &'a Values<'a, T>,
}

impl<T: Float> PriorRows<'_, T> {
    /// Adds a tile to the gradients by the prior's parameters, and returns its mean slopes.
    fn add(
        &self,
        cx: &Context,
        tile: &Tile,
        [first, second]: &mut [Option<Gradient<T>>; 2],
    ) -> Result<Vec<T>> {
        let (dim, own) = (self.dim, self.values.events.shape());
        let with_rows = |shape| crate::batch::join(shape, &[dim]);
        let rows = with_rows(self.shape);
        let own_rows = tile.operand.start * dim..tile.operand.end * dim;
        let mut mean = Gradient::of_tile(own_rows, &with_rows(own), &rows)?;
        // Each pair of a value and a prior stands for so many results, and is this share of its value's.
        let multiplicity = (count(self.values.shape) / count(self.shape)) as f64;
        let share = count(own) as f64 / count(self.shape) as f64;
        for matrices in &tile.results {
            let gradients = [Some(&mut mean), first.as_mut(), second.as_mut()];
            sum_gradients(
                cx,
                matrices.start * dim..matrices.end * dim,
                Cost::elementary::<T>(4),
                gradients,
                |results, mut outs, _| {
                    let [mut sigma, mut ln_sigma] =
                        self.table.scales(dim, self.shape, results.start);
                    let mut prior = self.prior.differentiator(&rows, results.start);
                    for start in results.clone().step_by(BLOCK) {
                        let length = BLOCK.min(results.end - start);
                        let mut blocks =
                            outs.each_mut().map(|out| out.as_mut()?.split_off_mut(..length));
                        let [by_ln_x, by_parameters @ ..] = &mut blocks;
                        let sigma = sigma.take(length);
                        let out = LogSpaceTerms {
                            log_density: None,
                            by_ln_x: by_ln_x.as_deref_mut(),
                            by_parameters,
                        };
                        prior.in_log_space(sigma, ln_sigma.take(length), out);
                        for (block, weight) in
                            blocks.into_iter().zip([share, multiplicity, multiplicity])
                        {
                            block.into_iter().for_each(|block| weigh(sigma, weight, block));
                        }
                    }
                    Ok(())
                },
            )?;
        }
        mean.into_vec(cx)
    }
}

/// Multiplies derivatives by `weight`, and zeroes those of singular values.
fn weigh<T: Float>(sigma: &[T], weight: f64, derivatives: &mut [T]) {
    lanewise!(derivatives, |derivatives, sigma| sigma.ne(0.0).select_or_zero(derivatives * weight));
}
