//! The relaxed log-density.
//!
//! Let y be the logarithm of a value, and call z = ln w − τy its *scores*. Over the n possible
//! categories, the log-density is
//!
//! ```text
//! lnΓ(n) + (n − 1) ln τ + Σ zⱼ − n · ln Σ exp zⱼ        and, on the simplex, − Σ yⱼ
//! ```
//!
//! A constant in the scores cancels, so the best of them is made 0.

use super::{RelaxedBatch, write_for_counts};
use crate::batch::{
    Context, Gather, Groups, Partials, Reductions, Rows, VectorBlock, Vectors, Workspace,
};
use crate::distributions::categorical::weights::{Given, ParameterBlock, WeightReader};
use crate::error::Result;
use crate::family::Values;
use crate::math::{Float, Pack, lanewise, vectorized};
use crate::support::vector::SimplexChecker;

impl<T: Float> RelaxedBatch<T> {
    pub(super) fn log_density(
        &self,
        cx: &Context,
        values: &Values<T>,
        out: &mut [T],
    ) -> Result<()> {
        let validate = values.verify_if_broadcast(cx, self.support, self.categorical.count)?;
        cx.for_each(Rows::new(out, 1), self.categorical.row_cost() * 3, |first, run, cx| {
            let mut reader = ScoreReader::new(self, values, validate, first, run.data.len())?;
            for out in run.data.chunks_mut(self.categorical.packing.block()) {
                let block = reader.next_block(cx, out.len())?;
                write_for_counts(block.counts, out, libm::lgamma);
                add_terms(&block, out);
            }
            Ok(())
        })
    }
}

/// A block of values beside their distributions, with all that their density and gradients need.
pub(super) struct ScoredBlock<'a, T> {
    pub groups: Groups<'a>,
    pub values: VectorBlock<'a, T>,
    pub rows: ParameterBlock<'a, T>,
    pub temperatures: &'a [T],
    /// y and exp z, as workspaces. Both are 0 for an impossible category.
    pub logarithms: &'a [T],
    pub exponentials: &'a [T],
    /// n, or NaN for a value of density 0: off the face that the possible categories span.
    pub counts: &'a [T],
    /// Σ z.
    pub score_sums: &'a [T],
    /// Σ y on the simplex, and 0 in log space.
    pub ln_jacobians: &'a [T],
    /// Σ exp z − 1.
    pub rests: &'a [T],
}

/// One thread's reading of the scores of consecutive values.
pub(super) struct ScoreReader<'a, T: Float> {
    relaxed: &'a RelaxedBatch<T>,
    values: &'a Values<'a, T>,
    ln_unclamped: f64,
    position: usize,
    vectors: Vectors<'a, T>,
    reader: WeightReader<'a, T>,
    temperatures: Gather<'a, T>,
    checker: Option<SimplexChecker<T>>,
    logarithms: Workspace<T>,
    scores: Workspace<T>,
    counts: Partials<T>,
    reductions: Reductions<T>,
    /// Room for the `counts`, `ln_jacobians`, `score_sums` and `rests` of a [`ScoredBlock`].
    per_value: Vec<T>,
}

impl<'a, T: Float> ScoreReader<'a, T> {
    /// For `length` elements of the result, from `first` on. It checks the values if it must `validate`.
    pub fn new(
        relaxed: &'a RelaxedBatch<T>,
        values: &'a Values<'a, T>,
        validate: bool,
        first: usize,
        length: usize,
    ) -> Result<Self> {
        let weights = relaxed.categorical.weights();
        let (packing, shape) = (relaxed.categorical.packing, values.shape);
        Ok(Self {
            relaxed,
            values,
            ln_unclamped: relaxed.ln_unclamped(values.checks),
            position: first,
            vectors: Vectors::of(&values.events, shape, first, relaxed.support.arranger(packing)),
            reader: weights.reader(packing, shape, first),
            temperatures: relaxed.temperature.gather(shape, first),
            checker: validate.then(|| SimplexChecker::new(relaxed.support, weights.count, length)),
            logarithms: packing.workspace(length)?,
            scores: packing.workspace(length)?,
            counts: Partials::new(packing, length),
            reductions: Reductions::new(packing, length),
            per_value: vec![T::ZERO; 4 * length.min(packing.block())],
        })
    }

    /// Scores the next `count` values. Each step is taken for them all, so that none waits for its
    /// own sums.
    pub fn next_block<'b>(
        &'b mut self,
        cx: &'b Context,
        count: usize,
    ) -> Result<ScoredBlock<'b, T>> {
        let Self { relaxed, values: all, logarithms, scores, reductions, .. } = self;
        let groups = relaxed.categorical.packing.groups(cx, count);
        let (values, rows, temperatures) =
            (self.vectors.take(count), self.reader.take(count), self.temperatures.take(count));
        let first = self.position;
        self.position += count;
        let refuse = |(i, violation)| all.refuse(first + i, violation);
        if let Some(checker) = &mut self.checker {
            checker.verify(cx, &values, count).map_err(refuse)?;
        }
        let mut tables = self.per_value.chunks_exact_mut(count);
        let [counts, ln_jacobians, score_sums, rests] =
            [(); 4].map(|()| tables.next().unwrap_or_default());

        let kernel = match (relaxed.log_space(), rows.given) {
            (true, Given::Logits) => write_scores::<T, true, true>,
            (true, Given::Probs) => write_scores::<T, true, false>,
            (false, Given::Logits) => write_scores::<T, false, true>,
            (false, Given::Probs) => write_scores::<T, false, false>,
        };
        let least = kernel(
            groups,
            &values,
            &rows,
            temperatures,
            [logarithms, scores],
            &mut self.counts,
            reductions,
        );
        if !(least > self.ln_unclamped) {
            relaxed.find_clamped(&values, &rows, all.checks).map_err(refuse)?;
        }
        self.counts.add_up(counts);
        if relaxed.log_space() {
            ln_jacobians.fill(T::ZERO)
        } else {
            reductions.sums.add_up(ln_jacobians)
        }
        // The best scores borrow the room of the rests.
        reductions.largest.maximize(rests);
        exponentiate_scores(groups, &rows, rests, temperatures, scores, reductions);
        reductions.sums.add_up(score_sums);
        reductions.rests(rests);
        Ok(ScoredBlock {
            groups,
            values,
            rows,
            temperatures,
            logarithms,
            exponentials: scores,
            counts,
            score_sums,
            ln_jacobians,
            rests,
        })
    }
}

/// Writes y, and z / max(τ, 1), which is in range at any temperature. Finds n, the best score and
/// Σ y, and returns the least y of the whole block. The `values` may be `LOGARITHMS` already.
fn write_scores<T: Float, const LOGARITHMS: bool, const LOGITS: bool>(
    groups: Groups,
    values: &VectorBlock<T>,
    rows: &ParameterBlock<T>,
    temperatures: &[T],
    [logarithms, scores]: [&mut [T]; 2],
    counts: &mut Partials<T>,
    out: &mut Reductions<T>,
) -> f64 {
    vectorized!(|simd| {
        let given = if LOGITS { Given::Logits } else { Given::Probs };
        debug_assert_eq!(given, rows.given);
        let absent = if LOGARITHMS { f64::NEG_INFINITY } else { 0.0 };
        let mut least = Pack::splat(simd, T::of(f64::INFINITY));
        for group in groups.iter(simd) {
            let (peak, tau) = (group.get(rows.peaks), group.get(temperatures));
            let (shrink, slope) = (1.0 / tau.max(1.0), -tau.min(1.0));
            let mut best = group.constant(f64::NEG_INFINITY);
            let [n, sum] = group.sweep(
                [values, &rows.parameters],
                #[inline(always)]
                |at, [value, x]| {
                    let possible = given.possible(x);
                    let y = if LOGARITHMS {
                        possible.select_or_zero(value)
                    } else {
                        possible.select(value, 1.0).ln()
                    };
                    let z = y.mul_add(slope, given.ln_weight(x, peak) * shrink);
                    least = least.min(if LOGARITHMS { y } else { possible.select(value, 1.0) });
                    best = best.max(z);
                    group.store(y, logarithms, at);
                    group.store(z, scores, at);
                    let off_the_face = possible ^ value.ne(absent);
                    [off_the_face.select(f64::NAN, possible.select_or_zero(x.constant(1.0))), y]
                },
            );
            group.put(n, counts);
            group.put(best, &mut out.largest);
            group.put(sum, &mut out.sums);
        }
        let least = -(-least).largest().wide();
        if LOGARITHMS { least } else { libm::log(least) }
    })
}

/// Undoes the division by max(τ, 1), and makes the best score 0. Then replaces each z by exp z, and
/// finds Σ z and the rest of Σ exp z.
fn exponentiate_scores<T: Float>(
    groups: Groups,
    rows: &ParameterBlock<T>,
    bests: &[T],
    temperatures: &[T],
    scores: &mut [T],
    out: &mut Reductions<T>,
) {
    vectorized!(|simd| for group in groups.iter(simd) {
        let (best, stretch) = (group.get(bests), group.get(temperatures).max(1.0));
        let impossible = group.constant(rows.given.impossible());
        let mut largest = group.constant(0.0);
        let [others, sum] = group.sweep(
            [&rows.parameters],
            #[inline(always)]
            |at, [x]| {
                let z = (group.load(scores, at) - best) * stretch;
                let exponential = z.exp_nonpositive();
                group.store(exponential, scores, at);
                [
                    largest.keep_larger_return_smaller(exponential),
                    x.gt(impossible).select_or_zero(z),
                ]
            },
        );
        out.put_largest_and_others(group, largest, others);
        group.put(sum, &mut out.sums);
    });
}

/// Turns lnΓ(n) into the log-density.
fn add_terms<T: Float>(block: &ScoredBlock<T>, out: &mut [T]) {
    let ScoredBlock { temperatures: tau, counts: n, score_sums, ln_jacobians, rests, .. } = *block;
    lanewise!(out, |out, tau, n, score_sums, ln_jacobians, rests| {
        let ln_density =
            out + (n - 1.0) * tau.ln() + (score_sums - ln_jacobians) - n * rests.ln_1p();
        n.is_nan().select(f64::NEG_INFINITY, ln_density)
    });
}
