#![doc = include_str!("../docs/rust.md")]
// Parts of the batched core serve only the bindings. The build with them still reports dead code.
#![cfg_attr(not(feature = "python"), allow(dead_code))]

mod api;
mod batch;
mod beliefs;
mod bijector;
mod completion;
#[cfg(feature = "repair")]
pub mod copula;
mod distributions;
mod error;
mod family;
#[cfg(feature = "gpu")]
pub mod gpu;
mod linalg;
mod math;
#[cfg(feature = "posterior")]
pub mod posterior;
#[cfg(feature = "python")]
mod python;
mod random;
#[cfg(feature = "repair")]
pub mod repair;
mod support;

pub use api::*;
pub use bijector::Bijector;
pub use error::{Conflict, Defect, Error, Flaw, Result};
pub use math::instruction_set;
pub use random::Seed;
pub use support::Support;

/// Compiles the Rust examples of the other pages.
#[cfg(all(doctest, feature = "gpu"))]
#[doc = include_str!("../docs/gpu.md")]
#[doc = include_str!("../README.md")]
struct Examples;

/// Property tests that try the same cases every time.
#[cfg(test)]
fn seeded_cases(cases: u32) -> proptest::test_runner::Config {
    use proptest::test_runner::{Config, RngSeed};
    Config { cases, rng_seed: RngSeed::Fixed(0), failure_persistence: None, ..Config::default() }
}
