//! Moments, entropy and divergence.

use super::Multivariate;
use super::student::normal_log_normalizer;
use super::whitening::{Whitener, sum_squares};
use crate::batch::{Broadcast, Context, Cost, Parameter, Rows, Workspace};
use crate::error::Result;
use crate::family::{Checks, Statistic, Values};
use crate::linalg::{Matrix, Order, solve};
use crate::math::{Float, Pack, length, vectorized};

impl<T: Float> Multivariate<T> {
    /// The covariance is L Lᵀ · ν/(ν − 2). The mean needs ν > 1, and a finite variance ν > 2.
    pub(super) fn entrywise(
        &self,
        cx: &Context,
        statistic: Statistic,
        out: &mut [T],
    ) -> Result<()> {
        let is_spread = matches!(statistic, Statistic::Variance | Statistic::Stddev);
        let (parameter, rank) = if is_spread { (&self.scale_tril, 2) } else { (&self.loc, 1) };
        let result = self.varying_with(parameter)?;
        let (dim, shape) = (self.dim, &result.distinct);
        let cost = if is_spread { self.vector_cost() * 2 } else { Cost::scalar(4 + dim / 4) };
        result.write(cx, out, |out| {
            cx.for_each(Rows::new(out, dim), cost, |first, run, cx| {
                let mut index = parameter.layout.outer(rank).index(shape, first);
                let mut dfs = self.degrees.as_ref().map(|it| it.df.gather(shape, first));
                for out in run.data.chunks_exact_mut(dim) {
                    let own = &parameter.data()[index.step()..];
                    let df = dfs.as_mut().map_or(f64::INFINITY, |it| it.take(1)[0].wide());
                    match statistic {
                        _ if df <= 1.0 && statistic != Statistic::Mode => out.fill(T::of(f64::NAN)),
                        Statistic::Mean | Statistic::Mode => out.copy_from_slice(&own[..dim]),
                        _ if df <= 2.0 => out.fill(T::of(f64::INFINITY)),
                        _ => spreads(cx, own, df, statistic == Statistic::Variance, out),
                    }
                }
                Ok(())
            })
        })
    }

    /// The entropy at L = I, plus ln det L.
    pub(super) fn entropies(&self, cx: &Context, out: &mut [T]) -> Result<()> {
        let result = self.varying_with(&self.scale_tril)?;
        let (dim, shape) = (self.dim, &result.distinct);
        let normal = dim as f64 / 2.0 - normal_log_normalizer(dim);
        result.write(cx, out, |out| {
            cx.for_each(Rows::new(out, 1), Cost::scalar(4), |first, run, _| {
                let mut factors = self.factors.index(shape, first);
                let mut degrees = self
                    .degrees
                    .as_ref()
                    .map(|it| (&it.constants, it.df.layout.index(shape, first)));
                for out in run.data {
                    let standard = degrees
                        .as_mut()
                        .map_or(normal, |(table, index)| table[index.step()].entropy(dim));
                    *out = T::of(standard + self.ln_dets[factors.step()]);
                }
                Ok(())
            })
        })
    }

    /// A result for the distinct batch that depends only on one `parameter` and on ν.
    fn varying_with(&self, parameter: &Parameter<T>) -> Result<Broadcast> {
        let df = self.degrees.as_ref().map(|it| it.df.batch()).unwrap_or_default();
        Ok(Broadcast::repeating(&parameter.batch().with("df", &df)?.distinct, &self.batch.distinct))
    }

    /// For normals with the factors P and Q: ½ (‖Q⁻¹(P − Q)‖² + ‖Q⁻¹(μ₁ − μ₂)‖²) + Σₖ (rₖ − 1 − ln rₖ),
    /// where rₖ = Pₖₖ/Qₖₖ. No term is negative, and all are 0 for equal distributions.
    pub(super) fn divergences(
        &self,
        cx: &Context,
        other: &Self,
        shape: &[usize],
        out: &mut [T],
    ) -> Result<()> {
        let pairs = &self.scale_tril.batch().with("q", &other.scale_tril.batch())?.distinct;
        let cost = self.vector_cost() * (self.dim + T::LANES);
        Broadcast::repeating(pairs, shape).write(cx, out, |out| {
            cx.for_each(Rows::new(out, 1), cost, |first, run, cx| {
                let [mut p, mut q] = [self, other].map(|it| it.factors.index(pairs, first));
                let mut packs = Workspace::new(self.dim * T::LANES)?;
                for out in run.data {
                    let (p, q) = (self.factor(p.step()), other.factor(q.step()));
                    *out = T::of(factor_divergence(cx, p, q, &mut packs));
                }
                Ok(())
            })
        })?;
        let array = &self.loc.view();
        let means = Values {
            array,
            events: array.events(&[self.dim])?,
            shape,
            checks: Checks::new::<T>(false),
        };
        cx.for_each(Rows::new(out, 1), self.vector_cost(), |first, run, cx| {
            Whitener::new(other, &means, first).for_each_block(
                cx,
                run.data.len(),
                |block, places| {
                    for i in 0..places.count {
                        let (out, length) = (&mut run.data[places.of(i)], block.length(i));
                        *out = T::of(out.wide() + length / 2.0 * length);
                    }
                },
            )
        })
    }
}

/// The length of each row of a factor times √(ν/(ν − 2)), or the square of that.
fn spreads<T: Float>(cx: &Context, factor: &[T], df: f64, squared: bool, out: &mut [T]) {
    let (dim, stretch) = (out.len(), if df.is_finite() { (df / (df - 2.0)).sqrt() } else { 1.0 });
    vectorized!(|simd| for (k, out) in cx.rows(dim).zip(out) {
        let stddev = length(simd, &factor[k * dim..], k + 1).wide() * stretch;
        *out = T::of(if squared { stddev * stddev } else { stddev });
    });
}

/// The part of a divergence that comes from the factors, a panel of columns at a time.
fn factor_divergence<T: Float>(cx: &Context, p: &[T], q: &[T], packs: &mut [T]) -> f64 {
    let dim = packs.len() / T::LANES;
    let columns = (0..dim).step_by(T::LANES).take_while(|_| cx.check().is_ok()).map(|left| {
        // These columns are 0 above row `left`.
        let packs = &mut packs[left * T::LANES..];
        vectorized!(|simd| for (k, out) in (left..).zip(packs.chunks_exact_mut(T::LANES)) {
            let at = k * dim + left;
            (Pack::load(simd, &p[at..]) - Pack::load(simd, &q[at..]))
                .zero_from(dim - left)
                .store(out);
        });
        solve(cx, Matrix::square(q, dim).block(left..dim, left..dim), Order::Forward, packs);
        let mut squares = [T::ZERO; 16];
        sum_squares(packs, &mut squares[..T::LANES]);
        // Only an overflow can make NaN here.
        squares.iter().map(|square| square.wide()).sum::<f64>().min(f64::INFINITY)
    });
    let squares: f64 = columns.sum();
    let diagonal = (0..dim).map(|k| {
        let (p, q) = (p[k * dim + k].wide(), q[k * dim + k].wide());
        (p / q - 1.0 - (libm::log(p) - libm::log(q))).max(0.0)
    });
    squares / 2.0 + diagonal.sum::<f64>()
}
