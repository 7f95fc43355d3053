//! The log-density. In every form it is
//!
//! ```text
//! normaliser + Σₖ (2(η − 1) + diagonal_power(k)) · ln Lₖₖ
//!            + Σₖ (ln prior(σₖ) − scale_power(k) · ln σₖ)
//! ```
//!
//! so the forms differ only in how ln Lₖₖ and ln σₖ are read from a value.

use super::{Form, LkjBatch};
use crate::batch::{BLOCK, Gather, Offsets, Pulse, Rows, Shape, View, Walk, fill};
use crate::distributions::family::{Family, Out};
use crate::distributions::half_cauchy::log_density_from_logs;
use crate::error::Result;
use crate::math::{Pack, Real, lanewise, length, pack_starts, unrolled, vectorized};
use crate::matrix::{Factorizer, SIDE_BY_SIDE, below_diagonal, pivots_side_by_side};
use crate::support::Support;

/// What the threads of one call on values share.
pub(super) struct Scoring<'a, T: Real> {
    lkj: &'a LkjBatch<T>,
    pub events: View<'a, T>,
    pub shape: Shape,
    validate: bool,
    /// From one diagonal entry of a value to the next.
    diagonal_stride: usize,
    pub values: Walk,
    pub concentrations: Walk,
    scales: Option<Walk>,
}

/// One thread's reading of consecutive values, a block at a time.
pub(super) struct Reading<'a, T: Real> {
    scoring: &'a Scoring<'a, T>,
    position: usize,
    offsets: Offsets<'a>,
    pub factorizer: Factorizer<T>,
    /// Room for small matrices, which are factored a pack at a time.
    triangles: Vec<T>,
    /// ln Lₖₖ of each matrix, from row [`LkjBatch::first_row`] on. One is −∞ if it is singular.
    pub ln_diagonal: Vec<T>,
    pub scales: Option<Scales<'a, T>>,
}

/// The prior's part of a block of values, row by row.
pub(super) struct Scales<'a, T> {
    gather: Gather<'a, T>,
    pub prior_scale: Vec<T>,
    pub ln_sigma: Vec<T>,
    pub log_prior: Vec<T>,
    /// The derivative of `log_prior` by ln σ.
    pub slope: Vec<T>,
}

impl<'a, T: Real> Scales<'a, T> {
    pub fn new(lkj: &'a LkjBatch<T>, walk: Option<&'a Walk>, first: usize) -> Option<Self> {
        let gather = lkj.scales(walk, first)?;
        let [prior_scale, ln_sigma, log_prior, slope] = Default::default();
        Some(Self { gather, prior_scale, ln_sigma, log_prior, slope })
    }

    /// Evaluates the prior of the next rows at `ln_sigma`.
    pub fn score(&mut self) {
        let Self { gather, prior_scale, ln_sigma, log_prior, slope } = self;
        let scales = gather.take(ln_sigma.len());
        [&mut *prior_scale, log_prior, slope]
            .into_iter()
            .for_each(|table| table.resize(scales.len(), T::ZERO));
        vectorized!(|simd| for at in pack_starts(ln_sigma) {
            let scale = Pack::load(simd, &scales[at..]);
            let scored = log_density_from_logs(Pack::load(simd, &ln_sigma[at..]), scale.ln());
            scale.store(&mut prior_scale[at..]);
            scored.0.store(&mut log_prior[at..]);
            scored.1.store(&mut slope[at..]);
        });
    }
}

impl<'a, T: Real> Scoring<'a, T> {
    pub fn new(lkj: &'a LkjBatch<T>, value: &View<'a, T>, validate: bool) -> Result<Self> {
        let (events, shape) = lkj.events(value)?;
        let (values, concentrations) =
            (events.layout.over(&shape), lkj.concentration.layout.over(&shape));
        Ok(Self {
            lkj,
            events,
            validate,
            diagonal_stride: value.layout.strides.iter().rev().take(2).sum(),
            values,
            concentrations,
            scales: lkj.scale_walk(&shape),
            shape,
        })
    }

    /// Nanoseconds for a value.
    pub fn cost(&self) -> f64 {
        let dim = self.lkj.dim as f64;
        match self.lkj.support() {
            Support::CorrCholesky if !self.validate => dim * dim.clamp(2.0, 8.0),
            Support::CorrCholesky | Support::LowerCholesky => dim * (8.0 + dim / 3.0),
            _ => dim * (6.0 + dim + dim * dim / 60.0),
        }
    }

    /// The values in a block.
    pub fn block(&self) -> usize {
        BLOCK.div_ceil(self.lkj.dim).next_multiple_of(if self.lkj.dim <= SIDE_BY_SIDE {
            T::LANES
        } else {
            1
        })
    }

    /// A reading that `keeps_factors` has the last full matrix in its factorizer.
    pub fn reading(&self, first: usize, keeps_factors: bool) -> Result<Reading<'_, T>> {
        let (dim, full) = (self.lkj.dim, self.lkj.form == Form::Full);
        let side_by_side = full && dim <= SIDE_BY_SIDE && !keeps_factors;
        Ok(Reading {
            scoring: self,
            triangles: vec![
                T::ONE;
                if side_by_side { below_diagonal(dim + 1) * T::LANES } else { 0 }
            ],
            position: first,
            offsets: self.values.from(first),
            factorizer: Factorizer::new(if full && !side_by_side { dim } else { 0 })?,
            ln_diagonal: Vec::new(),
            scales: Scales::new(self.lkj, self.scales.as_ref(), first),
        })
    }
}

impl<T: Real> Reading<'_, T> {
    /// Reads the next `count` values.
    pub fn read(&mut self, count: usize, pulse: &Pulse) -> Result<()> {
        let lkj = self.scoring.lkj;
        let symmetric = self.scoring.validate && self.verify(count, pulse)?;
        self.ln_diagonal.resize(count * (lkj.dim - lkj.first_row()), T::ZERO);
        if let Some(scales) = &mut self.scales {
            scales.ln_sigma.resize(count * lkj.dim, T::ZERO);
        }
        match lkj.support() {
            Support::CorrCholesky => self.read_correlation_factors(),
            Support::LowerCholesky => self.read_covariance_factors(pulse)?,
            _ => self.read_matrices(symmetric, pulse)?,
        }
        self.scales.as_mut().map(Scales::score);
        self.position += count;
        Ok(())
    }

    /// Refuses a malformed value, and says whether all are exactly symmetric.
    fn verify(&self, count: usize, pulse: &Pulse) -> Result<bool> {
        let Scoring { lkj, events, shape, .. } = self.scoring;
        let (support, mut offsets) = (lkj.support(), self.offsets.clone());
        vectorized!(|simd| {
            let (dim, mut symmetric) = (lkj.dim, true);
            unrolled!(
                dim,
                for position in self.position..self.position + count {
                    let verdict =
                        support.verify_matrix(simd, &events.data[offsets.step()..], dim, pulse);
                    symmetric &=
                        verdict.map_err(|violation| events.refuse(position, shape, violation))?;
                }
            );
            Ok(symmetric)
        })
    }

    fn read_correlation_factors(&mut self) {
        let Self { offsets, ln_diagonal: out, .. } = self;
        let (dim, data) = (self.scoring.lkj.dim, self.scoring.events.data);
        let stride = self.scoring.diagonal_stride;
        vectorized!(|_simd| unrolled!(dim, copy_diagonals((dim, stride), data, offsets, out)));
        lanewise!(out, |out| out.lt(0.0).select(0.0, out).ln());
    }

    /// Row k is σₖ times a unit vector. Its two legs, the diagonal entry and the length of the
    /// rest, give ln σₖ and ln Lₖₖ without overflow and with all their digits.
    fn read_covariance_factors(&mut self, pulse: &Pulse) -> Result<()> {
        let (dim, data) = (self.scoring.lkj.dim, self.scoring.events.data);
        let (diagonal, Some(Scales { ln_sigma: rest, .. })) =
            (&mut self.ln_diagonal, &mut self.scales)
        else {
            return Ok(());
        };
        let (offsets, mut starts) = (&mut self.offsets, Vec::new());
        starts.resize_with(diagonal.len() / dim, || offsets.step());
        let legs = (Rows::new(diagonal, 1), Rows::new(rest, 1));
        pulse.fill(
            legs,
            3.0 + (dim * size_of::<T>()) as f64 / 60.0,
            |first, (diagonal, rest), _| {
                vectorized!(|simd| {
                    let (mut factor, mut k) = (first / dim, first % dim);
                    for (diagonal, rest) in diagonal.data.iter_mut().zip(rest.data) {
                        let row = &data[starts[factor] + k * dim..];
                        (*diagonal, *rest) = (row[k], length(simd, row, k));
                        (factor, k) = if k + 1 < dim { (factor, k + 1) } else { (factor + 1, 0) };
                    }
                });
                Ok(())
            },
        )?;
        vectorized!(|simd| {
            for at in pack_starts(diagonal) {
                let (own, other) =
                    (Pack::load(simd, &diagonal[at..]), Pack::load(simd, &rest[at..]));
                let (singular, leads) = (own.le(0.0), own.gt(other));
                let longer = singular.select(1.0, leads.select(own, other));
                let ratio = singular.select(0.0, leads.select(other, own)) / longer;
                let ln_hypotenuse = (ratio * ratio).ln_1p() * 0.5;
                (singular.select(0.0, own).ln_ratio(longer) - ln_hypotenuse)
                    .store(&mut diagonal[at..]);
                (longer.ln() + ln_hypotenuse).store(&mut rest[at..]);
            }
            Ok(())
        })
    }

    fn read_matrices(&mut self, symmetric: bool, pulse: &Pulse) -> Result<()> {
        let (dim, data, scaled) =
            (self.scoring.lkj.dim, self.scoring.events.data, self.scales.is_some());
        let (pivots, triangles) = (&mut self.ln_diagonal, &mut self.triangles[..]);
        if let Some(Scales { ln_sigma: variances, .. }) = &mut self.scales {
            let mut offsets = self.offsets.clone();
            for variances in variances.chunks_exact_mut(dim) {
                let diagonal = data[offsets.step()..].iter().step_by(dim + 1);
                variances.iter_mut().zip(diagonal).for_each(|(variance, &entry)| *variance = entry);
            }
        }
        if triangles.is_empty() {
            for pivots in pivots.chunks_exact_mut(dim) {
                match self.factorizer.factor(
                    &data[self.offsets.step()..],
                    scaled,
                    symmetric,
                    pulse,
                )? {
                    true => pivots.copy_from_slice(&self.factorizer.pivots),
                    false => pivots.fill(-T::ONE),
                }
            }
        } else {
            vectorized!(|simd| for pivots in pivots.chunks_mut(dim * T::LANES) {
                for lane in 0..pivots.len() / dim {
                    let (matrix, lanes) = (&data[self.offsets.step()..], &mut triangles[lane..]);
                    unrolled!(dim, copy_triangle(dim, matrix, lanes));
                }
                pivots_side_by_side(simd, dim, scaled, triangles);
                for k in 0..dim {
                    let lanes = &triangles[(below_diagonal(k + 1) + k) * T::LANES..];
                    pivots
                        .chunks_exact_mut(dim)
                        .zip(lanes)
                        .for_each(|(row, &pivot)| row[k] = pivot);
                }
            });
        }
        lanewise!(pivots, |pivots| pivots.gt(-1.0).select(pivots.ln_1p() * 0.5, f64::NEG_INFINITY));
        if let Some(Scales { ln_sigma: variances, .. }) = &mut self.scales {
            lanewise!(variances, |variances| variances.ln() * 0.5);
        }
        Ok(())
    }
}

/// Writes the lower triangle of a matrix's symmetric part to one lane of consecutive packs.
#[inline(always)]
fn copy_triangle<T: Real>(dim: usize, matrix: &[T], lanes: &mut [T]) {
    let matrix = &matrix[..dim * dim];
    for k in 0..dim {
        let lanes = &mut lanes[below_diagonal(k + 1) * T::LANES..][..=k * T::LANES];
        for j in 0..=k {
            let (a, b) = (matrix[k * dim + j], matrix[j * dim + k]);
            lanes[j * T::LANES] = a + T::of(0.5) * (b - a);
        }
    }
}

#[inline(always)]
fn copy_diagonals<T: Real>(
    (dim, stride): (usize, usize),
    data: &[T],
    offsets: &mut Offsets,
    mut out: &mut [T],
) {
    let copy = |factor: &[T], stride: usize, out: &mut [T]| {
        out.iter_mut().zip(1..).for_each(|(out, k)| *out = factor[k * stride])
    };
    if offsets.stride() != dim * dim || stride != dim + 1 {
        return out
            .chunks_exact_mut(dim - 1)
            .for_each(|out| copy(&data[offsets.step()..], stride, out));
    }
    // Neighbouring factors are taken in one loop, which is simple enough to vectorise.
    while !out.is_empty() {
        let (offset, count) = offsets.run(out.len() / (dim - 1));
        let (run, rest) = out.split_at_mut(count * (dim - 1));
        let factors = data[offset..].chunks_exact(dim * dim);
        factors
            .zip(run.chunks_exact_mut(dim - 1))
            .for_each(|(factor, out)| copy(factor, dim + 1, out));
        out = rest;
    }
}

impl<T: Real> LkjBatch<T> {
    /// The first row whose diagonal entry is read: that of a correlation's factor starts with 1.
    pub(super) fn first_row(&self) -> usize {
        usize::from(self.support() == Support::CorrCholesky)
    }

    pub(super) fn log_density(&self, value: &View<T>, validate: bool, out: Out<T>) -> Result<()> {
        let scoring = Scoring::new(self, value, validate)?;
        let (out, normalizers) = (out.reserve(&scoring.shape)?, self.log_normalizers()?);
        let (dim, width) = (self.dim, self.dim - self.first_row());
        let powers: Vec<f64> = (self.first_row()..dim).map(|k| self.diagonal_power(k)).collect();
        fill(Rows::new(out, 1), scoring.cost(), |first, run, pulse| {
            let mut reading = scoring.reading(first, false)?;
            let mut etas = Gather::new(self.concentration.data(), &scoring.concentrations, first);
            let mut normalizers = Gather::new(normalizers, &scoring.concentrations, first);
            let mut with_priors = Vec::new();
            for out in run.data.chunks_mut(scoring.block()) {
                reading.read(out.len(), pulse)?;
                let (etas, lns) = (etas.take(out.len()), &reading.ln_diagonal[..]);
                let mut sums = normalizers.take(out.len());
                if let Some(Scales { ln_sigma, log_prior, .. }) = &reading.scales {
                    let matrices = ln_sigma.chunks_exact(dim).zip(log_prior.chunks_exact(dim));
                    with_priors.clear();
                    with_priors.extend(sums.iter().zip(matrices).map(
                        |(sum, (ln_sigma, log_prior))| {
                            let row = |k: usize| {
                                log_prior[k].wide() - self.scale_power(k) * ln_sigma[k].wide()
                            };
                            sum + ((0..dim).map(row).sum::<f64>() - self.log_jacobian_constant())
                        },
                    ));
                    sums = &with_priors;
                }
                vectorized!(|_simd| unrolled!(
                    width in [1, 2, 3, 4],
                    add_diagonals(&powers[..width], etas, lns, sums, out),
                    add_diagonals(&powers, etas, lns, sums, out)
                ));
            }
            Ok(())
        })
    }
}

/// Writes `sums` plus each matrix's Σₖ (2(η − 1) + powerₖ) · ln Lₖₖ.
#[inline(always)]
fn add_diagonals<T: Real>(powers: &[f64], etas: &[T], lns: &[T], sums: &[f64], out: &mut [T]) {
    let matrices = lns.chunks_exact(powers.len()).zip(etas.iter().zip(sums));
    for (out, (lns, (eta, sum))) in out.iter_mut().zip(matrices) {
        let (mut plain, mut weighted) = (0.0, *sum);
        for (ln, power) in lns.iter().zip(powers) {
            plain += ln.wide();
            weighted += power * ln.wide();
        }
        let density = weighted + (eta.wide() - 1.0) * (2.0 * plain);
        *out = T::of(if plain == f64::NEG_INFINITY { plain } else { density });
    }
}
