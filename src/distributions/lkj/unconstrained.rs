//! The log-density of a factor as a function of its bijector's x, worked out in log space.
//!
//! ln Lₖₖ = −Σⱼ ln cosh xₖⱼ, so density and Jacobian are both weighted sums of ln cosh x.

use super::Lkj;
use crate::batch::{BLOCK, Context, Cost, Rows, View, zeroed};
use crate::bijector::{Bijector, ln_cosh_and_tanh};
use crate::distributions::scale::{LogSpaceTerms, Scorer};
use crate::error::Result;
use crate::family::{Family, Values};
use crate::math::{Float, lanewise};

/// Copies the points of the elements of `shape` from `first` on.
fn copy_points<T: Float>(
    cx: &Context,
    points: &View<T>,
    shape: &[usize],
    first: usize,
    size: usize,
    out: &mut [T],
) {
    const PART: usize = 1 << 20;
    let mut index = points.layout.index(shape, first);
    for out in out.chunks_exact_mut(size) {
        let point = &points.data[index.step()..][..size];
        for at in cx.steps(size, PART) {
            let part = at..size.min(at + PART);
            out[part.clone()].copy_from_slice(&point[part]);
        }
    }
}

impl<T: Float> Lkj<T> {
    pub(super) fn unconstrained_densities(
        &self,
        cx: &Context,
        points: &Values<T>,
        jacobian: bool,
        log_prob: &mut [T],
        gradient: &mut [T],
    ) -> Result<()> {
        let target = Target {
            lkj: self,
            bijector: self.bijector()?,
            jacobian: f64::from(u8::from(jacobian)),
        };
        let (shape, size) = (points.shape, target.bijector.size());
        let normalizers = self.log_normalizers(cx)?;
        let (results, block) =
            ((Rows::new(log_prob, 1), Rows::new(gradient, size)), BLOCK.div_ceil(size));
        cx.for_each(results, Cost::scalar(10 + 4 * size), |first, (log_prob, gradient), cx| {
            let mut concentrations = self.concentration.layout.index(shape, first);
            let mut scales = ScaleTerms::new(self, shape, first);
            let mut ln_cosh = zeroed(gradient.data.len().min(block * size))?;
            let blocks =
                log_prob.data.chunks_mut(block).zip(gradient.data.chunks_mut(block * size));
            for (first, (log_prob, gradient)) in (first..).step_by(block).zip(blocks) {
                scales
                    .iter_mut()
                    .for_each(|scales| scales.score(&points.events, shape, first, log_prob.len()));
                // The gradient starts as tanh x.
                copy_points(cx, &points.events, shape, first, size, gradient);
                ln_cosh_and_tanh(cx, gradient, &mut ln_cosh);
                let points = gradient.chunks_exact_mut(size).zip(ln_cosh.chunks_exact(size));
                for (i, (out, (gradient, ln_cosh))) in log_prob.iter_mut().zip(points).enumerate() {
                    let stored = concentrations.step();
                    let of_scales = scales
                        .as_ref()
                        .map_or(0.0, |scales| target.scale_part(scales, i, gradient));
                    let eta = self.concentration.data()[stored].wide();
                    *out = T::of(
                        normalizers[stored]
                            + of_scales
                            + target.correlation_part(cx, eta, ln_cosh, gradient),
                    );
                }
            }
            Ok(())
        })
    }
}

/// The density of x.
struct Target<'a, T: Float> {
    lkj: &'a Lkj<T>,
    bijector: Bijector,
    /// 1 with the bijector's Jacobian, and 0 without.
    jacobian: f64,
}

impl<T: Float> Target<'_, T> {
    /// Σₖ ln prior(σₖ) + powerₖ · ln σₖ, for point `i` of a block. Writes its gradient by ln σ.
    fn scale_part(&self, scales: &ScaleTerms<T>, i: usize, gradient: &mut [T]) -> f64 {
        let (dim, mut total) = (self.lkj.dim, 0.0);
        for (k, at) in (i * dim..(i + 1) * dim).enumerate() {
            let power = self.jacobian * Bijector::sigma_power(k) - self.lkj.scale_power(k);
            total += scales.log_prior[at].wide() + power * scales.ln_sigma[at].wide();
            gradient[k] = T::of(scales.slope[at].wide() + power);
        }
        total
    }

    /// −Σₖⱼ powerₖⱼ · ln cosh xₖⱼ. Turns the tanh x in `gradient` into its gradient.
    fn correlation_part(&self, cx: &Context, eta: f64, ln_cosh: &[T], gradient: &mut [T]) -> f64 {
        let mut total = 0.0;
        for k in cx.rows(self.lkj.dim) {
            let row = self.bijector.row(k);
            // Half of the power is η plus this.
            let mut offset = self.lkj.half_power_offset(k)
                + self.jacobian * self.bijector.sech_power(k, 0) / 2.0;
            let mut sum = 0.0;
            for (tanh, ln_cosh) in gradient[row.clone()].iter_mut().zip(&ln_cosh[row]) {
                sum += (eta + offset) * ln_cosh.wide();
                *tanh = T::of((eta + offset) * tanh.wide() * -2.0);
                offset -= self.jacobian / 2.0;
            }
            total -= 2.0 * sum;
        }
        total
    }
}

/// The scale prior at each ln σ of a block of points.
struct ScaleTerms<'a, T: Float> {
    lkj: &'a Lkj<T>,
    prior: Scorer<'a, T>,
    sigma: Vec<T>,
    ln_sigma: Vec<T>,
    log_prior: Vec<T>,
    /// The derivative of `log_prior` by ln σ.
    slope: Vec<T>,
}

impl<'a, T: Float> ScaleTerms<'a, T> {
    fn new(lkj: &'a Lkj<T>, shape: &[usize], first: usize) -> Option<Self> {
        let prior = lkj.scale_prior.as_ref()?.scorer(&lkj.rows_shape(shape), first * lkj.dim);
        let [sigma, ln_sigma, log_prior, slope] = Default::default();
        Some(Self { lkj, prior, sigma, ln_sigma, log_prior, slope })
    }

    /// Scores `count` elements of `shape`, from `first` on. Their points start with ln σ.
    fn score(&mut self, points: &View<T>, shape: &[usize], first: usize, count: usize) {
        let Self { lkj, prior, sigma, ln_sigma, log_prior, slope } = self;
        let mut index = points.layout.index(shape, first);
        ln_sigma.clear();
        (0..count).for_each(|_| ln_sigma.extend(&points.data[index.step()..][..lkj.dim]));
        for table in [&mut *sigma, log_prior, slope] {
            table.resize(ln_sigma.len(), T::ZERO);
        }
        lanewise!(sigma, |ln_sigma| ln_sigma.exp());
        let out = LogSpaceTerms {
            log_density: Some(log_prior),
            by_ln_x: Some(slope),
            ..Default::default()
        };
        prior.in_log_space(sigma, ln_sigma, out);
    }
}
