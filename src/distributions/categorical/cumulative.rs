//! Cumulative weights w₀ + … + wⱼ, in `f64`, and the same to the bit however they are made.

use super::CategoricalBatch;
use super::statistics::PerCategory;
use crate::batch::Context;
use crate::error::Result;
use crate::math::{Float, Pack, lanewise, vectorized};

/// The weights that are summed at once, while they are in cache.
pub const PIECE: usize = 1 << 14;

impl<T: Float> CategoricalBatch<T> {
    /// Fills `out` with the cumulative weights of the rows of `shape`, from row `first` on.
    pub(super) fn write_cumulative(
        &self,
        cx: &Context,
        shape: &[usize],
        first: usize,
        out: &mut [f64],
    ) -> Result<()> {
        let (k, given) = (self.count, self.given);
        let mut weights = vec![T::ZERO; PIECE.min(out.len())];
        if k <= PIECE {
            for (first, out) in (first..).step_by(PIECE / k).zip(out.chunks_mut(PIECE / k * k)) {
                self.write_rows(cx, PerCategory::Weights, shape, first, &mut weights[..out.len()])?;
                vectorized!(|_simd| for (weights, out) in
                    weights.chunks_exact(k).zip(out.chunks_exact_mut(k))
                {
                    accumulate(0.0, weights, out);
                });
            }
            return Ok(());
        }
        let mut rows = self.layout.index(shape, first);
        for out in out.chunks_mut(k) {
            let (row, mut total) = (rows.step(), 0.0);
            for at in cx.steps(k, PIECE) {
                let (x, peak) = (&self.weights().row(row)[at..], self.peaks[row]);
                let weights = &mut weights[..PIECE.min(k - at)];
                lanewise!(weights, |x| given.weight(x, Pack::splat(x.simd(), peak)));
                total = vectorized!(|_simd| accumulate(
                    total,
                    weights,
                    &mut out[at..][..weights.len()]
                ));
            }
        }
        Ok(())
    }
}

/// outⱼ = total + w₀ + … + wⱼ. Adding in fours keeps the chain of dependent additions short, and
/// still gives a weight of 0 no room at all.
#[inline(always)]
fn accumulate<T: Float>(mut total: f64, weights: &[T], out: &mut [f64]) -> f64 {
    debug_assert_eq!(weights.len(), out.len());
    let (fours, last) = weights.as_chunks::<4>();
    let (out, last_out) = out.as_chunks_mut::<4>();
    for (four, out) in fours.iter().zip(out) {
        let [a, b, c, d] = four.map(T::wide);
        *out = [a, a + b, a + b + c, a + b + c + d].map(|sum| total + sum);
        total = out[3];
    }
    for (out, weight) in last_out.iter_mut().zip(last) {
        total += weight.wide();
        *out = total;
    }
    total
}
