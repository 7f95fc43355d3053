//! The log-density over the unknown entries. With M for the completion, it is
//!
//! ```text
//! (η − 1) · (ln det R − ln det M) − Σₖ cₖ            ln det M = Σₖ ln s²
//! cₖ = (d − 1 − k + f)/2 · ln s² − ½ ln det R_N + (f/2) ln π + lnΓ(b) − lnΓ(b + f/2)
//! ```
//!
//! where row k has f unknown entries. That differs from the density of LKJ only in its constants.

use super::{ConditionalLkj, Plan};
use crate::batch::{Context, Cost, Rows, View, map, zeroed};
use crate::distributions::lkj::Lkj;
use crate::error::Result;
use crate::family::{Family, FixedEntries, MatrixLaw, Values};
use crate::math::gamma_ratio::ln_half_step;
use crate::math::{Float, lanewise, slots};
use crate::support::Support;

impl<T: Float> ConditionalLkj<T> {
    pub(super) fn log_densities(
        &self,
        cx: &Context,
        plan: &Plan,
        values: &Values<T>,
        out: &mut [T],
    ) -> Result<()> {
        self.rescaled.get_or_make(|| self.rescaled_lkj(cx, plan))?.log_prob(
            cx,
            values,
            slots(out),
        )?;
        let cost = Cost::scalar(self.fixed.columns.iter().map(|columns| 2 + columns.len()).sum());
        cx.for_each(Rows::new(out, 1), cost, |first, run, cx| {
            let mut index = values.events.layout.index(values.shape, first);
            let (mut last_start, mut agreed) = (None, true);
            for out in run.data {
                let start = index.step();
                if last_start.replace(start) != Some(start) {
                    agreed = agrees(cx, &self.fixed, &values.events.data[start..]);
                }
                if !agreed {
                    *out = T::of(f64::NEG_INFINITY);
                }
            }
            Ok(())
        })
    }

    fn rescaled_lkj(&self, cx: &Context, plan: &Plan) -> Result<Lkj<T>> {
        let (normalizer, etas) = (Normalizer::new(plan), self.concentration.data());
        let mut table = zeroed(etas.len())?;
        let etas = View::dense("", etas, &[etas.len()]);
        let cost = Cost::elementary::<f64>(12 * (8 + self.dim()));
        map(cx, etas.shape(), [&etas], &mut table, cost, |[etas], out| {
            let mut room = normalizer.half_steps.clone();
            for (out, eta) in out.iter_mut().zip(etas) {
                *out = normalizer.at(eta.wide(), &mut room);
            }
        })?;
        let ln_det_completion = plan.steps.iter().map(|step| step.ln_variance).sum();
        Ok(Lkj::rescaled(self.dim(), self.concentration.clone(), table, ln_det_completion))
    }
}

/// Whether the matrix that `data` starts with has the known entries, within the tolerance.
fn agrees<T: Float>(cx: &Context, fixed: &FixedEntries<T>, data: &[T]) -> bool {
    let dim = fixed.columns.len();
    let tolerance = Support::tolerance(dim);
    cx.rows(dim).all(|k| {
        let mut places = fixed.columns[k].iter().map(|&j| k * dim + j as usize);
        !places.any(|at| (data[at] - fixed.center[at]).wide().abs() > tolerance)
    })
}

/// −Σₖ cₖ, as a function of η. Each lnΓ(b + f/2) − lnΓ(b) is a sum of f half steps, lnΓ(x + ½) − lnΓ(x),
/// so no two large values of lnΓ are ever subtracted.
struct Normalizer {
    constant: f64,
    /// How many times the half step from η + j/2 is taken, for each j.
    half_steps: Vec<f64>,
}

impl Normalizer {
    fn new(plan: &Plan) -> Self {
        let ln_pi = libm::log(std::f64::consts::PI);
        let (mut constant, mut half_steps) = (0.0, vec![0.0; plan.steps.len()]);
        for step in &plan.steps {
            let (later, unknown) = (step.later, step.unknown());
            let volume = (later + unknown) as f64 * step.ln_variance - step.ln_det_neighbors;
            constant -= (volume + unknown as f64 * ln_pi) / 2.0;
            half_steps[later..later + unknown].iter_mut().for_each(|count| *count += 1.0);
        }
        Self { constant, half_steps }
    }

    /// `room` is as long as `half_steps`.
    fn at(&self, eta: f64, room: &mut [f64]) -> f64 {
        room.iter_mut().zip(0..).for_each(|(x, j)| *x = eta + f64::from(j.max(1)) / 2.0);
        lanewise!(room, |room| ln_half_step(room));
        // η may be too small for `ln_half_step`, but the steps from η and from η + ½ add up to ln η.
        room[0] = libm::log(eta) - room[1];
        let terms = self.half_steps.iter().zip(room).map(|(count, step)| count * *step);
        self.constant + terms.sum::<f64>()
    }
}
