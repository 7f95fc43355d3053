//! What depends on the degrees of freedom ν alone.
//!
//! With e the excess of [`half_df`], and k = d − 2, d − 4, … down to 0 or 1, the log-normaliser is
//!
//! ```text
//! c(ν) = lnΓ((ν + d)/2) − lnΓ(ν/2) − (d/2) ln νπ = Σₖ ln(1 + k/ν) + [d is odd] e(ν/2) − (d/2) ln 2π
//! ```
//!
//! in which nothing cancels as ν grows, and only the normal distribution's last term is left.

use crate::batch::{Context, Cost, Parameter};
use crate::error::Result;
use crate::math::{Float, half_df};

const LN_2_PI: f64 = 1.8378770664093456;

pub(super) fn normal_log_normalizer(dim: usize) -> f64 {
    -0.5 * dim as f64 * LN_2_PI
}

/// An array of ν, with a table of the constants of each.
#[derive(Debug)]
pub(super) struct Degrees<T: Float> {
    pub df: Parameter<T>,
    pub constants: Vec<Constants>,
}

#[derive(Clone, Copy, Debug, bytemuck::Zeroable)]
pub(super) struct Constants {
    /// Whether ν is ∞, for which `df` is the largest number.
    pub is_normal: bool,
    pub df: f64,
    pub log_normalizer: f64,
    /// ν · c′(ν).
    pub by_ln_df: f64,
    /// The derivative of ln L by ν, which is not 0 if it is the covariance that stays fixed.
    pub ln_scale_by_df: f64,
}

impl<T: Float> Degrees<T> {
    pub fn new(cx: &Context, df: Parameter<T>, dim: usize, fixes_covariance: bool) -> Result<Self> {
        let constants = df.tabulate(cx, Cost::scalar(100 + 10 * dim), |dfs, out| {
            for (out, df) in out.iter_mut().zip(dfs) {
                *out = Constants::new(df.wide(), dim, fixes_covariance);
            }
        })?;
        Ok(Self { df, constants })
    }
}

impl Constants {
    fn new(df: f64, dim: usize, fixes_covariance: bool) -> Self {
        let (is_normal, df) = (df == f64::INFINITY, df.min(f64::MAX));
        let (mut log_normalizer, mut by_ln_df) = (normal_log_normalizer(dim), 0.0);
        if dim % 2 == 1 {
            log_normalizer += half_df::excess(df);
            by_ln_df += half_df::excess_by_ln(df);
        }
        for k in (dim % 2..dim).step_by(2).map(|k| k as f64) {
            log_normalizer += ln_1p_of_square(k.sqrt(), df);
            by_ln_df -= k / (df + k);
        }
        let ln_scale_by_df = if fixes_covariance { 1.0 / (df * (df - 2.0)) } else { 0.0 };
        Self { is_normal, df, log_normalizer, by_ln_df, ln_scale_by_df }
    }

    /// The entropy at L = I: −c + (ν + d)/2 · (ψ((ν + d)/2) − ψ(ν/2)).
    pub fn entropy(self, dim: usize) -> f64 {
        let dim = dim as f64;
        (1.0 + dim / self.df) * (self.by_ln_df + dim / 2.0) - self.log_normalizer
    }
}

/// ln(1 + length²/ν), also where that quotient overflows.
pub(super) fn ln_1p_of_square(length: f64, df: f64) -> f64 {
    match (length / df.sqrt()).powi(2) {
        f64::INFINITY => 2.0 * libm::log(length) - libm::log(df),
        square => libm::log1p(square),
    }
}
