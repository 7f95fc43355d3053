//! From a table of data to a root of its scatter matrix, or to a refusal that names the column.

use faer::dyn_stack::{MemBuffer, MemStack};
use faer::linalg::qr::no_pivoting::factor::{qr_in_place, recommended_block_size};
use faer::linalg::svd::{ComputeSvdVectors, svd, svd_scratch};
use faer::linalg::temp_mat_scratch;
use faer::{Col, Mat, MatRef, Par};

use crate::batch::{Context, Cost, View, Violation};
use crate::error::{Obstacle, Result};
use crate::math::Float;

/// A column may vary by this much, or by its inverse. Sums of squares then have room in `f64`.
const WIDEST: f64 = 1e100;

/// All that a normal likelihood needs of the data.
#[derive(Clone, Debug)]
pub struct Scatter {
    /// A lower-triangular C, where C Cᵀ is the sum of the outer products of the centred rows.
    pub root: Mat<f64>,
    pub rows: usize,
    /// One fewer than the rows, if their mean is unknown.
    pub freedom: usize,
    pub rank: usize,
}

impl Scatter {
    /// The scatter of `data` around `loc`, or else around their mean. `epsilon` is their precision.
    pub fn of<T: Float>(
        cx: &Context,
        dim: usize,
        data: &View<T>,
        loc: Option<&View<f64>>,
        epsilon: f64,
    ) -> Result<Self> {
        let rows = match *data.shape() {
            [rows, columns] if columns == dim => rows,
            _ => {
                let each = "with a column for each of the prior's variables";
                return Err(data.wrong_shape(format!("must be (rows, {dim}), {each}")));
            }
        };
        let loc = loc.map(|loc| read_mean(cx, dim, loc)).transpose()?;
        let freedom = rows.saturating_sub(loc.is_none().into());
        if freedom == 0 {
            return Err(Obstacle::TooFewRows { rows }.into());
        }
        let mut summary = Summary::new(dim, rows, loc);
        cx.blocking(Cost::scalar(0), |cx| summary.read(cx, data))?;
        summary.check_columns()?;
        let root = Mat::from_fn(dim, dim, |i, j| summary.stack[(1 + j, 1 + i)]);
        let rank = rank(cx, &root, &summary.rounding(epsilon), freedom)?;
        Ok(Self { root, rows, freedom, rank })
    }
}

/// A finite mean for each variable, from one number or `dim` of them.
fn read_mean(cx: &Context, dim: usize, loc: &View<f64>) -> Result<Vec<f64>> {
    if !loc.shape().is_empty() && loc.shape() != [dim] {
        return Err(loc.wrong_shape(format!("must have a number for each of the {dim} variables")));
    }
    loc.require(cx, f64::is_finite, |mean| Violation::entry(&[], mean, "it must be finite"))?;
    Ok(loc.data.iter().cycle().take(dim).copied().collect())
}

/// What one pass over the data finds.
///
/// It factors the table [1, data − center] as Q R, a block of rows at a time, and keeps only R. The
/// column of ones takes out what is left of an unknown mean, so Cᵀ is R without its first row and
/// column. With a known mean that column is 1 only in a row of its own, and takes out nothing.
struct Summary {
    rows: usize,
    loc: Option<Vec<f64>>,
    /// R so far, and below it room for a block.
    stack: Mat<f64>,
    /// The least and the greatest number in each column.
    bounds: Vec<(f64, f64)>,
}

impl Summary {
    fn new(dim: usize, rows: usize, loc: Option<Vec<f64>>) -> Self {
        let mut stack = Mat::zeros(1 + dim + rows.min((4 * dim).max(256)), 1 + dim);
        stack[(0, 0)] = f64::from(loc.is_some());
        Self { rows, loc, stack, bounds: vec![(f64::INFINITY, f64::NEG_INFINITY); dim] }
    }

    fn read<T: Float>(&mut self, cx: &Context, data: &View<T>) -> Result<()> {
        let strides = &data.layout.strides;
        let cell = |row, column| T::wide(data.data[row * strides[0] + column * strides[1]]);
        let (top, block) = (self.stack.ncols(), self.stack.nrows() - self.stack.ncols());
        for first in (0..self.rows).step_by(block) {
            cx.check()?;
            let end = top + block.min(self.rows - first);
            self.stack.col_as_slice_mut(0)[top..end].fill(f64::from(self.loc.is_none()));
            for (column, bounds) in self.bounds.iter_mut().enumerate() {
                let (mut low, mut high) = *bounds;
                // The first row stands in for an unknown mean, so that a large mean costs no digits.
                let center = self.loc.as_ref().map_or(cell(0, column), |loc| loc[column]);
                let entries = &mut self.stack.col_as_slice_mut(1 + column)[top..end];
                for (row, entry) in (first..).zip(entries) {
                    let value = cell(row, column);
                    *entry = value - center;
                    if !(low..=high).contains(&value) {
                        if !value.is_finite() {
                            return Err(Obstacle::NotFinite { row, column, value }.into());
                        }
                        (low, high) = (low.min(value), high.max(value));
                    }
                }
                *bounds = (low, high);
            }
            self.triangularize(end);
        }
        Ok(())
    }

    /// Replaces R by the triangular factor of the first `height` rows of the stack.
    fn triangularize(&mut self, height: usize) {
        let width = self.stack.ncols();
        let panel = recommended_block_size::<f64>(height, width);
        let mut reflections = Mat::zeros(panel, width);
        let mut room = MemBuffer::new(temp_mat_scratch::<f64>(panel, width));
        let (rows, room) = (self.stack.subrows_mut(0, height), MemStack::new(&mut room));
        qr_in_place(rows, reflections.as_mut(), Par::Seq, room, Default::default());
        (0..width).for_each(|k| self.stack.col_as_slice_mut(k)[k + 1..width].fill(0.0));
    }

    fn check_columns(&self) -> Result<(), Obstacle> {
        for (column, &(low, high)) in self.bounds.iter().enumerate() {
            let center = self.loc.as_ref().map_or(low / 2.0 + high / 2.0, |loc| loc[column]);
            let reach = (high - center).max(center - low);
            if low == high && (self.rows > 1 || reach == 0.0) {
                return Err(Obstacle::Constant { column, value: low });
            } else if !(1.0 / WIDEST..=WIDEST).contains(&reach) {
                return Err(Obstacle::Extreme { column, reach, limit: WIDEST });
            }
        }
        Ok(())
    }

    /// How far rounding may have moved each row of C: that of the data, and that of the factorisation.
    fn rounding(&self, epsilon: f64) -> Vec<f64> {
        let (top, root_rows) = (self.stack.ncols(), (self.rows as f64).sqrt());
        // faer takes a remainder for 0 if it is under 16 roundings of its column for each row.
        let resolution = f64::EPSILON * (16.0 * self.stack.nrows() as f64 + root_rows);
        let columns = self.bounds.iter().zip(self.stack.get(..top, 1..).col_iter());
        let of_data = |largest: f64| epsilon * largest * root_rows / 2.0;
        columns
            .map(|(&(low, high), r)| of_data(high.max(-low)) + resolution * r.norm_l2())
            .collect()
    }
}

/// In how many directions the data vary by more than their `rounding`. Columns that are dependent
/// are refused, if there are enough rows to tell them apart.
fn rank(cx: &Context, root: &Mat<f64>, rounding: &[f64], freedom: usize) -> Result<usize> {
    let dim = root.nrows();
    let scaled = Mat::from_fn(dim, dim, |i, j| root[(i, j)] / rounding[i]);
    let lengths: Vec<_> = scaled.row_iter().map(|row| row.norm_l2()).collect();
    if let Some(column) = lengths.iter().position(|&length| length <= 1.0) {
        return Err(Obstacle::NearlyConstant { column }.into());
    }
    let (values, directions) = singular_directions(cx, scaled.as_ref())?;
    let rank = values.iter().filter(|&&value| value > 1.0).count().min(freedom);
    if rank < dim && dim <= freedom {
        // A column's share in the combinations that do not vary.
        let share = |k: usize| directions.get(rank.., k).norm_l2() * lengths[k];
        let largest = (0..dim).map(share).fold(0.0, f64::max);
        let columns = (0..dim).filter(|&k| share(k) > 1e-3 * largest).collect();
        return Err(Obstacle::Dependent { columns, surplus: dim - rank }.into());
    }
    Ok(rank)
}

/// The singular values of a square matrix, largest first, and its left singular vectors as rows.
pub fn singular_directions(cx: &Context, matrix: MatRef<f64>) -> Result<(Vec<f64>, Mat<f64>)> {
    let dim = matrix.nrows();
    let (mut values, mut vectors) = (Col::zeros(dim), Mat::zeros(dim, dim));
    cx.blocking(Cost::scalar(0), |_| {
        let (left, right) = (ComputeSvdVectors::Full, ComputeSvdVectors::No);
        let room = svd_scratch::<f64>(dim, dim, left, right, Par::Seq, Default::default());
        let (values, vectors) = (values.as_mut().as_diagonal_mut(), Some(vectors.as_mut()));
        let mut room = MemBuffer::new(room);
        svd(matrix, values, vectors, None, Par::Seq, MemStack::new(&mut room), Default::default())
            .map_err(|_| Obstacle::Unsolved { task: "a singular value decomposition" }.into())
    })?;
    Ok((values.iter().copied().collect(), vectors.transpose().to_owned()))
}
