//! Moments, entropy and divergence, and the gradients of the last two.

use super::constants::Constant;
use super::{Form, LkjBatch};
use crate::batch::{Gather, Rows, View, fill, join, pull_back_map};
use crate::distributions::family::{
    Argument, NO_DERIVATIVE, Out, Statistic, check_cotangent, pair_shape,
};
use crate::distributions::half_cauchy::{LN_2_PI, divergence, divergence_slope};
use crate::error::Result;
use crate::math::gamma_ratio::excess_difference;
use crate::math::{Real, lanewise};

impl<T: Real> LkjBatch<T> {
    pub(super) fn entrywise(&self, statistic: Statistic, out: Out<T>) -> Result<()> {
        let dim = self.dim;
        let rows = join(&self.batch, &[dim]);
        let walk = self.concentration.view().with_last_axis().layout.over(&rows);
        let out = out.reserve(&join(&rows, &[dim]))?;
        fill(Rows::new(out, dim), 30.0 + dim as f64 / 2.0, |first, run, _| {
            let mut concentrations = Gather::new(self.concentration.data(), &walk, first);
            let mut ks = (first..).map(|row| row % dim);
            for block in run.data.chunks_mut(256 * dim) {
                let etas = concentrations.take(block.len() / dim).iter().map(|eta| eta.wide());
                let rows: Vec<(f64, usize)> = etas.zip(&mut ks).collect();
                let b: Vec<f64> =
                    rows.iter().map(|&(eta, k)| eta + (dim - 1 - k) as f64 / 2.0).collect();
                let mut excess: Vec<f64> = rows.iter().map(|&(_, k)| k as f64 / 2.0).collect();
                // Near 0 the excess is ½ ln b plus a constant, and 1/b would overflow.
                lanewise!(excess, |b, excess| {
                    let floor = b.max(1e-200);
                    excess_difference(floor, excess) + b.ln_ratio(floor) * 0.5
                });
                for (i, row) in block.chunks_exact_mut(dim).enumerate() {
                    let (eta, k) = rows[i];
                    let [below, diagonal, above] = self.row_statistic(statistic, eta, k, excess[i]);
                    row[..k].fill(T::of(below));
                    row[k] = T::of(diagonal);
                    row[k + 1..].fill(T::of(above));
                }
            }
            Ok(())
        })
    }

    /// A statistic of row k: left of the diagonal, on it, and right of it.
    ///
    /// E Lₖₖ² = b/a and E Lₖₖ = √(b/a) · exp(`excess`), where `excess` is e(b) − e(a) in the
    /// notation of [`crate::math::gamma_ratio`].
    fn row_statistic(&self, statistic: Statistic, eta: f64, k: usize, excess: f64) -> [f64; 3] {
        use Statistic::{Mean, Mode, Stddev, Variance};
        let (b, a) = (eta + (self.dim - 1 - k) as f64 / 2.0, eta + (self.dim - 1) as f64 / 2.0);
        let spread = |variance: f64| if statistic == Stddev { variance.sqrt() } else { variance };
        let [below, diagonal] = match (statistic, self.form) {
            (Mode, _) if eta > 1.0 && self.scale_prior.is_none() => [0.0, 1.0],
            (Mode, _) => return [f64::NAN; 3],
            (Mean, _) if self.scale_prior.is_some() => [f64::NAN, f64::INFINITY],
            _ if self.scale_prior.is_some() => [f64::INFINITY; 2],
            (Mean, Form::Full) => [0.0, 1.0],
            (Mean, Form::Factor) => [0.0, b.sqrt() / a.sqrt() * libm::exp(excess)],
            (Variance | Stddev, Form::Full) => [spread(0.5 / a), 0.0],
            // The variance is k/(8a²) here, and underflows before its root does.
            (Stddev, _) if a > 1e100 => [spread(0.5 / a), (k as f64 / 8.0).sqrt() / a],
            (Variance | Stddev, _) => {
                [spread(0.5 / a), spread(b) / spread(a) * spread(libm::expm1(2.0 * excess).abs())]
            }
        };
        [below, diagonal, if self.form == Form::Full { below } else { 0.0 }]
    }

    pub(super) fn entropies(&self, out: Out<T>) -> Result<()> {
        let (out, entropies) = (out.reserve(&self.batch)?, self.tabulate(Constant::Entropy)?);
        let scale = self.scale_prior.as_ref().map(|prior| prior.scale.view());
        // σₖ has entropy ln(2πs), and E ln σₖ = ln s.
        let constant = self.dim as f64 * LN_2_PI + self.log_jacobian_constant();
        let entropies = self.concentration.table(&entropies);
        self.add_rows(
            &self.batch,
            &entropies,
            scale.as_ref().map(|s| [s, s]),
            out,
            |[s, _], terms| {
                lanewise!(terms, |s| s.ln());
                let weighted =
                    terms.iter().enumerate().map(|(k, ln)| (1.0 + self.scale_power(k)) * ln.wide());
                constant + weighted.sum::<f64>()
            },
        )
    }

    pub(super) fn divergences(&self, other: &Self, out: Out<T>) -> Result<()> {
        let (shape, mut divergences) = (pair_shape(self, other)?, Vec::new());
        let out = out.reserve(&shape)?;
        let concentrations = [&self.concentration.view(), &other.concentration.view()];
        self.evaluate(Constant::Divergence, &shape, concentrations, &mut divergences)?;
        let [own, theirs] = [self, other].map(|lkj| Some(lkj.scale_prior.as_ref()?.scale.view()));
        let scales = own.as_ref().zip(theirs.as_ref()).map(<[_; 2]>::from);
        self.add_rows(
            &shape,
            &View::dense("", &divergences, &shape),
            scales,
            out,
            |[s1, s2], terms| {
                lanewise!(terms, |s1, s2| divergence(s1, s2));
                terms.iter().map(|term| term.wide()).sum()
            },
        )
    }

    /// Writes `base`, plus, if there are scales, `total(d scales of each array, workspace)`.
    fn add_rows(
        &self,
        shape: &[usize],
        base: &View<f64>,
        scales: Option<[&View<T>; 2]>,
        out: &mut [T],
        total: impl Fn([&[T]; 2], &mut [T]) -> f64 + Sync,
    ) -> Result<()> {
        let (dim, walk) = (self.dim, base.layout.over(shape));
        let scales =
            scales.map(|views| views.map(|s| (s.data, s.layout.over(&join(shape, &[dim])))));
        let cost = if scales.is_some() { 30.0 + 3.0 * dim as f64 } else { 1.0 };
        fill(Rows::new(out, 1), cost, |first, run, _| {
            let (mut offsets, mut terms) = (walk.from(first), vec![T::ZERO; dim]);
            let mut gathers = scales.as_ref().map(|scales| {
                scales.each_ref().map(|(data, walk)| Gather::new(data, walk, first * dim))
            });
            for out in run.data {
                let rows = gathers.as_mut().map(|both| both.each_mut().map(|g| g.take(dim)));
                *out =
                    T::of(base.data[offsets.step()] + rows.map_or(0.0, |s| total(s, &mut terms)));
            }
            Ok(())
        })
    }

    pub(super) fn entropy_vjp(&self, by: Argument, cotangent: &View<T>, out: Out<T>) -> Result<()> {
        check_cotangent(cotangent, &self.batch)?;
        if by == Argument::Concentration {
            return self.concentration_vjp(
                Constant::EntropySlope,
                self,
                &self.batch,
                cotangent,
                out,
            );
        }
        let powers: Vec<T> = (0..self.dim).map(|k| T::of(1.0 + self.scale_power(k))).collect();
        let powers = View::dense("", &powers, &[self.dim]);
        self.scale_vjp(by, &self.batch, cotangent, &powers, out, |[g, s, power], out| {
            lanewise!(out, |g, s, power| g * power / s);
        })
    }

    /// The gradient of KL(self ‖ other) if `forward`, else of KL(other ‖ self).
    pub(super) fn kl_vjp(
        &self,
        other: &Self,
        forward: bool,
        by: Argument,
        cotangent: &View<T>,
        out: Out<T>,
    ) -> Result<()> {
        let shape = pair_shape(self, other)?;
        check_cotangent(cotangent, &shape)?;
        if by == Argument::Concentration {
            let slope =
                if forward { Constant::DivergenceSlope } else { Constant::ReverseDivergenceSlope };
            return self.concentration_vjp(slope, other, &shape, cotangent, out);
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
        shape: &[usize],
        cotangent: &View<T>,
        out: Out<T>,
    ) -> Result<()> {
        let (own, mut slopes) = (self.concentration.view(), Vec::new());
        self.evaluate(slope, shape, [&own, &other.concentration.view()], &mut slopes)?;
        let slopes: Vec<T> = slopes.into_iter().map(T::of).collect();
        let operands = [cotangent, &View::dense("", &slopes, shape)];
        pull_back_map(
            shape,
            own.shape(),
            operands,
            out.reserve(own.shape())?,
            1.0,
            |[g, slope], out| {
                lanewise!(out, |g, slope| g * slope);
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
