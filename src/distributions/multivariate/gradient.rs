//! Gradients of the summed log-densities. With w = (ν + d)/(ν + ‖y‖²), which is 1 for a normal:
//!
//! ```text
//! by x = −w L⁻ᵀy = −by μ                by L = the lower triangle of w L⁻ᵀy yᵀ − diag(1/Lₖₖ)
//! by ν = c′(ν) − ½ ln(1 + ‖y‖²/ν) + w ‖y‖² / 2ν
//! ```
//!
//! Each y is multiplied by √w first, which keeps a far outlier's terms in range.

use std::ops::Range;

use super::Multivariate;
use super::density::log_terms;
use super::product::{Left, Right, multiply};
use super::student::Constants;
use super::whitening::{Whitener, solve_transposed};
use crate::batch::{
    BroadcastIndex, Context, Gradient, Workspace, count, join, sum_gradients, zeroed,
};
use crate::error::Result;
use crate::family::Values;
use crate::math::{Float, Pack, hypot, lanewise, vectorized};
use crate::matrix::lanes::scatter_lanes;

/// The vectors under one factor whose outer products are summed as one matrix product.
const CHUNK: usize = 128;

impl<T: Float> Multivariate<T> {
    pub(super) fn gradients(
        &self,
        cx: &Context,
        values: &Values<T>,
        by_value: Option<&mut [T]>,
        by_parameters: &mut [Option<&mut [T]>],
    ) -> Result<()> {
        let (dim, shape) = (self.dim, values.shape);
        let [by_df @ .., by_loc, by_factor] = by_parameters else { unreachable!() };
        let by_df = by_df.first_mut().and_then(Option::take).zip(self.degrees.as_ref());
        let mut gradients = [
            by_value
                .map(|out| Gradient::new(out, values.events.shape(), dim, shape))
                .transpose()?,
            by_loc
                .take()
                .map(|out| Gradient::new(out, &self.loc.batch().shape, dim, shape))
                .transpose()?,
            by_df
                .map(|(out, degrees)| Gradient::new(out, degrees.df.shape(), 1, shape))
                .transpose()?,
        ];
        let wanted = gradients.each_mut().map(Option::as_mut);
        let any = wanted.iter().any(Option::is_some);
        sum_gradients(
            cx,
            0..if any { count(shape) } else { 0 },
            self.vector_cost() * 2,
            wanted,
            |results, outs, cx| self.by_vectors(cx, values, results, outs),
        )?;
        gradients.into_iter().flatten().try_for_each(|gradient| gradient.finish(cx))?;
        by_factor.take().map_or(Ok(()), |out| self.by_factors(cx, values, out))
    }

    /// The derivatives by x, by μ and by ν of some `results`.
    fn by_vectors(
        &self,
        cx: &Context,
        values: &Values<T>,
        results: Range<usize>,
        [mut by_value, mut by_loc, mut by_df]: [Option<&mut [T]>; 3],
    ) -> Result<()> {
        let (dim, mut done) = (self.dim, 0);
        let mut scores = Scores::new(self, values, results.start)?;
        while done < results.len() {
            let count = scores.next_group(
                cx,
                results.len() - done,
                by_df.as_mut().map(|out| &mut out[done..]),
            )?;
            scale_lanes(&scores.root_weights, &mut scores.solved);
            if let Some(out) = &mut by_loc {
                scatter_lanes(&scores.solved, dim, &mut out[done * dim..][..count * dim]);
            }
            if let Some(out) = &mut by_value {
                let solved = &mut scores.solved;
                lanewise!(solved, |solved| -solved);
                scatter_lanes(solved, dim, &mut out[done * dim..][..count * dim]);
            }
            done += count;
        }
        Ok(())
    }

    /// The gradient by L. It is a pass of its own, over chunks of the vectors that share a factor,
    /// since a d × d term for each vector would take many times as long as finding y again.
    fn by_factors(&self, cx: &Context, values: &Values<T>, out: &mut [T]) -> Result<()> {
        let (dim, own) = (self.dim, &self.factors.shape);
        let sharing_axes = match own.iter().rposition(|&length| length != 1) {
            Some(last) => own.len() - 1 - last,
            None => values.shape.len(),
        };
        let (outer, sharing) = values.shape.split_at(values.shape.len() - sharing_axes);
        let (sharing, chunks) = (count(sharing), count(sharing).div_ceil(CHUNK));
        let shape = join(outer, &[chunks]);
        let argument = join(&own[..own.len().saturating_sub(sharing_axes)], &[1]);
        let mut gradient = Gradient::new(out, &argument, dim * dim, &shape)?;
        let cost = self.vector_cost() * (3 * sharing.min(CHUNK) + dim / 4);
        sum_gradients(cx, 0..count(&shape), cost, [Some(&mut gradient)], |items, [out], cx| {
            let start = |item: usize| item / chunks * sharing + item % chunks * CHUNK;
            let mut products =
                OuterProducts::new(self, values, start(items.start)..start(items.end))?;
            for (item, out) in items.zip(out.unwrap_or_default().chunks_exact_mut(dim * dim)) {
                products.write(cx, start(item + 1) - start(item), out)?;
            }
            Ok(())
        })?;
        gradient.finish(cx)
    }
}

/// √w y and L⁻ᵀ√w y of consecutive values, a group at a time.
struct Scores<'a, T: Float> {
    family: &'a Multivariate<T>,
    whitener: Whitener<'a, T>,
    degrees: Option<(&'a [Constants], BroadcastIndex)>,
    constants: Vec<Constants>,
    root_weights: [T; 16],
    solved: Workspace<T>,
}

impl<'a, T: Float> Scores<'a, T> {
    fn new(family: &'a Multivariate<T>, values: &'a Values<'a, T>, first: usize) -> Result<Self> {
        Ok(Self {
            family,
            whitener: Whitener::new(family, values, first)?,
            degrees: family
                .degrees
                .as_ref()
                .map(|it| (&it.constants[..], it.index(values.shape, first))),
            constants: Vec::new(),
            root_weights: [T::ONE; 16],
            solved: Workspace::new(family.dim * T::LANES)?,
        })
    }

    /// [`Whitener::next_group`]. It also writes the derivatives by ν, if they are wanted.
    fn next_group(&mut self, cx: &Context, most: usize, by_df: Option<&mut [T]>) -> Result<usize> {
        let count = self.whitener.next_group(cx, most)?;
        if let Some((table, index)) = &mut self.degrees {
            self.constants.clear();
            self.constants.resize_with(count, || table[index.step()]);
            self.weigh(by_df);
        }
        self.solved.copy_from_slice(&self.whitener.y);
        solve_transposed(cx, self.whitener.factors(), &mut self.solved);
        Ok(count)
    }

    fn weigh(&mut self, mut by_df: Option<&mut [T]>) {
        let logs = log_terms(&self.whitener, &self.constants);
        for (lane, &Constants { df, by_ln_df, .. }) in self.constants.iter().enumerate() {
            let length = self.whitener.length(lane);
            let root_weight = (df + self.family.dim as f64).sqrt() / hypot(df.sqrt(), length);
            self.root_weights[lane] = T::of(root_weight);
            if let Some(out) = &mut by_df {
                out[lane] = T::of(
                    (by_ln_df + (root_weight * length).powi(2) / 2.0) / df - logs[lane] / 2.0,
                );
            }
        }
        scale_lanes(&self.root_weights, &mut self.whitener.y);
    }
}

/// Multiplies each vector by the number in its lane.
fn scale_lanes<T: Float>(factors: &[T; 16], packs: &mut [T]) {
    vectorized!(|simd| for pack in packs.chunks_exact_mut(T::LANES) {
        (Pack::load(simd, pack) * Pack::load(simd, factors)).store(pack);
    });
}

/// Sums the outer products of consecutive chunks of values.
struct OuterProducts<'a, T: Float> {
    scores: Scores<'a, T>,
    /// The values that have yet to be whitened.
    left: usize,
    /// Of those that have been, from number `next` on: L⁻ᵀ√w y, √w y, and the factor's number.
    solved: Vec<T>,
    whitened: Vec<T>,
    factors: Vec<usize>,
    next: usize,
}

impl<'a, T: Float> OuterProducts<'a, T> {
    fn new(
        family: &'a Multivariate<T>,
        values: &'a Values<'a, T>,
        results: Range<usize>,
    ) -> Result<Self> {
        let room = (results.len().min(CHUNK + T::LANES)) * family.dim + T::LANES;
        let (scores, left) = (Scores::new(family, values, results.start)?, results.len());
        Ok(Self {
            scores,
            left,
            solved: zeroed(room)?,
            whitened: zeroed(room)?,
            factors: Vec::new(),
            next: 0,
        })
    }

    /// Writes the derivative by their factor of the next `count` values.
    fn write(&mut self, cx: &Context, count: usize, out: &mut [T]) -> Result<()> {
        self.prepare(cx, count)?;
        let (dim, start) = (self.scores.family.dim, self.next * self.scores.family.dim);
        let left = Left {
            data: &self.solved[start..],
            rows: dim,
            terms: count,
            row_stride: 1,
            term_stride: dim,
        };
        multiply(
            cx,
            left,
            Right { data: &self.whitened[start..], numbers: &[], width: dim, is_upper: false },
            out,
        );
        let factor = self.scores.family.factor(self.factors[self.next]);
        for (k, row) in out.chunks_exact_mut(dim).enumerate() {
            row[k] = T::of(row[k].wide() - count as f64 / factor[k * dim + k].wide());
            row[k + 1..].fill(T::ZERO);
        }
        self.next += count;
        Ok(())
    }

    /// Whitens whole groups until `count` vectors are ready.
    fn prepare(&mut self, cx: &Context, count: usize) -> Result<()> {
        let dim = self.scores.family.dim;
        if self.factors.len() - self.next >= count {
            return Ok(());
        }
        let kept = self.next * dim..self.factors.len() * dim;
        self.solved.copy_within(kept.clone(), 0);
        self.whitened.copy_within(kept, 0);
        self.factors.drain(..std::mem::take(&mut self.next));
        while self.factors.len() < count {
            let group = self.scores.next_group(cx, self.left, None)?;
            let rows = self.factors.len() * dim..(self.factors.len() + group) * dim;
            scatter_lanes(&self.scores.solved, dim, &mut self.solved[rows.clone()]);
            scatter_lanes(&self.scores.whitener.y, dim, &mut self.whitened[rows]);
            self.factors.extend(&self.scores.whitener.factor_numbers);
            self.left -= group;
        }
        Ok(())
    }
}
