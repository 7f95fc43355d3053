//! The logarithm of the normalising constant, and its derivative, as functions of a = ν/2.
//!
//! With Γ_d the multivariate gamma function, c(a) = d · a (ln a − 1) − lnΓ_d(a). Row k brings
//! Γ(b) to it, where b = a − k/2, and Stirling's formula cancels the large terms:
//!
//! ```text
//! c(a)  = Σₖ a ln(a/b) − k/2 + (k + 1)/2 · ln b − (k/2) ln π − ½ ln 2π − remainder(b)
//! c′(a) = Σₖ ln(a/b) + ln b − ψ(b)  =  E D(A)  =  −E ln det A
//! ```

use std::f64::consts::{PI, TAU};

use super::Wishart;
use crate::batch::{Context, Cost, Rows, zeroed};
use crate::error::Result;
use crate::math::Float;
use crate::math::stirling::{digamma_deficit, ln_gamma_remainder};

impl<T: Float> Wishart<T> {
    /// c, for each stored ν.
    pub(super) fn log_normalizers(&self, cx: &Context) -> Result<&[f64]> {
        Ok(self.log_normalizers.get_or_make(|| self.sum_over_rows(cx, log_normalizer_term))?)
    }

    /// c′, for each stored ν.
    pub(super) fn mean_losses(&self, cx: &Context) -> Result<Vec<f64>> {
        self.sum_over_rows(cx, mean_loss_term)
    }

    fn sum_over_rows(&self, cx: &Context, term: fn(f64, f64) -> f64) -> Result<Vec<f64>> {
        let dfs = self.df.data();
        let mut table = zeroed(dfs.len())?;
        cx.for_each(Rows::new(&mut table, 1), Cost::scalar(40 * self.dim), |first, run, _| {
            for (out, df) in run.data.iter_mut().zip(&dfs[first..]) {
                *out = (0..self.dim).map(|k| term(df.wide() / 2.0, k as f64 / 2.0)).sum();
            }
            Ok(())
        })?;
        Ok(table)
    }
}

fn log_normalizer_term(a: f64, half_k: f64) -> f64 {
    let b = a - half_k;
    let powers = (half_k + 0.5) * libm::log(b) - half_k * libm::log(PI) - 0.5 * libm::log(TAU);
    (a * libm::log1p(half_k / b) - half_k) + powers - ln_gamma_remainder(b)
}

fn mean_loss_term(a: f64, half_k: f64) -> f64 {
    let b = a - half_k;
    libm::log1p(half_k / b) + digamma_deficit(b)
}
