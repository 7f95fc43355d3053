//! What `f32` and `f64` have in common, and the few things they do differently.

use fearless_simd::{f32x16, f64x8, mask32x16, mask64x8, prelude::*, u8x64, u32x16, u64x8};

use super::coefficients::{self, Coefficients};

/// A precision to compute in: `f32` or `f64`.
pub trait Float: SimdFloatElement + bytemuck::Pod + Send + Sync {
    /// 512 bits of this type, in as many registers as that takes.
    type Vector<S: Simd>: SimdFloat<S, Element = Self, ByteVector = u8x64<S>>;

    const LANES: usize = 64 / size_of::<Self>();
    const QUARTER: usize = Self::LANES / 4;
    const FRACTION_BITS: u32;
    const EPSILON: f64 = 1.0 / (1u64 << Self::FRACTION_BITS) as f64;
    /// The smallest normal number.
    const TINY: f64;
    /// The largest finite number.
    const HUGE: f64;
    const COEFFICIENTS: Coefficients;
    const ZERO: Self;
    const ONE: Self;

    /// Rounds to this precision.
    fn of(x: f64) -> Self;
    fn wide(self) -> f64;
    /// The slice itself, if this is `f64`.
    fn as_wide(numbers: &mut [Self]) -> Option<&mut [f64]>;

    /// The nearest number from `low` to `high`. NaN stays NaN.
    #[inline(always)]
    fn within(self, low: f64, high: f64) -> Self {
        let raised = if self < Self::of(low) { Self::of(low) } else { self };
        if raised > Self::of(high) { Self::of(high) } else { raised }
    }

    /// Rounds one vector's worth of numbers from the `f64` vectors that `part` gives.
    fn narrow<S: Simd>(part: impl Fn(usize) -> f64x8<S>) -> Self::Vector<S>;
    /// All ones in the lanes that are true.
    fn mask_bits<S: Simd>(
        mask: <Self::Vector<S> as SimdBase<S>>::Mask,
    ) -> <Self::Vector<S> as SimdFloat<S>>::Bits;
    /// Turns random bits into the midpoint of one of many equal cells of (0, 1).
    fn uniform<S: Simd>(bits: <Self::Vector<S> as SimdFloat<S>>::Bits) -> Self::Vector<S>;
    /// Turns all but the lowest two random bits into the midpoint of a cell of (−½, ½).
    fn centered_uniform<S: Simd>(bits: <Self::Vector<S> as SimdFloat<S>>::Bits) -> Self::Vector<S>;
}

impl Float for f32 {
    type Vector<S: Simd> = f32x16<S>;

    const FRACTION_BITS: u32 = 23;
    const TINY: f64 = f32::MIN_POSITIVE as f64;
    const HUGE: f64 = f32::MAX as f64;
    const COEFFICIENTS: Coefficients = coefficients::SINGLE;
    const ZERO: Self = 0.0;
    const ONE: Self = 1.0;

    #[inline(always)]
    fn of(x: f64) -> Self {
        x as f32
    }

    #[inline(always)]
    fn wide(self) -> f64 {
        self.into()
    }

    fn as_wide(_: &mut [Self]) -> Option<&mut [f64]> {
        None
    }

    #[inline(always)]
    fn narrow<S: Simd>(part: impl Fn(usize) -> f64x8<S>) -> f32x16<S> {
        part(0).narrow(part(1))
    }

    #[inline(always)]
    fn mask_bits<S: Simd>(mask: mask32x16<S>) -> u32x16<S> {
        mask.to_vector().cast_unsigned()
    }

    /// 2³¹ cells: converting an integer keeps more bits near 0 than the fraction holds.
    #[inline(always)]
    fn uniform<S: Simd>(bits: u32x16<S>) -> f32x16<S> {
        const CELL: f32 = 1.0 / (1u32 << 31) as f32;
        let cell: f32x16<S> = (bits >> 1).cast_signed().to_float();
        cell.mul_add(CELL, 0.5 * CELL).min(1f32.next_down())
    }

    /// 2³⁰ cells, numbered in two's complement.
    #[inline(always)]
    fn centered_uniform<S: Simd>(bits: u32x16<S>) -> f32x16<S> {
        const CELL: f32 = 1.0 / (1u32 << 30) as f32;
        let cell: f32x16<S> = (bits.cast_signed() >> 2).to_float();
        cell.mul_add(CELL, 0.5 * CELL)
    }
}

impl Float for f64 {
    type Vector<S: Simd> = f64x8<S>;

    const FRACTION_BITS: u32 = 52;
    const TINY: f64 = f64::MIN_POSITIVE;
    const HUGE: f64 = f64::MAX;
    const COEFFICIENTS: Coefficients = coefficients::DOUBLE;
    const ZERO: Self = 0.0;
    const ONE: Self = 1.0;

    #[inline(always)]
    fn of(x: f64) -> Self {
        x
    }

    #[inline(always)]
    fn wide(self) -> f64 {
        self
    }

    fn as_wide(numbers: &mut [Self]) -> Option<&mut [f64]> {
        Some(numbers)
    }

    #[inline(always)]
    fn narrow<S: Simd>(part: impl Fn(usize) -> f64x8<S>) -> f64x8<S> {
        part(0)
    }

    #[inline(always)]
    fn mask_bits<S: Simd>(mask: mask64x8<S>) -> u64x8<S> {
        mask.to_vector().cast_unsigned()
    }

    /// 2⁵² cells, by filling the fraction of a number in [1, 2).
    #[inline(always)]
    fn uniform<S: Simd>(bits: u64x8<S>) -> f64x8<S> {
        f64x8::from_bits((bits >> 12) | 1f64.to_bits()) - 1f64.next_down()
    }

    /// 2⁵¹ cells, in order.
    #[inline(always)]
    fn centered_uniform<S: Simd>(bits: u64x8<S>) -> f64x8<S> {
        f64x8::from_bits((bits >> 12) | 1f64.next_up().to_bits()) - 1.5
    }
}
