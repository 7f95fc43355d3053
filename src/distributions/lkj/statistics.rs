//! The mean, mode and spread of each entry.

use super::{Form, Lkj};
use crate::batch::{Context, Cost, Rows};
use crate::distributions::scale::Moments;
use crate::error::Result;
use crate::family::Statistic;
use crate::math::gamma_ratio::excess_difference;
use crate::math::{Float, hypot, lanewise};

/// The rows that are worked out at once.
const ROWS: usize = 256;

/// The moments of row k of a correlation's factor L, or of its matrix R.
#[derive(Clone, Copy)]
struct RowMoments {
    /// 1/(2a), the variance of an entry off the diagonal. Its mean is 0.
    variance: f64,
    /// The mean, standard deviation and root mean square of the diagonal entry.
    diagonal_mean: f64,
    diagonal_stddev: f64,
    diagonal_rms: f64,
}

impl<T: Float> Lkj<T> {
    pub(super) fn entrywise(
        &self,
        cx: &Context,
        statistic: Statistic,
        out: &mut [T],
    ) -> Result<()> {
        if statistic == Statistic::Mode {
            return self.modes(cx, out);
        }
        let (dim, rows) = (self.dim, self.rows_shape(&self.batch.distinct));
        let cost = Cost::scalar(30 + if self.scale_prior.is_some() { dim } else { 0 });
        cx.for_each(Rows::new(out, dim), cost + Cost::stream::<T>(dim), |first, run, _| {
            let mut etas = self.concentration.view().with_last_axis().gather(&rows, first);
            // A row needs the moments of every σ of its matrix, which a run may start within.
            let mut prior = self
                .scale_prior
                .as_ref()
                .map(|it| (it.kernels, it.gather(&rows, first / dim * dim)));
            let mut scales = Vec::new();
            for (first, block) in (first..).step_by(ROWS).zip(run.data.chunks_mut(ROWS * dim)) {
                let moments = self.row_moments(etas.take(block.len() / dim), first);
                for ((row, out), moments) in (first..).zip(block.chunks_exact_mut(dim)).zip(moments)
                {
                    let k = row % dim;
                    let Some((kernels, parameters)) = &mut prior else {
                        self.correlation_row(statistic, k, moments, out);
                        continue;
                    };
                    if k == 0 || scales.is_empty() {
                        scales.clear();
                        scales.extend(parameters.take_each(dim).map(|it| kernels.moments(it)));
                    }
                    self.covariance_row(statistic, k, moments, &scales, out);
                }
            }
            Ok(())
        })
    }

    /// The density is a product of a part from R, whose mode can only be I, and of one from each σ.
    fn modes(&self, cx: &Context, out: &mut [T]) -> Result<()> {
        let (dim, rows) = (self.dim, self.rows_shape(&self.batch.distinct));
        // R has a mode if every Lₖₖ has a positive power, and the last has the least. Known
        // standard deviations bring no Jacobian, and so leave the powers of a correlation.
        let has_jacobian = self.scale_prior.is_some() && self.require_density().is_ok();
        let least_eta = if has_jacobian { -self.half_power_offset(dim - 1) } else { 1.0 };
        let cost = Cost::scalar(10) + Cost::stream::<T>(dim);
        cx.for_each(Rows::new(out, dim), cost, |first, run, _| {
            let mut etas = self.concentration.view().with_last_axis().gather(&rows, first);
            let mut prior =
                self.scale_prior.as_ref().map(|it| (it.kernels, it.gather(&rows, first)));
            for (row, out) in (first..).zip(run.data.chunks_exact_mut(dim)) {
                let k = row % dim;
                let sigma = prior.as_mut().map_or(Some(1.0), |(kernels, parameters)| {
                    kernels.mode(parameters.take_each(1).next()?, self.scale_power(k))
                });
                match (etas.take(1)[0].wide() > least_eta, sigma, self.form) {
                    (true, Some(sigma), Form::Factor) => self.write_row(k, 0.0, sigma, out),
                    (true, Some(sigma), Form::Full) => self.write_row(k, 0.0, sigma * sigma, out),
                    _ => out.fill(T::of(f64::NAN)),
                }
            }
            Ok(())
        })
    }

    /// Of consecutive rows, from number `first` on.
    ///
    /// E Lₖₖ² = b/a and E Lₖₖ = √(b/a) · exp(e(b) − e(a)), in the notation of
    /// [`gamma_ratio`](crate::math::gamma_ratio).
    fn row_moments(&self, etas: &[T], first: usize) -> Vec<RowMoments> {
        let half_ks: Vec<f64> =
            (first..).take(etas.len()).map(|row| (row % self.dim) as f64 / 2.0).collect();
        let half_last = (self.dim - 1) as f64 / 2.0;
        let b: Vec<f64> = etas
            .iter()
            .zip(&half_ks)
            .map(|(eta, half_k)| eta.wide() + (half_last - half_k))
            .collect();
        let mut excess = vec![0.0; etas.len()];
        if self.form == Form::Factor {
            // Near 0 the excess is ½ ln b plus a constant, and 1/b would overflow.
            lanewise!(excess, |b, half_ks| {
                let floor = b.max(1e-200);
                excess_difference(floor, half_ks) + b.ln_ratio(floor) * 0.5
            });
        }
        let moments = |i: usize| {
            let a = etas[i].wide() + half_last;
            let rms = b[i].sqrt() / a.sqrt();
            let (diagonal_mean, diagonal_stddev, diagonal_rms) = match self.form {
                Form::Full => (1.0, 0.0, 1.0),
                // The variance is k/(8a²) here, and underflows before its root does.
                Form::Factor if a > 1e100 => (1.0, (half_ks[i] / 4.0).sqrt() / a, rms),
                Form::Factor => (
                    rms * libm::exp(excess[i]),
                    rms * libm::expm1(2.0 * excess[i]).abs().sqrt(),
                    rms,
                ),
            };
            RowMoments { variance: 0.5 / a, diagonal_mean, diagonal_stddev, diagonal_rms }
        };
        (0..etas.len()).map(moments).collect()
    }

    fn correlation_row(&self, statistic: Statistic, k: usize, row: RowMoments, out: &mut [T]) {
        match statistic {
            Statistic::Variance => {
                self.write_row(k, row.variance, row.diagonal_stddev.powi(2), out)
            }
            Statistic::Stddev => self.write_row(k, row.variance.sqrt(), row.diagonal_stddev, out),
            _ => self.write_row(k, 0.0, row.diagonal_mean, out),
        }
    }

    /// An entry is σₖ Lₖⱼ or σₖ σⱼ Rₖⱼ, a product of independent numbers.
    fn covariance_row(
        &self,
        statistic: Statistic,
        k: usize,
        row: RowMoments,
        scales: &[Moments],
        out: &mut [T],
    ) {
        let own = &scales[k];
        let diagonal = match (statistic, self.form) {
            (Statistic::Mean, Form::Factor) => (own.mean * row.diagonal_mean).value(),
            (Statistic::Mean, Form::Full) => (own.rms * own.rms).value(),
            (_, Form::Factor) if !own.stddev.is_finite() => f64::INFINITY,
            (_, Form::Factor) => hypot(
                (own.stddev * row.diagonal_rms).value(),
                (own.mean * row.diagonal_stddev).value(),
            ),
            (_, Form::Full) => own.stddev_of_square.value(),
        };
        let spread = row.variance.sqrt();
        let off_diagonal = |other: &Moments| match statistic {
            Statistic::Mean if own.mean.is_finite() && other.mean.is_finite() => 0.0,
            Statistic::Mean => f64::NAN,
            _ if !own.rms.is_finite() => f64::INFINITY,
            _ => (own.rms * other.rms * spread).value(),
        };
        let finish = |x: f64| if statistic == Statistic::Variance { x * x } else { x };
        if self.form == Form::Factor {
            return self.write_row(k, finish(off_diagonal(&Moments::ONE)), finish(diagonal), out);
        }
        for (j, (out, other)) in out.iter_mut().zip(scales).enumerate() {
            *out = T::of(finish(if j == k { diagonal } else { off_diagonal(other) }));
        }
    }

    fn write_row(&self, k: usize, off_diagonal: f64, diagonal: f64, out: &mut [T]) {
        out[..k].fill(T::of(off_diagonal));
        out[k] = T::of(diagonal);
        out[k + 1..].fill(T::of(if self.form == Form::Full { off_diagonal } else { 0.0 }));
    }
}
