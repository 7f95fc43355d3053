//! Checking Cholesky factors and symmetric matrices.

use super::{Support, is_one};
use crate::batch::{Pulse, Violation};
use crate::math::{Pack, Real, Simd, unrolled};

const FINITE: &str = "it must be finite, and not NaN";

impl Support {
    /// Checks the matrix that `data` starts with, but lets a singular one pass. Says whether it is
    /// a full matrix that is exactly symmetric.
    #[inline(always)]
    pub(crate) fn verify_matrix<T: Real, S: Simd>(
        self,
        simd: S,
        data: &[T],
        dim: usize,
        pulse: &Pulse,
    ) -> Result<bool, Violation> {
        if self.is_full() {
            let flawless = unrolled!(
                dim,
                self.is_flawless(data, dim, 0..dim),
                self.is_flawless(data, dim, pulse.rows(dim))
            );
            return if flawless {
                Ok(true)
            } else {
                self.verify_symmetric(data, dim, pulse).map(|()| false)
            };
        }
        // Only a correlation's rows must have unit length, but any row must be finite.
        let (weight, start) =
            if self == Self::CorrCholesky { (1.0, T::ZERO) } else { (0.0, T::ONE) };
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
                let (mut squares, mut triangular) = (start, true);
                for (j, &x) in row.iter().enumerate() {
                    squares += x * (x * T::of(weight));
                    triangular &= (j <= k) | (x == T::ZERO);
                }
                judge(k, triangular, squares)?;
            },
            for k in pulse.rows(dim) {
                let (row, mut at) = (&data[k * dim..], 0);
                let (mut squares, mut stray) = (Pack::zero(simd), Pack::<T, S>::zero(simd).bits());
                while at <= k {
                    let x = Pack::load(simd, &row[at..]).keep_first(k + 1 - at);
                    (squares, at) = (x.mul_add(x * weight, squares), at + T::LANES);
                }
                at = k + 1;
                while at < dim {
                    stray |= Pack::load(simd, &row[at..]).keep_first(dim - at).bits();
                    at += T::LANES;
                }
                judge(k, Pack::<T, S>::from_bits(stray).eq(0.0).all(), start + squares.sum())?;
            }
        );
        Ok(false)
    }

    /// Whether a full matrix passes with no need of a tolerance, as most do.
    #[inline(always)]
    fn is_flawless<T: Real>(
        self,
        data: &[T],
        dim: usize,
        rows: impl Iterator<Item = usize>,
    ) -> bool {
        let (matrix, mut flawless) = (&data[..dim * dim], true);
        for i in rows {
            let pairs = matrix[i * dim..][..=i].iter().zip(matrix.chunks_exact(dim));
            // A difference of 0 also shows that both are finite.
            flawless &= pairs.fold(true, |all, (&x, row)| all & (x - row[i] == T::ZERO));
            flawless &= (self != Self::CorrMatrix) | (matrix[i * dim + i] == T::ONE);
        }
        flawless
    }

    fn verify_symmetric<T: Real>(
        self,
        data: &[T],
        dim: usize,
        pulse: &Pulse,
    ) -> Result<(), Violation> {
        let (matrix, tolerance) = (&data[..dim * dim], Self::tolerance(dim));
        for i in pulse.rows(dim) {
            let row = &matrix[i * dim..][..dim];
            if let Some((j, &x)) = row.iter().enumerate().find(|(_, x)| !x.wide().is_finite()) {
                return Err(Violation::entry(&[i, j], x, FINITE));
            }
            if self == Self::CorrMatrix && (row[i].wide() - 1.0).abs() > tolerance {
                let rule = "a correlation matrix has 1 on its diagonal";
                return Err(Violation::entry(&[i, i], row[i], rule));
            }
            for (j, x) in row[..i].iter().enumerate() {
                let gap = x.wide() - matrix[j * dim + i].wide();
                let deviation = |k: usize| matrix[k * dim + k].wide().abs().sqrt();
                if gap != 0.0 && gap.abs() > tolerance * deviation(i) * deviation(j) {
                    let measure = "differs from its mirror image by";
                    return Err(Violation::measured(&[i, j], measure, gap, "it must be symmetric"));
                }
            }
        }
        Ok(())
    }
}

#[cold]
fn diagnose_factor<T: Real>(row: &[T], k: usize, squared_length: f64) -> Violation {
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
