//! The one way to say where a matrix lies in memory.

use std::ops::Range;

/// Where the nonzero entries of a triangular matrix lie.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Triangle {
    Upper,
    Lower,
}

/// A borrowed matrix, whose entry (i, j) is `data[i * row_stride + j * column_stride]`.
///
/// Transposing it or taking a block of it moves no numbers.
#[derive(Clone, Copy)]
pub struct Matrix<'a, T> {
    pub(super) data: &'a [T],
    pub(super) rows: usize,
    pub(super) columns: usize,
    pub(super) row_stride: usize,
    pub(super) column_stride: usize,
    pub(super) triangle: Option<Triangle>,
}

impl<'a, T: Copy> Matrix<'a, T> {
    /// The matrix that `data` starts with, row by row.
    #[inline(always)]
    pub fn new(data: &'a [T], rows: usize, columns: usize) -> Self {
        Self::strided(data, [rows, columns], [columns, 1])
    }

    /// The square matrix that `data` starts with, row by row.
    #[inline(always)]
    pub fn square(data: &'a [T], dim: usize) -> Self {
        Self::new(data, dim, dim)
    }

    /// A matrix of this shape, with these steps from one row and from one column to the next.
    #[inline(always)]
    pub fn strided(data: &'a [T], [rows, columns]: [usize; 2], strides: [usize; 2]) -> Self {
        let [row_stride, column_stride] = strides;
        Self { data, rows, columns, row_stride, column_stride, triangle: None }
    }

    /// Promises that the matrix holds zeros outside a `triangle`, so that a product may skip them.
    #[inline(always)]
    pub fn triangular(self, triangle: Triangle) -> Self {
        Self { triangle: Some(triangle), ..self }
    }

    #[inline(always)]
    pub fn transposed(self) -> Self {
        let triangle = self.triangle.map(|triangle| match triangle {
            Triangle::Upper => Triangle::Lower,
            Triangle::Lower => Triangle::Upper,
        });
        let strides = [self.column_stride, self.row_stride];
        Self { triangle, ..Self::strided(self.data, [self.columns, self.rows], strides) }
    }

    /// Some `rows` and `columns`, which are no longer taken to be triangular.
    #[inline(always)]
    pub fn block(self, rows: Range<usize>, columns: Range<usize>) -> Self {
        debug_assert!(rows.end <= self.rows && columns.end <= self.columns);
        let start = rows.start * self.row_stride + columns.start * self.column_stride;
        // An empty block may start beyond the last number.
        let data = self.data.get(start..).unwrap_or_default();
        Self::strided(data, [rows.len(), columns.len()], [self.row_stride, self.column_stride])
    }

    /// The number of rows, and of columns.
    #[inline(always)]
    pub fn shape(&self) -> [usize; 2] {
        [self.rows, self.columns]
    }

    #[inline(always)]
    pub fn get(&self, row: usize, column: usize) -> T {
        self.data[row * self.row_stride + column * self.column_stride]
    }

    /// One row, of a matrix that lies row by row.
    #[inline(always)]
    pub(super) fn row(&self, row: usize) -> &'a [T] {
        debug_assert!(self.column_stride == 1);
        &self.data[row * self.row_stride..][..self.columns]
    }

    /// The columns in which some `rows` may have entries other than 0.
    #[inline(always)]
    pub(super) fn nonzero_columns(&self, rows: &Range<usize>) -> Range<usize> {
        match self.triangle {
            None => 0..self.columns,
            Some(Triangle::Upper) => rows.start..self.columns,
            Some(Triangle::Lower) => 0..rows.end.min(self.columns),
        }
    }
}
