//! Checking matrices. What is particular to Cholesky factors is in [`factor`](super::factor).

use super::{FINITE, Support};
use crate::batch::{BLOCK, BroadcastIndex, Context, Cost, Rows, View, Violation};
use crate::error::Result;
use crate::linalg::{Factorizer, Matrices};
use crate::math::{Float, Pack, Simd, unrolled, vectorized};

impl Support {
    /// Whether each of the matrices at `events` is in the set.
    pub(super) fn check_matrices<T: Float>(
        self,
        cx: &Context,
        events: &View<T>,
        dim: usize,
        out: &mut [bool],
    ) -> Result<()> {
        let cost = if self.is_full() { Factorizer::cost(dim) } else { Self::matrix_cost::<T>(dim) };
        cx.for_each(Rows::new(out, 1), cost, |first, run, cx| {
            let mut index = events.layout.index(events.shape(), first);
            let mut factorizer = Factorizer::new(dim);
            for out in run.data.chunks_mut(BLOCK.div_ceil(dim)) {
                let (mut starts, mut symmetric) = (Vec::new(), true);
                for out in out.iter_mut() {
                    let start = index.clone().step();
                    let verdict = self.verify_run(cx, events.data, dim, &mut index, 1);
                    *out = verdict.is_ok()
                        && (0..dim).all(|k| events.data[start + k * dim + k] > T::ZERO);
                    if *out && self.is_full() {
                        starts.push(start);
                        symmetric &= matches!(verdict, Ok(true));
                    }
                }
                let mut ln_dets = vec![0.0; starts.len()];
                let matrices = Matrices { data: events.data, starts: &starts, symmetric };
                factorizer.factor(cx, matrices, &mut ln_dets)?;
                for (out, ln_det) in out.iter_mut().filter(|inside| **inside).zip(ln_dets) {
                    *out = ln_det > f64::NEG_INFINITY;
                }
            }
            Ok(())
        })
    }

    /// The cost of checking that one matrix is well formed.
    pub(crate) fn matrix_cost<T>(dim: usize) -> Cost {
        Cost::scalar(4 * dim) + Cost::stream::<T>(dim * dim)
    }

    /// Checks the next `count` matrices, and finds the first that is malformed. Otherwise says
    /// whether all are full matrices that are exactly symmetric.
    pub(crate) fn verify_run<T: Float>(
        self,
        cx: &Context,
        data: &[T],
        dim: usize,
        index: &mut BroadcastIndex,
        count: usize,
    ) -> Result<bool, (usize, Violation)> {
        let skipped = self.skip_sound_factors(data, dim, index, count);
        vectorized!(|simd| {
            let mut symmetric = self.is_full();
            unrolled!(
                dim,
                for i in skipped..count {
                    let verdict = self.verify_matrix(simd, &data[index.step()..], dim, cx);
                    symmetric &= verdict.map_err(|violation| (i, violation))?;
                }
            );
            Ok(symmetric)
        })
    }

    /// Checks the matrix that `data` starts with, but lets a singular one pass. Says whether it is
    /// a full matrix that is exactly symmetric.
    #[inline(always)]
    pub(crate) fn verify_matrix<T: Float, S: Simd>(
        self,
        simd: S,
        data: &[T],
        dim: usize,
        cx: &Context,
    ) -> Result<bool, Violation> {
        if !self.is_full() {
            return self.verify_factor(simd, data, dim, cx).map(|()| false);
        }
        if self.is_flawless(simd, data, dim, cx) {
            return Ok(true);
        }
        self.verify_symmetric(data, dim, cx).map(|()| false)
    }

    /// Whether a full matrix passes with no need of a tolerance, as most do.
    #[inline(always)]
    fn is_flawless<T: Float, S: Simd>(self, simd: S, data: &[T], dim: usize, cx: &Context) -> bool {
        let unit = |dim: usize| {
            self != Self::CorrMatrix
                || (0..dim).fold(true, |all, k| all & (data[k * dim + k] == T::ONE))
        };
        if dim < T::LANES {
            return unrolled!(dim in [2, 3, 4, 5, 6, 7], is_symmetric(data, dim) & unit(dim));
        }
        is_symmetric_by_packs(simd, data, dim, cx) & unit(dim)
    }

    fn verify_symmetric<T: Float>(
        self,
        data: &[T],
        dim: usize,
        cx: &Context,
    ) -> Result<(), Violation> {
        let (matrix, tolerance) = (&data[..dim * dim], Self::tolerance(dim));
        for i in cx.rows(dim) {
            let row = &matrix[i * dim..][..dim];
            if let Some((j, &x)) = row.iter().enumerate().find(|(_, x)| !x.wide().is_finite()) {
                return Err(Violation::entry(&[i, j], x, FINITE));
            }
            if self == Self::CorrMatrix && (row[i].wide() - 1.0).abs() > tolerance {
                let rule = "a correlation matrix has 1 on its diagonal";
                return Err(Violation::entry(&[i, i], row[i], rule));
            }
            if let Some(j) = (0..i).find(|&j| !Self::halves_agree(matrix, dim, i, j)) {
                let (measure, gap) = (
                    "differs from its mirror image by",
                    row[j].wide() - matrix[j * dim + i].wide(),
                );
                return Err(Violation::measured(&[i, j], measure, gap, "it must be symmetric"));
            }
        }
        Ok(())
    }

    /// Whether an entry is its mirror image, within the tolerance and on the scale of its variables.
    /// NaN agrees with anything.
    pub(super) fn halves_agree<T: Float>(matrix: &[T], dim: usize, i: usize, j: usize) -> bool {
        let gap = matrix[i * dim + j].wide() - matrix[j * dim + i].wide();
        let deviation = |k: usize| matrix[k * dim + k].wide().abs().sqrt();
        gap == 0.0 || !(gap.abs() > Self::tolerance(dim) * deviation(i) * deviation(j))
    }
}

/// Whether mirror images differ by 0, which also shows that they are finite.
#[inline(always)]
fn is_symmetric<T: Float>(data: &[T], dim: usize) -> bool {
    let (matrix, mut symmetric) = (&data[..dim * dim], true);
    for i in 0..dim {
        for j in 0..=i {
            symmetric &= matrix[i * dim + j] - matrix[j * dim + i] == T::ZERO;
        }
    }
    symmetric
}

/// [`is_symmetric`] for rows of at least a pack. The last strips of rows and columns may overlap.
#[inline(always)]
fn is_symmetric_by_packs<T: Float, S: Simd>(simd: S, data: &[T], dim: usize, cx: &Context) -> bool {
    let mut gaps = Pack::<T, S>::zero(simd).bits();
    for strip in cx.rows(dim.div_ceil(T::LANES)) {
        let i = (strip * T::LANES).min(dim - T::LANES);
        let mut rows = [data; 16];
        for (lane, row) in rows[..T::LANES].iter_mut().enumerate() {
            *row = &data[(i + lane) * dim..][..dim];
        }
        for j in (0..i + T::LANES).step_by(T::QUARTER).map(|j| j.min(dim - T::QUARTER)) {
            let columns = Pack::columns(simd, |lane| &rows[lane][j..]);
            for (j, &column) in (j..).zip(&columns[..T::QUARTER]) {
                gaps |= (column - Pack::load(simd, &data[j * dim + i..][..T::LANES])).bits();
            }
        }
    }
    Pack::<T, S>::from_bits(gaps).eq(0.0).all()
}
