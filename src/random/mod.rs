//! Random numbers with addresses: any one of them can be computed without those before it.

mod chain;
pub mod gamma;
mod normal;
mod reader;
pub mod stream;
mod student;
mod tails;

pub use chain::ChainUniforms;
pub use reader::Reader;
pub use stream::{Owner, Purpose, Seed, Stream};
pub use student::StudentSizes;
pub use tails::{FineTails, uniform};

use crate::batch::count;
use crate::error::{Error, Result};
use crate::math::Float;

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

    /// The address of item number `item` of this call, when a draw has `per_draw` items.
    pub fn address(&self, owner: Owner, per_draw: usize, item: usize) -> Address {
        let position = u128::from(self.start) * per_draw as u128 + item as u128;
        Address { seed: self.seed, owner, position }
    }
}

/// One place in each of an owner's streams.
#[derive(Clone, Copy)]
pub struct Address {
    seed: Seed,
    owner: Owner,
    pub position: u128,
}

impl Address {
    /// The address of part number `part` of this item, when every item has `parts`.
    pub fn part(self, parts: usize, part: usize) -> Self {
        Self { position: self.position * parts as u128 + part as u128, ..self }
    }

    pub fn stream(&self, purpose: Purpose) -> Stream {
        Stream::new(self.seed, self.owner, purpose)
    }

    /// Variates that are uniform on (0, 1), from here on.
    pub fn uniforms<T: Float>(&self, purpose: Purpose) -> Reader<T> {
        Reader::uniform(self.stream(purpose), self.position)
    }

    /// Normal variates of variance ½, from here on.
    pub fn normals<T: Float>(&self, purpose: Purpose) -> Reader<T> {
        Reader::normal(self.stream(purpose), self.position)
    }
}
