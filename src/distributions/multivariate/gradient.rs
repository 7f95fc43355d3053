//! Gradients of the summed log-densities. With w = (ν + d)/(ν + ‖y‖²), which is 1 for a normal:
//!
//! ```text
//! by x = −w L⁻ᵀy = −by μ                by L = the lower triangle of w L⁻ᵀy yᵀ − diag(1/Lₖₖ)
//! by ν = c′(ν) − ½ ln(1 + ‖y‖²/ν) + w ‖y‖² / 2ν
//! ```
//!
//! Each y is multiplied by √w first, which keeps a far outlier's terms in range.

use std::ops::Range;

use super::Multivariate;
use super::density::StudentTerms;
use super::whitening::{Positions, Whitener};
use crate::batch::{
    ByArgument, Chunks, Context, Derivatives, Traversal, Workspace, count,
    write_gradient_by_chunks, write_gradients,
};
use crate::error::Result;
use crate::family::Values;
use crate::linalg::{Matrix, Order, multiply_add_lower};
use crate::math::lanes::scatter_lanes;
use crate::math::{Float, Pack, hypot, lanewise, unrolled, vectorized};

/// The vectors that pay for fetching their factor, or the sum of their outer products.
const MANY_VECTORS: usize = 128;
/// The most numbers of the vectors that wait for others with the same factor.
const MOST_WAITING: usize = 1 << 17;

impl<T: Float> Multivariate<T> {
    pub(super) fn gradients(
        &self,
        cx: &Context,
        values: &Values<T>,
        by_value: Option<&mut [T]>,
        by_parameters: &mut [Option<&mut [T]>],
    ) -> Result<()> {
        let (dim, shape, locs) = (self.dim, values.shape, self.loc.batch());
        let [by_df @ .., by_loc, by_factor] = by_parameters else { unreachable!() };
        let by_df = by_df.first_mut().and_then(Option::take).zip(self.degrees.as_ref());
        let mut factors = by_factor.take().map(|out| ByArgument {
            out,
            shape: &self.factors.shape,
            width: dim * dim,
        });
        let wanted = [
            by_value.map(|out| ByArgument { out, shape: values.events.shape(), width: dim }),
            by_loc.take().map(|out| ByArgument { out, shape: &locs.shape, width: dim }),
            by_df.map(|(out, degrees)| ByArgument { out, shape: degrees.df.shape(), width: 1 }),
            factors.take_if(|it| dim <= 2 || count(it.shape) == count(shape)),
        ];
        let period = Whitener::new(self, values, 0).factor_period().unwrap_or(1);
        let together =
            period.saturating_mul(MANY_VECTORS).min(MOST_WAITING / dim).next_multiple_of(T::LANES);
        write_gradients(
            cx,
            shape,
            self.vector_cost() * 2,
            together,
            wanted,
            &|results, outs, cx| self.by_vectors(cx, values, results, outs),
        )?;
        // Any other L has a pass of its own, since a d × d term for each vector would take many times
        // as long as finding y again. A chunk's sums are no longer than those of a solve, or else short.
        let Some(factors) = factors else { return Ok(()) };
        let (cost, longest) = (self.vector_cost() * 3, dim.max(MANY_VECTORS));
        write_gradient_by_chunks(cx, shape, cost, longest, factors, &|chunks, out, cx| {
            self.by_factors(cx, values, chunks, out)
        })
    }

    /// The derivatives by x, by μ, by ν and by L of some `results`.
    fn by_vectors(
        &self,
        cx: &Context,
        values: &Values<T>,
        results: Range<usize>,
        [mut by_value, mut by_loc, mut by_df, mut by_factor]: Derivatives<T, 4>,
    ) -> Result<()> {
        let (dim, mut rows) = (self.dim, Vec::new());
        let mut scores = Scores::new(self, &Traversal::natural(values.shape), results.start);
        Whitener::new(self, values, results.start).for_each_block(
            cx,
            results.len(),
            |block, places| {
                scores.update(cx, block);
                if let Some(out) = &mut by_df {
                    scores.write_by_df(places, out);
                }
                if let Some(out) = &mut by_factor {
                    self.write_outer_products(block, &scores.solved, places, out);
                }
                let solved = &mut scores.solved[..block.y().len()];
                scale_lanes(dim, &scores.root_weights, solved);
                if let Some(out) = &mut by_loc {
                    write_vectors(dim, solved, places, &mut rows, out);
                }
                if let Some(out) = &mut by_value {
                    lanewise!(solved, |solved| -solved);
                    write_vectors(dim, solved, places, &mut rows, out);
                }
            },
        )
    }

    /// Writes the derivative by its factor of each vector of a `block`.
    fn write_outer_products(
        &self,
        block: &mut Whitener<T>,
        solved: &[T],
        places: Positions,
        out: &mut [T],
    ) {
        let dim = self.dim;
        unrolled!(
            dim,
            for i in 0..places.count {
                let (factor, first) = (
                    self.factor(block.factor_numbers[i]),
                    i / T::LANES * dim * T::LANES + i % T::LANES,
                );
                let (y, out) =
                    (&block.y()[first..], &mut out[places.of(i) * dim * dim..][..dim * dim]);
                for (k, row) in out.chunks_exact_mut(dim).enumerate() {
                    let left = solved[first + k * T::LANES];
                    (0..=k).for_each(|j| row[j] = left * y[j * T::LANES]);
                    row[k] = T::of(row[k].wide() - 1.0 / factor[k * dim + k].wide());
                }
            }
        );
    }

    /// Writes the derivative by its factor of each of some `chunks`, as a matrix product.
    fn by_factors(
        &self,
        cx: &Context,
        values: &Values<T>,
        chunks: Chunks<'_>,
        out: &mut [T],
    ) -> Result<()> {
        let (dim, Chunks { traversal, results, lengths }) = (self.dim, chunks);
        let mut whitener = Whitener::along(self, values, traversal, results.start);
        let mut scores = Scores::new(self, traversal, results.start);
        // Row by row, L⁻ᵀ√w y and √w y of the vectors that have been whitened, with their factors.
        let (mut solved, mut whitened, mut factors) = (Vec::new(), Vec::new(), Vec::<usize>::new());
        let (mut unread, mut next) = (results.len(), 0);
        for (length, out) in lengths.into_iter().zip(out.chunks_exact_mut(dim * dim)) {
            let mut left = length;
            while left > 0 {
                if next == factors.len() {
                    factors.clear();
                    next = 0;
                }
                while next == 0 && unread > 0 && factors.len() < MANY_VECTORS {
                    unread -= whitener.next_block(cx, unread)?;
                    scores.update(cx, &mut whitener);
                    let start = factors.len() * dim;
                    factors.extend(&whitener.factor_numbers);
                    let y = whitener.y();
                    for (groups, rows) in
                        [(&scores.solved[..y.len()], &mut solved), (y, &mut whitened)]
                    {
                        rows.resize(rows.len().max(factors.len() * dim + T::LANES), T::ZERO);
                        scatter_lanes(groups, dim, &mut rows[start..factors.len() * dim]);
                    }
                }
                let count = left.min(factors.len() - next);
                let [a, b] =
                    [&solved, &whitened].map(|rows| Matrix::new(&rows[next * dim..], count, dim));
                multiply_add_lower(cx, a.transposed(), b, out)?;
                (left, next) = (left - count, next + count);
            }
            let factor = self.factor(factors[next - 1]);
            for (k, row) in out.chunks_exact_mut(dim).enumerate() {
                row[k] = T::of(row[k].wide() - length as f64 / factor[k * dim + k].wide());
                row[k + 1..].fill(T::ZERO);
            }
        }
        Ok(())
    }
}

/// Takes the vectors of some `groups` out of their lanes, to their `places` in `out`.
fn write_vectors<T: Float>(
    dim: usize,
    groups: &[T],
    places: Positions,
    room: &mut Vec<T>,
    out: &mut [T],
) {
    if places.spacing == 1 {
        return scatter_lanes(groups, dim, &mut out[places.first * dim..][..places.count * dim]);
    }
    room.resize(places.count * dim, T::ZERO);
    scatter_lanes(groups, dim, room);
    for (i, vector) in room.chunks_exact(dim).enumerate() {
        out[places.of(i) * dim..][..dim].copy_from_slice(vector);
    }
}

/// What the derivatives need of a block of whitened values.
struct Scores<'a, T: Float> {
    dim: usize,
    student: Option<StudentTerms<'a>>,
    /// √w of each lane and w ‖y‖² of each vector, or none for a normal.
    root_weights: Vec<T>,
    weighted_squares: Vec<f64>,
    /// L⁻ᵀ√w y, in lanes.
    solved: Workspace<T>,
}

impl<'a, T: Float> Scores<'a, T> {
    fn new(family: &'a Multivariate<T>, traversal: &Traversal, first: usize) -> Self {
        let (root_weights, weighted_squares, solved) = Default::default();
        let student = StudentTerms::new(family, traversal, first);
        Self { dim: family.dim, student, root_weights, weighted_squares, solved }
    }

    /// Goes on to the `block` that has just been whitened, and multiplies its y by √w.
    fn update(&mut self, cx: &Context, block: &mut Whitener<T>) {
        self.weigh(block);
        let y = block.y();
        scale_lanes(self.dim, &self.root_weights, y);
        self.solved.grow(y.len());
        let solved = &mut self.solved[..y.len()];
        solved.copy_from_slice(y);
        block.solve(cx, Order::Backward, solved);
    }

    fn weigh(&mut self, block: &Whitener<T>) {
        let Some(student) = &mut self.student else { return };
        student.update(block);
        let (dim, count) = (self.dim as f64, student.logs.len());
        self.root_weights.resize(block.squares.len(), T::ONE);
        self.weighted_squares.resize(count, 0.0);
        let operands = || student.dfs.iter().zip(block.squares.iter().map(|square| square.wide()));
        let is_moderate = |df: f64, square: f64| (df + square > 1e-200) & (df + square <= f64::MAX);
        let results = self.root_weights.iter_mut().zip(&mut self.weighted_squares);
        let all_moderate = vectorized!(|_simd| {
            results.zip(operands()).fold(true, |all, ((root, weighted), (&df, square))| {
                let weight = (df + dim) / (df + square);
                (*root, *weighted) = (T::of(weight.sqrt()), weight * square);
                all & is_moderate(df, square)
            })
        });
        for (i, (&df, square)) in operands().take(if all_moderate { 0 } else { count }).enumerate()
        {
            if !is_moderate(df, square) {
                let root = (df + dim).sqrt() / hypot(df.sqrt(), block.length(i));
                (self.root_weights[i], self.weighted_squares[i]) =
                    (T::of(root), (root * block.length(i)).powi(2));
            }
        }
    }

    fn write_by_df(&self, places: Positions, out: &mut [T]) {
        let Some(student) = &self.student else { return };
        let terms = student.constants.iter().zip(&student.logs).zip(&self.weighted_squares);
        for (i, ((constants, log), square)) in terms.enumerate() {
            let direct = (constants.by_ln_df + square / 2.0) / constants.df - log / 2.0;
            out[places.of(i)] =
                T::of(direct + (square - self.dim as f64) * constants.ln_scale_by_df);
        }
    }
}

/// Multiplies each vector of some `groups` by the weight of its lane, if there are any.
fn scale_lanes<T: Float>(dim: usize, weights: &[T], groups: &mut [T]) {
    let groups = groups.chunks_exact_mut(dim * T::LANES).zip(weights.chunks_exact(T::LANES));
    vectorized!(|simd| for (packs, weights) in groups {
        for pack in packs.chunks_exact_mut(T::LANES) {
            (Pack::load(simd, pack) * Pack::load(simd, weights)).store(pack);
        }
    });
}
