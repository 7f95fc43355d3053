//! Checking and factoring the scales, each once, in `f64`.

use crate::batch::{Context, Parameter, Reading, count, unravel};
use crate::distributions::matrices::MatrixReader;
use crate::error::Result;
use crate::linalg::Factorizer;
use crate::math::Float;
use crate::support::{Support, not_definite};

/// What has been worked out from each stored matrix of a parameter.
pub struct Factors {
    pub ln_dets: Vec<f64>,
    /// Their lower Cholesky factors.
    pub matrices: Vec<f64>,
}

impl Factors {
    /// Fails unless all the matrices are in the `support`.
    pub fn of_parameter<T: Float>(
        cx: &Context,
        parameter: &Parameter<T>,
        support: Support,
    ) -> Result<Self> {
        let (ln_dets, matrices) =
            tabulate(cx, parameter, Some(support), &|reader, cx, ln_dets, out| {
                reader.cholesky(cx, ln_dets, out)
            })?;
        match ln_dets.iter().position(|&ln_det| ln_det == f64::NEG_INFINITY) {
            None => Ok(Self { ln_dets, matrices }),
            Some(position) => {
                let index = unravel(position, &parameter.batch().distinct);
                let dim = parameter.shape()[parameter.shape().len() - 1];
                let matrix = &parameter.data()[position * dim * dim..];
                Err(not_definite(cx, parameter.name(), index, dim, matrix)?)
            }
        }
    }
}

/// The inverse of each stored matrix of a parameter that has been checked.
pub fn inverses<T: Float>(cx: &Context, parameter: &Parameter<T>) -> Result<Vec<f64>> {
    Ok(tabulate(cx, parameter, None, &|reader, cx, ln_dets, out| reader.invert(cx, ln_dets, out))?
        .1)
}

/// The matrices that a thread takes at once, so that they stay in cache.
pub fn block_length(dim: usize) -> usize {
    2048usize.div_ceil(dim * dim).next_multiple_of(Factorizer::batch(dim))
}

type WriteSquares<'a, T> =
    dyn Fn(&mut MatrixReader<T>, &Context, &mut [f64], &mut [f64]) -> Result<()> + Sync + 'a;

/// The ln det of each stored matrix, and the square that `write` makes of it.
fn tabulate<T: Float>(
    cx: &Context,
    parameter: &Parameter<T>,
    support: Option<Support>,
    write: &WriteSquares<T>,
) -> Result<(Vec<f64>, Vec<f64>)> {
    let dim = parameter.shape()[parameter.shape().len() - 1];
    let (events, shape) = (&parameter.view().events(&[dim, dim])?, &parameter.batch().distinct);
    let reader = |first| {
        let mut reader = MatrixReader::new(dim, events, support, shape, first);
        move |cx: &Context, ln_dets: &mut [f64], out: &mut [f64]| {
            reader.next_block(cx, ln_dets.len())?;
            write(&mut reader, cx, ln_dets, out)
        }
    };
    let (block, cost) = (block_length(dim), Factorizer::cost(dim) * 2);
    Reading { shape, width: dim * dim, block, cost, reader }.tabulate(cx, 0..count(shape))
}
