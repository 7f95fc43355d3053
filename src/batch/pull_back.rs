//! The reverse of broadcasting: summing derivatives into the shape of an argument.

use std::ops::Range;

use super::elementwise::map_run;
use super::{BLOCK, Layout, Offsets, Pulse, Rows, View, count, fill, zeroed};
use crate::error::Result;
use crate::math::Real;

/// The most numbers that all the partial sums of one call hold, unless one alone is larger.
const PARTIAL_SUMS: usize = 1 << 20;

/// Overwrites `out` with the total of what `add(items, sums, pulse)` adds to `sums` for each of
/// `count` items, of about `cost` nanoseconds each.
///
/// The parts are cut by size alone and added in order, so threads do not change the rounding.
pub fn scatter_add<T: Real>(
    count: usize,
    cost: f64,
    out: &mut [T],
    add: impl Fn(Range<usize>, &mut [f64], &Pulse) -> Result<()> + Sync,
) -> Result<()> {
    let width = out.len().max(1);
    let parts = ((count as f64 * cost / 50e3) as usize).min(PARTIAL_SUMS / width).clamp(1, 64);
    let (part, step) = (count.div_ceil(parts), (1e6 / cost) as usize + 1);
    let mut sums = zeroed(parts * out.len())?;
    fill(Rows::new(&mut sums, width), part as f64 * cost, |first, rows, pulse| {
        for (number, sums) in (first..).zip(rows.data.chunks_exact_mut(width)) {
            let end = count.min((number + 1) * part);
            for start in (number * part..end).step_by(step) {
                pulse.check()?;
                add(start..end.min(start + step), sums, pulse)?;
            }
        }
        Ok(())
    })?;
    fill(Rows::new(out, 1), parts as f64, |first, rows, _| {
        for (i, out) in (first..).zip(rows.data) {
            *out = T::of(sums[i..].iter().step_by(width).sum());
        }
        Ok(())
    })
}

/// Overwrites `out` with the gradient by an argument that has `width` numbers for each element of
/// the shape `argument`, and that was broadcast to `shape`.
///
/// `derivatives(first, rows, pulse)` writes `width` numbers for each element of `shape` from
/// `first` on, in about `cost` nanoseconds each.
pub fn pull_back<T: Real>(
    shape: &[usize],
    argument: &[usize],
    width: usize,
    out: &mut [T],
    cost: f64,
    derivatives: impl Fn(usize, &mut [T], &Pulse) -> Result<()> + Sync,
) -> Result<()> {
    if count(argument) == count(shape) {
        return fill(Rows::new(out, width), cost, |first, rows, pulse| {
            derivatives(first, rows.data, pulse)
        });
    }
    let walk = Layout::dense(argument).over(shape);
    let per_block = (4 * BLOCK).div_ceil(width);
    scatter_add(count(shape), cost + width as f64, out, |items, sums, pulse| {
        let mut block = zeroed(per_block.min(items.len()) * width)?;
        let mut targets = walk.from(items.start);
        for first in items.clone().step_by(per_block) {
            let block = &mut block[..per_block.min(items.end - first) * width];
            derivatives(first, block, pulse)?;
            add_rows(block, width, &mut targets, sums);
        }
        Ok(())
    })
}

/// Adds each row to its target, a run at a time. The argument is dense, so the rows of a run share
/// a target or have consecutive ones.
fn add_rows<T: Real>(mut rows: &[T], width: usize, targets: &mut Offsets, sums: &mut [f64]) {
    let add = |sums: &mut [f64], terms: &[T]| {
        sums.iter_mut().zip(terms).for_each(|(sum, term)| *sum += term.wide())
    };
    let mut left = rows.len() / width;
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

/// A sum in eight interleaved chains, which compilers vectorise.
fn total<T: Real>(terms: &[T]) -> f64 {
    let (groups, rest) = terms.as_chunks::<8>();
    let mut sums = [0.0; 8];
    for group in groups {
        sums.iter_mut().zip(group).for_each(|(sum, term)| *sum += term.wide());
    }
    let [a, b, c, d, e, f, g, h] = sums;
    rest.iter().fold((a + e) + (c + g) + ((b + f) + (d + h)), |sum, term| sum + term.wide())
}

/// [`pull_back`] of derivatives that are an elementwise function of `operands`.
pub fn pull_back_map<T: Real, const N: usize>(
    shape: &[usize],
    argument: &[usize],
    operands: [&View<T>; N],
    out: &mut [T],
    cost: f64,
    kernel: impl Fn([&[T]; N], &mut [T]) + Sync,
) -> Result<()> {
    let walks = operands.map(|operand| operand.layout.over(shape));
    pull_back(shape, argument, 1, out, cost, |first, block, _| {
        map_run(operands, &walks, first, block, &kernel);
        Ok(())
    })
}
