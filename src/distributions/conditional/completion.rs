//! The completion of largest determinant: the draw whose normals z are all 0.
//!
//! It is also the mean, since z and −z are equally likely.

use super::flaw::blame;
use super::growth::Growth;
use super::lanes::LaneLayout;
use super::{Known, Plan};
use crate::batch::{Context, zeroed};
use crate::distributions::matrices::unpivot;
use crate::error::Result;
use crate::family::FixedEntries;
use crate::linalg::{Factorizer, PanelMatrix, Triangle};
use crate::math::Float;

/// The known entries and their completion, if that is positive definite once rounded to `T`.
pub fn complete<T: Float>(cx: &Context, known: &Known, plan: &Plan) -> Result<FixedEntries<T>> {
    let dim = known.dim;
    let product = completion(cx, plan)?;
    let (mut center, mut columns) = (zeroed(dim * dim)?, Vec::new());
    for (i, row) in cx.rows(dim).zip(center.chunks_exact_mut(dim)) {
        for (j, out) in row.iter_mut().enumerate() {
            *out = T::of(if known.has(i, j) { known.get(i, j) } else { product[i * dim + j] });
        }
        columns.push((0..dim).filter(|&j| j != i && known.has(i, j)).map(|j| j as u32).collect());
    }
    if !Factorizer::new(dim).is_definite(cx, &center)? {
        return Err(blame(cx, (0..dim).collect(), &|i, j| center[i * dim + j].wide())?);
    }
    Ok(FixedEntries { center, columns, ranges: Vec::new() })
}

/// L Lᵀ of the factor whose normals are all 0, with the variables in their own order.
fn completion(cx: &Context, plan: &Plan) -> Result<Vec<f64>> {
    let dim = plan.steps.len();
    let mut growth = Growth::new(plan, LaneLayout::Entries)?;
    let mut upper = PanelMatrix::new(dim)?;
    let zeros = vec![0.0; dim + f64::LANES];
    for (k, step) in plan.steps.iter().enumerate() {
        cx.check()?;
        let row = growth.next_row(step, &zeros, &[1.0]);
        (k - step.earlier..=k).zip(row).for_each(|(j, &entry)| upper.set(j, k, entry));
    }
    let mut product = zeroed(dim * dim)?;
    upper.gram(cx, Triangle::Upper, &mut product)?;
    if let Some(pivots) = &plan.pivots {
        unpivot(cx, pivots, &mut zeroed(dim * dim)?, &mut product);
    }
    cx.check().map(|()| product)
}
