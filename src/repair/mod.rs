//! The valid correlation or covariance matrix that is nearest to one with gaps and contradictions. It
//! needs the feature `repair`.
//!
//! ```
//! use elliptope::repair::{Options, nearest_correlation};
//!
//! let views = [1.0, 0.9, 0.9, 0.9, 1.0, 0.0, 0.9, 0.0, 1.0];
//! let nearest = nearest_correlation(3, &views, &Options::default())?;
//! assert!((nearest[1] - 0.743).abs() < 1e-3);
//!
//! // Keep the entries that are 0, and leave more room.
//! let fixed = views.map(|entry| entry == 0.0);
//! let options = Options { fixed: &fixed, min_eigenvalue: 0.01, ..Options::default() };
//! let kept = nearest_correlation(3, &views, &options)?;
//! assert!(kept[5] == 0.0 && (kept[1] - 0.99 / 2f64.sqrt()).abs() < 1e-9);
//! # Ok::<(), elliptope::Error>(())
//! ```

mod anderson;
mod blanks;
mod blocks;
mod covariance;
mod decimals;
mod hessian;
mod nearest;
mod newton;
mod problem;
mod spectrum;
mod splitting;
mod twins;

use self::covariance::Deviations;
use self::decimals::Decimals;
use self::problem::Problem;
use self::twins::Twins;
use crate::batch::{Context, Cost, Rows, View, broadcast, current_pool, join, unravel};
use crate::error::{Error, Result};
use crate::linalg::{Dense, MAX_DIM, Matrix};
use crate::support::{Bounds, HeldMatrix, read_entrywise};

/// What a repair must heed. By default every slice is empty, which asks for nothing.
///
/// `weights`, `lower` and `upper` are each one number or one matrix, with an entry in either
/// triangle. NaN means a weight of 1, or no bound. Their diagonals are ignored.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Options<'a> {
    /// True where an entry must be kept, in either triangle: one mask, or one for each matrix.
    pub fixed: &'a [bool],
    /// What the squared change of each correlation counts. They may differ by a factor of 10⁶.
    pub weights: &'a [f64],
    /// The least that each correlation may be.
    pub lower: &'a [f64],
    /// The most that each correlation may be.
    pub upper: &'a [f64],
    /// No eigenvalue of the correlations is below this, which is from 0 to 1, and 1e-8 by default.
    pub min_eigenvalue: f64,
    /// The decimals that a correlation matrix is rounded to, up to 15. It is valid as rounded.
    pub decimals: Option<u32>,
}

impl Default for Options<'_> {
    fn default() -> Self {
        Self {
            fixed: &[],
            weights: &[],
            lower: &[],
            upper: &[],
            min_eigenvalue: 1e-8,
            decimals: None,
        }
    }
}

/// The valid correlation matrix that is nearest to each of some symmetric matrices of `dim` rows.
///
/// It minimises Σ wᵢⱼ (rᵢⱼ − aᵢⱼ)² over the entries that are not NaN in both triangles. Those blanks
/// then maximise the product of the nonzero eigenvalues of R − `min_eigenvalue` · I.
///
/// A result is exactly symmetric, and keeps its diagonal, fixed entries and bounds exactly. Known
/// entries that need no repair keep every bit. It is positive definite, unless `min_eigenvalue` is 0
/// and an entry is fixed at ±1. The threads of the current rayon pool share the work, and do not
/// change the result.
///
/// # Errors
///
/// [`Error::Conflict`] if the fixed entries and bounds cannot all hold, and [`Error::NotConverged`] in
/// place of an unfinished answer.
pub fn nearest_correlation(dim: usize, matrices: &[f64], options: &Options) -> Result<Vec<f64>> {
    nearest(dim, matrices, options, false)
}

/// [`nearest_correlation`] for the correlations of covariance matrices, whose variances stay. A
/// variance may be 0, and its row then is.
///
/// # Errors
///
/// Those of [`nearest_correlation`], and [`Error::Unsupported`] with `decimals`.
pub fn nearest_covariance(dim: usize, matrices: &[f64], options: &Options) -> Result<Vec<f64>> {
    match options.decimals {
        Some(_) => Err(Error::Unsupported("only a correlation matrix takes decimals")),
        None => nearest(dim, matrices, options, true),
    }
}

fn nearest(
    dim: usize,
    matrices: &[f64],
    options: &Options,
    is_covariance: bool,
) -> Result<Vec<f64>> {
    Error::check_limit("dim", dim as i128, 1, MAX_DIM)?;
    let (square, &Options { fixed, min_eigenvalue, decimals, .. }) = ([dim, dim], options);
    let batch = [View::batch("matrix", matrices, &square)?.shape()[0]];
    let entrywise = |name, numbers| match <[f64]>::len(numbers) {
        0 => None,
        1 => Some(View::dense(name, numbers, &[])),
        length if length == dim * dim => Some(View::dense(name, numbers, &square)),
        length => Some(View::dense(name, numbers, &[length])),
    };
    let request = Request {
        fixed: (!fixed.is_empty()).then(|| View::batch("fixed", fixed, &square)).transpose()?,
        weights: entrywise("weights", options.weights),
        lower: entrywise("lower", options.lower),
        upper: entrywise("upper", options.upper),
        min_eigenvalue,
        decimals,
        is_covariance,
    };
    let mut stack = matrices.to_vec();
    Context::enter(current_pool, |cx| request.repair_stack(cx, &batch, dim, &mut stack))?;
    Ok(stack)
}

/// [`Options`] as arrays with shapes, and what kind of matrix they are for.
#[derive(Default)]
pub(crate) struct Request<'a> {
    pub fixed: Option<View<'a, bool>>,
    pub weights: Option<View<'a, f64>>,
    pub lower: Option<View<'a, f64>>,
    pub upper: Option<View<'a, f64>>,
    pub min_eigenvalue: f64,
    pub decimals: Option<u32>,
    pub is_covariance: bool,
}

impl Request<'_> {
    /// Repairs a batch of matrices in place.
    pub fn repair_stack(
        &self,
        cx: &Context,
        batch: &[usize],
        dim: usize,
        stack: &mut [f64],
    ) -> Result<()> {
        self.check(batch)?;
        let held = HeldMatrix { correlation: !self.is_covariance, unknown: true };
        held.clean(cx, "matrix", &join(batch, &[dim, dim]), stack)?;
        let bounds = Bounds::read(cx, dim, self.lower.as_ref(), self.upper.as_ref())?;
        // A weight of 0 may stand at a blank, as a count of observations does.
        let is_legal = |weight| (0.0..f64::INFINITY).contains(&weight);
        let rule = "a weight must be positive and finite";
        let weights = read_entrywise(cx, dim, self.weights.as_ref(), 1.0, is_legal, rule)?;

        let cost = Cost::scalar(dim * dim * (500 + dim));
        cx.for_each(Rows::new(stack, dim * dim), cost, |first, run, cx| {
            for (n, matrix) in (first..).zip(run.data.chunks_exact_mut(dim * dim)) {
                let mask = self.fixed.as_ref().map(|fixed| {
                    &fixed.data[fixed.layout.outer(2).index(batch, n).step()..][..dim * dim]
                });
                let target = Dense::copy_of(Matrix::square(matrix, dim))?;
                let problem = Problem { target, weights: &weights, bounds: bounds.clone() };
                self.repair(cx, problem, mask, matrix)
                    .map_err(|error| error.in_matrix(unravel(n, batch)))?;
            }
            Ok(())
        })
    }

    fn check(&self, batch: &[usize]) -> Result<()> {
        if !(0.0..=1.0).contains(&self.min_eigenvalue) {
            let (name, rule) = ("min_eigenvalue", "it must be from 0 to 1");
            let (index, value) = (Vec::new(), self.min_eigenvalue);
            return Err(Error::Invalid { name, index, measure: "is", value, rule });
        }
        if let Some(fixed) = &self.fixed
            && broadcast(batch, "fixed", &fixed.layout.outer(2).shape)?[..] != *batch
        {
            return Err(fixed.wrong_shape("there must be one mask, or one for each matrix".into()));
        }
        Error::check_limit("decimals", self.decimals.unwrap_or(0).into(), 0, f64::DIGITS.into())
    }

    /// Overwrites one `matrix`, which the problem has as its target.
    fn repair(
        &self,
        cx: &Context,
        mut problem: Problem,
        mask: Option<&[bool]>,
        matrix: &mut [f64],
    ) -> Result<()> {
        let deviations =
            self.is_covariance.then(|| Deviations::divide_out(&mut problem)).transpose()?;
        let (decimals, floor) = (self.decimals.map(Decimals), self.min_eigenvalue);
        mask.map_or(Ok(()), |mask| problem.fix(mask))?;
        problem.check()?;
        decimals.map_or(Ok(()), |decimals| decimals.narrow(&mut problem.bounds))?;
        let solve = |problem: &Problem| match decimals {
            Some(decimals) => decimals.repair(cx, problem, floor),
            None => nearest::repair(cx, problem, floor),
        };
        let answer = match (floor == 0.0).then(|| Twins::find(&problem.bounds)).flatten() {
            Some(twins) => twins.repair(&problem, solve)?,
            None => solve(&problem)?,
        };
        match deviations {
            Some(deviations) => deviations.multiply_in(&answer, matrix),
            None => matrix.copy_from_slice(&answer.data),
        }
        Ok(())
    }
}
