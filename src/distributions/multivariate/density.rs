//! The log-densities, with c the log-normaliser of [`student`](super::student):
//!
//! ```text
//! normal:      c − ln det L − ‖y‖²/2
//! Student-t:   c(ν) − ln det L − (ν + d)/2 · ln(1 + ‖y‖²/ν)
//! ```

use super::Multivariate;
use super::student::{Constants, ln_1p_of_square, normal_log_normalizer};
use super::whitening::{Positions, Whitener};
use crate::batch::{BroadcastIndex, Context, Rows, Traversal};
use crate::error::Result;
use crate::family::Values;
use crate::math::{Float, Slot, Wide, pack_starts, vectorized};

impl<T: Float> Multivariate<T> {
    pub(super) fn log_densities(
        &self,
        cx: &Context,
        values: &Values<T>,
        out: &mut [Slot<T>],
    ) -> Result<()> {
        cx.for_each(Rows::new(out, 1), self.vector_cost(), |first, run, cx| {
            let mut student = StudentTerms::new(self, &Traversal::natural(values.shape), first);
            Whitener::new(self, values, first).for_each_block(
                cx,
                run.data.len(),
                |block, places| match &mut student {
                    Some(student) => self.score_student(block, student, places, run.data),
                    None => self.score_normal(block, places, run.data),
                },
            )
        })
    }

    fn score_normal(&self, block: &Whitener<T>, places: Positions, out: &mut [Slot<T>]) {
        let normalizer = normal_log_normalizer(self.dim);
        for (i, (&factor, square)) in block.factor_numbers.iter().zip(&block.squares).enumerate() {
            let half_square = match square.wide() {
                square if block.is_ordinary || square.is_finite() => square / 2.0,
                _ => block.length(i) / 2.0 * block.length(i),
            };
            out[places.of(i)].set(T::of(normalizer - self.ln_dets[factor] - half_square));
        }
    }

    fn score_student(
        &self,
        block: &Whitener<T>,
        terms: &mut StudentTerms,
        places: Positions,
        out: &mut [Slot<T>],
    ) {
        terms.update(block);
        let (half_dim, terms) = (self.dim as f64 / 2.0, terms.constants.iter().zip(&terms.logs));
        for (i, (&factor, (constants, log))) in block.factor_numbers.iter().zip(terms).enumerate() {
            let fall = match constants.is_normal {
                true => block.length(i) / 2.0 * block.length(i),
                false => (constants.df / 2.0 + half_dim) * log,
            };
            out[places.of(i)].set(T::of(constants.log_normalizer - self.ln_dets[factor] - fall));
        }
    }
}

/// What depends on ν, for each vector of a block.
pub(super) struct StudentTerms<'a> {
    table: &'a [Constants],
    index: BroadcastIndex,
    numbers: Vec<usize>,
    pub dfs: Vec<f64>,
    pub constants: Vec<Constants>,
    /// ln(1 + ‖y‖²/ν).
    pub logs: Vec<f64>,
}

impl<'a> StudentTerms<'a> {
    /// For a `traversal` from result `first` on, if the `family` has degrees of freedom.
    pub fn new<T: Float>(
        family: &'a Multivariate<T>,
        traversal: &Traversal,
        first: usize,
    ) -> Option<Self> {
        let degrees = family.degrees.as_ref()?;
        let (table, index) = (&degrees.constants, traversal.index(&degrees.df.layout, first));
        let (numbers, dfs, constants, logs) = Default::default();
        Some(Self { table, index, numbers, dfs, constants, logs })
    }

    /// Goes on to the block that has just been whitened.
    pub fn update<T: Float>(&mut self, whitener: &Whitener<T>) {
        let Self { table, index, numbers, dfs, constants, logs } = self;
        if whitener.block.update(index, numbers) {
            constants.clear();
            constants.extend(numbers.iter().map(|&number| table[number]));
            dfs.clear();
            dfs.extend(constants.iter().map(|constants| constants.df));
        }
        logs.resize(whitener.factor_numbers.len(), 0.0);
        let squares = &whitener.squares;
        let all_finite = vectorized!(|simd| {
            let mut finite = Wide::zero(simd).eq(0.0);
            for at in pack_starts(logs) {
                let ratio = Wide::load_widened(simd, &squares[at..]) / Wide::load(simd, &dfs[at..]);
                finite = finite & ratio.le(f64::MAX);
                ratio.ln_1p().store(&mut logs[at..]);
            }
            finite.all()
        });
        if !all_finite {
            for i in (0..logs.len()).filter(|&i| !(squares[i].wide() / dfs[i]).is_finite()) {
                logs[i] = match whitener.length(i) {
                    f64::INFINITY => 2.0 * whitener.ln_of_infinite_length(i) - libm::log(dfs[i]),
                    length => ln_1p_of_square(length, dfs[i]),
                };
            }
        }
    }
}
