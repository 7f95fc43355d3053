//! Scoring every vector, or every row, under every row: Σ eⱼ ln qⱼ is then a matrix product.

use super::CategoricalBatch;
use super::inner_products::{Chunk, Pairs, redo_nans};
use super::weights::{Weights, unscaled};
use crate::batch::{BLOCK, Context, View, zeroed};
use crate::error::Result;
use crate::family::Values;
use crate::math::{Float, Pack, lanewise, vectorized};

impl<T: Float> CategoricalBatch<T> {
    /// The log-probabilities of values that have been checked.
    pub(super) fn score_pairs(
        &self,
        cx: &Context,
        pairs: &Pairs,
        values: &Values<T>,
        out: &mut [T],
    ) -> Result<()> {
        let weights = self.weights();
        let ln_totals = self.ln_totals(cx)?;
        let vectors = |chunk: Chunk<T>| write_vectors(&values.events, chunk);
        let ln_probs = |chunk: Chunk<T>| write_probs::<T, true>(&weights, ln_totals, chunk);
        pairs.multiply(cx, &vectors, &ln_probs, out, &|first, out, cx| {
            lanewise!(out, |out| unscaled(out, 0.5));
            redo_nans(first, out, |first, out| {
                self.score_run(cx, &weights, values, false, first, out)
            })
        })
    }

    /// KL = −Σ p ln q − H(p). Where rounding could be most of that difference, as it is for equal
    /// rows, the pair is worked out again by itself.
    pub(super) fn pairwise_divergences(
        &self,
        cx: &Context,
        pairs: &Pairs,
        other: &Self,
        shape: &[usize],
        out: &mut [T],
    ) -> Result<()> {
        let (p, q) = (self.weights(), other.weights());
        let (rests, ln_totals) = (self.rests(cx)?, other.ln_totals(cx)?);
        let mut entropies = zeroed(rests.len())?;
        self.entropies(cx, &mut entropies)?;
        let probs = |chunk: Chunk<T>| write_probs::<T, false>(&p, rests, chunk);
        let ln_probs = |chunk: Chunk<T>| write_probs::<T, true>(&q, ln_totals, chunk);
        pairs.multiply(cx, &probs, &ln_probs, out, &|first, out, cx| {
            let mut entropies = self.gather(&entropies, shape, first);
            out.chunks_mut(BLOCK)
                .for_each(|out| subtract_entropies(entropies.take(out.len()), out));
            redo_nans(first, out, |first, out| self.divergence_run(cx, other, shape, first, out))
        })
    }
}

/// e, marked where it is not 0.
fn write_vectors<T: Float>(events: &View<T>, mut chunk: Chunk<T>) {
    let mut starts = events.layout.index(&events.layout.stored_shape(), chunk.vectors.start);
    vectorized!(|simd| for vector in chunk.vectors.clone() {
        chunk.write(
            simd,
            vector,
            &events.data[starts.step()..],
            0.0,
            #[inline(always)]
            |e| (e, e.ne(0.0)),
        );
    });
}

/// Given the rests as `totals`: p = w / (1 + rest), marked where it is possible.
///
/// Given ln Σw, for `LOGARITHMS`: half of ln p = ln w − ln Σw, which is always in range, or a marked
/// 0 for an impossible category.
fn write_probs<T: Float, const LOGARITHMS: bool>(
    weights: &Weights<T>,
    totals: &[T],
    mut chunk: Chunk<T>,
) {
    let Weights { given, count, parameters, peaks, .. } = *weights;
    vectorized!(|simd| for row in chunk.vectors.clone() {
        let (peak, total) = (Pack::splat(simd, peaks[row]), Pack::splat(simd, totals[row]));
        let p_max = 1.0 / (total + 1.0);
        chunk.write(
            simd,
            row,
            &parameters[row * count..],
            given.impossible(),
            #[inline(always)]
            |x| {
                let possible = given.possible(x);
                if !LOGARITHMS {
                    return (given.weight(x, peak) * p_max, possible);
                }
                let half = given.scaled_ln_weight(x, peak, 0.5) - total * 0.5;
                (possible.select_or_zero(half), !possible)
            },
        );
    });
}

/// Turns ½ Σ p ln q into KL, or into NaN if that is within the most that a product can be off by.
fn subtract_entropies<T: Float>(entropies: &[T], products: &mut [T]) {
    lanewise!(products, |products, entropies| {
        let products = unscaled(products, 0.5);
        let divergence = -products - entropies;
        let rounding = products.mul_add(-256.0 * T::EPSILON, T::TINY / T::EPSILON);
        divergence.ge(rounding).select(divergence, f64::NAN)
    });
}
