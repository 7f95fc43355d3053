//! How factors are shared among workgroups, each of which keeps some rows in its own memory.
//!
//! A *panel* is as many whole factors as fit there or, if not even one does, as many consecutive
//! rows of one. A device's panels depend only on the dimension, so a draw's sums have the same
//! order in any call.

use std::ops::Range;

use bytemuck::{Pod, Zeroable};

use super::shader::WORKGROUP;
use crate::error::{Error, Result};
use crate::linalg::below_diagonal;

/// A row takes these beside its normals: one for its 1/length, and one for its diagonal entry.
const WORDS_PER_ROW: usize = 2;
/// With more parts, adding them up would take longer than making one.
const MOST_PARTS: usize = 32;
/// Those that share one drawing of a full panel. Further ones go to other workgroups, which draw it
/// again: that costs little beside so many products, and keeps a large device busy with few factors.
const PORTFOLIOS_PER_PANEL: usize = 32;

/// The panels of one dimension.
pub struct Panels {
    /// The most in a panel.
    pub factors: usize,
    /// Those of one factor, from its last rows to its first.
    pub levels: Vec<Level>,
    /// A quadratic form has a partial sum for each column that each level reaches.
    pub sums_per_form: usize,
}

/// The rows of a factor that are in one panel. Its namesake in `panel.wgsl` is its twin.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Level {
    top: u32,
    /// The row after its last, and so the number of columns that it reaches.
    bottom: u32,
    /// The invocations that share a row's Σz².
    parts: u32,
    /// Those of a form's partial sums that come before its own.
    sums_before: u32,
}

impl Panels {
    /// For workgroups with so many `words` of memory.
    pub fn new(dim: usize, words: usize) -> Result<Self> {
        // Where rows are few, each invocation also needs a word for its part of a Σz².
        let room = words.saturating_sub(WORKGROUP);
        let most_columns = (room + 1).saturating_sub(WORDS_PER_ROW);
        Error::check_limit("dim on this device", dim as i128, 2, most_columns as u64)?;

        let factors = (room / words_of(0..dim)).max(1);
        let (mut levels, mut sums, mut bottom) = (Vec::new(), 0, dim);
        while bottom > 0 {
            let height = (1..=bottom).take_while(|n| words_of(bottom - n..bottom) <= room).count();
            levels.push(Level {
                top: (bottom - height) as u32,
                bottom: bottom as u32,
                parts: (WORKGROUP / (factors * height)).clamp(1, MOST_PARTS) as u32,
                sums_before: sums as u32,
            });
            sums += bottom;
            bottom -= height;
        }
        Ok(Self { factors, levels, sums_per_form: sums })
    }

    /// Those of so many factors.
    pub fn count(&self, factors: usize) -> usize {
        factors.div_ceil(self.factors) * self.levels.len()
    }

    /// In a chunk of so many factors, which may be too few to fill a panel.
    pub fn portfolios_per_workgroup(&self, factors: usize) -> usize {
        PORTFOLIOS_PER_PANEL * (self.factors / factors).max(1)
    }
}

/// The workgroup memory that some rows of a factor take.
fn words_of(rows: Range<usize>) -> usize {
    below_diagonal(rows.end) - below_diagonal(rows.start) + WORDS_PER_ROW * rows.len()
}
