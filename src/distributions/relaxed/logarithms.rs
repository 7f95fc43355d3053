//! Taking the logarithms of broadcast values once, and not once for each result.

use std::ops::Range;

use super::RelaxedBatch;
use super::density::Operands;
use crate::batch::{
    Context, Cost, Layout, Packing, Rows, Vectors, View, copy_vectors, count, tiles, zeroed,
};
use crate::error::Result;
use crate::family::Values;
use crate::math::{Float, lanewise};
use crate::support::Support;

/// The most logarithms that are kept at once.
const MOST_LOGARITHMS: usize = 1 << 20;

/// The logarithms of some consecutive stored values.
pub(super) struct Logarithms<T> {
    data: Vec<T>,
    k: usize,
    /// Of all the stored values, and the first of them that is here.
    layout: Layout,
    first: usize,
}

impl<T: Float> Logarithms<T> {
    fn new(cx: &Context, events: &View<T>, k: usize, values: Range<usize>) -> Result<Self> {
        let stored = events.layout.stored_shape();
        let mut data = zeroed(values.len() * k)?;
        cx.for_each(Rows::new(&mut data, k), Cost::elementary::<T>(k), |first, run, _| {
            copy_vectors(
                events.data,
                events.layout.index(&stored, values.start + first),
                k,
                run.data,
            );
            take_logarithms(run.data);
            Ok(())
        })?;
        Ok(Self { data, k, layout: Layout::dense(&stored), first: values.start })
    }

    /// Reads them for the elements of `shape` from `first` on.
    pub fn reader(&self, packing: Packing, shape: &[usize], first: usize) -> Vectors<'_, T> {
        let arranger = Support::LogSimplex.arranger(packing);
        Vectors::new(&self.data, self.layout.index(shape, first), self.k, arranger)
            .starting_at(self.first)
    }
}

/// ln x, or −∞ for a negative x, so that it is refused as a 0 is.
fn take_logarithms<T: Float>(x: &mut [T]) {
    lanewise!(x, |x| x.lt(0.0).select(0.0, x).ln());
}

type Work<'a, T> = dyn FnMut(&Operands<T>, Range<usize>) -> Result<()> + 'a;

impl<T: Float> RelaxedBatch<T> {
    /// Calls `work(operands, results)` on ranges that together cover the result, each with the
    /// logarithms of its values if those are worth a table.
    pub(super) fn for_each_tile(
        &self,
        cx: &Context,
        values: &Values<T>,
        work: &mut Work<T>,
    ) -> Result<()> {
        let operands = self.operands(cx, values)?;
        if !self.reuses_logarithms(values) {
            return work(&operands, 0..count(values.shape));
        }
        let k = self.categorical.count;
        for tile in tiles(&values.events.layout.stored_shape(), values.shape, MOST_LOGARITHMS / k) {
            let logarithms = Logarithms::new(cx, &values.events, k, tile.operand)?;
            let operands = Operands { logarithms: Some(&logarithms), ..operands };
            tile.results.into_iter().try_for_each(|results| work(&operands, results))?;
        }
        Ok(())
    }

    /// The logarithms of all the values, if they are worth a table and fit in one.
    pub(super) fn all_logarithms(
        &self,
        cx: &Context,
        values: &Values<T>,
    ) -> Result<Option<Logarithms<T>>> {
        let k = self.categorical.count;
        let stored = count(&values.events.layout.stored_shape());
        (self.reuses_logarithms(values) && stored <= MOST_LOGARITHMS / k)
            .then(|| Logarithms::new(cx, &values.events, k, 0..stored))
            .transpose()
    }

    fn reuses_logarithms(&self, values: &Values<T>) -> bool {
        let k = self.categorical.count;
        !self.log_space()
            && values.reads_of_each() >= 3
            && k <= MOST_LOGARITHMS
            && count(values.shape).saturating_mul(k) >= 1 << 10
    }
}
