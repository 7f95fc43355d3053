//! wᵀRw = ‖Lᵀw‖² for each draw, without keeping the draw.

use std::ops::Range;

use super::LkjBatch;
use super::sample::Plan;
use crate::batch::{Rows, Shape, View, Violation, count, fill, join, zeroed};
use crate::distributions::family::{Family, Out};
use crate::error::Result;
use crate::math::{Pack, Real, Simd, unrolled, vectorized};
use crate::random::Draws;

impl<T: Real> LkjBatch<T> {
    /// The shape of the quadratic forms of dense `weights`, if those are legal.
    pub fn quadratic_form_shape(&self, weights: &View<T>, draws: &Draws) -> Result<Shape> {
        let dim = self.dim;
        let portfolios = match weights.shape() {
            [outer @ .., last] if outer.len() <= 1 && *last == dim => outer,
            _ => return Err(weights.wrong_shape(format!("it must be ({dim},) or (P, {dim})"))),
        };
        weights
            .require(|w| w.wide().is_finite(), |w| Violation::entry(&[], w, "it must be finite"))?;
        Ok(join(&self.draws_shape(draws), portfolios))
    }

    pub fn sample_quadratic_form(
        &self,
        weights: &View<T>,
        draws: &Draws,
        out: Out<T>,
    ) -> Result<()> {
        let out = out.reserve(&self.quadratic_form_shape(weights, draws)?)?;
        let (plan, dim) = (Plan::new(self, draws), self.dim);
        let portfolios = count(&weights.shape()[..weights.shape().len() - 1]);
        let cost = dim as f64 * (plan.row_cost() + (portfolios * dim) as f64 / 16.0);
        fill(Rows::new(out, portfolios), cost, |first, Rows { data: out, .. }, pulse| {
            // Lᵀw so far, for each portfolio, when a factor comes in several blocks.
            let width = dim.next_multiple_of(T::LANES);
            let (mut partial, mut scaled) = (zeroed(portfolios * width)?, zeroed(dim)?);
            let factors = out.len() / portfolios;
            plan.source(first * dim).visit(factors, pulse, |done, block, rows, sigmas| {
                let out = &mut out[done * portfolios..][..block.factors * portfolios];
                let height = block.rows.len();
                let each = pulse.rows(portfolios).zip(weights.data.chunks_exact(dim));
                vectorized!(|simd| for (p, w) in each {
                    let partial = &mut partial[p * width..][..width];
                    let out = out[p..].iter_mut().step_by(portfolios).enumerate();
                    unrolled!(
 dim in [2, 3, 4, 5, 6],
                        for (factor, out) in out {
                            let sigmas = sigmas.get(factor * dim..(factor + 1) * dim);
                            *out = short_form(dim, &rows[factor * dim * dim..], w, sigmas);
                        },
                        for (factor, out) in out {
                            let mut w = &w[block.rows.clone()];
                            if let Some(sigmas) = sigmas.get(factor * height..(factor + 1) * height)
                            {
                                for ((scaled, &w), &sigma) in scaled.iter_mut().zip(w).zip(sigmas) {
                                    *scaled = exposure(w, sigma);
                                }
                                w = &scaled[..height];
                            }
                            let factor = &rows[factor * height * dim..];
                            *out = add_rows(simd, dim, block.rows.clone(), factor, w, partial);
                        }
                    );
                });
                out.iter_mut().for_each(|form| *form = form.within(0.0, T::HUGE));
                if portfolios * dim > 1 << 16 { pulse.check() } else { Ok(()) }
            })
        })
    }
}

#[inline(always)]
fn exposure<T: Real>(weight: T, sigma: T) -> T {
    (weight * sigma).within(-T::HUGE, T::HUGE)
}

#[inline(always)]
fn short_form<T: Real>(dim: usize, factor: &[T], w: &[T], sigmas: Option<&[T]>) -> T {
    let (factor, w) = (&factor[..dim * dim], &w[..dim]);
    // Taking whole rows, zeros and all, gives loops that the compiler unrolls and vectorises.
    let mut y = [T::ZERO; 8];
    for (k, row) in factor.chunks_exact(dim).enumerate() {
        let weight = sigmas.map_or(w[k], |sigmas| exposure(w[k], sigmas[k]));
        y.iter_mut().zip(row).for_each(|(y, &entry)| *y += weight * entry);
    }
    y[..dim].iter().fold(T::ZERO, |total, &y| total + y * y)
}

/// Adds the `rows` of a factor, times their weights, to `partial`. Returns its squared length.
#[inline(always)]
fn add_rows<T: Real, S: Simd>(
    simd: S,
    dim: usize,
    rows: Range<usize>,
    factor: &[T],
    weights: &[T],
    partial: &mut [T],
) -> T {
    let mut squares = Pack::zero(simd);
    for at in (0..rows.end).step_by(T::LANES) {
        // These columns are 0 in the rows above row `at`.
        let mut y =
            if at < rows.start { Pack::load(simd, &partial[at..]) } else { Pack::zero(simd) };
        for (row, &weight) in weights.iter().enumerate().skip(at.saturating_sub(rows.start)) {
            y = Pack::load(simd, &factor[row * dim + at..]).mul_add(Pack::splat(simd, weight), y);
        }
        let y = y.keep_first(dim - at);
        y.store(&mut partial[at..]);
        squares = y.mul_add(y, squares);
    }
    squares.sum()
}
