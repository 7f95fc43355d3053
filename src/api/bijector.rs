//! Bijectors and supports, on slices.

use super::{Real, call, values};
use crate::batch::{View, count};
use crate::bijector::Bijector;
use crate::error::Result;
use crate::support::Support;

impl Bijector {
    /// Writes the value of each x.
    pub fn forward_into<T: Real>(&self, x: &[T], mut out: &mut [T]) -> Result<()> {
        call(|cx| (T::entry_points().forward)(self, cx, &self.points(x)?, &mut out))
    }

    /// Writes the x of each value, which must be in the support.
    pub fn inverse_into<T: Real>(&self, numbers: &[T], mut out: &mut [T]) -> Result<()> {
        let values = values(numbers, self.event_shape())?;
        call(|cx| (T::entry_points().inverse)(self, cx, &values, &mut out))
    }

    /// Writes ln |det ∂value/∂x| at each x, over the free entries of the value.
    pub fn log_det_jacobian_into<T: Real>(&self, x: &[T], mut out: &mut [T]) -> Result<()> {
        call(|cx| (T::entry_points().log_det_jacobian)(self, cx, &self.points(x)?, &mut out))
    }

    /// Writes the gradient by each x of Σ cotangent · value.
    pub fn vjp_into<T: Real>(&self, x: &[T], cotangent: &[T], mut out: &mut [T]) -> Result<()> {
        let cotangent = View::batch("cotangent", cotangent, self.event_shape())?;
        call(|cx| (T::entry_points().vjp)(self, cx, &self.points(x)?, &cotangent, &mut out))
    }

    fn points<'a, T>(&self, x: &'a [T]) -> Result<View<'a, T>> {
        View::batch("x", x, &[self.size()])
    }
}

impl Support {
    /// Whether one number, vector or row-major square matrix is in the set.
    pub fn contains<T: Real>(self, value: &[T]) -> bool {
        let n = if self.rank() == 2 { value.len().isqrt() } else { value.len() };
        let (shape, mut inside) = (&[n, n][..self.rank()], [false]);
        if count(shape) != value.len() {
            return false;
        }
        let value = View::dense("value", value, shape);
        call(|cx| (T::entry_points().check)(self, cx, &value, &mut &mut inside[..])).is_ok()
            && inside[0]
    }
}
