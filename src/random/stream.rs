//! The counter-based generator: ChaCha8, read in tiles.
//!
//! A stream is a sequence of 32-bit words. The seed is ChaCha's key, and state words 12 to 15 are
//! one little-endian 128-bit counter:
//!
//! ```text
//! bits 127..120 purpose    bits 119..112 attempt    bits 111..104 owner    bits 103..0 block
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

/// The law that a set of streams belongs to, so that no two laws share random bits.
///
/// A block's number is far below 2¹⁰⁴, since a seed has 2⁴⁸ draws and one draw must fit in memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Owner(pub u8);

impl Owner {
    /// The LKJ, half-Cauchy and categorical laws, whose purposes keep them apart.
    pub const SHARED: Self = Self(0);
    // Numbers from 64 on are the scale laws', each of which declares its own.
}

/// What one of an owner's streams is for.
#[derive(Clone, Copy)]
pub enum Purpose {
    /// The main variates of a scale law by itself.
    Scale = 1,
    Categorical = 2,
    /// The normals that give a row of an LKJ factor its direction.
    Direction = 3,
    GammaNormal = 4,
    GammaUniform = 5,
    GammaBoost = 6,
    GammaRetry = 7,
    /// The main variates of a scale distribution that is a covariance's prior.
    CovarianceScale = 8,
    Gumbel = 9,
    /// The fixed vectors that estimate how near a matrix is to singular.
    Probe = 10,
    /// The key of the generator that a chain of NUTS runs on.
    ChainKey = 11,
    /// Another try at a variate that fell far into a tail.
    TailRedraw = 16,
    /// The moves of a Gibbs sampler.
    Sweep = 19,
}

/// One seed's words for one owner and purpose.
#[derive(Clone, Copy)]
pub struct Stream {
    pub key: [u32; 8],
    owner: Owner,
    purpose: Purpose,
}

impl Stream {
    pub fn new(seed: Seed, owner: Owner, purpose: Purpose) -> Self {
        Self { key: seed.0, owner, purpose }
    }

    /// State words 12 to 15 of a block.
    pub fn counter(&self, attempt: u8, block: u128) -> [u32; 4] {
        debug_assert!(block < 1 << 104);
        let address = u32::from_be_bytes([0, self.purpose as u8, attempt, self.owner.0]);
        let counter = u128::from(address) << 104 | block;
        [0, 32, 64, 96].map(|shift| (counter >> shift) as u32)
    }

    /// Writes consecutive tiles, from number `first` on.
    pub fn fill(&self, first: u128, tiles: &mut [Tile]) {
        // Between carries only word 12 changes, so most of the first round leaves the loop.
        let before_carry = (1 << 28) - (first % (1 << 28)) as usize;
        let (tiles, later) = tiles.split_at_mut(before_carry.min(tiles.len()));
        let counter = self.counter(0, first * SIDE as u128);
        vectorized!(|simd| consecutive_blocks(simd, self.key, counter, tiles));
        if !later.is_empty() {
            self.fill(first + before_carry as u128, later);
        }
    }

    /// Writes up to sixteen blocks, of any numbers, side by side.
    pub fn scattered(&self, attempt: u8, blocks: impl Iterator<Item = u128>, tile: &mut Tile) {
        let mut count = 0;
        for block in blocks {
            let counter = self.counter(attempt, block);
            tile[12..].iter_mut().zip(counter).for_each(|(row, word)| row[count] = word);
            count += 1;
        }
        self.encrypt_counters(count, tile);
    }

    /// Apart from its generic caller, so that the cipher is compiled once.
    fn encrypt_counters(&self, count: usize, tile: &mut Tile) {
        vectorized!(|simd| counted_blocks(simd, self.key, count, tile));
    }
}

/// A block in each lane. Sixteen vectors fill the register file, so they have the native width.
type State<S> = [<S as Simd>::u32s; 16];

#[inline(always)]
fn initial_state<S: Simd>(simd: S, key: [u32; 8], counter: [u32; 4]) -> State<S> {
    let mut state = [S::u32s::splat(simd, 0); 16];
    for (word, lanes) in state.iter_mut().enumerate() {
        *lanes = match word {
            0..4 => S::u32s::splat(simd, CHACHA_CONSTANTS[word]),
            4..12 => S::u32s::splat(simd, key[word - 4]),
            _ => S::u32s::splat(simd, counter[word - 12]),
        };
    }
    state
}

#[inline(always)]
fn consecutive_blocks<S: Simd>(simd: S, key: [u32; 8], counter: [u32; 4], tiles: &mut [Tile]) {
    let mut input = initial_state(simd, key, counter);
    input[12] += S::u32s::from_fn(simd, |lane| lane as u32);
    for tile in tiles {
        for first in (0..SIDE).step_by(S::u32s::LEN) {
            chacha::<S>(&input, tile, first);
            input[12] += S::u32s::LEN as u32;
        }
    }
}

/// Makes at least the first `count` blocks of a tile that holds their counters.
#[inline(always)]
fn counted_blocks<S: Simd>(simd: S, key: [u32; 8], count: usize, tile: &mut Tile) {
    let mut input = initial_state(simd, key, [0; 4]);
    for first in (0..count).step_by(S::u32s::LEN) {
        for word in 12..16 {
            input[word] = S::u32s::from_slice(simd, &tile[word][first..][..S::u32s::LEN]);
        }
        chacha::<S>(&input, tile, first);
    }
}

/// Writes the blocks of `input` to a tile, from its block `first` on.
#[inline(always)]
fn chacha<S: Simd>(input: &State<S>, tile: &mut Tile, first: usize) {
    let mut state = *input;
    double_round::<S>(&mut state);
    double_round::<S>(&mut state);
    double_round::<S>(&mut state);
    double_round::<S>(&mut state);
    for word in 0..16 {
        (state[word] + input[word]).store_slice(&mut tile[word][first..][..S::u32s::LEN]);
    }
}

#[inline(always)]
fn double_round<S: Simd>(state: &mut State<S>) {
    round::<S>(state, [[0, 4, 8, 12], [1, 5, 9, 13], [2, 6, 10, 14], [3, 7, 11, 15]]);
    round::<S>(state, [[0, 5, 10, 15], [1, 6, 11, 12], [2, 7, 8, 13], [3, 4, 9, 14]]);
}

/// Four quarter rounds in step, so that their chains of dependent operations overlap.
#[inline(always)]
fn round<S: Simd>(state: &mut State<S>, quarters: [[usize; 4]; 4]) {
    step::<S>(state, quarters, [0, 1, 3], 16);
    step::<S>(state, quarters, [2, 3, 1], 12);
    step::<S>(state, quarters, [0, 1, 3], 8);
    step::<S>(state, quarters, [2, 3, 1], 7);
}

#[inline(always)]
fn step<S: Simd>(
    state: &mut State<S>,
    quarters: [[usize; 4]; 4],
    [sum, term, mixed]: [usize; 3],
    bits: u32,
) {
    for words in quarters {
        state[words[sum]] += state[words[term]];
    }
    for words in quarters {
        state[words[mixed]] ^= state[words[sum]];
    }
    for words in quarters {
        let word = state[words[mixed]];
        state[words[mixed]] = word << bits | word >> (32 - bits);
    }
}

#[cfg(test)]
mod tests {
    use rand::{Rng, SeedableRng};

    use super::*;

    #[test]
    fn the_zero_key_gives_the_published_keystream() {
        let mut tile = [[0; SIDE]; SIDE];
        vectorized!(|simd| counted_blocks(simd, [0; 8], 1, &mut tile));
        let start = [tile[0][0], tile[1][0], tile[2][0], tile[3][0]].map(u32::swap_bytes);
        assert_eq!(start, [0x3e00_ef2f, 0x895f_40d6, 0x7f5b_b8e8, 0x1f09_a5a1]);
    }

    #[test]
    fn words_have_the_documented_addresses() {
        let key: [u8; 32] = std::array::from_fn(|i| 7 * i as u8 + 1);
        let reference = |purpose: u64, attempt: u64, block: u128, word: u128| {
            let mut rng = rand_chacha::ChaCha8Rng::from_seed(key);
            rng.set_stream(purpose << 56 | attempt << 48 | 65 << 40 | (block >> 64) as u64);
            rng.set_word_pos(u128::from(block as u64) * 16 + word);
            rng.next_u32()
        };
        let mut tiles = [[[0; SIDE]; SIDE]; 2];
        for first in [0, (1 << 28) - 1, (1 << 60) - 1, 1 << 99] {
            Stream::new(key.into(), Owner(65), Purpose::Direction).fill(first, &mut tiles);
            for (w, &word) in (first * 256..).zip(tiles.as_flattened().as_flattened()) {
                assert_eq!(word, reference(3, 0, w / 256 * 16 + w % 16, w / 16 % 16));
            }
        }
        let blocks = [5, 1 << 70, 3];
        Stream::new(key.into(), Owner(65), Purpose::GammaRetry).scattered(
            2,
            blocks.into_iter(),
            &mut tiles[0],
        );
        for (lane, block) in blocks.into_iter().enumerate() {
            assert_eq!(tiles[0][9][lane], reference(7, 2, block, 9));
        }
    }
}
