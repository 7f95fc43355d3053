//! From one problem to its answer.
//!
//! If the bounds leave a valid matrix with no other change to the known entries, that is the answer.
//! Otherwise `blocks` looks among the fixed entries for a plain conflict, and for eigenvectors that
//! they force, and `rounds` finds the nearest known entries. Those are unique, and the blanks that go
//! with them may not be: these then get the largest determinant on the face that the repair leaves.

use super::blocks::{Face, Geometry, NO_ROOM, tight_blocks};
use super::newton::Point;
use super::problem::Problem;
use super::rounds::Rounds;
use super::spectrum::Spectrum;
use crate::batch::Context;
use crate::completion::{Outcome, conflict, maximize, rounding};
use crate::error::{Error, Result};
use crate::linalg::{Dense, Factorizer, margin};
use crate::support::{Bounds, pairs};

/// The room above the floor that a completion needs. Where the known entries leave less, it is lent.
const COMPLETION_ROOM: f64 = 1e-7;
/// A multiplier of the floor that is below this, in units of the least weight, counts as 0.
const LEAST_SLACK: f64 = 1e-7;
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
    let solve = |face| search(cx, problem, Geometry { floor, blocks: &blocks, face }, has_blanks);
    let mut outcome = solve(face.as_ref())?;
    if face.is_some() && matches!(outcome, Outcome::Unsolved(_)) {
        // Multipliers within a face make no witness.
        outcome = solve(None)?;
    }
    match outcome {
        Outcome::Solved(answer) => restore_unmoved(cx, problem, answer, floor),
        Outcome::Unsolved(multipliers) => Err(blame(cx, multipliers, bounds, floor)?),
    }
}

/// The known entries with the blanks that maximise det(R − floor · I), if they leave room for that.
fn complete(cx: &Context, problem: &Problem, floor: f64) -> Result<Option<Dense>> {
    let dim = problem.dim();
    let mut bounds = problem.bounds.clone();
    for [i, j] in pairs(dim).filter(|&[i, j]| problem.is_weighed(i, j)) {
        bounds.set([i, j], [problem.wish(i, j); 2]);
    }
    (0..dim).for_each(|i| bounds.set([i, i], [1.0 - floor; 2]));
    let Outcome::Solved(mut matrix) = maximize(cx, &bounds, None, COMPLETION_ROOM)? else {
        return Ok(None);
    };
    (0..dim).for_each(|i| matrix[i][i] = 1.0);
    Ok(Some(matrix))
}

fn search(
    cx: &Context,
    problem: &Problem,
    geometry: Geometry,
    has_blanks: bool,
) -> Result<Outcome> {
    let mut rounds = Rounds::new(problem, geometry)?;
    let mut outcome = rounds.run(cx)?;
    if has_blanks && let Outcome::Solved((point, _)) = &outcome {
        let Outcome::Solved(best) = complete_on_face(cx, problem, point, rounds.sigma)? else {
            return Err(Error::NotConverged { index: Vec::new(), floor: geometry.floor });
        };
        // That is right but for the room that it was lent, which some more rounds take back.
        for [i, j] in pairs(problem.dim()).filter(|&[i, j]| problem.is_blank(i, j)) {
            (rounds.last[i][j], rounds.last[j][i]) = (best[i][j], best[i][j]);
        }
        outcome = rounds.run(cx)?;
    }
    Ok(match outcome {
        Outcome::Solved((_, answer)) => Outcome::Solved(answer),
        Outcome::Unsolved(multipliers) => Outcome::Unsolved(multipliers),
    })
}

/// Among all solutions, the one whose nonzero eigenvalues above the floor have the largest product.
///
/// A solved round has the spectrum of X − σS, where X is the answer less the floor, and S ⪰ 0 is the
/// floor's multiplier. Every solution has S X = 0, and so lies on the face where S is 0.
fn complete_on_face(cx: &Context, problem: &Problem, point: &Point, sigma: f64) -> Result<Outcome> {
    let is_inside = |value: f64| value > -LEAST_SLACK * sigma;
    let face = point.spectrum.map(cx, |value| f64::from(is_inside(value)))?;
    let lent = |value: f64| if is_inside(value) { value.max(COMPLETION_ROOM) } else { 0.0 };
    let (inside, mut bounds) = (point.spectrum.map(cx, lent)?, problem.bounds.clone());
    for [i, j] in pairs(problem.dim()).chain((0..problem.dim()).map(|i| [i, i])) {
        let ([lower, upper], value) = (bounds.range(i, j), inside[i][j]);
        if !problem.is_blank(i, j) {
            bounds.set([i, j], [value; 2]);
        } else if !bounds.is_free(i, j) {
            bounds.set([i, j], [lower.min(value), upper.max(value)]);
        }
    }
    maximize(cx, &bounds, Some(&face), 0.0)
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
