//! The parameters that meet beliefs, in float64.

use pyo3::prelude::*;

use super::family::PyFamily;
use super::input::Input;
use super::output::NewArray;
use super::{Object, call};
use crate::beliefs;

#[pyfunction]
pub fn concentrations<'py>(
    dim: usize,
    bound: &Object<'py>,
    mass: &Object<'py>,
) -> PyResult<Object<'py>> {
    let mut out = NewArray::always_array(bound.py());
    let (mut bound, mut mass) = (Input::new("bound", bound)?, Input::new("mass", mass)?);
    call(|cx| {
        beliefs::concentrations(cx, dim, [&bound.view(cx, 0)?, &mass.view(cx, 0)?], &mut out)?;
        out.into_object()
    })
}

#[pyfunction]
pub fn scales_or_rates<'py>(
    standard: &PyFamily,
    upper: &Object<'py>,
    mass: &Object<'py>,
) -> PyResult<Object<'py>> {
    let (py, mut out) = (upper.py(), NewArray::always_array(upper.py()));
    let (mut upper, mut mass) = (Input::new("upper", upper)?, Input::new("mass", mass)?);
    call(|cx| {
        let belief = [&upper.view(cx, 0)?, &mass.view(cx, 0)?];
        beliefs::scales_or_rates(cx, standard.get(cx, py)?, belief, &mut out)?;
        out.into_object()
    })
}
