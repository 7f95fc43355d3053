//! The ways to split a lower-triangular G into lower-triangular factors Z W, under the density
//!
//! ```text
//! Πₖ Zₖₖ^(pₖ − 1) · exp(−‖Z‖²/2 − ‖W‖²/2)        over the entries of Z
//! ```
//!
//! Z is what the prior wants to be standard normal, and W is what the data do. Going leftwards
//! along row i, each pair (Zᵢⱼ, Wᵢⱼ) is left with one line to lie on:
//!
//! ```text
//! Wⱼⱼ Zᵢⱼ + Zᵢᵢ Wᵢⱼ = rᵢⱼ        rᵢⱼ = Gᵢⱼ − Σ Zᵢₗ Wₗⱼ over j < l < i
//! ```
//!
//! Its coordinate yᵢⱼ is the distance along that line from the point nearest to 0, so that
//! Zᵢⱼ² + Wᵢⱼ² is yᵢⱼ² and a small rest. Where the data say nothing, y is Z. Where they say
//! everything, y is −W. Both are then Bartlett's normals, and there is no funnel between the two.

use faer::Par;
use faer::linalg::triangular_solve::solve_lower_triangular_in_place;

use crate::error::Result;
use crate::linalg::{Dense, add_scaled, below_diagonal};

/// What is fixed about one Zₖₖ. `excess` and `width` only centre and scale its coordinate, so they
/// affect the sampler's speed but not its distribution.
#[derive(Clone, Copy)]
pub struct Diagonal {
    /// pₖ.
    power: f64,
    /// About what Zₖₖ² − Wₖₖ² is at the mode, with the lines' Jacobians counted.
    excess: f64,
    /// About the standard deviation of ln Zₖₖ, which its coordinate is in units of.
    width: f64,
}

impl Diagonal {
    /// For a row whose Gₖₖ is about `typical`, among `rank` rows where that is not 0.
    pub fn new(power: f64, typical: f64, rank: usize) -> Self {
        let excess = if typical > 0.0 { power + (rank - 1) as f64 } else { power.max(1.0) };
        let width = (1.0 + 2.0 * libm::hypot(excess, 2.0 * typical)).sqrt().recip();
        Self { power, excess, width }
    }

    /// The Z > 0 with Z² − (g/Z)² = `excess`, and d ln Z / d ln g.
    fn center(&self, g: f64) -> (f64, f64) {
        let half = self.excess / 2.0;
        // This is (Z² + W²)/2 with W = g/Z, so the larger of the two follows without cancellation.
        let half_sum = libm::hypot(half, g);
        let larger = (half_sum + half.abs()).sqrt();
        (if half > 0.0 { larger } else { g / larger }, (1.0 - half / half_sum) / 2.0)
    }
}

/// The line of one pair, which is cos · Zᵢⱼ + sin · Wᵢⱼ = distance.
#[derive(Clone, Copy, Default)]
struct Line {
    cos: f64,
    sin: f64,
    distance: f64,
    /// 1 / hypot(Wⱼⱼ, Zᵢᵢ).
    inverse_length: f64,
}

/// One split. Its coordinates are d for the diagonal, and then those below it in row order.
pub struct Split {
    pub z: Dense,
    w: Dense,
    by_w: Dense,
    lines: Vec<Line>,
    remainders: Vec<f64>,
}

impl Split {
    pub fn new(dim: usize) -> Result<Self> {
        let square = || Dense::zeros([dim, dim]);
        let (lines, remainders) = (vec![Line::default(); below_diagonal(dim)], vec![0.0; dim]);
        Ok(Self { z: square()?, w: square()?, by_w: square()?, lines, remainders })
    }

    /// Splits a G whose first `nulls` columns are 0, and returns the log-density of `y`.
    pub fn forward(&mut self, diagonals: &[Diagonal], nulls: usize, g: &Dense, y: &[f64]) -> f64 {
        let Self { z, w, lines, remainders, .. } = self;
        let (of_diagonal, below) = y.split_at(diagonals.len());
        let mut total = -below.iter().map(|y| y * y).sum::<f64>() / 2.0;
        for (i, diagonal) in diagonals.iter().enumerate() {
            let ln_z = libm::log(diagonal.center(g[i][i]).0) + diagonal.width * of_diagonal[i];
            let z_ii = libm::exp(ln_z).max(f64::MIN_POSITIVE);
            z[i][i] = z_ii;
            w[i][i] = g[i][i] / z_ii;
            total += diagonal.power * ln_z - (z_ii * z_ii + w[i][i] * w[i][i]) / 2.0;

            let (y, lines) = (&below[below_diagonal(i)..], &mut lines[below_diagonal(i)..]);
            z[i][..nulls.min(i)].copy_from_slice(&y[..nulls.min(i)]);
            remainders[..i].copy_from_slice(&g[i][..i]);
            for j in (nulls..i).rev() {
                let inverse_length = (w[j][j] * w[j][j] + z_ii * z_ii).sqrt().recip();
                let [cos, sin, distance] =
                    [w[j][j], z_ii, remainders[j]].map(|side| side * inverse_length);
                lines[j] = Line { cos, sin, distance, inverse_length };
                z[i][j] = cos * distance + sin * y[j];
                w[i][j] = sin * distance - cos * y[j];
                // sin is the Jacobian dZᵢⱼ/dyᵢⱼ, and Zᵢⱼ² + Wᵢⱼ² = yᵢⱼ² + distance².
                total += libm::log(sin) - distance * distance / 2.0;
                add_scaled(&mut remainders[nulls..j], -z[i][j], &w[j][nulls..j]);
            }
        }
        total
    }

    /// The y that splits G with this Z.
    pub fn coordinates(diagonals: &[Diagonal], g: &Dense, z: &Dense) -> Vec<f64> {
        let mut w = g.clone();
        solve_lower_triangular_in_place(z.as_faer(), w.as_faer_mut(), Par::Seq);
        let on = |(i, it): (usize, &Diagonal)| libm::log(z[i][i] / it.center(g[i][i]).0) / it.width;
        let below = |(i, j): (usize, usize)| {
            (z[i][i] * z[i][j] - w[j][j] * w[i][j]) / libm::hypot(w[j][j], z[i][i])
        };
        let pairs = (0..z.rows).flat_map(|i| (0..i).map(move |j| (i, j)));
        diagonals.iter().enumerate().map(on).chain(pairs.map(below)).collect()
    }

    /// Differentiates the last [`forward`](Self::forward) in reverse mode. Writes the gradients by G
    /// and y of its log-density plus a function whose gradient by Z is the lower triangle of `by_z`.
    pub fn backward(
        &mut self,
        diagonals: &[Diagonal],
        nulls: usize,
        (g, by_g): (&Dense, &mut Dense),
        (y, by_y): (&[f64], &mut [f64]),
        by_z: &Dense,
    ) {
        // The diagonal of `by_w` is by ln Wⱼⱼ.
        let Self { z, w, by_w, lines, .. } = self;
        by_w.data.fill(0.0);
        by_g.data.fill(0.0);
        for (i, diagonal) in diagonals.iter().enumerate().rev() {
            let row = diagonals.len() + below_diagonal(i);
            let mut by_ln_z = diagonal.power + (by_z[i][i] - z[i][i]) * z[i][i];
            (0..nulls.min(i)).for_each(|j| by_y[row + j] = by_z[i][j] - y[row + j]);
            for j in nulls..i {
                let Line { cos, sin, distance, inverse_length } = lines[below_diagonal(i) + j];
                // Gᵢₗ only adds to a remainder, so the two have one gradient.
                let by_remainders = &by_g[i][nulls..j];
                let through_remainders = by_remainders.iter().zip(&w[j][nulls..j]);
                let by_z_ij = by_z[i][j] - through_remainders.map(|(a, b)| a * b).sum::<f64>();
                add_scaled(&mut by_w[j][nulls..j], -z[i][j], by_remainders);

                // A line depends on tan = Zᵢᵢ/Wⱼⱼ and on its length, and ln sin = ln Zᵢᵢ − ln length.
                let by_distance = cos * by_z_ij + sin * by_w[i][j] - distance;
                let by_ln_tan = (by_w[i][j] * z[i][j] - by_z_ij * w[i][j]) * cos * sin;
                let by_ln_length = -by_distance * distance - 1.0;
                by_y[row + j] = sin * by_z_ij - cos * by_w[i][j] - y[row + j];
                by_g[i][j] = by_distance * inverse_length;
                by_ln_z += sin * sin * by_ln_length + by_ln_tan + 1.0;
                by_w[j][j] += cos * cos * by_ln_length - by_ln_tan;
            }
            if i >= nulls {
                let by_ln_w = by_w[i][i] - w[i][i] * w[i][i];
                by_ln_z -= by_ln_w;
                by_g[i][i] = (by_ln_w + diagonal.center(g[i][i]).1 * by_ln_z) / g[i][i];
            }
            by_y[i] = diagonal.width * by_ln_z;
        }
    }
}
