//! How Σ moves under each prior, given the scatter matrix of complete normal rows.

mod shrink;
mod wishart;

use faer::linalg::triangular_inverse::invert_lower_triangular;
use faer::{MatRef, Par, Side};

use self::shrink::Shrink;
use self::wishart::Conjugate;
use super::data::Scatter;
use super::lkj::{Hamiltonian, LkjPrior};
use super::variates::Variates;
use super::{Prior, Transition};
use crate::batch::Context;
use crate::error::{Obstacle, Result};
use crate::linalg::{Dense, triangulate};
use crate::math::Float;

/// One chain's state of a prior. The data reach it through nothing but a [`Scatter`].
pub trait PriorSampler {
    /// Moves the Cholesky `factor` of Σ in a way that leaves its posterior invariant.
    fn step(
        &mut self,
        cx: &Context,
        scatter: &Scatter,
        variates: &mut Variates,
        factor: &mut Dense,
    ) -> Result<Option<Transition>>;

    /// The prior's log-density of x along the ray eˣ Σ, with the Jacobian and up to a constant.
    fn along_scale(&self, factor: &Dense) -> Box<dyn FnMut(f64) -> f64 + '_>;

    /// Follows a move from Σ to `ratio` · Σ.
    fn rescale(&mut self, _ratio: f64) {}
}

/// The sampler of a prior, which may tune itself during the `warm_up`.
pub fn sampler(prior: &Prior, dim: usize, warm_up: usize) -> Result<Box<dyn PriorSampler>> {
    Ok(match prior {
        Prior::Automatic | Prior::Shrink => Box::new(Shrink::default()),
        Prior::Vague => Box::new(Conjugate { df: (dim - 1) as f64, root: None }),
        Prior::InverseWishart(prior) => {
            Box::new(Conjugate { df: prior.df(), root: Some(cholesky(dim, prior.scale())?) })
        }
        Prior::Lkj(prior) => Box::new(Hamiltonian::new(LkjPrior::new(prior)?, warm_up)),
    })
}

/// The Cholesky factor of a matrix that is known to be positive definite.
pub fn cholesky(dim: usize, matrix: &[f64]) -> Result<Dense> {
    let factored = MatRef::from_row_major_slice(matrix, dim, dim).llt(Side::Lower);
    let factored = factored.map_err(|_| Obstacle::Unsolved { task: "a Cholesky factorisation" })?;
    Dense::from_fn([dim, dim], |i, j| factored.L()[(i, j)])
}

/// The Cholesky factor of Σ B Bᵀ, over some `roots` B.
pub fn factor_of_sum(cx: &Context, roots: &[MatRef<f64>]) -> Result<Dense> {
    let (dim, width) = (roots[0].nrows(), roots.iter().map(MatRef::ncols).sum::<usize>());
    let mut joined = Dense::zeros([dim, width.next_multiple_of(f64::LANES)])?;
    let mut first = 0;
    for root in roots {
        joined.as_faer_mut().subcols_mut(first, root.ncols()).copy_from(root);
        first += root.ncols();
    }
    let mut factor = Dense::zeros([dim, dim])?;
    triangulate(cx, (0..dim).map(|_| width), 0.0, &mut joined.data, &mut factor.data)?;
    Ok(factor)
}

/// The columns of L⁻¹, as rows with whole packs. Their inner products are the entries of (L Lᵀ)⁻¹.
pub fn inverse_columns(factor: &Dense) -> Result<Dense> {
    let dim = factor.rows;
    let mut columns = Dense::zeros([dim, dim.next_multiple_of(f64::LANES)])?;
    let inverse = columns.as_faer_mut().subcols_mut(0, dim).transpose_mut();
    invert_lower_triangular(inverse, factor.as_faer(), Par::Seq);
    Ok(columns)
}
