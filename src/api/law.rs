//! The one type behind every distribution, and the methods that kinds share.

use std::fmt;
use std::iter::zip;
use std::marker::PhantomData;

use super::kind::{Density, Divergence, Entropy, Moments, Numeric, Unconstrainable};
use super::{Real, call, collect, draws_to_fill};
use crate::batch::{Layout, Parameter, Unchecked, View};
use crate::bijector::Bijector;
use crate::error::{Error, Result};
use crate::family::calls::{self, Out, Score};
use crate::family::{Arguments, Checks, Definition, NO_DERIVATIVE, Shared, Statistic};
use crate::math::slots;
use crate::random::{Draws, Seed, uniform};
use crate::support::Support;

/// A distribution of the kind `K`, in the precision `T`. Clones share its parameters.
///
/// Each distribution is an alias of this type, such as [`LKJ`](crate::LKJ), whose page lists the
/// methods that it has.
pub struct Law<T: Real, K> {
    pub(crate) family: Shared<T>,
    kind: PhantomData<fn() -> K>,
}

/// Something to differentiate by.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Argument {
    /// The value that is scored.
    Value,
    /// η, of an LKJ distribution.
    Concentration,
    /// The scale of a distribution, or of the prior of a covariance's σ.
    Scale,
    /// The probabilities or the logits, whichever a distribution was made from.
    Weights,
    /// The temperature of a relaxed distribution.
    Temperature,
    /// Any parameter of a distribution or of its scale prior, by its name in the constructor.
    Named(&'static str),
}

impl Argument {
    fn is(self, parameter: &str) -> bool {
        match self {
            Self::Value => false,
            Self::Concentration => parameter == "concentration",
            Self::Scale => parameter == "scale",
            Self::Weights => matches!(parameter, "probs" | "logits"),
            Self::Temperature => parameter == "temperature",
            Self::Named(name) => parameter == name,
        }
    }
}

/// The numbers of a parameter, and their shape.
pub(crate) type Given<'a, T> = (&'a [T], &'a [usize]);

impl<T: Real, K> Law<T, K> {
    /// Wraps a `family` that is known to be one distribution of this kind.
    pub(crate) fn of(family: Shared<T>) -> Self {
        Self { family, kind: PhantomData }
    }

    pub(crate) fn build(
        definition: &'static Definition,
        dim: usize,
        inner: Option<Shared<T>>,
        given: &[Given<T>],
    ) -> Result<Self> {
        let unchecked = |(declaration, &(numbers, shape)): (_, &Given<T>)| {
            Unchecked::new(declaration, Layout::dense(shape), numbers.to_vec(), None)
        };
        let parameters: Vec<_> = definition.parameters.iter().zip(given).map(unchecked).collect();
        let parameters = parameters.into_iter();
        let arguments = Arguments { definition, dim, inner, is_widened: false, parameters };
        let family = call(|cx| T::constructor(definition)(cx, arguments))?;
        Ok(Self::of(family))
    }

    /// The numbers of a parameter, by its place among them.
    pub(crate) fn parameter(&self, place: usize) -> &[T] {
        self.family.parameters()[place].data()
    }

    /// `out` in the place of the parameter `by`, and nothing in the place of any other.
    pub(super) fn only<'a>(
        &self,
        by: Argument,
        out: Out<'a, T>,
    ) -> Result<Vec<Option<Out<'a, T>>>> {
        let mut out = Some(out);
        let outs =
            self.family.parameters().iter().map(|it| out.take_if(|_| by.is(it.name()))).collect();
        if out.is_none() { Ok(outs) } else { Err(NO_DERIVATIVE) }
    }

    /// The set that draws lie in.
    pub fn support(&self) -> Support {
        self.family.support()
    }
}

impl<T: Real, K: Numeric> Law<T, K> {
    /// Fills `out` with draws number `start`, `start + 1`, … of `seed`, one after another.
    ///
    /// A draw depends only on the seed and its number. `out` must hold a whole number of draws, and
    /// is untouched if the call is refused.
    pub fn sample_into(&self, seed: impl Into<Seed>, start: u64, out: &mut [T]) -> Result<()> {
        let (length, event) = (out.len(), self.family.event_shape());
        draws_to_fill(seed.into(), start, length, event, |cx, draws| {
            self.family.sample(cx, draws, slots(out))
        })
    }

    pub(super) fn statistic(&self, which: Statistic) -> K::Value<T> {
        K::value(collect(|cx, out| calls::statistic(cx, &*self.family, which, out)))
    }
}

impl<T: Real, K: Numeric> rand::distr::Distribution<K::Value<T>> for Law<T, K> {
    fn sample<R: rand::Rng + ?Sized>(&self, rng: &mut R) -> K::Value<T> {
        let by_inversion = call(|_| self.family.draw_by_inversion(&mut || uniform(rng.next_u64())));
        if let Some(number) = by_inversion {
            return K::value(&[number][..]);
        }
        let seed = Seed::from_rng(rng);
        K::value(collect(|cx, out| {
            calls::sample(cx, &*self.family, &Draws::new(seed, 0, &[])?, out)
        }))
    }
}

impl<T: Real, K: Density> Law<T, K> {
    /// Writes the log-density of each of `values`, refusing a malformed one.
    pub fn log_prob_into(&self, values: &[T], out: &mut [T]) -> Result<()> {
        self.score(Score::LogProb, true, values, out)
    }

    /// [`log_prob_into`](Self::log_prob_into) for values that are known to be well formed.
    pub fn log_prob_unchecked_into(&self, values: &[T], out: &mut [T]) -> Result<()> {
        self.score(Score::LogProb, false, values, out)
    }

    /// Writes the density of each of `values`.
    pub fn prob_into(&self, values: &[T], out: &mut [T]) -> Result<()> {
        self.score(Score::Prob, true, values, out)
    }

    /// Writes the gradient of the summed log-densities of `values`, which it does not check. `out`
    /// is as long as the argument `by`.
    pub fn log_prob_grad_into(&self, values: &[T], by: Argument, mut out: &mut [T]) -> Result<()> {
        let (by_value, mut by_parameters): (Option<Out<T>>, _) = match by {
            Argument::Value => {
                (Some(&mut out), self.family.parameters().iter().map(|_| None).collect())
            }
            _ => (None, self.only(by, &mut out)?),
        };
        let values = super::values(values, self.family.event_shape())?;
        let checks = Checks::new::<T>(false);
        call(|cx| {
            calls::log_prob_grad(cx, &*self.family, &values, checks, by_value, &mut by_parameters)
        })
    }

    pub(super) fn score(
        &self,
        score: Score,
        validate: bool,
        values: &[T],
        mut out: &mut [T],
    ) -> Result<()> {
        let values = super::values(values, self.family.event_shape())?;
        let checks = Checks::new::<T>(validate);
        call(|cx| calls::score(cx, &*self.family, score, &values, checks, &mut out))
    }
}

impl<T: Real, K: Moments> Law<T, K> {
    /// The mean, or NaN where there is none.
    pub fn mean(&self) -> K::Value<T> {
        self.statistic(Statistic::Mean)
    }

    /// The likeliest value, or NaN if there is none.
    pub fn mode(&self) -> K::Value<T> {
        self.statistic(Statistic::Mode)
    }

    /// The variance of each number in a value.
    pub fn variance(&self) -> K::Value<T> {
        self.statistic(Statistic::Variance)
    }

    /// The standard deviation of each number in a value.
    pub fn stddev(&self) -> K::Value<T> {
        self.statistic(Statistic::Stddev)
    }
}

impl<T: Real, K: Entropy> Law<T, K> {
    /// The entropy, in nats. It is −∞ under a singular covariance.
    pub fn entropy(&self) -> T {
        let mut entropy = [T::ZERO];
        match call(|cx| calls::entropy(cx, &*self.family, &mut &mut entropy[..])) {
            Ok(()) => entropy[0],
            Err(Error::Singular { .. }) => T::of(f64::NEG_INFINITY),
            Err(error) => panic!("{error}"),
        }
    }
}

impl<T: Real, K: Divergence> Law<T, K> {
    /// KL(self ‖ other), in nats. The two must have values of one shape.
    pub fn kl_divergence(&self, other: &Self) -> Result<T> {
        let mut divergence = [T::ZERO];
        call(|cx| calls::kl(cx, &*self.family, &*other.family, &mut &mut divergence[..]))?;
        Ok(divergence[0])
    }
}

impl<T: Real, K: Unconstrainable> Law<T, K> {
    /// The map from unconstrained vectors onto the support.
    pub fn bijector(&self) -> Bijector {
        self.family.bijector().expect("its kind has a bijector")
    }

    /// Writes the log-density of the bijector's value at each x, plus the log-Jacobian if asked,
    /// and its gradient by x. Both stay finite where that value would underflow.
    pub fn unconstrained_log_prob_and_grad_into(
        &self,
        x: &[T],
        jacobian: bool,
        mut log_prob: &mut [T],
        mut grad: &mut [T],
    ) -> Result<()> {
        let x = View::batch("x", x, &[self.bijector().size()])?;
        call(|cx| calls::unconstrained(cx, &*self.family, &x, jacobian, &mut log_prob, &mut grad))
    }
}

impl<T: Real, K> Clone for Law<T, K> {
    fn clone(&self) -> Self {
        Self { family: self.family.clone(), kind: PhantomData }
    }
}

/// Two are equal if they were made from equal arguments, where an unknown entry equals another.
/// Probabilities differ from logits, and a scale prior from one of another class.
impl<T: Real, K> PartialEq for Law<T, K> {
    fn eq(&self, other: &Self) -> bool {
        let same_number = |(a, b): (&T, &T)| a == b || a.wide().is_nan() && b.wide().is_nan();
        let same_parameter = |(a, b): (&Parameter<T>, &Parameter<T>)| {
            (a.name(), a.shape()) == (b.name(), b.shape())
                && zip(a.data(), b.data()).all(same_number)
        };
        self.family.event_shape() == other.family.event_shape()
            && self.family.prior_class() == other.family.prior_class()
            && zip(self.family.parameters(), other.family.parameters()).all(same_parameter)
    }
}

impl<T: Real, K> fmt::Debug for Law<T, K> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.family.fmt(f)
    }
}
