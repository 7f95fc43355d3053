//! Going through the elements of a result with its axes in another order.

use super::{BroadcastIndex, Layout, Shape};

/// The elements of a `shape`, with its axes in some order.
pub struct Traversal<'a> {
    shape: &'a [usize],
    /// Innermost first, and each counted from the end of the shape, as broadcasting counts them.
    axes: Shape,
}

impl<'a> Traversal<'a> {
    /// C order.
    pub fn natural(shape: &'a [usize]) -> Self {
        Self { shape, axes: (0..shape.len()).collect() }
    }

    /// First all that read the first element of a broadcast `argument`, then the second's, and so on.
    pub fn grouped_by(argument: &[usize], shape: &'a [usize]) -> Self {
        let mut order = Self::natural(shape);
        order.axes.sort_by_key(|&axis| argument.iter().rev().nth(axis).is_some_and(|&it| it != 1));
        order
    }

    /// [`Layout::index`], in this order.
    pub fn index(&self, layout: &Layout, first: usize) -> BroadcastIndex {
        let axes = self.axes.iter().map(|&axis| {
            let own = layout.shape.iter().zip(&layout.strides).rev().nth(axis);
            let stride = own.map_or(0, |(&length, &stride)| if length == 1 { 0 } else { stride });
            (self.shape[self.shape.len() - 1 - axis], stride)
        });
        BroadcastIndex::new(axes, first)
    }
}
