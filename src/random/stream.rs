//! The counter-based generator: ChaCha8, read in tiles.
//!
//! A stream is a sequence of 32-bit words. The seed is ChaCha's key, and state words 12 to 15 are
//! one little-endian 128-bit counter:
//!
//! ```text
//! bits 127..120  purpose    bits 119..112  attempt    bits 111..0  block
//! ```
//!
//! Sixteen consecutive blocks are interleaved into a tile of 256 words, because that is how they
//! leave the vector registers: word `w` of a stream is word `w / 16 % 16` of block
//! `w / 256 * 16 + w % 16`. A 64-bit word is two neighbours, low half first.

use fearless_simd::prelude::*;

use crate::math::vectorized;

/// The blocks in a tile, and the words in a block.
pub const SIDE: usize = 16;
/// "expand 32-byte k".
pub const CHACHA_CONSTANTS: [u32; 4] = [0x6170_7865, 0x3320_646e, 0x7962_2d32, 0x6b20_6574];
pub const DOUBLE_ROUNDS: usize = 4;

/// Sixteen blocks side by side: `tile[word][block]`.
pub type Tile = [[u32; SIDE]; SIDE];

/// The key of a call's random numbers, made from a `u64` or from 32 bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Seed([u32; 8]);

impl Seed {
    /// A seed from any generator.
    pub fn from_rng<R: rand::Rng + ?Sized>(rng: &mut R) -> Self {
        let mut bytes = [0; 32];
        rng.fill_bytes(&mut bytes);
        bytes.into()
    }
}

impl From<u64> for Seed {
    fn from(seed: u64) -> Self {
        Self([seed as u32, (seed >> 32) as u32, 0, 0, 0, 0, 0, 0])
    }
}

impl From<[u8; 32]> for Seed {
    fn from(bytes: [u8; 32]) -> Self {
        Self(std::array::from_fn(|i| u32::from_le_bytes(bytes.as_chunks().0[i])))
    }
}

/// What a stream is for. No two uses share random bits.
#[derive(Clone, Copy)]
pub enum Purpose {
    HalfCauchy = 1,
    Categorical = 2,
    /// The normals that give a row of an LKJ factor its direction.
    Direction = 3,
    GammaNormal = 4,
    GammaUniform = 5,
    GammaBoost = 6,
    GammaRetry = 7,
    CovarianceScale = 8,
    Gumbel = 9,
}

/// One seed's words for one purpose.
#[derive(Clone, Copy)]
pub struct Stream {
    pub key: [u32; 8],
    purpose: Purpose,
}

impl Stream {
    pub fn new(seed: Seed, purpose: Purpose) -> Self {
        Self { key: seed.0, purpose }
    }

    /// State words 12 to 15 of a block.
    pub fn counter(&self, attempt: u8, block: u128) -> [u32; 4] {
        let counter = (self.purpose as u128) << 120 | u128::from(attempt) << 112 | block;
        [0, 32, 64, 96].map(|shift| (counter >> shift) as u32)
    }

    /// Writes consecutive tiles, from number `first` on.
    pub fn fill(&self, first: u128, tiles: &mut [Tile]) {
        for (number, tile) in (first..).zip(tiles.iter_mut()) {
            let [low, high @ ..] = self.counter(0, number * SIDE as u128);
            tile[12] = std::array::from_fn(|block| low + block as u32);
            tile[13..].iter_mut().zip(high).for_each(|(row, word)| row.fill(word));
        }
        self.encrypt(tiles, SIDE);
    }

    /// Writes up to sixteen blocks, of any numbers, side by side.
    pub fn scattered(&self, attempt: u8, blocks: impl Iterator<Item = u128>, tile: &mut Tile) {
        let mut count = 0;
        for block in blocks {
            let counter = self.counter(attempt, block);
            tile[12..].iter_mut().zip(counter).for_each(|(row, word)| row[count] = word);
            count += 1;
        }
        self.encrypt(std::slice::from_mut(tile), count);
    }

    /// Turns at least the first `blocks` of each tile, given their counters, into random words.
    #[inline(never)]
    fn encrypt(&self, tiles: &mut [Tile], blocks: usize) {
        vectorized!(|simd| for tile in tiles {
            chacha(simd, &self.key, tile, blocks);
        });
    }
}

/// Sixteen vectors of state fill the register file, so this kernel alone has the native width.
#[inline(always)]
fn chacha<S: Simd>(simd: S, key: &[u32; 8], tile: &mut Tile, blocks: usize) {
    let width = S::u32s::LEN;
    for first in (0..SIDE).step_by(width).take_while(|&first| first < blocks) {
        let mut input = [S::u32s::splat(simd, 0); 16];
        for (word, input) in input.iter_mut().enumerate() {
            *input = match word {
                0..4 => S::u32s::splat(simd, CHACHA_CONSTANTS[word]),
                4..12 => S::u32s::splat(simd, key[word - 4]),
                _ => S::u32s::from_slice(simd, &tile[word][first..first + width]),
            };
        }
        let mut state = input;
        for _ in 0..DOUBLE_ROUNDS {
            quarter_round::<S>(&mut state, [0, 4, 8, 12]);
            quarter_round::<S>(&mut state, [1, 5, 9, 13]);
            quarter_round::<S>(&mut state, [2, 6, 10, 14]);
            quarter_round::<S>(&mut state, [3, 7, 11, 15]);
            quarter_round::<S>(&mut state, [0, 5, 10, 15]);
            quarter_round::<S>(&mut state, [1, 6, 11, 12]);
            quarter_round::<S>(&mut state, [2, 7, 8, 13]);
            quarter_round::<S>(&mut state, [3, 4, 9, 14]);
        }
        for word in 0..16 {
            (state[word] + input[word]).store_slice(&mut tile[word][first..first + width]);
        }
    }
}

#[inline(always)]
fn quarter_round<S: Simd>(state: &mut [S::u32s; 16], [a, b, c, d]: [usize; 4]) {
    for (sum, term, mixed, bits) in [(a, b, d, 16), (c, d, b, 12), (a, b, d, 8), (c, d, b, 7)] {
        state[sum] += state[term];
        let word = state[mixed] ^ state[sum];
        state[mixed] = word << bits | word >> (32 - bits);
    }
}

#[cfg(test)]
mod tests {
    use rand::{Rng, SeedableRng};

    use super::*;

    #[test]
    fn the_zero_key_gives_the_published_keystream() {
        let mut tile = [[0; SIDE]; SIDE];
        Stream::new(0.into(), Purpose::HalfCauchy).encrypt(std::slice::from_mut(&mut tile), 1);
        let start = [tile[0][0], tile[1][0], tile[2][0], tile[3][0]].map(u32::swap_bytes);
        assert_eq!(start, [0x3e00_ef2f, 0x895f_40d6, 0x7f5b_b8e8, 0x1f09_a5a1]);
    }

    #[test]
    fn words_have_the_documented_addresses() {
        let key: [u8; 32] = std::array::from_fn(|i| 7 * i as u8 + 1);
        let reference = |purpose: u64, attempt: u64, block: u128, word: u128| {
            let mut rng = rand_chacha::ChaCha8Rng::from_seed(key);
            rng.set_stream(purpose << 56 | attempt << 48 | (block >> 64) as u64);
            rng.set_word_pos(u128::from(block as u64) * 16 + word);
            rng.next_u32()
        };
        let mut tiles = [[[0; SIDE]; SIDE]; 2];
        for first in [0, (1 << 28) - 1, (1 << 60) - 1, 1 << 100] {
            Stream::new(key.into(), Purpose::Direction).fill(first, &mut tiles);
            for (w, &word) in (first * 256..).zip(tiles.as_flattened().as_flattened()) {
                assert_eq!(word, reference(3, 0, w / 256 * 16 + w % 16, w / 16 % 16));
            }
        }
        let blocks = [5, 1 << 70, 3];
        Stream::new(key.into(), Purpose::GammaRetry).scattered(
            2,
            blocks.into_iter(),
            &mut tiles[0],
        );
        for (lane, block) in blocks.into_iter().enumerate() {
            assert_eq!(tiles[0][9][lane], reference(7, 2, block, 9));
        }
    }
}
