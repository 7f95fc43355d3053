//! Refusing values that rounding has robbed of their density.
//!
//! The density depends on a draw's Gumbel variates, which a format can lose in two ways.
//!
//! - Rounding ln y moves them by about ε τ |ln y|. That grows with a hot temperature τ, and with the
//!   gap below its peak of a finite mask, such as a logit of −1e9. Such parameters are refused.
//! - A cold draw leaves the format's range, and is clamped to it. Such values are refused.

use super::RelaxedBatch;
use crate::batch::{Context, Cost, VectorBlock, Violation};
use crate::distributions::categorical::weights::{Given, ParameterBlock};
use crate::error::Result;
use crate::family::Checks;
use crate::math::{Float, vectorized};

/// A type of number that a value may have been drawn in.
pub(super) struct Format {
    /// Its smallest normal number, and its largest.
    tiny: f64,
    huge: f64,
    /// The largest temperature, and the furthest that a finite logit may be below its peak.
    limit: f64,
    underflow_rule: &'static str,
    overflow_rule: &'static str,
    temperature_rule: &'static str,
    mask_rule: &'static str,
}

macro_rules! describe {
    ($name:literal, $tiny:expr, $huge:expr, $limit_bits:literal) => {
        Format {
            tiny: $tiny,
            huge: $huge,
            limit: (1u64 << $limit_bits) as f64,
            underflow_rule: concat!(
                "it has underflowed in ",
                $name,
                " and lost its density; ExpRelaxedCategorical works in log space, where that does \
                 not happen"
            ),
            overflow_rule: concat!(
                "it has overflowed in ",
                $name,
                " and lost its density: raise the temperature"
            ),
            temperature_rule: concat!(
                "it is above 2^",
                $limit_bits,
                ", so that draws in ",
                $name,
                " lose their density: lower it"
            ),
            mask_rule: concat!(
                "it is more than 2^",
                $limit_bits,
                " below the largest of its row, so that draws in ",
                $name,
                " lose their density: mask a category with -inf"
            ),
        }
    };
}

pub(super) const FORMATS: [Format; 3] = [
    describe!("float16", 1.0 / 16384.0, 65504.0, 6),
    describe!("float32", f32::TINY, f32::HUGE, 14),
    describe!("float64", f64::TINY, f64::HUGE, 43),
];

/// The place in [`FORMATS`] of the narrowest one that a value may have been drawn in.
fn narrowest_format(checks: Checks) -> usize {
    FORMATS.iter().position(|format| checks.underflow >= format.tiny).unwrap_or(FORMATS.len() - 1)
}

impl<T: Float> RelaxedBatch<T> {
    /// Refuses parameters whose draws lose their Gumbel variates. Those that pass are not read again.
    pub(super) fn require_noise(&self, cx: &Context, checks: Checks) -> Result<()> {
        let narrowest = narrowest_format(checks);
        let verify = || {
            let format = &FORMATS[narrowest];
            let limit = T::of(format.limit);
            let too_hot = |tau| Violation::entry(&[], tau, format.temperature_rule);
            self.temperature.view().require(cx, |tau| tau <= limit, too_hot)?;
            self.refuse_finite_masks(cx, format)?;
            // An interrupted search proves nothing.
            cx.check()
        };
        self.keeps_noise[narrowest].get_or_make(verify).copied()
    }

    /// Refuses the first finite logit that is too far below its peak.
    fn refuse_finite_masks(&self, cx: &Context, format: &Format) -> Result<()> {
        let (weights, limit) = (self.categorical.weights(), T::of(format.limit));
        if weights.given == Given::Probs {
            return Ok(());
        }
        let cost = Cost::scalar(1) + Cost::stream::<T>(weights.count);
        cx.for_each(weights.peaks.len(), cost, |first, length, _| {
            vectorized!(|_simd| {
                for row in first..first + length {
                    let (logits, floor) = (weights.row(row), weights.peaks[row] - limit);
                    let is_mask = |x: T| (x < floor) & (x > T::of(f64::NEG_INFINITY));
                    if logits.iter().fold(false, |any, &x| any | is_mask(x))
                        && let Some(j) = logits.iter().position(|&x| is_mask(x))
                    {
                        let rows = self.categorical.parameter.view().events(&[weights.count])?;
                        let violation = Violation::entry(&[j], logits[j], format.mask_rule);
                        return Err(rows.refuse(row, &self.categorical.batch.distinct, violation));
                    }
                }
                Ok(())
            })
        })
    }

    /// A value whose logarithms are all above this has not been clamped.
    pub(super) fn ln_unclamped(&self, checks: Checks) -> f64 {
        match self.log_space() {
            true => -FORMATS[narrowest_format(checks)].huge,
            // The margin covers the rounding of the logarithms.
            false => libm::log(checks.underflow) + 1.0,
        }
    }

    /// Fails with the first value whose entry for a possible category has been clamped.
    #[cold]
    pub(super) fn find_clamped(
        &self,
        values: &VectorBlock<T>,
        rows: &ParameterBlock<T>,
        checks: Checks,
    ) -> Result<(), (usize, Violation)> {
        let format = &FORMATS[narrowest_format(checks)];
        let broken_rule = |entry: f64| match self.log_space() {
            true => (entry == -format.huge).then_some(format.overflow_rule),
            false => (entry <= checks.underflow).then_some(format.underflow_rule),
        };
        for i in 0..rows.peaks.len() {
            let row = &rows.parameters.vector(i)[..self.categorical.count];
            for (j, (&entry, x)) in values.vector(i).iter().zip(row).enumerate() {
                if x.wide() > rows.given.impossible()
                    && let Some(rule) = broken_rule(entry.wide())
                {
                    return Err((i, Violation::entry(&[j], entry, rule)));
                }
            }
        }
        Ok(())
    }
}
