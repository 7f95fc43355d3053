//! Sampling on a GPU, without the GIL.

use pyo3::exceptions::{PyMemoryError, PyRuntimeError, PySystemExit, PyValueError};
use pyo3::prelude::*;

use super::arguments::Request;
use super::family::PyFamily;
use super::input::{Input, Precision};
use super::output::NewArray;
use super::parameter::require_in_range;
use super::{Object, call};
use crate::batch::{Constraint, Output};
use crate::error::Error;
use crate::gpu::{Fault, Gpu, Sink, Task, adapters, driver};

impl From<Fault> for PyErr {
    fn from(fault: Fault) -> Self {
        match fault {
            Fault::OutOfMemory => PyMemoryError::new_err(fault.to_string()),
            // This ends a daemon thread silently. One that prints at exit can abort the process.
            Fault::Exiting => PySystemExit::new_err(fault.to_string()),
            _ => PyRuntimeError::new_err(fault.to_string()),
        }
    }
}

/// Has the interpreter clear the driver of threads and work before it exits.
///
/// This is done at import, since a daemon thread's first use of a GPU may come as late as the exit.
pub fn init(py: Python) -> PyResult<()> {
    #[pyfunction]
    fn shut_down_gpu(py: Python) {
        py.detach(driver::shut_down);
    }
    py.import("atexit")?.call_method1("register", (wrap_pyfunction!(shut_down_gpu, py)?,))?;
    Ok(())
}

/// The name and backend of each adapter, and whether it is software.
#[pyfunction]
pub fn gpu_adapters(py: Python) -> PyResult<Vec<(&'static str, &'static str, bool)>> {
    let adapters = py.detach(adapters)?.iter();
    Ok(adapters.map(|adapter| (adapter.name(), adapter.backend(), adapter.is_software())).collect())
}

/// Factors or, given `weights`, quadratic forms, on that adapter or else the best hardware.
#[pyfunction]
pub fn gpu_sample<'py>(
    family: &PyFamily,
    adapter: Option<usize>,
    weights: Option<&Object<'py>>,
    sample_shape: &Object<'py>,
    rng: &Object<'py>,
    start: &Object<'py>,
    out: &Object<'py>,
) -> PyResult<Object<'py>> {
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
    let mut result = NewArray::<f32>::or_given(out);
    // This call may be the last to hold a lost device, so it is in the driver until it drops that.
    driver::enter(|| {
        let gpu = py.detach(|| {
            let Some(index) = adapter else { return Gpu::hardware() };
            adapters()?.get(index).ok_or(Error::Gpu(Fault::NoHardware))?.open()
        })?;
        call(|cx| gpu.run(cx, &task, Sink::Host(result.slots(&task.shape)?)))
    })?;
    result.into_object()
}
