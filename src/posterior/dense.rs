//! Small matrices of `f64`, whose rows are padded with zeros to whole packs.

use std::ops::{Index, IndexMut};

use crate::math::{Float, Pack, pack_starts, vectorized};

const LANES: usize = <f64 as Float>::LANES;
/// The rows of a product that are summed side by side.
const TILE: usize = 4;

/// `matrix[i]` is row i, with its padding.
#[derive(Clone)]
pub struct Dense {
    rows: usize,
    stride: usize,
    data: Vec<f64>,
}

impl Dense {
    pub fn zeros(rows: usize, columns: usize) -> Self {
        let stride = columns.next_multiple_of(LANES);
        Self { rows, stride, data: vec![0.0; rows.next_multiple_of(TILE) * stride] }
    }

    pub fn square(dim: usize) -> Self {
        Self::zeros(dim, dim)
    }

    /// From `dim` × `dim` numbers in C order.
    pub fn from_square(dim: usize, entries: &[f64]) -> Self {
        let mut matrix = Self::square(dim);
        for (i, row) in entries.chunks_exact(dim).enumerate() {
            matrix[i][..dim].copy_from_slice(row);
        }
        matrix
    }

    /// The opposite of [`from_square`](Self::from_square).
    pub fn write_square(&self, out: &mut [f64]) {
        for (i, row) in out.chunks_exact_mut(self.rows).enumerate() {
            row.copy_from_slice(&self[i][..self.rows]);
        }
    }

    pub fn rows(&self) -> usize {
        self.rows
    }

    pub fn clear(&mut self) {
        self.data.fill(0.0);
    }

    /// Rows i and j, where i < j.
    pub fn two_rows(&mut self, i: usize, j: usize) -> (&mut [f64], &mut [f64]) {
        let (before, after) = self.data.split_at_mut(j * self.stride);
        (&mut before[i * self.stride..][..self.stride], &mut after[..self.stride])
    }

    /// Becomes the transpose of a square matrix, and returns itself.
    pub fn transpose_of(&mut self, other: &Self) -> &Self {
        for i in 0..self.rows {
            let column = other.data[i..].iter().step_by(other.stride).take(other.rows);
            self[i].iter_mut().zip(column).for_each(|(to, from)| *to = *from);
        }
        self
    }

    /// Becomes the product A B.
    pub fn product_of(&mut self, a: &Self, b: &Self) {
        debug_assert!(self.rows == a.rows && self.stride == b.stride && b.rows <= a.stride);
        let tiles = self.data.chunks_exact_mut(TILE * b.stride);
        vectorized!(|simd| for (out, left) in tiles.zip(a.data.chunks_exact(TILE * a.stride)) {
            let left: [_; TILE] = std::array::from_fn(|i| &left[i * a.stride..][..b.rows]);
            for at in (0..b.stride).step_by(LANES) {
                let mut sums = [Pack::zero(simd); TILE];
                for k in 0..b.rows {
                    let right = Pack::load(simd, &b.data[k * b.stride + at..][..LANES]);
                    for (sum, left) in sums.iter_mut().zip(left) {
                        *sum = right.mul_add(Pack::splat(simd, left[k]), *sum);
                    }
                }
                for (i, sum) in sums.into_iter().enumerate() {
                    sum.store(&mut out[i * b.stride + at..][..LANES]);
                }
            }
        });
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
