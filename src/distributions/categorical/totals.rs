//! Adding up rows, or counting labels, over the axes along which an argument is broadcast.

use std::ops::Range;

use crate::batch::{
    BLOCK, Broadcast, Context, Cost, Gradient, Layout, Rows, Shape, Tile, View, count,
    sum_gradients, tiles, zeroed,
};
use crate::error::Result;
use crate::math::Float;
use crate::support::label::Label;

/// The most `f64` sums that are kept at once, unless one row has more.
const MOST_SUMS: usize = 1 << 20;

/// A sum of an operand over the elements of a result, into the shape of an argument.
///
/// Each distinct element of the operand is added once. Where it is the same along a summed axis the
/// total is multiplied, and where it is the same along a kept axis the total is copied.
pub struct Totals {
    /// The operand's distinct elements, with as many axes as the result.
    pub terms: Shape,
    /// The argument's shape, and that of the totals that differ.
    totals: Broadcast,
    multiplicity: f64,
}

impl Totals {
    pub fn new(operand: &Layout, shape: &[usize], argument: &[usize]) -> Self {
        let aligned = |own: &[usize]| -> Shape {
            std::iter::repeat_n(1, shape.len() - own.len()).chain(own.iter().copied()).collect()
        };
        let (terms, argument) = (aligned(&operand.stored_shape()), aligned(argument));
        let axes = || argument.iter().zip(&terms).zip(shape);
        let distinct =
            axes().map(|((&kept, &own), _)| if own == 1 { kept.min(1) } else { kept }).collect();
        let repeated = axes().filter(|&((&kept, &own), _)| kept == 1 && own == 1);
        let multiplicity = repeated.map(|(_, &length)| length as f64).product();
        Self { totals: Broadcast { shape: argument, distinct }, terms, multiplicity }
    }

    /// Totals of rows of `k` numbers. `write(terms, out, cx)` writes some consecutive ones, each at
    /// this `cost`.
    pub fn of_rows<T: Float>(
        &self,
        cx: &Context,
        k: usize,
        cost: Cost,
        out: &mut [T],
        write: &WriteRows<T>,
    ) -> Result<()> {
        self.fill(cx, out, |out| {
            for tile in self.tiles(k) {
                let out = &mut out[tile.operand.start * k..tile.operand.end * k];
                let mut sums = Gradient::new(out, &self.totals.distinct, k, &self.terms)?
                    .starting_at(tile.operand.start);
                for terms in tile.results {
                    sum_gradients(cx, terms, cost, [Some(&mut sums)], |terms, [out], cx| {
                        out.into_iter().for_each(|out| write(terms.clone(), out, cx));
                        Ok(())
                    })?;
                }
                sums.finish(cx)?;
            }
            Ok(())
        })
    }

    /// How often each of `k` categories is among the `labels`. Illegal labels count for none.
    pub fn of_labels<T: Float, L: Label>(
        &self,
        cx: &Context,
        k: usize,
        labels: &View<L>,
        out: &mut [T],
    ) -> Result<()> {
        self.fill(cx, out, |out| {
            for tile in self.tiles(k) {
                let out = &mut out[tile.operand.start * k..tile.operand.end * k];
                // Each part of the labels has counts of its own, if there are enough to pay for that.
                let longest = tile.results.iter().map(Range::len).max().unwrap_or(0);
                let parts =
                    (longest / out.len().max(1 << 13)).min(MOST_SUMS / out.len()).clamp(1, 64);
                let mut counts = zeroed::<u64>(parts * out.len())?;
                for terms in &tile.results {
                    let length = terms.len().div_ceil(parts);
                    let items = Rows::new(&mut counts, out.len());
                    cx.for_each(items, Cost::scalar(2 * length), |first, run, cx| {
                        for (part, counts) in (first..).zip(run.data.chunks_mut(out.len())) {
                            let [start, end] = [part, part + 1]
                                .map(|part| terms.end.min(terms.start + part * length));
                            self.count_labels(
                                cx,
                                k,
                                labels,
                                start..end,
                                tile.operand.start,
                                counts,
                            );
                        }
                        Ok(())
                    })?;
                }
                add_parts(cx, &counts, out)?;
            }
            Ok(())
        })
    }

    /// Adds the labels of some `terms` to `counts`, which start at the total number `origin`.
    fn count_labels<L: Label>(
        &self,
        cx: &Context,
        k: usize,
        labels: &View<L>,
        terms: Range<usize>,
        origin: usize,
        counts: &mut [u64],
    ) {
        let mut labels = labels.gather(&self.terms, terms.start);
        let mut rows = Layout::dense(&self.totals.distinct).index(&self.terms, terms.start);
        let step = rows.stride() * k;
        for done in cx.steps(terms.len(), BLOCK) {
            let mut labels = labels.take(BLOCK.min(terms.len() - done));
            while !labels.is_empty() {
                let (row, length) = rows.run(labels.len());
                for (i, label) in labels[..length].iter().enumerate() {
                    label.category(k).inspect(|j| counts[(row - origin) * k + i * step + j] += 1);
                }
                labels = &labels[length..];
            }
        }
    }

    fn tiles(&self, k: usize) -> Vec<Tile> {
        tiles(&self.totals.distinct, &self.terms, (MOST_SUMS / k).max(1))
    }

    /// Has `add_up` write the distinct totals, then multiplies and copies them.
    fn fill<T: Float>(
        &self,
        cx: &Context,
        out: &mut [T],
        add_up: impl FnOnce(&mut [T]) -> Result<()>,
    ) -> Result<()> {
        if out.is_empty() || count(&self.terms) == 0 || self.multiplicity == 0.0 {
            return cx.for_each(Rows::new(out, 1), Cost::stream::<T>(1), |_, run, _| {
                run.data.fill(T::ZERO);
                Ok(())
            });
        }
        self.totals.write(cx, out, |out| {
            add_up(out)?;
            let scaled = if self.multiplicity == 1.0 { &mut [] } else { out };
            cx.for_each(Rows::new(scaled, 1), Cost::stream::<T>(1), |_, run, _| {
                run.data
                    .iter_mut()
                    .for_each(|total| *total = T::of(total.wide() * self.multiplicity));
                Ok(())
            })
        })
    }
}

type WriteRows<'a, T> = dyn Fn(Range<usize>, &mut [T], &Context) + Sync + 'a;

fn add_parts<T: Float>(cx: &Context, counts: &[u64], out: &mut [T]) -> Result<()> {
    let length = out.len();
    cx.for_each(Rows::new(out, 1), Cost::scalar(counts.len() / length), |first, run, _| {
        for (i, out) in (first..).zip(run.data) {
            *out = T::of(counts[i..].iter().step_by(length).sum::<u64>() as i64 as f64);
        }
        Ok(())
    })
}
