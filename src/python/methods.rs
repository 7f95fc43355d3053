//! What Python can ask of a `_core.Family`. Each method picks a precision, and makes one call.

use numpy::PyArrayDescr;
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyTuple};

use super::arguments::{self, Request, unknown};
use super::array::{Precision, typed};
use super::bijector::PyBijector;
use super::family::{Held, PyFamily};
use super::input::Input;
use super::output::NewArray;
use super::parameter::{positive_number, require_in_range};
use super::{Object, call};
use crate::batch::{Constraint, Context, Output, join};
use crate::distributions::matrices::sample_quadratic_forms;
use crate::distributions::multivariate::sample_data;
use crate::family::calls::{self, Out, Score, Table, draws_shape};
use crate::family::{Checks, LabelsOut, Statistic};
use crate::math::Float;
use crate::random::Draws;

#[pymethods]
impl PyFamily {
    fn parameter<'py>(&self, py: Python<'py>, name: &str) -> PyResult<Object<'py>> {
        self.parameter_named(py, name)
    }

    #[getter]
    fn dtype<'py>(&self, py: Python<'py>) -> Bound<'py, PyArrayDescr> {
        self.descriptor(py)
    }

    #[getter]
    fn batch_shape<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyTuple>> {
        PyTuple::new(py, self.shapes().0)
    }

    #[getter]
    fn event_shape<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyTuple>> {
        PyTuple::new(py, self.shapes().1)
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
                let (family, draws) = (self.get::<T>(cx, out.py())?, &request.draws()?);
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

    fn sample_cholesky<'py>(
        &self,
        sample_shape: &Object<'py>,
        seed: &Object<'py>,
        start: &Object<'py>,
        out: &Object<'py>,
    ) -> PyResult<Object<'py>> {
        let request = Request::new(sample_shape, seed, start)?;
        call(|cx| {
            typed!(self.precision(), |T| {
                let (law, draws) = (self.get::<T>(cx, out.py())?.matrix_law()?, &request.draws()?);
                let (shape, mut out) =
                    (join(&draws_shape(law, draws), law.event_shape()), NewArray::or_given(out));
                law.sample_factors(cx, draws, out.slots(&shape)?)?;
                out.into_object()
            })
        })
    }

    fn sample_quadratic_form<'py>(
        &self,
        weights: &Object<'py>,
        sample_shape: &Object<'py>,
        seed: &Object<'py>,
        start: &Object<'py>,
        out: &Object<'py>,
    ) -> PyResult<Object<'py>> {
        let request = Request::new(sample_shape, seed, start)?;
        let mut weights = Input::new("weights", weights)?;
        call(|cx| {
            typed!(self.precision(), |T| {
                require_in_range::<T>(cx, &mut weights, Constraint::Finite)?;
                let (law, mut out) =
                    (self.get::<T>(cx, out.py())?.matrix_law()?, NewArray::or_given(out));
                sample_quadratic_forms(
                    cx,
                    law,
                    &weights.view(cx, 2)?,
                    &request.draws()?,
                    &mut out,
                )?;
                out.into_object()
            })
        })
    }

    /// The factors, and so many `rows` of data under each.
    fn sample_data<'py>(
        &self,
        rows: &Object<'py>,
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
                let law = self.get::<T>(cx, py)?.matrix_law()?;
                sample_data(cx, law, &request.draws()?, (rows, df), &mut factors, &mut data)?;
                Ok((factors.into_object()?, data.into_object()?))
            })
        })
    }

    /// The log-density, or else the density.
    fn density<'py>(
        &self,
        value: &Object<'py>,
        validate: bool,
        log: bool,
    ) -> PyResult<Object<'py>> {
        self.score(if log { Score::LogProb } else { Score::Prob }, value, validate)
    }

    /// "cdf", "sf", "icdf" or "isf".
    fn curve<'py>(&self, name: &str, value: &Object<'py>) -> PyResult<Object<'py>> {
        self.score(Score::Curve(arguments::curve(name)?), value, false)
    }

    /// The gradients by "value", unless that is a label, and by each parameter under its own name.
    fn log_prob_grad<'py>(
        &self,
        value: &Object<'py>,
        validate: bool,
    ) -> PyResult<Bound<'py, PyDict>> {
        let mut input = Input::new("value", value)?;
        call(|cx| {
            let precision = self.precision_for(&input);
            let gradients = PyDict::new(value.py());
            typed!(precision, |T| for (name, out) in
                self.gradients::<T>(cx, value.py(), &mut input, validate)?
            {
                gradients.set_item(name, out.finish(cx, precision)?)?;
            });
            Ok(gradients)
        })
    }

    /// A quantity that depends on the parameters alone.
    fn statistic<'py>(&self, py: Python<'py>, name: &str) -> PyResult<Object<'py>> {
        call(|cx| {
            typed!(self.precision(), |T| {
                let (family, mut out) = (self.get::<T>(cx, py)?, NewArray::new(py));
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

    fn bijector(&self, py: Python) -> PyResult<PyBijector> {
        let precision = self.precision();
        call(|cx| {
            Ok(PyBijector(typed!(precision, |T| self.get::<T>(cx, py)?.bijector()?), precision))
        })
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
                calls::unconstrained::<T>(
                    cx,
                    self.get(cx, py)?,
                    &x.view(cx, 1)?,
                    jacobian,
                    &mut log_prob,
                    &mut gradient,
                )?;
                Ok((log_prob.finish(cx, precision)?, gradient.finish(cx, precision)?))
            })
        })
    }
}

impl PyFamily {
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

    fn score<'py>(
        &self,
        score: Score,
        value: &Object<'py>,
        validate: bool,
    ) -> PyResult<Object<'py>> {
        let (py, mut value) = (value.py(), Input::new("value", value)?);
        call(|cx| {
            let (precision, checks) = (self.precision_for(&value), self.checks(&value, validate));
            typed!(precision, |T| {
                let (family, mut out) = (self.get::<T>(cx, py)?, NewArray::new(py));
                if self.has_labels() {
                    let log = matches!(score, Score::LogProb);
                    calls::score_labels(
                        cx,
                        family.categories()?,
                        &value.labels(cx)?,
                        validate,
                        log,
                        &mut out,
                    )?;
                } else {
                    let value = value.view(cx, family.dense_axes(validate))?;
                    calls::score(cx, family, score, &value, checks, &mut out)?;
                }
                out.finish(cx, precision)
            })
        })
    }

    fn gradients<'py, T: Held>(
        &self,
        cx: &Context,
        py: Python<'py>,
        value: &mut Input,
        validate: bool,
    ) -> PyResult<Vec<(&'static str, NewArray<'py, T>)>> {
        let (family, checks) = (self.get::<T>(cx, py)?, self.checks(value, validate));
        let names = family.parameters().into_iter().map(|parameter| parameter.name());
        let mut gradients: Vec<_> =
            ["value"].into_iter().chain(names).map(|name| (name, NewArray::new(py))).collect();
        if self.has_labels() {
            let (choice, labels) = (family.categories()?, value.labels(cx)?);
            if validate {
                crate::support::label::verify(cx, choice.count(), &labels)?;
            }
            gradients.remove(0);
            calls::labels_grad(cx, choice, &labels, &mut gradients[0].1)?;
        } else {
            let mut outs: Vec<_> =
                gradients.iter_mut().map(|(_, out)| Some(out as Out<T>)).collect();
            let (value, by_value) = (value.view(cx, family.event_shape().len())?, outs.remove(0));
            calls::log_prob_grad(cx, family, &value, checks, by_value, &mut outs)?;
        }
        Ok(gradients)
    }
}
