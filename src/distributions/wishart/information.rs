//! Entropy and divergence, with a = ν/2 and the [constants](super::constants) c and c′.

use super::Wishart;
use super::factors::block_length;
use super::loss::SteinLoss;
use crate::batch::{BroadcastIndex, Context, Cost, Rows};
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
        cx.for_each(Rows::new(out, 1), SteinLoss::cost(self.dim), |first, run, cx| {
            let mut stein = SteinLoss::new(self.dim);
            let mut df_index = [self, other].map(|law| law.df.layout.index(shape, first));
            let mut scale_index = [self, other].map(|law| law.scale_starts(shape, first));
            for out in run.data.chunks_mut(block_length(self.dim)) {
                let [at_df1, at_df2] = df_index.each_mut().map(|index| offsets(index, out.len()));
                let [at_s1, at_s2] = scale_index.each_mut().map(|index| offsets(index, out.len()));
                let dfs = |i: usize| {
                    (self.df.data()[at_df1[i]].wide(), other.df.data()[at_df2[i]].wide())
                };
                let mut losses: Vec<f64> =
                    (0..out.len()).map(dfs).map(|(df1, df2)| df2 / df1).collect();
                let own = Operands { data: &self.factors.matrices, starts: &at_s1 };
                let others = Operands { data: &other.factors.matrices, starts: &at_s2 };
                stein.measure(cx, self.p_and_q(own, others), &mut losses)?;
                for (i, out) in out.iter_mut().enumerate() {
                    let (df1, df2) = dfs(i);
                    let from_df = (df2 - df1) / 2.0 * mean_losses[at_df1[i]]
                        - (normalizers[1][at_df2[i]] - normalizers[0][at_df1[i]]);
                    let is_same = df1 == df2 && self.scale_at(at_s1[i]) == other.scale_at(at_s2[i]);
                    *out = T::of(if is_same {
                        0.0
                    } else {
                        (df2 / 2.0 * losses[i] + from_df).max(0.0)
                    });
                }
            }
            Ok(())
        })
    }
}

fn offsets(index: &mut BroadcastIndex, count: usize) -> Vec<usize> {
    let mut offsets = Vec::new();
    index.steps(count, &mut offsets);
    offsets
}
