//! The prior h of the standard deviations, one point at a time.

use super::Posterior;
use super::dense::dot;
use crate::distributions::scale::{LogSpaceTerms, ScaleFamily};

/// Each variable's σ, and the prior of its logarithm.
pub struct Scales {
    pub sigma: Vec<f64>,
    ln_sigma: Vec<f64>,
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

    pub fn score(&mut self, prior: &ScaleFamily<f64>) {
        let Self { sigma, ln_sigma, log_prior, slope } = self;
        let out = LogSpaceTerms {
            log_density: Some(log_prior),
            by_ln_x: Some(slope),
            ..Default::default()
        };
        prior.scorer(&[sigma.len()], 0).in_log_space(sigma, ln_sigma, out);
        log_prior.iter_mut().zip(&*ln_sigma).for_each(|(sum, ln_sigma)| *sum += ln_sigma);
        slope.iter_mut().for_each(|slope| *slope += 1.0);
    }
}

/// The likeliest ln σₖ given variable k alone, by bisection. Its log-density is concave.
pub fn separate_modes(prior: &ScaleFamily<f64>, posterior: &Posterior) -> Vec<f64> {
    let mut scales = Scales::new(posterior.dim());
    let mut step = libm::log(f64::MAX) / 4.0;
    while step > 1e-9 {
        scales.score(prior);
        for k in 0..posterior.dim() {
            let length = dot(&posterior.root[k], &posterior.root[k]).sqrt();
            let slope = scales.slope[k] - posterior.freedom + (length / scales.sigma[k]).powi(2);
            scales.set(k, scales.ln_sigma[k] + step.copysign(slope));
        }
        step /= 2.0;
    }
    scales.ln_sigma
}
