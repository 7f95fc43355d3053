//! Distributions are equal if they were made from equal arguments.

use elliptope::*;

#[test]
fn every_argument_counts() -> Result<()> {
    assert_eq!(LKJ::new(3, 2.0)?, LKJ::new(3, 2.0)?);
    assert_ne!(LKJ::new(3, 2.0)?, LKJ::new(4, 2.0)?);
    assert_ne!(LKJ::new(3, 2.0)?, LKJ::new(3, 2.5)?);
    assert_ne!(LogNormal::new(1.0, 2.0)?, LogNormal::new(1.0, 3.0)?);
    assert_ne!(Categorical::new(&[0.2, 0.8])?, Categorical::from_logits(&[0.2, 0.8])?);
    assert_ne!(Categorical::new(&[0.2, 0.8])?, Categorical::new(&[0.2, 0.8, 0.0])?);

    let normal = |scale| LKJCov::new(3, 2.0, &[HalfNormal::new(scale)?]);
    assert_eq!(normal(1.0)?, normal(1.0)?);
    assert_ne!(normal(1.0)?, normal(2.0)?);
    assert_ne!(normal(1.0)?, LKJCov::new(3, 2.0, &[HalfCauchy::new(1.0)?])?);
    Ok(())
}

#[test]
fn an_unknown_entry_equals_only_another() -> Result<()> {
    let given = |r| ConditionalLKJ::new(2, &[1.0, r, r, 1.0], 2.0);
    assert_eq!(given(f64::NAN)?, given(f64::NAN)?);
    assert_ne!(given(f64::NAN)?, given(0.5)?);
    Ok(())
}
