//! Labels, as the integers or the floats that users hold them in.

use crate::batch::{BLOCK, Gather, Output, View, Violation, count, fill, map};
use crate::error::Result;

/// A type that labels can be given in.
pub trait Label: Copy + Default + Sync {
    /// The category, if this is a whole number below `count`.
    fn category(self, count: usize) -> Option<usize>;
    fn number(self) -> f64;
}

macro_rules! labels {
    ($($number:ty),*) => {$(
        impl Label for $number {
            #[inline(always)]
            fn category(self, count: usize) -> Option<usize> {
                let whole = self as i64;
                (whole as Self == self && (whole as u64) < count as u64).then_some(whole as usize)
            }

            fn number(self) -> f64 {
                self as f64
            }
        }
    )*};
}

labels!(i64, usize, f64);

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
    let walk = labels.layout.over(labels.shape());
    fill(count(labels.shape()), 0.5, |first, length, _| {
        let mut gather = Gather::new(labels.data, &walk, first);
        for start in (first..first + length).step_by(BLOCK) {
            let mut block = (start..).zip(gather.take(BLOCK.min(first + length - start)));
            if let Some((position, &label)) =
                block.find(|(_, label)| label.category(categories).is_none())
            {
                return Err(labels.refuse(position, labels.shape(), not_a_label(label)));
            }
        }
        Ok(())
    })
}
