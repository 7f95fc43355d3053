//! One categorical distribution, read a pack at a time.
//!
//! Probabilities and logits are both kept as given. A category's *weight* is its probability over
//! that of the likeliest one, so weights lie in [0, 1] and sum to 1 + *rest*. Keeping the rest
//! apart from the 1 is what gives 1 − p and ln p all their digits when one category dominates.

use crate::batch::Pulse;
use crate::math::{Mask, Pack, Real, Simd, Sum};

/// How the categories' chances are given.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Given {
    Probs,
    Logits,
}

impl Given {
    /// The parameter of a category that cannot occur.
    #[inline(always)]
    pub fn impossible(self) -> f64 {
        if self == Self::Logits { f64::NEG_INFINITY } else { 0.0 }
    }

    #[inline(always)]
    pub fn ln_weight<T: Real, S: Simd>(self, given: Pack<T, S>, peak: Pack<T, S>) -> Pack<T, S> {
        if self == Self::Logits { given - peak } else { given.ln_ratio(peak) }
    }
}

#[derive(Clone, Copy)]
pub struct Row<'a, T> {
    /// Starts with this row's parameters, and may run on past them.
    pub data: &'a [T],
    pub count: usize,
    pub given: Given,
    /// The largest parameter.
    pub peak: T,
}

/// Each method takes the first category of a pack. Those past the end are impossible.
impl<T: Real> Row<'_, T> {
    #[inline(always)]
    pub fn parameter<S: Simd>(&self, simd: S, at: usize) -> Pack<T, S> {
        let given = Pack::load(simd, &self.data[at..]);
        if at + T::LANES <= self.count {
            given
        } else {
            given.pad_from(self.count - at, self.given.impossible())
        }
    }

    #[inline(always)]
    pub fn possible<S: Simd>(&self, simd: S, at: usize) -> Mask<T, S> {
        self.parameter(simd, at).gt(self.given.impossible())
    }

    #[inline(always)]
    pub fn weight<S: Simd>(&self, simd: S, at: usize) -> Pack<T, S> {
        let (given, peak) = (self.parameter(simd, at), Pack::splat(simd, self.peak));
        if self.given == Given::Logits { (given - peak).exp() } else { given / peak }
    }

    #[inline(always)]
    pub fn ln_weight<S: Simd>(&self, simd: S, at: usize) -> Pack<T, S> {
        self.given.ln_weight(self.parameter(simd, at), Pack::splat(simd, self.peak))
    }

    /// The first likeliest category.
    pub fn mode(&self) -> usize {
        self.data[..self.count].iter().position(|&given| given == self.peak).unwrap_or(0)
    }

    #[inline(always)]
    pub fn rest<S: Simd>(&self, simd: S, pulse: &Pulse) -> f64 {
        let mut rest = Rest::new(simd);
        for at in pulse.steps(self.count, T::LANES) {
            rest.add(self.weight(simd, at));
        }
        rest.total()
    }
}

/// The sum of some weights, less the 1 that is among them.
pub struct Rest<T: Real, S: Simd> {
    below_one: Sum<T, S>,
    ones: u32,
}

impl<T: Real, S: Simd> Rest<T, S> {
    #[inline(always)]
    pub fn new(simd: S) -> Self {
        Self { below_one: Sum::new(simd), ones: 0 }
    }

    #[inline(always)]
    pub fn add(&mut self, weights: Pack<T, S>) {
        let ones = weights.eq(1.0);
        self.below_one += ones.select(0.0, weights);
        self.ones += ones.bits().count_ones();
    }

    #[inline(always)]
    pub fn total(self) -> f64 {
        self.below_one.total() + (f64::from(self.ones) - 1.0)
    }
}

/// `factor · ln`, but 0 wherever the factor is, even if the logarithm is −∞.
#[inline(always)]
pub fn times_ln<T: Real, S: Simd>(factor: Pack<T, S>, ln: Pack<T, S>) -> Pack<T, S> {
    factor.eq(0.0).select(0.0, factor * ln)
}
