//! Checking points of the simplex, and their logarithms.

use super::{Support, is_one};
use crate::batch::{Arranger, Block, Packing, Pulse, Violation, sweep};
use crate::math::{Real, vectorized};

impl Support {
    pub(super) fn arranger<T: Real>(self, packing: Packing) -> Arranger<T> {
        Arranger::new(packing, if self == Self::LogSimplex { f64::NEG_INFINITY } else { 0.0 })
    }

    /// Writes the sum of each point of the simplex, or NaN if it has a negative entry.
    pub(super) fn sum_vectors<T: Real>(
        self,
        x: &Block<T>,
        n: usize,
        sums: &mut [T],
        pulse: &Pulse,
    ) {
        vectorized!(|simd| for group in Packing::new::<T>(n).groups(simd, sums.len(), pulse) {
            let [sum] = match self {
                Self::LogSimplex => sweep!(group, |_, x| [x.exp()]),
                _ => sweep!(group, |_, x| [x.lt(0.0).select(f64::NAN, x)]),
            };
            group.put_sum(sum, sums);
        });
    }

    /// Checks as many vectors of `n` numbers as there are `sums` to work in.
    pub(crate) fn verify_vectors<T: Real>(
        self,
        vectors: &Block<T>,
        n: usize,
        sums: &mut [T],
        pulse: &Pulse,
    ) -> Result<(), (usize, Violation)> {
        self.sum_vectors(vectors, n, sums, pulse);
        let tolerance = Self::tolerance(n);
        match sums.iter().position(|&sum| !is_one(sum, tolerance)) {
            Some(i) => Err((i, self.diagnose_vector(&vectors.vector(i)[..n], sums[i].wide()))),
            None => Ok(()),
        }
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
}
