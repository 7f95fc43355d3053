//! Reading NumPy arrays in place.

use std::ptr::NonNull;

use numpy::prelude::*;
use numpy::{Element, PyArrayDyn, PyUntypedArray};
use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;
use pyo3::types::{PyFloat, PyInt};

use super::Object;
use super::arguments::coerce;
use crate::batch::{Layout, Parameter, Shape, View, count};
use crate::math::Real;

/// What to compute in and what to return. Of several inputs, the greatest decides.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Precision {
    Single,
    /// Compute in `f64` and return `f32`: for Python numbers and integers that `f32` cannot hold.
    Narrowed,
    Double,
}

/// Evaluates the body with `T` the type that a precision computes in.
macro_rules! typed {
    ($precision:expr, |$real:ident| $body:expr) => {
        if $precision == $crate::python::input::Precision::Single {
            type $real = f32;
            $body
        } else {
            type $real = f64;
            $body
        }
    };
}

/// Evaluates the body with `labels` a view of the input, as integers if they are.
macro_rules! with_labels {
    ($input:ident, |$labels:ident| $body:expr) => {
        if $input.fits_int64() {
            let $labels = &$input.view::<i64>(0)?;
            $body
        } else {
            let $labels = &$input.view::<f64>(0)?;
            $body
        }
    };
}

pub(super) use {typed, with_labels};

/// An array argument of real numbers.
pub struct Input<'py> {
    name: &'static str,
    source: Source<'py>,
    precision: Precision,
}

enum Source<'py> {
    Array(Bound<'py, PyUntypedArray>),
    /// A Python number, and room for it as any element type.
    Number(f64, [u64; 1]),
}

/// A type that an input can be read as.
pub trait Readable: Element + bytemuck::Pod {
    fn from_number(number: f64) -> Self;
}

macro_rules! readable {
    ($($element:ty),*) => {$(
        impl Readable for $element {
            fn from_number(number: f64) -> Self {
                number as Self
            }
        }
    )*};
}

readable!(f32, f64, i64);

impl<'py> Input<'py> {
    pub fn new(name: &'static str, object: &Object<'py>) -> PyResult<Self> {
        if (object.is_exact_instance_of::<PyFloat>() || object.is_exact_instance_of::<PyInt>())
            && let Ok(number) = object.extract::<f64>()
        {
            let fits = f64::from(number as f32) == number;
            let precision = if fits { Precision::Single } else { Precision::Narrowed };
            return Ok(Self { name, source: Source::Number(number, [0]), precision });
        }
        let array = match object.cast_exact::<PyUntypedArray>() {
            Ok(array) if b"fiub".contains(&array.dtype().kind()) => array.clone(),
            _ => coerce(object.py(), "real", (name, object))?.cast_into()?,
        };
        let precision = match (array.dtype().kind(), array.dtype().itemsize()) {
            (b'f', ..=4) | (_, ..=2) => Precision::Single,
            (b'f', _) => Precision::Double,
            _ => Precision::Narrowed,
        };
        Ok(Self { name, source: Source::Array(array), precision })
    }

    pub fn precision(&self) -> Precision {
        self.precision
    }

    fn dtype(&self) -> Option<(u8, usize)> {
        let Source::Array(array) = &self.source else { return None };
        Some((array.dtype().kind(), array.dtype().itemsize()))
    }

    pub fn is_float32_array(&self) -> bool {
        self.dtype() == Some((b'f', 4))
    }

    pub fn fits_int64(&self) -> bool {
        matches!(self.dtype(), Some((b'i' | b'b', _) | (b'u', ..=4)))
    }

    /// The numbers as `E`, with the last `event_rank` axes dense: in place if they are already.
    pub fn view<E: Readable>(&mut self, event_rank: usize) -> PyResult<View<'_, E>> {
        let array = match &mut self.source {
            Source::Array(array) => array,
            Source::Number(number, room) => {
                let room = &mut bytemuck::cast_slice_mut(room)[..1];
                room[0] = E::from_number(*number);
                return Ok(View::dense(self.name, room, &[]));
            }
        };
        let (memory, layout) = match locate::<E>(array, event_rank) {
            Some(found) => found,
            None => {
                let py = array.py();
                *array =
                    coerce(py, "readable", (&*array, E::get_dtype(py), event_rank))?.cast_into()?;
                locate(array, event_rank).ok_or_else(|| unreadable(self.name))?
            }
        };
        // SAFETY: the memory is the array's, which this input keeps alive while it is borrowed.
        // Like any reader of a NumPy array we cannot stop other threads writing to it, but every
        // bit pattern is an `E`, and no index is trusted because a number was checked earlier.
        Ok(View { name: self.name, data: unsafe { memory.as_ref() }, layout })
    }
}

/// The memory that an array spans and its layout there, if the core can read it as it is.
fn locate<E: Element>(
    array: &Bound<PyUntypedArray>,
    event_rank: usize,
) -> Option<(NonNull<[E]>, Layout)> {
    let array = array.cast::<PyArrayDyn<E>>().ok()?;
    let mut layout = Layout::dense(array.shape());
    if array.is_empty() {
        return Some((NonNull::slice_from_raw_parts(NonNull::dangling(), 0), layout));
    }
    let (mut last, first_event_axis) = (0, array.ndim().saturating_sub(event_rank));
    for (axis, (&length, &bytes)) in array.shape().iter().zip(array.strides()).enumerate() {
        if length > 1 {
            let stride = usize::try_from(bytes).ok().filter(|bytes| bytes % size_of::<E>() == 0)?
                / size_of::<E>();
            if axis >= first_event_axis && stride != layout.strides[axis] {
                return None;
            }
            layout.strides[axis] = stride;
            last += (length - 1) * stride;
        } else if axis < first_event_axis {
            layout.strides[axis] = 0;
        }
    }
    let start = NonNull::new(array.data()).filter(|start| start.is_aligned())?;
    Some((NonNull::slice_from_raw_parts(start, last + 1), layout))
}

/// A NumPy array's memory, kept alive.
struct Held<T> {
    _array: Py<PyUntypedArray>,
    memory: NonNull<[T]>,
}

// SAFETY: the memory is only read, and `Py` may be sent and shared.
unsafe impl<T: Sync> Send for Held<T> {}
// SAFETY: as above.
unsafe impl<T: Sync> Sync for Held<T> {}

impl<T> AsRef<[T]> for Held<T> {
    fn as_ref(&self) -> &[T] {
        // SAFETY: as in `Input::view`.
        unsafe { self.memory.as_ref() }
    }
}

/// A parameter that shares the memory of `array`, which is dense but for repeating batch axes.
pub fn parameter<T: Real + Element>(
    name: &'static str,
    array: &Bound<PyUntypedArray>,
    event_rank: usize,
) -> PyResult<Parameter<T>> {
    let (memory, layout) = locate(array, event_rank).ok_or_else(|| unreadable(name))?;
    let stored: Shape = layout.stored_shape();
    let axes = layout.strides.iter().zip(Layout::dense(&stored).strides);
    if count(&stored) > 0
        && !axes.into_iter().all(|(&stride, dense)| stride == 0 || stride == dense)
    {
        return Err(unreadable(name));
    }
    Ok(Parameter::new(name, Held { _array: array.clone().unbind(), memory }, layout))
}

fn unreadable(name: &str) -> PyErr {
    PyTypeError::new_err(format!(
        "{name} must be an aligned array in C order, of the distribution's dtype"
    ))
}
