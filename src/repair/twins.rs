//! Variables that are fixed at a correlation of ±1, and so are one variable up to its sign.
//!
//! Each such group is merged into one. An entry of the smaller problem has the sum of the weights,
//! the weighted mean of the targets and the tightest of the bounds of those that it stands for.

use super::problem::Problem;
use crate::error::{Conflict, Error, Result};
use crate::linalg::Dense;
use crate::support::{Bounds, pairs};

pub struct Twins {
    /// Each variable's group, and its sign there.
    groups: Vec<(usize, f64)>,
    count: usize,
}

impl Twins {
    /// `None` if every variable stands alone.
    pub fn find(bounds: &Bounds) -> Option<Self> {
        let (dim, mut count) = (bounds.dim(), 0);
        let mut groups = vec![None; dim];
        for first in 0..dim {
            if groups[first].is_some() {
                continue;
            }
            let mut waiting = vec![(first, 1.0)];
            groups[first] = Some((count, 1.0));
            while let Some((i, sign)) = waiting.pop() {
                for (j, group) in groups.iter_mut().enumerate() {
                    if group.is_none() && bounds.is_fixed(i, j) && bounds.lower[i][j].abs() == 1.0 {
                        *group = Some((count, sign * bounds.lower[i][j]));
                        waiting.push((j, sign * bounds.lower[i][j]));
                    }
                }
            }
            count += 1;
        }
        (count < dim).then(|| Self { groups: groups.into_iter().flatten().collect(), count })
    }

    /// Repairs the merged problem with `repair`, and spreads its answer over all the variables.
    pub fn repair(
        &self,
        problem: &Problem,
        repair: impl Fn(&Problem) -> Result<Dense>,
    ) -> Result<Dense> {
        let mut weights = Dense::zeros([self.count; 2])?;
        let merged = self.merge(problem, &mut weights).and_then(|merged| repair(&merged));
        let merged = merged.map_err(|mut error| {
            if let Error::Conflict(Conflict { variables, .. }) = &mut error {
                let is_named = |&i: &usize| variables.contains(&self.groups[i].0);
                *variables = (0..problem.dim()).filter(is_named).collect();
            }
            error
        })?;
        Dense::from_fn([problem.dim(); 2], |i, j| {
            let ((g, left), (h, right)) = (self.groups[i], self.groups[j]);
            left * right * merged[g][h] + 0.0
        })
    }

    fn merge<'a>(&self, problem: &Problem, weights: &'a mut Dense) -> Result<Problem<'a>> {
        let mut target =
            Dense::from_fn([self.count; 2], |g, h| if g == h { 1.0 } else { f64::NAN })?;
        let mut bounds = Bounds::none(self.count)?;
        for [i, j] in pairs(problem.dim()) {
            let ((g, left), (h, right)) = (self.groups[i], self.groups[j]);
            let [a, b] = problem.bounds.range(i, j).map(|bound| left * right * bound);
            let range = [bounds.lower[g][h].max(a.min(b)), bounds.upper[g][h].min(a.max(b))];
            if range[0] > range[1] {
                return Err(Error::Conflict(Conflict {
                    index: Vec::new(),
                    variables: vec![g, h],
                    has_bounds: a != b || !bounds.is_fixed(g, h),
                    eigenvalue: Some(0.0),
                    floor: 0.0,
                }));
            }
            bounds.set([g, h], range);
            if g != h && problem.is_weighed(i, j) {
                let (own, weight) = (left * right * problem.target[i][j], problem.weights[i][j]);
                let mean = if target[g][h].is_nan() { own } else { target[g][h] };
                weights[g][h] += weight;
                target[g][h] = mean + (own - mean) * (weight / weights[g][h]);
                (target[h][g], weights[h][g]) = (target[g][h], weights[g][h]);
            }
        }
        Ok(Problem { target, weights, bounds })
    }
}
