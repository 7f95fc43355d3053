//! `_core.Posterior`, and `_core.Progress`, which another thread reads while it samples.

use faer::Mat;
use numpy::prelude::*;
use numpy::{Element, PyArray1};
use pyo3::prelude::*;
use pyo3::types::PyDict;

use super::array::{Precision, typed};
use super::family::{Held, PyFamily};
use super::input::Input;
use super::output::NewArray;
use super::{Object, call};
use crate::batch::Output;
use crate::posterior::{CovariancePosterior, Fit, Prior, Progress, Sampling, Scatter, Transition};

#[pyclass(name = "Posterior", module = "elliptope._core", frozen)]
pub struct PyPosterior(CovariancePosterior);

/// The root of a scatter matrix, its rows, its degrees of freedom and its rank.
type ScatterFields<'py> = (Object<'py>, usize, usize, usize);

#[pymethods]
impl PyPosterior {
    /// `epsilon` is the relative spacing of the numbers in the dtype of `data`.
    #[new]
    fn new(prior: &PyFamily, data: &Object, loc: Option<&Object>, epsilon: f64) -> PyResult<Self> {
        let (py, mut data) = (data.py(), Input::new("data", data)?);
        let mut loc = loc.map(|loc| Input::new("loc", loc)).transpose()?;
        let precision = if data.precision() == Precision::Single {
            Precision::Single
        } else {
            Precision::Double
        };
        call(|cx| {
            let prior = Prior::new(f64::find(cx, py, prior)?.clone())?;
            let loc = loc.as_mut().map(|loc| loc.view(cx, 1)).transpose()?;
            Ok(Self(typed!(precision, |T| {
                let data = data.view::<T>(cx, 0)?;
                CovariancePosterior::from_data(cx, prior, &data, loc.as_ref(), epsilon)?
            })))
        })
    }

    #[staticmethod]
    fn from_scatter(prior: &PyFamily, scatter: ScatterFields) -> PyResult<Self> {
        let (root, rows, freedom, rank) = scatter;
        let (py, mut root) = (root.py(), Input::new("root", &root)?);
        call(|cx| {
            let (prior, root) = (Prior::new(f64::find(cx, py, prior)?.clone())?, root.view(cx, 2)?);
            let (dim, root) = (prior.dim, root.events(&[prior.dim; 2])?.data);
            let root = Mat::from_fn(dim, dim, |i, j| root[i * dim + j]);
            let scatter = Scatter { root, rows, freedom, rank };
            Ok(Self(CovariancePosterior::from_scatter(prior, scatter)?))
        })
    }

    fn scatter<'py>(&self, py: Python<'py>) -> PyResult<ScatterFields<'py>> {
        let Scatter { root, rows, freedom, rank } = &self.0.scatter;
        let entries = root.row_iter().flat_map(|row| row.iter().copied()).collect();
        Ok((adopt(py, entries, &[self.0.dim(); 2])?, *rows, *freedom, *rank))
    }

    fn unconstrained<'py>(
        &self,
        x: &Object<'py>,
        jacobian: bool,
    ) -> PyResult<(Object<'py>, Object<'py>)> {
        let (mut log_prob, mut gradient) = (NewArray::new(x.py()), NewArray::new(x.py()));
        let mut x = Input::new("x", x)?;
        call(|cx| {
            self.0.unconstrained(cx, &x.view(cx, 1)?, jacobian, [&mut log_prob, &mut gradient])?;
            Ok((log_prob.into_object()?, gradient.into_object()?))
        })
    }

    fn central_factor<'py>(&self, py: Python<'py>) -> PyResult<Object<'py>> {
        adopt(py, call(|cx| self.0.central_factor(cx))?, &[self.0.dim(); 2])
    }

    fn mode<'py>(&self, py: Python<'py>) -> PyResult<Object<'py>> {
        adopt(py, call(|cx| self.0.find_mode(cx))?, &[self.0.dim(); 2])
    }

    /// σ, R and Σ; the sampler's records; and warnings, which call the variables by their `names`.
    fn sample<'py>(
        &self,
        draws: usize,
        chains: usize,
        key: [u8; 32],
        names: Vec<String>,
        progress: &Bound<'py, PyProgress>,
    ) -> PyResult<([Object<'py>; 3], Bound<'py, PyDict>, Vec<String>)> {
        let (py, progress) = (progress.py(), Some(&progress.get().0));
        let fit = call(|cx| self.0.fit(cx, key.into(), Sampling { draws, chains, progress }))?;
        let (records, warnings) = (records(py, &fit)?, fit.warnings(&|k| names[k].clone()));
        let shape = [chains, draws, fit.dim, fit.dim];
        let sigma = adopt(py, fit.sigma, &shape[..3])?;
        Ok(([sigma, adopt(py, fit.corr, &shape)?, adopt(py, fit.cov, &shape)?], records, warnings))
    }
}

/// An array that takes over a vector's memory.
fn adopt<'py>(py: Python<'py>, numbers: Vec<f64>, shape: &[usize]) -> PyResult<Object<'py>> {
    Ok(PyArray1::from_vec(py, numbers).reshape(shape)?.into_any())
}

/// Each field of the transitions, under the name that ArviZ has for it.
fn records<'py>(py: Python<'py>, fit: &Fit) -> PyResult<Bound<'py, PyDict>> {
    fn column<'py, E: Element + Copy + Default>(
        py: Python<'py>,
        fit: &Fit,
        field: fn(&Transition) -> E,
    ) -> PyResult<Object<'py>> {
        let mut out = NewArray::<E>::new(py);
        let slots = out.slots(&[fit.chains, fit.draws])?;
        slots.iter_mut().zip(&fit.transitions).for_each(|(slot, it)| slot.set(field(it)));
        out.into_object()
    }
    let records = PyDict::new(py);
    records.set_item("energy", column(py, fit, |it| it.energy)?)?;
    records.set_item("lp", column(py, fit, |it| it.log_density)?)?;
    records.set_item("acceptance_rate", column(py, fit, |it| it.acceptance_rate)?)?;
    records.set_item("step_size", column(py, fit, |it| it.step_size)?)?;
    records.set_item("n_steps", column(py, fit, |it| u64::from(it.steps))?)?;
    records.set_item("tree_depth", column(py, fit, |it| u64::from(it.depth))?)?;
    records.set_item("reached_max_treedepth", column(py, fit, |it| it.reached_max_depth)?)?;
    records.set_item("diverging", column(py, fit, |it| it.diverged)?)?;
    Ok(records)
}

#[pyclass(name = "Progress", module = "elliptope._core", frozen)]
pub struct PyProgress(Progress);

#[pymethods]
impl PyProgress {
    #[new]
    fn new() -> Self {
        Self(Progress::default())
    }

    /// The transitions that have been made, and those that are planned.
    fn counts(&self) -> (usize, usize) {
        (self.0.done(), self.0.total())
    }
}
