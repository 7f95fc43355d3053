//! wᵀΣw = ‖Lᵀ(σ∘w)‖² for each draw and each portfolio w, without keeping the draw.

use std::ops::Range;

use super::{Strip, for_each_strip};
use crate::batch::{Constraint, Context, Cost, Rows, Shape, View, Workspace, join};
use crate::error::Result;
use crate::family::calls::{Out, draws_shape};
use crate::family::{MatrixLaw, RowBlock};
use crate::linalg::thresholds::QUADRATIC_FORM_SIDE_BY_SIDE;
use crate::math::lanes::pack_at;
use crate::math::{Float, Pack, Simd, unrolled, vectorized};
use crate::random::Draws;

/// The portfolios that share each load of a factor's entries.
const TOGETHER: usize = 4;
/// The rows of a large factor that are added to the partial sums at once.
const STRIP_ROWS: usize = 64;
/// A thread takes portfolios in groups of about this size, and draws the factor anew for each.
const GROUP_BYTES: usize = 1 << 20;
const SMALLEST_GROUP: usize = 256;

/// The shape of the quadratic forms of `weights`, if those are legal.
pub fn quadratic_form_shape<T: Float>(
    cx: &Context,
    law: &dyn MatrixLaw<T>,
    weights: &View<T>,
    draws: &Draws,
) -> Result<Shape> {
    let dim = law.dim();
    let portfolios = match weights.shape() {
        [outer @ .., last] if outer.len() <= 1 && *last == dim => outer,
        _ => return Err(weights.wrong_shape(format!("it must be ({dim},) or (P, {dim})"))),
    };
    Constraint::Finite.require(cx, weights)?;
    Ok(join(&draws_shape(law, draws), portfolios))
}

/// `weights` must be dense.
pub fn sample_quadratic_forms<T: Float>(
    cx: &Context,
    law: &dyn MatrixLaw<T>,
    weights: &View<T>,
    draws: &Draws,
    out: Out<T>,
) -> Result<()> {
    let out = out.zeros(cx, &quadratic_form_shape(cx, law, weights, draws)?)?;
    let (dim, weights) = (law.dim(), weights.data);
    let portfolios = weights.len() / dim;
    let group = (GROUP_BYTES / size_of::<T>() / dim).max(SMALLEST_GROUP).next_multiple_of(TOGETHER);
    let cost = |portfolios: usize| {
        law.row_cost() * dim + (Cost::scalar(4) + Cost::multiply_adds::<T>(dim * dim)) * portfolios
    };
    let team = law.team_size();
    cx.for_each(Rows::new(out, team * portfolios), cost(portfolios) * team, |first, run, cx| {
        let (first, mut forms) = (first * team, Forms::new(law, draws));
        if portfolios <= group {
            return forms.write(cx, first..first + run.data.len() / portfolios, weights, run.data);
        }
        for (factor, out) in (first..).zip(run.data.chunks_exact_mut(portfolios)) {
            cx.for_each(Rows::new(out, group), cost(group), |first, run, cx| {
                let groups = weights[first * group * dim..].chunks(group * dim);
                let mut forms = Forms::new(law, draws);
                groups.zip(run.data.chunks_mut(group)).try_for_each(|(weights, out)| {
                    forms.write(cx, factor..factor + 1, weights, out).and_then(|()| cx.check())
                })
            })?;
        }
        Ok(())
    })
}

/// One thread's room.
struct Forms<'a, T> {
    law: &'a dyn MatrixLaw<T>,
    draws: &'a Draws<'a>,
    /// Lᵀ(σ∘w) so far, for each portfolio, while a factor comes in strips.
    partial: Workspace<T>,
    /// σ∘w, for the portfolios that are taken together.
    exposures: Vec<T>,
}

impl<'a, T: Float> Forms<'a, T> {
    fn new(law: &'a dyn MatrixLaw<T>, draws: &'a Draws<'a>) -> Self {
        Self { law, draws, partial: Workspace::default(), exposures: Vec::new() }
    }

    /// Writes the forms of some `factors` of the call, each with all of `weights`.
    fn write(
        &mut self,
        cx: &Context,
        factors: Range<usize>,
        weights: &[T],
        out: &mut [T],
    ) -> Result<()> {
        let (dim, portfolios) = (self.law.dim(), weights.len() / self.law.dim());
        let height = match portfolios {
            _ if cx.has_spare_threads() => RowBlock::SHARED_ROWS,
            ..TOGETHER => 0,
            _ => STRIP_ROWS,
        };
        let pivoted = self.law.pivots().map(|pivots| pivot_weights(pivots, weights));
        let weights = pivoted.as_deref().unwrap_or(weights);
        let (is_small, mut lanes) = (dim <= QUADRATIC_FORM_SIDE_BY_SIDE, Workspace::default());
        if is_small {
            lanes.gather(weights, &Vec::from_iter((0..weights.len()).step_by(dim)), dim);
        }
        let mut source = self.law.pivoted_rows(self.draws, factors.start)?;
        for_each_strip(cx, &mut *source, dim, factors.len(), height, |strip| {
            let out = &mut out[strip.done * portfolios..][..strip.block.factors * portfolios];
            match is_small {
                true => write_small_forms(dim, &strip, &lanes, out),
                false => self.add_strip(cx, &strip, weights, out),
            }
            if strip.block.rows.end == dim {
                vectorized!(|_simd| out
                    .iter_mut()
                    .for_each(|form| *form = form.within(0.0, T::HUGE)));
            }
            Ok(())
        })
    }

    /// Adds a strip to each portfolio's product, and writes the forms if it is the last.
    fn add_strip(&mut self, cx: &Context, strip: &Strip<T>, weights: &[T], out: &mut [T]) {
        let (dim, portfolios) = (self.law.dim(), weights.len() / self.law.dim());
        let (rows, width) = (&strip.block.rows, dim.next_multiple_of(T::LANES));
        if rows.len() < dim {
            self.partial.grow(portfolios * width);
        }
        self.exposures.resize(TOGETHER * rows.len(), T::ZERO);
        let Self { partial, exposures, .. } = self;
        vectorized!(|simd| for (i, out) in out.chunks_exact_mut(portfolios).enumerate() {
            let factor = Factor {
                dim,
                rows: rows.clone(),
                entries: &strip.rows[i * rows.len() * dim..],
                sigmas: strip.sigmas.get(i * rows.len()..(i + 1) * rows.len()),
            };
            let whole_groups = portfolios / TOGETHER;
            for p in cx.rows(whole_groups).map(|group| group * TOGETHER) {
                let partial = partial.get_mut(p * width..).unwrap_or_default();
                factor.add::<_, TOGETHER>(
                    simd,
                    &weights[p * dim..],
                    exposures,
                    partial,
                    &mut out[p..],
                );
            }
            for p in whole_groups * TOGETHER..portfolios {
                let partial = partial.get_mut(p * width..).unwrap_or_default();
                factor.add::<_, 1>(simd, &weights[p * dim..], exposures, partial, &mut out[p..]);
            }
        });
    }
}

/// Each portfolio, with the weight of variable i at `pivots[i]`.
fn pivot_weights<T: Float>(pivots: &[usize], weights: &[T]) -> Vec<T> {
    let mut pivoted = weights.to_vec();
    for (out, weights) in pivoted.chunks_mut(pivots.len()).zip(weights.chunks(pivots.len())) {
        pivots.iter().zip(weights).for_each(|(&place, &weight)| out[place] = weight);
    }
    pivoted
}

/// Writes the forms of whole factors whose rows are too short to fill packs. A portfolio lies in
/// each lane of `weights`.
fn write_small_forms<T: Float>(dim: usize, strip: &Strip<T>, weights: &[T], out: &mut [T]) {
    let portfolios = out.len() / strip.block.factors;
    vectorized!(|simd| unrolled!(dim in [2, 3, 4, 5, 6], {
        for (i, factor) in strip.rows.chunks_exact(dim * dim).take(strip.block.factors).enumerate() {
            let sigmas = strip.sigmas.get(i * dim..(i + 1) * dim);
            for (group, weights) in weights.chunks_exact(dim * T::LANES).enumerate() {
                let mut y = [Pack::zero(simd); QUADRATIC_FORM_SIDE_BY_SIDE];
                for (k, row) in factor.chunks_exact(dim).enumerate() {
                    let mut exposure = pack_at(simd, weights, k);
                    if let Some(sigmas) = sigmas {
                        exposure = (exposure * Pack::splat(simd, sigmas[k])).min(T::HUGE).max(-T::HUGE);
                    }
                    // A loop of constant length is unrolled, and a triangular one is not.
                    for (j, y) in y[..dim].iter_mut().enumerate() {
                        if j <= k {
                            *y += exposure * Pack::splat(simd, row[j]);
                        }
                    }
                }
                let mut forms = Pack::zero(simd);
                for &y in &y[..dim] {
                    forms += y * y;
                }
                // Spare lanes overrun into the forms of later factors, which repair that.
                forms.store(&mut out[i * portfolios + group * T::LANES..]);
            }
        }
    }));
}

/// Some rows of one factor.
struct Factor<'a, T> {
    dim: usize,
    rows: Range<usize>,
    entries: &'a [T],
    sigmas: Option<&'a [T]>,
}

impl<T: Float> Factor<'_, T> {
    /// For N portfolios, adds these rows to yⱼ = Σₖ Lₖⱼ σₖ wₖ. After the last row it writes Σ yⱼ² to
    /// `out`, and before that it keeps y in `partial`.
    #[inline(always)]
    fn add<S: Simd, const N: usize>(
        &self,
        simd: S,
        weights: &[T],
        room: &mut [T],
        partial: &mut [T],
        out: &mut [T],
    ) {
        let (dim, rows, width) = (self.dim, &self.rows, self.dim.next_multiple_of(T::LANES));
        let exposures = self.exposures::<N>(weights, room);
        let mut squares = [Pack::zero(simd); N];
        for at in (0..rows.end).step_by(T::LANES) {
            let mut y = [Pack::zero(simd); N];
            for (n, y) in y.iter_mut().enumerate().filter(|_| at < rows.start) {
                *y = Pack::load(simd, &partial[n * width + at..]);
            }
            // These columns are 0 in the rows above row `at`.
            for row in at.saturating_sub(rows.start)..rows.len() {
                let entries = Pack::load(simd, &self.entries[row * dim + at..][..T::LANES]);
                for (y, exposures) in y.iter_mut().zip(exposures) {
                    *y = entries.mul_add(Pack::splat(simd, exposures[row]), *y);
                }
            }
            for (n, (y, squares)) in y.iter().zip(&mut squares).enumerate() {
                let y = y.zero_from(dim - at);
                match rows.end < dim {
                    true => y.store(&mut partial[n * width + at..]),
                    false => *squares = y.mul_add(y, *squares),
                }
            }
        }
        if rows.end == dim {
            for (out, squares) in out.iter_mut().zip(squares) {
                *out = squares.sum();
            }
        }
    }

    /// σₖ wₖ of these rows, for each of N portfolios.
    #[inline(always)]
    fn exposures<'a, const N: usize>(&self, weights: &'a [T], room: &'a mut [T]) -> [&'a [T]; N] {
        let height = self.rows.len();
        let own = |n: usize| &weights[n * self.dim + self.rows.start..][..height];
        let Some(sigmas) = self.sigmas else { return std::array::from_fn(own) };
        for (n, room) in room.chunks_exact_mut(height).take(N).enumerate() {
            for ((out, &weight), &sigma) in room.iter_mut().zip(own(n)).zip(sigmas) {
                *out = (weight * sigma).within(-T::HUGE, T::HUGE);
            }
        }
        std::array::from_fn(|n| &room[n * height..][..height])
    }
}
