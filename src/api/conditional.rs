//! The LKJ distribution, given some entries.

use super::kind::Conditional;
use super::{Law, Real};
use crate::distributions::conditional::{CONDITIONAL_LKJ, MAX_SWEEPS};
use crate::error::{Error, Result};
use crate::family::Statistic;
use crate::linalg::MAX_DIM;

/// Correlation matrices R that have some known entries, with a density proportional to
/// det(R)^(η − 1) over the unknown entries below the diagonal.
///
/// Full draws repeat the known entries, and keep to any bounds on the others.
///
/// They are exact if there are no bounds, and the known entries form a chordal graph within each
/// group of variables that is known to be uncorrelated with the rest. A matrix that differs from the
/// known entries by more than the tolerance of [`Support`](crate::Support) then has a log-density of −∞.
///
/// Otherwise each draw is the end of a Markov chain of its own, whose length the constructor finds
/// by a pilot run. That needs η ≥ 1 and at most 100 variables, and there is no density.
///
/// ```
/// let unknown = f64::NAN;
/// let known = [1.0, 0.8, unknown, 0.8, 1.0, 0.5, unknown, 0.5, 1.0];
/// let dist = elliptope::ConditionalLKJ::new(3, &known, 1.0)?;
/// let mut draws = vec![0.0; 1000 * 9];
/// dist.sample_into(7, 0, &mut draws)?;
/// assert_eq!(draws[1], 0.8);
/// assert!((dist.mean()[2] - 0.4).abs() < 1e-15);
/// # Ok::<(), elliptope::Error>(())
/// ```
pub type ConditionalLKJ<T> = Law<T, Conditional>;

impl<T: Real> ConditionalLKJ<T> {
    /// `known` has `dim` rows, in row-major order, and NaN where nothing is known. An entry may
    /// stand in either triangle, and the diagonal may be NaN.
    ///
    /// Some positive definite matrix must have the known entries, or the error is [`Error::Known`].
    pub fn new(dim: usize, known: &[T], concentration: T) -> Result<Self> {
        Self::bounded(dim, known, concentration, &[], &[], 0)
    }

    /// [`new`](Self::new), with each unknown entry from `lower` to `upper`. Each of those is empty,
    /// one number, or a matrix with NaN for no bound. Where they are equal, the entry is known.
    ///
    /// A chain takes at least `sweeps` sweeps, and more if the pilot finds that it needs them. If it
    /// would need too many, the error is [`Flaw::TooTight`](crate::Flaw::TooTight).
    pub fn bounded(
        dim: usize,
        known: &[T],
        concentration: T,
        lower: &[T],
        upper: &[T],
        sweeps: usize,
    ) -> Result<Self> {
        Error::check_limit("dim", dim as i128, 2, MAX_DIM)?;
        Error::check_limit("sweeps", sweeps as i128, 0, MAX_SWEEPS)?;
        let (square, absent) = (&[dim, dim][..], (&[T::of(f64::NAN)][..], &[][..]));
        let matrix = |name, numbers: &[T]| {
            let expected = format!("it must have dim² = {} numbers", dim * dim);
            let refusal = Error::Shape { name, shape: vec![numbers.len()], expected };
            if numbers.len() == dim * dim { Ok(square) } else { Err(refusal) }
        };
        let [lower, upper] = [("lower", lower), ("upper", upper)].map(|(name, side)| match side {
            [] => Ok(absent),
            [_] => Ok((side, &[][..])),
            _ => matrix(name, side).map(|shape| (side, shape)),
        });
        let (known, sweeps) = ((known, matrix("known", known)?), [T::of(sweeps as f64)]);
        let given = [known, (&[concentration], &[]), lower?, upper?, (&sweeps, &[]), absent];
        Self::build(&CONDITIONAL_LKJ, dim, None, &given)
    }

    /// The known entries in both triangles, a diagonal of 1, and NaN elsewhere.
    pub fn known(&self) -> &[T] {
        self.parameter(0)
    }

    /// η.
    pub fn concentration(&self) -> T {
        self.parameter(1)[0]
    }

    /// The sweeps of each draw's Markov chain, or 0 if draws are exact.
    pub fn sweeps(&self) -> usize {
        self.parameter(4)[0].wide() as usize
    }

    /// If draws are exact, the matrix of largest determinant that has the known entries. The mean
    /// of chains has no closed form, and is NaN.
    pub fn mean(&self) -> Vec<T> {
        match self.sweeps() {
            0 => self.statistic(Statistic::Mean),
            _ => vec![T::of(f64::NAN); self.known().len()],
        }
    }

    /// If η > 1 or if every entry is known, the matrix of largest determinant that has the known
    /// entries and is within the bounds. Otherwise NaN.
    pub fn mode(&self) -> Vec<T> {
        self.statistic(Statistic::Mode)
    }
}
