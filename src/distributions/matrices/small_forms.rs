//! The quadratic forms of factors whose rows are too short to fill packs.

use super::Strip;
use crate::batch::Workspace;
use crate::linalg::thresholds::QUADRATIC_FORM_SINGLY;
use crate::math::lanes::pack_at;
use crate::math::{Float, Pack, Simd, unrolled, vectorized};

/// Weights, which lie in lanes too if there are enough portfolios to fill them.
pub struct Portfolios<'a, T> {
    dim: usize,
    weights: &'a [T],
    groups: Workspace<T>,
}

impl<'a, T: Float> Portfolios<'a, T> {
    pub fn new(dim: usize, weights: &'a [T]) -> Self {
        let mut groups = Workspace::default();
        if weights.len() >= dim * T::LANES {
            let starts: Vec<usize> = (0..weights.len()).step_by(dim).collect();
            groups.gather(weights, &starts, dim);
        }
        Self { dim, weights, groups }
    }

    /// Writes the form of each of them with each of some whole factors.
    pub fn write_forms(&self, strip: &Strip<T>, out: &mut [T]) {
        let (dim, count) = (self.dim, self.weights.len() / self.dim);
        vectorized!(|simd| unrolled!(
            dim in [1, 2, 3, 4, 5, 6],
            if self.groups.is_empty() {
                for (p, weights) in self.weights.chunks_exact(dim).enumerate() {
                    for (i, out) in out[p..].iter_mut().step_by(count).enumerate() {
                        let (factor, sigmas) = factor_of(dim, strip, i);
                        *out = form(dim, factor, weights, sigmas);
                    }
                }
            } else {
                for (i, out) in out.chunks_exact_mut(count).enumerate() {
                    let (factor, sigmas) = factor_of(dim, strip, i);
                    for (group, weights) in self.groups.chunks_exact(dim * T::LANES).enumerate() {
                        lane_forms(simd, dim, factor, weights, sigmas).store(&mut out[group * T::LANES..]);
                    }
                }
            },
            unreachable!("a factor has from 1 to QUADRATIC_FORM_SINGLY rows")
        ));
    }
}

/// L and σ of one of a strip's factors.
#[inline(always)]
fn factor_of<'a, T>(dim: usize, strip: &Strip<'a, T>, i: usize) -> (&'a [T], Option<&'a [T]>) {
    (&strip.rows[i * dim * dim..][..dim * dim], strip.sigmas.get(i * dim..(i + 1) * dim))
}

/// σw, kept finite.
#[inline(always)]
pub fn exposure<T: Float>(weight: T, sigma: T) -> T {
    (weight * sigma).within(-T::HUGE, T::HUGE)
}

#[inline(always)]
fn form<T: Float>(dim: usize, factor: &[T], w: &[T], sigmas: Option<&[T]>) -> T {
    // Taking whole rows, zeros and all, gives loops that the compiler unrolls and vectorises.
    let mut y = [T::ZERO; 8];
    for (k, row) in factor.chunks_exact(dim).enumerate() {
        let weight = sigmas.map_or(w[k], |sigmas| exposure(w[k], sigmas[k]));
        y.iter_mut().zip(row).for_each(|(y, &entry)| *y += weight * entry);
    }
    y[..dim].iter().fold(T::ZERO, |total, &y| total + y * y)
}

/// [`form`] of each lane, with the same rounding.
#[inline(always)]
fn lane_forms<T: Float, S: Simd>(
    simd: S,
    dim: usize,
    factor: &[T],
    weights: &[T],
    sigmas: Option<&[T]>,
) -> Pack<T, S> {
    let mut y = [Pack::zero(simd); QUADRATIC_FORM_SINGLY];
    for (k, row) in factor[..dim * dim].chunks_exact(dim).enumerate() {
        let mut exposure = pack_at(simd, weights, k);
        if let Some(sigmas) = sigmas {
            exposure = (exposure * Pack::splat(simd, sigmas[k])).min(T::HUGE).max(-T::HUGE);
        }
        for (j, y) in y[..dim].iter_mut().enumerate() {
            if j <= k {
                *y += exposure * Pack::splat(simd, row[j]);
            }
        }
    }
    let mut forms = Pack::zero(simd);
    for &y in &y[..dim] {
        forms += y * y;
    }
    forms
}
