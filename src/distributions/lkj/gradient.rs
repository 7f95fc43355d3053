//! Gradients of the log-density. They are 0 at a singular value, whose density is 0.

use super::constants::Constant;
use super::density::{Reading, Scales, Scoring};
use super::{Form, LkjBatch};
use crate::batch::{BLOCK, Pulse, View, clear, pull_back};
use crate::distributions::family::{Argument, NO_DERIVATIVE, Out, check_cotangent};
use crate::error::Result;
use crate::math::{Real, unrolled};
use crate::matrix::{Square, Triangle};
use crate::support::Support;

/// One value of a block that has been read.
struct Point<'a, T> {
    value: &'a [T],
    eta: f64,
    cotangent: f64,
    ln_diagonal: &'a [T],
    /// The prior's part of the block, and where this value's rows start in it.
    scales: Option<(&'a Scales<'a, T>, usize)>,
}

impl<T: Real> LkjBatch<T> {
    pub(super) fn log_density_vjp(
        &self,
        value: &View<T>,
        by: Argument,
        cotangent: &View<T>,
        out: Out<T>,
    ) -> Result<()> {
        let (scoring, dim) = (Scoring::new(self, value, false)?, self.dim);
        check_cotangent(cotangent, &scoring.shape)?;
        let (whole, event_rank) = match (by, &self.scale_prior) {
            (Argument::Value, _) => (value.shape(), 2),
            (Argument::Concentration, _) => (self.concentration.shape(), 0),
            (Argument::Scale, Some(prior)) => {
                (prior.scale.shape(), prior.scale.shape().len().min(1))
            }
            _ => return Err(NO_DERIVATIVE),
        };
        let (argument, event) = whole.split_at(whole.len() - event_rank);
        let width: usize = event.iter().product();
        if by == Argument::Value && self.support() == Support::CorrCholesky {
            return self.by_correlation_factor(&scoring, cotangent, out.reserve(whole)?);
        }
        let normalizer_slopes = match by {
            Argument::Concentration => self.tabulate(Constant::LogNormalizerSlope)?,
            _ => Vec::new(),
        };
        // The inverse needs the factorisation, of which a reading keeps only the last.
        let inverts = by == Argument::Value && self.form == Form::Full;
        let block = if inverts { 1 } else { scoring.block() };
        let cost = scoring.cost() * if inverts { 3.0 } else { 1.0 } + width as f64 / 2.0;
        let (cotangents, out) = (cotangent.layout.over(&scoring.shape), out.reserve(whole)?);
        pull_back(&scoring.shape, argument, width, out, cost, |first, out, pulse| {
            let mut reading = scoring.reading(first, inverts)?;
            let mut inverse = Square::new(if inverts { dim } else { 0 })?;
            let mut offsets =
                [&scoring.values, &scoring.concentrations, &cotangents].map(|w| w.from(first));
            for out in out.chunks_mut(block * width) {
                reading.read(out.len() / width, pulse)?;
                let diagonals = reading.ln_diagonal.chunks_exact(dim - self.first_row());
                for (i, (out, ln_diagonal)) in
                    out.chunks_exact_mut(width).zip(diagonals).enumerate()
                {
                    let [at, parameter, g] = offsets.each_mut().map(|offsets| offsets.step());
                    let point = Point {
                        value: &value.data[at..][..dim * dim],
                        eta: self.concentration.data()[parameter].wide(),
                        cotangent: cotangent.data[g].wide(),
                        ln_diagonal,
                        scales: reading.scales.as_ref().map(|scales| (scales, i * dim)),
                    };
                    let ln_determinant = 2.0 * ln_diagonal.iter().map(|ln| ln.wide()).sum::<f64>();
                    match by {
                        _ if ln_determinant == f64::NEG_INFINITY => clear(out, pulse),
                        Argument::Concentration => {
                            out[0] = T::of(
                                point.cotangent * (ln_determinant + normalizer_slopes[parameter]),
                            );
                        }
                        Argument::Scale => self.by_scale(&point, out),
                        _ if inverts => {
                            self.by_matrix(&point, &reading, &mut inverse, out, pulse)?
                        }
                        _ => self.by_covariance_factor(&point, out, pulse),
                    }
                }
            }
            Ok(())
        })
    }

    /// `out` has a place for each row, or one for them all.
    fn by_scale(&self, point: &Point<T>, out: &mut [T]) {
        let Some((scales, at)) = point.scales else { return };
        let rows = scales.slope[at..at + self.dim].iter().zip(&scales.prior_scale[at..]);
        let rows = rows.map(|(slope, s)| point.cotangent * (-1.0 - slope.wide()) / s.wide());
        match out {
            [shared] => *shared = T::of(rows.sum()),
            _ => out.iter_mut().zip(rows).for_each(|(out, row)| *out = T::of(row)),
        }
    }

    /// Each diagonal entry's power over that entry, which needs no logarithms.
    fn by_correlation_factor(
        &self,
        scoring: &Scoring<T>,
        cotangent: &View<T>,
        out: &mut [T],
    ) -> Result<()> {
        let (Scoring { shape, events, .. }, dim) = (scoring, self.dim);
        let (size, cotangents, etas) =
            (dim * dim, cotangent.layout.over(shape), self.concentration.data());
        pull_back(shape, events.shape(), size, out, 3.0 + size as f64 / 3.0, |first, out, pulse| {
            let [mut values, mut parameters, mut gs] =
                [&scoring.values, &scoring.concentrations, &cotangents]
                    .map(|walk| walk.from(first));
            unrolled!(
                dim,
                for out in out.chunks_mut(BLOCK.div_ceil(size) * size) {
                    clear(out, pulse);
                    for out in out.chunks_exact_mut(dim * dim) {
                        let factor = &events.data[values.step()..][..dim * dim];
                        let (eta, g) =
                            (etas[parameters.step()].wide(), cotangent.data[gs.step()].wide());
                        if !(1..dim).any(|k| factor[k * dim + k] <= T::ZERO) {
                            for k in 1..dim {
                                let half_power = eta + self.half_power_offset(k);
                                out[k * dim + k] =
                                    T::of(half_power / factor[k * dim + k].wide() * (2.0 * g));
                            }
                        }
                    }
                }
            );
            Ok(())
        })
    }

    fn by_covariance_factor(&self, point: &Point<T>, out: &mut [T], pulse: &Pulse) {
        let (Some((scales, at)), dim, g) = (point.scales, self.dim, point.cotangent) else {
            return;
        };
        clear(out, pulse);
        for k in pulse.rows(dim) {
            let (row, out) = (&point.value[k * dim..][..=k], &mut out[k * dim..][..=k]);
            let half_power = point.eta + self.half_power_offset(k);
            // Lₖₖ is the diagonal entry over σₖ, and σₖ is the length of the row.
            let by_ln_sigma = scales.slope[at + k].wide() - self.scale_power(k);
            let sigma = libm::exp(scales.ln_sigma[at + k].wide());
            let (shared, inverse) = (by_ln_sigma / 2.0 - half_power, (1.0 / sigma).min(f64::MAX));
            for (out, entry) in out.iter_mut().zip(&row[..k]) {
                *out = T::of(entry.wide() / sigma * shared * inverse * (2.0 * g));
            }
            let (entry, rest) = (row[k].wide(), -libm::expm1(2.0 * point.ln_diagonal[k].wide()));
            let through_sigma = by_ln_sigma * (entry / sigma) * (entry / sigma);
            out[k] = T::of(g * (through_sigma + half_power * rest * 2.0) / entry);
        }
    }

    /// (η − 1) times the inverse, plus the diagonal's part through σ.
    fn by_matrix(
        &self,
        point: &Point<T>,
        reading: &Reading<T>,
        inverse: &mut Square<T>,
        out: &mut [T],
        pulse: &Pulse,
    ) -> Result<()> {
        let (factorizer, g) = (&reading.factorizer, point.cotangent);
        factorizer.upper.invert_factor(&factorizer.pivots, inverse, pulse)?;
        inverse.gram(Triangle::Lower, out, pulse)?;
        let (weight, inverse_scales) = (g * (point.eta - 1.0), &factorizer.inverse_scales);
        for (k, row) in pulse.rows(self.dim).zip(out.chunks_exact_mut(self.dim)) {
            let (own, diagonal) = (inverse_scales[k].wide(), row[k].wide());
            for (entry, other) in row.iter_mut().zip(inverse_scales) {
                *entry = T::of(entry.wide() * weight * (own * other.wide()).min(f64::MAX));
            }
            if let Some((scales, at)) = point.scales {
                let by_ln_sigma = scales.slope[at + k].wide() - self.scale_power(k);
                row[k] = T::of((weight * (diagonal - 1.0) + g * by_ln_sigma / 2.0) * own * own);
            }
        }
        Ok(())
    }
}
