//! Whether a posterior agrees with what its data alone show.
//!
//! What they show is their sample covariance. Gaps and weights are taken as the chains draw them,
//! since the seen cells alone mislead where cells are not missing by pure chance.

use faer::linalg::triangular_solve::{
    solve_lower_triangular_in_place, solve_upper_triangular_in_place,
};
use faer::{Mat, MatRef, Par};

use super::data::{Scatter, singular_directions};
use super::diagnostics::{chi_square_score, normal_bound};
use super::priors::cholesky;
use super::rows::RowSampler;
use super::variates::Variates;
use super::{Fit, Quantity};
use crate::batch::Context;
use crate::error::Result;
use crate::linalg::{Dense, add_scaled};

/// About so many draws are compared with the data, and fewer than a fifth of that say nothing.
pub const COMPARISONS: usize = 100;
/// How often chance alone may take some σ, or some correlation, too far from the data's.
const FALSE_ALARMS: f64 = 0.005;
/// The correlations' strength may differ by so many standard deviations, or by so much.
const MOST_DEVIATIONS: f64 = 3.0;
const NEGLIGIBLE: f64 = 0.02;
/// Nearer to ±1 than this, two correlations may differ by rounding alone.
const LARGEST_CORRELATION: f64 = 1.0 - 1e-9;

/// The data beside one draw of Σ.
pub struct Comparison {
    /// Their sample covariance.
    covariance: Mat<f64>,
    /// The strength of their correlations, less that of data which are simulated from the draw.
    excess: f64,
}

impl Comparison {
    pub fn new(rows: &RowSampler, factor: &Dense, variates: &mut Variates) -> Result<Self> {
        let (dim, Scatter { root, freedom, .. }) = (factor.rows, &rows.scatter);
        let freedoms = (0..dim.min(*freedom)).map(|k| (freedom - k) as f64).collect();
        let simulated = factor.as_faer() * variates.bartlett(dim, freedoms)?.as_faer();
        let covariance = root * root.transpose() / (*freedom as f64 * rows.relative_weight());
        let excess =
            strength(covariance.as_ref()) - strength((&simulated * simulated.transpose()).as_ref());
        Ok(Self { covariance, excess })
    }
}

/// The root mean square of the correlations of a covariance.
fn strength(covariance: MatRef<f64>) -> f64 {
    let dim = covariance.nrows();
    let squares = Quantity::correlations(dim).map(|it| it.of(covariance).powi(2));
    (2.0 * squares.sum::<f64>() / (dim * (dim - 1)) as f64).sqrt()
}

/// The sample covariance, row by row.
pub fn sample_covariance(comparisons: &[Comparison]) -> Vec<f64> {
    let mut mean = vec![0.0; comparisons[0].covariance.nrows().pow(2)];
    for Comparison { covariance, .. } in comparisons {
        for (k, row) in mean.chunks_mut(covariance.nrows()).enumerate() {
            add_scaled(row, (comparisons.len() as f64).recip(), covariance.col_as_slice(k));
        }
    }
    mean
}

/// A quantity whose posterior lies far from the data, with its value in each.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Conflict {
    pub quantity: Quantity,
    pub posterior: f64,
    pub data: f64,
}

/// The worst conflict, for data with so many degrees of `freedom`.
///
/// A sample variance is judged as a χ², and a sample correlation by Fisher's z. The correlations are
/// also judged together, by their strength, and the one that is furthest off is then named.
pub fn conflict(fit: &Fit, comparisons: &[Comparison], freedom: usize) -> Option<Conflict> {
    let (dim, count) = (fit.dim, comparisons.len() as f64);
    if comparisons.len() < COMPARISONS / 5 {
        return None;
    }
    let mean_corr = fit.mean_of(&fit.corr);
    let [sample, mean_corr] =
        [&fit.sample_cov, &mean_corr].map(|it| MatRef::from_row_major_slice(it, dim, dim));
    // Each alarm is above 1 where it rings.
    let of_sigma = |quantity: Quantity| {
        let mut draws: Vec<_> = fit.draws_of(quantity).collect();
        let posterior = *draws.select_nth_unstable_by(fit.chains * fit.draws / 2, f64::total_cmp).1;
        let data = quantity.of(sample);
        let score = chi_square_score((data / posterior).powi(2), freedom).abs();
        (
            score / normal_bound(FALSE_ALARMS / (2 * dim) as f64),
            Conflict { quantity, posterior, data },
        )
    };
    let correlations = || {
        Quantity::correlations(dim).map(|quantity| Conflict {
            quantity,
            posterior: quantity.of(mean_corr),
            data: quantity.of(sample),
        })
    };
    let z = |r: f64| libm::atanh(r.clamp(-LARGEST_CORRELATION, LARGEST_CORRELATION));
    let unit = (freedom as f64 - 2.0).sqrt() / normal_bound(FALSE_ALARMS / (dim * dim) as f64);
    let singly = correlations().map(|it| ((z(it.data) - z(it.posterior)).abs() * unit, it));

    let mean = comparisons.iter().map(|it| it.excess).sum::<f64>() / count;
    let variance = comparisons.iter().map(|it| (it.excess - mean).powi(2)).sum::<f64>() / count;
    let alarm = mean.abs() / (MOST_DEVIATIONS * variance.sqrt()).max(NEGLIGIBLE);
    // Data that are simulated from a wide posterior are too strong even if it is centred on the data.
    let is_shifted = (strength(sample) - strength(mean_corr)) * mean.signum() > NEGLIGIBLE;
    let miss = |it: &Conflict| (it.data - it.posterior).abs();
    let furthest = correlations().max_by(|a, b| miss(a).total_cmp(&miss(b)));
    let together = furthest.filter(|_| is_shifted).map(|it| (alarm, it));

    let alarms = (0..dim).map(Quantity::Sigma).map(of_sigma).chain(singly).chain(together);
    Some(alarms.filter(|it| it.0 > 1.0).max_by(|a, b| a.0.total_cmp(&b.0))?.1)
}

/// The columns of a near-dependence that `complete` rows show and the fit has erased, if any.
///
/// That is where the least eigenvalue of their covariance, relative to the posterior mean, is under
/// half the 0.001 quantile of a Wishart's. Student-t rows are judged by their scale matrix.
pub fn erased_dependence(
    cx: &Context,
    fit: &Fit,
    complete: &Scatter,
    df: f64,
) -> Result<Vec<usize>> {
    let (dim, freedom) = (fit.dim, complete.freedom as f64);
    if complete.freedom < dim + 10 {
        return Ok(Vec::new());
    }
    let mean = fit.mean_of(&fit.cov);
    let (factor, mut white) = (cholesky(dim, &mean)?, complete.root.clone());
    solve_lower_triangular_in_place(factor.as_faer(), white.as_mut(), Par::Seq);
    let (values, directions) = singular_directions(cx, white.as_ref())?;

    // The logarithm of a Wishart's least eigenvalue is near a reflected Tracy–Widom variable.
    const TRACY_WIDOM_999: f64 = 3.272;
    let (long, short) = ((freedom - 0.5).sqrt(), (dim as f64 - 0.5).sqrt());
    let spread = libm::cbrt(1.0 / short - 1.0 / long) / (long - short);
    let quantile = (long - short).powi(2) * libm::exp(spread * (spread / 8.0 - TRACY_WIDOM_999));
    if values[dim - 1].powi(2) >= quantile / 2.0 * (1.0 - 2.0 / df) {
        return Ok(Vec::new());
    }
    let mut weights = directions.row(dim - 1).transpose().to_owned();
    solve_upper_triangular_in_place(factor.as_faer().transpose(), weights.as_mat_mut(), Par::Seq);
    let share = |k: usize| weights[k].abs() * mean[k * dim + k].sqrt();
    let largest = (0..dim).map(share).fold(0.0, f64::max);
    Ok((0..dim).filter(|&k| share(k) > 0.1 * largest).collect())
}
