//! Eigenvalues and eigenvectors of a symmetric matrix.

use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;

use faer::dyn_stack::{MemBuffer, MemStack};
use faer::linalg::evd::{self, ComputeEigenvectors};
use faer::{ColMut, Par};

use crate::batch::Context;
use crate::error::{Error, Result};
use crate::linalg::{Dense, multiply_symmetric, scale};
use crate::math::DefaultFloatMode;

/// From this size on, one decomposition may take too long for an interrupt to wait.
const LONG_DIM: usize = 500;

pub struct Spectrum {
    /// In ascending order.
    pub values: Vec<f64>,
    /// Row k is the eigenvector of value k.
    pub axes: Dense,
}

impl Spectrum {
    pub fn of(cx: &Context, matrix: Dense) -> Result<Self> {
        cx.check()?;
        if matrix.rows < LONG_DIM {
            return decompose(&matrix);
        }
        // faer cannot be stopped, so it works on a thread that an interrupt can leave behind.
        let (dim, (sender, receiver)) = (matrix.rows, mpsc::channel());
        let work = move || sender.send(DefaultFloatMode::run(|| decompose(&matrix))).is_ok();
        std::thread::Builder::new().spawn(work).map_err(|_| out_of_memory(dim))?;
        loop {
            match receiver.recv_timeout(Duration::from_millis(10)) {
                Err(RecvTimeoutError::Timeout) => cx.check()?,
                spectrum => return spectrum.expect("the decomposition does not panic"),
            }
        }
    }

    /// The spectrum of a matrix within the span of some orthonormal rows, if there are such.
    pub fn within(cx: &Context, matrix: Dense, span: Option<&Dense>) -> Result<Self> {
        let Some(span) = span else { return Self::of(cx, matrix) };
        let Self { values, axes } = Self::of(cx, matrix.rotated(cx, span.view())?)?;
        Ok(Self { values, axes: Dense::product(cx, axes.view(), span.view())? })
    }

    pub fn largest(&self) -> f64 {
        self.values[self.values.len() - 1]
    }

    /// How far rounding may move a matrix that is made from it.
    pub fn rounding(&self) -> f64 {
        let norm = self.largest().max(-self.values[0]);
        4.0 * f64::EPSILON * (self.axes.columns as f64).sqrt() * norm
    }

    /// Each eigenvector times `function` of its eigenvalue.
    pub fn scaled_axes(&self, function: impl Fn(f64) -> f64) -> Result<Dense> {
        let mut scaled = Dense::copy_of(self.axes.view())?;
        (0..scaled.rows).for_each(|k| scale(&mut scaled[k], function(self.values[k])));
        Ok(scaled)
    }

    /// The exactly symmetric matrix with these eigenvectors, and `function` of these eigenvalues.
    pub fn map(&self, cx: &Context, function: impl Fn(f64) -> f64) -> Result<Dense> {
        let (scaled, dim) = (self.scaled_axes(function)?, self.axes.columns);
        let mut matrix = Dense::zeros([dim, dim])?;
        multiply_symmetric(cx, scaled.view().transposed(), self.axes.view(), &mut matrix.data)?;
        Ok(matrix)
    }
}

fn decompose(matrix: &Dense) -> Result<Spectrum> {
    let dim = matrix.rows;
    let options = Default::default();
    let needs =
        evd::self_adjoint_evd_scratch::<f64>(dim, ComputeEigenvectors::Yes, Par::Seq, options);
    let mut scratch = MemBuffer::try_new(needs).map_err(|_| out_of_memory(dim))?;
    let (mut values, mut axes) = (vec![0.0; dim], Dense::zeros([dim, dim])?);
    evd::self_adjoint_evd(
        matrix.as_faer().transpose(),
        ColMut::from_slice_mut(&mut values).as_diagonal_mut(),
        Some(axes.as_faer_mut().transpose_mut()),
        Par::Seq,
        MemStack::new(&mut scratch),
        options,
    )
    .map_err(|_| Error::Unsupported("the eigenvalues of the matrix did not converge"))?;
    Ok(Spectrum { values, axes })
}

fn out_of_memory(dim: usize) -> Error {
    Error::OutOfMemory { shape: vec![dim, dim] }
}
