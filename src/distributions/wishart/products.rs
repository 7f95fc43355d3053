//! C Z or C Z⁻¹, for lower triangular C and Z, as rows of length 1 and the lengths that they had.

use crate::batch::{BroadcastIndex, Context, Cost, Rows, Workspace};
use crate::distributions::matrices::{Bartlett, Variates};
use crate::error::Result;
use crate::family::RowBlock;
use crate::linalg::{Operation, PanelMatrix, apply_side_by_side, below_diagonal, thresholds};
use crate::math::lanes::{evenly_spaced, gather_lanes, pack_at, scatter_lanes};
use crate::math::{Float, Pack, Simd, lanewise, vectorized};

/// One thread's room, in which each lane of a pack has a row of its own.
pub struct TriangularProducts<'a, T> {
    dim: usize,
    operation: Operation,
    /// Every C, and where the next ones start.
    factors: &'a [T],
    index: BroadcastIndex,
    /// Where those in use start: one for each lane, or only the first for a large factor.
    starts: [usize; 16],
    /// The Z of a large factor.
    z: PanelMatrix<T>,
    packs: Workspace<T>,
}

impl<'a, T: Float> TriangularProducts<'a, T> {
    /// The largest factors that lie side by side.
    const SMALL: usize = thresholds::apply_side_by_side::<T>();

    pub fn new(
        dim: usize,
        operation: Operation,
        factors: &'a [T],
        index: BroadcastIndex,
    ) -> Result<Self> {
        let z = PanelMatrix::new(if dim > Self::SMALL { dim } else { 0 })?;
        let room = if dim > Self::SMALL { z.panel_size() } else { 3 * dim * dim * T::LANES };
        let packs = Workspace::new(room)?;
        Ok(Self { dim, operation, factors, index, starts: [usize::MAX; 16], z, packs })
    }

    /// At most `most` rows, which leave no lane idle if that can be helped.
    pub fn convenient_rows(&self, most: usize) -> usize {
        let (most, group) = (most.min(RowBlock::most_rows(self.dim)), self.dim * T::LANES);
        if self.dim <= Self::SMALL && most > group { most - most % group } else { most }
    }

    /// Writes a block's rows, scaled to length 1, and the lengths that they had.
    pub fn write(&mut self, cx: &Context, mut z: Variates<T>, out: &mut [T], lengths: &mut [T]) {
        let (dim, rows) = (self.dim, z.block.rows.clone());
        let out = &mut out[..z.block.row_count() * dim];
        self.invert_diagonals(&mut z);
        if dim <= Self::SMALL {
            return self.write_small(&z, out, lengths);
        }
        let factors =
            out.chunks_exact_mut(rows.len() * dim).zip(lengths.chunks_exact_mut(rows.len()));
        for (number, (out, lengths)) in factors.enumerate() {
            self.keep(&z, number);
            let mut packs = std::mem::take(&mut self.packs);
            self.write_large(cx, rows.start, &mut packs, out, lengths);
            self.packs = packs;
        }
    }

    /// Has threads share the [writing](Self::write) of the next rows of one large factor, one for
    /// each of `lengths`. Returns which they are.
    pub fn write_together(
        &mut self,
        cx: &Context,
        bartlett: &mut Bartlett<T>,
        out: &mut [T],
        lengths: &mut [T],
    ) -> Result<RowBlock> {
        let (dim, top) = (self.dim, bartlett.next_row());
        let mut left = lengths.len();
        while left > 0 {
            let mut z = bartlett.next_block(left);
            self.invert_diagonals(&mut z);
            self.keep(&z, 0);
            left -= z.block.rows.len();
        }
        let block = RowBlock { factors: 1, rows: top..top + lengths.len() };
        let cost = Cost::multiply_adds::<T>(T::LANES * block.rows.end.pow(2) / 2);
        let out = Rows::new(&mut out[..lengths.len() * dim], T::LANES * dim);
        cx.for_each((out, Rows::new(lengths, T::LANES)), cost, |first, (out, lengths), cx| {
            let mut packs = Workspace::new(T::LANES * dim)?;
            self.write_large(cx, top + first * T::LANES, &mut packs, out.data, lengths.data);
            Ok(())
        })?;
        Ok(block)
    }

    fn invert_diagonals(&self, Variates { roots, .. }: &mut Variates<T>) {
        if self.operation == Operation::Divide {
            lanewise!(roots, |roots| 1.0 / roots.max(T::TINY));
        }
    }

    /// Keeps the rows of Z of one of a block's large factors.
    fn keep(&mut self, z: &Variates<T>, number: usize) {
        let rows = &z.block.rows;
        if rows.start == 0 {
            self.starts[0] = self.index.step();
        }
        let normals = &z.normals[number * z.block.entries_before(rows.end)..];
        self.z.set_lower_rows(rows.clone(), normals, &z.roots[number * rows.len()..]);
    }

    /// A lane holds the rows of one factor.
    fn write_small(&mut self, z: &Variates<T>, out: &mut [T], lengths: &mut [T]) {
        let (dim, size, below) = (self.dim, self.dim * self.dim, below_diagonal(self.dim));
        let (c, rest) = self.packs.split_at_mut(size * T::LANES);
        let (products, rest) = rest.split_at_mut(size * T::LANES);
        let (normals, rest) = rest.split_at_mut(below * T::LANES);
        let per_row = &mut rest[..dim * T::LANES];
        let groups = out.chunks_mut(size * T::LANES).zip(lengths.chunks_mut(dim * T::LANES));
        for (first, (out, lengths)) in (0..).step_by(T::LANES).zip(groups) {
            let count = lengths.len() / dim;
            let mut starts = [usize::MAX; 16];
            starts[..count].fill_with(|| self.index.step());
            if starts != self.starts {
                gather_lanes(self.factors, &starts[..count], c);
                self.starts = starts;
            }
            gather_lanes(z.normals, &evenly_spaced(first * below, below)[..count], normals);
            gather_lanes(z.roots, &evenly_spaced(first * dim, dim)[..count], per_row);
            products.copy_from_slice(c);
            apply_side_by_side(self.operation, normals, per_row, products);
            normalize_side_by_side(products, per_row);
            scatter_lanes(products, size, out);
            scatter_lanes(per_row, dim, lengths);
        }
    }

    /// The lanes of `packs` hold consecutive rows of one factor, from number `first` on.
    fn write_large(
        &self,
        cx: &Context,
        first: usize,
        packs: &mut [T],
        out: &mut [T],
        lengths: &mut [T],
    ) {
        let dim = self.dim;
        let groups = out.chunks_mut(dim * T::LANES).zip(lengths.chunks_mut(T::LANES));
        for (top, (out, lengths)) in (first..).step_by(T::LANES).zip(groups) {
            let starts = &evenly_spaced(self.starts[0] + top * dim, dim)[..lengths.len()];
            let width = top + lengths.len();
            let packs = &mut packs[..width * T::LANES];
            gather_lanes(self.factors, starts, packs);
            self.z.apply_to_rows(cx, self.operation, packs);
            vectorized!(|simd| normalize(simd, packs).store(lengths));
            scatter_lanes(packs, dim, out);
            for (k, row) in (top..).zip(out.chunks_exact_mut(dim)) {
                row[k] = row[k].within(least_diagonal::<T>(k), 1.0);
                row[width..].fill(T::ZERO);
            }
        }
    }
}

/// [`normalize`] for each row of lower triangular matrices.
fn normalize_side_by_side<T: Float>(matrices: &mut [T], lengths: &mut [T]) {
    let rows = matrices.chunks_exact_mut(lengths.len()).zip(lengths.chunks_exact_mut(T::LANES));
    vectorized!(|simd| for (k, (row, length)) in rows.enumerate() {
        normalize(simd, &mut row[..(k + 1) * T::LANES]).store(length);
        let diagonal = &mut row[k * T::LANES..][..T::LANES];
        Pack::load(simd, diagonal).max(least_diagonal::<T>(k)).min(1.0).store(diagonal);
    });
}

/// Whatever the rounding, row 0 is (1, 0, …) and no other has a diagonal entry of 0.
#[inline(always)]
fn least_diagonal<T: Float>(k: usize) -> f64 {
    if k == 0 { 1.0 } else { T::TINY }
}

/// Scales the row in each lane to length 1, and returns the length that it had.
///
/// With ν just above d − 1, the first entry of an inverse's row can be of any size. It is kept
/// finite, and the squares are taken relative to the largest.
#[inline(always)]
fn normalize<T: Float, S: Simd>(simd: S, row: &mut [T]) -> Pack<T, S> {
    pack_at(simd, row, 0).max(-1.0 / T::TINY).min(1.0 / T::TINY).store(row);
    let mut largest = Pack::splat(simd, T::of(T::TINY));
    for entry in row.chunks_exact(T::LANES) {
        largest = largest.max(Pack::load(simd, entry).abs());
    }
    let (unit, mut squares) = (1.0 / largest, Pack::zero(simd));
    for entry in row.chunks_exact(T::LANES) {
        let entry = Pack::load(simd, entry) * unit;
        squares = entry.mul_add(entry, squares);
    }
    let length = squares.max(T::TINY).sqrt();
    let inverse = 1.0 / length;
    for entry in row.chunks_exact_mut(T::LANES) {
        (Pack::load(simd, entry) * unit * inverse).store(entry);
    }
    length * largest
}
