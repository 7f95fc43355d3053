//! Checking points of the simplex, and their logarithms.

use super::{Support, is_one};
use crate::batch::{Arranger, Block, Packing, Pulse, Violation, sweep};
use crate::math::{Pack, Real, Simd, specialized, vectorized};

/// The first vector of a block that is malformed, and why.
type Verdict = Result<(), (usize, Violation)>;

impl Support {
    pub(super) fn arranger<T: Real>(self, packing: Packing) -> Arranger<T> {
        Arranger::new(packing, if self == Self::LogSimplex { f64::NEG_INFINITY } else { 0.0 })
    }

    /// Terms that add up to 1 for a point of the simplex, and to NaN if it has a negative entry.
    #[inline(always)]
    fn summands<T: Real, S: Simd>(self, x: Pack<T, S>) -> Pack<T, S> {
        if self == Self::LogSimplex { x.exp_roughly() } else { x.lt(0.0).select(f64::NAN, x) }
    }

    pub(super) fn sum_vectors<T: Real>(
        self,
        x: &Block<T>,
        n: usize,
        sums: &mut [T],
        pulse: &Pulse,
    ) {
        let packing = Packing::new::<T>(n);
        let mut partials = packing.partials(sums.len());
        let support = self;
        vectorized!(|simd| specialized!(
            support as Support,
            [Support::Simplex, Support::LogSimplex],
            for group in packing.groups(simd, sums.len(), pulse) {
                let [sum] = sweep!(group, |_, x| [support.summands(x)]);
                group.put(sum, &mut partials);
            }
        ));
        partials.sums(sums);
    }

    /// Checks as many vectors of `n` numbers as there are `sums` to work in.
    pub(crate) fn verify_vectors<T: Real>(
        self,
        vectors: &Block<T>,
        n: usize,
        sums: &mut [T],
        pulse: &Pulse,
    ) -> Verdict {
        self.sum_vectors(vectors, n, sums, pulse);
        let tolerance = Self::tolerance(n);
        match sums.iter().position(|&sum| !is_one(sum, tolerance)) {
            Some(i) => Err((i, self.diagnose_vector(&vectors.vector(i)[..n]))),
            None => Ok(()),
        }
    }

    #[cold]
    fn diagnose_vector<T: Real>(self, vector: &[T]) -> Violation {
        let (lowest, entry_rule, measure) = match self {
            Self::LogSimplex => {
                (f64::NEG_INFINITY, "it must be a number", "has exponentials that sum to")
            }
            _ => (0.0, "a point of the simplex has entries of at least 0", "sums to"),
        };
        let term = |x: &T| if self == Self::LogSimplex { libm::exp(x.wide()) } else { x.wide() };
        let sum = T::of(vector.iter().map(term).sum()).wide();
        match vector.iter().enumerate().find(|(_, x)| !(x.wide() >= lowest)) {
            Some((j, &x)) => Violation::entry(&[j], x, entry_rule),
            None => Violation::measured(&[], measure, sum, "a point of the simplex sums to 1"),
        }
    }
}
