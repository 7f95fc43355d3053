//! Non-negative numbers that may be beyond the range of `f64`.

use std::ops::Mul;

/// factor · exp(exponent). It tells a number that is merely too large from one that is infinite,
/// and a later factor can bring it back into range.
#[derive(Clone, Copy)]
pub struct Magnitude {
    factor: f64,
    /// It stays 0, and costs no digits, until the factor alone cannot hold a product.
    exponent: f64,
}

impl Magnitude {
    pub const fn of(factor: f64) -> Self {
        Self { factor, exponent: 0.0 }
    }

    pub fn exp(exponent: f64) -> Self {
        // Sums of a few exponents stay finite.
        Self { factor: 1.0, exponent: exponent.clamp(-f64::MAX / 8.0, f64::MAX / 8.0) }
    }

    /// 1/x, for a positive finite x.
    pub fn reciprocal(x: f64) -> Self {
        if (1.0 / x).is_normal() { Self::of(1.0 / x) } else { Self::exp(-libm::log(x)) }
    }

    #[inline]
    pub fn is_finite(self) -> bool {
        self.factor.is_finite()
    }

    /// The nearest `f64`, which may be 0 or ∞.
    #[inline]
    pub fn value(self) -> f64 {
        if self.exponent == 0.0 { self.factor } else { libm::exp(self.ln()) }
    }

    #[cold]
    fn ln(self) -> f64 {
        libm::log(self.factor) + self.exponent
    }
}

impl Mul for Magnitude {
    type Output = Self;

    #[inline]
    fn mul(self, other: Self) -> Self {
        let factor = self.factor * other.factor;
        let is_exact = |it: Self| it.factor == 0.0 || it.factor.is_infinite();
        if factor.is_normal() || is_exact(self) || is_exact(other) {
            Self { factor, exponent: self.exponent + other.exponent }
        } else {
            Self::exp(self.ln() + other.ln())
        }
    }
}

impl Mul<f64> for Magnitude {
    type Output = Self;

    #[inline]
    fn mul(self, factor: f64) -> Self {
        self * Self::of(factor)
    }
}
