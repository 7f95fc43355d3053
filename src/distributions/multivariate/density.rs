//! The log-densities, with c the log-normaliser of [`student`](super::student):
//!
//! ```text
//! normal:      c − ln det L − ‖y‖²/2
//! Student-t:   c(ν) − ln det L − (ν + d)/2 · ln(1 + ‖y‖²/ν)
//! ```

use super::Multivariate;
use super::student::{Constants, ln_1p_of_square, normal_log_normalizer};
use super::whitening::Whitener;
use crate::batch::{Context, Rows};
use crate::error::Result;
use crate::family::Values;
use crate::math::{Float, lanewise};

impl<T: Float> Multivariate<T> {
    pub(super) fn log_densities(
        &self,
        cx: &Context,
        values: &Values<T>,
        out: &mut [T],
    ) -> Result<()> {
        cx.for_each(Rows::new(out, 1), self.vector_cost(), |first, run, cx| {
            let mut whitener = Whitener::new(self, values, first)?;
            let mut degrees =
                self.degrees.as_ref().map(|it| (&it.constants, it.index(values.shape, first)));
            let (mut numbers, mut constants) = (Vec::new(), Vec::new());
            let spacing = whitener.best_spacing(run.data.len());
            for start in 0..spacing {
                whitener.restart(first + start, spacing);
                let mut outs = run.data[start..].iter_mut().step_by(spacing);
                while outs.len() > 0 {
                    let count = whitener.next_group(cx, outs.len())?;
                    let mut scores = [T::ZERO; 16];
                    if let Some((table, index)) = &mut degrees {
                        whitener.group.offsets(index, &mut numbers);
                        constants.clear();
                        constants.extend(numbers.iter().map(|&number| table[number]));
                        self.score_student(&whitener, &constants, &mut scores);
                    } else {
                        self.score_normal(&whitener, &mut scores);
                    }
                    scores[..count].iter().zip(&mut outs).for_each(|(&score, out)| *out = score);
                }
            }
            Ok(())
        })
    }

    fn score_normal(&self, group: &Whitener<T>, out: &mut [T]) {
        let (normalizer, is_ordinary) = (normal_log_normalizer(self.dim), group.is_ordinary());
        for (lane, (out, &factor)) in out.iter_mut().zip(&group.factor_numbers).enumerate() {
            let half_square = match group.squares[lane].wide() {
                square if is_ordinary || square.is_finite() => square / 2.0,
                _ => group.length(lane) / 2.0 * group.length(lane),
            };
            *out = T::of(normalizer - self.ln_dets[factor] - half_square);
        }
    }

    fn score_student(&self, group: &Whitener<T>, constants: &[Constants], out: &mut [T]) {
        let logs = log_terms(group, constants);
        for ((out, &factor), (constants, log)) in
            out.iter_mut().zip(&group.factor_numbers).zip(constants.iter().zip(logs))
        {
            let half_power = constants.df / 2.0 + self.dim as f64 / 2.0;
            *out = T::of(constants.log_normalizer - self.ln_dets[factor] - half_power * log);
        }
    }
}

/// ln(1 + ‖y‖²/ν) of each vector of a group.
pub(super) fn log_terms<T: Float>(group: &Whitener<T>, constants: &[Constants]) -> [f64; 16] {
    let (mut ratios, mut logs) = ([0.0; 16], [0.0; 16]);
    for ((ratio, square), constants) in ratios.iter_mut().zip(group.squares).zip(constants) {
        *ratio = square.wide() / constants.df;
    }
    let lanes = &mut logs[..T::LANES];
    lanewise!(lanes, |ratios| ratios.ln_1p());
    for (lane, constants) in
        constants.iter().enumerate().filter(|&(lane, _)| !ratios[lane].is_finite())
    {
        logs[lane] = ln_1p_of_square(group.length(lane), constants.df);
    }
    logs
}
