//! Random numbers with addresses: any one of them can be computed without those before it.

pub mod gamma;
mod normal;
mod reader;
pub mod stream;

pub use reader::Reader;
pub use stream::{Purpose, Seed, Stream};

use crate::batch::count;
use crate::error::{Error, Result};

/// Which draws a call asks for.
#[derive(Clone, Copy)]
pub struct Draws<'a> {
    pub seed: Seed,
    /// The number of the first draw.
    pub start: u64,
    /// The sample shape, over which draws are numbered in C order.
    pub shape: &'a [usize],
}

impl<'a> Draws<'a> {
    /// No draw has a number this large.
    pub const LIMIT: u64 = 1 << 48;

    pub fn new(seed: Seed, start: u64, shape: &'a [usize]) -> Result<Self> {
        Error::check_limit(
            "start + draws",
            i128::from(start) + count(shape) as i128,
            0,
            Self::LIMIT,
        )?;
        Ok(Self { seed, start, shape })
    }

    /// The place in a stream of item `item` of this call, when a draw has `per_draw` items.
    pub fn position(&self, per_draw: usize, item: usize) -> u128 {
        u128::from(self.start) * per_draw as u128 + item as u128
    }

    pub fn stream(&self, purpose: Purpose) -> Stream {
        Stream::new(self.seed, purpose)
    }
}
