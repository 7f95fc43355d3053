//! Why a matrix cannot be repaired or completed.

use super::{Index, listed};

/// Fixed entries and bounds that no valid correlation matrix has. Variables are numbered from 0.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Conflict {
    /// The first such matrix in the argument.
    pub index: Vec<usize>,
    /// Variables whose entries among themselves are at fault.
    pub variables: Vec<usize>,
    /// Whether any of those entries has a bound, and is not fixed.
    pub has_bounds: bool,
    /// Any matrix with those entries has an eigenvalue of at most this. `None` if they leave so
    /// little room that neither an answer nor a proof of the conflict was found.
    pub eigenvalue: Option<f64>,
    /// The least eigenvalue that was asked for.
    pub floor: f64,
}

impl Conflict {
    /// The message, with a `name` for each variable.
    pub fn describe(&self, name: &dyn Fn(usize) -> String) -> String {
        const MEND: &str = "Free one of them, move them toward 0, or lower min_eigenvalue";
        let (variables, floor) =
            (listed(self.variables.iter().map(|&it| name(it))), rounded(self.floor));
        let fault = match self.eigenvalue {
            Some(value @ ..=0.0) => format!(
                "cannot all hold: a matrix that has them has an eigenvalue of {} or less, so it is \
                 not positive definite. Free or change one of them",
                rounded(value)
            ),
            Some(value) => format!(
                "cannot all hold with no eigenvalue below {floor}: a matrix that has them has one \
                 of {} or less. {MEND}",
                rounded(value)
            ),
            None => format!(
                "leave too little room for eigenvalues above {floor}, if any, for the solver to \
                 converge. {MEND}"
            ),
        };
        let what = if self.has_bounds { "bounds and fixed entries" } else { "fixed entries" };
        let of = if self.index.is_empty() { "" } else { " of matrix" };
        format!("the {what}{of}{} among the variables {variables} {fault}", Index(&self.index))
    }
}

/// Shows three significant digits.
fn rounded(value: f64) -> String {
    if value == 0.0 { "0".into() } else { format!("{:?}", super::rounded(value, 3)) }
}
