//! The entropy in log space.
//!
//! At a draw, the softmax of the density's scores z is uniform on the simplex of the n possible
//! categories, whatever their weights. Each of its logarithms has the mean −Hₙ₋₁, where H is the
//! harmonic number, so the entropy is
//!
//! ```text
//! n · Hₙ₋₁ − lnΓ(n) − (n − 1) ln τ
//! ```

use super::{RelaxedBatch, write_for_counts};
use crate::batch::{Context, Cost, Rows, View, map, zeroed};
use crate::error::Result;
use crate::math::{Float, lanewise, vectorized};

const EULER_GAMMA: f64 = 0.577_215_664_901_532_9;

impl<T: Float> RelaxedBatch<T> {
    pub(super) fn entropies(&self, cx: &Context, out: &mut [T]) -> Result<()> {
        let weights = self.categorical.weights();
        let impossible = T::of(weights.given.impossible());
        let mut counts = zeroed(weights.peaks.len())?;
        let cost = Cost::scalar(5) + Cost::stream::<T>(weights.count);
        cx.for_each(Rows::new(&mut counts, 1), cost, |first, run, cx| {
            for (row, n) in (first..).zip(run.data) {
                *n = T::of(count_above(cx, weights.row(row), impossible).max(1) as f64);
            }
            Ok(())
        })?;
        let counts = View { name: "", data: &counts, layout: weights.layout.clone() };
        let operands = [&counts, &self.temperature.view()];
        map(cx, &self.batch.distinct, operands, out, Cost::scalar(2), |[n, tau], out| {
            write_for_counts(n, out, |n| n * harmonic(n as usize - 1) - libm::lgamma(n));
            lanewise!(out, |out, n, tau| out - (n - 1.0) * tau.ln());
        })
    }
}

fn count_above<T: Float>(cx: &Context, row: &[T], bound: T) -> usize {
    let pieces = cx.steps(row.len(), 1 << 20).map(|at| &row[at..row.len().min(at + (1 << 20))]);
    pieces.map(|piece| vectorized!(|_simd| piece.iter().filter(|&&x| x > bound).count())).sum()
}

/// Hₙ = 1 + 1/2 + … + 1/n.
fn harmonic(n: usize) -> f64 {
    if n < 64 {
        return (1..=n).rev().map(|i| 1.0 / i as f64).sum();
    }
    // The next term of the series, 1/(240 n⁸), is below the last digit.
    let (n, s) = (n as f64, 1.0 / (n as f64 * n as f64));
    libm::log(n) + EULER_GAMMA + 0.5 / n - s * (1.0 / 12.0 - s * (1.0 / 120.0 - s / 252.0))
}
