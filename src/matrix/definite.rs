//! The one decision on positive definiteness, with the determinant and the inverse that go with it.
//!
//! A symmetric matrix is scaled to a unit diagonal, in `f64`, which gives R. It is positive definite
//! if the Cholesky factorisation of R − δI runs to its end, where δ is the [`margin`]. Since δ
//! exceeds all the rounding in that, no singular matrix passes (Rump, 2006).

use super::condition::Probes;
use super::lanes::scatter_lanes;
use super::panels::inverse_root;
use super::{Panels, Triangle, side_by_side};
use crate::batch::{Context, Cost, Rows, Workspace, clear, zeroed};
use crate::error::Result;
use crate::math::{Float, Pack, lanewise, slots, vectorized};

/// A bound on how far rounding to `T`, in scaling and in a product or a factorisation, can move an
/// eigenvalue of a matrix with a unit diagonal.
pub fn margin<T: Float>(dim: usize) -> f64 {
    (dim * (dim + 8)) as f64 * T::EPSILON / 2.0
}

/// Some matrices that lie in `data` row by row. Each stands for its symmetric part.
#[derive(Clone, Copy)]
pub struct Matrices<'a, T> {
    pub data: &'a [T],
    pub starts: &'a [usize],
    /// Knowing that they are exactly symmetric saves time.
    pub symmetric: bool,
}

impl<'a, T> Matrices<'a, T> {
    fn get(&self, i: usize) -> Matrix<'a, T> {
        (&self.data[self.starts[i]..], self.symmetric)
    }
}

/// Room to factor matrices of one size. It is allocated on first use.
pub struct Factorizer {
    dim: usize,
    side_by_side: Workspace<f64>,
    blocked: Option<Blocked>,
}

impl Factorizer {
    pub fn new(dim: usize) -> Self {
        Self { dim, side_by_side: Workspace::default(), blocked: None }
    }

    pub fn cost(dim: usize) -> Cost {
        Cost::scalar(dim * (6 + dim)) + Cost::multiply_adds::<f64>(dim * dim * dim / 6)
    }

    /// The matrices to take at once.
    pub fn batch(dim: usize) -> usize {
        if dim <= side_by_side::MAX_DIM { side_by_side::LANES } else { 1 }
    }

    /// Writes ln det R of each matrix, or −∞ if it is not positive definite. If `inverses` are
    /// wanted, each that is positive definite gets R⁻¹, and the others get zeros.
    pub fn factor<T: Float>(
        &mut self,
        cx: &Context,
        matrices: Matrices<T>,
        ln_dets: &mut [f64],
        inverses: Option<&mut [T]>,
    ) -> Result<()> {
        if let Some(out) = inverses {
            return self.invert(cx, matrices, ln_dets, out);
        } else if self.is_small() {
            self.factor_side_by_side(matrices, ln_dets, None);
            return Ok(());
        }
        let blocked = self.blocked()?;
        for (i, ln_det) in ln_dets.iter_mut().enumerate() {
            *ln_det = blocked.decide(cx, matrices.get(i))?;
        }
        Ok(())
    }

    /// [`factor`](Self::factor) with inverses, in any precision.
    pub fn invert<T: Float, O: Float>(
        &mut self,
        cx: &Context,
        matrices: Matrices<T>,
        ln_dets: &mut [f64],
        inverses: &mut [O],
    ) -> Result<()> {
        let (size, is_small) = (self.dim * self.dim, self.is_small());
        if is_small {
            self.factor_side_by_side(matrices, ln_dets, None);
        }
        let blocked = self.blocked()?;
        for (i, (ln_det, out)) in
            ln_dets.iter_mut().zip(inverses.chunks_exact_mut(size)).enumerate()
        {
            if is_small {
                blocked.factor(cx, matrices.get(i))?;
            } else {
                *ln_det = blocked.decide(cx, matrices.get(i))?;
            }
            match *ln_det > f64::NEG_INFINITY {
                true => blocked.invert(cx, out)?,
                false => clear(cx, slots(out)).map(drop)?,
            }
        }
        Ok(())
    }

    /// [`factor`](Self::factor), which also writes the lower Cholesky factor of each matrix itself,
    /// not of its R. `out` must hold zeros above the diagonals.
    pub fn cholesky<T: Float>(
        &mut self,
        cx: &Context,
        matrices: Matrices<T>,
        ln_dets: &mut [f64],
        out: &mut [f64],
    ) -> Result<()> {
        let size = self.dim * self.dim;
        if self.is_small() {
            self.factor_side_by_side(matrices, ln_dets, Some(out));
            return Ok(());
        }
        let blocked = self.blocked()?;
        for (i, (ln_det, out)) in ln_dets.iter_mut().zip(out.chunks_exact_mut(size)).enumerate() {
            *ln_det = blocked.decide(cx, matrices.get(i))?;
            blocked.write_cholesky(cx, out);
        }
        Ok(())
    }

    fn is_small(&self) -> bool {
        self.dim <= side_by_side::MAX_DIM
    }

    fn blocked(&mut self) -> Result<&mut Blocked> {
        Ok(match &mut self.blocked {
            Some(blocked) => blocked,
            none => none.insert(Blocked::new(self.dim)?),
        })
    }

    fn factor_side_by_side<T: Float>(
        &mut self,
        matrices: Matrices<T>,
        ln_dets: &mut [f64],
        factors: Option<&mut [f64]>,
    ) {
        use side_by_side::{
            LANES, cholesky, ln_determinants, room_size, transpose, triangles_size,
        };
        let (dim, size) = (self.dim, self.dim * self.dim);
        let for_squares = if factors.is_some() { size * LANES } else { 0 };
        self.side_by_side.grow(triangles_size(dim) + 2 * room_size(dim) + for_squares);
        let (triangles, rest) = self.side_by_side.split_at_mut(triangles_size(dim));
        let (room, squares) = rest.split_at_mut(2 * room_size(dim));
        let mut factors = factors.into_iter().flat_map(|out| out.chunks_mut(size * LANES));
        for (starts, ln_dets) in matrices.starts.chunks(LANES).zip(ln_dets.chunks_mut(LANES)) {
            transpose(dim, matrices.data, starts, triangles);
            ln_determinants(dim, margin::<f64>(dim), triangles, room, ln_dets);
            if let Some(out) = factors.next() {
                cholesky(dim, triangles, room, squares);
                scatter_lanes(squares, size, out);
            }
        }
    }
}

/// Factors one matrix at a time, as R = UᵀU.
struct Blocked {
    dim: usize,
    upper: Panels<f64>,
    /// Uₖₖ² − 1, and 1/Uₖₖ.
    pivots: Vec<f64>,
    inverse_diagonal: Vec<f64>,
    /// What scales each row and column to a unit diagonal, with room for whole packs.
    inverse_scales: Vec<f64>,
    probes: Probes<f64>,
    /// For R − δI, and for U⁻ᵀ.
    spare: Option<Panels<f64>>,
}

/// A slice that starts with a matrix, and whether that is exactly symmetric.
type Matrix<'a, T> = (&'a [T], bool);

impl Blocked {
    fn new(dim: usize) -> Result<Self> {
        Ok(Self {
            dim,
            upper: Panels::new(dim)?,
            pivots: zeroed(dim)?,
            inverse_diagonal: zeroed(dim)?,
            inverse_scales: zeroed(dim.next_multiple_of(f64::LANES))?,
            probes: Probes::default(),
            spare: None,
        })
    }

    /// ln det R, or −∞ if it is not positive definite.
    fn decide<T: Float>(&mut self, cx: &Context, matrix: Matrix<T>) -> Result<f64> {
        if !self.factor(cx, matrix)? {
            return Ok(f64::NEG_INFINITY);
        }
        // The smallest eigenvalue is above det/e, which can make an estimate of it needless.
        let ln_det = self.ln_det();
        let is_far = ln_det > 1.0 + libm::log(4.0 * margin::<f64>(self.dim));
        Ok(if is_far || self.clears_margin(cx, matrix)? { ln_det } else { f64::NEG_INFINITY })
    }

    /// Whether R has a factor.
    fn factor<T: Float>(&mut self, cx: &Context, matrix: Matrix<T>) -> Result<bool> {
        let variances = matrix.0.iter().step_by(self.dim + 1).map(|variance| variance.wide());
        let scales = &mut self.inverse_scales[..self.dim];
        scales.iter_mut().zip(variances).for_each(|(scale, variance)| *scale = variance);
        if !scales.iter().all(|&variance| variance > 0.0 && variance <= f64::MAX) {
            return Ok(false);
        }
        lanewise!(scales, |scales| 1.0 / scales.sqrt());
        load_scaled(cx, matrix, &self.inverse_scales, 0.0, &mut self.upper);
        let factored = self.upper.factor(cx, &mut self.pivots)?;
        for (inverse, &pivot) in self.inverse_diagonal.iter_mut().zip(&self.pivots) {
            *inverse = inverse_root(pivot);
        }
        Ok(factored)
    }

    /// Whether R − δI has one too. Only a matrix that may be near singular is factored again.
    fn clears_margin<T: Float>(&mut self, cx: &Context, matrix: Matrix<T>) -> Result<bool> {
        let margin = margin::<f64>(self.dim);
        if self.probes.rule_out_eigenvalue_below(cx, margin, &self.upper, &self.inverse_diagonal) {
            return Ok(true);
        }
        let shifted = spare(&mut self.spare, self.dim)?;
        load_scaled(cx, matrix, &self.inverse_scales, margin, shifted);
        shifted.factor(cx, &mut zeroed(self.dim)?)
    }

    fn ln_det(&mut self) -> f64 {
        let terms = &mut self.pivots;
        lanewise!(terms, |terms| terms.ln_1p());
        terms.iter().sum()
    }

    /// Writes the lower triangle of diag(σ) · Uᵀ.
    fn write_cholesky(&self, cx: &Context, out: &mut [f64]) {
        for (k, row) in cx.rows(self.dim).zip(out.chunks_exact_mut(self.dim)) {
            let sigma = 1.0 / self.inverse_scales[k];
            let above = self.upper.panel_of(k).chunks_exact(f64::LANES);
            for (entry, pack) in row[..k].iter_mut().zip(above) {
                *entry = sigma * pack[k % f64::LANES];
            }
            row[k] = sigma / self.inverse_diagonal[k];
        }
    }

    /// R⁻¹ = U⁻¹U⁻ᵀ.
    fn invert<T: Float>(&mut self, cx: &Context, out: &mut [T]) -> Result<()> {
        let inverse = spare(&mut self.spare, self.dim)?;
        self.upper.invert_factor(cx, &self.inverse_diagonal, inverse)?;
        if let Some(out) = T::as_wide(out) {
            return inverse.gram(cx, Triangle::Lower, out);
        }
        let wide = &mut self.upper.as_room()[..out.len()];
        inverse.gram(cx, Triangle::Lower, wide)?;
        cx.for_each(Rows::new(out, 1), Cost::stream::<f64>(1), |first, run, _| {
            run.data.iter_mut().zip(&wide[first..]).for_each(|(out, &entry)| *out = T::of(entry));
            Ok(())
        })
    }
}

fn spare(place: &mut Option<Panels<f64>>, dim: usize) -> Result<&mut Panels<f64>> {
    Ok(match place {
        Some(panels) => panels,
        none => none.insert(Panels::new(dim)?),
    })
}

/// Writes the upper triangle of R − (1 + `shift`) · I.
fn load_scaled<T: Float>(
    cx: &Context,
    (data, symmetric): Matrix<T>,
    inverse_scales: &[f64],
    shift: f64,
    upper: &mut Panels<f64>,
) {
    let dim = upper.dim();
    vectorized!(|simd| for k in cx.rows(dim) {
        let (row, own) = (&data[k * dim..], inverse_scales[k]);
        if symmetric {
            for at in (k - k % f64::LANES..dim).step_by(f64::LANES) {
                let entries = Pack::load_widened(simd, &row[at..]).zero_from(dim - at);
                upper.store(k, at, entries * own * Pack::load(simd, &inverse_scales[at..]));
            }
        } else {
            let mirrored = row.iter().zip(data[k..].iter().step_by(dim));
            let entries =
                mirrored.map(|(lower, upper)| lower.wide() + (upper.wide() - lower.wide()) * 0.5);
            upper.set_column(
                k,
                entries.zip(&inverse_scales[..k]).map(|(entry, other)| entry * other * own),
            );
        }
        upper.set(k, k, -shift);
    });
}
