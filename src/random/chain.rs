//! The uniform variates of Markov chains that run side by side.

use super::stream::{SIDE, Stream};
use super::{Address, Purpose};
use crate::math::{Float, Pack, Simd, Wide};

/// Variates on (0, 1) for consecutive chains, with one chain in each lane.
///
/// Variate i of chain n has word i mod 16 of the blocks 2⁵⁰ ⌊i/16⌋ + 2n and the next as its halves.
/// So a chain has the same variates in any lane, and however long it runs.
pub struct ChainUniforms {
    stream: Stream,
    /// The first block of the next tile.
    block: u128,
    tile: [[f64; f64::LANES]; SIDE],
    used: usize,
}

impl ChainUniforms {
    /// For the chains from the `first` on.
    pub fn new(first: Address) -> Self {
        let (stream, block) = (first.stream(Purpose::Sweep), 2 * first.position);
        Self { stream, block, tile: Default::default(), used: SIDE }
    }

    #[inline(always)]
    pub fn next<S: Simd>(&mut self, simd: S) -> Wide<S> {
        if self.used == SIDE {
            let blocks = self.block..self.block + SIDE as u128;
            self.stream.scattered(0, blocks, bytemuck::cast_mut(&mut self.tile));
            (self.block, self.used) = (self.block + (1 << 50), 0);
        }
        self.used += 1;
        Pack::uniform(Pack::<f64, S>::load(simd, &self.tile[self.used - 1]).bits())
    }
}
