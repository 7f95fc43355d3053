//! Checking and factoring scales and values, each once, in `f64`.

use std::ops::Range;

use crate::batch::{BroadcastIndex, Context, Cost, Parameter, Rows, View, count, unravel, zeroed};
use crate::error::{Error, Result};
use crate::family::{Checks, Values};
use crate::linalg::{Factorizer, Matrices, add_row_sums, diagonals};
use crate::math::{Float, lanewise};
use crate::support::Support;

/// What is worked out from each matrix besides its determinant.
#[derive(Clone, Copy, PartialEq)]
pub enum Wanted {
    Nothing,
    /// Its lower Cholesky factor.
    Factor,
    Inverse,
}

/// That, for consecutive matrices.
pub struct Factors {
    /// ln det of each, or −∞ if it is not positive definite.
    pub ln_dets: Vec<f64>,
    /// A square for each, if any is wanted. That of a matrix with no factor means nothing.
    pub matrices: Vec<f64>,
}

/// An array of matrices, and how to read it.
pub struct Reading<'a, T> {
    pub values: &'a Values<'a, T>,
    pub dim: usize,
    pub support: Support,
    pub wanted: Wanted,
}

impl Factors {
    /// Room for `count` matrices.
    pub fn zeroed<T>(reading: &Reading<T>, count: usize) -> Result<Self> {
        Ok(Self { ln_dets: zeroed(count)?, matrices: zeroed(count * reading.width())? })
    }

    /// The factors of the stored matrices of a parameter, if all are in the `support`.
    pub fn of_parameter<T: Float>(
        cx: &Context,
        parameter: &Parameter<T>,
        support: Support,
    ) -> Result<Self> {
        let factors = Self::of_stored(cx, &parameter.view(), Some(support), Wanted::Factor)?;
        match factors.ln_dets.iter().position(|&ln_det| ln_det == f64::NEG_INFINITY) {
            None => Ok(factors),
            Some(position) => Err(Error::NotPositiveDefinite {
                name: parameter.name(),
                index: unravel(position, &parameter.batch().distinct),
            }),
        }
    }

    /// Reads the stored matrices of an array, and checks them if it is given their `support`.
    pub fn of_stored<T: Float>(
        cx: &Context,
        array: &View<T>,
        support: Option<Support>,
        wanted: Wanted,
    ) -> Result<Self> {
        let dim = array.shape()[array.shape().len() - 1];
        let events = array.events(&[dim, dim])?;
        let shape = &events.layout.stored_shape();
        let values = &Values { array, events, shape, checks: Checks::new::<T>(support.is_some()) };
        let support = support.unwrap_or(Support::PositiveDefinite);
        Reading { values, dim, support, wanted }.tabulate(cx, 0..count(shape))
    }
}

impl<T> Reading<'_, T> {
    /// The numbers that are kept of a matrix, besides its determinant.
    pub fn width(&self) -> usize {
        if self.wanted == Wanted::Nothing { 0 } else { self.dim * self.dim }
    }

    /// The matrices in a table.
    pub fn tile_length(&self) -> usize {
        (1usize << 18).div_ceil(1 + self.width())
    }
}

/// The matrices that a thread takes at once, so that they stay in cache.
pub fn block_length(dim: usize) -> usize {
    2048usize.div_ceil(dim * dim).next_multiple_of(Factorizer::batch(dim))
}

impl<T: Float> Reading<'_, T> {
    pub fn cost(&self) -> Cost {
        Factorizer::cost(self.dim) * if self.wanted == Wanted::Inverse { 3 } else { 1 }
    }

    /// Reads a `range` of the elements of `values.shape`, on many threads.
    pub fn tabulate(&self, cx: &Context, range: Range<usize>) -> Result<Factors> {
        let (width, block) = (self.width(), block_length(self.dim));
        let mut table = Factors::zeroed(self, range.len())?;
        let items = (Rows::new(&mut table.ln_dets, 1), Rows::new(&mut table.matrices, width));
        cx.for_each(items, self.cost(), |first, (ln_dets, matrices), cx| {
            let mut reader = MatrixReader::new(self, range.start + first);
            for (i, ln_dets) in ln_dets.data.chunks_mut(block).enumerate() {
                reader.read(cx, ln_dets, &mut matrices.data[i * block * width..])?;
            }
            Ok(())
        })?;
        Ok(table)
    }
}

/// One thread's reading of consecutive matrices.
pub struct MatrixReader<'a, T> {
    reading: &'a Reading<'a, T>,
    position: usize,
    index: BroadcastIndex,
    /// Where each matrix of the block starts.
    starts: Vec<usize>,
    factorizer: Factorizer,
    /// Their diagonals, and then the logarithms of those.
    variances: Vec<f64>,
}

impl<'a, T: Float> MatrixReader<'a, T> {
    pub fn new(reading: &'a Reading<'a, T>, first: usize) -> Self {
        Self {
            reading,
            position: first,
            index: reading.values.events.layout.index(reading.values.shape, first),
            starts: Vec::new(),
            factorizer: Factorizer::new(reading.dim),
            variances: Vec::new(),
        }
    }

    /// Reads a matrix for each of `ln_dets`. Factors leave the zeros above their diagonals alone.
    pub fn read(&mut self, cx: &Context, ln_dets: &mut [f64], out: &mut [f64]) -> Result<()> {
        let Reading { values, dim, support, wanted } = *self.reading;
        let (data, count) = (values.events.data, ln_dets.len());
        let symmetric = values.checks.validate && {
            let verdict = support.verify_run(cx, data, dim, &mut self.index.clone(), count);
            verdict.map_err(|(i, violation)| values.refuse(self.position + i, violation))?
        };
        self.position += count;
        self.index.steps(count, &mut self.starts);

        let variances = &mut self.variances;
        diagonals(dim, data, &self.starts, variances);
        let matrices = Matrices { data, starts: &self.starts, symmetric };
        let out = &mut out[..count * self.reading.width()];
        match wanted {
            Wanted::Nothing => self.factorizer.factor(cx, matrices, ln_dets, None)?,
            Wanted::Factor => self.factorizer.cholesky(cx, matrices, ln_dets, out)?,
            Wanted::Inverse => {
                self.factorizer.invert(cx, matrices, ln_dets, out)?;
                let sigmas: Vec<f64> = variances.iter().map(|variance| variance.sqrt()).collect();
                divide_both_sides(cx, dim, &sigmas, out);
            }
        }
        // Any other variance belongs to a matrix whose ln det is −∞, and must leave it so.
        lanewise!(variances, |variances| {
            (variances.gt(0.0) & variances.le(f64::MAX)).select(variances, 1.0).ln()
        });
        add_row_sums(dim, variances, ln_dets);
        Ok(())
    }
}

/// Turns each R⁻¹ into the inverse of diag(σ) · R · diag(σ).
fn divide_both_sides(cx: &Context, dim: usize, sigmas: &[f64], matrices: &mut [f64]) {
    for (matrix, sigmas) in matrices.chunks_exact_mut(dim * dim).zip(sigmas.chunks_exact(dim)) {
        for (k, row) in cx.rows(dim).zip(matrix.chunks_exact_mut(dim)) {
            row.iter_mut().zip(sigmas).for_each(|(entry, other)| *entry /= sigmas[k] * other);
        }
    }
}
