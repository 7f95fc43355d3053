//! The posterior of a covariance matrix Σ = L Lᵀ, given normal rows and an LKJ prior.
//!
//! The rows enter through their degrees of freedom m and a lower-triangular root C of their scatter
//! matrix S = C Cᵀ, so no cost here depends on their number. The likelihood is proportional to
//!
//! ```text
//! det(L)^−m · exp(−‖L⁻¹ C‖² / 2)
//! ```
//!
//! [`Posterior`] has the density in the coordinates of the prior's bijector. A sampler does far
//! better in those of [`Whitened`].

mod dense;
mod orthogonal;
mod scales;
mod split;
mod whitened;

pub use self::dense::Dense;
use self::dense::{add_multiple, dot, scale};
pub use self::orthogonal::extend_root;
pub use self::whitened::{Whitened, Workspace};
use crate::batch::{Context, Cost, Rows, View, join};
use crate::error::{Error, Result};
use crate::family::Shared;
use crate::family::calls::{self, Out};

/// The most variables. One gradient takes a tenth of a second there, and cannot be interrupted.
pub const MAX_VARIABLES: u64 = 500;

pub struct Posterior {
    /// One `LKJCholeskyCov`.
    prior: Shared<f64>,
    root: Dense,
    freedom: f64,
    /// The logarithm of the likelihood's constant factor.
    constant: f64,
}

impl Posterior {
    pub fn new(prior: Shared<f64>, root: &View<f64>, freedom: f64, constant: f64) -> Result<Self> {
        let dim = prior.matrix_law()?.dim();
        Error::check_limit("dim", dim as i128, 2, MAX_VARIABLES)?;
        let root = Dense::from_square(dim, one_square(root, dim)?);
        Ok(Self { prior, root, freedom, constant })
    }

    pub fn dim(&self) -> usize {
        self.root.rows()
    }

    /// The log-likelihood of one factor L. Writes its gradient by L, which with W = L⁻¹ C is the
    /// lower triangle of L⁻ᵀ (W Wᵀ − m I).
    pub fn log_likelihood(&self, factor: &[f64], gradient: &mut [f64]) -> f64 {
        let dim = self.dim();
        let entry = |i: usize, j: usize| factor[i * dim + j];
        let (mut white, mut total) = (self.root.clone(), self.constant);
        for i in 0..dim {
            for j in 0..i {
                let (earlier, row) = white.two_rows(j, i);
                add_multiple(row, -entry(i, j), earlier);
            }
            scale(&mut white[i], 1.0 / entry(i, i));
            total -= self.freedom * libm::log(entry(i, i)) + dot(&white[i], &white[i]) / 2.0;
        }
        let mut excess = Dense::square(dim);
        excess.product_of(&white, Dense::square(dim).transpose_of(&white));
        for i in (0..dim).rev() {
            excess[i][i] -= self.freedom;
            for j in i + 1..dim {
                let (row, later) = excess.two_rows(i, j);
                add_multiple(row, -entry(j, i), later);
            }
            scale(&mut excess[i], 1.0 / entry(i, i));
        }
        (0..dim).for_each(|i| excess[i][i + 1..].fill(0.0));
        excess.write_square(gradient);
        total
    }

    /// ln prior + ln likelihood at each point of the prior's bijector, and its gradient.
    pub fn unconstrained(
        &self,
        cx: &Context,
        x: &View<f64>,
        jacobian: bool,
        log_prob: Out<f64>,
        gradient: Out<f64>,
    ) -> Result<()> {
        let (dim, size) = (self.dim(), self.prior.bijector()?.size());
        let points = x.events(&[size])?;
        let results = (
            Rows::new(log_prob.zeros(cx, points.shape())?, 1),
            Rows::new(gradient.zeros(cx, &join(points.shape(), &[size]))?, size),
        );
        let cost = Cost::microseconds(2) + Cost::stream::<f64>(2 * dim.pow(3));
        cx.for_each(results, cost, |first, (log_prob, gradient), cx| {
            let mut index = points.layout.index(points.shape(), first);
            for (log_prob, gradient) in log_prob.data.iter_mut().zip(gradient.data.chunks_mut(size))
            {
                *log_prob =
                    self.at(cx, &points.data[index.step()..][..size], jacobian, gradient)?;
            }
            Ok(())
        })
    }

    fn at(&self, cx: &Context, x: &[f64], jacobian: bool, gradient: &mut [f64]) -> Result<f64> {
        let (dim, bijector) = (self.dim(), self.prior.bijector()?);
        let point = View::dense("x", x, &[x.len()]);
        let [mut log_prior, mut by_prior, mut factor] = [const { Vec::new() }; 3];
        calls::unconstrained(cx, &*self.prior, &point, jacobian, &mut log_prior, &mut by_prior)?;
        bijector.forward(cx, &point, &mut factor)?;
        let mut by_factor = vec![0.0; dim * dim];
        let log_likelihood = self.log_likelihood(&factor, &mut by_factor);
        bijector.vjp(cx, &point, &View::dense("", &by_factor, &[dim, dim]), &mut &mut *gradient)?;
        gradient.iter_mut().zip(by_prior).for_each(|(sum, term)| *sum += term);
        let log_density = log_prior[0] + log_likelihood;
        // L⁻¹ C or the gradient overflows only long after the density has underflowed.
        let is_finite = log_density.is_finite() && gradient.iter().all(|slope| slope.is_finite());
        if !is_finite && !x.iter().any(|x| x.is_nan()) {
            gradient.fill(0.0);
            return Ok(f64::NEG_INFINITY);
        }
        Ok(log_density)
    }
}

/// The entries of an array whose last two axes are dense, if it is one `dim` × `dim` matrix.
pub fn one_square<'a>(matrix: &View<'a, f64>, dim: usize) -> Result<&'a [f64]> {
    if matrix.shape() != [dim, dim] {
        return Err(matrix.wrong_shape(format!("it must be ({dim}, {dim})")));
    }
    Ok(&matrix.data[..dim * dim])
}
