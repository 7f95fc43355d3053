//! Draws under bounds, or for a pattern that is not chordal: each ends a Markov chain of its own.
//!
//! Every chain starts at the completion of largest determinant, and takes the same number of sweeps
//! of the sampler in `gibbs`, whose moves are in `row`. `pilot` finds that number, and `ends` hands out
//! the draws. Chains run in `f64` in either precision.

mod ends;
mod gibbs;
mod pilot;
mod row;

use std::iter::zip;

pub use self::ends::ChainEnds;
use super::Known;
use super::flaw::blame;
use crate::batch::{Context, Cost, View, count};
use crate::completion::complete;
use crate::error::{Conflict, Error, Flaw, Result};
use crate::family::FixedEntries;
use crate::linalg::{Dense, Factorizer, Matrices};
use crate::math::Float;
use crate::support::Bounds;

/// The most sweeps of a draw. Either precision holds every count up to it.
pub const MAX_SWEEPS: u64 = 1 << 24;
const MAX_DIM: u64 = 100;
/// Where the others explain all but less than this of a variable, rounding would steer the chains.
const LEAST_UNEXPLAINED: f64 = 1e-9;
/// A variable counts as tied to the others if they leave less than this share unexplained.
const TIED: f64 = 0.75;
const NEGLIGIBLE: f64 = 0.01;

/// What the chains draw from, and where they start.
pub struct Target {
    concentration: f64,
    start: Dense,
    /// The entries of each row that are not known.
    free: Vec<Vec<FreeEntry>>,
    /// The [`joint_directions`] of the start.
    directions: Vec<Vec<f64>>,
    /// The variables that a refusal names.
    tightest: Vec<usize>,
}

struct FreeEntry {
    column: usize,
    lower: f64,
    upper: f64,
}

impl Target {
    /// With the entries that draws are held to. It finds a `start` if none is given.
    pub fn new<T: Float>(
        cx: &Context,
        known: &Known,
        bounds: Option<Bounds>,
        concentration: &View<T>,
        start: Option<&View<T>>,
    ) -> Result<(Self, FixedEntries<T>)> {
        let (dim, concentration) = (known.dim, one_concentration(concentration)?);
        let name = "with bounds, or a pattern that is not chordal, dim";
        Error::check_limit(name, dim as i128, 2, MAX_DIM)?;
        let bounds = bounds.map_or_else(|| known.as_bounds(cx), Ok)?;
        let center = match start {
            Some(start) if start.shape() == [dim, dim] && start.data.len() == dim * dim => {
                start.data.to_vec()
            }
            Some(start) => return Err(start.wrong_shape(format!("it must be ({dim}, {dim})"))),
            None => completion(cx, &bounds)?.data.into_iter().map(T::of).collect(),
        };
        let fixed = held_within(&bounds, center);
        let free_in_row = |i: usize| {
            let (lower, upper) = (&bounds.lower[i], &bounds.upper[i]);
            let entry = |column| FreeEntry { column, lower: lower[column], upper: upper[column] };
            (0..dim).filter(|&j| !known.has(i, j)).map(entry).collect()
        };
        let start = Dense::from_fn([dim; 2], |i, j| fixed.center[i * dim + j].wide())?;
        let shares = unexplained_shares(cx, &start)?;
        let least = shares.iter().copied().fold(1.0, f64::min);
        let tightest = (0..dim).filter(|&k| shares[k] <= least.sqrt()).collect();
        if least < LEAST_UNEXPLAINED {
            return Err(Flaw::TooTight { variables: tightest }.into());
        }
        let (free, directions) =
            ((0..dim).map(free_in_row).collect(), joint_directions(&start, &shares));
        Ok((Self { concentration, start, free, directions, tightest }, fixed))
    }

    /// How many sweeps a draw needs, by a pilot run.
    pub fn sweeps_to_mix(&self, cx: &Context) -> Result<usize> {
        let too_tight = || Flaw::TooTight { variables: self.tightest.clone() }.into();
        pilot::sweeps_to_mix(cx, self)?.ok_or_else(too_tight)
    }

    pub fn sweep_cost(&self) -> Cost {
        Cost::stream::<f64>(self.operations())
    }

    fn dim(&self) -> usize {
        self.start.rows
    }

    /// About how many operations on packs one sweep of a team takes. A move's square root and
    /// variates count as many.
    fn operations(&self) -> usize {
        let (dim, rows) = (self.dim(), self.free.iter().filter(|row| !row.is_empty()));
        let for_each_move = dim + if self.concentration > 1.0 { 100 } else { 60 };
        let for_each_move = for_each_move + if self.directions.is_empty() { 0 } else { dim / 2 };
        let in_rows: usize = rows.map(|row| dim * dim + row.len() * for_each_move).sum();
        600 + dim * dim * (dim + 20) + in_rows
    }
}

/// The share of each variable's variance that the others leave unexplained.
fn unexplained_shares(cx: &Context, matrix: &Dense) -> Result<Vec<f64>> {
    let (dim, mut ln_det) = (matrix.rows, [0.0]);
    let mut inverse = Dense::zeros([dim; 2])?;
    let one = Matrices { data: &matrix.data, starts: &[0], symmetric: true };
    Factorizer::new(dim).invert(cx, one, &mut ln_det, &mut inverse.data)?;
    if ln_det[0] == f64::NEG_INFINITY {
        return Err(blame(cx, (0..dim).collect(), &|i, j| matrix[i][j])?);
    }
    Ok((0..dim).map(|k| 1.0 / inverse[k][k]).collect())
}

/// Directions in which a row can take long steps, where its single entries can take only short ones.
///
/// A variable's correlations with two that are tied to each other can only change together. So each
/// tied variable gives its own correlations with the tied ones as a direction.
fn joint_directions(start: &Dense, unexplained: &[f64]) -> Vec<Vec<f64>> {
    let kept = |(&entry, &share): (&f64, &f64)| {
        if share < TIED && entry.abs() > NEGLIGIBLE { entry } else { 0.0 }
    };
    let tied = (0..start.rows).filter(|&j| unexplained[j] < TIED);
    tied.map(|j| zip(&start[j], unexplained).map(kept).collect()).collect()
}

fn one_concentration<T: Float>(given: &View<T>) -> Result<f64> {
    if count(given.shape()) != 1 {
        let expected = "with bounds, or a pattern that is not chordal, it must be one number";
        return Err(given.wrong_shape(expected.into()));
    }
    let (name, value) = (given.name, given.data[0].wide());
    let rule = "with bounds, or a pattern that is not chordal, it must be at least 1";
    let refusal = Error::Invalid { name, index: Vec::new(), measure: "is", value, rule };
    if value >= 1.0 { Ok(value) } else { Err(refusal) }
}

/// The matrix of largest determinant within the `bounds`, or a refusal in this distribution's words.
fn completion(cx: &Context, bounds: &Bounds) -> Result<Dense> {
    complete(cx, bounds).map_err(|error| match error {
        Error::Conflict(Conflict { variables, eigenvalue, has_bounds, .. }) => match eigenvalue {
            None => Flaw::TooTight { variables }.into(),
            Some(_) if has_bounds => Flaw::NoRoom { variables }.into(),
            Some(_) => Flaw::NotDefinite { variables }.into(),
        },
        error => error,
    })
}

/// What full draws keep to, with the `center` moved by what rounding took it outside.
fn held_within<T: Float>(bounds: &Bounds, mut center: Vec<T>) -> FixedEntries<T> {
    let dim = bounds.dim();
    // An `f32` bound may have been rounded outward from the caller's, so draws stay a step inside.
    let step = if T::EPSILON > f64::EPSILON { T::EPSILON } else { 0.0 };
    let mut ranges = Vec::new();
    for (at, (&lower, &upper)) in zip(&bounds.lower.data, &bounds.upper.data).enumerate() {
        let inner = [lower + step * lower.abs(), upper - step * upper.abs()];
        let [lower, upper] = if inner[0] <= inner[1] { inner } else { [lower, upper] };
        center[at] = center[at].within(lower, upper);
        if !bounds.is_free(at / dim, at % dim) && !bounds.is_fixed(at / dim, at % dim) {
            ranges.push((at, lower, upper));
        }
    }
    let known_in_row = |i| (0..dim).filter(move |&j| j != i && bounds.is_fixed(i, j));
    let columns = (0..dim).map(|i| known_in_row(i).map(|j| j as u32).collect()).collect();
    FixedEntries { center, columns, ranges }
}
