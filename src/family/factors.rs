//! What a law of correlation or covariance matrices can do besides.

use std::ops::Range;

use super::Family;
use crate::batch::{Context, Cost};
use crate::error::Result;
use crate::linalg::below_diagonal;
use crate::math::{Float, Slot};
use crate::random::Draws;

/// A law of matrices diag(σ) · L Lᵀ · diag(σ), where L is lower triangular with rows of length 1.
///
/// It only has to draw L and σ. Factors, full matrices and quadratic forms follow from those, in
/// [`distributions::matrices`](crate::distributions::matrices).
pub trait MatrixLaw<T: Float>: Family<T> {
    fn dim(&self) -> usize {
        self.event_shape()[0]
    }

    /// The cost of one row of a factor.
    fn row_cost(&self) -> Cost;

    /// How many consecutive factors cost no more than one, so that a thread takes them together.
    fn team_size(&self) -> usize {
        1
    }

    /// Writes diag(σ) · L of each draw.
    fn sample_factors(&self, cx: &Context, draws: &Draws, out: &mut [Slot<T>]) -> Result<()>;

    /// The rows of a call's factors, from factor number `first` on.
    fn factor_rows<'a>(
        &'a self,
        draws: &'a Draws,
        first: usize,
    ) -> Result<Box<dyn FactorRows<T> + 'a>>;

    /// For a law whose factors are cheaper with the variables in another order: the place of each
    /// variable in that order.
    fn pivots(&self) -> Option<&[usize]> {
        None
    }

    /// [`factor_rows`](Self::factor_rows) of the same matrices, with the variables in that order.
    fn pivoted_rows<'a>(
        &'a self,
        draws: &'a Draws,
        first: usize,
    ) -> Result<Box<dyn FactorRows<T> + 'a>> {
        self.factor_rows(draws, first)
    }

    fn fixed_entries(&self) -> Option<&FixedEntries<T>> {
        None
    }
}

/// The entries that all the correlation matrices of a law share.
pub struct FixedEntries<T> {
    /// A positive definite matrix that has them.
    pub center: Vec<T>,
    /// For each row, the columns that they are in, but for the diagonal.
    pub columns: Vec<Vec<u32>>,
    /// The places of other entries that have bounds, and those bounds.
    pub ranges: Vec<(usize, f64, f64)>,
}

/// One thread's source of consecutive rows.
pub trait FactorRows<T> {
    /// Writes a block of at most `most` rows of L to the start of `out`, and perhaps a little past
    /// them. Returns which rows they are, and the σ of each, or none for a correlation.
    fn next_block(&mut self, cx: &Context, most: usize, out: &mut [T]) -> Result<(RowBlock, &[T])>;
}

/// Consecutive rows of one factor, or all the rows of several.
#[derive(Clone, PartialEq)]
pub struct RowBlock {
    pub factors: usize,
    pub rows: Range<usize>,
}

impl RowBlock {
    /// About how many entries are made at once, so that their ingredients stay in cache.
    const ENTRIES: usize = 8192;
    /// The rows of a large factor that are made at once if threads share them.
    pub const SHARED_ROWS: usize = 512;

    /// The most rows that one thread makes at once. They fill whole packs, in either precision.
    pub fn most_rows(dim: usize) -> usize {
        Self::ENTRIES.div_ceil(dim).next_multiple_of(f32::LANES)
    }

    /// The largest block of at most `most` rows that starts at this `row` of a factor.
    pub fn starting_at(row: usize, dim: usize, most: usize) -> Self {
        let most = most.min(Self::most_rows(dim));
        if row == 0 && most >= dim {
            Self { factors: most / dim, rows: 0..dim }
        } else {
            Self { factors: 1, rows: row..dim.min(row + most) }
        }
    }

    pub fn row_count(&self) -> usize {
        self.factors * self.rows.len()
    }

    /// How many entries below the diagonal a factor has in this block before row k.
    #[inline(always)]
    pub fn entries_before(&self, k: usize) -> usize {
        below_diagonal(k) - below_diagonal(self.rows.start)
    }
}
