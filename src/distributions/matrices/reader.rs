//! Reading an array of matrices a block at a time: finding them, checking them and factoring them.

use crate::batch::{BroadcastIndex, Context, View};
use crate::error::Result;
use crate::linalg::{Factorizer, Matrices, add_row_sums, diagonals};
use crate::math::{Float, lanewise};
use crate::support::Support;

/// One thread's reading of consecutive matrices. A full one is X = diag(σ) · R · diag(σ), where R
/// has a unit diagonal.
pub struct MatrixReader<'a, T> {
    dim: usize,
    events: &'a View<'a, T>,
    shape: &'a [usize],
    /// What they must be in, if they are to be checked.
    support: Option<Support>,
    position: usize,
    /// Where each matrix that is yet to be read starts.
    pub index: BroadcastIndex,
    /// Where each matrix of the block starts.
    pub starts: Vec<usize>,
    /// Whether all of the block are known to be exactly symmetric.
    pub symmetric: bool,
    factorizer: Factorizer,
    diagonals: Vec<f64>,
}

impl<'a, T: Float> MatrixReader<'a, T> {
    /// Reads `events` of `dim` rows for the elements of `shape` from `first` on.
    pub fn new(
        dim: usize,
        events: &'a View<'a, T>,
        support: Option<Support>,
        shape: &'a [usize],
        first: usize,
    ) -> Self {
        let (index, factorizer) = (events.layout.index(shape, first), Factorizer::new(dim));
        let (starts, symmetric, diagonals) = Default::default();
        Self {
            dim,
            events,
            shape,
            support,
            position: first,
            index,
            starts,
            symmetric,
            factorizer,
            diagonals,
        }
    }

    /// Checks the next `count` matrices, and leaves it to the caller to move the `index` past them.
    pub fn check(&mut self, cx: &Context, count: usize) -> Result<()> {
        if let Some(support) = self.support {
            let Self { dim, events, shape, position, .. } = *self;
            let verdict = support.verify_run(cx, events.data, dim, &mut self.index.clone(), count);
            self.symmetric = verdict.map_err(|(i, why)| events.refuse(position + i, shape, why))?;
        }
        self.position += count;
        Ok(())
    }

    /// Checks the next `count` matrices, and makes them the block.
    pub fn next_block(&mut self, cx: &Context, count: usize) -> Result<()> {
        self.check(cx, count)?;
        self.index.steps(count, &mut self.starts);
        Ok(())
    }

    /// Writes ln det R of each matrix of the block, or −∞ if it is not positive definite, and R⁻¹
    /// if there is room for `inverses`.
    pub fn factor_correlations<O: Float>(
        &mut self,
        cx: &Context,
        ln_dets: &mut [f64],
        inverses: Option<&mut [O]>,
    ) -> Result<()> {
        let Self { events, symmetric, ref starts, .. } = *self;
        let matrices = Matrices { data: events.data, starts, symmetric };
        match inverses {
            Some(out) => self.factorizer.invert(cx, matrices, ln_dets, out),
            None => self.factorizer.factor(cx, matrices, ln_dets),
        }
    }

    /// Writes ln det X of each, or −∞.
    pub fn determinants(&mut self, cx: &Context, ln_dets: &mut [f64]) -> Result<()> {
        self.factor_correlations::<f64>(cx, ln_dets, None)?;
        self.add_ln_variances(ln_dets);
        Ok(())
    }

    /// Writes ln det X and the lower Cholesky factor of each, leaving the zeros above it alone.
    pub fn cholesky(&mut self, cx: &Context, ln_dets: &mut [f64], out: &mut [f64]) -> Result<()> {
        let Self { events, symmetric, ref starts, .. } = *self;
        let matrices = Matrices { data: events.data, starts, symmetric };
        self.factorizer.cholesky(cx, matrices, ln_dets, out)?;
        self.add_ln_variances(ln_dets);
        Ok(())
    }

    /// Writes ln det X and X⁻¹ of each.
    pub fn invert(&mut self, cx: &Context, ln_dets: &mut [f64], out: &mut [f64]) -> Result<()> {
        self.factor_correlations(cx, ln_dets, Some(&mut *out))?;
        let dim = self.dim;
        let sigmas = self.diagonals();
        lanewise!(sigmas, |sigmas| sigmas.sqrt());
        for (matrix, sigmas) in out.chunks_exact_mut(dim * dim).zip(sigmas.chunks_exact(dim)) {
            for (k, row) in cx.rows(dim).zip(matrix.chunks_exact_mut(dim)) {
                row.iter_mut().zip(sigmas).for_each(|(entry, other)| *entry /= sigmas[k] * other);
            }
        }
        self.add_ln_variances(ln_dets);
        Ok(())
    }

    /// The diagonal of each matrix of the block, which for a full one is σ².
    pub fn diagonals(&mut self) -> &mut [f64] {
        diagonals(self.dim, self.events.data, &self.starts, &mut self.diagonals);
        &mut self.diagonals
    }

    /// Turns each ln det R into ln det X.
    pub fn add_ln_variances(&mut self, ln_dets: &mut [f64]) {
        let (dim, variances) = (self.dim, self.diagonals());
        if variances.iter().all(|&variance| variance == 1.0) {
            return;
        }
        // Any other variance belongs to a matrix whose ln det is −∞, and must leave it so.
        lanewise!(variances, |variances| {
            (variances.gt(0.0) & variances.le(f64::MAX)).select(variances, 1.0).ln()
        });
        add_row_sums(dim, variances, ln_dets);
    }
}
