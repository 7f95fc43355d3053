//! The distributions of one positive number.

use super::kind::{OneParameter, Scale, ScaleKind};
use super::{Law, Real, call};
use crate::batch::View;
use crate::beliefs;
use crate::distributions::scale::{
    ExponentialLaw, HalfCauchyLaw, HalfNormalLaw, HalfStudentTLaw, LogNormalLaw,
};
use crate::error::Result;
use crate::family::calls::Score;
use crate::family::{Curve, Shared};

/// The half-Cauchy distribution: the size of a Cauchy variate centred on 0.
///
/// With scale s, its density is 2 / (π s (1 + (x/s)²)) on x ≥ 0.
///
/// ```
/// let prior = elliptope::HalfCauchy::new(2.5)?;
/// let (mut draws, mut probabilities) = ([0.0; 1000], [0.0; 1000]);
/// prior.sample_into(7, 0, &mut draws)?;
/// prior.cdf_into(&draws, &mut probabilities)?;
/// assert!(probabilities.iter().all(|p| (0.0..1.0).contains(p)));
/// # Ok::<(), elliptope::Error>(())
/// ```
pub type HalfCauchy<T> = Law<T, Scale<HalfCauchyLaw>>;

impl<T: Real> HalfCauchy<T> {
    /// The scale, which is also the median.
    pub fn scale(&self) -> T {
        self.parameter(0)[0]
    }
}

/// The half-normal distribution: the size of a normal variate centred on 0.
///
/// With scale s, its density is √(2/π) exp(−(x/s)²/2) / s on x ≥ 0.
///
/// ```
/// use elliptope::{HalfNormal, LKJCov};
///
/// let prior = LKJCov::new(2, 1.0, &[HalfNormal::new(3.0)?])?;
/// assert_eq!(prior.mean(), [9.0, 0.0, 0.0, 9.0]);
/// # Ok::<(), elliptope::Error>(())
/// ```
pub type HalfNormal<T> = Law<T, Scale<HalfNormalLaw>>;

impl<T: Real> HalfNormal<T> {
    /// The scale, which is the standard deviation of the normal variate.
    pub fn scale(&self) -> T {
        self.parameter(0)[0]
    }
}

/// The half-Student-t distribution: the size of a Student-t variate centred on 0.
///
/// With ν degrees of freedom and scale s, its density is proportional to
/// (1 + (x/s)²/ν)^(−(ν + 1)/2) on x ≥ 0. Its moments of order ν and above are infinite.
///
/// ```
/// let prior = elliptope::HalfStudentT::new(1.5_f64, 2.5)?;
/// assert!(prior.mean().is_finite() && prior.variance().is_infinite());
/// # Ok::<(), elliptope::Error>(())
/// ```
pub type HalfStudentT<T> = Law<T, Scale<HalfStudentTLaw>>;

impl<T: Real> HalfStudentT<T> {
    /// Both parameters must be positive and finite.
    pub fn new(df: T, scale: T) -> Result<Self> {
        Self::of_numbers([df, scale])
    }

    /// The distribution with `df` degrees of freedom and P(X < `upper`) = `mass`.
    pub fn from_quantile(upper: T, mass: T, df: T) -> Result<Self> {
        Self::with_quantile(upper, mass, [df, T::ONE])
    }

    /// ν, the degrees of freedom.
    pub fn df(&self) -> T {
        self.parameter(0)[0]
    }

    /// The scale.
    pub fn scale(&self) -> T {
        self.parameter(1)[0]
    }
}

/// The exponential distribution. With rate λ, its density is λ exp(−λx) on x ≥ 0.
///
/// ```
/// let prior = elliptope::Exponential::new(4.0)?;
/// assert_eq!(prior.mean(), 0.25);
/// # Ok::<(), elliptope::Error>(())
/// ```
pub type Exponential<T> = Law<T, Scale<ExponentialLaw>>;

impl<T: Real> Exponential<T> {
    /// λ, which is one over the mean.
    pub fn rate(&self) -> T {
        self.parameter(0)[0]
    }
}

/// The log-normal distribution: that of x when ln x is normal, with mean μ and standard deviation s.
///
/// ```
/// let prior = elliptope::LogNormal::new(0.0, 0.5)?;
/// assert_eq!(prior.mode(), (-0.25_f64).exp());
/// # Ok::<(), elliptope::Error>(())
/// ```
pub type LogNormal<T> = Law<T, Scale<LogNormalLaw>>;

impl<T: Real> LogNormal<T> {
    /// Both parameters must be finite, and the scale positive.
    pub fn new(loc: T, scale: T) -> Result<Self> {
        Self::of_numbers([loc, scale])
    }

    /// μ, the mean of ln x.
    pub fn loc(&self) -> T {
        self.parameter(0)[0]
    }

    /// s, the standard deviation of ln x.
    pub fn scale(&self) -> T {
        self.parameter(1)[0]
    }
}

impl<T: Real, L: OneParameter> Law<T, Scale<L>> {
    /// From the scale, or the rate of an [`Exponential`], which must be positive and finite.
    pub fn new(scale_or_rate: T) -> Result<Self> {
        Self::of_numbers([scale_or_rate])
    }

    /// The distribution with P(X < `upper`) = `mass`.
    pub fn from_quantile(upper: T, mass: T) -> Result<Self> {
        Self::with_quantile(upper, mass, [T::ONE])
    }
}

impl<T: Real, L: ScaleKind> Law<T, Scale<L>> {
    /// From its parameters, in the order that it declares them.
    fn of_numbers<const N: usize>(numbers: [T; N]) -> Result<Self> {
        let given = numbers.each_ref().map(|number| (std::slice::from_ref(number), &[][..]));
        Self::build(L::DEFINITION, 0, None, &given)
    }

    /// From a belief. `standard` has the other parameters, and then a scale or a rate of 1.
    fn with_quantile<const N: usize>(upper: T, mass: T, mut standard: [T; N]) -> Result<Self> {
        let family = Law::<f64, Scale<L>>::of_numbers(standard.map(T::wide))?.family;
        let (upper, mass, mut last) = ([upper.wide()], [mass.wide()], Vec::new());
        let belief = [&View::dense("upper", &upper, &[]), &View::dense("mass", &mass, &[])];
        call(|cx| beliefs::scales_or_rates(cx, &*family, belief, &mut last))?;
        standard[N - 1] = T::of(last[0]);
        Self::of_numbers(standard)
    }

    /// Several distributions as one batch.
    pub(super) fn stack(laws: &[Self]) -> Result<Shared<T>> {
        let column = |place| laws.iter().map(|law| law.parameter(place)[0]).collect();
        let columns: Vec<Vec<T>> = (0..L::DEFINITION.parameters.len()).map(column).collect();
        let shape = [laws.len()];
        let given: Vec<_> = columns.iter().map(|column| (&column[..], &shape[..])).collect();
        Ok(Self::build(L::DEFINITION, 0, None, &given)?.family)
    }

    /// Writes P(X ≤ x) for each x.
    pub fn cdf_into(&self, values: &[T], out: &mut [T]) -> Result<()> {
        self.score(Score::Curve(Curve::Cdf), false, values, out)
    }

    /// Writes P(X > x) for each x.
    pub fn sf_into(&self, values: &[T], out: &mut [T]) -> Result<()> {
        self.score(Score::Curve(Curve::Sf), false, values, out)
    }

    /// Writes the x with P(X ≤ x) = p for each p, or NaN outside 0 to 1.
    pub fn icdf_into(&self, values: &[T], out: &mut [T]) -> Result<()> {
        self.score(Score::Curve(Curve::Icdf), false, values, out)
    }

    /// Writes the x with P(X > x) = p for each p, or NaN outside 0 to 1.
    pub fn isf_into(&self, values: &[T], out: &mut [T]) -> Result<()> {
        self.score(Score::Curve(Curve::Isf), false, values, out)
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;
    use crate::distributions::scale::{ScaleFamily, definitions};
    use crate::family::same_family;
    use crate::random::Owner;

    #[test]
    fn no_two_laws_share_an_owner() {
        let mut taken = BTreeSet::new();
        for definition in definitions() {
            let ones = vec![(&[1.0][..], &[][..]); definition.parameters.len()];
            let law = Law::<f64, ()>::build(definition, 0, None, &ones).unwrap();
            let family: &ScaleFamily<f64> = same_family(&*law.family).unwrap();
            let owners = family.kernels.owners();
            if family.name == "HalfCauchy" {
                assert_eq!(owners, [Owner::SHARED; 2]);
                continue;
            }
            for owner in owners {
                assert!(owner >= Owner(64) && taken.insert(owner), "{}: {owner:?}", family.name);
            }
        }
    }
}
