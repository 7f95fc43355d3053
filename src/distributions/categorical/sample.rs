//! Drawing by inversion: a label is the number of cumulative weights at or below u · Σw.
//!
//! The cumulative weights and the 52-bit u are `f64` in either precision. There are three ways to
//! find that number, for ever more draws from each row, and all give the same labels.

use std::ops::Range;

use super::CategoricalBatch;
use super::cumulative::PIECE;
use crate::batch::{BLOCK, BroadcastIndex, Context, Cost, Rows, clear, count, join, zeroed};
use crate::error::Result;
use crate::math::{Float, Slot};
use crate::random::{Draws, Owner, Purpose};

/// The longest row whose cumulative weights are made only to be forgotten.
const LONGEST_FORGOTTEN: usize = 1 << 18;

#[derive(Clone, Copy)]
enum Method<'a> {
    /// Make a row's cumulative weights, search them, and forget them.
    Accumulate,
    /// Search cumulative weights that are kept. With a lookup table, search only between its labels
    /// for the two ends of u's cell.
    Search(&'a [f64], Option<&'a [u32]>),
}

impl<T: Float> CategoricalBatch<T> {
    /// The label that a uniform `u` gives the first distribution.
    pub(super) fn invert_first_row(&self, cx: &Context, u: f64) -> Result<usize> {
        Ok(search(&self.cumulative(cx)?[..self.count], u, 0..self.count - 1) as usize)
    }

    pub(super) fn draw_labels<L: Send>(
        &self,
        cx: &Context,
        draws: &Draws,
        out: &mut [Slot<L>],
        convert: impl Fn(u32) -> L + Sync,
    ) -> Result<()> {
        self.draw(cx, draws, out, 1, &|labels, out, _| {
            out.iter_mut().zip(labels).for_each(|(out, &label)| out.set(convert(label)));
            Ok(())
        })
    }

    pub(super) fn draw_one_hot(
        &self,
        cx: &Context,
        draws: &Draws,
        out: &mut [Slot<T>],
    ) -> Result<()> {
        let k = self.count;
        // Short rows get their ones while they are in cache, and long ones are cleared in one go.
        let together = if k < 64 { BLOCK / 4 } else { BLOCK };
        self.draw(cx, draws, out, k, &|labels, out, cx| {
            for (out, labels) in out.chunks_mut(together * k).zip(labels.chunks(together)) {
                clear(cx, out)?
                    .chunks_exact_mut(k)
                    .zip(labels)
                    .for_each(|(row, &label)| row[label as usize] = T::ONE);
            }
            Ok(())
        })
    }

    /// Draws labels, and has `write(labels, out, cx)` turn them into `width` numbers each.
    fn draw<O: Send>(
        &self,
        cx: &Context,
        draws: &Draws,
        out: &mut [O],
        width: usize,
        write: &Write<O>,
    ) -> Result<()> {
        let shape = join(draws.shape, &self.batch.shape);
        let method = self.method(cx, out.len() / width)?;
        let cost = match method {
            Method::Accumulate => self.row_cost() * 2,
            Method::Search(_, None) => Cost::scalar(3 + 2 * self.count.ilog2() as usize),
            Method::Search(_, Some(_)) => Cost::scalar(3),
        };
        cx.for_each(Rows::new(out, width), cost + Cost::stream::<O>(2 * width), |first, run, cx| {
            let address = draws.address(Owner::SHARED, count(&self.batch.shape), first);
            let mut uniforms = address.uniforms::<f64>(Purpose::Categorical);
            let mut rows = self.layout.index(&shape, first);
            let mut labels = vec![0; BLOCK.min(run.data.len() / width)];
            for (first, out) in (first..).step_by(BLOCK).zip(run.data.chunks_mut(BLOCK * width)) {
                let labels = &mut labels[..out.len() / width];
                let uniforms = uniforms.take(labels.len());
                match method {
                    Method::Accumulate => {
                        self.search_afresh(cx, &shape, first, uniforms, labels)?
                    }
                    Method::Search(sums, lookup) => {
                        self.search_kept(sums, lookup, &mut rows, uniforms, labels)
                    }
                }
                write(labels, out, cx)?;
            }
            Ok(())
        })
    }

    /// Finds the labels of the rows of `shape` from `first` on, without a table.
    fn search_afresh(
        &self,
        cx: &Context,
        shape: &[usize],
        first: usize,
        uniforms: &[f64],
        labels: &mut [u32],
    ) -> Result<()> {
        let (k, block) = (self.count, (PIECE / self.count).max(1));
        let mut sums = zeroed(block.min(labels.len()) * k)?;
        for (done, labels) in (0..).step_by(block).zip(labels.chunks_mut(block)) {
            self.write_cumulative(cx, shape, first + done, &mut sums[..labels.len() * k])?;
            for ((label, &u), sums) in
                labels.iter_mut().zip(&uniforms[done..]).zip(sums.chunks_exact(k))
            {
                *label = search(sums, u, 0..k - 1);
            }
        }
        Ok(())
    }

    /// Finds the labels of the next `rows` in their cumulative weights, the `sums`.
    fn search_kept(
        &self,
        sums: &[f64],
        lookup: Option<&[u32]>,
        rows: &mut BroadcastIndex,
        uniforms: &[f64],
        labels: &mut [u32],
    ) {
        // A copy of the index stays in registers.
        let (k, cells, mut index) = (self.count, self.cells(), rows.clone());
        for (label, &u) in labels.iter_mut().zip(uniforms) {
            let row = index.step();
            let (low, high) = lookup.map_or((0, k as u32 - 1), |table| {
                // The leading bits of 1 + u's fraction are ⌊u · cells⌋.
                let fraction = (u + 1f64.next_down()).to_bits() << 12;
                let cell = row * (cells + 1) + (fraction >> (64 - cells.trailing_zeros())) as usize;
                (table[cell], table[cell + 1])
            });
            *label = if low == high {
                low
            } else {
                search(&sums[row * k..][..k], u, low as usize..high as usize)
            };
        }
        *rows = index;
    }

    /// Makes the tables that `labels` more labels are worth.
    fn method(&self, cx: &Context, labels: usize) -> Result<Method<'_>> {
        let tables = &self.tables;
        if let Some((sums, lookup)) = tables.cumulative.get().zip(tables.lookup.get()) {
            return Ok(Method::Search(sums, Some(lookup)));
        }
        let rows = self.peaks.len();
        let earlier = tables.labels.add(labels);
        // Earlier calls may pay for a lookup table of a few megabytes. A larger one is no larger
        // than the result of the call that makes it.
        if labels.saturating_add(earlier.min(1 << 19)) / self.cells() >= rows.div_ceil(2) {
            Ok(Method::Search(self.cumulative(cx)?, Some(self.lookup_table(cx)?)))
        } else if earlier > 0 || labels > rows || self.count > LONGEST_FORGOTTEN {
            Ok(Method::Search(self.cumulative(cx)?, None))
        } else {
            Ok(Method::Accumulate)
        }
    }

    fn cumulative(&self, cx: &Context) -> Result<&[f64]> {
        let make = || {
            let mut sums = zeroed(self.parameter.data().len())?;
            let cost = self.row_cost() * 3;
            cx.for_each(Rows::new(&mut sums, self.count), cost, |first, run, cx| {
                self.write_cumulative(cx, &self.batch.distinct, first, run.data)
            })?;
            Ok(sums)
        };
        Ok(self.tables.cumulative.get_or_make(make)?)
    }

    /// Into how many cells a lookup table cuts (0, 1): enough that most draws need no search, while
    /// they fit in cache. A power of two, so that u · cells is exact.
    fn cells(&self) -> usize {
        let wanted = (16 * self.count).min(2 * self.count.max(1 << 15));
        wanted.next_power_of_two().clamp(1 << 10, 1 << 20)
    }

    fn lookup_table(&self, cx: &Context) -> Result<&[u32]> {
        let make = || {
            let (k, cells) = (self.count, self.cells());
            let sums = self.cumulative(cx)?;
            let mut table = zeroed(self.peaks.len() * (cells + 1))?;
            let cost = Cost::scalar(3 * (cells + k));
            cx.for_each(Rows::new(&mut table, cells + 1), cost, |first, run, cx| {
                let rows = run.data.chunks_mut(cells + 1).zip(sums[first * k..].chunks(k));
                rows.for_each(|(table, sums)| fill_lookup_table(cx, sums, table));
                Ok(())
            })?;
            Ok(table)
        };
        Ok(self.tables.lookup.get_or_make(make)?)
    }
}

type Write<'a, O> = dyn Fn(&[u32], &mut [O], &Context) -> Result<()> + Sync + 'a;

/// The number of `sums` at or below u · total, which is known to be from `candidates.start` to
/// `candidates.end`. Since u < 1, the last sum need never be looked at.
#[inline(always)]
fn search(sums: &[f64], u: f64, candidates: Range<usize>) -> u32 {
    let target = u * sums[sums.len() - 1];
    (candidates.start + sums[candidates].partition_point(|&sum| sum <= target)) as u32
}

/// Entry c of a `table` of zeros gets the number of `sums` at or below c · total / cells.
fn fill_lookup_table(cx: &Context, sums: &[f64], table: &mut [u32]) {
    let cells = table.len() - 1;
    let width = sums[sums.len() - 1] / cells as f64;
    // Mark each number in the first cell that has it, then carry the numbers to the right.
    for (label, sum) in (1..).zip(cx.steps(sums.len() - 1, 1).map(|j| sums[j])) {
        let cell = (sum / width) as i64;
        let cell = cell + i64::from(cell as f64 * width < sum);
        let cell = cell - i64::from(cell > 0 && (cell - 1) as f64 * width >= sum);
        table[cells.min(cell as usize)] = label;
    }
    let mut highest = 0;
    for label in table {
        highest = highest.max(*label);
        *label = highest;
    }
}
