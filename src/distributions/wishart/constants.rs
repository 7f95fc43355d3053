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
use crate::batch::{Context, Cost};
use crate::error::Result;
use crate::math::stirling::{digamma_deficit, ln_gamma_remainder};
use crate::math::{Float, lanewise};

impl<T: Float> Wishart<T> {
    /// c, for each stored ν.
    pub(super) fn log_normalizers(&self, cx: &Context) -> Result<&[f64]> {
        Ok(self.log_normalizers.get_or_make(|| self.sum_over_rows(cx, add_log_normalizer_terms))?)
    }

    /// c′, for each stored ν.
    pub(super) fn mean_losses(&self, cx: &Context) -> Result<Vec<f64>> {
        self.sum_over_rows(cx, add_mean_loss_terms)
    }

    /// Has `add(k/2, b, sums)` add the term of each row k to the sums of a block of ν.
    fn sum_over_rows(&self, cx: &Context, add: fn(f64, &[f64], &mut [f64])) -> Result<Vec<f64>> {
        self.df.tabulate(cx, Cost::scalar(10 * self.dim), |dfs, sums| {
            let mut b = vec![0.0; dfs.len()];
            for half_k in (0..self.dim).map(|k| k as f64 / 2.0) {
                b.iter_mut().zip(dfs).for_each(|(b, df)| *b = df.wide() / 2.0 - half_k);
                add(half_k, &b, sums);
            }
        })
    }
}

fn add_log_normalizer_terms(half_k: f64, b: &[f64], sums: &mut [f64]) {
    let constant = half_k * (1.0 + libm::log(PI)) + 0.5 * libm::log(TAU);
    lanewise!(sums, |sums, b| {
        sums + ((b + half_k) * (half_k / b).ln_1p() + b.ln() * (half_k + 0.5) - constant)
    });
    sums.iter_mut().zip(b).for_each(|(sum, &b)| *sum -= ln_gamma_remainder(b));
}

fn add_mean_loss_terms(half_k: f64, b: &[f64], sums: &mut [f64]) {
    lanewise!(sums, |sums, b| sums + (half_k / b).ln_1p());
    sums.iter_mut().zip(b).for_each(|(sum, &b)| *sum += digamma_deficit(b));
}
