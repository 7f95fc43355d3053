//! Each method once, against a closed form. The Python tests study accuracy and laws in depth.

use std::f64::consts::{LN_2, PI};

use elliptope::*;

use crate::subject::*;

in_both_precisions!(
    scale_priors,
    known_standard_deviations,
    half_cauchy,
    categorical,
    one_hot,
    correlations,
    covariances,
    quadratic_forms,
    relaxed,
    bijectors,
    supports,
);

const INF: f64 = f64::INFINITY;
const IDENTITY: [f64; 4] = [1.0, 0.0, 0.0, 1.0];
/// A correlation of 0.6, as a factor and in full.
const FACTOR: [f64; 4] = [1.0, 0.0, 0.6, 0.8];
const CORRELATION: [f64; 4] = [1.0, 0.6, 0.6, 1.0];
/// The same with standard deviations of 2 and 3.
const SCALED_FACTOR: [f64; 4] = [2.0, 0.0, 1.8, 2.4];
const COVARIANCE: [f64; 4] = [4.0, 3.6, 3.6, 9.0];
/// At d = 2 and η = 2 the density of r is ¾ (1 − r²), which is this at 0.6.
const DENSITY: f64 = 0.48;

#[track_caller]
fn assert_close<T: Float>(actual: &[T], expected: &[f64]) {
    let close = |(&a, &e): (&f64, &f64)| {
        a == e || e.is_finite() && (a - e).abs() <= T::TOLERANCE * e.abs().max(1.0)
    };
    let all_close = actual.len() == expected.len() && widen(actual).iter().zip(expected).all(close);
    assert!(all_close, "{actual:?} is not {expected:?}");
}

/// `writes!(dist.method(inputs, …; options) => expected)`, for a method that ends with `out`.
macro_rules! writes {
    ($dist:ident.$method:ident($($input:expr),* $(; $($option:expr),*)?) => $expected:expr) => {{
        let expected = $expected;
        let call = |out: &mut [T]| $dist.$method($(&narrow::<T>(&$input),)* $($($option,)*)? out);
        assert_close(&written(expected.len(), call), &expected);
    }};
}

/// Asserts the log-density of an unconstrained point, with its Jacobian, and its gradient.
macro_rules! unconstrained {
    ($dist:ident, $x:expr => $log_prob:expr, $grad:expr) => {{
        let (x, mut log_prob, mut grad) = (narrow(&$x), blank::<T>(1), blank($x.len()));
        $dist.unconstrained_log_prob_and_grad_into(&x, true, &mut log_prob, &mut grad).unwrap();
        assert_close(&log_prob, &[$log_prob]);
        assert_close(&grad, &$grad);
    }};
}

fn scale_priors<T: Float>() {
    let [one, two] = [1.0, 2.0].map(T::near);
    let normal = HalfNormal::new(two).unwrap();
    writes!(normal.log_prob_into([2.0, -1.0]) => [-0.5 - (2.0 * PI).ln() / 2.0, -INF]);
    let student = HalfStudentT::new(one, two).unwrap();
    assert_close(&[student.df(), student.scale(), student.mean()], &[1.0, 2.0, INF]);
    writes!(student.prob_into([2.0]) => [0.5 / PI]);
    let exponential = Exponential::new(two).unwrap();
    assert_close(&[exponential.rate(), exponential.variance()], &[2.0, 0.25]);
    let log_normal = LogNormal::new(one, two).unwrap();
    assert_eq!(log_normal.support(), Support::Positive);
    assert_close(&[log_normal.loc(), log_normal.mean()], &[1.0, 3_f64.exp()]);

    let cov = LKJCov::new(2, two, &[exponential]).unwrap();
    assert_close(&cov.mean(), &[0.5, 0.0, 0.0, 0.5]);
    // Σₖ 1/λ − σₖ.
    writes!(cov.log_prob_grad_into(COVARIANCE; Argument::Named("rate")) => [-4.0]);
}

fn known_standard_deviations<T: Float>() {
    let (eta, sigma) = (T::near(2.0), narrow::<T>(&[2.0, 3.0]));
    let cov = ScaledLKJ::new(2, eta, &sigma).unwrap();
    assert_close(cov.scales(), &[2.0, 3.0]);
    assert_close(&cov.mode(), &[4.0, 0.0, 0.0, 9.0]);
    assert_close(&cov.variance(), &[0.0, 7.2, 7.2, 0.0]);
    let r = widen(&written(4, |out| LKJ::new(2, eta)?.sample_into(7, 0, out)))[1];
    assert_close(&written(4, |out| cov.sample_into(7, 0, out)), &[4.0, 6.0 * r, 6.0 * r, 9.0]);
    assert_close(&ScaledLKJCholesky::new(2, eta, &sigma).unwrap().mode(), &[2.0, 0.0, 0.0, 3.0]);
    let error = ScaledLKJ::new(2, eta, &narrow(&[1.0, 0.0])).unwrap_err();
    assert!(matches!(error, Error::Invalid { name: "scale_prior", .. }), "{error}");
}

fn half_cauchy<T: Float>() {
    let dist = HalfCauchy::new(T::near(2.0)).unwrap();
    let (third, density) = (2.0 / 3_f64.sqrt(), 0.5 / PI);
    assert_eq!((dist.support(), dist.bijector()), (Support::NonNegative, Bijector::exp()));
    assert_close(&[dist.scale(), dist.mode(), dist.entropy()], &[2.0, 0.0, (4.0 * PI).ln()]);
    assert_close(&[dist.mean(), dist.variance(), dist.stddev()], &[INF; 3]);
    let wider = HalfCauchy::new(T::near(6.0)).unwrap();
    assert_close(&[dist.kl_divergence(&wider).unwrap()], &[(4_f64 / 3.0).ln()]);

    writes!(dist.prob_into([2.0, 0.0, -1.0]) => [density, 2.0 * density, 0.0]);
    writes!(dist.log_prob_into([2.0, -1.0]) => [density.ln(), -INF]);
    writes!(dist.log_prob_unchecked_into([2.0]) => [density.ln()]);
    writes!(dist.cdf_into([third, -1.0]) => [1.0 / 3.0, 0.0]);
    writes!(dist.sf_into([third]) => [2.0 / 3.0]);
    writes!(dist.icdf_into([1.0 / 3.0, 1.0]) => [third, INF]);
    writes!(dist.isf_into([2.0 / 3.0]) => [third]);
    writes!(dist.log_prob_grad_into([2.0, 4.0]; Argument::Value) => [-0.5, -0.4]);
    writes!(dist.log_prob_grad_into([2.0, 4.0]; Argument::Scale) => [0.3]);
    unconstrained!(dist, [4_f64.ln()] => (0.8 / PI).ln(), [-0.6]);
}

fn categorical<T: Float>() {
    let dist = Categorical::<T>::new(&narrow(&[1.0, 0.0, 2.0, 1.0])).unwrap();
    let logs = [-2.0 * LN_2, -INF, -LN_2, -2.0 * LN_2];
    assert_eq!((dist.categories(), dist.mode(), dist.enumerate_support()), (4, 2, 0..4));
    assert_eq!(dist.support(), Support::Labels(4));
    assert_close(&dist.probs(), &[0.25, 0.0, 0.5, 0.25]);
    assert_close(&dist.logits(), &logs);
    assert_close(&written(4, |out| dist.log_prob_into(&[0, 1, 2, 3], out)), &logs);
    assert_close(&written(2, |out| dist.prob_into(&[2, 1], out)), &[0.5, 0.0]);

    let uniform = Categorical::<T>::from_logits(&narrow(&[3.0; 4])).unwrap();
    assert_close(&uniform.logits(), &[3.0; 4]);
    assert_close(&uniform.normalized_logits(), &[-2.0 * LN_2; 4]);
    let divergences = [dist.kl_divergence(&uniform), uniform.kl_divergence(&dist)];
    assert_close(&divergences.map(Result::unwrap), &[0.5 * LN_2, INF]);
    assert_close(&[dist.entropy()], &[1.5 * LN_2]);
    let gradient = written(4, |out| uniform.log_prob_grad_into(&[0, 3], out));
    assert_close(&gradient, &[0.5, -0.5, -0.5, 0.5]);
}

fn one_hot<T: Float>() {
    let probs = narrow::<T>(&[0.2, 0.0, 0.8]);
    let (dist, labels) = (OneHotCategorical::new(&probs).unwrap(), Categorical::new(&probs));
    assert_eq!(dist.support(), Support::Simplex);
    assert_close(&dist.mean(), &[0.2, 0.0, 0.8]);
    assert_close(&dist.mode(), &[0.0, 0.0, 1.0]);
    assert_close(&dist.variance(), &[0.16, 0.0, 0.16]);
    assert_close(&dist.stddev(), &[0.4, 0.0, 0.4]);
    writes!(dist.prob_into([0.0, 0.0, 1.0, 0.5, 0.0, 0.5]) => [0.8, 0.4]);

    let vectors: Vec<_> = dist.enumerate_support().collect();
    let labels = widen(&labels.unwrap().draws(7, 0, 100));
    let expected = labels.into_iter().flat_map(|label| vectors[label as usize].clone());
    assert!(expected.eq(dist.draws(7, 0, 100)));
}

fn correlations<T: Float>() {
    let factors = LKJCholesky::new(2, T::near(2.0)).unwrap();
    let full = LKJ::new(2, T::near(2.0)).unwrap();
    assert_eq!((factors.dim(), factors.concentration()), (2, T::near(2.0)));
    assert_eq!((factors.support(), full.support()), (Support::CorrCholesky, Support::CorrMatrix));
    writes!(factors.prob_into(FACTOR) => [DENSITY]);
    writes!(factors.log_prob_unchecked_into(FACTOR) => [DENSITY.ln()]);
    writes!(full.log_prob_into(CORRELATION) => [DENSITY.ln()]);
    writes!(factors.log_prob_grad_into(FACTOR; Argument::Value) => [0.0, 0.0, 0.0, 2.5]);
    // ln(1 − r²) + ψ(5/2) − ψ(2)
    let score = 0.64_f64.ln() + 5.0 / 3.0 - 2.0 * LN_2;
    writes!(full.log_prob_grad_into(CORRELATION; Argument::Concentration) => [score]);
    unconstrained!(factors, [0.6_f64.atanh()] => (DENSITY * 0.64).ln(), [-2.4]);

    assert_close(&factors.mean(), &[1.0, 0.0, 0.0, 9.0 * PI / 32.0]);
    assert_close(&factors.mode(), &IDENTITY);
    assert_close(&full.mean(), &IDENTITY);
    assert_close(&full.variance(), &[0.0, 0.2, 0.2, 0.0]);
    assert_close(&full.stddev()[1..2], &[0.2_f64.sqrt()]);
    let (entropy, uniform) = (5.0 / 3.0 - 3_f64.ln(), LKJ::new(2, T::near(1.0)).unwrap());
    assert_close(&[factors.entropy(), uniform.entropy()], &[entropy, LN_2]);
    assert_close(&[full.kl_divergence(&uniform).unwrap()], &[LN_2 - entropy]);
}

fn covariances<T: Float>() {
    let prior = [2.0, 3.0].map(|scale| HalfCauchy::new(T::near(scale)).unwrap());
    let factors = LKJCholeskyCov::new(2, T::near(2.0), &prior).unwrap();
    let full = LKJCov::new(2, T::near(2.0), &prior).unwrap();
    assert_close(full.prior_scales(), &[2.0, 3.0]);
    assert_eq!(factors.support(), Support::LowerCholesky);
    assert_eq!(full.support(), Support::PositiveDefinite);

    // Each σ is at its scale s, where its density is 1 / (π s).
    let joint = DENSITY / (6.0 * PI * PI);
    // The Jacobians by (σ₀, σ₁, r) are σ₁ / √(1 − r²) and 4 σ₀² σ₁².
    writes!(factors.log_prob_into(SCALED_FACTOR) => [(joint * 0.8 / 3.0).ln()]);
    writes!(full.log_prob_into(COVARIANCE) => [(joint / 144.0).ln()]);
    let x = [LN_2, 3_f64.ln(), 0.6_f64.atanh()];
    unconstrained!(factors, x => (joint * 6.0 * 0.64).ln(), [0.0, 0.0, -2.4]);

    let (mut sigma, mut corr) = (blank::<T>(2), blank(4));
    split_covariance(2, &narrow(&COVARIANCE), &mut sigma, &mut corr).unwrap();
    assert_close(&sigma, &[2.0, 3.0]);
    assert_close(&corr, &CORRELATION);
}

fn quadratic_forms<T: Float>() {
    let lkj = LKJ::new(2, T::near(2.0)).unwrap();
    let draws = widen(&lkj.draws(7, 5, 3));
    let forms: Vec<f64> =
        draws.chunks(4).flat_map(|r| [2.0 + 2.0 * r[1], 5.0 - 4.0 * r[1]]).collect();
    writes!(lkj.sample_quadratic_form_into([1.0, 1.0, 2.0, -1.0]; 7, 5) => forms);
}

fn relaxed<T: Float>() {
    let (temperature, logits) = (T::near(2.0), narrow(&[1.0, -INF, 1.0]));
    let dist = RelaxedOneHotCategorical::from_logits(temperature, &logits).unwrap();
    let logs = ExpRelaxedCategorical::new(temperature, &dist.probs()).unwrap();
    assert_eq!((dist.temperature(), dist.categories()), (temperature, 3));
    assert_eq!((dist.support(), logs.support()), (Support::Simplex, Support::LogSimplex));

    // Two equally likely categories have the density τ (x y)^(τ − 1) / (x^τ + y^τ)².
    let (point, density) = ([0.25, 0.0, 0.75], 0.96_f64);
    writes!(dist.prob_into(point) => [density]);
    writes!(logs.log_prob_into(point.map(f64::ln)) => [(density * 0.25 * 0.75).ln()]);
    // x is the logistic function of (a difference of logits and noise) / τ.
    let slope = 0.25 * 0.75 / 2.0;
    writes!(dist.rsample_vjp_into(point, [1.0, 0.0, 0.0]; Argument::Weights) => [slope, 0.0, -slope]);
    writes!(dist.rsample_vjp_into(point, [1.0, 0.0, 0.0]; Argument::Temperature) => [slope * 3_f64.ln()]);

    let exponentials: Vec<f64> = widen(&logs.draws(7, 0, 10)).iter().map(|x| x.exp()).collect();
    assert_close(&dist.draws(7, 0, 10), &exponentials);
}

#[test]
fn an_entry_that_underflowed_has_no_pathwise_gradient() {
    // The rare entry is about 1e-74, so its derivative by its probability is about 1e-37.
    let dist = RelaxedOneHotCategorical::new(0.5_f32, &[1.0, 1e-37]).unwrap();
    let (mut draw, mut gradient) = ([0.0; 2], [f32::NAN; 2]);
    dist.sample_into(7, 0, &mut draw).unwrap();
    dist.rsample_vjp_into(&draw, &[0.0, 1.0], Argument::Weights, &mut gradient).unwrap();
    assert!(gradient.iter().all(|slope| slope.abs() < 1e-30), "{gradient:?}");
}

fn bijectors<T: Float>() {
    let z = 0.6_f64.atanh();
    // The bijector, x, its value, the Jacobian determinant, and the gradient of the value's sum.
    for (bijector, x, value, determinant, gradient) in [
        (Bijector::exp(), &[LN_2][..], &[2.0][..], 2_f64, &[2.0][..]),
        (Bijector::corr_cholesky(2).unwrap(), &[z], &FACTOR, 0.64, &[0.16]),
        (
            Bijector::cov_cholesky(2).unwrap(),
            &[LN_2, 3_f64.ln(), z],
            &SCALED_FACTOR,
            2.0 * 9.0 * 0.8,
            &[2.0, 4.2, 0.48],
        ),
    ] {
        assert_eq!(bijector.size(), x.len());
        writes!(bijector.forward_into(x) => value);
        writes!(bijector.inverse_into(value) => x);
        writes!(bijector.log_det_jacobian_into(x) => [determinant.ln()]);
        writes!(bijector.vjp_into(x, vec![1.0; value.len()]) => gradient);
    }
}

fn supports<T: Float>() {
    for (support, rank, inside, outside) in [
        (Support::Positive, 0, &[0.5][..], &[0.0][..]),
        (Support::NonNegative, 0, &[0.0], &[-0.5]),
        (Support::Labels(3), 0, &[2.0], &[3.0]),
        (Support::Simplex, 1, &[0.0, 0.25, 0.75], &[-0.25, 0.5, 0.75]),
        (Support::LogSimplex, 1, &[-INF, -LN_2, -LN_2], &[0.0, 0.0]),
        (Support::CorrCholesky, 2, &FACTOR, &SCALED_FACTOR),
        (Support::LowerCholesky, 2, &SCALED_FACTOR, &COVARIANCE),
        (Support::CorrMatrix, 2, &CORRELATION, &COVARIANCE),
        (Support::PositiveDefinite, 2, &COVARIANCE, &[1.0, 2.0, 2.0, 1.0]),
    ] {
        assert_eq!(support.rank(), rank);
        assert!(support.contains(&narrow::<T>(inside)), "{support:?}");
        for value in [outside, &[], &[1.0; 3], &vec![f64::NAN; inside.len()]] {
            assert!(!support.contains(&narrow::<T>(value)), "{support:?} has {value:?}");
        }
    }
}
