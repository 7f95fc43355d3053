//! What only `ConditionalLKJ` has. The Python tests check its law.

use elliptope::{ConditionalLKJ, Error, Flaw};

use crate::subject::*;

in_both_precisions!(
    a_chain_of_three_has_a_uniform_entry,
    refusals_say_what_is_wrong,
    chains_keep_a_ring_and_its_bounds
);

const X: f64 = f64::NAN;

fn given<T: Float>(known: &[f64]) -> Result<ConditionalLKJ<T>, Error> {
    ConditionalLKJ::new(known.len().isqrt(), &narrow(known), T::near(1.0))
}

/// It is uniform on 0.8 · 0.6 ± 0.6 · 0.8.
fn a_chain_of_three_has_a_uniform_entry<T: Float>() {
    let law = given::<T>(&[X, X, 0.8, X, 1.0, X, X, 0.6, X]).unwrap();
    let close = |x: T, expected: f64| (x.into() - expected).abs() < T::TOLERANCE;
    assert!(close(law.mean()[1], 0.48) && widen(&law.mode())[1].is_nan());

    let draws = law.draws(7, 0, 50);
    let factors = widen(&written(50 * 9, |out| law.sample_cholesky_into(7, 0, out)));
    let weights = narrow::<T>(&[1.0, -1.0, 0.0]);
    let forms = written(50, |out| law.sample_quadratic_form_into(&weights, 7, 0, out));
    let densities = written(50, |out| law.prob_into(&draws, out));
    for (n, (r, l)) in draws.chunks(9).zip(factors.chunks(9)).enumerate() {
        assert_eq!([r[2], r[6], r[5], r[7]][..], narrow::<T>(&[0.8, 0.8, 0.6, 0.6]));
        assert!(close(r[1], l[3]) && close(r[7], l[3] * l[6] + l[4] * l[7]));
        assert!(close(forms[n], 2.0 - 2.0 * l[3]) && close(densities[n], 1.0 / 0.96));
    }
}

fn chains_keep_a_ring_and_its_bounds<T: Float>() {
    let ring = narrow::<T>(&[1.0, 0.5, X, 0.1, X, 1.0, 0.2, X, X, X, 1.0, 0.3, X, X, X, 1.0]);
    let within = |lower, upper| {
        ConditionalLKJ::bounded(4, &ring, T::near(1.0), &[T::near(lower)], &[T::near(upper)], 0)
    };
    let dist = within(0.0, 0.5).unwrap();
    let draws = widen(&dist.draws(7, 0, 200));
    assert!(dist.sweeps() > 0 && draws.chunks(16).all(|r| r[1] == 0.5));
    let free = || draws.chunks(16).map(|r| r[2]);
    assert!(free().all(|r| (0.0..=0.5).contains(&r)) && free().any(|r| r < 0.05));
    assert!(matches!(within(0.2, 0.5), Err(Error::Entry { entry: [0, 3], .. })));
}

fn refusals_say_what_is_wrong<T: Float>() {
    let refusal = |known: &[f64]| given::<T>(known).unwrap_err();
    let singular = [1.0, X, -0.5, -0.5, X, 1.0, X, X, X, X, 1.0, -0.5, X, X, X, 1.0];
    assert_eq!(refusal(&singular), Error::Known(Flaw::NotDefinite { variables: vec![0, 2, 3] }));

    for (known, start) in [
        (&[1.0, 0.5, 0.25, 1.0][..], "known[0, 1] is 0.5, but known[1, 0] is 0.25"),
        (&[1.0, -1.0, X, 1.0], "known[0, 1] is -1.0: a known correlation"),
        (&[1.0, X, X, 4.0], "known[1, 1] is 4.0, but a correlation matrix has 1"),
        (&[1.0, X, f64::INFINITY, 1.0], "known[1, 0] is inf: it must be finite"),
        (&[1.0, X, X, 1.0, X], "known has shape (5,), but it must have dim² = 4"),
    ] {
        let message = refusal(known).to_string();
        assert!(message.starts_with(start), "{message}");
    }
}
