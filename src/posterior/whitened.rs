//! Coordinates in which the posterior is close to a standard normal, whatever the data are.
//!
//! In the prior's own coordinates, strong correlations make narrow curved ridges, and fewer rows
//! than variables make funnels. These follow the data instead, in three steps.
//!
//! 1. An LKJ matrix is the correlation matrix of A ~ Wishart(ν, I), with ν = d + 2η − 1. So let
//!    Σ = T A T, for a diagonal T of units tₖ = σₖ / √Aₖₖ. That makes d more unknowns than Σ has.
//!    In return, the prior of A is the same along any axes.
//! 2. Take the orthonormal axes Q for which T⁻¹ S T⁻¹ = Q G Gᵀ Qᵀ with G lower triangular, and
//!    nearly diagonal: first the directions in which the data do not vary at all, and then the
//!    others from the least varied. They are the singular vectors at a typical T, carried along to
//!    any other and made orthonormal again.
//! 3. Let A = Q Z Zᵀ Qᵀ, with Bartlett's lower-triangular Z, and let W = Z⁻¹ G. [`Split`] has
//!    coordinates for those two.
//!
//! With h the scale prior, the density of ln t and Z is then proportional to
//!
//! ```text
//! Πₖ h(σₖ) σₖ · tₖ^−m · Zₖₖ^(ν − k − m − 1) · exp(−‖Z‖²/2 − ‖W‖²/2)
//! ```
//!
//! A point holds d coordinates for ln t, and then those of the split.

use super::Posterior;
use super::dense::{Dense, dot, scale};
use super::orthogonal::{orthonormalize, singular_directions};
use super::scales::{Scales, separate_modes};
use super::split::{Pivot, Split};
use crate::batch::{Context, Cost, Rows, View, join};
use crate::distributions::lkj::Lkj;
use crate::distributions::matrices::multiply_factor;
use crate::distributions::scale::ScaleFamily;
use crate::error::{Error, Result};
use crate::family::calls::Out;
use crate::family::same_family;
use crate::linalg::below_diagonal;

pub struct Whitened {
    scale_prior: ScaleFamily<f64>,
    freedom: f64,
    /// ln t at the origin.
    ln_units: Vec<f64>,
    /// About the standard deviation of a ln t, which its coordinate is in units of.
    unit_width: f64,
    /// The singular values of T⁻¹ C at the origin that are not 0, largest first.
    spreads: Vec<f64>,
    /// Its left singular vectors, as rows in that order.
    directions: Dense,
    pivots: Vec<Pivot>,
}

/// What one point stands for, and room for its gradient.
pub struct Workspace {
    q: Dense,
    g: Dense,
    split: Split,
    /// Q Z, a root of A.
    root: Dense,
    /// The diagonal of A.
    squares: Vec<f64>,
    scales: Scales,
    by_g: Dense,
    by_z: Dense,
    spare: [Dense; 3],
}

impl Workspace {
    pub fn new(dim: usize) -> Self {
        let square = || Dense::square(dim);
        Self {
            q: square(),
            g: square(),
            split: Split::new(dim),
            root: square(),
            squares: vec![0.0; dim],
            scales: Scales::new(dim),
            by_g: square(),
            by_z: square(),
            spare: [square(), square(), square()],
        }
    }

    pub fn dim(&self) -> usize {
        self.q.rows()
    }
}

impl Whitened {
    /// For a scatter matrix of this `rank`.
    pub fn new(cx: &Context, posterior: &Posterior, rank: usize) -> Result<Self> {
        let (dim, freedom) = (posterior.dim(), posterior.freedom);
        Error::check_limit("rank", rank as i128, 1, dim as u64)?;
        let prior: &Lkj<f64> = same_family(&*posterior.prior)?;
        let Some(scale_prior) = prior.scale_prior.clone() else {
            return Err(Error::Unsupported("a posterior needs a scale prior"));
        };
        let eta = prior.concentration.data()[0];
        let wishart_freedom = (dim - 1) as f64 + 2.0 * eta;

        let mut ln_units = separate_modes(&scale_prior, posterior);
        let mut root = posterior.root.clone();
        for (k, ln_unit) in ln_units.iter_mut().enumerate() {
            *ln_unit -= libm::log(wishart_freedom) / 2.0;
            scale(&mut root[k], libm::exp(-*ln_unit));
        }
        let mut found = [(Vec::new(), Dense::square(dim))];
        cx.for_each(Rows::new(&mut found, 1), Cost::scalar(10 * dim.pow(3)), |_, run, cx| {
            run.data[0] = singular_directions(cx, root.clone());
            Ok(())
        })?;
        let [(mut spreads, directions)] = found;
        spreads.truncate(rank);

        let pivot = |k: usize| {
            let spread = spreads.get(dim - 1 - k).copied().unwrap_or(0.0);
            // ν − k − m, in an order that keeps a tiny η.
            Pivot::new(((dim - 1 - k) as f64 - freedom) + 2.0 * eta, spread, rank)
        };
        let pivots = (0..dim).map(pivot).collect();
        let unit_width = (0.5 / freedom + 0.5 / wishart_freedom).sqrt();
        Ok(Self { scale_prior, freedom, ln_units, unit_width, spreads, directions, pivots })
    }

    pub fn dim(&self) -> usize {
        self.pivots.len()
    }

    /// The length of a point.
    pub fn size(&self) -> usize {
        2 * self.dim() + below_diagonal(self.dim())
    }

    /// How many directions the data do not vary in.
    fn nulls(&self) -> usize {
        self.dim() - self.spreads.len()
    }

    /// The log-density of a point, up to a constant. Writes its gradient.
    pub fn log_density(&self, work: &mut Workspace, point: &[f64], gradient: &mut [f64]) -> f64 {
        let (of_units, of_split) = point.split_at(self.dim());
        let (by_units, by_split) = gradient.split_at_mut(self.dim());
        let mut total = self.forward(work, point);
        work.scales.score(&self.scale_prior);
        for (k, of_unit) in of_units.iter().enumerate() {
            total += work.scales.log_prior[k] - self.freedom * self.unit_width * of_unit;
        }

        let Workspace { q, g, split, root, squares, scales, by_g, by_z, spare } = work;
        // ln σₖ = ln tₖ + ln ‖row k of the root‖, so this turns the root into the gradient by it.
        (0..self.dim()).for_each(|k| scale(&mut root[k], scales.slope[k] / squares[k]));
        by_z.product_of(spare[0].transpose_of(q), root);
        split.backward(&self.pivots, self.nulls(), (g, by_g), (of_split, by_split), by_z);
        work.pull_back_axes(by_units);
        for (by_unit, slope) in by_units.iter_mut().zip(&work.scales.slope) {
            *by_unit = self.unit_width * (*by_unit + slope - self.freedom);
        }
        total
    }

    /// Writes the σ, the correlation matrix and the covariance matrix of each point.
    pub fn matrices(&self, cx: &Context, points: &View<f64>, outs: [Out<f64>; 3]) -> Result<()> {
        let (dim, points) = (self.dim(), points.events(&[self.size()])?);
        let (shape, [sigma, corr, cov]) = (points.shape(), outs);
        let sigma = Rows::new(sigma.zeros(cx, &join(shape, &[dim]))?, dim);
        let corr = Rows::new(corr.zeros(cx, &join(shape, &[dim, dim]))?, dim * dim);
        let cov = Rows::new(cov.zeros(cx, &join(shape, &[dim, dim]))?, dim * dim);
        let cost = Cost::microseconds(1) + Cost::stream::<f64>(3 * dim.pow(3));
        cx.for_each((sigma, (corr, cov)), cost, |first, (sigma, (corr, cov)), cx| {
            let mut index = points.layout.index(shape, first);
            let (mut work, mut factor) = (Workspace::new(dim), vec![0.0; dim * dim]);
            let matrices = corr.data.chunks_mut(dim * dim).zip(cov.data.chunks_mut(dim * dim));
            for (sigma, (corr, cov)) in sigma.data.chunks_mut(dim).zip(matrices) {
                let point = &points.data[index.step()..][..self.size()];
                self.constrain(&mut work, point, sigma, &mut factor);
                multiply_factor(cx, dim, &factor, &[], corr)?;
                multiply_factor(cx, dim, &factor, sigma, cov)?;
            }
            Ok(())
        })
    }

    /// Writes the Cholesky factor of Σ at the origin, which is near the middle of the posterior.
    pub fn central_factor(&self, factor: &mut [f64]) {
        let (dim, mut sigma) = (self.dim(), vec![0.0; self.dim()]);
        self.constrain(&mut Workspace::new(dim), &vec![0.0; self.size()], &mut sigma, factor);
        factor.chunks_mut(dim).zip(sigma).for_each(|(row, sigma)| scale(row, sigma));
    }

    /// Writes σ and the Cholesky factor of the correlation matrix that a point stands for.
    fn constrain(
        &self,
        work: &mut Workspace,
        point: &[f64],
        sigma: &mut [f64],
        factor: &mut [f64],
    ) {
        self.forward(work, point);
        sigma.copy_from_slice(&work.scales.sigma);
        (0..self.dim()).for_each(|k| scale(&mut work.root[k], work.squares[k].sqrt().recip()));
        orthonormalize(&mut work.root, &mut work.spare[0]);
        work.spare[0].write_square(factor);
    }

    /// Works out everything up to σ, and returns the log-density of the split.
    fn forward(&self, work: &mut Workspace, point: &[f64]) -> f64 {
        let (of_units, of_split) = point.split_at(self.dim());
        self.carry_axes(work, of_units);
        let log_density = work.split.forward(&self.pivots, self.nulls(), &work.g, of_split);
        work.root.product_of(&work.q, &work.split.z);
        for (k, (ln_unit, of_unit)) in self.ln_units.iter().zip(of_units).enumerate() {
            work.squares[k] = dot(&work.root[k], &work.root[k]);
            let ln_sigma = ln_unit + self.unit_width * of_unit + libm::log(work.squares[k]) / 2.0;
            work.scales.set(k, ln_sigma);
        }
        log_density
    }

    /// Finds Q and G for these units. Their order is the reverse of that of the `directions`.
    fn carry_axes(&self, work: &mut Workspace, of_units: &[f64]) {
        let Workspace { q, g, spare: [axes, lower, _], .. } = work;
        let last = self.dim() - 1;
        for (k, of_unit) in of_units.iter().enumerate() {
            let shrinkage = libm::exp(-self.unit_width * of_unit);
            (0..=last).for_each(|i| axes[i][k] = self.directions[i][k] * shrinkage);
        }
        orthonormalize(axes, lower);
        q.transpose_of(axes);
        (0..=last).for_each(|k| q[k][..=last].reverse());
        g.clear();
        for (j, spread) in self.spreads.iter().enumerate() {
            (0..=j).for_each(|i| g[last - i][last - j] = lower[j][i] * spread);
        }
    }
}

impl Workspace {
    /// Writes the gradient by ln t that passes through Q and G.
    ///
    /// With K = −Qᵀ diag(d ln t) Q, and K₋ its part below the diagonal,
    ///
    /// ```text
    /// dQ = Q (K₋ᵀ − K₋)        dG = (2 K₋ + diag K) G
    /// ```
    fn pull_back_axes(&mut self, by_ln_units: &mut [f64]) {
        let Self { q, g, split, by_g, by_z, spare: [by_k, by_turn, spare], .. } = self;
        by_k.product_of(by_g, spare.transpose_of(g));
        by_turn.product_of(by_z, spare.transpose_of(&split.z));
        for i in 0..q.rows() {
            (0..i).for_each(|j| by_k[i][j] = 2.0 * by_k[i][j] + by_turn[j][i] - by_turn[i][j]);
            by_k[i][i + 1..].fill(0.0);
        }
        spare.product_of(q, by_k);
        for (k, by_ln_unit) in by_ln_units.iter_mut().enumerate() {
            *by_ln_unit = -dot(&spare[k], &q[k]);
        }
    }
}
