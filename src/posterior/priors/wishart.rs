//! The inverse Wishart prior, whose posterior is drawn exactly:
//!
//! ```text
//! Σ ~ InverseWishart(ν, Ψ)        Σ | S ~ InverseWishart(ν + m, Ψ + S)
//! ```
//!
//! S is a scatter matrix with m degrees of freedom. The vague prior has ν = d − 1 and Ψ = 0.

use faer::Par;
use faer::linalg::triangular_solve::{
    solve_lower_triangular_in_place, solve_upper_triangular_in_place,
};

use super::{PriorSampler, Scatter, Transition, Variates, factor_of_sum};
use crate::batch::Context;
use crate::error::Result;
use crate::linalg::Dense;

pub struct Conjugate {
    pub df: f64,
    /// Of Ψ, unless that is 0.
    pub root: Option<Dense>,
}

impl PriorSampler for Conjugate {
    fn step(
        &mut self,
        cx: &Context,
        scatter: &Scatter,
        variates: &mut Variates,
        factor: &mut Dense,
    ) -> Result<Option<Transition>> {
        match &self.root {
            Some(root) => *factor = factor_of_sum(cx, &[root.as_faer(), scatter.root.as_ref()])?,
            None => factor.as_faer_mut().copy_from(&scatter.root),
        }
        draw_inverse_wishart(self.df + scatter.freedom as f64, variates, factor)?;
        Ok(None)
    }

    /// −ν d x/2 − e⁻ˣ trace(Ψ Σ⁻¹)/2.
    fn along_scale(&self, factor: &Dense) -> Box<dyn FnMut(f64) -> f64 + '_> {
        let trace = self.root.clone().map_or(0.0, |mut white| {
            solve_lower_triangular_in_place(factor.as_faer(), white.as_faer_mut(), Par::Seq);
            white.as_faer().squared_norm_l2()
        });
        let power = self.df * factor.rows as f64;
        Box::new(move |x| -(power * x + trace * libm::expm1(-x)) / 2.0)
    }
}

/// Replaces the Cholesky factor C of a scale by C Z⁻¹, which is that of a draw.
pub fn draw_inverse_wishart(df: f64, variates: &mut Variates, factor: &mut Dense) -> Result<()> {
    let dim = factor.rows;
    let z = variates.bartlett(dim, (0..dim).rev().map(|k| df - k as f64).collect())?;
    let transposed = factor.as_faer_mut().transpose_mut();
    solve_upper_triangular_in_place(z.as_faer().transpose(), transposed, Par::Seq);
    Ok(())
}
