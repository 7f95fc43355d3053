//! Refusing densities under a finite mask, such as a logit of −1e9.
//!
//! Beside so large a number, rounding erases the Gumbel variate that a draw's density depends on.

use super::RelaxedBatch;
use crate::batch::{Context, Cost, Violation};
use crate::distributions::categorical::weights::Given;
use crate::error::Result;
use crate::family::Checks;
use crate::math::{Float, vectorized};

/// For each type that a value may have been drawn in, narrowest first: its smallest normal number,
/// how far below its peak a logit may be, and the rule.
pub(super) const WIDEST_GAPS: [(f64, f64, &str); 3] = [
    (
        1.0 / (1 << 14) as f64,
        (1 << 6) as f64,
        "it is more than 2^6 below the largest of its row, so that draws in float16 lose their \
         density: mask a category with -inf",
    ),
    (
        f32::TINY,
        (1 << 14) as f64,
        "it is more than 2^14 below the largest of its row, so that draws in float32 lose their \
         density: mask a category with -inf",
    ),
    (
        0.0,
        (1u64 << 43) as f64,
        "it is more than 2^43 below the largest of its row, so that draws in float64 lose their \
         density: mask a category with -inf",
    ),
];

impl<T: Float> RelaxedBatch<T> {
    /// Refuses the first finite logit that is too far below its peak. Logits that pass are not read again.
    pub(super) fn refuse_finite_masks(&self, cx: &Context, checks: Checks) -> Result<()> {
        let weights = self.categorical.weights();
        let narrowest = WIDEST_GAPS.iter().position(|gap| checks.underflow >= gap.0).unwrap_or(0);
        let (_, widest, rule) = WIDEST_GAPS[narrowest];
        let verify = || {
            // Few batches have such a gap even between rows, and that is far quicker to rule out.
            let highest = weights
                .peaks
                .iter()
                .fold(f64::NEG_INFINITY, |highest, peak| highest.max(peak.wide()));
            let no_gap =
                cx.all(weights.parameters.len(), Cost::stream::<T>(1), |first, length, _| {
                    !any_finite_below(
                        &weights.parameters[first..][..length],
                        T::of(highest - widest),
                    )
                });
            let rows = if no_gap { 0 } else { weights.peaks.len() };
            cx.for_each(rows, Cost::scalar(weights.count), |first, length, cx| {
                for row in first..first + length {
                    let (logits, floor) = (weights.row(row), weights.peaks[row] - T::of(widest));
                    if let Some(j) =
                        cx.steps(logits.len(), 1).find(|&j| is_finite_below(logits[j], floor))
                    {
                        let rows = self.categorical.parameter.view().events(&[weights.count])?;
                        return Err(rows.refuse(
                            row,
                            &self.categorical.batch.distinct,
                            Violation::entry(&[j], logits[j], rule),
                        ));
                    }
                }
                Ok(())
            })?;
            // An interrupted search proves nothing.
            cx.check()
        };
        if weights.given == Given::Logits {
            self.without_finite_masks[narrowest].get_or_make(verify)?;
        }
        Ok(())
    }
}

#[inline(always)]
fn is_finite_below<T: Float>(x: T, floor: T) -> bool {
    (x < floor) & (x > T::of(f64::NEG_INFINITY))
}

fn any_finite_below<T: Float>(logits: &[T], floor: T) -> bool {
    vectorized!(|_simd| logits.iter().fold(false, |any, &x| any | is_finite_below(x, floor)))
}
