//! One matrix with all that its repair must heed.

use crate::error::{Defect, Error, Result};
use crate::linalg::Dense;
use crate::support::{Bounds, pairs};

/// How many times the lightest weight the heaviest may be, with some slack for rounding.
const WEIGHT_RATIO: f64 = 1.000_001e6;
/// A covariance may imply a correlation beyond this, which pulls as a heavy weight does.
const LARGEST_PLAIN: f64 = 100.0;

/// Minimise Σ wᵢⱼ (rᵢⱼ − aᵢⱼ)² over the entries that are not blank, within the bounds.
pub struct Problem<'a> {
    /// The aᵢⱼ, which are NaN where they are blank.
    pub target: Dense,
    pub weights: &'a Dense,
    pub bounds: Bounds,
}

impl Problem<'_> {
    pub fn dim(&self) -> usize {
        self.target.rows
    }

    /// Whether an entry's distance from its target counts.
    pub fn is_weighed(&self, i: usize, j: usize) -> bool {
        !self.target[i][j].is_nan() && !self.bounds.is_fixed(i, j)
    }

    /// Whether an entry has neither a target nor a fixed value.
    pub fn is_blank(&self, i: usize, j: usize) -> bool {
        self.target[i][j].is_nan() && !self.bounds.is_fixed(i, j)
    }

    /// The nearest that the bounds let an entry be to its target, or NaN for a blank.
    pub fn wish(&self, i: usize, j: usize) -> f64 {
        match self.bounds.is_fixed(i, j) {
            true => self.bounds.lower[i][j],
            false => self.bounds.clamp(i, j, self.target[i][j]),
        }
    }

    /// Whether every entry is fixed, or else has a target, no bound, and one weight for all.
    pub fn is_plain(&self) -> bool {
        let weight = self.least_weight();
        pairs(self.dim()).all(|[i, j]| {
            let is_like = self.weights[i][j] == weight && self.target[i][j].abs() <= LARGEST_PLAIN;
            self.bounds.is_fixed(i, j) || is_like && self.bounds.is_free(i, j)
        })
    }

    /// The least weight that counts, or 1 if none does.
    pub fn least_weight(&self) -> f64 {
        let weighed = pairs(self.dim()).filter(|&[i, j]| self.is_weighed(i, j));
        weighed.map(|[i, j]| self.weights[i][j]).reduce(f64::min).unwrap_or(1.0)
    }

    /// Fixes the entries that are true in either triangle of a `mask`, unless they are blank.
    pub fn fix(&mut self, mask: &[bool]) -> Result<()> {
        let dim = self.dim();
        for [i, j] in pairs(dim).filter(|&[i, j]| mask[i * dim + j] || mask[j * dim + i]) {
            match self.target[i][j] {
                value if value.is_nan() => {}
                // This is a conflict, which the solver explains.
                value if self.bounds.is_free(i, j) => self.bounds.set([i, j], [value; 2]),
                value => self.bounds.fix("matrix", [i, j], value)?,
            }
        }
        Ok(())
    }

    /// Refuses a variable of which nothing is said, and weights that cannot be compared.
    pub fn check(&self) -> Result<()> {
        let dim = self.dim();
        let is_unsaid = |i, j| i == j || self.is_blank(i, j) && self.bounds.is_free(i, j);
        if let Some(i) = (0..dim).find(|&i| dim > 1 && (0..dim).all(|j| is_unsaid(i, j))) {
            return Err(refusal(
                "matrix",
                [i, usize::from(i == 0)],
                f64::NAN,
                Defect::EmptyVariable,
            ));
        }
        let least = self.least_weight();
        for [i, j] in pairs(dim).filter(|&[i, j]| self.is_weighed(i, j)) {
            let rule = match self.weights[i][j] {
                0.0 => "a weight must be positive. To ignore an entry, make it NaN in matrix",
                weight if least > 0.0 && weight / least > WEIGHT_RATIO => {
                    "no weight may be more than 1e6 times another. To keep an entry, use fixed"
                }
                _ => continue,
            };
            return Err(refusal("weights", [i, j], self.weights[i][j], Defect::Rule(rule)));
        }
        Ok(())
    }
}

/// The error for one entry of the argument `name`.
pub fn refusal(name: &'static str, entry: [usize; 2], value: f64, defect: Defect) -> Error {
    Error::Entry { name, index: Vec::new(), entry, value, defect }
}
