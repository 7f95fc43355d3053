//! The two ways in which the rows of factors fill packs.

use crate::math::lanes::dot;
use crate::math::{Float, Mask, Pack, Simd};

/// What the lanes of a pack are.
#[derive(Clone, Copy, PartialEq)]
pub enum LaneLayout {
    /// The same entry of factors that lie side by side, which suits short rows.
    Factors,
    /// Consecutive entries of one factor.
    Entries,
}

impl LaneLayout {
    /// How many factors grow at once.
    #[inline(always)]
    pub fn factors<T: Float>(self) -> usize {
        if self == Self::Factors { T::LANES } else { 1 }
    }

    /// a·b, in every lane of the factor that it belongs to.
    #[inline(always)]
    pub fn dot<T: Float, S: Simd>(self, simd: S, a: &[T], b: &[T]) -> Pack<T, S> {
        self.total(dot(simd, a, b))
    }

    /// Adds up the lanes of each factor.
    #[inline(always)]
    pub fn total<T: Float, S: Simd>(self, terms: Pack<T, S>) -> Pack<T, S> {
        if self == Self::Factors { terms } else { Pack::splat(terms.simd(), terms.sum()) }
    }

    /// `data` starts with a value for each factor. Puts each in all the lanes of its factor.
    #[inline(always)]
    pub fn load<T: Float, S: Simd>(self, simd: S, data: &[T]) -> Pack<T, S> {
        if self == Self::Factors { Pack::load(simd, data) } else { Pack::splat(simd, data[0]) }
    }

    /// The lanes that entry k has in its pack.
    #[inline(always)]
    pub fn of_entry<T: Float, S: Simd>(self, simd: S, k: usize) -> Mask<T, S> {
        let step = if self == Self::Factors { 0.0 } else { 1.0 };
        (Pack::count_from(simd, 0) * step).eq((k % T::LANES) as i64 as f64 * step)
    }
}
