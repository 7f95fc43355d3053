//! Working once on what broadcasting repeats.

use super::{Context, Cost, Layout, Rows, Shape, broadcast, count};
use crate::error::Result;

/// The shape that some arrays broadcast to.
#[derive(Clone, Debug, Default)]
pub struct Broadcast {
    pub shape: Shape,
    /// `shape`, with each axis cut to length 1 along which all the arrays repeat.
    pub distinct: Shape,
}

impl Broadcast {
    pub fn of(layout: &Layout) -> Self {
        Self { shape: layout.shape.clone(), distinct: layout.stored_shape() }
    }

    /// With the batch axes of the argument `name` too.
    pub fn with(&self, name: &'static str, other: &Self) -> Result<Self> {
        if self.shape.is_empty() {
            return Ok(other.clone());
        }
        let shape = broadcast(&self.shape, name, &other.shape)?;
        Ok(Self { shape, distinct: broadcast(&self.distinct, name, &other.distinct)? })
    }

    /// Without the last axis, if there is one.
    pub fn outer(&self) -> Self {
        let cut = |shape: &Shape| Shape::from_slice(&shape[..shape.len().saturating_sub(1)]);
        Self { shape: cut(&self.shape), distinct: cut(&self.distinct) }
    }

    /// A result of `shape` that varies only as an array of the shape `varying` does.
    pub fn repeating(varying: &[usize], shape: &[usize]) -> Self {
        let ones = std::iter::repeat_n(1, shape.len() - varying.len());
        Self { shape: shape.into(), distinct: ones.chain(varying.iter().copied()).collect() }
    }

    /// Has `write` fill a result of the `distinct` shape, and repeats that to fill all of `out`.
    #[inline]
    pub fn write<O: Copy + Send>(
        &self,
        cx: &Context,
        out: &mut [O],
        write: impl FnOnce(&mut [O]) -> Result<()>,
    ) -> Result<()> {
        if self.distinct == self.shape || out.is_empty() {
            return write(out);
        }
        let width = out.len() / count(&self.shape);
        write(&mut out[..count(&self.distinct) * width])?;
        // The whole result is one item, since each step reads what the one before wrote.
        let (length, cost) = (out.len(), Cost::stream::<O>(out.len()));
        cx.for_each(Rows::new(out, length), cost, |_, Rows { data, .. }, cx| {
            let mut part = width;
            for (axis, &length) in self.shape.iter().enumerate().rev() {
                if self.distinct[axis] < length {
                    repeat_parts(
                        cx,
                        &mut data[..count(&self.distinct[..axis]) * length * part],
                        part,
                        length,
                    );
                }
                part *= length;
            }
            Ok(())
        })
    }
}

/// Spreads out the parts that `data` starts with, each of them so many `times`.
fn repeat_parts<O: Copy>(cx: &Context, data: &mut [O], part: usize, times: usize) {
    // From the end, so that nothing is overwritten before it is read.
    let (parts, run) = (data.len() / (part * times), part * times);
    for start in cx.steps(data.len(), run).map(|done| (parts - 1) * run - done) {
        data.copy_within(start / times..start / times + part, start);
        let mut filled = part;
        while filled < run && (run < 1 << 20 || cx.check().is_ok()) {
            let more = filled.min(run - filled).min(part.max((1 << 20) / part * part));
            data.copy_within(start..start + more, start + filled);
            filled += more;
        }
    }
}

#[cfg(test)]
pub(super) mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::batch::current_pool;

    /// A shape, and the same with some axes cut to length 1.
    pub fn shapes() -> impl Strategy<Value = (Shape, Shape)> {
        prop::collection::vec((1..5usize, any::<bool>()), 0..5).prop_map(|axes| {
            axes.into_iter().map(|(length, cut)| (length, if cut { 1 } else { length })).unzip()
        })
    }

    proptest! {
        #![proptest_config(crate::seeded_cases(256))]

        #[test]
        fn distinct_results_are_repeated_into_place((shape, distinct) in shapes()) {
            let (mut index, mut out) = (Layout::dense(&distinct).index(&shape, 0), vec![0; 2 * count(&shape)]);
            let number = |out: &mut [usize]| {
                out.iter_mut().zip(0..).for_each(|(out, i)| *out = i);
                Ok(())
            };
            Context::enter(current_pool, |cx| Broadcast { shape, distinct }.write(cx, &mut out, number))?;
            for pair in out.chunks(2) {
                let first = 2 * index.step();
                prop_assert_eq!(pair, [first, first + 1]);
            }
        }
    }
}
