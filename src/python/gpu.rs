//! Sampling on a GPU, without the GIL.

use std::sync::Arc;

use pyo3::exceptions::{PyMemoryError, PyRuntimeError, PySystemExit, PyValueError};
use pyo3::prelude::*;

use super::arguments::Request;
use super::array::Precision;
use super::family::PyFamily;
use super::input::Input;
use super::output::NewArray;
use super::parameter::require_in_range;
use super::{Object, call};
use crate::batch::{Constraint, Output};
use crate::error::{Error, Result};
use crate::gpu::{Fault, Gpu, Sink, Stages, Task, adapters, driver, shut_down};
use crate::random::Draws;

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
        py.detach(shut_down);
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
    require_float32(family)?;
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
        let gpu = open(py, adapter)?;
        call(|cx| gpu.run(cx, &task, Sink::Host(result.slots(&task.shape)?)))
    })?;
    result.into_object()
}

/// For `tools/hardware`: the seconds that a call of `sample` spends on commands, in the shader, on
/// the bus and in the copy, when they take turns.
#[pyfunction]
pub fn gpu_time_stages(
    family: &PyFamily,
    adapter: usize,
    draws: usize,
    out: &Object,
) -> PyResult<(f64, f64, f64, f64)> {
    require_float32(family)?;
    let (py, shape) = (out.py(), [draws]);
    let draws = Draws::new(0.into(), 0, &shape)?;
    let task = call(|cx| -> PyResult<_> { Ok(Task::new(cx, family.get(cx, py)?, None, &draws)?) })?;
    let mut result = NewArray::<f32>::or_given(out);
    let Stages { commands, shader, bus, copy } = driver::enter(|| {
        let gpu = open(py, Some(adapter))?;
        call(|cx| gpu.time_stages(cx, &task, result.slots(&task.shape)?))
    })?;
    Ok((commands, shader, bus, copy))
}

fn require_float32(family: &PyFamily) -> PyResult<()> {
    if family.precision() != Precision::Single {
        return Err(PyValueError::new_err(
            "the GPU computes in float32, but this distribution is float64: \
             build it with dtype=\"float32\", or use device=\"cpu\"",
        ));
    }
    Ok(())
}

/// The device of an adapter, or else the best hardware's.
fn open(py: Python, adapter: Option<usize>) -> Result<Arc<Gpu>> {
    py.detach(|| {
        let Some(index) = adapter else { return Gpu::hardware() };
        adapters()?.get(index).ok_or(Error::Gpu(Fault::NoHardware))?.open()
    })
}
