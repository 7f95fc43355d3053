//! The matrices that the solver makes as it goes.

use crate::batch::{Context, zeroed};
use crate::error::Result;
use crate::linalg::{Matrix, multiply};

/// A matrix that owns its entries, which lie row by row.
#[derive(Clone)]
pub struct Dense {
    pub data: Vec<f64>,
    pub rows: usize,
    pub columns: usize,
}

impl Dense {
    pub fn zeros([rows, columns]: [usize; 2]) -> Result<Self> {
        Ok(Self { data: zeroed(rows * columns)?, rows, columns })
    }

    pub fn from_fn(shape: [usize; 2], entry: impl Fn(usize, usize) -> f64) -> Result<Self> {
        let mut matrix = Self::zeros(shape)?;
        for i in 0..matrix.rows {
            matrix.row_mut(i).iter_mut().enumerate().for_each(|(j, out)| *out = entry(i, j));
        }
        Ok(matrix)
    }

    pub fn copy_of(matrix: Matrix<f64>) -> Result<Self> {
        let mut copy = Self::zeros(matrix.shape())?;
        matrix.copy_to(&mut copy.data, copy.columns);
        Ok(copy)
    }

    pub fn product(cx: &Context, a: Matrix<f64>, b: Matrix<f64>) -> Result<Self> {
        let mut product = Self::zeros([a.shape()[0], b.shape()[1]])?;
        multiply(cx, a, b, &mut product.data)?;
        Ok(product)
    }

    /// Q A Qᵀ, where A is this matrix.
    pub fn rotated(&self, cx: &Context, q: Matrix<f64>) -> Result<Self> {
        Self::product(cx, Self::product(cx, q, self.view())?.view(), q.transposed())
    }

    pub fn view(&self) -> Matrix<'_, f64> {
        Matrix::new(&self.data, self.rows, self.columns)
    }

    pub fn at(&self, row: usize, column: usize) -> f64 {
        self.data[row * self.columns + column]
    }

    pub fn row(&self, row: usize) -> &[f64] {
        &self.data[row * self.columns..][..self.columns]
    }

    pub fn row_mut(&mut self, row: usize) -> &mut [f64] {
        &mut self.data[row * self.columns..][..self.columns]
    }
}
