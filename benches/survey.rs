//! Every method of the crate that fills a slice or makes a pass over its parameters, on one thread,
//! from one value to ten million, and beside a plain loop where one is short to write.
//!
//! An argument keeps only the cells whose names contain it.

mod plain;

use std::hint::black_box;
use std::time::Instant;

use elliptope::*;
use rand::rngs::SmallRng;
use rand::{RngExt, SeedableRng};
use rand_distr::{Cauchy, weighted::WeightedAliasIndex};

const SIZES: [usize; 4] = [1, 1_001, 300_001, 10_000_001];
const ETA: f64 = 0.7;

/// How a plain loop's answer must resemble ours.
#[derive(Clone, Copy)]
enum Agree {
    Closely,
    /// A number is as often more than twice the next, within six standard errors.
    InLaw,
}

type Fill<'a, O> = &'a mut dyn FnMut(&mut [O]);

/// The best time of a call, in seconds, and what it wrote.
fn time<O: Number>(length: usize, fill: Fill<O>) -> (f64, Vec<f64>) {
    let (mut out, start) = (vec![O::default(); length], Instant::now());
    fill(&mut out);
    let (loops, mut best) = ((1e-4 / start.elapsed().as_secs_f64()).ceil(), f64::INFINITY);
    for _ in (0..).take_while(|&repeat| repeat < 2 || start.elapsed().as_millis() < 20) {
        let start = Instant::now();
        (0..loops as usize).for_each(|_| fill(black_box(&mut out)));
        best = best.min(start.elapsed().as_secs_f64() / loops);
    }
    (best, out.into_iter().take(100_000).map(O::wide).collect())
}

trait Number: Copy + Default {
    fn wide(self) -> f64;
}

macro_rules! numbers {
    ($($T:ty),*) => {$(
        impl Number for $T {
            fn wide(self) -> f64 {
                self as f64
            }
        }
    )*};
}

numbers!(f32, f64, usize);

fn agrees(ours: &[f64], plain: &[f64], agree: Agree) -> bool {
    if let Agree::Closely = agree {
        return ours.iter().zip(plain).all(|(a, b)| (a - b).abs() <= 0.02 * a.abs().max(1.0));
    }
    let drops =
        |draws: &[f64]| draws.chunks_exact(2).filter(|pair| pair[0] > 2.0 * pair[1]).count();
    drops(ours).abs_diff(drops(plain)) as f64 <= 3.0 * (ours.len() as f64).sqrt()
}

fn report<O: Number>(name: &str, length: usize, ours: Fill<O>, plain: Option<(Agree, Fill<O>)>) {
    if !std::env::args().skip(1).all(|word| word.starts_with('-') || name.contains(&word)) {
        return;
    }
    let (seconds, answer) = time(length, ours);
    // The density of a large matrix or a long vector may overflow.
    let legal = |x: &f64| x.is_finite() || name.starts_with("prob") && *x > 0.0;
    assert!(answer.iter().all(legal), "{name} is not finite");
    let beside = plain.map_or(" |".into(), |(agree, plain)| {
        let (theirs, expected) = time(length, plain);
        assert!(agrees(&answer, &expected, agree), "{name} differs from the plain loop");
        format!("{:.3} | {:.2}×", theirs * 1e6, theirs / seconds)
    });
    println!("| {name} | {:.3} | {beside} |", seconds * 1e6);
}

/// `cell!(subject, "method", length, |out| ours, agree => plain)`, where the last is optional.
macro_rules! cell {
    ($subject:expr, $method:expr, $length:expr, |$out:ident| $ours:expr) => {
        report(&format!("{} {}", $method, $subject), $length, &mut |$out| $ours.unwrap(), None)
    };
    ($subject:expr, $method:expr, $length:expr, |$out:ident| $ours:expr, $agree:ident => $plain:expr) => {
        report(
            &format!("{} {}", $method, $subject),
            $length,
            &mut |$out| $ours.unwrap(),
            Some((Agree::$agree, &mut |$out| $plain)),
        )
    };
}

fn each<A: Copy, O>(inputs: impl IntoIterator<Item = A>, out: &mut [O], mut f: impl FnMut(A) -> O) {
    out.iter_mut().zip(inputs).for_each(|(out, input)| *out = f(input));
}

/// Writes a result that a method returned.
fn put<T: Copy>(result: &[T], out: &mut [T]) -> Result<()> {
    out[0] = result[result.len() - 1];
    Ok(())
}

/// The methods that every class of vectors or matrices has. Gives back `count` draws.
macro_rules! common {
    ($subject:expr, $dist:expr, $count:expr, $size:expr, $by:ident of $parameters:expr) => {{
        let (count, length, mut values) = ($count, $count * $size, vec![0.0; $count * $size]);
        $dist.sample_into(1, 0, &mut values).unwrap();
        cell!($subject, "log_prob", count, |out| $dist.log_prob_into(&values, out));
        cell!($subject, "prob", count, |out| $dist.prob_into(&values, out));
        let grad = |by, out: &mut _| $dist.log_prob_grad_into(&values, by, out);
        cell!($subject, "grad by value", length, |out| grad(Argument::Value, out));
        cell!($subject, "grad by parameter", $parameters, |out| grad(Argument::$by, out));
        values
    }};
}

macro_rules! lkj_form {
    ($subject:expr, $dist:expr, $count:expr) => {{
        let (dim, weights) = ($dist.dim(), vec![0.5; $dist.dim()]);
        cell!($subject, "quadratic form", $count, |out| $dist.sample_quadratic_form_into(&weights, 7, 0, out));
        common!($subject, $dist, $count, dim * dim, Concentration of 1)
    }};
}

macro_rules! survey {
    ($module:ident, $T:ident) => {
        mod $module {
            use std::$T::consts::FRAC_PI_2;

            use super::plain::$module::*;
            use super::*;

            const TYPE: &str = stringify!($T);

            pub fn lkj(dim: usize, count: usize) {
                let name = |class| format!("{class}<{TYPE}> d={dim} n={count}");
                let (size, eta, prior) = (dim * dim, ETA as $T, [HalfCauchy::new(1.0).unwrap()]);
                let (it, dist) = (name("LKJCholesky"), LKJCholesky::new(dim, eta).unwrap());
                let mut onion = Onion::new(dim, eta);
                cell!(it, "sample", count * size, |out| dist.sample_into(7, 0, out), InLaw => onion.fill(out));
                let factors = lkj_form!(it, dist, count);
                let mut constant = [0.0];
                dist.log_prob_into(&factors[..size], &mut constant).unwrap();
                let constant = constant[0] - lkj_log_kernel(dim, eta, &factors);
                cell!(it, "unchecked log_prob", count, |out| dist.log_prob_unchecked_into(&factors, out),
                    Closely => each(factors.chunks(size), out, |l| constant + lkj_log_kernel(dim, eta, l)));

                let (b, mut logs) = (dist.bijector(), vec![0.0; count]);
                let x = vec![0.1; count * b.size()];
                cell!(it, "forward", count * size, |out| b.forward_into(&x, out));
                cell!(it, "inverse", x.len(), |out| b.inverse_into(&factors, out));
                cell!(it, "log_det_jacobian", count, |out| b.log_det_jacobian_into(&x, out));
                cell!(it, "vjp", x.len(), |out| b.vjp_into(&x, &factors, out));
                cell!(it, "unconstrained", x.len(), |out| dist.unconstrained_log_prob_and_grad_into(&x, true, &mut logs, out));

                // A large η keeps full matrices positive definite in either precision.
                let eta = eta + dim as $T;
                let (it, dist) = (name("LKJ"), LKJ::new(dim, eta).unwrap());
                cell!(it, "sample", count * size, |out| dist.sample_into(7, 0, out));
                lkj_form!(it, dist, count);
                let (it, dist) = (name("LKJCholeskyCov"), LKJCholeskyCov::new(dim, eta, &prior).unwrap());
                cell!(it, "sample", count * size, |out| dist.sample_into(7, 0, out));
                lkj_form!(it, dist, count);
                let (it, dist) = (name("LKJCov"), LKJCov::new(dim, eta, &prior).unwrap());
                cell!(it, "sample", count * size, |out| dist.sample_into(7, 0, out));
                let (matrices, mut sigma) = (lkj_form!(it, dist, count), vec![0.0; count * dim]);
                cell!(it, "split", count * size, |out| split_covariance(dim, &matrices, &mut sigma, out));
            }

            pub fn half_cauchy(n: usize) {
                let (it, s, rng) = (format!("HalfCauchy<{TYPE}> n={n}"), black_box::<$T>(1.5), &mut SmallRng::seed_from_u64(7));
                let (dist, cauchy) = (HalfCauchy::new(s).unwrap(), Cauchy::new(0.0, s).unwrap());
                let p: Vec<$T> = (0..n).map(|_| rng.random_range(0.001..0.999)).collect();
                let x: Vec<$T> = p.iter().map(|p| (p * FRAC_PI_2).tan()).collect();
                let density = |x: &$T| s / FRAC_PI_2 / (s * s + x * x);
                cell!(it, "sample", n, |out| dist.sample_into(7, 0, out), InLaw => each(0.., out, |_| $T::abs(rng.sample(cauchy))));
                cell!(it, "log_prob", n, |out| dist.log_prob_into(&x, out), Closely => each(&x, out, |x| density(x).ln()));
                cell!(it, "prob", n, |out| dist.prob_into(&x, out), Closely => each(&x, out, density));
                cell!(it, "cdf", n, |out| dist.cdf_into(&x, out), Closely => each(&x, out, |x| (x / s).atan() / FRAC_PI_2));
                cell!(it, "sf", n, |out| dist.sf_into(&x, out), Closely => each(&x, out, |x| (s / x).atan() / FRAC_PI_2));
                cell!(it, "icdf", n, |out| dist.icdf_into(&p, out), Closely => each(&p, out, |p| s * (p * FRAC_PI_2).tan()));
                cell!(it, "isf", n, |out| dist.isf_into(&p, out), Closely => each(&p, out, |p| s / (p * FRAC_PI_2).tan()));
                cell!(it, "grad by value", n, |out| dist.log_prob_grad_into(&x, Argument::Value, out),
                    Closely => each(&x, out, |x| -2.0 * x / (s * s + x * x)));
                cell!(it, "forward", n, |out| dist.bijector().forward_into(&p, out), Closely => each(&p, out, |p| p.exp()));
                cell!(it, "inverse", n, |out| dist.bijector().inverse_into(&x, out), Closely => each(&x, out, |x| x.ln()));
            }

            pub fn categorical(k: usize, numbers: usize) {
                let (n, rows, rng) = (numbers, numbers.div_ceil(k), &mut SmallRng::seed_from_u64(7));
                let name = |class, n| format!("{class}<{TYPE}> K={k} n={n}");
                let logits: Vec<$T> = (0..k).map(|_| rng.random_range(-1.5..1.5)).collect();
                let (it, dist) = (name("Categorical", n), Categorical::from_logits(&logits).unwrap());
                let (probs, table) = (dist.probs(), dist.normalized_logits());
                let (alias, mut labels) = (WeightedAliasIndex::new(probs.clone()).unwrap(), vec![0; n]);
                dist.sample_into(1, 0, &mut labels).unwrap();
                cell!(it, "sample", n, |out| dist.sample_into(7, 0, out), InLaw => each(0.., out, |_| rng.sample(&alias)));
                cell!(it, "log_prob", n, |out| dist.log_prob_into(&labels, out), Closely => each(&labels, out, |&j| table[j]));
                cell!(it, "prob", n, |out| dist.prob_into(&labels, out), Closely => each(&labels, out, |&j| probs[j]));
                cell!(it, "grad by parameter", k, |out| dist.log_prob_grad_into(&labels, out));
                if n == 1 {
                    let plain = || { let mut probs = logits.clone(); softmax(&mut probs); probs };
                    let new = || Categorical::from_logits(&logits).unwrap();
                    cell!(it, "new and probs", 1, |out| put(&new().probs(), out), Closely => out[0] = plain()[k - 1]);
                    cell!(it, "new and entropy", 1, |out| put(&[new().entropy()], out),
                        Closely => out[0] = plain().iter().map(|p| -p * p.ln()).sum());
                    cell!(it, "new and KL", 1, |out| put(&[new().kl_divergence(&dist).unwrap()], out),
                        Closely => out[0] = plain().iter().zip(&table).map(|(p, ln)| p * (p.ln() - ln)).sum());
                }

                let (it, dist) = (name("OneHotCategorical", rows), OneHotCategorical::from_logits(&logits).unwrap());
                cell!(it, "sample", rows * k, |out| dist.sample_into(7, 0, out), InLaw => {
                    out.fill(0.0);
                    out.chunks_mut(k).for_each(|row| row[rng.sample(&alias)] = 1.0)
                });
                common!(it, dist, rows, k, Weights of k);
                let (it, dist) = (name("Relaxed", rows), RelaxedOneHotCategorical::from_logits(0.7, &logits).unwrap());
                cell!(it, "sample", rows * k, |out| dist.sample_into(7, 0, out),
                    InLaw => out.chunks_mut(k).for_each(|row| concrete(&logits, 0.7, rng, row)));
                let draws = common!(it, dist, rows, k, Weights of k);
                cell!(it, "rsample_vjp", k, |out| dist.rsample_vjp_into(&draws, &draws, Argument::Weights, out));
                let (it, dist) = (name("ExpRelaxed", rows), ExpRelaxedCategorical::from_logits(0.7, &logits).unwrap());
                cell!(it, "sample", rows * k, |out| dist.sample_into(7, 0, out));
                common!(it, dist, rows, k, Temperature of 1);
            }
        }
    };
}

survey!(single, f32);
survey!(double, f64);

fn main() {
    rayon::ThreadPoolBuilder::new().num_threads(1).use_current_thread().build_global().unwrap();
    println!("| cell | ours, µs | plain loop, µs | ratio |\n|---|--:|--:|--:|");
    for numbers in SIZES {
        for dim in [3, 19, 101] {
            single::lkj(dim, numbers.div_ceil(dim * dim));
            double::lkj(dim, numbers.div_ceil(dim * dim));
        }
        single::half_cauchy(numbers);
        double::half_cauchy(numbers);
        for categories in [5, 101, 10_007] {
            single::categorical(categories, numbers);
            double::categorical(categories, numbers);
        }
    }
}
