//! The mean, mode and spread of each entry.

use super::{Form, Lkj};
use crate::batch::{Context, Cost, Layout, Rows, count, zeroed};
use crate::distributions::scale::{ScaleFamily, Summary};
use crate::error::Result;
use crate::family::{Family, Statistic};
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
        let (dim, shape) = (self.dim, &self.batch.distinct);
        let scales =
            self.scale_prior.as_ref().map(|prior| ScaleMoments::new(cx, prior, dim)).transpose()?;
        let (rows, etas) = (self.rows_shape(shape), self.concentration.view().with_last_axis());
        cx.for_each(
            Rows::new(out, dim),
            Cost::scalar(30) + Cost::stream::<T>(dim),
            |first, run, _| {
                let mut etas = etas.gather(&rows, first);
                for (first, block) in (first..).step_by(ROWS).zip(run.data.chunks_mut(ROWS * dim)) {
                    let etas = etas.take(block.len() / dim);
                    let moments = self.row_moments(etas, first);
                    for (i, out) in block.chunks_exact_mut(dim).enumerate() {
                        let (matrix, k) = ((first + i) / dim, (first + i) % dim);
                        match (&scales, statistic) {
                            (None, Statistic::Mode) if etas[i] > T::ONE => {
                                self.write_row(k, 0.0, 1.0, out)
                            }
                            (_, Statistic::Mode) => out.fill(T::of(f64::NAN)),
                            (None, _) => self.correlation_row(statistic, k, moments[i], out),
                            (Some(scales), _) => self.covariance_row(
                                statistic,
                                k,
                                moments[i],
                                scales.of_matrix(shape, matrix),
                                out,
                            ),
                        }
                    }
                }
                Ok(())
            },
        )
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
        scale: impl Fn(usize) -> Moments,
        out: &mut [T],
    ) {
        let own = scale(k);
        let diagonal = match (statistic, self.form) {
            (Statistic::Mean, Form::Factor) => own.mean * row.diagonal_mean,
            (Statistic::Mean, Form::Full) => own.rms * own.rms,
            (_, Form::Factor) if own.stddev.is_infinite() => own.stddev,
            (_, Form::Factor) => {
                hypot(own.stddev * row.diagonal_rms, own.mean * row.diagonal_stddev)
            }
            (_, Form::Full) => own.stddev_of_square,
        };
        let off_diagonal = |other: Moments| match statistic {
            Statistic::Mean if own.mean.is_finite() && other.mean.is_finite() => 0.0,
            Statistic::Mean => f64::NAN,
            _ => own.rms * row.variance.sqrt() * other.rms,
        };
        let finish = |x: f64| if statistic == Statistic::Variance { x * x } else { x };
        if self.form == Form::Factor {
            return self.write_row(k, finish(off_diagonal(Moments::ONE)), finish(diagonal), out);
        }
        for (j, out) in out.iter_mut().enumerate() {
            *out = T::of(finish(if j == k { diagonal } else { off_diagonal(scale(j)) }));
        }
    }

    fn write_row(&self, k: usize, off_diagonal: f64, diagonal: f64, out: &mut [T]) {
        out[..k].fill(T::of(off_diagonal));
        out[k] = T::of(diagonal);
        out[k + 1..].fill(T::of(if self.form == Form::Full { off_diagonal } else { 0.0 }));
    }
}

/// The moments of one σ.
#[derive(Clone, Copy, bytemuck::Zeroable)]
struct Moments {
    mean: f64,
    stddev: f64,
    rms: f64,
    stddev_of_square: f64,
}

impl Moments {
    /// Those of the constant 1.
    const ONE: Self = Self { mean: 1.0, stddev: 0.0, rms: 1.0, stddev_of_square: 0.0 };
}

/// The moments of each distinct distribution of a scale prior.
struct ScaleMoments {
    table: Vec<Moments>,
    /// Where the rows of a matrix start in the table, and the step between them.
    matrices: Layout,
    stride: usize,
}

impl ScaleMoments {
    fn new<T: Float>(cx: &Context, prior: &ScaleFamily<T>, dim: usize) -> Result<Self> {
        let shape = &prior.batch().distinct;
        let summarize = |summary| {
            let mut table = zeroed::<T>(count(shape))?;
            prior.summarize(cx, summary, &mut table).map(|()| table)
        };
        let (means, stddevs) = (summarize(Summary::Mean)?, summarize(Summary::Stddev)?);
        let mut table = zeroed(means.len())?;
        for (i, (out, of_square)) in
            table.iter_mut().zip(summarize(Summary::StddevOfSquare)?).enumerate()
        {
            let (mean, stddev) = (means[i].wide(), stddevs[i].wide());
            *out = Moments {
                mean,
                stddev,
                rms: hypot(mean, stddev),
                stddev_of_square: of_square.wide(),
            };
        }
        let matrices = Layout::dense(shape).outer(shape.len().min(1));
        Ok(Self { table, matrices, stride: usize::from(shape.last() == Some(&dim)) })
    }

    /// Those of each row of one element of `shape`.
    fn of_matrix(&self, shape: &[usize], position: usize) -> impl Fn(usize) -> Moments {
        let start = self.matrices.index(shape, position).step();
        move |k| self.table[start + k * self.stride]
    }
}
