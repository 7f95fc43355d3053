//! Moves of one row of R, in each lane, while the other rows stay.
//!
//! Let r be row k without its diagonal, and A the inverse of the matrix without variable k. Then
//! det R is a constant times s = 1 − rᵀA r, which is a parabola along any line r + t v. So the t that
//! keep s above a level are an interval, and a uniform draw from it is a slice sampler for the
//! density s^(η − 1). With w = A r, a move is
//!
//! ```text
//! slack = s · (1 − U^(1/(η − 1)))                    all of s if η = 1
//! t ~ uniform on c ± √(c² + slack/vᵀA v), within the bounds, where c = −vᵀw / vᵀA v
//! r += t v        s −= t (2vᵀw + t vᵀA v)        w += t A v
//! ```

use std::iter::zip;

use super::FreeEntry;
use crate::linalg::below_diagonal;
use crate::linalg::side_by_side::LANES;
use crate::math::lanes::add_multiple;
use crate::math::{Pack, Simd, Wide};
use crate::random::ChainUniforms;

/// One number of each chain.
pub type PerChain = [f64; LANES];

pub struct Row<'a, S: Simd> {
    pub k: usize,
    pub s: Wide<S>,
    pub w: &'a mut [PerChain],
    /// The lower triangle of a square.
    pub a: &'a [PerChain],
    /// The lower triangle of R.
    pub matrices: &'a mut [PerChain],
    pub eta: f64,
    pub uniforms: &'a mut ChainUniforms,
}

impl<S: Simd> Row<'_, S> {
    /// The move in which v has a single 1.
    #[inline(always)]
    pub fn move_entry(&mut self, entry: &FreeEntry) {
        let (simd, j, place) = (self.s.simd(), entry.column, in_triangle(self.k, entry.column));
        let old = Pack::load(simd, &self.matrices[place]);
        let (slope, curvature) = (&self.w[j], &self.a[j * self.w.len() + j]);
        let (slope, curvature) = (Pack::load(simd, slope), Pack::load(simd, curvature));
        let t = self.step(slope, curvature, [entry.lower - old, entry.upper - old]);
        (old + t).store(&mut self.matrices[place]);
        add_row(t, self.a, j, self.w);
    }

    /// The move in which v is the part of a `direction` that is `free`. `image` is room for A v.
    #[inline(always)]
    pub fn move_along(&mut self, direction: &[f64], free: &[FreeEntry], image: &mut [PerChain]) {
        let terms = free.iter().map(|it| (it, direction[it.column])).filter(|&(_, v)| v != 0.0);
        if terms.clone().nth(1).is_none() {
            return;
        }
        let (simd, zero) = (self.s.simd(), Pack::zero(self.s.simd()));
        let (mut least, mut most) = (zero + f64::MIN, zero + f64::MAX);
        image.fill([0.0; LANES]);
        for (entry, v) in terms.clone() {
            add_row(zero + v, self.a, entry.column, image);
            let old = Pack::load(simd, &self.matrices[in_triangle(self.k, entry.column)]);
            let ends = [(entry.lower - old) * v.recip(), (entry.upper - old) * v.recip()];
            (least, most) = (least.max(ends[0].min(ends[1])), most.min(ends[0].max(ends[1])));
        }
        let (mut slope, mut curvature) = (zero, zero);
        for (entry, v) in terms.clone() {
            slope = Pack::load(simd, &self.w[entry.column]).mul_add(v, slope);
            curvature = Pack::load(simd, &image[entry.column]).mul_add(v, curvature);
        }
        let t = self.step(slope, curvature, [least, most]);
        for (entry, v) in terms {
            let r = &mut self.matrices[in_triangle(self.k, entry.column)];
            t.mul_add(v, Pack::load(simd, r)).store(r);
        }
        add_multiple(t, image.as_flattened(), self.w.as_flattened_mut());
    }

    /// Draws t and updates s, given vᵀw, vᵀA v, and the least and the most t that the bounds allow.
    #[inline(always)]
    fn step(&mut self, slope: Wide<S>, curvature: Wide<S>, [least, most]: [Wide<S>; 2]) -> Wide<S> {
        let (simd, mut slack) = (self.s.simd(), self.s);
        if self.eta > 1.0 {
            let exponent = self.uniforms.next(simd).ln_normal() * (self.eta - 1.0).recip();
            slack = slack * -exponent.max(-80.0).exp_m1();
        }
        let reciprocal = 1.0 / curvature;
        let c = slope * -reciprocal;
        let reach = c.mul_add(c, slack * reciprocal).sqrt();
        // Unlike `max` and `min`, these pass on a NaN on every processor.
        let low = (c - reach).lt(least).select(least, c - reach);
        let high = (c + reach).gt(most).select(most, c + reach);
        let t = self.uniforms.next(simd).mul_add(high - low, low);
        self.s = t.mul_add(-t.mul_add(curvature, slope + slope), self.s);
        t
    }
}

/// w += t Aⱼ, where row j of A runs along its lower triangle to the diagonal, and then down.
#[inline(always)]
fn add_row<S: Simd>(t: Wide<S>, a: &[PerChain], j: usize, w: &mut [PerChain]) {
    let (simd, dim) = (t.simd(), w.len());
    let (along, down) = w.split_at_mut(j);
    for (w, i) in zip(down, j..) {
        Pack::load(simd, &a[i * dim + j]).mul_add(t, Pack::load(simd, w)).store(w);
    }
    add_multiple(t, a[j * dim..].as_flattened(), along.as_flattened_mut());
}

/// The place of an entry, or of its mirror image, in a lower triangle.
#[inline(always)]
pub fn in_triangle(i: usize, j: usize) -> usize {
    below_diagonal(i.max(j) + 1) + i.min(j)
}
