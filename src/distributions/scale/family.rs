//! Any scale law, over arrays of parameters.

use std::fmt;
use std::marker::PhantomData;
use std::sync::Arc;

use smallvec::SmallVec;

use super::kernels::{BoxedSampler, Kernels, KernelsOf, LogSpaceTerms};
use super::law::ScaleLaw;
use super::parameters::{MAX_PARAMETERS, Parameters};
use super::scorer::Table;
use crate::batch::{
    BLOCK, Broadcast, ByArgument, Context, Cost, Parameter, Rows, count, write_gradients,
};
use crate::bijector::Bijector;
use crate::error::{Error, Result};
use crate::family::calls::draws_shape;
use crate::family::{
    Arguments, Curve, Family, OTHER_CLASS, Shared, Statistic, Values, same_family,
};
use crate::math::{Float, Slot, lanewise, write_zeros};
use crate::random::{Draws, Purpose};
use crate::support::Support;

/// A batch of distributions of one law.
#[derive(Clone)]
pub struct ScaleFamily<T: Float> {
    pub name: &'static str,
    pub kernels: &'static dyn Kernels<T>,
    pub parameters: SmallVec<[Parameter<T>; MAX_PARAMETERS]>,
    pub(super) term_tables: [Table<T>; MAX_PARAMETERS],
    pub(super) derivative_tables: [Table<T>; MAX_PARAMETERS],
    batch: Broadcast,
}

impl<T: Float> ScaleFamily<T> {
    pub(super) fn build<L: ScaleLaw<N>, const N: usize>(
        cx: &Context,
        arguments: Arguments<T>,
    ) -> Result<Shared<T>> {
        const { assert!(N <= MAX_PARAMETERS) };
        let (mut parameters, mut batch) = (SmallVec::new(), Broadcast::default());
        for parameter in arguments.parameters {
            let parameter = parameter.check(cx)?;
            batch = batch.with(parameter.name(), &parameter.batch())?;
            parameters.push(parameter);
        }
        let (name, kernels) = (arguments.definition.name, &KernelsOf::<L, N>(PhantomData));
        let (term_tables, derivative_tables) = Default::default();
        Ok(Arc::new(Self { name, kernels, parameters, term_tables, derivative_tables, batch }))
    }

    /// Refuses known standard deviations.
    pub fn require_density(&self) -> Result<()> {
        self.kernels.no_density().map_or(Ok(()), |reason| Err(Error::Unsupported(reason)))
    }

    /// Reads the parameters for the elements of `shape` from `first` on.
    pub fn gather(&self, shape: &[usize], first: usize) -> Parameters<'_, T> {
        Parameters(self.parameters.iter().map(|it| it.gather(shape, first)).collect())
    }

    /// The σ of a covariance's rows, where `shape` ends with the rows and `per_draw` of them make
    /// one draw.
    pub fn prior_sampler(
        &self,
        draws: &Draws,
        shape: &[usize],
        per_draw: usize,
        first: usize,
    ) -> Sampler<'_, T> {
        let address = draws.address(self.kernels.owners()[1], per_draw, first);
        let draw = self.kernels.sampler(address, Purpose::CovarianceScale);
        Sampler { draw, parameters: self.gather(shape, first) }
    }

    /// Fills `out` with `kernel(parameters, out)` for the distinct distributions, a block at a time.
    fn summarize(
        &self,
        cx: &Context,
        out: &mut [T],
        kernel: impl Fn(&[&[T]], &mut [T]) + Sync,
    ) -> Result<()> {
        cx.for_each(Rows::new(out, 1), Cost::scalar(10), |first, run, _| {
            let mut parameters = self.gather(&self.batch.distinct, first);
            for out in run.data.chunks_mut(BLOCK) {
                kernel(&parameters.take(out.len()), out);
            }
            Ok(())
        })
    }

    fn densities(
        &self,
        cx: &Context,
        values: &Values<T>,
        log: bool,
        out: &mut [Slot<T>],
    ) -> Result<()> {
        cx.for_each(Rows::new(out, 1), Cost::elementary::<T>(1), |first, run, _| {
            let mut x = values.events.gather(values.shape, first);
            let mut scorer = self.scorer(values.shape, first);
            for out in run.data.chunks_mut(BLOCK) {
                scorer.densities(x.take(out.len()), log, out);
            }
            Ok(())
        })
    }
}

/// Consecutive draws.
pub struct Sampler<'a, T> {
    draw: BoxedSampler<T>,
    parameters: Parameters<'a, T>,
}

impl<T: Float> Sampler<'_, T> {
    pub fn fill(&mut self, out: &mut [T]) {
        for block in out.chunks_mut(BLOCK) {
            (self.draw)(&self.parameters.take(block.len()), block);
        }
    }
}

impl<T: Float> Family<T> for ScaleFamily<T> {
    fn batch(&self) -> &Broadcast {
        &self.batch
    }

    fn event_shape(&self) -> &[usize] {
        &[]
    }

    fn support(&self) -> Support {
        self.kernels.support()
    }

    fn parameters(&self) -> Vec<&Parameter<T>> {
        self.parameters.iter().collect()
    }

    fn sample(&self, cx: &Context, draws: &Draws, out: &mut [Slot<T>]) -> Result<()> {
        let (shape, per_draw) = (draws_shape(self, draws), count(&self.batch.shape));
        cx.for_each(Rows::new(out, 1), Cost::variates::<f64>(1), |first, run, _| {
            let address = draws.address(self.kernels.owners()[0], per_draw, first);
            let draw = self.kernels.sampler(address, Purpose::Scale);
            let mut sampler = Sampler { draw, parameters: self.gather(&shape, first) };
            run.data.chunks_mut(BLOCK).for_each(|out| sampler.fill(write_zeros(out)));
            Ok(())
        })
    }

    fn draw_by_inversion(&self, uniform: &mut dyn FnMut() -> f64) -> Option<T> {
        let parameters: SmallVec<[T; MAX_PARAMETERS]> =
            self.parameters.iter().map(|it| it.data()[0]).collect();
        self.kernels.draw_by_inversion(uniform, &parameters)
    }

    fn log_prob(&self, cx: &Context, values: &Values<T>, out: &mut [Slot<T>]) -> Result<()> {
        self.densities(cx, values, true, out)
    }

    fn prob(&self, cx: &Context, values: &Values<T>, out: &mut [Slot<T>]) -> Result<()> {
        self.densities(cx, values, false, out)
    }

    fn curve(
        &self,
        cx: &Context,
        curve: Curve,
        values: &Values<T>,
        out: &mut [Slot<T>],
    ) -> Result<()> {
        cx.for_each(Rows::new(out, 1), self.kernels.curve_cost(), |first, run, _| {
            let mut x = values.events.gather(values.shape, first);
            let mut parameters = self.gather(values.shape, first);
            run.data.chunks_mut(BLOCK).try_for_each(|out| {
                let out = write_zeros(out);
                self.kernels.curve(curve, x.take(out.len()), &parameters.take(out.len()), out)
            })
        })
    }

    fn log_prob_grad(
        &self,
        cx: &Context,
        values: &Values<T>,
        by_value: Option<&mut [T]>,
        by_parameters: &mut [Option<&mut [T]>],
    ) -> Result<()> {
        let Values { events, shape, .. } = values;
        let by_value = by_value.map(|out| ByArgument { out, shape: events.shape(), width: 1 });
        let mut wanted = [by_value, None, None];
        for ((room, out), it) in wanted[1..].iter_mut().zip(by_parameters).zip(&self.parameters) {
            *room = out.as_mut().map(|out| ByArgument { out, shape: it.shape(), width: 1 });
        }
        write_gradients(cx, shape, Cost::elementary::<T>(2), 1, wanted, &|results, mut outs, _| {
            let mut x = events.gather(shape, results.start);
            let mut scorer = self.differentiator(shape, results.start);
            for start in results.clone().step_by(BLOCK) {
                let length = BLOCK.min(results.end - start);
                let [by_x, by_parameters @ ..] =
                    &mut outs.each_mut().map(|out| out.as_mut()?.split_off_mut(..length));
                scorer.gradients(x.take(length), by_x.take(), by_parameters);
            }
            Ok(())
        })
    }

    fn entropy(&self, cx: &Context, out: &mut [T]) -> Result<()> {
        self.summarize(cx, out, |parameters, out| self.kernels.entropies(parameters, out))
    }

    fn statistic(&self, cx: &Context, statistic: Statistic, out: &mut [T]) -> Result<()> {
        self.summarize(cx, out, |parameters, out| {
            self.kernels.statistics(statistic, parameters, out)
        })
    }

    fn kl(
        &self,
        cx: &Context,
        other: &dyn Family<T>,
        shape: &[usize],
        out: &mut [T],
    ) -> Result<()> {
        let other: &Self = same_family(other)?;
        if other.name != self.name {
            return Err(OTHER_CLASS);
        }
        cx.for_each(Rows::new(out, 1), Cost::elementary::<T>(2), |first, run, _| {
            let (mut p, mut q) = (self.gather(shape, first), other.gather(shape, first));
            let mut blocks = run.data.chunks_mut(BLOCK);
            blocks.try_for_each(|out| {
                self.kernels.divergences(&p.take(out.len()), &q.take(out.len()), out)
            })
        })
    }

    fn bijector(&self) -> Result<Bijector> {
        Ok(Bijector::exp())
    }

    /// The point is ln x, which is also the log-Jacobian.
    fn unconstrained(
        &self,
        cx: &Context,
        points: &Values<T>,
        jacobian: bool,
        log_prob: &mut [T],
        gradient: &mut [T],
    ) -> Result<()> {
        let results = (Rows::new(log_prob, 1), Rows::new(gradient, 1));
        cx.for_each(results, Cost::elementary::<T>(3), |first, (log_prob, gradient), _| {
            let mut ln_x = points.events.gather(points.shape, first);
            let mut scorer = self.scorer(points.shape, first);
            let mut x = vec![T::ZERO; BLOCK.min(log_prob.data.len())];
            for (log_prob, gradient) in
                log_prob.data.chunks_mut(BLOCK).zip(gradient.data.chunks_mut(BLOCK))
            {
                let (ln_x, x) = (ln_x.take(log_prob.len()), &mut x[..log_prob.len()]);
                lanewise!(x, |ln_x| ln_x.exp());
                let out = LogSpaceTerms {
                    log_density: Some(log_prob),
                    by_ln_x: Some(gradient),
                    ..Default::default()
                };
                scorer.in_log_space(x, ln_x, out);
                if jacobian {
                    lanewise!(log_prob, |log_prob, ln_x| log_prob + ln_x);
                    lanewise!(gradient, |gradient| gradient + 1.0);
                }
            }
            Ok(())
        })
    }
}

impl<T: Float> fmt::Debug for ScaleFamily<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{:?}", self.name, self.parameters)
    }
}
