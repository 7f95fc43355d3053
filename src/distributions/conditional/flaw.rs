//! Why known entries cannot be conditioned on.

use crate::batch::{Context, zeroed};
use crate::error::{Error, Result, listed};
use crate::linalg::{Factorizer, Matrices};
use crate::math::Float;

/// What is wrong with the known entries of a [`ConditionalLKJ`](crate::ConditionalLKJ). Variables
/// are numbered from 0.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Flaw {
    /// Their pattern has no exact sampler.
    NotChordal {
        /// Four or more variables in a ring. Each has a known entry with its two neighbours there,
        /// and with no other.
        cycle: Vec<usize>,
        /// Unknown entries, such that the pattern would be chordal if all of them were known.
        missing: Vec<[usize; 2]>,
    },
    /// No positive definite matrix has them.
    NotDefinite {
        /// Variables whose entries among themselves already cannot all hold.
        variables: Vec<usize>,
    },
}

impl Flaw {
    /// The message, with a `name` for each variable.
    pub fn describe(&self, name: &dyn Fn(usize) -> String) -> String {
        match self {
            Self::NotChordal { cycle, missing } => {
                let ring: Vec<_> = cycle.iter().chain(cycle.first()).map(|&it| name(it)).collect();
                let entries = missing.iter().map(|&[i, j]| format!("[{}, {}]", name(i), name(j)));
                format!(
                    "known has a pattern that is not chordal, so it has no exact sampler: the \
                     entries around the cycle {} are known, and none across it is. To mend the \
                     pattern, also give values for {}",
                    ring.join(" - "),
                    listed(entries),
                )
            }
            Self::NotDefinite { variables } => format!(
                "known has entries among the variables {} that no positive definite correlation \
                 matrix has",
                listed(variables.iter().map(|&it| name(it))),
            ),
        }
    }
}

impl From<Flaw> for Error {
    fn from(flaw: Flaw) -> Self {
        Self::Known(flaw)
    }
}

/// The most work for one pass over the suspects, which keeps the refusal of thousands quick.
const PATIENCE: f64 = 2e10;

/// The error for `suspects` whose `entry(i, j)` make a matrix that is not positive definite. To
/// name few, it drops a batch of them whenever the rest still fail, and then tries smaller batches.
pub fn blame(
    cx: &Context,
    mut suspects: Vec<usize>,
    entry: &dyn Fn(usize, usize) -> f64,
) -> Result<Error> {
    suspects.sort_unstable();
    let mut batch = suspects.len() / 2;
    while batch > 0 && (suspects.len() as f64).powi(4) / (batch as f64) < PATIENCE {
        let mut end = suspects.len();
        while end > 0 {
            let start = end.saturating_sub(batch);
            let others = [&suspects[..start], &suspects[end..]].concat();
            if others.len() > 1 && !is_definite(cx, others.len(), &submatrix(&others, entry)?)? {
                suspects = others;
            }
            end = start;
        }
        batch /= 2;
    }
    Ok(Flaw::NotDefinite { variables: suspects }.into())
}

fn submatrix(variables: &[usize], entry: &dyn Fn(usize, usize) -> f64) -> Result<Vec<f64>> {
    let mut matrix = zeroed(variables.len() * variables.len())?;
    for (row, &i) in matrix.chunks_exact_mut(variables.len()).zip(variables) {
        row.iter_mut().zip(variables).for_each(|(out, &j)| *out = entry(i, j));
    }
    Ok(matrix)
}

pub fn is_definite<T: Float>(cx: &Context, dim: usize, matrix: &[T]) -> Result<bool> {
    let (matrices, mut ln_det) = (Matrices { data: matrix, starts: &[0], symmetric: true }, [0.0]);
    Factorizer::new(dim).factor(cx, matrices, &mut ln_det, None)?;
    cx.check().map(|()| ln_det[0] > f64::NEG_INFINITY)
}
