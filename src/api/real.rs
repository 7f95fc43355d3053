//! The two precisions, and the entry points that are compiled here for each.

use crate::batch::{Context, Output, View};
use crate::bijector::Bijector;
use crate::distributions::matrices::{sample_quadratic_forms, split_covariance};
use crate::distributions::multivariate::{DataSet, sample_data};
use crate::error::Result;
use crate::family::calls::Out;
use crate::family::{Constructor, Definition, MatrixLaw};
use crate::math::Float;
use crate::random::Draws;
use crate::support::Support;

/// A precision to compute in: `f32` or `f64`.
pub trait Real: Compiled {}

impl Real for f32 {}
impl Real for f64 {}

/// The crate's side of [`Real`].
pub trait Compiled: Float {
    fn constructor(definition: &Definition) -> Constructor<Self>;
    fn entry_points() -> &'static EntryPoints<Self>;
}

type BijectorMap<T> = fn(&Bijector, &Context, &View<T>, Out<T>) -> Result<()>;

/// The functions that hold kernels and are not methods of a family.
#[expect(clippy::type_complexity, reason = "each is the signature of the function it names")]
pub struct EntryPoints<T> {
    pub check: fn(Support, &Context, &View<T>, &mut dyn Output<bool>) -> Result<()>,
    pub split_covariance: fn(&Context, &View<T>, Out<T>, Out<T>) -> Result<()>,
    pub sample_quadratic_forms:
        fn(&Context, &dyn MatrixLaw<T>, &View<T>, &Draws, Out<T>) -> Result<()>,
    pub sample_data:
        fn(&Context, &dyn MatrixLaw<T>, &Draws, &DataSet<T>, Out<T>, Out<T>) -> Result<()>,
    pub forward: BijectorMap<T>,
    pub inverse: BijectorMap<T>,
    pub log_det_jacobian: BijectorMap<T>,
    pub vjp: fn(&Bijector, &Context, &View<T>, &View<T>, Out<T>) -> Result<()>,
}

impl<T: Float> EntryPoints<T> {
    const ALL: Self = Self {
        check: Support::check,
        split_covariance,
        sample_quadratic_forms,
        sample_data,
        forward: Bijector::forward,
        inverse: Bijector::inverse,
        log_det_jacobian: Bijector::log_det_jacobian,
        vjp: Bijector::vjp,
    };
}

// A static is compiled in the crate that defines it, and so is every function that it names.
static SINGLE: EntryPoints<f32> = EntryPoints::ALL;
static DOUBLE: EntryPoints<f64> = EntryPoints::ALL;

impl Compiled for f32 {
    fn constructor(definition: &Definition) -> Constructor<Self> {
        definition.single
    }

    fn entry_points() -> &'static EntryPoints<Self> {
        &SINGLE
    }
}

impl Compiled for f64 {
    fn constructor(definition: &Definition) -> Constructor<Self> {
        definition.double
    }

    fn entry_points() -> &'static EntryPoints<Self> {
        &DOUBLE
    }
}
