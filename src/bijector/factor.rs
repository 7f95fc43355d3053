//! The maps onto Cholesky factors. Rows are independent, so they are taken a block at a time,
//! whether that is many small factors or a part of a large one.

use super::Bijector;
use crate::batch::{BLOCK, Output, Pulse, Rows, View, Violation, count, fill, join};
use crate::error::Result;
use crate::math::{Pack, Real, Simd, hypot, lanewise, vectorized};

/// Row k of one point. Each slice has k + 1 numbers, of which the last is for the diagonal.
struct Row<'a, T> {
    k: usize,
    ln_scale: T,
    tanh: &'a [T],
    ln_cosh: &'a [T],
    /// The length of the factor's row from each entry on.
    remainders: &'a [T],
}

/// Row k of a thread's point number `point`, whose input starts at `offset`.
#[derive(Clone, Copy)]
struct Place {
    point: usize,
    offset: usize,
    k: usize,
}

impl Bijector {
    /// Shares out the points of `shape`, and calls `visit(first, places, out, room)` on blocks of
    /// their rows. A thread's `out` starts at point `first`, and `room` is its to keep.
    fn each_block<T: Real, R: Default>(
        &self,
        (input, shape): (&View<T>, &[usize]),
        (out, event): (&mut dyn Output<T>, &[usize]),
        visit: impl Fn(usize, &[Place], &mut [T], &mut R, &Pulse) -> Result<()> + Sync,
    ) -> Result<()> {
        let (walk, width) = (input.layout.over(shape), count(event));
        let out = Rows::new(out.reserve(&join(shape, event))?, width);
        fill(out, 10.0 + 6.0 * self.size() as f64, |first, run, pulse| {
            let (mut offsets, mut room) = (walk.from(first), R::default());
            let (mut places, mut entries) = (Vec::new(), 0);
            for point in 0..run.data.len() / width {
                let offset = offsets.step();
                for k in pulse.rows(self.dim()) {
                    places.push(Place { point, offset, k });
                    entries += k + 1;
                    if entries >= BLOCK {
                        visit(first, &places, run.data, &mut room, pulse)?;
                        places.clear();
                        entries = 0;
                    }
                }
            }
            visit(first, &places, run.data, &mut room, pulse)
        })
    }

    /// Calls `visit(position, row, out, total)` on each row of each x, with the point's own `out`
    /// and a `total` that starts each point at 0.
    fn each_row<T: Real>(
        &self,
        (x, shape): (&View<T>, &[usize]),
        (out, event): (&mut dyn Output<T>, &[usize]),
        visit: impl Fn(usize, Row<T>, &mut [T], &mut f64) + Sync,
    ) -> Result<()> {
        let width = count(event);
        let ln_scale = |place: &Place| {
            if self.log_scales() > 0 { x.data[place.offset + place.k] } else { T::ZERO }
        };
        self.each_block(
            (x, shape),
            (out, event),
            |first, places, out, room: &mut ([Vec<T>; 3], f64), pulse| {
                let ([tanh, ln_cosh, remainders], total) = room;
                tanh.clear();
                for place in places {
                    tanh.extend(x.data[place.offset..][self.row(place.k)].iter().chain(&[T::ZERO]));
                }
                ln_cosh.resize(tanh.len(), T::ZERO);
                ln_cosh_and_tanh(tanh, ln_cosh, pulse);
                remainders.clear();
                // A log-Jacobian, which is one number, needs none.
                for place in places.iter().filter(|_| !event.is_empty()) {
                    let (mut ln, start) = (ln_scale(place).wide(), remainders.len());
                    remainders.extend(ln_cosh[start..][..=place.k].iter().map(|ln_cosh| {
                        let before = ln;
                        ln -= ln_cosh.wide();
                        T::of(before)
                    }));
                }
                lanewise!(remainders, |remainders| bounded_exp(remainders));
                let mut start = 0;
                for place @ &Place { point, k, .. } in places {
                    let remainders = remainders.get(start..=start + k).unwrap_or_default();
                    let (tanh, ln_cosh) = (&tanh[start..][..=k], &ln_cosh[start..][..=k]);
                    if k == 0 {
                        *total = 0.0;
                    }
                    let row = Row { k, ln_scale: ln_scale(place), tanh, ln_cosh, remainders };
                    visit(first + point, row, &mut out[point * width..][..width], total);
                    start += k + 1;
                }
                Ok(())
            },
        )
    }

    pub(super) fn factors<T: Real>(&self, x: &View<T>, out: &mut dyn Output<T>) -> Result<()> {
        self.each_row(
            (x, x.shape()),
            (out, self.event_shape()),
            |_, Row { k, tanh, remainders, .. }, out, _| {
                let out = &mut out[k * self.dim()..][..self.dim()];
                for ((out, &tanh), &remainder) in out.iter_mut().zip(tanh).zip(remainders) {
                    *out = tanh * remainder;
                }
                out[k] = remainders[k].within(T::TINY, T::HUGE);
                out[k + 1..].fill(T::ZERO);
            },
        )
    }

    pub(super) fn factor_log_det_jacobians<T: Real>(
        &self,
        x: &View<T>,
        out: &mut dyn Output<T>,
    ) -> Result<()> {
        self.each_row(
            (x, x.shape()),
            (out, &[]),
            |_, Row { k, ln_scale, ln_cosh, .. }, out, total| {
                let terms = ln_cosh[..k]
                    .iter()
                    .enumerate()
                    .map(|(j, ln)| self.sech_power(k, j) * ln.wide());
                *total += Self::sigma_power(k) * ln_scale.wide() - terms.sum::<f64>();
                out[0] = T::of(*total);
            },
        )
    }

    pub(super) fn factor_vjps<T: Real>(
        &self,
        x: &View<T>,
        cotangent: &View<T>,
        shape: &[usize],
        out: &mut dyn Output<T>,
    ) -> Result<()> {
        let walk = cotangent.layout.over(shape);
        self.each_row(
            (x, shape),
            (out, &[self.size()]),
            |position, Row { k, tanh, remainders, .. }, out, _| {
                let g = &cotangent.data[walk.offset(position) + k * self.dim()..][..=k];
                // Σ cotangent · entry over the entries to the right, which all hold sech xₖⱼ.
                let mut right = g[k].wide() * remainders[k].wide();
                for (j, out) in out[self.row(k)].iter_mut().enumerate().rev() {
                    let [g, tanh, before, after] =
                        [g[j], tanh[j], remainders[j], remainders[j + 1]].map(T::wide);
                    let sech = if before == 0.0 { 0.0 } else { after / before };
                    *out = T::of(g * sech * after - tanh * right);
                    right += g * tanh * before;
                }
                if self.log_scales() > 0 {
                    out[k] = T::of(right);
                }
            },
        )
    }

    /// xₖⱼ = asinh(Lₖⱼ / the length of the row to its right), which has no 1 − y in it.
    pub(super) fn invert_factors<T: Real>(
        &self,
        factors: &View<T>,
        out: &mut dyn Output<T>,
    ) -> Result<()> {
        let (dim, size, shape) = (self.dim(), self.size(), factors.shape());
        self.each_block(
            (factors, shape),
            (out, &[size]),
            |first, places, out, room: &mut [Vec<T>; 3], pulse| {
                let entries = places.iter().map(|place| place.k + 1).sum();
                room.iter_mut().for_each(|room| room.resize(entries, T::ZERO));
                let ([x, longer, shorter], mut start) = (room, 0);
                for &Place { point, offset, k } in places {
                    let (factor, row) =
                        (&factors.data[offset..], &factors.data[offset + k * dim..][..=k]);
                    let refuse = |violation| factors.refuse(first + point, shape, violation);
                    if k == 0 {
                        vectorized!(|simd| self.support.verify_matrix(simd, factor, dim, pulse))
                            .map_err(refuse)?;
                    }
                    if row[k] == T::ZERO {
                        return Err(refuse(Violation::entry(
                            &[k, k],
                            row[k],
                            "it must be positive",
                        )));
                    }
                    let mut length = row[k].wide();
                    for (at, &entry) in (start..start + k).zip(row).rev() {
                        (x[at], shorter[at]) = (entry, T::of(length));
                        length = hypot(length, entry.wide()).min(T::HUGE);
                        longer[at] = T::of(length);
                    }
                    // The diagonal's place takes σ, marked by a shorter length of 0.
                    (x[start + k], longer[start + k], shorter[start + k]) =
                        (T::ZERO, T::of(length), T::ZERO);
                    start += k + 1;
                }
                lanewise!(x, |x, longer, shorter| {
                    let (sinh, is_scale) = (x.abs() / shorter, shorter.eq(0.0));
                    let (small, cosine) = (sinh.lt(1.0), x.abs() / longer);
                    let ln = small
                        .select(sinh * (1.0 + cosine / (1.0 + shorter / longer)), cosine)
                        .ln_1p();
                    let rest = (!small).keep(longer.ln_ratio(is_scale.select(1.0, shorter)));
                    is_scale.select(rest, (ln + rest).copysign(x))
                });
                let mut x = &x[..];
                for &Place { point, k, .. } in places {
                    let out = &mut out[point * size..][..size];
                    out[self.row(k)].copy_from_slice(&x[..k]);
                    if self.log_scales() > 0 {
                        out[k] = x[k];
                    }
                    x = &x[k + 1..];
                }
                Ok(())
            },
        )
    }
}

/// exp x, but at most the largest number.
#[inline(always)]
pub(super) fn bounded_exp<T: Real, S: Simd>(x: Pack<T, S>) -> Pack<T, S> {
    let exp = x.exp();
    exp.gt(T::HUGE).select(T::HUGE, exp)
}

/// Replaces `x` by tanh x, and writes ln cosh x.
pub fn ln_cosh_and_tanh<T: Real>(x: &mut [T], ln_cosh: &mut [T], pulse: &Pulse) {
    vectorized!(|simd| for at in pulse.steps(x.len(), T::LANES) {
        let (ln, tanh) = Pack::load(simd, &x[at..]).ln_cosh();
        ln.store(&mut ln_cosh[at..]);
        tanh.store(&mut x[at..]);
    });
}
