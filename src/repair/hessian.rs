//! Newton's step for the dual problem.
//!
//! Let A = P diag(λ) Pᵀ, and let A₊ be A with its negative eigenvalues set to 0. The derivative of
//! A₊ along H is P (Ω ∘ PᵀHP) Pᵀ, where Ωᵢⱼ = (λᵢ₊ + λⱼ₊)/(|λᵢ| + |λⱼ|). The dual's Hessian is
//! that map, from the pattern's entries of H to those of the result.
//!
//! Ω is 0 between two negative eigenvalues and 1 between two positive ones. So only the eigenvectors
//! on one side of 0 are needed, and the side that has fewer is taken. On the negative side the map
//! is the identity less that of 1 − Ω.

use std::iter::zip;

use super::blocks::Block;
use super::spectrum::Spectrum;
use crate::batch::Context;
use crate::completion::{Pattern, conjugate_gradients};
use crate::error::Result;
use crate::linalg::{Dense, add_scaled};

pub struct Hessian<'a> {
    pattern: &'a Pattern,
    /// Pᵀ, and P as a copy, which a product reads more quickly than a transposed view.
    axes: &'a Dense,
    vectors: Dense,
    /// The rows of Pᵀ on one side, and their rows of Ω or of Ω − 1.
    side: Dense,
    omega: Dense,
    /// The multiple of the identity that is added.
    shift: f64,
}

impl<'a> Hessian<'a> {
    /// The Hessian at the matrix with this spectrum, with `damping` added to its diagonal.
    pub fn new(pattern: &'a Pattern, spectrum: &'a Spectrum, damping: f64) -> Result<Self> {
        let Spectrum { values, axes } = spectrum;
        let negatives = values.partition_point(|&value| value <= 0.0);
        // Within a face, the map of Ω = 1 is not the identity.
        let is_negative = 2 * negatives < values.len() && values.len() == pattern.dim;
        let range = if is_negative { 0..negatives } else { negatives..values.len() };
        let omega = Dense::from_fn([range.len(), values.len()], |a, b| {
            let (own, other) = (values[range.start + a], values[b]);
            // An entry outside the side's own block stands for its mirror image too.
            if range.contains(&b) {
                if is_negative { -1.0 } else { 1.0 }
            } else {
                2.0 * own / (own.abs() + other.abs())
            }
        })?;
        let side = Dense::copy_of(axes.view().block(range, 0..pattern.dim))?;
        let vectors = Dense::copy_of(axes.view().transposed())?;
        let shift = damping + f64::from(is_negative);
        Ok(Self { pattern, axes, vectors, side, omega, shift })
    }

    fn times(&self, cx: &Context, vector: &[f64]) -> Result<Vec<f64>> {
        let half = self.pattern.multiply(cx, &self.side, vector)?;
        let mut rotated = Dense::product(cx, half.view(), self.vectors.view())?;
        zip(&mut rotated.data, &self.omega.data).for_each(|(entry, omega)| *entry *= omega);
        let half = Dense::product(cx, rotated.view(), self.axes.view())?;
        let mut product = self.pattern.of_product(cx, &half, &self.side)?;
        add_scaled(&mut product, self.shift, vector);
        Ok(product)
    }

    /// The Hessian's diagonal over a pattern, given the columns of `axes` and of `side` that its
    /// variables have. For a pair it is the leading term.
    fn diagonal(
        &self,
        cx: &Context,
        pattern: &Pattern,
        [axes, side]: [&Dense; 2],
    ) -> Result<Vec<f64>> {
        let squares = |a: &Dense| Dense::from_fn([a.rows, a.columns], |i, j| a[i][j].powi(2));
        let weighted = Dense::product(cx, self.omega.view(), squares(axes)?.view())?;
        let mut diagonal = pattern.of_product(cx, &weighted, &squares(side)?)?;
        diagonal.iter_mut().for_each(|entry| *entry = (*entry + self.shift).max(1e-15));
        Ok(diagonal)
    }

    /// The diagonal over a block, in the axes of the block's eigenvectors.
    fn block_diagonal(&self, cx: &Context, block: &Block) -> Result<Dense> {
        let size = block.variables.len();
        let rotated = |a: &Dense| {
            let columns = Dense::from_fn([a.rows, size], |k, i| a[k][block.variables[i]])?;
            Dense::product(cx, columns.view(), block.spectrum.axes.view().transposed())
        };
        let whole = Pattern::new(size, |_, _| true);
        whole.matrix(&self.diagonal(cx, &whole, [&rotated(self.axes)?, &rotated(&self.side)?])?)
    }

    /// Conjugate gradients, until Hessian · x is within `accuracy` of `right`. Returns x, and
    /// whether it got there.
    ///
    /// The preconditioner is the diagonal. Within each of some disjoint `blocks`, given with their
    /// positions, it is taken in the block's own axes, where the flat directions are coordinates.
    pub fn solve(
        &self,
        cx: &Context,
        blocks: &[(&Block, Vec<usize>)],
        right: Vec<f64>,
        accuracy: f64,
    ) -> Result<(Vec<f64>, bool)> {
        let diagonal = self.diagonal(cx, self.pattern, [self.axes, &self.side])?;
        let block_diagonals = blocks.iter().map(|(block, _)| self.block_diagonal(cx, block));
        let block_diagonals = block_diagonals.collect::<Result<Vec<_>>>()?;
        let precondition = |residual: &[f64]| -> Result<Vec<f64>> {
            let mut scaled: Vec<_> = zip(residual, &diagonal).map(|(r, d)| r / d).collect();
            for ((block, positions), diagonal) in zip(blocks, &block_diagonals) {
                let (axes, size) = (block.spectrum.axes.view(), diagonal.rows);
                let part = Dense::from_fn([size; 2], |i, j| residual[positions[i * size + j]])?;
                let mut part = part.rotated(cx, axes)?;
                zip(&mut part.data, &diagonal.data).for_each(|(r, d)| *r /= d);
                let part = part.rotated(cx, axes.transposed())?;
                zip(positions, part.data).for_each(|(&at, entry)| scaled[at] = entry);
            }
            Ok(scaled)
        };
        conjugate_gradients(
            self.pattern,
            |vector| self.times(cx, vector),
            precondition,
            right,
            |progress| progress.gain > 0.0 && self.pattern.norm(progress.residual) <= accuracy,
        )
    }
}
