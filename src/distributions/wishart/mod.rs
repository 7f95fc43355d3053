//! The Wishart distribution, its inverse, and the distribution of its correlation matrix.
//!
//! Throughout, d is the dimension, ν the degrees of freedom, S the scale and X a value. The two
//! densities are one formula, in which S and X trade places:
//!
//! ```text
//! ln p(X) = c(ν/2) − (ν/2) · D(A) − (d + 1)/2 · ln det X        D(A) = trace A − ln det A − d
//!
//! A = Q⁻¹P / ν        Wishart: P = X, Q = S        inverse: P = S, Q = X
//! ```
//!
//! D is Stein's loss, which is 0 at A = I and positive elsewhere. The usual formula has terms of
//! the order of ν ln ν that cancel, and this one has none.

mod constants;
mod density;
mod factors;
mod gradient;
mod information;
mod loss;
mod products;
mod sample;
mod statistics;

use std::sync::Arc;

use self::factors::{Square, tabulate};
use self::sample::{UnitFactors, WishartRows};
use super::matrices::{sample_factors, sample_matrices};
use crate::batch::{
    Broadcast, BroadcastIndex, Cache, Constraint, Context, Cost, Declaration, Gather, Layout,
    Parameter, Violation, clear,
};
use crate::error::{Error, Result};
use crate::family::{
    Arguments, Definition, FactorRows, Family, MatrixLaw, OTHER_CLASS, Shared, Statistic, Values,
    same_family,
};
use crate::math::{Float, Slot};
use crate::random::Draws;
use crate::support::{HeldMatrix, Support};

const DF: Declaration = Declaration::scalar("df", Constraint::Finite);
const SCALE: Declaration =
    Declaration { name: "scale", event_rank: 2, constraint: Constraint::Finite };
const CENTER: Declaration = Declaration { name: "center", ..SCALE };

pub static DIRECT: Definition = Definition {
    name: "Wishart",
    parameters: &[DF, SCALE],
    single: |cx, arguments| Wishart::build(cx, Variant::Direct, arguments),
    double: |cx, arguments| Wishart::build(cx, Variant::Direct, arguments),
};

pub static INVERSE: Definition = Definition {
    name: "InverseWishart",
    parameters: &[DF, SCALE],
    single: |cx, arguments| Wishart::build(cx, Variant::Inverse, arguments),
    double: |cx, arguments| Wishart::build(cx, Variant::Inverse, arguments),
};

pub static CORRELATION: Definition = Definition {
    name: "WishartCorrelation",
    parameters: &[DF, CENTER],
    single: |cx, arguments| Wishart::build(cx, Variant::Correlation, arguments),
    double: |cx, arguments| Wishart::build(cx, Variant::Correlation, arguments),
};

const NO_CLOSED_FORM: Error = Error::Unsupported(
    "WishartCorrelation has no closed form for its density, moments, entropy or KL divergence: \
     average over its draws, or use Wishart, which has them all",
);

/// Which of the three distributions it is.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Variant {
    Direct,
    Inverse,
    /// A Wishart draw, scaled to a unit diagonal.
    Correlation,
}

/// Distributions of one variant, with arrays of degrees of freedom and of scale matrices.
#[derive(Debug)]
pub struct Wishart<T: Float> {
    variant: Variant,
    dim: usize,
    df: Parameter<T>,
    scale: Parameter<T>,
    batch: Broadcast,
    event: [usize; 2],
    /// ln det S and the Cholesky factor of each stored scale.
    ln_dets: Vec<f64>,
    factors: Vec<f64>,
    unit_factors: UnitFactors<T>,
    /// S⁻¹ of each, if the density is to take a trace with it.
    precisions: Cache<Option<Vec<f64>>>,
    /// c(ν/2), for each stored ν.
    log_normalizers: Cache<Vec<f64>>,
}

impl<T: Float> Wishart<T> {
    fn build(cx: &Context, variant: Variant, mut arguments: Arguments<T>) -> Result<Shared<T>> {
        let df = arguments.checked(cx)?;
        let held = if variant == Variant::Correlation {
            HeldMatrix::CORRELATION
        } else {
            HeldMatrix::COVARIANCE
        };
        let scale = held.read(cx, arguments.unchecked())?;
        let dim = scale.shape()[scale.shape().len() - 1];
        if dim == 1 && variant == Variant::Correlation {
            return Err(scale.view().wrong_shape("a correlation needs two variables".into()));
        }
        let rule = match dim {
            1 => "it must be at least 1e-30, for a matrix of one row",
            _ => "it must be above d - 1, for matrices of d rows",
        };
        // The loss and c′ divide by ν, which only for d = 1 could be small enough to overflow them.
        let is_legal = |df: T| df.wide() > (dim - 1) as f64 && df.wide() >= 1e-30;
        df.view().require(cx, is_legal, |df| Violation::entry(&[], df, rule))?;
        let batch = df.batch().with(scale.name(), &scale.batch())?;
        let (ln_dets, factors) = tabulate(cx, &scale, dim, Square::Cholesky)?;
        Ok(Arc::new(Self {
            variant,
            dim,
            batch,
            event: [dim, dim],
            unit_factors: UnitFactors::new(cx, variant, dim, scale.data(), &factors)?,
            ln_dets,
            factors,
            df,
            scale,
            precisions: Cache::default(),
            log_normalizers: Cache::default(),
        }))
    }

    fn size(&self) -> usize {
        self.dim * self.dim
    }

    /// Where the scale of each element of `shape` starts, from element `first` on. Every table of
    /// matrices is laid out as the scale is.
    fn scale_starts(&self, shape: &[usize], first: usize) -> BroadcastIndex {
        self.scale.layout.outer(2).index(shape, first)
    }

    fn scale_at(&self, start: usize) -> &[T] {
        &self.scale.data()[start..][..self.size()]
    }

    /// ln det S, for the elements of `shape` from `first` on.
    fn scale_ln_dets(&self, shape: &[usize], first: usize) -> Gather<'_, f64> {
        let layout = Layout::dense(&self.scale.batch().distinct);
        Gather::new(&self.ln_dets, &layout, shape, first)
    }

    /// P and Q, from what belongs to the value and to the scale.
    fn p_and_q<V>(&self, value: V, scale: V) -> [V; 2] {
        if self.variant == Variant::Inverse { [scale, value] } else { [value, scale] }
    }

    /// 1 for a Wishart distribution, whose draws grow with ν, and −1 for its inverse.
    fn direction(&self) -> f64 {
        if self.variant == Variant::Inverse { -1.0 } else { 1.0 }
    }

    fn require_closed_forms(&self) -> Result<()> {
        if self.variant == Variant::Correlation { Err(NO_CLOSED_FORM) } else { Ok(()) }
    }
}

impl<T: Float> Family<T> for Wishart<T> {
    fn batch(&self) -> &Broadcast {
        &self.batch
    }

    fn event_shape(&self) -> &[usize] {
        &self.event
    }

    fn support(&self) -> Support {
        match self.variant {
            Variant::Correlation => Support::CorrMatrix,
            _ => Support::PositiveDefinite,
        }
    }

    fn parameters(&self) -> Vec<&Parameter<T>> {
        vec![&self.df, &self.scale]
    }

    fn sample(&self, cx: &Context, draws: &Draws, out: &mut [Slot<T>]) -> Result<()> {
        sample_matrices(cx, self, draws, out)
    }

    fn log_prob(&self, cx: &Context, values: &Values<T>, out: &mut [Slot<T>]) -> Result<()> {
        self.require_closed_forms()?;
        self.log_densities(cx, values, clear(cx, out)?)
    }

    fn log_prob_grad(
        &self,
        cx: &Context,
        values: &Values<T>,
        by_value: Option<&mut [T]>,
        by_parameters: &mut [Option<&mut [T]>],
    ) -> Result<()> {
        self.require_closed_forms()?;
        self.gradients(cx, values, by_value, by_parameters)
    }

    fn entropy(&self, cx: &Context, out: &mut [T]) -> Result<()> {
        self.require_closed_forms()?;
        self.entropies(cx, out)
    }

    fn statistic(&self, cx: &Context, statistic: Statistic, out: &mut [T]) -> Result<()> {
        self.require_closed_forms()?;
        self.entrywise(cx, statistic, out)
    }

    fn kl(
        &self,
        cx: &Context,
        other: &dyn Family<T>,
        shape: &[usize],
        out: &mut [T],
    ) -> Result<()> {
        let other: &Self = same_family(other)?;
        if other.variant != self.variant {
            return Err(OTHER_CLASS);
        }
        self.require_closed_forms()?;
        self.divergences(cx, other, shape, out)
    }

    fn matrix_law(&self) -> Result<&dyn MatrixLaw<T>> {
        Ok(self)
    }
}

impl<T: Float> MatrixLaw<T> for Wishart<T> {
    fn row_cost(&self) -> Cost {
        Cost::variates::<T>(4 + self.dim) + Cost::multiply_adds::<T>(self.size() / 6)
    }

    fn sample_factors(&self, cx: &Context, draws: &Draws, out: &mut [Slot<T>]) -> Result<()> {
        sample_factors(cx, self, draws, out)
    }

    fn factor_rows<'a>(
        &'a self,
        draws: &'a Draws,
        first: usize,
    ) -> Result<Box<dyn FactorRows<T> + 'a>> {
        Ok(Box::new(WishartRows::new(self, draws, first)?))
    }
}
