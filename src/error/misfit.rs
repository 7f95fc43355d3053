//! Why no copula has some marginals and correlations.

use super::{Index, rounded, shortest};

/// What is wrong with the marginals or the target of a copula. Variables are numbered from 0.
///
/// A `tail` is a probability beyond a quantile. The `name`, the `index` and the `pair` of variables
/// say where an entry stands among the targets.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
#[expect(missing_docs, reason = "the variants share their fields, which are described above")]
pub enum Misfit {
    /// A quantile function gives this NaN or infinite `value`.
    NotFinite { variable: usize, tail: f64, value: f64 },
    /// A quantile function does not rise with the probability below it.
    Falls { variable: usize, tail: f64 },
    /// A quantile function has too much noise, or too many jumps, for a table.
    Rough { variable: usize, tail: f64 },
    /// A marginal has one value, and so no correlation.
    Constant { variable: usize },
    /// A marginal's variance is infinite, or nearly so, and so it has no Pearson correlation.
    NoVariance { variable: usize },
    /// Kendall's τ is not solved for where there are ties.
    KendallWithTies { variable: usize },
    /// Nothing is solved for where there are ties and the latent vector is Student-t.
    TiesWithDf { variable: usize },
    /// Pearson's correlation is not solved for where the latent vector is Student-t.
    PearsonWithDf,
    /// A `target` is outside the `reach` of its two marginals.
    OutOfReach {
        name: &'static str,
        index: Vec<usize>,
        pair: [usize; 2],
        target: f64,
        reach: [f64; 2],
    },
    /// With a valid latent matrix, this is the worst miss, and it is above the `tolerance`.
    Missed {
        name: &'static str,
        index: Vec<usize>,
        pair: [usize; 2],
        target: f64,
        achieved: f64,
        tolerance: f64,
    },
}

impl Misfit {
    /// The message, with a `label` for each variable.
    pub fn describe(&self, label: &dyn Fn(usize) -> String) -> String {
        let marginal =
            |variable: &usize, fault: &str| format!("marginals[{}] {fault}", label(*variable));
        let quantiles = |variable, fault: &str, tail: &f64| {
            let place = format!("near a tail probability of {:?}", rounded(*tail, 3));
            let advice = "Pass a large sample of it instead, as observations";
            marginal(variable, &format!("has a quantile function that {fault} {place}. {advice}"))
        };
        let entry = |name, index: &[usize], [i, j]: [usize; 2], target| {
            format!("{name}{}[{}, {}] is {}", Index(index), label(i), label(j), shortest(target))
        };
        match self {
            Self::NotFinite { variable, tail, value } => quantiles(variable, &format!("gives {value}"), tail),
            Self::Falls { variable, tail } => quantiles(variable, "falls", tail),
            Self::Rough { variable, tail } => {
                quantiles(variable, "has too much noise, or too many jumps, to be tabulated", tail)
            }
            Self::Constant { variable } => {
                marginal(variable, "is constant, so it has no correlations: drop it, or pass latent")
            }
            Self::NoVariance { variable } => marginal(
                variable,
                "has a variance that is infinite, or comes from values too rare for any sample, and \
                 pearson needs a finite one: pass spearman or latent",
            ),
            Self::KendallWithTies { variable } => marginal(
                variable,
                "has ties, with which kendall is not solved for: pass spearman, pearson or latent",
            ),
            Self::TiesWithDf { variable } => marginal(
                variable,
                "has ties, with which nothing is solved for under df: pass latent, or pass spearman \
                 and no df",
            ),
            Self::PearsonWithDf => {
                "pearson is not solved for under df: pass latent, or leave df out. Marginals without \
                 ties can also have spearman or kendall"
                    .into()
            }
            Self::OutOfReach { name, index, pair, target, reach: [low, high] } => format!(
                "{}, but those two marginals can only reach from {low:.6} to {high:.6}",
                entry(name, index, *pair, *target)
            ),
            Self::Missed { name, index, pair, target, achieved, tolerance } => format!(
                "{}, but no valid latent matrix gives all the targets, and the nearest gives \
                 {achieved:.4} there. That misses by more than the tolerance of {tolerance}: weaken \
                 the targets, or accept it with tolerance={}",
                entry(name, index, *pair, *target),
                ((target - achieved).abs() * 1e3).ceil() / 1e3,
            ),
        }
    }
}

impl From<Misfit> for super::Error {
    fn from(misfit: Misfit) -> Self {
        Self::Copula(misfit)
    }
}
