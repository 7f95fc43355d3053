//! The prior that shrinks toward one common factor, and learns how much.
//!
//! ```text
//! Σ ~ InverseWishart(ν, Ψ)        ν = κ + d − 1        κ = 2 + d·eᵘ        u ~ Normal(0, 3)
//! Ψ = diag(ψ) + b bᵀ              bᵢ = aᵢ √ψᵢ          aᵢ ~ Normal(0, τ)    ln τ ~ Normal(0, 1)
//! ```
//!
//! Each ln ψᵢ has a flat prior. Σ is integrated out, which leaves of a scatter matrix S with m
//! degrees of freedom the likelihood
//!
//! ```text
//! Γ_d((ν + m)/2) / Γ_d(ν/2) · det(Ψ)^(ν/2) / det(Ψ + S)^((ν + m)/2)
//! ```
//!
//! A step slices through one number at a time, and then draws Σ exactly. All the slices together
//! cost what a few gradients would, since none needs a new factorisation, and nothing is tuned.

use faer::{Col, ColRef, Mat, Side};

use super::wishart::draw_inverse_wishart;
use super::{PriorSampler, Scatter, Transition, Variates, factor_of_sum, inverse_columns};
use crate::batch::Context;
use crate::error::{Obstacle, Result};
use crate::linalg::{Dense, add_scaled, inner_product, scale};
use crate::math::stirling::ln_gamma_ratio;

/// So few variables cannot tell the factor and κ apart, so they have b = 0 and κ = 2.
const MOST_UNFACTORED: usize = 4;
/// The standard deviation of u.
const U_SPREAD: f64 = 3.0;

#[derive(Default)]
pub struct Shrink {
    /// √ψ, which is empty until the first step.
    spreads: Vec<f64>,
    b: Vec<f64>,
    ln_tau: f64,
    u: f64,
    steps: usize,
}

impl PriorSampler for Shrink {
    fn step(
        &mut self,
        cx: &Context,
        scatter: &Scatter,
        variates: &mut Variates,
        factor: &mut Dense,
    ) -> Result<Option<Transition>> {
        if self.spreads.is_empty() {
            self.start(scatter, variates);
        }
        self.move_variables(cx, scatter, variates)?;
        self.steps += 1;
        // Its eigenvalues are a third of a step's work, and Σ mixes as well with half as many.
        if self.has_factor() && self.steps.is_multiple_of(2) {
            self.move_weight(scatter, variates)?;
        }
        let (diagonal, b) = (self.diagonal(), ColRef::from_slice(&self.b).as_mat());
        *factor = factor_of_sum(cx, &[diagonal.as_ref(), b, scatter.root.as_ref()])?;
        draw_inverse_wishart(self.df(self.u) + scatter.freedom as f64, variates, factor)?;
        Ok(None)
    }

    /// Ψ moves with Σ, and its scale has a flat prior.
    fn along_scale(&self, _: &Dense) -> Box<dyn FnMut(f64) -> f64 + '_> {
        Box::new(|_| 0.0)
    }

    fn rescale(&mut self, ratio: f64) {
        scale(&mut self.spreads, ratio.sqrt());
        scale(&mut self.b, ratio.sqrt());
    }
}

impl Shrink {
    fn has_factor(&self) -> bool {
        self.b.len() > MOST_UNFACTORED
    }

    /// ν.
    fn df(&self, u: f64) -> f64 {
        let dim = self.b.len() as f64;
        dim + 1.0 + if self.has_factor() { dim * libm::exp(u) } else { 0.0 }
    }

    fn diagonal(&self) -> Mat<f64> {
        let dim = self.b.len();
        Mat::from_fn(dim, dim, |i, j| if i == j { self.spreads[i] } else { 0.0 })
    }

    /// Starts from the data's scales, and random loadings.
    fn start(&mut self, scatter: &Scatter, variates: &mut Variates) {
        let dim = scatter.root.nrows();
        let share = (dim as f64 / scatter.freedom as f64).sqrt();
        self.spreads = scatter.root.row_iter().map(|row| row.norm_l2() * share).collect();
        self.b = variates.normals(dim).iter().zip(&self.spreads).map(|(a, it)| a * it).collect();
        if !self.has_factor() {
            self.b.fill(0.0);
        }
    }

    /// Moves each bᵢ and each ψᵢ with the others fixed, and then τ.
    ///
    /// Let VᵀV = (diag(ψ) + S)⁻¹, with the columns vᵢ, and let w = V b. Then
    ///
    /// ```text
    /// det Ψ = Πψᵢ · (1 + ‖a‖²)        det(Ψ + S) = (1 + ‖w‖²) / det(V)²
    /// ```
    ///
    /// and a change in ψᵢ shrinks V along vᵢ. From the last variable back, V stays triangular.
    fn move_variables(
        &mut self,
        cx: &Context,
        scatter: &Scatter,
        variates: &mut Variates,
    ) -> Result<()> {
        let (dim, df, tau) = (self.b.len(), self.df(self.u), libm::exp(self.ln_tau));
        let (has_factor, total) = (self.has_factor(), df + scatter.freedom as f64);
        let factor = factor_of_sum(cx, &[self.diagonal().as_ref(), scatter.root.as_ref()])?;
        let (mut v, mut w) = (inverse_columns(&factor)?, vec![0.0; dim]);
        (0..dim).for_each(|i| add_scaled(&mut w, self.b[i], &v[i]));
        let mut aa: f64 = self.b.iter().zip(&self.spreads).map(|(b, it)| (b / it).powi(2)).sum();
        let likelihood = |aa: f64, ww: f64| (df * libm::log1p(aa) - total * libm::log1p(ww)) / 2.0;
        let log_density = |aa: f64, ww: f64| likelihood(aa, ww) - aa / (2.0 * tau * tau);

        for i in (0..dim).rev() {
            let (earlier, own) = v.data.split_at_mut(i * v.columns);
            // This is √ψᵢ vᵢ, so that the first move is one of aᵢ.
            let own = &mut own[i..dim];
            scale(own, self.spreads[i]);
            let (vv, mut a) = (inner_product(own, own), self.b[i] / self.spreads[i]);
            let products = |w: &[f64]| (inner_product(own, &w[i..]), inner_product(w, w));
            if has_factor {
                let (vw, ww) = products(&w);
                let moved = |x: f64| (aa + x * (2.0 * a + x), ww + x * (2.0 * vw + x * vv));
                let x = variates.slice(tau, |x| log_density(moved(x).0, moved(x).1));
                (aa, a) = (moved(x).0, a + x);
                self.b[i] = a * self.spreads[i];
                add_scaled(&mut w[i..], x, own);
            }
            // From ψᵢ to eˣ ψᵢ. With bᵢ fixed, aᵢ moves too, which brings a Jacobian.
            let ((vw, ww), power) = (products(&w), df - f64::from(has_factor));
            let x = variates.slice(1.0, |x| {
                let rise = libm::expm1(x);
                let (aa, growth) = (aa - a * a * rise / (1.0 + rise), 1.0 + rise * vv);
                let of_diagonal = (power * x - total * libm::log1p(rise * vv)) / 2.0;
                of_diagonal + log_density(aa, ww - rise * vw * vw / growth)
            });
            self.spreads[i] *= libm::exp(x / 2.0);
            aa += a * a * libm::expm1(-x);
            // V becomes (I + (eˣ − 1) own ownᵀ)^(−1/2) V, and w follows.
            let shrinkage = libm::expm1(-libm::log1p(libm::expm1(x) * vv) / 2.0) / vv;
            for other in earlier.chunks_mut(v.columns).chain([&mut w[..]]) {
                let other = &mut other[i..dim];
                add_scaled(other, shrinkage * inner_product(own, other), own);
            }
        }

        if has_factor {
            // τ moves alone, and then with the loadings, so that neither pins the other down.
            self.ln_tau += variates.slice(1.0, |x| {
                let ln_tau = self.ln_tau + x;
                -(aa * libm::exp(-2.0 * ln_tau) + ln_tau * ln_tau) / 2.0 - dim as f64 * ln_tau
            });
            let ww = inner_product(&w, &w);
            let x = variates.slice(1.0, |x| {
                let square = libm::exp(2.0 * x);
                likelihood(aa * square, ww * square) - (self.ln_tau + x).powi(2) / 2.0
            });
            self.ln_tau += x;
            scale(&mut self.b, libm::exp(x));
        }
        Ok(())
    }

    /// Moves κ with Ψ following it, and then the scale of Ψ alone. Only the eigenvalues eₖ of Ψ⁻¹ S
    /// matter to that, and in this form nothing cancels at a large κ:
    ///
    /// ```text
    /// det(cΨ)^ν / det(cΨ + S)^(ν + m) ∝ c^(−m d) / Π (1 + eₖ/c)^(ν + m)
    /// ```
    fn move_weight(&mut self, scatter: &Scatter, variates: &mut Variates) -> Result<()> {
        let (dim, freedom) = (self.b.len(), scatter.freedom as f64);
        let eigenvalues = self.relative_eigenvalues(scatter)?;
        let determinants = |df: f64, ratio: f64| {
            let logs = eigenvalues.iter().map(|value| libm::log1p(value.max(0.0) / ratio));
            -(freedom * dim as f64 * libm::log(ratio) + (df + freedom) * logs.sum::<f64>()) / 2.0
        };
        // The likeliest scale of Ψ is proportional to this.
        let ridge = |u: f64| self.df(u) - (dim - scatter.rank) as f64;
        let rise = variates.slice(U_SPREAD, |x| {
            let (u, df) = (self.u + x, self.df(self.u + x));
            let gammas = (0..dim).map(|k| ln_gamma_ratio((df - k as f64) / 2.0, freedom / 2.0));
            let log_prior = -(u / U_SPREAD).powi(2) / 2.0;
            log_prior + gammas.sum::<f64>() + determinants(df, ridge(u) / ridge(self.u))
        });
        let (df, ratio) = (self.df(self.u + rise), ridge(self.u + rise) / ridge(self.u));
        let x = variates.slice(0.5, |x| determinants(df, ratio * libm::exp(x)));
        self.u += rise;
        self.rescale(ratio * libm::exp(x));
        Ok(())
    }

    /// The eigenvalues of Ψ⁻¹ S, by (I + a aᵀ)^(−1/2) = I − a aᵀ / (r + r²), where r² = 1 + ‖a‖².
    fn relative_eigenvalues(&self, scatter: &Scatter) -> Result<Vec<f64>> {
        let dim = self.b.len();
        let a = Col::from_fn(dim, |i| self.b[i] / self.spreads[i]);
        let mut white = Mat::from_fn(dim, dim, |i, j| scatter.root[(i, j)] / self.spreads[i]);
        let square = 1.0 + a.squared_norm_l2();
        white -= &a * (a.transpose() * &white / (square.sqrt() + square));
        let values = (&white * white.transpose()).self_adjoint_eigenvalues(Side::Lower);
        Ok(values.map_err(|_| Obstacle::Unsolved { task: "a chain" })?)
    }
}
