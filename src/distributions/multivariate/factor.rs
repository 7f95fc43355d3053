//! The lower triangular L, from a full matrix.

use super::{PRECISION, SCALE_TRIL};
use crate::batch::{
    Context, Cost, Layout, Parameter, Rows, Unchecked, Violation, Workspace, count, join, unravel,
    zeroed,
};
use crate::error::{Defect, Error, Result};
use crate::linalg::{Factorizer, Matrices, Matrix, Order, factor_singular, solve};
use crate::math::Float;
use crate::math::lanes::scatter_lanes;
use crate::support::not_definite;

/// The L of each symmetric `given` matrix, and the error that names the first without this `clearance`.
///
/// With J the reversal of the variables, a precision matrix P has J P J = C Cᵀ and L = J C⁻ᵀ J.
/// Inverting P before factoring it would square its condition number.
pub(super) fn factor_matrices<T: Float>(
    cx: &Context,
    given: &Parameter<T>,
    dim: usize,
    clearance: f64,
) -> Result<(Parameter<T>, Option<Error>)> {
    let (name, size, shape) = (given.name(), dim * dim, &given.batch().distinct);
    let is_precision = name == PRECISION.name;
    let (mut factors, mut ranks) = (zeroed(given.data().len())?, zeroed(count(shape))?);
    let items = (Rows::new(&mut factors, size), Rows::new(&mut ranks, 1));
    cx.for_each(items, Factorizer::cost(dim), |first, (factors, ranks), cx| {
        let (mut exact, mut shifted) = (Factorizer::new(dim), Factorizer::shifted(dim, clearance));
        let block = Factorizer::batch(dim);
        let starts: Vec<usize> = (0..block).map(|i| i * size).collect();
        let (mut wide, mut reversed) = (zeroed(block * size)?, Vec::new());
        let blocks = factors.data.chunks_mut(block * size).zip(ranks.data.chunks_mut(block));
        for (first, (out, ranks)) in (first..).step_by(block).zip(blocks) {
            let mut data = &given.data()[first * size..][..out.len()];
            let variance = |row: usize| data[row * dim + row % dim].wide();
            if let Some(row) = (0..ranks.len() * dim).find(|&row| variance(row) < 0.0) {
                let (index, entry) = (unravel(first + row / dim, shape), [row % dim; 2]);
                let defect = Defect::Rule("the diagonal cannot be negative");
                return Err(Error::Entry { name, index, entry, value: variance(row), defect });
            }
            if is_precision {
                reversed.clear();
                reversed.extend(data.chunks(size).flat_map(|matrix| matrix.iter().rev()));
                data = &reversed;
            }
            let matrices = Matrices { data, starts: &starts[..ranks.len()], symmetric: true };
            let (wide, mut ln_dets) = (&mut wide[..out.len()], vec![0.0; ranks.len()]);
            exact.cholesky(cx, matrices, &mut ln_dets, wide)?;
            if clearance > 0.0 {
                shifted.factor(cx, matrices, &mut ln_dets)?;
            }
            for (i, (factor, rank)) in wide.chunks_mut(size).zip(ranks).enumerate() {
                let index = || unravel(first + i, shape);
                *rank = match (ln_dets[i] > f64::NEG_INFINITY, is_precision) {
                    (true, false) => dim,
                    (true, true) => invert_reversed(cx, dim, factor).map(|()| dim)?,
                    (false, true) => {
                        let matrix = &given.data()[(first + i) * size..];
                        return Err(not_definite(cx, name, index(), dim, matrix)?);
                    }
                    (false, false) => {
                        factor_singular(cx, dim, &data[i * size..], clearance, factor)?
                            .ok_or_else(|| Error::Indefinite { name, index: index() })?
                    }
                };
            }
            out.iter_mut().zip(wide).for_each(|(out, entry)| *out = T::of(*entry));
        }
        Ok(())
    })?;
    let singular = ranks.iter().position(|&rank| rank < dim);
    let error = |at| Error::Singular { name, index: unravel(at, shape), rank: ranks[at], dim };
    let factors = Unchecked::new(&SCALE_TRIL, given.layout.clone(), factors, None);
    Ok((factors.accept(), singular.map(error)))
}

/// Overwrites a lower triangular C with J C⁻ᵀ J.
fn invert_reversed(cx: &Context, dim: usize, factor: &mut [f64]) -> Result<()> {
    const LANES: usize = f64::LANES;
    let mut identity = Workspace::new(dim * dim.next_multiple_of(LANES))?;
    (0..dim).for_each(|k| identity[(k / LANES * dim + k) * LANES + k % LANES] = 1.0);
    let cost = Cost::multiply_adds::<f64>(LANES * dim * dim / 2);
    cx.for_each(Rows::new(&mut identity, dim * LANES), cost, |_, panels, cx| {
        solve(cx, Matrix::square(factor, dim), Order::Forward, panels.data);
        Ok(())
    })?;
    scatter_lanes(&identity, dim, factor);
    factor.reverse();
    Ok(())
}

/// The factors of a Student-t's scale matrices: those of its covariances, times √((ν − 2)/ν).
pub(super) fn shrink_to_scale<T: Float>(
    cx: &Context,
    df: &Parameter<T>,
    factors: &Parameter<T>,
    dim: usize,
) -> Result<Parameter<T>> {
    let rule = "a covariance needs df above 2, so pass a scale_matrix instead";
    df.view().require(cx, |df| df.wide() > 2.0, |df| Violation::entry(&[], df, rule))?;
    let batch = factors.batch().with(df.name(), &df.batch())?;
    let stored = join(&batch.distinct, &[dim, dim]);
    let mut shrunk = zeroed(count(&stored))?;
    cx.for_each(Rows::new(&mut shrunk, dim * dim), Cost::scalar(dim * dim), |first, run, _| {
        let mut dfs = df.gather(&batch.distinct, first);
        let mut starts = factors.layout.outer(2).index(&batch.distinct, first);
        for out in run.data.chunks_exact_mut(dim * dim) {
            let df = dfs.take(1)[0].wide().min(f64::MAX);
            let (ratio, factor) = (((df - 2.0) / df).sqrt(), &factors.data()[starts.step()..]);
            out.iter_mut().zip(factor).for_each(|(out, entry)| *out = T::of(entry.wide() * ratio));
        }
        Ok(())
    })?;
    let mut layout = Layout { shape: join(&batch.shape, &[dim, dim]), ..Layout::dense(&stored) };
    let repeating = (0..stored.len()).filter(|&axis| stored[axis] < layout.shape[axis]);
    repeating.for_each(|axis| layout.strides[axis] = 0);
    Ok(Unchecked::new(&SCALE_TRIL, layout, shrunk, None).accept())
}
