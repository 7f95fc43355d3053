//! `_core.Family`: a batch of distributions of any class, in either precision.

use std::sync::OnceLock;

use numpy::{PyUntypedArray, PyUntypedArrayMethods};
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyString};

use super::arguments::{integer, unknown};
use super::array::{Precision, typed};
use super::input::{Input, Readable};
use super::parameter::{choose_precision, take_in};
use super::{Object, call};
use crate::api::Real;
use crate::batch::{Context, Shape};
use crate::distributions::definitions;
use crate::error::Error;
use crate::family::{Arguments, Definition, Family, Shared};
use crate::linalg::MAX_DIM;

/// Its methods are in [`methods`](super::methods).
#[pyclass(name = "Family", module = "elliptope._core", frozen)]
pub struct PyFamily {
    pub(super) definition: &'static Definition,
    dim: usize,
    inner: Option<Py<PyFamily>>,
    parameters: Arrays,
    /// Empty for a float64 family.
    single: OnceLock<Shared<f32>>,
    /// A float32 family makes this twin once it meets a value that `f32` cannot hold.
    double: OnceLock<Shared<f64>>,
}

/// The arrays that hold the parameters, and the shapes that they stand for.
type Arrays = Vec<(Py<PyUntypedArray>, Shape)>;

/// A precision that a [`PyFamily`] can be held in.
pub trait Held: Real + Readable {
    fn cell(family: &PyFamily) -> &OnceLock<Shared<Self>>;

    /// The family in this precision, which must not be narrower than its own.
    fn find<'a>(cx: &Context, py: Python, family: &'a PyFamily) -> PyResult<&'a Shared<Self>> {
        if Self::cell(family).get().is_none() && family.precision() == Precision::Single {
            let declared = family.definition.parameters.iter().enumerate();
            let inputs = declared.map(|(place, it)| Input::new(it.name, &family.given(py, place)?));
            family.build::<Self>(cx, py, inputs.collect::<PyResult<_>>()?, true)?;
        }
        let found = Self::cell(family).get();
        found.ok_or_else(|| Error::Unsupported("a float64 family cannot be narrowed").into())
    }
}

impl Held for f32 {
    fn cell(family: &PyFamily) -> &OnceLock<Shared<Self>> {
        &family.single
    }
}

impl Held for f64 {
    fn cell(family: &PyFamily) -> &OnceLock<Shared<Self>> {
        &family.double
    }
}

/// The definition of a class that declares just these parameters, in this order.
fn find_definition(name: &str, parameters: &Bound<PyDict>) -> PyResult<&'static Definition> {
    let declares = |definition: &Definition| {
        let mut pairs = definition.parameters.iter().zip(parameters.iter());
        definition.parameters.len() == parameters.len()
            && pairs.all(|(declared, (key, _))| {
                key.cast::<PyString>().is_ok_and(|key| key == declared.name)
            })
    };
    definitions().find(|it| it.name == name && declares(it)).ok_or_else(|| unknown("class", name))
}

/// The family of the class `name`, which copies its `parameters` and rounds them to its dtype. It
/// may be built on an `inner` one, whose dtype must not be wider.
///
/// It is `None` if a parameter has to be converted first: asking for that from Python would add a
/// tenth to a constructor's time.
#[pyfunction]
pub fn make_family<'py>(
    name: &str,
    parameters: &Bound<'py, PyDict>,
    dtype: &Object<'py>,
    dim: Option<&Object<'py>>,
    inner: Option<Py<PyFamily>>,
) -> PyResult<Option<PyFamily>> {
    let (py, definition) = (dtype.py(), find_definition(name, parameters)?);
    let dim = dim.map_or(Ok(0), |dim| integer("dim", dim, 2, MAX_DIM))? as usize;
    let pairs = definition.parameters.iter().zip(parameters.iter());
    let inputs: Option<Vec<_>> = pairs.map(|(it, (_, value))| Input::of(it.name, &value)).collect();
    let Some(inputs) = inputs else { return Ok(None) };
    let precision = choose_precision(dtype, &inputs)?;
    let (parameters, single, double) = Default::default();
    let mut family = PyFamily { definition, dim, inner, parameters, single, double };
    family.parameters = call(|cx| typed!(precision, |T| family.build::<T>(cx, py, inputs, false)))?;
    Ok(Some(family))
}

impl PyFamily {
    /// Fills the cell of `T`, from copies of the parameters that it returns.
    fn build<'py, T: Held>(
        &self,
        cx: &Context,
        py: Python<'py>,
        mut inputs: Vec<Input<'py>>,
        is_widened: bool,
    ) -> PyResult<Arrays> {
        let Self { definition, dim, .. } = *self;
        let (mut unchecked, mut arrays) = (Vec::new(), Vec::new());
        for (declaration, input) in definition.parameters.iter().zip(&mut inputs) {
            let shape = input.shape().into();
            let (parameter, array) = take_in::<T>(cx, py, declaration, input)?;
            unchecked.push(parameter);
            arrays.push((array.unbind(), shape));
        }
        let inner = self.inner.as_ref().map(|it| T::find(cx, py, it.get()).cloned()).transpose()?;
        let parameters = unchecked.into_iter();
        let arguments = Arguments { definition, dim, inner, is_widened, parameters };
        let family = T::constructor(definition)(cx, arguments)?;
        T::cell(self).get_or_init(|| family);
        Ok(arrays)
    }

    /// A read-only view of a parameter that it was given, which cannot be made writable.
    pub(super) fn given<'py>(&self, py: Python<'py>, place: usize) -> PyResult<Object<'py>> {
        let (array, shape) = (self.parameters[place].0.bind(py), &self.parameters[place].1[..]);
        array.call_method1("setflags", (false,))?;
        if array.shape() == shape {
            return array.call_method0("view");
        }
        py.import("numpy")?.call_method1("broadcast_to", (array, shape))
    }

    pub(super) fn get<T: Held>(&self, cx: &Context, py: Python) -> PyResult<&dyn Family<T>> {
        Ok(&**T::find(cx, py, self)?)
    }

    /// The family in its own [`precision`](Self::precision).
    pub(super) fn own<T: Held>(&self) -> &dyn Family<T> {
        &**T::cell(self).get().expect("it was built in this precision")
    }

    pub(super) fn precision(&self) -> Precision {
        if self.single.get().is_some() { Precision::Single } else { Precision::Double }
    }
}
