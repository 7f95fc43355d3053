//! Finding the variables whose known entries cannot all hold.

use crate::batch::{Context, zeroed};
use crate::error::{Error, Flaw, Result};
use crate::linalg::{Factorizer, Matrices};
use crate::math::Float;

/// The most work for one pass over the suspects, which keeps the refusal of thousands quick.
const PATIENCE: f64 = 2e10;

/// The error for `suspects` whose `entry(i, j)` make a matrix that is not positive definite. To
/// name few, it drops a batch of them whenever the rest still fail, and then tries smaller batches.
pub fn blame(
    cx: &Context,
    mut suspects: Vec<usize>,
    entry: &dyn Fn(usize, usize) -> f64,
) -> Result<Error> {
    suspects.sort_unstable();
    let mut batch = suspects.len() / 2;
    while batch > 0 && (suspects.len() as f64).powi(4) / (batch as f64) < PATIENCE {
        let mut end = suspects.len();
        while end > 0 {
            let start = end.saturating_sub(batch);
            let others = [&suspects[..start], &suspects[end..]].concat();
            if others.len() > 1 && !is_definite(cx, others.len(), &submatrix(&others, entry)?)? {
                suspects = others;
            }
            end = start;
        }
        batch /= 2;
    }
    Ok(Flaw::NotDefinite { variables: suspects }.into())
}

fn submatrix(variables: &[usize], entry: &dyn Fn(usize, usize) -> f64) -> Result<Vec<f64>> {
    let mut matrix = zeroed(variables.len() * variables.len())?;
    for (row, &i) in matrix.chunks_exact_mut(variables.len()).zip(variables) {
        row.iter_mut().zip(variables).for_each(|(out, &j)| *out = entry(i, j));
    }
    Ok(matrix)
}

pub fn is_definite<T: Float>(cx: &Context, dim: usize, matrix: &[T]) -> Result<bool> {
    let (matrices, mut ln_det) = (Matrices { data: matrix, starts: &[0], symmetric: true }, [0.0]);
    Factorizer::new(dim).factor(cx, matrices, &mut ln_det, None)?;
    cx.check().map(|()| ln_det[0] > f64::NEG_INFINITY)
}
