//! The public distribution types: one set of parameters each, and slices in and out.

mod categorical;
mod half_cauchy;
mod lkj;
mod relaxed;

pub use categorical::{Categorical, OneHotCategorical};
pub use half_cauchy::HalfCauchy;
pub use lkj::{LKJ, LKJCholesky, LKJCholeskyCov, LKJCov, split_covariance};
pub use relaxed::{ExpRelaxedCategorical, RelaxedOneHotCategorical};

use crate::batch::{Output, View};
use crate::error::Result;
use crate::random::{Draws, Seed};

/// Calls `sample` with the draws that fill `out`, at `size` numbers each.
fn fill_with_draws<O>(
    (seed, start): (Seed, u64),
    (mut out, event): (&mut [O], &[usize]),
    sample: impl FnOnce(&Draws, &mut dyn Output<O>) -> Result<()>,
) -> Result<()> {
    let shape = [View::batch("out", out, event)?.shape()[0]];
    sample(&Draws::new(seed, start, &shape)?, &mut out)
}

/// The result of a method that has nothing to refuse.
///
/// Like any `Vec`, it panics if there is no memory for it.
fn collect<T: bytemuck::Zeroable>(method: impl FnOnce(&mut dyn Output<T>) -> Result<()>) -> Vec<T> {
    let mut out = Vec::new();
    method(&mut out).unwrap_or_else(|error| panic!("{error}"));
    out
}

/// Sampling and scoring, for a type that wraps a `Family` with no batch axes.
macro_rules! sampling_and_scoring {
    () => {
        /// Fills `out` with draws number `start`, `start + 1`, … of `seed`, one after another.
        ///
        /// A draw depends only on the seed and its number. `out` must hold a whole number of
        /// draws, and is untouched if the call is refused.
        pub fn sample_into(&self, seed: impl Into<Seed>, start: u64, out: &mut [T]) -> Result<()> {
            fill_with_draws((seed.into(), start), (out, self.0.event_shape()), |draws, out| {
                self.0.sample(draws, out)
            })
        }

        /// Writes the log-density of each of `values`, refusing a malformed one.
        pub fn log_prob_into(&self, values: &[T], mut out: &mut [T]) -> Result<()> {
            self.0.log_prob(&View::batch("value", values, self.0.event_shape())?, true, &mut out)
        }

        /// [`log_prob_into`](Self::log_prob_into) for values that are known to be well formed.
        pub fn log_prob_unchecked_into(&self, values: &[T], mut out: &mut [T]) -> Result<()> {
            self.0.log_prob(&View::batch("value", values, self.0.event_shape())?, false, &mut out)
        }

        /// Writes the density of each of `values`.
        pub fn prob_into(&self, values: &[T], mut out: &mut [T]) -> Result<()> {
            self.0.prob(&View::batch("value", values, self.0.event_shape())?, true, &mut out)
        }

        /// Writes the gradient of the summed log-densities of `values`, which it does not check.
        /// `out` is as long as the argument `by`.
        pub fn log_prob_grad_into(
            &self,
            values: &[T],
            by: Argument,
            mut out: &mut [T],
        ) -> Result<()> {
            let (values, one) = (View::batch("value", values, self.0.event_shape())?, [T::ONE]);
            self.0.vjp(Quantity::LogProb(&values), by, &View::dense("", &one, &[]), &mut out)
        }
    };
}

/// Entropy and divergence.
macro_rules! information {
    () => {
        /// The entropy, in nats.
        pub fn entropy(&self) -> T {
            collect(|out| self.0.entropy(out))[0]
        }

        /// KL(self ‖ other), in nats. The two must have values of one shape.
        pub fn kl_divergence(&self, other: &Self) -> Result<T> {
            let mut divergence = [T::ZERO];
            self.0.kl(&other.0, &mut &mut divergence[..])?;
            Ok(divergence[0])
        }
    };
}

/// The statistics, as `$shape`, which `$pick` makes from a vector.
macro_rules! statistics {
    ($shape:ty, $pick:expr) => {
        statistics! {
            $shape, $pick;
            mean = Mean, "The mean, or NaN where there is none.";
            mode = Mode, "The likeliest value, or NaN if there is none.";
            variance = Variance, "The variance of each number in a value.";
            stddev = Stddev, "The standard deviation of each number in a value.";
        }
    };
    ($shape:ty, $pick:expr; $($name:ident = $statistic:ident, $doc:literal;)*) => {$(
        #[doc = $doc]
        pub fn $name(&self) -> $shape {
            $pick(collect(|out| self.0.statistic(Statistic::$statistic, out)))
        }
    )*};
}

/// Single draws from any generator, which supplies a seed for each.
macro_rules! draws_from_rng {
    ($name:ident) => {
        impl<T: Real> rand::distr::Distribution<Vec<T>> for $name<T> {
            fn sample<R: rand::Rng + ?Sized>(&self, rng: &mut R) -> Vec<T> {
                collect(|out| self.0.sample(&Draws::new(Seed::from_rng(rng), 0, &[])?, out))
            }
        }
    };
}

use {draws_from_rng, information, sampling_and_scoring, statistics};

/// What those macros use.
mod prelude {
    pub(super) use super::{
        collect, draws_from_rng, fill_with_draws, information, sampling_and_scoring, statistics,
    };
    pub use crate::batch::{Parameter, View};
    pub use crate::distributions::family::{Argument, Family, Quantity, Statistic};
    pub use crate::error::Result;
    pub use crate::math::Real;
    pub use crate::random::{Draws, Seed};
    pub use crate::support::Support;
}

/// The 52-bit uniform that the batch samplers would make of a generator's next word.
fn uniform<R: rand::Rng + ?Sized>(rng: &mut R) -> [f64; 16] {
    let mut words = [f64::from_bits(rng.next_u64()); 16];
    crate::math::lanewise!(words, |words| crate::math::Pack::uniform(words.bits()));
    words
}
