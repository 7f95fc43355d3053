//! The reverse of broadcasting: summing derivatives into the shape of each argument.
//!
//! ```text
//! for each tile of a large argument that is broadcast, or else once:
//!     cut the results into parts, by size alone
//!     for each part, on any thread, and for each of its blocks:
//!         have the family write the block's derivatives, and add them to the part's f64 sums
//!     add up the parts in order
//! ```
//!
//! So memory is bounded, and threads do not change the rounding.

use std::ops::Range;

use super::tile::{Tile, tiles};
use super::{BLOCK, BroadcastIndex, Context, Cost, Layout, Rows, Traversal, count, zeroed};
use crate::error::Result;
use crate::math::Float;

/// The most numbers of one gradient that are added up at once, unless one element has more.
const MOST_SUMS: usize = 1 << 19;
/// The most numbers that the sums of all the parts hold, unless one part alone has more.
const PARTIAL_SUMS: usize = 1 << 20;
const MOST_PARTS: usize = 64;
const SHORTEST_PART: Cost = Cost::microseconds(30);
/// The work between two looks for an interrupt.
const LONGEST_BLOCK: Cost = Cost::microseconds(1000);

/// Zeros that are to become the gradient by an argument, which has `width` numbers for each
/// element of `shape`.
pub struct ByArgument<'a, T> {
    pub out: &'a mut [T],
    pub shape: &'a [usize],
    pub width: usize,
}

/// For each argument whose gradient is wanted, zeros for the derivatives of consecutive results.
pub type Derivatives<'a, T, const N: usize> = [Option<&'a mut [T]>; N];

type Differentiate<'a, T, const N: usize> =
    dyn Fn(Range<usize>, Derivatives<T, N>, &Context) -> Result<()> + Sync + 'a;

/// Writes each gradient that is wanted, of a sum over all the elements of `shape`.
///
/// `differentiate(results, derivatives, cx)` writes the derivatives of consecutive results. Each
/// has this `cost` if at least so many are taken `together`.
pub fn write_gradients<T: Float, const N: usize>(
    cx: &Context,
    shape: &[usize],
    cost: Cost,
    together: usize,
    mut arguments: [Option<ByArgument<T>>; N],
    differentiate: &Differentiate<T, N>,
) -> Result<()> {
    if count(shape) == 0 || arguments.iter().all(Option::is_none) {
        return Ok(());
    }
    let needs_tiles =
        |it: &mut ByArgument<T>| it.out.len() > MOST_SUMS && count(it.shape) != count(shape);
    let tiled = arguments.each_mut().map(|argument| argument.take_if(needs_tiles));
    let mut gradients = arguments.map(|argument| Some(Gradient::new(argument?, 0, shape)));
    if tiled.iter().all(Option::is_none) {
        add_results(cx, 0..count(shape), cost, together, &mut gradients, differentiate)?;
    }
    // Two large arguments may have no tiles in common, so each has a pass of its own. The other
    // gradients join the first pass.
    for (place, argument) in tiled.into_iter().enumerate() {
        let Some(ByArgument { mut out, shape: own, width }) = argument else { continue };
        for Tile { operand, results } in tiles(own, shape, (MOST_SUMS / width).max(1)) {
            let out = out.split_off_mut(..operand.len() * width).expect("the tiles cover it");
            let argument = ByArgument { out, shape: own, width };
            gradients[place] = Some(Gradient::new(argument, operand.start, shape));
            for results in results {
                add_results(cx, results, cost, together, &mut gradients, differentiate)?;
            }
            finish(cx, &mut gradients[place..=place])?;
        }
        finish(cx, &mut gradients)?;
    }
    finish(cx, &mut gradients)
}

/// Cuts the room for `count` results off the front of each block, whose results have these `widths`.
pub fn take_derivatives<'a, T, const N: usize>(
    blocks: &mut Derivatives<'a, T, N>,
    widths: [usize; N],
    count: usize,
) -> Derivatives<'a, T, N> {
    std::array::from_fn(|i| blocks[i].as_mut()?.split_off_mut(..count * widths[i]))
}

/// Results that follow one another in a `traversal`, cut into chunks that each read one element of
/// an argument.
pub struct Chunks<'a> {
    pub traversal: &'a Traversal<'a>,
    pub results: Range<usize>,
    pub lengths: Vec<usize>,
}

type SumChunks<'a, T> = dyn Fn(Chunks, &mut [T], &Context) -> Result<()> + Sync + 'a;

/// [`write_gradients`] for an argument so wide that writing a derivative for each result would
/// take far longer than adding it to a sum, as with counts of labels or sums of outer products.
///
/// `sum(chunks, out, cx)` writes the sum over each chunk, which has at most `longest` results.
pub fn write_gradient_by_chunks<T: Float>(
    cx: &Context,
    shape: &[usize],
    cost: Cost,
    longest: usize,
    argument: ByArgument<T>,
    sum: &SumChunks<T>,
) -> Result<()> {
    let (traversal, elements) =
        (&Traversal::grouped_by(argument.shape, shape), count(argument.shape));
    let readers = count(shape).checked_div(elements).unwrap_or(0);
    let per_element = readers.div_ceil(longest);
    let start = |chunk: usize| chunk / per_element * readers + chunk % per_element * longest;
    let cost = cost * readers.min(longest) + Cost::stream::<f64>(4 * argument.width);
    let argument = Some(ByArgument { shape: &[elements, 1], ..argument });
    let shape = &[elements, per_element];
    write_gradients(cx, shape, cost, 1, [argument], &|chunks, [out], cx| {
        let results = start(chunks.start)..start(chunks.end);
        let mut lengths = vec![readers.min(longest); chunks.len()];
        let last_ones = lengths.iter_mut().skip(per_element - 1 - chunks.start % per_element);
        last_ones.step_by(per_element).for_each(|it| *it = readers - (per_element - 1) * longest);
        sum(Chunks { traversal, results, lengths }, out.unwrap_or_default(), cx)
    })
}

/// Adds what some `results` contribute to the `gradients`.
fn add_results<T: Float, const N: usize>(
    cx: &Context,
    results: Range<usize>,
    cost: Cost,
    together: usize,
    gradients: &mut [Option<Gradient<T>>; N],
    differentiate: &Differentiate<T, N>,
) -> Result<()> {
    let summed = || gradients.iter().flatten().filter(|it| it.targets.is_some());
    let in_cache = summed().map(|it| (4 * BLOCK).div_ceil(it.width)).min();
    let block = (LONGEST_BLOCK.fits(cost) + 1).min(in_cache.unwrap_or(usize::MAX));
    let block = block.next_multiple_of(together);
    let totals: usize = summed().map(|it| it.out.len()).sum();
    let most_parts = (PARTIAL_SUMS / totals.max(1)).clamp(1, MOST_PARTS);
    // A part must also pay for making its sums and for adding them up.
    let shortest = SHORTEST_PART + Cost::scalar(8 * totals);
    let part_count = (cost * results.len()).fits(shortest).clamp(1, most_parts);
    let part = results.len().div_ceil(part_count).next_multiple_of(together);

    let mut tasks: Vec<_> = pieces(&results, part).map(|it| (it, [const { None }; N])).collect();
    for (place, gradient) in gradients.iter_mut().enumerate() {
        let Some(gradient) = gradient else { continue };
        for (task, sink) in tasks.iter_mut().zip(gradient.sinks(&results, part)?) {
            task.1[place] = Some(sink);
        }
    }
    cx.for_each(Rows::new(&mut tasks, 1), cost * part.min(results.len()), |_, run, cx| {
        for (part, sinks) in run.data {
            // The blocks are freed as soon as their part is done.
            let mut sinks = sinks.each_mut().map(Option::take);
            for results in pieces(part, block) {
                cx.check()?;
                let blocks = sinks.each_mut().map(|it| Some(it.as_mut()?.block(results.len())));
                differentiate(results, blocks, cx)?;
                sinks.iter_mut().flatten().for_each(Sink::add_block);
            }
        }
        Ok(())
    })
}

fn pieces(whole: &Range<usize>, length: usize) -> impl Iterator<Item = Range<usize>> {
    whole.clone().step_by(length).map(move |start| start..whole.end.min(start + length))
}

/// The gradient by an argument, or by a tile of it, while it is being added up.
struct Gradient<'a, T> {
    out: &'a mut [T],
    width: usize,
    /// If the argument is broadcast, the element of `out` that each result adds to.
    targets: Option<BroadcastIndex>,
    /// Of all of `out`, for each part of the results.
    sums: Vec<Vec<f64>>,
}

impl<'a, T: Float> Gradient<'a, T> {
    /// For an `argument` that is broadcast to `shape`, and has room from its element `first` on.
    fn new(argument: ByArgument<'a, T>, first: usize, shape: &[usize]) -> Self {
        let targets = (count(argument.shape) != count(shape))
            .then(|| Layout::dense(argument.shape).index(shape, 0).relative_to(first));
        Self { out: argument.out, width: argument.width, targets, sums: Vec::new() }
    }

    /// A sink for each `part` of some `results`.
    fn sinks(&mut self, results: &Range<usize>, part: usize) -> Result<Vec<Sink<'_, T>>> {
        let width = self.width;
        let Some(targets) = &self.targets else {
            let parts =
                self.out[results.start * width..results.end * width].chunks_mut(part * width);
            return Ok(parts.map(|out| Sink::Direct { out, width }).collect());
        };
        for _ in self.sums.len()..results.len().div_ceil(part) {
            self.sums.push(zeroed(self.out.len())?);
        }
        let sinks = pieces(results, part).zip(&mut self.sums).map(|(part, sums)| {
            let mut targets = targets.clone();
            targets.seek(part.start);
            Sink::Summed { block: Vec::new(), width, targets, sums }
        });
        Ok(sinks.collect())
    }
}

/// Adds up the parts of the `gradients`, and takes them out of any later pass.
fn finish<T: Float>(cx: &Context, gradients: &mut [Option<Gradient<T>>]) -> Result<()> {
    let finished = gradients.iter_mut().filter_map(Option::take);
    finished.filter(|it| it.targets.is_some()).try_for_each(|Gradient { out, sums, .. }| {
        cx.for_each(Rows::new(out, 1), Cost::scalar(sums.len()), |first, run, _| {
            for (i, out) in (first..).zip(run.data) {
                *out = T::of(sums.iter().map(|part| part[i]).sum());
            }
            Ok(())
        })
    })
}

/// Where one part of the results leaves its derivatives by one argument.
enum Sink<'a, T> {
    /// In their own places in the gradient.
    Direct { out: &'a mut [T], width: usize },
    /// In a block, which is then added to the part's sums.
    Summed { block: Vec<T>, width: usize, targets: BroadcastIndex, sums: &'a mut [f64] },
}

impl<T: Float> Sink<'_, T> {
    /// Zeros for the derivatives of the next `count` results.
    fn block(&mut self, count: usize) -> &mut [T] {
        match self {
            Self::Direct { out, width } => out.split_off_mut(..count * *width).unwrap_or_default(),
            Self::Summed { block, width, .. } => {
                block.clear();
                block.resize(count * *width, T::ZERO);
                block
            }
        }
    }

    /// Adds each row of the block to its target, a run at a time. The argument is dense, so the
    /// rows of a run share a target or have consecutive ones.
    fn add_block(&mut self) {
        let Self::Summed { block, width, targets, sums } = self else { return };
        let add = |sums: &mut [f64], terms: &[T]| {
            sums.iter_mut().zip(terms).for_each(|(sum, term)| *sum += term.wide())
        };
        let (width, mut rows, mut left) = (*width, &block[..], block.len() / *width);
        while left > 0 {
            let (target, length) = targets.run(left);
            let (sums, run) = (&mut sums[target * width..], &rows[..length * width]);
            match (targets.stride(), width) {
                (0, 1) => sums[0] += total(run),
                (0, _) => run.chunks_exact(width).for_each(|row| add(sums, row)),
                _ => add(sums, run),
            }
            (rows, left) = (&rows[run.len()..], left - length);
        }
    }
}

/// A sum in eight interleaved chains, which compilers vectorise.
fn total<T: Float>(terms: &[T]) -> f64 {
    let (groups, rest) = terms.as_chunks::<8>();
    let mut sums = [0.0; 8];
    for group in groups {
        sums.iter_mut().zip(group).for_each(|(sum, term)| *sum += term.wide());
    }
    let [a, b, c, d, e, f, g, h] = sums;
    rest.iter().fold((a + e) + (c + g) + ((b + f) + (d + h)), |sum, term| sum + term.wide())
}
