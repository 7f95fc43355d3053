//! Rough times, which decide whether work is worth sharing among threads, and in what pieces.

use std::ops::{Add, Mul};

/// About how long some work takes on one core. A factor of two does not matter.
#[derive(Clone, Copy, Debug, PartialEq, PartialOrd)]
pub struct Cost {
    nanoseconds: f64,
}

impl Cost {
    /// Reading or writing `count` numbers, with a little vector arithmetic on each.
    pub fn stream<T>(count: usize) -> Self {
        Self::per_byte::<T>(count, 0.04)
    }

    /// Taking the logarithm, the exponential or the like of `count` numbers.
    pub fn elementary<T>(count: usize) -> Self {
        Self::per_byte::<T>(count, 0.16)
    }

    /// Making `count` random variates.
    pub fn variates<T>(count: usize) -> Self {
        Self::per_byte::<T>(count, 0.25)
    }

    /// `count` multiplications and additions in a blocked matrix product.
    pub fn multiply_adds<T>(count: usize) -> Self {
        Self::per_byte::<T>(count, 0.007)
    }

    /// `count` steps that take one number at a time, such as a lookup or a division.
    pub const fn scalar(count: usize) -> Self {
        Self { nanoseconds: count as f64 }
    }

    pub const fn microseconds(count: usize) -> Self {
        Self { nanoseconds: 1e3 * count as f64 }
    }

    /// How many whole times `other` fits into this.
    pub fn fits(self, other: Self) -> usize {
        (self.nanoseconds / other.nanoseconds) as usize
    }

    fn per_byte<T>(count: usize, nanoseconds: f64) -> Self {
        Self { nanoseconds: count as f64 * size_of::<T>() as f64 * nanoseconds }
    }
}

impl Add for Cost {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self { nanoseconds: self.nanoseconds + other.nanoseconds }
    }
}

impl Mul<usize> for Cost {
    type Output = Self;

    fn mul(self, times: usize) -> Self {
        Self { nanoseconds: self.nanoseconds * times as f64 }
    }
}
