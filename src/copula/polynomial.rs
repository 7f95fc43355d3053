//! The polynomials that tables are made of.

use std::array::from_fn;

/// The values that fix one.
pub const TERMS: usize = 8;

/// Chebyshev's extreme points (1 − cos(πj/14))/2, rounded. A polynomial goes through those of even
/// j, and the others test it.
pub const NODES: [f64; 2 * TERMS - 1] = [
    0.0, 0.0125, 0.0495, 0.1091, 0.1883, 0.2831, 0.3887, 0.5, 0.6113, 0.7169, 0.8117, 0.8909,
    0.9505, 0.9875, 1.0,
];

/// Σ cₖ tᵏ, for t from 0 to 1.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Polynomial([f64; TERMS]);

impl Polynomial {
    /// The one with these values at the even nodes: Newton's divided differences, multiplied out.
    pub fn through(mut c: [f64; TERMS]) -> Self {
        for order in 1..TERMS {
            for k in (order..TERMS).rev() {
                c[k] = (c[k] - c[k - 1]) / (NODES[2 * k] - NODES[2 * (k - order)]);
            }
        }
        for node in (1..TERMS - 1).rev() {
            (node..TERMS - 1).for_each(|k| c[k] -= NODES[2 * node] * c[k + 1]);
        }
        Self(c)
    }

    /// No product is fused, so every processor rounds it alike.
    #[inline(always)]
    pub fn at(&self, t: f64) -> f64 {
        self.0[..TERMS - 1].iter().rfold(self.0[TERMS - 1], |sum, c| sum * t + c)
    }

    /// Whether it surely never falls, since its slope has no negative Bernstein coefficient.
    pub fn rises(&self) -> bool {
        const BINOMIALS: [f64; TERMS - 1] = [1.0, 6.0, 15.0, 20.0, 15.0, 6.0, 1.0];
        let mut b: [f64; TERMS - 1] = from_fn(|k| (k + 1) as f64 * self.0[k + 1] / BINOMIALS[k]);
        for row in 1..b.len() {
            (row..b.len()).rev().for_each(|k| b[k] += b[k - 1]);
        }
        b.iter().all(|it| (0.0..f64::INFINITY).contains(it))
    }
}
