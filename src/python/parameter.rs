//! Taking a private copy of a distribution's parameter, in its dtype.

use std::ptr::NonNull;

use numpy::prelude::*;
use numpy::{PyArrayDescr, PyUntypedArray};
use pyo3::exceptions::{PyTypeError, PyValueError};
use pyo3::prelude::*;
use pyo3::types::PyTuple;

use super::Object;
use super::array::{Array, Precision, locate};
use super::input::{Input, Readable};
use super::output::empty;
use crate::batch::{Constraint, Context, Declaration, Memory, Unchecked, Violation};
use crate::distributions::categorical::MAX_CATEGORIES;
use crate::error::Error;
use crate::linalg::MAX_DIM;
use crate::math::{Float, Slot};
use crate::support::square_dim;

/// The dtype of a distribution: `dtype` if there is one, or else float32 if all of `parameters`
/// that are arrays are, and otherwise float64.
#[pyfunction]
#[pyo3(signature = (dtype, *parameters))]
pub fn choose_dtype<'py>(
    dtype: &Object<'py>,
    parameters: &Bound<'py, PyTuple>,
) -> PyResult<Bound<'py, PyArrayDescr>> {
    let inputs =
        parameters.iter().map(|it| Input::new("a parameter", &it)).collect::<PyResult<Vec<_>>>()?;
    Ok(descriptor(dtype.py(), choose_precision(dtype, &inputs)?))
}

pub fn descriptor(py: Python, precision: Precision) -> Bound<PyArrayDescr> {
    if precision == Precision::Single { numpy::dtype::<f32>(py) } else { numpy::dtype::<f64>(py) }
}

pub fn choose_precision(dtype: &Object, parameters: &[Input]) -> PyResult<Precision> {
    if dtype.is_none() {
        let single = parameters.iter().filter_map(Input::is_float32).reduce(|a, b| a && b);
        return Ok(if single == Some(true) { Precision::Single } else { Precision::Double });
    }
    let Ok(chosen) = PyArrayDescr::new(dtype.py(), dtype) else {
        let message = format!("dtype is {}, but must be float32 or float64", dtype.repr()?);
        return Err(PyTypeError::new_err(message));
    };
    match (chosen.kind(), chosen.itemsize()) {
        (b'f', 4) => Ok(Precision::Single),
        (b'f', 8) => Ok(Precision::Double),
        _ => {
            Err(PyValueError::new_err(format!("dtype is {chosen}, but must be float32 or float64")))
        }
    }
}

/// Refuses a number that rounding to `T` would make infinite, or a positive one that it would make 0.
pub fn require_in_range<T: Float>(
    cx: &Context,
    input: &mut Input,
    constraint: Constraint,
) -> PyResult<()> {
    if size_of::<T>() == size_of::<f64>() || !input.is_float64() {
        return Ok(());
    }
    let overflows = |x: f64| x.is_finite() & (x as f32).is_infinite();
    let vanishes = |x: f64| (constraint.lowest::<T>() > 0.0) & (x > 0.0) & (x as f32 == 0.0);
    let violation = |x| {
        let rule = if overflows(x) { "that is inf in float32" } else { "that is 0.0 in float32" };
        Violation::entry(&[], x, rule)
    };
    Ok(input.view::<f64>(cx, 0)?.require(cx, |x| !(overflows(x) | vanishes(x)), violation)?)
}

/// An argument that is one number, which must stay positive as it is rounded to `T`.
pub fn positive_number<T: Float + Readable>(cx: &Context, input: &mut Input) -> PyResult<T> {
    require_in_range::<T>(cx, input, Constraint::Positive)?;
    match input.view::<T>(cx, 0)? {
        view if view.shape().is_empty() => Ok(view.data[0]),
        view => Err(view.wrong_shape("it must be one number".into()).into()),
    }
}

/// What a constructor takes, and the array that will hold it. That array has length 1 on each batch
/// axis along which the input repeats.
pub fn take_in<'a, 'py, T: Float + Readable>(
    cx: &Context,
    py: Python<'py>,
    declaration: &'static Declaration,
    input: &'a mut Input<'py>,
) -> PyResult<(Unchecked<'a, T>, Array<'py>)> {
    let rank = declaration.event_rank;
    refuse_large_event(declaration, input.shape())?;
    require_in_range::<T>(cx, input, declaration.constraint)?;
    let shape = input.shape().into();
    let (kept, original) = if input.is_in_place::<T>(|layout| layout.is_compact(rank)) {
        let view = input.view::<T>(cx, rank)?;
        (empty::<T>(py, &view.layout.stored_events(rank))?.as_untyped().clone(), Some(view.data))
    } else {
        (input.converted::<T>(cx, rank)?, None)
    };
    let (slots, mut layout) = locate(&kept);
    layout.shape = shape;
    let held = Held { _array: kept.clone().unbind(), slots };
    Ok((Unchecked::new(declaration, layout, held, original), kept))
}

/// Before an event that NumPy has broadcast is spelled out.
fn refuse_large_event(declaration: &Declaration, shape: &[usize]) -> Result<(), Error> {
    if declaration.event_rank == 2 {
        return square_dim(declaration.name, shape).map(drop);
    }
    let (name, most) = match declaration.constraint {
        Constraint::NonNegative | Constraint::Logit => ("the number of categories", MAX_CATEGORIES),
        _ => ("dim", MAX_DIM),
    };
    // The family says what is wrong with an empty one.
    match shape.last() {
        Some(&length @ 1..) if declaration.event_rank == 1 => {
            Error::check_limit(name, length as i128, 1, most)
        }
        _ => Ok(()),
    }
}

/// Refuses the shape of an argument that is not square matrices, or has too many variables.
#[pyfunction]
pub fn require_square(name: &str, shape: Vec<usize>) -> PyResult<()> {
    square_dim("", &shape).map(drop).map_err(|error| match error {
        Error::Shape { .. } => PyValueError::new_err(format!("{name}{error}")),
        _ => error.into(),
    })
}

/// The memory of a new NumPy array, kept alive. Python sees it only once it is final, and read-only.
struct Held<T> {
    _array: Py<PyUntypedArray>,
    slots: NonNull<[Slot<T>]>,
}

// SAFETY: it stands for a slice that it alone writes to, and `Py` may be sent and shared.
unsafe impl<T: Send + Sync> Send for Held<T> {}
// SAFETY: as above.
unsafe impl<T: Send + Sync> Sync for Held<T> {}

impl<T: Send + Sync> Memory<T> for Held<T> {
    fn numbers(&self) -> &[T] {
        // SAFETY: the array is alive, and `Unchecked` has it written before it gives a parameter.
        unsafe { std::slice::from_raw_parts(self.slots.as_ptr().cast(), self.slots.len()) }
    }

    fn slots(&mut self) -> &mut [Slot<T>] {
        // SAFETY: only a constructor has `&mut self`, and until it ends nothing else sees the array.
        unsafe { self.slots.as_mut() }
    }
}
