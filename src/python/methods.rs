//! What Python can ask of a `_core.Family`. Each method picks a precision, and makes one call.

use numpy::PyArrayDescr;
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyTuple};

use super::arguments::{self, Request, unknown};
use super::array::{Precision, typed};
use super::bijector::PyBijector;
use super::family::PyFamily;
use super::input::Input;
use super::output::NewArray;
use super::parameter::{descriptor, positive_number, require_in_range};
use super::{Object, call};
use crate::batch::{Constraint, Output, join};
use crate::distributions::matrices::sample_quadratic_forms;
use crate::distributions::multivariate::{DataSet, sample_data};
use crate::family::calls::{self, Out, Score, Table, draws_shape};
use crate::family::{Checks, Curve, LabelsOut, Statistic};
use crate::math::Float;
use crate::random::Draws;
use crate::support::{Support, label};

#[pymethods]
impl PyFamily {
    fn parameter<'py>(&self, py: Python<'py>, name: &str) -> PyResult<Object<'py>> {
        if let Some(place) = self.definition.parameters.iter().position(|it| it.name == name) {
            return self.given(py, place);
        }
        // One that the family worked out from those that it was given is copied.
        typed!(self.precision(), |T| {
            let own = self.own::<T>().parameters().into_iter().find(|it| it.name() == name);
            let own = own.ok_or_else(|| unknown("parameter", name))?;
            let stored = own.layout.stored_events(own.declaration.event_rank);
            let mut copy = NewArray::<T>::new(py);
            call(|cx| copy.zeros(cx, &stored))?.copy_from_slice(own.data());
            py.import("numpy")?.call_method1("broadcast_to", (copy.into_object()?, own.shape()))
        })
    }

    #[getter]
    fn dtype<'py>(&self, py: Python<'py>) -> Bound<'py, PyArrayDescr> {
        descriptor(py, self.precision())
    }

    #[getter]
    fn batch_shape<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyTuple>> {
        PyTuple::new(py, typed!(self.precision(), |T| &self.own::<T>().batch().shape))
    }

    #[getter]
    fn event_shape<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyTuple>> {
        PyTuple::new(py, typed!(self.precision(), |T| self.own::<T>().event_shape()))
    }

    fn sample<'py>(
        &self,
        sample_shape: &Object<'py>,
        seed: &Object<'py>,
        start: &Object<'py>,
        out: &Object<'py>,
    ) -> PyResult<Object<'py>> {
        let request = Request::new(sample_shape, seed, start)?;
        call(|cx| {
            typed!(self.precision(), |T| {
                let (family, draws) = (self.own::<T>(), &request.draws()?);
                if self.has_labels() {
                    let mut out = NewArray::or_given(out);
                    let labels = LabelsOut::Integers(out.slots(&draws_shape(family, draws))?);
                    family.categories()?.sample_labels(cx, draws, labels)?;
                    return out.into_object();
                }
                let mut out = NewArray::or_given(out);
                calls::sample(cx, family, draws, &mut out)?;
                out.into_object()
            })
        })
    }

    /// Cholesky factors or, given `weights`, their quadratic forms.
    fn sample_factors<'py>(
        &self,
        weights: Option<&Object<'py>>,
        sample_shape: &Object<'py>,
        seed: &Object<'py>,
        start: &Object<'py>,
        out: &Object<'py>,
    ) -> PyResult<Object<'py>> {
        let request = Request::new(sample_shape, seed, start)?;
        let weights = weights.map(|weights| Input::new("weights", weights)).transpose()?;
        call(|cx| {
            typed!(self.precision(), |T| {
                let (law, draws) = (self.own::<T>().matrix_law()?, &request.draws()?);
                let mut out = NewArray::or_given(out);
                if let Some(mut weights) = weights {
                    require_in_range::<T>(cx, &mut weights, Constraint::Finite)?;
                    sample_quadratic_forms(cx, law, &weights.view(cx, 2)?, draws, &mut out)?;
                } else {
                    let shape = join(&draws_shape(law, draws), law.event_shape());
                    law.sample_factors(cx, draws, out.slots(&shape)?)?;
                }
                out.into_object()
            })
        })
    }

    /// The factors, and so many `rows` of data under each, or those that are in the slice `window`.
    fn sample_data<'py>(
        &self,
        rows: &Object<'py>,
        window: (usize, usize),
        df: Option<&Object<'py>>,
        sample_shape: &Object<'py>,
        seed: &Object<'py>,
        start: &Object<'py>,
    ) -> PyResult<(Object<'py>, Object<'py>)> {
        let (py, request) = (rows.py(), Request::new(sample_shape, seed, start)?);
        let rows = arguments::integer("rows", rows, 0, Draws::LIMIT)? as usize;
        let mut df = df.map(|df| Input::new("df", df)).transpose()?;
        call(|cx| {
            typed!(self.precision(), |T| {
                let df = df.as_mut().map(|df| positive_number::<T>(cx, df)).transpose()?;
                let (mut factors, mut data) = (NewArray::new(py), NewArray::new(py));
                let law = self.own::<T>().matrix_law()?;
                let set = DataSet { rows, wanted: window.0..window.1.min(rows), df };
                sample_data(cx, law, &request.draws()?, &set, &mut factors, &mut data)?;
                Ok((factors.into_object()?, data.into_object()?))
            })
        })
    }

    /// The method with this name, of those that give a number for each value.
    fn score<'py>(&self, name: &str, value: &Object<'py>, validate: bool) -> PyResult<Object<'py>> {
        let score = match name {
            "log_prob" => Score::LogProb,
            "prob" => Score::Prob,
            "cdf" => Score::Curve(Curve::Cdf),
            "sf" => Score::Curve(Curve::Sf),
            "icdf" => Score::Curve(Curve::Icdf),
            "isf" => Score::Curve(Curve::Isf),
            _ => return Err(unknown("quantity", name)),
        };
        let (py, mut value) = (value.py(), Input::new("value", value)?);
        call(|cx| {
            let (precision, checks) = (self.precision_for(&value), self.checks(&value, validate));
            typed!(precision, |T| {
                let (family, mut out) = (self.get::<T>(cx, py)?, NewArray::new(py));
                if self.has_labels() {
                    let (choice, labels) = (family.categories()?, value.labels(cx)?);
                    let log = matches!(score, Score::LogProb);
                    calls::score_labels(cx, choice, &labels, validate, log, &mut out)?;
                } else {
                    let value = value.view(cx, family.dense_axes(validate))?;
                    calls::score(cx, family, score, &value, checks, &mut out)?;
                }
                out.finish(cx, precision)
            })
        })
    }

    /// The gradients by "value", unless that is a label, and by each parameter under its own name.
    fn log_prob_grad<'py>(
        &self,
        value: &Object<'py>,
        validate: bool,
    ) -> PyResult<Bound<'py, PyDict>> {
        let (py, mut value) = (value.py(), Input::new("value", value)?);
        let gradients = PyDict::new(py);
        call(|cx| {
            let (precision, checks) = (self.precision_for(&value), self.checks(&value, validate));
            typed!(precision, |T| {
                let (family, mut by_value) = (self.get::<T>(cx, py)?, NewArray::new(py));
                let parameters = family.parameters();
                let mut by_each: Vec<_> = parameters.iter().map(|_| NewArray::new(py)).collect();
                if self.has_labels() {
                    let (choice, labels) = (family.categories()?, value.labels(cx)?);
                    if validate {
                        label::verify(cx, choice.count(), &labels)?;
                    }
                    calls::labels_grad(cx, choice, &labels, &mut by_each[0])?;
                } else {
                    let value = value.view(cx, family.event_shape().len())?;
                    let mut outs: Vec<_> =
                        by_each.iter_mut().map(|it| Some(it as Out<T>)).collect();
                    calls::log_prob_grad(
                        cx,
                        family,
                        &value,
                        checks,
                        Some(&mut by_value),
                        &mut outs,
                    )?;
                    gradients.set_item("value", by_value.finish(cx, precision)?)?;
                }
                for (parameter, out) in parameters.iter().zip(by_each) {
                    gradients.set_item(parameter.name(), out.finish(cx, precision)?)?;
                }
            });
            Ok(gradients)
        })
    }

    /// A quantity that depends on the parameters alone.
    fn statistic<'py>(&self, py: Python<'py>, name: &str) -> PyResult<Object<'py>> {
        call(|cx| {
            typed!(self.precision(), |T| {
                let (family, mut out) = (self.own::<T>(), NewArray::new(py));
                match name {
                    "mode" if self.has_labels() => {
                        let mut labels = NewArray::new(py);
                        calls::modes(cx, family.categories()?, &mut labels)?;
                        return labels.into_object();
                    }
                    "entropy" => calls::entropy(cx, family, &mut out),
                    "probs" => calls::table(cx, family.categories()?, Table::Probs, &mut out),
                    "normalized_logits" => {
                        calls::table(cx, family.categories()?, Table::NormalizedLogits, &mut out)
                    }
                    "mean" => calls::statistic(cx, family, Statistic::Mean, &mut out),
                    "mode" => calls::statistic(cx, family, Statistic::Mode, &mut out),
                    "variance" => calls::statistic(cx, family, Statistic::Variance, &mut out),
                    "stddev" => calls::statistic(cx, family, Statistic::Stddev, &mut out),
                    _ => return Err(unknown("quantity", name)),
                }?;
                out.into_object()
            })
        })
    }

    fn kl<'py>(&self, py: Python<'py>, other: &Self) -> PyResult<Object<'py>> {
        call(|cx| {
            typed!(self.precision().max(other.precision()), |T| {
                let mut out = NewArray::new(py);
                calls::kl::<T>(cx, self.get(cx, py)?, other.get(cx, py)?, &mut out)?;
                out.into_object()
            })
        })
    }

    fn bijector(&self) -> PyResult<PyBijector> {
        Ok(PyBijector(typed!(self.precision(), |T| self.own::<T>().bijector()?), self.precision()))
    }

    fn unconstrained<'py>(
        &self,
        x: &Object<'py>,
        jacobian: bool,
    ) -> PyResult<(Object<'py>, Object<'py>)> {
        let (py, mut x) = (x.py(), Input::new("x", x)?);
        call(|cx| {
            let precision = self.precision_for(&x);
            typed!(precision, |T| {
                let (mut log_prob, mut gradient) = (NewArray::new(py), NewArray::new(py));
                let (family, x) = (self.get::<T>(cx, py)?, x.view(cx, 1)?);
                calls::unconstrained(cx, family, &x, jacobian, &mut log_prob, &mut gradient)?;
                Ok((log_prob.finish(cx, precision)?, gradient.finish(cx, precision)?))
            })
        })
    }
}

impl PyFamily {
    /// Whether its values are labels.
    fn has_labels(&self) -> bool {
        matches!(typed!(self.precision(), |T| self.own::<T>().support()), Support::Labels(_))
    }

    fn precision_for(&self, value: &Input) -> Precision {
        match value.precision() {
            // Labels are never rounded, so only their dtype can matter.
            Precision::Narrowed if self.has_labels() => self.precision(),
            precision => precision.max(self.precision()),
        }
    }

    fn checks(&self, value: &Input, validate: bool) -> Checks {
        Checks { validate, underflow: typed!(self.precision(), |T| T::TINY).max(value.tiny()) }
    }
}
