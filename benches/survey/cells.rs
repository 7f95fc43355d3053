//! The cells, compiled once for each precision `T`.

use std::hint::black_box;

use elliptope::*;
use rand::rngs::SmallRng;
use rand::{RngExt, SeedableRng};
use rand_distr::{Cauchy, weighted::WeightedAliasIndex};

use super::plain::{Onion, concrete, lkj_log_kernel, softmax};
use super::{T, TYPE};
use crate::timing::Agree::{Closely, InLaw};
use crate::timing::Subject;

const ETA: T = 0.7;
const FRAC_PI_2: T = std::f64::consts::FRAC_PI_2 as T;

fn each<A: Copy, O>(inputs: impl IntoIterator<Item = A>, out: &mut [O], mut f: impl FnMut(A) -> O) {
    out.iter_mut().zip(inputs).for_each(|(out, input)| *out = f(input));
}

/// Writes a result that a method returned.
fn put(result: &[T], out: &mut [T]) -> Result<()> {
    out[0] = result[result.len() - 1];
    Ok(())
}

/// The methods that every class of vectors or matrices has. Gives back `count` draws.
macro_rules! common {
    ($it:expr, $dist:expr, $count:expr, $size:expr, $by:ident, $parameters:expr) => {{
        let (count, length, mut values) = ($count, $count * $size, vec![0.0; $count * $size]);
        $dist.sample_into(1, 0, &mut values).unwrap();
        $it.time("log_prob", count, |out| $dist.log_prob_into(&values, out));
        $it.time("prob", count, |out| $dist.prob_into(&values, out));
        let grad = |by, out: &mut _| $dist.log_prob_grad_into(&values, by, out);
        $it.time("grad by value", length, |out| grad(Argument::Value, out));
        $it.time("grad by parameter", $parameters, |out| grad(Argument::$by, out));
        values
    }};
}

macro_rules! lkj_form {
    ($it:expr, $dist:expr, $count:expr) => {{
        let (dim, weights) = ($dist.dim(), vec![0.5; $dist.dim()]);
        let forms = |out: &mut _| $dist.sample_quadratic_form_into(&weights, 7, 0, out);
        $it.time("quadratic form", $count, forms);
        common!($it, $dist, $count, dim * dim, Concentration, 1)
    }};
}

pub fn lkj(dim: usize, count: usize) {
    let name = |class| Subject(format!("{class}<{TYPE}> d={dim} n={count}"));
    let (size, eta, prior) = (dim * dim, ETA, [HalfCauchy::new(1.0).unwrap()]);
    let (it, dist) = (name("LKJCholesky"), LKJCholesky::new(dim, eta).unwrap());
    let mut onion = Onion::new(dim, eta);
    it.race(
        ("sample", count * size, InLaw),
        |out| dist.sample_into(7, 0, out),
        |out| onion.fill(out),
    );
    let factors = lkj_form!(it, dist, count);
    let mut constant = [0.0];
    dist.log_prob_into(&factors[..size], &mut constant).unwrap();
    let constant = constant[0] - lkj_log_kernel(dim, eta, &factors);
    it.race(
        ("unchecked log_prob", count, Closely),
        |out| dist.log_prob_unchecked_into(&factors, out),
        |out| each(factors.chunks(size), out, |l| constant + lkj_log_kernel(dim, eta, l)),
    );

    let (b, mut logs) = (dist.bijector(), vec![0.0; count]);
    let x = vec![0.1; count * b.size()];
    it.time("forward", count * size, |out| b.forward_into(&x, out));
    it.time("inverse", x.len(), |out| b.inverse_into(&factors, out));
    it.time("log_det_jacobian", count, |out| b.log_det_jacobian_into(&x, out));
    it.time("vjp", x.len(), |out| b.vjp_into(&x, &factors, out));
    it.time("unconstrained", x.len(), |out| {
        dist.unconstrained_log_prob_and_grad_into(&x, true, &mut logs, out)
    });

    // A large η keeps full matrices positive definite in either precision.
    let eta = eta + dim as T;
    let (it, dist) = (name("LKJ"), LKJ::new(dim, eta).unwrap());
    it.time("sample", count * size, |out| dist.sample_into(7, 0, out));
    lkj_form!(it, dist, count);
    let (it, dist) = (name("LKJCholeskyCov"), LKJCholeskyCov::new(dim, eta, &prior).unwrap());
    it.time("sample", count * size, |out| dist.sample_into(7, 0, out));
    lkj_form!(it, dist, count);
    let (it, dist) = (name("LKJCov"), LKJCov::new(dim, eta, &prior).unwrap());
    it.time("sample", count * size, |out| dist.sample_into(7, 0, out));
    let (matrices, mut sigma) = (lkj_form!(it, dist, count), vec![0.0; count * dim]);
    it.time("split", count * size, |out| split_covariance(dim, &matrices, &mut sigma, out));
}

pub fn half_cauchy(n: usize) {
    let (it, s, rng) = (
        Subject(format!("HalfCauchy<{TYPE}> n={n}")),
        black_box::<T>(1.5),
        &mut SmallRng::seed_from_u64(7),
    );
    let (dist, cauchy) = (HalfCauchy::new(s).unwrap(), Cauchy::new(0.0, s).unwrap());
    let p: Vec<T> = (0..n).map(|_| rng.random_range(0.001..0.999)).collect();
    let x: Vec<T> = p.iter().map(|p| (p * FRAC_PI_2).tan()).collect();
    let density = |x: &T| s / FRAC_PI_2 / (s * s + x * x);
    it.race(
        ("sample", n, InLaw),
        |out| dist.sample_into(7, 0, out),
        |out| each(0.., out, |_| T::abs(rng.sample(cauchy))),
    );
    it.race(
        ("log_prob", n, Closely),
        |out| dist.log_prob_into(&x, out),
        |out| each(&x, out, |x| density(x).ln()),
    );
    it.race(("prob", n, Closely), |out| dist.prob_into(&x, out), |out| each(&x, out, density));
    it.race(
        ("cdf", n, Closely),
        |out| dist.cdf_into(&x, out),
        |out| each(&x, out, |x| (x / s).atan() / FRAC_PI_2),
    );
    it.race(
        ("sf", n, Closely),
        |out| dist.sf_into(&x, out),
        |out| each(&x, out, |x| (s / x).atan() / FRAC_PI_2),
    );
    it.race(
        ("icdf", n, Closely),
        |out| dist.icdf_into(&p, out),
        |out| each(&p, out, |p| s * (p * FRAC_PI_2).tan()),
    );
    it.race(
        ("isf", n, Closely),
        |out| dist.isf_into(&p, out),
        |out| each(&p, out, |p| s / (p * FRAC_PI_2).tan()),
    );
    it.race(
        ("grad by value", n, Closely),
        |out| dist.log_prob_grad_into(&x, Argument::Value, out),
        |out| each(&x, out, |x| -2.0 * x / (s * s + x * x)),
    );
    it.race(
        ("forward", n, Closely),
        |out| dist.bijector().forward_into(&p, out),
        |out| each(&p, out, |p| p.exp()),
    );
    it.race(
        ("inverse", n, Closely),
        |out| dist.bijector().inverse_into(&x, out),
        |out| each(&x, out, |x| x.ln()),
    );
}

pub fn categorical(k: usize, numbers: usize) {
    let (n, rows, rng) = (numbers, numbers.div_ceil(k), &mut SmallRng::seed_from_u64(7));
    let name = |class, n| Subject(format!("{class}<{TYPE}> K={k} n={n}"));
    let logits: Vec<T> = (0..k).map(|_| rng.random_range(-1.5..1.5)).collect();
    let (it, dist) = (name("Categorical", n), Categorical::from_logits(&logits).unwrap());
    let (probs, table) = (dist.probs(), dist.normalized_logits());
    let (alias, mut labels) = (WeightedAliasIndex::new(probs.clone()).unwrap(), vec![0; n]);
    dist.sample_into(1, 0, &mut labels).unwrap();
    it.race(
        ("sample", n, InLaw),
        |out| dist.sample_into(7, 0, out),
        |out| each(0.., out, |_| rng.sample(&alias)),
    );
    it.race(
        ("log_prob", n, Closely),
        |out| dist.log_prob_into(&labels, out),
        |out| each(&labels, out, |&j| table[j]),
    );
    it.race(
        ("prob", n, Closely),
        |out| dist.prob_into(&labels, out),
        |out| each(&labels, out, |&j| probs[j]),
    );
    it.time("grad by parameter", k, |out| dist.log_prob_grad_into(&labels, out));
    if n == 1 {
        let plain = || {
            let mut probs = logits.clone();
            softmax(&mut probs);
            probs
        };
        let new = || Categorical::from_logits(&logits).unwrap();
        it.race(
            ("new and probs", 1, Closely),
            |out| put(&new().probs(), out),
            |out| out[0] = plain()[k - 1],
        );
        it.race(
            ("new and entropy", 1, Closely),
            |out| put(&[new().entropy()], out),
            |out| out[0] = plain().iter().map(|p| -p * p.ln()).sum(),
        );
        it.race(
            ("new and KL", 1, Closely),
            |out| put(&[new().kl_divergence(&dist).unwrap()], out),
            |out| out[0] = plain().iter().zip(&table).map(|(p, ln)| p * (p.ln() - ln)).sum(),
        );
    }

    let (it, dist) =
        (name("OneHotCategorical", rows), OneHotCategorical::from_logits(&logits).unwrap());
    it.race(
        ("sample", rows * k, InLaw),
        |out| dist.sample_into(7, 0, out),
        |out| {
            out.fill(0.0);
            out.chunks_mut(k).for_each(|row| row[rng.sample(&alias)] = 1.0)
        },
    );
    common!(it, dist, rows, k, Weights, k);
    let (it, dist) =
        (name("Relaxed", rows), RelaxedOneHotCategorical::from_logits(0.7, &logits).unwrap());
    it.race(
        ("sample", rows * k, InLaw),
        |out| dist.sample_into(7, 0, out),
        |out| out.chunks_mut(k).for_each(|row| concrete(&logits, 0.7, rng, row)),
    );
    let draws = common!(it, dist, rows, k, Weights, k);
    it.time("rsample_vjp", k, |out| dist.rsample_vjp_into(&draws, &draws, Argument::Weights, out));
    let (it, dist) =
        (name("ExpRelaxed", rows), ExpRelaxedCategorical::from_logits(0.7, &logits).unwrap());
    it.time("sample", rows * k, |out| dist.sample_into(7, 0, out));
    common!(it, dist, rows, k, Temperature, 1);
}
