//! Student-t rows, as normal ones with the covariance Σ/w and a weight w ~ χ²(df)/(df − 2).
//!
//! With the weight integrated out, p cells at the squared distance q have the log-density
//!
//! ```text
//! lnΓ((df + p)/2) − lnΓ(df/2) − p/2 · ln((df − 2)π) − (df + p)/2 · ln(1 + q/(df − 2)) − ½ ln det Σ
//! ```

use std::f64::consts::{PI, TAU};

use crate::math::stirling::ln_gamma_ratio;
use crate::math::{Pack, pack_starts, vectorized};
use crate::posterior::variates::Variates;

/// The prior of df − 2 is a gamma distribution with this shape and rate.
const SHAPE: f64 = 2.0;
const RATE: f64 = 0.1;

/// The terms of that log-density that depend on neither q nor Σ. `df` may be infinite.
pub fn log_normalizer(df: f64, seen: usize) -> f64 {
    let half = seen as f64 / 2.0;
    if df.is_infinite() {
        return -half * libm::log(TAU);
    }
    ln_gamma_ratio(df / 2.0, half) - half * (libm::log(df - 2.0) + libm::log(PI))
}

/// The term that depends on q.
pub fn log_kernel(df: f64, seen: usize, distance: f64) -> f64 {
    let heavy = || (df + seen as f64) * libm::log1p(distance / (df - 2.0));
    -(if df.is_infinite() { distance } else { heavy() }) / 2.0
}

/// The q and the p of each row.
#[derive(Default)]
pub struct Distances {
    pub squares: Vec<f64>,
    pub seen: Vec<f64>,
}

impl Distances {
    /// Moves the scale of Σ, and `df` if it is learnt, and returns the ratio of the new Σ to the old.
    ///
    /// Given the weights both would be nearly fixed, so here those are integrated out. The data
    /// tell Σ (df − 2)/df better than Σ, so it stays where it is while df moves.
    pub fn move_tails(
        &self,
        (df, is_learnt): (&mut f64, bool),
        log_prior: &mut dyn FnMut(f64) -> f64,
        variates: &mut Variates,
    ) -> f64 {
        let mut rows_with =
            vec![0.0; self.seen.iter().fold(0.0, |a: f64, &b| a.max(b)) as usize + 1];
        self.seen.iter().for_each(|&seen| rows_with[seen as usize] += 1.0);
        let mut log_density = |df: f64, ln_ratio: f64| {
            let of_count = |seen: usize| log_normalizer(df, seen) - seen as f64 * ln_ratio / 2.0;
            let counted = rows_with.iter().enumerate().filter(|(_, rows)| **rows > 0.0);
            let of_counts: f64 = counted.map(|(seen, rows)| rows * of_count(seen)).sum();
            log_prior(ln_ratio) + of_counts + self.sum_kernels(df, libm::exp(ln_ratio))
        };
        let width = 6.0 / (self.seen.len() as f64).sqrt();
        let ln_ratio = variates.slice(width, |x| log_density(*df, x));
        if !is_learnt {
            return libm::exp(ln_ratio);
        }
        let old = *df;
        let moved = |x: f64| {
            let df = 2.0 + (old - 2.0) * libm::exp(x);
            (df, ln_ratio + libm::log(df / old) - x)
        };
        let x = variates.slice(1.0, |x| {
            let (df, ln_ratio) = moved(x);
            SHAPE * x - RATE * df + log_density(df, ln_ratio)
        });
        *df = moved(x).0;
        libm::exp(moved(x).1)
    }

    /// Writes the root of each row's weight, χ²(df + p)/(df − 2 + q), after Σ has grown by `ratio`.
    pub fn draw_weights(&self, df: f64, ratio: f64, variates: &mut Variates, roots: &mut [f64]) {
        roots.iter_mut().zip(&self.seen).for_each(|(out, seen)| *out = df + seen);
        variates.chis(roots);
        roots
            .iter_mut()
            .zip(&self.squares)
            .for_each(|(it, q)| *it /= (df - 2.0 + q / ratio).sqrt());
    }

    /// The sum of [`log_kernel`] over the rows, after Σ has grown by `ratio`.
    fn sum_kernels(&self, df: f64, ratio: f64) -> f64 {
        let (rows, unit) = (self.seen.len(), ((df - 2.0) * ratio).recip());
        vectorized!(|simd| {
            let mut sum = Pack::zero(simd);
            for at in pack_starts(&self.seen) {
                let squares = Pack::load(simd, &self.squares[at..]).zero_from(rows - at);
                sum += (squares * unit).ln_1p() * (Pack::load(simd, &self.seen[at..]) + df);
            }
            -sum.sum() / 2.0
        })
    }
}
