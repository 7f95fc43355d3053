//! Gradients of the summed log-densities. A singular value, whose density is 0, adds nothing.
//!
//! ```text
//! by P:  (ν P⁻¹ − Q⁻¹) / 2        by Q:  (Q⁻¹ P Q⁻¹ − ν Q⁻¹) / 2        by ν:  (c′ + ln det A) / 2
//! ```
//!
//! The gradient by the value has −(d + 1)/2 · X⁻¹ besides. However many distributions score a value,
//! or values a scale, it is inverted once.

use std::ops::Range;

use super::Wishart;
use super::factors::{Factors, Reading, Wanted};
use super::statistics::symmetric_part;
use crate::batch::{
    Broadcast, Context, Cost, Gradient, Layout, Tile, clear, count, sum_gradients, tiles, zeroed,
};
use crate::error::Result;
use crate::family::{Family, Values};
use crate::linalg::{Matrix, multiply};
use crate::math::{Float, slots};

/// A value or a scale.
#[derive(Clone, Copy)]
struct Side<'a, T> {
    matrix: &'a [T],
    inverse: &'a [f64],
    ln_det: f64,
    /// Twice the power of its determinant that the density has besides the loss.
    power: f64,
}

/// What all the threads read, for one tile of values.
struct Tables<'a> {
    mean_losses: &'a [f64],
    scales: &'a Factors,
    /// The inverses of an array of values with this `layout`, from its element `first` on.
    values: &'a Factors,
    layout: &'a Layout,
    first: usize,
}

impl<T: Float> Wishart<T> {
    pub(super) fn gradients(
        &self,
        cx: &Context,
        values: &Values<T>,
        mut by_value: Option<&mut [T]>,
        by_parameters: &mut [Option<&mut [T]>],
    ) -> Result<()> {
        let (dim, size, shape) = (self.dim, self.size(), values.shape);
        if count(shape) == 0 {
            return Ok(());
        }
        let [by_df, by_scale] = by_parameters else { unreachable!("there are two parameters") };
        let mut by_df = gradient(by_df.as_deref_mut(), self.df.shape(), 1, shape)?;
        let mut by_scale =
            gradient(by_scale.as_deref_mut(), &self.scale.batch().shape, size, shape)?;
        let mean_losses = &self.mean_losses(cx)?;
        let scales = &Factors::of_stored(cx, &self.scale.view(), None, Wanted::Inverse)?;

        let own = Broadcast::of(&values.events.layout);
        let reading = Reading { values, dim, support: self.support(), wanted: Wanted::Inverse };
        // Values that repeat in memory share their inverses too, if one table has room for them all.
        let all_fit = count(&own.distinct) <= reading.tile_length();
        let read = if all_fit { &own.distinct } else { &own.shape };
        let once = &Values { shape: read, events: values.events.clone(), ..*values };
        let reading = Reading { values: once, ..reading };
        let all = all_fit.then(|| reading.tabulate(cx, 0..count(read))).transpose()?;
        let layout = &Layout::dense(read);

        let cost = Cost::scalar(20 + 6 * size) + Cost::multiply_adds::<f64>(2 * size * dim);
        for Tile { operand, results } in tiles(&own.shape, shape, reading.tile_length()) {
            let (inverses, first) = match &all {
                Some(all) => (all, 0),
                None => (&reading.tabulate(cx, operand.clone())?, operand.start),
            };
            let tables = Tables { mean_losses, scales, values: inverses, layout, first };
            let out = by_value.as_mut().and_then(|rest| rest.split_off_mut(..operand.len() * size));
            let mut by_value =
                gradient(out, &own.shape, size, shape)?.map(|it| it.starting_at(operand.start));
            for results in results {
                let wanted = [by_value.as_mut(), by_scale.as_mut(), by_df.as_mut()];
                sum_gradients(cx, results, cost, wanted, |results, outs, cx| {
                    self.write_derivatives(cx, values, &tables, results, outs)
                })?;
            }
            by_value.map(|gradient| gradient.finish(cx)).transpose()?;
        }
        [by_scale, by_df].into_iter().flatten().try_for_each(|gradient| gradient.finish(cx))
    }

    /// Writes the derivatives of some `results`: by their values, by their scales and by ν.
    fn write_derivatives(
        &self,
        cx: &Context,
        values: &Values<T>,
        tables: &Tables,
        results: Range<usize>,
        mut outs: [Option<&mut [T]>; 3],
    ) -> Result<()> {
        let (size, shape) = (self.size(), values.shape);
        let mut value_index = values.events.layout.index(shape, results.start);
        let mut table_index = tables.layout.index(shape, results.start);
        let mut scale_index = self.scale_starts(shape, results.start);
        let mut df_index = self.df.layout.index(shape, results.start);
        let mut room = Vec::new();
        for _ in results {
            let place = table_index.step() - tables.first;
            let value = Side {
                matrix: &values.events.data[value_index.step()..],
                inverse: &tables.values.matrices[place * size..][..size],
                ln_det: tables.values.ln_dets[place],
                power: -((self.dim + 1) as f64),
            };
            let start = scale_index.step();
            let scale = Side {
                matrix: self.scale_at(start),
                inverse: &tables.scales.matrices[start..][..size],
                ln_det: tables.scales.ln_dets[start / size],
                power: 0.0,
            };
            let at = df_index.step();
            let (df, mean_loss) = (self.df.data()[at].wide(), tables.mean_losses[at]);
            let outs = take_each(&mut outs, [size, size, 1]);
            self.derivatives(cx, [value, scale], df, mean_loss, &mut room, outs)?;
        }
        Ok(())
    }

    /// The same for one log-density.
    fn derivatives(
        &self,
        cx: &Context,
        [value, scale]: [Side<T>; 2],
        df: f64,
        mean_loss: f64,
        room: &mut Vec<f64>,
        outs: [Option<&mut [T]>; 3],
    ) -> Result<()> {
        if value.ln_det == f64::NEG_INFINITY {
            return outs.into_iter().flatten().try_for_each(|out| clear(cx, slots(out)).map(drop));
        }
        let [by_value, by_scale, by_df] = outs;
        let ([p, q], [by_p, by_q]) = (self.p_and_q(value, scale), self.p_and_q(by_value, by_scale));
        if let Some(out) = by_df {
            let ln_det = (p.ln_det - q.ln_det) - self.dim as f64 * libm::log(df);
            out[0] = T::of((mean_loss + ln_det) / 2.0);
        }
        if let Some(out) = by_p {
            for ((out, of_p), of_q) in out.iter_mut().zip(p.inverse).zip(q.inverse) {
                *out = T::of(((df + p.power) * of_p - of_q) / 2.0);
            }
        }
        let Some(out) = by_q else { return Ok(()) };
        let sandwich = sandwich(cx, self.dim, p.matrix, q.inverse, room)?;
        for (i, row) in cx.rows(self.dim).zip(out.chunks_exact_mut(self.dim)) {
            for (j, (out, of_q)) in row.iter_mut().zip(&q.inverse[i * self.dim..]).enumerate() {
                *out =
                    T::of((symmetric_part(self.dim, sandwich, i, j) - (df - q.power) * of_q) / 2.0);
            }
        }
        Ok(())
    }
}

/// `outer` · `inner` · `outer`.
fn sandwich<'a, T: Float>(
    cx: &Context,
    dim: usize,
    inner: &[T],
    outer: &[f64],
    room: &'a mut Vec<f64>,
) -> Result<&'a [f64]> {
    if room.is_empty() {
        *room = zeroed(2 * dim * dim)?;
    }
    let (whole, half) = room.split_at_mut(dim * dim);
    whole.iter_mut().zip(inner).for_each(|(wide, entry)| *wide = entry.wide());
    let outer = Matrix::square(outer, dim);
    multiply(cx, outer, Matrix::square(whole, dim), half)?;
    multiply(cx, Matrix::square(half, dim), outer, whole)?;
    Ok(whole)
}

fn gradient<'a, T: Float>(
    out: Option<&'a mut [T]>,
    argument: &[usize],
    width: usize,
    shape: &[usize],
) -> Result<Option<Gradient<'a, T>>> {
    out.map(|out| Gradient::new(out, argument, width, shape)).transpose()
}

/// Cuts the room for one result off each block.
fn take_each<'a, T>(
    blocks: &mut [Option<&'a mut [T]>; 3],
    widths: [usize; 3],
) -> [Option<&'a mut [T]>; 3] {
    std::array::from_fn(|i| blocks[i].as_mut()?.split_off_mut(..widths[i]))
}
