//! Probabilities, moments and modes.

use super::CategoricalBatch;
use super::weights::Given;
use crate::batch::{Block, Gather, Layout, Pulse, Rows, Workspace, clear, fill, join, map, sweep};
use crate::distributions::family::Out;
use crate::error::Result;
use crate::math::{Pack, Real, Simd, hypot, specialized, vectorized};

/// A number for each category.
#[derive(Clone, Copy, PartialEq)]
pub enum PerCategory {
    Probs,
    NormalizedLogits,
    LnWeights,
    /// Of a one-hot vector, as is the next.
    Variance,
    Stddev,
}

impl<T: Real> CategoricalBatch<T> {
    pub fn per_category(&self, quantity: PerCategory, out: Out<T>) -> Result<()> {
        let out = out.reserve(&join(&self.rows.shape, &[self.count]))?;
        self.write_per_category(quantity, &self.rows, out)
    }

    pub(super) fn write_per_category(
        &self,
        quantity: PerCategory,
        rows: &Layout,
        out: &mut [T],
    ) -> Result<()> {
        let (k, packing, walk, rests) =
            (self.count, self.for_writing, rows.over(&rows.shape), self.rests()?);
        let totals =
            if quantity == PerCategory::NormalizedLogits { self.ln_totals()? } else { rests };
        fill(Rows::new(out, k), self.row_cost(), |first, run, pulse| {
            let (mut rows, mut spare) = (self.packed(packing, &walk, first), Workspace::default());
            let mut totals = Gather::new(totals, &walk, first);
            for out in run.data.chunks_mut(packing.block() * k) {
                let ((x, peaks), totals) = (rows.take(out.len() / k), totals.take(out.len() / k));
                packing.write(out, &mut spare, |out| {
                    self.write_block(quantity, &x, peaks, totals, out, pulse)
                });
                if quantity != PerCategory::Stddev {
                    continue;
                }
                for (i, out) in out.chunks_exact_mut(k).enumerate() {
                    if totals[i].wide() < T::TINY / T::EPSILON {
                        // The rest has underflowed, but it is the sum of the others' variances.
                        let mode = vectorized!(|simd| mode(simd, x.vector(i), peaks[i], k, pulse));
                        let others = pulse.steps(k, 1).filter(|&j| j != mode);
                        out[mode] =
                            T::of(others.fold(0.0, |length, j| hypot(length, out[j].wide())));
                    }
                }
            }
            Ok(())
        })
    }

    /// `totals` holds ln(1 + rest) for normalised logits, and the rest otherwise.
    fn write_block(
        &self,
        quantity: PerCategory,
        x: &Block<T>,
        peaks: &[T],
        totals: &[T],
        out: &mut [T],
        pulse: &Pulse,
    ) {
        let (given, packing) = (self.given, self.for_writing);
        macro_rules! write_each {
            (|$x:ident, $peak:ident, $total:ident, $share:ident, $given:ident| $entry:expr) => {
                vectorized!(|simd| for group in packing.groups(simd, peaks.len(), pulse) {
                    let ($peak, $total) = (group.get(peaks), group.get(totals));
                    let $share = 1.0 / ($total + 1.0);
                    specialized!(
                        $given as Given,
                        Given::ALL,
                        sweep!(group, |at, $x| group.write($entry, out, at))
                    );
                })
            };
        }
        match quantity {
            PerCategory::Probs => {
                write_each!(|x, peak, rest, share, given| given.weight(x, peak) * share)
            }
            PerCategory::NormalizedLogits | PerCategory::LnWeights => {
                let normalizer = f64::from(quantity == PerCategory::NormalizedLogits);
                write_each!(|x, peak, ln_total, _share, given| given.ln_weight(x, peak)
                    - ln_total * normalizer)
            }
            PerCategory::Variance => write_each!(|x, peak, rest, share, given| {
                let weight = given.weight(x, peak);
                weight * share * ((1.0 - weight + rest) * share)
            }),
            PerCategory::Stddev => write_each!(|x, peak, rest, share, given| {
                let weight = given.weight(x, peak);
                let (mut root, underflowed) = (weight.sqrt(), weight.lt(T::TINY));
                if underflowed.any() {
                    root = underflowed
                        .select((given.ln_weight(x, peak) * 0.5).exp_nonpositive(), root);
                }
                root * share * (1.0 - weight + rest).sqrt()
            }),
        }
    }

    /// The logits as they were given, or else normalised.
    pub fn logits(&self, out: Out<T>) -> Result<()> {
        if self.given == Given::Probs {
            return self.per_category(PerCategory::NormalizedLogits, out);
        }
        map(self.parameter.shape(), [&self.parameter.view()], out, 0.5, |[x], out| {
            out.copy_from_slice(x)
        })
    }

    /// The first likeliest label of each distribution.
    pub fn modes(&self, out: Out<i64>) -> Result<()> {
        self.write_modes(out.reserve(&self.rows.shape)?, 1, |label, out, _| out[0] = label as i64)
    }

    pub(super) fn one_hot_modes(&self, out: Out<T>) -> Result<()> {
        let out = out.reserve(&join(&self.rows.shape, &[self.count]))?;
        self.write_modes(out, self.count, |label, out, pulse| {
            clear(out, pulse);
            out[label] = T::ONE;
        })
    }

    fn write_modes<O: Send>(
        &self,
        out: &mut [O],
        width: usize,
        write: impl Fn(usize, &mut [O], &Pulse) + Sync,
    ) -> Result<()> {
        let (k, walk) = (self.count, self.rows.over(&self.rows.shape));
        fill(Rows::new(out, width), 5.0 + (k + width) as f64 / 8.0, |first, run, pulse| {
            vectorized!(|simd| {
                let (data, peaks, mut rows) =
                    (self.parameter.data(), &self.peaks[..], walk.from(first));
                for out in run.data.chunks_exact_mut(width) {
                    let row = rows.step();
                    write(mode(simd, &data[row * k..], peaks[row], k, pulse), out, pulse);
                }
            });
            Ok(())
        })
    }

    /// NaN for each distribution: labels are names, and have no moments.
    pub fn undefined(&self, out: Out<T>) -> Result<()> {
        map::<T, T, 0>(&self.rows.shape, [], out, 0.3, |[], out| out.fill(T::of(f64::NAN)))
    }
}

/// The first of the `k` parameters that `data` starts with to equal their `peak`.
#[inline(always)]
fn mode<T: Real, S: Simd>(simd: S, data: &[T], peak: T, k: usize, pulse: &Pulse) -> usize {
    for at in pulse.steps(k, T::LANES) {
        let found = Pack::load(simd, &data[at..]).eq(Pack::splat(simd, peak)).bits();
        if found != 0 {
            return (k - 1).min(at + found.trailing_zeros() as usize);
        }
    }
    0
}
