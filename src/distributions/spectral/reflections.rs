//! Householder reflections, applied to two panels at once, which halves the waiting and the loads.

use crate::batch::zeroed;
use crate::error::Result;
use crate::linalg::below_diagonal;
use crate::math::{Float, Pack, Simd};

const LANES: usize = f64::LANES;

/// Hₖ = I − βₖ vₖ vₖᵀ for each k below d, where Hₖ acts on the coordinates from k on.
pub struct Reflections {
    dim: usize,
    /// The d − k entries of each vₖ, from the shortest to the longest.
    vectors: Vec<f64>,
    betas: Vec<f64>,
}

impl Reflections {
    pub fn new(dim: usize) -> Result<Self> {
        Ok(Self { dim, vectors: zeroed(below_diagonal(dim + 1))?, betas: zeroed(dim)? })
    }

    /// Makes Hₖ exchange x and ‖x‖ · e₀, so that v = x − ‖x‖ · e₀.
    #[inline(always)]
    pub fn set(&mut self, k: usize, mut x: impl Iterator<Item = f64>) {
        let v = &mut self.vectors[below_diagonal(self.dim - k)..][..self.dim - k];
        let (first, mut rest) = (x.next().unwrap_or_default(), 0.0);
        for (v, x) in v[1..].iter_mut().zip(x) {
            (*v, rest) = (x, rest + x * x);
        }
        // v₀ is −rest / sum if x₀ is positive and −sum if not, and neither form cancels.
        // `min` chooses between them, and drops the NaN of x = 0.
        let sum = first.abs() + (first * first + rest).sqrt();
        v[0] = (-rest / sum).min(sum.copysign(first));
        let squares = v[0] * v[0] + rest;
        self.betas[k] = if squares >= f64::TINY { 2.0 / squares } else { 0.0 };
    }

    /// a ← Hₖ a = a − β (v · a) v, for the vector a in each lane of two consecutive `panels`.
    #[inline(always)]
    pub fn apply<S: Simd>(&self, simd: S, k: usize, panels: &mut [f64]) {
        let v = &self.vectors[below_diagonal(self.dim - k)..][..self.dim - k];
        let (left, right) = panels.split_at_mut(self.dim * LANES);
        let (left, right) = (&mut left[k * LANES..], &mut right[k * LANES..]);
        // Odd and even terms have sums of their own, so that none waits for its last term.
        let (mut sums, mut others) = ([Pack::zero(simd); 2], [Pack::zero(simd); 2]);
        for ((&v, a), b) in v.iter().zip(left.chunks_exact(LANES)).zip(right.chunks_exact(LANES)) {
            let [a, b] =
                [Pack::load(simd, a).mul_add(v, sums[0]), Pack::load(simd, b).mul_add(v, sums[1])];
            (sums, others) = (others, [a, b]);
        }
        let (p, q) =
            ((sums[0] + others[0]) * -self.betas[k], (sums[1] + others[1]) * -self.betas[k]);
        for ((&v, a), b) in
            v.iter().zip(left.chunks_exact_mut(LANES)).zip(right.chunks_exact_mut(LANES))
        {
            p.mul_add(v, Pack::load(simd, a)).store(a);
            q.mul_add(v, Pack::load(simd, b)).store(b);
        }
    }
}
