//! Sums over the rows that depend on η alone: the normaliser, and expectations of ln Lₖₖ.
//!
//! All are built from Gₖ = lnΓ(a) − lnΓ(bₖ) or its derivative by η. Since
//! Γ(bₖ + 1) = bₖ Γ(bₖ), Gₖ = Gₖ₋₂ + ln bₖ, starting from G₀ = 0 and the half step G₋₁: there
//! is no difference of two large lnΓ anywhere. The derivative is G′ₖ = −E ln Lₖₖ².

use super::Lkj;
use crate::batch::{Context, Cost};
use crate::error::Result;
use crate::linalg::below_diagonal;
use crate::math::gamma_ratio::{ln_half_step, ln_half_step_derivative};
use crate::math::{Float, Simd, Wide, pack_starts, vectorized};

const LN_PI: f64 = 1.1447298858494002;

/// A function of η.
#[derive(Clone, Copy)]
pub(super) enum Constant {
    /// c(η) = Σₖ Gₖ − (k/2) ln π, the logarithm of the constant factor of the density.
    LogNormalizer,
    /// c′(η).
    LogNormalizerSlope,
    /// η · c′(η), which is finite even where c′ is not.
    LogNormalizerByLog,
    /// The entropy, but for the part that comes from σ.
    Entropy,
}

impl<T: Float> Lkj<T> {
    pub(super) fn log_normalizers(&self, cx: &Context) -> Result<&[f64]> {
        Ok(self
            .log_normalizers
            .get_or_make(|| self.tabulate_constant(cx, Constant::LogNormalizer))?)
    }

    /// A constant, in `f64`, for each stored concentration.
    pub(super) fn tabulate_constant(&self, cx: &Context, constant: Constant) -> Result<Vec<f64>> {
        // Lₖₖ² has the power η − 1 + last + slope · (d − 1 − k) in the density.
        let last = self.diagonal_power(self.dim - 1) / 2.0;
        let slope = self.diagonal_power(self.dim - 2) / 2.0 - last;
        let dim = self.dim;
        self.concentration.tabulate(cx, Cost::elementary::<f64>(12 + 2 * dim), |etas, out| {
            vectorized!(|simd| for at in pack_starts(out) {
                let eta = Wide::load_widened(simd, &etas[at..]);
                let value = match constant {
                    Constant::LogNormalizer => log_normalizer(dim, eta),
                    Constant::LogNormalizerSlope => {
                        sum_rows(dim, eta, true, eta.constant(1.0), 0.0)
                    }
                    Constant::LogNormalizerByLog => sum_rows(dim, eta, true, eta, 0.0),
                    Constant::Entropy => {
                        sum_rows(dim, eta, true, eta - 1.0 + last, slope) - log_normalizer(dim, eta)
                    }
                };
                value.store(&mut out[at..]);
            })
        })
    }
}

#[inline(always)]
fn log_normalizer<S: Simd>(dim: usize, eta: Wide<S>) -> Wide<S> {
    sum_rows(dim, eta, false, eta.constant(1.0), 0.0) - below_diagonal(dim) as f64 / 2.0 * LN_PI
}

/// Σₖ (weight + slope · (d − 1 − k)) · Gₖ, or the same of its `derivative`.
///
/// The weights go into each quotient by bₖ, since the sum can be finite when 1/η is not.
#[inline(always)]
fn sum_rows<S: Simd>(
    dim: usize,
    eta: Wide<S>,
    derivative: bool,
    weight: Wide<S>,
    slope: f64,
) -> Wide<S> {
    // Weights near the largest number must not overflow as they add up.
    let unit = weight.abs().max(1.0);
    // Row k's step is part of Gₖ, Gₖ₊₂, …, so going up from the last row its weight accumulates.
    let mut weights = [eta.constant(0.0); 2];
    // Kahan's compensated sum.
    let (mut sum, mut lost) = (eta.constant(0.0), eta.constant(0.0));
    for from_last in 0..dim - 1 {
        let b = eta + from_last as f64 / 2.0;
        weights = [weights[1] + (weight + slope * from_last as f64) * (1.0 / unit), weights[0]];
        let term = lost + if derivative { weights[0] / b } else { weights[0] * b.ln() };
        let next = sum + term;
        lost = next.abs().le(f64::MAX).select(term - (next - sum), 0.0);
        sum = next;
    }
    let a = eta + (dim - 1) as f64 / 2.0;
    let half_step = if derivative { ln_half_step_derivative(a) } else { ln_half_step(a) };
    (sum - weights[0] * half_step) * unit
}
