//! `_core.Bijector`.

use pyo3::prelude::*;

use super::Object;
use super::input::{Input, Precision, typed};
use super::output::NewArray;
use crate::bijector::Bijector;

/// A bijector, with the precision of the distribution that it came from.
#[pyclass(name = "Bijector", module = "elliptope._core", frozen)]
pub struct PyBijector(pub Bijector, pub Precision);

/// Calls a method that takes one array with events of rank `$rank`.
macro_rules! apply {
    ($self:ident.$method:ident, $name:literal = $object:ident, $rank:expr) => {{
        let mut input = Input::new($name, $object)?;
        let precision = $self.1.max(input.precision());
        typed!(precision, |T| {
            let mut out = NewArray::new($object.py());
            $self.0.$method(&input.view::<T>($rank)?, &mut out)?;
            out.finish(precision)
        })
    }};
}

#[pymethods]
impl PyBijector {
    #[getter]
    fn size(&self) -> usize {
        self.0.size()
    }

    fn forward<'py>(&self, x: &Object<'py>) -> PyResult<Object<'py>> {
        apply!(self.forward, "x" = x, 1)
    }

    fn inverse<'py>(&self, value: &Object<'py>) -> PyResult<Object<'py>> {
        apply!(self.inverse, "value" = value, self.0.event_shape().len())
    }

    fn log_det_jacobian<'py>(&self, x: &Object<'py>) -> PyResult<Object<'py>> {
        apply!(self.log_det_jacobian, "x" = x, 1)
    }

    fn vjp<'py>(&self, x: &Object<'py>, cotangent: &Object<'py>) -> PyResult<Object<'py>> {
        let (py, rank) = (x.py(), self.0.event_shape().len());
        let (mut x, mut cotangent) = (Input::new("x", x)?, Input::new("cotangent", cotangent)?);
        let precision = self.1.max(x.precision()).max(cotangent.precision());
        typed!(precision, |T| {
            let mut out = NewArray::new(py);
            self.0.vjp(&x.view::<T>(1)?, &cotangent.view(rank)?, &mut out)?;
            out.finish(precision)
        })
    }
}
