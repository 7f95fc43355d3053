//! An LKJ prior of the correlations, with a density h of each σ.
//!
//! `whitened` and `split` have the posterior in coordinates that suit a sampler. `nuts` samples it
//! for a fixed scatter matrix, and `hamiltonian` for one that changes. `mode` and `unconstrained`
//! serve the methods of those names.

mod hamiltonian;
mod mode;
mod nuts;
mod split;
#[cfg(feature = "python")]
mod unconstrained;
mod whitened;

pub use self::hamiltonian::Hamiltonian;
pub use self::nuts::{Nuts, Transition};
pub use self::whitened::{Evaluator, Whitened};
use super::data::Scatter;
use crate::api::LKJCov;
use crate::batch::Context;
use crate::distributions::lkj::Lkj;
use crate::distributions::scale::{LogSpaceTerms, ScaleFamily};
use crate::error::{Error, Obstacle, Result};
use crate::family::{Shared, same_family};

/// The log-density has terms of the order of η, whose rounding must stay far below 1.
const MAX_CONCENTRATION: f64 = 1e12;

/// One LKJ distribution of covariances, within the limits of a posterior.
#[derive(Clone, Debug)]
pub struct LkjPrior {
    #[cfg_attr(not(feature = "python"), expect(dead_code))]
    family: Shared<f64>,
    pub dim: usize,
    pub concentration: f64,
    scales: ScaleFamily<f64>,
}

impl LkjPrior {
    pub fn new(prior: &LKJCov<f64>) -> Result<Self> {
        let family = prior.family.clone();
        let lkj: &Lkj<f64> = same_family(&*family)?;
        let (dim, concentration) = (lkj.dim, lkj.concentration.data()[0]);
        if concentration > MAX_CONCENTRATION {
            let (name, rule) = ("prior.concentration", "it must be at most 1e12");
            let (index, value) = (Vec::new(), concentration);
            return Err(Error::Invalid { name, index, measure: "is", value, rule });
        }
        let scales = lkj.scale_prior.clone().ok_or(Error::Unsupported("σ needs a prior"))?;
        Ok(Self { family, dim, concentration, scales })
    }

    /// The mode of the posterior, row by row.
    pub fn mode(&self, cx: &Context, scatter: &Scatter) -> Result<Vec<f64>> {
        let &Scatter { rows, freedom, rank, .. } = scatter;
        if rank < self.dim {
            return Err(Obstacle::NoMode { rows, needed: self.dim + rows - freedom }.into());
        }
        mode::find(cx, self, scatter, &self.central_factor(cx, scatter)?)
    }

    /// The Cholesky factor of Σ at the whitened origin, which is near the middle of the posterior.
    pub fn central_factor(&self, cx: &Context, scatter: &Scatter) -> Result<Vec<f64>> {
        let whitened = Whitened::new(cx, self, scatter)?;
        Ok(Evaluator::new(&whitened)?.factor(cx, &vec![0.0; whitened.size()])?.data)
    }
}

/// Each variable's σ, and the prior of its logarithm.
pub struct Scales {
    pub sigma: Vec<f64>,
    pub ln_sigma: Vec<f64>,
    /// ln h(σ) + ln σ.
    pub log_prior: Vec<f64>,
    /// Its derivative by ln σ.
    pub slope: Vec<f64>,
}

impl Scales {
    /// Every σ is 1, and is yet to be scored.
    pub fn new(dim: usize) -> Self {
        let [ln_sigma, log_prior, slope] = std::array::from_fn(|_| vec![0.0; dim]);
        Self { sigma: vec![1.0; dim], ln_sigma, log_prior, slope }
    }

    pub fn set(&mut self, k: usize, ln_sigma: f64) {
        self.ln_sigma[k] = ln_sigma;
        self.sigma[k] = libm::exp(ln_sigma);
    }

    pub fn score(&mut self, prior: &LkjPrior) {
        let Self { sigma, ln_sigma, log_prior, slope } = self;
        let out = LogSpaceTerms {
            log_density: Some(log_prior),
            by_ln_x: Some(slope),
            ..Default::default()
        };
        prior.scales.scorer(&[sigma.len()], 0).in_log_space(sigma, ln_sigma, out);
        log_prior.iter_mut().zip(&*ln_sigma).for_each(|(sum, ln_sigma)| *sum += ln_sigma);
        slope.iter_mut().for_each(|slope| *slope += 1.0);
    }
}

/// The likeliest ln σₖ given variable k alone, by bisection. Its log-density is concave.
pub fn separate_modes(prior: &LkjPrior, scatter: &Scatter) -> Vec<f64> {
    let mut scales = Scales::new(prior.dim);
    let lengths: Vec<_> = scatter.root.row_iter().map(|row| row.norm_l2()).collect();
    let freedom = scatter.freedom as f64;
    let mut step = libm::log(f64::MAX) / 4.0;
    while step > 1e-9 {
        scales.score(prior);
        for (k, length) in lengths.iter().enumerate() {
            let slope = scales.slope[k] - freedom + (length / scales.sigma[k]).powi(2);
            scales.set(k, scales.ln_sigma[k] + step.copysign(slope));
        }
        step /= 2.0;
    }
    scales.ln_sigma
}
