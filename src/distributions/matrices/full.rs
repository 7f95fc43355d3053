//! Full matrices, diag(σ) · L Lᵀ · diag(σ), which are positive definite even after rounding.

use super::fixed::{move_toward, restore_fixed, unpivot};
use super::{Strip, for_each_strip};
use crate::batch::{Context, Cost, Rows, clear, zeroed};
use crate::error::{Error, Result};
use crate::family::{FixedEntries, MatrixLaw, RowBlock};
use crate::math::{Float, Slot, unrolled, vectorized};
use crate::matrix::{ConditionScreen, Factorizer, Matrices, Panels, Triangle, margin};
use crate::random::Draws;

/// The largest matrices that are multiplied one number at a time.
const SMALL: usize = 7;
/// The longest step toward a center. One is that long only if the fixed entries are themselves
/// within a hundred roundings of singular, and then the moves would bend the law.
const LONGEST_STEP: f64 = 0.01;

pub fn sample_matrices<T: Float>(
    cx: &Context,
    law: &dyn MatrixLaw<T>,
    draws: &Draws,
    out: &mut [Slot<T>],
) -> Result<()> {
    let (dim, size) = (law.dim(), law.dim() * law.dim());
    let cost = law.row_cost() * (2 * dim) + Cost::multiply_adds::<T>(dim * size / 3);
    cx.for_each(Rows::new(out, size), cost, |first, run, cx| {
        let out = clear(cx, run.data)?;
        let mut products = Products::new(dim, law.pivots(), law.fixed_entries())?;
        let mut source = law.pivoted_rows(draws, first)?;
        for_each_strip(cx, &mut *source, dim, out.len() / size, 0, |strip| {
            let out = &mut out[strip.done * size..][..strip.block.factors * size];
            products.add(cx, &strip, out)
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
    Products::new(dim, None, None)?.add(cx, &Strip { done: 0, block, rows, sigmas }, out)
}

/// One thread's room for multiplying factors.
struct Products<'a, T> {
    dim: usize,
    pivots: Option<&'a [usize]>,
    /// Room for a matrix, if there are pivots.
    pivoted: Vec<T>,
    fixed: Option<&'a FixedEntries<T>>,
    /// Lᵀ, of a factor that is not small.
    upper: Panels<T>,
    sigmas: Vec<T>,
    screen: ConditionScreen<T>,
    /// Where those matrices of a block start that the screen did not pass.
    suspects: Vec<usize>,
    factorizer: Factorizer,
}

impl<'a, T: Float> Products<'a, T> {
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
            upper: Panels::new(if dim > SMALL { dim } else { 0 })?,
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
        if dim <= SMALL {
            // So few rows leave a fixed entry within a few roundings of its value.
            let moved = self.fixed.map_or(0.0, |_| 4.0 * margin::<T>(dim));
            let safe = self.screen.safe_diagonal_product(moved);
            multiply_small(dim, &strip.rows[..out.len()], safe, out, &mut self.suspects);
            self.arrange(cx, out);
        } else {
            let mut rows = strip.rows.chunks_exact(dim);
            for start in (0..out.len()).step_by(size) {
                for (k, row) in strip.block.rows.clone().zip(&mut rows) {
                    self.upper.set_column(k, row[..=k].iter().copied());
                }
                if strip.block.rows.end < dim {
                    return Ok(());
                }
                self.upper.gram(cx, Triangle::Upper, &mut out[start..])?;
                let moved = self.arrange(cx, &mut out[start..start + size]);
                if !self.screen.passes(cx, &self.upper, moved) {
                    self.suspects.push(start);
                }
            }
        }
        round_to_correlations(cx, dim, out);
        if !self.sigmas.is_empty() {
            scale_to_covariances(cx, dim, &mut self.sigmas, out);
        }
        self.repair(cx, out)
    }

    /// Puts the variables of products in the law's order, and gives them its fixed entries. Returns
    /// a bound on how far that moved an eigenvalue.
    #[inline]
    fn arrange(&mut self, cx: &Context, matrices: &mut [T]) -> f64 {
        if let Some(pivots) = self.pivots {
            unpivot(cx, pivots, &mut self.pivoted, matrices);
        }
        self.fixed.map_or(0.0, |fixed| restore_fixed(cx, fixed, matrices))
    }

    /// Moves each suspect that is not positive definite toward its diagonal, or toward the center of
    /// a law with fixed entries, by a step the size of the rounding, and then by longer ones. A step
    /// of 1 would go all the way.
    fn repair(&mut self, cx: &Context, out: &mut [T]) -> Result<()> {
        let (dim, mut step) = (self.dim, T::EPSILON + 1.5 * margin::<f64>(self.dim));
        while !self.suspects.is_empty() {
            let mut ln_dets = vec![0.0; self.suspects.len()];
            let matrices = Matrices { data: out, starts: &self.suspects, symmetric: true };
            self.factorizer.factor(cx, matrices, &mut ln_dets, None)?;
            cx.check()?;
            let mut ln_dets = ln_dets.into_iter();
            self.suspects.retain(|_| ln_dets.next() == Some(f64::NEG_INFINITY));
            for &start in &self.suspects {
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
    debug_assert!(dim <= SMALL);
    unrolled!(dim in [2, 3, 4, 5, 6, 7], {
        let pairs = factors.chunks_exact(dim * dim).zip(out.chunks_exact_mut(dim * dim));
        for (i, (l, out)) in pairs.enumerate() {
            if !(multiply(dim, l, out) > safe) {
                suspects.push(i * dim * dim);
            }
        }
    });
}

/// Undoes the rounding that took an entry beyond ±1, or the diagonal off 1.
fn round_to_correlations<T: Float>(cx: &Context, dim: usize, out: &mut [T]) {
    const PART: usize = 1 << 20;
    vectorized!(|_simd| for start in cx.steps(out.len(), PART) {
        out[start..].iter_mut().take(PART).for_each(|r| *r = r.within(-1.0, 1.0));
    });
    if dim > SMALL {
        for matrix in out.chunks_exact_mut(dim * dim) {
            matrix.iter_mut().step_by(dim + 1).for_each(|r| *r = T::ONE);
        }
    }
}

/// Σᵢⱼ = σᵢ σⱼ Rᵢⱼ.
fn scale_to_covariances<T: Float>(cx: &Context, dim: usize, sigmas: &mut [T], out: &mut [T]) {
    // Bounding σ, and not each entry, keeps the matrix a covariance when a variance is out of
    // range. The bounds are a hair wide, so that such a variance becomes exactly TINY or HUGE.
    let (lowest, highest) = (T::TINY.sqrt(), T::HUGE.sqrt() * (1.0 + T::EPSILON));
    vectorized!(|_simd| {
        sigmas.iter_mut().for_each(|sigma| *sigma = sigma.within(lowest, highest));
        unrolled!(
            dim,
            for (matrix, sigmas) in out.chunks_exact_mut(dim * dim).zip(sigmas.chunks_exact(dim)) {
                for (k, row) in cx.rows(dim).zip(matrix.chunks_exact_mut(dim)) {
                    for (entry, &other) in row.iter_mut().zip(sigmas) {
                        *entry *= (sigmas[k] * other).within(0.0, T::HUGE);
                    }
                }
            }
        );
    });
}

/// Multiplies every entry off the diagonal by `factor`.
fn shrink<T: Float>(cx: &Context, dim: usize, factor: T, matrix: &mut [T]) {
    for (k, row) in cx.rows(dim).zip(matrix.chunks_exact_mut(dim)) {
        let variance = row[k];
        row.iter_mut().for_each(|entry| *entry *= factor);
        row[k] = variance;
    }
}
