//! Writing results straight into NumPy arrays.

use numpy::npyffi::npy_intp;
use numpy::prelude::*;
use numpy::{Element, PY_ARRAY_API, PyArrayDyn, PyReadwriteArrayDyn};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::types::PyTuple;
use smallvec::SmallVec;

use super::arguments::coerce;
use super::input::Precision;
use super::{Object, raise};
use crate::batch::{Output, View, map};
use crate::error::{Error, Result};
use crate::math::Real;

/// The result of a call: a new array, a NumPy scalar, or the caller's `out`.
pub struct NewArray<'py, E: Element> {
    py: Python<'py>,
    out: Option<Object<'py>>,
    place: Place<'py, E>,
}

enum Place<'py, E: Element> {
    Scalar([E; 1]),
    Fresh(Bound<'py, PyArrayDyn<E>>),
    Lent(PyReadwriteArrayDyn<'py, E>),
}

impl<'py, E: Element + Default> NewArray<'py, E> {
    pub fn new(py: Python<'py>) -> Self {
        Self { py, out: None, place: Place::Scalar([E::default()]) }
    }

    /// Writes into `out`, unless that is `None`.
    pub fn or_given(out: &Object<'py>) -> Self {
        Self { out: (!out.is_none()).then(|| out.clone()), ..Self::new(out.py()) }
    }

    pub fn into_object(mut self) -> PyResult<Object<'py>> {
        match (&mut self.place, self.out) {
            (_, Some(out)) => Ok(out),
            (Place::Fresh(array), _) => Ok(array.clone().into_any()),
            (Place::Lent(array), _) => Ok(array.as_any().clone()),
            (Place::Scalar(value), _) => {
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

    fn borrow(&self, out: &Object<'py>, shape: &[usize]) -> PyResult<Place<'py, E>> {
        coerce(self.py, "check_out", (out, PyTuple::new(self.py, shape)?, E::get_dtype(self.py)))?;
        let array = out.cast::<PyArrayDyn<E>>()?.try_readwrite();
        // `out` is looked at once more, since another thread may have reshaped it meanwhile.
        let array = array.ok().filter(|array| array.shape() == shape && array.is_c_contiguous());
        array.map(Place::Lent).ok_or_else(|| PyValueError::new_err("out is in use by another call"))
    }
}

impl<'py, T: Real + Element> NewArray<'py, T> {
    /// The result, in the type that `precision` returns.
    pub fn finish(mut self, precision: Precision) -> PyResult<Object<'py>> {
        if precision != Precision::Narrowed {
            return self.into_object();
        }
        let shape =
            if let Place::Fresh(array) = &self.place { array.shape().to_vec() } else { Vec::new() };
        let mut narrow = NewArray::<f32>::new(self.py);
        map(
            &shape,
            [&View::dense("", self.reserved(), &shape)],
            &mut narrow,
            0.5,
            |[from], to| {
                to.iter_mut().zip(from).for_each(|(to, from)| *to = from.wide() as f32);
            },
        )?;
        narrow.into_object()
    }
}

impl<E: Element + Default> Output<E> for NewArray<'_, E> {
    fn reserve(&mut self, shape: &[usize]) -> Result<&mut [E]> {
        if let Some(out) = &self.out {
            self.place = self.borrow(out, shape).map_err(|error| raise(self.py, error))?;
        } else if !shape.is_empty() {
            self.place = Place::Fresh(empty(self.py, shape)?);
        }
        Ok(self.reserved())
    }

    fn reserved(&mut self) -> &mut [E] {
        match &mut self.place {
            Place::Scalar(value) => value,
            // SAFETY: nothing else has seen this array yet.
            Place::Fresh(array) => unsafe { array.as_slice_mut() }.unwrap_or_default(),
            Place::Lent(array) => array.as_slice_mut().unwrap_or_default(),
        }
    }
}

/// A new array. `PyArray::new` would panic where this raises `MemoryError`.
pub fn empty<'py, E: Element>(
    py: Python<'py>,
    shape: &[usize],
) -> Result<Bound<'py, PyArrayDyn<E>>> {
    let bytes = shape.iter().try_fold(size_of::<E>(), |bytes, &n| bytes.checked_mul(n.max(1)));
    if bytes.is_none_or(|bytes| bytes > isize::MAX as usize) {
        return Err(Error::OutOfMemory { shape: shape.to_vec() });
    }
    let mut axes: SmallVec<[npy_intp; 8]> = shape.iter().map(|&n| n as npy_intp).collect();
    let dtype = E::get_dtype(py).into_dtype_ptr();
    // SAFETY: NumPy takes over `dtype`, and returns a new array of that type or null.
    let array = unsafe {
        let array = PY_ARRAY_API.PyArray_Empty(py, axes.len() as _, axes.as_mut_ptr(), dtype, 0);
        Bound::from_owned_ptr_or_err(py, array).map(|array| array.cast_into_unchecked())
    };
    array.map_err(|error| raise(py, error))
}
