//! The running sums of weights, in `f64`, and the same to the bit however they are made.

use super::CategoricalBatch;
use super::weights::{Distributions, Given};
use crate::batch::{Block, Pulse, Walk, Workspace, sweep};
use crate::math::{Pack, Real, lanewise, specialized, vectorized};

/// The categories of a long row that are summed at once, within the first cache.
pub const PIECE: usize = 1024;

/// Makes the running sums of consecutive rows.
pub struct Summer<'a, T: Real> {
    batch: &'a CategoricalBatch<T>,
    rows: Distributions<'a, T>,
    weights: Vec<T>,
    spare: Workspace<T>,
}

impl<'a, T: Real> Summer<'a, T> {
    pub fn new(batch: &'a CategoricalBatch<T>, walk: &'a Walk, first: usize) -> Self {
        Self {
            batch,
            rows: batch.packed(batch.for_writing, walk, first),
            weights: Vec::new(),
            spare: Workspace::default(),
        }
    }

    /// Fills `out` with those of at most a block of rows.
    pub fn fill(&mut self, out: &mut [f64], pulse: &Pulse) {
        let CategoricalBatch { count: k, given, for_writing: packing, .. } = *self.batch;
        let (count, weights) = (out.len() / k, &mut self.weights);
        let (x, peaks) = self.rows.take(count);
        if k > PIECE {
            for (i, out) in out.chunks_exact_mut(k).enumerate() {
                let (row, mut total) = (LongRow::new(self.batch, &x, peaks, i), 0.0);
                for at in pulse.steps(k, PIECE) {
                    total = row.sum_piece(at, total, weights, &mut out[at..]);
                }
            }
            return;
        }
        weights.resize(out.len(), T::ZERO);
        packing.write(weights, &mut self.spare, |weights| {
            vectorized!(|simd| specialized!(
                given as Given,
                Given::ALL,
                for group in packing.groups(simd, count, pulse) {
                    let peak = group.get(peaks);
                    sweep!(group, |at, x| group.write(given.weight(x, peak), weights, at));
                }
            ));
        });
        vectorized!(|_simd| for (weights, out) in
            weights.chunks_exact(k).zip(out.chunks_exact_mut(k))
        {
            running_sums(0.0, weights, out);
        });
    }

    /// The label that `u` gives the next row, a long one. Only the sums between its pieces are
    /// kept, and the piece that holds the label is summed again.
    pub fn label_of_long_row(&mut self, u: f64, pulse: &Pulse) -> usize {
        let (k, (x, peaks)) = (self.batch.count, self.rows.take(1));
        let (row, mut sums) = (LongRow::new(self.batch, &x, peaks, 0), vec![0.0; PIECE]);
        let (mut starts, mut total) = (Vec::new(), 0.0);
        for at in pulse.steps(k, PIECE) {
            starts.push(total);
            total = row.sum_piece(at, total, &mut self.weights, &mut sums);
        }
        let piece = starts[1..].partition_point(|&sum| sum <= u * total);
        let at = piece * PIECE;
        row.sum_piece(at, starts[piece], &mut self.weights, &mut sums);
        at + sums[..PIECE.min(k - at) - 1].partition_point(|&sum| sum <= u * total)
    }
}

#[derive(Clone, Copy)]
struct LongRow<'a, T> {
    given: Given,
    parameters: &'a [T],
    peak: T,
}

impl<'a, T: Real> LongRow<'a, T> {
    fn new(batch: &CategoricalBatch<T>, x: &Block<'a, T>, peaks: &[T], i: usize) -> Self {
        Self { given: batch.given, parameters: &x.vector(i)[..batch.count], peak: peaks[i] }
    }

    /// Writes the running sums of the piece that starts `at` a category, and returns the last.
    fn sum_piece(&self, at: usize, total: f64, weights: &mut Vec<T>, out: &mut [f64]) -> f64 {
        let (Self { given, peak, .. }, x) = (*self, &self.parameters[at..]);
        weights.resize(PIECE.min(x.len()), T::ZERO);
        lanewise!(weights, |x| given.weight(x, Pack::splat(x.simd(), peak)));
        vectorized!(|_simd| running_sums(total, weights, &mut out[..weights.len()]))
    }
}

/// Adding in fours keeps the chain of dependent additions short, and still gives a weight of 0 no
/// room at all.
#[inline(always)]
fn running_sums<T: Real>(mut total: f64, weights: &[T], out: &mut [f64]) -> f64 {
    let ((fours, last), (out, last_out)) = (weights.as_chunks::<4>(), out.as_chunks_mut::<4>());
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
