//! The blanks that maximise the product of the nonzero eigenvalues of X = R − floor · I.

use super::problem::Problem;
use super::splitting::Solution;
use crate::batch::Context;
use crate::completion::{Outcome, maximize};
use crate::error::Result;
use crate::linalg::{Dense, Factorizer};
use crate::support::pairs;

/// The room above the floor that a completion needs. Where the known entries leave less, it is lent.
const ROOM: f64 = 1e-7;
/// A move of the blanks counts as ruled out if it leaves the face by this share of its square.
const LEAST_RESISTANCE: f64 = 1e-6;

/// The answer, if the known entries leave room without a repair.
pub fn complete(cx: &Context, problem: &Problem, floor: f64) -> Result<Option<Dense>> {
    let (dim, mut bounds) = (problem.dim(), problem.bounds.clone());
    for [i, j] in pairs(dim).filter(|&[i, j]| problem.is_weighed(i, j)) {
        bounds.set([i, j], [problem.wish(i, j); 2]);
    }
    (0..dim).for_each(|i| bounds.set([i, i], [1.0 - floor; 2]));
    let Outcome::Solved(mut matrix) = maximize(cx, &bounds, None, ROOM)? else { return Ok(None) };
    (0..dim).for_each(|i| matrix[i][i] = 1.0);
    Ok(Some(matrix))
}

/// The best X among those that are as near as one `solution`, but for the room that it is lent.
/// `None` if there is no other.
///
/// The floor has one multiplier S for all of them, and each has S X = 0. So they lie on the face where
/// S is 0, and share each blank that S presses against a bound.
pub fn complete_on_face(
    cx: &Context,
    problem: &Problem,
    Solution { spectrum, multipliers, noise, .. }: &Solution,
) -> Result<Option<Outcome>> {
    let (dim, is_inside) = (problem.dim(), |value: f64| value > -noise);
    let face = spectrum.map(cx, |value| f64::from(is_inside(value)))?;
    let may_move = |i: usize, j: usize| problem.is_blank(i, j) && multipliers[i][j].abs() < *noise;
    let is_pinned = pinned_rows(cx, &face, may_move)?;
    if !is_pinned.contains(&false) {
        return Ok(None);
    }
    let inside = spectrum.map(cx, |value| if is_inside(value) { value.max(ROOM) } else { 0.0 })?;
    let mut bounds = problem.bounds.clone();
    for [i, j] in pairs(dim).chain((0..dim).map(|i| [i, i])) {
        let ([lower, upper], value) = (bounds.range(i, j), inside[i][j]);
        if !may_move(i, j) {
            bounds.set([i, j], [value; 2]);
        } else if is_pinned[i] || is_pinned[j] || bounds.is_free(i, j) {
            // This frees the entry. The face alone holds a pinned row.
            bounds.set([i, j], [-1.0, 1.0]);
        } else {
            bounds.set([i, j], [lower.min(value), upper.max(value)]);
        }
    }
    maximize(cx, &bounds, Some(&face), 0.0).map(Some)
}

/// The rows whose blanks cannot move without leaving the `face`, since no vector over those blanks
/// lies within it. Each such row takes one blank from some others, which may pin those too.
fn pinned_rows(
    cx: &Context,
    face: &Dense,
    may_move: impl Fn(usize, usize) -> bool,
) -> Result<Vec<bool>> {
    let (dim, mut is_pinned) = (face.rows, vec![false; face.rows]);
    let (mut tried, mut has_gained) = (vec![dim; dim], true);
    while std::mem::take(&mut has_gained) {
        for i in 0..dim {
            let blanks: Vec<_> = (0..dim).filter(|&j| !is_pinned[j] && may_move(i, j)).collect();
            let count = blanks.len();
            if is_pinned[i] || std::mem::replace(&mut tried[i], count) == count {
                continue;
            }
            let outside = Dense::from_fn([count; 2], |a, b| {
                f64::from(a == b) * (1.0 - LEAST_RESISTANCE) - face[blanks[a]][blanks[b]]
            })?;
            is_pinned[i] = count == 0 || Factorizer::new(count).is_definite(cx, &outside.data)?;
            has_gained |= is_pinned[i];
        }
    }
    Ok(is_pinned)
}
