//! Sums over the rows that depend on η alone: the normaliser, and expectations of ln Lₖₖ.
//!
//! All are built from Gₖ = lnΓ(a) − lnΓ(bₖ) or one of its derivatives by η. Since
//! Γ(bₖ + 1) = bₖ Γ(bₖ), Gₖ = Gₖ₋₂ + ln bₖ, starting from G₀ = 0 and the half step G₋₁: there
//! is no difference of two large lnΓ anywhere. The first derivative is G′ₖ = −E ln Lₖₖ².

use super::LkjBatch;
use crate::batch::{View, map};
use crate::error::Result;
use crate::math::gamma_ratio::{ln_half_step, ln_half_step_derivatives};
use crate::math::{Pack, Real, Simd, lanewise};
use crate::matrix::below_diagonal;

const LN_PI: f64 = 1.1447298858494002;

type Wide<S> = Pack<f64, S>;

/// Which derivative of Gₖ to sum.
#[derive(Clone, Copy)]
enum Order {
    Zeroth,
    First,
    Second,
}

/// Σₖ (weight + slope · (d − 1 − k)) · Gₖ, or the same of a derivative of Gₖ.
///
/// The weights go into each quotient by bₖ, since the sum can be finite when 1/η is not.
#[inline(always)]
fn sum_rows<S: Simd>(
    dim: usize,
    eta: Wide<S>,
    order: Order,
    weight: Wide<S>,
    slope: f64,
) -> Wide<S> {
    let a = eta + (dim - 1) as f64 / 2.0;
    // Row k's step is part of Gₖ, Gₖ₊₂, …, so going up from the last row its weight accumulates.
    let mut weights = [eta.constant(0.0); 2];
    let mut sum = eta.constant(0.0);
    // Weights near the largest number must not overflow as they add up.
    let (unit, inverse_unit) = (weight.abs().max(1.0), 1.0 / weight.abs().max(1.0));
    let mut lost = sum;
    for from_last in 0..dim - 1 {
        let b = eta + from_last as f64 / 2.0;
        weights = [weights[1] + (weight + slope * from_last as f64) * inverse_unit, weights[0]];
        let term = lost
            + match order {
                Order::Zeroth => weights[0] * b.ln(),
                Order::First => weights[0] / b,
                Order::Second => -weights[0] / b / b,
            };
        let next = sum + term;
        lost = next.abs().le(f64::MAX).select(term - (next - sum), 0.0);
        sum = next;
    }
    let half_step = match order {
        Order::Zeroth => ln_half_step(a),
        Order::First => ln_half_step_derivatives(a).0,
        Order::Second => ln_half_step_derivatives(a).1,
    };
    (sum - weights[0] * half_step) * unit
}

/// The logarithm of the constant factor of the density: Σₖ Gₖ − (k/2) ln π.
#[inline(always)]
fn log_normalizer<S: Simd>(dim: usize, eta: Wide<S>) -> Wide<S> {
    sum_rows(dim, eta, Order::Zeroth, eta.constant(1.0), 0.0)
        - below_diagonal(dim) as f64 / 2.0 * LN_PI
}

/// A function of η, and of the other η in a divergence.
#[derive(Clone, Copy)]
pub(super) enum Constant {
    LogNormalizer,
    LogNormalizerSlope,
    /// The entropy, but for the part that comes from σ.
    Entropy,
    EntropySlope,
    /// KL(η ‖ other).
    Divergence,
    /// Its derivative by η.
    DivergenceSlope,
    /// The derivative by η of KL(other ‖ η).
    ReverseDivergenceSlope,
}

impl<T: Real> LkjBatch<T> {
    /// Nanoseconds to evaluate a constant.
    pub(super) fn constant_cost(&self) -> f64 {
        15.0 + 2.0 * self.dim as f64
    }

    /// A constant, in `f64`, for each pair of concentrations.
    pub(super) fn evaluate(&self, constant: Constant, concentrations: [&[T]; 2]) -> Vec<f64> {
        // Lₖₖ² has the power η − 1 + last + slope · (d − 1 − k) in the density.
        let last = self.diagonal_power(self.dim - 1) / 2.0;
        let slope = self.diagonal_power(self.dim - 2) / 2.0 - last;
        let [eta, other]: [Vec<f64>; 2] =
            concentrations.map(|eta| eta.iter().map(|eta| eta.wide()).collect());
        evaluate(constant, self.dim, (last, slope), &eta, &other)
    }

    /// A constant for each stored concentration.
    pub(super) fn tabulate(&self, constant: Constant) -> Result<Vec<f64>> {
        let shape = [self.concentration.data().len()];
        let (eta, mut table) = (View::dense("", self.concentration.data(), &shape), Vec::new());
        map(&shape, [&eta], &mut table, self.constant_cost(), |[eta], out| {
            out.copy_from_slice(&self.evaluate(constant, [eta, eta]));
        })?;
        Ok(table)
    }

    pub(super) fn log_normalizers(&self) -> Result<&[f64]> {
        Ok(self.log_normalizers.get_or_make(|| self.tabulate(Constant::LogNormalizer))?)
    }
}

fn evaluate(
    constant: Constant,
    dim: usize,
    (last, slope): (f64, f64),
    eta: &[f64],
    other: &[f64],
) -> Vec<f64> {
    let log_normalizers = |eta: &[f64]| {
        let mut out = vec![0.0; eta.len()];
        lanewise!(out, |eta| log_normalizer(dim, eta));
        out
    };
    let derivatives = |order, eta: &[f64], weight: &dyn Fn(usize) -> f64, slope| {
        let mut out: Vec<f64> = (0..eta.len()).map(weight).collect();
        lanewise!(out, |eta, out| sum_rows(dim, eta, order, out, slope));
        out
    };
    let minus = |a: Vec<f64>, b: Vec<f64>| a.iter().zip(b).map(|(a, b)| a - b).collect();
    let (power, gap) = (|i: usize| eta[i] - 1.0 + last, |i: usize| other[i] - eta[i]);
    match constant {
        Constant::LogNormalizer => log_normalizers(eta),
        Constant::LogNormalizerSlope => derivatives(Order::First, eta, &|_| 1.0, 0.0),
        Constant::Entropy => {
            minus(derivatives(Order::First, eta, &power, slope), log_normalizers(eta))
        }
        Constant::EntropySlope => derivatives(Order::Second, eta, &power, slope),
        Constant::Divergence => {
            let rise = minus(log_normalizers(other), log_normalizers(eta));
            let divergences: Vec<f64> = minus(derivatives(Order::First, eta, &gap, 0.0), rise);
            divergences.into_iter().map(|divergence| divergence.max(0.0)).collect()
        }
        Constant::DivergenceSlope => derivatives(Order::Second, eta, &gap, 0.0),
        Constant::ReverseDivergenceSlope => {
            let slope = |eta| derivatives(Order::First, eta, &|_| 1.0, 0.0);
            minus(slope(other), slope(eta))
        }
    }
}
