//! The graph whose edges are the known entries: an order to draw it in, if there is one.
//!
//! An order is perfect if the earlier neighbours of each variable all know each other. Maximum
//! cardinality search finds one whenever the graph is chordal (Tarjan and Yannakakis, 1984).

use std::cmp::Reverse;

use super::Known;
use crate::batch::Context;
use crate::error::Result;

/// The groups that are known to be uncorrelated with each other, each in a perfect order. That is
/// the order of the variables themselves if it will do. `None` if a group is not chordal.
pub fn perfect_orders(cx: &Context, known: &Known) -> Result<Option<Vec<Vec<usize>>>> {
    let mut orders = groups(cx, known)?;
    for order in &mut orders {
        order.sort_unstable();
        if !is_perfect(cx, known, order)? {
            *order = maximum_cardinality_search(cx, known, order)?;
            if !is_perfect(cx, known, order)? {
                return Ok(None);
            }
        }
    }
    Ok(Some(orders))
}

/// The connected components of the graph that joins two variables unless their entry is known to be 0.
fn groups(cx: &Context, known: &Known) -> Result<Vec<Vec<usize>>> {
    let (mut groups, mut unreached) = (Vec::new(), Vec::from_iter(0..known.dim));
    while !unreached.is_empty() {
        let (mut group, mut visited) = (vec![unreached.remove(0)], 0);
        while let Some(&here) = group.get(visited) {
            cx.check()?;
            group.extend(unreached.extract_if(.., |&mut other| known.get(here, other) != 0.0));
            visited += 1;
        }
        groups.push(group);
    }
    Ok(groups)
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

/// It is enough that each variable's latest earlier neighbour knows its other earlier ones. They are
/// then that neighbour's own, which know each other.
fn is_perfect(cx: &Context, known: &Known, order: &[usize]) -> Result<bool> {
    let is_perfect = cx.rows(order.len()).all(|k| {
        let mut neighbors = order[..k].iter().filter(|&&other| known.has(order[k], other));
        let latest = neighbors.next_back();
        latest.is_none_or(|&latest| neighbors.all(|&other| known.has(latest, other)))
    });
    cx.check().map(|()| is_perfect)
}
