//! `_core.Bijector`.

use pyo3::prelude::*;

use super::arguments::unknown;
use super::array::{Precision, typed};
use super::input::Input;
use super::output::NewArray;
use super::{Object, call};
use crate::bijector::Bijector;

/// A bijector, with the precision of the distribution that it came from.
#[pyclass(name = "Bijector", module = "elliptope._core", frozen)]
pub struct PyBijector(pub Bijector, pub Precision);

#[pymethods]
impl PyBijector {
    #[getter]
    fn size(&self) -> usize {
        self.0.size()
    }

    /// The method with this name, of those that take one array.
    fn apply<'py>(&self, name: &str, array: &Object<'py>) -> PyResult<Object<'py>> {
        let (mut input, rank) = match name {
            "inverse" => (Input::new("value", array)?, self.0.event_shape().len()),
            _ => (Input::new("x", array)?, 1),
        };
        call(|cx| {
            let precision = self.1.max(input.precision());
            typed!(precision, |T| {
                let (input, mut out) = (input.view(cx, rank)?, NewArray::<T>::new(array.py()));
                match name {
                    "forward" => self.0.forward(cx, &input, &mut out),
                    "inverse" => self.0.inverse(cx, &input, &mut out),
                    "log_det_jacobian" => self.0.log_det_jacobian(cx, &input, &mut out),
                    _ => return Err(unknown("method", name)),
                }?;
                out.finish(cx, precision)
            })
        })
    }

    fn vjp<'py>(&self, x: &Object<'py>, cotangent: &Object<'py>) -> PyResult<Object<'py>> {
        let (py, rank) = (x.py(), self.0.event_shape().len());
        let (mut x, mut cotangent) = (Input::new("x", x)?, Input::new("cotangent", cotangent)?);
        call(|cx| {
            let precision = self.1.max(x.precision()).max(cotangent.precision());
            typed!(precision, |T| {
                let mut out = NewArray::<T>::new(py);
                self.0.vjp(cx, &x.view(cx, 1)?, &cotangent.view(cx, rank)?, &mut out)?;
                out.finish(cx, precision)
            })
        })
    }
}
