//! Reading NumPy arrays: in place where that is possible, and otherwise through a copy.

use numpy::prelude::*;
use numpy::{Element, PyUntypedArray};
use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;
use pyo3::types::{PyFloat, PyInt};

use super::Object;
use super::array::{Array, Precision, locate};
use super::output::NewArray;
use crate::batch::{Context, Cost, Layout, Output, View, map};
use crate::error::Result;
use crate::linalg::MAX_DIM;
use crate::math::DefaultFloatMode;
use crate::support::label::Labels;
use crate::support::square_dim;

/// Whether the core can take this as it is. The Python layer converts anything else first.
#[pyfunction]
pub fn can_read(object: &Object) -> bool {
    Content::of(object).is_some()
}

/// An array argument of real numbers.
pub struct Input<'py> {
    pub name: &'static str,
    py: Python<'py>,
    content: Content<'py>,
    /// What is read if the array cannot be as it is.
    copy: Option<Array<'py>>,
}

enum Content<'py> {
    Array(Array<'py>, Dtype),
    /// One number, with its dtype if it is a NumPy scalar, and room for it as any element type.
    Number(f64, Option<Dtype>, [u64; 1]),
}

/// NumPy's kind of a dtype, and its size in bytes.
type Dtype = (u8, usize);

impl<'py> Content<'py> {
    fn of(object: &Object<'py>) -> Option<Self> {
        if object.is_exact_instance_of::<PyFloat>() || object.is_exact_instance_of::<PyInt>() {
            return Some(Self::Number(object.extract().ok()?, None, [0]));
        }
        let Ok(array) = object.cast_exact::<PyUntypedArray>() else {
            return Self::of_scalar(object);
        };
        let descriptor = array.dtype();
        let dtype @ (_, size) = (descriptor.kind(), descriptor.itemsize());
        let known = matches!(dtype, (b'f', 2 | 4 | 8) | (b'i' | b'u' | b'b', 1 | 2 | 4 | 8));
        let mut axes = array.shape().iter().zip(array.strides());
        let readable = known
            && descriptor.is_native_byteorder() != Some(false)
            && array.is_aligned()
            && axes
                .all(|(&length, &bytes)| length <= 1 || bytes >= 0 && bytes % size as isize == 0);
        readable.then(|| Self::Array(array.clone(), dtype))
    }

    /// The NumPy scalars that single draws come as.
    fn of_scalar(object: &Object<'py>) -> Option<Self> {
        fn dtype_if<E: Readable>(object: &Object) -> Option<Dtype> {
            object.get_type().is(E::get_dtype(object.py()).typeobj()).then_some(E::DTYPE)
        }
        let dtype =
            [dtype_if::<f64>, dtype_if::<f32>, dtype_if::<i64>].iter().find_map(|of| of(object))?;
        // Not every thread's floating-point mode would keep a subnormal float32 as it is widened.
        let number = DefaultFloatMode::run(|| object.extract()).ok()?;
        Some(Self::Number(number, Some(dtype), [0]))
    }

    /// A Python number has none.
    fn dtype(&self) -> Option<Dtype> {
        match *self {
            Self::Array(_, dtype) => Some(dtype),
            Self::Number(_, dtype, _) => dtype,
        }
    }
}

/// A type that an input can be read as.
pub trait Readable: Element + bytemuck::Pod + Default {
    const DTYPE: Dtype;

    fn from_real(number: f64) -> Self;
    fn from_integer(number: i64) -> Self;
}

macro_rules! readable {
    ($($element:ty = $kind:literal),*) => {$(
        impl Readable for $element {
            const DTYPE: Dtype = ($kind, size_of::<Self>());

            fn from_real(number: f64) -> Self {
                number as Self
            }

            fn from_integer(number: i64) -> Self {
                number as Self
            }
        }
    )*};
}

readable!(f32 = b'f', f64 = b'f', i64 = b'i');

impl<'py> Input<'py> {
    pub fn new(name: &'static str, object: &Object<'py>) -> PyResult<Self> {
        let message = || format!("{name} must be a number, or an aligned array of native numbers");
        Self::of(name, object).ok_or_else(|| PyTypeError::new_err(message()))
    }

    /// `None` for an object that cannot be read as it is.
    pub fn of(name: &'static str, object: &Object<'py>) -> Option<Self> {
        Content::of(object).map(|content| Self { name, py: object.py(), content, copy: None })
    }

    pub fn precision(&self) -> Precision {
        match (&self.content, self.content.dtype()) {
            (&Content::Number(x, ..), None) if f64::from(x as f32) == x => Precision::Single,
            (_, Some((b'f', 4) | (_, ..=2))) => Precision::Single,
            (_, Some((b'f', _))) => Precision::Double,
            _ => Precision::Narrowed,
        }
    }

    /// Whether its dtype is float32, or `None` for a Python number, which has no dtype.
    pub fn is_float32(&self) -> Option<bool> {
        self.content.dtype().map(|dtype| dtype == f32::DTYPE)
    }

    /// The smallest normal number of its dtype.
    pub fn tiny(&self) -> f64 {
        match self.content.dtype() {
            Some((b'f', 2)) => half::f16::MIN_POSITIVE.into(),
            Some((b'f', 4)) => f32::MIN_POSITIVE.into(),
            _ => f64::MIN_POSITIVE,
        }
    }

    /// Whether rounding it to `f32` could make a number 0 or infinite.
    pub fn is_float64(&self) -> bool {
        self.content.dtype().is_none_or(|dtype| dtype == f64::DTYPE)
    }

    pub fn shape(&self) -> &[usize] {
        if let Content::Array(array, _) = &self.content { array.shape() } else { &[] }
    }

    pub fn labels(&mut self, cx: &Context) -> PyResult<Labels<'_>> {
        Ok(match self.content {
            Content::Array(_, (b'i' | b'b', _) | (b'u', ..=4)) => {
                Labels::Integers(self.view(cx, 0)?)
            }
            _ => Labels::Floats(self.view(cx, 0)?),
        })
    }

    /// The numbers as `E`, with the last `event_rank` axes dense: in place if they are already.
    pub fn view<E: Readable>(&mut self, cx: &Context, event_rank: usize) -> PyResult<View<'_, E>> {
        if event_rank == 2 && self.shape().last() > Some(&(MAX_DIM as usize)) {
            // A matrix that NumPy has broadcast is refused before it is spelled out.
            square_dim(self.name, self.shape())?;
        }
        if !self.is_in_place::<E>(|layout| layout.has_dense_events(event_rank)) {
            self.copy = Some(self.converted::<E>(cx, event_rank)?);
        }
        let name = self.name;
        match (&mut self.content, &self.copy) {
            (Content::Array(array, _), Some(copy)) => {
                // The axes that were cut to length 1 have a stride of 0, and so repeat again.
                let mut view = read(name, copy);
                view.layout.shape = array.shape().into();
                Ok(view)
            }
            (Content::Array(array, _), None) => Ok(read(name, array)),
            (Content::Number(number, _, room), _) => {
                let room = &mut bytemuck::cast_slice_mut(room)[..1];
                room[0] = E::from_real(*number);
                Ok(View::dense(name, room, &[]))
            }
        }
    }

    /// Whether it needs no copy to be read as `E` with a layout that is `suitable`.
    pub fn is_in_place<E: Readable>(&self, suitable: impl Fn(&Layout) -> bool) -> bool {
        let Content::Array(array, dtype) = &self.content else { return true };
        *dtype == E::DTYPE && (array.is_c_contiguous() || suitable(&locate::<E>(array).1))
    }

    /// A new array of `E` in C order, in which each batch axis that repeats has length 1.
    pub fn converted<E: Readable>(&self, cx: &Context, event_rank: usize) -> PyResult<Array<'py>> {
        let mut out = NewArray::<E>::always_array(self.py);
        let Content::Array(array, dtype) = &self.content else {
            let Content::Number(number, ..) = self.content else { unreachable!() };
            out.slots(&[])?[0].set(E::from_real(number));
            return Ok(out.into_object()?.cast_into()?);
        };
        let job = Conversion { cx, array, event_rank, out: &mut out };
        match dtype {
            (b'f', 2) => job.run(|bits| E::from_real(half::f16::from_bits(bits).into())),
            (b'f', 4) => job.run(|x: f32| E::from_real(x.into())),
            (b'f', _) => job.run(E::from_real),
            (b'i', 1) => job.run(|x: i8| E::from_integer(x.into())),
            (b'i', 2) => job.run(|x: i16| E::from_integer(x.into())),
            (b'i', 4) => job.run(|x: i32| E::from_integer(x.into())),
            (b'i', _) => job.run(E::from_integer),
            (b'b', _) => job.run(|x: u8| E::from_integer((x != 0).into())),
            (_, 1) => job.run(|x: u8| E::from_integer(x.into())),
            (_, 2) => job.run(|x: u16| E::from_integer(x.into())),
            (_, 4) => job.run(|x: u32| E::from_integer(x.into())),
            _ => job.run(|x: u64| E::from_real(x as f64)),
        }?;
        Ok(out.into_object()?.cast_into()?)
    }
}

struct Conversion<'a, E> {
    cx: &'a Context<'a>,
    array: &'a Array<'a>,
    event_rank: usize,
    out: &'a mut dyn Output<E>,
}

impl<E: Readable> Conversion<'_, E> {
    fn run<F: bytemuck::Pod + Default + Sync>(self, convert: impl Fn(F) -> E + Sync) -> Result<()> {
        let from = read::<F>("", self.array);
        let shape = from.layout.stored_events(self.event_rank);
        map(self.cx, &shape, [&from], self.out.slots(&shape)?, Cost::scalar(1), |[from], to| {
            to.iter_mut().zip(from).for_each(|(to, &from)| to.set(convert(from)));
        })
    }
}

fn read<'a, E: bytemuck::Pod>(name: &'static str, array: &'a Array) -> View<'a, E> {
    let (memory, layout) = locate(array);
    // SAFETY: the memory is the array's, which is alive while it is borrowed. Like any reader of a
    // NumPy array we cannot stop other threads writing to it, but every bit pattern is an `E`, and
    // no index is trusted because a number was checked earlier.
    View { name, data: unsafe { memory.as_ref() }, layout }
}
