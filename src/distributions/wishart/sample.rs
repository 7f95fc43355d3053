//! Drawing Cholesky factors, so that no matrix is factored for a draw.
//!
//! With C the factor of S, and Z a [`Bartlett`] factor, whose entries are 1/√2 of the usual ones:
//!
//! ```text
//! Wishart:   √2 · C Z,       bₖ = (ν − k)/2
//! inverse:   C Z⁻¹ / √2,     bₖ = (ν − d + 1 + k)/2
//! ```
//!
//! The rows of C are scaled to length 1 beforehand, which keeps the products in range whatever S is.
//! Rows up to k of a draw need only rows up to k of Z, so a large draw comes a block at a time.

use std::f64::consts::SQRT_2;

use super::{Variant, Wishart};
use crate::batch::{
    BroadcastIndex, Context, Cost, Gather, Layout, Rows, Workspace, count, join, zeroed,
};
use crate::distributions::matrices::{Bartlett, GammaShapes, Variates};
use crate::error::Result;
use crate::family::calls::draws_shape;
use crate::family::{FactorRows, RowBlock};
use crate::math::{Float, Pack, Simd, lanewise, vectorized};
use crate::matrix::lanes::{evenly_spaced, gather_lanes, pack_at, scatter_lanes};
use crate::matrix::{Operation, Panels, apply_side_by_side, below_diagonal};
use crate::random::{Draws, Owner};

/// The factors of the stored scales, with rows of length 1, and what each row of a draw is
/// multiplied by to make up for that.
pub(super) struct UnitFactors<T> {
    rows: Vec<T>,
    multipliers: Vec<T>,
}

impl<T: Float> UnitFactors<T> {
    /// From the stored `scales` and their Cholesky `factors`.
    pub fn new(
        cx: &Context,
        variant: Variant,
        dim: usize,
        scales: &[T],
        factors: &[f64],
    ) -> Result<Self> {
        let mut rows = zeroed(factors.len())?;
        let mut multipliers = zeroed(factors.len() / dim)?;
        let constant = if variant == Variant::Inverse { 1.0 / SQRT_2 } else { SQRT_2 };
        let items = (Rows::new(&mut rows, dim), Rows::new(&mut multipliers, 1));
        cx.for_each(items, Cost::scalar(8 + dim / 2), |first, (rows, multipliers), _| {
            for (row, (out, multiplier)) in
                (first..).zip(rows.data.chunks_exact_mut(dim).zip(multipliers.data))
            {
                let entries = &factors[row * dim..][..=row % dim];
                let length = scales[row * dim + row % dim].wide().sqrt();
                out.iter_mut().zip(entries).for_each(|(out, entry)| *out = T::of(entry / length));
                *multiplier = T::of(constant * length);
            }
            Ok(())
        })?;
        Ok(Self { rows, multipliers })
    }
}

impl<T: Float> Wishart<T> {
    fn gamma_shapes(&self) -> GammaShapes {
        let (offset, step) = match self.variant {
            Variant::Inverse => (-((self.dim - 1) as f64) / 2.0, 0.5),
            _ => (0.0, -0.5),
        };
        GammaShapes { first_row: 0, weight: 0.5, offset, step }
    }

    fn owner(&self) -> Owner {
        match self.variant {
            Variant::Direct => Owner(1),
            Variant::Inverse => Owner(2),
            Variant::Correlation => Owner(3),
        }
    }
}

/// One thread's source of rows.
pub(super) struct WishartRows<'a, T> {
    bartlett: Bartlett<'a, T>,
    products: Products<'a, T>,
    /// Of each row, or none for a correlation.
    multipliers: Option<Gather<'a, T>>,
    sigmas: Vec<T>,
}

impl<'a, T: Float> WishartRows<'a, T> {
    /// Starts at factor number `first` of a call.
    pub fn new(law: &'a Wishart<T>, draws: &Draws, first: usize) -> Result<Self> {
        let (dim, shape) = (law.dim, &draws_shape(law, draws));
        let address = draws.address(law.owner(), count(&law.batch.shape), first);
        let unit = &law.unit_factors;
        let multipliers = (law.variant != Variant::Correlation).then(|| {
            let layout = Layout::dense(&join(&law.scale.batch().distinct, &[dim]));
            Gather::new(&unit.multipliers, &layout, &join(shape, &[dim]), first * dim)
        });
        let operation =
            if law.variant == Variant::Inverse { Operation::Divide } else { Operation::Multiply };
        Ok(Self {
            bartlett: Bartlett::new(
                dim,
                law.gamma_shapes(),
                address,
                0,
                law.df.gather(shape, first),
            ),
            products: Products::new(dim, operation, &unit.rows, law.scale_starts(shape, first))?,
            multipliers,
            sigmas: Vec::new(),
        })
    }
}

impl<T: Float> FactorRows<T> for WishartRows<'_, T> {
    fn next_block(&mut self, cx: &Context, most: usize, out: &mut [T]) -> Result<(RowBlock, &[T])> {
        let variates = self.bartlett.next_block(self.products.convenient_rows(most));
        let (block, sigmas) = (variates.block.clone(), &mut self.sigmas);
        sigmas.resize(block.row_count(), T::ZERO);
        self.products.write(cx, variates, out, sigmas);
        cx.check()?;
        let Some(multipliers) = &mut self.multipliers else { return Ok((block, &[])) };
        let multipliers = multipliers.take(sigmas.len());
        lanewise!(sigmas, |sigmas, multipliers| (sigmas * multipliers).clamp_normal());
        Ok((block, sigmas))
    }
}

/// Room to work out C Z or C Z⁻¹, with a row of it in each lane.
struct Products<'a, T> {
    dim: usize,
    operation: Operation,
    /// Every C, where the next ones start, and where those in use do.
    factors: &'a [T],
    index: BroadcastIndex,
    starts: [usize; 16],
    /// The Z of a large factor.
    z: Panels<T>,
    packs: Workspace<T>,
}

impl<'a, T: Float> Products<'a, T> {
    /// The largest factors that lie side by side.
    const SMALL: usize = T::LANES * 3 / 2;

    fn new(
        dim: usize,
        operation: Operation,
        factors: &'a [T],
        index: BroadcastIndex,
    ) -> Result<Self> {
        let z = Panels::new(if dim > Self::SMALL { dim } else { 0 })?;
        let room = if dim > Self::SMALL { z.panel_size() } else { 3 * dim * dim * T::LANES };
        let packs = Workspace::new(room)?;
        Ok(Self { dim, operation, factors, index, starts: [usize::MAX; 16], z, packs })
    }

    /// At most `most` rows, which leave no lane idle if that can be helped.
    fn convenient_rows(&self, most: usize) -> usize {
        let (most, group) = (most.min(RowBlock::most_rows(self.dim)), self.dim * T::LANES);
        if self.dim <= Self::SMALL && most > group { most - most % group } else { most }
    }

    /// Writes a block's rows, scaled to length 1, and the lengths that they had.
    fn write(&mut self, cx: &Context, mut z: Variates<T>, out: &mut [T], lengths: &mut [T]) {
        let out = &mut out[..z.block.row_count() * self.dim];
        if self.operation == Operation::Divide {
            let roots = &mut z.roots;
            lanewise!(roots, |roots| 1.0 / roots.max(T::TINY));
        }
        if self.dim <= Self::SMALL {
            self.write_small(&z, out, lengths);
        } else {
            self.write_large(cx, &z, out, lengths);
        }
        for factor in out.chunks_exact_mut(z.block.rows.len() * self.dim) {
            for (k, row) in z.block.rows.clone().zip(factor.chunks_exact_mut(self.dim)) {
                row[k] = if k == 0 { T::ONE } else { row[k].within(T::TINY, 1.0) };
            }
        }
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

    /// The lanes hold consecutive rows of one factor.
    fn write_large(&mut self, cx: &Context, z: &Variates<T>, out: &mut [T], lengths: &mut [T]) {
        let (dim, rows) = (self.dim, &z.block.rows);
        let factors =
            out.chunks_exact_mut(rows.len() * dim).zip(lengths.chunks_exact_mut(rows.len()));
        for (i, (out, lengths)) in factors.enumerate() {
            if rows.start == 0 {
                self.starts[0] = self.index.step();
            }
            let normals = &z.normals[i * z.block.entries_before(rows.end)..];
            self.z.set_lower_rows(rows.clone(), normals, &z.roots[i * rows.len()..]);
            let groups = out.chunks_mut(dim * T::LANES).zip(lengths.chunks_mut(T::LANES));
            for (top, (out, lengths)) in rows.clone().step_by(T::LANES).zip(groups) {
                let starts = &evenly_spaced(self.starts[0] + top * dim, dim)[..lengths.len()];
                let width = top + lengths.len();
                gather_lanes(self.factors, starts, &mut self.packs[..width * T::LANES]);
                self.z.apply_to_rows(cx, self.operation, width, &mut self.packs);
                let packs = &mut self.packs[..width * T::LANES];
                vectorized!(|simd| normalize(simd, packs).store(lengths));
                scatter_lanes(packs, dim, out);
                out.chunks_exact_mut(dim).for_each(|row| row[width..].fill(T::ZERO));
            }
        }
    }
}

/// [`normalize`] for each row of lower triangular matrices.
fn normalize_side_by_side<T: Float>(matrices: &mut [T], lengths: &mut [T]) {
    let rows = matrices.chunks_exact_mut(lengths.len()).zip(lengths.chunks_exact_mut(T::LANES));
    vectorized!(|simd| for (k, (row, length)) in rows.enumerate() {
        normalize(simd, &mut row[..(k + 1) * T::LANES]).store(length);
    });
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
