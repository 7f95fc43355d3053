//! The correlation of f(X) and g(Y), for standard normal X and Y with correlation ρ.
//!
//! f is a marginal's value, or its rank, scaled to variance 1. It is held as a step function with
//! jumps Δᵢ at positions hᵢ, and g likewise with Δⱼ at kⱼ. Mehler's formula gives
//!
//! ```text
//! c(ρ) = Σₙ aₙ bₙ ρⁿ        aₙ = Σᵢ Δᵢ φ(hᵢ) Heₙ₋₁(hᵢ) / √n!
//! ```
//!
//! If both have large jumps, that converges too slowly near ρ = ±1. There c(±1) is a sum over the
//! steps, and Plackett's identity leads away from it. With ρ = cos θ,
//!
//! ```text
//! dc/dθ = −Σᵢⱼ Δᵢ Δⱼ exp(−(hᵢ − kⱼ)² / (2 sin² θ) − hᵢ kⱼ / (1 + cos θ)) / 2π
//! ```

use std::cell::OnceCell;
use std::f64::consts::{FRAC_PI_2, TAU};
use std::iter::zip;

use super::axis::{Axis, REACH};
use super::link::{Link, Polyline};
use super::table::Table;
use crate::linalg::inner_product;
use crate::math::{Float, lanewise};

/// Steps this long stand for a curve, and move a correlation by about 1e-7.
const STEP: f64 = 1.0 / 512.0;
/// So many terms are enough for any marginals, up to this size of ρ.
const MOST_TERMS: usize = 1024;
const SERIES_LIMIT: f64 = 0.99;
/// Of a term, and of the gap that Newton's method leaves.
const NEGLIGIBLE: f64 = 1e-9;
/// The intervals of θ beyond the series' limit.
const INTERVALS: u32 = 64;

/// One variable's f, and its aₙ from n = 1.
pub struct Expansion {
    steps: Steps,
    coefficients: Vec<f64>,
    /// The share of its variance that comes from tails below 1e-12.
    pub remote_variance: f64,
}

#[derive(Clone)]
struct Steps {
    starts: Vec<f64>,
    levels: Vec<f64>,
}

impl Expansion {
    /// Of the values of a table that is not constant, or of their ranks. Ties share their mean rank.
    pub fn new(table: &Table, ranked: bool) -> Self {
        let (starts, levels) = table.steps(STEP);
        let mut steps: Vec<_> = zip(starts, levels).collect();
        steps.dedup_by_key(|step| step.1);
        let (starts, mut levels): (Vec<f64>, Vec<f64>) = steps.into_iter().unzip();
        let (masses, mut below) = (Axis::Normal.masses(&starts), 0.0);
        let largest = levels[0].abs().max(levels[levels.len() - 1].abs());
        for (level, mass) in zip(&mut levels, &masses) {
            *level = if ranked { below + mass / 2.0 } else { *level / largest };
            below += mass;
        }
        let mean: f64 = zip(&levels, &masses).map(|(level, mass)| level * mass).sum();
        let square = |i: usize| (levels[i] - mean).powi(2) * masses[i];
        let is_remote =
            |&i: &usize| starts[i] > 7.0 || starts.get(i + 1).is_some_and(|&s| s < -7.0);
        let variance: f64 = (0..levels.len()).map(square).sum();
        let remote_variance =
            (0..levels.len()).filter(is_remote).map(square).sum::<f64>() / variance;
        levels.iter_mut().for_each(|level| *level = (*level - mean) / variance.sqrt());
        let steps = Steps { starts, levels };
        Self { coefficients: steps.coefficients(), steps, remote_variance }
    }
}

impl Steps {
    /// The aₙ, until they die out. uₙ = φ Heₙ/√n! has √(n + 1) uₙ₊₁ = h uₙ − √n uₙ₋₁.
    fn coefficients(&self) -> Vec<f64> {
        let (mut h, mut jumps) = self.jumps(STEP / 2.0);
        h.resize(h.len().next_multiple_of(f64::LANES), 0.0);
        jumps.resize(h.len(), 0.0);
        let (mut before, mut u, mut a) = (vec![0.0; h.len()], h.clone(), Vec::new());
        lanewise!(u, |h| (h * h * -0.5).exp() / TAU.sqrt());
        for n in 0..MOST_TERMS {
            let (root, next) = ((n as f64).sqrt(), 1.0 / (n as f64 + 1.0).sqrt());
            a.push(inner_product(&jumps, &u) * next);
            // The terms of evenly spaced jumps die out and come back, but Σ aₙ² tells, as it ends at 1.
            let have_died_out = n >= 7 && a[n - 7..].iter().all(|a| a.abs() < 1e-7);
            if have_died_out && inner_product(&a, &a) > 1.0 - 1e-5 {
                break;
            }
            lanewise!(before, |before, u, h| (h * u - before * root) * next);
            std::mem::swap(&mut before, &mut u);
        }
        a
    }

    /// The positions and sizes of the jumps. Those within a cell of this `length` become one.
    fn jumps(&self, length: f64) -> (Vec<f64>, Vec<f64>) {
        let sizes = self.levels.windows(2).map(|pair| pair[1] - pair[0]);
        let all: Vec<_> = zip(&self.starts[1..], sizes).filter(|jump| jump.1 > 0.0).collect();
        let merged = |cell: &[(&f64, f64)]| {
            let size: f64 = cell.iter().map(|jump| jump.1).sum();
            (cell.iter().map(|jump| jump.0 * jump.1).sum::<f64>() / size, size)
        };
        let cell = |position: f64| ((position + REACH) / length) as u64;
        all.chunk_by(|a, b| cell(*a.0) == cell(*b.0)).map(merged).unzip()
    }

    /// −g(−y) if `mirrored`, which turns the correlations at negative ρ into those at positive ρ.
    fn facing(&self, mirrored: bool) -> Self {
        let mut steps = self.clone();
        if mirrored {
            for numbers in [&mut steps.starts[1..], &mut steps.levels] {
                numbers.reverse();
                numbers.iter_mut().for_each(|number| *number = -*number);
            }
        }
        steps
    }

    /// c(1) = E[f(X) g(X)].
    fn comonotone(&self, other: &Self) -> f64 {
        let mut starts = [&self.starts[..], &other.starts].concat();
        starts.sort_by(f64::total_cmp);
        let at = |f: &Self, s: f64| f.levels[f.starts[1..].partition_point(|&start| start <= s)];
        let masses = Axis::Normal.masses(&starts);
        zip(starts, masses).map(|(s, mass)| at(self, s) * at(other, s) * mass).sum()
    }

    /// −dc/dθ. Only jumps within 5 sin θ of each other count, and much closer ones are merged.
    fn decline(&self, other: &Self, theta: f64) -> f64 {
        let (sin, cos) = libm::sincos(theta);
        let [(h, of_f), (k, of_g)] = [self, other].map(|it| it.jumps((sin / 8.0).max(1e-4)));
        let mut terms = Vec::new();
        let with_g = |(h, jump): (f64, f64)| {
            let [from, to] = [-5.0, 5.0].map(|gap| k.partition_point(|&k| k < h + gap * sin));
            let (k, spread) = (&k[from..to], -0.5 / (sin * sin));
            terms.resize(k.len(), 0.0);
            lanewise!(terms, |k| ((k - h) * (k - h) * spread - k * (h / (1.0 + cos))).exp());
            jump * inner_product(&terms, &of_g[from..to])
        };
        zip(h, of_f).map(with_g).sum::<f64>() / TAU
    }
}

/// c(ρ) for one pair of variables. Its arrays have the side of positive ρ, and then the other.
pub struct Series<'a> {
    steps: [&'a Steps; 2],
    /// The coefficients of |c| as a series in |ρ|, from the first power on.
    terms: [Vec<f64>; 2],
    /// The largest |ρ| that they serve, and |c| there.
    limit: f64,
    at_limit: [OnceCell<f64>; 2],
    beyond_limit: [OnceCell<Polyline>; 2],
    extremes: [OnceCell<f64>; 2],
}

impl<'a> Series<'a> {
    pub fn new(f: &'a Expansion, g: &'a Expansion) -> Self {
        let positive: Vec<f64> =
            zip(&f.coefficients, &g.coefficients).map(|(a, b)| a * b).collect();
        let negative = zip(&positive, [1.0, -1.0].iter().cycle()).map(|(c, s)| c * s).collect();
        let limit = if positive.len() < MOST_TERMS { 1.0 } else { SERIES_LIMIT };
        let (at_limit, beyond_limit, extremes) = Default::default();
        let (steps, terms) = ([&f.steps, &g.steps], [positive, negative]);
        Self { steps, terms, limit, at_limit, beyond_limit, extremes }
    }

    /// |c| and its slope, at |ρ| = `size`.
    fn sum(&self, side: usize, size: f64) -> (f64, f64) {
        let (mut value, mut slope, mut power, mut n) = (0.0, 0.0, 1.0, 1.0);
        for term in &self.terms[side] {
            (value, slope) = (value + term * power, slope + n * term * power);
            (power, n) = (power * size, n + 1.0);
            if power < NEGLIGIBLE {
                break;
            }
        }
        (value * size, slope)
    }

    fn at_limit(&self, side: usize) -> f64 {
        *self.at_limit[side].get_or_init(|| self.sum(side, self.limit).0)
    }

    /// The midpoint rule, on intervals that are shortest at θ = 0, where c bends most.
    fn beyond_limit(&self, side: usize) -> &Polyline {
        self.beyond_limit[side].get_or_init(|| {
            let (f, g) = (self.steps[0], self.steps[1].facing(side == 1));
            let theta = |j| libm::acos(self.limit) * (f64::from(j) / f64::from(INTERVALS)).powi(2);
            let (mut c, floor, mut points) = (self.extreme(side), self.at_limit(side), Vec::new());
            for (from, to) in (0..INTERVALS).map(|j| (theta(j), theta(j + 1))) {
                points.push([FRAC_PI_2 - from, c.max(floor)]);
                c -= f.decline(&g, from.midpoint(to)) * (to - from);
            }
            points.push([libm::asin(self.limit), floor]);
            points.reverse();
            Polyline(points)
        })
    }

    fn extreme(&self, side: usize) -> f64 {
        let [f, g] = self.steps;
        *self.extremes[side].get_or_init(|| f.comonotone(&g.facing(side == 1)).min(1.0))
    }
}

impl Link for Series<'_> {
    fn correlation(&self, latent: f64) -> f64 {
        let side = usize::from(latent < 0.0);
        match latent.abs() {
            1.0 => self.extreme(side).copysign(latent),
            size if size <= self.limit => self.sum(side, size).0.copysign(latent),
            _ => self.beyond_limit(side).correlation(latent),
        }
    }

    /// Newton's method, which halves its bracket where a step would leave that.
    fn latent(&self, target: f64) -> f64 {
        let (side, wanted) = (usize::from(target < 0.0), target.abs());
        if wanted > self.at_limit(side) {
            let is_extreme = self.limit == 1.0 || wanted >= self.extreme(side);
            return if is_extreme {
                target.signum()
            } else {
                self.beyond_limit(side).latent(target)
            };
        }
        let (mut low, mut high) = (0.0, self.limit);
        let mut size = (wanted / self.terms[side][0]).min(0.9);
        for _ in 0..60 {
            let (value, slope) = self.sum(side, size);
            if (value - wanted).abs() <= NEGLIGIBLE {
                break;
            }
            (low, high) = if value < wanted { (size, high) } else { (low, size) };
            let next = size - (value - wanted) / slope;
            size = if low < next && next < high { next } else { low.midpoint(high) };
        }
        size.copysign(target)
    }

    fn reaches(&self, target: f64, slack: f64) -> bool {
        let side = usize::from(target < 0.0);
        target.abs() <= self.at_limit(side) || target.abs() <= self.extreme(side) + slack
    }
}
