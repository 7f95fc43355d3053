//! Square roots of gamma variates, by the method of Marsaglia and Tsang (2000).
//!
//! ```text
//! d = shape − 1/3
//! repeat  z ~ Normal(0, ½),  u ~ Uniform(0, 1),  t = z · √(2/d) / 3
//! until   t > −1  and  ln(1 − u) < 3d · (ln(1 + t) − t + t²/2 − t³/3)
//! gamma = d · (1 + t)³
//! ```
//!
//! The right side of the test is at least −t²z² / (6 · min(1, 1 + t)), a bound so tight that the
//! main pass needs no logarithm. Variate i takes its first z and u from place i of two streams.
//! Its retry n takes block i, attempt n, of a third, so a rejection moves no other variate.
//!
//! A shape b below 1 is drawn as Gamma(b + 1) · U^(1/b). The root, which is what a row of an LKJ
//! factor needs, underflows half as early as the variate would.

use std::f64::consts::SQRT_2;

use super::normal::box_muller;
use super::stream::{SIDE, Tile};
use super::{Address, Purpose, Reader, Stream};
use crate::math::{Float, Pack, Simd, lanewise, vectorized};

/// A variate is rejected this often with a chance below 1e-80; it then keeps the value d.
pub const MAX_RETRIES: u8 = 64;
/// Below this |t|, the test is computed from [`TEST_SERIES`], because its terms cancel.
pub const SERIES_BELOW: f64 = 1.0 / 32.0;
/// (t − t²/2 + t³/3 − ln(1 + t)) / t⁴.
pub const TEST_SERIES: [f64; 8] =
    [1.0 / 4.0, -1.0 / 5.0, 1.0 / 6.0, -1.0 / 7.0, 1.0 / 8.0, -1.0 / 9.0, 1.0 / 10.0, -1.0 / 11.0];

/// Stands for the root of a proposal that fails the test.
const REJECTED: f64 = -1.0;

/// Draws consecutive variates, a block at a time.
pub struct GammaRoots<T> {
    position: u128,
    normals: Reader<T>,
    uniforms: Reader<T>,
    boosts: Reader<T>,
    retries: Stream,
    /// For each variate of a block: the shape, √d, and t/z.
    shapes: Vec<T>,
    root_d: Vec<T>,
    slopes: Vec<T>,
    any_boosted: bool,
    exponents: Vec<T>,
    /// The variates of the block whose proposal the bound did not accept.
    doubtful: Vec<usize>,
    /// Their z, u, t/z and √d, one after another, in whole packs.
    proposals: Vec<T>,
}

impl<T: Float> GammaRoots<T> {
    pub fn new(first: Address) -> Self {
        Self {
            position: first.position,
            normals: first.normals(Purpose::GammaNormal),
            uniforms: first.uniforms(Purpose::GammaUniform),
            boosts: first.uniforms(Purpose::GammaBoost),
            retries: first.stream(Purpose::GammaRetry),
            shapes: Vec::new(),
            root_d: Vec::new(),
            slopes: Vec::new(),
            any_boosted: false,
            exponents: Vec::new(),
            doubtful: Vec::new(),
            proposals: Vec::new(),
        }
    }

    /// Has `write` set the shapes of the `count` variates in each of the coming blocks.
    pub fn set_shapes(&mut self, count: usize, write: impl FnOnce(&mut [T])) {
        let Self { shapes, root_d, slopes, .. } = self;
        for table in [&mut *shapes, root_d, slopes] {
            table.resize(count.next_multiple_of(T::LANES), T::ONE);
        }
        write(&mut shapes[..count]);
        shapes[count..].fill(T::ONE);
        self.any_boosted = shapes.iter().fold(false, |any, &shape| any | (shape < T::ONE));
        lanewise!(root_d, |shapes| (shapes + shapes.lt(1.0).select(2.0 / 3.0, -1.0 / 3.0)).sqrt());
        lanewise!(slopes, |root_d| (SQRT_2 / 3.0) / root_d);
    }

    /// Draws `count` variates into `out`, which has room for whole packs.
    pub fn draw(&mut self, count: usize, out: &mut [T]) {
        let (normals, uniforms) = (self.normals.take(count), self.uniforms.take(count));
        vectorized!(|simd| for first in (0..count).step_by(64) {
            // One bit for each of 64 proposals: a loop over each pack's would be mispredicted.
            let (mut doubtful, length) = (0, 64.min(count - first));
            for at in (first..first + length).step_by(T::LANES) {
                let lanes = at..at + T::LANES;
                let z = Pack::load(simd, &normals[lanes.clone()]);
                let u = Pack::load(simd, &uniforms[lanes.clone()]);
                let t = z * Pack::load(simd, &self.slopes[lanes.clone()]);
                root(Pack::load(simd, &self.root_d[lanes.clone()]), t).store(&mut out[lanes]);
                let tz = t * z;
                doubtful |= (u * t.min(0.0).mul_add(6.0, 6.0)).le(tz * tz).bits() << (at - first);
            }
            doubtful &= u64::MAX >> (64 - length);
            while doubtful != 0 {
                self.doubtful.push(first + doubtful.trailing_zeros() as usize);
                doubtful &= doubtful - 1;
            }
        });
        let [z, u, ..] = proposals(&mut self.proposals, self.doubtful.len());
        for (i, &index) in self.doubtful.iter().enumerate() {
            (z[i], u[i]) = (normals[index], uniforms[index]);
        }
        for attempt in 0..=MAX_RETRIES {
            if self.doubtful.is_empty() {
                break;
            } else if attempt > 0 {
                self.propose_again(attempt);
            }
            self.settle(out);
        }
        self.doubtful.drain(..).for_each(|index| out[index] = self.root_d[index]);
        self.boost(count, out);
        self.position += count as u128;
    }

    /// Gives the doubtful proposals the exact test, and keeps those that fail it.
    fn settle(&mut self, out: &mut [T]) {
        let [z, u, slopes, roots] = proposals(&mut self.proposals, self.doubtful.len());
        for (i, &index) in self.doubtful.iter().enumerate() {
            (slopes[i], roots[i]) = (self.slopes[index], self.root_d[index]);
        }
        lanewise!(roots, |z, u, slopes, roots| {
            let t = z * slopes;
            let (square, cubic) = (t * t, t * t.polynomial(&[1.0, -0.5, 1.0 / 3.0]));
            let direct = (cubic - t.ln_1p()) / square;
            let excess =
                t.abs().lt(SERIES_BELOW).select(square * t.polynomial(&TEST_SERIES), direct);
            let accepted = t.gt(-1.0) & (-u).ln_1p().lt(z * z * excess * (-2.0 / 3.0));
            accepted.select(root(roots, t), REJECTED)
        });
        // Whether a proposal is kept is as good as random, so it is no branch.
        let mut rejected = 0;
        for (i, &root) in roots[..self.doubtful.len()].iter().enumerate() {
            let index = self.doubtful[i];
            (out[index], self.doubtful[rejected]) = (root, index);
            rejected += usize::from(root == T::of(REJECTED));
        }
        self.doubtful.truncate(rejected);
    }

    /// The first three words of a retry's block, as wide as `T`, are its radius, angle and u.
    fn propose_again(&mut self, attempt: u8) {
        let padded = self.doubtful.len().next_multiple_of(T::LANES);
        let (z, rest) = self.proposals.split_at_mut(padded);
        let (u, pairs) = rest[..3 * padded].split_at_mut(padded);
        // `pairs` alternates between a pack of radii and a pack of angles. It borrows the room of
        // t/z and √d, which `settle` fills anew.
        let place = |i: usize| i + i - i % T::LANES;
        let halves = size_of::<T>() / size_of::<u32>();
        let mut tile: Tile = [[0; SIDE]; SIDE];
        for (first, group) in (0..).step_by(SIDE).zip(self.doubtful.chunks(SIDE)) {
            let blocks = group.iter().map(|&index| self.position + index as u128);
            self.retries.scattered(attempt, blocks, &mut tile);
            for (block, i) in (first..padded.min(first + SIDE)).enumerate() {
                let word = |n: usize| {
                    let halves = [tile[n * halves][block], tile[n * halves + 1][block]];
                    bytemuck::pod_read_unaligned(&bytemuck::bytes_of(&halves)[..size_of::<T>()])
                };
                (pairs[place(i)], pairs[place(i) + T::LANES], u[i]) = (word(0), word(1), word(2));
            }
        }
        box_muller(pairs);
        lanewise!(u, |u| Pack::uniform(u.bits()));
        for (z, pair) in z.chunks_exact_mut(T::LANES).zip(pairs.chunks_exact(2 * T::LANES)) {
            z.copy_from_slice(&pair[..T::LANES]);
        }
    }

    fn boost(&mut self, count: usize, out: &mut [T]) {
        if !self.any_boosted {
            return self.boosts.skip(count);
        }
        let (out, shapes) = (&mut out[..count.next_multiple_of(T::LANES)], &self.shapes);
        let (u, exponents) = (self.boosts.take(count), &mut self.exponents);
        exponents.resize(out.len(), T::ZERO);
        // As one loop this would be a single long chain. In a large factor few packs need either.
        lanewise!(exponents, |u, shapes| match shapes.lt(1.0) {
            boosted if boosted.any() => boosted.select_or_zero(u.ln_normal() / (shapes + shapes)),
            _ => u.constant(0.0),
        });
        lanewise!(out, |out, exponents| match exponents.lt(0.0).any() {
            true => out * exponents.exp_nonpositive(),
            false => out,
        });
    }
}

/// Cuts `room` into the z, u, t/z and √d of so many proposals. Spare lanes get harmless numbers.
fn proposals<T: Float>(room: &mut Vec<T>, count: usize) -> [&mut [T]; 4] {
    let padded = count.next_multiple_of(T::LANES);
    room.resize(4 * padded, T::ZERO);
    let mut rest = &mut room[..];
    [(); 4].map(|()| {
        let column = rest.split_off_mut(..padded).unwrap_or_default();
        column[count..].fill(T::of(0.5));
        column
    })
}

/// √(d · (1 + t)³).
#[inline(always)]
fn root<T: Float, S: Simd>(root_d: Pack<T, S>, t: Pack<T, S>) -> Pack<T, S> {
    root_d.mul_add(t, root_d) * (t + 1.0).sqrt()
}
