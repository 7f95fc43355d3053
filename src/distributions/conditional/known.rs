//! The known entries, from whichever triangle they were written in.

use crate::batch::{Context, View, zeroed};
use crate::error::{Error, Result};
use crate::linalg::MAX_DIM;
use crate::math::Float;
use crate::support::Support;

/// A symmetric matrix with a diagonal of 1, and NaN where nothing is known.
pub struct Known {
    pub dim: usize,
    pub entries: Vec<f64>,
}

impl Known {
    /// Where the two triangles differ within the tolerance, the lower one stands for both.
    pub fn read<T: Float>(cx: &Context, given: &View<T>) -> Result<Self> {
        let dim = match *given.shape() {
            [rows, columns] if rows == columns => rows,
            _ => return Err(given.wrong_shape("it must be one square matrix".into())),
        };
        Error::check_limit("dim", dim as i128, 2, MAX_DIM)?;
        let entry = |i: usize, j: usize| given.data[i * dim + j].wide();
        let refuse = |i, j, rule| {
            let (index, value) = (vec![i, j], entry(i, j));
            Err(Error::Invalid { name: given.name, index, measure: "is", value, rule })
        };
        let tolerance = Support::tolerance(dim);
        let mut entries = zeroed(dim * dim)?;
        for i in cx.rows(dim) {
            if (entry(i, i) - 1.0).abs() > tolerance {
                return refuse(i, i, "the diagonal must be 1 or NaN");
            }
            entries[i * dim + i] = 1.0;
            for j in 0..i {
                let (row, column) = if entry(i, j).is_nan() { (j, i) } else { (i, j) };
                let value = entry(row, column);
                if value.abs() >= 1.0 {
                    return refuse(row, column, "a known correlation must be above -1 and below 1");
                } else if (entry(j, i) - value).abs() > tolerance {
                    return refuse(j, i, "it must be NaN, or equal its mirror image");
                }
                (entries[i * dim + j], entries[j * dim + i]) = (value, value);
            }
        }
        cx.check().map(|()| Self { dim, entries })
    }

    pub fn get(&self, i: usize, j: usize) -> f64 {
        self.entries[i * self.dim + j]
    }

    pub fn has(&self, i: usize, j: usize) -> bool {
        !self.get(i, j).is_nan()
    }

    /// The places in `order`, before place k, of the variables that the one at k knows.
    pub fn earlier_neighbors(&self, order: &[usize], k: usize) -> Vec<usize> {
        (0..k).filter(|&j| self.has(order[k], order[j])).collect()
    }
}
