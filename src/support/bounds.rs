//! The range of each entry of a correlation matrix, and how such options are read.

use crate::batch::{Context, View};
use crate::error::{Defect, Error, Result, Tuple};
use crate::linalg::Dense;
use crate::math::Float;

/// Symmetric matrices of the least and the most that each entry may be. They hold −1 and 1 where
/// there is no bound, and one value where an entry is fixed, as the diagonal is.
#[derive(Clone)]
pub struct Bounds {
    pub lower: Dense,
    pub upper: Dense,
}

impl Bounds {
    /// Reads each side with [`read_entrywise`]. An infinity on its own side is no bound, and nor is
    /// one a little past ±1 there, as an estimate plus its error may be.
    pub fn read<T: Float>(
        cx: &Context,
        dim: usize,
        lower: Option<&View<T>>,
        upper: Option<&View<T>>,
    ) -> Result<Self> {
        let read = |given, end: f64| {
            let is_legal =
                |bound: f64| (-1.0..=2.0).contains(&(bound * end)) || bound == end * f64::INFINITY;
            let rule = "a bound on a correlation must be from -1 to 1, or NaN for none";
            let mut side = read_entrywise(cx, dim, given, end, is_legal, rule)?;
            side.data.iter_mut().for_each(|bound| *bound = bound.clamp(-1.0, 1.0));
            Ok::<_, Error>(side)
        };
        let bounds = Self { lower: read(lower, -1.0)?, upper: read(upper, 1.0)? };
        for [i, j] in pairs(dim) {
            bounds.require("lower", [i, j], bounds.lower[i][j])?;
        }
        Ok(bounds)
    }

    /// No bounds, and nothing fixed but the diagonal.
    pub fn none(dim: usize) -> Result<Self> {
        Ok(Self { lower: filled(dim, -1.0)?, upper: filled(dim, 1.0)? })
    }

    /// Fixes an entry at the `value` that the argument `name` has for it.
    pub fn fix(&mut self, name: &'static str, entry: [usize; 2], value: f64) -> Result<()> {
        self.require(name, entry, value).map(|()| self.set(entry, [value; 2]))
    }

    /// Gives an entry and its mirror image a new range.
    pub fn set(&mut self, [i, j]: [usize; 2], [lower, upper]: [f64; 2]) {
        (self.lower[i][j], self.lower[j][i]) = (lower, lower);
        (self.upper[i][j], self.upper[j][i]) = (upper, upper);
    }

    pub fn dim(&self) -> usize {
        self.lower.rows
    }

    pub fn range(&self, i: usize, j: usize) -> [f64; 2] {
        [self.lower[i][j], self.upper[i][j]]
    }

    pub fn is_fixed(&self, i: usize, j: usize) -> bool {
        self.lower[i][j] == self.upper[i][j]
    }

    pub fn is_free(&self, i: usize, j: usize) -> bool {
        self.range(i, j) == [-1.0, 1.0]
    }

    /// The value in an entry's range that is nearest to `value`. NaN stays.
    pub fn clamp(&self, i: usize, j: usize, value: f64) -> f64 {
        value.clamp(self.lower[i][j], self.upper[i][j])
    }

    /// The most that an entry times `factor` can be.
    pub fn most(&self, i: usize, j: usize, factor: f64) -> f64 {
        factor * if factor < 0.0 { self.lower[i][j] } else { self.upper[i][j] }
    }

    fn require(&self, name: &'static str, entry @ [i, j]: [usize; 2], value: f64) -> Result<()> {
        let defect = match self.range(i, j) {
            [lower, _] if value < lower => Defect::BelowBound(lower),
            [_, upper] if value > upper => Defect::AboveBound(upper),
            _ => return Ok(()),
        };
        Err(Error::Entry { name, index: Vec::new(), entry, value, defect })
    }
}

/// The entries above the diagonal, row by row.
pub fn pairs(dim: usize) -> impl Iterator<Item = [usize; 2]> {
    (0..dim).flat_map(move |i| (i + 1..dim).map(move |j| [i, j]))
}

/// A symmetric matrix with 1 on its diagonal, from an option that has a number for each pair of
/// variables. That is `given` as one number, or as a matrix with each entry in either triangle.
/// Where it is NaN or absent, the entry is `default`.
pub fn read_entrywise<T: Float>(
    cx: &Context,
    dim: usize,
    given: Option<&View<T>>,
    default: f64,
    is_legal: impl Fn(f64) -> bool,
    rule: &'static str,
) -> Result<Dense> {
    let or_default = |value: f64| if value.is_nan() { default } else { value };
    let Some(given @ View { name, data, .. }) = given else { return filled(dim, default) };
    let is_refused = |value: f64| !value.is_nan() && !is_legal(value);
    if given.shape().is_empty() {
        return match data[0].wide() {
            value if is_refused(value) => {
                Err(Error::Invalid { name, index: Vec::new(), measure: "is", value, rule })
            }
            value => filled(dim, or_default(value)),
        };
    }
    if given.shape() != [dim, dim] {
        let expected = format!("must be one number, or have shape {}", Tuple(&[dim, dim]));
        return Err(given.wrong_shape(expected));
    }
    let mut matrix = filled(dim, default)?;
    for i in cx.rows(dim) {
        for j in (0..dim).filter(|&j| j != i) {
            let (value, mirror) = (data[i * dim + j].wide(), data[j * dim + i].wide());
            let refusal =
                |defect| Error::Entry { name, index: Vec::new(), entry: [i, j], value, defect };
            if is_refused(value) {
                return Err(refusal(Defect::Rule(rule)));
            }
            // Halves that were computed, as from `np.corrcoef`, may differ by rounding.
            let (least, most) = (value.min(mirror), value.max(mirror));
            if most - least > 1e-6 * most.abs().min(least.abs()) {
                return Err(refusal(Defect::Unmatched(mirror)));
            }
            matrix[i][j] = or_default(least);
        }
    }
    cx.check().map(|()| matrix)
}

/// A matrix with 1 on its diagonal, and `value` elsewhere.
fn filled(dim: usize, value: f64) -> Result<Dense> {
    Dense::from_fn([dim; 2], |i, j| if i == j { 1.0 } else { value })
}
