//! What the laws of one positive number share. Each type is defined beside its mathematics.

use super::kind::{Quantiles, Scale, ScaleKind};
use super::{Law, Real};
use crate::error::Result;
use crate::family::calls::Score;
use crate::family::{Curve, Shared};

impl<T: Real, L: ScaleKind> Law<T, Scale<L>> {
    /// From its parameters, in the order that it declares them.
    pub(crate) fn of_numbers<const N: usize>(numbers: [T; N]) -> Result<Self> {
        let given = numbers.each_ref().map(|number| (std::slice::from_ref(number), &[][..]));
        Self::build(L::definition(), 0, None, &given)
    }

    /// Several distributions as one batch.
    pub(super) fn stack(laws: &[Self]) -> Result<Shared<T>> {
        let column = |place| laws.iter().map(|law| law.parameter(place)[0]).collect();
        let columns: Vec<Vec<T>> = (0..L::definition().parameters.len()).map(column).collect();
        let shape = [laws.len()];
        let given: Vec<_> = columns.iter().map(|column| (&column[..], &shape[..])).collect();
        Ok(Self::build(L::definition(), 0, None, &given)?.family)
    }
}

impl<T: Real, L: Quantiles> Law<T, Scale<L>> {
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
