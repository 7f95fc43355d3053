//! Factoring symmetric matrices: a large one by itself, or small ones side by side.

use super::{Square, below_diagonal};
use crate::batch::{Pulse, zeroed};
use crate::error::Result;
use crate::math::{Pack, Real, Simd, vectorized};

/// Factors symmetric matrices of one size, as diag(σ) · R · diag(σ) with R = UᵀU.
pub struct Factorizer<T> {
    pub upper: Square<T>,
    /// Uₖₖ² − 1.
    pub pivots: Vec<T>,
    /// 1/σ.
    pub inverse_scales: Vec<T>,
}

impl<T: Real> Factorizer<T> {
    pub fn new(dim: usize) -> Result<Self> {
        Ok(Self {
            upper: Square::new(dim)?,
            pivots: zeroed(dim)?,
            inverse_scales: vec![T::ONE; dim.next_multiple_of(T::LANES)],
        })
    }

    /// Factors the symmetric part of the matrix that `data` starts with, and says whether it is
    /// positive definite. Unless it is `scaled`, σ is 1. Knowing it to be `symmetric` saves time.
    pub fn factor(
        &mut self,
        data: &[T],
        scaled: bool,
        symmetric: bool,
        pulse: &Pulse,
    ) -> Result<bool> {
        let (dim, half) = (self.pivots.len(), T::of(0.5));
        for (k, inverse) in self.inverse_scales[..dim].iter_mut().enumerate().filter(|_| scaled) {
            if !(data[k * dim + k] > T::ZERO) {
                return Ok(false);
            }
            *inverse = T::of(1.0 / data[k * dim + k].wide().sqrt());
        }
        vectorized!(|simd| for k in pulse.rows(dim) {
            let (row, own) = (&data[k * dim..], self.inverse_scales[k]);
            if symmetric {
                for panel in k / T::LANES..self.upper.panels() {
                    let at = panel * T::LANES;
                    let entries =
                        Pack::load(simd, &row[at..]).keep_first(dim - at) * Pack::splat(simd, own);
                    self.upper.store(
                        k,
                        panel,
                        entries * Pack::load(simd, &self.inverse_scales[at..]),
                    );
                }
            } else {
                let entries =
                    row.iter().zip(data[k..].iter().step_by(dim)).zip(&self.inverse_scales[..k]);
                self.upper.set_column(
                    k,
                    entries.map(|((&a, &b), &other)| (a + half * (b - a)) * other * own),
                );
            }
            self.upper.set(k, k, if scaled { T::ZERO } else { row[k] - T::ONE });
        });
        self.upper.factor(&mut self.pivots, pulse)
    }
}

/// The largest matrices that [`pivots_side_by_side`] is quicker for.
pub const SIDE_BY_SIDE: usize = 32;

/// The pivots that [`Factorizer`] finds, but for a small matrix in each lane, where a matrix
/// by itself would leave lanes idle. A matrix that is not positive definite gets a pivot that
/// is not above −1.
///
/// `lower` holds the lower triangles, a pack for each entry, and its diagonal gets the pivots.
#[inline(always)]
pub fn pivots_side_by_side<T: Real, S: Simd>(simd: S, dim: usize, scaled: bool, lower: &mut [T]) {
    let one = Pack::splat(simd, T::ONE);
    let [mut inverse_scales, mut inverse_pivots, mut row] = [[one; SIDE_BY_SIDE]; 3];
    let place = |k: usize, j: usize| (below_diagonal(k + 1) + j) * T::LANES;
    // A = L·D·Lᵀ: `lower` takes L, and `row` is row k of L·D.
    for k in 0..dim {
        let variance = Pack::load(simd, &lower[place(k, k)..]);
        let mut pivot = variance - 1.0;
        if scaled {
            (inverse_scales[k], pivot) = (1.0 / variance.sqrt(), Pack::zero(simd));
        }
        for j in 0..k {
            let mut entry =
                Pack::load(simd, &lower[place(k, j)..]) * inverse_scales[j] * inverse_scales[k];
            for (&earlier, l) in row[..j].iter().zip(lower[place(j, 0)..].chunks_exact(T::LANES)) {
                entry = earlier.mul_add(-Pack::load(simd, l), entry);
            }
            let l = entry * inverse_pivots[j];
            (row[j], pivot) = (entry, entry.mul_add(-l, pivot));
            l.store(&mut lower[place(k, j)..]);
        }
        inverse_pivots[k] = 1.0 / (pivot + 1.0);
        pivot.store(&mut lower[place(k, k)..]);
    }
}
