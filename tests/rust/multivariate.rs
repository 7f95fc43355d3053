//! Normals from a covariance, data under a matrix law, and code that is generic over distributions.

use elliptope::*;

use crate::subject::*;

in_both_precisions!(
    a_covariance_is_not_a_factor,
    a_singular_covariance_has_draws_but_no_density,
    data_come_with_the_factors_of_sample_cholesky,
    data_must_fill_whole_rows,
    laws_of_any_kind_share_a_trait_object,
);

fn a_covariance_is_not_a_factor<T: Float>() {
    let (loc, covariance) = ([T::near(0.0); 2], [4.0, 0.0, 0.0, 16.0].map(T::near));
    let normal = MultivariateNormal::from_covariance(&loc, &covariance).unwrap();
    assert_eq!(widen(normal.scale_tril()), [2.0, 0.0, 0.0, 4.0]);
    for df in [4.0, f64::INFINITY] {
        let student =
            MultivariateStudentT::from_covariance(T::near(df), &loc, &covariance).unwrap();
        assert!((widen(&student.variance())[1] - 16.0).abs() <= 16.0 * T::TOLERANCE);
    }
    let short = MultivariateNormal::from_covariance(&loc, &covariance[1..]);
    assert!(matches!(short, Err(Error::Shape { name: "covariance_matrix", .. })));
    let indefinite = MultivariateNormal::from_covariance(&loc, &[1.0, 2.0, 2.0, 1.0].map(T::near));
    assert!(matches!(indefinite, Err(Error::Indefinite { .. })));
}

fn a_singular_covariance_has_draws_but_no_density<T: Float>() {
    let normal =
        MultivariateNormal::from_covariance(&[T::near(0.0); 2], &[T::near(1.0); 4]).unwrap();
    let draw = written(2, |out| normal.sample_into(7, 0, out));
    assert_eq!(draw[0], draw[1]);
    let singular = Error::Singular { name: "covariance_matrix", index: vec![], rank: 1, dim: 2 };
    assert_eq!(normal.log_prob_into(&draw, &mut blank(1)), Err(singular));
    assert_eq!(widen(&[normal.entropy()]), [f64::NEG_INFINITY]);
}

fn data_come_with_the_factors_of_sample_cholesky<T: Float>() {
    const ROWS: usize = 20_000;
    let law = LKJ::new(2, T::near(1.0)).unwrap();
    let (mut factors, mut data) = (blank::<T>(3 * 4), blank::<T>(3 * ROWS * 2));
    law.sample_data_into(None, 7, 5, &mut factors, &mut data).unwrap();
    assert_eq!(factors, written(3 * 4, |out| law.sample_cholesky_into(7, 5, out)));

    for (factor, rows) in widen(&factors).chunks(4).zip(widen(&data).chunks(ROWS * 2)) {
        let rho = factor[2];
        let mean_product = rows.chunks(2).map(|x| x[0] * x[1]).sum::<f64>() / ROWS as f64;
        let standard_error = ((1.0 + rho * rho) / ROWS as f64).sqrt();
        assert!((mean_product - rho).abs() < 5.0 * standard_error, "{mean_product} for {rho}");
    }
}

fn data_must_fill_whole_rows<T: Float>() {
    let law = LKJ::new(2, T::near(1.0)).unwrap();
    let result = law.sample_data_into(None, 7, 0, &mut blank(3 * 4), &mut blank(7));
    assert!(matches!(result, Err(Error::Shape { name: "data", .. })), "{result:?}");
}

fn laws_of_any_kind_share_a_trait_object<T: Float>() {
    let (zero, one) = (T::near(0.0), T::near(1.0));
    // Each is uniform, or has a density that is a simple function of the draw.
    type LogDensity = fn(&[f64]) -> f64;
    let laws: [(Box<dyn Score<Entry = T, Real = T>>, LogDensity); 3] = [
        (Box::new(Exponential::new(one).unwrap()), |x| -x[0]),
        (Box::new(LKJ::new(2, one).unwrap()), |_| 0.5_f64.ln()),
        (Box::new(MultivariateNormal::new(&[zero], &[one]).unwrap()), |x| {
            -0.5 * (x[0] * x[0] + std::f64::consts::TAU.ln())
        }),
    ];
    for (law, exact) in laws {
        let draws = written(10 * law.value_len(), |out| law.sample_into(7.into(), 0, out));
        let scores = widen(&written(10, |out| law.log_prob_into(&draws, out)));
        for (draw, score) in widen(&draws).chunks(law.value_len()).zip(scores) {
            assert!((score - exact(draw)).abs() <= T::TOLERANCE * (1.0 + score.abs()), "{draw:?}");
        }
    }
}
