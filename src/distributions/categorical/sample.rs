//! Drawing by inversion: a label is the number of running sums of weights at or below u · total.
//!
//! The sums and the 52-bit u are `f64` in either precision. The sums of a row are made as they
//! are needed, or kept in a table, perhaps with a guide into it; the labels are the same.

use super::CategoricalBatch;
use super::sums::{PIECE, Summer};
use crate::batch::{
    BLOCK, Cache, Demand, Offsets, Pulse, Rows, Walk, clear, count, fill, join, zeroed,
};
use crate::distributions::family::{Family, Out};
use crate::error::Result;
use crate::math::Real;
use crate::random::{Draws, Purpose, Reader};

/// What a batch keeps to speed up its draws.
#[derive(Debug, Default)]
pub struct Tables {
    labels: Demand,
    /// The running sums of each stored row.
    sums: Cache<Vec<f64>>,
    /// For each stored row, the labels of u = 0, 1/cells, …, 1.
    guide: Cache<Vec<u32>>,
}

/// u < 1 puts the target below the total, so the last sum need not be looked at.
#[inline(always)]
fn search(sums: &[f64], u: f64, candidates: std::ops::Range<usize>) -> usize {
    let target = u * sums[sums.len() - 1];
    candidates.start + sums[candidates].partition_point(|&sum| sum <= target)
}

/// The tables that one call uses.
#[derive(Clone, Copy)]
enum Method<'a> {
    Unkept,
    Sums(&'a [f64]),
    Guided(&'a [f64], &'a [u32]),
}

impl<T: Real> CategoricalBatch<T> {
    fn sums(&self) -> Result<&[f64]> {
        let sums = self.tables.sums.get_or_make(|| {
            let (walk, mut sums) = (
                self.stored_rows().over(&[self.peaks.len()]),
                zeroed(self.parameter.data().len())?,
            );
            fill(Rows::new(&mut sums, self.count), 3.0 * self.row_cost(), |first, run, pulse| {
                let mut summer = Summer::new(self, &walk, first);
                run.data
                    .chunks_mut(self.for_writing.block() * self.count)
                    .for_each(|out| summer.fill(out, pulse));
                Ok(())
            })?;
            Ok(sums)
        });
        Ok(sums?)
    }

    /// Enough that most draws need no search, while they fit in cache. A power of two, so that
    /// u · cells is exact.
    fn cells(&self) -> usize {
        (16 * self.count)
            .min(2 * self.count.max(1 << 15))
            .next_power_of_two()
            .clamp(1 << 10, 1 << 20)
    }

    fn guide(&self) -> Result<&[u32]> {
        let (sums, cells) = (self.sums()?, self.cells());
        let guide = self.tables.guide.get_or_make(|| {
            let mut guide = zeroed(self.peaks.len() * (cells + 1))?;
            let cost = 3.0 * (cells + self.count) as f64;
            fill(Rows::new(&mut guide, cells + 1), cost, |first, run, pulse| {
                let rows = sums[first * self.count..].chunks_exact(self.count);
                for (guide, sums) in run.data.chunks_exact_mut(cells + 1).zip(rows) {
                    // Cell c gets the number of sums at or below c · width. Mark each count in
                    // the first cell that has it, then carry the counts to the right.
                    let width = sums[self.count - 1] / cells as f64;
                    for (label, sum) in (1..).zip(pulse.steps(self.count - 1, 1).map(|j| sums[j])) {
                        let cell = (sum / width) as i64;
                        let cell = cell + i64::from(cell as f64 * width < sum);
                        let cell = cell - i64::from(cell > 0 && (cell - 1) as f64 * width >= sum);
                        guide[cells.min(cell as usize)] = label;
                    }
                    guide.iter_mut().fold(0, |before, label| {
                        *label = before.max(*label);
                        *label
                    });
                }
                Ok(())
            })?;
            Ok(guide)
        });
        Ok(guide?)
    }

    /// Makes the tables that `labels` more labels are worth.
    fn method(&self, labels: usize) -> Result<Method<'_>> {
        if let Some((sums, guide)) = self.tables.sums.get().zip(self.tables.guide.get()) {
            return Ok(Method::Guided(sums, guide));
        }
        let (rows, earlier) = (self.peaks.len(), self.tables.labels.add(labels));
        // Earlier calls may pay for a guide of a few megabytes. A larger one is no larger than the
        // result of the call that makes it.
        if labels.saturating_add(earlier.min(1 << 19)) / self.cells() >= rows.div_ceil(2) {
            Ok(Method::Guided(self.sums()?, self.guide()?))
        } else if earlier > 0 || labels > rows {
            Ok(Method::Sums(self.sums()?))
        } else {
            Ok(Method::Unkept)
        }
    }

    /// The label that a uniform `u` gives the first distribution.
    pub fn label_of(&self, u: f64) -> Result<usize> {
        Ok(search(&self.sums()?[..self.count], u, 0..self.count - 1))
    }

    /// Draws labels, and has `write(labels, out, pulse)` turn each block into `width` numbers each.
    fn draw<O: Send>(
        &self,
        draws: &Draws,
        (out, width): (&mut [O], usize),
        write: impl Fn(&[u32], &mut [O], &Pulse) + Sync,
    ) -> Result<()> {
        let (method, walk) =
            (self.method(out.len() / width)?, self.rows.over(&self.draws_shape(draws)));
        let cost = match method {
            Method::Unkept => 2.0 * self.row_cost(),
            Method::Sums(_) => 3.0 + 2.0 * f64::from(self.count.ilog2()),
            Method::Guided(..) => 3.0,
        };
        fill(Rows::new(out, width), cost + width as f64 / 2.0, |first, run, pulse| {
            let mut labeller = Labeller::new(self, method, draws, &walk, first);
            let mut labels = vec![0; BLOCK.min(run.data.len() / width)];
            for out in run.data.chunks_mut(BLOCK * width) {
                let labels = &mut labels[..out.len() / width];
                labeller.fill(labels, pulse)?;
                write(labels, out, pulse);
            }
            Ok(())
        })
    }

    pub fn sample_labels<L: TryFrom<u32> + Default + Send>(
        &self,
        draws: &Draws,
        out: Out<L>,
    ) -> Result<()> {
        self.draw(draws, (out.reserve(&self.draws_shape(draws))?, 1), |labels, out, _| {
            out.iter_mut()
                .zip(labels)
                .for_each(|(out, &label)| *out = label.try_into().unwrap_or_default());
        })
    }

    pub(super) fn sample_one_hot(&self, draws: &Draws, out: Out<T>) -> Result<()> {
        let out = out.reserve(&join(&self.draws_shape(draws), &[self.count]))?;
        // Short rows get their ones while they are in cache, and long ones are cleared in one go.
        let (k, together) = (self.count, if self.count < 64 { BLOCK / 4 } else { BLOCK });
        self.draw(draws, (out, k), |labels, out, pulse| {
            for (out, labels) in out.chunks_mut(together * k).zip(labels.chunks(together)) {
                clear(out, pulse);
                out.chunks_exact_mut(k)
                    .zip(labels)
                    .for_each(|(row, &label)| row[label as usize] = T::ONE);
            }
        })
    }
}

/// One thread's consecutive labels.
struct Labeller<'a, T: Real> {
    batch: &'a CategoricalBatch<T>,
    method: Method<'a>,
    uniforms: Reader<f64>,
    rows: Offsets<'a>,
    summer: Summer<'a, T>,
}

impl<'a, T: Real> Labeller<'a, T> {
    fn new(
        batch: &'a CategoricalBatch<T>,
        method: Method<'a>,
        draws: &Draws,
        walk: &'a Walk,
        first: usize,
    ) -> Self {
        let position = draws.position(count(batch.batch_shape()), first);
        let uniforms = Reader::uniform(draws.stream(Purpose::Categorical), position);
        Self {
            batch,
            method,
            uniforms,
            rows: walk.from(first),
            summer: Summer::new(batch, walk, first),
        }
    }

    fn fill(&mut self, labels: &mut [u32], pulse: &Pulse) -> Result<()> {
        let (k, cells, block) =
            (self.batch.count, self.batch.cells(), self.batch.for_writing.block());
        let (uniforms, mut rows) = (self.uniforms.take(labels.len()), self.rows.clone());
        match self.method {
            Method::Unkept if k > PIECE => {
                for (label, &u) in labels.iter_mut().zip(uniforms) {
                    *label = self.summer.label_of_long_row(u, pulse) as u32;
                }
            }
            Method::Unkept => {
                let mut sums = zeroed(block.min(labels.len()) * k)?;
                for (labels, uniforms) in labels.chunks_mut(block).zip(uniforms.chunks(block)) {
                    self.summer.fill(&mut sums[..labels.len() * k], pulse);
                    for ((label, &u), sums) in
                        labels.iter_mut().zip(uniforms).zip(sums.chunks_exact(k))
                    {
                        *label = search(sums, u, 0..k - 1) as u32;
                    }
                }
            }
            Method::Sums(sums) => {
                for (label, &u) in labels.iter_mut().zip(uniforms) {
                    *label = search(&sums[rows.step() * k..][..k], u, 0..k - 1) as u32;
                }
            }
            Method::Guided(sums, guide) => {
                for (label, &u) in labels.iter_mut().zip(uniforms) {
                    // The leading bits of 1 + u's fraction are ⌊u · cells⌋.
                    let fraction = (u + 1f64.next_down()).to_bits() << 12;
                    let row = rows.step();
                    let cell =
                        row * (cells + 1) + (fraction >> (64 - cells.trailing_zeros())) as usize;
                    let (low, high) = (guide[cell], guide[cell + 1]);
                    *label = if low == high {
                        low
                    } else {
                        search(&sums[row * k..][..k], u, low as usize..high as usize) as u32
                    };
                }
            }
        }
        self.rows = rows;
        Ok(())
    }
}
