//! Reading from a value, in any of the four forms, the few numbers that its density depends on.

use std::ops::Range;

use super::{Form, Lkj};
use crate::batch::{BLOCK, BroadcastIndex, Context, Cost, Rows, zeroed};
use crate::error::Result;
use crate::family::{Family, Values};
use crate::linalg::{Factorizer, Matrices};
use crate::math::{Float, Pack, lanewise, length, pack_starts, unrolled, vectorized};
use crate::support::Support;

/// The parts of a log-density that depend on the value alone.
#[derive(Clone, Copy, Default, bytemuck::Zeroable)]
pub(super) struct Terms {
    /// ln det R, or −∞ for a singular value.
    pub ln_det: f64,
    /// The log-Jacobian between the value and (R, σ).
    pub rest: f64,
}

/// Those of consecutive values, and for covariances the σ of each row.
#[derive(Default)]
pub(super) struct Summaries<T> {
    pub terms: Vec<Terms>,
    pub sigma: Vec<T>,
    pub ln_sigma: Vec<T>,
}

/// One thread's reading of consecutive values, a block at a time.
pub(super) struct ValueReader<'a, T: Float> {
    lkj: &'a Lkj<T>,
    values: &'a Values<'a, T>,
    /// Whether the values are correlation factors whose diagonals tell enough.
    only_diagonal: bool,
    position: usize,
    index: BroadcastIndex,
    /// Where each value of the block starts.
    starts: Vec<usize>,
    /// Of the diagonal entries that are read.
    powers: Vec<f64>,
    ln_diagonal: Vec<T>,
    factorizer: Factorizer,
    ln_dets: Vec<f64>,
    block: Summaries<T>,
}

impl<T: Float> Lkj<T> {
    /// The values in a block.
    pub(super) fn block_length(&self) -> usize {
        let together =
            if self.form == Form::Factor { T::LANES } else { Factorizer::batch(self.dim) };
        BLOCK.div_ceil(self.dim).next_multiple_of(together)
    }

    /// The σ that a value has.
    pub(super) fn sigma_count(&self) -> usize {
        if self.scale_prior.is_some() { self.dim } else { 0 }
    }

    pub(super) fn reading_cost(&self, values: &Values<T>) -> Cost {
        match self.support() {
            Support::CorrCholesky if !values.checks.validate => {
                Cost::scalar(self.dim * self.dim.clamp(2, 8))
            }
            Support::CorrCholesky | Support::LowerCholesky => {
                Support::matrix_cost::<T>(self.dim) + Cost::elementary::<T>(4 * self.dim)
            }
            _ => Factorizer::cost(self.dim),
        }
    }

    /// Reads a `range` of the elements of `values.shape` into a table, on many threads.
    /// `finish(first, block)` may change each block first. Full matrices can be inverted meanwhile.
    pub(super) fn tabulate(
        &self,
        cx: &Context,
        values: &Values<T>,
        range: Range<usize>,
        inverses: Option<&mut [T]>,
        finish: impl Fn(usize, &mut Summaries<T>) + Sync,
    ) -> Result<Summaries<T>> {
        let (rows, size) = (self.sigma_count(), self.dim * self.dim);
        let mut terms = zeroed(range.len())?;
        let (mut sigma, mut ln_sigma) = (zeroed(range.len() * rows)?, zeroed(range.len() * rows)?);
        let cost = self.reading_cost(values) * if inverses.is_some() { 3 } else { 1 };
        let scales = (Rows::new(&mut sigma, rows), Rows::new(&mut ln_sigma, rows));
        let items = (Rows::new(&mut terms, 1), (scales, inverses.map(|out| Rows::new(out, size))));
        cx.for_each(items, cost, |first, (terms, ((sigma, ln_sigma), mut inverses)), cx| {
            let mut reader = ValueReader::new(self, values, range.start + first);
            for (done, terms) in
                (0..).step_by(self.block_length()).zip(terms.data.chunks_mut(self.block_length()))
            {
                let inverses = inverses.as_mut().map(|out| &mut out.data[done * size..]);
                let block = reader.read(cx, terms.len(), inverses)?;
                finish(range.start + first + done, block);
                terms.copy_from_slice(&block.terms);
                sigma.data[done * rows..][..block.sigma.len()].copy_from_slice(&block.sigma);
                ln_sigma.data[done * rows..][..block.sigma.len()].copy_from_slice(&block.ln_sigma);
            }
            Ok(())
        })?;
        Ok(Summaries { terms, sigma, ln_sigma })
    }
}

impl<'a, T: Float> ValueReader<'a, T> {
    pub fn new(lkj: &'a Lkj<T>, values: &'a Values<'a, T>, first: usize) -> Self {
        let only_diagonal = lkj.support() == Support::CorrCholesky
            && !(lkj.is_concentrated && values.checks.validate);
        // A correlation's factor starts with 1, which need not be read.
        let rows = match lkj.form {
            Form::Factor => usize::from(only_diagonal)..lkj.dim,
            Form::Full => 0..0,
        };
        Self {
            lkj,
            values,
            only_diagonal,
            position: first,
            index: values.events.layout.index(values.shape, first),
            starts: Vec::new(),
            powers: rows.map(|k| lkj.diagonal_power(k)).collect(),
            ln_diagonal: Vec::new(),
            factorizer: Factorizer::new(lkj.dim),
            ln_dets: Vec::new(),
            block: Summaries::default(),
        }
    }

    /// Reads the next `count` values, and writes R⁻¹ of full matrices to `inverses`.
    pub fn read(
        &mut self,
        cx: &Context,
        count: usize,
        inverses: Option<&mut [T]>,
    ) -> Result<&mut Summaries<T>> {
        let (lkj, values) = (self.lkj, self.values);
        let symmetric = values.checks.validate && {
            let verdict = lkj.support().verify_run(
                cx,
                values.events.data,
                lkj.dim,
                &mut self.index.clone(),
                count,
            );
            verdict.map_err(|(i, violation)| values.refuse(self.position + i, violation))?
        };
        self.position += count;
        self.block.terms.resize(count, Terms::default());
        self.block.sigma.resize(count * lkj.sigma_count(), T::ZERO);
        self.block.ln_sigma.resize(count * lkj.sigma_count(), T::ZERO);
        self.ln_diagonal.resize(count * self.powers.len(), T::ZERO);
        if self.only_diagonal {
            self.read_diagonals();
            return Ok(&mut self.block);
        }
        self.starts.clear();
        self.starts.resize_with(count, || self.index.step());
        match lkj.form {
            Form::Factor => self.read_whole_rows(cx)?,
            Form::Full => self.read_matrices(cx, symmetric, inverses)?,
        }
        if lkj.scale_prior.is_some() {
            for (terms, ln_sigma) in
                self.block.terms.iter_mut().zip(self.block.ln_sigma.chunks_exact(lkj.dim))
            {
                let rows =
                    ln_sigma.iter().enumerate().map(|(k, ln)| lkj.scale_power(k) * ln.wide());
                terms.rest -= rows.sum::<f64>() + lkj.log_jacobian_constant();
            }
        }
        Ok(&mut self.block)
    }

    fn read_diagonals(&mut self) {
        let (dim, array, out) = (self.lkj.dim, self.values.array, &mut self.ln_diagonal);
        let stride = array.layout.strides.iter().rev().take(2).sum();
        unrolled!(dim, copy_diagonals(dim, stride, array.data, &mut self.index, out));
        lanewise!(out, |out| out.lt(0.0).select(0.0, out).ln());
        sum_diagonals(&self.powers, out, &mut self.block.terms);
    }

    /// Takes each row of a factor apart into its length σ and a row of length 1.
    fn read_whole_rows(&mut self, cx: &Context) -> Result<()> {
        let (dim, data, starts) = (self.lkj.dim, self.values.events.data, &self.starts);
        let Summaries { terms, sigma, ln_sigma } = &mut self.block;
        sigma.resize(self.ln_diagonal.len(), T::ZERO);
        ln_sigma.resize(self.ln_diagonal.len(), T::ZERO);
        let legs = (Rows::new(&mut self.ln_diagonal, 1), Rows::new(sigma, 1));
        cx.for_each(
            legs,
            Cost::scalar(3) + Cost::stream::<T>(dim / 2),
            |first, (diagonal, rest), _| {
                measure_legs(dim, data, starts, first, diagonal.data, rest.data);
                Ok(())
            },
        )?;
        split_rows(&mut self.ln_diagonal, sigma, ln_sigma);
        sum_diagonals(&self.powers, &self.ln_diagonal, terms);
        // A correlation's rows differ from length 1 only by rounding, which is dropped.
        sigma.truncate(starts.len() * self.lkj.sigma_count());
        ln_sigma.truncate(sigma.len());
        Ok(())
    }

    fn read_matrices(
        &mut self,
        cx: &Context,
        symmetric: bool,
        inverses: Option<&mut [T]>,
    ) -> Result<()> {
        let (dim, data, starts) = (self.lkj.dim, self.values.events.data, &self.starts[..]);
        self.ln_dets.resize(starts.len(), 0.0);
        self.factorizer.factor(
            cx,
            Matrices { data, starts, symmetric },
            &mut self.ln_dets,
            inverses,
        )?;
        let Summaries { terms, sigma, ln_sigma } = &mut self.block;
        let mut variances = sigma.chunks_exact_mut(dim);
        for ((terms, &ln_det), &start) in terms.iter_mut().zip(&self.ln_dets).zip(starts) {
            let diagonal = (0..dim).map(|k| data[start + k * dim + k]);
            *terms = Terms { ln_det, rest: 0.0 };
            match variances.next() {
                Some(variances) => {
                    variances.iter_mut().zip(diagonal).for_each(|(out, entry)| *out = entry)
                }
                // The diagonal of a correlation matrix may be a little off 1.
                None if ln_det > f64::NEG_INFINITY => {
                    terms.ln_det += diagonal
                        .filter(|&entry| entry != T::ONE)
                        .map(|entry| libm::log(entry.wide()))
                        .sum::<f64>();
                }
                None => {}
            }
        }
        lanewise!(ln_sigma, |sigma| sigma.ln() * 0.5);
        lanewise!(sigma, |sigma| sigma.sqrt());
        Ok(())
    }
}

/// Copies all but the first entry of the diagonals of consecutive factors. `stride` leads from one
/// of those entries to the next.
#[inline(always)]
fn copy_diagonals<T: Float>(
    dim: usize,
    stride: usize,
    data: &[T],
    index: &mut BroadcastIndex,
    mut out: &mut [T],
) {
    let copy = |factor: &[T], stride: usize, out: &mut [T]| {
        out.iter_mut().zip(1..).for_each(|(out, k)| *out = factor[k * stride])
    };
    if index.stride() != dim * dim || stride != dim + 1 {
        return out
            .chunks_exact_mut(dim - 1)
            .for_each(|out| copy(&data[index.step()..], stride, out));
    }
    // Neighbouring factors are taken in one loop, which is simple enough to vectorise.
    while !out.is_empty() {
        let (offset, count) = index.run(out.len() / (dim - 1));
        let (run, rest) = out.split_at_mut(count * (dim - 1));
        let factors = data[offset..].chunks_exact(dim * dim);
        factors
            .zip(run.chunks_exact_mut(dim - 1))
            .for_each(|(factor, out)| copy(factor, dim + 1, out));
        out = rest;
    }
}

/// Row k of a factor is the hypotenuse of two legs: its diagonal entry, and the length
/// of the rest. Writes those of consecutive rows, from number `first` of the block on.
fn measure_legs<T: Float>(
    dim: usize,
    data: &[T],
    starts: &[usize],
    first: usize,
    diagonal: &mut [T],
    rest: &mut [T],
) {
    let (mut factor, mut k) = (first / dim, first % dim);
    vectorized!(|simd| for (diagonal, rest) in diagonal.iter_mut().zip(rest) {
        let row = &data[starts[factor] + k * dim..];
        (*diagonal, *rest) = (row[k], length(simd, row, k));
        (factor, k) = if k + 1 < dim { (factor, k + 1) } else { (factor + 1, 0) };
    });
}

/// Replaces the legs by ln Lₖₖ and σₖ, and writes ln σₖ, without overflow and with all their digits:
///
/// ```text
/// σ = longer · √(1 + (shorter/longer)²)        Lₖₖ = diagonal / σ
/// ```
fn split_rows<T: Float>(diagonal: &mut [T], rest: &mut [T], ln_sigma: &mut [T]) {
    vectorized!(|simd| for at in pack_starts(diagonal) {
        let (own, other) = (Pack::load(simd, &diagonal[at..]), Pack::load(simd, &rest[at..]));
        let (singular, leads) = (own.le(0.0), own.gt(other));
        let longer = singular.select(1.0, leads.select(own, other));
        let ratio = singular.select(0.0, leads.select(other, own)) / longer;
        let ln_stretch = (ratio * ratio).ln_1p() * 0.5;
        (singular.select(0.0, own).ln_ratio(longer) - ln_stretch).store(&mut diagonal[at..]);
        (longer * ratio.mul_add(ratio, 1.0).sqrt()).store(&mut rest[at..]);
        (longer.ln() + ln_stretch).store(&mut ln_sigma[at..]);
    });
}

/// ln det R = 2 Σₖ ln Lₖₖ, and the Jacobian's Σₖ powerₖ · ln Lₖₖ, of each factor.
fn sum_diagonals<T: Float>(powers: &[f64], ln_diagonal: &[T], out: &mut [Terms]) {
    let width = powers.len();
    vectorized!(|_simd| unrolled!(width in [1, 2, 3, 4], {
        let powers = &powers[..width];
        for (out, lns) in out.iter_mut().zip(ln_diagonal.chunks_exact(width)) {
            let (mut plain, mut weighted) = (0.0, 0.0);
            for (ln, power) in lns.iter().zip(powers) {
                plain += ln.wide();
                weighted += power * ln.wide();
            }
            *out = Terms { ln_det: 2.0 * plain, rest: weighted };
        }
    }));
}
