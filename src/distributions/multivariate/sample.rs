//! Draws: of the two distributions, and of data under each factor that a matrix law draws.
//!
//! Vector n takes the normals from place n·d of their stream, and gamma variate number n.

use std::f64::consts::SQRT_2;

use super::Multivariate;
use super::product::{Left, Right, multiply};
use crate::batch::{
    BroadcastIndex, Constraint, Context, Cost, Layout, Rows, View, clear, count, join, zeroed,
};
use crate::distributions::matrices::write_factors;
use crate::error::Result;
use crate::family::calls::{Out, draws_shape};
use crate::family::{MatrixLaw, RowBlock};
use crate::math::{Float, Pack, Slot, lanewise, unrolled, vectorized};
use crate::random::gamma::GammaRoots;
use crate::random::{Address, Draws, Owner, Purpose, Reader};

const NORMAL: Owner = Owner(5);
const STUDENT_T: Owner = Owner(6);
const DATA: Owner = Owner(7);

/// The vectors that are made at once.
fn block_length(dim: usize) -> usize {
    (4096 / dim).max(4).next_multiple_of(4)
}

fn draw_cost<T>(dim: usize) -> Cost {
    Cost::variates::<T>(dim) + Cost::multiply_adds::<T>(dim * (dim + 16))
}

impl<T: Float> Multivariate<T> {
    pub(super) fn draw(&self, cx: &Context, draws: &Draws, out: &mut [Slot<T>]) -> Result<()> {
        let (dim, shape, transposes) = (self.dim, draws_shape(self, draws), self.transposes(cx)?);
        let owner = if self.degrees.is_some() { STUDENT_T } else { NORMAL };
        cx.for_each(Rows::new(out, dim), draw_cost::<T>(dim), |first, run, cx| {
            let address = draws.address(owner, count(&self.batch.shape), first);
            let mut sampler = VectorSampler::new(dim, address, self.factors.index(&shape, first));
            let mut dfs = self.degrees.as_ref().map(|degrees| degrees.df.gather(&shape, first));
            let mut locs = self.loc.gather(&join(&shape, &[dim]), first * dim);
            for out in run.data.chunks_mut(block_length(dim) * dim) {
                let out = clear(cx, out)?;
                sampler.fill(
                    cx,
                    transposes,
                    dfs.as_mut().map(|dfs| dfs.take(out.len() / dim)),
                    out,
                );
                let locs = locs.take(out.len());
                lanewise!(out, |out, locs| (out + locs).min(T::HUGE).max(-T::HUGE));
            }
            Ok(())
        })
    }

    fn transposes(&self, cx: &Context) -> Result<&[T]> {
        let (size, factors) = (self.dim * self.dim, self.scale_tril.data());
        let table = self.transposes.get_or_make(|| {
            let mut table = zeroed(factors.len() + T::LANES)?;
            cx.for_each(
                Rows::new(&mut table[..factors.len()], size),
                Cost::scalar(size),
                |first, run, cx| {
                    transpose(cx, self.dim, &factors[first * size..][..run.data.len()], run.data);
                    Ok(())
                },
            )?;
            Ok(table)
        });
        Ok(table?)
    }
}

/// Writes the factors of a law's draws and, under each, so many `rows` of mean 0: normal, or
/// Student-t with `df` degrees of freedom. Each factor is used while it is still in cache.
pub fn sample_data<T: Float>(
    cx: &Context,
    law: &dyn MatrixLaw<T>,
    draws: &Draws,
    (rows, df): (usize, Option<T>),
    factors: Out<T>,
    data: Out<T>,
) -> Result<()> {
    let (dim, shape) = (law.dim(), draws_shape(law, draws));
    if let Some(df) = df {
        Constraint::PositiveOrInfinite.require(cx, &View::dense("df", &[df], &[]))?;
    }
    let factors = Rows::new(factors.zeros(cx, &join(&shape, &[dim, dim]))?, dim * dim);
    let data = Rows::new(data.zeros(cx, &join(&shape, &[rows, dim]))?, rows * dim);
    let together = (RowBlock::most_rows(dim) / dim).max(1);
    cx.for_each(
        (factors, data),
        law.row_cost() * dim + draw_cost::<T>(dim) * rows,
        |first, (factors, mut data), cx| {
            let mut source = law.factor_rows(draws, first)?;
            let mut transposes = zeroed(factors.data.len().min(together * dim * dim) + T::LANES)?;
            for (first, factors) in
                (first..).step_by(together).zip(factors.data.chunks_mut(together * dim * dim))
            {
                write_factors(cx, &mut *source, dim, factors)?;
                transpose(cx, dim, factors, &mut transposes);
                let address = draws.address(DATA, count(&law.batch().shape), first);
                let out = data.data.split_off_mut(..factors.len() / dim * rows).unwrap_or_default();
                write_rows(cx, dim, address, (rows, df), &transposes, out)?;
            }
            Ok(())
        },
    )
}

/// The data of consecutive factors, the first of which has this address.
fn write_rows<T: Float>(
    cx: &Context,
    dim: usize,
    factor: Address,
    (rows, df): (usize, Option<T>),
    transposes: &[T],
    out: &mut [T],
) -> Result<()> {
    let shape = [out.len() / (rows * dim).max(1), rows];
    cx.for_each(Rows::new(out, dim), draw_cost::<T>(dim), |first, run, cx| {
        let factors = Layout::dense(&[shape[0], 1]).index(&shape, first);
        let mut sampler = VectorSampler::new(dim, factor.part(rows, first), factors);
        let dfs = df.map(|df| vec![df; block_length(dim).min(run.data.len() / dim)]);
        for out in run.data.chunks_mut(block_length(dim) * dim) {
            sampler.fill(cx, transposes, dfs.as_ref().map(|dfs| &dfs[..out.len() / dim]), out);
        }
        Ok(())
    })
}

/// Writes the upper triangle of √2 · Lᵀ for each factor. The √2 makes up for the normals' variance.
fn transpose<T: Float>(cx: &Context, dim: usize, factors: &[T], out: &mut [T]) {
    if dim >= T::LANES {
        let pairs = factors.chunks_exact(dim * dim).zip(out.chunks_exact_mut(dim * dim));
        return pairs.for_each(|(factor, out)| transpose_by_packs(cx, dim, factor, out));
    }
    unrolled!(
        dim,
        for (factor, out) in factors.chunks_exact(dim * dim).zip(out.chunks_exact_mut(dim * dim)) {
            for (j, row) in cx.rows(dim).zip(factor.chunks_exact(dim)) {
                for (k, &entry) in row[..=j].iter().enumerate() {
                    out[k * dim + j] = (entry * T::of(SQRT_2)).within(-T::HUGE, T::HUGE);
                }
            }
        }
    );
}

/// The same for one factor, a pack of rows and a quarter of a pack of columns at a time. The last
/// of each overlap the ones before.
fn transpose_by_packs<T: Float>(cx: &Context, dim: usize, factor: &[T], out: &mut [T]) {
    debug_assert!(dim >= T::LANES);
    vectorized!(|simd| for panel in cx.rows(dim.div_ceil(T::LANES)) {
        let top = (panel * T::LANES).min(dim - T::LANES);
        for k in (0..top + T::LANES).step_by(T::QUARTER).map(|k| k.min(dim - T::QUARTER)) {
            let columns = Pack::columns(simd, |lane| &factor[(top + lane) * dim + k..]);
            for (k, column) in (k..k + T::QUARTER).zip(columns) {
                (column * SQRT_2).min(T::HUGE).max(-T::HUGE).store(&mut out[k * dim + top..]);
            }
        }
    });
}

/// Consecutive vectors of mean 0.
struct VectorSampler<T> {
    dim: usize,
    /// The number of each vector's factor.
    factors: BroadcastIndex,
    numbers: Vec<usize>,
    normals: Reader<T>,
    gammas: GammaRoots<T>,
    stretches: Vec<T>,
}

impl<T: Float> VectorSampler<T> {
    fn new(dim: usize, first: Address, factors: BroadcastIndex) -> Self {
        let normals = first.part(dim, 0).normals(Purpose::Direction);
        Self {
            dim,
            factors,
            numbers: Vec::new(),
            normals,
            gammas: GammaRoots::new(first),
            stretches: Vec::new(),
        }
    }

    /// L z, for each vector of `out`, and stretched if each has degrees of freedom.
    fn fill(&mut self, cx: &Context, transposes: &[T], dfs: Option<&[T]>, out: &mut [T]) {
        let (dim, vectors) = (self.dim, out.len() / self.dim);
        self.factors.steps(vectors, &mut self.numbers);
        let normals = self.normals.take(out.len());
        let left =
            Left { data: normals, rows: vectors, terms: dim, row_stride: dim, term_stride: 1 };
        let right = Right { data: transposes, numbers: &self.numbers, width: dim, is_upper: true };
        multiply(cx, left, right, out);
        if let Some(dfs) = dfs {
            self.stretch(dfs, out);
        }
    }

    /// Multiplies each vector by √(ν / χ²(ν)) = √(ν/2) / √Gamma(ν/2). That stops where the vector's
    /// y would overflow, so that every draw has a density.
    fn stretch(&mut self, dfs: &[T], out: &mut [T]) {
        let (dim, longest) = (self.dim, T::HUGE / (16.0 * (self.dim as f64).sqrt()));
        self.gammas.set_shapes(dfs.len(), |shapes| lanewise!(shapes, |dfs| dfs.min(T::HUGE) * 0.5));
        self.stretches.resize(dfs.len().next_multiple_of(T::LANES), T::ZERO);
        self.gammas.draw(dfs.len(), &mut self.stretches);
        let roots = &mut self.stretches[..dfs.len()];
        lanewise!(roots, |roots, dfs| {
            dfs.le(T::HUGE).select((dfs.sqrt() / (roots * SQRT_2)).min(longest), 1.0)
        });
        vectorized!(|_simd| unrolled!(
            dim,
            for (vector, &stretch) in out.chunks_exact_mut(dim).zip(&*roots) {
                vector.iter_mut().for_each(|x| *x = (*x * stretch).within(-T::HUGE, T::HUGE));
            }
        ));
    }
}
