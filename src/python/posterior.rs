//! `_core.Posterior`, and `_core.Progress`, which another thread reads while it samples.

use faer::Mat;
use numpy::{Element, PyArray1};
use pyo3::prelude::*;
use pyo3::types::PyDict;

use super::array::{Precision, typed};
use super::family::{Held, PyFamily};
use super::input::Input;
use super::output::{NewArray, adopt};
use super::{Object, call};
use crate::api::Law;
use crate::batch::{Context, Output};
use crate::linalg::Dense;
use crate::posterior::{
    CovariancePosterior, Data, Fit, Means, Model, Prior, Progress, Sampling, Scatter, Tails,
    Transition,
};

#[pyclass(name = "Posterior", module = "elliptope._core", frozen)]
pub struct PyPosterior(CovariancePosterior);

/// The name of a prior, and its family if it is a distribution.
type NamedPrior<'py> = (String, Option<PyRef<'py, PyFamily>>);

/// All that is pickled of complete normal rows: the fields of [`Scatter`], and their heavy tail.
type Summary = (Vec<f64>, usize, usize, usize, Vec<f64>, Vec<f64>, Option<(usize, f64)>);

#[pymethods]
impl PyPosterior {
    /// The `epsilons` are those of each column's first dtype. `df` is `None` if it is learnt.
    #[new]
    fn new(
        prior: NamedPrior,
        data: &Object,
        epsilons: Vec<f64>,
        loc: Option<Vec<f64>>,
        groups: Option<Vec<usize>>,
        df: Option<f64>,
    ) -> PyResult<Self> {
        let (py, mut data) = (data.py(), Input::new("data", data)?);
        let is_single = data.precision() == Precision::Single;
        let means = (loc.as_deref().map(Means::Known)).or(groups.as_deref().map(Means::Grouped));
        let tails = match df {
            None => Tails::Learnt,
            Some(f64::INFINITY) => Tails::Normal,
            Some(df) => Tails::Student(df),
        };
        call(|cx| {
            let prior = read_prior(cx, py, prior)?;
            let model = Model { prior, means: means.unwrap_or_default(), tails };
            let data = typed!(if is_single { Precision::Single } else { Precision::Double }, |T| {
                Data::new(cx, &data.view::<T>(cx, 0)?, &epsilons, &model)?
            });
            Ok(Self(CovariancePosterior::from_data(model.prior, data)?))
        })
    }

    #[staticmethod]
    fn from_summary(py: Python, prior: NamedPrior, summary: Summary) -> PyResult<Self> {
        let (root, rows, freedom, rank, means, weights, heavy_tail) = summary;
        let dim = root.len().isqrt();
        let root = Mat::from_fn(dim, dim, |i, j| root[i * dim + j]);
        let means = Dense { data: means, rows: weights.len(), columns: dim };
        let complete = Scatter { root, rows, freedom, rank, means, weights };
        let data =
            Data { tails: Tails::Normal, complete, heavy_tail, against_vague: None, kept: None };
        call(|cx| Ok(Self(CovariancePosterior::from_data(read_prior(cx, py, prior)?, data)?)))
    }

    fn summary(&self) -> Summary {
        let Scatter { root, rows, freedom, rank, means, weights } = self.0.data.complete.clone();
        let root = root.row_iter().flat_map(|row| row.iter().copied()).collect();
        (root, rows, freedom, rank, means.data, weights, self.0.data.heavy_tail)
    }

    /// A copy of the table, unless its summary says it all.
    fn latent_table<'py>(&self, py: Python<'py>) -> PyResult<Option<Object<'py>>> {
        let (dim, cells) = (self.0.dim(), self.0.data.latent().map(|kept| &kept.cells));
        cells.map(|cells| adopt(py, cells.clone(), &[cells.len() / dim, dim])).transpose()
    }

    /// The rows that are not empty, and the variables.
    fn shape(&self) -> (usize, usize) {
        (self.0.data.counts().rows, self.0.dim())
    }

    fn require_density(&self) -> PyResult<()> {
        Ok(self.0.explicit().map(drop)?)
    }

    fn unconstrained<'py>(
        &self,
        x: &Object<'py>,
        jacobian: bool,
    ) -> PyResult<(Object<'py>, Object<'py>)> {
        let (mut log_prob, mut gradient) = (NewArray::new(x.py()), NewArray::new(x.py()));
        let (prior, mut x) = (self.0.explicit()?, Input::new("x", x)?);
        call(|cx| {
            let (scatter, x) = (&self.0.data.complete, x.view(cx, 1)?);
            prior.log_densities(cx, scatter, &x, jacobian, [&mut log_prob, &mut gradient])?;
            Ok((log_prob.into_object()?, gradient.into_object()?))
        })
    }

    fn central_factor<'py>(&self, py: Python<'py>) -> PyResult<Object<'py>> {
        let factor = call(|cx| self.0.explicit()?.central_factor(cx, &self.0.data.complete))?;
        adopt(py, factor, &[self.0.dim(); 2])
    }

    fn mode<'py>(&self, py: Python<'py>) -> PyResult<Object<'py>> {
        adopt(
            py,
            call(|cx| self.0.explicit()?.mode(cx, &self.0.data.complete))?,
            &[self.0.dim(); 2],
        )
    }

    /// The fields of a [`Fit`], with draws of shape (chains, draws, numbers), and its warnings, which
    /// call the variables by their `names`.
    fn sample<'py>(
        &self,
        wanted: (usize, usize, bool, bool),
        key: [u8; 32],
        names: Vec<String>,
        progress: &Bound<'py, PyProgress>,
    ) -> PyResult<Bound<'py, PyDict>> {
        let (py, progress) = (progress.py(), Some(&progress.get().0));
        let (draws, chains, log_likelihood, imputed) = wanted;
        let sampling = Sampling { draws, chains, log_likelihood, imputed, progress };
        let (fit, fields) = (call(|cx| self.0.fit(cx, key.into(), sampling))?, PyDict::new(py));
        fields.set_item("prior", fit.prior)?;
        fields.set_item("warnings", fit.warnings(&|k| names[k].clone()))?;
        fields.set_item("records", records(py, &fit)?)?;
        fields.set_item("rows", PyArray1::from_vec(py, fit.rows))?;
        fields.set_item("gaps", PyArray1::from_vec(py, fit.gaps.into_flattened()))?;
        fields.set_item("sample_cov", adopt(py, fit.sample_cov, &[fit.dim; 2])?)?;
        for (name, numbers) in [
            ("sigma", fit.sigma),
            ("corr", fit.corr),
            ("cov", fit.cov),
            ("loc", fit.loc),
            ("df", fit.df),
            ("imputed", fit.imputed),
            ("log_likelihood", fit.log_likelihood),
        ] {
            let shape = [chains, draws, numbers.len() / (chains * draws)];
            fields.set_item(name, adopt(py, numbers, &shape)?)?;
        }
        Ok(fields)
    }
}

fn read_prior(cx: &Context, py: Python, (name, family): NamedPrior) -> PyResult<Prior> {
    Ok(match (name.as_str(), family) {
        ("InverseWishart", Some(it)) => {
            Prior::InverseWishart(Law::of(f64::find(cx, py, &it)?.clone()))
        }
        (_, Some(it)) => Prior::Lkj(Law::of(f64::find(cx, py, &it)?.clone())),
        ("vague", None) => Prior::Vague,
        ("shrink", None) => Prior::Shrink,
        (_, None) => Prior::Automatic,
    })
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
    if fit.transitions.is_empty() {
        return Ok(records);
    }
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
