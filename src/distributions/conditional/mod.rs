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
//! known entries is chordal. For any other pattern, and under bounds, draws come from [`chains`].
//!
//! A *group* here is a set of variables that is known to be uncorrelated with all others, and has its
//! own k and d. *Pivoted* rows come in the order of drawing, and not in that of the variables.
//!
//! | Once, in the constructor | |
//! |---|---|
//! | `known`, `pattern`, `flaw` | Read the entries, find such an order, and say which cannot all hold |
//! | `cliques`, `plan` | Work out γ, s, and how each Q follows from an earlier one |
//! | `completion` | The mean |
//!
//! | For each draw | |
//! |---|---|
//! | `rows` | Fetches the variates, and hands out the finished rows |
//! | `growth`, `basis`, `lanes` | The formula above; the vectors of Q; how rows fill packs |
//! | `triangulation` | The factor in the variables' own order, if that is wanted |

mod basis;
mod chains;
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

pub use self::chains::MAX_SWEEPS;
use self::chains::{ChainEnds, Target};
use self::known::Known;
use self::plan::Plan;
use self::rows::PivotedRows;
use self::triangulation::TriangulatedRows;
use super::lkj::{CONCENTRATION, Lkj};
use super::matrices::{sample_factors, sample_matrices};
use crate::batch::{
    Broadcast, Cache, Constraint, Context, Cost, Declaration, Layout, Parameter, Rows, Unchecked,
    clear,
};
use crate::error::{Error, Result};
use crate::family::{
    Arguments, Definition, FactorRows, Family, FixedEntries, MatrixLaw, NO_DERIVATIVE, Shared,
    Statistic, Values,
};
use crate::linalg::side_by_side::LANES;
use crate::math::{Float, Slot};
use crate::random::Draws;
use crate::support::Support;

const KNOWN: Declaration =
    Declaration { name: "known", event_rank: 2, constraint: Constraint::FiniteOrUnknown };
/// Each bound is one number or one matrix, which is checked as it is read.
const LOWER: Declaration = Declaration::scalar("lower", Constraint::FiniteOrUnknown);
const UPPER: Declaration = Declaration::scalar("upper", Constraint::FiniteOrUnknown);
/// The fewest sweeps that are wanted. The constructor replaces it by the number that a draw takes.
const SWEEPS: Declaration = Declaration::scalar("sweeps", Constraint::NonNegative);
/// NaN, or the `COMPLETION` of the distribution that was pickled, whose `SWEEPS` then need no pilot.
const START: Declaration = Declaration::scalar("start", Constraint::FiniteOrUnknown);
const COMPLETION: Declaration = Declaration { name: "completion", ..KNOWN };

const NO_DENSITY: Error = Error::Unsupported(
    "with bounds, or a pattern that is not chordal, ConditionalLKJ has no density here, since its \
     normalising constant has no closed form. The log-density is (concentration - 1) * ln det R, \
     plus a constant",
);
const NO_MEAN: Error = Error::Unsupported(
    "with bounds, or a pattern that is not chordal, the mean of ConditionalLKJ has no closed form: \
     average some draws. With a concentration above 1, mode is the completion of largest determinant",
);
const NO_CLOSED_FORM: Error = Error::Unsupported(
    "ConditionalLKJ has no closed form here for its variance, entropy or KL: estimate it from draws",
);

pub static CONDITIONAL_LKJ: Definition = Definition {
    name: "ConditionalLKJ",
    parameters: &[KNOWN, CONCENTRATION, LOWER, UPPER, SWEEPS, START],
    single: ConditionalLkj::build,
    double: ConditionalLkj::build,
};

/// LKJ distributions with an array of concentrations, all given the same entries.
pub struct ConditionalLkj<T: Float> {
    known: Parameter<T>,
    concentration: Parameter<T>,
    bounds: [Parameter<T>; 2],
    sweeps: Parameter<T>,
    batch: Broadcast,
    sampler: Sampler<T>,
    /// The known entries, and their completion as its center.
    fixed: FixedEntries<T>,
    /// LKJ distributions with this one's normalisers, which have its density wherever the known entries hold.
    rescaled: Cache<Lkj<T>>,
}

enum Sampler<T> {
    Exact(Plan),
    Chains { target: Target, sweeps: usize, completion: Parameter<T> },
}

impl<T: Float> ConditionalLkj<T> {
    fn build(cx: &Context, mut arguments: Arguments<T>) -> Result<Shared<T>> {
        // The arguments come in the order in which the parameters are declared.
        let (known, concentration) = (arguments.unchecked(), arguments.checked(cx)?);
        let mut copied = || arguments.unchecked().mend(cx, |_, _, _| Ok(()));
        let sides = [copied()?, copied()?];
        let (known, entries, bounds) = Known::read(cx, known, &sides)?;
        let (fewest_sweeps, start) = (arguments.unchecked(), arguments.checked(cx)?);
        let exact = if bounds.is_none() { exact_sampler(cx, &entries)? } else { None };
        let (mut sampler, fixed) = match exact {
            Some(exact) => exact,
            // A twin only serves densities, so it need not repeat the pilot.
            None if arguments.is_widened => return Err(NO_DENSITY),
            None => {
                let (eta, start) = (concentration.view(), start.view());
                let start = (!start.shape().is_empty()).then_some(&start);
                let (target, fixed) = Target::new(cx, &entries, bounds, &eta, start)?;
                let sweeps = if start.is_some() { 1 } else { target.sweeps_to_mix(cx)? };
                let (layout, center) = (Layout::dense(known.shape()), fixed.center.clone());
                let completion = Unchecked::new(&COMPLETION, layout, center, None).accept();
                (Sampler::Chains { target, sweeps, completion }, fixed)
            }
        };
        let sweeps = fewest_sweeps.mend(cx, |_, _, count| {
            count[0] = match &mut sampler {
                Sampler::Exact(_) => T::ZERO,
                Sampler::Chains { sweeps, .. } => {
                    *sweeps = (*sweeps).max(count[0].wide() as usize);
                    T::of(*sweeps as f64)
                }
            };
            Ok(())
        })?;
        let (batch, rescaled) = (concentration.batch(), Cache::default());
        Ok(Arc::new(Self {
            known,
            concentration,
            bounds: sides,
            sweeps,
            batch,
            sampler,
            fixed,
            rescaled,
        }))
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

/// The exact sampler and the completion, if the pattern is chordal.
fn exact_sampler<T: Float>(
    cx: &Context,
    known: &Known,
) -> Result<Option<(Sampler<T>, FixedEntries<T>)>> {
    // As a job it hears an interrupt, and lets the host's other threads run.
    let (mut prepared, cost) = ([None], Cost::scalar(10 * known.entries.len()));
    cx.for_each(Rows::new(&mut prepared, 1), cost, |_, run, cx| {
        let Some(orders) = pattern::perfect_orders(cx, known)? else { return Ok(()) };
        let plan = Plan::new(cx, known, orders)?;
        let fixed = completion::complete(cx, known, &plan)?;
        run.data[0] = Some((Sampler::Exact(plan), fixed));
        Ok(())
    })?;
    Ok(prepared[0].take())
}

impl<T: Float> fmt::Debug for ConditionalLkj<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut tuple = f.debug_tuple("ConditionalLkj");
        tuple.field(&self.known).field(&self.concentration);
        if let Sampler::Chains { .. } = self.sampler {
            tuple.field(&self.bounds[0]).field(&self.bounds[1]).field(&self.sweeps);
        }
        tuple.finish()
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
        let [lower, upper] = &self.bounds;
        let mut parameters = vec![&self.known, &self.concentration, lower, upper, &self.sweeps];
        if let Sampler::Chains { completion, .. } = &self.sampler {
            parameters.push(completion);
        }
        parameters
    }

    fn sample(&self, cx: &Context, draws: &Draws, out: &mut [Slot<T>]) -> Result<()> {
        sample_matrices(cx, self, draws, out)
    }

    fn log_prob(&self, cx: &Context, values: &Values<T>, out: &mut [Slot<T>]) -> Result<()> {
        let Sampler::Exact(plan) = &self.sampler else { return Err(NO_DENSITY) };
        self.log_densities(cx, plan, values, clear(cx, out)?)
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
        let has_unknown = self.fixed.columns.iter().any(|known| known.len() + 1 < self.dim());
        match statistic {
            Statistic::Mean if matches!(self.sampler, Sampler::Chains { .. }) => Err(NO_MEAN),
            Statistic::Mode if has_unknown => self.completions(cx, T::ONE, out),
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
        match &self.sampler {
            Sampler::Exact(plan) => {
                Cost::variates::<T>(6 + dim) + Cost::stream::<T>(plan.passes_per_row * dim / 2)
            }
            Sampler::Chains { target, sweeps, .. } => {
                target.sweep_cost() * sweeps.div_ceil(LANES * dim)
            }
        }
    }

    fn team_size(&self) -> usize {
        if matches!(self.sampler, Sampler::Chains { .. }) { LANES } else { 1 }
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
        let Sampler::Exact(plan) = &self.sampler else { return None };
        plan.pivots.as_deref()
    }

    fn pivoted_rows<'a>(
        &'a self,
        draws: &'a Draws,
        first: usize,
    ) -> Result<Box<dyn FactorRows<T> + 'a>> {
        Ok(match &self.sampler {
            Sampler::Exact(plan) => Box::new(PivotedRows::new(self, plan, draws, first)?),
            Sampler::Chains { target, sweeps, .. } => {
                Box::new(ChainEnds::new(target, *sweeps, draws, first))
            }
        })
    }

    fn fixed_entries(&self) -> Option<&FixedEntries<T>> {
        Some(&self.fixed)
    }
}
