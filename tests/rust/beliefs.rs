//! Beliefs, and the distribution functions that they invert.

use elliptope::kind::{Scale, ScaleKind};
use elliptope::*;

fn assert_nine_tenths_below_two<L: ScaleKind>(dist: Law<f64, Scale<L>>) -> Result<()> {
    let mut found = [[0.0]; 4];
    dist.cdf_into(&[2.0], &mut found[0])?;
    dist.sf_into(&[2.0], &mut found[1])?;
    dist.icdf_into(&[0.9], &mut found[2])?;
    dist.isf_into(&[0.1], &mut found[3])?;
    for ([found], expected) in found.into_iter().zip([0.9, 0.1, 2.0, 2.0]) {
        assert!((found - expected).abs() < 1e-13, "{dist:?}: {found} is not {expected}");
    }
    Ok(())
}

#[test]
fn scale_distributions_meet_their_quantiles() -> Result<()> {
    assert_nine_tenths_below_two(HalfCauchy::from_quantile(2.0, 0.9)?)?;
    assert_nine_tenths_below_two(HalfNormal::from_quantile(2.0, 0.9)?)?;
    assert_nine_tenths_below_two(HalfStudentT::from_quantile(2.0, 0.9, 3.0)?)?;
    assert_nine_tenths_below_two(Exponential::from_quantile(2.0, 0.9)?)?;
    assert_nine_tenths_below_two(LogNormal::new(2f64.ln() - 1.2815515655446004, 1.0)?)
}

#[test]
fn an_interval_gives_the_concentration() -> Result<()> {
    // At shape 2 the density of r is ¾ (1 − r²), which has 11/16 within ±½.
    assert!((LKJ::from_interval(4, 0.5_f64, 0.6875)?.concentration() - 1.0).abs() < 1e-12);
    assert_eq!(LKJCholesky::from_interval(3, 0.5_f32, 0.6875)?.marginal_shape(), 2.0);

    let refusal = LKJ::from_interval(6, 0.5, 0.6875 - 1e-9).unwrap_err();
    let Error::BeliefOutOfReach { largest_bound, least_mass, .. } = refusal else { panic!() };
    assert!((largest_bound - 0.5).abs() < 1e-8 && (least_mass - 0.6875).abs() < 1e-14);
    assert!(matches!(LKJ::from_interval(1, 0.5, 0.9), Err(Error::Limit { name: "dim", .. })));
    assert!(matches!(LKJ::from_interval(3, 0.5, 1.0), Err(Error::Invalid { name: "mass", .. })));
    Ok(())
}
