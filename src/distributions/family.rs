//! The batched interface that the public types and the Python bindings are both thin over.

use std::any::Any;

use crate::batch::{Output, Rows, Shape, View, broadcast, fill, join};
use crate::error::{Error, Result, Tuple};
use crate::math::{Real, lanewise};
use crate::random::Draws;

/// Where a method writes its result.
pub type Out<'a, T> = &'a mut dyn Output<T>;

/// A batch of distributions. Values broadcast with the batch, as in `torch.distributions`.
pub trait Family<T: Real>: Any + Send + Sync {
    fn batch_shape(&self) -> &[usize];
    fn event_shape(&self) -> &[usize];
    /// The same distributions, for values that must not be rounded to `T`.
    fn widen(&self) -> Result<Box<dyn Family<f64>>>;

    fn sample(&self, draws: &Draws, out: Out<T>) -> Result<()>;
    fn log_prob(&self, value: &View<T>, validate: bool, out: Out<T>) -> Result<()>;
    fn entropy(&self, out: Out<T>) -> Result<()>;
    fn statistic(&self, statistic: Statistic, out: Out<T>) -> Result<()>;
    /// KL(self ‖ other).
    fn kl(&self, other: &dyn Family<T>, out: Out<T>) -> Result<()>;

    /// The gradient of Σ cotangent · quantity, in the shape of the argument `by`.
    fn vjp(&self, of: Quantity<T>, by: Argument, cotangent: &View<T>, out: Out<T>) -> Result<()>;

    fn prob(&self, value: &View<T>, validate: bool, out: Out<T>) -> Result<()> {
        self.log_prob(value, validate, out)?;
        fill(Rows::new(out.reserved(), 1), 0.6, |_, Rows { data, .. }, _| {
            lanewise!(data, |data| data.exp());
            Ok(())
        })
    }

    /// How many of the last axes of a value must be dense for its density.
    fn dense_axes(&self, _validate: bool) -> usize {
        self.event_shape().len()
    }

    /// Sample shape, then batch shape.
    fn draws_shape(&self, draws: &Draws) -> Shape {
        join(draws.shape, self.batch_shape())
    }

    /// The events of `value`, and the shape that they broadcast to with the batch.
    fn events<'a>(&self, value: &View<'a, T>) -> Result<(View<'a, T>, Shape)> {
        let events = value.events(self.event_shape())?;
        let shape = broadcast(self.batch_shape(), value.name, events.shape())?;
        Ok((events, shape))
    }
}

/// A summary of a distribution that has the shape of a draw.
#[derive(Clone, Copy, PartialEq)]
pub enum Statistic {
    Mean,
    Mode,
    Variance,
    Stddev,
}

/// The distribution function, its complement, and their inverses.
#[derive(Clone, Copy, PartialEq)]
pub enum Curve {
    Cdf,
    Sf,
    Icdf,
    Isf,
}

/// Something to differentiate.
#[derive(Clone, Copy)]
pub enum Quantity<'a, T> {
    LogProb(&'a View<'a, T>),
    Entropy,
    /// KL(self ‖ other).
    KlTo(&'a dyn Family<T>),
    /// KL(other ‖ self).
    KlFrom(&'a dyn Family<T>),
    Curve(Curve, &'a View<'a, T>),
    /// These draws, with their random numbers held fixed.
    Draws(&'a View<'a, T>),
    Statistic(Statistic),
    NormalizedLogits,
}

/// Something to differentiate by.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Argument {
    /// The value that is scored.
    Value,
    /// η, of an LKJ distribution.
    Concentration,
    /// The scale of a half-Cauchy distribution, alone or as the prior of a covariance's σ.
    Scale,
    /// The probabilities or the logits, whichever a distribution was made from.
    Weights,
    /// The temperature of a relaxed distribution.
    Temperature,
}

pub const NO_DERIVATIVE: Error = Error::Unsupported("this distribution has no such derivative");
pub const OTHER_CLASS: Error =
    Error::Unsupported("the KL divergence has a closed form only between two of one class");

/// `other`, if it is an `F`.
pub fn downcast<T: Real, F: Family<T>>(other: &dyn Family<T>) -> Result<&F> {
    (other as &dyn Any).downcast_ref().ok_or(OTHER_CLASS)
}

/// The batch shape of a KL divergence between `p` and `q`.
pub fn pair_shape<T: Real>(p: &dyn Family<T>, q: &dyn Family<T>) -> Result<Shape> {
    if p.event_shape() != q.event_shape() {
        let expected = format!("p's has shape {}", Tuple(p.event_shape()));
        return Err(Error::Shape { name: "q's event", shape: q.event_shape().to_vec(), expected });
    }
    broadcast(p.batch_shape(), "q", q.batch_shape())
}

/// Refuses a cotangent that does not broadcast to the shape of its quantity.
pub fn check_cotangent<T>(cotangent: &View<T>, shape: &[usize]) -> Result<()> {
    if broadcast(shape, cotangent.name, cotangent.shape())?[..] == *shape {
        return Ok(());
    }
    Err(cotangent.wrong_shape(format!("it must broadcast to {}", Tuple(shape))))
}
