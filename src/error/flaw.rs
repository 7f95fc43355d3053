//! Why known entries cannot be conditioned on.

use super::listed;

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
