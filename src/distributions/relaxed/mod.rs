//! The Concrete, or Gumbel-softmax, distribution (Maddison, Mnih and Teh, 2017; Jang, Gu and
//! Poole, 2017), on the simplex or in log space.
//!
//! With weights w, Gumbel variates G and a temperature τ, a draw is softmax((ln w + G) / τ).
//! [`weights`](super::categorical::weights) defines the *peak*, the *weights* and the *rest*.

mod density;
mod entropy;
mod gradient;
mod pathwise;
mod precision;
mod sample;

use std::sync::Arc;

use super::categorical::{CategoricalBatch, LOGITS, PROBS};
use crate::batch::{
    Broadcast, ByArgument, Cache, Constraint, Context, Declaration, Parameter, View, clear,
};
use crate::error::{Error, Result};
use crate::family::{Arguments, Categories, Definition, Family, Shared, Statistic, Values};
use crate::math::{Float, Slot};
use crate::random::Draws;
use crate::support::Support;

const TEMPERATURE: Declaration = Declaration::scalar("temperature", Constraint::Positive);

pub static SIMPLEX_FROM_PROBS: Definition = on_the_simplex(&[TEMPERATURE, PROBS]);
pub static SIMPLEX_FROM_LOGITS: Definition = on_the_simplex(&[TEMPERATURE, LOGITS]);
pub static LOG_SPACE_FROM_PROBS: Definition = in_log_space(&[TEMPERATURE, PROBS]);
pub static LOG_SPACE_FROM_LOGITS: Definition = in_log_space(&[TEMPERATURE, LOGITS]);

const fn on_the_simplex(parameters: &'static [Declaration]) -> Definition {
    Definition {
        name: "RelaxedOneHotCategorical",
        parameters,
        single: |cx, arguments| build(cx, arguments, Support::Simplex),
        double: |cx, arguments| build(cx, arguments, Support::Simplex),
    }
}

const fn in_log_space(parameters: &'static [Declaration]) -> Definition {
    Definition {
        name: "ExpRelaxedCategorical",
        parameters,
        single: |cx, arguments| build(cx, arguments, Support::LogSimplex),
        double: |cx, arguments| build(cx, arguments, Support::LogSimplex),
    }
}

fn build<T: Float>(
    cx: &Context,
    mut arguments: Arguments<T>,
    support: Support,
) -> Result<Shared<T>> {
    let temperature = arguments.checked(cx)?;
    let categorical = CategoricalBatch::new(cx, arguments.unchecked())?;
    let batch = categorical.batch.with(temperature.name(), &temperature.batch())?;
    Ok(Arc::new(RelaxedBatch {
        temperature,
        categorical,
        support,
        batch,
        keeps_noise: Default::default(),
    }))
}

/// Relaxed categorical distributions with an array of temperatures.
#[derive(Debug)]
struct RelaxedBatch<T: Float> {
    temperature: Parameter<T>,
    categorical: CategoricalBatch<T>,
    /// The simplex, or its logarithms.
    support: Support,
    batch: Broadcast,
    /// Set for each format of values once the parameters are known to suit it.
    keeps_noise: [Cache<()>; precision::FORMATS.len()],
}

impl<T: Float> RelaxedBatch<T> {
    fn log_space(&self) -> bool {
        self.support == Support::LogSimplex
    }

    /// The room for the gradients by the temperature and by the probabilities or logits.
    fn by_parameters<'a>(
        &'a self,
        outs: &'a mut [Option<&mut [T]>],
    ) -> [Option<ByArgument<'a, T>>; 2] {
        let [by_temperature, by_weights] = outs else { unreachable!("there are two parameters") };
        let CategoricalBatch { batch: rows, count: k, .. } = &self.categorical;
        let temperatures = self.temperature.shape();
        [
            by_temperature.as_mut().map(|out| ByArgument { out, shape: temperatures, width: 1 }),
            by_weights.as_mut().map(|out| ByArgument { out, shape: &rows.shape, width: *k }),
        ]
    }
}

/// Writes a `function` of each row's number of possible categories, in which few rows differ.
fn write_for_counts<T: Float>(counts: &[T], out: &mut [T], function: impl Fn(f64) -> f64) {
    let (mut last, mut result) = (T::ZERO, T::ZERO);
    for (out, &n) in out.iter_mut().zip(counts) {
        if n != last {
            (last, result) = (n, T::of(function(n.wide())));
        }
        *out = result;
    }
}

impl<T: Float> Family<T> for RelaxedBatch<T> {
    fn batch(&self) -> &Broadcast {
        &self.batch
    }

    fn event_shape(&self) -> &[usize] {
        self.categorical.event_shape()
    }

    fn support(&self) -> Support {
        self.support
    }

    fn parameters(&self) -> Vec<&Parameter<T>> {
        vec![&self.temperature, &self.categorical.parameter]
    }

    fn sample(&self, cx: &Context, draws: &Draws, out: &mut [Slot<T>]) -> Result<()> {
        self.draw(cx, draws, out)
    }

    fn log_prob(&self, cx: &Context, values: &Values<T>, out: &mut [Slot<T>]) -> Result<()> {
        self.require_noise(cx, values.checks)?;
        self.log_density(cx, values, clear(cx, out)?)
    }

    fn log_prob_grad(
        &self,
        cx: &Context,
        values: &Values<T>,
        by_value: Option<&mut [T]>,
        by_parameters: &mut [Option<&mut [T]>],
    ) -> Result<()> {
        self.require_noise(cx, values.checks)?;
        self.log_density_gradients(cx, values, by_value, by_parameters)
    }

    fn rsample_vjp(
        &self,
        cx: &Context,
        draws: &Values<T>,
        cotangents: &View<T>,
        by_parameters: &mut [Option<&mut [T]>],
    ) -> Result<()> {
        self.pathwise_gradients(cx, draws, cotangents, by_parameters)
    }

    fn entropy(&self, cx: &Context, out: &mut [T]) -> Result<()> {
        if self.log_space() {
            return self.entropies(cx, out);
        }
        Err(Error::Unsupported(
            "the entropy has no closed form on the simplex, though ExpRelaxedCategorical's has",
        ))
    }

    fn statistic(&self, _: &Context, _: Statistic, _: &mut [T]) -> Result<()> {
        Err(Error::Unsupported(
            "the moments and mode of a relaxed distribution have no closed form",
        ))
    }

    fn kl(&self, _: &Context, _: &dyn Family<T>, _: &[usize], _: &mut [T]) -> Result<()> {
        Err(Error::Unsupported("the KL divergence of relaxed distributions has no closed form"))
    }

    fn categories(&self) -> Result<&dyn Categories<T>> {
        Ok(&self.categorical)
    }
}
