//! The batched interface that every distribution implements.
//!
//! A [`Definition`] declares a family's parameters and builds it. The public types and the Python
//! bindings then reach it only through [`calls`], which checks shapes and finds room for results,
//! so that a family holds nothing but its mathematics.

pub mod calls;
mod categories;
mod definition;
mod factors;

use std::any::Any;
use std::fmt::Debug;

pub use self::categories::{Categories, LabelsOut};
pub use self::definition::{Arguments, Constructor, Definition, Shared};
pub use self::factors::{FactorRows, FixedEntries, MatrixLaw, RowBlock};
use crate::batch::{Broadcast, Context, Cost, Parameter, Rows, View, Violation, clear, count};
use crate::bijector::Bijector;
use crate::error::{Error, Result};
use crate::math::{Float, Slot, lanewise, slots};
use crate::random::Draws;
use crate::support::Support;

/// A batch of distributions. Values broadcast with the batch, as in `torch.distributions`.
///
/// Each `out` has exactly the size of its result. It is either slots, which must all be written, or
/// zeros. Unless a method says otherwise, that result has the `distinct` shape of the batch, and the
/// caller repeats it.
pub trait Family<T: Float>: Any + Debug + Send + Sync {
    fn batch(&self) -> &Broadcast;
    fn event_shape(&self) -> &[usize];
    fn support(&self) -> Support;
    /// Its own parameters, then those of the family that it is built on, if any.
    fn parameters(&self) -> Vec<&Parameter<T>>;

    /// The name of the family that it is built on, if any.
    fn prior_class(&self) -> Option<&'static str> {
        None
    }

    /// Draws for every element of the batch, since repeated distributions draw independently.
    fn sample(&self, cx: &Context, draws: &Draws, out: &mut [Slot<T>]) -> Result<()>;

    /// A number for each element of `values.shape`.
    fn log_prob(&self, cx: &Context, values: &Values<T>, out: &mut [Slot<T>]) -> Result<()>;

    fn prob(&self, cx: &Context, values: &Values<T>, out: &mut [Slot<T>]) -> Result<()> {
        let out = clear(cx, out)?;
        self.log_prob(cx, values, slots(out))?;
        cx.for_each(Rows::new(out, 1), Cost::elementary::<T>(1), |_, Rows { data, .. }, _| {
            lanewise!(data, |data| data.exp());
            Ok(())
        })
    }

    /// The wanted gradients of the summed log-densities, each in the whole shape of its
    /// argument. `by_parameters` is in the order of [`parameters`](Self::parameters).
    fn log_prob_grad(
        &self,
        cx: &Context,
        values: &Values<T>,
        by_value: Option<&mut [T]>,
        by_parameters: &mut [Option<&mut [T]>],
    ) -> Result<()>;

    fn entropy(&self, cx: &Context, out: &mut [T]) -> Result<()>;
    fn statistic(&self, cx: &Context, statistic: Statistic, out: &mut [T]) -> Result<()>;

    /// KL(self ‖ other) for each element of `shape`. The two have one event shape.
    fn kl(&self, cx: &Context, other: &dyn Family<T>, shape: &[usize], out: &mut [T])
    -> Result<()>;

    /// A number for each element of `values.shape`.
    fn curve(&self, _: &Context, _: Curve, _: &Values<T>, _out: &mut [Slot<T>]) -> Result<()> {
        Err(Error::Unsupported("only a scale distribution has a distribution function"))
    }

    fn bijector(&self) -> Result<Bijector> {
        Err(NO_BIJECTOR)
    }

    /// The log-density of the bijector's value at each point, with or without the log-Jacobian, and
    /// its gradient by that point.
    fn unconstrained(
        &self,
        _: &Context,
        _points: &Values<T>,
        _jacobian: bool,
        _log_prob: &mut [T],
        _gradient: &mut [T],
    ) -> Result<()> {
        Err(NO_BIJECTOR)
    }

    /// The gradients of Σ cotangent · draw, with the draws' random numbers held fixed. The
    /// cotangents have the shape of the draws.
    fn rsample_vjp(
        &self,
        _: &Context,
        _draws: &Values<T>,
        _cotangents: &View<T>,
        _by_parameters: &mut [Option<&mut [T]>],
    ) -> Result<()> {
        Err(NO_DERIVATIVE)
    }

    /// One draw from one 52-bit uniform, for a law of one number that is drawn by inversion.
    fn draw_by_inversion(&self, _uniform: &mut dyn FnMut() -> f64) -> Option<T> {
        None
    }

    /// How many of the last axes of a value must be dense for its density.
    fn dense_axes(&self, _validate: bool) -> usize {
        self.event_shape().len()
    }

    fn categories(&self) -> Result<&dyn Categories<T>> {
        Err(Error::Unsupported("this distribution has no categories"))
    }

    fn matrix_law(&self) -> Result<&dyn MatrixLaw<T>> {
        Err(Error::Unsupported("this distribution does not draw matrices"))
    }
}

/// An array of values, beside the batch that scores them.
pub struct Values<'a, T> {
    pub array: &'a View<'a, T>,
    /// The array without its event axes: an element is where one value starts.
    pub events: View<'a, T>,
    /// What the events and the batch broadcast to.
    pub shape: &'a [usize],
    pub checks: Checks,
}

impl<T> Values<'_, T> {
    /// How many elements of the result read each stored value.
    pub fn reads_of_each(&self) -> usize {
        let stored = count(&self.events.layout.stored_shape());
        count(self.shape).checked_div(stored).unwrap_or(0)
    }

    /// The error for the value that element `position` of the result reads.
    pub fn refuse(&self, position: usize, violation: Violation) -> Error {
        self.events.refuse(position, self.shape, violation)
    }
}

impl<T: Float> Values<'_, T> {
    /// Checks `values` now if each is read several times. Returns whether they are still to be
    /// checked, as they are read.
    pub fn verify_if_broadcast(&self, cx: &Context, support: Support, n: usize) -> Result<bool> {
        if self.checks.validate && self.reads_of_each() > 1 {
            return support.verify_vectors(cx, &self.events, n).map(|()| false);
        }
        Ok(self.checks.validate)
    }
}

/// What a density refuses.
#[derive(Clone, Copy)]
pub struct Checks {
    /// Whether to refuse a malformed value.
    pub validate: bool,
    /// The smallest normal number of the narrowest type that a value may have been drawn in.
    pub underflow: f64,
}

impl Checks {
    pub fn new<T: Float>(validate: bool) -> Self {
        Self { validate, underflow: T::TINY }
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

pub const NO_DERIVATIVE: Error = Error::Unsupported("this distribution has no such derivative");
const NO_BIJECTOR: Error = Error::Unsupported("this distribution has no bijector");
pub const OTHER_CLASS: Error =
    Error::Unsupported("the KL divergence has a closed form only between two of one class");

/// The other side of a divergence, if it is an `F`.
pub fn same_family<T: Float, F: Family<T>>(other: &dyn Family<T>) -> Result<&F> {
    (other as &dyn Any).downcast_ref().ok_or(OTHER_CLASS)
}
