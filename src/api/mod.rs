//! The public distribution types: one set of parameters each, and slices in and out.
//!
//! Everything here is thin, and reaches the kernels through `dyn Family` or [`Real`]'s table. So a
//! crate that uses these types compiles no kernel, whatever its own optimisation level.

mod bijector;
mod categorical;
mod conditional;
pub mod kind;
mod law;
mod lkj;
mod matrices;
mod multivariate;
mod real;
mod relaxed;
mod scale;
mod spectral;
mod traits;
mod wishart;

pub use categorical::{Categorical, OneHotCategorical};
pub use conditional::ConditionalLKJ;
pub use law::{Argument, Law};
pub use lkj::{LKJ, LKJCholesky, LKJCholeskyCov, LKJCov, ScaledLKJ, ScaledLKJCholesky};
pub use matrices::split_covariance;
pub use multivariate::{MultivariateNormal, MultivariateStudentT};
pub use real::Real;
pub use relaxed::{ExpRelaxedCategorical, RelaxedOneHotCategorical};
pub use scale::{Exponential, HalfCauchy, HalfNormal, HalfStudentT, LogNormal};
pub use spectral::SpectralCorrelation;
pub use traits::{Sample, Score};
pub use wishart::{InverseWishart, Wishart, WishartCorrelation};

use crate::batch::{Context, Output, View, current_pool};
use crate::error::Result;
use crate::random::{Draws, Seed};

/// Makes a call on the current rayon pool.
pub(crate) fn call<R>(work: impl FnOnce(&Context) -> R) -> R {
    Context::enter(current_pool, work)
}

/// Calls `sample` with the draws that fill `length` numbers, at an `event` each.
pub(crate) fn draws_to_fill(
    seed: Seed,
    start: u64,
    length: usize,
    event: &[usize],
    sample: impl FnOnce(&Context, &Draws) -> Result<()>,
) -> Result<()> {
    let shape = [crate::batch::events_in("out", length, event)?];
    let draws = Draws::new(seed, start, &shape)?;
    call(|cx| sample(cx, &draws))
}

/// The result of a method that has nothing to refuse.
///
/// Like any `Vec`, it panics if there is no memory for it.
fn collect<T: bytemuck::Zeroable + Copy + Default + Send>(
    method: impl FnOnce(&Context, &mut dyn Output<T>) -> Result<()>,
) -> Vec<T> {
    let mut out = Vec::new();
    call(|cx| method(cx, &mut out)).unwrap_or_else(|error| panic!("{error}"));
    out
}

/// A slice as a sequence of values.
fn values<'a, T>(data: &'a [T], event: &[usize]) -> Result<View<'a, T>> {
    View::batch("value", data, event)
}
