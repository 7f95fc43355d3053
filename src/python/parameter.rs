//! Taking in a distribution's parameter.

use std::ptr::NonNull;

use numpy::prelude::*;
use numpy::{Element, PyUntypedArray};
use pyo3::prelude::*;
use pyo3::types::PyFloat;

use super::Object;
use super::input::{Precision, locate, unreadable};
use super::output::empty;
use crate::batch::{Intake, Layout, Parameter, View};
use crate::distributions::categorical::MAX_CATEGORIES;
use crate::math::Real;

type Array<'py> = Bound<'py, PyUntypedArray>;

/// A parameter in its dtype, and dense but for repeating batch axes.
pub struct Offer<'py> {
    name: &'static str,
    /// The array that the distribution keeps.
    pub kept: Array<'py>,
    /// The caller's array, if `kept` has yet to be copied from it.
    original: Option<Array<'py>>,
}

impl<'py> Offer<'py> {
    /// A `shared` array must be readable as it is, and must not change.
    pub fn new(
        name: &'static str,
        object: &Object<'py>,
        dtype: Option<&Object<'py>>,
        shared: bool,
    ) -> PyResult<Self> {
        let py = object.py();
        if shared {
            return Ok(Self { name, kept: object.clone().cast_into()?, original: None });
        }
        let clean = match Self::clean::<f64>(name, object, dtype)? {
            None => Self::clean::<f32>(name, object, dtype)?,
            offer => offer,
        };
        if let Some(offer) = clean {
            return Ok(offer);
        }
        let private =
            py.import("elliptope._parameters")?.call_method1("private", (name, object, dtype))?;
        Self::new(name, &private, dtype, true)
    }

    /// The usual case, for which Python would cost more than a small call does.
    fn clean<T: Real + Element>(
        name: &'static str,
        object: &Object<'py>,
        dtype: Option<&Object<'py>>,
    ) -> PyResult<Option<Self>> {
        let (py, own) = (object.py(), T::get_dtype(object.py()));
        if dtype.is_some_and(|dtype| !dtype.is(&own)) {
            return Ok(None);
        }
        if let Ok(number) = object.cast_exact::<PyFloat>().map(|number| T::of(number.value()))
            && (T::TINY..=T::HUGE).contains(&number.wide())
        {
            let kept = empty::<T>(py, &[])?;
            kept.readwrite().as_slice_mut()?[0] = number;
            return Ok(Some(Self { name, kept: kept.as_untyped().clone(), original: None }));
        }
        let is_clean = |array: &&Array| {
            let modest = (1..=MAX_CATEGORIES).contains(&(array.len() as u64));
            array.dtype().is(&own) && array.is_c_contiguous() && array.is_aligned() && modest
        };
        let Some(array) = object.cast_exact().ok().filter(is_clean) else { return Ok(None) };
        let kept = empty::<T>(py, array.shape())?.as_untyped().clone();
        Ok(Some(Self { name, kept, original: Some(array.clone()) }))
    }

    pub fn precision(&self) -> Precision {
        if self.kept.dtype().itemsize() == 4 { Precision::Single } else { Precision::Double }
    }

    /// What a constructor takes, once.
    pub fn intake<T: Real + Element>(&mut self, event_rank: usize) -> PyResult<Incoming<T>> {
        let name = self.name;
        let hold = |array: &Array| -> PyResult<_> {
            let (memory, layout) = locate(array)
                .filter(|(_, layout)| layout.is_compact(event_rank))
                .ok_or_else(|| unreadable(name))?;
            Ok((Held { _array: array.clone().unbind(), memory }, layout))
        };
        let ((kept, layout), original) =
            (hold(&self.kept)?, self.original.take().as_ref().map(hold).transpose()?);
        // Another thread may have resized the original meanwhile.
        if original.as_ref().is_some_and(|(held, _)| held.memory.len() != kept.memory.len()) {
            return Err(unreadable(name));
        }
        Ok(Incoming { name, kept, original: original.map(|(held, _)| held), layout })
    }
}

/// The memory of an [`Offer`].
pub struct Incoming<T> {
    name: &'static str,
    kept: Held<T>,
    original: Option<Held<T>>,
    layout: Layout,
}

impl<T: Real> Intake<T> for Incoming<T> {
    fn open(&mut self) -> (View<'_, T>, Option<&mut [T]>) {
        let (data, copy) = match &self.original {
            // SAFETY: beside an original, `kept` is a new array that nothing else has read.
            Some(original) => (original.as_ref(), Some(unsafe { self.kept.memory.as_mut() })),
            None => (self.kept.as_ref(), None),
        };
        (View { name: self.name, data, layout: self.layout.clone() }, copy)
    }

    fn keep(self) -> Parameter<T> {
        Parameter::new(self.name, self.kept, self.layout)
    }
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
        // SAFETY: as in `input::read`.
        unsafe { self.memory.as_ref() }
    }
}
