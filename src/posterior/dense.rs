//! Square matrices of `f64`, whose rows are padded with zeros to whole packs.

use std::ops::{Index, IndexMut};

use faer::{Accum, MatMut, MatRef, Par};

use crate::math::{Float, Pack, pack_starts, vectorized};

const LANES: usize = <f64 as Float>::LANES;

/// `matrix[i]` is row i, with its padding.
pub struct Dense {
    dim: usize,
    stride: usize,
    data: Vec<f64>,
}

impl Dense {
    pub fn zeros(dim: usize) -> Self {
        let stride = dim.next_multiple_of(LANES);
        Self { dim, stride, data: vec![0.0; dim * stride] }
    }

    pub fn dim(&self) -> usize {
        self.dim
    }

    pub fn view(&self) -> MatRef<'_, f64> {
        MatRef::from_row_major_slice_with_stride(&self.data, self.dim, self.dim, self.stride)
    }

    pub fn view_mut(&mut self) -> MatMut<'_, f64> {
        let padded = MatMut::from_row_major_slice_mut(&mut self.data, self.dim, self.stride);
        padded.subcols_mut(0, self.dim)
    }

    /// Its entries row by row, without the padding.
    pub fn to_vec(&self) -> Vec<f64> {
        self.data.chunks(self.stride).flat_map(|row| &row[..self.dim]).copied().collect()
    }

    pub fn clear(&mut self) {
        self.data.fill(0.0);
    }

    /// Rows i and j, where i < j.
    pub fn two_rows(&mut self, i: usize, j: usize) -> (&mut [f64], &mut [f64]) {
        let (before, after) = self.data.split_at_mut(j * self.stride);
        (&mut before[i * self.stride..][..self.stride], &mut after[..self.stride])
    }

    /// Becomes the product A B.
    pub fn product_of(&mut self, a: MatRef<f64>, b: MatRef<f64>) {
        faer::linalg::matmul::matmul(self.view_mut(), Accum::Replace, a, b, 1.0, Par::Seq);
    }
}

impl Index<usize> for Dense {
    type Output = [f64];

    #[inline(always)]
    fn index(&self, row: usize) -> &[f64] {
        &self.data[row * self.stride..][..self.stride]
    }
}

impl IndexMut<usize> for Dense {
    #[inline(always)]
    fn index_mut(&mut self, row: usize) -> &mut [f64] {
        &mut self.data[row * self.stride..][..self.stride]
    }
}

/// Σ aᵢ bᵢ, of two padded rows.
pub fn dot(a: &[f64], b: &[f64]) -> f64 {
    debug_assert!(a.len() == b.len() && a.len().is_multiple_of(LANES));
    vectorized!(|simd| {
        let mut sum = Pack::zero(simd);
        for (a, b) in a.chunks_exact(LANES).zip(b.chunks_exact(LANES)) {
            sum = Pack::load(simd, a).mul_add(Pack::load(simd, b), sum);
        }
        sum.sum()
    })
}

/// y += factor · x, of two padded rows.
pub fn add_multiple(y: &mut [f64], factor: f64, x: &[f64]) {
    debug_assert!(y.len() == x.len() && x.len().is_multiple_of(LANES));
    vectorized!(|simd| for at in pack_starts(x) {
        let y = &mut y[at..][..LANES];
        Pack::load(simd, &x[at..][..LANES]).mul_add(factor, Pack::load(simd, y)).store(y);
    });
}

pub fn scale(row: &mut [f64], factor: f64) {
    row.iter_mut().for_each(|entry| *entry *= factor);
}
