//! The method of Iman and Conover (1982), which gives columns rank correlations by reordering them.
//!
//! ```text
//! S = a row for each variable, of the scores Φ⁻¹(i/(n + 1)) in random order
//! T = L C⁻¹ S        with L Lᵀ the latent matrix, and C Cᵀ = R the correlations that S has by chance
//! ```
//!
//! T has just the latent correlations, and each column is put in the order of its row of T.

use super::axis::Axis;
use super::link::SPEARMAN;
use super::solve::Links;
use super::{Measure, Options, latent_vectors};
use crate::api::call;
use crate::batch::{Constraint, Context, Cost, Rows, Unchecked, View, zeroed};
use crate::error::{Error, Misfit, Result};
use crate::linalg::{Dense, Factorizer, Matrices, Matrix, scale};
use crate::math::normal;
use crate::random::{Draws, Owner, Purpose, Seed};
use crate::support::{HeldMatrix, not_definite};

const OWNER: Owner = Owner(25);

/// Reorders each column of `samples`, whose rows have `dim` numbers, so that their Spearman
/// correlations come close to the matrix `spearman`. Every column keeps its values.
pub fn iman_conover(
    dim: usize,
    samples: &mut [f64],
    spearman: &[f64],
    seed: impl Into<Seed>,
) -> Result<()> {
    let target = Measure::Spearman.given(dim, spearman)?;
    let (given, seed) = (samples.to_vec(), seed.into());
    let view = View::batch("samples", &given, &[dim])?;
    let mut sources = zeroed(given.len())?;
    call(|cx| reorder(cx, &view, target, seed, &mut sources))?;
    for (at, sample) in samples.iter_mut().enumerate() {
        *sample = given[sources[at % dim * view.shape()[0] + at / dim] as usize * dim + at % dim];
    }
    Ok(())
}

/// Writes, for each column of a table of `samples` in turn, the row that each new entry comes from.
pub fn reorder(
    cx: &Context,
    samples: &View<f64>,
    target: Unchecked<f64>,
    seed: Seed,
    sources: &mut [i64],
) -> Result<()> {
    let (rows, dim, strides) = (samples.shape()[0], samples.shape()[1], &samples.layout.strides);
    Constraint::Finite.require(cx, samples)?;
    let (factor, scores) = (latent_factor(cx, dim, target)?, shuffled_scores(cx, dim, rows, seed)?);
    if rows == 0 {
        return Ok(());
    }
    let mixing = Dense::product(cx, Matrix::square(&factor, dim), whitening(cx, &scores)?.view())?;
    let mixed = Dense::product(cx, mixing.view(), scores.view())?;
    cx.for_each(Rows::new(sources, rows), Cost::scalar(60 * rows), |first, run, _| {
        for (j, sources) in (first..).zip(run.data.chunks_exact_mut(rows)) {
            let by_value = order(rows, |i| samples.data[i * strides[0] + j * strides[1]])?;
            let by_score = order(rows, |i| mixed[j][i])?;
            by_score.zip(by_value).for_each(|(to, from)| sources[to] = from as i64);
        }
        Ok(())
    })
}

/// L. A valid target is always taken, and any other if a repair leaves it within the usual tolerance.
fn latent_factor(cx: &Context, dim: usize, target: Unchecked<f64>) -> Result<Vec<f64>> {
    let target = HeldMatrix::CORRELATION.read(cx, target)?;
    let is_valid = Factorizer::shifted(dim, -1e-6).is_definite(cx, target.data())?;
    let tolerance = if is_valid { f64::INFINITY } else { Options::default().tolerance };
    let [latent, _] = match Links::Shared(Box::new(SPEARMAN)).solve(cx, &target, tolerance) {
        Err(Error::Copula(Misfit::Missed { name, index, .. })) => {
            Err(not_definite(cx, name, index, dim, target.data())?)
        }
        solved => solved,
    }?;
    // A normal's second parameter is its Cholesky factor, which a singular matrix has too.
    Ok(latent_vectors(cx, Axis::Normal, &target.layout, &latent)?.parameters()[1].data().to_vec())
}

/// S, with rows of length 1. Row j is shuffled by Fisher and Yates's method, with uniforms from j·n on.
fn shuffled_scores(cx: &Context, dim: usize, rows: usize, seed: Seed) -> Result<Dense> {
    let mut sorted: Vec<f64> = (1..=rows).map(|i| i as f64 / (rows + 1) as f64).collect();
    normal::quantiles(&mut sorted);
    let length = sorted.iter().map(|score| score * score).sum::<f64>().sqrt();
    scale(&mut sorted, 1.0 / length.max(f64::MIN_POSITIVE));
    let (mut scores, draws) = (Dense::zeros([dim, rows])?, Draws::new(seed, 0, &[])?);
    cx.for_each(Rows::new(&mut scores.data, rows), Cost::scalar(8 * rows), |first, run, _| {
        let mut uniforms =
            draws.address(OWNER, 1, first * rows).uniforms::<f64>(Purpose::Categorical);
        for scores in run.data.chunks_exact_mut(rows) {
            scores.copy_from_slice(&sorted);
            for (i, u) in uniforms.take(rows)[..rows].iter().enumerate() {
                scores.swap(i, ((u * (i + 1) as f64) as usize).min(i));
            }
        }
        Ok(())
    })?;
    Ok(scores)
}

/// C⁻¹ = Cᵀ R⁻¹, or the identity if there are too few observations for R to have an inverse.
fn whitening(cx: &Context, scores: &Dense) -> Result<Dense> {
    let (dim, mut ln_det) = (scores.rows, [0.0]);
    let mut chance = Dense::product(cx, scores.view(), scores.view().transposed())?;
    (0..dim).for_each(|k| chance[k][k] = 1.0);
    let matrices = Matrices { data: &chance.data, starts: &[0], symmetric: false };
    let (mut root, mut inverse) = (Dense::zeros([dim, dim])?, Dense::zeros([dim, dim])?);
    let mut factorizer = Factorizer::new(dim);
    factorizer.cholesky(cx, matrices, &mut ln_det, &mut root.data)?;
    factorizer.invert(cx, matrices, &mut ln_det, &mut inverse.data)?;
    match scores.columns > dim && ln_det[0] > f64::NEG_INFINITY {
        true => Dense::product(cx, root.view().transposed(), inverse.view()),
        false => Dense::from_fn([dim, dim], |i, j| f64::from(i == j)),
    }
}

/// The places of so many numbers, from that of the least on.
fn order(count: usize, number: impl Fn(usize) -> f64) -> Result<impl Iterator<Item = usize>> {
    let mut keys: Vec<u128> = zeroed(count)?;
    for (i, key) in keys.iter_mut().enumerate() {
        // Flipping the sign bit, and the other bits of a negative number, puts bits in its order.
        let bits = number(i).to_bits();
        let flipped = bits ^ if bits >> 63 == 1 { u64::MAX } else { 1 << 63 };
        *key = u128::from(flipped) << 64 | i as u128;
    }
    keys.sort_unstable();
    Ok(keys.into_iter().map(|key| key as u64 as usize))
}
