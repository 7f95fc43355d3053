//! Orthogonal factorisations. None forms a matrix's square, which would cost half its digits.

use super::dense::{Dense, add_multiple, dot, scale};
use crate::batch::Context;

/// A row that projections shorten by more than this has lost digits, and is projected again.
const MOST_SHORTENING: f64 = 1e-3;
/// The rows of data that are taken in at once.
const BLOCK_ROWS: usize = 256;
/// Jacobi's method converges quadratically, and takes about ten sweeps.
const MOST_SWEEPS: usize = 60;

/// Factors `rows` as `lower` · Q by the modified Gram–Schmidt process, and leaves Q in `rows`.
///
/// A row that is exactly a combination of earlier ones becomes 0.
pub fn orthonormalize(rows: &mut Dense, lower: &mut Dense) {
    lower.clear();
    for k in 0..rows.rows() {
        let mut square = dot(&rows[k], &rows[k]);
        if square < MOST_SHORTENING.powi(2) * dot(&lower[k], &lower[k]) {
            (0..k).for_each(|j| lower[k][j] += project_out(rows, j, k));
            square = dot(&rows[k], &rows[k]);
        }
        lower[k][k] = square.sqrt();
        scale(&mut rows[k], if square > 0.0 { 1.0 / lower[k][k] } else { 0.0 });
        (k + 1..rows.rows()).for_each(|i| lower[i][k] = project_out(rows, k, i));
    }
}

/// Removes from a row its component along an earlier `unit` row, and returns that component.
fn project_out(rows: &mut Dense, unit: usize, row: usize) -> f64 {
    let (unit, row) = rows.two_rows(unit, row);
    let component = dot(row, unit);
    add_multiple(row, -component, unit);
    component
}

/// Updates a lower-triangular `root` C so that C Cᵀ grows by x xᵀ for each row x of `data`.
pub fn extend_root(root: &mut Dense, data: &[f64]) {
    let dim = root.rows();
    for block in data.chunks(BLOCK_ROWS * dim) {
        let mut variables = Dense::zeros(dim, dim + block.len() / dim);
        for k in 0..dim {
            let entries = root[k][..dim].iter().chain(block[k..].iter().step_by(dim));
            variables[k].iter_mut().zip(entries).for_each(|(to, from)| *to = *from);
        }
        orthonormalize(&mut variables, root);
    }
}

/// The singular values of a square matrix, largest first, and its left singular vectors as rows.
///
/// This is Hestenes's one-sided Jacobi method: pairs of rows are turned until all are orthogonal.
pub fn singular_directions(cx: &Context, mut matrix: Dense) -> (Vec<f64>, Dense) {
    let dim = matrix.rows();
    let mut turned = Dense::square(dim);
    (0..dim).for_each(|k| turned[k][k] = 1.0);
    for _ in 0..MOST_SWEEPS {
        let mut is_orthogonal = true;
        for (i, j) in cx.rows(dim).flat_map(|j| (0..j).map(move |i| (i, j))) {
            if let Some(angle) = orthogonalizing_angle(&matrix[i], &matrix[j]) {
                turn(matrix.two_rows(i, j), angle);
                turn(turned.two_rows(i, j), angle);
                is_orthogonal = false;
            }
        }
        if is_orthogonal {
            break;
        }
    }
    let mut ranked: Vec<_> = (0..dim).map(|k| (dot(&matrix[k], &matrix[k]).sqrt(), k)).collect();
    ranked.sort_by(|a, b| b.0.total_cmp(&a.0));
    let mut directions = Dense::square(dim);
    for (place, &(_, k)) in ranked.iter().enumerate() {
        directions[place].copy_from_slice(&turned[k]);
    }
    (ranked.into_iter().map(|(value, _)| value).collect(), directions)
}

/// The sine and cosine of the least turn that makes two rows orthogonal, unless they are already.
fn orthogonalizing_angle(a: &[f64], b: &[f64]) -> Option<(f64, f64)> {
    let (aa, bb, ab) = (dot(a, a), dot(b, b), dot(a, b));
    let rounding = f64::EPSILON * (a.len() as f64).sqrt() * aa.sqrt() * bb.sqrt();
    // What is left of a dependent row shrinks for ever, and never becomes orthogonal.
    let is_negligible = aa.min(bb) < f64::EPSILON.powi(4) * aa.max(bb);
    (ab.abs() > rounding && !is_negligible)
        .then(|| libm::sincos(libm::atan(2.0 * ab / (bb - aa)) / 2.0))
}

fn turn((a, b): (&mut [f64], &mut [f64]), (sin, cos): (f64, f64)) {
    for (a, b) in a.iter_mut().zip(b) {
        (*a, *b) = (cos * *a - sin * *b, sin * *a + cos * *b);
    }
}
