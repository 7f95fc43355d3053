//! From parameters to weights.
//!
//! Probabilities and logits are both kept as given. A category's *weight* is its probability over
//! that of the likeliest one, so weights lie in [0, 1] and sum to 1 + *rest*. Keeping the rest
//! apart from the 1 is what gives 1 − p and ln p all their digits when one category dominates.

use crate::batch::{Block, Gather, Group, Packing, Partials, Vectors};
use crate::math::{Mask, Pack, Real, Simd, pack_starts, vectorized};

/// How the categories' chances are given.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Given {
    Probs,
    Logits,
}

/// The methods take parameters, and the largest parameter of their distribution.
impl Given {
    pub const ALL: [Self; 2] = [Self::Probs, Self::Logits];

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

    /// w ln w, given the weight w. For a subnormal w it is rough, and too small to matter.
    #[inline(always)]
    pub fn weight_times_ln<T: Real, S: Simd>(
        self,
        weight: Pack<T, S>,
        x: Pack<T, S>,
        peak: Pack<T, S>,
    ) -> Pack<T, S> {
        if self == Self::Logits { times_ln(weight, x - peak) } else { weight * weight.ln_normal() }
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

/// Adds up all but the largest number of each vector in a block, with no subtraction.
///
/// [`Group::tally`] gives each lane's part, as does a sweep that uses [`Pack::keep_larger`].
pub struct Rests<T> {
    pub(super) largest: Partials<T>,
    others: Partials<T>,
}

impl<T: Real> Rests<T> {
    pub fn new(packing: Packing, vectors: usize) -> Self {
        Self { largest: packing.partials(vectors), others: packing.partials(vectors) }
    }

    #[inline(always)]
    pub fn put<S: Simd>(&mut self, group: Group<S>, largest: Pack<T, S>, others: Pack<T, S>) {
        group.put(largest, &mut self.largest);
        group.put(others, &mut self.others);
    }

    /// Writes the rest of each vector, once every group has been put.
    pub fn finish(&self, rests: &mut [T]) {
        self.finish_with_largest(rests, None);
    }

    pub(super) fn finish_with_largest(&self, rests: &mut [T], mut peaks: Option<&mut [T]>) {
        vectorized!(|simd| for first in pack_starts(rests) {
            let [mut largest, mut displaced, mut others] = [Pack::zero(simd); 3];
            self.largest.each_lane(
                simd,
                first,
                #[inline(always)]
                |lane| displaced += largest.keep_larger(lane),
            );
            self.others.each_lane(
                simd,
                first,
                #[inline(always)]
                |lane| others += lane,
            );
            (displaced + others).store(&mut rests[first..]);
            if let Some(peaks) = &mut peaks {
                largest.store(&mut peaks[first..]);
            }
        });
    }
}

/// `factor · ln`, but 0 wherever the factor is, even if the logarithm is −∞.
#[inline(always)]
pub fn times_ln<T: Real, S: Simd>(factor: Pack<T, S>, ln: Pack<T, S>) -> Pack<T, S> {
    factor * factor.ne(0.0).keep(ln)
}
