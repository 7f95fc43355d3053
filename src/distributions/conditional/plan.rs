//! Everything about a draw that the known entries settle, worked out once.
//!
//! The rows of a clique have an orthonormal basis: that of the neighbours, and the variable's own
//! direction u. The neighbours' basis is that of the row's source, after some plane rotations that
//! are the same in every draw. Solving with the neighbours' matrix instead would lose as many digits
//! as that matrix is near to singular.
//!
//! The vectors themselves differ from draw to draw, so a plan refers to them by number.

use super::Known;
use super::cliques::CliqueTree;
use super::flaw::blame;
use crate::batch::Context;
use crate::error::{Error, Result};

/// The steps that make a factor, with the variables in a perfect order.
#[derive(Default)]
pub struct Plan {
    /// One for each row.
    pub steps: Vec<Step>,
    /// The row of each variable, unless that is its own number.
    pub pivots: Option<Vec<usize>>,
    /// How many basis vectors there must be room for.
    pub vectors: usize,
    /// The rows that have an unknown entry.
    pub random_rows: usize,
    /// About how often a step goes through a vector.
    pub passes_per_row: usize,
}

/// How one row is made.
pub struct Step {
    /// k, and d − 1 − k: how many variables of its group come before it, and after.
    pub earlier: usize,
    pub later: usize,
    /// Vectors to copy, as [from, to]: those that this step rotates, but a later one needs as
    /// they are.
    pub copies: Vec<[usize; 2]>,
    pub rotations: Vec<Rotation>,
    /// The vectors of Q, once those copies and rotations are made.
    pub basis: Vec<usize>,
    /// γ, the coordinates in Q of the known part of the row, and s, the length of the rest.
    pub loadings: Vec<f64>,
    pub spread: f64,
    /// The vector that u is kept as.
    pub direction: usize,
    /// ln s², and ln det of the neighbours' matrix.
    pub ln_variance: f64,
    pub ln_det_neighbors: f64,
}

impl Step {
    /// f, the number of its entries that are not known.
    pub fn unknown(&self) -> usize {
        self.earlier - self.basis.len()
    }

    pub fn is_random(&self) -> bool {
        self.unknown() > 0
    }

    pub fn normals(&self) -> usize {
        if self.is_random() { self.earlier } else { 0 }
    }
}

/// (a, b) ← (a cos + b sin, b cos − a sin).
#[derive(Clone, Copy)]
pub struct Rotation {
    pub pair: [usize; 2],
    pub cos: f64,
    pub sin: f64,
}

impl Plan {
    /// For groups that are each in a perfect order.
    pub fn new(cx: &Context, known: &Known, orders: Vec<Vec<usize>>) -> Result<Self> {
        let (mut plan, mut order) = (Self::default(), Vec::new());
        for group in orders {
            let tree = CliqueTree::new(cx, known, group)?;
            plan.add_group(cx, known, &tree)?;
            order.extend(tree.order);
        }
        if !order.is_sorted() {
            let pivots = plan.pivots.insert(vec![0; known.dim]);
            order.iter().enumerate().for_each(|(row, &variable)| pivots[variable] = row);
        }
        plan.random_rows = plan.steps.iter().filter(|step| step.is_random()).count();
        let passes = plan.steps.iter().map(|step| 3 * step.basis.len() + 2 * step.rotations.len());
        plan.passes_per_row = passes.sum::<usize>() / known.dim;
        Ok(plan)
    }

    fn add_group(&mut self, cx: &Context, known: &Known, tree: &CliqueTree) -> Result<()> {
        let order = &tree.order;
        let mut cliques: Vec<Clique> = Vec::new();
        let mut pool = Pool::default();
        for (k, neighbors) in tree.neighbors.iter().enumerate() {
            cx.check()?;
            let mut clique = match tree.sources[k] {
                None => Clique::default(),
                Some(source) if tree.last_uses[source] == Some(k) => {
                    std::mem::take(&mut cliques[source])
                }
                Some(source) => cliques[source].shared(&mut pool),
            };
            let (copies, rotations) = clique.restrict(neighbors, &mut pool)?;
            let loadings = clique.solve(neighbors.iter().map(|&j| known.get(order[k], order[j])));
            let (variance, ln_variance) = unexplained(&loadings);
            if !(variance > 0.0) {
                let suspects = neighbors.iter().chain([&k]).map(|&j| order[j]).collect();
                return Err(blame(cx, suspects, &|i, j| known.get(i, j))?);
            }
            let step = Step {
                earlier: k,
                later: order.len() - 1 - k,
                copies,
                rotations,
                basis: clique.basis.clone(),
                loadings,
                spread: variance.sqrt(),
                direction: pool.take(),
                ln_variance,
                ln_det_neighbors: clique.ln_det(),
            };
            clique.extend(k, &step);
            if tree.last_uses[k].is_none() {
                let unused = std::mem::take(&mut clique);
                unused.basis.into_iter().for_each(|vector| pool.release(vector));
            }
            cliques.push(clique);
            self.steps.push(step);
        }
        self.vectors = self.vectors.max(pool.users.len());
        Ok(())
    }
}

/// A plain sum in order, so that every machine makes the same plan.
fn dot(a: &[f64], b: &[f64]) -> f64 {
    a.iter().zip(b).fold(0.0, |sum, (a, b)| sum + a * b)
}

/// s² = 1 − γ·γ and its logarithm, which keep their digits if a correlation is near ±1 or near 0.
fn unexplained(loadings: &[f64]) -> (f64, f64) {
    let rest = loadings.iter().fold(1.0, |rest, &loading| libm::fma(-loading, loading, rest));
    (rest, if rest < 0.5 { libm::log(rest) } else { libm::log1p(-dot(loadings, loadings)) })
}

/// Variables that all know each other.
#[derive(Clone, Default)]
struct Clique {
    /// Their places in the order, ascending.
    members: Vec<usize>,
    /// The rows of C, each as far as its diagonal.
    factor: Vec<Vec<f64>>,
    /// The basis vector that each column of C stands for.
    basis: Vec<usize>,
}

impl Clique {
    /// A copy that uses the same vectors.
    fn shared(&self, pool: &mut Pool) -> Self {
        self.basis.iter().for_each(|&vector| pool.users[vector] += 1);
        self.clone()
    }

    /// Keeps only some members. Returns the copies and rotations that give these their basis.
    fn restrict(
        &mut self,
        kept: &[usize],
        pool: &mut Pool,
    ) -> Result<(Vec<[usize; 2]>, Vec<Rotation>)> {
        let mut members = std::mem::replace(&mut self.members, kept.to_vec()).into_iter();
        self.factor.retain(|_| members.next().is_some_and(|it| kept.binary_search(&it).is_ok()));
        let mut rotations = rotate_to_triangle(&mut self.factor)?;
        let mut copies = Vec::new();
        for rotation in &mut rotations {
            rotation.pair = rotation.pair.map(|column| {
                let vector = &mut self.basis[column];
                if pool.users[*vector] > 1 {
                    let original = std::mem::replace(vector, pool.take());
                    pool.release(original);
                    copies.push([original, *vector]);
                }
                *vector
            });
        }
        self.basis.drain(kept.len()..).for_each(|vector| pool.release(vector));
        Ok((copies, rotations))
    }

    /// C⁻¹r.
    fn solve(&self, entries: impl Iterator<Item = f64>) -> Vec<f64> {
        let mut solution = Vec::with_capacity(self.factor.len());
        for (i, (row, entry)) in self.factor.iter().zip(entries).enumerate() {
            solution.push((entry - dot(row, &solution)) / row[i]);
        }
        solution
    }

    /// ln det C Cᵀ.
    fn ln_det(&self) -> f64 {
        self.factor.iter().enumerate().map(|(i, row)| 2.0 * libm::log(row[i])).sum()
    }

    fn extend(&mut self, member: usize, step: &Step) {
        self.members.push(member);
        self.factor.push([&step.loadings[..], &[step.spread]].concat());
        self.basis.push(step.direction);
    }
}

/// Makes some rows of a triangular matrix triangular again, by rotating adjacent columns. A row's
/// last entry is a diagonal entry of C that no earlier rotation reaches, so no length is 0.
fn rotate_to_triangle(rows: &mut [Vec<f64>]) -> Result<Vec<Rotation>> {
    let count = rows.iter().enumerate().map(|(i, row)| row.len() - 1 - i).sum();
    let mut rotations: Vec<Rotation> = Vec::new();
    rotations.try_reserve_exact(count).map_err(|_| Error::OutOfMemory { shape: vec![count] })?;
    for (i, row) in rows.iter_mut().enumerate() {
        for &Rotation { pair: [a, b], cos, sin } in &rotations {
            (row[a], row[b]) = (row[a] * cos + row[b] * sin, row[b] * cos - row[a] * sin);
        }
        for b in (i + 1..row.len()).rev() {
            let (a, length) = (b - 1, libm::hypot(row[b - 1], row[b]));
            rotations.push(Rotation { pair: [a, b], cos: row[a] / length, sin: row[b] / length });
            row[a] = length;
        }
        row.truncate(i + 1);
    }
    Ok(rotations)
}

/// Hands out the numbers of vectors, and takes back those that no clique uses any more.
#[derive(Default)]
struct Pool {
    /// How many cliques use each.
    users: Vec<usize>,
    free: Vec<usize>,
}

impl Pool {
    fn take(&mut self) -> usize {
        let vector = self.free.pop().unwrap_or(self.users.len());
        self.users.resize(self.users.len().max(vector + 1), 0);
        self.users[vector] = 1;
        vector
    }

    fn release(&mut self, vector: usize) {
        self.users[vector] -= 1;
        if self.users[vector] == 0 {
            self.free.push(vector);
        }
    }
}
