//! The Concrete, or Gumbel-softmax, distribution (Maddison, Mnih and Teh, 2017; Jang, Gu and
//! Poole, 2017), on the simplex or in log space.
//!
//! With log-weights x, Gumbel variates G and a temperature τ, a draw is softmax((x + G) / τ).

mod density;
mod sample;

use super::categorical::CategoricalBatch;
use super::family::{Argument, Family, NO_DERIVATIVE, Out, Quantity, Statistic};
use crate::batch::{Intake, Parameter, Shape, View, broadcast};
use crate::error::{Error, Result};
use crate::math::Real;
use crate::random::Draws;

/// Relaxed categorical distributions with an array of temperatures.
#[derive(Clone, Debug)]
pub struct RelaxedBatch<T: Real> {
    pub temperature: Parameter<T>,
    pub categorical: CategoricalBatch<T>,
    /// Whether values are the logarithms of points of the simplex.
    pub log_space: bool,
    /// What a draw's entry becomes if it underflows. Widening keeps it.
    floor: f64,
    batch: Shape,
}

impl<T: Real> RelaxedBatch<T> {
    pub fn new(
        temperature: impl Intake<T>,
        categorical: CategoricalBatch<T>,
        log_space: bool,
    ) -> Result<Self> {
        let temperature = Parameter::positive(temperature)?;
        let batch = broadcast(categorical.batch_shape(), temperature.name, temperature.shape())?;
        Ok(Self { temperature, categorical, log_space, floor: T::TINY, batch })
    }

    /// A parameter's batch shape, its numbers for each element of that, and room for its gradient.
    fn gradient_target<'a>(
        &self,
        by: Argument,
        out: Out<'a, T>,
    ) -> Result<(&[usize], usize, &'a mut [T])> {
        let (weights, temperature) = (&self.categorical, self.temperature.shape());
        match by {
            Argument::Weights => {
                Ok((weights.batch_shape(), weights.count, out.reserve(weights.parameter.shape())?))
            }
            Argument::Temperature => Ok((temperature, 1, out.reserve(temperature)?)),
            _ => Err(NO_DERIVATIVE),
        }
    }
}

impl<T: Real> Family<T> for RelaxedBatch<T> {
    fn batch_shape(&self) -> &[usize] {
        &self.batch
    }

    fn event_shape(&self) -> &[usize] {
        self.categorical.event_shape()
    }

    fn widen(&self) -> Result<Box<dyn Family<f64>>> {
        let wide = RelaxedBatch::new(
            self.temperature.widen()?,
            self.categorical.widened()?,
            self.log_space,
        )?;
        Ok(Box::new(RelaxedBatch { floor: self.floor, ..wide }))
    }

    fn sample(&self, draws: &Draws, out: Out<T>) -> Result<()> {
        self.draw(draws, out)
    }

    fn log_prob(&self, value: &View<T>, validate: bool, out: Out<T>) -> Result<()> {
        self.log_density(value, validate, out)
    }

    fn entropy(&self, _: Out<T>) -> Result<()> {
        Err(Error::Unsupported("the entropy of a relaxed distribution has no closed form here"))
    }

    fn statistic(&self, _: Statistic, _: Out<T>) -> Result<()> {
        Err(Error::Unsupported(
            "the moments and mode of a relaxed distribution have no closed form",
        ))
    }

    fn kl(&self, _: &dyn Family<T>, _: Out<T>) -> Result<()> {
        Err(Error::Unsupported("the KL divergence of relaxed distributions has no closed form"))
    }

    fn vjp(&self, of: Quantity<T>, by: Argument, cotangent: &View<T>, out: Out<T>) -> Result<()> {
        match (of, by) {
            (Quantity::LogProb(value), _) => self.log_density_vjp(value, by, cotangent, out),
            (Quantity::Draws(value), _) => self.draws_vjp(value, by, cotangent, out),
            _ => Err(NO_DERIVATIVE),
        }
    }
}
