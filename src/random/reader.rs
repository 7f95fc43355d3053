//! Reading a stream in order, as uniform or normal variates.

use super::stream::{SIDE, Stream, Tile};
use crate::math::{Bits, Pack, Real, Simd, lanewise, vectorized};

/// Variates from some place in a stream on. Variate i comes from the stream's word i, counted in
/// words as wide as `T`.
pub struct Reader<T> {
    stream: Stream,
    transform: fn(&mut [T]),
    /// Whole tiles from `base` on, then room for a pack to overrun.
    buffer: Vec<T>,
    /// The first index in `buffer` that starts a cache line.
    base: usize,
    /// The number of the tile at `base`, and how many tiles are there.
    first_tile: u128,
    tiles: usize,
    /// The next variate, counted from `base`.
    next: usize,
}

impl<T: Real> Reader<T> {
    const PER_TILE: usize = SIDE * T::LANES;

    /// Uniform on (0, 1).
    pub fn uniform(stream: Stream, position: u128) -> Self {
        Self::new(stream, position, |words| lanewise!(words, |words| Pack::uniform(words.bits())))
    }

    /// Normal with variance ½, so that a square is Gamma(½). Each two packs of words, radii then
    /// angles, give two packs of variates.
    pub fn normal(stream: Stream, position: u128) -> Self {
        Self::new(stream, position, |words| {
            vectorized!(|simd| for pair in words.chunks_exact_mut(2 * T::LANES) {
                let (radii, angles) = pair.split_at_mut(T::LANES);
                let (x, y) = box_muller(Pack::load(simd, radii), Pack::load(simd, angles));
                x.store(radii);
                y.store(angles);
            });
        })
    }

    fn new(stream: Stream, position: u128, transform: fn(&mut [T])) -> Self {
        let per_tile = Self::PER_TILE as u128;
        let (first_tile, next) = (position / per_tile, (position % per_tile) as usize);
        Self { stream, transform, buffer: Vec::new(), base: 0, first_tile, tiles: 0, next }
    }

    pub fn skip(&mut self, count: usize) {
        self.next += count;
    }

    /// The next `count` variates, followed by at least a pack of finite numbers to ignore.
    #[inline]
    pub fn take(&mut self, count: usize) -> &[T] {
        if self.next + count > self.tiles * Self::PER_TILE || self.buffer.is_empty() {
            self.refill(count);
        }
        self.next += count;
        &self.buffer[self.base + self.next - count..]
    }

    fn refill(&mut self, count: usize) {
        let spent = self.next / Self::PER_TILE;
        let kept = self.tiles.saturating_sub(spent) * Self::PER_TILE;
        let kept_from = self.base + self.tiles.min(spent) * Self::PER_TILE;
        self.first_tile += spent as u128;
        self.next %= Self::PER_TILE;
        self.tiles = (self.next + count).div_ceil(Self::PER_TILE);

        let length = self.tiles * Self::PER_TILE;
        if self.buffer.len() < length + 2 * T::LANES {
            self.buffer.resize(length + 2 * T::LANES, T::ZERO);
            self.base = self.buffer.as_ptr().addr().wrapping_neg() % 64 / size_of::<T>();
        }
        self.buffer.copy_within(kept_from..kept_from + kept, self.base);
        let fresh = &mut self.buffer[self.base + kept..self.base + length];
        let tiles: &mut [Tile] = bytemuck::cast_slice_mut(fresh);
        self.stream.fill(self.first_tile + (kept / Self::PER_TILE) as u128, tiles);
        (self.transform)(fresh);
    }
}

/// Two independent normals of variance ½, neither ever 0, from two packs of random words.
///
/// The angle is drawn in the first octant, where short polynomials are accurate, and the top
/// three bits of its word reflect it into the others.
#[inline(always)]
pub fn box_muller<T: Real, S: Simd>(
    radius: Pack<T, S>,
    angle: Pack<T, S>,
) -> (Pack<T, S>, Pack<T, S>) {
    let bits: Bits<T, S> = angle.bits();
    let length = (-Pack::<T, S>::uniform(radius.bits()).ln_normal()).sqrt();
    let (sin, cos) = (Pack::<T, S>::uniform(bits << 3) * 0.5).sin_cos_right_angles();
    let sin = (length * sin).copysign(angle);
    let cos = (length * cos).copysign(Pack::from_bits(bits << 1));
    let swap = Pack::<T, S>::from_bits(bits << 2).is_negative();
    (swap.select(sin, cos), swap.select(cos, sin))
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
            let word = |byte| [bytemuck::pod_read_unaligned::<T>(&[byte; 8][..size_of::<T>()])];
            let (radius, angle, mut x, mut u) = (word(radius), word(angle), word(0), word(0));
            lanewise!(x, |radius, angle| {
                let (x, y) = box_muller(radius, angle);
                (x * x).min(y * y)
            });
            lanewise!(u, |radius| Pack::uniform(radius.bits()));
            assert!(x[0].wide() >= T::TINY && x[0].wide() < 40.0, "{x:?}");
            assert!(u[0] > T::ZERO && u[0] < T::ONE, "{u:?}");
        }
    }

    #[test]
    fn words_of_all_zeros_or_all_ones_are_harmless() {
        extreme_words_give_ordinary_variates::<f32>();
        extreme_words_give_ordinary_variates::<f64>();
    }
}
