//! `_core.repair`.

use numpy::prelude::*;
use numpy::{PyReadonlyArrayDyn, PyReadwriteArrayDyn};
use pyo3::prelude::*;

use super::call;
use crate::batch::View;
use crate::repair::repair_stack;

/// Repairs the matrices of a dense array in place.
#[pyfunction]
pub fn repair(
    mut stack: PyReadwriteArrayDyn<f64>,
    fixed: Option<PyReadonlyArrayDyn<bool>>,
    min_eigenvalue: f64,
) -> PyResult<()> {
    let (shape, stack) = (stack.shape().to_vec(), stack.as_slice_mut()?);
    let (batch, dim) = (&shape[..shape.len() - 2], shape[shape.len() - 1]);
    let fixed = match &fixed {
        Some(masks) => Some(View::dense("fixed", masks.as_slice()?, masks.shape())),
        None => None,
    };
    Ok(call(|cx| repair_stack(cx, batch, dim, stack, fixed, min_eigenvalue))?)
}
