//! Correlation matrices with given eigenvalues.

mod reflections;
mod sample;

use std::sync::Arc;

use self::sample::SpectralRows;
use super::matrices::{sample_factors, sample_matrices};
use crate::batch::{Broadcast, Constraint, Context, Cost, Declaration, Parameter};
use crate::error::{Error, Result};
use crate::family::{
    Arguments, Definition, FactorRows, Family, MatrixLaw, Shared, Statistic, Values,
};
use crate::linalg::MAX_DIM;
use crate::math::{Float, Slot};
use crate::random::Draws;
use crate::support::Support;

pub static SPECTRAL_CORRELATION: Definition = Definition {
    name: "SpectralCorrelation",
    parameters: &[Declaration {
        name: "eigenvalues",
        event_rank: 1,
        constraint: Constraint::Positive,
    }],
    single: Spectral::build,
    double: Spectral::build,
};

const ONLY_DRAWS: Error = Error::Unsupported(
    "SpectralCorrelation has no density, entropy or KL divergence, and no closed form here for \
     its moments: average over its draws",
);

/// Such distributions, with an array of spectra.
#[derive(Debug)]
struct Spectral<T: Float> {
    eigenvalues: Parameter<T>,
    batch: Broadcast,
    event: [usize; 2],
}

impl<T: Float> Spectral<T> {
    fn build(cx: &Context, mut arguments: Arguments<T>) -> Result<Shared<T>> {
        let eigenvalues = arguments.checked(cx)?;
        let Some(&dim @ 2..) = eigenvalues.shape().last() else {
            return Err(eigenvalues.view().wrong_shape("a correlation needs two variables".into()));
        };
        Error::check_limit("dim", dim as i128, 2, MAX_DIM)?;
        Ok(Arc::new(Self { batch: eigenvalues.batch(), eigenvalues, event: [dim, dim] }))
    }
}

impl<T: Float> Family<T> for Spectral<T> {
    fn batch(&self) -> &Broadcast {
        &self.batch
    }

    fn event_shape(&self) -> &[usize] {
        &self.event
    }

    fn support(&self) -> Support {
        Support::CorrMatrix
    }

    fn parameters(&self) -> Vec<&Parameter<T>> {
        vec![&self.eigenvalues]
    }

    fn sample(&self, cx: &Context, draws: &Draws, out: &mut [Slot<T>]) -> Result<()> {
        sample_matrices(cx, self, draws, out)
    }

    fn log_prob(&self, _: &Context, _: &Values<T>, _: &mut [Slot<T>]) -> Result<()> {
        Err(ONLY_DRAWS)
    }

    fn log_prob_grad(
        &self,
        _: &Context,
        _: &Values<T>,
        _: Option<&mut [T]>,
        _: &mut [Option<&mut [T]>],
    ) -> Result<()> {
        Err(ONLY_DRAWS)
    }

    fn entropy(&self, _: &Context, _: &mut [T]) -> Result<()> {
        Err(ONLY_DRAWS)
    }

    fn statistic(&self, _: &Context, _: Statistic, _: &mut [T]) -> Result<()> {
        Err(ONLY_DRAWS)
    }

    fn kl(&self, _: &Context, _: &dyn Family<T>, _: &[usize], _: &mut [T]) -> Result<()> {
        Err(ONLY_DRAWS)
    }

    fn matrix_law(&self) -> Result<&dyn MatrixLaw<T>> {
        Ok(self)
    }
}

impl<T: Float> MatrixLaw<T> for Spectral<T> {
    fn row_cost(&self) -> Cost {
        Cost::scalar(100 + 4 * self.dim()) + Cost::multiply_adds::<f64>(self.dim().pow(2))
    }

    fn sample_factors(&self, cx: &Context, draws: &Draws, out: &mut [Slot<T>]) -> Result<()> {
        sample_factors(cx, self, draws, out)
    }

    fn factor_rows<'a>(
        &'a self,
        draws: &'a Draws,
        first: usize,
    ) -> Result<Box<dyn FactorRows<T> + 'a>> {
        Ok(Box::new(SpectralRows::new(self, draws, first)?))
    }
}
