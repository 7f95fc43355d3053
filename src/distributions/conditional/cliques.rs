//! Which earlier row each row of a group takes its basis from, and an order that keeps that cheap.
//!
//! In a perfect order, a variable and its earlier neighbours are a *clique*: they all know each
//! other. The neighbours alone lie within an earlier clique, the row's *source*. Dropping the other
//! members of the source takes plane rotations, and a source is kept until its last use.

use std::collections::HashMap;

use super::{Known, pattern};
use crate::batch::Context;
use crate::error::Result;

/// The numbers that an order may need for each entry of the matrix, before another is looked for.
/// Bands and chains of blocks need about one. Seeded draws depend on it.
const AFFORDABLE: usize = 16;

/// A group in a perfect order. Rows are numbered by their place in it.
pub struct CliqueTree {
    /// The variable of each row.
    pub order: Vec<usize>,
    /// The earlier rows that each one knows, ascending.
    pub neighbors: Vec<Vec<usize>>,
    /// The row whose clique holds those, unless there are none.
    pub sources: Vec<Option<usize>>,
    /// The last row that has each one as its source.
    pub last_uses: Vec<Option<usize>>,
}

impl CliqueTree {
    /// In this perfect `order`, unless it is costly and another halves the cost.
    pub fn new(cx: &Context, known: &Known, order: Vec<usize>) -> Result<Self> {
        let given = Self::in_order(cx, known, order)?;
        let cost = given.cost();
        if cost <= AFFORDABLE * given.order.len().pow(2) {
            return Ok(given);
        }
        // With the best-known variables first, nested sets of neighbours lead their sources.
        let mut by_degree = given.order.clone();
        let blanks = |&i: &usize| given.order.iter().filter(|&&j| !known.has(i, j)).count();
        by_degree.sort_by_cached_key(blanks);
        let nested = pattern::maximum_cardinality_search(cx, known, &by_degree)?;
        let thrifty = Self::in_order(cx, known, Self::in_order(cx, known, nested)?.depth_first())?;
        Ok(if 2 * thrifty.cost() < cost { thrifty } else { given })
    }

    /// A row's source is its latest neighbour, unless an earlier row has the very same neighbours
    /// and so has made their basis already.
    fn in_order(cx: &Context, known: &Known, order: Vec<usize>) -> Result<Self> {
        let neighbors: Vec<_> =
            cx.rows(order.len()).map(|k| known.earlier_neighbors(&order, k)).collect();
        cx.check()?;
        let (mut sources, mut last_uses) = (Vec::new(), vec![None; order.len()]);
        let mut twins = HashMap::new();
        for (k, own) in neighbors.iter().enumerate() {
            let source = own.last().map(|&latest| twins.insert(own, k).unwrap_or(latest));
            source.inspect(|&source| last_uses[source] = Some(k));
            sources.push(source);
        }
        Ok(Self { order, neighbors, sources, last_uses })
    }

    /// About how many numbers its plan and one draw hold: four for each rotation, and a basis
    /// vector for each member of the cliques that are kept at one time.
    fn cost(&self) -> usize {
        let size = |k: usize| self.neighbors[k].len() + 1;
        let (mut rotations, mut kept, mut most_kept) = (0, 0, 0);
        for (k, &source) in self.sources.iter().enumerate() {
            kept += if self.last_uses[k].is_some() { size(k) } else { 0 };
            let Some(source) = source else { continue };
            kept -= if self.last_uses[source] == Some(k) { size(source) } else { 0 };
            most_kept = most_kept.max(kept);
            // A neighbour takes a rotation for each member before it that is dropped.
            let place = |&row: &usize| self.neighbors[source].partition_point(|&it| it < row);
            let places = self.neighbors[k].iter().map(place);
            rotations += places.enumerate().map(|(own, place)| place - own).sum::<usize>();
        }
        4 * rotations + most_kept * self.order.len()
    }

    /// Another perfect order, in which few cliques are kept at once: each row is followed by all
    /// that descend from it through their latest neighbours, small branches first.
    fn depth_first(&self) -> Vec<usize> {
        let rows = self.order.len();
        // The rows that have no earlier neighbour are the children of one more.
        let (mut children, mut sizes) = (vec![Vec::new(); rows + 1], vec![1; rows + 1]);
        for k in (0..rows).rev() {
            let parent = self.neighbors[k].last().map_or(rows, |&latest| latest);
            children[parent].push(k);
            sizes[parent] += sizes[k];
        }
        let (mut order, mut waiting, mut row) = (Vec::new(), Vec::new(), rows);
        loop {
            children[row].sort_by_key(|&child| (sizes[child], &self.neighbors[child], child));
            waiting.extend(children[row].iter().rev());
            let Some(next) = waiting.pop() else { return order };
            order.push(self.order[next]);
            row = next;
        }
    }
}
