//! The families of distributions, over arrays of parameters.

pub mod categorical;
pub mod conditional;
pub mod lkj;
pub mod matrices;
pub mod multivariate;
pub mod relaxed;
pub mod scale;
pub mod spectral;
pub mod wishart;

use crate::family::Definition;

/// Every definition, for a binding that is given a class and its parameters by name.
pub fn definitions() -> impl Iterator<Item = &'static Definition> {
    let others = [
        &lkj::CORRELATION_FACTOR,
        &lkj::CORRELATION,
        &lkj::COVARIANCE_FACTOR,
        &lkj::COVARIANCE,
        &wishart::DIRECT,
        &wishart::INVERSE,
        &wishart::CORRELATION,
        &spectral::SPECTRAL_CORRELATION,
        &conditional::CONDITIONAL_LKJ,
        &categorical::LABELS_FROM_PROBS,
        &categorical::LABELS_FROM_LOGITS,
        &categorical::ONE_HOT_FROM_PROBS,
        &categorical::ONE_HOT_FROM_LOGITS,
        &multivariate::NORMAL,
        &multivariate::NORMAL_FROM_COVARIANCE,
        &multivariate::NORMAL_FROM_PRECISION,
        &multivariate::STUDENT_T,
        &multivariate::STUDENT_T_FROM_COVARIANCE,
        &multivariate::STUDENT_T_FROM_SCALE,
        &relaxed::SIMPLEX_FROM_PROBS,
        &relaxed::SIMPLEX_FROM_LOGITS,
        &relaxed::LOG_SPACE_FROM_PROBS,
        &relaxed::LOG_SPACE_FROM_LOGITS,
    ];
    scale::definitions().chain(others)
}
