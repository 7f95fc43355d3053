//! The known entries.

use crate::batch::{Context, View, zeroed};
use crate::error::{Defect, Error, Result};
use crate::linalg::MAX_DIM;
use crate::math::Float;

/// A symmetric matrix with a diagonal of 1, and NaN where nothing is known.
pub struct Known {
    pub dim: usize,
    pub entries: Vec<f64>,
}

impl Known {
    /// Widens a matrix that has been cleaned, and refuses a correlation of ±1 or beyond.
    pub fn read<T: Float>(cx: &Context, given: &View<T>) -> Result<Self> {
        let [dim, _] = *given.shape() else {
            return Err(given.wrong_shape("must be one square matrix".into()));
        };
        Error::check_limit("dim", dim as i128, 2, MAX_DIM)?;
        let mut entries = zeroed(dim * dim)?;
        for i in cx.rows(dim) {
            for j in 0..dim {
                let value = given.data[i * dim + j].wide();
                if i != j && value.abs() >= 1.0 {
                    let (name, entry, defect) = (given.name, [i, j], Defect::Perfect);
                    return Err(Error::Entry { name, index: vec![], entry, value, defect });
                }
                entries[i * dim + j] = value;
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
