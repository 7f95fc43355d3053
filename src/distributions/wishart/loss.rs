//! Stein's loss from Cholesky factors, as a sum of terms that are never negative.
//!
//! ```text
//! B = L_Q⁻¹ L_P / √r        D(Q⁻¹P / r) = Σᵢ₍>ⱼ₎ Bᵢⱼ² + Σₖ (Bₖₖ² − 1 − 2 ln Bₖₖ)
//! ```
//!
//! So it keeps its digits near B = I, where a large ν puts every draw.

use crate::batch::{Context, Cost};
use crate::math::lanewise;
use crate::matrix::{Operands, Quotients};

/// One thread's room.
pub struct SteinLoss {
    dim: usize,
    quotients: Quotients,
    /// The diagonals of L_P and √r · L_Q, and then each row's term of D.
    numerators: Vec<f64>,
    denominators: Vec<f64>,
    terms: Vec<f64>,
}

impl SteinLoss {
    pub fn new(dim: usize) -> Self {
        let [numerators, denominators, terms] = Default::default();
        Self { dim, quotients: Quotients::new(dim), numerators, denominators, terms }
    }

    pub fn cost(dim: usize) -> Cost {
        Cost::scalar(dim * (4 + dim)) + Cost::multiply_adds::<f64>(dim * dim * dim / 6)
    }

    /// Replaces each ratio r by D(Q⁻¹P / r), given the factors of P and Q.
    pub fn measure(&mut self, cx: &Context, [p, q]: [Operands; 2], ratios: &mut [f64]) {
        let Self { dim, quotients, numerators, denominators, terms } = self;
        lanewise!(ratios, |ratios| ratios.sqrt());
        copy_diagonals(*dim, p, |_| 1.0, numerators);
        copy_diagonals(*dim, q, |i| ratios[i], denominators);
        terms.resize(numerators.len(), 0.0);
        lanewise!(terms, |numerators, denominators| {
            let b = numerators / denominators;
            (b - 1.0).mul_add(b + 1.0, numerators.ln_ratio(denominators) * -2.0)
        });
        lanewise!(ratios, |ratios| 1.0 / ratios);
        quotients.squares_below(cx, p, q, ratios);
        for (loss, terms) in ratios.iter_mut().zip(terms.chunks_exact(*dim)) {
            *loss = overflowed(*loss + terms.iter().sum::<f64>());
        }
    }
}

/// A loss is NaN only if its terms have overflowed.
pub fn overflowed(loss: f64) -> f64 {
    if loss.is_nan() { f64::INFINITY } else { loss }
}

fn copy_diagonals(
    dim: usize,
    factors: Operands,
    weight: impl Fn(usize) -> f64,
    out: &mut Vec<f64>,
) {
    out.resize(factors.starts.len() * dim, 0.0);
    for (i, (out, &start)) in out.chunks_exact_mut(dim).zip(factors.starts).enumerate() {
        let (factor, weight) = (&factors.data[start..][..dim * dim], weight(i));
        out.iter_mut().enumerate().for_each(|(k, out)| *out = weight * factor[k * dim + k]);
    }
}
