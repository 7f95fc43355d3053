//! The product of a triangular matrix with its own transpose, exactly symmetric.
//!
//! Both kernels take the terms of each entry in the same order, and so agree to the last bit.

use super::microkernel::{groups, products, store_group};
use super::panels::{STRIP, columns};
use super::transpose::mirror_off_diagonal;
use super::{PanelMatrix, Triangle};
use crate::batch::{Context, Cost, Rows};
use crate::error::Result;
use crate::math::lanes::{dot, pack_at};
use crate::math::{Float, Pack, vectorized};

impl<T: Float> PanelMatrix<T> {
    /// Writes selfᵀ · self, exactly symmetric, for a triangular matrix.
    pub fn gram(&self, cx: &Context, triangle: Triangle, out: &mut [T]) -> Result<()> {
        let (dim, out) = (self.dim(), &mut out[..self.dim() * self.dim()]);
        if dim <= STRIP {
            self.gram_strip(cx, triangle, 0, out);
        } else {
            // No strip takes longer than this, so none is left waiting behind others in a run.
            let cost = Cost::multiply_adds::<T>(STRIP * dim * dim / 2);
            cx.for_each(Rows::new(out, STRIP * dim), cost, |first, run, cx| {
                for (strip, out) in (first..).zip(run.data.chunks_mut(STRIP * dim)) {
                    self.gram_strip(cx, triangle, strip * STRIP, out);
                }
                Ok(())
            })?;
        }
        mirror_off_diagonal(cx, dim, 0, out)
    }

    /// Writes the rows from `first` on, as far as the panel of their diagonal.
    fn gram_strip(&self, cx: &Context, triangle: Triangle, first: usize, out: &mut [T]) {
        // Packs overrun the ends of rows, so the right-hand panels go first and the rows in order.
        vectorized!(|simd| {
            let (dim, end) = (self.dim(), self.dim().min(first + STRIP));
            let panels = end.div_ceil(T::LANES);
            for left in cx.rows(panels).map(|done| (panels - 1 - done) * T::LANES) {
                for group in groups(first.max(left)..end) {
                    let terms = match triangle {
                        Triangle::Upper => 0..group.end.min(left + T::LANES),
                        Triangle::Lower => group.start..dim,
                    };
                    let own = columns(self.panel_of(group.start), group.start);
                    let sums = products(simd, group.len(), terms, own, self.panel_of(left));
                    let out = &mut out[(group.start - first) * dim + left..];
                    store_group(sums, group.len(), dim, out);
                }
            }
        });
    }
}

/// Writes L Lᵀ of `factors` that lie side by side, and returns Π Lₖₖ of each.
pub fn gram_side_by_side<T: Float>(dim: usize, factors: &[T], out: &mut [T]) -> [T; 16] {
    let width = dim * T::LANES;
    vectorized!(|simd| {
        let mut diagonal_product = Pack::splat(simd, T::ONE);
        for (i, own) in factors.chunks_exact(width).enumerate() {
            for (j, other) in factors[..(i + 1) * width].chunks_exact(width).enumerate() {
                let sum = dot(simd, &own[..(j + 1) * T::LANES], other);
                sum.store(&mut out[i * width + j * T::LANES..][..T::LANES]);
                sum.store(&mut out[j * width + i * T::LANES..][..T::LANES]);
            }
            diagonal_product = diagonal_product * pack_at(simd, own, i);
        }
        diagonal_product.to_array()
    })
}
