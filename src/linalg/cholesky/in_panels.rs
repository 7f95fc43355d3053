//! The Cholesky factor U of a matrix in panels, and solving with it.
//!
//! A panel is as wide as a group of rows is high, so [`GROUP`] stands for both.

use std::ops::Range;

use crate::batch::{Context, Cost, Rows};
use crate::error::Result;
use crate::linalg::PanelMatrix;
use crate::linalg::microkernel::{GROUP, Order, each_row, groups, products, substitute};
use crate::linalg::panels::{STRIP, columns};
use crate::math::lanes::pack_at;
use crate::math::{Float, Pack, vectorized};

/// The part of a factor that lies above its diagonal, as far as it is known, and each 1/Uₖₖ.
#[derive(Clone, Copy)]
struct Factor<'a, T> {
    panels: &'a [T],
    panel_size: usize,
    inverse_diagonal: &'a [T],
}

impl<T: Float> Factor<'_, T> {
    /// Forward substitution with Uᵀ, in some `rows` of a panel that is 0 above row `start`.
    fn substitute(self, start: usize, rows: Range<usize>, panel: &mut [T]) {
        debug_assert!(rows.start.is_multiple_of(GROUP));
        vectorized!(|simd| for group in groups(rows.clone()) {
            let top = group.start;
            let scales = &self.inverse_diagonal[group.clone()];
            substitute(
                simd,
                Order::Forward,
                [group, start..top],
                columns(&self.panels[top / T::LANES * self.panel_size..], top),
                #[inline(always)]
                |i, rest| rest * Pack::splat(simd, scales[i]),
                panel,
            );
        });
    }
}

impl<T: Float> PanelMatrix<T> {
    fn as_factor<'a>(&'a self, inverse_diagonal: &'a [T]) -> Factor<'a, T> {
        Factor { panels: &self.data, panel_size: self.panel_size(), inverse_diagonal }
    }

    /// Overwrites a panel B with U⁻ᵀB, where U is above this diagonal and has those 1/Uₖₖ.
    pub(in crate::linalg) fn solve(&self, cx: &Context, inverse_diagonal: &[T], panel: &mut [T]) {
        let (dim, factor) = (self.dim(), self.as_factor(inverse_diagonal));
        for top in cx.rows(dim.div_ceil(STRIP)).map(|strip| strip * STRIP) {
            factor.substitute(0, top..dim.min(top + STRIP), panel);
        }
    }
}

impl PanelMatrix<f64> {
    /// Factors A = UᵀU, given the upper triangle of A − I. Returns whether A is positive definite.
    ///
    /// U is left above the diagonal. `pivots_m1` gets Uₖₖ² − 1, which keeps its digits when A is close
    /// to the identity, and `inverse_diagonal` gets 1/Uₖₖ.
    pub(super) fn factor(
        &mut self,
        cx: &Context,
        pivots_m1: &mut [f64],
        inverse_diagonal: &mut [f64],
    ) -> Result<bool> {
        let (dim, panel_size) = (self.dim(), self.panel_size());
        for strip in (0..dim).step_by(STRIP).map(|top| top..dim.min(top + STRIP)) {
            let (panels, right) = self.data.split_at_mut(strip.end.div_ceil(GROUP) * panel_size);
            if !factor_corner(panels, panel_size, strip.clone(), pivots_m1, inverse_diagonal) {
                return Ok(false);
            }
            let factor = Factor { panels, panel_size, inverse_diagonal };
            let cost = Cost::multiply_adds::<f64>(STRIP * GROUP * strip.end);
            cx.for_each(Rows::new(right, panel_size), cost, |_, run, _| {
                let panels = run.data.chunks_exact_mut(panel_size);
                panels.for_each(|panel| factor.substitute(0, strip.clone(), panel));
                Ok(())
            })?;
        }
        Ok(true)
    }

    /// Overwrites `out` with U⁻ᵀ, for the U that [`factor`](Self::factor) left.
    pub(super) fn invert_factor(
        &self,
        cx: &Context,
        inverse_diagonal: &[f64],
        out: &mut Self,
    ) -> Result<()> {
        let (dim, factor) = (self.dim(), self.as_factor(inverse_diagonal));
        let items = Rows::new(&mut out.data, STRIP * dim);
        cx.for_each(items, Cost::multiply_adds::<f64>(STRIP * dim * dim / 2), |first, run, cx| {
            for (number, panels) in (first..).zip(run.data.chunks_mut(STRIP * dim)) {
                invert_columns(cx, factor, number * STRIP, panels);
            }
            Ok(())
        })
    }
}

/// Writes some `panels` of U⁻ᵀ, from column `first` on. They share each fetch of a strip of U.
fn invert_columns(cx: &Context, factor: Factor<f64>, first: usize, panels: &mut [f64]) {
    let dim = factor.panel_size / GROUP;
    for top in cx.rows(dim - first).step_by(STRIP).map(|done| first + done) {
        let lefts = (first..).step_by(GROUP);
        for (left, panel) in lefts.zip(panels.chunks_exact_mut(factor.panel_size)) {
            let rows = top.max(left)..dim.min(top + STRIP);
            panel[rows.start * GROUP..rows.end * GROUP].fill(0.0);
            for k in rows.start..rows.end.min(left + GROUP) {
                panel[k * GROUP + k - left] = 1.0;
            }
            factor.substitute(left, rows, panel);
        }
    }
}

/// Factors the part of a `strip` of rows that is on the diagonal, where the `panels` end.
fn factor_corner(
    panels: &mut [f64],
    panel_size: usize,
    strip: Range<usize>,
    pivots_m1: &mut [f64],
    inverse_diagonal: &mut [f64],
) -> bool {
    const { assert!(GROUP == f64::LANES, "a group of columns is a panel") };
    groups(strip).all(|group| {
        let own = group.start / GROUP * panel_size;
        let (panels, right) = panels.split_at_mut(own + panel_size);
        let (pivots_m1, scales) =
            (&mut pivots_m1[group.clone()], &mut inverse_diagonal[group.clone()]);
        factor_group(group.start, &mut panels[own..], pivots_m1, scales);
        let factor = Factor { panels, panel_size, inverse_diagonal };
        let right = right.chunks_exact_mut(panel_size);
        right.for_each(|panel| factor.substitute(0, group.clone(), panel));
        pivots_m1.iter().all(|&pivot_m1| pivot_m1 > -1.0)
    })
}

/// Factors the square of a panel that is on the diagonal, whose first row is `top`:
///
/// ```text
/// rest = Aᵢⱼ − Σₖ₍<ᵢ₎ Uₖᵢ Uₖⱼ        Uᵢᵢ² = rest at j = i        Uᵢⱼ = rest / Uᵢᵢ
/// ```
fn factor_group(
    top: usize,
    panel: &mut [f64],
    pivots_m1: &mut [f64],
    inverse_diagonal: &mut [f64],
) {
    vectorized!(|simd| {
        let mut sums = products(simd, pivots_m1.len(), 0..top, columns(panel, 0), panel);
        each_row!(i, {
            if i < pivots_m1.len() {
                let rest = pack_at(simd, panel, top + i) - sums[i];
                pivots_m1[i] = rest.to_array()[i];
                inverse_diagonal[i] = 1.0 / (1.0 + pivots_m1[i]).sqrt();
                let row = rest * inverse_diagonal[i];
                row.store(&mut panel[(top + i) * GROUP..][..GROUP]);
                let entries = row.to_array();
                for later in i + 1..GROUP {
                    sums[later] = row.mul_add(entries[later], sums[later]);
                }
            }
        });
    });
}
