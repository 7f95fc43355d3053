//! `_core.Bijector`.

use pyo3::prelude::*;

use super::array::{Precision, typed};
use super::input::Input;
use super::output::NewArray;
use super::{Object, call};
use crate::bijector::Bijector;

/// A bijector, with the precision of the distribution that it came from.
#[pyclass(name = "Bijector", module = "elliptope._core", frozen)]
pub struct PyBijector(pub Bijector, pub Precision);

/// A method that takes one array.
#[derive(Clone, Copy)]
enum Map {
    Forward,
    Inverse,
    LogDetJacobian,
}

#[pymethods]
impl PyBijector {
    #[getter]
    fn size(&self) -> usize {
        self.0.size()
    }

    fn forward<'py>(&self, x: &Object<'py>) -> PyResult<Object<'py>> {
        self.apply(Map::Forward, "x", x)
    }

    fn inverse<'py>(&self, value: &Object<'py>) -> PyResult<Object<'py>> {
        self.apply(Map::Inverse, "value", value)
    }

    fn log_det_jacobian<'py>(&self, x: &Object<'py>) -> PyResult<Object<'py>> {
        self.apply(Map::LogDetJacobian, "x", x)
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

impl PyBijector {
    fn apply<'py>(
        &self,
        map: Map,
        name: &'static str,
        object: &Object<'py>,
    ) -> PyResult<Object<'py>> {
        let (bijector, mut input) = (&self.0, Input::new(name, object)?);
        call(|cx| {
            let precision = self.1.max(input.precision());
            typed!(precision, |T| {
                let mut out = NewArray::<T>::new(object.py());
                match map {
                    Map::Forward => bijector.forward(cx, &input.view(cx, 1)?, &mut out),
                    Map::Inverse => bijector.inverse(
                        cx,
                        &input.view(cx, bijector.event_shape().len())?,
                        &mut out,
                    ),
                    Map::LogDetJacobian => {
                        bijector.log_det_jacobian(cx, &input.view(cx, 1)?, &mut out)
                    }
                }?;
                out.finish(cx, precision)
            })
        })
    }
}
