//! The multivariate normal and Student-t distributions, and data under a matrix distribution.

use super::kind::{Matrix, Multivariate, Normal, StudentT};
use super::{Law, Real, draws_to_fill};
use crate::batch::events_in;
use crate::distributions::multivariate::{
    DataSet, NORMAL, NORMAL_FROM_COVARIANCE, STUDENT_T, STUDENT_T_FROM_COVARIANCE,
};
use crate::error::{Error, Result};
use crate::family::Definition;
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
        Self::from_matrix(&NORMAL, &[], loc, scale_tril)
    }

    /// `covariance_matrix` is symmetric, row by row. If it is singular, up to rounding, draws and
    /// moments work, densities and KL return [`Error::Singular`], and the entropy is −∞.
    pub fn from_covariance(loc: &[T], covariance_matrix: &[T]) -> Result<Self> {
        Self::from_matrix(&NORMAL_FROM_COVARIANCE, &[], loc, covariance_matrix)
    }
}

impl<T: Real> MultivariateStudentT<T> {
    /// `df` is positive, with ∞ for the normal distribution, and the rest is as for [`MultivariateNormal`].
    pub fn new(df: T, loc: &[T], scale_tril: &[T]) -> Result<Self> {
        Self::from_matrix(&STUDENT_T, &[df], loc, scale_tril)
    }

    /// `covariance_matrix` is the true covariance, so `df` must be above 2. It may be singular, as
    /// for [`MultivariateNormal`].
    pub fn from_covariance(df: T, loc: &[T], covariance_matrix: &[T]) -> Result<Self> {
        Self::from_matrix(&STUDENT_T_FROM_COVARIANCE, &[df], loc, covariance_matrix)
    }

    /// ν.
    pub fn df(&self) -> T {
        self.parameter(0)[0]
    }
}

impl<T: Real, Tails> Law<T, Multivariate<Tails>> {
    /// A normal distribution has an empty `df`.
    fn from_matrix(
        definition: &'static Definition,
        df: &[T],
        loc: &[T],
        matrix: &[T],
    ) -> Result<Self> {
        let (dim, name) = (loc.len(), definition.parameters[df.len() + 1].name);
        if dim.checked_mul(dim) != Some(matrix.len()) {
            let expected = format!("it must hold {dim} rows of {dim}, since loc has {dim} numbers");
            return Err(Error::Shape { name, shape: vec![matrix.len()], expected });
        }
        let given = [(df, &[][..]), (loc, &[dim]), (matrix, &[dim, dim])];
        Self::build(definition, 0, None, &given[1 - df.len()..])
    }

    /// The centre.
    pub fn loc(&self) -> &[T] {
        self.parameter(self.family.parameters().len() - 2)
    }

    /// L, row by row.
    pub fn scale_tril(&self) -> &[T] {
        self.parameter(self.family.parameters().len() - 1)
    }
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
            let set = DataSet { rows, wanted: 0..rows, df };
            (T::entry_points().sample_data)(cx, law, draws, &set, &mut factors, &mut data)
        })
    }
}
