//! What each column shows by itself.

use super::Table;
use crate::batch::{Context, count, zeroed};
use crate::error::{Obstacle, Result};
use crate::linalg::Dense;

/// A column may vary by this much, or by its inverse. Sums of squares then have room in `f64`.
const WIDEST: f64 = 1e100;
/// The values that a column needs beyond its means, unless it is complete and the prior is proper.
const FEWEST_VALUES: usize = 3;

/// The columns of a table, each over the rows that have it.
#[derive(Clone, Debug)]
pub struct Survey {
    /// A row for each group.
    pub means: Dense,
    /// The root mean square distance from those.
    pub spreads: Vec<f64>,
    /// The largest absolute value.
    pub magnitudes: Vec<f64>,
    /// The rows that are not empty, less their unknown means.
    pub freedom: usize,
    /// The missing cells in those rows.
    pub gaps: usize,
    pub heavy_tail: Option<HeavyTail>,
}

/// A column whose tails are too heavy for normal rows, and its kurtosis.
pub type HeavyTail = (usize, f64);

/// The values of one column in one group.
#[derive(Clone, Copy, bytemuck::Zeroable)]
struct Tally {
    count: usize,
    sum: f64,
    low: f64,
    high: f64,
}

impl Survey {
    pub(super) fn of(cx: &Context, table: &Table, is_prior_proper: bool) -> Result<Self> {
        let (dim, groups) = (table.dim, table.groups().iter().max().map_or(1, |last| last + 1));
        let mut tallies = zeroed(count(&[groups, dim]))?;
        tallies.fill(Tally { count: 0, sum: 0.0, low: f64::INFINITY, high: f64::NEG_INFINITY });
        let (mut rows, mut infinite) = (0_usize, None);
        table.each_row(cx, |row, group, cells| {
            for (column, (tally, &value)) in
                tallies[group * dim..].iter_mut().zip(cells).enumerate()
            {
                if !(tally.low..=tally.high).contains(&value) {
                    if value.is_nan() {
                        continue;
                    } else if value.is_infinite() {
                        infinite.get_or_insert(Obstacle::NotFinite { row, column, value });
                    }
                    (tally.low, tally.high) = (tally.low.min(value), tally.high.max(value));
                }
                (tally.count, tally.sum) = (tally.count + 1, tally.sum + value);
            }
            rows += usize::from(cells.iter().any(|cell| !cell.is_nan()));
        })?;
        infinite.map_or(Ok(()), Err)?;
        let unknown_means = if table.loc().is_some() { 0 } else { groups };
        if rows <= unknown_means && groups == 1 {
            return Err(Obstacle::TooFewRows { rows }.into());
        }

        let (mut reaches, mut magnitudes, mut gaps) = (Vec::new(), Vec::new(), 0);
        for column in 0..dim {
            let own: Vec<Tally> = tallies[column..].iter().step_by(dim).copied().collect();
            let values = own.iter().map(|tally| tally.count).sum();
            let needed =
                unknown_means + if is_prior_proper && values == rows { 1 } else { FEWEST_VALUES };
            if let Some(group) = own.iter().position(|tally| tally.count == 0 && groups > 1) {
                return Err(Obstacle::EmptyGroup { column, group }.into());
            } else if values < needed {
                return Err(Obstacle::TooFewValues { column, values, needed }.into());
            }
            reaches.push(reach(column, &own, table.loc().map(|loc| loc[column]))?);
            magnitudes.push(own.iter().map(|it| it.high.max(-it.low)).fold(0.0, f64::max));
            gaps += rows - values;
        }
        let mean = |tally: &Tally| tally.sum / tally.count as f64;
        let mean = |group, k| table.loc().map_or(mean(&tallies[group * dim + k]), |loc| loc[k]);
        let means = Dense::from_fn([groups, dim], mean)?;
        let (spreads, heavy_tail) = moments(cx, table, &tallies, &means, &reaches)?;
        Ok(Self { means, spreads, magnitudes, freedom: rows - unknown_means, gaps, heavy_tail })
    }
}

/// How far a column gets from `loc`, or else from the middle of a group.
fn reach(column: usize, tallies: &[Tally], loc: Option<f64>) -> Result<f64, Obstacle> {
    let reach = |&Tally { low, high, .. }: &Tally| {
        let center = loc.unwrap_or(low.midpoint(high));
        (high - center).max(center - low)
    };
    let (reach, first) = (tallies.iter().map(reach).fold(0.0, f64::max), tallies[0]);
    if tallies.iter().all(|it| it.low == it.high) && (first.count > 1 || reach == 0.0) {
        let constant = Obstacle::Constant { column, value: first.low };
        return Err(if tallies.len() > 1 {
            Obstacle::ConstantInGroups { column }
        } else {
            constant
        });
    } else if !(1.0 / WIDEST..=WIDEST).contains(&reach) {
        return Err(Obstacle::Extreme { column, reach, limit: WIDEST });
    }
    Ok(reach)
}

/// The spread of each column, and the heaviest tail that is both harmful and beyond chance.
///
/// A kurtosis k widens the true interval of σ by √((k − 1)/2), so the normal's is a quarter too
/// narrow at k = 41/9. Among d normal columns, k passes 3 + (3 + ln d)·√(24/n) under 1 time in 100.
fn moments(
    cx: &Context,
    table: &Table,
    tallies: &[Tally],
    means: &Dense,
    reaches: &[f64],
) -> Result<(Vec<f64>, Option<HeavyTail>)> {
    // What takes a squared residual to one variance in any group. A lone value has no residual.
    let unit = |(at, tally): (usize, &Tally)| match tally.count - usize::from(table.loc().is_none())
    {
        0 => f64::NAN,
        freedom => tally.count as f64 / freedom as f64 / reaches[at % table.dim].powi(2),
    };
    let units: Vec<_> = tallies.iter().enumerate().map(unit).collect();
    let mut sums = vec![[0.0; 3]; table.dim];
    table.each_row(cx, |_, group, cells| {
        let terms = cells.iter().zip(&means[group]).zip(&units[group * table.dim..]);
        for ([count, second, fourth], ((cell, mean), unit)) in sums.iter_mut().zip(terms) {
            let square = (cell - mean).powi(2) * unit;
            if !square.is_nan() {
                (*count, *second, *fourth) =
                    (*count + 1.0, *second + square, *fourth + square * square);
            }
        }
    })?;
    let spreads = sums.iter().zip(reaches).map(|(sums, reach)| (sums[1] / sums[0]).sqrt() * reach);
    let heavy = sums.iter().enumerate().filter_map(|(column, [count, second, fourth])| {
        let by_chance = 3.0 + (3.0 + libm::log(table.dim as f64)) * (24.0 / count).sqrt();
        let kurtosis = count * fourth / (second * second);
        (kurtosis > by_chance.max(41.0 / 9.0)).then_some((column, kurtosis))
    });
    Ok((spreads.collect(), heavy.max_by(|a, b| a.1.total_cmp(&b.1))))
}
