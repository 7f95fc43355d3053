//! Tests of the public interface.
//!
//! They make one binary, because every binary compiles the generic kernels again.

mod bad_input;
mod beliefs;
mod conditional;
#[cfg(feature = "repair")]
mod copula;
mod equality;
mod generators;
#[cfg(feature = "gpu")]
mod gpu;
mod known_values;
mod multivariate;
#[cfg(feature = "posterior")]
mod posterior;
#[cfg(feature = "repair")]
mod repair;
mod reproducibility;
mod subject;
mod wishart;
