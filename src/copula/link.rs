//! How a correlation of two variables follows from their latent one, ρ.

use std::f64::consts::{FRAC_PI_2, FRAC_PI_6};

/// A function of ρ that rises, and is 0 at 0.
pub trait Link {
    fn correlation(&self, latent: f64) -> f64;
    /// The inverse, which is ±1 for a target that it does not reach.
    fn latent(&self, target: f64) -> f64;

    /// Whether some ρ comes within `slack` of a target.
    fn reaches(&self, target: f64, slack: f64) -> bool {
        target.abs() <= 1.0 + slack
    }
}

/// A rank correlation without ties: asin(ρ · sin α)/α, for this angle α.
pub struct Arcsine(f64);

/// Kendall's τ, under a normal or a Student-t vector.
pub const KENDALL: Arcsine = Arcsine(FRAC_PI_2);
/// Spearman's correlation, under a normal vector.
pub const SPEARMAN: Arcsine = Arcsine(FRAC_PI_6);

impl Link for Arcsine {
    fn correlation(&self, latent: f64) -> f64 {
        (libm::asin(latent * libm::sin(self.0)) / self.0).clamp(-1.0, 1.0)
    }

    fn latent(&self, target: f64) -> f64 {
        libm::sin(target.clamp(-1.0, 1.0) * self.0) / libm::sin(self.0)
    }
}

/// A link by straight lines between rising points (asin |ρ|, |correlation|). Against that angle,
/// a link has a finite slope even at ρ = 1.
pub struct Polyline(pub Vec<[f64; 2]>);

impl Polyline {
    /// Spearman's correlation without ties, under a Student-t vector. With G ~ Gamma(ν/2), it is
    ///
    /// ```text
    /// 6/π · E[asin(ρ V)]        V = √(G₁/(G₀ + G₁) · G₂/(G₀ + G₂))
    /// ```
    ///
    /// The trapezoid rule in each ln G gives the distribution of V, which is kept in bins of √(1 − V).
    pub fn student_spearman(df: f64) -> Self {
        const BINS: usize = 256;
        let shape = df.min(1e12) / 2.0;
        let step = 0.7 / (1.0 + shape).sqrt();
        let node = |x: f64| (x, libm::exp(shape * (x - libm::expm1(x))));
        let all = (-512..64).map(|i| node(f64::from(i) * step));
        let nodes: Vec<(f64, f64)> = all.filter(|node| node.1 > 1e-7).collect();
        let mut bins = [(0.0, 0.0); BINS + 1];
        for &(x0, w0) in &nodes {
            let root = |&(x, w): &(f64, f64)| (1.0 / (1.0 + libm::exp(x0 - x)).sqrt(), w);
            let roots: Vec<_> = nodes.iter().map(root).collect();
            for ((r1, w1), (r2, w2)) in roots.iter().flat_map(|a| roots.iter().map(move |b| (a, b)))
            {
                let (gap, weight) = ((1.0 - r1 * r2).sqrt(), w0 * w1 * w2);
                let bin = &mut bins[(gap * BINS as f64) as usize];
                *bin = (bin.0 + weight, bin.1 + weight * gap);
            }
        }
        let mean_arcsine = |rho: f64| {
            let term = |&(w, sum): &(f64, f64)| w * libm::asin(rho * (1.0 - (sum / w).powi(2)));
            bins.iter().filter(|bin| bin.0 > 0.0).map(term).sum::<f64>()
        };
        // The constant factors are those that give 1 at ρ = 1.
        let whole = mean_arcsine(1.0);
        let angles = (0..=512).map(|j| FRAC_PI_2 * f64::from(j) / 512.0);
        Self(angles.map(|angle| [angle, mean_arcsine(libm::sin(angle)) / whole]).collect())
    }

    /// The other coordinate of the point whose coordinate number `known` is `x`.
    fn interpolate(&self, known: usize, x: f64) -> f64 {
        let next = self.0.partition_point(|point| point[known] < x).clamp(1, self.0.len() - 1);
        let (a, b) = (self.0[next - 1], self.0[next]);
        let share = (x - a[known]) / (b[known] - a[known]).max(f64::MIN_POSITIVE);
        a[1 - known] + share.clamp(0.0, 1.0) * (b[1 - known] - a[1 - known])
    }
}

impl Link for Polyline {
    fn correlation(&self, latent: f64) -> f64 {
        self.interpolate(0, libm::asin(latent.abs())).copysign(latent)
    }

    fn latent(&self, target: f64) -> f64 {
        libm::sin(self.interpolate(1, target.abs())).copysign(target)
    }
}
