//! Entropy and divergence, with a = ν/2 and the [constants](super::constants) c and c′.

use super::Wishart;
use super::factors::block_length;
use super::loss::{Mismatch, SteinLoss};
use crate::batch::{Context, Cost, Excerpt, Gather, Reading, Rows, broadcast};
use crate::error::Result;
use crate::linalg::Operands;
use crate::math::Float;

impl<T: Float> Wishart<T> {
    /// a c′ − c + (d + 1)/2 · E ln det X, where E ln det X = ln det S ± (d ln ν − c′).
    pub(super) fn entropies(&self, cx: &Context, out: &mut [T]) -> Result<()> {
        let (dim, shape) = (self.dim as f64, &self.batch.distinct);
        let (normalizers, mean_losses) = (self.log_normalizers(cx)?, self.mean_losses(cx)?);
        cx.for_each(Rows::new(out, 1), Cost::scalar(15), |first, run, _| {
            let mut df_index = self.df.layout.index(shape, first);
            let mut ln_dets = self.scale_ln_dets(shape, first);
            for out in run.data {
                let at = df_index.step();
                let (df, mean_loss) = (self.df.data()[at].wide(), mean_losses[at]);
                let growth = dim * libm::log(df) - mean_loss;
                let mean_ln_det = ln_dets.take(1)[0] + self.direction() * growth;
                *out =
                    T::of(df / 2.0 * mean_loss - normalizers[at] + (dim + 1.0) / 2.0 * mean_ln_det);
            }
            Ok(())
        })
    }

    /// a₂ D(Q⁻¹P · ν₁/ν₂) + (a₂ − a₁) c′(a₁) − (c(a₂) − c(a₁)), with S₁ in the place of the value.
    pub(super) fn divergences(
        &self,
        cx: &Context,
        other: &Self,
        shape: &[usize],
        out: &mut [T],
    ) -> Result<()> {
        let normalizers = [self.log_normalizers(cx)?, other.log_normalizers(cx)?];
        let mean_losses = self.mean_losses(cx)?;
        let pairs = &broadcast(&self.scale.batch().distinct, "q", &other.scale.batch().distinct)?;
        let (block, cost) = (block_length(self.dim), SteinLoss::cost(self.dim));
        let reader = |first| self.comparer(other, pairs, first);
        let scorer = |first| {
            let (mut stein, mut losses) = (SteinLoss::new(self.dim), Vec::new());
            let [mut dfs1, mut dfs2] = [self, other].map(|it| it.df.gather(shape, first));
            let mut constants =
                [(self, &mean_losses[..]), (self, normalizers[0]), (other, normalizers[1])]
                    .map(|(it, table)| Gather::new(table, &it.df.layout, shape, first));
            move |_: &Context, mismatches: Excerpt<Mismatch, f64>, out: &mut [T]| {
                let (dfs1, dfs2) = (dfs1.take(out.len()), dfs2.take(out.len()));
                let [slopes, c1, c2] = constants.each_mut().map(|it| it.take(out.len()));
                losses.clear();
                losses.extend(dfs1.iter().zip(dfs2).map(|(df1, df2)| df2.wide() / df1.wide()));
                stein.measure(mismatches.summaries, &mut losses);
                for (i, out) in out.iter_mut().enumerate() {
                    let (a1, a2) = (dfs1[i].wide() / 2.0, dfs2[i].wide() / 2.0);
                    let from_df = (a2 - a1) * slopes[i] - (c2[i] - c1[i]);
                    *out = T::of((a2 * losses[i] + from_df).max(0.0));
                }
                Ok(())
            }
        };
        Reading { shape: pairs, width: 0, block, cost, reader }.score(
            cx,
            shape,
            out,
            Cost::scalar(8),
            scorer,
        )
    }

    /// Compares the two scales of each element of `shape`, from `first` on.
    fn comparer<'a>(
        &'a self,
        other: &'a Self,
        shape: &[usize],
        first: usize,
    ) -> impl FnMut(&Context, &mut [Mismatch], &mut [f64]) -> Result<()> + use<'a, T> {
        let mut compare = other.comparer_with_scales(shape, first);
        let [mut own, mut others] = [self, other].map(|it| it.scale_starts(shape, first));
        let mut starts = Vec::new();
        move |cx, out, _| {
            own.steps(out.len(), &mut starts);
            compare(cx, Operands { data: &self.factors, starts: &starts }, out)?;
            // Rounding must not keep KL(p, p) from being 0.
            for (out, &start) in out.iter_mut().zip(&starts) {
                if self.scale_at(start) == other.scale_at(others.step()) {
                    *out = [1.0, 0.0];
                }
            }
            Ok(())
        }
    }
}
