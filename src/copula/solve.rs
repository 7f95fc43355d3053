//! From target correlations to latent ones: each pair by itself, and then a repair of the whole.

use std::sync::Arc;

use super::Measure;
use super::axis::Axis;
use super::link::{KENDALL, Link, Polyline, SPEARMAN};
use super::series::{Expansion, Series};
use super::table::Table;
use crate::batch::{Context, Cost, Parameter, Rows, count, unravel, zeroed};
use crate::error::{Misfit, Result};
use crate::linalg::below_diagonal;
use crate::repair::Request;

/// A target may lie this far beyond its reach, and one that is missed by no more is met.
const SLACK: f64 = 1e-5;
/// With more of its variance in tails below 1e-12, a marginal has too much beyond its table.
const MOST_REMOTE_VARIANCE: f64 = 5e-3;

/// The link of each pair of variables.
pub enum Links {
    Shared(Box<dyn Link + Sync>),
    /// Each variable's expansion, and whether a pair needs a series if that variable is in it.
    Expanded(Vec<(Arc<Expansion>, bool)>),
}

impl Links {
    /// For a `measure` that is not the latent correlation itself.
    pub fn new(cx: &Context, tables: &[Arc<Table>], measure: Measure, axis: Axis) -> Result<Self> {
        if let Some(variable) = tables.iter().position(|table| table.is_constant()) {
            return Err(Misfit::Constant { variable }.into());
        }
        let tied = tables.iter().position(|table| table.has_ties);
        Ok(match (measure, axis, tied) {
            (Measure::Pearson, Axis::Student { .. }, _) => Err(Misfit::PearsonWithDf)?,
            (_, Axis::Student { .. }, Some(variable)) => Err(Misfit::TiesWithDf { variable })?,
            (Measure::Kendall, _, Some(variable)) => Err(Misfit::KendallWithTies { variable })?,
            (Measure::Kendall, _, None) => Self::Shared(Box::new(KENDALL)),
            (Measure::Spearman, Axis::Normal, None) => Self::Shared(Box::new(SPEARMAN)),
            (_, Axis::Student { df, .. }, _) => {
                Self::Shared(Box::new(Polyline::student_spearman(df)))
            }
            _ => Self::expand(cx, tables, measure == Measure::Spearman)?,
        })
    }

    fn expand(cx: &Context, tables: &[Arc<Table>], ranked: bool) -> Result<Self> {
        let mut variables: Vec<(Arc<Expansion>, bool)> = Vec::new();
        for (variable, table) in tables.iter().enumerate() {
            let mut expansion = None;
            cx.blocking(Cost::microseconds(0), |_| {
                let same = tables[..variable].iter().position(|it| Arc::ptr_eq(it, table));
                let new = || Arc::new(Expansion::new(table, ranked));
                expansion = Some(same.map_or_else(new, |earlier| variables[earlier].0.clone()));
                Ok(())
            })?;
            let expansion = expansion.filter(|it| it.remote_variance <= MOST_REMOTE_VARIANCE);
            let expansion = expansion.ok_or(Misfit::NoVariance { variable })?;
            variables.push((expansion, table.has_ties || !ranked));
        }
        Ok(Self::Expanded(variables))
    }

    /// The latent matrices of some `targets`, and the correlations that those achieve, of which
    /// none may miss by more than `tolerance`.
    pub fn solve(
        &self,
        cx: &Context,
        targets: &Parameter<f64>,
        tolerance: f64,
    ) -> Result<[Vec<f64>; 2]> {
        let (name, batch, wanted) = (targets.name(), &targets.batch().distinct, targets.data());
        let dim = targets.shape()[batch.len()];
        let mut latent = self.map(cx, dim, wanted, |link, at, target| {
            if link.reaches(target, SLACK) {
                return Ok(link.latent(target));
            }
            let (index, pair) = (unravel(at / (dim * dim), batch), [at / dim % dim, at % dim]);
            let reach = [-1.0, 1.0].map(|end| link.correlation(end));
            Err(Misfit::OutOfReach { name, index, pair, target, reach }.into())
        })?;
        // The floor of this request is 0.
        Request::default().repair_stack(cx, batch, dim, &mut latent)?;
        let achieved =
            self.map(cx, dim, &latent, |link, _, rho| Ok(link.correlation(rho.clamp(-1.0, 1.0))))?;

        let miss = |at: usize| (achieved[at] - wanted[at]).abs();
        let worst =
            (0..count(batch) * dim * dim).rev().max_by(|&a, &b| miss(a).total_cmp(&miss(b)));
        if let Some(at) = worst.filter(|&at| miss(at) > tolerance.max(2.0 * SLACK)) {
            let (index, pair) = (unravel(at / (dim * dim), batch), [at / dim % dim, at % dim]);
            let (target, achieved) = (wanted[at], achieved[at]);
            return Err(Misfit::Missed { name, index, pair, target, achieved, tolerance }.into());
        }
        Ok([latent, achieved])
    }

    /// The correlation matrices that have `entry(link, place, x)` for each x above the diagonals of
    /// some `matrices`. A pair goes through all of them at once, so that its link is made once.
    fn map(
        &self,
        cx: &Context,
        dim: usize,
        matrices: &[f64],
        entry: impl Fn(&dyn Link, usize, f64) -> Result<f64> + Sync,
    ) -> Result<Vec<f64>> {
        let (size, count) = (dim * dim, matrices.len() / (dim * dim));
        let pairs = || (0..dim).flat_map(|j| (0..j).map(move |i| (i, j)));
        let mut by_pair = zeroed(below_diagonal(dim) * count)?;
        let cost = Cost::scalar(1000 + 100 * count);
        cx.for_each(Rows::new(&mut by_pair, count), cost, |first, run, cx| {
            for ((i, j), out) in pairs().skip(first).zip(run.data.chunks_exact_mut(count)) {
                let link: &dyn Link = match self {
                    Self::Shared(link) => &**link,
                    Self::Expanded(of) if of[i].1 || of[j].1 => &Series::new(&of[i].0, &of[j].0),
                    Self::Expanded(_) => &SPEARMAN,
                };
                for (n, out) in cx.rows(count).zip(out) {
                    let at = n * size + i * dim + j;
                    *out = entry(link, at, matrices[at])?;
                }
                cx.check()?;
            }
            Ok(())
        })?;
        let mut result = zeroed(matrices.len())?;
        cx.for_each(Rows::new(&mut result, size), Cost::scalar(2 * size), |first, run, _| {
            for (n, matrix) in (first..).zip(run.data.chunks_exact_mut(size)) {
                matrix.iter_mut().step_by(dim + 1).for_each(|diagonal| *diagonal = 1.0);
                for ((i, j), &x) in pairs().zip(by_pair.iter().skip(n).step_by(count)) {
                    (matrix[i * dim + j], matrix[j * dim + i]) = (x, x);
                }
            }
            Ok(())
        })?;
        Ok(result)
    }
}
