//! The entropy in log space.
//!
//! At a draw, the softmax of the density's scores z is uniform on the simplex of the n possible
//! categories, whatever their weights. Each of its logarithms has the mean −Hₙ₋₁, where H is the
//! harmonic number, so the entropy is
//!
//! ```text
//! n · Hₙ₋₁ − lnΓ(n) − (n − 1) ln τ
//! ```

use super::RelaxedBatch;
use crate::batch::{Context, Cost, Rows, View, map, zeroed};
use crate::error::Result;
use crate::math::{Float, lanewise, vectorized};

const EULER_GAMMA: f64 = 0.577_215_664_901_532_9;

impl<T: Float> RelaxedBatch<T> {
    pub(super) fn entropies(&self, cx: &Context, out: &mut [T]) -> Result<()> {
        let weights = self.categorical.weights();
        let impossible = T::of(weights.given.impossible());
        let mut counts = zeroed(weights.peaks.len())?;
        let mut constants = zeroed(weights.peaks.len())?;
        let tables = (Rows::new(&mut counts, 1), Rows::new(&mut constants, 1));
        let cost = Cost::scalar(5) + Cost::stream::<T>(weights.count);
        cx.for_each(tables, cost, |first, (counts, constants), cx| {
            let (mut known_n, mut known_constant) = (1, T::ZERO);
            for (row, (count, constant)) in
                (first..).zip(counts.data.iter_mut().zip(constants.data))
            {
                let n = count_above(cx, weights.row(row), impossible).max(1);
                if n != known_n {
                    (known_n, known_constant) =
                        (n, T::of(n as f64 * harmonic(n - 1) - libm::lgamma(n as f64)));
                }
                (*count, *constant) = (T::of(n as f64), known_constant);
            }
            Ok(())
        })?;
        let [counts, constants] = [&counts, &constants].map(|data| View {
            name: "",
            data,
            layout: weights.layout.clone(),
        });
        let operands = [&counts, &constants, &self.temperature.view()];
        map(
            cx,
            &self.batch.distinct,
            operands,
            out,
            Cost::elementary::<T>(1),
            |[n, constant, tau], out| {
                lanewise!(out, |n, constant, tau| constant - (n - 1.0) * tau.ln());
            },
        )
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
