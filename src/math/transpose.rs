//! Turning rows into packs that hold one entry of each row, and back.
//!
//! Every instruction set shuffles cheaply within 128 bits, a quarter of a pack. So rows are moved a
//! quarter at a time, and the square of numbers that they make in each quarter is transposed.

use fearless_simd::{prelude::*, u32x4, u32x16, u64x8};

use super::{Float, Pack};

impl<T: Float, S: Simd> Pack<T, S> {
    /// The first [`T::QUARTER`](super::Float::QUARTER) columns of the rows `row(lane)`.
    #[cfg_attr(optimized, inline(always))]
    pub fn columns<'a>(simd: S, row: impl Fn(usize) -> &'a [T]) -> [Self; 4] {
        let mut words = [u32x16::splat(simd, 0); 4];
        for (first, words) in words[..T::QUARTER].iter_mut().enumerate() {
            let mut quarters = [u32x4::splat(simd, 0); 4];
            for (i, quarter) in quarters.iter_mut().enumerate() {
                let row = &row(first + i * T::QUARTER)[..T::QUARTER];
                *quarter = u32x4::from_slice(simd, bytemuck::cast_slice(row));
            }
            let [a, b, c, d] = quarters;
            *words = a.combine(b).combine(c.combine(d));
        }
        let [a, b, c, d] = transpose_quarters::<T, S>(words);
        let pack = Self::from_words;
        [pack(a), pack(b), pack(c), pack(d)]
    }

    /// The reverse: writes each lane's row in turn, `stride` numbers after the one before.
    #[cfg_attr(optimized, inline(always))]
    pub fn store_rows([a, b, c, d]: [Self; 4], out: &mut [T], stride: usize) {
        let words = transpose_quarters::<T, S>([a.words(), b.words(), c.words(), d.words()]);
        for i in 0..4 {
            for (first, words) in words[..T::QUARTER].iter().enumerate() {
                let (low, high) = words.split();
                let (low, high) = if i < 2 { low.split() } else { high.split() };
                let row = &mut out[(first + i * T::QUARTER) * stride..][..T::QUARTER];
                if i % 2 == 0 { low } else { high }.store_slice(bytemuck::cast_slice_mut(row));
            }
        }
    }

    #[cfg_attr(optimized, inline(always))]
    fn from_words(words: u32x16<S>) -> Self {
        Self::from_bits(words.bitcast())
    }

    #[cfg_attr(optimized, inline(always))]
    fn words(self) -> u32x16<S> {
        self.bits().bitcast()
    }
}

#[cfg_attr(optimized, inline(always))]
fn transpose_quarters<T: Float, S: Simd>([a, b, c, d]: [u32x16<S>; 4]) -> [u32x16<S>; 4] {
    if T::QUARTER == 2 {
        let [a, b] = trade_pairs(a, b);
        return [a, b, c, d];
    }
    let ([a, b], [c, d]) = (trade_words(a, b), trade_words(c, d));
    let ([a, c], [b, d]) = (trade_pairs(a, c), trade_pairs(b, d));
    [a, b, c, d]
}

/// Trades the odd words of `a` for the even ones of `b`.
#[cfg_attr(optimized, inline(always))]
fn trade_words<S: Simd>(a: u32x16<S>, b: u32x16<S>) -> [u32x16<S>; 2] {
    const LOW: u64 = u32::MAX as u64;
    let (a, b): (u64x8<S>, u64x8<S>) = (a.bitcast(), b.bitcast());
    [(a & LOW | b << 32).bitcast(), (a >> 32 | b & !LOW).bitcast()]
}

/// Trades the odd pairs of words of `a` for the even ones of `b`.
#[cfg_attr(optimized, inline(always))]
fn trade_pairs<S: Simd>(a: u32x16<S>, b: u32x16<S>) -> [u32x16<S>; 2] {
    let (a_turned, b_turned) = (a.slide_within_blocks::<2>(a), b.slide_within_blocks::<2>(b));
    [a_turned.slide_within_blocks::<2>(b), a.slide_within_blocks::<2>(b_turned)]
}
