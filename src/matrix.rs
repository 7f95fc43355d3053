//! The triangular matrix algebra of the full-matrix distributions, around one product kernel.

use std::ops::Range;

use crate::batch::{Pulse, Workspace, zeroed};
use crate::error::Result;
use crate::math::{Pack, Real, Simd, vectorized};

/// The most rows that a matrix may have.
pub const MAX_DIM: u64 = 32_768;

/// The number of entries below the diagonal in the first `rows` rows.
#[inline(always)]
pub const fn below_diagonal(rows: usize) -> usize {
    rows * rows.saturating_sub(1) / 2
}

/// The rows that the product kernel makes at once.
const GROUP: usize = 4;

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
    fn load<S: Simd>(&self, simd: S, row: usize, panel: usize) -> Pack<T, S> {
        Pack::load(simd, &self.data[self.index(row, panel * T::LANES)..][..T::LANES])
    }

    #[inline(always)]
    fn store<S: Simd>(&mut self, row: usize, panel: usize, lanes: Pack<T, S>) {
        let index = self.index(row, panel * T::LANES);
        lanes.store(&mut self.data[index..][..T::LANES]);
    }

    #[inline(always)]
    fn panels(&self) -> usize {
        self.dim.div_ceil(T::LANES)
    }

    /// One panel of rows `top..top + GROUP` of selfᵀ · other, summed over the rows `over`.
    #[inline(always)]
    fn product<S: Simd>(
        &self,
        simd: S,
        top: usize,
        other: &Self,
        panel: usize,
        over: Range<usize>,
    ) -> [Pack<T, S>; GROUP] {
        let length = over.len() * T::LANES;
        let left = &self.data[self.index(over.start, top - top % T::LANES)..][..length];
        let right = &other.data[other.index(over.start, panel * T::LANES)..][..length];
        let lane = top % T::LANES / GROUP * GROUP;
        let mut sums = [Pack::zero(simd); GROUP];
        for (left, right) in left.chunks_exact(T::LANES).zip(right.chunks_exact(T::LANES)) {
            let right = Pack::load(simd, right);
            for (sum, &left) in sums.iter_mut().zip(&left[lane..lane + GROUP]) {
                *sum = right.mul_add(Pack::splat(simd, left), *sum);
            }
        }
        sums
    }

    /// Writes selfᵀ · self, exactly symmetric, for a triangular matrix.
    pub fn gram(&self, triangle: Triangle, out: &mut [T], pulse: &Pulse) -> Result<()> {
        let dim = self.dim;
        // Packs overrun the ends of rows, so the right-hand panels go first and the rows in order.
        vectorized!(|simd| {
            for panel in (0..self.panels()).rev() {
                breathe(self.dim, pulse)?;
                let left = panel * T::LANES;
                for top in (left..dim).step_by(GROUP) {
                    let over = match triangle {
                        Triangle::Upper => 0..(top + GROUP).min(left + T::LANES).min(dim),
                        Triangle::Lower => top..dim,
                    };
                    let sums = self.product(simd, top, self, panel, over);
                    for (row, sum) in (top..dim).zip(sums) {
                        sum.store(&mut out[row * dim + left..]);
                    }
                }
            }
            Ok(())
        })?;
        mirror(out, dim, T::LANES, pulse)
    }

    /// Factors A = UᵀU, given the upper triangle of A − I.
    ///
    /// U is left above the diagonal, and `pivots` gets Uₖₖ² − 1, which keeps its digits when A is
    /// close to the identity. Returns whether A is positive definite.
    pub fn factor(&mut self, pivots: &mut [T], pulse: &Pulse) -> Result<bool> {
        vectorized!(|simd| {
            for top in (0..self.dim).step_by(GROUP) {
                breathe(self.dim, pulse)?;
                let panels = top / T::LANES..self.panels();
                for panel in panels.clone().filter(|_| top > 0) {
                    let sums = self.product(simd, top, self, panel, 0..top);
                    for (row, sum) in (top..).zip(sums) {
                        self.store(row, panel, self.load(simd, row, panel) - sum);
                    }
                }
                for row in top..(top + GROUP).min(self.dim) {
                    let above: [T; GROUP] = std::array::from_fn(|k| self.get(top + k, row));
                    let above = &above[..row - top];
                    pivots[row] = above.iter().fold(self.get(row, row), |pivot, &u| pivot - u * u);
                    if !(pivots[row] > -T::ONE) {
                        return Ok(false);
                    }
                    self.eliminate(simd, row, above, pivots[row], panels.clone());
                }
            }
            Ok(true)
        })
    }

    /// Overwrites `out` with U⁻ᵀ, for a matrix and pivots that [`Self::factor`] left.
    pub fn invert_factor(&self, pivots: &[T], out: &mut Self, pulse: &Pulse) -> Result<()> {
        vectorized!(|simd| {
            for top in (0..self.dim).step_by(GROUP) {
                breathe(self.dim, pulse)?;
                let panels = 0..top / T::LANES + 1;
                for panel in panels.clone() {
                    let left = panel * T::LANES;
                    let sums = self.product(simd, top, out, panel, left..top);
                    for (row, sum) in (top..).zip(sums) {
                        let diagonal = Pack::count_from(simd, left).eq(row as f64);
                        out.store(row, panel, diagonal.select(1.0, 0.0) - sum);
                    }
                }
                for (row, &pivot) in (top..top + GROUP).zip(&pivots[top..]) {
                    let above: [T; GROUP] = std::array::from_fn(|k| self.get(top + k, row));
                    out.eliminate(simd, row, &above[..row - top], pivot, panels.clone());
                }
            }
            Ok(())
        })
    }

    /// One step of forward substitution: subtracts multiples of the rows just above a row, and
    /// divides it by √(1 + pivot).
    #[inline(always)]
    fn eliminate<S: Simd>(
        &mut self,
        simd: S,
        row: usize,
        multiples: &[T],
        pivot: T,
        panels: Range<usize>,
    ) {
        let scale = 1.0 / (1.0 + pivot.wide()).sqrt();
        for panel in panels {
            let mut lanes = self.load(simd, row, panel);
            for (k, &multiple) in (row - multiples.len()..).zip(multiples) {
                lanes = self.load(simd, k, panel).mul_add(Pack::splat(simd, -multiple), lanes);
            }
            self.store(row, panel, lanes * scale);
        }
    }
}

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
pub const SIDE_BY_SIDE: usize = 24;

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

/// Where the nonzero entries of a triangular matrix lie.
#[derive(Clone, Copy)]
pub enum Triangle {
    Upper,
    Lower,
}

/// Copies the square blocks below the diagonal to their places above it.
fn mirror<T: Real>(matrix: &mut [T], dim: usize, block: usize, pulse: &Pulse) -> Result<()> {
    for top in (block..dim).step_by(block) {
        breathe(dim, pulse)?;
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

/// Listens for an interrupt, if the matrix is large enough to keep anyone waiting.
#[inline(always)]
fn breathe(dim: usize, pulse: &Pulse) -> Result<()> {
    if dim > 256 { pulse.check() } else { Ok(()) }
}
