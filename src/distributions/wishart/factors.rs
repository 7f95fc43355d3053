//! Factoring or inverting the scales, each once, in `f64`.

use crate::batch::{Context, Parameter, Reading, count, unravel};
use crate::distributions::matrices::MatrixReader;
use crate::error::Result;
use crate::linalg::Factorizer;
use crate::math::Float;
use crate::support::not_definite;

/// The matrices that a thread takes at once, so that they stay in cache.
pub fn block_length(dim: usize) -> usize {
    2048usize.div_ceil(dim * dim).next_multiple_of(Factorizer::batch(dim))
}

/// What is made of each matrix.
#[derive(Clone, Copy, PartialEq)]
pub enum Square {
    Cholesky,
    Inverse,
}

/// The ln det of each stored scale, and a `square` for each. Fails unless all are positive definite.
pub fn tabulate<T: Float>(
    cx: &Context,
    scale: &Parameter<T>,
    dim: usize,
    square: Square,
) -> Result<(Vec<f64>, Vec<f64>)> {
    let (events, shape) = (&scale.view().events(&[dim, dim])?, &scale.batch().distinct);
    let reader = |first| {
        let mut reader = MatrixReader::new(dim, events, None, shape, first);
        // Reading the parameter has made it so.
        reader.symmetric = true;
        move |cx: &Context, ln_dets: &mut [f64], out: &mut [f64]| {
            reader.next_block(cx, ln_dets.len())?;
            match square {
                Square::Cholesky => reader.cholesky(cx, ln_dets, out),
                Square::Inverse => reader.invert(cx, ln_dets, out),
            }
        }
    };
    let (block, cost) = (block_length(dim), Factorizer::cost(dim) * 2);
    let reading = Reading { shape, width: dim * dim, block, cost, reader };
    let (ln_dets, squares) = reading.tabulate(cx, 0..count(shape))?;
    if let Some(at) = ln_dets.iter().position(|&ln_det| ln_det == f64::NEG_INFINITY) {
        let matrix = &scale.data()[at * dim * dim..];
        return Err(not_definite(cx, scale.name(), unravel(at, shape), dim, matrix)?);
    }
    Ok((ln_dets, squares))
}
