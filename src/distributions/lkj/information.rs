//! Entropy and divergence, and their gradients. Each is a part from η plus a sum over the σₖ.

use super::LkjBatch;
use super::constants::Constant;
use crate::batch::{Gather, Rows, View, fill, join, pull_back_map};
use crate::distributions::family::{Argument, NO_DERIVATIVE, Out, check_cotangent, pair_shape};
use crate::distributions::half_cauchy::{LN_2_PI, divergence, divergence_slope};
use crate::error::Result;
use crate::math::{Real, lanewise};

impl<T: Real> LkjBatch<T> {
    pub(super) fn entropies(&self, out: Out<T>) -> Result<()> {
        // σₖ has entropy ln(2πs), and E ln σₖ = ln s.
        let constant = self.dim as f64 * LN_2_PI + self.log_jacobian_constant();
        self.sum_parts(Constant::Entropy, self, out, |[s, _], terms| {
            lanewise!(terms, |s| s.ln());
            let terms = terms.iter().enumerate();
            terms.fold(constant, |sum, (k, ln)| sum + (1.0 + self.scale_power(k)) * ln.wide())
        })
    }

    pub(super) fn divergences(&self, other: &Self, out: Out<T>) -> Result<()> {
        self.sum_parts(Constant::Divergence, other, out, |[s1, s2], terms| {
            lanewise!(terms, |s1, s2| divergence(s1, s2));
            terms.iter().map(|term| term.wide()).sum()
        })
    }

    /// Writes `constant` plus, for covariances, `of_scales(the d scales of each, workspace)`.
    fn sum_parts(
        &self,
        constant: Constant,
        other: &Self,
        out: Out<T>,
        of_scales: impl Fn([&[T]; 2], &mut [T]) -> f64 + Sync,
    ) -> Result<()> {
        let (shape, dim, both) = (pair_shape(self, other)?, self.dim, [self, other]);
        let walks = both.map(|lkj| (lkj.concentration.layout.over(&shape), lkj.scale_walk(&shape)));
        fill(Rows::new(out.reserve(&shape)?, 1), 2.0 * self.constant_cost(), |first, run, _| {
            let mut etas =
                [0, 1].map(|i| Gather::new(both[i].concentration.data(), &walks[i].0, first));
            let [mut own, mut theirs] = [0, 1].map(|i| both[i].scales(walks[i].1.as_ref(), first));
            let mut terms = vec![T::ZERO; dim];
            for out in run.data.chunks_mut(256) {
                let parts = self.evaluate(constant, etas.each_mut().map(|eta| eta.take(out.len())));
                for (out, part) in out.iter_mut().zip(parts) {
                    let scales = own.as_mut().zip(theirs.as_mut());
                    let rest =
                        scales.map(|(s, t)| of_scales([s.take(dim), t.take(dim)], &mut terms));
                    *out = T::of(part + rest.unwrap_or(0.0));
                }
            }
            Ok(())
        })
    }

    pub(super) fn entropy_vjp(&self, by: Argument, cotangent: &View<T>, out: Out<T>) -> Result<()> {
        check_cotangent(cotangent, &self.batch)?;
        if by == Argument::Concentration {
            return self.concentration_vjp(Constant::EntropySlope, self, cotangent, out);
        }
        let powers: Vec<T> = (0..self.dim).map(|k| T::of(1.0 + self.scale_power(k))).collect();
        let powers = View::dense("", &powers, &[self.dim]);
        self.scale_vjp(by, &self.batch, cotangent, &powers, out, |[g, s, power], out| {
            lanewise!(out, |g, s, power| g * power / s);
        })
    }

    /// The gradient of a divergence with `other`, whose derivative by η is `slope`. That by a
    /// scale is the same whichever way round the divergence is taken.
    pub(super) fn kl_vjp(
        &self,
        other: &Self,
        slope: Constant,
        by: Argument,
        cotangent: &View<T>,
        out: Out<T>,
    ) -> Result<()> {
        let shape = pair_shape(self, other)?;
        check_cotangent(cotangent, &shape)?;
        if by == Argument::Concentration {
            return self.concentration_vjp(slope, other, cotangent, out);
        }
        let theirs = other.scale_prior.as_ref().ok_or(NO_DERIVATIVE)?.scale.view();
        self.scale_vjp(by, &shape, cotangent, &theirs, out, |[g, s, theirs], out| {
            lanewise!(out, |g, s, theirs| g * divergence_slope(s, theirs));
        })
    }

    fn concentration_vjp(
        &self,
        slope: Constant,
        other: &Self,
        cotangent: &View<T>,
        out: Out<T>,
    ) -> Result<()> {
        let (own, shape) = (self.concentration.view(), pair_shape(self, other)?);
        let (operands, out) =
            ([cotangent, &own, &other.concentration.view()], out.reserve(own.shape())?);
        pull_back_map(
            &shape,
            own.shape(),
            operands,
            out,
            self.constant_cost(),
            |[g, eta, other], out| {
                for ((out, g), slope) in
                    out.iter_mut().zip(g).zip(self.evaluate(slope, [eta, other]))
                {
                    *out = T::of(g.wide() * slope);
                }
            },
        )
    }

    /// Pulls `kernel([cotangent, scale, extra])`, which has a term for each row, back to the scale.
    fn scale_vjp(
        &self,
        by: Argument,
        shape: &[usize],
        cotangent: &View<T>,
        extra: &View<T>,
        out: Out<T>,
        kernel: impl Fn([&[T]; 3], &mut [T]) + Sync,
    ) -> Result<()> {
        let prior =
            self.scale_prior.as_ref().filter(|_| by == Argument::Scale).ok_or(NO_DERIVATIVE)?;
        let (scale, rows) = (prior.scale.view(), join(shape, &[self.dim]));
        let operands = [&cotangent.with_last_axis(), &scale, extra];
        pull_back_map(&rows, scale.shape(), operands, out.reserve(scale.shape())?, 2.0, kernel)
    }
}
