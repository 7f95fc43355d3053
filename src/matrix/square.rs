//! Products, Cholesky factors and inverses of triangular matrices, around one product kernel.
//!
//! The threads of a call may share one matrix. Each entry is still one sum, in one order.

use std::ops::Range;

use smallvec::SmallVec;

use crate::batch::{Pulse, Rows, Workspace};
use crate::error::Result;
use crate::math::{Pack, Real, Simd, vectorized};

/// The rows that the product kernel makes at once.
const GROUP: usize = 4;
/// The rows that are finished together, so that each panel is fetched once for them all.
const STRIP: usize = 32;

/// Where the nonzero entries of a triangular matrix lie.
#[derive(Clone, Copy)]
pub enum Triangle {
    Upper,
    Lower,
}

/// A square workspace, stored as panels one pack wide so that products read it in order.
pub struct Square<T> {
    dim: usize,
    /// `dim` rounded up to whole groups.
    height: usize,
    data: Workspace<T>,
}

impl<T: Real> Square<T> {
    pub fn new(dim: usize) -> Result<Self> {
        let height = dim.next_multiple_of(GROUP);
        Ok(Self { dim, height, data: Workspace::new(height * dim.next_multiple_of(T::LANES))? })
    }

    #[inline(always)]
    fn index(&self, row: usize, column: usize) -> usize {
        (column / T::LANES * self.height + row) * T::LANES + column % T::LANES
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
    pub(super) fn store<S: Simd>(&mut self, row: usize, panel: usize, lanes: Pack<T, S>) {
        let index = self.index(row, panel * T::LANES);
        lanes.store(&mut self.data[index..][..T::LANES]);
    }

    #[inline(always)]
    pub(super) fn panels(&self) -> usize {
        self.dim.div_ceil(T::LANES)
    }

    #[inline(always)]
    fn panel_size(&self) -> usize {
        self.height * T::LANES
    }

    /// Nanoseconds for so many multiplications.
    fn cost(products: usize) -> f64 {
        products as f64 * size_of::<T>() as f64 / 140.0
    }

    /// Writes selfᵀ · self, exactly symmetric, for a triangular matrix.
    pub fn gram(&self, triangle: Triangle, out: &mut [T], pulse: &Pulse) -> Result<()> {
        let (dim, out) = (self.dim, &mut out[..self.dim * self.dim]);
        let (strips, last) = out.split_at_mut((dim - 1) / STRIP * STRIP * dim);
        self.gram_strip(triangle, strips.len() / dim, last, pulse);
        pulse.fill(
            Rows::new(strips, STRIP * dim),
            Self::cost(STRIP * dim * dim / 6),
            |first, run, pulse| {
                for (strip, out) in (first..).zip(run.data.chunks_exact_mut(STRIP * dim)) {
                    self.gram_strip(triangle, strip * STRIP, out, pulse);
                }
                Ok(())
            },
        )?;
        mirror(out, dim, T::LANES, pulse)
    }

    /// Writes the rows from `first` on, as far as the panel of their diagonal.
    fn gram_strip(&self, triangle: Triangle, first: usize, out: &mut [T], pulse: &Pulse) {
        // Packs overrun the ends of rows, so the right-hand panels go first and the rows in order.
        vectorized!(|simd| {
            let (dim, size, data) = (self.dim, self.panel_size(), &*self.data);
            let end = dim.min(first + STRIP);
            for panel in pulse.rows(end.div_ceil(T::LANES)).map(|i| end.div_ceil(T::LANES) - 1 - i)
            {
                let left = panel * T::LANES;
                for top in (first.max(left)..end).step_by(GROUP) {
                    let over = match triangle {
                        Triangle::Upper => 0..(top + GROUP).min(left + T::LANES).min(dim),
                        Triangle::Lower => top..dim,
                    };
                    let sums = product(
                        simd,
                        &data[top / T::LANES * size..],
                        top,
                        &data[panel * size..],
                        over,
                    );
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
    pub fn factor(&mut self, pivots: &mut [T], pulse: &Pulse) -> Result<bool> {
        let (size, mut scales) = (self.panel_size(), [T::ONE; STRIP]);
        for first in (0..self.dim).step_by(STRIP) {
            let rows = first..self.dim.min(first + STRIP);
            let (done, right) = self.data.split_at_mut(rows.end.div_ceil(T::LANES) * size);
            if !vectorized!(|simd| factor_corner(
                simd,
                (done, size),
                rows.clone(),
                pivots,
                &mut scales
            )) {
                return Ok(false);
            }
            pulse.fill(
                Rows::new(right, size),
                Self::cost(STRIP * T::LANES * rows.end),
                |_, run, _| {
                    vectorized!(|simd| for panel in run.data.chunks_exact_mut(size) {
                        substitute(simd, (done, size), 0, rows.clone(), &scales, panel);
                    });
                    Ok(())
                },
            )?;
        }
        Ok(true)
    }

    /// Overwrites `out` with U⁻ᵀ, for a matrix and pivots that [`Self::factor`] left.
    pub fn invert_factor(&self, pivots: &[T], out: &mut Self, pulse: &Pulse) -> Result<()> {
        let (dim, size) = (self.dim, self.panel_size());
        let scales: SmallVec<[T; STRIP]> =
            pivots.iter().map(|&pivot| inverse_root(pivot)).collect();
        pulse.fill(
            Rows::new(&mut out.data, size),
            Self::cost(T::LANES * dim * dim / 2),
            |first, run, _| {
                vectorized!(|simd| for (panel, out) in
                    (first..).zip(run.data.chunks_exact_mut(size))
                {
                    let left = panel * T::LANES;
                    for (i, row) in out[left * T::LANES..].chunks_exact_mut(T::LANES).enumerate() {
                        Pack::<T, _>::count_from(simd, 0).eq(i as f64).select(1.0, 0.0).store(row);
                    }
                    substitute(simd, (&self.data, size), left, left..dim, &scales[left..], out);
                });
                Ok(())
            },
        )
    }
}

/// 1/Uₖₖ, from its pivot.
#[inline(always)]
fn inverse_root<T: Real>(pivot: T) -> T {
    T::of(1.0 / (1.0 + pivot.wide()).sqrt())
}

/// Columns `top..top + GROUP` of a matrix, which the panel `left` holds, times the panel `right`,
/// summed over the rows `over`.
#[inline(always)]
fn product<T: Real, S: Simd>(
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
fn subtract<T: Real, S: Simd>(sums: [Pack<T, S>; GROUP], top: usize, panel: &mut [T]) {
    let rows = panel[top * T::LANES..][..GROUP * T::LANES].chunks_exact_mut(T::LANES);
    for (row, sum) in rows.zip(sums) {
        (Pack::load(sum.simd(), row) - sum).store(row);
    }
}

/// The entries of a column in the rows of its own group.
#[inline(always)]
fn above<T: Real>(panel: &[T], column: usize) -> [T; GROUP] {
    let rows = &panel[(column - column % GROUP) * T::LANES..][..GROUP * T::LANES];
    std::array::from_fn(|k| rows[k * T::LANES + column % T::LANES])
}

/// Subtracts `multiples` of the rows of its group above a row, and scales it.
#[inline(always)]
fn eliminate<T: Real, S: Simd>(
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
#[inline(always)]
fn substitute<T: Real, S: Simd>(
    simd: S,
    (u, size): (&[T], usize),
    start: usize,
    rows: Range<usize>,
    scales: &[T],
    panel: &mut [T],
) {
    for top in rows.clone().step_by(GROUP) {
        let left = &u[top / T::LANES * size..];
        subtract(product(simd, left, top, panel, start..top), top, panel);
        for row in top..rows.end.min(top + GROUP) {
            eliminate(simd, row, above(left, row), scales[row - rows.start], panel);
        }
    }
}

/// Factors the part of a strip that is on the diagonal, where the panels of `u` end.
#[inline(always)]
fn factor_corner<T: Real, S: Simd>(
    simd: S,
    (u, size): (&mut [T], usize),
    rows: Range<usize>,
    pivots: &mut [T],
    scales: &mut [T],
) -> bool {
    for top in rows.clone().step_by(GROUP) {
        let u = &mut u[top / T::LANES * size..];
        let panels = (0..rows.end.div_ceil(T::LANES) - top / T::LANES).map(|panel| panel * size);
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
}

/// Copies the square blocks below the diagonal to their places above it.
fn mirror<T: Real>(matrix: &mut [T], dim: usize, block: usize, pulse: &Pulse) -> Result<()> {
    for top in (block..dim).step_by(block) {
        if dim > 256 {
            pulse.check()?;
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
