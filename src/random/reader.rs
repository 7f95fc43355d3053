//! Reading a stream in order, as uniform or normal variates.

use super::normal::box_muller;
use super::stream::{SIDE, Stream, Tile};
use crate::batch::Workspace;
use crate::math::{Float, Pack, lanewise};

/// Variates from some place in a stream on. Variate i comes from the stream's word i, counted in
/// words as wide as `T`.
pub struct Reader<T> {
    stream: Stream,
    transform: fn(&mut [T]),
    /// Whole tiles, then room for a pack to overrun.
    buffer: Workspace<T>,
    /// The number of the buffer's first tile.
    first_tile: u128,
    /// In the buffer: the next variate, the end of the variates, and the end of the raw words
    /// after them.
    next: usize,
    transformed: usize,
    generated: usize,
}

impl<T: Float> Reader<T> {
    const PER_TILE: usize = SIDE * T::LANES;
    const PAIR: usize = 2 * T::LANES;

    /// Uniform on (0, 1).
    pub fn uniform(stream: Stream, position: u128) -> Self {
        Self::new(stream, position, |words| lanewise!(words, |words| Pack::uniform(words.bits())))
    }

    /// Uniform on (−½, ½).
    pub fn centered_uniform(stream: Stream, position: u128) -> Self {
        Self::new(stream, position, |words| {
            lanewise!(words, |words| Pack::centered_uniform(words.bits()))
        })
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
            buffer: Workspace::default(),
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
        self.take_mut(count)
    }

    /// [`take`](Self::take), for a caller that replaces some of the variates.
    pub fn take_mut(&mut self, count: usize) -> &mut [T] {
        if self.next + count > self.generated || self.buffer.is_empty() {
            self.generate(count);
        }
        let start = self.transformed.max(self.next - self.next % Self::PAIR);
        self.next += count;
        self.transformed = self.next.next_multiple_of(Self::PAIR);
        (self.transform)(&mut self.buffer[start..self.transformed]);
        &mut self.buffer[self.next - count..]
    }

    /// Drops the tiles that are used up, and adds those that the next `count` variates need.
    fn generate(&mut self, count: usize) {
        let spent = self.next - self.next % Self::PER_TILE;
        let kept = self.generated.min(spent)..self.generated;
        self.first_tile += (spent / Self::PER_TILE) as u128;
        self.next -= spent;
        self.transformed = self.transformed.saturating_sub(spent);
        self.generated = (self.next + count).next_multiple_of(Self::PER_TILE);
        self.buffer.copy_within(kept.clone(), 0);
        if self.buffer.len() < self.generated + T::LANES {
            // With a spare tile, blocks of one size fit wherever they start.
            self.buffer.grow(self.generated + usize::from(spent > 0) * Self::PER_TILE + T::LANES);
        }
        let fresh = &mut self.buffer[kept.len()..self.generated];
        let first_fresh = self.first_tile + (kept.len() / Self::PER_TILE) as u128;
        self.stream.fill(first_fresh, bytemuck::cast_slice_mut::<T, Tile>(fresh));
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::random::{Owner, Purpose};

    #[test]
    fn variates_do_not_depend_on_how_they_are_read() {
        let stream = Stream::new(1.into(), Owner::SHARED, Purpose::Direction);
        let all = Reader::<f32>::normal(stream, 0).take(9000)[..9000].to_vec();
        let (mut reader, mut position) = (Reader::<f32>::normal(stream, 300), 300);
        for (skipped, count) in [(0, 0), (0, 1), (0, 211), (0, 700), (3, 5), (2000, 3), (0, 4000)] {
            reader.skip(skipped);
            position += skipped + count;
            assert_eq!(reader.take(count)[..count], all[position - count..position]);
        }
    }
}
