//! The ways to give a marginal, and the rows of its table.

use super::axis::{Axis, REACH};
use super::refine::{Tail, tabulate};
use super::table::{CURVE_WIDTH, STEP_WIDTH};
use crate::batch::{Constraint, Context, View};
use crate::error::{Error, Result};

/// Where two draws are equal less often than this, their ties change no correlation.
const NEGLIGIBLE_TIES: f64 = 1e-6;

/// The distribution of one variable of a [`Copula`](super::Copula).
pub struct Marginal<'a>(Source<'a>);

enum Source<'a> {
    Quantiles(Box<Quantiles<'a>>),
    Atoms { values: &'a [f64], weights: &'a [f64] },
    Observations(&'a [f64]),
}

/// Replaces the probabilities of a tail by the values that have them.
pub type Quantiles<'a> = dyn Fn(Tail, &mut [f64]) -> Result<()> + 'a;

/// What a [`Table`](super::Table) is made from.
pub struct Tabulation {
    pub rows: Vec<f64>,
    pub width: usize,
    pub has_ties: bool,
}

impl<'a> Marginal<'a> {
    /// The distribution in which `icdf(p)` has probability p below it, and `isf(p)` has p above it.
    /// Both are asked only for p up to ½. They may have kinks and jumps.
    pub fn new(icdf: impl Fn(f64) -> f64 + 'a, isf: impl Fn(f64) -> f64 + 'a) -> Self {
        Self::from_slices(move |tail, p| {
            p.iter_mut().for_each(|p| *p = if tail == Tail::Lower { icdf(*p) } else { isf(*p) });
            Ok(())
        })
    }

    /// [`new`](Self::new), for a function that replaces many probabilities of one tail by their
    /// quantiles, and may fail.
    pub fn from_slices(quantiles: impl Fn(Tail, &mut [f64]) -> Result<()> + 'a) -> Self {
        Self(Source::Quantiles(Box::new(quantiles)))
    }

    /// Each of some `values`, with a probability in proportion to its weight.
    pub fn discrete(values: &'a [f64], weights: &'a [f64]) -> Self {
        Self(Source::Atoms { values, weights })
    }

    /// Each of some observations, equally often. If none is repeated, they count as continuous.
    pub fn observed(values: &'a [f64]) -> Self {
        Self(Source::Observations(values))
    }

    /// Its table along an `axis`. Errors call it by the number of its `variable`.
    pub(crate) fn tabulate(&self, cx: &Context, axis: Axis, variable: usize) -> Result<Tabulation> {
        let (rows, width) = match &self.0 {
            Source::Quantiles(quantiles) => (tabulate(axis, quantiles, variable)?, CURVE_WIDTH),
            Source::Atoms { values, weights } => (steps(cx, axis, values, weights)?, STEP_WIDTH),
            Source::Observations(values) => {
                (steps(cx, axis, values, &vec![1.0; values.len()])?, STEP_WIDTH)
            }
        };
        let has_ties = match self.0 {
            Source::Observations(values) if rows.len() == width * values.len() => false,
            _ => chance_of_a_tie(axis, &rows, width) > NEGLIGIBLE_TIES,
        };
        Ok(Tabulation { rows, width, has_ties })
    }
}

/// A row for each distinct value that is within the reach.
fn steps(cx: &Context, axis: Axis, values: &[f64], weights: &[f64]) -> Result<Vec<f64>> {
    let given = View::dense("weights", weights, &[weights.len()]);
    Constraint::Finite.require(cx, &View::dense("values", values, &[values.len()]))?;
    Constraint::NonNegative.require(cx, &given.events(&[values.len()])?)?;
    let total: f64 = weights.iter().sum();
    if !total.is_normal() {
        let (name, rule) = ("weights", "their sum must be positive and finite");
        return Err(Error::Invalid { name, index: vec![], measure: "sums to", value: total, rule });
    }
    let mut atoms: Vec<(f64, f64)> = values.iter().copied().zip(weights.iter().copied()).collect();
    atoms.sort_unstable_by(|a, b| a.0.total_cmp(&b.0));
    let merged = |equal: &[(f64, f64)]| (equal[0].0, equal.iter().map(|it| it.1).sum::<f64>());
    let atoms: Vec<_> = atoms.chunk_by(|a, b| a.0 == b.0).map(merged).collect();

    // Each tail is summed from its own end, so that it keeps its digits.
    let (mut below, mut above) = (vec![0.0; atoms.len() + 1], vec![0.0; atoms.len() + 1]);
    (0..atoms.len()).for_each(|i| below[i + 1] = below[i] + atoms[i].1);
    (0..atoms.len()).rev().for_each(|i| above[i] = above[i + 1] + atoms[i].1);
    let tails = below.iter().zip(&above).map(|(below, above)| below.min(*above) / total);
    let distances = axis.distances(tails.collect());
    let start = |i: usize| distances[i].min(REACH).copysign(below[i] - above[i]);
    let kept = (0..atoms.len()).filter(|&i| start(i) < start(i + 1));
    Ok(kept.flat_map(|i| [start(i), atoms[i].0]).collect())
}

/// Σ p² over the values at which a table is flat.
fn chance_of_a_tie(axis: Axis, rows: &[f64], width: usize) -> f64 {
    let starts: Vec<f64> = rows.iter().step_by(width).copied().collect();
    let pieces = rows.chunks_exact(width).zip(axis.masses(&starts));
    let flat: Vec<_> = pieces.filter(|(row, _)| row[1] == row[width - 1]).collect();
    let atoms = flat.chunk_by(|a, b| a.0[1] == b.0[1]);
    atoms.map(|pieces| pieces.iter().map(|it| it.1).sum::<f64>().powi(2)).sum()
}
