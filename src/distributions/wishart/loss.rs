//! Stein's loss from Cholesky factors, as a sum of terms that are never negative.
//!
//! ```text
//! B = L_Q⁻¹ L_P / √r        D(Q⁻¹P / r) = Σₖ (Bₖₖ² − 1 − 2 ln Bₖₖ) + Σ Bᵢⱼ² over i > j
//! ```
//!
//! So it keeps its digits near B = I, where a large ν puts every draw.

use crate::batch::{Context, Cost};
use crate::error::Result;
use crate::linalg::{Operands, Quotients, add_row_sums, diagonals};
use crate::math::{lanewise, unrolled};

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
    pub fn measure(
        &mut self,
        cx: &Context,
        [p, q]: [Operands; 2],
        ratios: &mut [f64],
    ) -> Result<()> {
        let Self { dim, quotients, numerators, denominators, terms } = self;
        lanewise!(ratios, |ratios| ratios.sqrt());
        diagonals(*dim, p.data, p.starts, numerators);
        diagonals(*dim, q.data, q.starts, denominators);
        scale_each(*dim, ratios, denominators);
        terms.resize(numerators.len(), 0.0);
        lanewise!(terms, |numerators, denominators| {
            let b = numerators / denominators;
            (b - 1.0).mul_add(b + 1.0, numerators.ln_ratio(denominators) * -2.0)
        });
        lanewise!(ratios, |ratios| 1.0 / ratios);
        quotients.squares_below(cx, p, q, ratios)?;
        add_row_sums(*dim, terms, ratios);
        ratios.iter_mut().for_each(|loss| *loss = overflowed(*loss));
        Ok(())
    }
}

/// A loss is NaN only if its terms have overflowed.
pub fn overflowed(loss: f64) -> f64 {
    if loss.is_nan() { f64::INFINITY } else { loss }
}

/// Multiplies each of some `diagonals` by its number.
fn scale_each(dim: usize, numbers: &[f64], diagonals: &mut [f64]) {
    unrolled!(
        dim,
        for (diagonal, number) in diagonals.chunks_exact_mut(dim).zip(numbers) {
            diagonal.iter_mut().for_each(|entry| *entry *= number);
        }
    );
}
