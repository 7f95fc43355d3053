//! Arguments that are not arrays.

use pyo3::exceptions::{PyTypeError, PyValueError};
use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyInt, PyString, PyTuple};

use super::Object;
use crate::batch::Shape;
use crate::random::{Draws, Seed};
use crate::support::Support;

/// NumPy's limit.
const MAX_AXES: usize = 64;

/// `value` as an int, if it is an integer from `low` to `high`.
#[pyfunction]
pub fn integer(name: &str, value: &Object, low: u64, high: u64) -> PyResult<u64> {
    if let Ok(number) = value.extract::<u64>()
        && (low..=high).contains(&number)
    {
        return Ok(number);
    }
    Err(match value.py().import("operator")?.call_method1("index", (value,)) {
        Ok(number) => PyValueError::new_err(format!(
            "{name} is {}, but must be from {low} to {high}",
            number.str()?
        )),
        Err(_) => {
            PyTypeError::new_err(format!("{name} is {}, but must be an integer", value.repr()?))
        }
    })
}

/// What `sample_shape`, a seed and `start` ask for.
pub struct Request {
    seed: Seed,
    start: u64,
    shape: Shape,
}

impl Request {
    /// The `seed` is an int of 64 bits, 32 bytes, or `None` for a fresh one.
    pub fn new(sample_shape: &Object, seed: &Object, start: &Object) -> PyResult<Self> {
        let (shape, start) = (shape(sample_shape)?, integer("start", start, 0, Draws::LIMIT)?);
        let seed = match seed.cast::<PyBytes>() {
            _ if seed.is_none() => super::entropy::fresh_seed(),
            Ok(key) => key.extract::<[u8; 32]>()?.into(),
            _ => seed.extract::<u64>()?.into(),
        };
        Ok(Self { seed, start, shape })
    }

    pub fn draws(&self) -> PyResult<Draws<'_>> {
        Ok(Draws::new(self.seed, self.start, &self.shape)?)
    }
}

/// One integer, or several.
fn shape(object: &Object) -> PyResult<Shape> {
    let length = |object: &Object| Ok(integer("sample_shape", object, 0, Draws::LIMIT)? as usize);
    if let Ok(axes) = object.cast::<PyTuple>()
        && axes.len() <= MAX_AXES
    {
        return axes.iter_borrowed().map(|axis| length(&axis)).collect();
    }
    let is_single = object.is_instance_of::<PyInt>()
        || object.is_instance_of::<PyString>()
        || object.is_instance_of::<PyBytes>();
    let Some(axes) = (!is_single).then(|| object.try_iter().ok()).flatten() else {
        return Ok(Shape::from_slice(&[length(object)?]));
    };
    // An iterator may never end.
    let shape: Shape =
        axes.take(MAX_AXES + 1).map(|axis| length(&axis?)).collect::<PyResult<_>>()?;
    if shape.len() > MAX_AXES {
        return Err(PyValueError::new_err(format!("sample_shape has more than {MAX_AXES} axes")));
    }
    Ok(shape)
}

pub fn support(name: &str, categories: usize) -> PyResult<Support> {
    match name {
        "positive" => Ok(Support::Positive),
        "nonnegative" => Ok(Support::NonNegative),
        "labels" => Ok(Support::Labels(categories)),
        "real_vector" => Ok(Support::RealVector),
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
