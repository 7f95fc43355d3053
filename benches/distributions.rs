//! The crate's samplers and densities, on one thread, and the LKJ sampler beside a plain loop.
//!
//! Every benchmark checks its answer. Outputs are allocated once, outside the timing.

mod plain;

use std::f64::consts::PI;
use std::hint::black_box;

use criterion::{Criterion, Throughput, criterion_group, criterion_main};
use elliptope::{Categorical, HalfCauchy, LKJCholesky};

/// The numbers in a batch of draws.
const NUMBERS: usize = 1 << 20;
const ETA: f64 = 1.5;

/// Times `fill`, and asserts that `statistic` of what it wrote is within 2% of `expected`.
fn measure<O: Clone + Default>(
    criterion: &mut Criterion,
    (group, name): (&str, &str),
    length: usize,
    mut fill: impl FnMut(&mut [O]),
    (statistic, expected): (impl Fn(&[O]) -> f64, f64),
) {
    let mut out = vec![O::default(); length];
    let mut group = criterion.benchmark_group(group);
    group.throughput(Throughput::Elements(length as u64)).bench_function(name, |bencher| {
        bencher.iter(|| fill(black_box(&mut out)));
        let observed = statistic(&out);
        assert!((observed / expected - 1.0).abs() < 0.02, "{observed} should be {expected}");
    });
}

fn mean<T: Copy + Into<f64>>(numbers: &[T]) -> f64 {
    numbers.iter().map(|&x| x.into()).sum::<f64>() / numbers.len() as f64
}

/// The mean square of the correlations with the first variable, which are a factor's first column.
fn mean_square_correlation<T: Copy + Into<f64>>(factors: &[T], dim: usize) -> f64 {
    let column = factors.chunks(dim * dim).flat_map(|factor| factor.iter().step_by(dim).skip(1));
    mean(&column.map(|&r| r.into().powi(2)).collect::<Vec<_>>())
}

macro_rules! benchmarks {
    ($module:ident, $T:ident) => {
        mod $module {
            use super::*;

            const TYPE: &str = stringify!($T);

            pub fn lkj(criterion: &mut Criterion) {
                for dim in [4, 16, 64] {
                    let lkj = LKJCholesky::new(dim, ETA as $T).unwrap();
                    let group = format!("lkj sample {TYPE} d={dim}");
                    let variance = 1.0 / (2.0 * ETA + (dim - 1) as f64);
                    let check = (|out: &[$T]| mean_square_correlation(out, dim), variance);
                    // Four times as many, so that at d = 64 the check has enough correlations.
                    let length = 4 * NUMBERS;
                    let ours = |out: &mut [$T]| lkj.sample_into(7, 0, out).unwrap();
                    measure(criterion, (&group, "elliptope"), length, ours, check);

                    let mut onion = plain::$module::Onion::new(dim, ETA as $T);
                    let plain = |out: &mut [$T]| onion.fill(out);
                    measure(criterion, (&group, "plain loop"), length, plain, check);

                    let mut factors = vec![0.0; length];
                    ours(&mut factors);
                    let group = format!("lkj log_prob {TYPE} d={dim}");
                    let (count, check) = (length / (dim * dim), (mean, -f64::from(lkj.entropy())));
                    let checked = |out: &mut [$T]| lkj.log_prob_into(&factors, out).unwrap();
                    measure(criterion, (&group, "checked"), count, checked, check);
                    let unchecked =
                        |out: &mut [$T]| lkj.log_prob_unchecked_into(&factors, out).unwrap();
                    measure(criterion, (&group, "unchecked"), count, unchecked, check);
                }
            }

            pub fn half_cauchy(criterion: &mut Criterion) {
                let (dist, group) = (HalfCauchy::new(2.0).unwrap(), format!("half-Cauchy {TYPE}"));
                let below_scale =
                    |out: &[$T]| out.iter().filter(|&&x| x < 2.0).count() as f64 / NUMBERS as f64;
                let sample = |out: &mut [$T]| dist.sample_into(7, 0, out).unwrap();
                measure(criterion, (&group, "sample"), NUMBERS, sample, (below_scale, 0.5));

                let mut draws = vec![0.0; NUMBERS];
                sample(&mut draws);
                let score = |out: &mut [$T]| dist.log_prob_into(&draws, out).unwrap();
                measure(criterion, (&group, "log_prob"), NUMBERS, score, (mean, -(4.0 * PI).ln()));
                let cdf = |out: &mut [$T]| dist.cdf_into(&draws, out).unwrap();
                measure(criterion, (&group, "cdf"), NUMBERS, cdf, (mean, 0.5));
            }

            pub fn categorical(criterion: &mut Criterion) {
                for count in [8, 1000] {
                    // Label j has weight j, so the mean label is (2K − 1) / 3.
                    let weights: Vec<$T> = (0..count).map(|j| j as $T).collect();
                    let dist = Categorical::new(&weights).unwrap();
                    let group = format!("categorical {TYPE} K={count}");
                    let mean_label =
                        |out: &[usize]| out.iter().sum::<usize>() as f64 / NUMBERS as f64;
                    let check = (mean_label, f64::from(2 * count - 1) / 3.0);
                    let sample = |out: &mut [usize]| dist.sample_into(7, 0, out).unwrap();
                    measure(criterion, (&group, "sample"), NUMBERS, sample, check);

                    let mut labels = vec![0; NUMBERS];
                    sample(&mut labels);
                    let score = |out: &mut [$T]| dist.log_prob_into(&labels, out).unwrap();
                    let check = (mean, -f64::from(dist.entropy()));
                    measure(criterion, (&group, "log_prob"), NUMBERS, score, check);
                }
            }
        }
    };
}

benchmarks!(single, f32);
benchmarks!(double, f64);

fn on_one_thread() -> Criterion {
    rayon::ThreadPoolBuilder::new().num_threads(1).use_current_thread().build_global().unwrap();
    let seconds = std::time::Duration::from_secs_f64;
    Criterion::default().sample_size(10).warm_up_time(seconds(0.3)).measurement_time(seconds(1.0))
}

criterion_group! {
    name = benches;
    config = on_one_thread();
    targets = single::lkj, double::lkj, single::half_cauchy, double::half_cauchy,
        single::categorical, double::categorical
}
criterion_main!(benches);
