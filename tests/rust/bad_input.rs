//! Whatever it is given, a call ends in an answer or an error, and never in a panic.

use elliptope::*;
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::{Config, RngSeed, TestRunner};

use crate::subject::*;

in_both_precisions!(
    errors_carry_the_offending_value,
    refused_calls_leave_out_untouched,
    no_distribution_panics,
    no_other_method_panics,
);

fn errors_carry_the_offending_value<T: Float>() {
    let error = Categorical::<T>::new(&narrow(&[1.0, -2.0])).unwrap_err();
    let Error::Invalid { name, index, value, .. } = error else { panic!("{error}") };
    assert_eq!((name, index, value), ("probs", vec![1], -2.0));

    let error = LKJ::new(1, T::near(1.0)).unwrap_err();
    assert_eq!(error, Error::Limit { name: "dim", value: 1, min: 2, max: 32_768 });
    assert_eq!(error.to_string(), "dim is 1, but must be from 2 to 32768");

    let [two, three] = [2, 3].map(|dim| LKJ::new(dim, T::near(1.0)).unwrap());
    assert!(matches!(two.kl_divergence(&three), Err(Error::Shape { .. })));
}

fn refused_calls_leave_out_untouched<T: Float>() {
    for (class, subject) in subjects::<T>(4) {
        let refuses = |what: &str, length, call: &dyn Fn(&mut [T]) -> Result<()>| {
            let mut out = blank(length);
            assert!(call(&mut out).is_err(), "{class} took {what}");
            assert!(out == blank(length), "{class} wrote before refusing {what}");
        };
        let (size, draws, seed) = (subject.size(), subject.draws(7, 0, 3), Seed::from(7));
        refuses("a late start", 2 * size, &|out| subject.fill(seed, (1 << 48) - 1, out));
        refuses("the last start", size, &|out| subject.fill(seed, u64::MAX, out));
        refuses("a short output", 2, &|out| subject.score(&draws, out));
        refuses("a long output", 4, &|out| subject.density(&draws, out));
        refuses("a long gradient", 99, &|out| subject.gradient(&draws, Argument::Value, out));
        if size > 1 {
            refuses("part of a draw", size + 1, &|out| subject.fill(seed, 0, out));
            refuses("part of a value", 2, &|out| subject.score(&draws[1..], out));
        }
    }
}

/// Tries the same cases every time. `PROPTEST_CASES` asks for more of them.
fn for_all<S: Strategy>(inputs: S, test: impl Fn(S::Value)) {
    let cases = std::env::var("PROPTEST_CASES").map_or(1000, |cases| cases.parse().unwrap());
    let config = Config {
        cases,
        rng_seed: RngSeed::Fixed(0),
        failure_persistence: None,
        ..Config::default()
    };
    let result = TestRunner::new(config).run(&inputs, |input| {
        test(input);
        Ok(())
    });
    result.unwrap_or_else(|failure| panic!("{failure}"));
}

fn word() -> impl Strategy<Value = u64> {
    prop_oneof![any::<u64>(), Just(0), Just(u64::MAX), (0..64).prop_map(|bit| 1_u64 << bit)]
}

/// Any bit pattern, but legal often enough that a vector of them can be.
fn number<T: Float>() -> impl Strategy<Value = T> {
    const EDGES: &[f64] = &[0.0, 1.0, f64::INFINITY, -f64::INFINITY, f64::NAN, f64::MAX, 3.4e38];
    prop_oneof![
        6 => (0.0..4.0).prop_map(T::near),
        6 => word().prop_map(|bits| T::from_word(bits >> 1)),
        1 => word().prop_map(T::from_word),
        1 => select(EDGES).prop_map(T::near),
    ]
}

fn numbers<T: Float>() -> impl Strategy<Value = Vec<T>> {
    prop_oneof![3 => vec(number(), 0..5), 1 => vec(number(), 0..40)]
}

fn parameters<T: Float>() -> impl Strategy<Value = Parameters<T>> {
    let dim = prop_oneof![6 => 0..7_usize, 2 => 7..20_usize, 1 => 32_769..=usize::MAX];
    let prior_scales = prop_oneof![3 => vec(number(), 1), 1 => numbers()];
    (dim, [number(), number()], prior_scales, numbers(), any::<bool>()).prop_map(
        |(dim, [scalar, shape], prior_scales, weights, weights_are_logits)| Parameters {
            dim,
            scalar,
            shape,
            df: T::near(dim as f64 - 1.0) + scalar,
            matrix: equicorrelated(dim.min(20), prior_scales.first().copied().unwrap_or(scalar)),
            prior_scales,
            loc: vec![shape; dim.min(20)],
            scale_tril: factor(dim.min(20), scalar),
            known: star(dim.min(20), weights.first().copied().unwrap_or(scalar)),
            weights,
            weights_are_logits,
        },
    )
}

/// Calls with an output of each length, which is right for some methods and wrong for the rest.
fn with_outputs<T: Float>(lengths: &[usize], call: impl Fn(&mut [T]) -> Result<()>) {
    for &length in lengths {
        let _answer_or_error = call(&mut blank(length));
    }
}

fn no_distribution_panics<T: Float>() {
    use Argument::*;
    let call = (vec(word(), 1..5), word(), 0..20_usize, 0..50_usize);
    let damage = vec((any::<usize>(), number::<T>()), 0..4);
    let inputs = (select(CLASSES), parameters::<T>(), call, damage);
    for_all(inputs, |(class, parameters, (words, start, count, length), damage)| {
        let Ok(subject) = parameters.build(class) else { return };
        let (size, mut rng) = (subject.size(), Words::new(&words));
        let seed = Seed::from_rng(&mut rng);
        with_outputs(&[length], |out| subject.fill(seed, start, out));

        let mut values = written(count * size, |out| subject.fill(seed, start >> 17, out));
        values.extend(subject.draw(&mut rng));
        for draw in values.chunks(size) {
            assert!(subject.set().contains(draw), "drew {draw:?}");
        }

        for (place, number) in damage {
            values[place % ((count + 1) * size)] = number;
        }
        let lengths = [length, count + 1, values.len(), 1, parameters.weights.len()];
        for values in [&values[..], &values[..length.min(values.len())]] {
            subject.set().contains(values);
            with_outputs(&lengths[..2], |out| subject.density(values, out));
            with_outputs(&lengths[..2], |out| subject.score_unchecked(values, out));
            for by in [Value, Concentration, Scale, Weights, Temperature] {
                with_outputs(&lengths, |out| subject.gradient(values, by, out));
            }
        }
    });
}

/// The methods that only some classes have, and the bijectors.
fn no_other_method_panics<T: Float>() {
    let inputs = (0..7_usize, number::<T>(), vec(number::<T>(), 1..9), 0..4_usize, 0..9_usize);
    for_all(inputs, |(dim, scalar, pool, count, length)| {
        let take = |n| pool.iter().copied().cycle().take(n).collect::<Vec<T>>();
        let (vectors, matrices) = (take(count * dim), take(count * dim * dim));
        macro_rules! summaries {
            ($dist:ident) => {
                let _ = ($dist.mean(), $dist.mode(), $dist.variance(), $dist.stddev());
                let _ = ($dist.entropy(), $dist.kl_divergence(&$dist));
            };
        }
        macro_rules! unconstrained {
            ($dist:ident) => {
                let x = take(count * $dist.bijector().size());
                with_outputs(&[length, x.len()], |grad| {
                    $dist.unconstrained_log_prob_and_grad_into(&x, true, &mut blank(count), grad)
                });
            };
        }

        if let Ok(dist) = HalfCauchy::new(scalar) {
            summaries!(dist);
            unconstrained!(dist);
            type Dist<T> = HalfCauchy<T>;
            for curve in [Dist::cdf_into, Dist::sf_into, Dist::icdf_into, Dist::isf_into] {
                with_outputs(&[length, pool.len()], |out| curve(&dist, &pool, out));
            }
            if let Ok(dist) = LKJCholeskyCov::new(dim, pool[0], &[dist]) {
                summaries!(dist);
                unconstrained!(dist);
                with_outputs(&[length, 2 * count], |out| {
                    dist.sample_quadratic_form_into(&vectors, 7, 0, out)
                });
            }
        }
        if let Ok(dist) = LKJCholesky::new(dim, scalar) {
            summaries!(dist);
            unconstrained!(dist);
        }
        if let Ok(dist) = OneHotCategorical::from_logits(&take(dim)) {
            summaries!(dist);
        }
        if let Ok(dist) = RelaxedOneHotCategorical::new(scalar, &take(dim)) {
            for by in [Argument::Weights, Argument::Temperature, Argument::Value] {
                with_outputs(&[1, dim], |out| dist.rsample_vjp_into(&vectors, &vectors, by, out));
                with_outputs(&[1, dim], |out| dist.rsample_vjp_into(&vectors, &pool, by, out));
            }
        }
        with_outputs(&[length, vectors.len()], |sigma| {
            split_covariance(dim, &matrices, sigma, &mut blank(matrices.len()))
        });
        let factors = [Bijector::corr_cholesky(dim), Bijector::cov_cholesky(dim)];
        for bijector in factors.into_iter().flatten().chain([Bijector::exp()]) {
            let x = take(count * bijector.size());
            let lengths = [length, count, x.len(), matrices.len()];
            with_outputs(&lengths, |out| bijector.forward_into(&x, out));
            with_outputs(&lengths, |out| bijector.log_det_jacobian_into(&x, out));
            with_outputs(&lengths, |out| bijector.inverse_into(&matrices, out));
            with_outputs(&lengths, |out| bijector.vjp_into(&x, &matrices, out));
        }
    });
}
