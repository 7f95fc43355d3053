//! The multivariate normal and Student-t distributions, and data under a matrix law.

use super::kind::{Matrix, Multivariate, Normal, StudentT};
use super::{Law, Real, draws_to_fill};
use crate::batch::events_in;
use crate::distributions::multivariate::{NORMAL, STUDENT_T};
use crate::error::{Error, Result};
use crate::random::Seed;

/// The normal distribution with mean `loc` and covariance L Lᵀ, for a lower Cholesky factor L.
///
/// ```
/// let normal = elliptope::MultivariateNormal::new(&[0.0, 1.0], &[2.0, 0.0, 0.6, 0.8])?;
/// let (mut rows, mut log_probs) = (vec![0.0; 1000 * 2], vec![0.0; 1000]);
/// normal.sample_into(7, 0, &mut rows)?;
/// normal.log_prob_into(&rows, &mut log_probs)?;
/// assert_eq!(normal.stddev(), [2.0, 1.0]);
/// # Ok::<(), elliptope::Error>(())
/// ```
pub type MultivariateNormal<T> = Law<T, Multivariate<Normal>>;

/// The Student-t distribution with centre `loc` and scale matrix L Lᵀ. With ν > 2 degrees of
/// freedom, its covariance is that matrix times ν/(ν − 2).
pub type MultivariateStudentT<T> = Law<T, Multivariate<StudentT>>;

impl<T: Real> MultivariateNormal<T> {
    /// `scale_tril` is L, row by row: 0 above its diagonal, and positive on it.
    pub fn new(loc: &[T], scale_tril: &[T]) -> Result<Self> {
        let square = square(loc, scale_tril)?;
        Self::build(&NORMAL, 0, None, &[(loc, &square[..1]), (scale_tril, &square)])
    }
}

impl<T: Real> MultivariateStudentT<T> {
    /// `df` is positive and finite, and the rest is as for [`MultivariateNormal`].
    pub fn new(df: T, loc: &[T], scale_tril: &[T]) -> Result<Self> {
        let square = square(loc, scale_tril)?;
        Self::build(
            &STUDENT_T,
            0,
            None,
            &[(&[df], &[]), (loc, &square[..1]), (scale_tril, &square)],
        )
    }

    /// ν.
    pub fn df(&self) -> T {
        self.parameter(0)[0]
    }
}

impl<T: Real, Tails> Law<T, Multivariate<Tails>> {
    /// The centre.
    pub fn loc(&self) -> &[T] {
        self.parameter(self.family.parameters().len() - 2)
    }

    /// L, row by row.
    pub fn scale_tril(&self) -> &[T] {
        self.parameter(self.family.parameters().len() - 1)
    }
}

/// The shape of a factor for this `loc`, if `scale_tril` has it.
fn square<T>(loc: &[T], scale_tril: &[T]) -> Result<[usize; 2]> {
    let dim = loc.len();
    if dim.checked_mul(dim) != Some(scale_tril.len()) {
        let expected = format!("it must hold {dim} rows of {dim}, since loc has {dim} numbers");
        return Err(Error::Shape { name: "scale_tril", shape: vec![scale_tril.len()], expected });
    }
    Ok([dim, dim])
}

impl<T: Real, K: Matrix> Law<T, K> {
    /// Fills `factors` as [`sample_cholesky_into`](Self::sample_cholesky_into) does, and `data` with
    /// an equal number of rows under each: normal with mean 0, or Student-t with `df`.
    ///
    /// ```
    /// let prior = elliptope::LKJ::new(3, 2.0)?;
    /// let (mut factors, mut data) = (vec![0.0; 1000 * 9], vec![0.0; 1000 * 50 * 3]);
    /// prior.sample_data_into(None, 7, 0, &mut factors, &mut data)?;
    /// # Ok::<(), elliptope::Error>(())
    /// ```
    pub fn sample_data_into(
        &self,
        df: Option<T>,
        seed: impl Into<Seed>,
        start: u64,
        mut factors: &mut [T],
        mut data: &mut [T],
    ) -> Result<()> {
        let law = self.family.matrix_law()?;
        draws_to_fill(seed.into(), start, factors.len(), law.event_shape(), |cx, draws| {
            let rows = events_in("data", data.len(), &[draws.shape[0], law.dim()])?;
            (T::entry_points().sample_data)(cx, law, draws, (rows, df), &mut factors, &mut data)
        })
    }
}
