//! Checking Cholesky factors.

use super::{FINITE, Support, is_one};
use crate::batch::{BroadcastIndex, Context, Violation};
use crate::math::lanes::{dot, gather_lanes, pack_at};
use crate::math::{Float, Pack, Simd, unrolled, vectorized};

/// The most entries of each factor that lie side by side at once.
const ENTRIES: usize = 128;

impl Support {
    /// The start and the weight that make start + weight · Σx² equal to 1 for a sound row. Only a
    /// correlation's rows must have unit length, but any row must be finite.
    #[inline(always)]
    fn length_terms(self) -> (f64, f64) {
        if self == Self::CorrCholesky { (0.0, 1.0) } else { (1.0, 0.0) }
    }

    /// Takes as many of the next `count` factors as fill whole packs and are clearly sound, and
    /// says how many that is. The others are for [`verify_factor`](Self::verify_factor) to judge.
    pub(super) fn skip_sound_factors<T: Float>(
        self,
        data: &[T],
        dim: usize,
        index: &mut BroadcastIndex,
        count: usize,
    ) -> usize {
        // Tiny factors, and rows of several packs, are as quick to check where they lie.
        if self.is_full() || count < T::LANES || !(5..4 * T::LANES).contains(&dim) {
            return 0;
        }
        let (mut room, mut starts) = ([T::ZERO; ENTRIES * 16], [0; 16]);
        let (height, starts) = (ENTRIES / dim, &mut starts[..T::LANES]);
        let mut done = 0;
        while done + T::LANES <= count {
            let mut ahead = index.clone();
            starts.fill_with(|| ahead.step());
            for top in (0..dim).step_by(height) {
                let rows = &mut room[..height.min(dim - top) * dim * T::LANES];
                gather_lanes(&data[top * dim..], starts, rows);
                if !self.are_clearly_sound(dim, top, rows) {
                    return done;
                }
            }
            (*index, done) = (ahead, done + T::LANES);
        }
        done
    }

    /// Of some `rows` from number `top` on, with a factor in each lane. These sums round in their
    /// own way, so they get half the tolerance.
    fn are_clearly_sound<T: Float>(self, dim: usize, top: usize, rows: &[T]) -> bool {
        let ((start, weight), tolerance) = (self.length_terms(), Self::tolerance(dim) / 2.0);
        vectorized!(|simd| {
            let zero = Pack::<T, _>::zero(simd);
            let (mut sound, mut stray) = (zero.eq(0.0), zero.bits());
            for (k, row) in (top..).zip(rows.chunks_exact(dim * T::LANES)) {
                let (lower, upper) = row.split_at((k + 1) * T::LANES);
                let squares = dot(simd, lower, lower).mul_add(weight, start);
                sound = sound & (squares - 1.0).abs().le(tolerance) & pack_at(simd, row, k).ge(0.0);
                for entry in upper.chunks_exact(T::LANES) {
                    stray |= Pack::load(simd, entry).bits();
                }
            }
            (sound & Pack::<T, _>::from_bits(stray).eq(0.0)).all()
        })
    }

    /// Checks the factor that `data` starts with.
    #[inline(always)]
    pub(super) fn verify_factor<T: Float, S: Simd>(
        self,
        simd: S,
        data: &[T],
        dim: usize,
        cx: &Context,
    ) -> Result<(), Violation> {
        let (start, weight) = self.length_terms();
        let tolerance = Self::tolerance(dim);
        let judge = |k: usize, triangular: bool, squares: T| {
            let sound = triangular & (data[k * dim + k] >= T::ZERO) & is_one(squares, tolerance);
            if sound {
                Ok(())
            } else {
                Err(diagnose_factor(&data[k * dim..][..dim], k, squares.wide()))
            }
        };
        unrolled!(
            dim,
            for (k, row) in data[..dim * dim].chunks_exact(dim).enumerate() {
                let (mut squares, mut triangular) = (T::of(start), true);
                for (j, &x) in row.iter().enumerate() {
                    squares += x * (x * T::of(weight));
                    triangular &= (j <= k) | (x == T::ZERO);
                }
                judge(k, triangular, squares)?;
            },
            for k in cx.rows(dim) {
                let (row, mut at) = (&data[k * dim..], 0);
                let (mut squares, mut stray) = (Pack::zero(simd), Pack::<T, S>::zero(simd).bits());
                while at <= k {
                    let x = Pack::load(simd, &row[at..]).zero_from(k + 1 - at);
                    (squares, at) = (x.mul_add(x * weight, squares), at + T::LANES);
                }
                at = k + 1;
                while at < dim {
                    stray |= Pack::load(simd, &row[at..]).zero_from(dim - at).bits();
                    at += T::LANES;
                }
                judge(
                    k,
                    Pack::<T, S>::from_bits(stray).eq(0.0).all(),
                    T::of(start) + squares.sum(),
                )?;
            }
        );
        Ok(())
    }
}

#[cold]
fn diagnose_factor<T: Float>(row: &[T], k: usize, squared_length: f64) -> Violation {
    for (j, &x) in row.iter().enumerate() {
        let rule = if !x.wide().is_finite() {
            FINITE
        } else if j > k && x != T::ZERO {
            "a lower triangular Cholesky factor is 0 above the diagonal (is this an upper factor, \
             or a full matrix?)"
        } else if j == k && x < T::ZERO {
            "a Cholesky factor has a positive diagonal"
        } else {
            continue;
        };
        return Violation::entry(&[k, j], x, rule);
    }
    let rule = "each row of a correlation matrix's Cholesky factor has unit length";
    Violation::measured(&[k], "has squared length", squared_length, rule)
}
