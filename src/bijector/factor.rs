//! The maps onto Cholesky factors. Rows are independent, so they are taken a block at a time,
//! whether that is many small factors or a part of a large one.

use super::Bijector;
use crate::batch::{
    Arranger, BLOCK, Layout, Output, Packing, Pulse, Rows, Vectors, View, Violation, count, fill,
    join, sweep, zeroed,
};
use crate::error::Result;
use crate::math::{Pack, Real, Simd, hypot, lanewise, vectorized};

/// Row k of one point. Each slice has k + 1 numbers, of which the last is for the diagonal.
struct Row<'a, T> {
    k: usize,
    tanh: &'a [T],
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

    /// Calls `visit(position, row, out)` on each row of each x, with the point's own `out`.
    fn each_row<T: Real>(
        &self,
        (x, shape): (&View<T>, &[usize]),
        (out, event): (&mut dyn Output<T>, &[usize]),
        visit: impl Fn(usize, Row<T>, &mut [T]) + Sync,
    ) -> Result<()> {
        let width = count(event);
        let ln_scale = |place: &Place| {
            if self.log_scales() > 0 { x.data[place.offset + place.k] } else { T::ZERO }
        };
        self.each_block(
            (x, shape),
            (out, event),
            |first, places, out, room: &mut [Vec<T>; 3], pulse| {
                let [tanh, ln_cosh, remainders] = room;
                tanh.clear();
                for place in places {
                    tanh.extend(x.data[place.offset..][self.row(place.k)].iter().chain(&[T::ZERO]));
                }
                ln_cosh.resize(tanh.len(), T::ZERO);
                ln_cosh_and_tanh(tanh, ln_cosh, pulse);
                remainders.clear();
                for place in places {
                    let (mut ln, start) = (ln_scale(place).wide(), remainders.len());
                    remainders.extend(ln_cosh[start..][..=place.k].iter().map(|ln_cosh| {
                        let before = ln;
                        ln -= ln_cosh.wide();
                        T::of(before)
                    }));
                }
                lanewise!(remainders, |remainders| bounded_exp(remainders));
                let mut start = 0;
                for &Place { point, k, .. } in places {
                    let row = Row {
                        k,
                        tanh: &tanh[start..][..=k],
                        remainders: &remainders[start..][..=k],
                    };
                    visit(first + point, row, &mut out[point * width..][..width]);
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
            |_, Row { k, tanh, remainders }, out| {
                let out = &mut out[k * self.dim()..][..self.dim()];
                for ((out, &tanh), &remainder) in out.iter_mut().zip(tanh).zip(remainders) {
                    *out = tanh * remainder;
                }
                out[k] = remainders[k].within(T::TINY, T::HUGE);
                out[k + 1..].fill(T::ZERO);
            },
        )
    }

    /// A weighted sum of ln σ and ln cosh x.
    pub(super) fn factor_log_det_jacobians<T: Real>(
        &self,
        x: &View<T>,
        out: &mut dyn Output<T>,
    ) -> Result<()> {
        let (out, walk, size) = (out.reserve(x.shape())?, x.layout.over(x.shape()), self.size());
        if out.is_empty() {
            return Ok(());
        }
        // Powers are divided by a bound on their sum, so that only the result can overflow.
        let bound = (2 * (self.dim() as u64).pow(3)).next_power_of_two() as f64;
        let (mut powers, packing) = (zeroed(size)?, Packing::new::<T>(size));
        fill(Rows::new(&mut powers, 1), 0.5, |first, run, _| {
            self.write_powers(first, 1.0 / bound, run.data);
            Ok(())
        })?;
        let everywhere = Layout::dense(&[]).over(&[]);
        fill(Rows::new(out, 1), 1.0 + (size * size_of::<T>()) as f64 / 2.0, |first, run, pulse| {
            let vectors =
                |data, walk| Vectors::new(data, (walk, 1), first, Arranger::new(packing, 0.0));
            let (mut points, mut powers) = (vectors(x.data, &walk), vectors(&powers, &everywhere));
            let mut sums = packing.partials(run.data.len());
            for out in run.data.chunks_mut(packing.block()) {
                let (x, powers) = (points.take(out.len()), powers.take(out.len()));
                vectorized!(|simd| for group in packing.groups(simd, out.len(), pulse) {
                    let [sum] = sweep!(group, |_, x, powers| [
                        powers * powers.gt(0.0).select(x, x.ln_cosh().0)
                    ]);
                    group.put(sum, &mut sums);
                });
                sums.sums(out);
                lanewise!(out, |out| out * bound);
            }
            Ok(())
        })
    }

    /// The powers of the places in x from `first` on, times `scale`: positive for a ln σ, and
    /// negative for a ln cosh x.
    fn write_powers<T: Real>(&self, first: usize, scale: f64, out: &mut [T]) {
        let mut k = (2 * first.saturating_sub(self.log_scales())).isqrt();
        for (place, out) in (first..).zip(out) {
            while place >= self.row(k).end {
                k += 1;
            }
            *out = T::of(
                scale
                    * match place.checked_sub(self.log_scales()) {
                        None => Self::sigma_power(place),
                        Some(_) => -self.sech_power(k, place - self.row(k).start),
                    },
            );
        }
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
            |position, Row { k, tanh, remainders }, out| {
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
