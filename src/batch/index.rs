//! Finding a broadcast operand from each element of a result.

use smallvec::SmallVec;

#[derive(Clone, Copy)]
struct Axis {
    length: usize,
    stride: usize,
    /// Of the current element.
    index: usize,
}

/// The offsets in an operand of consecutive elements of a result: an odometer that never ends.
#[derive(Clone)]
pub struct BroadcastIndex {
    /// Neighbouring axes are merged where they can be, so this one is as long as possible.
    inner: Axis,
    /// Innermost first.
    outer: SmallVec<[Axis; 2]>,
    /// The offset at which the inner axis starts.
    base: usize,
    /// What is subtracted from every offset.
    origin: usize,
}

impl BroadcastIndex {
    /// From the result's length and the operand's stride on each axis, innermost first.
    pub(super) fn new(axes: impl Iterator<Item = (usize, usize)>, first: usize) -> Self {
        let mut axes = axes.filter(|&(length, _)| length > 1);
        let (length, stride) = axes.next().unwrap_or((usize::MAX, 0));
        let (mut inner, mut outer) = (Axis { length, stride, index: 0 }, SmallVec::new());
        for (length, stride) in axes {
            let last: &mut Axis = outer.last_mut().unwrap_or(&mut inner);
            if last.length.checked_mul(last.stride) == Some(stride) {
                last.length = last.length.saturating_mul(length);
            } else {
                outer.push(Axis { length, stride, index: 0 });
            }
        }
        let mut index = Self { inner, outer, base: 0, origin: 0 };
        if first > 0 {
            index.seek(first);
        }
        index
    }

    /// For a tile of the operand that starts at the offset `origin`, and the elements that read it.
    pub(super) fn relative_to(self, origin: usize) -> Self {
        Self { origin, ..self }
    }

    /// Goes to an element.
    pub fn seek(&mut self, position: usize) {
        let mut rest = position / self.inner.length;
        (self.inner.index, self.base) = (position % self.inner.length, 0);
        for axis in &mut self.outer {
            (rest, axis.index) = (rest / axis.length, rest % axis.length);
            self.base += axis.index * axis.stride;
        }
    }

    /// Whether every element has the same offset.
    pub fn is_constant(&self) -> bool {
        self.inner.stride == 0 && self.outer.is_empty()
    }

    /// The step between the elements of a [`run`](Self::run).
    pub fn stride(&self) -> usize {
        self.inner.stride
    }

    /// After how many elements the offsets repeat, if they do.
    pub fn period(&self) -> Option<usize> {
        let Some((outermost, middle)) = self.outer.split_last() else {
            return self.is_constant().then_some(1);
        };
        let lengths = middle.iter().chain([&self.inner]).map(|axis| axis.length);
        (outermost.stride == 0).then(|| lengths.product())
    }

    /// The step between elements that are `spacing` apart, if it is always the same.
    pub fn stride_across(&self, spacing: usize) -> Option<usize> {
        let mut axes = self.outer.iter().rev().chain([&self.inner]);
        let outermost = axes.next()?;
        let within: usize = axes.map(|axis| axis.length).product();
        spacing.is_multiple_of(within).then(|| spacing / within * outermost.stride)
    }

    /// Takes up to `most` elements along the inner axis: the first offset, and how many.
    #[inline(always)]
    pub fn run(&mut self, most: usize) -> (usize, usize) {
        if self.inner.index == self.inner.length {
            self.carry();
        }
        let Axis { length, stride, index } = self.inner;
        let count = most.min(length - index);
        self.inner.index += count;
        (self.base + index * stride - self.origin, count)
    }

    /// Takes one element.
    #[inline(always)]
    pub fn step(&mut self) -> usize {
        self.run(1).0
    }

    /// Takes `count` elements, whose offsets replace those in `out`.
    pub fn steps(&mut self, count: usize, out: &mut Vec<usize>) {
        out.clear();
        while out.len() < count {
            let (first, length) = self.run(count - out.len());
            out.extend((0..length).map(|i| first + i * self.inner.stride));
        }
    }

    #[inline(always)]
    fn carry(&mut self) {
        self.inner.index = 0;
        for axis in &mut self.outer {
            axis.index += 1;
            self.base += axis.stride;
            if axis.index < axis.length {
                return;
            }
            axis.index = 0;
            self.base -= axis.length * axis.stride;
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use crate::batch::{Layout, Shape, count, unravel};

    proptest! {
        #![proptest_config(crate::seeded_cases(256))]

        #[test]
        fn offsets_agree_with_indexing(
            axes in prop::collection::vec((1..4usize, 0..7usize, any::<bool>()), 0..5),
            missing in 0..3usize,
            first in 0..100usize,
        ) {
            let shape: Shape = axes.iter().map(|axis| axis.0).collect();
            let own = &axes[missing.min(axes.len())..];
            let layout = Layout {
                shape: own.iter().map(|&(length, _, one)| if one { 1 } else { length }).collect(),
                strides: own.iter().map(|axis| axis.1).collect(),
            };
            let first = first % count(&shape);
            let mut offsets = layout.index(&shape, first);
            for position in first..count(&shape) {
                let index = unravel(position, &shape);
                let steps = index.iter().rev().zip(own.iter().rev());
                let offset = steps.map(|(i, &(_, stride, one))| if one { 0 } else { i * stride });
                prop_assert_eq!(offsets.step(), offset.sum::<usize>());
            }
        }
    }
}
