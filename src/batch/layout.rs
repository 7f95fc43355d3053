//! Shapes, strides and broadcasting.

use smallvec::SmallVec;

use crate::error::{Error, Result, Tuple};

/// The length of each axis.
pub type Shape = SmallVec<[usize; 4]>;

/// The number of elements, or `usize::MAX` if that overflows.
pub fn count(shape: &[usize]) -> usize {
    shape.iter().fold(1, |count, &length| count.saturating_mul(length))
}

/// The axes of `outer`, then those of `inner`.
pub fn join(outer: &[usize], inner: &[usize]) -> Shape {
    let mut shape = Shape::from_slice(outer);
    shape.extend_from_slice(inner);
    shape
}

/// The shape that `batch` and the batch shape of the argument `name` broadcast to.
pub fn broadcast(batch: &[usize], name: &'static str, shape: &[usize]) -> Result<Shape> {
    let (long, short) = if batch.len() > shape.len() { (batch, shape) } else { (shape, batch) };
    let mut result = Shape::from_slice(long);
    for (axis, &other) in result.iter_mut().rev().zip(short.iter().rev()) {
        if *axis == 1 {
            *axis = other;
        } else if other != 1 && other != *axis {
            let expected = format!("its batch axes must broadcast with {}", Tuple(batch));
            return Err(Error::Shape { name, shape: shape.to_vec(), expected });
        }
    }
    Ok(result)
}

/// The index of an element from its place in C order.
pub fn unravel(mut position: usize, shape: &[usize]) -> Vec<usize> {
    let mut index = shape.to_vec();
    for axis in index.iter_mut().rev() {
        (position, *axis) = (position / *axis, position % *axis);
    }
    index
}

/// Where the elements of an array lie in a slice.
#[derive(Clone, Debug)]
pub struct Layout {
    pub shape: Shape,
    /// In elements. An axis of stride 0 repeats one element.
    pub strides: Shape,
}

impl Layout {
    /// C order, without gaps.
    pub fn dense(shape: &[usize]) -> Self {
        let mut strides = Shape::from_slice(shape);
        let mut stride = 1usize;
        for axis in strides.iter_mut().rev() {
            (*axis, stride) = (stride, stride.saturating_mul(*axis));
        }
        Self { shape: Shape::from_slice(shape), strides }
    }

    /// The shape with every repeating axis cut to one element.
    pub fn stored_shape(&self) -> Shape {
        let axes = self.shape.iter().zip(&self.strides);
        axes.map(|(&length, &stride)| if stride == 0 { length.min(1) } else { length }).collect()
    }

    /// The same for the axes before the last `rank`, which are kept whole.
    #[cfg(feature = "python")]
    pub fn stored_events(&self, rank: usize) -> Shape {
        let batch = self.outer(rank.min(self.shape.len())).stored_shape();
        join(&batch, &self.shape[batch.len()..])
    }

    /// Whether the last `rank` axes are in C order, without gaps.
    #[cfg(feature = "python")]
    pub fn has_dense_events(&self, rank: usize) -> bool {
        let mut dense = 1usize;
        self.shape.iter().zip(&self.strides).rev().take(rank).all(|(&length, &stride)| {
            let expected = dense;
            dense = dense.saturating_mul(length);
            length <= 1 || stride == expected
        })
    }

    /// Whether the other axes are too, but for those that repeat.
    #[cfg(feature = "python")]
    pub fn is_compact(&self, rank: usize) -> bool {
        let stored = Self { shape: self.stored_events(rank), strides: self.strides.clone() };
        count(&self.shape) == 0 || stored.has_dense_events(usize::MAX)
    }

    /// All but the last `rank` axes.
    pub fn outer(&self, rank: usize) -> Self {
        let kept = self.shape.len() - rank;
        let cut = |axes: &Shape| Shape::from_slice(&axes[..kept]);
        Self { shape: cut(&self.shape), strides: cut(&self.strides) }
    }

    /// Visits this layout in the C order of `shape`, which it must broadcast to.
    pub fn over(&self, shape: &[usize]) -> Walk {
        let mut axes = SmallVec::<[Axis; 4]>::new();
        let mut own = self.shape.iter().zip(&self.strides).rev();
        for &length in shape.iter().rev() {
            let stride = own.next().filter(|(own, _)| **own != 1).map_or(0, |(_, &stride)| stride);
            match axes.last_mut() {
                _ if length <= 1 => {}
                Some(inner) if inner.length.checked_mul(inner.stride) == Some(stride) => {
                    inner.length = inner.length.saturating_mul(length);
                }
                _ => axes.push(Axis { length, stride }),
            }
        }
        if axes.is_empty() {
            axes.push(Axis { length: usize::MAX, stride: 0 });
        }
        Walk { axes }
    }
}

#[derive(Clone, Copy)]
struct Axis {
    length: usize,
    stride: usize,
}

/// The offset in an operand of each element of a result.
#[derive(Clone)]
pub struct Walk {
    /// Innermost first, merged where they can be, and at least one.
    axes: SmallVec<[Axis; 4]>,
}

impl Walk {
    /// Whether every element has the same offset.
    pub fn is_constant(&self) -> bool {
        matches!(self.axes[..], [Axis { stride: 0, .. }])
    }

    /// The step between neighbours on the innermost axis.
    pub fn stride(&self) -> usize {
        self.axes[0].stride
    }

    /// After how many elements the offsets repeat, if they do.
    pub fn period(&self) -> Option<usize> {
        let (outermost, inner) = self.axes.split_last()?;
        (outermost.stride == 0).then(|| inner.iter().map(|axis| axis.length).product())
    }

    /// The offset of one element.
    #[inline]
    pub fn offset(&self, position: usize) -> usize {
        if let [only] = self.axes[..] { position * only.stride } else { self.from(position).step() }
    }

    /// The offsets from element `first` on, without end.
    #[inline]
    pub fn from(&self, first: usize) -> Offsets<'_> {
        let mut offsets = Offsets {
            outer: &self.axes[1..],
            index: Shape::new(),
            inner: self.axes[0],
            run_start: 0,
            offset: 0,
            left: 0,
        };
        let (mut rest, place) = (first / offsets.inner.length, first % offsets.inner.length);
        for axis in offsets.outer {
            offsets.index.push(rest % axis.length);
            offsets.run_start += rest % axis.length * axis.stride;
            rest /= axis.length;
        }
        offsets.offset = offsets.run_start + place * offsets.inner.stride;
        offsets.left = offsets.inner.length - place;
        offsets
    }
}

/// An odometer over a [`Walk`].
#[derive(Clone)]
pub struct Offsets<'a> {
    outer: &'a [Axis],
    index: Shape,
    inner: Axis,
    run_start: usize,
    offset: usize,
    /// Elements left on the innermost axis.
    left: usize,
}

impl Offsets<'_> {
    /// Takes up to `most` elements along the innermost axis: the first offset, and how many.
    #[inline(always)]
    pub fn run(&mut self, most: usize) -> (usize, usize) {
        if self.left == 0 {
            for (index, axis) in self.index.iter_mut().zip(self.outer) {
                *index += 1;
                self.run_start += axis.stride;
                if *index < axis.length {
                    break;
                }
                *index = 0;
                self.run_start -= axis.length * axis.stride;
            }
            (self.offset, self.left) = (self.run_start, self.inner.length);
        }
        let (offset, length) = (self.offset, most.min(self.left));
        self.offset += length * self.inner.stride;
        self.left -= length;
        (offset, length)
    }

    /// The step between the elements of a run.
    pub fn stride(&self) -> usize {
        self.inner.stride
    }

    #[inline(always)]
    pub fn step(&mut self) -> usize {
        self.run(1).0
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::seeded_cases(256))]

        #[test]
        fn a_walk_agrees_with_indexing(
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
            let (walk, first) = (layout.over(&shape), first % count(&shape));
            let mut offsets = walk.from(first);
            for position in first..count(&shape) {
                let index = unravel(position, &shape);
                let steps = index.iter().rev().zip(own.iter().rev());
                let offset = steps.map(|(i, &(_, stride, one))| if one { 0 } else { i * stride });
                prop_assert_eq!(offsets.step(), offset.sum::<usize>());
            }
        }
    }
}
