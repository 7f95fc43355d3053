//! The sets that values live in, and what is wrong with a value that does not.

use crate::batch::{Output, Pulse, Rows, View, Violation, count, fill};
use crate::error::Result;
use crate::math::square::Factorizer;
use crate::math::{Pack, Real, Simd, Sum, vectorized};

/// A set of values.
///
/// A sum, a squared length, a unit diagonal or (relative) symmetry among n numbers may be off by
/// 1e-5 + 1e-6·√n, so that values pass which went through `f32` or were printed with six digits.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Support {
    /// Numbers above 0.
    Positive,
    /// Numbers that are 0 or above.
    NonNegative,
    /// Whole numbers from 0 to one below this count.
    Labels(usize),
    /// Non-negative vectors that sum to 1.
    Simplex,
    /// The logarithms of such vectors.
    LogSimplex,
    /// Lower triangular matrices with a positive diagonal and rows of length 1.
    CorrCholesky,
    /// Lower triangular matrices with a positive diagonal.
    LowerCholesky,
    /// Symmetric positive definite matrices with a unit diagonal.
    CorrMatrix,
    /// Symmetric positive definite matrices.
    PositiveDefinite,
}

impl Support {
    #[inline(always)]
    pub(crate) fn tolerance(n: usize) -> f64 {
        1e-5 + 1e-6 * (n as i64 as f64).sqrt()
    }

    /// The number of axes of one value.
    pub fn rank(self) -> usize {
        match self {
            Self::Positive | Self::NonNegative | Self::Labels(_) => 0,
            Self::Simplex | Self::LogSimplex => 1,
            _ => 2,
        }
    }

    /// Whether one number, vector or row-major square matrix is in the set.
    pub fn contains<T: Real>(self, value: &[T]) -> bool {
        let n = if self.rank() == 2 { value.len().isqrt() } else { value.len() };
        let (shape, mut inside) = (&[n, n][..self.rank()], [false]);
        count(shape) == value.len()
            && self.check(&View::dense("value", value, shape), &mut &mut inside[..]).is_ok()
            && inside[0]
    }

    /// [`Self::contains`] for each event of an array.
    pub(crate) fn check<T: Real>(self, value: &View<T>, out: &mut dyn Output<bool>) -> Result<()> {
        let n = value.shape().last().copied().filter(|_| self.rank() > 0).unwrap_or(1);
        let event = &[n, n][..self.rank()];
        let events = value.events(event)?;
        let (walk, size) = (events.layout.over(events.shape()), count(event));
        let full = matches!(self, Self::CorrMatrix | Self::PositiveDefinite);
        let cost = size as f64 * if full { 2.0 + n as f64 / 50.0 } else { 0.5 } + 5.0;
        fill(Rows::new(out.reserve(events.shape())?, 1), cost, |first, rows, pulse| {
            let mut offsets = walk.from(first);
            let mut factorizer = Factorizer::new(if full { n } else { 0 })?;
            for inside in rows.data {
                let event = &value.data[offsets.step().min(value.data.len())..];
                *inside = match self {
                    Self::Positive => event[0] > T::ZERO,
                    Self::NonNegative => event[0] >= T::ZERO,
                    Self::Labels(count) => label(event[0].wide(), count).is_some(),
                    Self::Simplex | Self::LogSimplex => {
                        vectorized!(|simd| self.verify_vector(simd, event, n, pulse)).is_ok()
                    }
                    _ if full => {
                        self.verify_symmetric(event, n, pulse).is_ok()
                            && factorizer.factor(event, true, pulse)?
                    }
                    _ => {
                        vectorized!(|simd| self.verify_factor(simd, event, n, pulse)).is_ok()
                            && (0..n).all(|k| event[k * n + k] > T::ZERO)
                    }
                };
            }
            Ok(())
        })
    }

    /// Checks the vector of `n` numbers that `data` starts with.
    #[inline(always)]
    pub(crate) fn verify_vector<T: Real, S: Simd>(
        self,
        simd: S,
        data: &[T],
        n: usize,
        pulse: &Pulse,
    ) -> Result<(), Violation> {
        let (mut sum, mut legal) = (Sum::new(simd), Pack::<T, S>::zero(simd).eq(0.0));
        for at in pulse.steps(n, T::LANES) {
            let x = Pack::load(simd, &data[at..]);
            let x = if self == Self::LogSimplex { x.exp() } else { x }.keep_first(n - at);
            legal = legal & x.ge(0.0);
            sum += x;
        }
        let sum = sum.total();
        if legal.all() && (sum - 1.0).abs() <= Self::tolerance(n) {
            return Ok(());
        }
        Err(self.diagnose_vector(&data[..n], sum))
    }

    #[cold]
    fn diagnose_vector<T: Real>(self, vector: &[T], sum: f64) -> Violation {
        let (lowest, entry_rule, measure) = match self {
            Self::LogSimplex => {
                (f64::NEG_INFINITY, "it must be a number", "has exponentials that sum to")
            }
            _ => (0.0, "a point of the simplex has entries of at least 0", "sums to"),
        };
        match vector.iter().enumerate().find(|(_, x)| !(x.wide() >= lowest)) {
            Some((j, &x)) => Violation::entry(&[j], x, entry_rule),
            None => Violation::measured(&[], measure, sum, "a point of the simplex sums to 1"),
        }
    }

    /// Checks the Cholesky factor that `data` starts with, but lets a zero on its diagonal pass.
    #[inline(always)]
    pub(crate) fn verify_factor<T: Real, S: Simd>(
        self,
        simd: S,
        data: &[T],
        dim: usize,
        pulse: &Pulse,
    ) -> Result<(), Violation> {
        let tolerance = Self::tolerance(dim);
        for k in pulse.rows(dim) {
            let row = &data[k * dim..];
            let (mut squares, mut stray) = (Sum::new(simd), Pack::zero(simd));
            for at in (0..=k).step_by(T::LANES) {
                let x = Pack::load(simd, &row[at..]).keep_first(k + 1 - at);
                squares += x * if self == Self::CorrCholesky { x } else { Pack::zero(simd) };
            }
            for at in (k + 1..dim).step_by(T::LANES) {
                stray += Pack::load(simd, &row[at..]).keep_first(dim - at).abs();
            }
            let length = squares.total();
            let expected = if self == Self::CorrCholesky { 1.0 } else { 0.0 };
            if !(stray.eq(0.0).all() && row[k] >= T::ZERO && (length - expected).abs() <= tolerance)
            {
                return Err(diagnose_factor(&row[..dim], k, length));
            }
        }
        Ok(())
    }

    /// Checks the symmetric matrix that `data` starts with, but not whether it is definite.
    #[inline]
    pub(crate) fn verify_symmetric<T: Real>(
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

const FINITE: &str = "it must be finite, and not NaN";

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

/// The label that `x` is, if it is a whole number below `count`.
#[inline(always)]
pub(crate) fn label(x: f64, count: usize) -> Option<usize> {
    let whole = x as i64;
    (whole as f64 == x && (whole as u64) < count as u64).then_some(whole as usize)
}
