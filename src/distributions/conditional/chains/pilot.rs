//! The pilot run, which finds how many sweeps make a chain forget its start.
//!
//! ```text
//! run 64 chains for S = 8 sweeps
//! repeat:
//!     run S more, and look at every chain eight times on the way
//!     if S ≥ 32, the chains have settled, and each look is nearly independent of the last,
//!         then S is enough
//!     double S
//! ```
//!
//! It looks at each free entry, and at the four [`summaries`] that a slow drift of many entries
//! would show in, although it were lost in the noise of each.

use super::Target;
use super::gibbs::Team;
use crate::batch::{Context, Rows};
use crate::error::Result;
use crate::linalg::side_by_side::LANES;
use crate::linalg::{Dense, inner_product};
use crate::random::{ChainUniforms, Draws, Owner};

const OWNER: Owner = Owner(17);
const TEAMS: usize = 8;
const LOOKS: usize = 8;
const FEWEST_SWEEPS: usize = 32;
/// The [`Target::operations`] that all teams together may take: about 30 s on two cores.
const BUDGET: f64 = 2.2e11;
/// The largest correlation between two looks. It is 1/e, less twice the error of its estimate.
const FORGOTTEN: f64 = 0.29;
/// The most standard deviations by which the mean of a summary may change from round to round.
const SETTLED: f64 = 0.25;
/// A statistic that varies by less than this only shows rounding, as it does at a huge η.
const ROUNDING: f64 = 1e-12;
const SUMMARIES: usize = 4;

/// The sweeps that a draw needs, or `None` if the budget runs out first.
pub fn sweeps_to_mix(cx: &Context, target: &Target) -> Result<Option<usize>> {
    let mut pilots: Vec<_> =
        (0..TEAMS).map(|team| Pilot::new(cx, target, team)).collect::<Result<_>>()?;
    let (mut means, mut done) = (pilots[0].last[0].clone(), 0);
    while (2 * done * TEAMS) as f64 * target.operations() as f64 <= BUDGET {
        let gap = (done / LOOKS).max(1);
        cx.for_each(
            Rows::new(&mut pilots, 1),
            target.sweep_cost() * (gap * LOOKS),
            |_, run, cx| run.data.iter_mut().try_for_each(|pilot| pilot.run(cx, gap, &means)),
        )?;
        // Chains whose sweeps are often undone are steered by rounding, and may not move at all.
        let undone: usize = pilots.iter_mut().map(|it| std::mem::take(&mut it.team.undone)).sum();
        let mut has_mixed = done >= FEWEST_SWEEPS && 100 * undone < done * TEAMS * LANES;
        for (i, mean) in means.iter_mut().enumerate() {
            let [shift, variance, squared_step] = std::array::from_fn(|moment| {
                let total: f64 = pilots.iter().map(|pilot| pilot.sums[i][moment]).sum();
                total / (TEAMS * LANES * LOOKS) as f64
            });
            let has_forgotten = squared_step / 2.0 >= (1.0 - FORGOTTEN) * variance;
            let has_settled = i >= SUMMARIES || shift.abs() <= SETTLED * variance.sqrt();
            has_mixed &= has_forgotten && has_settled || variance.sqrt() < ROUNDING;
            *mean += shift;
        }
        if has_mixed {
            return Ok(Some(done));
        }
        done += gap * LOOKS;
    }
    Ok(None)
}

/// A team of chains under observation.
struct Pilot<'a> {
    target: &'a Target,
    team: Team<'a>,
    /// The statistics of each chain at the last look.
    last: Vec<Vec<f64>>,
    /// For each statistic x, with m for its mean in the round before: the sums of x − m, of
    /// (x − m)², and of its squared steps from one look to the next.
    sums: Vec<[f64; 3]>,
}

impl<'a> Pilot<'a> {
    fn new(cx: &Context, target: &'a Target, number: usize) -> Result<Self> {
        let first = Draws::new(0.into(), 0, &[])?.address(OWNER, 1, number * LANES);
        let team = Team::new(target, ChainUniforms::new(first))?;
        let last = vec![statistics(cx, target, &team, 0)?; LANES];
        Ok(Self { target, team, last, sums: Vec::new() })
    }

    /// Runs a round, with a `gap` of so many sweeps before each look.
    fn run(&mut self, cx: &Context, gap: usize, means: &[f64]) -> Result<()> {
        self.sums = vec![[0.0; 3]; means.len()];
        for _ in 0..LOOKS {
            self.team.advance(cx, gap)?;
            for (lane, last) in self.last.iter_mut().enumerate() {
                let now = statistics(cx, self.target, &self.team, lane)?;
                for (i, [shifts, squares, steps]) in self.sums.iter_mut().enumerate() {
                    let (shift, step) = (now[i] - means[i], now[i] - last[i]);
                    *shifts += shift;
                    *squares += shift * shift;
                    *steps += step * step;
                }
                *last = now;
            }
        }
        Ok(())
    }
}

/// The summaries of one chain, and then how far each free entry has moved.
fn statistics(cx: &Context, target: &Target, team: &Team, lane: usize) -> Result<Vec<f64>> {
    let start = &target.start;
    let moved = Dense::from_fn([start.rows; 2], |i, j| team.entry(lane, i, j) - start[i][j])?;
    let mut statistics = summaries(cx, start, &moved, team.ln_dets[lane])?.to_vec();
    for (k, free) in target.free.iter().enumerate() {
        statistics.extend(free.iter().filter(|it| it.column < k).map(|it| moved[k][it.column]));
    }
    Ok(statistics)
}

/// With M for the start and Δ = R − M, they are ln det R, the mean of Δ, and two sizes of Δ, which
/// do not depend on the variables' signs. One is plain. The other, √trace (MΔ)², is mostly the
/// correlations between M's tight groups, which are the slowest to move.
fn summaries(cx: &Context, start: &Dense, moved: &Dense, ln_det: f64) -> Result<[f64; SUMMARIES]> {
    let weighted = Dense::product(cx, start.view(), moved.view())?;
    let transposed = Dense::copy_of(weighted.view().transposed())?;
    let size = |a: &Dense, b: &Dense| inner_product(&a.data, &b.data).abs().sqrt();
    let mean = moved.data.iter().sum::<f64>() / moved.data.len() as f64;
    Ok([ln_det, mean, size(moved, moved), size(&weighted, &transposed)])
}
