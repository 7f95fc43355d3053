//! Orthonormal rows from a matrix. Its square is never formed, which would cost half its digits.

use faer::dyn_stack::{MemBuffer, MemStack};
use faer::linalg::svd::{ComputeSvdVectors, svd, svd_scratch};
use faer::{Col, Mat, MatRef, Par};

use super::dense::{Dense, add_multiple, dot, scale};
use crate::batch::{Context, Cost};
use crate::error::{Obstacle, Result};

/// A row that projections shorten by more than this has lost digits, and is projected again.
const MOST_SHORTENING: f64 = 1e-3;

/// Factors `rows` as `lower` · Q by the modified Gram–Schmidt process, and leaves Q in `rows`.
///
/// A row that is exactly a combination of earlier ones becomes 0.
pub fn orthonormalize(rows: &mut Dense, lower: &mut Dense) {
    lower.clear();
    for k in 0..rows.dim() {
        let mut square = dot(&rows[k], &rows[k]);
        if square < MOST_SHORTENING.powi(2) * dot(&lower[k], &lower[k]) {
            (0..k).for_each(|j| lower[k][j] += project_out(rows, j, k));
            square = dot(&rows[k], &rows[k]);
        }
        lower[k][k] = square.sqrt();
        scale(&mut rows[k], if square > 0.0 { 1.0 / lower[k][k] } else { 0.0 });
        (k + 1..rows.dim()).for_each(|i| lower[i][k] = project_out(rows, k, i));
    }
}

/// Removes from a row its component along an earlier `unit` row, and returns that component.
fn project_out(rows: &mut Dense, unit: usize, row: usize) -> f64 {
    let (unit, row) = rows.two_rows(unit, row);
    let component = dot(row, unit);
    add_multiple(row, -component, unit);
    component
}

/// The singular values of a square matrix, largest first, and its left singular vectors as rows.
pub fn singular_directions(cx: &Context, matrix: MatRef<f64>) -> Result<(Vec<f64>, Mat<f64>)> {
    let dim = matrix.nrows();
    let (mut values, mut vectors) = (Col::zeros(dim), Mat::zeros(dim, dim));
    cx.blocking(Cost::scalar(0), |_| {
        let (left, right) = (ComputeSvdVectors::Full, ComputeSvdVectors::No);
        let room = svd_scratch::<f64>(dim, dim, left, right, Par::Seq, Default::default());
        let (values, vectors) = (values.as_mut().as_diagonal_mut(), Some(vectors.as_mut()));
        let mut room = MemBuffer::new(room);
        svd(matrix, values, vectors, None, Par::Seq, MemStack::new(&mut room), Default::default())
            .map_err(|_| Obstacle::Unsolved { task: "a singular value decomposition" }.into())
    })?;
    Ok((values.iter().copied().collect(), vectors.transpose().to_owned()))
}
