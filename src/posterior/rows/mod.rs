//! The one model of the rows. Given Σ, it draws all that keeps them from being complete and normal:
//! their means, their Student-t weights and their gaps. A prior then sees only their scatter matrix.

mod projection;
mod tails;

use self::projection::project;
use self::tails::{Distances, log_kernel, log_normalizer};
use super::Tails;
use super::data::{Counts, Data, Kept, Scatter, Stack};
use super::priors::PriorSampler;
use super::variates::Variates;
use crate::batch::{Context, zeroed};
use crate::error::Result;
use crate::linalg::{Dense, add_scaled, inner_product, scale};

/// Where a learnt df starts.
const FIRST_DF: f64 = 10.0;

/// One chain's state of the rows.
pub struct RowSampler<'a> {
    data: &'a Data,
    /// A row for each group.
    pub means: Dense,
    pub df: f64,
    /// Of the rows as they are now completed and weighted.
    pub scatter: Scatter,
    /// The root of the weight of each latent row.
    roots: Vec<f64>,
    /// What each gap holds, less its mean.
    fills: Vec<f64>,
    /// The random part of that, at a weight of 1.
    noise: Vec<f64>,
    distances: Distances,
    stack: Stack,
}

impl<'a> RowSampler<'a> {
    pub fn new(data: &'a Data) -> Result<Self> {
        let (Counts { rows, freedom, rank }, kept) = (data.counts(), data.latent());
        let latent = kept.map_or(0, |kept| kept.latent.len());
        let mut roots = zeroed(latent)?;
        roots.fill(1.0);
        Ok(Self {
            data,
            means: kept.map_or(&data.complete.means, |kept| &kept.survey.means).clone(),
            df: data.tails.df_or(FIRST_DF),
            scatter: Scatter { rows, freedom, rank, ..data.complete.clone() },
            roots,
            fills: Vec::new(),
            noise: Vec::new(),
            distances: Distances::default(),
            stack: Stack::new(data.dim(), latent + data.complete.weights.len()),
        })
    }

    /// Draws the mean of each group, which is normal around that of its rows.
    pub fn draw_means(&mut self, factor: &Dense, variates: &mut Variates) {
        for (group, weight) in self.scatter.weights.iter().enumerate() {
            let (normals, spread) = (variates.normals(factor.rows), weight.sqrt().recip());
            for (k, mean) in self.means[group].iter_mut().enumerate() {
                *mean = self.scatter.means[group][k] + spread * inner_product(&factor[k], normals);
            }
        }
    }

    /// Draws the weights and the gaps, and finds the new scatter. With a `prior` to ask, Student-t
    /// rows first move their df and the scale of the `factor`.
    pub fn complete(
        &mut self,
        cx: &Context,
        factor: &mut Dense,
        prior: Option<&mut dyn PriorSampler>,
        variates: &mut Variates,
    ) -> Result<()> {
        let Self { data, means, df, roots, fills, noise, distances, .. } = self;
        let Some(kept) = data.latent() else { return Ok(()) };
        for list in [&mut *fills, noise, &mut distances.squares, &mut distances.seen] {
            list.clear();
        }
        project(cx, (kept, &kept.latent), (factor, means), |row| {
            distances.squares.push(row.distance);
            distances.seen.push((factor.rows - row.gaps()) as f64);
            if row.gaps() > 0 {
                let first = fills.len();
                fills.extend(row.coefficients.iter().map(|coefficient| -coefficient));
                noise.extend_from_slice(variates.normals(row.gaps()));
                row.solve(&mut fills[first..]);
                row.solve(&mut noise[first..]);
            }
        })?;

        let mut ratio = 1.0;
        if data.tails != Tails::Normal {
            if let Some(prior) = prior {
                let df = (&mut *df, data.tails == Tails::Learnt);
                ratio = distances.move_tails(df, &mut prior.along_scale(factor), variates);
                prior.rescale(ratio);
                scale(&mut factor.data, ratio.sqrt());
            }
            distances.draw_weights(*df, ratio, variates, roots);
        }
        // The noise of a row's gaps is in proportion to √(ratio / weight).
        let mut gaps = 0..0;
        for (&seen, root) in distances.seen.iter().zip(&*roots) {
            gaps = gaps.end..gaps.end + factor.rows - seen as usize;
            add_scaled(&mut fills[gaps.clone()], ratio.sqrt() / root, &noise[gaps.clone()]);
        }
        self.find_scatter(cx, kept)
    }

    /// What the weights are on average, over what they are expected to be.
    pub fn relative_weight(&self) -> f64 {
        if self.data.tails == Tails::Normal {
            return 1.0;
        }
        inner_product(&self.roots, &self.roots) / self.roots.len() as f64 * (1.0 - 2.0 / self.df)
    }

    /// Writes what each gap holds, row by row.
    pub fn write_gaps(&self, kept: &Kept, out: &mut [f64]) {
        let means = |&row: &usize| kept.gaps_in(row).map(move |k| self.means[kept.row(row).0][k]);
        let cells = kept.latent.iter().flat_map(means).zip(&self.fills);
        out.iter_mut().zip(cells).for_each(|(out, (mean, fill))| *out = mean + fill);
    }

    /// Writes the log-density of the seen cells of each row that has any.
    pub fn write_log_likelihood(
        &self,
        cx: &Context,
        kept: &Kept,
        factor: &Dense,
        out: &mut [f64],
    ) -> Result<()> {
        let ln_det: f64 = (0..factor.rows).map(|k| libm::log(factor[k][k])).sum();
        let constants = (0..=factor.rows).map(|seen| log_normalizer(self.df, seen) - ln_det);
        let (constants, mut at): (Vec<_>, _) = (constants.collect(), 0);
        project(cx, (kept, &kept.used), (factor, &self.means), |row| {
            let seen = factor.rows - row.gaps();
            out[at] = constants[seen] - row.ln_det() + log_kernel(self.df, seen, row.distance);
            at += 1;
        })
    }

    fn find_scatter(&mut self, cx: &Context, kept: &Kept) -> Result<()> {
        let Self { data, means, scatter, roots, fills, stack, .. } = self;
        // Complete normal rows come in all at once: by their scatter, and their mean in each group.
        let fixed = (data.tails == Tails::Normal).then_some(&data.complete);
        let each_row = |work: &mut dyn FnMut(usize, f64, &[f64])| {
            let (mut residual, mut fills) = (vec![0.0; means.columns], fills.iter());
            let mut visit = |(group, cells): (usize, &[f64]), root: f64| {
                for ((out, cell), mean) in residual.iter_mut().zip(cells).zip(&means[group]) {
                    *out = if cell.is_nan() { *fills.next().unwrap_or(cell) } else { cell - mean };
                }
                work(group, root, &residual);
            };
            cx.rows(roots.len()).for_each(|i| visit(kept.row(kept.latent[i]), roots[i]));
            if let Some(Scatter { means, weights, .. }) = fixed {
                let unknown = weights.iter().enumerate().filter(|(_, weight)| weight.is_finite());
                unknown.for_each(|(group, weight)| visit((group, &means[group]), weight.sqrt()));
            }
        };

        let mut shifts = Dense::zeros([means.rows, means.columns])?;
        if scatter.weights[0].is_finite() {
            scatter.weights.fill(0.0);
            each_row(&mut |group, root, residual| {
                add_scaled(&mut shifts[group], root * root, residual);
                scatter.weights[group] += root * root;
            });
            (0..means.rows).for_each(|it| scale(&mut shifts[it], scatter.weights[it].recip()));
        }
        fixed.inspect(|fixed| stack.start_from(&fixed.root));
        each_row(&mut |group, root, residual| stack.push(root, residual, &shifts[group]));
        scatter.root = stack.take_root();
        add_scaled(&mut shifts.data, 1.0, &means.data);
        scatter.means = shifts;
        cx.check()
    }
}
