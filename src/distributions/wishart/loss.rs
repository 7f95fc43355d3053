//! Stein's loss from Cholesky factors, as a sum of terms that are never negative.
//!
//! With B = L_Q⁻¹ L_P, u² the mean of its rows' squared lengths, and φ(b) = b² − 1 − 2 ln b:
//!
//! ```text
//! D(Q⁻¹P / r) = D(Q⁻¹P / u²) + d · φ(u / √r)        D(Q⁻¹P / u²) = Σₖ φ(Bₖₖ / u) + Σ (Bᵢⱼ / u)² over i > j
//! ```
//!
//! So it keeps its digits near B = √r · I, where a large ν puts every draw, and one solve serves
//! every ratio r.

use crate::batch::{Context, Cost};
use crate::error::Result;
use crate::linalg::{Operands, Quotients, add_row_sums, diagonals};
use crate::math::{Simd, Wide, lanewise, unrolled, vectorized};

/// How P differs from Q in size and in shape: u, and D(Q⁻¹P / u²).
pub type Mismatch = [f64; 2];

/// One thread's room.
pub struct SteinLoss {
    dim: usize,
    quotients: Quotients,
    /// For each row: the diagonals of L_P and L_Q, and a term.
    numerators: Vec<f64>,
    denominators: Vec<f64>,
    terms: Vec<f64>,
    /// For each pair: u, and a sum.
    sizes: Vec<f64>,
    sums: Vec<f64>,
}

impl SteinLoss {
    pub fn new(dim: usize) -> Self {
        let [numerators, denominators, terms, sizes, sums] = Default::default();
        Self { dim, quotients: Quotients::new(dim), numerators, denominators, terms, sizes, sums }
    }

    /// Of comparing one pair.
    pub fn cost(dim: usize) -> Cost {
        Cost::scalar(dim * (4 + dim)) + Cost::multiply_adds::<f64>(dim * dim * dim / 6)
    }

    /// Writes the mismatch of each pair, given the factors of P and Q.
    pub fn compare(
        &mut self,
        cx: &Context,
        [p, q]: [Operands; 2],
        out: &mut [Mismatch],
    ) -> Result<()> {
        let Self { dim, quotients, numerators, denominators, terms, sizes, sums } = self;
        let dim = *dim;
        diagonals(dim, p.data, p.starts, numerators);
        diagonals(dim, q.data, q.starts, denominators);
        terms.resize(numerators.len(), 0.0);
        sizes.resize(out.len(), 0.0);
        sums.resize(out.len(), 0.0);
        lanewise!(terms, |numerators, denominators| numerators / denominators);
        // Squares are taken in units of the largest Bₖₖ, which keeps them in range.
        unrolled!(
            dim,
            for (size, diagonal) in sizes.iter_mut().zip(terms.chunks_exact(dim)) {
                *size = diagonal
                    .iter()
                    .fold(f64::MIN_POSITIVE, |most, &b| if b > most { b } else { most });
            }
        );
        lanewise!(sums, |sizes| 1.0 / sizes);
        scale_each(dim, sums, terms);
        quotients.squares_below(cx, p, q, sums)?;
        vectorized!(|_simd| unrolled!(
            dim,
            for ((size, below), diagonal) in
                sizes.iter_mut().zip(sums.iter_mut()).zip(terms.chunks_exact(dim))
            {
                let mean = diagonal.iter().fold(*below, |sum, b| sum + b * b) / dim as f64;
                (*size, *below) = (*size * mean.sqrt(), *below / mean);
            }
        ));
        scale_each(dim, sizes, denominators);
        lanewise!(terms, |numerators, denominators| phi(numerators, denominators));
        add_row_sums(dim, terms, sums);
        out.iter_mut()
            .zip(sizes.iter().zip(sums))
            .for_each(|(out, (&size, sum))| *out = [size, *sum]);
        Ok(())
    }

    /// Replaces each ratio r by D(Q⁻¹P / r), given the mismatch of P and Q.
    pub fn measure(&mut self, mismatches: &[Mismatch], ratios: &mut [f64]) {
        let Self { dim, sizes, sums, .. } = self;
        for (part, out) in [&mut *sizes, sums].into_iter().enumerate() {
            out.clear();
            out.extend(mismatches.iter().map(|mismatch| mismatch[part]));
        }
        let dim = *dim as f64;
        lanewise!(ratios, |ratios, sizes, sums| phi(sizes, ratios.sqrt()).mul_add(dim, sums));
        ratios.iter_mut().for_each(|loss| *loss = overflowed(*loss));
    }
}

/// φ of a quotient, which may underflow.
#[inline(always)]
fn phi<S: Simd>(numerator: Wide<S>, denominator: Wide<S>) -> Wide<S> {
    let b = numerator / denominator;
    (b - 1.0).mul_add(b + 1.0, numerator.ln_ratio(denominator) * -2.0)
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
