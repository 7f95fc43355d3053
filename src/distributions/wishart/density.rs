//! The log-density.
//!
//! Its loss D comes from the two Cholesky factors. For a Wishart distribution of moderate ν it
//! comes from the trace of S⁻¹X instead, which halves the work and loses only about ν roundings.

use super::factors::{Square, block_length, tabulate};
use super::loss::{Mismatch, SteinLoss, overflowed};
use super::{Variant, Wishart};
use crate::batch::{Context, Cost, Excerpt, Gather, Reading, broadcast, count, zeroed};
use crate::distributions::matrices::MatrixReader;
use crate::error::Result;
use crate::family::{Family, Values};
use crate::linalg::{Factorizer, Operands};
use crate::math::{Float, Pack, lanewise, vectorized};

/// The largest ν/d at which the trace is used.
const MODERATE_DF: f64 = 256.0;
/// An inverse whose diagonal is in this range has lost nothing to underflow or overflow.
const MODERATE_PRECISION: std::ops::Range<f64> = 1e-200..1e200;

/// What is kept of a value besides its ln det, for the distributions that score it.
#[derive(Clone, Copy)]
enum Kept<'a> {
    /// Nothing, since the trace is taken with these precisions.
    Nothing(&'a [f64]),
    /// Its mismatch with the only scale that it meets.
    Mismatch,
    /// Its Cholesky factor, since it meets several.
    Factor,
}

impl<T: Float> Wishart<T> {
    pub(super) fn log_densities(
        &self,
        cx: &Context,
        values: &Values<T>,
        out: &mut [T],
    ) -> Result<()> {
        let (dim, stored) = (self.dim, &values.events.layout.stored_shape());
        let with_scales = broadcast(stored, "scale", &self.scale.batch().distinct)?;
        let precisions = self.precisions.get_or_make(|| self.make_precisions(cx))?;
        let (factoring, comparing) = (Factorizer::cost(dim), SteinLoss::cost(dim));
        let (kept, width, cost, scoring_cost) = match precisions {
            Some(precisions) => {
                (Kept::Nothing(precisions), 0, factoring, Cost::stream::<f64>(self.size()))
            }
            None if count(&with_scales) > count(stored) => {
                (Kept::Factor, self.size(), factoring, comparing)
            }
            None => (Kept::Mismatch, 2, factoring + comparing, Cost::scalar(0)),
        };
        let normalizers = self.log_normalizers(cx)?;
        let reader = |first| self.reader(values, stored, kept, first);
        let scorer = |first| self.scorer(values, normalizers, kept, first);
        let reading = Reading { shape: stored, width, block: block_length(dim), cost, reader };
        reading.score(cx, values.shape, out, Cost::scalar(8) + scoring_cost, scorer)
    }

    /// Reads the values for the elements of `shape` from `first` on.
    pub(super) fn matrices<'a>(
        &self,
        values: &'a Values<T>,
        shape: &'a [usize],
        first: usize,
    ) -> MatrixReader<'a, T> {
        let support = values.checks.validate.then(|| self.support());
        MatrixReader::new(self.dim, &values.events, support, shape, first)
    }

    fn reader<'a>(
        &'a self,
        values: &'a Values<'a, T>,
        stored: &'a [usize],
        kept: Kept<'a>,
        first: usize,
    ) -> impl FnMut(&Context, &mut [f64], &mut [f64]) -> Result<()> + 'a {
        let mut matrices = self.matrices(values, stored, first);
        let (mut compare, mut factors) = (self.comparer_with_scales(stored, first), Vec::new());
        move |cx, ln_dets, details| {
            matrices.next_block(cx, ln_dets.len())?;
            match kept {
                Kept::Nothing(_) => matrices.determinants(cx, ln_dets),
                Kept::Factor => matrices.cholesky(cx, ln_dets, details),
                Kept::Mismatch => {
                    if factors.is_empty() {
                        factors = zeroed(ln_dets.len() * self.size())?;
                    }
                    matrices.cholesky(cx, ln_dets, &mut factors[..ln_dets.len() * self.size()])?;
                    let starts: Vec<_> = (0..ln_dets.len()).map(|i| i * self.size()).collect();
                    compare(
                        cx,
                        Operands { data: &factors, starts: &starts },
                        details.as_chunks_mut().0,
                    )
                }
            }
        }
    }

    /// Compares the factors of values with the scales of the elements of `shape` from `first` on.
    pub(super) fn comparer_with_scales(
        &self,
        shape: &[usize],
        first: usize,
    ) -> impl FnMut(&Context, Operands, &mut [Mismatch]) -> Result<()> + use<'_, T> {
        let (mut stein, mut index) = (SteinLoss::new(self.dim), self.scale_starts(shape, first));
        let mut starts = Vec::new();
        move |cx, values, out| {
            index.steps(out.len(), &mut starts);
            let scales = Operands { data: &self.factors, starts: &starts };
            stein.compare(cx, self.p_and_q(values, scales), out)
        }
    }

    fn scorer<'a>(
        &'a self,
        values: &'a Values<'a, T>,
        normalizers: &'a [f64],
        kept: Kept<'a>,
        first: usize,
    ) -> impl FnMut(&Context, Excerpt<f64, f64>, &mut [T]) -> Result<()> + 'a {
        let (dim, shape) = (self.dim as f64, values.shape);
        let (mut dfs, mut scale_ln_dets) =
            (self.df.gather(shape, first), self.scale_ln_dets(shape, first));
        let mut normalizers = Gather::new(normalizers, &self.df.layout, shape, first);
        let mut matrices =
            [values.events.layout.index(shape, first), self.scale_starts(shape, first)]
                .map(|it| (it, Vec::new()));
        let (mut stein, mut compare) =
            (SteinLoss::new(self.dim), self.comparer_with_scales(shape, first));
        let (mut mismatches, mut losses) = (Vec::new(), Vec::new());
        move |cx, Excerpt { summaries: ln_dets, details, starts }, out| {
            let dfs = dfs.take(out.len());
            losses.clear();
            losses.extend(dfs.iter().map(|df| df.wide()));
            mismatches.clear();
            match kept {
                Kept::Nothing(precisions) => {
                    let scale_ln_dets = scale_ln_dets.take(out.len());
                    // −ln det A − d, and then the trace.
                    lanewise!(losses, |losses, ln_dets, scale_ln_dets| {
                        (losses.ln_normal() - 1.0).mul_add(dim, scale_ln_dets - ln_dets)
                    });
                    matrices.iter_mut().for_each(|(index, starts)| index.steps(out.len(), starts));
                    let precisions = Operands { data: precisions, starts: &matrices[1].1 };
                    add_traces(
                        self.size(),
                        precisions,
                        values.events.data,
                        &matrices[0].1,
                        dfs,
                        &mut losses,
                    );
                }
                Kept::Mismatch => {
                    mismatches.extend(starts.iter().map(|&at| [details[at], details[at + 1]]));
                    stein.measure(&mismatches, &mut losses);
                }
                Kept::Factor => {
                    mismatches.resize(out.len(), Mismatch::default());
                    compare(cx, Operands { data: details, starts }, &mut mismatches)?;
                    stein.measure(&mismatches, &mut losses);
                }
            }
            let parameters = dfs.iter().zip(normalizers.take(out.len()));
            let terms = ln_dets.iter().zip(&losses).zip(parameters);
            for (out, ((&ln_det, &loss), (df, normalizer))) in out.iter_mut().zip(terms) {
                let density = normalizer - df.wide() / 2.0 * loss - (dim + 1.0) / 2.0 * ln_det;
                *out = T::of(if ln_det == f64::NEG_INFINITY { ln_det } else { density });
            }
            Ok(())
        }
    }

    fn make_precisions(&self, cx: &Context) -> Result<Option<Vec<f64>>> {
        let is_moderate = |df: &T| df.wide() <= MODERATE_DF * self.dim as f64;
        if self.variant != Variant::Direct || !self.df.data().iter().all(is_moderate) {
            return Ok(None);
        }
        let (_, inverses) = tabulate(cx, &self.scale, self.dim, Square::Inverse)?;
        let in_range = inverses.chunks_exact(self.size()).all(|inverse| {
            inverse.iter().step_by(self.dim + 1).all(|entry| MODERATE_PRECISION.contains(entry))
        });
        Ok(in_range.then_some(inverses))
    }
}

/// Adds trace(S⁻¹X) / ν = Σᵢⱼ (S⁻¹)ᵢⱼ Xᵢⱼ / ν to each loss. A matrix has `size` entries.
fn add_traces<T: Float>(
    size: usize,
    precisions: Operands,
    values: &[T],
    starts: &[usize],
    dfs: &[T],
    losses: &mut [f64],
) {
    let operands = precisions.starts.iter().zip(starts).zip(dfs);
    vectorized!(|simd| for (loss, ((&at_precision, &at_value), df)) in
        losses.iter_mut().zip(operands)
    {
        let precision = precisions.data[at_precision..][..size].chunks_exact(f64::LANES);
        let value = values[at_value..][..size].chunks_exact(f64::LANES);
        let rest = precision.remainder().iter().zip(value.remainder());
        let mut sums = Pack::zero(simd);
        for (precision, value) in precision.zip(value) {
            sums = Pack::load(simd, precision).mul_add(Pack::load_widened(simd, value), sums);
        }
        let trace = rest.fold(sums.sum(), |sum, (precision, value)| sum + precision * value.wide());
        *loss = overflowed(*loss + trace / df.wide());
    });
}
