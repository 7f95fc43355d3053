//! The graph whose edges are the known entries: an order to draw it in, or why there is none.
//!
//! An order is perfect if the earlier neighbours of each variable all know each other. Maximum
//! cardinality search finds one whenever the graph is chordal (Tarjan and Yannakakis, 1984).

use std::cmp::Reverse;

use super::Known;
use crate::batch::{Context, zeroed};
use crate::error::{Flaw, Result};

/// The groups that are known to be uncorrelated with each other, each in a perfect order. That is
/// the order of the variables themselves if it will do.
pub fn perfect_orders(cx: &Context, known: &Known) -> Result<Vec<Vec<usize>>> {
    let may_correlate = |i: usize, j: usize| known.get(i, j) != 0.0;
    let mut orders = components(cx, (0..known.dim).collect(), may_correlate)?;
    let (mut cycle, mut missing) = (None, Vec::new());
    for order in &mut orders {
        order.sort_unstable();
        if first_imperfection(cx, known, order)?.is_none() {
            continue;
        }
        *order = maximum_cardinality_search(cx, known, order)?;
        if let Some(k) = first_imperfection(cx, known, order)? {
            if cycle.is_none() {
                cycle = Some(chordless_cycle(cx, known, &order[..k], order[k])?);
            }
            missing.extend(fill_in(cx, known, order)?);
        }
    }
    match cycle {
        Some(cycle) => Err(Flaw::NotChordal { cycle, missing }.into()),
        None => Ok(orders),
    }
}

/// The connected components of a graph.
fn components(
    cx: &Context,
    mut unreached: Vec<usize>,
    adjacent: impl Fn(usize, usize) -> bool,
) -> Result<Vec<Vec<usize>>> {
    let mut components = Vec::new();
    while !unreached.is_empty() {
        let root = unreached.remove(0);
        let reached = breadth_first(cx, root, &mut unreached, &adjacent)?;
        components.push(reached.into_iter().map(|visit| visit.variable).collect());
    }
    Ok(components)
}

struct Visit {
    variable: usize,
    /// The number of the visit that led here.
    from: usize,
}

/// Visits `root`, and then takes from `unreached` all that can be reached, nearest first.
fn breadth_first(
    cx: &Context,
    root: usize,
    unreached: &mut Vec<usize>,
    adjacent: impl Fn(usize, usize) -> bool,
) -> Result<Vec<Visit>> {
    let mut visits = vec![Visit { variable: root, from: 0 }];
    let mut from = 0;
    while let Some(&Visit { variable: here, .. }) = visits.get(from) {
        cx.check()?;
        let next = unreached.extract_if(.., |&mut other| adjacent(here, other));
        visits.extend(next.map(|variable| Visit { variable, from }));
        from += 1;
    }
    Ok(visits)
}

/// Takes next the variable that knows the most of those taken, and the first of equals.
pub fn maximum_cardinality_search(
    cx: &Context,
    known: &Known,
    group: &[usize],
) -> Result<Vec<usize>> {
    let mut waiting: Vec<_> = (0..group.len()).map(|place| (0, Reverse(place))).collect();
    let mut order = Vec::new();
    while let Some(best) = (0..waiting.len()).max_by_key(|&i| waiting[i]) {
        cx.check()?;
        let (_, Reverse(taken)) = waiting.swap_remove(best);
        for (neighbors, Reverse(other)) in &mut waiting {
            *neighbors += usize::from(known.has(group[taken], group[*other]));
        }
        order.push(group[taken]);
    }
    Ok(order)
}

/// The first place at which an order is not perfect.
fn first_imperfection(cx: &Context, known: &Known, order: &[usize]) -> Result<Option<usize>> {
    let found = cx.rows(order.len()).find(|&k| {
        let neighbors = order[..k].iter().copied().filter(|&other| known.has(order[k], other));
        strangers(known, neighbors).is_some()
    });
    cx.check().map(|()| found)
}

/// Two of some variables, which come in a perfect order, that do not know each other. If the last
/// knows all the others then they are its earlier neighbours, and there are no such two.
fn strangers(
    known: &Known,
    mut variables: impl DoubleEndedIterator<Item = usize>,
) -> Option<[usize; 2]> {
    let last = variables.next_back()?;
    variables.find(|&other| !known.has(last, other)).map(|other| [other, last])
}

/// A chordless cycle through `apex`, the first variable that a search could not add to its
/// `perfect` order. It goes out and back by two strangers, which are joined by a shortest path
/// through variables that the apex does not know.
fn chordless_cycle(
    cx: &Context,
    known: &Known,
    perfect: &[usize],
    apex: usize,
) -> Result<Vec<usize>> {
    let adjacent = |i, j| known.has(i, j);
    let (near, far): (Vec<_>, Vec<_>) = perfect.iter().partition(|&&it| adjacent(apex, it));
    for mut component in components(cx, far, adjacent)? {
        let touches = |&it: &usize| component.iter().any(|&inner| adjacent(it, inner));
        let Some([start, end]) = strangers(known, near.iter().copied().filter(touches)) else {
            continue;
        };
        component.push(start);
        let visits = breadth_first(cx, end, &mut component, adjacent)?;
        let last = visits.iter().find(|visit| visit.variable == start);
        let path = std::iter::successors(last, |it| (it.variable != end).then(|| &visits[it.from]));
        return Ok(path.map(|visit| visit.variable).chain([apex]).collect());
    }
    unreachable!("the search fails only where the graph stops being chordal")
}

/// The unknown entries that would make an order perfect. From the last variable back, the latest
/// neighbour of each must come to know its other earlier ones.
fn fill_in(cx: &Context, known: &Known, order: &[usize]) -> Result<Vec<[usize; 2]>> {
    let size = order.len();
    let mut added: Vec<bool> = zeroed(size * size)?;
    let mut missing = Vec::new();
    for k in cx.rows(size).map(|done| size - 1 - done) {
        let mut neighbors: Vec<_> =
            (0..k).filter(|&j| added[k * size + j] || known.has(order[k], order[j])).collect();
        let Some(latest) = neighbors.pop() else { continue };
        for other in neighbors {
            let (i, j) = (order[latest], order[other]);
            if !known.has(i, j) && !std::mem::replace(&mut added[latest * size + other], true) {
                missing.push([i.min(j), i.max(j)]);
            }
        }
    }
    cx.check().map(|()| missing)
}
