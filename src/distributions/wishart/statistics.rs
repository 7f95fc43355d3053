//! The mean, mode and spread of each entry. With ρ the correlations of S, and m = ν − d − 1:
//!
//! ```text
//!            mean     mode             variance / (Sᵢᵢ Sⱼⱼ)
//! Wishart    ν S      m S              ν (1 + ρ²)
//! inverse    S / m    S / (ν + d + 1)  (m + (m + 2) ρ²) / ((m + 1) m² (m − 2))
//! ```

use super::{Variant, Wishart};
use crate::batch::{Context, Cost, Rows};
use crate::error::Result;
use crate::family::Statistic;
use crate::math::Float;

impl<T: Float> Wishart<T> {
    pub(super) fn entrywise(
        &self,
        cx: &Context,
        statistic: Statistic,
        out: &mut [T],
    ) -> Result<()> {
        let (dim, shape) = (self.dim, &self.batch.distinct);
        cx.for_each(Rows::new(out, self.size()), Cost::scalar(8 * self.size()), |first, run, cx| {
            let mut dfs = self.df.gather(shape, first);
            let mut starts = self.scale_starts(shape, first);
            let mut deviations = vec![0.0; dim];
            for out in run.data.chunks_exact_mut(self.size()) {
                let (df, scale) = (dfs.take(1)[0].wide(), self.scale_at(starts.step()));
                let variances = scale.iter().step_by(dim + 1);
                deviations.iter_mut().zip(variances).for_each(|(out, it)| *out = it.wide().sqrt());
                for (i, row) in cx.rows(dim).zip(out.chunks_exact_mut(dim)) {
                    for (j, out) in row.iter_mut().enumerate() {
                        let entry = symmetric_part(dim, scale, i, j);
                        let stddev = || self.stddev(df, entry, deviations[i] * deviations[j]);
                        *out = T::of(match statistic {
                            Statistic::Mean => self.mean(df, entry, i == j),
                            Statistic::Mode => self.mode(df, entry),
                            Statistic::Stddev => stddev(),
                            Statistic::Variance => stddev().powi(2),
                        });
                    }
                }
            }
            Ok(())
        })
    }

    fn excess(&self, df: f64) -> f64 {
        df - (self.dim + 1) as f64
    }

    fn mean(&self, df: f64, entry: f64, on_diagonal: bool) -> f64 {
        match self.variant {
            Variant::Inverse if self.excess(df) > 0.0 => entry / self.excess(df),
            Variant::Inverse if on_diagonal => f64::INFINITY,
            Variant::Inverse => f64::NAN,
            _ => df * entry,
        }
    }

    fn mode(&self, df: f64, entry: f64) -> f64 {
        match self.variant {
            Variant::Inverse => entry / (df + (self.dim + 1) as f64),
            _ if self.excess(df) >= 0.0 => self.excess(df) * entry,
            _ => f64::NAN,
        }
    }

    /// `unit` is √(Sᵢᵢ Sⱼⱼ). The order of the operations keeps each step in range if the result is.
    fn stddev(&self, df: f64, entry: f64, unit: f64) -> f64 {
        let m = self.excess(df);
        let rho_squared = (entry / unit).powi(2);
        match self.variant {
            Variant::Inverse if m > 2.0 => {
                let spread = m / (m + 1.0) + (m + 2.0) / (m + 1.0) * rho_squared;
                unit / m * (spread / (m - 2.0)).sqrt()
            }
            Variant::Inverse => f64::INFINITY,
            _ => unit * (df.sqrt() * (1.0 + rho_squared).sqrt()),
        }
    }
}

/// An entry of what a matrix stands for, whose halves may differ within the tolerance.
pub(super) fn symmetric_part<T: Float>(dim: usize, matrix: &[T], i: usize, j: usize) -> f64 {
    matrix[i * dim + j].wide().midpoint(matrix[j * dim + i].wide())
}
