//! From parameters to weights.
//!
//! Probabilities and logits are both kept as given. A category's *weight* is its probability over
//! that of the likeliest one, so weights lie in [0, 1] and sum to 1 + *rest*. Keeping the rest
//! apart from the 1 is what gives 1 − p and ln p all their digits when one category dominates.

use crate::batch::{Block, Gather, Group, Packing, Partials, Vectors};
use crate::math::{Mask, Pack, Real, Simd};

/// How the categories' chances are given.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Given {
    Probs,
    Logits,
}

/// The methods take parameters, and the largest parameter of their distribution.
impl Given {
    /// The parameter of a category that cannot occur.
    #[inline(always)]
    pub fn impossible(self) -> f64 {
        if self == Self::Logits { f64::NEG_INFINITY } else { 0.0 }
    }

    #[inline(always)]
    pub fn possible<T: Real, S: Simd>(self, x: Pack<T, S>) -> Mask<T, S> {
        x.gt(self.impossible())
    }

    #[inline(always)]
    pub fn weight<T: Real, S: Simd>(self, x: Pack<T, S>, peak: Pack<T, S>) -> Pack<T, S> {
        if self == Self::Logits { (x - peak).exp_nonpositive() } else { x / peak }
    }

    #[inline(always)]
    pub fn ln_weight<T: Real, S: Simd>(self, x: Pack<T, S>, peak: Pack<T, S>) -> Pack<T, S> {
        if self == Self::Logits { x - peak } else { x.ln_ratio(peak) }
    }

    /// A derivative by the log-weights as one by the parameters, and 0 for an impossible category.
    #[inline(always)]
    pub fn by_parameter<T: Real, S: Simd>(
        self,
        by_ln_weight: Pack<T, S>,
        x: Pack<T, S>,
    ) -> Pack<T, S> {
        self.possible(x).keep(if self == Self::Logits { by_ln_weight } else { by_ln_weight / x })
    }
}

/// Reads the distributions of a batch, a block at a time.
pub struct Distributions<'a, T> {
    pub(super) parameters: Vectors<'a, T>,
    pub(super) peaks: Gather<'a, T>,
}

impl<T: Real> Distributions<'_, T> {
    /// The parameters of the next `count` distributions, and the largest of each.
    pub fn take(&mut self, count: usize) -> (Block<'_, T>, &[T]) {
        (self.parameters.take(count), self.peaks.take(count))
    }
}

/// The rests of a block of weight vectors.
pub struct Rests<T> {
    below_one: Partials<T>,
    ones: Partials<T>,
}

impl<T: Real> Rests<T> {
    pub fn new(packing: Packing, vectors: usize) -> Self {
        Self { below_one: packing.partials(vectors), ones: packing.partials(vectors) }
    }

    /// Two terms to add up over a vector of weights.
    #[inline(always)]
    pub fn terms<S: Simd>(weight: Pack<T, S>) -> [Pack<T, S>; 2] {
        let below_one = weight.lt(1.0).keep(weight);
        [below_one, weight - below_one]
    }

    #[inline(always)]
    pub fn put<S: Simd>(&mut self, group: Group<S>, [below_one, ones]: [Pack<T, S>; 2]) {
        group.put(below_one, &mut self.below_one);
        group.put(ones, &mut self.ones);
    }

    /// The rests of the block's `count` vectors, once every group has been put.
    pub fn finish(&self, count: usize) -> Vec<T> {
        let (mut rests, mut ones) = (vec![T::ZERO; count], vec![T::ZERO; count]);
        self.below_one.sums(&mut rests);
        self.ones.sums(&mut ones);
        rests.iter_mut().zip(ones).for_each(|(rest, ones)| *rest += ones - T::ONE);
        rests
    }
}

/// `factor · ln`, but 0 wherever the factor is, even if the logarithm is −∞.
#[inline(always)]
pub fn times_ln<T: Real, S: Simd>(factor: Pack<T, S>, ln: Pack<T, S>) -> Pack<T, S> {
    factor * factor.ne(0.0).keep(ln)
}
