//! The Σ at which the posterior density of ln σ and the correlation matrix R is greatest.
//!
//! With Σ = B Bᵀ, a scatter matrix C Cᵀ with m degrees of freedom, and a = 2(η − 1), its logarithm is
//!
//! ```text
//! Σₖ [ln h(σₖ) + (1 − a) ln σₖ] + (a − m) ln det B − ‖W‖²/2        W = B⁻¹ C
//! ```
//!
//! The search is L-BFGS over symmetric steps X, which take B to B·exp(X). The density is about as
//! curved along every X, whatever the units and the correlations are, and the path of Σ does not
//! depend on the order of the variables. With U the rows of B scaled to length 1, and sₖ the
//! derivative of term k by ln σₖ, the gradient by X is Uᵀ diag(s) U + (a − m) I + W Wᵀ.

use std::collections::VecDeque;

use faer::linalg::triangular_solve::solve_lower_triangular_in_place;
use faer::{Mat, MatRef, Par, Side};

use super::{LkjPrior, Scales};
use crate::batch::{Context, Cost};
use crate::distributions::matrices::multiply_factor;
use crate::error::{Error, Obstacle, Result};
use crate::posterior::data::Scatter;
use crate::posterior::priors::factor_of_sum;

const MOST_STEPS: usize = 10_000;
const MOST_HALVINGS: usize = 60;
/// The steps that L-BFGS learns the curvature from.
const REMEMBERED: usize = 8;
/// The distance from the mode at which the search stops, and the most that it accepts if rounding
/// stops it first. Both are in about the posterior's standard deviations.
const AIM: f64 = 1e-8;
const TOLERANCE: f64 = 1e-2;
const UNSOLVED: Error = Error::Fit(Obstacle::Unsolved { task: "the search for the mode" });

/// The mode, row by row, searching from the Cholesky factor `start`.
pub fn find(cx: &Context, prior: &LkjPrior, scatter: &Scatter, start: &[f64]) -> Result<Vec<f64>> {
    let (dim, freedom) = (prior.dim, scatter.freedom as f64);
    let search = Search { prior, freedom, curvature: 2.0 * (freedom + 2.0 * prior.concentration) };
    let mut mode = vec![0.0; dim * dim];
    cx.blocking(Cost::scalar(0), |cx| {
        let (root, mut white) =
            (MatRef::from_row_major_slice(start, dim, dim), scatter.root.clone());
        solve_lower_triangular_in_place(root, white.as_mut(), Par::Seq);
        let top = search.climb(cx, search.place(root.to_owned(), white, 0.0))?;
        // Data with no correlation at all can lead to a saddle, which a nudge falls off.
        let nudge = Mat::full(dim, dim, TOLERANCE / search.curvature.sqrt());
        let top = search.climb(cx, search.moved(&top, &nudge)?)?;

        let sigma: Vec<_> = top.root.row_iter().map(|row| row.norm_l2()).collect();
        let unit = Mat::from_fn(dim, dim, |i, j| top.root[(i, j)] / sigma[i]);
        multiply_factor(cx, dim, &factor_of_sum(cx, &[unit.as_ref()])?.data, &sigma, &mut mode)
    })?;
    Ok(mode)
}

struct Search<'a> {
    prior: &'a LkjPrior,
    freedom: f64,
    /// About that of the log-density, along a step of length 1.
    curvature: f64,
}

/// One Σ, and the density there.
struct Place {
    /// B and W.
    root: Mat<f64>,
    white: Mat<f64>,
    /// ln det B, less that at the start.
    ln_det: f64,
    log_density: f64,
    gradient: Mat<f64>,
    /// About the error in the log-density and in its gradient.
    rounding: f64,
}

impl Search<'_> {
    fn place(&self, root: Mat<f64>, white: Mat<f64>, ln_det: f64) -> Place {
        let (dim, a) = (self.prior.dim, 2.0 * (self.prior.concentration - 1.0));
        let mut scales = Scales::new(dim);
        (0..dim).for_each(|k| scales.set(k, libm::log(root.row(k).norm_l2())));
        scales.score(self.prior);
        let Scales { sigma, ln_sigma, log_prior, slope } = scales;

        let unit = Mat::from_fn(dim, dim, |i, j| root[(i, j)] / sigma[i]);
        let weighted = Mat::from_fn(dim, dim, |i, j| unit[(i, j)] * (slope[i] - a));
        let mut gradient = unit.transpose() * weighted + &white * white.transpose();
        (0..dim).for_each(|k| gradient[(k, k)] += a - self.freedom);

        let terms = (log_prior.into_iter().chain(ln_sigma.iter().map(|ln_sigma| -a * ln_sigma)))
            .chain([(a - self.freedom) * ln_det, -white.squared_norm_l2() / 2.0]);
        let magnitude = terms.clone().map(f64::abs).sum::<f64>() + self.curvature * dim as f64;
        let (log_density, rounding) = (terms.sum(), 16.0 * f64::EPSILON * magnitude);
        Place { root, white, ln_det, log_density, gradient, rounding }
    }

    fn moved(&self, from: &Place, step: &Mat<f64>) -> Result<Place> {
        let eigen = step.self_adjoint_eigen(Side::Lower).map_err(|_| UNSOLVED)?;
        let (dim, vectors, values) = (step.nrows(), eigen.U(), eigen.S().column_vector());
        let [growth, shrinkage] = [1.0, -1.0].map(|sign| {
            let factors: Vec<_> = values.iter().map(|value| libm::exp(sign * value)).collect();
            Mat::from_fn(dim, dim, |i, j| vectors[(i, j)] * factors[j]) * vectors.transpose()
        });
        Ok(self.place(&from.root * growth, shrinkage * &from.white, from.ln_det + values.sum()))
    }

    fn climb(&self, cx: &Context, mut here: Place) -> Result<Place> {
        // About the gradient at one standard deviation from the mode.
        let typical = self.curvature.sqrt();
        let mut history = History::new();
        for _ in 0..MOST_STEPS {
            if here.gradient.norm_max() <= AIM * typical + here.rounding {
                break;
            }
            let step = quasi_newton_step(&history, &here.gradient, self.curvature);
            let Some((step, next)) = self.shorten(cx, &here, step)? else { break };
            let fall = &here.gradient - &next.gradient;
            if inner(&step, &fall) > 0.0 {
                history.truncate(REMEMBERED - 1);
                history.push_front((step, fall));
            } else {
                history.clear();
            }
            here = next;
        }
        if here.gradient.norm_max() <= TOLERANCE * typical { Ok(here) } else { Err(UNSOLVED) }
    }

    /// Halves a step until it climbs. Where rounding hides that, the slope at its end decides.
    fn shorten(
        &self,
        cx: &Context,
        here: &Place,
        step: Mat<f64>,
    ) -> Result<Option<(Mat<f64>, Place)>> {
        let mut step = &step / step.norm_l2().max(1.0);
        for _ in 0..MOST_HALVINGS {
            cx.check()?;
            let next = self.moved(here, &step)?;
            let (gain, slope) = (next.log_density - here.log_density, inner(&step, &here.gradient));
            let is_short = inner(&step, &next.gradient) > -0.8 * slope;
            if gain > 0.1 * slope + here.rounding || gain > -here.rounding && is_short {
                return Ok(Some((step, next)));
            }
            step /= 2.0;
        }
        Ok(None)
    }
}

/// The latest steps, newest first, each with the fall of the gradient along it.
type History = VecDeque<(Mat<f64>, Mat<f64>)>;

/// The gradient times the inverse curvature that a `history` implies, by the two-loop recursion.
fn quasi_newton_step(history: &History, gradient: &Mat<f64>, curvature: f64) -> Mat<f64> {
    let (mut result, mut shares) = (gradient.clone(), Vec::new());
    for (step, fall) in history {
        let share = inner(step, &result) / inner(step, fall);
        result -= fall * share;
        shares.push(share);
    }
    result /=
        history.front().map_or(curvature, |(step, fall)| inner(fall, fall) / inner(step, fall));
    for ((step, fall), share) in history.iter().zip(shares).rev() {
        result += step * (share - inner(fall, &result) / inner(step, fall));
    }
    result
}

/// Σ Aᵢⱼ Bᵢⱼ.
fn inner(a: &Mat<f64>, b: &Mat<f64>) -> f64 {
    a.col_iter().zip(b.col_iter()).map(|(a, b)| a.transpose() * b).sum()
}
