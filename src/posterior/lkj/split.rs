//! The ways to split a lower-triangular G into lower-triangular factors Z W, under the density
//!
//! ```text
//! Πₖ Zₖₖ^(pₖ − 1) · exp(−‖Z‖²/2 − ‖W‖²/2)        over the entries of Z
//! ```
//!
//! Z is what the prior wants to be standard normal, and W is what the data do. Going outwards
//! from the diagonal, each pair (Zᵢⱼ, Wᵢⱼ) is left with one line to lie on:
//!
//! ```text
//! Wⱼⱼ Zᵢⱼ + Zᵢᵢ Wᵢⱼ = rᵢⱼ        rᵢⱼ = Gᵢⱼ − Σ Zᵢₗ Wₗⱼ over j < l < i
//! ```
//!
//! Its coordinate yᵢⱼ is the distance along that line from the point nearest to 0, so that
//! Zᵢⱼ² + Wᵢⱼ² is yᵢⱼ² and a small rest. Where the data say nothing, y is Z. Where they say
//! everything, y is −W. Both are then Bartlett's normals, and there is no funnel between the two.
//!
//! The pairs of one *band*, where i − j is the same, do not depend on each other, so they fill packs.

use std::iter::zip;

use faer::Par;
use faer::linalg::triangular_solve::solve_lower_triangular_in_place;

use crate::error::Result;
use crate::linalg::Dense;
use crate::math::{Float, Pack, Simd, Wide, vectorized};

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

/// A lower triangle, whose entry (j + k, j) is at place j of row k. A pack fits at every place.
#[derive(Clone)]
struct Bands(Dense);

impl Bands {
    fn read(&mut self, matrix: &Dense) {
        for k in 0..matrix.rows {
            let band = matrix.data[k * matrix.rows..].iter().step_by(matrix.rows + 1);
            zip(&mut self.0[k], band).for_each(|(out, entry)| *out = *entry);
        }
    }

    fn write(&self, matrix: &mut Dense) {
        for k in 0..matrix.rows {
            let band = matrix.data[k * matrix.rows..].iter_mut().step_by(matrix.rows + 1);
            zip(band, &self.0[k]).for_each(|(out, entry)| *out = *entry);
        }
    }

    #[inline(always)]
    fn get<S: Simd>(&self, simd: S, k: usize, j: usize) -> Wide<S> {
        Pack::load(simd, &self.0.data[k * self.0.columns + j..][..f64::LANES])
    }

    #[inline(always)]
    fn set<S: Simd>(&mut self, k: usize, j: usize, pack: Wide<S>) {
        pack.store(&mut self.0.data[k * self.0.columns + j..][..f64::LANES]);
    }

    #[inline(always)]
    fn add<S: Simd>(&mut self, k: usize, j: usize, term: Wide<S>) {
        self.set(k, j, self.get(term.simd(), k, j) + term);
    }
}

/// The cos and sin of the lines cos · Zᵢⱼ + sin · Wᵢⱼ = distance, and distance / rᵢⱼ.
#[inline(always)]
fn directions<S: Simd>(w_jj: Wide<S>, z_ii: Wide<S>) -> [Wide<S>; 3] {
    // Where the data say nothing, Wⱼⱼ is 0, and a tiny η allows a Zᵢᵢ whose square would be too.
    let z_ii = z_ii.max(1e-150);
    let inverse_length = 1.0 / w_jj.mul_add(w_jj, z_ii * z_ii).sqrt();
    [w_jj * inverse_length, z_ii * inverse_length, inverse_length]
}

/// One split. Its coordinates are those of one band after another, from the diagonal on.
pub struct Split {
    /// Z, copied out of its bands.
    pub z: Dense,
    /// Z and W, and the gradients by them, or on the diagonal by their logarithms.
    bands: [Bands; 4],
}

impl Split {
    pub fn new(dim: usize) -> Result<Self> {
        let zeros = Bands(Dense::zeros([dim, dim + f64::LANES])?);
        Ok(Self { z: Dense::zeros([dim, dim])?, bands: [&zeros; 4].map(Bands::clone) })
    }

    /// Splits G, whose first columns may be 0, and returns the log-density of `y`.
    pub fn forward(&mut self, diagonals: &[Diagonal], g: &Dense, y: &[f64]) -> f64 {
        let (dim, [z, w, ..], mut total) = (g.rows, &mut self.bands, 0.0);
        // W takes the place of G, band by band.
        w.read(g);
        for (i, diagonal) in diagonals.iter().enumerate() {
            let ln_z = libm::log(diagonal.center(g[i][i]).0) + diagonal.width * y[i];
            let z_ii = libm::exp(ln_z).max(f64::MIN_POSITIVE);
            (z.0[0][i], w.0[0][i]) = (z_ii, g[i][i] / z_ii);
            total += diagonal.power * ln_z - (z_ii * z_ii + w.0[0][i] * w.0[0][i]) / 2.0;
        }
        total += vectorized!(|simd| {
            let (mut totals, mut first) = (Pack::zero(simd), dim);
            for k in 1..dim {
                for j in (0..dim - k).step_by(f64::LANES) {
                    let (mut r, count) = (w.get(simd, k, j), dim - k - j);
                    for m in 1..k {
                        r = z.get(simd, k - m, j + m).mul_add(-w.get(simd, m, j), r);
                    }
                    let [cos, sin, per_r] = directions(w.get(simd, 0, j), z.get(simd, 0, j + k));
                    let (distance, y) = (r * per_r, Pack::load(simd, &y[first + j..]));
                    z.set(k, j, (cos * distance + sin * y).zero_from(count));
                    w.set(k, j, (sin * distance - cos * y).zero_from(count));
                    // sin is the Jacobian dZᵢⱼ/dyᵢⱼ, and Zᵢⱼ² + Wᵢⱼ² = yᵢⱼ² + distance².
                    totals += (sin.ln() - (y * y + distance * distance) * 0.5).zero_from(count);
                }
                first += dim - k;
            }
            totals.sum()
        });
        z.write(&mut self.z);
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
        let pairs = (1..z.rows).flat_map(|k| zip(k..z.rows, 0..));
        diagonals.iter().enumerate().map(on).chain(pairs.map(below)).collect()
    }

    /// Differentiates the last [`forward`](Self::forward) in reverse mode. Writes the gradients by G
    /// and y of its log-density plus a function whose gradient by Z is the lower triangle of `outer`.
    pub fn backward(
        &mut self,
        diagonals: &[Diagonal],
        (g, by_g): (&Dense, &mut Dense),
        by_y: &mut [f64],
        outer: &Dense,
    ) {
        let (dim, [z, w, by_z, by_w]) = (g.rows, &mut self.bands);
        by_z.read(outer);
        for (i, diagonal) in diagonals.iter().enumerate() {
            by_z.0[0][i] = diagonal.power + (outer[i][i] - z.0[0][i]) * z.0[0][i];
        }
        // The gradient by G, which is that by r, takes the place of that by W.
        by_w.0.data.fill(0.0);
        vectorized!(|simd| {
            let mut end = by_y.len();
            for k in (1..dim).rev() {
                let by_y = &mut by_y[end - (dim - k)..end];
                end -= dim - k;
                for j in (0..dim - k).step_by(f64::LANES) {
                    let (z_ij, w_ij, count) = (z.get(simd, k, j), w.get(simd, k, j), dim - k - j);
                    let (by_z_ij, by_w_ij) = (by_z.get(simd, k, j), by_w.get(simd, k, j));
                    let [cos, sin, per_r] = directions(w.get(simd, 0, j), z.get(simd, 0, j + k));
                    let (distance, y) = (cos * z_ij + sin * w_ij, sin * z_ij - cos * w_ij);
                    (sin * by_z_ij - cos * by_w_ij - y).store(&mut by_y[j..]);

                    // A line depends on tan = Zᵢᵢ/Wⱼⱼ and on its length, and sin = Zᵢᵢ / length.
                    let by_distance = cos * by_z_ij + sin * by_w_ij - distance;
                    let by_ln_tan = (by_w_ij * z_ij - by_z_ij * w_ij) * cos * sin;
                    let by_ln_length = -by_distance * distance - 1.0;
                    by_z.add(
                        0,
                        j + k,
                        (sin * sin * by_ln_length + by_ln_tan + 1.0).zero_from(count),
                    );
                    by_w.add(0, j, (cos * cos * by_ln_length - by_ln_tan).zero_from(count));

                    let by_r = (by_distance * per_r).zero_from(count);
                    by_w.set(k, j, by_r);
                    for m in 1..k {
                        by_z.add(k - m, j + m, -by_r * w.get(simd, m, j));
                        by_w.add(m, j, -by_r * z.get(simd, k - m, j + m));
                    }
                }
            }
        });
        by_w.write(by_g);
        for (i, diagonal) in diagonals.iter().enumerate() {
            let (g_ii, mut by_ln_z) = (g[i][i], by_z.0[0][i]);
            if g_ii > 0.0 {
                let by_ln_w = by_w.0[0][i] - w.0[0][i] * w.0[0][i];
                by_ln_z -= by_ln_w;
                by_g[i][i] = (by_ln_w + diagonal.center(g_ii).1 * by_ln_z) / g_ii;
            }
            by_y[i] = diagonal.width * by_ln_z;
        }
    }
}
