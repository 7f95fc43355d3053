//! Why known entries cannot be conditioned on.

use super::listed;

/// What is wrong with the known entries or the bounds of a [`ConditionalLKJ`](crate::ConditionalLKJ). Variables
/// are numbered from 0.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Flaw {
    /// No positive definite matrix has them.
    NotDefinite {
        /// Variables whose entries among themselves already cannot all hold.
        variables: Vec<usize>,
    },
    /// No positive definite matrix has them and is within the bounds.
    NoRoom {
        /// Variables whose entries and bounds among themselves already cannot all hold.
        variables: Vec<usize>,
    },
    /// They leave so little room that Markov chains would not mix in a reasonable time.
    TooTight {
        /// The variables that others come nearest to determining.
        variables: Vec<usize>,
    },
}

impl Flaw {
    /// The variables at fault.
    pub fn variables(&self) -> &[usize] {
        let (Self::NotDefinite { variables }
        | Self::NoRoom { variables }
        | Self::TooTight { variables }) = self;
        variables
    }

    /// The message, with a `name` for each variable.
    pub fn describe(&self, name: &dyn Fn(usize) -> String) -> String {
        let variables = listed(self.variables().iter().map(|&it| name(it)));
        match self {
            Self::NotDefinite { .. } => format!(
                "known has entries among the variables {variables} that no positive definite \
                 correlation matrix has"
            ),
            Self::NoRoom { .. } => format!(
                "known, lower and upper leave no positive definite correlation matrix among the \
                 variables {variables}. Widen their bounds, or make some of their known entries NaN"
            ),
            Self::TooTight { .. } => format!(
                "known, lower and upper tie the variables {variables} so tightly that Markov chains \
                 would not mix. Repair their known entries with nearest_correlation and \
                 min_eigenvalue=0.01 or more, or widen their bounds. Several tight groups, or many \
                 variables, may need min_eigenvalue=0.2"
            ),
        }
    }
}
