//! A covariance matrix as its correlations, and back.

use super::problem::{Problem, refusal};
use crate::error::{Defect, Result};
use crate::linalg::Dense;
use crate::support::pairs;

/// An implied correlation counts as no more than this, or its rounding would drown the others.
const LARGEST: f64 = 1e6;

pub struct Deviations(Vec<f64>);

impl Deviations {
    /// Turns the target of a problem from a covariance matrix into its correlations. Those of a
    /// variable whose variance is 0 are fixed at 0, whatever their bounds.
    pub fn divide_out(problem: &mut Problem) -> Result<Self> {
        let (dim, Problem { target, bounds, .. }) = (problem.dim(), problem);
        if let Some(i) = (0..dim).find(|&i| target[i][i] < 0.0) {
            let rule = Defect::Rule("a variance must not be negative");
            return Err(refusal("matrix", [i, i], target[i][i], rule));
        }
        let deviations = Self((0..dim).map(|i| target[i][i].sqrt()).collect());
        (0..dim).for_each(|i| target[i][i] = 1.0);
        for [i, j] in pairs(dim) {
            target[i][j] = deviations.correlation(i, j, target[i][j]);
            target[j][i] = target[i][j];
            if deviations.0[i] == 0.0 || deviations.0[j] == 0.0 {
                bounds.set([i, j], [0.0; 2]);
            }
        }
        Ok(deviations)
    }

    /// Overwrites each covariance whose correlation has changed. The others keep every bit.
    pub fn multiply_in(&self, correlations: &Dense, covariances: &mut [f64]) {
        let dim = self.0.len();
        for [i, j] in pairs(dim) {
            if correlations[i][j] != self.correlation(i, j, covariances[i * dim + j]) {
                covariances[i * dim + j] = correlations[i][j] * self.0[i] * self.0[j];
                covariances[j * dim + i] = covariances[i * dim + j];
            }
        }
    }

    fn correlation(&self, i: usize, j: usize, covariance: f64) -> f64 {
        match covariance / self.0[i] / self.0[j] {
            _ if covariance == 0.0 => 0.0,
            // The roots round, and equal variables must stay perfectly correlated.
            implied if (implied.abs() - 1.0).abs() <= 4.0 * f64::EPSILON => implied.signum(),
            implied => implied.clamp(-LARGEST, LARGEST),
        }
    }
}
