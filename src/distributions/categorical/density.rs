//! The log-probability Σ eⱼ ln pⱼ of a point e of the simplex, such as a one-hot vector.

use super::CategoricalBatch;
use super::labels::to_ln_probs;
use super::weights::{WeightBlock, times_ln};
use crate::batch::{Context, Groups, Partials, Rows, VectorBlock, Vectors};
use crate::error::Result;
use crate::family::Values;
use crate::math::{Float, Pack, vectorized};
use crate::support::Support;
use crate::support::vector::SimplexChecker;

impl<T: Float> CategoricalBatch<T> {
    pub(super) fn score_vectors(
        &self,
        cx: &Context,
        values: &Values<T>,
        out: &mut [T],
    ) -> Result<()> {
        let (packing, shape) = (self.packing, values.shape);
        let ln_totals = self.ln_totals(cx)?;
        cx.for_each(Rows::new(out, 1), self.row_cost(), |first, run, cx| {
            let length = run.data.len();
            let mut vectors =
                Vectors::of(&values.events, shape, first, Support::Simplex.arranger(packing));
            let mut reader = self.weights().reader(packing, shape, first);
            let mut ln_totals = self.gather(ln_totals, shape, first);
            let [mut sums, mut picks] = [(); 2].map(|()| Partials::new(packing, length));
            let mut checker = None;
            for (first, out) in
                (first..).step_by(packing.block()).zip(run.data.chunks_mut(packing.block()))
            {
                let count = out.len();
                let (e, rows, ln_totals) =
                    (vectors.take(count), reader.take(count), ln_totals.take(count));
                let groups = packing.groups(cx, count);
                // One-hot vectors need no other check, and one logarithm each.
                let binary = pick_parameters(groups, &e, &rows, &mut picks, &mut sums);
                sums.add_up(out);
                if out.iter().fold(binary, |all, &sum| all & (sum == T::ONE)) {
                    picks.add_up(out);
                    to_ln_probs(rows.given, rows.peaks, ln_totals, out);
                    continue;
                }
                if values.checks.validate {
                    let checker = checker.get_or_insert_with(|| {
                        SimplexChecker::new(Support::Simplex, self.count, length)
                    });
                    checker
                        .verify(cx, &e, count)
                        .map_err(|(i, why)| values.refuse(first + i, why))?;
                }
                sum_ln_probs(groups, &e, &rows, ln_totals, &mut sums);
                sums.add_up(out);
            }
            Ok(())
        })
    }
}

/// Σ xⱼ over the j with eⱼ ≠ 0, and Σ eⱼ. Returns whether every eⱼ is 0 or 1.
fn pick_parameters<T: Float>(
    groups: Groups,
    vectors: &VectorBlock<T>,
    rows: &WeightBlock<T>,
    picks: &mut Partials<T>,
    sums: &mut Partials<T>,
) -> bool {
    vectorized!(|simd| {
        // The bits of every e² − e, which is 0 only at 0 and 1.
        let mut stray = Pack::<T, _>::zero(simd).bits();
        for group in groups.iter(simd) {
            let [picked, sum] = group.sweep(
                [vectors, &rows.parameters],
                #[inline(always)]
                |_, [e, x]| {
                    stray |= e.mul_add(e, -e).bits();
                    [e.ne(0.0).select_or_zero(x), e]
                },
            );
            group.put(picked, picks);
            group.put(sum, sums);
        }
        Pack::<T, _>::from_bits(stray).eq(0.0).all()
    })
}

/// Σ eⱼ (ln wⱼ − ln Σw), with 0 · −∞ = 0.
fn sum_ln_probs<T: Float>(
    groups: Groups,
    vectors: &VectorBlock<T>,
    rows: &WeightBlock<T>,
    ln_totals: &[T],
    sums: &mut Partials<T>,
) {
    vectorized!(|simd| for group in groups.iter(simd) {
        let (given, peak, ln_total) = (rows.given, group.get(rows.peaks), group.get(ln_totals));
        let [sum] = group.sweep(
            [vectors, &rows.parameters],
            #[inline(always)]
            |_, [e, x]| [times_ln(e, given.ln_weight(x, peak) - ln_total)],
        );
        group.put(sum, sums);
    });
}
