//! Symmetric matrices that are 0 outside some entries, held as vectors of those entries.

use std::iter::zip;

use crate::batch::Context;
use crate::error::Result;
use crate::linalg::{Dense, inner_product, multiply_symmetric};

/// The diagonal, and then some pairs of entries that mirror each other.
pub struct Pattern {
    pub dim: usize,
    /// The row and the column of each pair's lower entry, in ascending order.
    pub pairs: Vec<[usize; 2]>,
}

impl Pattern {
    pub fn new(dim: usize, has: impl Fn(usize, usize) -> bool) -> Self {
        let below = (0..dim).flat_map(|i| (0..i).map(move |j| [i, j]));
        Self { dim, pairs: below.filter(|&[i, j]| has(i, j)).collect() }
    }

    pub fn len(&self) -> usize {
        self.dim + self.pairs.len()
    }

    pub fn entries(&self) -> impl Iterator<Item = [usize; 2]> {
        (0..self.dim).map(|i| [i, i]).chain(self.pairs.iter().copied())
    }

    /// Where a vector holds entry (i, j), if it does.
    pub fn position(&self, i: usize, j: usize) -> Option<usize> {
        let pair = || self.pairs.binary_search(&[i.max(j), i.min(j)]).ok();
        if i == j { Some(i) } else { pair().map(|pair| self.dim + pair) }
    }

    /// The inner product of two matrices, in which a pair counts twice.
    pub fn dot(&self, a: &[f64], b: &[f64]) -> f64 {
        let ((a, a_pairs), (b, b_pairs)) = (a.split_at(self.dim), b.split_at(self.dim));
        inner_product(a, b) + 2.0 * inner_product(a_pairs, b_pairs)
    }

    pub fn norm(&self, vector: &[f64]) -> f64 {
        self.dot(vector, vector).sqrt()
    }

    /// A symmetric matrix, with the one that `vector` stands for added.
    pub fn add(&self, vector: &[f64], mut matrix: Dense) -> Dense {
        for ([i, j], term) in zip(self.entries(), vector) {
            matrix[i][j] += term;
            matrix[j][i] = matrix[i][j];
        }
        matrix
    }

    pub fn matrix(&self, vector: &[f64]) -> Result<Dense> {
        Ok(self.add(vector, Dense::zeros([self.dim; 2])?))
    }

    /// A H, where H is the matrix that `vector` stands for.
    pub fn multiply(&self, cx: &Context, a: &Dense, vector: &[f64]) -> Result<Dense> {
        if !self.is_sparse() {
            return Dense::product(cx, a.view(), self.matrix(vector)?.view());
        }
        let mut product = Dense::zeros([a.rows, self.dim])?;
        for k in cx.rows(a.rows) {
            let (from, to) = (&a[k], &mut product[k]);
            zip(&mut *to, zip(from, vector)).for_each(|(to, (from, h))| *to = from * h);
            for (&[i, j], h) in zip(&self.pairs, &vector[self.dim..]) {
                to[i] += h * from[j];
                to[j] += h * from[i];
            }
        }
        Ok(product)
    }

    /// This pattern's entries of A H A, for a symmetric A and the H that `vector` stands for.
    pub fn between(&self, cx: &Context, a: &Dense, vector: &[f64]) -> Result<Vec<f64>> {
        let mut whole = Dense::zeros([self.dim; 2])?;
        multiply_symmetric(cx, self.multiply(cx, a, vector)?.view(), a.view(), &mut whole.data)?;
        Ok(self.entries().map(|[i, j]| whole[i][j]).collect())
    }

    /// This pattern's entries of the symmetric part of AᵀB.
    pub fn of_product(&self, cx: &Context, a: &Dense, b: &Dense) -> Result<Vec<f64>> {
        if !self.is_sparse() {
            let whole = Dense::product(cx, a.view().transposed(), b.view())?;
            let symmetric_part = |[i, j]: [usize; 2]| (whole[i][j] + whole[j][i]) / 2.0;
            return Ok(self.entries().map(symmetric_part).collect());
        }
        let mut vector = vec![0.0; self.len()];
        for (a, b) in cx.rows(a.rows).map(|k| (&a[k], &b[k])) {
            zip(&mut vector, zip(a, b)).for_each(|(sum, (a, b))| *sum += a * b);
            for (sum, &[i, j]) in zip(&mut vector[self.dim..], &self.pairs) {
                *sum += (a[i] * b[j] + a[j] * b[i]) / 2.0;
            }
        }
        cx.check().map(|()| vector)
    }

    /// Whether visiting the pairs one by one is quicker than a product of whole matrices.
    fn is_sparse(&self) -> bool {
        self.pairs.len() <= 16 + self.dim * self.dim / 64
    }
}
