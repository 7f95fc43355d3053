//! The extension module `elliptope._core`: arrays to slices, errors to exceptions, and threads.
//!
//! Calls go one way: the Python layer converts what this module cannot read before it calls.

mod arguments;
mod array;
mod beliefs;
mod bijector;
mod copula;
mod entropy;
mod errors;
mod family;
#[cfg(feature = "gpu")]
mod gpu;
mod input;
mod methods;
mod output;
mod parameter;
mod posterior;
mod repair;
mod threads;

use pyo3::prelude::*;

use self::array::{Precision, typed};
use self::input::Input;
use self::output::NewArray;
use crate::batch::{Context, Output};
use crate::distributions::matrices;
use crate::math::DefaultFloatMode;
use crate::support::label;
use crate::{Error, Support};

type Object<'py> = Bound<'py, PyAny>;

/// Carries an exception through the core, which cannot hold one, as this thread's pending one.
fn raise(py: Python, exception: PyErr) -> Error {
    exception.restore(py);
    Error::Interrupted
}

/// Makes a call into the core, whose large jobs release the GIL.
fn call<R>(work: impl FnOnce(&Context) -> R) -> R {
    Context::enter(threads::run, work)
}

/// Whether each event of `value` is in a support.
#[pyfunction]
fn check<'py>(support: &str, categories: usize, value: &Object<'py>) -> PyResult<Object<'py>> {
    let (mut input, mut out) = (Input::new("value", value)?, NewArray::new(value.py()));
    call(|cx| -> PyResult<()> {
        Ok(match arguments::support(support, categories)? {
            Support::Labels(count) => {
                let labels = input.labels(cx)?;
                label::check(cx, count, &labels, out.zeros(cx, &labels.layout().shape)?)
            }
            support => typed!(input.precision(), |T| support.check(
                cx,
                &input.view::<T>(cx, support.rank())?,
                &mut out
            )),
        }?)
    })?;
    out.into_object()
}

/// Why the first event of `value` that is outside a support is so.
#[pyfunction]
fn explain(support: &str, categories: usize, value: &Object) -> PyResult<Option<String>> {
    let (support, mut input) =
        (arguments::support(support, categories)?, Input::new("value", value)?);
    call(|cx| {
        let flaw = typed!(input.precision(), |T| support
            .explain(cx, &input.view::<T>(cx, support.rank())?))?;
        Ok(flaw.map(|error| error.to_string()))
    })
}

#[pyfunction]
fn split_covariance<'py>(cov: &Object<'py>) -> PyResult<(Object<'py>, Object<'py>)> {
    let mut input = Input::new("cov", cov)?;
    let precision =
        if input.is_float32() == Some(true) { Precision::Single } else { Precision::Double };
    call(|cx| {
        typed!(precision, |T| {
            let (mut sigma, mut corr) = (NewArray::new(cov.py()), NewArray::new(cov.py()));
            matrices::split_covariance(cx, &input.view::<T>(cx, 2)?, &mut sigma, &mut corr)?;
            Ok((sigma.into_object()?, corr.into_object()?))
        })
    })
}

/// `function()`, with this thread in the default floating-point mode meanwhile.
#[pyfunction]
fn in_default_float_mode<'py>(function: &Object<'py>) -> PyResult<Object<'py>> {
    DefaultFloatMode::run(|| function.call0())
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
    use super::beliefs::{concentrations, scales_or_rates};
    #[pymodule_export]
    use super::bijector::PyBijector;
    #[pymodule_export]
    use super::copula::{PyCopula, iman_conover, tabulate};
    #[pymodule_export]
    use super::family::{PyFamily, make_family};
    #[cfg(feature = "gpu")]
    #[pymodule_export]
    use super::gpu::{gpu_adapters, gpu_sample, gpu_time_stages};
    #[pymodule_export]
    use super::parameter::{choose_dtype, require_square};
    #[pymodule_export]
    use super::posterior::{PyPosterior, PyProgress};
    #[pymodule_export]
    use super::threads::{get_num_threads, set_num_threads, set_thread_limit};
    #[pymodule_export]
    use super::{arguments::integer, input::can_read, repair::repair};
    #[pymodule_export]
    use super::{check, explain, in_default_float_mode, instruction_set, split_covariance};

    #[pymodule_init]
    fn init(module: &Bound<PyModule>) -> PyResult<()> {
        super::entropy::init(module.py())?;
        #[cfg(feature = "gpu")]
        super::gpu::init(module.py())?;
        module.add("MAX_CATEGORIES", crate::distributions::categorical::MAX_CATEGORIES)?;
        module.add("MAX_DIM", crate::linalg::MAX_DIM)?;
        module.add("MAX_DRAWS", crate::random::Draws::LIMIT)?;
        module.add("__version__", env!("CARGO_PKG_VERSION"))
    }
}
