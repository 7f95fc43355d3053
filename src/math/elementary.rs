//! Logarithms, exponentials and circular functions of packs, each within three ulp.
//!
//! They use only operations that IEEE 754 defines exactly, so that they give the same bits on
//! every processor with FMA. A rare input takes a second path, but no lane affects another.

use std::f64::consts::{FRAC_1_SQRT_2, FRAC_2_PI, FRAC_PI_2, LN_2, LOG2_E};

use super::coefficients::SINGLE;
use super::{Float, Mask, Pack, Simd, vectorized};

/// ln 2 cut short enough that its product with any exponent is exact, and the rest of it.
const LN_2_HIGH: f64 = 0.693359375;
const LN_2_LOW: f64 = -2.1219444005469057e-4;

impl<T: Float, S: Simd> Pack<T, S> {
    /// Adding this rounds a small number to an integer and leaves it in the low bits.
    const ROUNDER: f64 = 1.5 / T::EPSILON;

    /// Σ coefficients[i] · selfⁱ, four terms at a time: kernels wait on chains of dependent
    /// operations more than they run out of arithmetic, and Horner's rule is one long chain.
    #[cfg_attr(optimized, inline(always))]
    pub fn polynomial(self, coefficients: &[f64]) -> Self {
        let square = self * self;
        let mut fours = coefficients.chunks(4).rev();
        let mut value = self.cubic(square, fours.next().unwrap_or_default());
        for four in fours {
            value = value.mul_add(square * square, self.cubic(square, four));
        }
        value
    }

    #[cfg_attr(optimized, inline(always))]
    fn cubic(self, square: Self, coefficients: &[f64]) -> Self {
        match *coefficients {
            [a] => self.constant(a),
            [a, b] => self.mul_add(b, a),
            [a, b, c] => square.mul_add(c, self.mul_add(b, a)),
            [a, b, c, d] => square.mul_add(self.mul_add(d, c), self.mul_add(b, a)),
            _ => self.constant(0.0),
        }
    }

    /// The exponent e, and m in [√½, √2), of a positive normal number m · 2ᵉ.
    #[cfg_attr(optimized, inline(always))]
    pub fn split_exponent(self) -> (Self, Self) {
        let (one, lowest) = (self.constant(1.0).bits(), self.constant(FRAC_1_SQRT_2).bits());
        let (raised, rounder) = (self.bits() + (one - lowest), self.constant(Self::ROUNDER).bits());
        let bias = Self::from_bits(rounder + (one >> T::FRACTION_BITS));
        let fraction = raised & !self.constant(f64::NEG_INFINITY).bits();
        let biased = Self::from_bits(rounder + (raised >> T::FRACTION_BITS));
        (biased - bias, Self::from_bits(fraction + lowest))
    }

    /// e · ln 2 + ln(1 + f), for 1 + f in [√½, √2].
    #[cfg_attr(optimized, inline(always))]
    fn ln_reduced(e: Self, f: Self) -> Self {
        let s = f / (f + 2.0);
        let s2 = s * s;
        // 2s = f − fs, and f is exact.
        let ln_mantissa = s2.mul_add(s2.polynomial(T::COEFFICIENTS.ln), -f).mul_add(s, f);
        e.mul_add(LN_2, ln_mantissa)
    }

    /// The logarithm of a positive normal number.
    #[cfg_attr(optimized, inline(always))]
    pub fn ln_normal(self) -> Self {
        let (e, m) = self.split_exponent();
        Self::ln_reduced(e, m - 1.0)
    }

    /// The logarithm of anything.
    #[cfg_attr(optimized, inline(always))]
    pub fn ln(self) -> Self {
        if self.is_normal().all() { self.ln_normal() } else { self.ln_rarely() }
    }

    /// Out of line, since it would otherwise be most of the code of many kernels.
    #[cold]
    #[inline(never)]
    fn ln_rarely(self) -> Self {
        let simd = self.simd();
        vectorized!(simd, {
            let normal = self.is_normal();
            let (e, m) = normal.select(self, self * (1.0 / T::EPSILON)).split_exponent();
            let ln = Self::ln_reduced(normal.select(e, e - f64::from(T::FRACTION_BITS)), m - 1.0);
            let ln = self.gt(T::HUGE).select(self, ln);
            self.gt(0.0).select(ln, self.eq(0.0).select(f64::NEG_INFINITY, f64::NAN))
        })
    }

    /// ln x, and ln x − `other` with an absolute error that does not grow with those two.
    #[cfg_attr(optimized, inline(always))]
    pub fn ln_and_gap(self, other: Self) -> (Self, Self) {
        let (e, m) = self.split_exponent();
        let rest = e.mul_add(LN_2_LOW, Self::ln_reduced(e.constant(0.0), m - 1.0));
        let (ln, gap) = (e.mul_add(LN_2_HIGH, rest), e.mul_add(LN_2_HIGH, -other) + rest);
        let normal = self.is_normal();
        if normal.all() {
            return (ln, gap);
        }
        let rare = self.ln_rarely();
        (normal.select(ln, rare), normal.select(gap, rare - other))
    }

    /// ln(1 + x) for finite x > −1.
    #[cfg_attr(optimized, inline(always))]
    pub fn ln_1p(self) -> Self {
        let (e, m) = (self + 1.0).split_exponent();
        // Where the exponent is not 0 the logarithm is large enough to bear rounding 1 + x.
        Self::ln_reduced(e, e.eq(0.0).select(self, m - 1.0))
    }

    /// ln x, or ln(1 − x) in the lanes of `complement`, for normal x < 1.
    #[cfg_attr(optimized, inline(always))]
    pub fn ln_or_ln_1m(self, complement: Mask<T, S>) -> Self {
        let (e, m) = complement.select(1.0 - self, self).split_exponent();
        Self::ln_reduced(e, (complement & e.eq(0.0)).select(-self, m - 1.0))
    }

    /// ln(self / denominator), also where the quotient is out of range.
    #[cfg_attr(optimized, inline(always))]
    pub fn ln_ratio(self, denominator: Self) -> Self {
        let ratio = self / denominator;
        let (in_range, zero) = (ratio.is_normal(), self.eq(0.0));
        let ln = zero.select(f64::NEG_INFINITY, ratio.ln_normal());
        if (in_range | zero).all() {
            return ln;
        }
        in_range.select(ln, self.ln_rarely() - denominator.ln_rarely())
    }

    /// n, as `ROUNDER + n`, and exp(r) − 1, where x = n · ln 2 + r.
    #[cfg_attr(optimized, inline(always))]
    fn exp_reduced(self) -> (Self, Self) {
        let rounded = self.mul_add(LOG2_E, Self::ROUNDER);
        let n = rounded - Self::ROUNDER;
        let r = n.mul_add(-LN_2_LOW, n.mul_add(-LN_2_HIGH, self));
        (rounded, (r * r).mul_add(r.polynomial(T::COEFFICIENTS.exp), r))
    }

    /// 2ⁿ from `ROUNDER + n`, if it is normal.
    #[cfg_attr(optimized, inline(always))]
    fn power_of_two(self) -> Self {
        Self::from_bits((self.bits() << T::FRACTION_BITS) + self.constant(1.0).bits())
    }

    /// The x below which exp x rounds to 0, or nearly.
    const VANISHING: f64 = if size_of::<T>() == 4 { -104.0 } else { -745.2 };

    /// exp x for x ≤ 0.
    #[cfg_attr(optimized, inline(always))]
    pub fn exp_nonpositive(self) -> Self {
        // A scale that is too large, and a last factor to undo that, reach the subnormal numbers.
        let (rounded, exp_m1) = self.exp_reduced();
        let raised = (rounded.bits() << T::FRACTION_BITS) + self.constant(16.0 / T::EPSILON).bits();
        let scale = Self::from_bits(raised);
        (!self.lt(Self::VANISHING)).select_or_zero(exp_m1.mul_add(scale, scale))
            * (T::EPSILON / 16.0)
    }

    /// The exponential of anything.
    #[cfg_attr(optimized, inline(always))]
    pub fn exp(self) -> Self {
        // Two factors reach the subnormal numbers, and overflow when they should.
        let (rounded, exp_m1) = self.exp_reduced();
        let half = (rounded - Self::ROUNDER).mul_add(0.5, Self::ROUNDER);
        let (first, second) =
            (half.power_of_two(), (rounded - half + Self::ROUNDER).power_of_two());
        let exp = (!self.lt(Self::VANISHING)).select_or_zero(exp_m1.mul_add(first, first) * second);
        self.gt(-Self::VANISHING).select(f64::INFINITY, exp)
    }

    /// exp x to about seven digits, with x held between −80 and 1: enough to check a sum of 1.
    #[cfg_attr(optimized, inline(always))]
    pub fn exp_roughly(self) -> Self {
        let x = self.lt(-80.0).select(-80.0, self.gt(1.0).select(1.0, self));
        let rounded = x.mul_add(LOG2_E, Self::ROUNDER);
        let (r, scale) = ((rounded - Self::ROUNDER).mul_add(-LN_2, x), rounded.power_of_two());
        (r * r).mul_add(r.polynomial(SINGLE.exp), r).mul_add(scale, scale)
    }

    /// exp(x) − 1 for |x| ≤ 80.
    #[cfg_attr(optimized, inline(always))]
    pub fn exp_m1(self) -> Self {
        let (rounded, exp_m1) = self.exp_reduced();
        let scale = rounded.power_of_two();
        exp_m1.mul_add(scale, scale - 1.0)
    }

    /// ln(1 + eˣ) and its derivative.
    #[cfg_attr(optimized, inline(always))]
    pub fn softplus(self) -> (Self, Self) {
        let small = (-self.abs()).exp_nonpositive();
        let negative = self.lt(0.0);
        (negative.select(0.0, self) + small.ln_1p(), negative.select(small, 1.0) / (small + 1.0))
    }

    /// ln cosh x and its derivative, tanh x.
    #[cfg_attr(optimized, inline(always))]
    pub fn ln_cosh(self) -> (Self, Self) {
        // Past 20, cosh grows as eˣ does to the last bit.
        let bounded = self.abs().gt(20.0).select(20.0, self.abs());
        let e = bounded.exp_m1();
        let shared = e / e.mul_add(2.0, 2.0);
        let cosh_m1 = shared * e;
        let tanh = shared.mul_add(2.0, cosh_m1) / (cosh_m1 + 1.0);
        (cosh_m1.ln_1p() + (self.abs() - bounded), tanh.copysign(self))
    }

    /// The sine and cosine of an angle of at most half a right angle, given in right angles.
    #[cfg_attr(optimized, inline(always))]
    pub fn sin_cos_right_angles(self) -> (Self, Self) {
        let square = self * self;
        let low = FRAC_PI_2 - T::of(FRAC_PI_2).wide() + 6.123233995736766e-17;
        let rest = self * square.mul_add(square.polynomial(T::COEFFICIENTS.sin), low);
        let cos = square.mul_add(square.polynomial(T::COEFFICIENTS.cos), 1.0);
        (self.mul_add(FRAC_PI_2, rest), cos)
    }

    /// The arctangent, in right angles, of a number in [0, 1].
    #[cfg_attr(optimized, inline(always))]
    pub fn atan_right_angles(self) -> Self {
        let square = self * self;
        let low = FRAC_2_PI - T::of(FRAC_2_PI).wide() - 3.935735335036497e-17;
        let rest = self * square.mul_add(square.polynomial(T::COEFFICIENTS.atan), low);
        self.mul_add(FRAC_2_PI, rest)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::math::lanewise;

    /// The largest error, in ulp, of a function of packs against `f64` libm on a grid.
    macro_rules! worst_error {
        ($real:ty, $grid:expr, |$x:ident| $ours:expr, $exact:expr) => {{
            let $x: Vec<$real> = (0..=20_000).map(|i| $grid(f64::from(i) / 2e4) as $real).collect();
            let mut out = $x.clone();
            lanewise!(out, |$x| $ours);
            let errors = $x.iter().zip(&out).map(|(&x, &ours)| {
                let exact: f64 = $exact(f64::from(x));
                let size = (exact as $real).abs();
                (f64::from(ours) - exact).abs() / f64::from(size.next_up() - size)
            });
            errors.max_by(f64::total_cmp).unwrap()
        }};
    }

    macro_rules! accuracy_tests {
        ($($name:ident: $real:ty, $lowest:expr, $highest:expr;)*) => {$(
            #[test]
            fn $name() {
                let exponent = |u: f64| $lowest + ($highest - $lowest) * u;
                let everywhere = |u| exponent(u).exp();
                let near_zero = |u: f64| (2.0 * u - 1.0).powi(9) * 0.99;
                let errors = [
                    worst_error!($real, everywhere, |x| x.ln(), libm::log),
                    worst_error!($real, |u| 0.5 + 1.5 * u, |x| x.ln(), libm::log),
                    worst_error!($real, near_zero, |x| x.ln_1p(), libm::log1p),
                    worst_error!($real, exponent, |x| x.exp(), libm::exp),
                    worst_error!($real, |u| $lowest * u, |x| x.exp_nonpositive(), libm::exp),
                    worst_error!($real, |u| 80.0 * near_zero(u), |x| x.exp_m1(), libm::expm1),
                    worst_error!($real, |u| u / 2.0, |x| x.sin_cos_right_angles().0, |q| {
                        libm::sin(FRAC_PI_2 * q)
                    }),
                    worst_error!($real, |u| u / 2.0, |x| x.sin_cos_right_angles().1, |q| {
                        libm::cos(FRAC_PI_2 * q)
                    }),
                    worst_error!($real, |u| u, |x| x.atan_right_angles(), |t| {
                        libm::atan(t) / FRAC_PI_2
                    }),
                ];
                assert!(errors.iter().all(|&ulp| ulp <= 3.0), "{errors:?}");
            }
        )*};
    }

    accuracy_tests! {
        single_precision_is_within_three_ulp: f32, -103.0, 88.7;
        double_precision_is_within_three_ulp: f64, -744.0, 709.7;
    }

    #[test]
    fn the_rough_exponential_has_seven_digits() {
        let ulp = worst_error!(f64, |u| 1.0 - 81.0 * u, |x| x.exp_roughly(), libm::exp);
        assert!(ulp * f64::EPSILON < 1e-7, "{ulp}");
    }

    #[test]
    fn special_values_follow_ieee() {
        let x = [0.0, -1.0, f64::INFINITY, f64::NEG_INFINITY, f64::NAN, 710.0, 1e300, -1e300];
        let (mut ln, mut exp) = (x, x);
        lanewise!(ln, |x| x.ln());
        lanewise!(exp, |x| x.exp());
        for (ours, exact) in [(ln, x.map(f64::ln)), (exp, x.map(f64::exp))] {
            assert_eq!(format!("{ours:.9?}"), format!("{exact:.9?}"));
        }
    }
}
