//! Full matrices, diag(σ) · L Lᵀ · diag(σ), which are positive definite even after rounding.

use std::ops::Range;

use super::fixed::{move_toward, restore_fixed, unpivot};
use super::{Strip, for_each_strip};
use crate::batch::{Context, Cost, Rows, Workspace, clear, zeroed};
use crate::error::{Error, Result};
use crate::family::{FixedEntries, MatrixLaw, RowBlock};
use crate::linalg::thresholds::{GRAM_SIDE_BY_SIDE, GRAM_SINGLY};
use crate::linalg::{
    ConditionScreen, Factorizer, Matrices, PanelMatrix, Triangle, clearance, gram_side_by_side,
    margin,
};
use crate::math::lanes::{evenly_spaced, gather_lanes, scatter_lanes};
use crate::math::{Float, Pack, Slot, unrolled, vectorized};
use crate::random::Draws;

/// The longest step toward a center. One is that long only if the fixed entries are themselves
/// within a hundred clearances of singular, and then the moves would bend the distribution.
const LONGEST_STEP: f64 = 0.01;

pub fn sample_matrices<T: Float>(
    cx: &Context,
    law: &dyn MatrixLaw<T>,
    draws: &Draws,
    out: &mut [Slot<T>],
) -> Result<()> {
    let (dim, size, team) = (law.dim(), law.dim() * law.dim(), law.team_size());
    let cost = law.row_cost() * (2 * dim) + Cost::multiply_adds::<T>(dim * size / 3);
    cx.for_each(Rows::new(out, team * size), cost * team, |first, run, cx| {
        let out = clear(cx, run.data)?;
        let mut grams = Grams::new(dim, law.pivots(), law.fixed_entries())?;
        let mut source = law.pivoted_rows(draws, first * team)?;
        let height = if cx.has_spare_threads() { RowBlock::SHARED_ROWS } else { 0 };
        for_each_strip(cx, &mut *source, dim, out.len() / size, height, |strip| {
            let out = &mut out[strip.done * size..][..strip.block.factors * size];
            grams.add(cx, &strip, out)
        })
    })
}

/// Writes the matrix of one L from elsewhere. A correlation matrix has no `sigmas`.
pub fn multiply_factor(
    cx: &Context,
    dim: usize,
    rows: &[f64],
    sigmas: &[f64],
    out: &mut [f64],
) -> Result<()> {
    let block = RowBlock { factors: 1, rows: 0..dim };
    Grams::new(dim, None, None)?.add(cx, &Strip { done: 0, block, rows, sigmas }, out)
}

/// One thread's room for multiplying factors.
struct Grams<'a, T> {
    dim: usize,
    pivots: Option<&'a [usize]>,
    /// Room for a matrix, if there are pivots.
    pivoted: Vec<T>,
    fixed: Option<&'a FixedEntries<T>>,
    /// A group of medium factors, and their products.
    side_by_side: Workspace<T>,
    /// Lᵀ, of a large factor.
    upper: PanelMatrix<T>,
    sigmas: Vec<T>,
    screen: ConditionScreen<T>,
    /// Where those matrices of a block start that the screen did not pass.
    suspects: Vec<usize>,
    factorizer: Factorizer,
}

impl<'a, T: Float> Grams<'a, T> {
    fn new(
        dim: usize,
        pivots: Option<&'a [usize]>,
        fixed: Option<&'a FixedEntries<T>>,
    ) -> Result<Self> {
        Ok(Self {
            dim,
            pivots,
            pivoted: zeroed(pivots.map_or(0, |_| dim * dim))?,
            fixed,
            side_by_side: Workspace::default(),
            upper: PanelMatrix::new(if dim > GRAM_SIDE_BY_SIDE { dim } else { 0 })?,
            sigmas: Vec::new(),
            screen: ConditionScreen::new(dim),
            suspects: Vec::new(),
            factorizer: Factorizer::new(dim),
        })
    }

    /// Takes in a strip, and writes the matrices of the factors that end in it.
    fn add(&mut self, cx: &Context, strip: &Strip<T>, out: &mut [T]) -> Result<()> {
        let (dim, size) = (self.dim, self.dim * self.dim);
        if strip.block.rows.start == 0 {
            self.sigmas.clear();
        }
        self.sigmas.extend_from_slice(strip.sigmas);
        if dim <= GRAM_SINGLY {
            // So few rows leave a fixed entry within a few roundings of its value.
            let moved = self.fixed.map_or(0.0, |_| 4.0 * margin::<T>(dim));
            let safe = self.screen.safe_diagonal_product(moved + clearance::<T>(dim as f64));
            multiply_small(dim, &strip.rows[..out.len()], safe, out, &mut self.suspects);
            self.arrange(cx, out);
        } else if dim <= GRAM_SIDE_BY_SIDE {
            for start in (0..out.len()).step_by(size * T::LANES) {
                self.multiply_group(cx, strip.rows, start, out);
            }
        } else {
            for start in (0..out.len()).step_by(size) {
                self.upper.set_transposed(cx, strip.block.rows.clone(), &strip.rows[start..])?;
                if strip.block.rows.end < dim {
                    return Ok(());
                }
                self.upper.gram(cx, Triangle::Upper, &mut out[start..])?;
                let moved = self.arrange(cx, &mut out[start..start + size]);
                if !self.screen.passes(cx, &self.upper, moved + clearance_of(dim, &out[start..])) {
                    self.suspects.push(start);
                }
            }
        }
        let with_clearance = |start| (clearance_of(dim, &out[start..]), start);
        let mut suspects: Vec<_> = self.suspects.drain(..).map(with_clearance).collect();
        finish(cx, dim, &mut self.sigmas, out)?;
        suspects.sort_by(|a, b| a.0.total_cmp(&b.0));
        suspects.chunk_by(|a, b| a.0 == b.0).try_for_each(|alike| {
            self.repair(cx, alike[0].0, alike.iter().map(|&(_, start)| start).collect(), out)
        })
    }

    /// Multiplies, arranges and screens as many factors as a pack has lanes, from a `start` on.
    fn multiply_group(&mut self, cx: &Context, factors: &[T], start: usize, out: &mut [T]) {
        let size = self.dim * self.dim;
        let starts = &evenly_spaced(start, size)[..T::LANES.min((out.len() - start) / size)];
        let out = &mut out[start..][..starts.len() * size];
        self.side_by_side.grow(2 * size * T::LANES);
        let (lanes, products) = self.side_by_side.split_at_mut(size * T::LANES);
        gather_lanes(factors, starts, lanes);
        let diagonal_products = gram_side_by_side(self.dim, lanes, products);
        scatter_lanes(products, size, out);
        let moved = self.arrange(cx, out);
        let safe = self.screen.safe_diagonal_product(moved + clearance::<T>(self.dim as f64));
        let doubtful = starts.iter().zip(diagonal_products).filter(|&(_, it)| !(it > safe));
        self.suspects.extend(doubtful.map(|(start, _)| start));
    }

    /// Puts the variables of products in the distribution's order, and gives them its fixed entries.
    /// Returns a bound on how far that moved an eigenvalue.
    #[inline]
    fn arrange(&mut self, cx: &Context, matrices: &mut [T]) -> f64 {
        if let Some(pivots) = self.pivots {
            unpivot(cx, pivots, &mut self.pivoted, matrices);
        }
        self.fixed.map_or(0.0, |fixed| restore_fixed(cx, fixed, matrices))
    }

    /// Moves each matrix at `starts` that lacks this `clearance` toward its diagonal, or toward the
    /// center of a distribution with fixed entries, by a step the size of the rounding, and then by
    /// longer ones. A step of 1 would go all the way.
    fn repair(
        &mut self,
        cx: &Context,
        clearance: f64,
        mut starts: Vec<usize>,
        out: &mut [T],
    ) -> Result<()> {
        let (dim, mut step) = (self.dim, T::EPSILON + 1.5 * (clearance + margin::<f64>(self.dim)));
        self.factorizer.shift = clearance;
        while !starts.is_empty() {
            let mut ln_dets = vec![0.0; starts.len()];
            let matrices = Matrices { data: out, starts: &starts, symmetric: true };
            self.factorizer.factor(cx, matrices, &mut ln_dets)?;
            cx.check()?;
            let mut ln_dets = ln_dets.into_iter();
            starts.retain(|_| ln_dets.next() == Some(f64::NEG_INFINITY));
            for &start in &starts {
                let (kept, matrix) = (T::of(1.0 - step), &mut out[start..][..dim * dim]);
                match self.fixed {
                    Some(_) if step > LONGEST_STEP => return Err(too_singular(step)),
                    Some(fixed) => move_toward(cx, dim, &fixed.center, kept, matrix),
                    None => shrink(cx, dim, kept, matrix),
                }
            }
            step = (2.0 * step).min(1.0);
        }
        Ok(())
    }
}

/// The [`clearance`] of the correlation matrix that `data` starts with.
fn clearance_of<T: Float>(dim: usize, data: &[T]) -> f64 {
    if clearance::<T>(dim as f64) == clearance::<T>(1.0) {
        return clearance::<T>(1.0);
    }
    clearance::<T>(vectorized!(|simd| {
        let mut largest = Pack::splat(simd, T::ONE);
        for left in (0..dim).step_by(T::LANES) {
            let mut squares = Pack::zero(simd);
            for row in 0..dim {
                let entries = Pack::load(simd, &data[row * dim + left..]);
                squares += entries * entries;
            }
            largest = largest.max(squares.zero_from(dim - left));
        }
        largest.to_array()[..T::LANES].iter().fold(1.0, |most, it| it.wide().max(most))
    }))
}

#[cold]
fn too_singular(step: f64) -> Error {
    Error::Invalid {
        name: "known",
        index: Vec::new(),
        measure: "is so near singular that rounding would move a draw by",
        value: step,
        rule: "raise its smallest eigenvalue, use float64, or draw Cholesky factors",
    }
}

/// Writes L Lᵀ of small factors, and lists those whose diagonal's product is not above `safe`.
fn multiply_small<T: Float>(
    dim: usize,
    factors: &[T],
    safe: T,
    out: &mut [T],
    suspects: &mut Vec<usize>,
) {
    #[inline(always)]
    fn multiply<T: Float>(dim: usize, l: &[T], out: &mut [T]) -> T {
        out[0] = T::ONE;
        for i in 1..dim {
            for j in 0..i {
                let entry = (0..=j).fold(T::ZERO, |sum, k| sum + l[i * dim + k] * l[j * dim + k]);
                (out[i * dim + j], out[j * dim + i]) = (entry, entry);
            }
            out[i * dim + i] = T::ONE;
        }
        (1..dim).fold(T::ONE, |product, k| product * l[k * dim + k])
    }
    debug_assert!(dim <= GRAM_SINGLY);
    unrolled!(dim in [2, 3, 4, 5, 6, 7], {
        let pairs = factors.chunks_exact(dim * dim).zip(out.chunks_exact_mut(dim * dim));
        for (i, (l, out)) in pairs.enumerate() {
            if !(multiply(dim, l, out) > safe) {
                suspects.push(i * dim * dim);
            }
        }
    });
}

/// Makes exact correlation matrices of some products, and scales them by their `sigmas`, if any.
fn finish<T: Float>(cx: &Context, dim: usize, sigmas: &mut [T], out: &mut [T]) -> Result<()> {
    // Bounding σ, and not each entry, keeps the matrix a covariance when a variance is out of
    // range. The bounds are a hair wide, so that such a variance becomes exactly TINY or HUGE.
    let (lowest, highest) = (T::TINY.sqrt(), T::HUGE.sqrt() * (1.0 + T::EPSILON));
    vectorized!(|_simd| sigmas.iter_mut().for_each(|sigma| *sigma = sigma.within(lowest, highest)));
    if RowBlock::most_rows(dim) >= dim {
        finish_rows(dim, 0..dim, sigmas, out);
        return Ok(());
    }
    debug_assert_eq!(out.len(), dim * dim);
    cx.for_each(Rows::new(out, dim), Cost::stream::<T>(2 * dim), |first, run, _| {
        finish_rows(dim, first..first + run.data.len() / dim, sigmas, run.data);
        Ok(())
    })
}

/// For the same `rows` of each matrix, undoes the rounding that took an entry beyond ±1 or the
/// diagonal off 1, and then writes Σᵢⱼ = σᵢ σⱼ Rᵢⱼ.
fn finish_rows<T: Float>(dim: usize, rows: Range<usize>, sigmas: &[T], out: &mut [T]) {
    #[inline(always)]
    fn scale<T: Float>(dim: usize, rows: Range<usize>, sigmas: &[T], out: &mut [T]) {
        for (out, sigmas) in out.chunks_exact_mut(rows.len() * dim).zip(sigmas.chunks_exact(dim)) {
            for (row, &own) in out.chunks_exact_mut(dim).zip(&sigmas[rows.clone()]) {
                for (entry, &other) in row.iter_mut().zip(sigmas) {
                    *entry *= (own * other).within(0.0, T::HUGE);
                }
            }
        }
    }
    vectorized!(|_simd| out.iter_mut().for_each(|r| *r = r.within(-1.0, 1.0)));
    if dim > GRAM_SINGLY {
        for out in out.chunks_exact_mut(rows.len() * dim) {
            out[rows.start..].iter_mut().step_by(dim + 1).for_each(|r| *r = T::ONE);
        }
    }
    unrolled!(
        dim,
        scale(dim, 0..dim, sigmas, out),
        vectorized!(|_simd| scale(dim, rows, sigmas, out))
    );
}

/// Multiplies every entry off the diagonal by `factor`.
fn shrink<T: Float>(cx: &Context, dim: usize, factor: T, matrix: &mut [T]) {
    for (k, row) in cx.rows(dim).zip(matrix.chunks_exact_mut(dim)) {
        let variance = row[k];
        row.iter_mut().for_each(|entry| *entry *= factor);
        row[k] = variance;
    }
}
