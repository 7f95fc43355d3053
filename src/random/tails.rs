//! Variates whose tails keep their resolution in `f32`.
//!
//! A 32-bit word says nothing of probabilities below 2⁻³², and 64-bit words cost twice as much. So
//! the few `f32` variates that are very small or very large in size are drawn again, from their
//! law within that tail and with 52-bit uniforms. Variate i takes those from block i of a stream
//! of their own, so a redraw moves no other variate.

use std::ops::Range;

use super::stream::{SIDE, Tile};
use super::{Address, Purpose, Reader, Stream};
use crate::math::{Float, Pack, pack_starts, vectorized};

/// The sizes that a 32-bit word resolves well, of a uniform and of a normal variate.
const UNIFORM_BODY: Range<f64> = 1.0 / 1024.0..1.0;
const NORMAL_BODY: Range<f64> = 1.0 / 4096.0..2.5;

/// Draws consecutive variates of a symmetric law, none of them 0.
pub struct FineTails<T> {
    position: u128,
    variates: Reader<T>,
    body: Range<f64>,
    redraws: Stream,
    propose: Proposal,
    outliers: Vec<usize>,
}

/// From two uniforms, another size in the same tail as the given one, unless it is rejected.
type Proposal = fn(f64, [f64; 2]) -> Option<f64>;

impl<T: Float> FineTails<T> {
    /// Uniform on (−½, ½). The size can serve as a tail's probability, and the sign choose the tail.
    pub fn centered_uniform(first: Address, purpose: Purpose) -> Self {
        let variates = Reader::centered_uniform(first.stream(purpose), first.position);
        Self::new(first, variates, UNIFORM_BODY, |_, [u, _]| Some(UNIFORM_BODY.start * u))
    }

    /// Normal with variance ½.
    pub fn normal(first: Address, purpose: Purpose) -> Self {
        Self::new(first, first.normals(purpose), NORMAL_BODY, propose_normal)
    }

    fn new(first: Address, variates: Reader<T>, body: Range<f64>, propose: Proposal) -> Self {
        let redraws = first.stream(Purpose::TailRedraw);
        Self { position: first.position, variates, body, redraws, propose, outliers: Vec::new() }
    }

    /// The next `count` variates.
    pub fn take(&mut self, count: usize) -> &[T] {
        let variates = &mut self.variates.take_mut(count)[..count];
        if size_of::<T>() < size_of::<f64>() {
            find_outliers(variates, &self.body, &mut self.outliers);
            for &i in &self.outliers {
                let block = self.position + i as u128;
                variates[i] = T::of(redraw(&self.redraws, block, self.propose, variates[i].wide()));
            }
        }
        self.position += count as u128;
        variates
    }
}

fn redraw(stream: &Stream, block: u128, propose: Proposal, variate: f64) -> f64 {
    let mut tile: Tile = [[0; SIDE]; SIDE];
    let size = (0..=u8::MAX).find_map(|attempt| {
        stream.scattered(attempt, [block].into_iter(), &mut tile);
        let words = [0, 2].map(|at| u64::from(tile[at + 1][0]) << 32 | u64::from(tile[at][0]));
        propose(variate.abs(), words.map(uniform))
    });
    size.unwrap_or(variate).copysign(variate)
}

/// Near 0 the density is flat to the precision of `f32`. Beyond c, the method of Marsaglia (1964)
/// proposes x = √(c² − ln u), and accepts it with probability c/x.
fn propose_normal(size: f64, [u, v]: [f64; 2]) -> Option<f64> {
    if size < NORMAL_BODY.start {
        return Some(NORMAL_BODY.start * u);
    }
    let x = (NORMAL_BODY.end * NORMAL_BODY.end - libm::log(u)).sqrt();
    (v * x < NORMAL_BODY.end).then_some(x)
}

/// The midpoint of one of 2⁵² equal cells of (0, 1), as the samplers of packs make it of a word.
pub fn uniform(word: u64) -> f64 {
    ((word >> 12) as f64 + 0.5) * f64::EPSILON
}

/// The places of the variates whose size is outside `body`.
fn find_outliers<T: Float>(variates: &[T], body: &Range<f64>, places: &mut Vec<usize>) {
    places.clear();
    let (low, high) = (body.start, body.end);
    vectorized!(|simd| for at in pack_starts(variates) {
        let size = Pack::load(simd, &variates[at..]).abs();
        let mut lanes = (size.lt(low) | size.ge(high)).bits();
        while lanes != 0 {
            places.push(at + lanes.trailing_zeros() as usize);
            lanes &= lanes - 1;
        }
    });
    places.retain(|&place| place < variates.len());
}
