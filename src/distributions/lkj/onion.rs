//! The Onion sampler: consecutive rows of consecutive Cholesky factors.
//!
//! ```text
//! row k = (z₀, …, zₖ₋₁, √g) / its length,    z ~ Normal(0, ½),    g ~ Gamma(bₖ)
//! ```
//!
//! Factors are numbered n = draw · batch size + batch element. Row k of factor n takes the normals
//! from place n·d(d−1)/2 + k(k−1)/2 of their stream, and gamma variate number n(d−1) + k − 1. So
//! a block of rows, of one factor or of many, is a flat run of each, and can start anywhere.

use std::ops::Range;

use crate::batch::{Gather, Walk};
use crate::math::{Pack, Real, Simd, pack_starts, unrolled, vectorized};
use crate::matrix::below_diagonal;
use crate::random::gamma::GammaRoots;
use crate::random::{Draws, Purpose, Reader};

/// About how many entries are made at once, so that their ingredients stay in cache.
pub const BLOCK_ENTRIES: usize = 4096;

/// The same rows of one or more factors. With more than one, they are all the rows.
#[derive(Clone, PartialEq)]
pub struct Block {
    pub factors: usize,
    pub rows: Range<usize>,
}

impl Block {
    /// Row 0 is always (1, 0, …).
    fn random_rows(&self) -> Range<usize> {
        self.rows.start.max(1)..self.rows.end
    }

    /// How many normals a factor's rows in this block take before row k.
    #[inline(always)]
    fn normals_before(&self, k: usize) -> usize {
        below_diagonal(k) - below_diagonal(self.rows.start)
    }

    pub fn row_count(&self) -> usize {
        self.factors * self.rows.len()
    }
}

/// A source of rows.
pub struct Onion<'a, T> {
    dim: usize,
    /// The next row of the current factor, and that factor's concentration.
    row: usize,
    concentration: T,
    concentrations: Gather<'a, T>,
    normals: Reader<T>,
    gammas: GammaRoots<T>,
    /// The kind of block that `gammas` has the shapes for, if they are the same for every factor.
    shapes_of: Option<Block>,
    one_concentration: bool,
    /// Two numbers for each random row of a block: Σz², then 1/length; and √g, then Lₖₖ.
    per_row: Vec<T>,
}

impl<'a, T: Real> Onion<'a, T> {
    /// Starts at row `first_row` of a call, counted over all its factors. `walk` finds each
    /// factor's concentration, and a draw has `per_draw` factors.
    pub fn new(
        dim: usize,
        draws: &Draws,
        per_draw: usize,
        (concentrations, walk): (&'a [T], &'a Walk),
        first_row: usize,
    ) -> Self {
        let (factor, row) = (first_row / dim, first_row % dim);
        let position = |per_factor: usize, within: usize| {
            draws.position(per_draw, factor) * per_factor as u128 + within as u128
        };
        let normals = position(below_diagonal(dim), below_diagonal(row));
        let mut concentrations = Gather::new(concentrations, walk, factor);
        Self {
            dim,
            row,
            concentration: if row > 0 { concentrations.take(1)[0] } else { T::ONE },
            concentrations,
            normals: Reader::normal(draws.stream(Purpose::Direction), normals),
            gammas: GammaRoots::new(draws, position(dim - 1, row.saturating_sub(1))),
            shapes_of: None,
            one_concentration: walk.is_constant(),
            per_row: Vec::new(),
        }
    }

    /// The most rows in a block.
    pub fn block_rows(dim: usize) -> usize {
        (BLOCK_ENTRIES / dim).max(8)
    }

    /// Writes a block of at most `most` rows to the start of `out`, and says which they are.
    /// What follows them in `out` may be overwritten too.
    pub fn next_block(&mut self, most: usize, out: &mut [T]) -> Block {
        let (dim, most) = (self.dim, most.min(Self::block_rows(self.dim)));
        let block = if self.row == 0 && most >= dim {
            Block { factors: most / dim, rows: 0..dim }
        } else {
            Block { factors: 1, rows: self.row..dim.min(self.row + most) }
        };
        self.set_shapes(&block);
        self.row = block.rows.end % dim;

        let count = block.factors * block.random_rows().len();
        let padded = count.next_multiple_of(T::LANES);
        self.per_row.resize(2 * padded, T::ONE);
        let (scales, diagonals) = self.per_row.split_at_mut(padded);
        self.gammas.draw(count, diagonals);
        let normals = self.normals.take(block.factors * block.normals_before(block.rows.end));

        let short = if block.rows.len() == dim { dim } else { 0 };
        vectorized!(|simd| unrolled!(
            short in [2, 3, 4, 5, 6, 7, 8],
            sum_short_squares(short, normals, &mut scales[..count]),
            sum_squares(simd, &block, normals, scales)
        ));
        vectorized!(|simd| for at in pack_starts(scales) {
            let root = Pack::load(simd, &diagonals[at..][..T::LANES]);
            let length = root.mul_add(root, Pack::load(simd, &scales[at..][..T::LANES])).sqrt();
            // The diagonal is exactly 1 when the rest of its row is negligible.
            let scale = 1.0 / length;
            root.lt(length)
                .select((root * scale).max(T::TINY), 1.0)
                .store(&mut diagonals[at..][..T::LANES]);
            scale.store(&mut scales[at..][..T::LANES]);
        });
        vectorized!(|simd| unrolled!(
            short in [2, 3, 4, 5, 6, 7, 8],
            write_short(short, normals, &scales[..count], diagonals, out),
            write(simd, dim, &block, normals, scales, diagonals, out)
        ));
        block
    }

    fn set_shapes(&mut self, block: &Block) {
        if self.shapes_of.as_ref() == Some(block) {
            return;
        }
        self.shapes_of = Some(block.clone()).filter(|_| self.one_concentration);
        let current = [self.concentration];
        let concentrations =
            if block.rows.start == 0 { self.concentrations.take(block.factors) } else { &current };
        self.concentration = concentrations[0];
        let (dim, rows) = (self.dim, block.random_rows());
        self.gammas.set_shapes(block.factors * rows.len(), |shapes| {
            let width = rows.len();
            for (place, k) in rows.enumerate() {
                let offset = T::of((dim - 1 - k) as f64 / 2.0);
                for (shapes, &eta) in shapes.chunks_exact_mut(width).zip(concentrations) {
                    shapes[place] = eta + offset;
                }
            }
        });
    }
}

/// Σz² of each random row. Going through all the factors for one k keeps the inner loops alike.
#[inline(always)]
fn sum_squares<T: Real, S: Simd>(simd: S, block: &Block, normals: &[T], out: &mut [T]) {
    let (per_factor, rows) = (block.normals_before(block.rows.end), block.random_rows());
    for (place, k) in rows.clone().enumerate() {
        let (first, last_pack) = (block.normals_before(k), k - k % T::LANES);
        for factor in 0..block.factors {
            let row = &normals[first + factor * per_factor..][..last_pack + T::LANES];
            let z = Pack::load(simd, &row[last_pack..][..T::LANES]).keep_first(k % T::LANES);
            let (mut sum, mut at) = (z * z, 0);
            while at < last_pack {
                let z = Pack::load(simd, &row[at..][..T::LANES]);
                (sum, at) = (z.mul_add(z, sum), at + T::LANES);
            }
            out[place + factor * rows.len()] = sum.sum();
        }
    }
}

/// Packs overrun the end of a row, and the next row repairs that.
#[inline(always)]
fn write<T: Real, S: Simd>(
    simd: S,
    dim: usize,
    block: &Block,
    normals: &[T],
    scales: &[T],
    diagonals: &[T],
    out: &mut [T],
) {
    let (mut first_normal, mut start, mut place) = (0, 0, 0);
    for _ in 0..block.factors {
        for k in block.rows.clone() {
            let (row, last_pack, mut at) = (&mut out[start..], k - k % T::LANES, 0);
            let z = &normals[first_normal..][..last_pack + T::LANES];
            let (scale, diagonal) =
                if k > 0 { (scales[place], diagonals[place]) } else { (T::ONE, T::ONE) };
            let scale = Pack::splat(simd, scale);
            while at < last_pack {
                (Pack::load(simd, &z[at..][..T::LANES]) * scale).store(&mut row[at..][..T::LANES]);
                at += T::LANES;
            }
            let last = Pack::load(simd, &z[last_pack..][..T::LANES]).keep_first(k % T::LANES);
            (last * scale).store(&mut row[at..]);
            while at + T::LANES < dim {
                at += T::LANES;
                Pack::zero(simd).store(&mut row[at..]);
            }
            row[k] = diagonal;
            (first_normal, start, place) =
                (first_normal + k, start + dim, place + usize::from(k > 0));
        }
    }
}

/// Runs the body with `k` each of the constants 1…7 that is below `dim`. Left to itself, the
/// compiler does not unroll a triangular loop.
macro_rules! each_short_row {
    ($k:ident < $dim:ident, $body:block) => {
        each_short_row!($k < $dim, $body, 1 2 3 4 5 6 7)
    };
    ($k:ident < $dim:ident, $body:block, $($row:literal)*) => {$(
        let $k: usize = $row;
        if $k < $dim $body
    )*};
}

/// [`sum_squares`] for small factors, which always come whole.
#[inline(always)]
fn sum_short_squares<T: Real>(dim: usize, normals: &[T], out: &mut [T]) {
    for (z, out) in normals.chunks_exact(below_diagonal(dim)).zip(out.chunks_exact_mut(dim - 1)) {
        each_short_row!(k < dim, {
            let z = &z[below_diagonal(k)..][..k];
            out[k - 1] = z[1..].iter().fold(z[0] * z[0], |sum, &z| sum + z * z);
        });
    }
}

#[inline(always)]
fn write_short<T: Real>(dim: usize, normals: &[T], scales: &[T], diagonals: &[T], out: &mut [T]) {
    let per_row = scales.chunks_exact(dim - 1).zip(diagonals.chunks_exact(dim - 1));
    let factors = normals.chunks_exact(below_diagonal(dim)).zip(out.chunks_exact_mut(dim * dim));
    for ((scales, diagonals), (z, out)) in per_row.zip(factors) {
        out[0] = T::ONE;
        out[1..dim].fill(T::ZERO);
        each_short_row!(k < dim, {
            let (z, row) = (&z[below_diagonal(k)..][..k], &mut out[k * dim..][..dim]);
            row.iter_mut().zip(z).for_each(|(entry, &z)| *entry = z * scales[k - 1]);
            row[k] = diagonals[k - 1];
            row[k + 1..].fill(T::ZERO);
        });
    }
}
