//! Refusing values that rounding has robbed of their density.
//!
//! That happens to an entry that underflows, and beside a finite mask such as a logit of −1e9,
//! which erases the Gumbel variate that is added to it.

use super::RelaxedBatch;
use crate::batch::{Context, Cost, VectorBlock, Violation};
use crate::distributions::categorical::weights::{Given, ParameterBlock};
use crate::error::Result;
use crate::family::Checks;
use crate::math::{Float, vectorized};

/// A type of number that a value may have been drawn in.
pub(super) struct Format {
    /// Its smallest normal number.
    tiny: f64,
    /// How far below its peak a finite logit may be.
    widest_gap: f64,
    underflow_rule: &'static str,
    mask_rule: &'static str,
}

macro_rules! describe {
    ($name:literal, $tiny:expr, $gap_bits:literal) => {
        Format {
            tiny: $tiny,
            widest_gap: (1u64 << $gap_bits) as f64,
            underflow_rule: concat!(
                "it has underflowed in ",
                $name,
                " and lost its density; ExpRelaxedCategorical works in log space, where that does \
                 not happen"
            ),
            mask_rule: concat!(
                "it is more than 2^",
                $gap_bits,
                " below the largest of its row, so that draws in ",
                $name,
                " lose their density: mask a category with -inf"
            ),
        }
    };
}

pub(super) const FORMATS: [Format; 3] = [
    describe!("float16", 1.0 / 16384.0, 6),
    describe!("float32", f32::TINY, 14),
    describe!("float64", f64::TINY, 43),
];

/// The one of those that [`Checks::underflow`] stands for.
fn narrowest_format(underflow: f64) -> usize {
    FORMATS.iter().position(|format| underflow >= format.tiny).unwrap_or(FORMATS.len() - 1)
}

impl<T: Float> RelaxedBatch<T> {
    /// Refuses the first finite logit that is too far below its peak. Logits that pass are not read again.
    pub(super) fn refuse_finite_masks(&self, cx: &Context, checks: Checks) -> Result<()> {
        let weights = self.categorical.weights();
        let narrowest = narrowest_format(checks.underflow);
        let Format { widest_gap: widest, mask_rule: rule, .. } = FORMATS[narrowest];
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

/// Fails with the first value that gives a possible category no more than `underflow`.
#[cold]
pub(super) fn find_underflow<T: Float>(
    values: &VectorBlock<T>,
    rows: &ParameterBlock<T>,
    k: usize,
    underflow: f64,
) -> Result<(), (usize, Violation)> {
    let rule = FORMATS[narrowest_format(underflow)].underflow_rule;
    for i in 0..rows.peaks.len() {
        for (j, (&entry, x)) in
            values.vector(i).iter().zip(&rows.parameters.vector(i)[..k]).enumerate()
        {
            if x.wide() > rows.given.impossible() && entry.wide() <= underflow {
                return Err((i, Violation::entry(&[j], entry, rule)));
            }
        }
    }
    Ok(())
}
