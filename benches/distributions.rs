//! The crate's samplers and densities, on one thread, into slices that are allocated once.
//!
//! Draws and densities check each other: the mean log-density of the draws is minus the entropy.

use std::hint::black_box;
use std::time::Duration;

use criterion::{Criterion, Throughput, criterion_group, criterion_main};
use elliptope::{
    Categorical, HalfCauchy, HalfStudentT, LKJ, LKJCholesky, MultivariateNormal, Real, Score,
    Wishart,
};

/// The numbers in a batch of draws.
const NUMBERS: usize = 1 << 20;

fn measure<T, L>(criterion: &mut Criterion, name: &str, law: &L, entropy: T)
where
    T: Real + Into<f64>,
    L: Score<Real = T>,
{
    let count = NUMBERS / law.value_len();
    let mut draws = vec![L::Entry::default(); count * law.value_len()];
    let mut log_probs = vec![entropy; count];
    law.sample_into(7.into(), 0, &mut draws).unwrap();
    law.log_prob_into(&draws, &mut log_probs).unwrap();

    let errors: Vec<f64> = log_probs.iter().map(|&x| x.into() + entropy.into()).collect();
    let spread = errors.iter().map(|error| error * error).sum::<f64>().sqrt();
    assert!(errors.iter().sum::<f64>().abs() < 5.0 * spread, "{name} is off its entropy");

    let mut group = criterion.benchmark_group(format!("{name} {}", std::any::type_name::<T>()));
    group.throughput(Throughput::Elements(draws.len() as u64));
    group.bench_function("sample", |bencher| {
        bencher.iter(|| law.sample_into(7.into(), 0, black_box(&mut draws)).unwrap());
    });
    group.bench_function("log_prob", |bencher| {
        bencher.iter(|| law.log_prob_into(&draws, black_box(&mut log_probs)).unwrap());
    });
}

fn laws<T: Real + From<f32> + Into<f64>>(criterion: &mut Criterion) {
    let real = <T as From<f32>>::from;
    macro_rules! measure {
        ($name:literal, $law:expr) => {
            let law = $law.unwrap();
            measure(criterion, &format!($name), &law, law.entropy());
        };
    }
    for dim in [4, 16, 64] {
        let identity: Vec<T> =
            (0..dim * dim).map(|at| real(f32::from(at % (dim + 1) == 0))).collect();
        measure!("LKJCholesky d={dim}", LKJCholesky::new(dim, real(1.5)));
        measure!("LKJ d={dim}", LKJ::new(dim, real(10.0)));
        measure!("Wishart d={dim}", Wishart::new(real(2.0 * dim as f32), &identity));
        measure!(
            "MultivariateNormal d={dim}",
            MultivariateNormal::new(&identity[..dim], &identity)
        );
    }
    measure!("HalfCauchy", HalfCauchy::new(real(2.0)));
    measure!("HalfStudentT", HalfStudentT::new(real(3.0), real(2.0)));
    for categories in [8, 1000] {
        let weights: Vec<T> = (0..categories).map(|label| real(label as f32)).collect();
        measure!("Categorical K={categories}", Categorical::new(&weights));
    }
}

fn on_one_thread() -> Criterion {
    rayon::ThreadPoolBuilder::new().num_threads(1).use_current_thread().build_global().unwrap();
    let seconds = Duration::from_secs_f64;
    Criterion::default().sample_size(10).warm_up_time(seconds(0.3)).measurement_time(seconds(1.0))
}

criterion_group!(name = benches; config = on_one_thread(); targets = laws::<f32>, laws::<f64>);
criterion_main!(benches);
