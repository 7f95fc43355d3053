//! The scatter matrix of some rows, as a triangular root, and its rank.

use faer::dyn_stack::{MemBuffer, MemStack};
use faer::linalg::qr::no_pivoting::factor::{qr_in_place, recommended_block_size};
use faer::linalg::svd::{ComputeSvdVectors, svd, svd_scratch};
use faer::linalg::temp_mat_scratch;
use faer::{Col, Mat, MatRef, Par};

use super::{Survey, Table};
use crate::batch::{Context, Cost};
use crate::error::{Obstacle, Result};
use crate::linalg::{Dense, add_scaled, scale};

/// All that a normal likelihood needs of complete rows.
#[derive(Clone, Debug)]
pub struct Scatter {
    /// A lower-triangular C, where C Cᵀ is the sum of the outer products of the centred rows.
    pub root: Mat<f64>,
    pub rows: usize,
    /// The rows, less their unknown means.
    pub freedom: usize,
    pub rank: usize,
    /// The mean of each group, and how many rows it is worth. A known mean is worth ∞.
    pub means: Dense,
    pub weights: Vec<f64>,
}

impl Scatter {
    /// The scatter of some `columns`, over the rows that have all of them. With it come those
    /// columns that are linearly dependent, if there are enough rows to tell.
    pub(super) fn of(
        cx: &Context,
        table: &Table,
        survey: &Survey,
        columns: &[usize],
    ) -> Result<(Self, Vec<usize>)> {
        let (dim, groups) = (columns.len(), survey.means.rows);
        // The survey's mean is taken off first, so that a large mean costs no digits.
        let each_row = |work: &mut dyn FnMut(usize, &mut [f64])| {
            let mut shifted = vec![0.0; dim];
            table.each_row(cx, |_, group, cells| {
                let (origin, mut is_whole) = (&survey.means[group], true);
                for (out, &column) in shifted.iter_mut().zip(columns) {
                    *out = cells[column] - origin[column];
                    is_whole &= !out.is_nan();
                }
                is_whole.then(|| work(group, &mut shifted));
            })
        };
        let (mut offsets, mut weights) = (Dense::zeros([groups, dim])?, vec![0.0; groups]);
        each_row(&mut |group, shifted| {
            add_scaled(&mut offsets[group], 1.0, shifted);
            weights[group] += 1.0;
        })?;
        let rows = weights.iter().sum::<f64>() as usize;
        if table.loc().is_some() {
            weights[0] = f64::INFINITY;
        }
        (0..groups).for_each(|group| scale(&mut offsets[group], weights[group].max(1.0).recip()));
        let freedom = rows - weights.iter().filter(|it| it.is_normal()).count();

        let mut stack = Stack::new(dim, rows);
        each_row(&mut |group, shifted| stack.push(1.0, shifted, &offsets[group]))?;
        let root = stack.take_root();
        // How far rounding may have moved a row of C: that of the data, and that of the
        // factorisation, which takes a remainder for 0 if it is under 16 roundings for each row.
        let root_rows = (rows.max(1) as f64).sqrt();
        let resolution = f64::EPSILON * (16.0 * stack.rows.nrows() as f64 + root_rows);
        let epsilon = |k: usize| table.epsilons.get(columns[k]).map_or(f64::EPSILON, |&it| it);
        let of_data = |k: usize| epsilon(k) * survey.magnitudes[columns[k]] * root_rows / 2.0;
        let rounding = |k: usize| of_data(k) + resolution * root.row(k).norm_l2();
        let (rank, dependent) = rank(cx, &root, &Vec::from_iter((0..dim).map(rounding)), freedom)?;

        let means =
            Dense::from_fn([groups, dim], |g, k| survey.means[g][columns[k]] + offsets[g][k])?;
        let dependent = dependent.into_iter().map(|k| columns[k]).collect();
        Ok((Self { root, rows, freedom, rank, means, weights }, dependent))
    }
}

/// Factors a table as Q R, a block of rows at a time, and keeps only R. That loses half as many
/// digits as adding up outer products would.
pub struct Stack {
    /// R so far, and below it room for a block.
    rows: Mat<f64>,
    height: usize,
}

impl Stack {
    /// For about so many `rows`.
    pub fn new(dim: usize, rows: usize) -> Self {
        Self { rows: Mat::zeros(dim + rows.clamp(1, (4 * dim).max(512)), dim), height: dim }
    }

    /// Starts from the rows that have this lower-triangular `root`.
    pub fn start_from(&mut self, root: &Mat<f64>) {
        self.rows.subrows_mut(0, root.nrows()).copy_from(root.transpose());
    }

    /// Adds the row `factor` · (`row` − `center`).
    pub fn push(&mut self, factor: f64, row: &[f64], center: &[f64]) {
        if self.height == self.rows.nrows() {
            self.triangularize();
        }
        let places = self.rows.row_mut(self.height).iter_mut();
        places.zip(row).zip(center).for_each(|((out, x), center)| *out = factor * (x - center));
        self.height += 1;
    }

    /// Rᵀ, with no negative number on its diagonal. It leaves the stack empty.
    pub fn take_root(&mut self) -> Mat<f64> {
        self.triangularize();
        let (dim, r) = (self.height, &mut self.rows);
        let root = Mat::from_fn(dim, dim, |i, j| r[(j, i)] * r[(j, j)].signum());
        r.subrows_mut(0, dim).fill(0.0);
        root
    }

    fn triangularize(&mut self) {
        let dim = self.rows.ncols();
        let panel = recommended_block_size::<f64>(self.height, dim);
        let mut reflections = Mat::zeros(panel, dim);
        let mut room = MemBuffer::new(temp_mat_scratch::<f64>(panel, dim));
        let (rows, room) = (self.rows.subrows_mut(0, self.height), MemStack::new(&mut room));
        qr_in_place(rows, reflections.as_mut(), Par::Seq, room, Default::default());
        (0..dim).for_each(|k| self.rows.col_as_slice_mut(k)[k + 1..dim].fill(0.0));
        self.height = dim;
    }
}

/// In how many directions the data vary by more than their `rounding`, and the columns that take
/// part in the other directions. Too few rows leave none, or only a column that does not vary.
fn rank(
    cx: &Context,
    root: &Mat<f64>,
    rounding: &[f64],
    freedom: usize,
) -> Result<(usize, Vec<usize>)> {
    let dim = root.nrows();
    let scaled = Mat::from_fn(dim, dim, |i, j| root[(i, j)] / rounding[i].max(f64::MIN_POSITIVE));
    let lengths: Vec<_> = scaled.row_iter().map(|row| row.norm_l2()).collect();
    let (values, directions) = singular_directions(cx, scaled.as_ref())?;
    let rank = values.iter().filter(|&&value| value > 1.0).count().min(freedom);
    let constant = lengths.iter().position(|&length| length <= 1.0 && freedom > 0);
    if constant.is_some() || rank == dim || freedom < dim {
        return Ok((rank, constant.into_iter().collect()));
    }
    // A column's share in the combinations that do not vary.
    let share = |k: usize| directions.get(rank.., k).norm_l2() * lengths[k];
    let largest = (0..dim).map(share).fold(0.0, f64::max);
    Ok((rank, (0..dim).filter(|&k| share(k) > 1e-3 * largest).collect()))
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
