//! Arguments that are not arrays.

use pyo3::call::PyCallArgs;
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use pyo3::types::{PyInt, PyTuple};

use super::Object;
use crate::batch::Shape;
use crate::distributions::family::{Argument, Curve};
use crate::random::{Draws, Seed};
use crate::support::Support;

/// Calls a function of `elliptope._inputs`.
pub fn coerce<'py>(
    py: Python<'py>,
    function: &str,
    arguments: impl PyCallArgs<'py>,
) -> PyResult<Object<'py>> {
    static INPUTS: PyOnceLock<Py<PyModule>> = PyOnceLock::new();
    let inputs =
        INPUTS.get_or_try_init(py, || py.import("elliptope._inputs").map(Bound::unbind))?;
    inputs.bind(py).call_method1(function, arguments)
}

/// The value of a plain `int` that fits.
fn plain_integer(object: &Object) -> Option<u64> {
    object.is_exact_instance_of::<PyInt>().then(|| object.extract().ok())?
}

pub fn integer(name: &str, object: &Object, min: u64, max: u64) -> PyResult<u64> {
    match plain_integer(object) {
        Some(value) if (min..=max).contains(&value) => Ok(value),
        _ => coerce(object.py(), "integer", (name, object, min, max))?.extract(),
    }
}

/// What `sample_shape`, `rng` and `start` ask for.
pub struct Request {
    seed: Seed,
    start: u64,
    shape: Shape,
}

impl Request {
    pub fn new(sample_shape: &Object, rng: &Object, start: &Object) -> PyResult<Self> {
        let py = rng.py();
        let length =
            |object: &Object| Ok(integer("sample_shape", object, 0, Draws::LIMIT)? as usize);
        let shape = match sample_shape.cast::<PyTuple>() {
            Ok(axes) => axes.iter().map(|axis| length(&axis)).collect::<PyResult<_>>()?,
            _ if sample_shape.is_exact_instance_of::<PyInt>() => {
                Shape::from_slice(&[length(sample_shape)?])
            }
            _ => return Self::new(&coerce(py, "shape", (sample_shape,))?, rng, start),
        };
        let start = integer("start", start, 0, Draws::LIMIT)?;
        let seed = if let Some(seed) = plain_integer(rng) {
            seed.into()
        } else if rng.is_none() && start == 0 {
            super::entropy::fresh_seed()
        } else {
            coerce(py, "key", (rng, start))?.extract::<[u8; 32]>()?.into()
        };
        Ok(Self { seed, start, shape })
    }

    pub fn draws(&self) -> PyResult<Draws<'_>> {
        Ok(Draws::new(self.seed, self.start, &self.shape)?)
    }
}

pub fn curve(name: &str) -> PyResult<Curve> {
    match name {
        "cdf" => Ok(Curve::Cdf),
        "sf" => Ok(Curve::Sf),
        "icdf" => Ok(Curve::Icdf),
        "isf" => Ok(Curve::Isf),
        _ => Err(unknown("quantity", name)),
    }
}

pub fn argument(name: &str) -> PyResult<Argument> {
    match name {
        "value" => Ok(Argument::Value),
        "concentration" => Ok(Argument::Concentration),
        "scale" | "scale_prior" => Ok(Argument::Scale),
        "probs" | "logits" => Ok(Argument::Weights),
        "temperature" => Ok(Argument::Temperature),
        _ => Err(unknown("argument", name)),
    }
}

pub fn support(name: &str, categories: usize) -> PyResult<Support> {
    match name {
        "positive" => Ok(Support::Positive),
        "nonnegative" => Ok(Support::NonNegative),
        "labels" => Ok(Support::Labels(categories)),
        "simplex" => Ok(Support::Simplex),
        "log_simplex" => Ok(Support::LogSimplex),
        "corr_cholesky" => Ok(Support::CorrCholesky),
        "lower_cholesky" => Ok(Support::LowerCholesky),
        "corr_matrix" => Ok(Support::CorrMatrix),
        "positive_definite" => Ok(Support::PositiveDefinite),
        _ => Err(unknown("support", name)),
    }
}

pub fn unknown(kind: &str, name: &str) -> PyErr {
    PyValueError::new_err(format!("unknown {kind} {name:?}"))
}
