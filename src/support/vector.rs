//! Checking points of the simplex, and their logarithms.

use super::{Support, is_one};
use crate::batch::{
    Arranger, Context, Cost, Packing, Partials, Rows, VectorBlock, Vectors, View, Violation, count,
};
use crate::error::Result;
use crate::math::{Float, vectorized};

impl Support {
    /// Writes whether each of the `events`, vectors of `n` numbers, is in this set.
    pub(crate) fn check_vectors<T: Float>(
        self,
        cx: &Context,
        events: &View<T>,
        n: usize,
        out: &mut [bool],
    ) -> Result<()> {
        let packing = Packing::new::<T>(n);
        cx.for_each(Rows::new(out, 1), self.vector_cost::<T>(n), |first, run, cx| {
            let mut vectors = Vectors::of(events, events.shape(), first, self.arranger(packing));
            let mut checker = SimplexChecker::new(self, n, run.data.len());
            for out in run.data.chunks_mut(packing.block()) {
                let sums = checker.sums(cx, &vectors.take(out.len()), out.len());
                let tolerance = Self::tolerance(n);
                out.iter_mut().zip(sums).for_each(|(out, &sum)| *out = is_one(sum, tolerance));
            }
            Ok(())
        })
    }

    /// Refuses the first of the `events`, vectors of `n` numbers, that is not in this set.
    pub(crate) fn verify_vectors<T: Float>(
        self,
        cx: &Context,
        events: &View<T>,
        n: usize,
    ) -> Result<()> {
        let packing = Packing::new::<T>(n);
        let stored = events.layout.stored_shape();
        cx.for_each(count(&stored), self.vector_cost::<T>(n), |first, length, cx| {
            let mut vectors = Vectors::of(events, &stored, first, self.arranger(packing));
            let mut checker = SimplexChecker::new(self, n, length);
            for start in (first..first + length).step_by(packing.block()) {
                let count = packing.block().min(first + length - start);
                let verdict = checker.verify(cx, &vectors.take(count), count);
                verdict.map_err(|(i, violation)| events.refuse(start + i, &stored, violation))?;
            }
            Ok(())
        })
    }

    /// What a vector has for a category that it gives nothing.
    #[inline(always)]
    pub(crate) fn absent(self) -> f64 {
        if self == Self::LogSimplex { f64::NEG_INFINITY } else { 0.0 }
    }

    /// Pads vectors with absent categories.
    pub(crate) fn arranger<T: Float>(self, packing: Packing) -> Arranger<T> {
        Arranger::new(packing, self.absent())
    }

    fn vector_cost<T>(self, n: usize) -> Cost {
        Cost::scalar(3)
            + if self == Self::LogSimplex { Cost::elementary::<T>(n) } else { Cost::stream::<T>(n) }
    }
}

/// Checks blocks of vectors, for a density that has them in cache anyway.
pub struct SimplexChecker<T> {
    support: Support,
    n: usize,
    partials: Partials<T>,
    sums: Vec<T>,
}

impl<T: Float> SimplexChecker<T> {
    /// For blocks of at most `vectors` vectors of `n` numbers, in [`Packing::new`].
    pub fn new(support: Support, n: usize, vectors: usize) -> Self {
        debug_assert!(matches!(support, Support::Simplex | Support::LogSimplex));
        Self {
            support,
            n,
            partials: Partials::new(Packing::new::<T>(n), vectors),
            sums: Vec::new(),
        }
    }

    /// Fails with the first of `count` vectors that is malformed, and why.
    pub fn verify(
        &mut self,
        cx: &Context,
        vectors: &VectorBlock<T>,
        count: usize,
    ) -> Result<(), (usize, Violation)> {
        let tolerance = Support::tolerance(self.n);
        match self.sums(cx, vectors, count).iter().position(|&sum| !is_one(sum, tolerance)) {
            Some(i) => Err((i, diagnose(self.support, &vectors.vector(i)[..self.n]))),
            None => Ok(()),
        }
    }

    /// A number for each vector that is 1 if it is in the set: Σ xⱼ, or NaN if an entry is negative.
    /// In log space it is Σ exp xⱼ, to the few digits that the tolerance needs.
    fn sums(&mut self, cx: &Context, vectors: &VectorBlock<T>, count: usize) -> &[T] {
        let groups = Packing::new::<T>(self.n).groups(cx, count);
        let log_space = self.support == Support::LogSimplex;
        vectorized!(|simd| for group in groups.iter(simd) {
            let [sum] = group.sweep(
                [vectors],
                #[inline(always)]
                |_, [x]| [if log_space { x.exp_roughly() } else { x.lt(0.0).select(f64::NAN, x) }],
            );
            group.put(sum, &mut self.partials);
        });
        self.sums.resize(count, T::ZERO);
        self.partials.add_up(&mut self.sums);
        &self.sums
    }
}

#[cold]
pub(super) fn diagnose<T: Float>(support: Support, vector: &[T]) -> Violation {
    let log_space = support == Support::LogSimplex;
    let (entry_rule, measure) = match log_space {
        true => ("it must be a number", "has exponentials that sum to"),
        false => ("a point of the simplex has entries of at least 0", "sums to"),
    };
    let term = |x: &T| if log_space { libm::exp(x.wide()) } else { x.wide() };
    let sum = T::of(vector.iter().map(term).sum()).wide();
    match vector.iter().enumerate().find(|(_, x)| !(x.wide() >= support.absent())) {
        Some((j, &x)) => Violation::entry(&[j], x, entry_rule),
        None => Violation::measured(&[], measure, sum, "a point of the simplex sums to 1"),
    }
}
