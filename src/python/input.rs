//! Reading NumPy arrays in place.

use std::ptr::NonNull;

use numpy::prelude::*;
use numpy::{Element, PyArrayDyn, PyUntypedArray};
use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;
use pyo3::types::{PyFloat, PyInt};

use super::Object;
use super::arguments::coerce;
use super::output::NewArray;
use crate::batch::{Layout, View, map};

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
    /// What is read if the array cannot be as it is.
    copy: Option<Bound<'py, PyUntypedArray>>,
}

enum Source<'py> {
    Array(Bound<'py, PyUntypedArray>),
    /// A Python number, and room for it as any element type.
    Number(f64, [u64; 1]),
}

/// A type that an input can be read as.
pub trait Readable: Element + bytemuck::Pod + Default {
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
            return Ok(Self { name, source: Source::Number(number, [0]), precision, copy: None });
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
        Ok(Self { name, source: Source::Array(array), precision, copy: None })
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
        let (py, name) = (array.py(), self.name);
        match read::<E>(name, array) {
            Some(view) if view.layout.has_dense_events(event_rank) => Ok(view),
            Some(strided) => {
                let (stored, mut copy) =
                    (strided.layout.stored_events(event_rank), NewArray::new(py));
                map(&stored, [&strided], &mut copy, 0.7, |[from], to| to.copy_from_slice(from))?;
                let copy = self.copy.insert(copy.into_object()?.cast_into()?);
                let mut view = read(name, copy).ok_or_else(|| unreadable(name))?;
                // The axes that were cut to length 1 have a stride of 0, and so repeat again.
                view.layout.shape = strided.layout.shape;
                Ok(view)
            }
            None => {
                let copy = coerce(py, "readable", (&*array, E::get_dtype(py), event_rank))?;
                read(name, self.copy.insert(copy.cast_into()?)).ok_or_else(|| unreadable(name))
            }
        }
    }
}

fn read<'a, E: Readable>(
    name: &'static str,
    array: &'a Bound<PyUntypedArray>,
) -> Option<View<'a, E>> {
    let (memory, layout) = locate(array)?;
    // SAFETY: the memory is the array's, which is alive while it is borrowed. Like any reader of a
    // NumPy array we cannot stop other threads writing to it, but every bit pattern is an `E`, and
    // no index is trusted because a number was checked earlier.
    Some(View { name, data: unsafe { memory.as_ref() }, layout })
}

/// The memory that an array spans and its layout there, if it is of aligned `E`s and runs forwards.
pub fn locate<E: Element>(array: &Bound<PyUntypedArray>) -> Option<(NonNull<[E]>, Layout)> {
    let array = array.cast::<PyArrayDyn<E>>().ok()?;
    let (mut layout, mut last) = (Layout::dense(array.shape()), 0);
    if array.is_empty() {
        return Some((NonNull::slice_from_raw_parts(NonNull::dangling(), 0), layout));
    }
    for ((stride, &length), &bytes) in
        layout.strides.iter_mut().zip(array.shape()).zip(array.strides())
    {
        let bytes = usize::try_from(if length > 1 { bytes } else { 0 }).ok();
        *stride = bytes.filter(|bytes| bytes % size_of::<E>() == 0)? / size_of::<E>();
        last += (length - 1) * *stride;
    }
    let start = NonNull::new(array.data()).filter(|start| start.is_aligned())?;
    Some((NonNull::slice_from_raw_parts(start, last + 1), layout))
}

pub fn unreadable(name: &str) -> PyErr {
    PyTypeError::new_err(format!(
        "{name} must be an aligned array in C order, of the distribution's dtype"
    ))
}
