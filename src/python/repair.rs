//! `_core.repair`.

use numpy::prelude::*;
use numpy::{PyReadonlyArrayDyn, PyReadwriteArrayDyn};
use pyo3::prelude::*;

use super::input::Input;
use super::{Object, call};
use crate::batch::{Context, View};
use crate::repair::Request;

/// Repairs the matrices of a dense array in place. `entrywise` holds weights, lower and upper.
#[pyfunction]
pub fn repair(
    mut stack: PyReadwriteArrayDyn<f64>,
    fixed: Option<PyReadonlyArrayDyn<bool>>,
    entrywise: [Option<Object>; 3],
    min_eigenvalue: f64,
    decimals: Option<u32>,
    is_covariance: bool,
) -> PyResult<()> {
    let (shape, stack) = (stack.shape().to_vec(), stack.as_slice_mut()?);
    let (batch, dim) = (&shape[..shape.len() - 2], shape[shape.len() - 1]);
    let fixed = match &fixed {
        Some(masks) => Some(View::dense("fixed", masks.as_slice()?, masks.shape())),
        None => None,
    };
    let input = |name, at: usize| entrywise[at].as_ref().map(|it| Input::new(name, it)).transpose();
    let mut inputs = [input("weights", 0)?, input("lower", 1)?, input("upper", 2)?];
    call(|cx| {
        let [weights, lower, upper] = inputs.each_mut().map(|input| view(cx, input));
        let (weights, lower, upper) = (weights?, lower?, upper?);
        let request =
            Request { fixed, weights, lower, upper, min_eigenvalue, decimals, is_covariance };
        Ok(request.repair_stack(cx, batch, dim, stack)?)
    })
}

fn view<'a>(cx: &Context, input: &'a mut Option<Input>) -> PyResult<Option<View<'a, f64>>> {
    input.as_mut().map(|input| input.view(cx, input.shape().len().min(2))).transpose()
}
