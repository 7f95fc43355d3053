//! Whole gradients in bounded memory, however large the arguments that are broadcast.

use std::ops::Range;

use super::{Context, Cost, Gradient, count, sum_gradients, tiles};
use crate::error::Result;
use crate::math::Float;

/// The most numbers of one gradient that are added up at once, unless one element has more.
const MOST_SUMS: usize = 1 << 20;

/// Room for the gradient by an argument, which has `width` numbers for each element of `shape`.
pub struct ByArgument<'a, T> {
    pub out: &'a mut [T],
    pub shape: &'a [usize],
    pub width: usize,
}

type Derivatives<'a, T, const N: usize> =
    dyn Fn(Range<usize>, [Option<&mut [T]>; N], &Context) -> Result<()> + Sync + 'a;

/// Writes each gradient that is wanted, of a sum over all the elements of `shape`. The `cost` and
/// the `derivatives` are those of [`sum_gradients`].
///
/// A broadcast argument that needs too many sums is taken a tile at a time. Two such arguments may
/// have no tiles in common, so each has a pass of its own. The other gradients join the first pass.
pub fn write_gradients<T: Float, const N: usize>(
    cx: &Context,
    shape: &[usize],
    cost: Cost,
    mut arguments: [Option<ByArgument<T>>; N],
    derivatives: &Derivatives<T, N>,
) -> Result<()> {
    let needs_tiles =
        |it: &mut ByArgument<T>| it.out.len() > MOST_SUMS && count(it.shape) != count(shape);
    let tiled = arguments.each_mut().map(|argument| argument.take_if(needs_tiles));
    let mut gradients = [const { None }; N];
    for (gradient, argument) in gradients.iter_mut().zip(arguments) {
        *gradient =
            argument.map(|it| Gradient::new(it.out, it.shape, it.width, shape)).transpose()?;
    }
    let add = |results, gradients: &mut [Option<Gradient<T>>; N]| {
        sum_gradients(cx, results, cost, gradients.each_mut().map(Option::as_mut), derivatives)
    };
    if tiled.iter().all(Option::is_none) {
        add(0..count(shape), &mut gradients)?;
        return finish(cx, &mut gradients);
    }
    for (place, argument) in tiled.into_iter().enumerate() {
        let Some(ByArgument { mut out, shape: own, width }) = argument else { continue };
        for tile in tiles(own, shape, (MOST_SUMS / width).max(1)) {
            let part = out.split_off_mut(..tile.operand.len() * width).expect("tiles cover it");
            let gradient = Gradient::new(part, own, width, shape)?;
            gradients[place] = Some(gradient.starting_at(tile.operand.start));
            tile.results.into_iter().try_for_each(|results| add(results, &mut gradients))?;
            finish(cx, &mut gradients[place..=place])?;
        }
        finish(cx, &mut gradients)?;
    }
    Ok(())
}

/// Finishes the gradients, and takes them out of any later pass.
fn finish<T: Float>(cx: &Context, gradients: &mut [Option<Gradient<T>>]) -> Result<()> {
    gradients.iter_mut().filter_map(Option::take).try_for_each(|gradient| gradient.finish(cx))
}
