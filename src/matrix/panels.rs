//! Products, Cholesky factors and inverses of triangular matrices, around one product kernel.
//!
//! The threads of a call may share one matrix. Each entry is still one sum, in one order.

use std::ops::Range;

use crate::batch::{Context, Cost, Rows, Workspace};
use crate::error::Result;
use crate::math::{Float, Pack, Simd, vectorized};

/// The rows that the product kernel makes at once.
pub(super) const GROUP: usize = 4;
/// The rows that are finished together, so that each panel is fetched once for them all.
const STRIP: usize = 32;

/// Where the nonzero entries of a triangular matrix lie.
#[derive(Clone, Copy)]
pub enum Triangle {
    Upper,
    Lower,
}

/// A square workspace, stored as panels one pack wide so that products read it in order.
pub struct Panels<T> {
    dim: usize,
    /// `dim` rounded up to whole groups.
    height: usize,
    data: Workspace<T>,
}

impl<T: Float> Panels<T> {
    pub fn new(dim: usize) -> Result<Self> {
        let height = dim.next_multiple_of(GROUP);
        Ok(Self { dim, height, data: Workspace::new(height * dim.next_multiple_of(T::LANES))? })
    }

    #[inline(always)]
    fn index(&self, row: usize, column: usize) -> usize {
        (column / T::LANES * self.height + row) * T::LANES + column % T::LANES
    }

    #[inline(always)]
    pub fn get(&self, row: usize, column: usize) -> T {
        self.data[self.index(row, column)]
    }

    #[inline(always)]
    pub fn set(&mut self, row: usize, column: usize, entry: T) {
        let index = self.index(row, column);
        self.data[index] = entry;
    }

    /// Overwrites the top of a column.
    #[inline(always)]
    pub fn set_column(&mut self, column: usize, entries: impl Iterator<Item = T>) {
        let top = self.index(0, column - column % T::LANES);
        for (row, entry) in self.data[top..].chunks_exact_mut(T::LANES).zip(entries) {
            row[column % T::LANES] = entry;
        }
    }

    #[inline(always)]
    pub(super) fn store<S: Simd>(&mut self, row: usize, column: usize, lanes: Pack<T, S>) {
        debug_assert!(column.is_multiple_of(T::LANES));
        let index = self.index(row, column);
        lanes.store(&mut self.data[index..][..T::LANES]);
    }

    #[inline(always)]
    pub fn dim(&self) -> usize {
        self.dim
    }

    /// The panel that holds a column.
    #[inline(always)]
    pub(super) fn panel_of(&self, column: usize) -> &[T] {
        &self.data[column / T::LANES * self.panel_size()..][..self.panel_size()]
    }

    /// Its memory, for another use until the next matrix is loaded.
    pub(super) fn as_room(&mut self) -> &mut [T] {
        &mut self.data
    }

    /// Writes selfᵀ · self, exactly symmetric, for a triangular matrix.
    pub fn gram(&self, cx: &Context, triangle: Triangle, out: &mut [T]) -> Result<()> {
        let (dim, out) = (self.dim, &mut out[..self.dim * self.dim]);
        if dim <= STRIP {
            self.gram_strip(cx, triangle, 0, out);
        } else {
            let cost = Cost::multiply_adds::<T>(STRIP * dim * dim / 6);
            cx.for_each(Rows::new(out, STRIP * dim), cost, |first, run, cx| {
                for (strip, out) in (first..).zip(run.data.chunks_mut(STRIP * dim)) {
                    self.gram_strip(cx, triangle, strip * STRIP, out);
                }
                Ok(())
            })?;
        }
        mirror(cx, out, dim, T::LANES)
    }

    /// Writes the rows from `first` on, as far as the panel of their diagonal.
    fn gram_strip(&self, cx: &Context, triangle: Triangle, first: usize, out: &mut [T]) {
        // Packs overrun the ends of rows, so the right-hand panels go first and the rows in order.
        vectorized!(|simd| {
            let (dim, size, data) = (self.dim, self.panel_size(), &*self.data);
            let end = dim.min(first + STRIP);
            let panels = end.div_ceil(T::LANES);
            for panel in cx.rows(panels).map(|i| panels - 1 - i) {
                let left = panel * T::LANES;
                for top in (first.max(left)..end).step_by(GROUP) {
                    let over = match triangle {
                        Triangle::Upper => 0..(top + GROUP).min(left + T::LANES).min(dim),
                        Triangle::Lower => top..dim,
                    };
                    let (own, right) = (&data[top / T::LANES * size..], &data[panel * size..]);
                    let sums = product(simd, own, top, right, over);
                    for (row, sum) in (top..end).zip(sums) {
                        sum.store(&mut out[(row - first) * dim + left..]);
                    }
                }
            }
        });
    }

    /// Factors A = UᵀU, given the upper triangle of A − I.
    ///
    /// U is left above the diagonal, and `pivots` gets Uₖₖ² − 1, which keeps its digits when A is
    /// close to the identity. Returns whether A is positive definite.
    pub fn factor(&mut self, cx: &Context, pivots: &mut [T]) -> Result<bool> {
        let (size, mut scales) = (self.panel_size(), [T::ONE; STRIP]);
        for first in (0..self.dim).step_by(STRIP) {
            let rows = first..self.dim.min(first + STRIP);
            let (done, right) = self.data.split_at_mut(rows.end.div_ceil(T::LANES) * size);
            if !factor_corner((done, size), rows.clone(), pivots, &mut scales) {
                return Ok(false);
            }
            let cost = Cost::multiply_adds::<T>(STRIP * T::LANES * rows.end);
            cx.for_each(Rows::new(right, size), cost, |_, run, _| {
                for panel in run.data.chunks_exact_mut(size) {
                    substitute((done, size), 0, rows.clone(), &scales, panel);
                }
                Ok(())
            })?;
        }
        Ok(true)
    }

    /// The numbers in a panel: a pack for each row, and a few more.
    #[inline(always)]
    pub fn panel_size(&self) -> usize {
        self.height * T::LANES
    }

    /// Overwrites a panel B with U⁻ᵀB, where U is above this diagonal and `scales` are 1/Uₖₖ.
    pub fn solve(&self, cx: &Context, scales: &[T], panel: &mut [T]) {
        let factor = (&self.data[..], self.panel_size());
        for first in cx.rows(self.dim.div_ceil(STRIP)).map(|strip| strip * STRIP) {
            substitute(factor, 0, first..self.dim.min(first + STRIP), &scales[first..], panel);
        }
    }

    /// Overwrites `out` with U⁻ᵀ, for the same U and `scales`.
    pub fn invert_factor(&self, cx: &Context, scales: &[T], out: &mut Self) -> Result<()> {
        let (dim, size) = (self.dim, self.panel_size());
        let cost = Cost::multiply_adds::<T>(T::LANES * dim * dim / 2);
        cx.for_each(Rows::new(&mut out.data, size), cost, |first, run, cx| {
            for (panel, out) in (first..).zip(run.data.chunks_exact_mut(size)) {
                let left = panel * T::LANES;
                out[left * T::LANES..].fill(T::ZERO);
                (left..dim.min(left + T::LANES))
                    .for_each(|k| out[k * T::LANES + k - left] = T::ONE);
                for top in cx.rows(dim - left).step_by(STRIP).map(|done| left + done) {
                    let rows = top..dim.min(top + STRIP);
                    substitute((&self.data, size), left, rows, &scales[top..], out);
                }
            }
            Ok(())
        })
    }
}

/// 1/Uₖₖ, from its pivot.
#[inline(always)]
pub(super) fn inverse_root<T: Float>(pivot: T) -> T {
    T::of(1.0 / (1.0 + pivot.wide()).sqrt())
}

/// Columns `top..top + GROUP` of a matrix, which the panel `left` holds, times the panel `right`,
/// summed over the rows `over`.
#[inline(always)]
pub(super) fn product<T: Float, S: Simd>(
    simd: S,
    left: &[T],
    top: usize,
    right: &[T],
    over: Range<usize>,
) -> [Pack<T, S>; GROUP] {
    let over = over.start * T::LANES..over.end * T::LANES;
    let (left, right, lane) = (&left[over.clone()], &right[over], top % T::LANES / GROUP * GROUP);
    let mut sums = [Pack::zero(simd); GROUP];
    for (left, right) in left.chunks_exact(T::LANES).zip(right.chunks_exact(T::LANES)) {
        let right = Pack::load(simd, right);
        for (sum, &left) in sums.iter_mut().zip(&left[lane..lane + GROUP]) {
            *sum = right.mul_add(Pack::splat(simd, left), *sum);
        }
    }
    sums
}

/// Subtracts a [`product`] from its rows of a panel.
#[inline(always)]
pub(super) fn subtract<T: Float, S: Simd>(sums: [Pack<T, S>; GROUP], top: usize, panel: &mut [T]) {
    let rows = panel[top * T::LANES..][..GROUP * T::LANES].chunks_exact_mut(T::LANES);
    for (row, sum) in rows.zip(sums) {
        (Pack::load(sum.simd(), row) - sum).store(row);
    }
}

/// The entries of a column in the rows of its own group.
#[inline(always)]
fn above<T: Float>(panel: &[T], column: usize) -> [T; GROUP] {
    let rows = &panel[(column - column % GROUP) * T::LANES..][..GROUP * T::LANES];
    std::array::from_fn(|k| rows[k * T::LANES + column % T::LANES])
}

/// Subtracts `multiples` of the rows of its group above a row, and scales it.
#[inline(always)]
fn eliminate<T: Float, S: Simd>(
    simd: S,
    row: usize,
    multiples: [T; GROUP],
    scale: T,
    panel: &mut [T],
) {
    let (earlier, own) =
        panel[(row - row % GROUP) * T::LANES..].split_at_mut(row % GROUP * T::LANES);
    let mut lanes = Pack::load(simd, &own[..T::LANES]);
    for (earlier, multiple) in earlier.chunks_exact(T::LANES).zip(multiples) {
        lanes = Pack::load(simd, earlier).mul_add(Pack::splat(simd, -multiple), lanes);
    }
    (lanes * Pack::splat(simd, scale)).store(&mut own[..T::LANES]);
}

/// Forward substitution with the panels of U, in some `rows` of a panel that is 0 above row
/// `start`. `scales` has the [`inverse_root`] of each of those rows.
fn substitute<T: Float>(
    (u, size): (&[T], usize),
    start: usize,
    rows: Range<usize>,
    scales: &[T],
    panel: &mut [T],
) {
    debug_assert!(rows.start.is_multiple_of(GROUP));
    vectorized!(|simd| for top in rows.clone().step_by(GROUP) {
        let left = &u[top / T::LANES * size..];
        subtract(product(simd, left, top, panel, start..top), top, panel);
        for row in top..rows.end.min(top + GROUP) {
            eliminate(simd, row, above(left, row), scales[row - rows.start], panel);
        }
    });
}

/// Factors the part of a strip that is on the diagonal, where the panels of `u` end.
fn factor_corner<T: Float>(
    (u, size): (&mut [T], usize),
    rows: Range<usize>,
    pivots: &mut [T],
    scales: &mut [T],
) -> bool {
    vectorized!(|simd| {
        for top in rows.clone().step_by(GROUP) {
            let u = &mut u[top / T::LANES * size..];
            let panels =
                (0..rows.end.div_ceil(T::LANES) - top / T::LANES).map(|panel| panel * size);
            for panel in panels.clone().filter(|_| top > 0) {
                subtract(product(simd, u, top, &u[panel..], 0..top), top, &mut u[panel..]);
            }
            for row in top..rows.end.min(top + GROUP) {
                let multiples = above(u, row);
                let (diagonal, earlier) = (multiples[row % GROUP], &multiples[..row % GROUP]);
                pivots[row] = earlier.iter().fold(diagonal, |pivot, &u| pivot - u * u);
                if !(pivots[row] > -T::ONE) {
                    return false;
                }
                scales[row - rows.start] = inverse_root(pivots[row]);
                for panel in panels.clone() {
                    eliminate(simd, row, multiples, scales[row - rows.start], &mut u[panel..]);
                }
            }
        }
        true
    })
}

/// Copies the square blocks below the diagonal to their places above it.
fn mirror<T: Float>(cx: &Context, matrix: &mut [T], dim: usize, block: usize) -> Result<()> {
    for top in (block..dim).step_by(block) {
        if dim > 256 {
            cx.check()?;
        }
        let (upper, lower) = matrix.split_at_mut(top * dim);
        let lower = &lower[..block.min(dim - top) * dim];
        for (column, row) in upper.chunks_exact_mut(dim).enumerate() {
            for (entry, source) in row[top..].iter_mut().zip(lower.chunks_exact(dim)) {
                *entry = source[column];
            }
        }
    }
    Ok(())
}
