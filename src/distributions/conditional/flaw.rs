//! Finding the variables whose known entries cannot all hold.

use crate::batch::Context;
use crate::error::{Error, Flaw, Result};
use crate::linalg::{Dense, Factorizer};

/// The most work for a pass, of n³ for each try among n suspects. It keeps a large refusal quick.
const PATIENCE: f64 = 2e10;

/// The error for `suspects` whose `entry(i, j)` make a matrix that is not positive definite. To
/// name few, it drops some of them whenever the rest still fail, and then tries fewer at a time.
pub fn blame(
    cx: &Context,
    mut suspects: Vec<usize>,
    entry: &dyn Fn(usize, usize) -> f64,
) -> Result<Error> {
    suspects.sort_unstable();
    let mut dropped = suspects.len() / 2;
    while dropped > 0 && (suspects.len() as f64).powi(4) / (dropped as f64) < PATIENCE {
        let mut end = suspects.len();
        while end > 0 {
            let start = end.saturating_sub(dropped);
            let others = [&suspects[..start], &suspects[end..]].concat();
            let rest = Dense::from_fn([others.len(); 2], |i, j| entry(others[i], others[j]))?;
            if rest.rows > 1 && !Factorizer::new(rest.rows).is_definite(cx, &rest.data)? {
                suspects = others;
            }
            end = start;
        }
        dropped /= 2;
    }
    Ok(Flaw::NotDefinite { variables: suspects }.into())
}
