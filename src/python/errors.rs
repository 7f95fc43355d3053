//! The core's errors as exceptions.

use pyo3::exceptions::{PyMemoryError, PyNotImplementedError, PyValueError};
use pyo3::prelude::*;

use crate::{Error, Flaw};

impl From<Error> for PyErr {
    fn from(error: Error) -> Self {
        match error {
            Error::OutOfMemory { .. } => PyMemoryError::new_err(error.to_string()),
            Error::Unsupported(_) => PyNotImplementedError::new_err(error.to_string()),
            #[cfg(feature = "gpu")]
            Error::PriorNotOnGpu(_) => PyNotImplementedError::new_err(error.to_string()),
            #[cfg(feature = "gpu")]
            Error::Gpu(fault) => fault.into(),
            Error::Interrupted => Python::attach(PyErr::fetch),
            _ => Python::attach(|py| value_error(py, error).unwrap_or_else(|failure| failure)),
        }
    }
}

/// A `ValueError` with the error's fields as attributes. If its message speaks of variables, it also
/// has a `template`, in which the Python layer replaces each `{number}` by that variable's label.
fn value_error(py: Python, error: Error) -> PyResult<PyErr> {
    let (message, template) = (error.to_string(), error.describe(&|it| format!("{{{it}}}")));
    let exception = PyValueError::new_err(message.clone());
    let details = exception.value(py);
    if template != message {
        details.setattr("template", template)?;
    }
    match error {
        Error::Known(Flaw::NotChordal { cycle, missing }) => {
            details.setattr("cycle", cycle)?;
            details.setattr("missing", missing)?;
        }
        Error::Known(Flaw::NotDefinite { variables }) => details.setattr("variables", variables)?,
        Error::Conflict(conflict) => details.setattr("variables", conflict.variables)?,
        _ => {}
    }
    Ok(exception)
}
