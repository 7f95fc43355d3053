//! Conjugate gradients, which find the Newton steps of completions and of repairs.
//!
//! Rounding makes the plain method lose sight of its earlier directions, and take them again and
//! again where the eigenvalues lie far apart. So the first directions are kept, and each new one is
//! made conjugate to all of them.

use super::Pattern;
use crate::error::Result;
use crate::linalg::add_scaled;

/// The numbers that the kept directions may take up.
const MEMORY: usize = 1 << 18;
const MOST_ITERATIONS: usize = 1000;

/// How far a solve has come.
pub struct Progress<'a> {
    pub residual: &'a [f64],
    /// The residual times its preconditioned self.
    pub energy: f64,
    /// xᵀHx, which grows toward its value at the solution.
    pub gain: f64,
}

/// Solves H x = `right` over a pattern, where `times` applies a positive semidefinite H. Returns x,
/// and whether it got to where `is_done`.
pub fn conjugate_gradients(
    pattern: &Pattern,
    times: impl Fn(&[f64]) -> Result<Vec<f64>>,
    precondition: impl Fn(&[f64]) -> Result<Vec<f64>>,
    right: Vec<f64>,
    is_done: impl Fn(Progress) -> bool,
) -> Result<(Vec<f64>, bool)> {
    let (mut solution, mut residual, mut gain) = (vec![0.0; right.len()], right, 0.0);
    let mut earlier: Vec<(Vec<f64>, Vec<f64>, f64)> = Vec::new();
    let kept = MEMORY / (2 * pattern.len());
    for _ in 0..MOST_ITERATIONS {
        let mut direction = precondition(&residual)?;
        let energy = pattern.dot(&residual, &direction);
        if is_done(Progress { residual: &residual, energy, gain }) {
            return Ok((solution, true));
        }
        for (other, image, curvature) in &earlier {
            let overlap = pattern.dot(&direction, image) / curvature;
            add_scaled(&mut direction, -overlap, other);
        }
        let image = times(&direction)?;
        let curvature = pattern.dot(&direction, &image);
        // No direction is left but those that rounding makes.
        if !(curvature > 0.0) || earlier.len() > pattern.len() {
            break;
        }
        let length = pattern.dot(&residual, &direction) / curvature;
        add_scaled(&mut solution, length, &direction);
        add_scaled(&mut residual, -length, &image);
        gain += length * length * curvature;
        earlier.truncate(kept);
        earlier.push((direction, image, curvature));
    }
    Ok((solution, false))
}
