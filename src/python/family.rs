//! `_core.Family`: a batch of distributions of any class, in either precision.

use numpy::{PyArrayDescr, PyUntypedArray};
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyString, PyTuple};

use super::arguments::{integer, unknown};
use super::array::{Precision, typed};
use super::input::{Input, Readable};
use super::output::NewArray;
use super::parameter::{choose_precision, descriptor, take_in};
use super::{Object, call};
use crate::api::Real;
use crate::batch::{Cache, Context, Output, Shape};
use crate::distributions::definitions;
use crate::error::Error;
use crate::family::{Arguments, Definition, Family, Shared};
use crate::linalg::MAX_DIM;

/// Its methods are in [`methods`](super::methods).
#[pyclass(name = "Family", module = "elliptope._core", frozen)]
pub struct PyFamily {
    recipe: Recipe,
    built: Built,
}

/// What it was made from, which also makes it again in float64.
struct Recipe {
    definition: &'static Definition,
    dim: usize,
    inner: Option<Py<PyFamily>>,
    /// The arrays that hold the parameters, and the shapes that they stand for.
    parameters: Vec<(Py<PyUntypedArray>, Shape)>,
}

pub enum Built {
    /// With its widened twin, for values that `f32` cannot hold.
    Single(Shared<f32>, Cache<Shared<f64>>),
    Double(Shared<f64>),
}

/// A precision that a [`PyFamily`] can be held in.
pub trait Held: Real + Readable {
    fn hold(family: Shared<Self>) -> Built;
    fn find<'a>(cx: &Context, py: Python, family: &'a PyFamily) -> PyResult<&'a Shared<Self>>;
}

impl Held for f32 {
    fn hold(family: Shared<Self>) -> Built {
        Built::Single(family, Cache::default())
    }

    fn find<'a>(_: &Context, _: Python, family: &'a PyFamily) -> PyResult<&'a Shared<Self>> {
        match &family.built {
            Built::Single(family, _) => Ok(family),
            Built::Double(_) => {
                Err(Error::Unsupported("a float64 family cannot be narrowed").into())
            }
        }
    }
}

impl Held for f64 {
    fn hold(family: Shared<Self>) -> Built {
        Built::Double(family)
    }

    fn find<'a>(cx: &Context, py: Python, family: &'a PyFamily) -> PyResult<&'a Shared<Self>> {
        let twin = match &family.built {
            Built::Double(family) => return Ok(family),
            Built::Single(_, twin) => twin,
        };
        if let Some(twin) = twin.get() {
            return Ok(twin);
        }
        let Recipe { definition, dim, inner, .. } = &family.recipe;
        let input = |place: usize| {
            Input::new(definition.parameters[place].name, &family.recipe.parameter(py, place)?)
        };
        let inputs = (0..definition.parameters.len()).map(input).collect::<PyResult<_>>()?;
        let inner = inner.as_ref().map(|inner| inner.clone_ref(py));
        let (wide, _) = build::<f64>(cx, py, definition, *dim, inner, inputs, true)?;
        Ok(twin.get_or_make(|| Ok(wide))?)
    }
}

fn build<'py, T: Held>(
    cx: &Context,
    py: Python<'py>,
    definition: &'static Definition,
    dim: usize,
    inner: Option<Py<PyFamily>>,
    mut inputs: Vec<Input<'py>>,
    is_widened: bool,
) -> PyResult<(Shared<T>, Recipe)> {
    let (mut unchecked, mut parameters) = (Vec::new(), Vec::new());
    for (declaration, input) in definition.parameters.iter().zip(&mut inputs) {
        let shape = input.shape().into();
        let (parameter, array) = take_in::<T>(cx, py, declaration, input)?;
        unchecked.push(parameter);
        parameters.push((array.unbind(), shape));
    }
    let arguments = Arguments {
        definition,
        dim,
        inner: inner.as_ref().map(|inner| T::find(cx, py, inner.get()).cloned()).transpose()?,
        is_widened,
        parameters: unchecked.into_iter(),
    };
    Ok((T::constructor(definition)(cx, arguments)?, Recipe { definition, dim, inner, parameters }))
}

impl Recipe {
    /// A read-only view of a parameter, which cannot be made writable.
    fn parameter<'py>(&self, py: Python<'py>, place: usize) -> PyResult<Object<'py>> {
        let (array, shape) = (self.parameters[place].0.bind(py), &self.parameters[place].1);
        array.call_method1("setflags", (false,))?;
        if numpy::PyUntypedArrayMethods::shape(array) == &shape[..] {
            return array.call_method0("view");
        }
        py.import("numpy")?.call_method1("broadcast_to", (array, PyTuple::new(py, shape)?))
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
    typed!(choose_precision(dtype, &inputs)?, |T| {
        let (family, recipe) =
            call(|cx| build::<T>(cx, py, definition, dim, inner, inputs, false))?;
        Ok(Some(PyFamily { recipe, built: T::hold(family) }))
    })
}

impl PyFamily {
    pub(super) fn get<T: Held>(&self, cx: &Context, py: Python) -> PyResult<&dyn Family<T>> {
        Ok(&**T::find(cx, py, self)?)
    }

    pub(super) fn precision(&self) -> Precision {
        if matches!(self.built, Built::Single(..)) { Precision::Single } else { Precision::Double }
    }

    /// Whether its values are labels.
    pub(super) fn has_labels(&self) -> bool {
        let support = match &self.built {
            Built::Single(family, _) => family.support(),
            Built::Double(family) => family.support(),
        };
        matches!(support, crate::Support::Labels(_))
    }

    pub(super) fn parameter_named<'py>(
        &self,
        py: Python<'py>,
        name: &str,
    ) -> PyResult<Object<'py>> {
        let place = self.recipe.definition.parameters.iter().position(|it| it.name == name);
        if let Some(place) = place {
            return self.recipe.parameter(py, place);
        }
        // One that the family worked out from those that it was given is copied.
        call(|cx| {
            typed!(self.precision(), |T| {
                let own =
                    self.get::<T>(cx, py)?.parameters().into_iter().find(|it| it.name() == name);
                let (own, mut copy) =
                    (own.ok_or_else(|| unknown("parameter", name))?, NewArray::<T>::new(py));
                let stored = own.layout.stored_events(own.declaration.event_rank);
                copy.zeros(cx, &stored)?.copy_from_slice(own.data());
                py.import("numpy")?.call_method1("broadcast_to", (copy.into_object()?, own.shape()))
            })
        })
    }

    pub(super) fn descriptor<'py>(&self, py: Python<'py>) -> Bound<'py, PyArrayDescr> {
        descriptor(py, self.precision())
    }

    /// The batch shape and the event shape.
    pub(super) fn shapes(&self) -> (&[usize], &[usize]) {
        match &self.built {
            Built::Single(family, _) => (&family.batch().shape, family.event_shape()),
            Built::Double(family) => (&family.batch().shape, family.event_shape()),
        }
    }
}
