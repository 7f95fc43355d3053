//! Single draws through `rand::distr::Distribution`.

use elliptope::{Categorical, HalfCauchy, LKJ};
use rand::distr::Distribution;
use rand::{SeedableRng, rngs::StdRng};

use crate::subject::*;

in_both_precisions!(extreme_generators_give_possible_values, single_draws_follow_their_laws);

/// The first and last categories are impossible, which is where extreme words would land.
fn extreme_generators_give_possible_values<T: Float>() {
    for (class, subject) in subjects::<T>(4).chain(subjects(19)) {
        for word in [0, u64::MAX] {
            let draw = subject.draw(&mut Words::new(&[word]));
            assert_eq!(draw.len(), subject.size());
            assert!(subject.set().contains(&draw), "{class} drew {draw:?} from {word:x}");
            let log_prob = widen(&written(1, |out| subject.score(&draw, out)))[0];
            assert!(log_prob.is_finite(), "{class} drew {draw:?} from {word:x}");
        }
    }
}

fn single_draws_follow_their_laws<T: Float>() {
    const DRAWS: usize = 4000;
    let assert_rate = |rate: f64, event: &dyn Fn(&mut StdRng) -> bool| {
        let mut rng = StdRng::seed_from_u64(7);
        let observed = (0..DRAWS).filter(|_| event(&mut rng)).count() as f64 / DRAWS as f64;
        let standard_error = (rate * (1.0 - rate) / DRAWS as f64).sqrt();
        assert!((observed - rate).abs() < 4.0 * standard_error, "{observed} is not {rate}");
    };

    let half_cauchy = HalfCauchy::new(T::near(2.0)).unwrap();
    assert_rate(2.0 / 3.0, &|rng| half_cauchy.sample(rng) < T::near(12_f64.sqrt()));
    let categorical = Categorical::<T>::new(&narrow(&[1.0, 0.0, 3.0])).unwrap();
    assert_rate(0.25, &|rng| categorical.sample(rng) == 0);
    // With these parameters each correlation is uniform.
    let lkj = LKJ::new(3, T::near(0.5)).unwrap();
    assert_rate(0.75, &|rng| lkj.sample(rng)[7] < T::near(0.5));
}
