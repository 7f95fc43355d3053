//! The kinds of [`Law`](crate::Law), and the traits that say which methods each has.
//!
//! Programs name the aliases, such as [`LKJ`](crate::LKJ), and rarely need anything here.

use std::marker::PhantomData;

use crate::distributions::{categorical, lkj, relaxed, scale, wishart};
use crate::family::Definition;

/// Its values are made of real numbers, not labels.
pub trait Numeric {
    /// One value: a number, or a vector of them.
    type Value<T>;

    #[doc(hidden)]
    fn value<T: Copy>(numbers: impl AsRef<[T]> + Into<Vec<T>>) -> Self::Value<T>;
}

/// It has a density.
pub trait Density: Numeric {}
/// It has a mean, a mode and a variance, even if they are infinite or NaN.
pub trait Moments: Numeric {}
/// Its entropy has a closed form.
pub trait Entropy {}
/// So has its KL divergence from another of its kind.
pub trait Divergence {}
/// It has a bijector.
pub trait Unconstrainable: Density {}
/// It draws correlation or covariance matrices, or their factors.
pub trait Matrix: Numeric {}
/// It is made from probabilities or logits.
pub trait OverCategories {}

/// Its values are vectors or matrices.
pub trait Array {}

impl<K: Array> Numeric for K {
    type Value<T> = Vec<T>;

    fn value<T: Copy>(numbers: impl AsRef<[T]> + Into<Vec<T>>) -> Vec<T> {
        numbers.into()
    }
}

/// The distribution `L` of one positive number.
pub struct Scale<L>(PhantomData<L>);

/// A distribution of one positive number.
pub trait ScaleKind: Defined {}
/// Its one parameter is a scale or a rate.
pub trait OneParameter: ScaleKind {}

impl ScaleKind for scale::HalfCauchyLaw {}
impl ScaleKind for scale::HalfNormalLaw {}
impl ScaleKind for scale::HalfStudentTLaw {}
impl ScaleKind for scale::ExponentialLaw {}
impl ScaleKind for scale::LogNormalLaw {}
impl OneParameter for scale::HalfCauchyLaw {}
impl OneParameter for scale::HalfNormalLaw {}
impl OneParameter for scale::ExponentialLaw {}

impl<L> Numeric for Scale<L> {
    type Value<T> = T;

    fn value<T: Copy>(numbers: impl AsRef<[T]> + Into<Vec<T>>) -> T {
        numbers.as_ref()[0]
    }
}

impl<L> Density for Scale<L> {}
impl<L> Moments for Scale<L> {}
impl<L> Entropy for Scale<L> {}
impl<L> Divergence for Scale<L> {}
impl<L> Unconstrainable for Scale<L> {}

/// An LKJ distribution, whose `Form` is [`Factor`] or [`Full`], `Of` a [`Correlation`], a
/// [`Covariance`] or a [`Scaled`] correlation.
pub struct Lkj<Form, Of>(PhantomData<(Form, Of)>);
/// A matrix as its lower Cholesky factor.
pub struct Factor;
/// A matrix as it is.
pub struct Full;
/// A matrix with a unit diagonal.
pub struct Correlation;
/// A matrix whose standard deviations are random too.
pub struct Covariance;
/// A matrix whose standard deviations are known. Only its correlations vary, so it has no density.
pub struct Scaled;

/// A [`Correlation`] or a [`Covariance`], which have densities.
pub trait Continuous {}

impl Continuous for Correlation {}
impl Continuous for Covariance {}

impl<Form, Of> Array for Lkj<Form, Of> {}
impl<Form, Of> Moments for Lkj<Form, Of> {}
impl<Form, Of> Matrix for Lkj<Form, Of> {}
impl<Form, Of: Continuous> Density for Lkj<Form, Of> {}
impl<Form, Of: Continuous> Entropy for Lkj<Form, Of> {}
impl<Form, Of> Divergence for Lkj<Form, Of> {}
impl<Of: Continuous> Unconstrainable for Lkj<Factor, Of> {}

/// A distribution of vectors, whose `Tails` are [`Normal`] or [`StudentT`].
pub struct Multivariate<Tails>(PhantomData<Tails>);
/// Tails that fall as exp(−x²/2).
pub struct Normal;
/// Tails that fall as a power.
pub struct StudentT;

impl<Tails> Array for Multivariate<Tails> {}
impl<Tails> Density for Multivariate<Tails> {}
impl<Tails> Moments for Multivariate<Tails> {}
impl<Tails> Entropy for Multivariate<Tails> {}
impl Divergence for Multivariate<Normal> {}

/// What is drawn `Of` a Wishart matrix: the [`Covariance`] itself, its [`Inverse`] or its [`Correlation`].
pub struct Wishart<Of>(PhantomData<Of>);
/// The inverse of a matrix.
pub struct Inverse;

impl<Of> Array for Wishart<Of> {}
impl<Of> Matrix for Wishart<Of> {}
impl Density for Wishart<Covariance> {}
impl Moments for Wishart<Covariance> {}
impl Entropy for Wishart<Covariance> {}
impl Divergence for Wishart<Covariance> {}
impl Density for Wishart<Inverse> {}
impl Moments for Wishart<Inverse> {}
impl Entropy for Wishart<Inverse> {}
impl Divergence for Wishart<Inverse> {}

/// An LKJ distribution, given some entries of the matrix.
pub struct Conditional;

impl Array for Conditional {}
impl Matrix for Conditional {}
impl Density for Conditional {}

/// Correlation matrices with given eigenvalues.
pub struct Spectral;

impl Array for Spectral {}
impl Matrix for Spectral {}

/// A choice among categories, as a [`Label`] or as a [`OneHot`] vector.
pub struct Choice<Form>(PhantomData<Form>);
/// A number from 0 to K − 1.
pub struct Label;
/// A vector with a single 1.
pub struct OneHot;

impl<Form> OverCategories for Choice<Form> {}
impl<Form> Entropy for Choice<Form> {}
impl<Form> Divergence for Choice<Form> {}
impl Array for Choice<OneHot> {}
impl Density for Choice<OneHot> {}
impl Moments for Choice<OneHot> {}

/// A relaxed choice, on the [`Simplex`] or in [`LogSpace`].
pub struct Relaxed<Space>(PhantomData<Space>);
/// Non-negative vectors that sum to 1.
pub struct Simplex;
/// Their logarithms.
pub struct LogSpace;

impl<Space> Array for Relaxed<Space> {}
impl<Space> Density for Relaxed<Space> {}
impl<Space> OverCategories for Relaxed<Space> {}
impl Entropy for Relaxed<LogSpace> {}

/// It shares its constructors with other kinds, and names what they are to build.
pub trait Defined {
    #[doc(hidden)]
    const DEFINITION: &Definition;
    #[doc(hidden)]
    const FROM_LOGITS: &Definition = Self::DEFINITION;
}

macro_rules! defined {
    ($($kind:ty => $definition:path $(, $from_logits:path)?;)*) => {$(
        impl Defined for $kind {
            const DEFINITION: &Definition = &$definition;
            $(const FROM_LOGITS: &Definition = &$from_logits;)?
        }
    )*};
}

defined! {
    scale::HalfCauchyLaw => scale::HALF_CAUCHY;
    scale::HalfNormalLaw => scale::HALF_NORMAL;
    scale::HalfStudentTLaw => scale::HALF_STUDENT_T;
    scale::ExponentialLaw => scale::EXPONENTIAL;
    scale::LogNormalLaw => scale::LOG_NORMAL;
    Lkj<Factor, Correlation> => lkj::CORRELATION_FACTOR;
    Lkj<Full, Correlation> => lkj::CORRELATION;
    Lkj<Factor, Covariance> => lkj::COVARIANCE_FACTOR;
    Lkj<Full, Covariance> => lkj::COVARIANCE;
    Wishart<Covariance> => wishart::DIRECT;
    Wishart<Inverse> => wishart::INVERSE;
    Wishart<Correlation> => wishart::CORRELATION;
    Choice<Label> => categorical::LABELS_FROM_PROBS, categorical::LABELS_FROM_LOGITS;
    Choice<OneHot> => categorical::ONE_HOT_FROM_PROBS, categorical::ONE_HOT_FROM_LOGITS;
    Relaxed<Simplex> => relaxed::SIMPLEX_FROM_PROBS, relaxed::SIMPLEX_FROM_LOGITS;
    Relaxed<LogSpace> => relaxed::LOG_SPACE_FROM_PROBS, relaxed::LOG_SPACE_FROM_LOGITS;
}
