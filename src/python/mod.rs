//! The extension module `elliptope._core`: arrays to slices, errors to exceptions, and threads.
//!
//! Clean arguments are read here directly. Anything else goes through `elliptope._inputs` first.

mod arguments;
mod bijector;
mod entropy;
mod family;
#[cfg(feature = "gpu")]
mod gpu;
mod input;
mod output;
mod parameter;
mod threads;

use pyo3::exceptions::{PyMemoryError, PyNotImplementedError, PyValueError};
use pyo3::prelude::*;

use self::input::{Input, Precision, typed, with_labels};
use self::output::NewArray;
use crate::distributions::lkj;
use crate::support::label;
use crate::{Error, Support};

type Object<'py> = Bound<'py, PyAny>;

impl From<Error> for PyErr {
    fn from(error: Error) -> Self {
        let message = error.to_string();
        match error {
            Error::OutOfMemory { .. } => PyMemoryError::new_err(message),
            Error::Unsupported(_) => PyNotImplementedError::new_err(message),
            #[cfg(feature = "gpu")]
            Error::Gpu(fault) => fault.into(),
            Error::Interrupted => Python::attach(PyErr::fetch),
            _ => PyValueError::new_err(message),
        }
    }
}

/// Carries an exception through the core, which cannot hold one, as this thread's pending one.
fn raise(py: Python, exception: PyErr) -> Error {
    exception.restore(py);
    Error::Interrupted
}

/// Whether each event of `value` is in a support.
#[pyfunction]
fn check<'py>(support: &str, categories: usize, value: &Object<'py>) -> PyResult<Object<'py>> {
    let (mut input, mut out) = (Input::new("value", value)?, NewArray::new(value.py()));
    match arguments::support(support, categories)? {
        Support::Labels(count) => {
            with_labels!(input, |labels| label::check(count, labels, &mut out))
        }
        support => typed!(input.precision(), |T| support
            .check(&input.view::<T>(support.rank())?, &mut out)),
    }?;
    out.into_object()
}

/// Refuses a value that `log_prob` would.
#[pyfunction]
fn verify(support: &str, categories: usize, value: &Object) -> PyResult<()> {
    let mut input = Input::new("value", value)?;
    Ok(match arguments::support(support, categories)? {
        Support::Labels(count) => with_labels!(input, |labels| label::verify(count, labels)),
        support => typed!(input.precision(), |T| support.verify(&input.view::<T>(support.rank())?)),
    }?)
}

#[pyfunction]
fn split_covariance<'py>(cov: &Object<'py>) -> PyResult<(Object<'py>, Object<'py>)> {
    let mut input = Input::new("cov", cov)?;
    let precision = if input.is_float32_array() { Precision::Single } else { Precision::Double };
    typed!(precision, |T| {
        let (mut sigma, mut corr) = (NewArray::new(cov.py()), NewArray::new(cov.py()));
        lkj::split_covariance(&input.view::<T>(2)?, &mut sigma, &mut corr)?;
        Ok((sigma.into_object()?, corr.into_object()?))
    })
}

/// The vector instructions in use: "avx512", "avx2", "neon" or "portable".
///
/// The environment variable ``ELLIPTOPE_SIMD`` can lower it to ``avx2`` or ``portable``.
#[pyfunction]
fn instruction_set() -> &'static str {
    crate::instruction_set()
}

#[pymodule]
mod _core {
    use pyo3::prelude::*;

    #[pymodule_export]
    use super::bijector::PyBijector;
    #[pymodule_export]
    use super::family::PyFamily;
    #[cfg(feature = "gpu")]
    #[pymodule_export]
    use super::gpu::{gpu_adapters, gpu_sample};
    #[pymodule_export]
    use super::threads::{get_num_threads, set_num_threads, set_thread_limit};
    #[pymodule_export]
    use super::{check, instruction_set, split_covariance, verify};

    #[pymodule_init]
    fn init(module: &Bound<PyModule>) -> PyResult<()> {
        crate::batch::set_host(super::threads::run);
        super::entropy::init(module.py())?;
        module.add("MAX_CATEGORIES", crate::distributions::categorical::MAX_CATEGORIES)?;
        module.add("MAX_DIM", crate::matrix::MAX_DIM)?;
        module.add("MAX_DRAWS", crate::random::Draws::LIMIT)?;
        module.add("__version__", env!("CARGO_PKG_VERSION"))
    }
}
