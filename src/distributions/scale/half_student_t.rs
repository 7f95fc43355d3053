//! The half-Student-t distribution, with ν degrees of freedom and the scale s:
//!
//! ```text
//! ln h(x) = ln √(2/π) + e(ν/2) − ln s − (ν + 1)/2 · ln(1 + w)        w = z²/ν,  z = x/s ≥ 0
//! ```
//!
//! e is the excess of [`gamma_ratio`](crate::math::gamma_ratio). It tends to 0 as ν grows, which
//! leaves the half-normal.

use std::f64::consts::FRAC_2_PI;

use super::half_normal::{LN_PEAK, MEAN_LOG};
use super::law::{InLogSpace, InPlace, Moments, Point, ScaleLaw, Term, definition};
use crate::batch::{Constraint, Cost, Declaration};
use crate::family::Definition;
use crate::math::half_df::{excess, excess_by_ln, excess_derivatives, excesses, mean_log_chi};
use crate::math::student::{Spread, size_probabilities, size_quantiles};
use crate::math::{Float, Magnitude, Pack, Simd};
use crate::random::{Address, Owner, Purpose, StudentSizes};

pub static HALF_STUDENT_T: Definition = definition::<HalfStudentTLaw, 2>("HalfStudentT");

pub struct HalfStudentTLaw;

impl ScaleLaw<2> for HalfStudentTLaw {
    const PARAMETERS: [Declaration; 2] = [
        Declaration::scalar("df", Constraint::Positive),
        Declaration::scalar("scale", Constraint::Positive),
    ];
    const OWNERS: [Owner; 2] = [Owner(66), Owner(67)];
    const CURVES: Option<[InPlace<2>; 2]> = Some([size_probabilities, size_quantiles]);
    const CURVE_COST: Cost = Cost::scalar(60);

    fn sampler<T: Float>(first: Address, purpose: Purpose) -> impl FnMut([&[T]; 2], &mut [T]) {
        let mut sizes = StudentSizes::new(first, purpose);
        move |[df, s], out| sizes.fill(df, s, out)
    }

    fn terms<T: Float>() -> [Term<T>; 2] {
        [Term { value: Some(excesses), derivative: Some(excess_derivatives) }, Term::MINUS_LN]
    }

    #[inline(always)]
    fn log_density<T: Float, S: Simd>(x: Pack<T, S>, [df, s]: [Pack<T, S>; 2]) -> Pack<T, S> {
        Spread::at(x, df, s).log_density(df)
    }

    #[inline(always)]
    fn gradient<T: Float, S: Simd>(
        x: Pack<T, S>,
        [df, s]: [Pack<T, S>; 2],
    ) -> (Pack<T, S>, [Pack<T, S>; 2]) {
        let (spread, z) = (Spread::at(x, df, s), x / s);
        // Near 0 the derivative by ln x underflows before this one does.
        let near = spread.w.lt(1.0);
        let numerator = near.select(-(z + z / df) / (spread.w + 1.0), spread.by_ln_x(df));
        (numerator / near.select(s, x), spread.by_parameters(df, s))
    }

    #[inline(always)]
    fn in_log_space<T: Float, S: Simd>(
        point: Point<T, S>,
        [df, s]: [Pack<T, S>; 2],
    ) -> InLogSpace<T, S, 2> {
        let spread = Spread::new(
            point.over(s),
            df,
            s,
            #[inline(always)]
            || point.ln_x,
        );
        InLogSpace {
            log_density: spread.log_density(df),
            by_ln_x: spread.by_ln_x(df),
            by_parameters: spread.by_parameters(df, s),
        }
    }

    /// E z = √(2/π) exp(e) ν/(ν − 1), E z² = ν/(ν − 2), and Var z² = 2 (E z²)² (ν − 1)/(ν − 4).
    fn moments([df, s]: [f64; 2]) -> Moments {
        let above = |order, moment| if df > order { moment } else { f64::INFINITY };
        let mean = FRAC_2_PI.sqrt() * libm::exp(excess(df)) * (df / (df - 1.0));
        let square = df / (df - 2.0);
        let standard = Moments::new(
            above(1.0, mean),
            above(2.0, (square - mean * mean).sqrt()),
            above(2.0, square.sqrt()),
            above(4.0, square * ((df - 1.0) / (df - 4.0) * 2.0).sqrt()),
        );
        standard.scaled(Magnitude::of(s))
    }

    /// E ln(1 + w) = (1 + 2 de/d ln ν)/ν.
    fn entropies<T: Float>([df, s]: [&[T]; 2], out: &mut [T]) {
        for ((out, df), s) in out.iter_mut().zip(df.iter().map(|df| df.wide())).zip(s) {
            let standard = (1.0 + 1.0 / df) * (0.5 + excess_by_ln(df)) - LN_PEAK - excess(df);
            *out = T::of(standard + libm::log(s.wide()));
        }
    }

    fn mean_logs<T: Float>([df, s]: [&[T]; 2], out: &mut [T]) {
        for ((out, df), s) in out.iter_mut().zip(df).zip(s) {
            *out = T::of(MEAN_LOG - mean_log_chi(df.wide()) + libm::log(s.wide()));
        }
    }
}

impl<T: Float, S: Simd> Spread<T, S> {
    #[inline(always)]
    fn log_density(self, df: Pack<T, S>) -> Pack<T, S> {
        df.mul_add(-0.5, -0.5).mul_add(self.ln, LN_PEAK)
    }

    #[inline(always)]
    fn by_ln_x(self, df: Pack<T, S>) -> Pack<T, S> {
        -(df + 1.0) * self.share()
    }

    /// (r/ν − (ln(1 + w) − r))/2 and (νr − (1 − r))/s. For small w that inner difference cancels,
    /// and is found from ln(1 + w) = 2 atanh q with q = w/(2 + w).
    #[inline(always)]
    fn by_parameters(self, df: Pack<T, S>, s: Pack<T, S>) -> [Pack<T, S>; 2] {
        let (r, q) = (self.share(), self.w / (self.w + 2.0));
        let series = q * (q * q).mul_add((q * q).polynomial(T::COEFFICIENTS.ln), r);
        let gap = self.w.lt(0.4).select(series, self.ln - r);
        // A clamped w would give a 1 − r that outweighs the smallest ν.
        let rest = self.w.lt(T::HUGE).select_or_zero(1.0 / (self.w + 1.0));
        [r * 0.5 / df - gap * 0.5, df.mul_add(r, -rest) / s]
    }
}
