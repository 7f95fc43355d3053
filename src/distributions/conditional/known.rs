//! The known entries, and the bounds on the others.

use crate::batch::{Context, Parameter, Unchecked, View, zeroed};
use crate::error::{Defect, Error, Result};
use crate::linalg::MAX_DIM;
use crate::math::Float;
use crate::support::{Bounds, HeldMatrix, pairs};

/// A symmetric matrix with a diagonal of 1, and NaN where nothing is known.
pub struct Known {
    pub dim: usize,
    pub entries: Vec<f64>,
}

impl Known {
    /// The parameter, which gains the entries that two equal bounds fix; the same in `f64`; and the
    /// bounds of the lower and upper `sides`, unless they hold no unknown entry.
    pub fn read<T: Float>(
        cx: &Context,
        given: Unchecked<T>,
        sides: &[Parameter<T>; 2],
    ) -> Result<(Parameter<T>, Self, Option<Bounds>)> {
        let mut bounds = None;
        let parameter = given.mend(cx, |name, shape, numbers| {
            HeldMatrix { correlation: true, unknown: true }.clean(cx, name, shape, numbers)?;
            if let [dim, _] = *shape {
                bounds = read_bounds(cx, dim, sides)?;
            }
            bounds.as_mut().map_or(Ok(()), |bounds| share_fixed(cx, numbers, bounds))
        })?;
        let known = Self::widen(cx, &parameter.view())?;
        let is_ranged =
            |bounds: &Bounds, [i, j]: [usize; 2]| !known.has(i, j) && !bounds.is_free(i, j);
        let bounds = bounds.filter(|bounds| pairs(known.dim).any(|entry| is_ranged(bounds, entry)));
        Ok((parameter, known, bounds))
    }

    /// Widens a matrix that has been cleaned, and refuses a correlation of ±1 or beyond.
    fn widen<T: Float>(cx: &Context, given: &View<T>) -> Result<Self> {
        let [dim, _] = *given.shape() else {
            return Err(given.wrong_shape("must be one square matrix".into()));
        };
        Error::check_limit("dim", dim as i128, 2, MAX_DIM)?;
        let mut entries = zeroed(dim * dim)?;
        for i in cx.rows(dim) {
            for j in 0..dim {
                let value = given.data[i * dim + j].wide();
                if i != j && value.abs() >= 1.0 {
                    let (name, entry, defect) = (given.name, [i, j], Defect::Perfect);
                    return Err(Error::Entry { name, index: vec![], entry, value, defect });
                }
                entries[i * dim + j] = value;
            }
        }
        cx.check().map(|()| Self { dim, entries })
    }

    pub fn get(&self, i: usize, j: usize) -> f64 {
        self.entries[i * self.dim + j]
    }

    pub fn has(&self, i: usize, j: usize) -> bool {
        !self.get(i, j).is_nan()
    }

    /// Bounds that only fix the known entries.
    pub fn as_bounds(&self, cx: &Context) -> Result<Bounds> {
        let mut bounds = Bounds::read::<f64>(cx, self.dim, None, None)?;
        share_fixed(cx, &mut self.entries.clone(), &mut bounds).map(|()| bounds)
    }

    /// The places in `order`, before place k, of the variables that the one at k knows.
    pub fn earlier_neighbors(&self, order: &[usize], k: usize) -> Vec<usize> {
        (0..k).filter(|&j| self.has(order[k], order[j])).collect()
    }
}

/// `None` if both `sides` are NaN, which spares a large matrix two more.
fn read_bounds<T: Float>(
    cx: &Context,
    dim: usize,
    sides: &[Parameter<T>; 2],
) -> Result<Option<Bounds>> {
    if sides.iter().all(|side| side.shape().is_empty() && side.data()[0].wide().is_nan()) {
        return Ok(None);
    }
    let square = [dim, dim];
    // A matrix may have been broadcast, and must be read as a dense one.
    let spelled_out = sides.each_ref().map(|side| {
        (side.shape() == square).then(|| side.gather(&square, 0).take(dim * dim).to_vec())
    });
    let [lower, upper] = [0, 1].map(|side| match &spelled_out[side] {
        Some(entries) => View::dense(sides[side].name(), entries, &square),
        None => sides[side].view(),
    });
    Bounds::read(cx, dim, Some(&lower), Some(&upper)).map(Some)
}

/// Fixes the `known` entries in the `bounds`, and makes known those whose two bounds are equal.
fn share_fixed<T: Float>(cx: &Context, known: &mut [T], bounds: &mut Bounds) -> Result<()> {
    let dim = bounds.dim();
    for i in cx.rows(dim) {
        for (j, entry) in known[i * dim..][..dim].iter_mut().enumerate() {
            match entry.wide() {
                value if j > i && !value.is_nan() => bounds.fix("known", [i, j], value)?,
                _ if bounds.is_fixed(i, j) => *entry = T::of(bounds.lower[i][j]),
                _ => {}
            }
        }
    }
    cx.check()
}
