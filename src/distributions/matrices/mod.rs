//! What every distribution of correlation or covariance matrices does with its factors.
//!
//! Each result is finished while its block of rows is still in cache.

mod bartlett;
mod fixed;
mod full;
mod quadratic_form;
mod reader;
mod split;

pub use self::bartlett::{Bartlett, GammaShapes, Variates};
pub use self::fixed::unpivot;
#[cfg(feature = "posterior")]
pub use self::full::multiply_factor;
pub use self::full::sample_matrices;
#[cfg(feature = "gpu")]
pub use self::quadratic_form::quadratic_form_shape;
pub use self::quadratic_form::sample_quadratic_forms;
pub use self::reader::MatrixReader;
pub use self::split::split_covariance;
use crate::batch::{Context, Rows, clear, zeroed};
use crate::error::Result;
use crate::family::{FactorRows, MatrixLaw, RowBlock};
use crate::math::{Float, Slot, unrolled, vectorized};
use crate::random::Draws;

/// Writes diag(σ) · L of each draw, where the factors are drawn from their first row on.
pub fn sample_factors<T: Float>(
    cx: &Context,
    law: &dyn MatrixLaw<T>,
    draws: &Draws,
    out: &mut [Slot<T>],
) -> Result<()> {
    let (dim, team) = (law.dim(), law.team_size());
    cx.for_each(Rows::new(out, team * dim * dim), law.row_cost() * dim * team, |first, run, cx| {
        write_factors(cx, &mut *law.factor_rows(draws, first * team)?, dim, clear(cx, run.data)?)
    })
}

/// Fills `out` with the next rows of diag(σ) · L.
pub fn write_factors<T: Float>(
    cx: &Context,
    source: &mut dyn FactorRows<T>,
    dim: usize,
    mut out: &mut [T],
) -> Result<()> {
    while !out.is_empty() {
        let (block, sigmas) = source.next_block(cx, out.len() / dim, out)?;
        if !sigmas.is_empty() {
            scale_rows(dim, &block, sigmas, out);
        }
        // Only a factor of several blocks takes long enough to listen for Ctrl-C within it.
        if block.rows.end < dim {
            cx.check()?;
        }
        out = &mut out[block.row_count() * dim..];
    }
    Ok(())
}

/// Multiplies each row by its σ. A diagonal entry stays finite, and at least `TINY`.
fn scale_rows<T: Float>(dim: usize, block: &RowBlock, sigmas: &[T], out: &mut [T]) {
    #[inline(always)]
    fn scale<T: Float>(dim: usize, rows: std::ops::Range<usize>, sigmas: &[T], out: &mut [T]) {
        let factors = out.chunks_exact_mut(rows.len() * dim).zip(sigmas.chunks_exact(rows.len()));
        for (factor, sigmas) in factors {
            for ((k, row), &sigma) in rows.clone().zip(factor.chunks_exact_mut(dim)).zip(sigmas) {
                let diagonal = (row[k] * sigma).within(T::TINY, T::HUGE);
                // Taking a few of the zeros too spares the loop a ragged end.
                let end = k.next_multiple_of(8).min(dim);
                row[..end].iter_mut().for_each(|entry| *entry *= sigma);
                row[k] = diagonal;
            }
        }
    }
    unrolled!(
        dim,
        scale(dim, 0..dim, sigmas, out),
        vectorized!(|_simd| scale(dim, block.rows.clone(), sigmas, out))
    );
}

/// Some rows of consecutive factors, in a buffer that a pack may be read from anywhere in.
pub struct Strip<'a, T> {
    /// How many factors of the run come before these.
    pub done: usize,
    pub block: RowBlock,
    pub rows: &'a [T],
    /// Of each row, or none for a correlation.
    pub sigmas: &'a [T],
}

/// Calls `visit` on the rows of the next `factors` of a `source`, in order. A factor that is too
/// large for one block comes in strips of at least `height` rows, but for its last.
pub fn for_each_strip<T: Float>(
    cx: &Context,
    source: &mut dyn FactorRows<T>,
    dim: usize,
    factors: usize,
    height: usize,
    mut visit: impl FnMut(Strip<T>) -> Result<()>,
) -> Result<()> {
    let total = factors * dim;
    let capacity = RowBlock::most_rows(dim).max(height.min(dim)).min(total);
    let (mut rows, mut sigmas) = (zeroed(capacity * dim + T::LANES)?, Vec::new());
    let mut done = 0;
    while done < total {
        let (mut block, first_sigmas) =
            source.next_block(cx, capacity.min(total - done), &mut rows)?;
        sigmas.clear();
        sigmas.extend_from_slice(first_sigmas);
        while block.rows.end < dim && block.rows.len() < capacity {
            let (room, out) = (capacity - block.rows.len(), &mut rows[block.rows.len() * dim..]);
            let (more, more_sigmas) = source.next_block(cx, room, out)?;
            sigmas.extend_from_slice(more_sigmas);
            block.rows.end = more.rows.end;
        }
        let count = block.row_count();
        visit(Strip { done: done / dim, block, rows: &rows, sigmas: &sigmas })?;
        done += count;
        if !done.is_multiple_of(dim) {
            cx.check()?;
        }
    }
    Ok(())
}
