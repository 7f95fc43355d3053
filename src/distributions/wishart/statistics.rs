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
use crate::math::{Float, unrolled, vectorized};

impl<T: Float> Wishart<T> {
    pub(super) fn entrywise(
        &self,
        cx: &Context,
        statistic: Statistic,
        out: &mut [T],
    ) -> Result<()> {
        let (dim, size, shape) = (self.dim, self.size(), &self.batch.distinct);
        let scales = self.scale.data();
        cx.for_each(Rows::new(out, size), Cost::scalar(4 + size), |first, run, cx| {
            let (mut dfs, mut starts) =
                (self.df.layout.index(shape, first), self.scale_starts(shape, first));
            // √Sₖₖ, of the scale that starts at `known`.
            let (mut roots, mut known) = (vec![0.0; dim], usize::MAX);
            vectorized!(|_simd| unrolled!(
                dim,
                for out in run.data.chunks_exact_mut(dim * dim) {
                    let (df, start) = (self.df.data()[dfs.step()].wide(), starts.step());
                    let scale = &scales[start..][..dim * dim];
                    if let Statistic::Mean | Statistic::Mode = statistic {
                        self.write_center(statistic, df, scale, out);
                        continue;
                    }
                    let roots = &mut roots[..dim];
                    if std::mem::replace(&mut known, start) != start {
                        (0..dim).for_each(|k| roots[k] = scale[k * dim + k].wide().sqrt());
                    }
                    match self.spread(df) {
                        Some(spread) => write_spread(cx, statistic, spread, roots, scale, out),
                        None => out.fill(T::of(f64::INFINITY)),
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
}

/// Writes the variance or the standard deviation, given f, a and b and the `roots` of the diagonal
/// of the `scale`. The order of the operations keeps each step in range if the result is.
#[inline(always)]
fn write_spread<T: Float>(
    cx: &Context,
    statistic: Statistic,
    [f, a, b]: [f64; 3],
    roots: &[f64],
    scale: &[T],
    out: &mut [T],
) {
    let dim = roots.len();
    for (i, own) in roots.iter().enumerate() {
        let row = out[i * dim..][..dim].iter_mut().zip(&scale[i * dim..][..dim]).zip(roots);
        if i % 64 == 63 && cx.check().is_err() {
            return;
        } else if statistic == Statistic::Variance {
            for ((out, entry), other) in row {
                let (unit, entry) = (own * other * f, entry.wide() * f);
                *out = T::of(unit * a * unit + entry * b * entry);
            }
        } else {
            for ((out, entry), other) in row {
                let rho = entry.wide() / (own * other);
                *out = T::of(own * other * f * (a + b * rho * rho).sqrt());
            }
        }
    }
}
