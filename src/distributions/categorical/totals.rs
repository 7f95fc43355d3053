//! Adding up rows, or counting labels, over the axes along which an argument is broadcast.

use std::ops::Range;

use crate::batch::{
    Broadcast, ByArgument, Chunks, Context, Cost, Layout, Rows, Shape, View,
    write_gradient_by_chunks, write_gradients,
};
use crate::error::Result;
use crate::math::Float;
use crate::support::label::Label;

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
        self.fill(cx, k, out, |totals| {
            write_gradients(cx, &self.terms, cost, 1, [Some(totals)], &|terms, [out], cx| {
                write(terms, out.unwrap_or_default(), cx)
            })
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
        // Enough labels to pay for a row of counts, and few enough to count exactly in `f32`.
        let longest = (4 * k).clamp(1 << 14, 1 << 22);
        self.fill(cx, k, out, |totals| {
            let count = &|chunks: Chunks, out: &mut [T], _: &Context| {
                let mut places = chunks.traversal.index(&labels.layout, chunks.results.start);
                let stride = places.stride();
                for (mut left, counts) in chunks.lengths.into_iter().zip(out.chunks_exact_mut(k)) {
                    while left > 0 {
                        let (start, length) = places.run(left);
                        for label in (0..length).map(|i| labels.data[start + i * stride]) {
                            label.category(k).inspect(|&j| counts[j] += T::ONE);
                        }
                        left -= length;
                    }
                }
                Ok(())
            };
            write_gradient_by_chunks(cx, &self.terms, Cost::scalar(2), longest, totals, count)
        })
    }

    /// Has `add_up` write the distinct totals over the zeros in `out`, then multiplies and copies them.
    fn fill<T: Float>(
        &self,
        cx: &Context,
        width: usize,
        out: &mut [T],
        add_up: impl FnOnce(ByArgument<T>) -> Result<()>,
    ) -> Result<()> {
        if out.is_empty() || self.multiplicity == 0.0 {
            return Ok(());
        }
        self.totals.write(cx, out, |out| {
            add_up(ByArgument { out, shape: &self.totals.distinct, width })?;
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

type WriteRows<'a, T> = dyn Fn(Range<usize>, &mut [T], &Context) -> Result<()> + Sync + 'a;
