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
            for out in run.data.chunks_exact_mut(self.size()) {
                let (df, scale) = (dfs.take(1)[0].wide(), self.scale_at(starts.step()));
                for (i, row) in cx.rows(dim).zip(out.chunks_exact_mut(dim)) {
                    for (j, out) in row.iter_mut().enumerate() {
                        let entry = |i, j| symmetric_part(dim, scale, i, j);
                        let deviations = || (entry(i, i).sqrt(), entry(j, j).sqrt());
                        *out = T::of(match statistic {
                            Statistic::Mean => self.mean(df, entry(i, j), i == j),
                            Statistic::Mode => self.mode(df, entry(i, j)),
                            Statistic::Stddev => self.stddev(df, entry(i, j), deviations()),
                            Statistic::Variance => {
                                self.stddev(df, entry(i, j), deviations()).powi(2)
                            }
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

    /// The order of the operations keeps each step in range if the result is.
    fn stddev(&self, df: f64, entry: f64, (of_row, of_column): (f64, f64)) -> f64 {
        let (m, unit) = (self.excess(df), of_row * of_column);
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
