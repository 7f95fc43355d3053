//! R-hat, which tells whether chains agree about a quantity.

use crate::api::call;
use crate::batch::{Context, Cost, Rows, events_in, zeroed};
use crate::error::{Error, Result};
use crate::math::normal;

/// Each half of a chain needs two draws for a variance.
pub const FEWEST_DRAWS: usize = 4;

/// The largest R-hat that sound chains of this shape may have, among so many `quantities`.
///
/// With h halves of n draws, which are worth n/τ independent ones, R-hat² is about
/// 1 + (τ χ²(h − 1)/(h − 1) − 1)/n. This is its largest value but for 1 time in 100, at τ = 3. It is
/// kept between the usual bounds of 1.01 and 1.1.
pub fn most_r_hat((chains, draws): (usize, usize), quantities: usize) -> f64 {
    let variance = 2.0 / (9 * (2 * chains - 1)) as f64;
    // Each quantity is compared in two ways.
    let score = normal_bound(0.01 / (2 * quantities) as f64);
    let ratio = (1.0 - variance + score * variance.sqrt()).powi(3);
    (1.0 + (3.0 * ratio - 1.0) / (draws / 2) as f64).sqrt().clamp(1.01, 1.1)
}

/// The normal score of a χ² variate that is `ratio` times its `freedom`, by Wilson and Hilferty.
pub fn chi_square_score(ratio: f64, freedom: usize) -> f64 {
    let variance = 2.0 / (9 * freedom) as f64;
    (libm::cbrt(ratio) - 1.0 + variance) / variance.sqrt()
}

/// What a standard normal exceeds with this `chance`.
pub fn normal_bound(chance: f64) -> f64 {
    let mut score = [chance];
    normal::quantiles(&mut score);
    -score[0]
}

/// The rank-normalised split R-hat of one quantity, from the `draws` of one chain after another.
///
/// It is near 1 if the chains agree. As in Vehtari, Gelman, Simpson, Carpenter and Bürkner (2021), it
/// is the larger of that of the draws, which compares the chains' locations, and that of their
/// distances from the median, which compares their spreads. Tied draws share their mean rank. It is
/// NaN if a chain has fewer than 4 draws, if any is NaN, or if all are equal.
pub fn r_hat(draws: &[f64], chains: usize) -> Result<f64> {
    Error::check_limit("chains", chains as i128, 1, draws.len().max(1) as u64)?;
    let shape = (chains, events_in("draws", draws.len(), &[chains])?);
    Ok(call(|cx| largest_r_hat(cx, shape, &[()], |()| draws.iter().copied()))?.1)
}

/// The quantity with the largest R-hat, and that R-hat, which is NaN only if all are.
pub fn largest_r_hat<Q: Copy + Sync, I: Iterator<Item = f64>>(
    cx: &Context,
    (chains, draws): (usize, usize),
    quantities: &[Q],
    draws_of: impl Fn(Q) -> I + Sync,
) -> Result<(Q, f64)> {
    if draws < FEWEST_DRAWS {
        return Ok((quantities[0], f64::NAN));
    }
    let halves = Halves::new(cx, 2 * chains, draws / 2)?;
    let mut r_hats = vec![f64::NAN; quantities.len()];
    let cost = Cost::scalar(50 * chains * draws);
    cx.for_each(Rows::new(&mut r_hats, 1), cost, |first, run, cx| {
        let mut pooled = zeroed(halves.scores.len())?;
        for (r_hat, &quantity) in run.data.iter_mut().zip(&quantities[first..]) {
            let mut values = draws_of(quantity);
            for (half, places) in pooled.chunks_mut(halves.length).enumerate() {
                places.iter_mut().zip(&mut values).for_each(|(place, it)| *place = (it, half));
                // The middle draw of an odd number is in neither half.
                if half % 2 == 0 && draws % 2 == 1 {
                    values.next();
                }
            }
            *r_hat = halves.r_hat(cx, &mut pooled)?;
        }
        Ok(())
    })?;
    let largest = r_hats.iter().copied().fold(f64::NAN, f64::max);
    Ok((quantities[r_hats.iter().position(|&it| it == largest).unwrap_or(0)], largest))
}

/// The halves of some chains, which R-hat compares as if each were a chain.
struct Halves {
    count: usize,
    length: usize,
    /// The normal score of each rank among all their draws.
    scores: Vec<f64>,
}

impl Halves {
    fn new(cx: &Context, count: usize, length: usize) -> Result<Self> {
        let mut scores = zeroed(count * length)?;
        cx.for_each(Rows::new(&mut scores, 1), Cost::scalar(50), |first, run, _| {
            let ranks = (first..).zip(run.data);
            ranks.for_each(|(rank, score)| *score = normal_score(rank as f64, count * length));
            Ok(())
        })?;
        Ok(Self { count, length, scores })
    }

    /// R-hat of the `pooled` draws, each beside the number of its half.
    fn r_hat(&self, cx: &Context, pooled: &mut [(f64, usize)]) -> Result<f64> {
        if pooled.iter().any(|draw| draw.0.is_nan()) {
            return Ok(f64::NAN);
        }
        let of_locations = self.compare_ranks(pooled);
        cx.check()?;
        let median = pooled[pooled.len() / 2 - 1].0.midpoint(pooled[pooled.len() / 2].0);
        pooled.iter_mut().for_each(|draw| draw.0 = (draw.0 - median).abs());
        Ok(of_locations.max(self.compare_ranks(pooled)))
    }

    /// Sorts the draws, and returns √(1 − 1/n + B/W) of their normal scores. The halves have n
    /// draws each, B is the variance of their means, and W is the mean of their variances.
    fn compare_ranks(&self, pooled: &mut [(f64, usize)]) -> f64 {
        pooled.sort_unstable_by(|a, b| a.0.total_cmp(&b.0));
        let (count, length) = (self.count as f64, self.length as f64);
        let (mut means, mut squares, mut rank) = (vec![0.0; self.count], 0.0, 0);
        for tied in pooled.chunk_by(|a, b| a.0 == b.0) {
            let score = match tied.len() {
                1 => self.scores[rank],
                ties => normal_score(rank as f64 + (ties - 1) as f64 / 2.0, pooled.len()),
            };
            tied.iter().for_each(|&(_, half)| means[half] += score / length);
            squares += score * score * tied.len() as f64;
            rank += tied.len();
        }
        let of_means: f64 = means.iter().map(|mean| mean * mean).sum();
        let between = (of_means - means.iter().sum::<f64>().powi(2) / count) / (count - 1.0);
        let within = (squares - length * of_means).max(0.0) / (count * (length - 1.0));
        (1.0 - 1.0 / length + between / within).sqrt()
    }
}

/// Blom's estimate of the normal of this `rank`, from 0, among `count`.
fn normal_score(rank: f64, count: usize) -> f64 {
    -normal_bound((rank + 0.625) / (count as f64 + 0.25))
}
