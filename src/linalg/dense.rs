//! The matrices and vectors of `f64` that a solver makes as it goes.

use std::iter::zip;
use std::ops::{Index, IndexMut};

use super::{Matrix, multiply};
use crate::batch::{Context, zeroed};
use crate::error::Result;
use crate::math::lanes::dot;
use crate::math::{Float, vectorized};

/// A matrix that owns its entries, which lie row by row. `matrix[i]` is row i.
#[derive(Clone, Debug)]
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
            matrix[i].iter_mut().enumerate().for_each(|(j, out)| *out = entry(i, j));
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

    #[cfg(any(feature = "posterior", feature = "repair"))]
    pub fn as_faer(&self) -> faer::MatRef<'_, f64> {
        faer::MatRef::from_row_major_slice(&self.data, self.rows, self.columns)
    }

    #[cfg(any(feature = "posterior", feature = "repair"))]
    pub fn as_faer_mut(&mut self) -> faer::MatMut<'_, f64> {
        faer::MatMut::from_row_major_slice_mut(&mut self.data, self.rows, self.columns)
    }
}

impl Index<usize> for Dense {
    type Output = [f64];

    #[inline(always)]
    fn index(&self, row: usize) -> &[f64] {
        &self.data[row * self.columns..][..self.columns]
    }
}

impl IndexMut<usize> for Dense {
    #[inline(always)]
    fn index_mut(&mut self, row: usize) -> &mut [f64] {
        &mut self.data[row * self.columns..][..self.columns]
    }
}

/// Σ aᵢ bᵢ, of two vectors of one length.
pub fn inner_product(a: &[f64], b: &[f64]) -> f64 {
    let in_packs = a.len() - a.len() % f64::LANES;
    let rest: f64 = zip(&a[in_packs..], &b[in_packs..]).map(|(a, b)| a * b).sum();
    if in_packs == 0 { rest } else { rest + vectorized!(|simd| dot(simd, a, b).sum()) }
}

/// Adds `factor` times `other` to a vector.
#[inline]
pub fn add_scaled(vector: &mut [f64], factor: f64, other: &[f64]) {
    zip(vector, other).for_each(|(sum, term)| *sum += factor * term);
}

#[inline]
pub fn scale(vector: &mut [f64], factor: f64) {
    vector.iter_mut().for_each(|entry| *entry *= factor);
}
