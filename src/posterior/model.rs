//! What a fit assumes: a prior of Σ, the means of the rows, and their tails.

use crate::api::{InverseWishart, LKJCov};

/// All that a posterior assumes. The default needs nothing from you, and suits data in any units.
#[derive(Clone, Debug, Default)]
pub struct Model<'a> {
    /// The prior of Σ.
    pub prior: Prior,
    /// The means of the rows.
    pub means: Means<'a>,
    /// The distribution of the rows, whose covariance is always Σ.
    pub tails: Tails,
}

/// A prior of a covariance matrix.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub enum Prior {
    /// [`Vague`](Self::Vague) with many rows, or if shrinking would erase a near-dependence among
    /// the columns, and otherwise [`Shrink`](Self::Shrink).
    #[default]
    Automatic,
    /// The density det(Σ)⁻ᵈ, under which complete normal rows give the classical intervals.
    Vague,
    /// An inverse Wishart around one common factor, whose loadings, scales and weight are learnt.
    Shrink,
    /// It needs a prior for σ, in the data's units.
    Lkj(LKJCov<f64>),
    /// Its scale is in the data's units.
    InverseWishart(InverseWishart<f64>),
}

impl Prior {
    /// `"vague"`, `"shrink"`, `"automatic"`, or the name of the distribution's type.
    pub fn name(&self) -> &'static str {
        match self {
            Self::Automatic => "automatic",
            Self::Vague => "vague",
            Self::Shrink => "shrink",
            Self::Lkj(_) => "LKJCov",
            Self::InverseWishart(_) => "InverseWishart",
        }
    }

    /// The number of variables, which only a proper prior has.
    pub(crate) fn dim(&self) -> Option<usize> {
        match self {
            Self::Lkj(prior) => Some(prior.dim()),
            Self::InverseWishart(prior) => Some(prior.dim()),
            _ => None,
        }
    }
}

/// The means of the rows. One that is unknown has a flat prior, and costs a degree of freedom.
#[derive(Clone, Copy, Debug, Default)]
pub enum Means<'a> {
    /// All rows share one.
    #[default]
    Unknown,
    /// All rows have this one.
    Known(&'a [f64]),
    /// The group of each row, counting from 0. Each group has an unknown mean.
    Grouped(&'a [usize]),
}

/// The distribution of a row.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Tails {
    /// Normal.
    #[default]
    Normal,
    /// Student-t, with these degrees of freedom, which are finite and above 2.
    Student(f64),
    /// Student-t, with df − 2 ~ Gamma(2, rate 0.1).
    Learnt,
}

impl Tails {
    /// The degrees of freedom, with `if_learnt` for those that are not known.
    pub(super) fn df_or(self, if_learnt: f64) -> f64 {
        match self {
            Self::Normal => f64::INFINITY,
            Self::Student(df) => df,
            Self::Learnt => if_learnt,
        }
    }
}
