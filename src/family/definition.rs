//! How a family is made, by Rust's constructors and by the one constructor of the bindings.

use std::sync::Arc;

use super::Family;
use crate::batch::{Context, Declaration, Parameter, Unchecked};
use crate::error::Result;
use crate::math::Float;

/// A family of any class.
pub type Shared<T> = Arc<dyn Family<T>>;

pub type Constructor<T> = fn(&Context, Arguments<T>) -> Result<Shared<T>>;

/// A class of distributions, with one choice of parameters.
///
/// Definitions are statics, so naming the two constructors in one compiles all of a family's
/// kernels in this crate, and none in a crate that uses it.
pub struct Definition {
    pub name: &'static str,
    pub parameters: &'static [Declaration],
    pub single: Constructor<f32>,
    pub double: Constructor<f64>,
}

/// What a constructor is given.
pub struct Arguments<'a, T> {
    pub definition: &'static Definition,
    /// The rows of a matrix, for a family whose parameters do not show them.
    pub dim: usize,
    /// The family that this one is built on, such as a covariance's scale prior.
    pub inner: Option<Shared<T>>,
    /// Whether the parameters are those of an `f32` family, and so are rounded as in that type.
    pub is_widened: bool,
    /// One for each declaration, in order.
    pub parameters: std::vec::IntoIter<Unchecked<'a, T>>,
}

impl<'a, T: Float> Arguments<'a, T> {
    /// The next parameter, if it meets its constraint.
    pub fn checked(&mut self, cx: &Context) -> Result<Parameter<T>> {
        self.unchecked().check(cx)
    }

    /// The next parameter, for a family that checks it itself.
    pub fn unchecked(&mut self) -> Unchecked<'a, T> {
        self.parameters.next().expect("a constructor takes only the parameters that it declares")
    }
}
