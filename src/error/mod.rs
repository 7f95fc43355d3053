//! Why a call was refused.
//!
//! Every module imports this one, so it imports no other. What a variant holds is plain data, and
//! is defined here.

mod conflict;
mod defect;
#[cfg(feature = "gpu")]
mod fault;
mod flaw;
#[cfg(feature = "repair")]
mod misfit;
#[cfg(feature = "posterior")]
mod obstacle;

use std::fmt;

pub use self::conflict::Conflict;
pub use self::defect::Defect;
#[cfg(feature = "gpu")]
pub use self::fault::Fault;
pub use self::flaw::Flaw;
#[cfg(feature = "repair")]
pub use self::misfit::Misfit;
#[cfg(feature = "posterior")]
pub use self::obstacle::Obstacle;

/// A result whose error is this crate's.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a parameter, a value or a call was refused.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A parameter or a value breaks a rule.
    #[error("{name}{} {measure} {}: {rule}", Index(index), shortest(*value))]
    Invalid {
        /// The argument.
        name: &'static str,
        /// The first place in it that breaks the rule.
        index: Vec<usize>,
        /// What `value` measures there, such as "is" or "sums to".
        measure: &'static str,
        /// The offending number.
        value: f64,
        /// The rule.
        rule: &'static str,
    },
    /// An entry of a matrix is wrong.
    #[error("{}", self.describe(&|variable| variable.to_string()))]
    Entry {
        /// The argument.
        name: &'static str,
        /// The first matrix in it that has such an entry.
        index: Vec<usize>,
        /// The entry's row and column.
        entry: [usize; 2],
        /// The offending number.
        value: f64,
        /// What is wrong with it.
        defect: Defect,
    },
    /// A matrix is not positive definite, or is within rounding of singular.
    #[error("{name}{} is not positive definite{}", Index(index), shortfall(*eigenvalue, *floor))]
    NotPositiveDefinite {
        /// The argument.
        name: &'static str,
        /// The first such matrix in it.
        index: Vec<usize>,
        /// The smallest eigenvalue of its correlations, to four digits, or 0 within rounding.
        eigenvalue: f64,
        /// For a matrix in `f32`, a smallest eigenvalue that is sure to survive rounding to that.
        floor: Option<f64>,
    },
    /// A matrix is further from having no negative eigenvalue than rounding can explain.
    #[error(
        "{name}{} is not positive semidefinite, even up to rounding: mend it with nearest_covariance",
        Index(index)
    )]
    Indefinite {
        /// The argument.
        name: &'static str,
        /// The first such matrix in it.
        index: Vec<usize>,
    },
    /// A distribution lies in a subspace, and was asked for something that needs a density.
    #[error(
        "{name}{} has rank {rank} of {dim}, up to rounding, so there is no density, entropy, KL \
         divergence or precision matrix: drop the variables that the others determine",
        Index(index)
    )]
    Singular {
        /// The argument.
        name: &'static str,
        /// The first singular matrix in it.
        index: Vec<usize>,
        /// The dimension of the subspace.
        rank: usize,
        /// The number of variables.
        dim: usize,
    },
    /// A size or a count is outside its limits.
    #[error("{name} is {value}, but must be from {min} to {max}")]
    Limit {
        /// What was counted.
        name: &'static str,
        /// The offending count.
        value: i128,
        /// The smallest that is allowed.
        min: u64,
        /// The largest that is allowed.
        max: u64,
    },
    /// An array, or a slice, has the wrong shape.
    #[error("{name} has shape {}, but {expected}", Tuple(shape))]
    Shape {
        /// The argument.
        name: &'static str,
        /// Its shape.
        shape: Vec<usize>,
        /// What it should be.
        expected: String,
    },
    /// Known entries of a correlation matrix cannot be conditioned on.
    #[error("{}", .0.describe(&|variable| variable.to_string()))]
    Known(Flaw),
    /// No LKJ distribution of this size puts so little mass within the bound.
    #[error(
        "at dim={dim} every concentration puts more than {} of the mass within ±{}: {} is reachable",
        shortest(*mass), shortest(*bound), reachable(*largest_bound, *least_mass)
    )]
    BeliefOutOfReach {
        /// The rows of a matrix.
        dim: usize,
        /// The belief's bound on a correlation.
        bound: f64,
        /// The belief's mass within it.
        mass: f64,
        /// Any bound below this could have that mass.
        largest_bound: f64,
        /// Any mass above this could have that bound.
        least_mass: f64,
    },
    /// Fixed entries and bounds cannot all hold.
    #[error("{}", .0.describe(&|variable| variable.to_string()))]
    Conflict(Conflict),
    /// A repair found no answer, although there is one.
    #[cfg(feature = "repair")]
    #[error("the solver did not converge for matrix{} with min_eigenvalue {floor:?}", Index(index))]
    NotConverged {
        /// The first such matrix in the argument.
        index: Vec<usize>,
        /// The least eigenvalue that was asked for.
        floor: f64,
    },
    /// A covariance cannot be fitted to some data.
    #[cfg(feature = "posterior")]
    #[error("{}", .0.describe(&|column| column.to_string()))]
    Fit(Obstacle),
    /// No copula has some marginals and correlations.
    #[cfg(feature = "repair")]
    #[error("{}", .0.describe(&|variable| variable.to_string()))]
    Copula(Misfit),
    /// A result or a workspace does not fit in memory.
    #[error("cannot allocate an array of shape {}", Tuple(shape))]
    OutOfMemory {
        /// The shape that was needed.
        shape: Vec<usize>,
    },
    /// The distribution has no such quantity.
    #[error("{0}")]
    Unsupported(&'static str),
    /// A GPU cannot draw the σ of this scale prior.
    #[cfg(feature = "gpu")]
    #[error("a GPU takes only a HalfCauchy as scale_prior, not {0}: use the CPU")]
    PriorNotOnGpu(&'static str),
    /// A GPU is missing, or has failed.
    #[cfg(feature = "gpu")]
    #[error(transparent)]
    Gpu(Fault),
    /// The host program stopped the call, and holds the reason: in the Python bindings, which alone
    /// do so, a pending exception such as `KeyboardInterrupt`.
    #[error("the call was interrupted")]
    Interrupted,
}

impl Error {
    /// The message, with a `name` in place of the number of each variable that it speaks of.
    pub fn describe(&self, name: &dyn Fn(usize) -> String) -> String {
        match self {
            Self::Known(flaw) => flaw.describe(name),
            Self::Entry { name: argument, index, entry: [i, j], value, defect } => {
                let place = |i, j| format!("{argument}{}[{}, {}]", Index(index), name(i), name(j));
                let why = defect.describe(name(*i), place(*j, *i));
                format!("{} is {}{why}", place(*i, *j), shortest(*value))
            }
            Self::Conflict(conflict) => conflict.describe(name),
            #[cfg(feature = "posterior")]
            Self::Fit(obstacle) => obstacle.describe(name),
            #[cfg(feature = "repair")]
            Self::Copula(misfit) => misfit.describe(name),
            _ => self.to_string(),
        }
    }

    /// An error about one matrix, with that matrix's `place` in its batch.
    #[cfg(feature = "repair")]
    pub(crate) fn in_matrix(mut self, place: Vec<usize>) -> Self {
        if let Self::Entry { name: "matrix", index, .. }
        | Self::NotConverged { index, .. }
        | Self::Conflict(Conflict { index, .. }) = &mut self
        {
            *index = place;
        }
        self
    }

    pub(crate) fn check_limit(name: &'static str, value: i128, min: u64, max: u64) -> Result<()> {
        if (min.into()..=max.into()).contains(&value) {
            Ok(())
        } else {
            Err(Self::Limit { name, value, min, max })
        }
    }
}

impl From<Flaw> for Error {
    fn from(flaw: Flaw) -> Self {
        Self::Known(flaw)
    }
}

/// "a, b and c", cut short if there are many.
pub fn listed(items: impl ExactSizeIterator<Item = String>) -> String {
    const MOST_LISTED: usize = 50;
    let unlisted = items.len().saturating_sub(MOST_LISTED);
    let mut items: Vec<_> = items.take(MOST_LISTED).collect();
    items.extend((unlisted > 0).then(|| format!("{unlisted} more")));
    match &items[..] {
        [first @ .., last] if !first.is_empty() => format!("{} and {last}", first.join(", ")),
        _ => items.concat(),
    }
}

/// The beliefs that can be met, to six digits.
fn reachable(bound: f64, mass: f64) -> String {
    let [bound, mass] = [bound, mass].map(|x| rounded(x, 6));
    let or_mass = if mass < 1.0 { format!(", or a mass above {mass:?},") } else { String::new() };
    format!("a bound below {bound:?}{or_mass}")
}

/// By how much a matrix fails to be positive definite.
fn shortfall(eigenvalue: f64, floor: Option<f64>) -> String {
    let is_rounding = floor.is_some_and(|floor| eigenvalue > -floor);
    let when = if is_rounding { " once rounded to float32" } else { "" };
    format!("{when}: as correlations, its smallest eigenvalue is {:?}", rounded(eigenvalue, 3))
}

pub(crate) fn rounded(value: f64, digits: usize) -> f64 {
    format!("{value:.*e}", digits - 1).parse().unwrap_or(value)
}

/// Shows a number that came from an `f32` with that type's digits: 0.1, not 0.10000000149011612.
fn shortest(value: f64) -> String {
    let narrow = value as f32;
    let is_fraction = f64::from(narrow) == value && value.fract() != 0.0;
    if is_fraction { format!("{narrow:?}") } else { format!("{value:?}") }
}

/// Shows `[1, 2]`, and nothing for no index.
struct Index<'a>(&'a [usize]);

impl fmt::Display for Index<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.0.is_empty() { Ok(()) } else { write!(f, "{:?}", self.0) }
    }
}

/// Shows a shape as NumPy does.
pub struct Tuple<'a>(pub &'a [usize]);

impl fmt::Display for Tuple<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.0 {
            [only] => write!(f, "({only},)"),
            axes => write!(f, "({})", format!("{axes:?}").trim_matches(['[', ']'])),
        }
    }
}
