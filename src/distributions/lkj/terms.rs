//! Reading from a value, in any of the four forms, the few numbers that its density depends on.

use super::{Form, LARGE_CONCENTRATION, Lkj};
use crate::batch::{BLOCK, BroadcastIndex, Context, Cost, Rows};
use crate::distributions::matrices::MatrixReader;
use crate::error::Result;
use crate::family::{Family, Values};
use crate::linalg::Factorizer;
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

impl Terms {
    pub fn is_singular(&self) -> bool {
        self.ln_det == f64::NEG_INFINITY
    }
}

/// One thread's reading of consecutive values, a block at a time.
pub(super) struct TermReader<'a, T: Float> {
    lkj: &'a Lkj<T>,
    values: &'a Values<'a, T>,
    pub matrices: MatrixReader<'a, T>,
    /// Of the diagonal entries of a factor.
    powers: Vec<f64>,
    ln_diagonal: Vec<T>,
    ln_dets: Vec<f64>,
    /// For covariances, σ and ln σ of each row of the block.
    pub sigma: Vec<T>,
    pub ln_sigma: Vec<T>,
    /// What the block's whole rows give, if the family [needs them](Lkj::needs_whole_rows).
    from_rows: Vec<Terms>,
}

impl<T: Float> Lkj<T> {
    /// The values in a block.
    pub(super) fn block_length(&self) -> usize {
        let together =
            if self.form == Form::Factor { T::LANES } else { Factorizer::batch(self.dim) };
        BLOCK.div_ceil(self.dim).next_multiple_of(together)
    }

    /// Whether ln det R is read a second time from a correlation factor, for the large η.
    pub(super) fn needs_whole_rows(&self, values: &Values<T>) -> bool {
        self.is_concentrated && values.checks.validate && self.support() == Support::CorrCholesky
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
}

impl<'a, T: Float> TermReader<'a, T> {
    /// For the elements of `shape` from `first` on.
    pub fn new(
        lkj: &'a Lkj<T>,
        values: &'a Values<'a, T>,
        shape: &'a [usize],
        first: usize,
    ) -> Self {
        let support = values.checks.validate.then(|| lkj.support());
        let matrices = MatrixReader::new(lkj.dim, &values.events, support, shape, first);
        let rows = if lkj.form == Form::Factor { lkj.dim } else { 0 };
        let powers = (0..rows).map(|k| lkj.diagonal_power(k)).collect();
        let (ln_diagonal, ln_dets, sigma, ln_sigma, from_rows) = Default::default();
        Self { lkj, values, matrices, powers, ln_diagonal, ln_dets, sigma, ln_sigma, from_rows }
    }

    /// Writes the `terms` of the next values, and R⁻¹ of full matrices to `inverses`.
    pub fn read(
        &mut self,
        cx: &Context,
        terms: &mut [Terms],
        inverses: Option<&mut [T]>,
    ) -> Result<()> {
        let lkj = self.lkj;
        if lkj.support() == Support::CorrCholesky {
            return self.read_correlation_factors(cx, terms);
        }
        self.matrices.next_block(cx, terms.len())?;
        match lkj.form {
            Form::Factor => self.read_whole_rows(cx, terms)?,
            Form::Full => self.read_full_matrices(cx, terms, inverses)?,
        }
        for (terms, ln_sigma) in terms.iter_mut().zip(self.ln_sigma.chunks_exact(lkj.dim)) {
            let rows = ln_sigma.iter().enumerate().map(|(k, ln)| lkj.scale_power(k) * ln.wide());
            terms.rest -= rows.sum::<f64>() + lkj.log_jacobian_constant();
        }
        Ok(())
    }

    /// ln det R of value `i` of the block, which has these `terms`, as exactly as `eta` needs it.
    pub fn ln_det(&self, i: usize, terms: &Terms, eta: f64) -> f64 {
        self.from_rows.get(i).filter(|_| eta > LARGE_CONCENTRATION).unwrap_or(terms).ln_det
    }

    /// A correlation's factor starts with 1, and the rest of its diagonal tells enough.
    fn read_correlation_factors(&mut self, cx: &Context, terms: &mut [Terms]) -> Result<()> {
        let (dim, array) = (self.lkj.dim, self.values.array);
        self.matrices.check(cx, terms.len())?;
        if self.lkj.needs_whole_rows(self.values) {
            self.matrices.index.clone().steps(terms.len(), &mut self.matrices.starts);
            self.read_whole_rows(cx, terms)?;
            terms[..].clone_into(&mut self.from_rows);
        }
        self.ln_diagonal.resize(terms.len() * (dim - 1), T::ZERO);
        let (stride, out) =
            (array.layout.strides.iter().rev().take(2).sum(), &mut self.ln_diagonal);
        unrolled!(dim, copy_diagonals(dim, stride, array.data, &mut self.matrices.index, out));
        lanewise!(out, |out| out.lt(0.0).select(0.0, out).ln());
        sum_diagonals(&self.powers[1..], out, terms);
        Ok(())
    }

    /// Takes each row of a factor apart into its length σ and a row of length 1.
    fn read_whole_rows(&mut self, cx: &Context, terms: &mut [Terms]) -> Result<()> {
        let (dim, data, starts) = (self.lkj.dim, self.values.events.data, &self.matrices.starts);
        for rows in [&mut self.ln_diagonal, &mut self.sigma, &mut self.ln_sigma] {
            rows.resize(terms.len() * dim, T::ZERO);
        }
        let legs = (Rows::new(&mut self.ln_diagonal, 1), Rows::new(&mut self.sigma, 1));
        let cost = Cost::scalar(3) + Cost::stream::<T>(dim / 2);
        cx.for_each(legs, cost, |first, (diagonal, rest), _| {
            measure_legs(dim, data, starts, first, diagonal.data, rest.data);
            Ok(())
        })?;
        split_rows(&mut self.ln_diagonal, &mut self.sigma, &mut self.ln_sigma);
        sum_diagonals(&self.powers, &self.ln_diagonal, terms);
        Ok(())
    }

    fn read_full_matrices(
        &mut self,
        cx: &Context,
        terms: &mut [Terms],
        inverses: Option<&mut [T]>,
    ) -> Result<()> {
        let Self { matrices, ln_dets, sigma, ln_sigma, .. } = self;
        ln_dets.resize(terms.len(), 0.0);
        matrices.factor_correlations(cx, ln_dets, inverses)?;
        if self.lkj.scale_prior.is_some() {
            sigma.clear();
            sigma.extend(matrices.diagonals().iter().map(|&variance| T::of(variance)));
            ln_sigma.resize(sigma.len(), T::ZERO);
            lanewise!(ln_sigma, |sigma| sigma.ln() * 0.5);
            lanewise!(sigma, |sigma| sigma.sqrt());
        } else {
            // The diagonal of a correlation matrix may be a little off 1.
            matrices.add_ln_variances(ln_dets);
        }
        terms
            .iter_mut()
            .zip(ln_dets)
            .for_each(|(out, &mut ln_det)| *out = Terms { ln_det, rest: 0.0 });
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
