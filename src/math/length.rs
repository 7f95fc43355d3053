//! Euclidean lengths that are quick for ordinary numbers and right for all.

use super::{Float, Pack, Simd};

/// √(x² + y²).
#[inline]
pub fn hypot(x: f64, y: f64) -> f64 {
    let squares = x * x + y * y;
    if (1e-290..1e290).contains(&squares) { squares.sqrt() } else { libm::hypot(x, y) }
}

/// The length of the vector of `n` numbers that `data` starts with, or at most the largest number.
#[inline(always)]
pub fn length<T: Float, S: Simd>(simd: S, data: &[T], n: usize) -> T {
    let mut squares = Pack::zero(simd);
    for at in (0..n).step_by(T::LANES) {
        let x = Pack::load(simd, &data[at..]).zero_from(n - at);
        squares += x * x;
    }
    let squares = squares.sum().wide();
    if n == 0 || (T::TINY / T::EPSILON..=T::HUGE).contains(&squares) {
        return T::of(squares.sqrt());
    }
    T::of(data[..n].iter().fold(0.0, |length, x| hypot(length, x.wide()))).within(0.0, T::HUGE)
}
