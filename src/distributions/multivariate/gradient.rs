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
use super::density::StudentTerms;
use super::product::{Left, Right, multiply};
use super::student::Constants;
use super::whitening::Whitener;
use crate::batch::{Context, Gradient, Workspace, count, join, sum_gradients, zeroed};
use crate::error::Result;
use crate::family::Values;
use crate::math::lanes::scatter_lanes;
use crate::math::{Float, Pack, hypot, lanewise, vectorized};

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
        let mut scores = Scores::new(self, values, results.start);
        while done < results.len() {
            let by_df = by_df.as_mut().map(|out| &mut out[done..]);
            let count = scores.next_block(cx, results.len() - done, by_df)?;
            let solved = &mut scores.solved[..scores.whitener.y().len()];
            scale_lanes(dim, &scores.root_weights, solved);
            if let Some(out) = &mut by_loc {
                scatter_lanes(solved, dim, &mut out[done * dim..][..count * dim]);
            }
            if let Some(out) = &mut by_value {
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

/// √w y and L⁻ᵀ√w y of consecutive values, a block at a time.
struct Scores<'a, T: Float> {
    family: &'a Multivariate<T>,
    whitener: Whitener<'a, T>,
    student: Option<StudentTerms<'a>>,
    /// √w of each lane, or none for a normal.
    root_weights: Vec<T>,
    solved: Workspace<T>,
}

impl<'a, T: Float> Scores<'a, T> {
    fn new(family: &'a Multivariate<T>, values: &'a Values<'a, T>, first: usize) -> Self {
        Self {
            family,
            whitener: Whitener::new(family, values, first),
            student: StudentTerms::new(family, values.shape, first),
            root_weights: Vec::new(),
            solved: Workspace::default(),
        }
    }

    /// [`Whitener::next_block`]. It also writes the derivatives by ν, if they are wanted.
    fn next_block(&mut self, cx: &Context, most: usize, by_df: Option<&mut [T]>) -> Result<usize> {
        let count = self.whitener.next_block(cx, most)?;
        self.weigh(by_df);
        let y = self.whitener.y();
        scale_lanes(self.family.dim, &self.root_weights, y);
        self.solved.grow(y.len());
        let solved = &mut self.solved[..y.len()];
        solved.copy_from_slice(y);
        self.whitener.factors().solve_transposed(cx, solved);
        Ok(count)
    }

    fn solved(&mut self) -> &mut [T] {
        &mut self.solved[..self.whitener.y().len()]
    }

    fn weigh(&mut self, mut by_df: Option<&mut [T]>) {
        let Some(student) = &mut self.student else { return };
        student.update(&self.whitener);
        self.root_weights.resize(self.whitener.squares.len(), T::ONE);
        for (i, (constants, log)) in student.constants.iter().zip(&student.logs).enumerate() {
            let (Constants { df, by_ln_df, .. }, length) = (*constants, self.whitener.length(i));
            let root_weight = (df + self.family.dim as f64).sqrt() / hypot(df.sqrt(), length);
            self.root_weights[i] = T::of(root_weight);
            if let Some(out) = &mut by_df {
                out[i] = T::of((by_ln_df + (root_weight * length).powi(2) / 2.0) / df - log / 2.0);
            }
        }
    }
}

/// Multiplies each vector of some `groups` by the weight of its lane, if there are any.
fn scale_lanes<T: Float>(dim: usize, weights: &[T], groups: &mut [T]) {
    let groups = groups.chunks_exact_mut(dim * T::LANES).zip(weights.chunks_exact(T::LANES));
    vectorized!(|simd| for (packs, weights) in groups {
        for pack in packs.chunks_exact_mut(T::LANES) {
            (Pack::load(simd, pack) * Pack::load(simd, weights)).store(pack);
        }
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
        let (scores, left) = (Scores::new(family, values, results.start), results.len());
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
            let most = (count - self.factors.len()).next_multiple_of(T::LANES).min(self.left);
            let taken = self.scores.next_block(cx, most, None)?;
            let rows = self.factors.len() * dim..(self.factors.len() + taken) * dim;
            scatter_lanes(self.scores.solved(), dim, &mut self.solved[rows.clone()]);
            scatter_lanes(self.scores.whitener.y(), dim, &mut self.whitened[rows]);
            self.factors.extend(&self.scores.whitener.factor_numbers);
            self.left -= taken;
        }
        Ok(())
    }
}
