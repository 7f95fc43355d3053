//! Each sign that the draws of a fit should not be trusted, in words.

use super::agreement::Conflict;
use super::diagnostics::FEWEST_DRAWS;
use super::{Fit, Quantity};
use crate::error::{listed, rounded};

impl Fit {
    /// Each sign that the draws may not represent the posterior, or the posterior the data, with a
    /// `name` for each variable.
    pub fn warnings(&self, name: &dyn Fn(usize) -> String) -> Vec<String> {
        let called = |quantity: Quantity| match quantity {
            Quantity::Sigma(k) => format!("sigma[{}]", name(k)),
            Quantity::Correlation(i, j) => format!("corr[{}, {}]", name(i), name(j)),
            Quantity::Loc(0, k) => format!("loc[{}]", name(k)),
            Quantity::Loc(group, k) => format!("loc[{}] of the group at position {group}", name(k)),
            Quantity::Df => "df".into(),
        };
        let (mut warnings, total) = (Vec::new(), self.transitions.len());
        let divergences = self.transitions.iter().filter(|it| it.diverged).count();
        if divergences > 0 {
            warnings.push(format!(
                "{divergences} of {total} draws diverged, so the chains may miss part of the \
                 posterior: check that the prior suits the data's units, or raise its concentration"
            ));
        }
        let cut_off = self.transitions.iter().filter(|it| it.reached_max_depth).count();
        if 2 * cut_off > total {
            warnings.push(format!(
                "{cut_off} of {total} trajectories hit the depth limit, so the chains move slowly: \
                 check that the prior suits the data's units, or use prior=None"
            ));
        }
        match self.least_mixed {
            Some(_) if self.draws < FEWEST_DRAWS => {
                warnings.push(format!("R-hat needs {FEWEST_DRAWS} draws in each chain"));
            }
            Some((quantity, r_hat)) if !(r_hat <= self.most_r_hat) => warnings.push(format!(
                "R-hat is {r_hat:.4} for {}, above {:.3}, so the chains disagree: take more draws",
                called(quantity),
                self.most_r_hat
            )),
            _ => {}
        }
        if let Some(Conflict { quantity, posterior, data }) = self.conflict {
            let [posterior, data] = [posterior, data].map(|it| format!("{:?}", rounded(it, 3)));
            let advice = match self.prior {
                "shrink" if self.suits_vague => {
                    "With so many rows, prior=\"vague\" does not shrink"
                }
                "vague" => "With so few rows, prior=\"shrink\" is safer",
                "shrink" => "These rows are too few for a structure so far from one common factor",
                _ => "The default, prior=None, follows the data in any units",
            };
            warnings.push(format!(
                "{} is {posterior} in the posterior, but {data} in the data alone, so the \
                 answer is the prior's and not the data's. {advice}",
                called(quantity)
            ));
        }
        if !self.erased.is_empty() {
            let advice = match self.suits_vague {
                true => "use prior=None",
                false => "replace one of them by its residual from the others",
            };
            warnings.push(format!(
                "columns {} are nearly dependent, which shrinking erases, so that the spread of \
                 their combination is far too large: {advice}",
                listed(self.erased.iter().map(|&column| name(column)))
            ));
        }
        if let Some((column, kurtosis)) = self.heavy_tail {
            warnings.push(format!(
                "column {} has heavy tails, with a kurtosis of {kurtosis:.1} where a normal has 3, \
                 so the interval of its sigma should be {:.1} times as wide: use df=\"learn\"",
                name(column),
                ((kurtosis - 1.0) / 2.0).sqrt()
            ));
        }
        warnings
    }
}
