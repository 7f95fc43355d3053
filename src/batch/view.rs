//! Arrays that are borrowed for a call.

use super::{BLOCK, Context, Cost, Gather, Layout, Shape, count, join, unravel};
use crate::error::{Error, Result, Tuple};
use crate::math::{Float, vectorized};

/// A borrowed array with a name for error messages. Axes that make up an event are dense.
#[derive(Clone)]
pub struct View<'a, T> {
    pub name: &'static str,
    pub data: &'a [T],
    pub layout: Layout,
}

impl<'a, T> View<'a, T> {
    pub fn dense(name: &'static str, data: &'a [T], shape: &[usize]) -> Self {
        Self { name, data, layout: Layout::dense(shape) }
    }

    /// A slice as a sequence of events.
    pub fn batch(name: &'static str, data: &'a [T], event: &[usize]) -> Result<Self> {
        Ok(Self::dense(name, data, &join(&[events_in(name, data.len(), event)?], event)))
    }

    pub fn shape(&self) -> &[usize] {
        &self.layout.shape
    }

    /// The batch of events in this array, whose last axes must be `event`.
    pub fn events(&self, event: &[usize]) -> Result<Self> {
        if !self.shape().ends_with(event) {
            return Err(self.wrong_shape(format!("its last axes must be {}", Tuple(event))));
        }
        Ok(Self { layout: self.layout.outer(event.len()), ..*self })
    }

    /// This array with a last axis of length 1.
    pub fn with_last_axis(&self) -> Self {
        let Layout { shape, strides } = &self.layout;
        Self { layout: Layout { shape: join(shape, &[1]), strides: join(strides, &[0]) }, ..*self }
    }

    pub fn wrong_shape(&self, expected: String) -> Error {
        Error::Shape { name: self.name, shape: self.shape().to_vec(), expected }
    }

    /// The error for the event that element `position` of a result of `shape` reads.
    #[cold]
    pub fn refuse(&self, position: usize, shape: &[usize], violation: Violation) -> Error {
        let index = unravel(position, shape);
        let own = index[shape.len() - self.shape().len()..].iter().zip(self.shape());
        let own = own.map(|(&i, &length)| if length == 1 { 0 } else { i });
        let Violation { at, measure, value, rule } = violation;
        Error::Invalid { name: self.name, index: own.chain(at).collect(), measure, value, rule }
    }
}

impl<'a, T: Copy + Default + Sync> View<'a, T> {
    /// Reads it for the elements of `shape` from `first` on.
    #[inline]
    pub fn gather(&self, shape: &[usize], first: usize) -> Gather<'a, T> {
        Gather::new(self.data, &self.layout, shape, first)
    }

    /// Refuses the first element that is not `legal`.
    pub fn require(
        &self,
        cx: &Context,
        legal: impl Fn(T) -> bool + Sync,
        violation: impl Fn(T) -> Violation + Sync,
    ) -> Result<()> {
        let stored = self.layout.stored_shape();
        cx.for_each(count(&stored), Cost::stream::<T>(1), |first, length, _| {
            let mut gather = self.gather(&stored, first);
            for start in (first..first + length).step_by(BLOCK) {
                let block = gather.take(BLOCK.min(first + length - start));
                if !vectorized!(|_simd| block.iter().fold(true, |all, &x| all & legal(x)))
                    && let Some((position, &x)) = (start..).zip(block).find(|&(_, &x)| !legal(x))
                {
                    return Err(self.refuse(position, &stored, violation(x)));
                }
            }
            Ok(())
        })
    }
}

/// How many events there are in a slice of this `length`.
pub fn events_in(name: &'static str, length: usize, event: &[usize]) -> Result<usize> {
    let size = count(event);
    if !length.is_multiple_of(size) {
        let expected = format!("its length must be a multiple of {size}");
        return Err(Error::Shape { name, shape: vec![length], expected });
    }
    Ok(length.checked_div(size).unwrap_or(0))
}

/// What is wrong with one event.
pub struct Violation {
    /// The place within the event.
    pub at: Shape,
    pub measure: &'static str,
    pub value: f64,
    pub rule: &'static str,
}

impl Violation {
    #[cold]
    pub fn entry<T: Float>(at: &[usize], value: T, rule: &'static str) -> Self {
        Self::measured(at, "is", value.wide(), rule)
    }

    #[cold]
    pub fn measured(at: &[usize], measure: &'static str, value: f64, rule: &'static str) -> Self {
        Self { at: Shape::from_slice(at), measure, value, rule }
    }
}
