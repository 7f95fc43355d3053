//! What can be wrong with one entry of a matrix.

use std::fmt;

use super::shortest;

/// Why an entry of a matrix was refused, with the likeliest cause where the matrix shows one.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub enum Defect {
    /// It breaks this rule.
    Rule(&'static str),
    /// It is a variance of 0 or less, in the precision with this name.
    Variance(&'static str),
    /// It is a known correlation of ±1 or beyond, once it is rounded to the distribution's precision.
    Perfect,
    /// It is NaN, and so is its mirror image, in a correlation matrix.
    UnknownCorrelation,
    /// It is NaN, and so is every entry of its row and of the mirror image of that.
    EmptyVariable,
    /// It should be 1, and the whole diagonal is 100.
    Percentages,
    /// It should be 1, and may be a variance, a standard deviation or a reliability.
    Covariance,
    /// It differs from its mirror image, which has this value, and one triangle is all zeros.
    Triangular(f64),
    /// It differs from its mirror image, which has this value.
    Asymmetric(f64),
    /// It is an option that may stand in either triangle, and the other has this value for it.
    Unmatched(f64),
    /// It is below this lower bound.
    BelowBound(f64),
    /// It is above this upper bound.
    AboveBound(f64),
}

impl Defect {
    /// What follows "the entry is so much", given the names of its row and of its mirror image.
    pub(super) fn describe(self, row: impl fmt::Display, mirror: impl fmt::Display) -> String {
        let not_one = ", but a correlation matrix has 1 on its diagonal";
        let but_mirror = |value| format!(", but {mirror} is {}", shortest(value));
        match self {
            Self::Rule(rule) => format!(": {rule}"),
            Self::Variance(dtype) => format!(" in {dtype}, but a variance must be positive"),
            Self::Perfect => ": a known correlation must be above -1 and below 1".into(),
            Self::UnknownCorrelation => ": only a whole triangle may be blank".into(),
            Self::EmptyVariable => {
                format!(": so is every entry of variable {row}, as for a constant column. Drop it")
            }
            Self::Percentages => format!("{not_one}. These look like percentages"),
            Self::Covariance => format!(
                "{not_one}. If the other entries are correlations, as in a table with \
                 reliabilities or standard deviations there, set the diagonal to 1"
            ),
            Self::Triangular(value) => format!(
                "{}. One triangle is all zeros. If they stand for blanks, make them NaN or mirror \
                 the other triangle",
                but_mirror(value)
            ),
            Self::Unmatched(value) => {
                format!("{}. Make them equal, or make one of them NaN", but_mirror(value))
            }
            Self::BelowBound(bound) => format!(", but its lower bound is {}", shortest(bound)),
            Self::AboveBound(bound) => format!(", but its upper bound is {}", shortest(bound)),
            Self::Asymmetric(value) => {
                format!("{}. The halves disagree, and it must be symmetric", but_mirror(value))
            }
        }
    }
}
