//! From one problem to its answer.
//!
//! If the bounds leave a valid matrix with no other change to the known entries, that is the answer.
//! Otherwise `blocks` looks among the fixed entries for a plain conflict, and for eigenvectors that
//! they force. `newton` then solves a plain problem, and `splitting` any other. The nearest known
//! entries are unique, and `blanks` chooses among the blanks that go with them.

use super::blanks::{complete, complete_on_face};
use super::blocks::{Face, Geometry, NO_ROOM, tight_blocks};
use super::newton::Dual;
use super::problem::Problem;
use super::spectrum::Spectrum;
use super::splitting::Splitting;
use crate::batch::Context;
use crate::completion::{Outcome, Pattern, conflict, maximize, rounding};
use crate::error::{Error, Result};
use crate::linalg::{Dense, Factorizer, margin};
use crate::support::{Bounds, pairs};

/// The steps of the splitting after which a conflict is looked for, and after which it is given up.
const USUAL_STEPS: usize = 200;
const MOST_STEPS: usize = 10_000;
/// An entry that has moved less than this may have done so only through the solver's tolerance.
const UNMOVED: f64 = 1e-9;

/// Whether a correlation matrix has no eigenvalue below the floor, unless by rounding.
pub fn meets_floor(cx: &Context, matrix: &Dense, floor: f64) -> Result<bool> {
    let shift = (floor - 2.0 * margin::<f64>(matrix.rows)).max(0.0);
    Factorizer::shifted(matrix.rows, shift).is_definite(cx, &matrix.data)
}

pub fn repair(cx: &Context, problem: &Problem, min_eigenvalue: f64) -> Result<Dense> {
    let (dim, bounds) = (problem.dim(), &problem.bounds);
    let floor = min_eigenvalue.max(2.0 * margin::<f64>(dim));
    let has_blanks = pairs(dim).any(|[i, j]| problem.is_blank(i, j));
    // A floor of 1 leaves only the identity, and nothing to search for.
    let is_forced = floor > 1.0 - NO_ROOM;
    if !has_blanks {
        let wish = Dense::from_fn([dim; 2], |i, j| problem.wish(i, j))?;
        if meets_floor(cx, &wish, min_eigenvalue)? {
            return Ok(wish);
        }
    } else if !is_forced && let Some(completion) = complete(cx, problem, floor)? {
        return Ok(completion);
    }
    if is_forced {
        let identity = Dense::from_fn([dim; 2], |i, j| bounds.clamp(i, j, 0.0))?;
        return match meets_floor(cx, &identity, min_eigenvalue)? {
            true => Ok(identity),
            false => Err(blame_axis(&Spectrum::of(cx, identity)?.axes[0], bounds, floor)),
        };
    }

    let blocks = tight_blocks(cx, bounds, floor)?;
    let least = (floor - rounding(dim)).max(2.0 * margin::<f64>(dim));
    if let Some(block) = blocks.iter().find(|block| block.spectrum.values[0] < least) {
        return Err(blame_axis(&block.axis(0, dim), bounds, floor));
    }
    let face = Face::of(cx, &blocks, dim, floor)?;
    let geometry = Geometry { floor, blocks: &blocks, face: face.as_ref() };
    let answer = match problem.is_plain() {
        true => solve_plain(cx, problem, geometry)?,
        false => solve_any(cx, problem, geometry, has_blanks)?,
    };
    restore_unmoved(cx, problem, answer, floor)
}

fn solve_plain(cx: &Context, problem: &Problem, geometry: Geometry) -> Result<Dense> {
    let (dim, Problem { target, bounds, .. }) = (problem.dim(), problem);
    let kept =
        |i, j, other: &Dense| if bounds.is_fixed(i, j) { bounds.lower[i][j] } else { other[i][j] };
    let center = Dense::from_fn([dim; 2], |i, j| kept(i, j, target))?;
    let pattern = Pattern::new(dim, |i, j| bounds.is_fixed(i, j));
    match Dual::new(center.view(), &pattern, geometry).solve(cx)? {
        Outcome::Solved(found) => Dense::from_fn([dim; 2], |i, j| kept(i, j, &found)),
        // Multipliers within a face make no witness.
        Outcome::Unsolved(_) if geometry.face.is_some() => {
            solve_plain(cx, problem, Geometry { face: None, ..geometry })
        }
        Outcome::Unsolved(multipliers) => Err(blame(cx, multipliers, bounds, geometry.floor)?),
    }
}

fn solve_any(
    cx: &Context,
    problem: &Problem,
    geometry: Geometry,
    has_blanks: bool,
) -> Result<Dense> {
    let (mut splitting, floor) = (Splitting::new(problem, geometry), geometry.floor);
    let mut unsolved = Error::NotConverged { index: Vec::new(), floor };
    let mut solution = splitting.run(cx, USUAL_STEPS)?;
    if solution.is_none() {
        let mut lowered = problem.bounds.clone();
        (0..problem.dim()).for_each(|i| lowered.set([i, i], [1.0 - floor; 2]));
        if let Outcome::Unsolved(witness) = maximize(cx, &lowered, None, 0.0)? {
            let conflict = conflict(|i, j| witness[i][j], &problem.bounds, floor);
            if conflict.eigenvalue.is_some() {
                return Err(Error::Conflict(conflict));
            }
            unsolved = Error::Conflict(conflict);
        }
        solution = splitting.run(cx, MOST_STEPS)?;
    }
    let Some(solution) = solution else { return Err(unsolved) };
    match has_blanks.then(|| complete_on_face(cx, problem, &solution)).transpose()?.flatten() {
        None => Ok(solution.answer),
        Some(Outcome::Unsolved(_)) => Err(unsolved),
        // Some more steps take back the room that it was lent.
        Some(Outcome::Solved(best)) => {
            splitting.move_to(&best, &solution.multipliers);
            Ok(splitting.run(cx, MOST_STEPS)?.ok_or(unsolved)?.answer)
        }
    }
}

/// Gives entries that needed no repair their exact values back, if the matrix then stays valid.
fn restore_unmoved(cx: &Context, problem: &Problem, answer: Dense, floor: f64) -> Result<Dense> {
    let restored = Dense::from_fn([problem.dim(); 2], |i, j| match problem.wish(i, j) {
        wish if (wish - answer[i][j]).abs() < UNMOVED => wish,
        _ => answer[i][j],
    })?;
    let is_better = restored.data != answer.data
        && Factorizer::shifted(problem.dim(), floor).is_definite(cx, &restored.data)?;
    Ok(if is_better { restored } else { answer })
}

/// The conflict that an eigenvector below the floor shows.
fn blame_axis(axis: &[f64], bounds: &Bounds, floor: f64) -> Error {
    Error::Conflict(conflict(|i, j| axis[i] * axis[j], bounds, floor))
}

/// The conflict that diverging multipliers Z point to. Its witness is λ_max(Z) · I − Z.
fn blame(cx: &Context, multipliers: Dense, bounds: &Bounds, floor: f64) -> Result<Error> {
    if pairs(bounds.dim()).all(|[i, j]| multipliers[i][j] == 0.0) {
        return Ok(Error::NotConverged { index: Vec::new(), floor });
    }
    let largest = Spectrum::of(cx, multipliers.clone())?.largest();
    let witness = |i, j| largest * f64::from(i == j) - multipliers[i][j];
    Ok(Error::Conflict(conflict(witness, bounds, floor)))
}
