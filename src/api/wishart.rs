//! The Wishart distribution, its inverse, and the distribution of its correlation matrix.

use super::kind::{self, Correlation, Covariance, Defined, Inverse};
use super::{Law, Real};
use crate::error::{Error, Result};

/// Scatter matrices Σ xxᵀ of `df` normal vectors x with mean 0 and the covariance `scale`, for any
/// real `df` above d − 1. The mean is df · scale, and the density is over the lower triangle.
///
/// ```
/// let wishart = elliptope::Wishart::new(5.0, &[2.0, 0.5, 0.5, 1.0])?;
/// let (mut matrices, mut log_probs) = (vec![0.0; 1000 * 4], vec![0.0; 1000]);
/// wishart.sample_into(7, 0, &mut matrices)?;
/// wishart.log_prob_into(&matrices, &mut log_probs)?;
/// assert_eq!(wishart.mean(), [10.0, 2.5, 2.5, 5.0]);
/// # Ok::<(), elliptope::Error>(())
/// ```
pub type Wishart<T> = Law<T, kind::Wishart<Covariance>>;

/// The inverses of [`Wishart`] matrices whose scale is the inverse of `scale`. The mean is
/// scale / (df − d − 1), and the density is over the lower triangle.
pub type InverseWishart<T> = Law<T, kind::Wishart<Inverse>>;

/// Sample correlation matrices of df + 1 normal observations whose true correlations are `center`.
/// It has draws, their factors and their quadratic forms, but no closed density.
pub type WishartCorrelation<T> = Law<T, kind::Wishart<Correlation>>;

impl<T: Real> Wishart<T> {
    /// The scale matrix, row by row.
    pub fn scale(&self) -> &[T] {
        self.parameter(1)
    }
}

impl<T: Real> InverseWishart<T> {
    /// The scale matrix, row by row.
    pub fn scale(&self) -> &[T] {
        self.parameter(1)
    }
}

impl<T: Real> WishartCorrelation<T> {
    /// The true correlations, row by row.
    pub fn center(&self) -> &[T] {
        self.parameter(1)
    }
}

impl<T: Real, Of> Law<T, kind::Wishart<Of>>
where
    kind::Wishart<Of>: Defined,
{
    /// `matrix` is the scale, or the center of a [`WishartCorrelation`], which has d ≥ 2 rows. It is
    /// positive definite, row by row, and one triangle may be NaN. `df` is above d − 1.
    pub fn new(df: T, matrix: &[T]) -> Result<Self> {
        let definition = kind::Wishart::<Of>::DEFINITION;
        let dim = matrix.len().isqrt();
        if dim * dim != matrix.len() {
            return Err(Error::Shape {
                name: definition.parameters[1].name,
                shape: vec![matrix.len()],
                expected: "its length must be that of a square matrix".into(),
            });
        }
        Self::build(definition, dim, None, &[(&[df], &[]), (matrix, &[dim, dim])])
    }
}

impl<T: Real, Of> Law<T, kind::Wishart<Of>> {
    /// The degrees of freedom.
    pub fn df(&self) -> T {
        self.parameter(0)[0]
    }
}
