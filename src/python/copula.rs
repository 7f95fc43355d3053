//! `_core.Copula`, the tables that it is made from, and the reordering of Iman and Conover.

use std::sync::Arc;

use numpy::prelude::*;
use numpy::{PyArray1, PyReadonlyArray1, PyReadonlyArray2};
use pyo3::exceptions::PyAttributeError;
use pyo3::prelude::*;
use pyo3::types::PyTuple;

use super::arguments::{Request, unknown};
use super::input::Input;
use super::output::{NewArray, adopt};
use super::parameter::take_in;
use super::{Object, call, raise};
use crate::batch::{Output, join};
use crate::copula::{Axis, Copula, Marginal, Measure, Options, Table, Tail, reorder};
use crate::error::Error;
use crate::family::calls::draws_shape;

#[derive(FromPyObject)]
pub enum Source<'py> {
    Atoms(PyReadonlyArray1<'py, f64>, PyReadonlyArray1<'py, f64>),
    Observations(PyReadonlyArray1<'py, f64>),
    /// `function(is_upper, tails)` returns their quantiles.
    Quantiles(Object<'py>),
}

/// The rows of a marginal's table, and whether it has ties.
#[pyfunction]
pub fn tabulate<'py>(
    py: Python<'py>,
    source: Source<'py>,
    df: f64,
    variable: usize,
) -> PyResult<(Object<'py>, bool)> {
    let marginal = match &source {
        Source::Atoms(values, weights) => {
            Marginal::discrete(values.as_slice()?, weights.as_slice()?)
        }
        Source::Observations(values) => Marginal::observed(values.as_slice()?),
        Source::Quantiles(function) => Marginal::from_slices(|tail, p| {
            let found = function.call1((tail == Tail::Upper, PyArray1::from_slice(py, p)));
            let found = found.and_then(|it| Ok(it.cast_into::<PyArray1<f64>>()?.to_vec()?));
            found.map(|values| p.copy_from_slice(&values)).map_err(|error| raise(py, error))
        }),
    };
    let made = call(|cx| marginal.tabulate(cx, Axis::new(df)?, variable))?;
    let shape = [made.rows.len() / made.width, made.width];
    Ok((adopt(py, made.rows, &shape)?, made.has_ties))
}

#[pyclass(name = "Copula", module = "elliptope._core", frozen)]
pub struct PyCopula(Copula);

#[pymethods]
impl PyCopula {
    /// Variable j has the table `tables[which[j]]`.
    #[new]
    fn new(
        tables: Vec<(PyReadonlyArray2<f64>, bool)>,
        which: Vec<usize>,
        name: &str,
        targets: &Object,
        df: f64,
        tolerance: f64,
    ) -> PyResult<Self> {
        let measures = [Measure::Spearman, Measure::Kendall, Measure::Pearson, Measure::Latent];
        let measure = measures.into_iter().find(|it| it.declaration().name == name);
        let measure = measure.ok_or_else(|| unknown("measure", name))?;
        let (py, mut targets) = (targets.py(), Input::new(measure.declaration().name, targets)?);
        call(|cx| {
            let mut distinct = Vec::new();
            for (rows, has_ties) in &tables {
                distinct.push(Arc::new(Table::new(rows.as_slice()?, rows.shape()[1], *has_ties)?));
            }
            let tables = which.iter().filter_map(|&place| distinct.get(place).cloned()).collect();
            let (targets, _) = take_in(cx, py, measure.declaration(), &mut targets)?;
            Ok(Self(Copula::from_tables(cx, tables, measure, targets, &Options { df, tolerance })?))
        })
    }

    #[getter]
    fn batch_shape<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyTuple>> {
        PyTuple::new(py, &self.0.vectors.batch().shape)
    }

    #[getter]
    fn event_shape<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyTuple>> {
        PyTuple::new(py, self.0.vectors.event_shape())
    }

    /// The latent and the achieved matrices, with each repeating batch axis cut to length 1.
    fn matrices<'py>(&self, py: Python<'py>) -> PyResult<Vec<Object<'py>>> {
        let shape = join(&self.0.vectors.batch().distinct, &[self.0.vectors.event_shape()[0]; 2]);
        [self.0.latent(), self.0.achieved()]
            .iter()
            .map(|it| adopt(py, it.to_vec(), &shape))
            .collect()
    }

    fn sample<'py>(
        &self,
        sample_shape: &Object<'py>,
        seed: &Object<'py>,
        start: &Object<'py>,
        out: &Object<'py>,
    ) -> PyResult<Object<'py>> {
        let (request, mut out) =
            (Request::new(sample_shape, seed, start)?, NewArray::or_given(out));
        let (draws, vectors) = (&request.draws()?, &*self.0.vectors);
        let shape = join(&draws_shape(vectors, draws), vectors.event_shape());
        call(|cx| self.0.draw(cx, draws, out.slots(&shape)?))?;
        out.into_object()
    }

    /// Refuses the other methods of a `Family`.
    fn __getattr__(&self, name: &str) -> PyResult<()> {
        if !["score", "log_prob_grad", "statistic", "kl"].contains(&name) {
            return Err(PyAttributeError::new_err(name.to_owned()));
        }
        Err(Error::Unsupported(
            "a Copula only draws: it has no density, and no moments in closed form",
        )
        .into())
    }
}

/// For each column of a table of `samples`, the row that each new entry comes from.
#[pyfunction]
pub fn iman_conover<'py>(
    samples: &Object<'py>,
    spearman: &Object<'py>,
    seed: [u8; 32],
) -> PyResult<Object<'py>> {
    let (py, mut sources) = (samples.py(), NewArray::new(samples.py()));
    let (mut samples, mut target) =
        (Input::new("samples", samples)?, Input::new("spearman", spearman)?);
    call(|cx| -> PyResult<()> {
        let (target, _) = take_in(cx, py, Measure::Spearman.declaration(), &mut target)?;
        let samples = samples.view(cx, 0)?;
        let out = sources.zeros(cx, &[samples.shape()[1], samples.shape()[0]])?;
        Ok(reorder(cx, &samples, target, seed.into(), out)?)
    })?;
    sources.into_object()
}
