//! The log-Jacobian of the maps onto Cholesky factors: a weighted sum of ln σ and ln cosh x.

use super::Bijector;
use crate::batch::{
    Arranger, Context, Cost, Groups, Layout, Packing, Partials, Rows, VectorBlock, Vectors, View,
    zeroed,
};
use crate::error::Result;
use crate::math::{Float, lanewise, vectorized};

impl Bijector {
    pub(super) fn factor_log_det_jacobians<T: Float>(
        &self,
        cx: &Context,
        x: &View<T>,
        shape: &[usize],
        out: &mut [T],
    ) -> Result<()> {
        if out.is_empty() {
            return Ok(());
        }
        // Powers are divided by a bound on their sum, so that only the result can overflow.
        let bound = (2 * (self.dim() as u64).pow(3)).next_power_of_two() as f64;
        let (mut powers, packing) = (zeroed(self.size())?, Packing::new::<T>(self.size()));
        for k in cx.rows(self.dim()) {
            if k < self.log_scales() {
                powers[k] = T::of(Self::sigma_power(k) / bound);
            }
            for (j, power) in powers[self.row(k)].iter_mut().enumerate() {
                *power = T::of(-self.sech_power(k, j) / bound);
            }
        }
        cx.for_each(Rows::new(out, 1), Cost::elementary::<T>(3 * self.size()), |first, run, cx| {
            let vectors = |data, layout: &Layout| {
                Vectors::new(data, layout.index(shape, first), 1, Arranger::new(packing, 0.0))
            };
            let mut points = vectors(x.data, &x.layout);
            let mut powers = vectors(&powers, &Layout::dense(&[]));
            let mut sums = Partials::new(packing, run.data.len());
            for out in run.data.chunks_mut(packing.block()) {
                let operands = [&points.take(out.len()), &powers.take(out.len())];
                add_terms(packing.groups(cx, out.len()), operands, &mut sums);
                sums.add_up(out);
                lanewise!(out, |out| out * bound);
            }
            Ok(())
        })
    }
}

/// Σ power · x where the power is positive, and Σ power · ln cosh x elsewhere.
fn add_terms<T: Float>(groups: Groups, x_and_powers: [&VectorBlock<T>; 2], sums: &mut Partials<T>) {
    vectorized!(|simd| for group in groups.iter(simd) {
        let [sum] = group.sweep(
            x_and_powers,
            #[inline(always)]
            |_, [x, power]| [power * power.gt(0.0).select(x, x.ln_cosh().0)],
        );
        group.put(sum, sums);
    });
}
