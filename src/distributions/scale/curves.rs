//! Distribution functions and quantiles that are worked in `f64` for either precision.

use crate::error::Result;
use crate::family::Curve;
use crate::math::{Float, lanewise};

/// Replaces each number of a block, given blocks of parameters and whether the upper tail is meant.
type InPlace<const N: usize> = fn(&mut [f64], [&[f64]; N], bool);

/// Writes a curve by one of two kernels. Of the numbers that are not NaN, `probabilities` gets none
/// below 0, and `quantiles` none outside 0 to 1.
pub fn in_double_precision<T: Float, const N: usize>(
    curve: Curve,
    values: &[T],
    parameters: [&[T]; N],
    out: &mut [T],
    [probabilities, quantiles]: [InPlace<N>; 2],
) -> Result<()> {
    let widen = |block: &[T]| block.iter().map(|number| number.wide()).collect::<Vec<_>>();
    let (mut x, parameters) = (widen(values), parameters.map(widen));
    let kernel = if matches!(curve, Curve::Cdf | Curve::Sf) {
        lanewise!(x, |x| x.le(0.0).select(0.0, x));
        probabilities
    } else {
        lanewise!(x, |x| (x.ge(0.0) & x.le(1.0)).select(x.abs(), f64::NAN));
        quantiles
    };
    let upper = matches!(curve, Curve::Sf | Curve::Isf);
    kernel(&mut x, parameters.each_ref().map(Vec::as_slice), upper);
    out.iter_mut().zip(x).for_each(|(out, result)| *out = T::of(result));
    Ok(())
}
