//! Writing results straight into NumPy arrays.

use numpy::npyffi::npy_intp;
use numpy::prelude::*;
use numpy::{BorrowError, Element, PY_ARRAY_API, PyArrayDyn, PyReadwriteArrayDyn, PyUntypedArray};
use pyo3::exceptions::{PyTypeError, PyValueError};
use pyo3::prelude::*;
use smallvec::SmallVec;

use super::array::{Precision, locate};
use super::{Object, raise};
use crate::batch::{Context, Cost, Output, View, map};
use crate::error::{Error, Result, Tuple};
use crate::math::{Float, Slot, assume_written, slots};

/// An array that takes over a vector's memory.
pub fn adopt<'py>(py: Python<'py>, numbers: Vec<f64>, shape: &[usize]) -> PyResult<Object<'py>> {
    Ok(numpy::PyArray1::from_vec(py, numbers).reshape(shape)?.into_any())
}

/// The result of a call: a new array, a NumPy scalar, or the caller's `out`.
pub struct NewArray<'py, E: Element> {
    py: Python<'py>,
    out: Option<Object<'py>>,
    /// Whether a result of shape () is a NumPy scalar.
    as_scalar: bool,
    memory: Memory<'py, E>,
}

enum Memory<'py, E: Element> {
    Scalar([E; 1]),
    Fresh(Bound<'py, PyArrayDyn<E>>),
    Lent(PyReadwriteArrayDyn<'py, E>),
}

impl<'py, E: Element + Copy + Default> NewArray<'py, E> {
    pub fn new(py: Python<'py>) -> Self {
        Self { py, out: None, as_scalar: true, memory: Memory::Scalar([E::default()]) }
    }

    pub fn always_array(py: Python<'py>) -> Self {
        Self { as_scalar: false, ..Self::new(py) }
    }

    /// Writes into `out`, unless that is `None`.
    pub fn or_given(out: &Object<'py>) -> Self {
        Self { out: (!out.is_none()).then(|| out.clone()), ..Self::new(out.py()) }
    }

    pub fn into_object(mut self) -> PyResult<Object<'py>> {
        match (&mut self.memory, self.out) {
            (_, Some(out)) => Ok(out),
            (Memory::Fresh(array), _) => Ok(array.clone().into_any()),
            (Memory::Lent(array), _) => Ok(array.as_any().clone()),
            (Memory::Scalar(value), _) => {
                let (py, dtype) = (self.py, E::get_dtype(self.py));
                // SAFETY: NumPy copies one `E` from `value`, and returns a new reference or null.
                unsafe {
                    let (value, no_base) = (value.as_mut_ptr().cast(), std::ptr::null_mut());
                    let scalar =
                        PY_ARRAY_API.PyArray_Scalar(py, value, dtype.as_dtype_ptr(), no_base);
                    Bound::from_owned_ptr_or_err(py, scalar)
                }
            }
        }
    }

    fn as_slots(&mut self) -> &mut [Slot<E>] {
        match &mut self.memory {
            Memory::Scalar(value) => slots(value),
            // SAFETY: the array is alive and dense, and nothing else has seen it yet.
            Memory::Fresh(array) => unsafe { locate(array.as_untyped()).0.as_mut() },
            Memory::Lent(array) => slots(array.as_slice_mut().unwrap_or_default()),
        }
    }
}

impl<'py, T: Float + Element> NewArray<'py, T> {
    /// The result of a call that succeeded, in the type that `precision` returns.
    pub fn finish(mut self, cx: &Context, precision: Precision) -> PyResult<Object<'py>> {
        if precision != Precision::Narrowed {
            return self.into_object();
        }
        let shape = match &self.memory {
            Memory::Fresh(array) => array.shape().to_vec(),
            _ => Vec::new(),
        };
        let mut narrow = NewArray::<f32>::new(self.py);
        // SAFETY: the call has written every slot.
        let wide = View::dense("", unsafe { assume_written(self.as_slots()) }, &shape);
        map(cx, &shape, [&wide], narrow.slots(&shape)?, Cost::stream::<f64>(2), |[from], to| {
            to.iter_mut().zip(from).for_each(|(to, from)| to.set(from.wide() as f32));
        })?;
        narrow.into_object()
    }
}

impl<E: Element + Copy + Default> Output<E> for NewArray<'_, E> {
    fn slots(&mut self, shape: &[usize]) -> Result<&mut [Slot<E>]> {
        if let Some(out) = &self.out {
            self.memory = Memory::Lent(borrow(out, shape).map_err(|error| raise(self.py, error))?);
        } else if !(shape.is_empty() && self.as_scalar) {
            self.memory = Memory::Fresh(empty(self.py, shape)?);
        }
        Ok(self.as_slots())
    }
}

/// The caller's `out`, if it can hold a result of this shape.
fn borrow<'py, E: Element>(
    out: &Object<'py>,
    shape: &[usize],
) -> PyResult<PyReadwriteArrayDyn<'py, E>> {
    let Some(array) =
        out.cast::<PyUntypedArray>().ok().filter(|_| !out.hasattr("mask").unwrap_or(true))
    else {
        let message =
            format!("out must be a NumPy array without a mask, not {}", out.get_type().name()?);
        return Err(PyTypeError::new_err(message));
    };
    let Ok(array) = array.cast::<PyArrayDyn<E>>() else {
        let wanted = E::get_dtype(out.py());
        let message = format!("out has dtype {}, but the result has dtype {wanted}", array.dtype());
        return Err(PyTypeError::new_err(message));
    };
    let fault = match () {
        _ if array.shape() != shape => {
            format!("has shape {}, but the result has shape {}", Tuple(array.shape()), Tuple(shape))
        }
        _ if !array.is_c_contiguous() => "must be C-contiguous".into(),
        _ if !array.is_aligned() => "must be aligned".into(),
        _ => match array.try_readwrite() {
            Ok(array) => return Ok(array),
            Err(BorrowError::NotWriteable) => "is read-only, but must be writable".into(),
            Err(_) => "is in use by another call".into(),
        },
    };
    Err(PyValueError::new_err(format!("out {fault}")))
}

/// A new array that holds no numbers yet. `PyArray::new` would panic where this raises `MemoryError`.
pub fn empty<'py, E: Element>(
    py: Python<'py>,
    shape: &[usize],
) -> Result<Bound<'py, PyArrayDyn<E>>> {
    let bytes = shape.iter().try_fold(size_of::<E>(), |bytes, &n| bytes.checked_mul(n.max(1)));
    if bytes.is_none_or(|bytes| bytes > isize::MAX as usize) {
        return Err(Error::OutOfMemory { shape: shape.to_vec() });
    }
    let mut axes: SmallVec<[npy_intp; 8]> = shape.iter().map(|&n| n as npy_intp).collect();
    let (rank, axes, dtype) =
        (axes.len() as _, axes.as_mut_ptr(), E::get_dtype(py).into_dtype_ptr());
    // SAFETY: NumPy takes over `dtype`, and returns a new array of that type or null.
    let array = unsafe {
        let array = PY_ARRAY_API.PyArray_Empty(py, rank, axes, dtype, 0);
        Bound::from_owned_ptr_or_err(py, array).map(|array| array.cast_into_unchecked())
    };
    array.map_err(|error| raise(py, error))
}
