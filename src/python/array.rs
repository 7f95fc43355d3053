//! What reading and writing NumPy arrays share: their precision, and where their numbers lie.

use std::ptr::NonNull;

use numpy::PyUntypedArray;
use numpy::npyffi::_PyArray_GET_ITEM_DATA;
use numpy::prelude::*;
use pyo3::prelude::*;

use crate::batch::Layout;

pub type Array<'py> = Bound<'py, PyUntypedArray>;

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
        if $precision == $crate::python::array::Precision::Single {
            type $real = f32;
            $body
        } else {
            type $real = f64;
            $body
        }
    };
}

pub(super) use typed;

/// The memory that an array spans, and its layout there.
///
/// It panics if another thread has made the array unreadable since it was found readable.
pub fn locate<E>(array: &Array) -> (NonNull<[E]>, Layout) {
    let (mut layout, mut last) = (Layout::dense(array.shape()), 0);
    if array.is_empty() {
        return (NonNull::slice_from_raw_parts(NonNull::dangling(), 0), layout);
    }
    for ((stride, &length), &bytes) in
        layout.strides.iter_mut().zip(array.shape()).zip(array.strides())
    {
        let bytes = usize::try_from(if length > 1 { bytes } else { 0 }).expect("it runs forwards");
        *stride = bytes / size_of::<E>();
        last += (length - 1) * *stride;
    }
    // SAFETY: `array` is a live NumPy array.
    let start =
        NonNull::new(unsafe { (*_PyArray_GET_ITEM_DATA(array.as_array_ptr())).data }.cast::<E>());
    let start =
        start.filter(|start| start.is_aligned() && array.dtype().itemsize() == size_of::<E>());
    (NonNull::slice_from_raw_parts(start.expect("it holds aligned elements"), last + 1), layout)
}
