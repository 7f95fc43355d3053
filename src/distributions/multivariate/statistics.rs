//! Moments, entropy and divergence.

use super::Multivariate;
use super::solve::sum_squares;
use super::student::normal_log_normalizer;
use crate::batch::{Context, Cost, Rows, Workspace};
use crate::error::Result;
use crate::family::Statistic;
use crate::linalg::Lower;
use crate::math::{Float, Pack, length, vectorized};

impl<T: Float> Multivariate<T> {
    /// The covariance is L Lᵀ · ν/(ν − 2). The mean needs ν > 1, and a finite variance ν > 2.
    pub(super) fn entrywise(
        &self,
        cx: &Context,
        statistic: Statistic,
        out: &mut [T],
    ) -> Result<()> {
        let (dim, shape) = (self.dim, &self.batch.distinct);
        cx.for_each(Rows::new(out, dim), self.vector_cost() * 2, |first, run, cx| {
            let (mut locs, mut factors) =
                (self.loc_index(shape, first), self.factors.index(shape, first));
            let mut degrees =
                self.degrees.as_ref().map(|it| (&it.constants, it.index(shape, first)));
            for out in run.data.chunks_exact_mut(dim) {
                let (loc, factor) =
                    (&self.loc.data()[locs.step()..][..dim], self.factor(factors.step()));
                let df =
                    degrees.as_mut().map_or(f64::INFINITY, |(table, index)| table[index.step()].df);
                match statistic {
                    Statistic::Mode => out.copy_from_slice(loc),
                    _ if df <= 1.0 => out.fill(T::of(f64::NAN)),
                    Statistic::Mean => out.copy_from_slice(loc),
                    _ if df <= 2.0 => out.fill(T::of(f64::INFINITY)),
                    _ => spreads(cx, factor, df, statistic == Statistic::Variance, out),
                }
            }
            Ok(())
        })
    }

    /// The entropy at L = I, plus ln det L.
    pub(super) fn entropies(&self, cx: &Context, out: &mut [T]) -> Result<()> {
        let (dim, shape) = (self.dim, &self.batch.distinct);
        let normal = dim as f64 / 2.0 - normal_log_normalizer(dim);
        cx.for_each(Rows::new(out, 1), Cost::scalar(4), |first, run, _| {
            let mut factors = self.factors.index(shape, first);
            let mut degrees =
                self.degrees.as_ref().map(|it| (&it.constants, it.index(shape, first)));
            for out in run.data {
                let standard = degrees
                    .as_mut()
                    .map_or(normal, |(table, index)| table[index.step()].entropy(dim));
                *out = T::of(standard + self.ln_dets[factors.step()]);
            }
            Ok(())
        })
    }

    /// For normals with the factors P and Q: ½ (‖Q⁻¹(P − Q)‖² + ‖Q⁻¹(μ₁ − μ₂)‖²) + Σₖ (rₖ − 1 − ln rₖ),
    /// where rₖ = Pₖₖ/Qₖₖ. No term is negative, and all are 0 for equal distributions.
    pub(super) fn divergences(
        &self,
        cx: &Context,
        other: &Self,
        shape: &[usize],
        out: &mut [T],
    ) -> Result<()> {
        let dim = self.dim;
        cx.for_each(Rows::new(out, 1), self.vector_cost() * (dim + T::LANES), |first, run, cx| {
            let mut indices = [self, other]
                .map(|it| (it, it.loc_index(shape, first), it.factors.index(shape, first)));
            let mut packs = Workspace::new(dim * T::LANES)?;
            // The part from the factors is kept for as long as they stay the same.
            let mut last = None;
            for out in run.data {
                let [(p_loc, p), (q_loc, q)] = indices.each_mut().map(|(it, locs, factors)| {
                    (&it.loc.data()[locs.step()..][..dim], factors.step())
                });
                let of_factors = match last {
                    Some((pair, part)) if pair == (p, q) => part,
                    _ => factor_divergence(cx, self.factor(p), other.factor(q), &mut packs),
                };
                last = Some(((p, q), of_factors));
                packs.fill(T::ZERO);
                for (pack, (&p, &q)) in
                    packs.chunks_exact_mut(T::LANES).zip(p_loc.iter().zip(q_loc))
                {
                    pack[0] = p - q;
                }
                let of_means = solved_squares(cx, Lower::new(dim, other.factor(q)), &mut packs);
                *out = T::of(of_factors + of_means / 2.0);
            }
            Ok(())
        })
    }
}

/// The length of each row of a factor times √(ν/(ν − 2)), or the square of that.
fn spreads<T: Float>(cx: &Context, factor: &[T], df: f64, squared: bool, out: &mut [T]) {
    let (dim, stretch) = (out.len(), if df.is_finite() { (df / (df - 2.0)).sqrt() } else { 1.0 });
    vectorized!(|simd| for (k, out) in cx.rows(dim).zip(out) {
        let stddev = length(simd, &factor[k * dim..], k + 1).wide() * stretch;
        *out = T::of(if squared { stddev * stddev } else { stddev });
    });
}

fn factor_divergence<T: Float>(cx: &Context, p: &[T], q: &[T], packs: &mut [T]) -> f64 {
    let dim = packs.len() / T::LANES;
    let columns = (0..dim).step_by(T::LANES).take_while(|_| cx.check().is_ok()).map(|left| {
        // These columns are 0 above row `left`.
        let packs = &mut packs[left * T::LANES..];
        vectorized!(|simd| for (k, out) in (left..).zip(packs.chunks_exact_mut(T::LANES)) {
            let at = k * dim + left;
            (Pack::load(simd, &p[at..]) - Pack::load(simd, &q[at..]))
                .zero_from(dim - left)
                .store(out);
        });
        solved_squares(cx, Lower::new(dim, q).corner(left), packs)
    });
    let squares: f64 = columns.sum();
    let diagonal = (0..dim).map(|k| {
        let (p, q) = (p[k * dim + k].wide(), q[k * dim + k].wide());
        (p / q - 1.0 - (libm::log(p) - libm::log(q))).max(0.0)
    });
    squares / 2.0 + diagonal.sum::<f64>()
}

/// ‖Q⁻¹B‖², for a panel B.
fn solved_squares<T: Float>(cx: &Context, q: Lower<T>, panel: &mut [T]) -> f64 {
    q.solve(cx, panel);
    let mut squares = [T::ZERO; 16];
    sum_squares(panel, &mut squares[..T::LANES]);
    // Only an overflow can make NaN here.
    squares.iter().map(|square| square.wide()).sum::<f64>().min(f64::INFINITY)
}
