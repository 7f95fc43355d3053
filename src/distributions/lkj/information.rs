//! Entropy and divergence. Each is a part from η plus, for a covariance, a sum over the σₖ.

use super::Lkj;
use super::constants::Constant;
use crate::batch::{BLOCK, Broadcast, Context, Cost, Gather, Rows, broadcast};
use crate::distributions::scale::ScaleFamily;
use crate::error::{Error, Result};
use crate::family::Family;
use crate::math::Float;

const OTHER_PRIOR: Error = Error::Unsupported(
    "the KL divergence has a closed form only between scale priors of one class",
);

impl<T: Float> Lkj<T> {
    /// The part from σ is Σₖ entropy(σₖ) + scale_power(k) · E ln σₖ.
    pub(super) fn entropies(&self, cx: &Context, out: &mut [T]) -> Result<()> {
        let shape = &self.batch.distinct;
        if let Some(prior) = &self.scale_prior {
            self.sum_over_rows(
                cx,
                [prior; 2],
                shape,
                out,
                |parameters, _, [entropies, mean_logs]| {
                    prior.kernels.entropies(parameters, entropies);
                    prior.kernels.mean_logs(parameters, mean_logs);
                    Ok(())
                },
            )?;
        }
        let table = self.tabulate_constant(cx, Constant::Entropy)?;
        cx.for_each(Rows::new(out, 1), Cost::scalar(1), |first, run, _| {
            let mut entropies = Gather::new(&table, &self.concentration.layout, shape, first);
            for out in run.data.chunks_mut(BLOCK) {
                let parts = entropies.take(out.len()).iter();
                self.add_parts(parts.map(|part| part + self.log_jacobian_constant()), out);
            }
            Ok(())
        })
    }

    /// With c the log-normaliser, the part from η is (η₂ − η₁) c′(η₁) − (c(η₂) − c(η₁)).
    pub(super) fn divergences(
        &self,
        cx: &Context,
        other: &Self,
        shape: &[usize],
        out: &mut [T],
    ) -> Result<()> {
        if let Some((p, q)) = self.scale_prior.as_ref().zip(other.scale_prior.as_ref()) {
            if p.name != q.name {
                return Err(OTHER_PRIOR);
            }
            self.sum_over_rows(cx, [p, q], shape, out, |p_block, q_block, [divergences, _]| {
                p.kernels.divergences(p_block, q_block, divergences)
            })?;
        }
        let elasticities = self.tabulate_constant(cx, Constant::LogNormalizerByLog)?;
        let normalizers = [self.log_normalizers(cx)?, other.log_normalizers(cx)?];
        cx.for_each(Rows::new(out, 1), Cost::scalar(3), |first, run, _| {
            let gather =
                |table, lkj: &Self| Gather::new(table, &lkj.concentration.layout, shape, first);
            let mut tables = [
                gather(&elasticities, self),
                gather(normalizers[0], self),
                gather(normalizers[1], other),
            ];
            let mut etas = [self, other].map(|lkj| lkj.concentration.gather(shape, first));
            for out in run.data.chunks_mut(BLOCK) {
                let [by_log, c1, c2] = tables.each_mut().map(|table| table.take(out.len()));
                let [eta1, eta2] = etas.each_mut().map(|etas| etas.take(out.len()));
                let part = |i: usize| {
                    let (eta, gap) = (eta1[i].wide(), eta2[i].wide() - eta1[i].wide());
                    // Either product can overflow when the other does not.
                    let tangent = gap / eta * by_log[i];
                    let tangent = if tangent.is_finite() { tangent } else { gap * by_log[i] / eta };
                    (tangent - (c2[i] - c1[i])).max(0.0)
                };
                self.add_parts((0..out.len()).map(part), out);
            }
            Ok(())
        })
    }

    /// Adds the parts from η to those from σ, or for correlations just writes them.
    fn add_parts(&self, parts: impl Iterator<Item = f64>, out: &mut [T]) {
        let has_scales = self.scale_prior.is_some();
        for (out, part) in out.iter_mut().zip(parts) {
            *out = T::of(if has_scales { part + out.wide() } else { part });
        }
    }

    /// Writes Σₖ plainₖ + scale_power(k) · weightedₖ for each element of `shape`, where
    /// `terms(p, q, [plain, weighted])` writes a block of those from the parameters of two priors.
    fn sum_over_rows(
        &self,
        cx: &Context,
        priors: [&ScaleFamily<T>; 2],
        shape: &[usize],
        out: &mut [T],
        terms: impl Fn(&[&[T]], &[&[T]], [&mut [T]; 2]) -> Result<()> + Sync,
    ) -> Result<()> {
        let [p, q] = priors.map(|prior| prior.batch().outer().distinct);
        let pairs = broadcast(&p, "q", &q)?;
        let (dim, rows) = (self.dim, self.rows_shape(&pairs));
        Broadcast::repeating(&pairs, shape).write(cx, out, |out| {
            cx.for_each(Rows::new(out, 1), Cost::elementary::<T>(3 * dim), |first, run, _| {
                let [mut p, mut q] = priors.map(|prior| prior.gather(&rows, first * dim));
                let (mut plain, mut weighted) = (Vec::new(), Vec::new());
                for out in run.data.chunks_mut(BLOCK.div_ceil(dim)) {
                    let count = out.len() * dim;
                    plain.resize(count, T::ZERO);
                    weighted.resize(count, T::ZERO);
                    terms(&p.take(count), &q.take(count), [&mut plain, &mut weighted])?;
                    for (i, out) in out.iter_mut().enumerate() {
                        // A power of 0 leaves out even a mean logarithm that has overflowed.
                        let term = |k: usize| match (self.scale_power(k), i * dim + k) {
                            (0.0, at) => plain[at].wide(),
                            (power, at) => plain[at].wide() + power * weighted[at].wide(),
                        };
                        *out = T::of((0..dim).map(term).sum());
                    }
                }
                Ok(())
            })
        })
    }
}
