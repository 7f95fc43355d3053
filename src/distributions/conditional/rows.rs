//! The rows of consecutive factors, with the variables in the order of the plan.
//!
//! Factors are numbered n = draw · batch size + batch element. Small ones grow in teams, with
//! factor n in lane n mod LANES of team ⌊n / LANES⌋, and a large one is a team by itself. A team
//! takes a fixed run of normals and of gamma variates, in the order of row, entry and lane.

use std::ops::Range;

use super::ConditionalLkj;
use super::growth::Growth;
use super::lanes::LaneLayout;
use super::plan::{Plan, Step};
use crate::batch::{Context, Gather, count, zeroed};
use crate::error::Result;
use crate::family::calls::draws_shape;
use crate::family::{FactorRows, RowBlock};
use crate::linalg::thresholds::CONDITIONAL_SIDE_BY_SIDE as SIDE_BY_SIDE;
use crate::math::Float;
use crate::math::lanes::scatter_lanes;
use crate::random::gamma::GammaRoots;
use crate::random::{Draws, Owner, Purpose, Reader};

const OWNER: Owner = Owner(4);

pub struct PivotedRows<'a, T> {
    team: Team<'a, T>,
    /// The next row, and the lane of its factor.
    row: usize,
    lane: usize,
    /// The factors of a team of many, once they are grown. Room for one more keeps the slices that
    /// rows are scattered to, which start within the first factor, in bounds.
    grown: Vec<T>,
}

impl<'a, T: Float> PivotedRows<'a, T> {
    /// Starts at this `factor` of a call.
    pub fn new(
        family: &'a ConditionalLkj<T>,
        plan: &'a Plan,
        draws: &Draws,
        factor: usize,
    ) -> Result<Self> {
        let lanes = if plan.steps.len() <= SIDE_BY_SIDE {
            LaneLayout::Factors
        } else {
            LaneLayout::Entries
        };
        let mut address = draws.address(OWNER, count(&family.batch.shape), factor);
        // A run may start within a team, whose variates are addressed by its first factor.
        let lane = (address.position % lanes.factors::<T>() as u128) as usize;
        address.position -= lane as u128;
        let team = Team {
            plan,
            lanes,
            growth: Growth::new(plan, lanes)?,
            concentrations: family.concentration.gather(&draws_shape(family, draws), factor),
            normals: address.part(normal_count(&plan.steps), 0).normals(Purpose::Direction),
            gammas: GammaRoots::new(address.part(plan.random_rows, 0)),
            roots: Vec::new(),
            next_root: 0,
        };
        Ok(Self { team, row: 0, lane, grown: Vec::new() })
    }

    /// Hands out the rows of factors that were grown together.
    fn copy_from_teams(&mut self, block: &RowBlock, mut out: &mut [T]) -> Result<()> {
        let dim = self.team.plan.steps.len();
        let mut left = block.factors;
        while left > 0 {
            if self.grown.is_empty() || self.lane == T::LANES {
                self.grow_team()?;
            }
            let factors = left.min(T::LANES - self.lane);
            let first = self.lane * dim + block.rows.start;
            let rows = &self.grown[first * dim..][..factors * block.rows.len() * dim];
            out.split_off_mut(..rows.len()).expect("the block fits").copy_from_slice(rows);
            self.lane += if block.rows.end == dim { factors } else { 0 };
            left -= factors;
        }
        Ok(())
    }

    fn grow_team(&mut self) -> Result<()> {
        let dim = self.team.plan.steps.len();
        if self.grown.is_empty() {
            self.grown = zeroed((T::LANES + 1) * dim * dim)?;
        }
        self.lane %= T::LANES;
        self.team.start(self.lane);
        self.team.grow(0..dim, |k, column, row| {
            let rows = &mut self.grown[k * dim + column..][..T::LANES * dim * dim];
            scatter_lanes(row, dim * dim, rows);
        });
        Ok(())
    }

    /// Grows the rows of large factors in their places.
    fn grow_alone(&mut self, block: &RowBlock, out: &mut [T]) {
        let (dim, rows) = (self.team.plan.steps.len(), &block.rows);
        for out in out.chunks_exact_mut(rows.len() * dim).take(block.factors) {
            if rows.start == 0 {
                self.team.start(0);
            }
            out.fill(T::ZERO);
            self.team.grow(rows.clone(), |k, column, row| {
                out[(k - rows.start) * dim + column..][..row.len()].copy_from_slice(row);
            });
        }
    }
}

impl<T: Float> FactorRows<T> for PivotedRows<'_, T> {
    fn next_block(&mut self, _: &Context, most: usize, out: &mut [T]) -> Result<(RowBlock, &[T])> {
        let dim = self.team.plan.steps.len();
        let block = RowBlock::starting_at(self.row, dim, most);
        match self.team.lanes {
            LaneLayout::Factors => self.copy_from_teams(&block, out)?,
            LaneLayout::Entries => self.grow_alone(&block, out),
        }
        self.row = block.rows.end % dim;
        Ok((block, &[]))
    }
}

/// The factors that are growing, and their random numbers.
struct Team<'a, T> {
    plan: &'a Plan,
    lanes: LaneLayout,
    growth: Growth<T>,
    concentrations: Gather<'a, T>,
    normals: Reader<T>,
    gammas: GammaRoots<T>,
    /// √g of each random row and factor, and where those of the next row start.
    roots: Vec<T>,
    next_root: usize,
}

impl<T: Float> Team<'_, T> {
    /// Begins the next team, of which the lanes before `first_lane` are not wanted.
    fn start(&mut self, first_lane: usize) {
        let factors = self.lanes.factors::<T>();
        let count = self.plan.random_rows * factors;
        if self.roots.is_empty() || !self.concentrations.is_constant() {
            let wanted = self.concentrations.take(factors - first_lane);
            // The lanes that are not wanted still need a legal η.
            let mut etas = [wanted[0]; f32::LANES];
            etas[first_lane..factors].copy_from_slice(wanted);
            let steps = self.plan.steps.iter().filter(|step| step.is_random());
            self.gammas.set_shapes(count, |shapes| {
                for (shapes, step) in shapes.chunks_exact_mut(factors).zip(steps) {
                    let offset = T::of(step.later as f64 / 2.0);
                    shapes.iter_mut().zip(etas).for_each(|(shape, eta)| *shape = eta + offset);
                }
            });
            self.roots.resize(count + T::LANES, T::ONE);
        }
        self.gammas.draw(count, &mut self.roots);
        self.next_root = 0;
    }

    /// Calls `keep(k, column, row)` with the next `rows`, and the column that each starts in.
    fn grow(&mut self, rows: Range<usize>, mut keep: impl FnMut(usize, usize, &[T])) {
        let (steps, factors) = (&self.plan.steps[rows.clone()], self.lanes.factors::<T>());
        let mut normals = self.normals.take(normal_count(steps) * factors);
        for (k, step) in rows.zip(steps) {
            let row = self.growth.next_row(step, normals, &self.roots[self.next_root..]);
            keep(k, k - step.earlier, row);
            normals = &normals[step.normals() * factors..];
            self.next_root += if step.is_random() { factors } else { 0 };
        }
    }
}

fn normal_count(steps: &[Step]) -> usize {
    steps.iter().map(Step::normals).sum()
}
