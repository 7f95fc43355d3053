//! From parameters to weights, and the three terms that all categorical kernels use.
//!
//! Probabilities and logits are both kept as given, one *row* of K for each distribution.
//!
//! - The *peak* of a row is its largest parameter.
//! - A category's *weight* w is its probability over that of the likeliest one: x / peak for
//!   probabilities, and exp(x − peak) for logits. So weights lie in [0, 1].
//! - The *rest* of a row is Σ w − 1, the summed weights of all but the likeliest category.
//!
//! Then p = w / (1 + rest), and the likeliest category has `p_max` = 1 / (1 + rest). Keeping the
//! rest apart from the 1 is what gives 1 − p and ln p all their digits when one category dominates.

use crate::batch::{Arranger, Gather, Layout, Packing, VectorBlock, Vectors};
use crate::math::{Float, Mask, Pack, Simd, vectorized};

/// How the categories' chances are given.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Given {
    Probs,
    Logits,
}

/// The methods take parameters `x`, and the `peak` of their row.
impl Given {
    /// The parameter of a category that cannot occur, which is said to be masked.
    #[inline(always)]
    pub fn impossible(self) -> f64 {
        if self == Self::Logits { f64::NEG_INFINITY } else { 0.0 }
    }

    #[inline(always)]
    pub fn possible<T: Float, S: Simd>(self, x: Pack<T, S>) -> Mask<T, S> {
        x.gt(self.impossible())
    }

    #[inline(always)]
    pub fn weight<T: Float, S: Simd>(self, x: Pack<T, S>, peak: Pack<T, S>) -> Pack<T, S> {
        if self == Self::Logits { (x - peak).exp_nonpositive() } else { x / peak }
    }

    #[inline(always)]
    pub fn ln_weight<T: Float, S: Simd>(self, x: Pack<T, S>, peak: Pack<T, S>) -> Pack<T, S> {
        if self == Self::Logits { x - peak } else { x.ln_ratio(peak) }
    }

    /// `scale` · ln w. For a power of two up to ½, it is finite however far apart two logits are.
    #[inline(always)]
    pub fn scaled_ln_weight<T: Float, S: Simd>(
        self,
        x: Pack<T, S>,
        peak: Pack<T, S>,
        scale: f64,
    ) -> Pack<T, S> {
        if self == Self::Logits {
            x.mul_add(scale, peak * -scale)
        } else {
            x.ln_ratio(peak) * scale
        }
    }

    /// A derivative by ln w as one by the parameter, and 0 for an impossible category.
    #[inline(always)]
    pub fn by_parameter<T: Float, S: Simd>(
        self,
        by_ln_weight: Pack<T, S>,
        x: Pack<T, S>,
    ) -> Pack<T, S> {
        let derivative = if self == Self::Logits { by_ln_weight } else { by_ln_weight / x };
        self.possible(x).select_or_zero(derivative)
    }
}

/// `factor · ln`, but 0 wherever the factor is, even if the logarithm is −∞.
#[inline(always)]
pub fn times_ln<T: Float, S: Simd>(factor: Pack<T, S>, ln: Pack<T, S>) -> Pack<T, S> {
    factor * factor.ne(0.0).select_or_zero(ln)
}

/// A scale at which no sum of logarithms of weights overflows. A sum that has overflowed, as one
/// can under masks of the most negative number, is taken again at this scale.
pub const SAFE_SCALE: f64 = 1.0 / (1_u64 << 40) as f64;

/// Undoes a `scale`. A result that only rounding has taken past the largest number becomes that.
#[inline(always)]
pub fn unscaled<T: Float, S: Simd>(scaled: Pack<T, S>, scale: f64) -> Pack<T, S> {
    let (whole, limit) = (scaled * (1.0 / scale), T::HUGE * scale * (1.0 + 64.0 * T::EPSILON));
    scaled.abs().le(limit).select(whole.min(T::HUGE).max(-T::HUGE), whole)
}

pub fn any_infinite<T: Float>(results: &[T]) -> bool {
    vectorized!(|_simd| results.iter().fold(false, |any, x| any | x.wide().is_infinite()))
}

/// All the rows of a batch, with their peaks.
#[derive(Clone, Copy)]
pub struct Weights<'a, T> {
    pub given: Given,
    pub count: usize,
    pub parameters: &'a [T],
    pub peaks: &'a [T],
    /// The batch, with strides in rows.
    pub layout: &'a Layout,
}

impl<'a, T: Float> Weights<'a, T> {
    pub fn row(&self, row: usize) -> &'a [T] {
        &self.parameters[row * self.count..][..self.count]
    }

    /// Reads them for the elements of `shape` from `first` on.
    pub fn reader(&self, packing: Packing, shape: &[usize], first: usize) -> WeightReader<'a, T> {
        let arranger = Arranger::new(packing, self.given.impossible());
        let index = self.layout.index(shape, first);
        WeightReader {
            given: self.given,
            parameters: Vectors::new(self.parameters, index, self.count, arranger),
            peaks: Gather::new(self.peaks, self.layout, shape, first),
        }
    }
}

/// Reads the rows of a batch, a block at a time.
pub struct WeightReader<'a, T> {
    given: Given,
    parameters: Vectors<'a, T>,
    peaks: Gather<'a, T>,
}

impl<T: Float> WeightReader<'_, T> {
    /// The next `count` rows.
    pub fn take(&mut self, count: usize) -> ParameterBlock<'_, T> {
        ParameterBlock {
            given: self.given,
            parameters: self.parameters.take(count),
            peaks: self.peaks.take(count),
        }
    }
}

/// A block of rows, as kernels see it. Past its end, a row has impossible categories.
#[derive(Clone, Copy)]
pub struct ParameterBlock<'a, T> {
    pub given: Given,
    pub parameters: VectorBlock<'a, T>,
    pub peaks: &'a [T],
}
