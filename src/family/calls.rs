//! The shapes of every method: what broadcasts with what, and how large the result is.
//!
//! Where parameters and values all repeat along an axis, the family works on one element of it.

use smallvec::SmallVec;

use super::{Categories, Checks, Curve, Family, Statistic, Values};
use crate::batch::{Broadcast, Context, Output, Shape, View, join};
use crate::error::{Error, Result, Tuple};
use crate::math::Float;
use crate::random::Draws;
use crate::support::label::Labels;

/// Where a call puts its result.
pub type Out<'a, T> = &'a mut dyn Output<T>;

/// The sample shape, then the batch shape.
pub fn draws_shape<T: Float>(family: &dyn Family<T>, draws: &Draws) -> Shape {
    join(draws.shape, &family.batch().shape)
}

pub fn sample<T: Float>(
    cx: &Context,
    family: &dyn Family<T>,
    draws: &Draws,
    out: Out<T>,
) -> Result<()> {
    family.sample(cx, draws, out.slots(&join(&draws_shape(family, draws), family.event_shape()))?)
}

/// A function of values that gives one number for each.
#[derive(Clone, Copy)]
pub enum Score {
    LogProb,
    Prob,
    Curve(Curve),
}

pub fn score<T: Float>(
    cx: &Context,
    family: &dyn Family<T>,
    score: Score,
    array: &View<T>,
    checks: Checks,
    out: Out<T>,
) -> Result<()> {
    let (events, result) = broadcast_events(family, array, family.event_shape())?;
    let values = &Values { array, events, shape: &result.distinct, checks };
    result.write(cx, out.slots(&result.shape)?, |out| match score {
        Score::LogProb => family.log_prob(cx, values, out),
        Score::Prob => family.prob(cx, values, out),
        Score::Curve(curve) => family.curve(cx, curve, values, out),
    })
}

pub fn log_prob_grad<T: Float>(
    cx: &Context,
    family: &dyn Family<T>,
    array: &View<T>,
    checks: Checks,
    by_value: Option<Out<T>>,
    by_parameters: &mut [Option<Out<T>>],
) -> Result<()> {
    let (events, result) = broadcast_events(family, array, family.event_shape())?;
    let values = &Values { array, events, shape: &result.shape, checks };
    let by_value = by_value.map(|out| out.zeros(cx, array.shape())).transpose()?;
    family.log_prob_grad(cx, values, by_value, &mut zeros_for_each(cx, family, by_parameters)?)
}

pub fn rsample_vjp<T: Float>(
    cx: &Context,
    family: &dyn Family<T>,
    array: &View<T>,
    cotangents: &View<T>,
    by_parameters: &mut [Option<Out<T>>],
) -> Result<()> {
    let (events, result) = broadcast_events(family, array, family.event_shape())?;
    let each = cotangents.events(family.event_shape())?;
    if result.with(each.name, &Broadcast::of(&each.layout))?.shape != result.shape {
        return Err(each.wrong_shape(format!("it must broadcast to {}", Tuple(&result.shape))));
    }
    let draws = &Values { array, events, shape: &result.shape, checks: Checks::new::<T>(false) };
    family.rsample_vjp(cx, draws, &each, &mut zeros_for_each(cx, family, by_parameters)?)
}

pub fn unconstrained<T: Float>(
    cx: &Context,
    family: &dyn Family<T>,
    array: &View<T>,
    jacobian: bool,
    log_prob: Out<T>,
    gradient: Out<T>,
) -> Result<()> {
    let event = [family.bijector()?.size()];
    let (events, result) = broadcast_events(family, array, &event)?;
    let points =
        &Values { array, events, shape: &result.distinct, checks: Checks::new::<T>(false) };
    let log_prob = log_prob.zeros(cx, &result.shape)?;
    let gradient = gradient.zeros(cx, &join(&result.shape, &event))?;
    result.write(cx, log_prob, |log_prob| {
        result.write(cx, gradient, |gradient| {
            family.unconstrained(cx, points, jacobian, log_prob, gradient)
        })
    })
}

pub fn entropy<T: Float>(cx: &Context, family: &dyn Family<T>, out: Out<T>) -> Result<()> {
    per_distribution(cx, family.batch(), &[], out, |out| family.entropy(cx, out))
}

pub fn statistic<T: Float>(
    cx: &Context,
    family: &dyn Family<T>,
    which: Statistic,
    out: Out<T>,
) -> Result<()> {
    per_distribution(cx, family.batch(), family.event_shape(), out, |out| {
        family.statistic(cx, which, out)
    })
}

pub fn kl<T: Float>(cx: &Context, p: &dyn Family<T>, q: &dyn Family<T>, out: Out<T>) -> Result<()> {
    if p.event_shape() != q.event_shape() {
        let expected = format!("p's has shape {}", Tuple(p.event_shape()));
        return Err(Error::Shape { name: "q's event", shape: q.event_shape().to_vec(), expected });
    }
    let result = p.batch().with("q", q.batch())?;
    per_distribution(cx, &result, &[], out, |out| p.kl(cx, q, &result.distinct, out))
}

/// A row of numbers for each distribution over categories.
#[derive(Clone, Copy)]
pub enum Table {
    Probs,
    NormalizedLogits,
}

pub fn table<T: Float>(
    cx: &Context,
    choice: &dyn Categories<T>,
    table: Table,
    out: Out<T>,
) -> Result<()> {
    per_distribution(cx, choice.rows(), &[choice.count()], out, |out| match table {
        Table::Probs => choice.per_category(cx, Statistic::Mean, out),
        Table::NormalizedLogits => choice.normalized_logits(cx, out),
    })
}

pub fn modes<T: Float>(cx: &Context, choice: &dyn Categories<T>, out: Out<i64>) -> Result<()> {
    per_distribution(cx, choice.rows(), &[], out, |out| choice.modes(cx, out))
}

pub fn score_labels<T: Float>(
    cx: &Context,
    choice: &dyn Categories<T>,
    labels: &Labels,
    validate: bool,
    log: bool,
    out: Out<T>,
) -> Result<()> {
    let result = choice.rows().with("value", &Broadcast::of(labels.layout()))?;
    result.write(cx, out.slots(&result.shape)?, |out| {
        choice.score_labels(cx, labels, &result.distinct, validate, log, out)
    })
}

pub fn labels_grad<T: Float>(
    cx: &Context,
    choice: &dyn Categories<T>,
    labels: &Labels,
    out: Out<T>,
) -> Result<()> {
    let result = choice.rows().with("value", &Broadcast::of(labels.layout()))?;
    let out = out.zeros(cx, &join(&choice.rows().shape, &[choice.count()]))?;
    choice.labels_grad(cx, labels, &result.shape, out)
}

/// The events of an array, and what they broadcast to with the batch.
fn broadcast_events<'a, T: Float>(
    family: &dyn Family<T>,
    array: &View<'a, T>,
    event: &[usize],
) -> Result<(View<'a, T>, Broadcast)> {
    let events = array.events(event)?;
    let result = family.batch().with(array.name, &Broadcast::of(&events.layout))?;
    Ok((events, result))
}

fn per_distribution<O: Copy + Default + Send>(
    cx: &Context,
    batch: &Broadcast,
    event: &[usize],
    out: Out<O>,
    write: impl FnOnce(&mut [O]) -> Result<()>,
) -> Result<()> {
    batch.write(cx, out.zeros(cx, &join(&batch.shape, event))?, write)
}

/// Room for the gradient by each parameter that is wanted.
fn zeros_for_each<'a, T: Float>(
    cx: &Context,
    family: &dyn Family<T>,
    outs: &'a mut [Option<Out<T>>],
) -> Result<SmallVec<[Option<&'a mut [T]>; 4]>> {
    let zeros = |(out, shape): (&'a mut Option<Out<T>>, &[usize])| {
        out.as_mut().map(|out| out.zeros(cx, shape)).transpose()
    };
    let parameters = family.parameters();
    outs.iter_mut().zip(parameters.iter().map(|it| it.shape())).map(zeros).collect()
}
