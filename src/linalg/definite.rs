//! The one decision on positive definiteness, with the determinant and the inverse that go with it.
//!
//! A symmetric matrix is scaled to a unit diagonal, in `f64`, which gives R. It is positive definite
//! if the Cholesky factorisation of R − δI runs to its end, where δ is the [`margin`]. Since δ
//! exceeds all the rounding in that, no singular matrix passes (Rump, 2006). That factorisation is
//! skipped where [`condition`](super::condition) shows R to be far from singular.

use super::cholesky::large::{Input, LargeFactorizer};
use super::cholesky::side_by_side::{self, LANES};
use super::thresholds::CHOLESKY_SIDE_BY_SIDE;
use crate::batch::{Context, Cost, Workspace, clear};
use crate::error::Result;
use crate::math::lanes::scatter_lanes;
use crate::math::{Float, slots};

/// A bound on how far rounding to `T`, in scaling and in a product or a factorisation, can move an
/// eigenvalue of a matrix with a unit diagonal.
pub fn margin<T: Float>(dim: usize) -> f64 {
    (dim * (dim + 8)) as f64 * T::EPSILON / 2.0
}

/// The least eigenvalue of R that a Cholesky routine in `T` needs, beyond the [`margin`]. It is
/// measured, not proved: 8 · 2⁻²⁴ in `f32`, and more where many variables move together, so that
/// their rounding errors add up. The size of such a `cluster` is maxᵢ Σⱼ Rᵢⱼ².
pub fn clearance<T: Float>(cluster: f64) -> f64 {
    let multiple = ((cluster / 5.0).ceil() as usize).next_power_of_two();
    if T::EPSILON > f64::EPSILON { 4.0 * T::EPSILON * multiple as f64 } else { 0.0 }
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
    fn get(&self, i: usize) -> Input<'a, T> {
        (&self.data[self.starts[i]..], self.symmetric)
    }
}

/// Room to factor matrices of one size. It is allocated on first use.
pub struct Factorizer {
    dim: usize,
    /// It takes R − `shift` · I for R, and so tells whether every eigenvalue is above `shift`.
    pub shift: f64,
    side_by_side: Workspace<f64>,
    large: Option<LargeFactorizer>,
}

impl Factorizer {
    pub fn new(dim: usize) -> Self {
        Self::shifted(dim, 0.0)
    }

    pub fn shifted(dim: usize, shift: f64) -> Self {
        Self { dim, shift, side_by_side: Workspace::default(), large: None }
    }

    pub fn cost(dim: usize) -> Cost {
        Cost::scalar(dim * (6 + dim)) + Cost::multiply_adds::<f64>(dim * dim * dim / 6)
    }

    /// How many matrices are factored at once, and so are best given together.
    pub fn batch(dim: usize) -> usize {
        if dim <= CHOLESKY_SIDE_BY_SIDE { LANES } else { 1 }
    }

    /// Writes ln det R of each matrix, or −∞ if it is not positive definite.
    pub fn factor<T: Float>(
        &mut self,
        cx: &Context,
        matrices: Matrices<T>,
        ln_dets: &mut [f64],
    ) -> Result<()> {
        if self.is_small() {
            self.factor_side_by_side(matrices, ln_dets, &mut |_, _, _| ());
            return Ok(());
        }
        let large = self.large()?;
        for (i, ln_det) in ln_dets.iter_mut().enumerate() {
            *ln_det = large.decide(cx, matrices.get(i))?;
        }
        Ok(())
    }

    /// Whether one exactly symmetric matrix is positive definite.
    pub fn is_definite<T: Float>(&mut self, cx: &Context, data: &[T]) -> Result<bool> {
        let mut ln_det = [0.0];
        self.factor(cx, Matrices { data, starts: &[0], symmetric: true }, &mut ln_det)?;
        cx.check().map(|()| ln_det[0] > f64::NEG_INFINITY)
    }

    /// [`factor`](Self::factor), which also writes each R⁻¹, or zeros if R is not positive definite.
    pub fn invert<T: Float, O: Float>(
        &mut self,
        cx: &Context,
        matrices: Matrices<T>,
        ln_dets: &mut [f64],
        inverses: &mut [O],
    ) -> Result<()> {
        let (dim, size) = (self.dim, self.dim * self.dim);
        if self.is_small() {
            let (mut squares, mut wide) = (Workspace::new(size * LANES)?, Vec::new());
            let mut groups = inverses.chunks_mut(size * LANES);
            self.factor_side_by_side(matrices, ln_dets, &mut |ln_dets, _, room| {
                side_by_side::invert(dim, ln_dets, room, &mut squares);
                let out = &mut groups.next().expect("each has room")[..ln_dets.len() * size];
                wide.resize(out.len(), 0.0);
                scatter_lanes(&squares, size, &mut wide);
                out.iter_mut().zip(&wide).for_each(|(out, &entry)| *out = O::of(entry));
            });
            return Ok(());
        }
        let large = self.large()?;
        for (i, (ln_det, out)) in
            ln_dets.iter_mut().zip(inverses.chunks_exact_mut(size)).enumerate()
        {
            *ln_det = large.decide(cx, matrices.get(i))?;
            match *ln_det > f64::NEG_INFINITY {
                true => large.invert(cx, out)?,
                false => clear(cx, slots(out)).map(drop)?,
            }
        }
        Ok(())
    }

    /// [`factor`](Self::factor), which also writes the lower Cholesky factor of each matrix itself,
    /// not of its R. `out` must hold zeros above the diagonals. What is written for a matrix that is
    /// not positive definite means nothing.
    pub fn cholesky<T: Float>(
        &mut self,
        cx: &Context,
        matrices: Matrices<T>,
        ln_dets: &mut [f64],
        out: &mut [f64],
    ) -> Result<()> {
        let (dim, size) = (self.dim, self.dim * self.dim);
        if self.is_small() {
            let (mut squares, mut groups) =
                (Workspace::new(size * LANES)?, out.chunks_mut(size * LANES));
            self.factor_side_by_side(matrices, ln_dets, &mut |_, triangles, room| {
                side_by_side::cholesky(dim, triangles, room, &mut squares);
                scatter_lanes(&squares, size, groups.next().expect("each has room"));
            });
            return Ok(());
        }
        let large = self.large()?;
        for (i, (ln_det, out)) in ln_dets.iter_mut().zip(out.chunks_exact_mut(size)).enumerate() {
            *ln_det = large.decide(cx, matrices.get(i))?;
            large.write_cholesky(cx, out)?;
        }
        Ok(())
    }

    fn is_small(&self) -> bool {
        self.dim <= CHOLESKY_SIDE_BY_SIDE
    }

    fn large(&mut self) -> Result<&mut LargeFactorizer> {
        let large = match &mut self.large {
            Some(large) => large,
            none => none.insert(LargeFactorizer::new(self.dim)?),
        };
        large.shift = self.shift;
        Ok(large)
    }

    /// After each group, calls `then` with its ln det R, its triangles and the room of its factors.
    fn factor_side_by_side<T: Float>(
        &mut self,
        matrices: Matrices<T>,
        ln_dets: &mut [f64],
        then: &mut AfterGroup,
    ) {
        use side_by_side::{gather_triangles, ln_determinants, room_size, triangles_size};
        let dim = self.dim;
        self.side_by_side.grow(triangles_size(dim) + 2 * room_size(dim));
        let (triangles, room) = self.side_by_side.split_at_mut(triangles_size(dim));
        for (starts, ln_dets) in matrices.starts.chunks(LANES).zip(ln_dets.chunks_mut(LANES)) {
            gather_triangles(dim, matrices.data, starts, triangles);
            ln_determinants(dim, self.shift, triangles, room, ln_dets);
            then(ln_dets, triangles, room);
        }
    }
}

type AfterGroup<'a> = dyn FnMut(&[f64], &[f64], &mut [f64]) + 'a;
