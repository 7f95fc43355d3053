//! Coordinates in which the posterior is close to a standard normal, whatever the data are.
//!
//! In the prior's own coordinates, strong correlations make narrow curved ridges, and fewer rows
//! than variables make funnels. These follow the data instead, through their scatter matrix
//! S = C Cᵀ and its m degrees of freedom, in three steps.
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

use std::iter::repeat_n;

use faer::{Accum, Mat, MatRef, Par};

use super::nuts::LogDensity;
use super::split::{Diagonal, Split};
use super::{LkjPrior, Scales, separate_modes};
use crate::batch::Context;
use crate::error::{Obstacle, Result};
use crate::linalg::{Dense, below_diagonal, inner_product, scale, triangulate};
use crate::math::Float;
use crate::posterior::data::{Scatter, singular_directions};
use crate::posterior::priors::factor_of_sum;

/// What is fixed about the coordinates of one posterior.
pub struct Whitened<'a> {
    prior: &'a LkjPrior,
    freedom: f64,
    /// ln t at the origin.
    ln_units: Vec<f64>,
    /// About the standard deviation of a ln t, which its coordinate is in units of.
    unit_width: f64,
    /// The singular values of T⁻¹ C at the origin that are not 0, largest first.
    singular_values: Vec<f64>,
    /// Its left singular vectors, as rows in that order.
    directions: Mat<f64>,
    diagonals: Vec<Diagonal>,
}

impl<'a> Whitened<'a> {
    pub fn new(cx: &Context, prior: &'a LkjPrior, scatter: &Scatter) -> Result<Self> {
        let (dim, eta, freedom) = (prior.dim, prior.concentration, scatter.freedom as f64);
        let wishart_freedom = (dim - 1) as f64 + 2.0 * eta;

        // Aₖₖ is about ν, so a typical t is a typical σ over √ν.
        let mut ln_units = separate_modes(prior, scatter);
        ln_units.iter_mut().for_each(|ln_unit| *ln_unit -= libm::log(wishart_freedom) / 2.0);
        let root = Mat::from_fn(dim, dim, |i, j| scatter.root[(i, j)] * libm::exp(-ln_units[i]));
        let (mut singular_values, directions) = singular_directions(cx, root.as_ref())?;
        singular_values.truncate(scatter.rank);
        // Only a prior that holds some σ very far from the data's loses a direction in rounding.
        if !(singular_values[scatter.rank - 1] > 32.0 * f64::EPSILON * singular_values[0]) {
            return Err(Obstacle::Unsolved { task: "scaling the data by the prior" }.into());
        }

        let diagonal = |k: usize| {
            let value = singular_values.get(dim - 1 - k).copied().unwrap_or(0.0);
            // ν − k − m, in an order that keeps a tiny η.
            Diagonal::new(((dim - 1 - k) as f64 - freedom) + 2.0 * eta, value, scatter.rank)
        };
        let diagonals = (0..dim).map(diagonal).collect();
        let unit_width = (0.5 / freedom + 0.5 / wishart_freedom).sqrt();
        Ok(Self { prior, freedom, ln_units, unit_width, singular_values, directions, diagonals })
    }

    pub fn dim(&self) -> usize {
        self.prior.dim
    }

    /// The length of a point.
    pub fn size(&self) -> usize {
        2 * self.dim() + below_diagonal(self.dim())
    }

    /// The acceptance rate that a sampler should set its step size for.
    ///
    /// With few rows, a conditional variance can be free over several powers of ten and then meet a
    /// steep wall, which takes steps of about a quarter. In many dimensions they are that short anyway.
    pub fn acceptance_rate(&self) -> f64 {
        let has_walls = self.freedom < (2 * self.dim() + 20) as f64;
        if has_walls { (1.0 - 0.004 * (self.size() as f64).sqrt()).max(0.8) } else { 0.8 }
    }
}

/// One thread's room for what a point stands for. A field `by_x` is the gradient by x.
pub struct Evaluator<'a> {
    whitened: &'a Whitened<'a>,
    q: Dense,
    g: Dense,
    split: Split,
    /// Q Z, a root of A.
    root: Dense,
    /// The diagonal of A.
    pub squares: Vec<f64>,
    scales: Scales,
    by_g: Dense,
    by_z: Dense,
    /// What is triangulated, with whole packs in each row.
    padded: Dense,
    spare: [Dense; 2],
}

impl LogDensity for Evaluator<'_> {
    fn size(&self) -> usize {
        self.whitened.size()
    }

    fn evaluate(&mut self, cx: &Context, point: &[f64], gradient: &mut [f64]) -> Result<f64> {
        let &Whitened { prior, freedom, unit_width, .. } = self.whitened;
        let of_split = self.forward(cx, point)?;
        self.scales.score(prior);
        let of_scales = (self.scales.log_prior.iter().zip(point))
            .map(|(log_prior, of_unit)| log_prior - freedom * unit_width * of_unit);
        let total = of_split + of_scales.sum::<f64>();
        self.backward(gradient);
        Ok(total)
    }
}

impl<'a> Evaluator<'a> {
    pub fn new(whitened: &'a Whitened) -> Result<Self> {
        let (dim, zeros) = (whitened.dim(), Dense::zeros([whitened.dim(); 2])?);
        let [q, g, root, by_g, by_z, spare @ ..] = [&zeros; 7].map(Dense::clone);
        let padded = Dense::zeros([dim, dim.next_multiple_of(f64::LANES)])?;
        let (split, squares, scales) = (Split::new(dim)?, vec![0.0; dim], Scales::new(dim));
        Ok(Self { whitened, q, g, split, root, squares, scales, by_g, by_z, padded, spare })
    }

    /// The Cholesky factor of the Σ that a point stands for.
    pub fn factor(&mut self, cx: &Context, point: &[f64]) -> Result<Dense> {
        self.forward(cx, point)?;
        let mut factor = factor_of_sum(cx, &[self.root.as_faer()])?;
        for (k, (sigma, square)) in self.scales.sigma.iter().zip(&self.squares).enumerate() {
            scale(&mut factor[k], sigma / square.sqrt());
        }
        Ok(factor)
    }

    /// The point that stands for the Σ with this Cholesky `factor`, and an A with this diagonal.
    pub fn locate(&mut self, cx: &Context, factor: &Dense, squares: &[f64]) -> Result<Vec<f64>> {
        let Whitened { ln_units, unit_width, diagonals, .. } = self.whitened;
        let (mut point, mut root) = (Vec::new(), factor.clone());
        for (k, ln_unit) in ln_units.iter().enumerate() {
            let unit = (inner_product(&factor[k], &factor[k]) / squares[k]).sqrt();
            point.push((libm::log(unit) - ln_unit) / unit_width);
            scale(&mut root[k], unit.recip());
        }
        self.carry_axes(cx, &point)?;
        write_product(&mut self.root, self.q.as_faer().transpose(), root.as_faer());
        let z = factor_of_sum(cx, &[self.root.as_faer()])?;
        point.extend(Split::coordinates(diagonals, &self.g, &z));
        Ok(point)
    }

    /// Works out everything up to σ, and returns the log-density of the split.
    fn forward(&mut self, cx: &Context, point: &[f64]) -> Result<f64> {
        let Whitened { ln_units, unit_width, diagonals, .. } = self.whitened;
        let (of_units, of_split) = point.split_at(ln_units.len());
        self.carry_axes(cx, of_units)?;
        let log_density = self.split.forward(diagonals, &self.g, of_split);
        write_product(&mut self.root, self.q.as_faer(), self.split.z.as_faer());
        for (k, (ln_unit, of_unit)) in ln_units.iter().zip(of_units).enumerate() {
            self.squares[k] = inner_product(&self.root[k], &self.root[k]);
            self.scales.set(k, ln_unit + unit_width * of_unit + libm::log(self.squares[k]) / 2.0);
        }
        Ok(log_density)
    }

    /// Writes the gradient at the point that was last worked out and scored.
    fn backward(&mut self, gradient: &mut [f64]) {
        let Self { whitened, q, g, split, root, squares, scales, by_g, by_z, .. } = self;
        let Whitened { freedom, unit_width, diagonals, .. } = *whitened;
        let (by_units, by_split) = gradient.split_at_mut(q.rows);
        // ln σₖ = ln tₖ + ln ‖row k of the root‖, so this turns the root into the gradient by it.
        (0..q.rows).for_each(|k| scale(&mut root[k], scales.slope[k] / squares[k]));
        write_product(by_z, q.as_faer().transpose(), root.as_faer());
        split.backward(diagonals, (g, by_g), by_split, by_z);
        self.pull_back_axes(by_units);
        for (by_unit, slope) in by_units.iter_mut().zip(&self.scales.slope) {
            *by_unit = unit_width * (*by_unit + slope - freedom);
        }
    }

    /// Finds Q and G for these units. Their order is the reverse of that of the `directions`.
    ///
    /// At the origin T⁻¹ C has the root Uᵀ diag(s), of its singular vectors and values. Other units
    /// scale the columns of U, and triangulating that gives L and orthonormal axes. So T⁻¹ C has the
    /// root axesᵀ · Lᵀ diag(s), and reversing both orders makes the second factor lower triangular.
    fn carry_axes(&mut self, cx: &Context, of_units: &[f64]) -> Result<()> {
        let Self { whitened, q, g, padded: axes, spare: [lower, _], .. } = self;
        let (dim, last) = (q.rows, q.rows - 1);
        // A step that diverged may have left NaN in the padding.
        axes.data.fill(0.0);
        for (k, of_unit) in of_units.iter().enumerate() {
            let shrinkage = libm::exp(-whitened.unit_width * of_unit);
            let directions = whitened.directions.col_as_slice(k).iter().enumerate();
            directions.for_each(|(i, entry)| axes[i][k] = entry * shrinkage);
        }
        triangulate(cx, repeat_n(dim, dim), 0.0, &mut axes.data, &mut lower.data)?;
        q.as_faer_mut().copy_from(axes.as_faer().subcols(0, dim).reverse_rows().transpose());
        for (j, value) in whitened.singular_values.iter().enumerate() {
            (0..=j).for_each(|i| g[last - i][last - j] = lower[j][i] * value);
        }
        Ok(())
    }

    /// Writes the gradient by ln t that passes through Q and G.
    ///
    /// With K = −Qᵀ diag(d ln t) Q, and K₋ its part below the diagonal,
    ///
    /// ```text
    /// dQ = Q (K₋ᵀ − K₋)        dG = (2 K₋ + diag K) G
    /// ```
    fn pull_back_axes(&mut self, by_ln_units: &mut [f64]) {
        let Self { q, g, split, by_g, by_z, spare: [by_k, by_turn], .. } = self;
        write_product(by_k, by_g.as_faer(), g.as_faer().transpose());
        write_product(by_turn, by_z.as_faer(), split.z.as_faer().transpose());
        for i in 0..q.rows {
            (0..i).for_each(|j| by_k[i][j] = 2.0 * by_k[i][j] + by_turn[j][i] - by_turn[i][j]);
            by_k[i][i + 1..].fill(0.0);
        }
        let q_by_k = by_turn;
        write_product(q_by_k, q.as_faer(), by_k.as_faer());
        for (k, by_ln_unit) in by_ln_units.iter_mut().enumerate() {
            *by_ln_unit = -inner_product(&q_by_k[k], &q[k]);
        }
    }
}

fn write_product(out: &mut Dense, a: MatRef<f64>, b: MatRef<f64>) {
    faer::linalg::matmul::matmul(out.as_faer_mut(), Accum::Replace, a, b, 1.0, Par::Seq);
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::posterior::{CovariancePosterior, Model, Prior};
    use crate::{HalfNormal, LKJCov};

    #[test]
    fn the_gradient_is_that_of_the_density_and_a_point_is_found_again() -> Result<()> {
        let scattered = |count| (1..=count).map(|i| libm::sin((i * i) as f64)).collect::<Vec<_>>();
        for (dim, rows) in [(2, 2), (3, 40), (5, 3), (9, 7), (9, 10), (18, 15)] {
            let prior = LKJCov::new(dim, 1.3, &[HalfNormal::new(2.0)?])?;
            let model = Model { prior: Prior::Lkj(prior), ..Model::default() };
            let posterior = CovariancePosterior::new(dim, &scattered(rows * dim), model)?;
            let (prior, scatter) = (posterior.explicit()?, &posterior.data.complete);
            let whitened = crate::api::call(|cx| Whitened::new(cx, &prior, scatter))?;
            let (mut density, point) = (Evaluator::new(&whitened)?, scattered(whitened.size()));
            let mut evaluate = |point: &[f64], gradient: &mut [f64]| {
                crate::api::call(|cx| density.evaluate(cx, point, gradient)).unwrap()
            };
            let (mut gradient, mut unused) = (point.clone(), point.clone());
            // A step that diverges must leave nothing behind.
            assert!(!evaluate(&vec![1e6; point.len()], &mut unused).is_finite());
            evaluate(&point, &mut gradient);
            for (k, slope) in gradient.iter().enumerate() {
                let [above, below] = [1e-5, -1e-5].map(|step| {
                    let mut moved = point.clone();
                    moved[k] += step;
                    evaluate(&moved, &mut unused)
                });
                assert!(((above - below) / 2e-5 - slope).abs() < 1e-7, "{dim}, {rows}, {k}");
            }
            let factor = crate::api::call(|cx| density.factor(cx, &point))?;
            let squares = density.squares.clone();
            let found = crate::api::call(|cx| density.locate(cx, &factor, &squares))?;
            assert!(std::iter::zip(found, point).all(|(a, b)| (a - b).abs() < 1e-9));
        }
        Ok(())
    }
}
