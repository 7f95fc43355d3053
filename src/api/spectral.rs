//! Correlation matrices with given eigenvalues.

use super::{Law, Real, kind};
use crate::distributions::spectral::SPECTRAL_CORRELATION;
use crate::error::Result;

/// Random correlation matrices with given eigenvalues, by the method of Davies and Higham (2000),
/// with the variables in random order. It has draws, factors and quadratic forms, but no density.
pub type SpectralCorrelation<T> = Law<T, kind::Spectral>;

impl<T: Real> SpectralCorrelation<T> {
    /// Takes d ≥ 2 positive numbers in any order. Draws have them scaled to sum to d.
    pub fn new(eigenvalues: &[T]) -> Result<Self> {
        let dim = eigenvalues.len();
        Self::build(&SPECTRAL_CORRELATION, dim, None, &[(eigenvalues, &[dim])])
    }

    /// The eigenvalues as they were given, before they are scaled.
    pub fn eigenvalues(&self) -> &[T] {
        self.parameter(0)
    }
}
