//! Labels, as the integers or the floats that users hold them in.

use crate::batch::{Output, View, Violation, map};
use crate::error::Result;
use crate::math::Real;

/// A type that labels can be given in.
pub trait Label: Copy + Default + Sync {
    /// The category, if this is a whole number below `count`.
    fn category(self, count: usize) -> Option<usize>;
    fn number(self) -> f64;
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

impl<T: Real> Label for T {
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

pub fn check<L: Label>(
    categories: usize,
    labels: &View<L>,
    out: &mut dyn Output<bool>,
) -> Result<()> {
    map(labels.shape(), [labels], out, 0.5, |[labels], out| {
        out.iter_mut()
            .zip(labels)
            .for_each(|(out, label)| *out = label.category(categories).is_some());
    })
}

pub fn verify<L: Label>(categories: usize, labels: &View<L>) -> Result<()> {
    labels.require(|label| label.category(categories).is_some(), not_a_label)
}
