//! The LKJ distribution, given some entries.

use super::kind::Conditional;
use super::{Law, Real};
use crate::distributions::conditional::CONDITIONAL_LKJ;
use crate::error::{Error, Result};
use crate::family::Statistic;
use crate::linalg::MAX_DIM;

/// Correlation matrices R that have some known entries, with a density proportional to
/// det(R)^(η − 1) over the unknown entries below the diagonal.
///
/// Draws are exact, and repeat the known entries. A matrix that differs from them by more than the
/// tolerance of [`Support`](crate::Support) has a log-density of −∞.
///
/// ```
/// let unknown = f64::NAN;
/// let known = [1.0, 0.8, unknown, 0.8, 1.0, 0.5, unknown, 0.5, 1.0];
/// let law = elliptope::ConditionalLKJ::new(3, &known, 1.0)?;
/// let mut draws = vec![0.0; 1000 * 9];
/// law.sample_into(7, 0, &mut draws)?;
/// assert_eq!(draws[1], 0.8);
/// assert!((law.mean()[2] - 0.4).abs() < 1e-15);
/// # Ok::<(), elliptope::Error>(())
/// ```
pub type ConditionalLKJ<T> = Law<T, Conditional>;

impl<T: Real> ConditionalLKJ<T> {
    /// `known` has `dim` rows, in row-major order, and NaN where nothing is known. An entry may
    /// stand in either triangle, and the diagonal may be NaN.
    ///
    /// The known entries must form a chordal graph, within each of the groups of variables that are
    /// known to be uncorrelated, and some positive definite matrix must have them. Otherwise the
    /// error is [`Error::Known`].
    pub fn new(dim: usize, known: &[T], concentration: T) -> Result<Self> {
        Error::check_limit("dim", dim as i128, 2, MAX_DIM)?;
        if known.len() != dim * dim {
            let expected = format!("it must have dim² = {} numbers", dim * dim);
            return Err(Error::Shape { name: "known", shape: vec![known.len()], expected });
        }
        Self::build(&CONDITIONAL_LKJ, dim, None, &[(known, &[dim, dim]), (&[concentration], &[])])
    }

    /// The known entries in both triangles, a diagonal of 1, and NaN elsewhere.
    pub fn known(&self) -> &[T] {
        self.parameter(0)
    }

    /// η.
    pub fn concentration(&self) -> T {
        self.parameter(1)[0]
    }

    /// The matrix of largest determinant that has the known entries.
    pub fn mean(&self) -> Vec<T> {
        self.statistic(Statistic::Mean)
    }

    /// The mean if η > 1 or if every entry is known, and otherwise NaN.
    pub fn mode(&self) -> Vec<T> {
        self.statistic(Statistic::Mode)
    }
}
