//! The LKJ distribution, given some entries of the matrix.
//!
//! Row k of the Cholesky factor is a unit vector, and a known entry fixes its inner product with an
//! earlier row. If the earlier variables N that k knows all know each other, the fixed part of the
//! row has the same length in every draw, and the rest is a row of the Onion:
//!
//! ```text
//! row k = Qᵀγ + s · u        u = (z − QᵀQ z, √g) / its length        g ~ Gamma(b)
//! ```
//!
//! Q is the orthonormal basis in which the rows of N are C, the Cholesky factor of their known
//! matrix. With r for the entries that k knows, γ = C⁻¹r and s² = 1 − γ·γ. As in the Onion, z is
//! k normals and b = η + (d − 1 − k)/2. The variables have such an order exactly if the graph of the
//! known entries is chordal.
//!
//! A *group* here is a set of variables that is known to be uncorrelated with all others, and has its
//! own k and d. *Pivoted* rows come in the order of drawing, and not in that of the variables.
//!
//! | Once, in the constructor | |
//! |---|---|
//! | `known`, `pattern`, `flaw` | Read the entries and find such an order, or say why there is none |
//! | `cliques`, `plan` | Work out γ, s, and how each Q follows from an earlier one |
//! | `completion` | The mean |
//!
//! | For each draw | |
//! |---|---|
//! | `rows` | Fetches the variates, and hands out the finished rows |
//! | `growth`, `basis`, `lanes` | The formula above; the vectors of Q; how rows fill packs |
//! | `triangulation` | The factor in the variables' own order, if that is wanted |

mod basis;
mod cliques;
mod completion;
mod density;
mod flaw;
mod growth;
mod known;
mod lanes;
mod pattern;
mod plan;
mod rows;
mod triangulation;

use std::fmt;
use std::sync::Arc;

use self::known::Known;
use self::plan::Plan;
use self::rows::PivotedRows;
use self::triangulation::TriangulatedRows;
use super::lkj::{CONCENTRATION, Lkj};
use super::matrices::{sample_factors, sample_matrices};
use crate::batch::{
    Broadcast, Cache, Constraint, Context, Cost, Declaration, Parameter, Rows, clear,
};
use crate::error::{Error, Result};
use crate::family::{
    Arguments, Definition, FactorRows, Family, FixedEntries, MatrixLaw, NO_DERIVATIVE, Shared,
    Statistic, Values,
};
use crate::math::{Float, Slot};
use crate::random::Draws;
use crate::support::{HeldMatrix, Support};

const KNOWN: Declaration =
    Declaration { name: "known", event_rank: 2, constraint: Constraint::FiniteOrUnknown };

const NO_CLOSED_FORM: Error = Error::Unsupported(
    "ConditionalLKJ has no closed form here for its variance, entropy or KL: estimate it from draws",
);

pub static CONDITIONAL_LKJ: Definition = Definition {
    name: "ConditionalLKJ",
    parameters: &[KNOWN, CONCENTRATION],
    single: ConditionalLkj::build,
    double: ConditionalLkj::build,
};

/// LKJ distributions with an array of concentrations, all given the same entries.
pub struct ConditionalLkj<T: Float> {
    known: Parameter<T>,
    concentration: Parameter<T>,
    batch: Broadcast,
    plan: Plan,
    /// The known entries, and their completion as its center.
    fixed: FixedEntries<T>,
    /// LKJ distributions with this one's normalisers, which have its density wherever the known entries hold.
    rescaled: Cache<Lkj<T>>,
}

impl<T: Float> ConditionalLkj<T> {
    fn build(cx: &Context, mut arguments: Arguments<T>) -> Result<Shared<T>> {
        let known =
            HeldMatrix { correlation: true, unknown: true }.read(cx, arguments.unchecked())?;
        let concentration = arguments.checked(cx)?;
        // As a job it hears an interrupt, and lets the host's other threads run.
        let (mut prepared, cost) = ([None], Cost::scalar(10 * known.data().len()));
        cx.for_each(Rows::new(&mut prepared, 1), cost, |_, run, cx| {
            let entries = Known::read(cx, &known.view())?;
            let plan = Plan::new(cx, &entries, pattern::perfect_orders(cx, &entries)?)?;
            run.data[0] = Some((completion::complete(cx, &entries, &plan)?, plan));
            Ok(())
        })?;
        let (fixed, plan) = prepared[0].take().expect("the job has run");
        let batch = concentration.batch();
        Ok(Arc::new(Self { known, concentration, batch, plan, fixed, rescaled: Cache::default() }))
    }

    /// Writes the completion for each concentration above `least`, and NaN for the others.
    fn completions(&self, cx: &Context, least: T, out: &mut [T]) -> Result<()> {
        let (dim, concentrations) = (self.dim(), self.concentration.data());
        cx.for_each(Rows::new(out, dim), Cost::stream::<T>(dim), |first, run, _| {
            for (row, out) in (first..).zip(run.data.chunks_exact_mut(dim)) {
                match concentrations[row / dim] > least {
                    true => out.copy_from_slice(&self.fixed.center[row % dim * dim..][..dim]),
                    false => out.fill(T::of(f64::NAN)),
                }
            }
            Ok(())
        })
    }
}

impl<T: Float> fmt::Debug for ConditionalLkj<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("ConditionalLkj").field(&self.known).field(&self.concentration).finish()
    }
}

impl<T: Float> Family<T> for ConditionalLkj<T> {
    fn batch(&self) -> &Broadcast {
        &self.batch
    }

    fn event_shape(&self) -> &[usize] {
        self.known.shape()
    }

    fn support(&self) -> Support {
        Support::CorrMatrix
    }

    fn parameters(&self) -> Vec<&Parameter<T>> {
        vec![&self.known, &self.concentration]
    }

    fn sample(&self, cx: &Context, draws: &Draws, out: &mut [Slot<T>]) -> Result<()> {
        sample_matrices(cx, self, draws, out)
    }

    fn log_prob(&self, cx: &Context, values: &Values<T>, out: &mut [Slot<T>]) -> Result<()> {
        self.log_densities(cx, values, clear(cx, out)?)
    }

    fn log_prob_grad(
        &self,
        _: &Context,
        _: &Values<T>,
        _: Option<&mut [T]>,
        _: &mut [Option<&mut [T]>],
    ) -> Result<()> {
        Err(NO_DERIVATIVE)
    }

    fn entropy(&self, _: &Context, _: &mut [T]) -> Result<()> {
        Err(NO_CLOSED_FORM)
    }

    fn statistic(&self, cx: &Context, statistic: Statistic, out: &mut [T]) -> Result<()> {
        match statistic {
            Statistic::Mode if self.plan.random_rows > 0 => self.completions(cx, T::ONE, out),
            Statistic::Mean | Statistic::Mode => self.completions(cx, T::ZERO, out),
            Statistic::Variance | Statistic::Stddev => Err(NO_CLOSED_FORM),
        }
    }

    fn kl(&self, _: &Context, _: &dyn Family<T>, _: &[usize], _: &mut [T]) -> Result<()> {
        Err(NO_CLOSED_FORM)
    }

    fn matrix_law(&self) -> Result<&dyn MatrixLaw<T>> {
        Ok(self)
    }
}

impl<T: Float> MatrixLaw<T> for ConditionalLkj<T> {
    fn row_cost(&self) -> Cost {
        let dim = self.dim();
        Cost::variates::<T>(6 + dim) + Cost::stream::<T>(self.plan.passes_per_row * dim / 2)
    }

    fn sample_factors(&self, cx: &Context, draws: &Draws, out: &mut [Slot<T>]) -> Result<()> {
        sample_factors(cx, self, draws, out)
    }

    fn factor_rows<'a>(
        &'a self,
        draws: &'a Draws,
        first: usize,
    ) -> Result<Box<dyn FactorRows<T> + 'a>> {
        let rows = self.pivoted_rows(draws, first)?;
        match self.pivots() {
            Some(pivots) => Ok(Box::new(TriangulatedRows::new(rows, pivots)?)),
            None => Ok(rows),
        }
    }

    fn pivots(&self) -> Option<&[usize]> {
        self.plan.pivots.as_deref()
    }

    fn pivoted_rows<'a>(
        &'a self,
        draws: &'a Draws,
        first: usize,
    ) -> Result<Box<dyn FactorRows<T> + 'a>> {
        Ok(Box::new(PivotedRows::new(self, draws, first)?))
    }

    fn fixed_entries(&self) -> Option<&FixedEntries<T>> {
        Some(&self.fixed)
    }
}
