//! The mean, mode and spread of each entry.

use super::{Form, LkjBatch};
use crate::batch::{Gather, Rows, fill, join};
use crate::distributions::family::{Out, Statistic};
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
}
