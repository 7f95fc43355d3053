//! What stands in the way of fitting a covariance to data.

use super::{listed, shortest};

/// Why a posterior does not exist, or cannot be worked out. Rows and columns count from 0.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
#[expect(missing_docs, reason = "each variant explains its fields")]
pub enum Obstacle {
    /// So few `rows` leave no degree of freedom.
    TooFewRows { rows: usize },
    /// The `value` in a cell is NaN or infinite.
    NotFinite { row: usize, column: usize, value: f64 },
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
                let what = if value.is_nan() { "a missing value (NaN)" } else { &shortest(*value) };
                format!("{} has {what} in row {row}: drop or fill such rows", of_data(column))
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
