//! What the seen cells of a row say, given Σ = L Lᵀ and the row's mean.
//!
//! Let y be L⁻¹ times the row's residual, with 0 in the gaps. Factor the gaps' columns of L⁻¹ as
//! Qᵀ Fᵀ, with orthonormal rows in Q and a lower-triangular F. If the gaps hold r, the whole row's
//! squared distance is
//!
//! ```text
//! ‖y − Qᵀc‖² + ‖c + Fᵀ r‖²        c = Q y
//! ```
//!
//! The first term is the distance of the seen cells, whose covariance has the determinant
//! det(L)² det(F)². The second makes r normal, as F⁻ᵀ(z − c) for a standard normal z.

use std::iter::repeat_n;

use crate::batch::Context;
use crate::error::Result;
use crate::linalg::{Dense, Matrix, add_scaled, inner_product, multiply, triangulate};
use crate::posterior::data::Kept;
use crate::posterior::priors::inverse_columns;

/// The rows that are whitened in one product.
const BLOCK: usize = 96;

/// One row's seen cells.
#[derive(Default)]
pub struct Projection {
    /// Their squared Mahalanobis distance.
    pub distance: f64,
    /// c, with a number for each gap.
    pub coefficients: Vec<f64>,
    /// F, row by row.
    factor: Vec<f64>,
}

impl Projection {
    pub fn gaps(&self) -> usize {
        self.coefficients.len()
    }

    /// ln det F.
    pub fn ln_det(&self) -> f64 {
        self.factor.iter().step_by(self.gaps() + 1).map(|&entry| libm::log(entry)).sum()
    }

    /// Replaces x by F⁻ᵀ x.
    pub fn solve(&self, x: &mut [f64]) {
        for i in (0..x.len()).rev() {
            let row = &self.factor[i * x.len()..];
            x[i] /= row[i];
            let (earlier, own) = x.split_at_mut(i);
            add_scaled(earlier, -own[0], row);
        }
    }
}

/// Calls `work` with the projection of each of some `rows`, in order.
pub fn project(
    cx: &Context,
    (kept, rows): (&Kept, &[usize]),
    (factor, means): (&Dense, &Dense),
    mut work: impl FnMut(&Projection),
) -> Result<()> {
    let (dim, columns) = (factor.rows, inverse_columns(factor)?);
    let (stride, block) = (columns.columns, BLOCK.min(rows.len()));
    let (mut residuals, mut whitened) =
        (Dense::zeros([block, dim])?, Dense::zeros([block, stride])?);
    let (mut projection, mut gaps, mut q) = (Projection::default(), Vec::new(), Vec::new());
    for rows in rows.chunks(BLOCK) {
        cx.check()?;
        for (i, &row) in rows.iter().enumerate() {
            let (group, cells) = kept.row(row);
            for ((out, cell), mean) in residuals[i].iter_mut().zip(cells).zip(&means[group]) {
                *out = if cell.is_nan() { 0.0 } else { cell - mean };
            }
        }
        let residuals = Matrix::new(&residuals.data, rows.len(), dim);
        multiply(cx, residuals, columns.view(), &mut whitened.data[..rows.len() * stride])?;

        for (&row, y) in rows.iter().zip(whitened.data.chunks_mut(stride)) {
            // Series that start late have the same gaps in row after row.
            if kept.survey.gaps > 0 && !kept.gaps_in(row).eq(gaps.iter().copied()) {
                gaps.clear();
                gaps.extend(kept.gaps_in(row));
                q.clear();
                gaps.iter().for_each(|&column| q.extend_from_slice(&columns[column]));
                projection.factor.resize(gaps.len().pow(2), 0.0);
                if !gaps.is_empty() {
                    triangulate(
                        cx,
                        repeat_n(dim, gaps.len()),
                        0.0,
                        &mut q,
                        &mut projection.factor,
                    )?;
                }
            }
            projection.coefficients.clear();
            for axis in q.chunks(stride) {
                let coefficient = inner_product(axis, y);
                add_scaled(y, -coefficient, axis);
                projection.coefficients.push(coefficient);
            }
            projection.distance = inner_product(y, y);
            work(&projection);
        }
    }
    Ok(())
}
