//! Draws: of the two distributions, and of data under each factor that a matrix distribution draws.
//!
//! Vector n takes the normals from place n·d of their stream, and gamma variate number n.

use std::f64::consts::SQRT_2;
use std::ops::Range;

use super::Multivariate;
use crate::batch::{
    BroadcastIndex, Constraint, Context, Cost, Layout, Rows, View, clear, count, join, zeroed,
};
use crate::distributions::matrices::write_factors;
use crate::error::{Error, Result};
use crate::family::calls::{Out, draws_shape};
use crate::family::{MatrixLaw, RowBlock};
use crate::linalg::thresholds::TRANSPOSE_FOR_ONE_VECTOR;
use crate::linalg::{Matrix, Triangle, multiply_each, multiply_mapped, transpose_each};
use crate::math::{Float, Slot, lanewise, unrolled, vectorized};
use crate::random::gamma::GammaRoots;
use crate::random::{Address, Draws, Owner, Purpose, Reader};

const NORMAL: Owner = Owner(5);
const STUDENT_T: Owner = Owner(6);
const DATA: Owner = Owner(7);
/// In the data of one draw, so that every draw's have addresses in the stream.
const MOST_NUMBERS: u64 = 1 << 55;

/// The vectors that are made at once. Long ones are enough to repay reading their factor.
fn block_length(dim: usize) -> usize {
    (4096 / dim).max(96)
}

/// Whether so many vectors under one factor are quicker as one matrix product than singly.
fn is_worth_a_product(dim: usize, vectors: usize) -> bool {
    vectors >= 12 && vectors * dim >= 256
}

fn draw_cost<T>(dim: usize) -> Cost {
    Cost::variates::<T>(dim) + Cost::multiply_adds::<T>(dim * (dim + 16))
}

impl<T: Float> Multivariate<T> {
    pub(super) fn draw(&self, cx: &Context, draws: &Draws, out: &mut [Slot<T>]) -> Result<()> {
        let owner = if self.degrees.is_some() { STUDENT_T } else { NORMAL };
        self.draw_mapped(cx, draws, owner, out, &|_| ())
    }

    /// Draws from the streams of any `owner`, and has `map` change each block of vectors while it
    /// is still in cache.
    pub fn draw_mapped(
        &self,
        cx: &Context,
        draws: &Draws,
        owner: Owner,
        out: &mut [Slot<T>],
        map: &(dyn Fn(&mut [T]) + Sync),
    ) -> Result<()> {
        let (dim, shape) = (self.dim, draws_shape(self, draws));
        let factors = self.factors_for(cx, &shape)?;
        let item = factors.vectors_to_share(out.len() / dim);
        cx.for_each(Rows::new(out, item * dim), draw_cost::<T>(dim) * item, |first, run, cx| {
            let first = first * item;
            let address = draws.address(owner, count(&self.batch.shape), first);
            let mut sampler = VectorSampler::new(dim, address, self.factors.index(&shape, first));
            let mut dfs = self.degrees.as_ref().map(|degrees| degrees.df.gather(&shape, first));
            let mut locs = self.loc.gather(&join(&shape, &[dim]), first * dim);
            for out in run.data.chunks_mut(block_length(dim) * dim) {
                let out = clear(cx, out)?;
                let dfs = dfs.as_mut().map(|dfs| dfs.take(out.len() / dim));
                sampler.fill(cx, factors, dfs, out)?;
                let locs = locs.take(out.len());
                lanewise!(out, |out, locs| (out + locs).min(T::HUGE).max(-T::HUGE));
                map(out);
            }
            Ok(())
        })
    }

    /// The quicker form of the factors for draws of this `shape`. Making the table of transposes
    /// takes about as long as a few vectors under each factor take without it.
    fn factors_for(&self, cx: &Context, shape: &[usize]) -> Result<Factors<'_, T>> {
        let (size, factors) = (self.dim * self.dim, self.scale_tril.data());
        let (vectors, mut index) = (count(shape), self.factors.index(shape, 0));
        let sharing = if index.stride() == 0 { index.run(vectors).1 } else { 1 };
        let is_early = || {
            let products = vectors / sharing.max(1);
            self.single_draws.add(products) + products < 8 * factors.len() / size
        };
        if is_worth_a_product(self.dim, sharing)
            || self.dim > TRANSPOSE_FOR_ONE_VECTOR && is_early()
        {
            return Ok(Factors::Lower(factors));
        }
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
        Ok(Factors::Transposed(table?))
    }
}

/// The data set under each factor: so many `rows` of mean 0, normal or else Student-t with `df`
/// degrees of freedom, of which a call makes the `wanted` ones.
pub struct DataSet<T> {
    pub rows: usize,
    pub wanted: Range<usize>,
    pub df: Option<T>,
}

/// Writes the factors of some draws, and the data under each. Each factor is used while it is still in cache.
pub fn sample_data<T: Float>(
    cx: &Context,
    law: &dyn MatrixLaw<T>,
    draws: &Draws,
    set: &DataSet<T>,
    factors: Out<T>,
    data: Out<T>,
) -> Result<()> {
    let (dim, shape, rows) = (law.dim(), draws_shape(law, draws), set.wanted.len());
    let team = law.team_size();
    let per_row = count(&law.batch().shape).saturating_mul(dim).max(1);
    Error::check_limit("rows", set.rows as i128, 0, MOST_NUMBERS / per_row as u64)?;
    if let Some(df) = set.df {
        Constraint::PositiveOrInfinite.require(cx, &View::dense("df", &[df], &[]))?;
    }
    let factors = Rows::new(factors.zeros(cx, &join(&shape, &[dim, dim]))?, team * dim * dim);
    let data = Rows::new(data.zeros(cx, &join(&shape, &[rows, dim]))?, team * rows * dim);
    let singly = dim <= TRANSPOSE_FOR_ONE_VECTOR && !is_worth_a_product(dim, rows);
    // The variates of one factor run on into those of the next only if no row is left out.
    let together = if rows < set.rows { 1 } else { (RowBlock::most_rows(dim) / dim).max(1) };
    cx.for_each(
        (factors, data),
        (law.row_cost() * dim + draw_cost::<T>(dim) * rows) * team,
        |first, (factors, mut data), cx| {
            let first = first * team;
            let mut source = law.factor_rows(draws, first)?;
            let room = factors.data.len().min(together * dim * dim) + T::LANES;
            let mut transposes = zeroed(if singly { room } else { 0 })?;
            for (first, factors) in
                (first..).step_by(together).zip(factors.data.chunks_mut(together * dim * dim))
            {
                write_factors(cx, &mut *source, dim, factors)?;
                let address = draws.address(DATA, count(&law.batch().shape), first);
                let out = data.data.split_off_mut(..factors.len() / dim * rows).unwrap_or_default();
                let mut form = Factors::Lower(factors);
                if singly {
                    transpose(cx, dim, factors, &mut transposes);
                    form = Factors::Transposed(&transposes);
                }
                write_rows(cx, dim, address, set, form, out)?;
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
    set: &DataSet<T>,
    factors: Factors<T>,
    out: &mut [T],
) -> Result<()> {
    let rows = set.wanted.len();
    let shape = [out.len() / (rows * dim).max(1), rows];
    let item = factors.vectors_to_share(out.len() / dim);
    cx.for_each(Rows::new(out, item * dim), draw_cost::<T>(dim) * item, |first, run, cx| {
        let index = Layout::dense(&[shape[0], 1]).index(&shape, first * item);
        let address = factor.part(set.rows, set.wanted.start + first * item);
        let mut sampler = VectorSampler::new(dim, address, index);
        let dfs = set.df.map(|df| vec![df; block_length(dim).min(run.data.len() / dim)]);
        for out in run.data.chunks_mut(block_length(dim) * dim) {
            sampler.fill(cx, factors, dfs.as_ref().map(|dfs| &dfs[..out.len() / dim]), out)?;
        }
        Ok(())
    })
}

/// Consecutive factors, in one of two forms that give the same draws.
#[derive(Clone, Copy)]
enum Factors<'a, T> {
    /// L, for a matrix product with all the consecutive vectors that share it.
    Lower(&'a [T]),
    /// √2 · Lᵀ, for a vector by itself. A pack of numbers to ignore follows the last.
    Transposed(&'a [T]),
}

impl<T> Factors<'_, T> {
    /// The fewest of a call's `vectors` that a thread should take.
    fn vectors_to_share(self, vectors: usize) -> usize {
        match self {
            Self::Lower(_) => (vectors / 8).clamp(24, 96),
            Self::Transposed(_) => 1,
        }
    }
}

/// Writes √2 · Lᵀ of each factor.
fn transpose<T: Float>(cx: &Context, dim: usize, factors: &[T], out: &mut [T]) {
    transpose_each(cx, dim, factors, out);
    times_root_two(&mut out[..factors.len()]);
}

/// Makes up for the normals' variance of ½.
fn times_root_two<T: Float>(entries: &mut [T]) {
    lanewise!(entries, |entries| (entries * SQRT_2).min(T::HUGE).max(-T::HUGE));
}

/// Consecutive vectors of mean 0.
struct VectorSampler<T> {
    dim: usize,
    /// The number of each vector's factor.
    factors: BroadcastIndex,
    starts: Vec<usize>,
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
            starts: Vec::new(),
            normals,
            gammas: GammaRoots::new(first),
            stretches: Vec::new(),
        }
    }

    /// L z, for each vector of `out`, and stretched if each has degrees of freedom.
    fn fill(
        &mut self,
        cx: &Context,
        factors: Factors<T>,
        dfs: Option<&[T]>,
        out: &mut [T],
    ) -> Result<()> {
        let (dim, vectors) = (self.dim, out.len() / self.dim);
        let normals = Matrix::new(self.normals.take(out.len()), vectors, dim);
        match factors {
            Factors::Lower(data) => {
                let mut done = 0;
                while done < vectors {
                    let most = if self.factors.stride() == 0 { vectors - done } else { 1 };
                    let (number, sharing) = self.factors.run(most);
                    let z = normals.block(done..done + sharing, 0..dim);
                    let factor = Matrix::square(&data[number * dim * dim..], dim)
                        .triangular(Triangle::Lower);
                    multiply_mapped(
                        cx,
                        z,
                        factor.transposed(),
                        times_root_two,
                        &mut out[done * dim..],
                    )?;
                    done += sharing;
                }
            }
            Factors::Transposed(data) => {
                self.factors.steps(vectors, &mut self.starts);
                self.starts.iter_mut().for_each(|number| *number *= dim * dim);
                multiply_each(cx, normals, data, &self.starts, out);
            }
        }
        lanewise!(out, |out| out.min(T::HUGE).max(-T::HUGE));
        if let Some(dfs) = dfs {
            self.stretch(dfs, out);
        }
        Ok(())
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
