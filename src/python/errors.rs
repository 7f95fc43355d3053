//! The core's errors as exceptions.

use pyo3::exceptions::{PyMemoryError, PyNotImplementedError, PyValueError};
use pyo3::prelude::*;

use crate::error::Obstacle;
use crate::{Defect, Error, Flaw};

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
    let advice = advice(&error).unwrap_or_default();
    let message = error.to_string() + &advice;
    let template = error.describe(&|it| format!("{{{it}}}")) + &advice;
    let exception = PyValueError::new_err(message.clone());
    let details = exception.value(py);
    if template != message {
        details.setattr("template", template)?;
    }
    match error {
        Error::Known(flaw) => {
            details.setattr("variables", flaw.variables())?;
            details.setattr("has_advice", !matches!(flaw, Flaw::NotDefinite { .. }))?;
        }
        Error::Fit(Obstacle::EmptyGroup { group, .. }) => details.setattr("group", group)?,
        Error::Conflict(conflict) => details.setattr("variables", conflict.variables)?,
        Error::Entry { entry, defect: Defect::Perfect, .. } => {
            details.setattr("variables", entry)?
        }
        _ => {}
    }
    Ok(exception)
}

/// The way out of an error, where that is a line of Python.
fn advice(error: &Error) -> Option<String> {
    Some(match *error {
        Error::Entry { name, defect, .. } => match defect {
            Defect::UnknownCorrelation => {
                format!(". To fill in unknown entries, pass el.nearest_correlation({name})")
            }
            Defect::Percentages => format!(": pass {name} / 100"),
            Defect::Covariance if name == "matrix" => {
                ". If it is a covariance matrix, use el.nearest_covariance".into()
            }
            Defect::Covariance => {
                format!(". If it is a covariance matrix, pass el.split_covariance({name})[1]")
            }
            Defect::Triangular(_) => {
                format!(". If this is a Cholesky factor, pass {name} @ {name}.T")
            }
            Defect::Asymmetric(_) => {
                format!(": correct one, make one triangle NaN, or pass ({name} + {name}.T) / 2")
            }
            _ => return None,
        },
        Error::NotPositiveDefinite { name, floor, .. } => {
            let option = floor
                .map(|it| format!(", min_eigenvalue=1e-{:02.0}", -it.log10()))
                .unwrap_or_default();
            match name {
                "center" | "latent" | "spearman" => {
                    format!(". Pass el.nearest_correlation({name}{option})")
                }
                _ => format!(". Pass el.nearest_covariance({name}{option})"),
            }
        }
        _ => return None,
    })
}
