//! The mean, mode and spread of each entry. With ρ the correlations of S, and m = ν − d − 1:
//!
//! ```text
//!            mean     mode             variance / (Sᵢᵢ Sⱼⱼ)
//! Wishart    ν S      m S              ν (1 + ρ²)
//! inverse    S / m    S / (ν + d + 1)  (m + (m + 2) ρ²) / ((m + 1) m² (m − 2))
//! ```

use std::borrow::Cow;

use super::{Variant, Wishart};
use crate::batch::{Context, Cost, Rows, zeroed};
use crate::error::Result;
use crate::family::Statistic;
use crate::math::{Float, unrolled, vectorized};

impl<T: Float> Wishart<T> {
    pub(super) fn entrywise(
        &self,
        cx: &Context,
        statistic: Statistic,
        out: &mut [T],
    ) -> Result<()> {
        let (dim, size, shape) = (self.dim, self.size(), &self.batch.distinct);
        let scales = &self.symmetric_scales(cx)?[..];
        cx.for_each(Rows::new(out, size), Cost::scalar(4 + size), |first, run, cx| {
            let (mut dfs, mut starts) =
                (self.df.layout.index(shape, first), self.scale_starts(shape, first));
            // √Sₖₖ and its inverse, of the scale that starts at `known`.
            let (mut roots, mut inverses, mut known) = (vec![0.0; dim], vec![0.0; dim], usize::MAX);
            vectorized!(|_simd| unrolled!(
                dim,
                for out in run.data.chunks_exact_mut(dim * dim) {
                    let (df, start) = (self.df.data()[dfs.step()].wide(), starts.step());
                    let scale = &scales[start..][..dim * dim];
                    if let Statistic::Mean | Statistic::Mode = statistic {
                        self.write_center(statistic, df, scale, out);
                        continue;
                    }
                    if std::mem::replace(&mut known, start) != start {
                        for k in 0..dim {
                            roots[k] = scale[k * dim + k].wide().sqrt();
                            inverses[k] = 1.0 / roots[k];
                        }
                    }
                    let Some([factor, constant, slope]) = self.spread(df) else {
                        out.fill(T::of(f64::INFINITY));
                        continue;
                    };
                    for i in cx.rows(dim) {
                        let row = out[i * dim..][..dim].iter_mut().zip(&scale[i * dim..][..dim]);
                        for ((out, entry), (root, inverse)) in
                            row.zip(roots[..dim].iter().zip(&inverses[..dim]))
                        {
                            // The order of the operations keeps each step in range if the result is.
                            let rho = entry.wide()
                                * inverses[i].min(*inverse)
                                * inverses[i].max(*inverse);
                            let (unit, spread) =
                                (roots[i] * root * factor, constant + slope * (rho * rho));
                            let is_root = statistic == Statistic::Stddev;
                            *out = T::of(if is_root {
                                unit * spread.sqrt()
                            } else {
                                unit * spread * unit
                            });
                        }
                    }
                }
            ));
            Ok(())
        })
    }

    /// Writes the mean or the mode.
    #[inline(always)]
    fn write_center(&self, statistic: Statistic, df: f64, scale: &[T], out: &mut [T]) {
        let (m, is_mean) = (self.excess(df), statistic == Statistic::Mean);
        let is_inverse = self.variant == Variant::Inverse;
        let number = match (is_inverse, is_mean) {
            (false, true) => df,
            (false, false) if m >= 0.0 => m,
            (true, true) if m > 0.0 => m,
            (true, false) => df + (self.dim + 1) as f64,
            _ => f64::NAN,
        };
        for (out, entry) in out.iter_mut().zip(scale) {
            *out = T::of(if is_inverse { entry.wide() / number } else { entry.wide() * number });
        }
        if is_inverse && number.is_nan() {
            out.iter_mut().step_by(self.dim + 1).for_each(|out| *out = T::of(f64::INFINITY));
        }
    }

    /// f, a and b such that the variance is f² Sᵢᵢ Sⱼⱼ (a + b ρ²), if it is finite.
    #[inline(always)]
    fn spread(&self, df: f64) -> Option<[f64; 3]> {
        let m = self.excess(df);
        match self.variant {
            Variant::Inverse if m > 2.0 => {
                Some([1.0 / m, m / (m + 1.0) / (m - 2.0), (m + 2.0) / (m + 1.0) / (m - 2.0)])
            }
            Variant::Inverse => None,
            _ => Some([df.sqrt(), 1.0, 1.0]),
        }
    }

    #[inline(always)]
    fn excess(&self, df: f64) -> f64 {
        df - (self.dim + 1) as f64
    }

    /// What the stored scales stand for.
    fn symmetric_scales(&self, cx: &Context) -> Result<Cow<'_, [T]>> {
        if self.factors.are_symmetric {
            return Ok(self.scale.data().into());
        }
        let (size, mut parts) = (self.size(), zeroed(self.scale.data().len())?);
        cx.for_each(Rows::new(&mut parts, size), Cost::scalar(2 * size), |first, run, cx| {
            for (i, out) in (first..).zip(run.data.chunks_exact_mut(size)) {
                write_symmetric_part(cx, self.dim, self.scale_at(i * size), out);
            }
            Ok(())
        })?;
        Ok(parts.into())
    }
}

/// Writes what a `matrix` stands for, whose halves may differ within the tolerance.
pub(super) fn write_symmetric_part<T: Float, O: Float>(
    cx: &Context,
    dim: usize,
    matrix: &[T],
    out: &mut [O],
) {
    for (i, row) in cx.rows(dim).zip(out.chunks_exact_mut(dim)) {
        for (j, out) in row.iter_mut().enumerate() {
            *out = O::of(matrix[i * dim + j].wide().midpoint(matrix[j * dim + i].wide()));
        }
    }
}
