//! What stands in the way of fitting a covariance to data.

use super::{listed, shortest};

/// Why a posterior does not exist, or cannot be worked out. Rows and columns count from 0.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
#[expect(missing_docs, reason = "each variant explains its fields")]
pub enum Obstacle {
    /// So few `rows` leave no degree of freedom.
    TooFewRows { rows: usize },
    /// The `value` in a cell is infinite.
    NotFinite { row: usize, column: usize, value: f64 },
    /// A column has so few `values`, where so many are `needed`.
    TooFewValues { column: usize, values: usize, needed: usize },
    /// A column has no value in one `group`.
    EmptyGroup { column: usize, group: usize },
    /// A column has one value in each group.
    ConstantInGroups { column: usize },
    /// A column has one `value` throughout.
    Constant { column: usize, value: f64 },
    /// A column varies by no more than the rounding of its numbers.
    NearlyConstant { column: usize },
    /// A column's `reach` from its center is beyond `limit`, or under its inverse.
    Extreme { column: usize, reach: f64, limit: f64 },
    /// Some `columns` are linearly dependent, and `surplus` of them must go.
    Dependent { columns: Vec<usize>, surplus: usize },
    /// Rows repeat so much that their `rank` is far below their degrees of `freedom`.
    Repeated { freedom: usize, rank: usize },
    /// So many of the `rows` are `equal` that Student-t rows with this `df` collapse onto them.
    EqualRows { equal: usize, rows: usize, df: f64 },
    /// So many of a column's `values` are `tied` that its σ collapses, with this `df`.
    TiedColumn { column: usize, tied: usize, values: usize, df: f64 },
    /// The vague prior has so few complete `rows`, where so many are `needed`.
    TooVague { rows: usize, needed: usize },
    /// The vague prior outweighs so few Student-t `rows` with this `df`.
    TooVagueForTails { rows: usize, df: f64 },
    /// The pointwise log-likelihood needs rows that were not kept.
    RowsNotKept,
    /// The scatter matrix of so few `rows` is singular, and a mode takes `needed` of them.
    NoMode { rows: usize, needed: usize },
    /// A `task` failed, as it can when prior and data disagree by many powers of ten.
    Unsolved { task: &'static str },
}

impl Obstacle {
    /// The message, with a `name` in place of the number of each column.
    pub fn describe(&self, name: &dyn Fn(usize) -> String) -> String {
        let of_data = |column: &usize| format!("column {} of data", name(*column));
        match self {
            Self::TooFewRows { rows } => {
                format!("data needs two rows, or one row and loc, but has {rows}")
            }
            Self::NotFinite { row, column, value } => {
                let (column, value) = (of_data(column), shortest(*value));
                format!("{column} has {value} in row {row}: make it NaN if the value is missing")
            }
            Self::TooFewValues { column, values, needed } => format!(
                "{} has {values} values, but needs {needed}: drop it, or add rows",
                of_data(column)
            ),
            Self::EmptyGroup { column, group } => format!(
                "{} has no value in group {group}, so its mean there is unknown: drop that column \
                 or that group",
                of_data(column)
            ),
            Self::ConstantInGroups { column } => {
                format!("{} is constant within every group: drop it", of_data(column))
            }
            Self::Constant { column, value } => {
                format!("{} is constant, at {}: drop it", of_data(column), shortest(*value))
            }
            Self::NearlyConstant { column } => {
                format!("{} is constant but for the rounding of its type: drop it", of_data(column))
            }
            Self::Extreme { column, reach, limit } => format!(
                "{} varies by {reach:.2e}, but must vary by {:e} to {limit:e}: change its unit",
                of_data(column),
                limit.recip()
            ),
            Self::Dependent { columns, surplus } => format!(
                "columns {} of data are linearly dependent, so Σ would be singular: drop \
                 {surplus} of them",
                listed(columns.iter().map(|&column| name(column)))
            ),
            Self::Repeated { freedom, rank } => format!(
                "data has {freedom} degrees of freedom but rank {rank}, which leaves no \
                 posterior: drop repeated rows and linearly dependent columns"
            ),
            Self::EqualRows { equal, rows, df } => format!(
                "{equal} of the {rows} rows of data are equal, which leaves no posterior at df = \
                 {df}: drop them if they are not observations, as on holidays, or fix a larger df"
            ),
            Self::TiedColumn { column, tied, values, df } => format!(
                "{} is tied in {tied} of its {values} values, which leaves no posterior at df = \
                 {df}: drop it, or leave df out",
                of_data(column)
            ),
            Self::TooVague { rows, needed } => format!(
                "the vague prior needs {needed} complete rows that vary in every direction, but \
                 data has {rows}: use prior=None"
            ),
            Self::TooVagueForTails { rows, df } => format!(
                "the vague prior leaves no posterior for so many columns with {rows} rows at df = \
                 {df}: use prior=None"
            ),
            Self::RowsNotKept => "log_likelihood needs the rows, but complete normal ones are not \
                 kept in a pickle, nor beyond 4,194,304 cells: fit again from data within that size"
                .into(),
            Self::NoMode { rows, needed } => format!(
                "data has {rows} rows, but mode needs {needed}: with fewer the scatter matrix is \
                 singular, and the density may have no maximum. Use sample"
            ),
            Self::Unsolved { task } => {
                format!("{task} failed: check that the prior suits the data's units")
            }
        }
    }
}

impl From<Obstacle> for super::Error {
    fn from(obstacle: Obstacle) -> Self {
        Self::Fit(obstacle)
    }
}
