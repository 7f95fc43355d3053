//! The log-density of a factor as a function of its bijector's x, worked out in log space.
//!
//! ln Lₖₖ = −Σⱼ ln cosh xₖⱼ, so density and Jacobian are both weighted sums of ln cosh x.

use super::density::Scales;
use super::{Form, LkjBatch};
use crate::batch::{BLOCK, Rows, View, broadcast, fill, join, zeroed};
use crate::bijector::{Bijector, ln_cosh_and_tanh};
use crate::distributions::family::Out;
use crate::error::{Error, Result};
use crate::math::Real;

impl<T: Real> LkjBatch<T> {
    pub fn bijector(&self) -> Result<Bijector> {
        match (self.form, &self.scale_prior) {
            (Form::Factor, None) => Bijector::corr_cholesky(self.dim),
            (Form::Factor, Some(_)) => Bijector::cov_cholesky(self.dim),
            (Form::Full, _) => Err(Error::Unsupported("only the factor forms have a bijector")),
        }
    }

    /// Writes the log-density and, for each of its elements, the gradient by x.
    pub fn unconstrained(
        &self,
        x: &View<T>,
        jacobian: bool,
        logp: Out<T>,
        grad: Out<T>,
    ) -> Result<()> {
        let (bijector, dim) = (self.bijector()?, self.dim);
        let (size, leading) = (bijector.size(), bijector.log_scales());
        let points = x.events(&[size])?;
        let shape = broadcast(&self.batch, x.name, points.shape())?;
        let results = (
            Rows::new(logp.reserve(&shape)?, 1),
            Rows::new(grad.reserve(&join(&shape, &[size]))?, size),
        );
        let walks = [&points.layout, &self.concentration.layout].map(|layout| layout.over(&shape));
        let (scale_walk, normalizers) = (self.scale_walk(&shape), self.log_normalizers()?);
        let (block, jacobian) = (BLOCK.div_ceil(size), f64::from(u8::from(jacobian)));
        fill(results, 10.0 + 4.0 * size as f64, |first, (logp, grad), pulse| {
            let [mut offsets, mut parameters] = walks.each_ref().map(|walk| walk.from(first));
            let (mut scales, mut ln_cosh) = (
                Scales::new(self, scale_walk.as_ref(), first),
                zeroed(grad.data.len().min(block * size))?,
            );
            for (logp, grad) in logp.data.chunks_mut(block).zip(grad.data.chunks_mut(block * size))
            {
                for grad in grad.chunks_exact_mut(size) {
                    let x = &x.data[offsets.step()..][..size];
                    for at in pulse.steps(size, 1 << 20) {
                        let end = size.min(at + (1 << 20));
                        grad[at..end].copy_from_slice(&x[at..end]);
                    }
                }
                if let Some(scales) = &mut scales {
                    scales.ln_sigma.clear();
                    grad.chunks_exact(size).for_each(|x| scales.ln_sigma.extend(&x[..leading]));
                    scales.score();
                }
                ln_cosh_and_tanh(grad, &mut ln_cosh, pulse);
                let points = logp
                    .iter_mut()
                    .zip(grad.chunks_exact_mut(size).zip(ln_cosh.chunks_exact(size)));
                for (i, (logp, (grad, ln_cosh))) in points.enumerate() {
                    let parameter = parameters.step();
                    let mut total = normalizers[parameter];
                    if let Some(Scales { ln_sigma, log_prior, slope, .. }) = &scales {
                        for (k, at) in (i * dim..(i + 1) * dim).enumerate() {
                            let power = jacobian * Bijector::sigma_power(k) - self.scale_power(k);
                            total += log_prior[at].wide() + power * ln_sigma[at].wide();
                            grad[k] = T::of(slope[at].wide() + power);
                        }
                    }
                    let eta = self.concentration.data()[parameter].wide();
                    for k in pulse.rows(dim) {
                        let row = bijector.row(k);
                        let mut half =
                            self.half_power_offset(k) + jacobian * bijector.sech_power(k, 0) / 2.0;
                        let mut sum = 0.0;
                        for (tanh, ln_cosh) in grad[row.clone()].iter_mut().zip(&ln_cosh[row]) {
                            sum += (eta + half) * ln_cosh.wide();
                            *tanh = T::of((eta + half) * tanh.wide() * -2.0);
                            half -= jacobian / 2.0;
                        }
                        total -= 2.0 * sum;
                    }
                    *logp = T::of(total);
                }
            }
            Ok(())
        })
    }
}
