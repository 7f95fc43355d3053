//! From a Cholesky factor back to its unconstrained vector.

use super::Bijector;
use super::factor::RowAddress;
use crate::batch::{Context, View, Violation};
use crate::error::Result;
use crate::math::{Float, hypot, lanewise};

/// For each entry of a block of rows: the entry, and the length of its row with and without it.
/// A diagonal entry stands for σ: it is 0, and has a `shorter` length of 0.
#[derive(Default)]
struct Triangles<T> {
    entries: Vec<T>,
    longer: Vec<T>,
    shorter: Vec<T>,
}

impl<T: Float> Triangles<T> {
    fn push_row(&mut self, row: &[T]) {
        let (start, k) = (self.entries.len(), row.len() - 1);
        for table in [&mut self.entries, &mut self.longer, &mut self.shorter] {
            table.resize(start + k + 1, T::ZERO);
        }
        let mut length = row[k].wide();
        for (at, &entry) in (start..start + k).zip(row).rev() {
            (self.entries[at], self.shorter[at]) = (entry, T::of(length));
            length = hypot(length, entry.wide()).min(T::HUGE);
            self.longer[at] = T::of(length);
        }
        self.longer[start + k] = T::of(length);
    }

    /// Replaces each entry by xₖⱼ = asinh(Lₖⱼ / shorter), which has no 1 − y in it, or by ln σ.
    fn unconstrain(&mut self) {
        let Self { entries, longer, shorter } = self;
        lanewise!(entries, |entries, longer, shorter| {
            let (sinh, cosine) = (entries.abs() / shorter, entries.abs() / longer);
            let (is_small, is_scale) = (sinh.lt(1.0), shorter.eq(0.0));
            let ln =
                is_small.select(sinh * (1.0 + cosine / (1.0 + shorter / longer)), cosine).ln_1p();
            let rest = (!is_small).select_or_zero(longer.ln_ratio(is_scale.select(1.0, shorter)));
            is_scale.select(rest, (ln + rest).copysign(entries))
        });
    }
}

impl Bijector {
    pub(super) fn invert_factors<T: Float>(
        &self,
        cx: &Context,
        factors: &View<T>,
        shape: &[usize],
        out: &mut [T],
    ) -> Result<()> {
        let (dim, size) = (self.dim(), self.size());
        self.for_each_block(cx, factors, shape, (out, size), |first| {
            let (mut triangles, mut unchecked) =
                (Triangles::default(), factors.layout.index(shape, first));
            move |cx, rows, out| {
                let Triangles { entries, longer, shorter } = &mut triangles;
                [entries, longer, shorter].into_iter().for_each(Vec::clear);
                for &RowAddress { point, offset, k } in rows {
                    let row = &factors.data[offset + k * dim..][..=k];
                    if k == 0 {
                        self.support
                            .verify_run(cx, factors.data, dim, &mut unchecked, 1)
                            .map_err(|(_, why)| factors.refuse(first + point, shape, why))?;
                    }
                    if row[k] == T::ZERO {
                        let why = Violation::entry(&[k, k], row[k], "it must be positive");
                        return Err(factors.refuse(first + point, shape, why));
                    }
                    triangles.push_row(row);
                }
                triangles.unconstrain();
                let mut x = &triangles.entries[..];
                for &RowAddress { point, k, .. } in rows {
                    let out = &mut out[point * size..][..size];
                    out[self.row(k)].copy_from_slice(&x[..k]);
                    if self.log_scales() > 0 {
                        out[k] = x[k];
                    }
                    x = &x[k + 1..];
                }
                Ok(())
            }
        })
    }
}
