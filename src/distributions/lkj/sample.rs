//! Draws of the four forms, each finished while its Onion block is still in cache.

use super::LkjBatch;
use super::onion::Onion;
use super::rows::Block;
use crate::batch::{Pulse, Rows, Walk, count, fill, join, zeroed};
use crate::distributions::family::{Family, Out};
use crate::distributions::half_cauchy::Sampler;
use crate::error::Result;
use crate::math::{Real, unrolled, vectorized};
use crate::matrix::{Square, Triangle};
use crate::random::{Draws, Purpose};

/// What the threads of one sampling call share.
pub(super) struct Plan<'a, T: Real> {
    lkj: &'a LkjBatch<T>,
    draws: &'a Draws<'a>,
    concentrations: Walk,
    scales: Option<Walk>,
}

/// One thread's rows of L, each with its σ if there is one.
pub(super) struct Source<'a, T> {
    dim: usize,
    onion: Onion<'a, T>,
    scales: Option<Sampler<'a, T>>,
    sigmas: Vec<T>,
}

impl<'a, T: Real> Plan<'a, T> {
    pub fn new(lkj: &'a LkjBatch<T>, draws: &'a Draws<'a>) -> Self {
        let shape = lkj.draws_shape(draws);
        let scales = lkj.scale_walk(&shape);
        Self { lkj, draws, concentrations: lkj.concentration.layout.over(&shape), scales }
    }

    pub fn source(&self, first_row: usize) -> Source<'_, T> {
        let (Self { lkj, draws, .. }, dim) = (self, self.lkj.dim);
        let per_draw = count(lkj.batch_shape());
        let concentrations = (lkj.concentration.data(), &self.concentrations);
        let scales = lkj.scale_prior.as_ref().zip(self.scales.as_ref()).map(|(prior, walk)| {
            prior.sampler(draws, Purpose::CovarianceScale, per_draw * dim, walk, first_row)
        });
        let onion = Onion::new(dim, draws, per_draw, concentrations, first_row);
        Source { dim, onion, scales, sigmas: Vec::new() }
    }

    /// Nanoseconds for a row.
    pub fn row_cost(&self) -> f64 {
        4.0 + self.lkj.dim as f64 * size_of::<T>() as f64 / 8.0
    }
}

impl<T: Real> Source<'_, T> {
    /// [`Onion::next_block`], with the σ of each row, or none for a correlation.
    fn next_block(&mut self, most: usize, out: &mut [T]) -> (Block, &[T]) {
        let block = self.onion.next_block(most, out);
        if let Some(scales) = &mut self.scales {
            self.sigmas.resize(block.row_count(), T::ZERO);
            scales.fill(&mut self.sigmas);
        }
        (block, &self.sigmas)
    }

    /// Calls `visit(first, block, rows, sigmas)` on the blocks of `factors` factors, where `first`
    /// counts the factors before the block. A pack may be read from anywhere in the rows.
    pub fn visit(
        &mut self,
        factors: usize,
        pulse: &Pulse,
        mut visit: impl FnMut(usize, &Block, &[T], &[T]) -> Result<()>,
    ) -> Result<()> {
        let (dim, total) = (self.dim, factors * self.dim);
        let mut rows = zeroed(total.min(Onion::<T>::block_rows(dim)) * dim + T::LANES)?;
        let mut done = 0;
        while done < total {
            if done % dim > 0 {
                pulse.check()?;
            }
            let (block, sigmas) = self.next_block(total - done, &mut rows);
            visit(done / dim, &block, &rows, sigmas)?;
            done += block.row_count();
        }
        Ok(())
    }
}

impl<T: Real> LkjBatch<T> {
    pub(super) fn sample_factors(&self, draws: &Draws, out: Out<T>) -> Result<()> {
        let (plan, dim) = (Plan::new(self, draws), self.dim);
        let out = out.reserve(&join(&self.draws_shape(draws), &self.event))?;
        // Threads share out the rows of large factors, and small factors whole.
        let rows = if Onion::<T>::block_rows(dim) < dim { 1 } else { dim };
        fill(Rows::new(out, rows * dim), rows as f64 * plan.row_cost(), |first, run, _| {
            let (mut source, mut out) = (plan.source(first * rows), run.data);
            while !out.is_empty() {
                let (block, sigmas) = source.next_block(out.len() / dim, out);
                if !sigmas.is_empty() {
                    vectorized!(|_simd| unrolled!(
                        dim,
                        scale_rows(dim, 0..dim, sigmas, out),
                        scale_rows(dim, block.rows.clone(), sigmas, out)
                    ));
                }
                out = &mut out[block.row_count() * dim..];
            }
            Ok(())
        })
    }

    pub(super) fn sample_matrices(&self, draws: &Draws, out: Out<T>) -> Result<()> {
        let (plan, dim, size) = (Plan::new(self, draws), self.dim, self.dim * self.dim);
        let out = out.reserve(&join(&self.draws_shape(draws), &self.event))?;
        let cost = dim as f64 * (2.0 * plan.row_cost() + size as f64 / 60.0);
        fill(Rows::new(out, size), cost, |first, Rows { data: out, .. }, pulse| {
            let (mut upper, mut sigmas) = (Square::new(dim)?, Vec::new());
            plan.source(first * dim).visit(out.len() / size, pulse, |done, block, rows, scales| {
                let out = &mut out[done * size..];
                if block.rows.start == 0 {
                    sigmas.clear();
                }
                sigmas.extend_from_slice(scales);
                let factors = &rows[..rows.len().min(block.factors * size)];
                unrolled!(dim in [2, 3, 4, 5, 6, 7], short_products(dim, factors, out), {
                    let mut rows = rows.chunks_exact(dim);
                    for factor in 0..block.factors {
                        for (k, row) in block.rows.clone().zip(&mut rows) {
                            upper.set_column(k, row[..=k].iter().copied());
                        }
                        if block.rows.end < dim {
                            return Ok(());
                        }
                        upper.gram(Triangle::Upper, &mut out[factor * size..], pulse)?;
                    }
                });
                let out = &mut out[..block.factors * size];
                vectorized!(|_simd| unrolled!(dim, finish(dim, &mut sigmas, out, pulse)))
            })
        })
    }
}

#[inline(always)]
fn scale_rows<T: Real>(dim: usize, rows: std::ops::Range<usize>, sigmas: &[T], out: &mut [T]) {
    let factors = out.chunks_exact_mut(rows.len() * dim).zip(sigmas.chunks_exact(rows.len()));
    for (factor, sigmas) in factors {
        for ((k, row), &sigma) in rows.clone().zip(factor.chunks_exact_mut(dim)).zip(sigmas) {
            row[..k].iter_mut().for_each(|entry| *entry *= sigma);
            row[k] = (row[k] * sigma).within(T::TINY, T::HUGE);
        }
    }
}

/// L · Lᵀ for small factors.
#[inline(always)]
fn short_products<T: Real>(dim: usize, factors: &[T], out: &mut [T]) {
    for (l, out) in factors.chunks_exact(dim * dim).zip(out.chunks_exact_mut(dim * dim)) {
        for i in 1..dim {
            for j in 0..i {
                let entry = (0..=j).fold(T::ZERO, |sum, k| sum + l[i * dim + k] * l[j * dim + k]);
                (out[i * dim + j], out[j * dim + i]) = (entry, entry);
            }
        }
    }
}

/// Makes products exact correlation matrices, then covariances if there are `sigmas`.
#[inline(always)]
fn finish<T: Real>(dim: usize, sigmas: &mut [T], out: &mut [T], pulse: &Pulse) -> Result<()> {
    for part in out.chunks_mut(1 << 20) {
        part.iter_mut().for_each(|r| *r = r.within(-1.0, 1.0));
        if dim > 1024 {
            pulse.check()?;
        }
    }
    if sigmas.is_empty() {
        for matrix in out.chunks_exact_mut(dim * dim) {
            (0..dim).for_each(|k| matrix[k * dim + k] = T::ONE);
        }
    }
    for (matrix, sigmas) in out.chunks_exact_mut(dim * dim).zip(sigmas.chunks_exact_mut(dim)) {
        // Bounding σ, and not each entry, keeps the matrix a covariance when a variance is out of
        // range. The bounds are a hair wide, so that such a variance becomes exactly TINY or HUGE.
        let bounds = (T::TINY.sqrt(), T::HUGE.sqrt() * (1.0 + T::EPSILON));
        sigmas.iter_mut().for_each(|sigma| *sigma = sigma.within(bounds.0, bounds.1));
        for (k, row) in matrix.chunks_exact_mut(dim).enumerate() {
            row[k] = T::ONE;
            for (entry, &other) in row.iter_mut().zip(&*sigmas) {
                *entry *= (sigmas[k] * other).within(0.0, T::HUGE);
            }
        }
    }
    Ok(())
}
