//! Matrices as people hold them, made exactly symmetric, or refused with the cause.
//!
//! One triangle may be blank, which is NaN, and so may the diagonal of a correlation matrix. Halves
//! that agree within the tolerance of [`Support`] both get their mean, and a diagonal that is as
//! close to 1 becomes 1. Definiteness is not judged here.

use super::Support;
use crate::batch::{Context, Cost, Parameter, Rows, Unchecked, unravel};
use crate::error::{Defect, Error, Result};
use crate::linalg::MAX_DIM;
use crate::math::Float;

/// What a matrix is to be read as.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct HeldMatrix {
    /// Whether its diagonal must be 1.
    pub correlation: bool,
    /// Whether any entry off the diagonal may be blank in both triangles, as it then stays.
    pub unknown: bool,
}

/// An entry that is refused, and why.
type Refusal = ([usize; 2], Defect);

impl HeldMatrix {
    pub const COVARIANCE: Self = Self { correlation: false, unknown: false };
    pub const CORRELATION: Self = Self { correlation: true, unknown: false };

    /// A parameter that is a square matrix or a stack of them, cleaned.
    pub fn read<T: Float>(self, cx: &Context, given: Unchecked<T>) -> Result<Parameter<T>> {
        given.mend(cx, |name, shape, numbers| self.clean(cx, name, shape, numbers))
    }

    /// Cleans the square matrices of a dense array of this `shape`, in place.
    pub fn clean<T: Float>(
        self,
        cx: &Context,
        name: &'static str,
        shape: &[usize],
        numbers: &mut [T],
    ) -> Result<()> {
        let (dim, batch) = (square_dim(name, shape)?, &shape[..shape.len() - 2]);
        cx.for_each(Rows::new(numbers, dim * dim), Cost::scalar(2 * dim * dim), |first, run, cx| {
            for (position, entries) in (first..).zip(run.data.chunks_exact_mut(dim * dim)) {
                let mut matrix = Square { cx, dim, entries };
                matrix.clean(self).map_err(|(entry @ [i, j], defect)| {
                    let (index, value) = (unravel(position, batch), matrix.get(i, j));
                    Error::Entry { name, index, entry, value, defect }
                })?;
            }
            Ok(())
        })
    }
}

/// The rows of each matrix in an array of this `shape`, if they are square and not too large.
pub fn square_dim(name: &'static str, shape: &[usize]) -> Result<usize> {
    let hint = match *shape {
        [.., rows, columns] if rows == columns && rows > 0 => {
            return Error::check_limit("dim", rows as i128, 1, MAX_DIM).map(|()| rows);
        }
        [rows, columns] if rows > columns && columns > 0 => {
            ". If its rows are observations, pass their correlation or covariance matrix"
        }
        _ => "",
    };
    let expected = format!("must be a square matrix of at least one variable{hint}");
    Err(Error::Shape { name, shape: shape.to_vec(), expected })
}

struct Square<'a, T> {
    cx: &'a Context<'a>,
    dim: usize,
    entries: &'a mut [T],
}

impl<T: Float> Square<'_, T> {
    fn clean(&mut self, held: HeldMatrix) -> Result<(), Refusal> {
        if self.is_clean(held.correlation) {
            return Ok(());
        }
        self.refuse(|i, j| self.get(i, j).is_infinite(), Defect::Rule("it must be finite"))?;
        self.refuse_stray_blanks(held)?;
        if held.correlation {
            self.require_unit_diagonal()?;
            self.refuse_slips()?;
        }
        self.rewrite(|x, mirror, on_diagonal| match x.is_nan() {
            true if on_diagonal => 1.0,
            true => mirror,
            false => x,
        });
        self.require_symmetry()?;
        self.rewrite(|x, mirror, on_diagonal| match x == mirror {
            true if on_diagonal && held.correlation => 1.0,
            true => x,
            false => 0.5 * x + 0.5 * mirror,
        });
        Ok(())
    }

    fn is_clean(&self, correlation: bool) -> bool {
        let bound = if correlation { 1.0 } else { f64::MAX };
        self.cx.rows(self.dim).all(|i| {
            (!correlation || self.get(i, i) == 1.0)
                && (0..=i)
                    .all(|j| self.get(i, j) == self.get(j, i) && self.get(i, j).abs() <= bound)
        })
    }

    fn refuse_stray_blanks(&self, held: HeldMatrix) -> Result<(), Refusal> {
        let blank = |i, j| self.get(i, j).is_nan();
        let missing = |i, j| blank(i, j) && blank(j, i);
        let only_a_triangle = Defect::Rule("only a whole triangle may be blank");
        if !held.unknown
            && let Some(entry) = self.find(|i, j| i != j && missing(i, j))
        {
            return Err(match self.cx.rows(self.dim).find(|&i| self.all(|j| missing(i, j))) {
                Some(i) => ([i, usize::from(i == 0)], Defect::EmptyVariable),
                None if held.correlation => (entry, Defect::UnknownCorrelation),
                None => (entry, only_a_triangle),
            });
        }
        // Putting the variables in another order scatters a triangle, but leaves one blank a pair.
        let is_half =
            held.unknown || self.find(|i, j| i < j && blank(i, j) == blank(j, i)).is_none();
        let no_variance = Defect::Rule("write the variance there");
        self.refuse(|i, j| !held.correlation && i == j && blank(i, j), no_variance)?;
        self.refuse(|i, j| !is_half && i != j && blank(i, j), only_a_triangle)
    }

    /// A blank counts as 1.
    fn require_unit_diagonal(&self) -> Result<(), Refusal> {
        let is_far =
            |k, from: f64| (self.get(k, k) / from - 1.0).abs() > Support::tolerance(self.dim);
        let are_percentages = self.all(|k| !is_far(k, 100.0));
        let defect = if are_percentages { Defect::Percentages } else { Defect::Covariance };
        self.refuse(|i, j| i == j && is_far(i, 1.0), defect)
    }

    /// Refuses an entry beyond ±2. A stress or an estimate may lie a little beyond ±1.
    fn refuse_slips(&self) -> Result<(), Refusal> {
        let above = |size: f64| self.entries.iter().filter(|x| x.wide().abs() > size).count();
        let rule = match 2 * above(2.0) + self.dim > above(0.0) && above(100.0) == 0 {
            true => {
                "a correlation is from -1 to 1. These look like percentages: divide the entries off \
                 the diagonal by 100"
            }
            false => "a correlation is from -1 to 1, so this looks like a slip. Correct it",
        };
        self.refuse(|i, j| self.get(i, j).abs() > 2.0, Defect::Rule(rule))
    }

    fn require_symmetry(&self) -> Result<(), Refusal> {
        let agree = |i, j| Support::halves_agree(self.entries, self.dim, i, j);
        let Some([i, j]) = self.find(|i, j| i < j && !agree(i, j)) else { return Ok(()) };
        let written = |i, j| self.get(i, j).abs() > 0.0;
        match self.find(|i, j| i < j && written(i, j) && written(j, i)) {
            Some(_) => Err(([i, j], Defect::Asymmetric(self.get(j, i)))),
            None => Err(([i, j], Defect::Triangular(self.get(j, i)))),
        }
    }

    fn get(&self, i: usize, j: usize) -> f64 {
        self.entries[i * self.dim + j].wide()
    }

    /// Whether something holds of every variable.
    fn all(&self, holds: impl Fn(usize) -> bool) -> bool {
        (0..self.dim).all(holds)
    }

    /// The first entry, row by row, that `matches`.
    fn find(&self, matches: impl Fn(usize, usize) -> bool) -> Option<[usize; 2]> {
        let in_row = |i| (0..self.dim).find(|&j| matches(i, j)).map(|j| [i, j]);
        self.cx.rows(self.dim).find_map(in_row)
    }

    fn refuse(&self, wrong: impl Fn(usize, usize) -> bool, defect: Defect) -> Result<(), Refusal> {
        self.find(wrong).map_or(Ok(()), |entry| Err((entry, defect)))
    }

    /// Replaces each entry by `new(entry, its mirror image, whether it is on the diagonal)`.
    fn rewrite(&mut self, new: impl Fn(f64, f64, bool) -> f64) {
        for i in self.cx.rows(self.dim) {
            for j in 0..=i {
                let (lower, upper) = (self.get(i, j), self.get(j, i));
                self.entries[i * self.dim + j] = T::of(new(lower, upper, i == j));
                self.entries[j * self.dim + i] = T::of(new(upper, lower, i == j));
            }
        }
    }
}
