//! The multivariate normal and Student-t distributions, with a lower triangular L as their scale.
//!
//! ```text
//! x = μ + L z · √(ν / χ²(ν))        z ~ Normal(0, I)
//! ```
//!
//! The normal distribution is the limit of infinitely many degrees of freedom ν, and leaves out the
//! last factor. Both densities depend on x only through the length of y = L⁻¹(x − μ). A singular
//! matrix has an L with zeros on its diagonal, which gives draws and moments but no density.

mod density;
mod factor;
mod gradient;
mod sample;
mod statistics;
mod student;
mod whitening;

use std::sync::Arc;

use self::factor::{factor_matrices, shrink_to_scale};
pub use self::sample::{DataSet, sample_data};
use self::student::Degrees;
use super::matrices::MatrixReader;
use crate::batch::{
    BLOCK, Broadcast, Cache, Constraint, Context, Cost, Declaration, Demand, Layout, Parameter,
    Rows, View, Violation, count, zeroed,
};
use crate::error::{Error, Result};
use crate::family::{Arguments, Definition, Family, Shared, Statistic, Values};
use crate::linalg::{add_row_sums, clearance};
use crate::math::{Float, Slot, lanewise};
use crate::random::Draws;
use crate::support::{HeldMatrix, Support, square_dim};

const DF: Declaration = Declaration::scalar("df", Constraint::PositiveOrInfinite);
const LOC: Declaration = Declaration { name: "loc", event_rank: 1, constraint: Constraint::Finite };
const SCALE_TRIL: Declaration =
    Declaration { name: "scale_tril", event_rank: 2, constraint: Constraint::Finite };
const COVARIANCE: Declaration = Declaration { name: "covariance_matrix", ..SCALE_TRIL };
const PRECISION: Declaration = Declaration { name: "precision_matrix", ..SCALE_TRIL };
const SCALE: Declaration = Declaration { name: "scale_matrix", ..SCALE_TRIL };

pub static NORMAL: Definition = define("MultivariateNormal", &[LOC, SCALE_TRIL]);
pub static NORMAL_FROM_COVARIANCE: Definition = define(NORMAL.name, &[LOC, COVARIANCE]);
pub static NORMAL_FROM_PRECISION: Definition = define(NORMAL.name, &[LOC, PRECISION]);
pub static STUDENT_T: Definition = define("MultivariateStudentT", &[DF, LOC, SCALE_TRIL]);
pub static STUDENT_T_FROM_COVARIANCE: Definition = define(STUDENT_T.name, &[DF, LOC, COVARIANCE]);
pub static STUDENT_T_FROM_SCALE: Definition = define(STUDENT_T.name, &[DF, LOC, SCALE]);

const fn define(name: &'static str, parameters: &'static [Declaration]) -> Definition {
    Definition { name, parameters, single: Multivariate::build, double: Multivariate::build }
}

/// Normal distributions or, given degrees of freedom, Student-t distributions.
#[derive(Debug)]
pub struct Multivariate<T: Float> {
    dim: usize,
    degrees: Option<Degrees<T>>,
    loc: Parameter<T>,
    scale_tril: Parameter<T>,
    batch: Broadcast,
    /// The batch axes of `scale_tril`, with strides in stored factors.
    factors: Layout,
    /// ln det L of each stored factor, unless one is singular.
    ln_dets: Vec<f64>,
    /// Why there is no density, if there is none.
    singular: Option<Error>,
    /// √2 · Lᵀ of each, for vectors that are drawn singly, and how many of those there have been.
    transposes: Cache<Vec<T>>,
    single_draws: Demand,
}

impl<T: Float> Multivariate<T> {
    fn build(cx: &Context, mut arguments: Arguments<T>) -> Result<Shared<T>> {
        let is_student = arguments.definition.name == STUDENT_T.name;
        let df = is_student.then(|| arguments.checked(cx)).transpose()?;
        let loc = arguments.checked(cx)?;
        let is_factor = arguments.definition.parameters.iter().any(|it| it.name == SCALE_TRIL.name);
        let matrix = match is_factor {
            true => arguments.checked(cx)?,
            false => HeldMatrix::COVARIANCE.read(cx, arguments.unchecked())?,
        };
        let dim = square_dim(matrix.name(), matrix.shape())?;
        loc.view().events(&[dim])?;
        let mut batch = loc.batch().with(matrix.name(), &matrix.batch())?;
        if let Some(df) = &df {
            batch = batch.with(df.name(), &df.batch())?;
        }
        let fixes_covariance = matrix.name() == COVARIANCE.name;
        let (mut scale_tril, singular) = match (is_factor, arguments.is_widened) {
            (true, _) => (matrix, None),
            (false, true) => factor_matrices(cx, &matrix, dim, clearance::<f32>(1.0))?,
            (false, false) => factor_matrices(cx, &matrix, dim, clearance::<T>(1.0))?,
        };
        if let Some(df) = df.as_ref().filter(|_| fixes_covariance) {
            scale_tril = shrink_to_scale(cx, df, &scale_tril, dim)?;
        }
        let ln_dets = match singular {
            None => ln_determinants(cx, &scale_tril.view().events(&[dim, dim])?, dim)?,
            Some(_) => Vec::new(),
        };
        let mut factors = scale_tril.layout.outer(2);
        factors.strides.iter_mut().for_each(|stride| *stride /= dim * dim);
        let degrees = df.map(|df| Degrees::new(cx, df, dim, fixes_covariance)).transpose()?;
        Ok(Arc::new(Self {
            dim,
            degrees,
            loc,
            scale_tril,
            batch,
            factors,
            ln_dets,
            singular,
            transposes: Cache::default(),
            single_draws: Demand::default(),
        }))
    }

    fn require_density(&self) -> Result<()> {
        self.singular.clone().map_or(Ok(()), Err)
    }

    /// A stored factor.
    fn factor(&self, number: usize) -> &[T] {
        &self.scale_tril.data()[number * self.dim * self.dim..][..self.dim * self.dim]
    }

    /// Of moving one vector through a factor.
    fn vector_cost(&self) -> Cost {
        Cost::scalar(4 + self.dim) + Cost::multiply_adds::<T>(self.dim * self.dim)
    }
}

/// Σₖ ln Lₖₖ of each stored factor, if all are lower triangular with a positive diagonal.
fn ln_determinants<T: Float>(cx: &Context, factors: &View<T>, dim: usize) -> Result<Vec<f64>> {
    let shape = factors.layout.stored_shape();
    let mut table = zeroed(count(&shape))?;
    let (cost, block) = (Support::matrix_cost::<T>(dim), BLOCK.div_ceil(dim));
    cx.for_each(Rows::new(&mut table, 1), cost, |first, run, cx| {
        let mut reader =
            MatrixReader::new(dim, factors, Some(Support::LowerCholesky), &shape, first);
        for (first, out) in (first..).step_by(block).zip(run.data.chunks_mut(block)) {
            reader.next_block(cx, out.len())?;
            let diagonals = reader.diagonals();
            if let Some(at) = diagonals.iter().position(|&entry| entry == 0.0) {
                let rule = "a Cholesky factor has a positive diagonal";
                let violation = Violation::entry(&[at % dim; 2], 0.0, rule);
                return Err(factors.refuse(first + at / dim, &shape, violation));
            }
            lanewise!(diagonals, |diagonals| diagonals.ln());
            add_row_sums(dim, diagonals, out);
        }
        Ok(())
    })?;
    Ok(table)
}

impl<T: Float> Family<T> for Multivariate<T> {
    fn batch(&self) -> &Broadcast {
        &self.batch
    }

    fn event_shape(&self) -> &[usize] {
        std::slice::from_ref(&self.dim)
    }

    fn support(&self) -> Support {
        Support::RealVector
    }

    fn parameters(&self) -> Vec<&Parameter<T>> {
        self.degrees
            .iter()
            .map(|degrees| &degrees.df)
            .chain([&self.loc, &self.scale_tril])
            .collect()
    }

    fn sample(&self, cx: &Context, draws: &Draws, out: &mut [Slot<T>]) -> Result<()> {
        self.draw(cx, draws, out)
    }

    fn log_prob(&self, cx: &Context, values: &Values<T>, out: &mut [Slot<T>]) -> Result<()> {
        self.require_density()?;
        self.log_densities(cx, values, out)
    }

    fn log_prob_grad(
        &self,
        cx: &Context,
        values: &Values<T>,
        by_value: Option<&mut [T]>,
        by_parameters: &mut [Option<&mut [T]>],
    ) -> Result<()> {
        self.require_density()?;
        self.gradients(cx, values, by_value, by_parameters)
    }

    fn entropy(&self, cx: &Context, out: &mut [T]) -> Result<()> {
        self.require_density()?;
        self.entropies(cx, out)
    }

    fn statistic(&self, cx: &Context, statistic: Statistic, out: &mut [T]) -> Result<()> {
        self.entrywise(cx, statistic, out)
    }

    fn kl(
        &self,
        cx: &Context,
        other: &dyn Family<T>,
        shape: &[usize],
        out: &mut [T],
    ) -> Result<()> {
        let other: &Self = crate::family::same_family(other)?;
        let mut dfs = self.degrees.iter().chain(&other.degrees).flat_map(|it| it.df.data());
        if dfs.any(|df| df.wide().is_finite()) {
            return Err(Error::Unsupported(
                "the KL divergence of Student-t distributions has no closed form",
            ));
        }
        self.require_density().and(other.require_density())?;
        self.divergences(cx, other, shape, out)
    }
}
