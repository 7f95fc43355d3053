use super::HalfCauchy;
use super::prelude::*;
use crate::bijector::Bijector;
use crate::distributions::half_cauchy::HalfCauchyBatch;
use crate::distributions::lkj::{self, Form, LkjBatch};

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
#[derive(Clone, Debug)]
pub struct LKJCholesky<T: Real>(pub(crate) LkjBatch<T>);

/// Correlation matrices R, with a density proportional to det(R)^(η − 1) over the entries below
/// the diagonal.
///
/// With one seed, its draws are the products L Lᵀ of those of [`LKJCholesky`]. They are positive
/// definite only up to rounding, so prefer the factors for densities and solves.
#[derive(Clone, Debug)]
pub struct LKJ<T: Real>(pub(crate) LkjBatch<T>);

/// Lower Cholesky factors diag(σ) · L of covariance matrices, with L from [`LKJCholesky`] and each
/// σₖ half-Cauchy. The density is over the lower triangle.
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
#[derive(Clone, Debug)]
pub struct LKJCholeskyCov<T: Real>(pub(crate) LkjBatch<T>);

/// Covariance matrices diag(σ) · R · diag(σ), with R from [`LKJ`] and each σₖ half-Cauchy. The
/// density is over the lower triangle.
#[derive(Clone, Debug)]
pub struct LKJCov<T: Real>(pub(crate) LkjBatch<T>);

macro_rules! every_form {
    ($($name:ident),*) => {$(
        impl<T: Real> $name<T> {
            /// The number of rows, and of columns.
            pub fn dim(&self) -> usize {
                self.0.dim
            }

            /// η.
            pub fn concentration(&self) -> T {
                self.0.concentration.data()[0]
            }

            /// The set that draws lie in.
            pub fn support(&self) -> Support {
                self.0.support()
            }

            sampling_and_scoring!();
            information!();
            statistics!(Vec<T>, std::convert::identity);

            /// Writes wᵀRw, or wᵀΣw for a covariance, for the matrices that
            /// [`sample_into`](Self::sample_into) would draw, without storing one.
            ///
            /// `weights` holds one or more vectors w, and `out` gets as many numbers for each draw.
            pub fn sample_quadratic_form_into(
                &self,
                weights: &[T],
                seed: impl Into<Seed>,
                start: u64,
                out: &mut [T],
            ) -> Result<()> {
                let weights = View::batch("weights", weights, &[self.dim()])?;
                fill_with_draws((seed.into(), start), (out, &weights.shape()[..1]), |draws, out| {
                    self.0.sample_quadratic_form(&weights, draws, out)
                })
            }
        }

        draws_from_rng!($name);
    )*};
}

macro_rules! correlations {
    ($($name:ident = $form:ident),*) => {$(
        impl<T: Real> $name<T> {
            /// `dim` must be from 2 to 32,768, and the concentration positive and finite.
            pub fn new(dim: usize, concentration: T) -> Result<Self> {
                let concentration = Parameter::scalar("concentration", concentration);
                LkjBatch::new(dim, Form::$form, concentration, None).map(Self)
            }
        }
    )*};
}

macro_rules! covariances {
    ($($name:ident = $form:ident),*) => {$(
        impl<T: Real> $name<T> {
            /// `scale_prior` has one distribution for all of σ, or one for each σₖ.
            pub fn new(
                dim: usize,
                concentration: T,
                scale_prior: &[HalfCauchy<T>],
            ) -> Result<Self> {
                let scales: Vec<T> = scale_prior.iter().map(HalfCauchy::scale).collect();
                let prior = HalfCauchyBatch::new(Parameter::vector("scale", &scales))?;
                let concentration = Parameter::scalar("concentration", concentration);
                LkjBatch::new(dim, Form::$form, concentration, Some(prior)).map(Self)
            }

            /// The scales of the distributions in `scale_prior`.
            pub fn prior_scales(&self) -> &[T] {
                self.0.scale_prior.as_ref().map_or(&[], |prior| prior.scale.data())
            }
        }
    )*};
}

macro_rules! factors {
    ($($name:ident),*) => {$(
        impl<T: Real> $name<T> {
            /// The map from unconstrained vectors onto the support.
            pub fn bijector(&self) -> Bijector {
                self.0.bijector().expect("a factor has a bijector")
            }

            /// Writes the log-density of the bijector's value at each x, plus the log-Jacobian if
            /// asked, and its gradient by x. Both stay finite where that value would underflow.
            pub fn unconstrained_log_prob_and_grad_into(
                &self,
                x: &[T],
                jacobian: bool,
                mut log_prob: &mut [T],
                mut grad: &mut [T],
            ) -> Result<()> {
                let x = View::batch("x", x, &[self.bijector().size()])?;
                self.0.unconstrained(&x, jacobian, &mut log_prob, &mut grad)
            }
        }
    )*};
}

correlations!(LKJCholesky = Factor, LKJ = Full);
covariances!(LKJCholeskyCov = Factor, LKJCov = Full);
every_form!(LKJCholesky, LKJ, LKJCholeskyCov, LKJCov);
factors!(LKJCholesky, LKJCholeskyCov);

/// Splits symmetric matrices of `dim` rows, with positive diagonals, into σ and R.
pub fn split_covariance<T: Real>(
    dim: usize,
    cov: &[T],
    mut sigma: &mut [T],
    mut corr: &mut [T],
) -> Result<()> {
    crate::Error::check_limit("dim", dim as i128, 1, crate::matrix::MAX_DIM)?;
    lkj::split_covariance(&View::batch("cov", cov, &[dim, dim])?, &mut sigma, &mut corr)
}
