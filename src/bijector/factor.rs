//! The maps onto Cholesky factors. Rows are independent, so they are taken a block at a time,
//! whether that is many small factors or a part of a large one.

use super::{Bijector, bounded_exp};
use crate::batch::{BLOCK, Context, Cost, Rows, View};
use crate::error::Result;
use crate::math::{Float, Pack, lanewise, vectorized};

/// Row k of a run's point number `point`, whose input starts at `offset`.
#[derive(Clone, Copy)]
pub(super) struct RowAddress {
    pub point: usize,
    pub offset: usize,
    pub k: usize,
}

/// What a block of rows is made of, with k + 1 numbers for row k. The last is for the diagonal.
#[derive(Default)]
struct Stick<T> {
    x: Vec<T>,
    tanh: Vec<T>,
    ln_cosh: Vec<T>,
    /// The length of the factor's row from each entry on: σₖ · Π sech xₖᵢ over i < j.
    remainders: Vec<T>,
}

impl<T: Float> Stick<T> {
    fn break_up(&mut self, cx: &Context, bijector: &Bijector, data: &[T], rows: &[RowAddress]) {
        let Self { x, tanh, ln_cosh, remainders } = self;
        x.clear();
        for row in rows {
            x.extend(data[row.offset..][bijector.row(row.k)].iter().chain(&[T::ZERO]));
        }
        tanh.resize(x.len(), T::ZERO);
        ln_cosh.resize(x.len(), T::ZERO);
        ln_cosh_and_tanh(cx, x, ln_cosh, tanh);
        remainders.clear();
        for row in rows {
            let mut ln =
                if bijector.log_scales() > 0 { data[row.offset + row.k].wide() } else { 0.0 };
            remainders.extend(ln_cosh[remainders.len()..][..=row.k].iter().map(|ln_cosh| {
                let before = ln;
                ln -= ln_cosh.wide();
                T::of(before)
            }));
        }
        lanewise!(remainders, |remainders| bounded_exp(remainders));
    }

    /// The tanh and the remainders of each row.
    fn rows<'a>(
        &'a self,
        rows: &'a [RowAddress],
    ) -> impl Iterator<Item = (RowAddress, &'a [T], &'a [T])> {
        rows.iter().scan(0, |start, &row| {
            let own = *start..*start + row.k + 1;
            *start = own.end;
            Some((row, &self.tanh[own.clone()], &self.remainders[own]))
        })
    }
}

impl Bijector {
    /// Shares out the points of `shape`, each with `width` numbers of `out`. For each run, the
    /// visitor that `start(first)` makes is called with blocks of rows and the run's `out`.
    pub(super) fn for_each_block<
        T: Float,
        V: FnMut(&Context, &[RowAddress], &mut [T]) -> Result<()>,
    >(
        &self,
        cx: &Context,
        input: &View<T>,
        shape: &[usize],
        (out, width): (&mut [T], usize),
        start: impl Fn(usize) -> V + Sync,
    ) -> Result<()> {
        cx.for_each(Rows::new(out, width), Cost::scalar(10 + 6 * self.size()), |first, run, cx| {
            let (mut index, mut visit) = (input.layout.index(shape, first), start(first));
            let (mut rows, mut entries) = (Vec::new(), 0);
            for point in 0..run.data.len() / width {
                let offset = index.step();
                for k in cx.rows(self.dim()) {
                    rows.push(RowAddress { point, offset, k });
                    entries += k + 1;
                    if entries >= BLOCK {
                        visit(cx, &rows, run.data)?;
                        rows.clear();
                        entries = 0;
                    }
                }
            }
            visit(cx, &rows, run.data)
        })
    }

    pub(super) fn factors<T: Float>(
        &self,
        cx: &Context,
        x: &View<T>,
        shape: &[usize],
        out: &mut [T],
    ) -> Result<()> {
        let dim = self.dim();
        self.for_each_block(cx, x, shape, (out, dim * dim), |_| {
            let mut stick = Stick::default();
            move |cx, rows, out| {
                stick.break_up(cx, self, x.data, rows);
                for (row, tanh, remainders) in stick.rows(rows) {
                    write_row(tanh, remainders, &mut out[(row.point * dim + row.k) * dim..][..dim]);
                }
                Ok(())
            }
        })
    }

    pub(super) fn factor_vjps<T: Float>(
        &self,
        cx: &Context,
        x: &View<T>,
        cotangents: &View<T>,
        shape: &[usize],
        out: &mut [T],
    ) -> Result<()> {
        let (dim, size) = (self.dim(), self.size());
        self.for_each_block(cx, x, shape, (out, size), |first| {
            let (mut stick, mut index, mut start) =
                (Stick::default(), cotangents.layout.index(shape, first), 0);
            move |cx, rows, out| {
                stick.break_up(cx, self, x.data, rows);
                for (RowAddress { point, k, .. }, tanh, remainders) in stick.rows(rows) {
                    if k == 0 {
                        start = index.step();
                    }
                    let (cotangent, out) =
                        (&cotangents.data[start + k * dim..][..=k], &mut out[point * size..]);
                    let by_ln_sigma =
                        pull_back_row(cotangent, tanh, remainders, &mut out[self.row(k)]);
                    if self.log_scales() > 0 {
                        out[k] = T::of(by_ln_sigma);
                    }
                }
                Ok(())
            }
        })
    }
}

/// Lₖⱼ = tanh xₖⱼ · remainderⱼ, and the diagonal is the last remainder.
fn write_row<T: Float>(tanh: &[T], remainders: &[T], out: &mut [T]) {
    let k = tanh.len() - 1;
    for ((out, &tanh), &remainder) in out.iter_mut().zip(tanh).zip(remainders) {
        *out = tanh * remainder;
    }
    out[k] = remainders[k].within(T::TINY, T::HUGE);
    out[k + 1..].fill(T::ZERO);
}

/// Writes the derivatives of Σⱼ gⱼ Lₖⱼ by a row's x, and returns the one by ln σₖ:
///
/// ```text
/// by xₖⱼ = gⱼ · sech² xₖⱼ · remainderⱼ − tanh xₖⱼ · Σ gᵢ Lₖᵢ over i > j
/// ```
fn pull_back_row<T: Float>(g: &[T], tanh: &[T], remainders: &[T], out: &mut [T]) -> f64 {
    let k = out.len();
    let mut right = g[k].wide() * remainders[k].wide();
    for (j, out) in out.iter_mut().enumerate().rev() {
        let [g, tanh, before, after] =
            [g[j], tanh[j], remainders[j], remainders[j + 1]].map(T::wide);
        let sech = if before == 0.0 { 0.0 } else { after / before };
        *out = T::of(g * sech * after - tanh * right);
        right += g * tanh * before;
    }
    right
}

/// Writes ln cosh x and tanh x.
pub fn ln_cosh_and_tanh<T: Float>(cx: &Context, x: &[T], ln_cosh: &mut [T], tanh: &mut [T]) {
    vectorized!(|simd| for at in cx.steps(x.len(), T::LANES) {
        let both = Pack::load(simd, &x[at..]).ln_cosh();
        both.0.store(&mut ln_cosh[at..]);
        both.1.store(&mut tanh[at..]);
    });
}
