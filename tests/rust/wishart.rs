//! What is particular to the Wishart laws. The known values are SciPy's.

use elliptope::{Argument, Error, InverseWishart, Support, Wishart, WishartCorrelation};

use crate::subject::*;

in_both_precisions!(known_values, matrices_that_are_refused, correlations_and_their_factors);

const SCALE: [f64; 4] = [2.0, 0.5, 0.5, 1.0];
const VALUE: [f64; 4] = [3.0, -1.0, -1.0, 4.0];

#[track_caller]
fn assert_near<T: Float>(found: &[T], expected: &[f64]) {
    assert_eq!(found.len(), expected.len());
    for (found, expected) in widen(found).into_iter().zip(expected) {
        let allowed = T::TOLERANCE * expected.abs().max(1.0);
        assert!((found - expected).abs() <= allowed, "{found} is not {expected}");
    }
}

fn known_values<T: Float>() {
    let (df, scale, value) = (T::near(7.0), narrow::<T>(&SCALE), narrow::<T>(&VALUE));
    let wishart = Wishart::new(df, &scale).unwrap();
    assert_near(&written(1, |out| wishart.log_prob_into(&value, out)), &[-7.909952130500004]);
    assert_near(&[wishart.entropy()], &[8.33346899792727]);
    assert_near(&wishart.mean(), &[14.0, 3.5, 3.5, 7.0]);
    assert_near(&wishart.variance(), &[56.0, 15.75, 15.75, 14.0]);
    // 2X⁻¹ − S⁻¹/2.
    let by_value = written(4, |out| wishart.log_prob_grad_into(&value, Argument::Value, out));
    assert_near(&by_value, &[34.0 / 77.0, 25.0 / 77.0, 25.0 / 77.0, -2.0 / 77.0]);

    let inverse = InverseWishart::new(df, &scale).unwrap();
    assert_near(&written(1, |out| inverse.log_prob_into(&value, out)), &[-17.894791641423758]);
    assert_near(&inverse.mode(), &[0.2, 0.05, 0.05, 0.1]);
    // Doubling the scale gives A = 2I, and so a divergence of ν (1 − ln 2).
    let doubled = InverseWishart::new(df, &narrow(&SCALE.map(|entry| 2.0 * entry))).unwrap();
    assert_near(&[inverse.kl_divergence(&doubled).unwrap()], &[7.0 * (1.0 - 2_f64.ln())]);
}

fn matrices_that_are_refused<T: Float>() {
    let refusal = |df, scale: &[f64]| Wishart::new(T::near(df), &narrow::<T>(scale)).unwrap_err();
    assert!(matches!(refusal(1.0, &SCALE), Error::Invalid { name: "df", .. }));
    assert!(matches!(refusal(3.0, &SCALE[..3]), Error::Shape { name: "scale", .. }));
    assert!(matches!(refusal(3.0, &[]), Error::Shape { name: "scale", .. }));
    assert!(matches!(
        refusal(3.0, &[1.0, 0.0, 0.5, 1.0]),
        Error::Entry { entry: [0, 1], defect: elliptope::Defect::Triangular(0.5), .. }
    ));
    let eigenvalue = |scale: &[f64]| match refusal(3.0, scale) {
        Error::NotPositiveDefinite { name: "scale", eigenvalue, .. } => eigenvalue,
        other => panic!("{other}"),
    };
    assert_eq!(eigenvalue(&[1.0; 4]), 0.0);
    assert!((eigenvalue(&[4.0, 9.0, 9.0, 9.0]) + 0.5).abs() < 1e-4);

    let half = Wishart::new(T::near(3.0), &narrow::<T>(&[2.0, f64::NAN, 0.5, 1.0])).unwrap();
    assert_eq!(half.scale(), narrow::<T>(&[2.0, 0.5, 0.5, 1.0]));

    let error = WishartCorrelation::new(T::near(3.0), &narrow::<T>(&SCALE)).unwrap_err();
    assert!(error.to_string().starts_with("center[0, 0] is 2.0"), "{error}");
}

fn correlations_and_their_factors<T: Float>() {
    let center = narrow::<T>(&[1.0, 0.5, 0.5, 1.0]);
    let dist = WishartCorrelation::new(T::near(30.0), &center).unwrap();
    let matrices = written(4 * 50, |out| dist.sample_into(7, 0, out));
    let factors = written(4 * 50, |out| dist.sample_cholesky_into(7, 0, out));
    let forms = written(50, |out| dist.sample_quadratic_form_into(&[T::near(1.0); 2], 7, 0, out));
    for ((matrix, factor), &form) in matrices.chunks(4).zip(factors.chunks(4)).zip(&forms) {
        assert!(dist.support().contains(matrix) && Support::CorrCholesky.contains(factor));
        assert_eq!(matrix[2], factor[2]);
        assert_near(&[form], &[2.0 + 2.0 * widen(matrix)[2]]);
    }
}
