//! `_core.Family`: a batch of distributions of any class, in either precision.

use std::any::Any;

use numpy::PyUntypedArray;
use pyo3::prelude::*;
use pyo3::types::PyTuple;

use super::Object;
use super::arguments::{self, Request, unknown};
use super::bijector::PyBijector;
use super::input::{Input, Precision, typed, with_labels};
use super::output::NewArray;
use super::parameter::Offer;
use crate::batch::Cache;
use crate::bijector::Bijector;
use crate::distributions::categorical::weights::Given;
use crate::distributions::categorical::{CategoricalBatch, PerCategory};
use crate::distributions::family::{Argument, Family, NO_DERIVATIVE, Quantity, Statistic};
use crate::distributions::half_cauchy::HalfCauchyBatch;
use crate::distributions::lkj::{Form, LkjBatch};
use crate::distributions::relaxed::RelaxedBatch;
use crate::error::{Error, Result};
use crate::math::Real;
use crate::matrix::MAX_DIM;

/// Each constructor takes one more parameter, in the `dtype` that NumPy's classes would, and keeps
/// a copy unless it may be `shared`.
#[pyclass(name = "Family", module = "elliptope._core", frozen)]
pub struct PyFamily {
    batch: Batch,
    /// Whether the values of a categorical are labels, not one-hot vectors.
    labels: bool,
    /// The array that holds the constructor's parameter.
    #[pyo3(get)]
    parameter: Py<PyUntypedArray>,
}

enum Batch {
    /// With its widened twin, for values that `f32` cannot hold.
    Single(Box<dyn Family<f32>>, Cache<Box<dyn Family<f64>>>),
    Double(Box<dyn Family<f64>>),
}

/// Finds the batch of one precision.
trait Holds<T: Real> {
    fn new(family: impl Family<T>) -> Self;
    fn get(&self) -> Result<&dyn Family<T>>;
}

impl Holds<f32> for Batch {
    fn new(family: impl Family<f32>) -> Self {
        Self::Single(Box::new(family), Cache::default())
    }

    fn get(&self) -> Result<&dyn Family<f32>> {
        match self {
            Self::Single(family, _) => Ok(family.as_ref()),
            Self::Double(_) => {
                Err(Error::Unsupported("the parts of a distribution must have one dtype"))
            }
        }
    }
}

impl Holds<f64> for Batch {
    fn new(family: impl Family<f64>) -> Self {
        Self::Double(Box::new(family))
    }

    fn get(&self) -> Result<&dyn Family<f64>> {
        Ok(match self {
            Self::Single(family, twin) => twin.get_or_make(|| family.widen())?.as_ref(),
            Self::Double(family) => family.as_ref(),
        })
    }
}

impl PyFamily {
    fn new<T: Real>(family: impl Family<T>, parameter: Offer) -> Self
    where
        Batch: Holds<T>,
    {
        Self { batch: Batch::new(family), labels: false, parameter: parameter.kept.unbind() }
    }

    fn get<T: Real>(&self) -> Result<&dyn Family<T>>
    where
        Batch: Holds<T>,
    {
        self.batch.get()
    }

    #[cfg(feature = "gpu")]
    pub(super) fn float32_lkj(&self) -> Option<&LkjBatch<f32>> {
        self.get::<f32>().and_then(class).ok()
    }

    /// Labels are never rounded, so only their dtype can matter.
    fn precision_for(&self, value: &Input) -> Precision {
        if self.labels && value.precision() == Precision::Narrowed {
            Precision::Single
        } else {
            value.precision()
        }
    }

    fn precision(&self) -> Precision {
        if matches!(self.batch, Batch::Single(..)) { Precision::Single } else { Precision::Double }
    }
}

/// A batch as the class that a method belongs to.
fn class<F: Any, T: Real>(family: &dyn Family<T>) -> Result<&F> {
    (family as &dyn Any).downcast_ref().ok_or(Error::Unsupported("this class has no such method"))
}

/// The categorical that a batch is, or relaxes.
fn categorical<T: Real>(family: &dyn Family<T>) -> Result<&CategoricalBatch<T>> {
    class(family)
        .or_else(|_| class::<RelaxedBatch<T>, T>(family).map(|relaxed| &relaxed.categorical))
}

/// Returns what the body writes to `out`, given the batch in a precision as `family`.
macro_rules! compute {
    ($self:ident, $py:expr, $precision:expr, |$family:ident, $out:ident| $body:expr) => {{
        let precision = $self.precision().max($precision);
        typed!(precision, |T| {
            let ($family, mut result) = ($self.get::<T>()?, NewArray::<T>::new($py));
            let $out = &mut result;
            $body?;
            result.finish(precision)
        })
    }};
}

#[pymethods]
impl PyFamily {
    #[staticmethod]
    #[pyo3(signature = (scale, dtype = None, *, shared = false))]
    fn half_cauchy<'py>(
        scale: &Object<'py>,
        dtype: Option<&Object<'py>>,
        shared: bool,
    ) -> PyResult<Self> {
        let mut scale = Offer::new("scale", scale, dtype, shared)?;
        typed!(scale.precision(), |T| Ok(Self::new(
            HalfCauchyBatch::<T>::new(scale.intake(0)?)?,
            scale
        )))
    }

    #[staticmethod]
    #[pyo3(signature = (dim, full, scale_prior, concentration, dtype = None, *, shared = false))]
    fn lkj<'py>(
        dim: &Object,
        full: bool,
        scale_prior: Option<&Self>,
        concentration: &Object<'py>,
        dtype: Option<&Object<'py>>,
        shared: bool,
    ) -> PyResult<Self> {
        let dim = arguments::integer("dim", dim, 2, MAX_DIM)? as usize;
        let form = if full { Form::Full } else { Form::Factor };
        let mut eta = Offer::new("concentration", concentration, dtype, shared)?;
        typed!(eta.precision(), |T| {
            let prior = scale_prior.map(|prior| class(prior.get::<T>()?).cloned()).transpose()?;
            Ok(Self::new(LkjBatch::<T>::new(dim, form, eta.intake(0)?, prior)?, eta))
        })
    }

    #[staticmethod]
    #[pyo3(signature = (labels, given, weights, dtype = None, *, shared = false))]
    fn categorical<'py>(
        labels: bool,
        given: &str,
        weights: &Object<'py>,
        dtype: Option<&Object<'py>>,
        shared: bool,
    ) -> PyResult<Self> {
        let (name, given) =
            if given == "logits" { ("logits", Given::Logits) } else { ("probs", Given::Probs) };
        let mut weights = Offer::new(name, weights, dtype, shared)?;
        typed!(weights.precision(), |T| {
            let batch = CategoricalBatch::<T>::new(weights.intake(1)?, given)?;
            Ok(Self { labels, ..Self::new(batch, weights) })
        })
    }

    #[staticmethod]
    #[pyo3(signature = (one_hot, log_space, temperature, dtype = None, *, shared = false))]
    fn relaxed<'py>(
        one_hot: &Self,
        log_space: bool,
        temperature: &Object<'py>,
        dtype: Option<&Object<'py>>,
        shared: bool,
    ) -> PyResult<Self> {
        let mut tau = Offer::new("temperature", temperature, dtype, shared)?;
        typed!(tau.precision(), |T| {
            let one_hot = categorical(one_hot.get::<T>()?)?.clone();
            Ok(Self::new(RelaxedBatch::<T>::new(tau.intake(0)?, one_hot, log_space)?, tau))
        })
    }

    #[getter]
    fn batch_shape<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyTuple>> {
        typed!(self.precision(), |T| PyTuple::new(py, self.get::<T>()?.batch_shape()))
    }

    #[getter]
    fn event_shape<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyTuple>> {
        typed!(self.precision(), |T| PyTuple::new(
            py,
            if self.labels { &[] } else { self.get::<T>()?.event_shape() }
        ))
    }

    fn sample<'py>(
        &self,
        sample_shape: &Object<'py>,
        rng: &Object<'py>,
        start: &Object<'py>,
        out: &Object<'py>,
    ) -> PyResult<Object<'py>> {
        let request = Request::new(sample_shape, rng, start)?;
        typed!(self.precision(), |T| if self.labels {
            let mut out = NewArray::<i64>::or_given(out);
            categorical(self.get::<T>()?)?.sample_labels(&request.draws()?, &mut out)?;
            out.into_object()
        } else {
            let mut out = NewArray::or_given(out);
            self.get::<T>()?.sample(&request.draws()?, &mut out)?;
            out.into_object()
        })
    }

    fn sample_quadratic_form<'py>(
        &self,
        weights: &Object<'py>,
        sample_shape: &Object<'py>,
        rng: &Object<'py>,
        start: &Object<'py>,
        out: &Object<'py>,
    ) -> PyResult<Object<'py>> {
        let (request, mut weights) =
            (Request::new(sample_shape, rng, start)?, Input::new("weights", weights)?);
        typed!(self.precision(), |T| {
            let (lkj, mut out) = (class::<LkjBatch<T>, T>(self.get()?)?, NewArray::or_given(out));
            lkj.sample_quadratic_form(&weights.view(2)?, &request.draws()?, &mut out)?;
            out.into_object()
        })
    }

    /// The log-density, or else the density.
    fn density<'py>(
        &self,
        value: &Object<'py>,
        validate: bool,
        log: bool,
    ) -> PyResult<Object<'py>> {
        let (py, mut value) = (value.py(), Input::new("value", value)?);
        compute!(self, py, self.precision_for(&value), |family, out| {
            if self.labels {
                with_labels!(value, |labels| categorical(family)?
                    .score_labels(labels, validate, log, out))
            } else {
                let value = &value.view(family.dense_axes(validate))?;
                if log {
                    family.log_prob(value, validate, out)
                } else {
                    family.prob(value, validate, out)
                }
            }
        })
    }

    /// "cdf", "sf", "icdf" or "isf".
    fn curve<'py>(&self, name: &str, value: &Object<'py>) -> PyResult<Object<'py>> {
        let (py, curve, mut value) =
            (value.py(), arguments::curve(name)?, Input::new("value", value)?);
        compute!(self, py, value.precision(), |family, out| {
            class::<HalfCauchyBatch<_>, _>(family)?.curve(curve, &value.view(0)?, out)
        })
    }

    /// A quantity that depends on the parameters alone.
    fn statistic<'py>(&self, py: Python<'py>, name: &str) -> PyResult<Object<'py>> {
        if self.labels && name == "mode" {
            let mut out = NewArray::new(py);
            typed!(self.precision(), |T| categorical(self.get::<T>()?)?.modes(&mut out))?;
            return out.into_object();
        }
        compute!(self, py, Precision::Single, |family, out| match name {
            "entropy" => family.entropy(out),
            "probs" => categorical(family)?.per_category(PerCategory::Probs, out),
            "normalized_logits" =>
                categorical(family)?.per_category(PerCategory::NormalizedLogits, out),
            _ if self.labels => categorical(family)?.undefined(out),
            "mean" => family.statistic(Statistic::Mean, out),
            "mode" => family.statistic(Statistic::Mode, out),
            "variance" => family.statistic(Statistic::Variance, out),
            "stddev" => family.statistic(Statistic::Stddev, out),
            _ => return Err(unknown("quantity", name)),
        })
    }

    fn kl<'py>(&self, py: Python<'py>, other: &Self) -> PyResult<Object<'py>> {
        compute!(self, py, other.precision(), |family, out| family.kl(other.get()?, out))
    }

    /// The gradient by the argument `by` of Σ cotangent · quantity. The quantity is taken `at` a
    /// value or a draw, at the other family of a divergence, or at `None`.
    fn vjp<'py>(
        &self,
        quantity: &str,
        at: &Object<'py>,
        by: &str,
        cotangent: &Object<'py>,
    ) -> PyResult<Object<'py>> {
        let (py, by, mut cotangent) =
            (at.py(), arguments::argument(by)?, Input::new("cotangent", cotangent)?);
        let other = at.cast::<Self>().ok().map(Bound::get);
        if other.is_some() || at.is_none() {
            let precision =
                other.map_or(Precision::Single, Self::precision).max(cotangent.precision());
            return compute!(self, py, precision, |family, out| {
                let (of, rank) = match (quantity, other) {
                    ("entropy", _) => (Quantity::Entropy, 0),
                    ("probs" | "mean", _) => (Quantity::Statistic(Statistic::Mean), 1),
                    ("variance", _) => (Quantity::Statistic(Statistic::Variance), 1),
                    ("stddev", _) => (Quantity::Statistic(Statistic::Stddev), 1),
                    ("normalized_logits", _) => (Quantity::NormalizedLogits, 1),
                    ("kl_to", Some(other)) => (Quantity::KlTo(other.get()?), 0),
                    ("kl_from", Some(other)) => (Quantity::KlFrom(other.get()?), 0),
                    _ => return Err(NO_DERIVATIVE.into()),
                };
                family.vjp(of, by, &cotangent.view(rank)?, out)
            });
        }
        let mut value = Input::new("value", at)?;
        compute!(self, py, self.precision_for(&value).max(cotangent.precision()), |family, out| {
            let rank = family.event_shape().len();
            match quantity {
                _ if self.labels && by != Argument::Weights => Err(NO_DERIVATIVE),
                "log_prob" if self.labels => with_labels!(value, |labels| {
                    categorical(family)?.labels_vjp(labels, &cotangent.view(0)?, out)
                }),
                "log_prob" => {
                    family.vjp(Quantity::LogProb(&value.view(rank)?), by, &cotangent.view(0)?, out)
                }
                "rsample" => {
                    family.vjp(Quantity::Draws(&value.view(rank)?), by, &cotangent.view(rank)?, out)
                }
                _ => {
                    let value = value.view(0)?;
                    family.vjp(
                        Quantity::Curve(arguments::curve(quantity)?, &value),
                        by,
                        &cotangent.view(0)?,
                        out,
                    )
                }
            }
        })
    }

    fn bijector(&self) -> PyResult<PyBijector> {
        let bijector = typed!(self.precision(), |T| {
            class(self.get::<T>()?).map_or(Ok(Bijector::exp()), LkjBatch::<T>::bijector)
        });
        Ok(PyBijector(bijector?, self.precision()))
    }

    fn unconstrained<'py>(
        &self,
        x: &Object<'py>,
        jacobian: bool,
    ) -> PyResult<(Object<'py>, Object<'py>)> {
        let (py, mut x) = (x.py(), Input::new("x", x)?);
        let precision = self.precision().max(x.precision());
        typed!(precision, |T| {
            let (family, x) = (self.get::<T>()?, x.view(1)?);
            let (mut logp, mut grad) = (NewArray::new(py), NewArray::new(py));
            match class::<LkjBatch<T>, T>(family) {
                Ok(lkj) => lkj.unconstrained(&x, jacobian, &mut logp, &mut grad),
                _ => class::<HalfCauchyBatch<T>, T>(family)?
                    .unconstrained(&x, jacobian, &mut logp, &mut grad),
            }?;
            Ok((logp.finish(precision)?, grad.finish(precision)?))
        })
    }
}
