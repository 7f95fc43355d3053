//! The four forms of the LKJ distribution.

use super::kind::{Correlation, Covariance, Defined, Factor, Full, Lkj, Scale, ScaleKind, Scaled};
use super::{Law, Real, call};
use crate::batch::View;
use crate::beliefs;
use crate::distributions::scale::KNOWN_SCALES;
use crate::error::Result;

/// Lower Cholesky factors L of correlation matrices R = L Lᵀ, in row-major order.
///
/// The density of R is proportional to det(R)^(η − 1); that of L is taken over the entries below
/// its diagonal. η = 1 is uniform over R, and a larger η keeps correlations closer to 0.
///
/// ```
/// let lkj = elliptope::LKJCholesky::new(3, 2.0)?;
/// let (mut factors, mut log_probs) = (vec![0.0; 1000 * 9], vec![0.0; 1000]);
/// lkj.sample_into(7, 0, &mut factors)?;
/// lkj.log_prob_into(&factors, &mut log_probs)?;
/// assert!(lkj.support().contains(&factors[..9]));
/// # Ok::<(), elliptope::Error>(())
/// ```
pub type LKJCholesky<T> = Law<T, Lkj<Factor, Correlation>>;

/// Correlation matrices R, with a density proportional to det(R)^(η − 1) over the entries below
/// the diagonal.
///
/// With one seed, its draws are the products L Lᵀ of those of [`LKJCholesky`]. One that
/// rounding would leave singular is moved toward the identity, by about that rounding.
pub type LKJ<T> = Law<T, Lkj<Full, Correlation>>;

/// Lower Cholesky factors diag(σ) · L of covariance matrices, with L from [`LKJCholesky`] and each
/// σₖ from a scale prior. The density is over the lower triangle.
///
/// ```
/// use elliptope::{HalfCauchy, LKJCholeskyCov};
///
/// let prior = LKJCholeskyCov::new(4, 2.0, &[HalfCauchy::new(2.5)?])?;
/// let x = vec![0.1; prior.bijector().size()];
/// let (mut log_prob, mut grad) = ([0.0], x.clone());
/// prior.unconstrained_log_prob_and_grad_into(&x, true, &mut log_prob, &mut grad)?;
/// # Ok::<(), elliptope::Error>(())
/// ```
pub type LKJCholeskyCov<T> = Law<T, Lkj<Factor, Covariance>>;

/// Covariance matrices diag(σ) · R · diag(σ), with R from [`LKJ`] and each σₖ from a scale
/// prior. The density is over the lower triangle.
pub type LKJCov<T> = Law<T, Lkj<Full, Covariance>>;

/// Lower Cholesky factors diag(σ) · L, with L from [`LKJCholesky`] and known standard deviations σ.
pub type ScaledLKJCholesky<T> = Law<T, Lkj<Factor, Scaled>>;

/// Covariance matrices diag(σ) · R · diag(σ), with R from [`LKJ`] and known standard deviations σ.
///
/// ```
/// let cov = elliptope::ScaledLKJ::new(2, 1.0, &[2.0, 3.0])?;
/// assert_eq!(cov.mean(), [4.0, 0.0, 0.0, 9.0]);
/// # Ok::<(), elliptope::Error>(())
/// ```
///
/// Only R is random, so it has no density, entropy or bijector:
///
/// ```compile_fail
/// elliptope::ScaledLKJ::new(2, 1.0, &[2.0, 3.0]).unwrap().entropy();
/// ```
pub type ScaledLKJ<T> = Law<T, Lkj<Full, Scaled>>;

impl<T: Real, Form> Law<T, Lkj<Form, Correlation>>
where
    Lkj<Form, Correlation>: Defined,
{
    /// `dim` must be from 2 to 32,768, and the concentration positive and finite.
    pub fn new(dim: usize, concentration: T) -> Result<Self> {
        Self::build(Lkj::<Form, Correlation>::DEFINITION, dim, None, &[(&[concentration], &[])])
    }

    /// The distribution under which each correlation r has P(|r| < `bound`) = `mass`. Large
    /// matrices have small correlations whatever η is, so some beliefs are
    /// [out of reach](crate::Error::BeliefOutOfReach).
    pub fn from_interval(dim: usize, bound: T, mass: T) -> Result<Self> {
        let (bound, mass, mut eta) = ([bound.wide()], [mass.wide()], Vec::new());
        let belief = [&View::dense("bound", &bound, &[]), &View::dense("mass", &mass, &[])];
        call(|cx| beliefs::concentrations(cx, dim, belief, &mut eta))?;
        Self::new(dim, T::of(eta[0]))
    }
}

impl<T: Real, Form> Law<T, Lkj<Form, Covariance>>
where
    Lkj<Form, Covariance>: Defined,
{
    /// `scale_prior` has one distribution for all of σ, or one for each σₖ.
    pub fn new<L: ScaleKind>(
        dim: usize,
        concentration: T,
        scale_prior: &[Law<T, Scale<L>>],
    ) -> Result<Self> {
        let prior = Some(Law::stack(scale_prior)?);
        Self::build(Lkj::<Form, Covariance>::DEFINITION, dim, prior, &[(&[concentration], &[])])
    }
}

impl<T: Real, Form> Law<T, Lkj<Form, Scaled>>
where
    Lkj<Form, Covariance>: Defined,
{
    /// `scale_prior` has one positive, finite standard deviation for all of σ, or one for each σₖ.
    pub fn new(dim: usize, concentration: T, scale_prior: &[T]) -> Result<Self> {
        let sigma = (scale_prior, &[scale_prior.len()][..]);
        let prior = Some(Law::<T, Scaled>::build(&KNOWN_SCALES, 0, None, &[sigma])?.family);
        Self::build(Lkj::<Form, Covariance>::DEFINITION, dim, prior, &[(&[concentration], &[])])
    }

    /// The known standard deviations, as they were given.
    pub fn scales(&self) -> &[T] {
        self.parameter(1)
    }
}

impl<T: Real, Form, Of> Law<T, Lkj<Form, Of>> {
    /// η.
    pub fn concentration(&self) -> T {
        self.parameter(0)[0]
    }

    /// The s for which each correlation r has (r + 1)/2 ~ Beta(s, s).
    pub fn marginal_shape(&self) -> T {
        T::of(beliefs::marginal_shape(self.dim(), self.concentration().wide()))
    }
}

impl<T: Real, Form> Law<T, Lkj<Form, Covariance>> {
    /// The scales of the distributions in `scale_prior`, or none if they have no scale.
    pub fn prior_scales(&self) -> &[T] {
        let scales = self.family.parameters().into_iter().find(|it| it.name() == "scale");
        scales.map_or(&[], |scales| scales.data())
    }
}
