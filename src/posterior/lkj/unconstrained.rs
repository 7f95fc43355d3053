//! The posterior's density in the coordinates of the prior's bijector, for other samplers.
//!
//! With Σ = L Lᵀ, a scatter matrix C Cᵀ and its m degrees of freedom, the likelihood is proportional to
//!
//! ```text
//! det(L)^−m · exp(−‖W‖² / 2)        W = L⁻¹ C
//! ```

use std::f64::consts::TAU;

use faer::linalg::triangular_solve::{
    solve_lower_triangular_in_place, solve_upper_triangular_in_place,
};
use faer::{MatMut, MatRef, Par};

use super::LkjPrior;
use crate::batch::{Context, Cost, Rows, View, join};
use crate::error::Result;
use crate::family::calls::{self, Out};
use crate::posterior::data::Scatter;

impl LkjPrior {
    /// Writes ln prior + ln likelihood at each point x, and its gradient.
    pub fn log_densities(
        &self,
        cx: &Context,
        scatter: &Scatter,
        x: &View<f64>,
        jacobian: bool,
        [log_prob, gradient]: [Out<f64>; 2],
    ) -> Result<()> {
        let (dim, bijector) = (self.dim, self.family.bijector()?);
        let at = |cx: &Context, x: &[f64], gradient: &mut [f64]| -> Result<f64> {
            let point = View::dense("x", x, &[x.len()]);
            let [mut log_prior, mut by_prior, mut factor] = [const { Vec::new() }; 3];
            calls::unconstrained(
                cx,
                &*self.family,
                &point,
                jacobian,
                &mut log_prior,
                &mut by_prior,
            )?;
            bijector.forward(cx, &point, &mut factor)?;
            let mut by_factor = vec![0.0; dim * dim];
            let log_density = log_prior[0] + log_likelihood(scatter, &factor, &mut by_factor);
            bijector.vjp(
                cx,
                &point,
                &View::dense("", &by_factor, &[dim, dim]),
                &mut &mut *gradient,
            )?;
            gradient.iter_mut().zip(by_prior).for_each(|(sum, term)| *sum += term);
            // W or the gradient overflows only long after the density has underflowed.
            let is_finite =
                log_density.is_finite() && gradient.iter().all(|slope| slope.is_finite());
            if !is_finite && !x.iter().any(|x| x.is_nan()) {
                gradient.fill(0.0);
                return Ok(f64::NEG_INFINITY);
            }
            Ok(log_density)
        };

        let size = bijector.size();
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
                *log_prob = at(cx, &points.data[index.step()..][..size], gradient)?;
            }
            Ok(())
        })
    }
}

/// The log-likelihood of one L. Writes its gradient by L, the lower triangle of L⁻ᵀ (W Wᵀ − m I).
fn log_likelihood(scatter: &Scatter, factor: &[f64], gradient: &mut [f64]) -> f64 {
    let (dim, freedom) = (scatter.root.nrows(), scatter.freedom as f64);
    let factor = MatRef::from_row_major_slice(factor, dim, dim);
    let mut white = scatter.root.clone();
    solve_lower_triangular_in_place(factor, white.as_mut(), Par::Seq);
    let mut excess = &white * white.transpose();
    (0..dim).for_each(|k| excess[(k, k)] -= freedom);
    solve_upper_triangular_in_place(factor.transpose(), excess.as_mut(), Par::Seq);
    MatMut::from_row_major_slice_mut(gradient, dim, dim).copy_from_triangular_lower(&excess);

    let ln_det: f64 = (0..dim).map(|k| libm::log(factor[(k, k)])).sum();
    let means = (scatter.rows - scatter.freedom) as f64;
    let constant = dim as f64 * (freedom * libm::log(TAU) + means * libm::log(scatter.rows as f64));
    -freedom * ln_det - (white.squared_norm_l2() + constant) / 2.0
}
