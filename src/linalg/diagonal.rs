//! Reading the diagonals of many matrices, and summing terms that come one for each row.

use crate::math::{Float, unrolled};

/// Replaces `out` by the diagonals of the matrices that start at `starts` in `data`.
pub fn diagonals<T: Float>(dim: usize, data: &[T], starts: &[usize], out: &mut Vec<f64>) {
    out.resize(starts.len() * dim, 0.0);
    unrolled!(
        dim,
        for (out, &start) in out.chunks_exact_mut(dim).zip(starts) {
            let matrix = &data[start..][..dim * dim];
            out.iter_mut().enumerate().for_each(|(k, out)| *out = matrix[k * dim + k].wide());
        }
    );
}

/// Adds `dim` consecutive `terms` to each of `sums`.
pub fn add_row_sums(dim: usize, terms: &[f64], sums: &mut [f64]) {
    unrolled!(
        dim,
        for (sum, terms) in sums.iter_mut().zip(terms.chunks_exact(dim)) {
            *sum += terms.iter().sum::<f64>();
        }
    );
}
