//! Correlated variables with any marginal distributions. It needs the feature `repair`.
//!
//! A draw is a *latent* normal or Student-t vector, each entry of which goes through the quantile
//! function of its marginal. Those functions are tabulated once, and the latent correlations are
//! solved for, so that the draws have the correlations that were asked for.
//!
//! ```
//! use elliptope::copula::{Copula, Marginal, Measure, Options};
//!
//! let coins = [(); 2].map(|()| Marginal::discrete(&[0.0, 1.0], &[0.5, 0.5]));
//! let copula = Copula::new(&coins, Measure::Pearson, &[1.0, 0.5, 0.5, 1.0], &Options::default())?;
//! assert!((copula.latent()[1] - 0.5f64.sqrt()).abs() < 1e-6);
//! # Ok::<(), elliptope::Error>(())
//! ```

mod axis;
mod link;
mod marginal;
mod polynomial;
mod refine;
mod reorder;
mod series;
mod solve;
mod table;

use std::sync::Arc;

pub(crate) use self::axis::Axis;
pub use self::marginal::Marginal;
pub use self::refine::Tail;
pub use self::reorder::iman_conover;
#[cfg(feature = "python")]
pub(crate) use self::reorder::reorder;
use self::solve::Links;
pub(crate) use self::table::Table;
use crate::api::{Sample, call, draws_to_fill};
use crate::batch::{Constraint, Context, Declaration, Layout, Unchecked, View, Violation};
use crate::distributions::multivariate::{
    Multivariate, NORMAL_FROM_COVARIANCE, STUDENT_T_FROM_SCALE,
};
pub use crate::error::Misfit;
use crate::error::{Error, Result};
use crate::family::{Arguments, Shared, same_family};
use crate::linalg::MAX_DIM;
use crate::math::{Slot, slots};
use crate::random::{Draws, Owner, Seed};
use crate::support::{HeldMatrix, not_definite};

const OWNER: Owner = Owner(24);

/// What the entries of a target matrix are.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Measure {
    /// The correlations of the ranks. Ties share their mean rank, and need a normal latent vector.
    Spearman,
    /// Kendall's τ, for marginals without ties.
    Kendall,
    /// The correlations of the values. They need finite variances and a normal latent vector.
    Pearson,
    /// The correlations of the latent vector itself, which suit any marginals.
    Latent,
}

impl Measure {
    pub(crate) fn declaration(self) -> &'static Declaration {
        const fn matrix(name: &'static str) -> Declaration {
            Declaration { name, event_rank: 2, constraint: Constraint::FiniteOrUnknown }
        }
        static ALL: [Declaration; 4] =
            [matrix("spearman"), matrix("kendall"), matrix("pearson"), matrix("latent")];
        &ALL[self as usize]
    }

    /// A copy of one matrix of `dim` rows.
    fn given(self, dim: usize, matrix: &[f64]) -> Result<Unchecked<'static, f64>> {
        Error::check_limit("dim", dim as i128, 1, MAX_DIM)?;
        View::dense(self.declaration().name, matrix, &[matrix.len()]).events(&[dim * dim])?;
        Ok(Unchecked::new(self.declaration(), Layout::dense(&[dim, dim]), matrix.to_vec(), None))
    }
}

/// The settings of a [`Copula`].
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Options {
    /// The degrees of freedom of the latent vector, from 0.1. By default they are ∞, for a normal one.
    pub df: f64,
    /// By how much a correlation may miss if the latent matrix has to be repaired: 0.02 by default.
    pub tolerance: f64,
}

impl Default for Options {
    fn default() -> Self {
        Self { df: f64::INFINITY, tolerance: 0.02 }
    }
}

/// Vectors with given marginals and correlations. It has no density.
#[derive(Clone, Debug)]
pub struct Copula {
    axis: Axis,
    tables: Vec<Arc<Table>>,
    pub(crate) vectors: Shared<f64>,
    latent: Vec<f64>,
    achieved: Vec<f64>,
}

impl Copula {
    /// The one whose correlations, by this `measure`, are those of the `target` matrix, to 1e-4. If
    /// no latent matrix gives them all, the nearest valid one is taken.
    ///
    /// # Errors
    ///
    /// [`Error::Copula`] if a marginal cannot be tabulated, if two cannot reach their correlation,
    /// or if one is missed by more than the tolerance.
    pub fn new(
        marginals: &[Marginal],
        measure: Measure,
        target: &[f64],
        options: &Options,
    ) -> Result<Self> {
        let (axis, target) = (Axis::new(options.df)?, measure.given(marginals.len(), target)?);
        call(|cx| {
            let table = |(variable, marginal): (usize, &Marginal)| {
                let made = marginal.tabulate(cx, axis, variable)?;
                Table::new(&made.rows, made.width, made.has_ties).map(Arc::new)
            };
            let tables = marginals.iter().enumerate().map(table).collect::<Result<_>>()?;
            Self::from_tables(cx, tables, measure, target, options)
        })
    }

    /// A batch, with one for each of the `targets`, which have a row for each table.
    pub(crate) fn from_tables(
        cx: &Context,
        tables: Vec<Arc<Table>>,
        measure: Measure,
        targets: Unchecked<f64>,
        &Options { df, tolerance }: &Options,
    ) -> Result<Self> {
        let rule = |value| Violation::entry(&[], value, "it must be at least 0");
        View::dense("tolerance", &[tolerance], &[]).require(cx, |it| it >= 0.0, rule)?;
        let (axis, targets) = (Axis::new(df)?, HeldMatrix::CORRELATION.read(cx, targets)?);
        targets.view().events(&[tables.len(); 2])?;
        let [latent, achieved] = match measure {
            Measure::Latent => [targets.data().to_vec(), targets.data().to_vec()],
            _ => Links::new(cx, &tables, measure, axis)?.solve(cx, &targets, tolerance)?,
        };
        let vectors = latent_vectors(cx, axis, &targets.layout, &latent)?;
        Ok(Self { axis, tables, vectors, latent, achieved })
    }

    /// The correlations of the latent vector, row by row.
    pub fn latent(&self) -> &[f64] {
        &self.latent
    }

    /// The correlations that draws have, by the measure of the target.
    pub fn achieved(&self) -> &[f64] {
        &self.achieved
    }

    /// Fills `out` with draws number `start`, `start + 1`, … of `seed`, one after another.
    pub fn sample_into(&self, seed: impl Into<Seed>, start: u64, out: &mut [f64]) -> Result<()> {
        draws_to_fill(seed.into(), start, out.len(), &[self.tables.len()], |cx, draws| {
            self.draw(cx, draws, slots(out))
        })
    }

    pub(crate) fn draw(&self, cx: &Context, draws: &Draws, out: &mut [Slot<f64>]) -> Result<()> {
        let vectors: &Multivariate<f64> = same_family(&*self.vectors)?;
        vectors.draw_mapped(cx, draws, OWNER, out, &|block| {
            self.axis.place(block);
            for (j, table) in self.tables.iter().enumerate() {
                table.look_up(block[j..].iter_mut().step_by(self.tables.len()));
            }
        })
    }
}

impl Sample for Copula {
    type Entry = f64;

    fn value_len(&self) -> usize {
        self.tables.len()
    }

    fn sample_into(&self, seed: Seed, start: u64, out: &mut [f64]) -> Result<()> {
        self.sample_into(seed, start, out)
    }
}

/// The normal or Student-t distributions of mean 0 whose correlations are `latent`, in this `layout`.
fn latent_vectors(
    cx: &Context,
    axis: Axis,
    layout: &Layout,
    latent: &[f64],
) -> Result<Shared<f64>> {
    let dim = layout.shape[layout.shape.len() - 1];
    let (definition, df) = match axis {
        Axis::Normal => (&NORMAL_FROM_COVARIANCE, None),
        Axis::Student { df, .. } => (&STUDENT_T_FROM_SCALE, Some((Layout::dense(&[]), vec![df]))),
    };
    let given = [(Layout::dense(&[dim]), vec![0.0; dim]), (layout.clone(), latent.to_vec())];
    let declared = definition.parameters.iter().zip(df.into_iter().chain(given));
    let parameters = declared.map(|(it, (layout, data))| Unchecked::new(it, layout, data, None));
    let parameters = parameters.collect::<Vec<_>>().into_iter();
    let arguments = Arguments { definition, dim, inner: None, is_widened: false, parameters };
    match (definition.double)(cx, arguments) {
        Err(Error::Indefinite { index, .. }) => {
            let start: usize = index.iter().zip(&layout.strides).map(|(i, step)| i * step).sum();
            Err(not_definite(cx, "latent", index, dim, &latent[start..])?)
        }
        built => built,
    }
}
