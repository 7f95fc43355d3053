//! The rows of the factors that consecutive chains end at. Draw n is the end of chain n.

use super::Target;
use super::gibbs::Team;
use crate::batch::{Context, Workspace};
use crate::error::Result;
use crate::family::{FactorRows, RowBlock};
use crate::linalg::side_by_side::LANES;
use crate::math::Float;
use crate::random::{Address, ChainUniforms, Draws, Owner};

const OWNER: Owner = Owner(16);

pub struct ChainEnds<'a> {
    target: &'a Target,
    sweeps: usize,
    /// The first chain of the next team.
    next_team: Address,
    /// The factors of the last team, side by side, and how many of their rows have been handed out.
    factors: Workspace<f64>,
    rows_taken: usize,
}

impl<'a> ChainEnds<'a> {
    /// Starts at this `factor` of a call.
    pub fn new(target: &'a Target, sweeps: usize, draws: &Draws, factor: usize) -> Self {
        let (next_team, rows_taken) = (draws.address(OWNER, 1, factor), LANES * target.dim());
        Self { target, sweeps, next_team, factors: Workspace::default(), rows_taken }
    }

    fn run_team(&mut self, cx: &Context) -> Result<()> {
        let mut team = Team::new(self.target, ChainUniforms::new(self.next_team))?;
        team.advance(cx, self.sweeps)?;
        self.next_team.position += LANES as u128;
        (self.factors, self.rows_taken) = (team.into_factors(), 0);
        Ok(())
    }
}

impl<T: Float> FactorRows<T> for ChainEnds<'_> {
    fn next_block(&mut self, cx: &Context, most: usize, out: &mut [T]) -> Result<(RowBlock, &[T])> {
        let dim = self.target.dim();
        let block = RowBlock::starting_at(self.rows_taken % dim, dim, most);
        for row in out.chunks_exact_mut(dim).take(block.row_count()) {
            if self.rows_taken == LANES * dim {
                self.run_team(cx)?;
            }
            let (lane, k) = (self.rows_taken / dim, self.rows_taken % dim);
            let entries = self.factors[k * dim * LANES + lane..].iter().step_by(LANES);
            row.fill(T::ZERO);
            row[..=k].iter_mut().zip(entries).for_each(|(out, &entry)| *out = T::of(entry));
            self.rows_taken += 1;
        }
        Ok((block, &[]))
    }
}
