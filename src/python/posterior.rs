//! `_core.Posterior`, and `_core.Target`, which a sampler's own threads call without the GIL.

use std::cell::RefCell;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};

use pyo3::prelude::*;

use super::family::{Held, PyFamily};
use super::input::Input;
use super::output::NewArray;
use super::{Object, call};
use crate::batch::Output;
use crate::math::DefaultFloatMode;
use crate::posterior::{self, Dense, Posterior, Whitened, Workspace, one_square};

/// The lower-triangular root of `root @ root.T + rows.T @ rows`.
#[pyfunction]
pub fn extend_root<'py>(root: &Object<'py>, rows: &Object<'py>) -> PyResult<Object<'py>> {
    let mut out = NewArray::<f64>::new(root.py());
    let (mut root, mut rows) = (Input::new("root", root)?, Input::new("rows", rows)?);
    call(|cx| -> PyResult<()> {
        let rows = rows.view::<f64>(cx, 2)?;
        let &[count, dim @ (1..)] = rows.shape() else {
            return Err(rows.wrong_shape("it must be a table".into()).into());
        };
        let mut root = Dense::from_square(dim, one_square(&root.view(cx, 2)?, dim)?);
        posterior::extend_root(&mut root, &rows.data[..count * dim]);
        root.write_square(out.zeros(cx, &[dim, dim])?);
        Ok(())
    })?;
    out.into_object()
}

#[pyclass(name = "Posterior", module = "elliptope._core", frozen)]
pub struct PyPosterior(Posterior);

#[pymethods]
impl PyPosterior {
    #[new]
    fn new(prior: &PyFamily, root: &Object, freedom: f64, constant: f64) -> PyResult<Self> {
        let (py, mut root) = (root.py(), Input::new("root", root)?);
        call(|cx| {
            let prior = f64::find(cx, py, prior)?.clone();
            Ok(Self(Posterior::new(prior, &root.view(cx, 2)?, freedom, constant)?))
        })
    }

    /// The log-likelihood of one Cholesky factor, and its gradient.
    fn log_likelihood<'py>(&self, factor: &Object<'py>) -> PyResult<(f64, Object<'py>)> {
        let (dim, mut gradient) = (self.0.dim(), NewArray::<f64>::new(factor.py()));
        let mut factor = Input::new("factor", factor)?;
        call(|cx| {
            let factor = one_square(&factor.view(cx, 2)?, dim)?;
            let value = self.0.log_likelihood(factor, gradient.zeros(cx, &[dim, dim])?);
            Ok((value, gradient.into_object()?))
        })
    }

    fn unconstrained<'py>(
        &self,
        x: &Object<'py>,
        jacobian: bool,
    ) -> PyResult<(Object<'py>, Object<'py>)> {
        let (mut log_prob, mut gradient) = (NewArray::new(x.py()), NewArray::new(x.py()));
        let mut x = Input::new("x", x)?;
        call(|cx| {
            self.0.unconstrained(cx, &x.view(cx, 1)?, jacobian, &mut log_prob, &mut gradient)?;
            Ok((log_prob.into_object()?, gradient.into_object()?))
        })
    }
}

/// A posterior in its whitened coordinates, for one run of a sampler.
#[pyclass(name = "Target", module = "elliptope._core", frozen)]
pub struct PyTarget {
    whitened: Whitened,
    recorded: AtomicUsize,
    is_stopped: AtomicBool,
}

#[pymethods]
impl PyTarget {
    #[new]
    fn new(posterior: &PyPosterior, rank: usize) -> PyResult<Self> {
        let whitened = call(|cx| Whitened::new(cx, &posterior.0, rank))?;
        Ok(Self { whitened, recorded: 0.into(), is_stopped: false.into() })
    }

    #[getter]
    fn size(&self) -> usize {
        self.whitened.size()
    }

    /// How many draws the chains have made, those of the warm-up included.
    #[getter]
    fn recorded(&self) -> usize {
        self.recorded.load(Relaxed)
    }

    /// The addresses of [`log_density`], of [`record`], and of the last argument of both.
    fn addresses(&self) -> (usize, usize, usize) {
        let (log_density, record) = (log_density as *const (), record as *const ());
        let target = std::ptr::from_ref(self);
        (log_density.expose_provenance(), record.expose_provenance(), target.expose_provenance())
    }

    /// Makes the draws in progress end at once, since a cancelled sampler still finishes them. The
    /// density becomes a normal so narrow that any step diverges. A callback that failed instead
    /// could make nutpie panic.
    fn stop(&self) {
        self.is_stopped.store(true, Relaxed);
    }

    fn central_factor<'py>(&self, py: Python<'py>) -> PyResult<Object<'py>> {
        let mut factor = NewArray::<f64>::new(py);
        let shape = [self.whitened.dim(); 2];
        call(|cx| factor.zeros(cx, &shape).map(|out| self.whitened.central_factor(out)))?;
        factor.into_object()
    }

    /// σ, the correlation matrix and the covariance matrix of each point.
    fn matrices<'py>(&self, points: &Object<'py>) -> PyResult<Vec<Object<'py>>> {
        let [mut sigma, mut corr, mut cov] = [(); 3].map(|()| NewArray::<f64>::new(points.py()));
        let mut points = Input::new("points", points)?;
        call(|cx| -> PyResult<()> {
            Ok(self.whitened.matrices(
                cx,
                &points.view(cx, 1)?,
                [&mut sigma, &mut corr, &mut cov],
            )?)
        })?;
        [sigma, corr, cov].into_iter().map(NewArray::into_object).collect()
    }
}

/// What nutpie makes of a callback's result.
#[repr(i64)]
enum Status {
    Fatal = -1,
    Done = 0,
    Diverged = 1,
}

/// nutpie's callback for a log-density and its gradient.
///
/// # Safety
///
/// `point` and `gradient` must be separate arrays of `size` numbers.
unsafe extern "C" fn log_density(
    size: usize,
    point: *const f64,
    gradient: *mut f64,
    value: &mut f64,
    target: &PyTarget,
) -> Status {
    thread_local!(static WORKSPACE: RefCell<Option<Workspace>> = const { RefCell::new(None) });
    let whitened = &target.whitened;
    if size != whitened.size() {
        return Status::Fatal;
    }
    // SAFETY: the caller promises these.
    let (point, gradient) = unsafe {
        (std::slice::from_raw_parts(point, size), std::slice::from_raw_parts_mut(gradient, size))
    };
    if target.is_stopped.load(Relaxed) {
        const PRECISION: f64 = 1e30;
        *value = -PRECISION * point.iter().map(|x| x * x).sum::<f64>() / 2.0;
        gradient.iter_mut().zip(point).for_each(|(slope, x)| *slope = -PRECISION * x);
        return Status::Done;
    }
    *value = WORKSPACE.with_borrow_mut(|work| {
        work.take_if(|work| work.dim() != whitened.dim());
        let work = work.get_or_insert_with(|| Workspace::new(whitened.dim()));
        DefaultFloatMode::run(|| whitened.log_density(work, point, gradient))
    });
    if value.is_finite() && gradient.iter().all(|slope| slope.is_finite()) {
        return Status::Done;
    }
    // A NaN may have reached the padding of a matrix, which must be 0.
    WORKSPACE.set(None);
    Status::Diverged
}

/// nutpie's callback for what to keep of a draw, which is the point itself.
///
/// # Safety
///
/// `point` and `kept` must be separate arrays of `size` and `kept_size` numbers.
unsafe extern "C" fn record(
    size: usize,
    kept_size: usize,
    point: *const f64,
    kept: *mut f64,
    target: &PyTarget,
) -> Status {
    if size != kept_size {
        return Status::Fatal;
    }
    // SAFETY: the caller promises this.
    unsafe { kept.copy_from_nonoverlapping(point, size) };
    target.recorded.fetch_add(1, Relaxed);
    Status::Done
}
