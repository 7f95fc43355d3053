//! Reading a stream in order, as uniform or normal variates.

use super::stream::{SIDE, Stream, Tile};
use crate::math::{Pack, Real, lanewise, vectorized};

/// Variates from some place in a stream on. Variate i comes from the stream's word i, counted in
/// words as wide as `T`.
pub struct Reader<T> {
    stream: Stream,
    transform: fn(&mut [T]),
    /// Whole tiles from `base` on, then room for a pack to overrun.
    buffer: Vec<T>,
    /// The first index in `buffer` that starts a cache line.
    base: usize,
    /// The number of the tile at `base`.
    first_tile: u128,
    /// Counted from `base`: the next variate, the end of the variates, and the end of the raw
    /// words after them.
    next: usize,
    transformed: usize,
    generated: usize,
}

impl<T: Real> Reader<T> {
    const PER_TILE: usize = SIDE * T::LANES;
    const PAIR: usize = 2 * T::LANES;

    /// Uniform on (0, 1).
    pub fn uniform(stream: Stream, position: u128) -> Self {
        Self::new(stream, position, |words| lanewise!(words, |words| Pack::uniform(words.bits())))
    }

    /// Normal with variance ½, so that a square is Gamma(½).
    pub fn normal(stream: Stream, position: u128) -> Self {
        Self::new(stream, position, box_muller)
    }

    fn new(stream: Stream, position: u128, transform: fn(&mut [T])) -> Self {
        let per_tile = Self::PER_TILE as u128;
        let (first_tile, next) = (position / per_tile, (position % per_tile) as usize);
        Self {
            stream,
            transform,
            buffer: Vec::new(),
            base: 0,
            first_tile,
            next,
            transformed: 0,
            generated: 0,
        }
    }

    pub fn skip(&mut self, count: usize) {
        self.next += count;
    }

    /// The next `count` variates, followed by at least a pack of numbers to ignore.
    pub fn take(&mut self, count: usize) -> &[T] {
        if self.next + count > self.generated || self.buffer.is_empty() {
            self.generate(count);
        }
        let start = self.transformed.max(self.next - self.next % Self::PAIR);
        self.next += count;
        self.transformed = self.next.next_multiple_of(Self::PAIR);
        (self.transform)(&mut self.buffer[self.base..][start..self.transformed]);
        &self.buffer[self.base + self.next - count..]
    }

    /// Drops the tiles that are used up, and adds those that the next `count` variates need.
    fn generate(&mut self, count: usize) {
        let spent = self.next - self.next % Self::PER_TILE;
        let kept = self.base + self.generated.min(spent)..self.base + self.generated;
        self.first_tile += (spent / Self::PER_TILE) as u128;
        self.next -= spent;
        self.transformed = self.transformed.saturating_sub(spent);
        self.generated = (self.next + count).next_multiple_of(Self::PER_TILE);
        if self.buffer.len() < self.generated + 2 * T::LANES {
            self.buffer.resize(self.generated + 2 * T::LANES, T::ZERO);
            self.base = self.buffer.as_ptr().addr().wrapping_neg() % 64 / size_of::<T>();
        }
        self.buffer.copy_within(kept.clone(), self.base);
        let fresh = &mut self.buffer[self.base..][kept.len()..self.generated];
        let first_fresh = self.first_tile + (kept.len() / Self::PER_TILE) as u128;
        self.stream.fill(first_fresh, bytemuck::cast_slice_mut::<T, Tile>(fresh));
    }
}

/// Turns each two packs of random words, radii then angles, into two packs of independent normals
/// of variance ½, none of them 0.
///
/// The angle is drawn in the first octant, where short polynomials are accurate, and the top
/// three bits of its word reflect it into the others.
pub fn box_muller<T: Real>(words: &mut [T]) {
    // In one loop, each turn would be too long for the processor to overlap it with the next.
    vectorized!(|simd| for words in words.chunks_mut(64 * T::LANES) {
        for pair in words.chunks_exact_mut(2 * T::LANES) {
            (-Pack::<T, _>::uniform(Pack::load(simd, pair).bits()).ln_normal()).store(pair);
        }
        for pair in words.chunks_exact_mut(2 * T::LANES) {
            let (radius, angle) =
                (Pack::load(simd, pair).sqrt(), Pack::load(simd, &pair[T::LANES..]));
            let (sin, cos) =
                (Pack::<T, _>::uniform(angle.bits() << 3) * 0.5).sin_cos_right_angles();
            let sin = sin * radius.copysign(angle);
            let cos = cos * radius.copysign(Pack::from_bits(angle.bits() << 1));
            let swap = Pack::<T, _>::from_bits(angle.bits() << 2).is_negative();
            swap.select(sin, cos).store(pair);
            swap.select(cos, sin).store(&mut pair[T::LANES..]);
        }
    });
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::random::Purpose;

    #[test]
    fn variates_do_not_depend_on_how_they_are_read() {
        let stream = Stream::new(1.into(), Purpose::Direction);
        let all = Reader::<f32>::normal(stream, 0).take(9000)[..9000].to_vec();
        let (mut reader, mut position) = (Reader::<f32>::normal(stream, 300), 300);
        for (skipped, count) in [(0, 0), (0, 1), (0, 211), (0, 700), (3, 5), (2000, 3), (0, 4000)] {
            reader.skip(skipped);
            position += skipped + count;
            assert_eq!(reader.take(count)[..count], all[position - count..position]);
        }
    }

    fn extreme_words_give_ordinary_variates<T: Real>() {
        for (radius, angle) in [(0, 0), (0, u8::MAX), (u8::MAX, 0), (u8::MAX, u8::MAX)] {
            let word = |byte| bytemuck::pod_read_unaligned::<T>(&[byte; 8][..size_of::<T>()]);
            let mut normals = [vec![word(radius); T::LANES], vec![word(angle); T::LANES]].concat();
            let mut u = [word(radius)];
            box_muller(&mut normals);
            lanewise!(u, |u| Pack::uniform(u.bits()));
            assert!(
                normals.iter().all(|&z| (T::TINY..40.0).contains(&(z * z).wide())),
                "{normals:?}"
            );
            assert!(u[0] > T::ZERO && u[0] < T::ONE, "{u:?}");
        }
    }

    #[test]
    fn words_of_all_zeros_or_all_ones_are_harmless() {
        extreme_words_give_ordinary_variates::<f32>();
        extreme_words_give_ordinary_variates::<f64>();
    }
}
