//! The axis that marginals are tabulated along.
//!
//! The *position* s of a normal variate is that variate. A Student-t variate can be huge, so it has
//!
//! ```text
//! s = ±stretch · ln(1 + |t|/√ν)
//! ```
//!
//! Either way, a position of ±[`REACH`] has a tail of about 10⁻¹⁷ beyond it, and tables end there.

use crate::error::{Error, Result};
use crate::math::{lanewise, normal, student};

pub const REACH: f64 = 8.5;
/// Below this, Student-t variates overflow before their tail is as small as that at the reach.
const LEAST_DF: f64 = 0.1;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Axis {
    Normal,
    Student { df: f64, stretch: f64 },
}

impl Axis {
    /// For a latent vector with `df` degrees of freedom, which are infinite for a normal one.
    pub fn new(df: f64) -> Result<Self> {
        if !(df >= LEAST_DF) {
            let rule = "it must be at least 0.1";
            return Err(Error::Invalid {
                name: "df",
                index: vec![],
                measure: "is",
                value: df,
                rule,
            });
        } else if df == f64::INFINITY {
            return Ok(Self::Normal);
        }
        let mut end = [2.0 * Self::Normal.tails(&[REACH])[0]];
        student::size_quantiles(&mut end, [&[df], &[1.0]], true);
        Ok(Self::Student { df, stretch: REACH / libm::log1p(end[0] / df.sqrt()) })
    }

    /// Replaces latent variates by their positions, within the reach.
    pub fn place(self, x: &mut [f64]) {
        if let Self::Student { df, stretch } = self {
            let unit = 1.0 / df.sqrt();
            lanewise!(x, |x| ((x.abs() * unit).min(f64::MAX).ln_1p() * stretch).copysign(x));
        }
        lanewise!(x, |x| x.min(REACH).max(-REACH));
    }

    /// The probability beyond each position, on its own side of 0.
    pub fn tails(self, positions: &[f64]) -> Vec<f64> {
        let mut p = positions.to_vec();
        match self {
            Self::Normal => lanewise!(p, |p| normal::cdf(-p.abs()).min(0.5)),
            Self::Student { df, stretch } => {
                lanewise!(p, |p| (p.abs() / stretch).exp_m1() * df.sqrt());
                let (dfs, scales) = (vec![df; p.len()], vec![1.0; p.len()]);
                student::size_probabilities(&mut p, [&dfs, &scales], true);
                lanewise!(p, |p| p * 0.5);
            }
        }
        p
    }

    /// How far from 0 the positions are that have the tails `p`, within the reach.
    pub fn distances(self, mut p: Vec<f64>) -> Vec<f64> {
        match self {
            Self::Normal => normal::quantiles(&mut p),
            Self::Student { df, .. } => {
                lanewise!(p, |p| (p * 2.0).min(1.0));
                let (dfs, scales) = (vec![df; p.len()], vec![1.0; p.len()]);
                student::size_quantiles(&mut p, [&dfs, &scales], true);
            }
        }
        self.place(&mut p);
        p.iter().map(|position| position.abs()).collect()
    }

    /// The probability from each of some rising positions to the next. The first and the last
    /// interval run on to infinity.
    pub fn masses(self, starts: &[f64]) -> Vec<f64> {
        let tails = self.tails(starts);
        // Above 0 the distribution function is 1 − tail, whose 1 is kept apart so that it cancels.
        let below = |i: usize| match starts.get(i) {
            None => (1.0, 0.0),
            Some(_) if i == 0 => (0.0, 0.0),
            Some(&start) if start > 0.0 => (1.0, -tails[i]),
            Some(_) => (0.0, tails[i]),
        };
        let between = |from: (f64, f64), to: (f64, f64)| (to.0 - from.0) + (to.1 - from.1);
        (0..starts.len()).map(|i| between(below(i), below(i + 1))).collect()
    }
}
