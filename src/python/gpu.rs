//! Sampling on a GPU, without the GIL.

use pyo3::exceptions::{PyMemoryError, PyRuntimeError, PyValueError};
use pyo3::prelude::*;

use super::arguments::Request;
use super::family::PyFamily;
use super::input::{Input, Precision};
use super::output::NewArray;
use super::parameter::require_in_range;
use super::threads::{get_num_threads, interruptible};
use super::{Object, call};
use crate::batch::{Constraint, Output};
use crate::error::{Error, Result};
use crate::gpu::{Destination, Fault, Gpu, Host, Task, adapters};

impl From<Fault> for PyErr {
    fn from(fault: Fault) -> Self {
        match fault {
            Fault::OutOfMemory => PyMemoryError::new_err(fault.to_string()),
            _ => PyRuntimeError::new_err(fault.to_string()),
        }
    }
}

/// The name and backend of each adapter, and whether it is software.
#[pyfunction]
pub fn gpu_adapters(py: Python) -> PyResult<Vec<(&'static str, &'static str, bool)>> {
    let adapters = py.detach(adapters)?.iter();
    Ok(adapters.map(|adapter| (adapter.name(), adapter.backend(), adapter.is_software())).collect())
}

/// Factors or, given `weights`, quadratic forms, on that adapter or else the best hardware.
///
/// Without `read_back` they stay on the device and the result is `None`, for timing the shader.
#[pyfunction]
#[pyo3(signature = (family, adapter, weights, sample_shape, rng, start, out, read_back=true))]
#[allow(clippy::too_many_arguments)]
pub fn gpu_sample<'py>(
    family: &PyFamily,
    adapter: Option<usize>,
    weights: Option<&Object<'py>>,
    sample_shape: &Object<'py>,
    rng: &Object<'py>,
    start: &Object<'py>,
    out: &Object<'py>,
    read_back: bool,
) -> PyResult<Option<Object<'py>>> {
    if family.precision() != Precision::Single {
        return Err(PyValueError::new_err(
            "the GPU computes in float32, but this distribution is float64: \
             build it with dtype=\"float32\", or use device=\"cpu\"",
        ));
    }
    let (py, request) = (rng.py(), Request::new(sample_shape, rng, start)?);
    let mut weights = weights.map(|weights| Input::new("weights", weights)).transpose()?;
    let task = call(|cx| -> PyResult<_> {
        let weights = weights.as_mut().map(|weights| {
            require_in_range::<f32>(cx, weights, Constraint::Finite)?;
            weights.view(cx, 2)
        });
        Ok(Task::new(cx, family.get(cx, py)?, weights.transpose()?.as_ref(), &request.draws()?)?)
    })?;
    let gpu = py.detach(|| -> Result<_> {
        let Some(index) = adapter else { return Gpu::hardware() };
        adapters()?.get(index).ok_or(Error::Gpu(Fault::NoHardware))?.open()
    })?;

    let (mut result, threads) = (NewArray::<f32>::or_given(out), get_num_threads(py));
    let memory = read_back.then(|| result.reserve(&task.shape)).transpose()?;
    interruptible(py, |interrupted| {
        gpu.run(&task, memory.map(Destination::Host), &Host { threads, interrupted })
    })?;
    read_back.then(|| result.into_object()).transpose()
}
