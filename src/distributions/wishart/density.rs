//! The log-density.
//!
//! Its loss D comes from the two Cholesky factors. For a Wishart law of moderate ν it comes from
//! the trace of S⁻¹X instead, which halves the work and loses only about ν roundings.

use super::factors::{Factors, MatrixReader, Reading, Wanted, block_length};
use super::loss::{SteinLoss, overflowed};
use super::{Variant, Wishart};
use crate::batch::{BroadcastIndex, Context, Cost, Gather, Layout, Rows, count, tiles};
use crate::error::Result;
use crate::family::{Family, Values};
use crate::linalg::Operands;
use crate::math::{Float, Pack, lanewise, vectorized};

/// The largest ν/d at which the trace is used.
const MODERATE_DF: f64 = 256.0;
/// An inverse whose diagonal is in this range has lost nothing to underflow or overflow.
const MODERATE_PRECISION: std::ops::Range<f64> = 1e-200..1e200;

/// S⁻¹ of each stored scale, if the trace is to be used.
pub(super) struct Precisions(Option<Vec<f64>>);

/// What all the threads of a call read.
#[derive(Clone, Copy)]
struct Tables<'a> {
    normalizers: &'a [f64],
    precisions: Option<&'a [f64]>,
}

impl<T: Float> Wishart<T> {
    pub(super) fn log_densities(
        &self,
        cx: &Context,
        values: &Values<T>,
        out: &mut [T],
    ) -> Result<()> {
        let Precisions(precisions) = self.precisions.get_or_make(|| self.make_precisions(cx))?;
        let tables =
            Tables { normalizers: self.log_normalizers(cx)?, precisions: precisions.as_deref() };
        let wanted = if precisions.is_some() { Wanted::Nothing } else { Wanted::Factor };
        let reading = Reading { values, dim: self.dim, support: self.support(), wanted };
        if count(&values.events.layout.stored_shape()) < out.len() {
            return self.score_repeated_values(cx, tables, &reading, out);
        }
        let cost = reading.cost() + self.scoring_cost(tables);
        cx.for_each(Rows::new(out, 1), cost, |first, run, cx| {
            let length = block_length(self.dim).min(run.data.len());
            let mut block = Factors::zeroed(&reading, length)?;
            let mut reader = MatrixReader::new(&reading, first);
            let mut scorer = Scorer::new(self, tables, values, first);
            for out in run.data.chunks_mut(length) {
                reader.read(cx, &mut block.ln_dets[..out.len()], &mut block.matrices)?;
                scorer.write(cx, &block, &mut (0..), out)?;
            }
            Ok(())
        })
    }

    /// Reads each value once, into a table, for all the distributions that score it.
    fn score_repeated_values(
        &self,
        cx: &Context,
        tables: Tables,
        reading: &Reading<T>,
        out: &mut [T],
    ) -> Result<()> {
        let values = reading.values;
        let distinct = &values.events.layout.stored_shape();
        let once = &Values { shape: distinct, events: values.events.clone(), ..*values };
        for tile in tiles(distinct, values.shape, reading.tile_length()) {
            let table = Reading { values: once, ..*reading }.tabulate(cx, tile.operand.clone())?;
            for results in tile.results {
                let (start, cost) = (results.start, self.scoring_cost(tables));
                cx.for_each(Rows::new(&mut out[results], 1), cost, |first, run, cx| {
                    let mut scorer = Scorer::new(self, tables, values, start + first);
                    let mut index = Layout::dense(distinct).index(values.shape, start + first);
                    let mut places = std::iter::repeat_with(|| index.step() - tile.operand.start);
                    for out in run.data.chunks_mut(block_length(self.dim)) {
                        scorer.write(cx, &table, &mut places, out)?;
                    }
                    Ok(())
                })?;
            }
        }
        Ok(())
    }

    fn scoring_cost(&self, tables: Tables) -> Cost {
        match tables.precisions {
            Some(_) => Cost::scalar(8) + Cost::stream::<f64>(self.size()),
            None => SteinLoss::cost(self.dim),
        }
    }

    fn make_precisions(&self, cx: &Context) -> Result<Precisions> {
        let is_moderate = |df: &T| df.wide() <= MODERATE_DF * self.dim as f64;
        if self.variant != Variant::Direct || !self.df.data().iter().all(is_moderate) {
            return Ok(Precisions(None));
        }
        let inverses = Factors::of_stored(cx, &self.scale.view(), None, Wanted::Inverse)?.matrices;
        let in_range = inverses.chunks_exact(self.size()).all(|inverse| {
            inverse.iter().step_by(self.dim + 1).all(|entry| MODERATE_PRECISION.contains(entry))
        });
        Ok(Precisions(in_range.then_some(inverses)))
    }
}

/// One thread's scoring of consecutive results.
struct Scorer<'a, T: Float> {
    law: &'a Wishart<T>,
    precisions: Option<&'a [f64]>,
    values: &'a [T],
    value_index: BroadcastIndex,
    scale_index: BroadcastIndex,
    dfs: Gather<'a, T>,
    normalizers: Gather<'a, f64>,
    scale_ln_dets: Gather<'a, f64>,
    stein: SteinLoss,
    /// For each result of a block: where its two matrices start, ln det X, and D.
    value_starts: Vec<usize>,
    scale_starts: Vec<usize>,
    ln_dets: Vec<f64>,
    losses: Vec<f64>,
}

impl<'a, T: Float> Scorer<'a, T> {
    fn new(law: &'a Wishart<T>, tables: Tables<'a>, values: &'a Values<T>, first: usize) -> Self {
        let shape = values.shape;
        Self {
            law,
            precisions: tables.precisions,
            values: values.events.data,
            value_index: values.events.layout.index(shape, first),
            scale_index: law.scale_starts(shape, first),
            dfs: law.df.gather(shape, first),
            normalizers: Gather::new(tables.normalizers, &law.df.layout, shape, first),
            scale_ln_dets: law.scale_ln_dets(shape, first),
            stein: SteinLoss::new(law.dim),
            value_starts: Vec::new(),
            scale_starts: Vec::new(),
            ln_dets: Vec::new(),
            losses: Vec::new(),
        }
    }

    /// Scores the next results, whose values are at the next `places` of a table.
    fn write(
        &mut self,
        cx: &Context,
        table: &Factors,
        places: &mut impl Iterator<Item = usize>,
        out: &mut [T],
    ) -> Result<()> {
        let Self { law, value_starts, scale_starts, ln_dets, losses, .. } = self;
        let (dim, size, dfs) = (law.dim as f64, law.size(), self.dfs.take(out.len()));
        self.scale_index.steps(out.len(), scale_starts);
        value_starts.clear();
        value_starts.extend(places.take(out.len()));
        ln_dets.clear();
        ln_dets.extend(value_starts.iter().map(|&place| table.ln_dets[place]));
        losses.clear();
        losses.extend(dfs.iter().map(|df| df.wide()));

        if let Some(precisions) = self.precisions {
            let scale_ln_dets = self.scale_ln_dets.take(out.len());
            // −ln det A − d, and then the trace.
            lanewise!(losses, |losses, ln_dets, scale_ln_dets| {
                (losses.ln_normal() - 1.0).mul_add(dim, scale_ln_dets - ln_dets)
            });
            self.value_index.steps(out.len(), value_starts);
            let precisions = Operands { data: precisions, starts: scale_starts };
            add_traces(size, precisions, self.values, value_starts, dfs, losses);
        } else {
            value_starts.iter_mut().for_each(|place| *place *= size);
            let value = Operands { data: &table.matrices, starts: value_starts };
            let scale = Operands { data: &law.factors.matrices, starts: scale_starts };
            self.stein.measure(cx, law.p_and_q(value, scale), losses)?;
        }

        let parameters = dfs.iter().zip(self.normalizers.take(out.len()));
        let terms = ln_dets.iter().zip(&*losses).zip(parameters);
        for (out, ((&ln_det, &loss), (df, normalizer))) in out.iter_mut().zip(terms) {
            let density = normalizer - df.wide() / 2.0 * loss - (dim + 1.0) / 2.0 * ln_det;
            *out = T::of(if ln_det == f64::NEG_INFINITY { ln_det } else { density });
        }
        Ok(())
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
