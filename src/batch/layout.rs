//! Shapes and strides.

use std::iter::repeat;

use smallvec::SmallVec;

use super::BroadcastIndex;
use crate::error::{Error, Result, Tuple};

/// The length of each axis.
pub type Shape = SmallVec<[usize; 4]>;

/// The number of elements, or `usize::MAX` if that overflows.
pub fn count(shape: &[usize]) -> usize {
    shape.iter().fold(1, |count, &length| count.saturating_mul(length))
}

/// The axes of `outer`, then those of `inner`.
#[inline]
pub fn join(outer: &[usize], inner: &[usize]) -> Shape {
    // Shapes are short, so a loop is quicker than a call to copy memory.
    let mut shape = Shape::new();
    outer.iter().chain(inner).for_each(|&length| shape.push(length));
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

    /// [`stored_shape`](Self::stored_shape), but with the last `rank` axes kept whole.
    pub fn stored_events(&self, rank: usize) -> Shape {
        let batch = self.outer(rank.min(self.shape.len())).stored_shape();
        join(&batch, &self.shape[batch.len()..])
    }

    /// Whether the last `rank` axes are in C order, without gaps.
    pub fn has_dense_events(&self, rank: usize) -> bool {
        let mut dense = 1usize;
        self.shape.iter().zip(&self.strides).rev().take(rank).all(|(&length, &stride)| {
            let expected = dense;
            dense = dense.saturating_mul(length);
            length <= 1 || stride == expected
        })
    }

    /// Whether all axes are in C order without gaps, but for any before the last `rank` that repeat.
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

    /// Follows this layout through the elements of `shape`, which it must broadcast to, from
    /// element `first` on.
    pub fn index(&self, shape: &[usize], first: usize) -> BroadcastIndex {
        let own = self.shape.iter().zip(&self.strides).rev();
        let strides = own.map(|(&length, &stride)| if length == 1 { 0 } else { stride });
        BroadcastIndex::new(shape.iter().rev().copied().zip(strides.chain(repeat(0))), first)
    }
}
