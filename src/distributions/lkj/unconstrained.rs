//! The log-density of a factor as a function of its bijector's x, worked out in log space.
//!
//! ln Lₖₖ = −Σⱼ ln cosh xₖⱼ, so density and Jacobian are both weighted sums of ln cosh x.

use super::Lkj;
use crate::batch::{BLOCK, Context, Cost, Rows, join, zeroed};
use crate::bijector::{Bijector, ln_cosh_and_tanh};
use crate::distributions::scale::LogSpaceTerms;
use crate::error::Result;
use crate::family::{Family, Values};
use crate::math::{Float, lanewise};

impl<T: Float> Lkj<T> {
    pub(super) fn unconstrained_densities(
        &self,
        cx: &Context,
        points: &Values<T>,
        jacobian: bool,
        log_prob: &mut [T],
        gradient: &mut [T],
    ) -> Result<()> {
        let (bijector, jacobian) = (self.bijector()?, f64::from(u8::from(jacobian)));
        let (shape, size, scales) = (points.shape, bijector.size(), bijector.log_scales());
        let (normalizers, block) = (self.log_normalizers(cx)?, BLOCK.div_ceil(size));
        let results = (Rows::new(log_prob, 1), Rows::new(gradient, size));
        cx.for_each(results, Cost::scalar(10 + 4 * size), |first, (log_prob, gradient), cx| {
            let mut points = points.array.gather(&join(shape, &[size]), first * size);
            let mut concentrations = self.concentration.layout.index(shape, first);
            let mut prior = self.prior_scorer(shape, first);
            let mut ln_cosh = zeroed(gradient.data.len().min(block * size))?;
            // For each σ of a block: it, ln σ, ln prior(σ), and the derivative of that by ln σ.
            let [mut sigma, mut ln_sigma, mut ln_prior, mut slope]: [Vec<T>; 4] =
                Default::default();
            let blocks =
                log_prob.data.chunks_mut(block).zip(gradient.data.chunks_mut(block * size));
            for (log_prob, gradient) in blocks {
                let x = points.take(gradient.len());
                ln_cosh_and_tanh(cx, x, &mut ln_cosh, gradient);
                if let Some(prior) = &mut prior {
                    ln_sigma.clear();
                    x.chunks_exact(size).for_each(|x| ln_sigma.extend(&x[..scales]));
                    for table in [&mut sigma, &mut ln_prior, &mut slope] {
                        table.resize(ln_sigma.len(), T::ZERO);
                    }
                    lanewise!(sigma, |ln_sigma| ln_sigma.exp());
                    let (log_density, by_ln_x) = (Some(&mut ln_prior[..]), Some(&mut slope[..]));
                    let out = LogSpaceTerms { log_density, by_ln_x, ..Default::default() };
                    prior.in_log_space(&sigma, &ln_sigma, out);
                }
                let points = gradient.chunks_exact_mut(size).zip(ln_cosh.chunks_exact(size));
                for (i, (out, (gradient, ln_cosh))) in log_prob.iter_mut().zip(points).enumerate() {
                    // Σₖ ln prior(σₖ) + powerₖ · ln σₖ
                    let mut of_scales = 0.0;
                    for (k, at) in (i * scales..(i + 1) * scales).enumerate() {
                        let power = jacobian * Bijector::sigma_power(k) - self.scale_power(k);
                        of_scales += ln_prior[at].wide() + power * ln_sigma[at].wide();
                        gradient[k] = T::of(slope[at].wide() + power);
                    }
                    let stored = concentrations.step();
                    let eta = self.concentration.data()[stored].wide();
                    let rest =
                        self.correlation_part(cx, bijector, jacobian, eta, ln_cosh, gradient);
                    *out = T::of(normalizers[stored] + of_scales + rest);
                }
            }
            Ok(())
        })
    }

    /// −Σₖⱼ powerₖⱼ · ln cosh xₖⱼ, with the bijector's `jacobian` counted 0 times or once. Turns the
    /// tanh x in `gradient` into its gradient.
    fn correlation_part(
        &self,
        cx: &Context,
        bijector: Bijector,
        jacobian: f64,
        eta: f64,
        ln_cosh: &[T],
        gradient: &mut [T],
    ) -> f64 {
        let mut total = 0.0;
        for k in cx.rows(self.dim) {
            // Half of the power is η plus this.
            let mut offset = self.half_power_offset(k) + jacobian * bijector.sech_power(k, 0) / 2.0;
            let (row, mut sum) = (bijector.row(k), 0.0);
            for (tanh, ln_cosh) in gradient[row.clone()].iter_mut().zip(&ln_cosh[row]) {
                sum += (eta + offset) * ln_cosh.wide();
                *tanh = T::of((eta + offset) * tanh.wide() * -2.0);
                offset -= jacobian / 2.0;
            }
            total -= 2.0 * sum;
        }
        total
    }
}
