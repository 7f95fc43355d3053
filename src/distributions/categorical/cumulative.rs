//! Cumulative weights w₀ + … + wⱼ, in `f64`, and the same to the bit however they are made.

use super::CategoricalBatch;
use super::statistics::write_weights;
use super::weights::{Given, ParameterBlock, WeightReader};
use crate::batch::{Context, Packing, Workspace};
use crate::math::{Float, Pack, lanewise, vectorized};

/// The categories of a long row that are summed at once, within the first cache.
pub const PIECE: usize = 1024;

/// Makes the cumulative weights of consecutive rows.
pub struct CumulativeWeights<'a, T: Float> {
    k: usize,
    packing: Packing,
    reader: WeightReader<'a, T>,
    weights: Vec<T>,
    spare: Workspace<T>,
}

impl<'a, T: Float> CumulativeWeights<'a, T> {
    /// For the elements of `shape` from `first` on.
    pub fn new(batch: &'a CategoricalBatch<T>, shape: &[usize], first: usize) -> Self {
        let packing = batch.for_writing;
        let reader = batch.weights().reader(packing, shape, first);
        Self { k: batch.count, packing, reader, weights: Vec::new(), spare: Workspace::default() }
    }

    /// Fills `out` with those of the next rows, at most a block of them.
    pub fn fill(&mut self, cx: &Context, out: &mut [f64]) {
        let Self { k, packing, ref mut reader, ref mut weights, ref mut spare } = *self;
        let rows = reader.take(out.len() / k);
        if k <= PIECE {
            let groups = packing.groups(cx, out.len() / k);
            weights.resize(out.len(), T::ZERO);
            packing.write(weights, spare, |weights| write_weights(groups, &rows, weights));
            return accumulate_rows(weights, k, out);
        }
        for (i, out) in out.chunks_exact_mut(k).enumerate() {
            let row = LongRow::new(&rows, i, k);
            let mut total = 0.0;
            for at in cx.steps(k, PIECE) {
                total = row.accumulate_piece(at, total, weights, &mut out[at..]);
            }
        }
    }

    /// The label that `u` gives the next row, a long one. Only the sums between its pieces are
    /// kept, and the piece that holds the label is summed again.
    pub fn invert_long_row(&mut self, cx: &Context, u: f64) -> usize {
        let k = self.k;
        let row = LongRow::new(&self.reader.take(1), 0, k);
        let mut sums = vec![0.0; PIECE];
        let mut starts = Vec::new();
        let mut total = 0.0;
        for at in cx.steps(k, PIECE) {
            starts.push(total);
            total = row.accumulate_piece(at, total, &mut self.weights, &mut sums);
        }
        let piece = starts[1..].partition_point(|&sum| sum <= u * total);
        let at = piece * PIECE;
        row.accumulate_piece(at, starts[piece], &mut self.weights, &mut sums);
        at + sums[..PIECE.min(k - at) - 1].partition_point(|&sum| sum <= u * total)
    }
}

#[derive(Clone, Copy)]
struct LongRow<'a, T> {
    given: Given,
    parameters: &'a [T],
    peak: T,
}

impl<'a, T: Float> LongRow<'a, T> {
    fn new(rows: &ParameterBlock<'a, T>, i: usize, k: usize) -> Self {
        Self { given: rows.given, parameters: &rows.parameters.vector(i)[..k], peak: rows.peaks[i] }
    }

    /// Continues from `total` through the piece that starts `at` a category, and returns the new
    /// total.
    fn accumulate_piece(
        &self,
        at: usize,
        total: f64,
        weights: &mut Vec<T>,
        out: &mut [f64],
    ) -> f64 {
        let x = &self.parameters[at..];
        weights.resize(PIECE.min(x.len()), T::ZERO);
        write_weights_of_row(self.given, x, self.peak, weights);
        vectorized!(|_simd| accumulate(total, weights, &mut out[..weights.len()]))
    }
}

/// w, for the first of the parameters `x` of one row.
fn write_weights_of_row<T: Float>(given: Given, x: &[T], peak: T, out: &mut [T]) {
    lanewise!(out, |x| given.weight(x, Pack::splat(x.simd(), peak)));
}

fn accumulate_rows<T: Float>(weights: &[T], k: usize, out: &mut [f64]) {
    vectorized!(
        |_simd| for (weights, out) in weights.chunks_exact(k).zip(out.chunks_exact_mut(k)) {
            accumulate(0.0, weights, out);
        }
    );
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
