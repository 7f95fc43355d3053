//! From a belief, which is a limit and the mass within it, to the parameter that meets it.

use crate::batch::{BLOCK, Broadcast, Context, Cost, Output, Rows, View, Violation};
use crate::error::{Error, Result};
use crate::family::{Checks, Curve, Family, Values};
use crate::linalg::MAX_DIM;
use crate::math::student::{NORMAL_DF, StudentT};
use crate::math::{Simd, Wide, hazard, lanewise, normal, slots};

const LEAST_CONCENTRATION: f64 = 1e-304;
const MOST_CONCENTRATION: f64 = 1e304;

/// Each correlation r of an LKJ distribution has (r + 1)/2 ~ Beta(shape, shape).
pub fn marginal_shape(dim: usize, concentration: f64) -> f64 {
    concentration + (dim as f64 / 2.0 - 1.0)
}

/// Writes the last parameter, a scale or a rate, under which P(X < upper) = mass. In the `standard`
/// distributions that parameter is 1.
pub fn scales_or_rates(
    cx: &Context,
    standard: &dyn Family<f64>,
    [upper, mass]: [&View<f64>; 2],
    out: &mut dyn Output<f64>,
) -> Result<()> {
    require_below(cx, upper, f64::INFINITY, "it must be positive and finite")?;
    let parameters = standard.parameters();
    let result = broadcast(cx, upper, mass)?.with(parameters[0].name(), standard.batch())?;
    let is_rate = parameters.last().is_some_and(|last| last.name() == "rate");
    let (shape, checks) = (&result.distinct, Checks::new::<f64>(false));
    result.write(cx, out.zeros(cx, &result.shape)?, |out| {
        let masses = Values { array: mass, events: mass.events(&[])?, shape, checks };
        standard.curve(cx, Curve::Icdf, &masses, slots(out))?;
        cx.for_each(Rows::new(out, 1), Cost::scalar(1), |first, run, _| {
            let mut uppers = upper.gather(shape, first);
            for x in run.data.chunks_mut(BLOCK) {
                let upper = uppers.take(x.len());
                lanewise!(x, |x, upper| if is_rate { x / upper } else { upper / x });
            }
            Ok(())
        })
    })
}

/// Writes the η under which each correlation r has P(|r| < bound) = mass.
pub fn concentrations(
    cx: &Context,
    dim: usize,
    [bound, mass]: [&View<f64>; 2],
    out: &mut dyn Output<f64>,
) -> Result<()> {
    Error::check_limit("dim", dim as i128, 2, MAX_DIM)?;
    require_below(cx, bound, 1.0, "it must be above 0 and below 1")?;
    let result = broadcast(cx, bound, mass)?;
    let shape = &result.distinct;
    result.write(cx, out.zeros(cx, &result.shape)?, |out| {
        cx.for_each(Rows::new(out, 1), Cost::scalar(200), |first, run, _| {
            let (mut bounds, mut masses) = (bound.gather(shape, first), mass.gather(shape, first));
            for (start, out) in (first..).step_by(BLOCK).zip(run.data.chunks_mut(BLOCK)) {
                let (bounds, masses) = (bounds.take(out.len()), masses.take(out.len()));
                lanewise!(out, |masses| hazard::from_probability(masses, false));
                normal::invert_hazards(out);
                lanewise!(out, |bounds, masses, out| df_for(bounds, masses, out));
                for (i, eta) in out.iter_mut().enumerate() {
                    *eta = *eta / 2.0 - marginal_shape(dim, 0.0);
                    if *eta < LEAST_CONCENTRATION {
                        return Err(out_of_reach(dim, bounds[i], masses[i]));
                    } else if !(*eta <= MOST_CONCENTRATION) {
                        let rule = "its concentration is beyond float64";
                        let violation = Violation::entry(&[], bounds[i], rule);
                        return Err(bound.refuse(start + i, shape, violation));
                    }
                }
            }
            Ok(())
        })
    })
}

fn require_below(cx: &Context, array: &View<f64>, high: f64, rule: &'static str) -> Result<()> {
    array.require(cx, |x| (x > 0.0) & (x < high), |x| Violation::entry(&[], x, rule))
}

/// Checks the masses, and broadcasts them with the limits.
fn broadcast(cx: &Context, limit: &View<f64>, mass: &View<f64>) -> Result<Broadcast> {
    require_below(cx, mass, 1.0, "it must be above 0 and below 1")?;
    Broadcast::of(&limit.layout).with(mass.name, &Broadcast::of(&mass.layout))
}

/// A correlation is tanh θ, for the angle θ of a [`StudentT`] whose ν is twice the marginal's
/// shape. This finds the ν with P(|r| < bound) = mass, or NaN. A normal has that mass within ±z.
///
/// The cumulative hazard at the bound grows as a power of ν between ½ and 1. So its logarithm is
/// nearly a line in ln ν, and the secant method needs few steps.
#[inline(always)]
fn df_for<S: Simd>(bound: Wide<S>, mass: Wide<S>, z: Wide<S>) -> Wide<S> {
    let (ln_cosh, wanted) = (ln_cosh_of_angle(bound), hazard::from_probability(mass, false));
    // For large ν, 2ν ln cosh θ is z². For small ν, the mass is νθ.
    let root = z / bound.lt(1e-100).select(bound, (ln_cosh * 2.0).sqrt());
    let angle = bound.ln_1p() + ln_cosh;
    let mut df = root.mul_add(root, (mass / angle).min(0.5));
    // A mass of 1 is the padding of a pack.
    let mut unsettled = df.gt(LEAST_CONCENTRATION) & df.lt(NORMAL_DF / 2.0) & mass.lt(1.0);
    // These make the first slope ¾.
    let (mut previous, mut step) = (df.constant(-0.75e300), df.constant(1e300));
    for _ in 0..50 {
        let excess = (StudentT::new(df).hazard(ln_cosh, bound) / wanted).ln();
        step = -excess / ((excess - previous) / step).max(0.5).min(1.0);
        (df, previous) = (unsettled.select(df * step.exp(), df), excess);
        unsettled = unsettled & !excess.abs().le(1e-12);
        if !unsettled.any() {
            break;
        }
    }
    unsettled.select(f64::NAN, df)
}

/// ln cosh θ, where tanh θ = r.
#[inline(always)]
fn ln_cosh_of_angle<S: Simd>(r: Wide<S>) -> Wide<S> {
    (r * r / ((1.0 - r) * (1.0 + r))).ln_1p() * 0.5
}

/// The error for a belief that is wider than the widest distribution.
fn out_of_reach(dim: usize, bound: f64, mass: f64) -> Error {
    let df = [2.0 * marginal_shape(dim, LEAST_CONCENTRATION)];
    let (mut r, mut p) = ([mass], [bound]);
    lanewise!(r, |r, df| StudentT::new(df)
        .angle_at(hazard::from_probability(r, false))
        .ln_cosh()
        .1);
    lanewise!(p, |p, df| hazard::to_probability(
        StudentT::new(df).hazard(ln_cosh_of_angle(p), p),
        false
    ));
    Error::BeliefOutOfReach { dim, bound, mass, largest_bound: r[0], least_mass: p[0] }
}
