//! The reverse of broadcasting: summing derivatives into the shape of each argument.

use std::ops::{Deref, DerefMut, Range};

use super::{BLOCK, BroadcastIndex, Context, Cost, Layout, Rows, count, zeroed};
use crate::error::Result;
use crate::math::Float;

/// The most numbers that all the partial sums of one call hold, unless one alone is larger.
const PARTIAL_SUMS: usize = 1 << 21;
const MOST_PARTS: usize = 64;
const SHORTEST_PART: Cost = Cost::microseconds(30);
/// The work between two looks for an interrupt.
const LONGEST_BLOCK: Cost = Cost::microseconds(1000);

/// The gradient by one argument of a sum over the elements of a result, while it is being added up.
pub struct Gradient<'a, T> {
    out: Room<'a, T>,
    /// The numbers for each element of the argument.
    width: usize,
    /// The element of the argument that `out` starts at.
    first: usize,
    /// If the argument is broadcast: where each element of the result finds it, and a sum of
    /// each number for each part of the result.
    sums: Option<(BroadcastIndex, Vec<f64>)>,
}

enum Room<'a, T> {
    Lent(&'a mut [T]),
    Own(Vec<T>),
}

impl<T> Deref for Room<'_, T> {
    type Target = [T];

    fn deref(&self) -> &[T] {
        match self {
            Self::Lent(out) => out,
            Self::Own(out) => out,
        }
    }
}

impl<T> DerefMut for Room<'_, T> {
    fn deref_mut(&mut self) -> &mut [T] {
        match self {
            Self::Lent(out) => out,
            Self::Own(out) => out,
        }
    }
}

impl<'a, T: Float> Gradient<'a, T> {
    /// By an argument that has `width` numbers for each element of the shape `argument`, and that
    /// is broadcast to `shape`.
    pub fn new(
        out: &'a mut [T],
        argument: &[usize],
        width: usize,
        shape: &[usize],
    ) -> Result<Self> {
        Self::with_room(Room::Lent(out), 0, argument, width, shape)
    }

    /// For an `out` that holds only the elements of the argument from `first` on.
    pub fn starting_at(self, first: usize) -> Self {
        Self { first, ..self }
    }

    /// By only some `elements` of an argument of single numbers, for [`into_vec`](Self::into_vec).
    pub fn of_tile(elements: Range<usize>, argument: &[usize], shape: &[usize]) -> Result<Self> {
        Self::with_room(Room::Own(zeroed(elements.len())?), elements.start, argument, 1, shape)
    }

    fn with_room(
        out: Room<'a, T>,
        first: usize,
        argument: &[usize],
        width: usize,
        shape: &[usize],
    ) -> Result<Self> {
        let sums = match count(argument) == count(shape) {
            true => None,
            false => Some((Layout::dense(argument).index(shape, 0), zeroed(out.len())?)),
        };
        Ok(Self { out, width, first, sums })
    }

    /// Adds up the parts, once every element of the result has been added.
    pub fn finish(mut self, cx: &Context) -> Result<()> {
        self.add_parts(cx)
    }

    /// [`finish`](Self::finish), which returns the gradient.
    pub fn into_vec(mut self, cx: &Context) -> Result<Vec<T>> {
        self.add_parts(cx)?;
        Ok(match self.out {
            Room::Lent(out) => out.to_vec(),
            Room::Own(out) => out,
        })
    }

    fn add_parts(&mut self, cx: &Context) -> Result<()> {
        let (Some((_, sums)), length) = (&self.sums, self.out.len()) else { return Ok(()) };
        let cost = Cost::scalar(sums.len() / length.max(1));
        cx.for_each(Rows::new(&mut self.out, 1), cost, |first, run, _| {
            for (i, out) in (first..).zip(run.data) {
                *out = T::of(sums[i..].iter().step_by(length).sum());
            }
            Ok(())
        })
    }

    /// A target for each of some consecutive parts of the result.
    fn targets(&mut self, parts: &[Range<usize>]) -> Vec<Target<'_, T>> {
        let Self { width, first, .. } = *self;
        let Some((index, sums)) = &mut self.sums else {
            let mut rest = &mut self.out[(parts[0].start - first) * width..];
            let mut cut = |part: &Range<usize>| take_front(&mut rest, part.len() * width);
            return parts.iter().map(|part| Target::Direct { out: cut(part), width }).collect();
        };
        sums.resize(sums.len().max(parts.len() * self.out.len()), 0.0);
        let summed = |(part, sums): (&Range<usize>, _)| {
            let mut index = index.clone();
            index.seek(part.start);
            Target::Summed { block: Vec::new(), width, index, first, sums }
        };
        parts.iter().zip(sums.chunks_mut(self.out.len())).map(summed).collect()
    }
}

/// Adds what some `results` contribute to each gradient that is wanted, in one pass.
///
/// `derivatives(results, blocks, cx)` writes the derivatives of consecutive results, each of this
/// `cost`, to a block for each of those gradients.
///
/// The parts are cut by size alone and added in order, so threads do not change the rounding.
pub fn sum_gradients<T: Float, const N: usize>(
    cx: &Context,
    results: Range<usize>,
    cost: Cost,
    gradients: [Option<&mut Gradient<T>>; N],
    derivatives: impl Fn(Range<usize>, [Option<&mut [T]>; N], &Context) -> Result<()> + Sync,
) -> Result<()> {
    if results.is_empty() {
        return Ok(());
    }
    let summed = || gradients.iter().flatten().filter(|gradient| gradient.sums.is_some());
    let totals: usize = summed().map(|gradient| gradient.out.len()).sum();
    let in_cache = summed().map(|gradient| (4 * BLOCK).div_ceil(gradient.width)).min();
    let block = (LONGEST_BLOCK.fits(cost) + 1).min(in_cache.unwrap_or(usize::MAX));
    let most_parts = (PARTIAL_SUMS / totals.max(1)).clamp(1, MOST_PARTS);
    let part_count = (cost * results.len()).fits(SHORTEST_PART).clamp(1, most_parts);
    let parts: Vec<_> = pieces(&results, results.len().div_ceil(part_count)).collect();

    let mut targets = gradients.map(|gradient| gradient.map(|it| it.targets(&parts).into_iter()));
    let mut tasks: Vec<_> =
        parts.iter().map(|part| (part, targets.each_mut().map(|it| it.as_mut()?.next()))).collect();
    cx.for_each(Rows::new(&mut tasks, 1), cost * parts[0].len(), |_, run, cx| {
        for (part, targets) in run.data {
            let mut targets = targets.each_mut().map(Option::take);
            for results in pieces(part, block) {
                cx.check()?;
                let blocks = targets.each_mut().map(|it| Some(it.as_mut()?.block(results.len())));
                derivatives(results, blocks, cx)?;
                targets.iter_mut().flatten().for_each(Target::add_block);
            }
        }
        Ok(())
    })
}

fn pieces(whole: &Range<usize>, length: usize) -> impl Iterator<Item = Range<usize>> {
    whole.clone().step_by(length).map(move |start| start..whole.end.min(start + length))
}

fn take_front<'a, T>(rest: &mut &'a mut [T], length: usize) -> &'a mut [T] {
    let (front, back) = std::mem::take(rest).split_at_mut(length);
    *rest = back;
    front
}

/// Where one part of the results leaves its derivatives by one argument.
enum Target<'a, T> {
    /// In their own places in the gradient.
    Direct { out: &'a mut [T], width: usize },
    /// In a block, which is then added to the part's sums.
    Summed { block: Vec<T>, width: usize, index: BroadcastIndex, first: usize, sums: &'a mut [f64] },
}

impl<T: Float> Target<'_, T> {
    /// Room for the derivatives of the next `count` results.
    fn block(&mut self, count: usize) -> &mut [T] {
        match self {
            Self::Direct { out, width } => take_front(out, count * *width),
            Self::Summed { block, width, .. } => {
                block.resize(count * *width, T::ZERO);
                block
            }
        }
    }

    fn add_block(&mut self) {
        if let Self::Summed { block, width, index, first, sums } = self {
            add_rows(block, *width, index, *first, sums);
        }
    }
}

/// Adds each row to its target, a run at a time. The argument is dense, so the rows of a run share
/// a target or have consecutive ones. `sums` starts at target number `first`.
fn add_rows<T: Float>(
    mut rows: &[T],
    width: usize,
    targets: &mut BroadcastIndex,
    first: usize,
    sums: &mut [f64],
) {
    let add = |sums: &mut [f64], terms: &[T]| {
        sums.iter_mut().zip(terms).for_each(|(sum, term)| *sum += term.wide())
    };
    let mut left = rows.len() / width;
    while left > 0 {
        let (target, length) = targets.run(left);
        let (sums, run) = (&mut sums[(target - first) * width..], &rows[..length * width]);
        match (targets.stride(), width) {
            (0, 1) => sums[0] += total(run),
            (0, _) => run.chunks_exact(width).for_each(|row| add(sums, row)),
            _ => add(sums, run),
        }
        (rows, left) = (&rows[run.len()..], left - length);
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
