//! Scoring values that are costly to read, each read once however many distributions score it.
//!
//! ```text
//! if no value repeats:  for each block:  read it, and score it while it is in cache
//! or else:              for each tile:   read it into a table, and score the results that use it
//! ```

use std::ops::Range;

use bytemuck::Zeroable;

use super::tile::{Tile, tiles};
use super::{Context, Cost, Gather, Layout, Rows, count, zeroed};
use crate::error::Result;

/// About the most numbers in a table.
const MOST_NUMBERS: usize = 1 << 18;

/// How the values of a dense array of this `shape` are read. Each gives one *summary*, and `width`
/// *details*.
pub struct Reading<'a, R> {
    pub shape: &'a [usize],
    pub width: usize,
    /// The values to take at once, and the cost of each.
    pub block: usize,
    pub cost: Cost,
    /// `reader(first)` makes a function that reads consecutive blocks, from value `first` on.
    pub reader: R,
}

/// What has been read for some consecutive results.
pub struct Excerpt<'a, S, D> {
    pub summaries: &'a [S],
    pub details: &'a [D],
    /// Where each result's details start, if it has any.
    pub starts: &'a [usize],
}

impl<R, Read> Reading<'_, R>
where
    R: Fn(usize) -> Read + Sync,
{
    /// The summaries and the details of some `values`, read on many threads.
    pub fn tabulate<S: Zeroable + Send, D: Zeroable + Send>(
        &self,
        cx: &Context,
        values: Range<usize>,
    ) -> Result<(Vec<S>, Vec<D>)>
    where
        Read: FnMut(&Context, &mut [S], &mut [D]) -> Result<()>,
    {
        let (mut summaries, mut details) =
            (zeroed(values.len())?, zeroed(values.len() * self.width)?);
        let items = (Rows::new(&mut summaries, 1), Rows::new(&mut details, self.width));
        cx.for_each(items, self.cost, |first, (summaries, details), cx| {
            let mut read = (self.reader)(values.start + first);
            for (i, summaries) in summaries.data.chunks_mut(self.block).enumerate() {
                let details = &mut details.data[i * self.block * self.width..];
                read(cx, summaries, &mut details[..summaries.len() * self.width])?;
            }
            Ok(())
        })?;
        Ok((summaries, details))
    }

    /// Fills `out`, whose `shape` the values broadcast to. `scorer(first)` makes a function that
    /// writes consecutive blocks of results, from number `first` on, each at this `cost`.
    pub fn score<S, D, T: Send, Score>(
        &self,
        cx: &Context,
        shape: &[usize],
        out: &mut [T],
        cost: Cost,
        scorer: impl Fn(usize) -> Score + Sync,
    ) -> Result<()>
    where
        S: Zeroable + Copy + Default + Send + Sync,
        D: Zeroable + Send + Sync,
        Read: FnMut(&Context, &mut [S], &mut [D]) -> Result<()>,
        Score: FnMut(&Context, Excerpt<S, D>, &mut [T]) -> Result<()>,
    {
        let width = self.width;
        let with_details = |results: usize| if width == 0 { 0 } else { results };
        if count(self.shape) >= out.len() {
            return cx.for_each(Rows::new(out, 1), self.cost + cost, |first, run, cx| {
                let (mut read, mut score) = ((self.reader)(first), scorer(first));
                let block = self.block.min(run.data.len());
                let (mut summaries, mut details) = (zeroed(block)?, zeroed(block * width)?);
                let starts: Vec<_> = (0..with_details(block)).map(|i| i * width).collect();
                run.data.chunks_mut(block).try_for_each(|out| {
                    let (summaries, details) =
                        (&mut summaries[..out.len()], &mut details[..out.len() * width]);
                    read(cx, summaries, details)?;
                    let starts = &starts[..with_details(out.len())];
                    score(cx, Excerpt { summaries, details, starts }, out)
                })
            });
        }
        let layout = Layout::dense(self.shape);
        let block = if width == 0 { super::BLOCK } else { self.block };
        for Tile { operand, results } in tiles(self.shape, shape, MOST_NUMBERS.div_ceil(1 + width))
        {
            let (summaries, details) = &self.tabulate(cx, operand.clone())?;
            for results in results {
                cx.for_each(Rows::new(&mut out[results.clone()], 1), cost, |done, run, cx| {
                    let first = results.start + done;
                    let mut places = layout.index(shape, first).relative_to(operand.start);
                    let mut gather = match operand.len() == count(self.shape) {
                        true => Gather::new(summaries, &layout, shape, first),
                        false => Gather::following(summaries, places.clone()),
                    };
                    let (mut score, mut starts) = (scorer(first), Vec::new());
                    run.data.chunks_mut(block).try_for_each(|out| {
                        places.steps(with_details(out.len()), &mut starts);
                        starts.iter_mut().for_each(|place| *place *= width);
                        let summaries = gather.take(out.len());
                        score(cx, Excerpt { summaries, details, starts: &starts }, out)
                    })
                })?;
            }
        }
        Ok(())
    }
}
