//! Labels, as the integers or the floats that users hold them in.

use super::check_each;
use crate::batch::{Context, Layout, View, Violation};
use crate::error::Result;
use crate::math::Float;

/// Labels, in any of the types that users hold them in.
pub enum Labels<'a> {
    Integers(View<'a, i64>),
    Indices(View<'a, usize>),
    Floats(View<'a, f64>),
}

impl Labels<'_> {
    pub fn layout(&self) -> &Layout {
        match self {
            Self::Integers(view) => &view.layout,
            Self::Indices(view) => &view.layout,
            Self::Floats(view) => &view.layout,
        }
    }
}

/// A type that labels can be given in.
pub trait Label: Copy + Default + Sync {
    /// The category, if this is a whole number below `count`.
    fn category(self, count: usize) -> Option<usize>;
    fn number(self) -> f64;

    #[inline(always)]
    fn is_below(self, count: usize) -> bool {
        self.category(count).is_some()
    }
}

impl Label for i64 {
    #[inline(always)]
    fn category(self, count: usize) -> Option<usize> {
        ((self as u64) < count as u64).then_some(self as usize)
    }

    fn number(self) -> f64 {
        self as f64
    }
}

impl Label for usize {
    #[inline(always)]
    fn category(self, count: usize) -> Option<usize> {
        (self < count).then_some(self)
    }

    fn number(self) -> f64 {
        self as f64
    }
}

impl<T: Float> Label for T {
    #[inline(always)]
    fn category(self, count: usize) -> Option<usize> {
        let whole = self.wide() as i64;
        whole.category(count).filter(|_| whole as f64 == self.wide())
    }

    fn number(self) -> f64 {
        self.wide()
    }
}

#[cold]
pub fn not_a_label(value: impl Label) -> Violation {
    let rule = "a label is a whole number from 0 to one below the number of categories";
    Violation::entry(&[], value.number(), rule)
}

/// Writes whether each of the `labels` is one of `count` categories.
pub fn check(cx: &Context, count: usize, labels: &Labels, out: &mut [bool]) -> Result<()> {
    match labels {
        Labels::Integers(labels) => check_each(cx, labels, out, |it| it.is_below(count)),
        Labels::Indices(labels) => check_each(cx, labels, out, |it| it.is_below(count)),
        Labels::Floats(labels) => check_each(cx, labels, out, |it| it.is_below(count)),
    }
}

/// Refuses the first of the `labels` that is not one of `count` categories.
pub fn verify(cx: &Context, count: usize, labels: &Labels) -> Result<()> {
    match labels {
        Labels::Integers(labels) => labels.require(cx, |it| it.is_below(count), not_a_label),
        Labels::Indices(labels) => labels.require(cx, |it| it.is_below(count), not_a_label),
        Labels::Floats(labels) => labels.require(cx, |it| it.is_below(count), not_a_label),
    }
}
