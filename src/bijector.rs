//! Maps from unconstrained vectors onto supports, for optimisers and gradient-based samplers.

use std::ops::Range;

use crate::batch::{
    BLOCK, Output, Pulse, Rows, View, Violation, broadcast, count, fill, join, zeroed,
};
use crate::distributions::lkj::MAX_DIM;
use crate::distributions::lkj::onion::below_diagonal;
use crate::error::{Error, Result};
use crate::math::{Pack, Real, hypot, lanewise, vectorized};
use crate::support::Support;

/// A smooth one-to-one map from vectors x of [`size`](Self::size) real numbers onto a support.
///
/// Row k of a Cholesky factor is built from the partial correlations tanh xₖⱼ, in row order:
///
/// ```text
/// Lₖⱼ = σₖ · tanh xₖⱼ · Π sech xₖᵢ over i < j        Lₖₖ = σₖ · Π sech xₖᵢ over all i
/// ```
///
/// For a correlation σ is 1. For a covariance, x starts with the d numbers ln σₖ; the map onto
/// the positive numbers is the case d = 1. Slices hold any number of points, one after another.
///
/// ```
/// let bijector = elliptope::Bijector::corr_cholesky(2)?;
/// let mut factor = [0.0; 4];
/// bijector.forward_into(&[0.6_f64.atanh()], &mut factor)?;
/// assert!((factor[2] - 0.6).abs() < 1e-15 && (factor[3] - 0.8).abs() < 1e-15);
/// # Ok::<(), elliptope::Error>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Bijector {
    event: [usize; 2],
    support: Support,
}

impl Bijector {
    /// `exp`, onto the positive numbers.
    pub fn exp() -> Self {
        Self { event: [1, 1], support: Support::Positive }
    }

    /// Onto the Cholesky factors of correlation matrices.
    pub fn corr_cholesky(dim: usize) -> Result<Self> {
        Error::check_limit("dim", dim as i128, 2, MAX_DIM)?;
        Ok(Self { event: [dim, dim], support: Support::CorrCholesky })
    }

    /// Onto the Cholesky factors of covariance matrices.
    pub fn cov_cholesky(dim: usize) -> Result<Self> {
        Ok(Self { support: Support::LowerCholesky, ..Self::corr_cholesky(dim)? })
    }

    /// The length of one x.
    pub fn size(&self) -> usize {
        self.log_scales() + below_diagonal(self.dim())
    }

    /// Writes the value of each x.
    pub fn forward_into<T: Real>(&self, x: &[T], mut out: &mut [T]) -> Result<()> {
        self.forward(&View::batch("x", x, &[self.size()])?, &mut out)
    }

    /// Writes the x of each value, which must be in the support.
    pub fn inverse_into<T: Real>(&self, values: &[T], mut out: &mut [T]) -> Result<()> {
        self.inverse(&View::batch("value", values, self.event_shape())?, &mut out)
    }

    /// Writes ln |det ∂value/∂x| at each x, over the free entries of the value.
    pub fn log_det_jacobian_into<T: Real>(&self, x: &[T], mut out: &mut [T]) -> Result<()> {
        self.log_det_jacobian(&View::batch("x", x, &[self.size()])?, &mut out)
    }

    /// Writes the gradient by each x of Σ cotangent · value.
    pub fn vjp_into<T: Real>(&self, x: &[T], cotangent: &[T], mut out: &mut [T]) -> Result<()> {
        let cotangent = View::batch("cotangent", cotangent, self.event_shape())?;
        self.vjp(&View::batch("x", x, &[self.size()])?, &cotangent, &mut out)
    }

    fn dim(&self) -> usize {
        self.event[0]
    }

    pub(crate) fn event_shape(&self) -> &[usize] {
        &self.event[..self.support.rank()]
    }

    /// How many numbers ln σ there are at the start of x.
    pub(crate) fn log_scales(&self) -> usize {
        if self.support == Support::CorrCholesky { 0 } else { self.dim() }
    }

    /// Each row k, with the place in x of its partial correlations.
    #[inline(always)]
    pub(crate) fn rows(&self) -> impl Iterator<Item = (usize, Range<usize>)> + use<> {
        let leading = self.log_scales();
        (0..self.dim())
            .map(move |k| (k, leading + below_diagonal(k)..leading + below_diagonal(k + 1)))
    }

    /// The power of sech xₖⱼ in the Jacobian determinant.
    #[inline(always)]
    pub(crate) fn sech_power(&self, k: usize, j: usize) -> f64 {
        (k - j + usize::from(self.support == Support::CorrCholesky)) as i64 as f64
    }

    /// The power of σₖ in the Jacobian determinant.
    #[inline(always)]
    pub(crate) fn scale_power(k: usize) -> f64 {
        (k + 1) as i64 as f64
    }

    /// Calls `visit(position, point, out)` on each x of `shape`, with `event` numbers to write.
    fn each_point<T: Real>(
        &self,
        (x, shape): (&View<T>, &[usize]),
        (out, event): (&mut dyn Output<T>, &[usize]),
        wants_remainders: bool,
        visit: impl Fn(usize, Point<T>, &mut [T]) + Sync,
    ) -> Result<()> {
        let (size, dim, width) = (self.size(), self.dim(), count(event));
        let (walk, block) = (x.layout.over(shape), BLOCK.div_ceil(size));
        let per_point = if wants_remainders { below_diagonal(dim + 1) } else { 0 };
        let out = Rows::new(out.reserve(&join(shape, event))?, width);
        fill(out, 10.0 + 5.0 * size as f64, |first, run, pulse| {
            let (mut offsets, mut position) = (walk.from(first), first);
            let most = block.min(run.data.len() / width);
            let (mut tanh, mut remainders) = (zeroed(most * size)?, zeroed(most * per_point)?);
            let (mut ln_cosh, mut points) = (Vec::new(), Vec::new());
            for out in run.data.chunks_mut(block * width) {
                points.clear();
                points.extend((0..out.len() / width).map(|_| &x.data[offsets.step()..][..size]));
                tanh.chunks_exact_mut(size).zip(&points).for_each(|(to, x)| to.copy_from_slice(x));
                ln_cosh_and_tanh(&mut tanh[..points.len() * size], &mut ln_cosh, pulse)?;
                if wants_remainders {
                    let inputs = points.iter().zip(ln_cosh.chunks_exact(size));
                    for ((x, ln_cosh), out) in inputs.zip(remainders.chunks_exact_mut(per_point)) {
                        self.write_ln_remainders(x, ln_cosh, out);
                    }
                    lanewise!(remainders, |remainders| {
                        remainders.is_nan().select(remainders, remainders.exp().min(T::HUGE))
                    });
                }
                for (i, (x, out)) in points.iter().zip(out.chunks_exact_mut(width)).enumerate() {
                    let (tanh, ln_cosh) = (&tanh[i * size..], &ln_cosh[i * size..]);
                    visit(
                        position,
                        Point { x, tanh, ln_cosh, remainders: &remainders[i * per_point..] },
                        out,
                    );
                    position += 1;
                }
            }
            Ok(())
        })
    }

    fn write_ln_remainders<T: Real>(&self, x: &[T], ln_cosh: &[T], out: &mut [T]) {
        for (k, row) in self.rows() {
            let mut ln = if self.log_scales() > 0 { x[k].wide() } else { 0.0 };
            let out = &mut out[below_diagonal(k + 1)..][..=k];
            for (out, ln_cosh) in out.iter_mut().zip(&ln_cosh[row]) {
                *out = T::of(ln);
                ln -= ln_cosh.wide();
            }
            out[k] = T::of(ln);
        }
    }

    pub(crate) fn forward<T: Real>(&self, x: &View<T>, out: &mut dyn Output<T>) -> Result<()> {
        let x = x.events(&[self.size()])?;
        self.each_point((&x, x.shape()), (out, self.event_shape()), true, |_, point, out| {
            for ((k, row), out) in self.rows().zip(out.chunks_exact_mut(self.dim())) {
                let remainders = &point.remainders[below_diagonal(k + 1)..][..=k];
                for ((out, &tanh), &remainder) in
                    out.iter_mut().zip(&point.tanh[row]).zip(remainders)
                {
                    *out = tanh * remainder;
                }
                out[k] = remainders[k].within(T::TINY, T::HUGE);
                out[k + 1..].fill(T::ZERO);
            }
        })
    }

    pub(crate) fn log_det_jacobian<T: Real>(
        &self,
        x: &View<T>,
        out: &mut dyn Output<T>,
    ) -> Result<()> {
        let x = x.events(&[self.size()])?;
        self.each_point((&x, x.shape()), (out, &[]), false, |_, point, out| {
            let scales = point.x[..self.log_scales()].iter().enumerate();
            let mut total: f64 = scales.map(|(k, x)| Self::scale_power(k) * x.wide()).sum();
            for (k, row) in self.rows() {
                let terms = point.ln_cosh[row].iter().enumerate();
                total -= terms.map(|(j, ln)| self.sech_power(k, j) * ln.wide()).sum::<f64>();
            }
            out[0] = T::of(total);
        })
    }

    /// The result has one gradient for each element that x and the cotangent broadcast to.
    pub(crate) fn vjp<T: Real>(
        &self,
        x: &View<T>,
        cotangent: &View<T>,
        out: &mut dyn Output<T>,
    ) -> Result<()> {
        let (x, cotangent) = (x.events(&[self.size()])?, cotangent.events(self.event_shape())?);
        let shape = broadcast(x.shape(), cotangent.name, cotangent.shape())?;
        let walk = cotangent.layout.over(&shape);
        self.each_point((&x, &shape), (out, &[self.size()]), true, |position, point, out| {
            let cotangent = &cotangent.data[walk.from(position).step()..];
            for (k, row) in self.rows() {
                let (g, remainders) =
                    (&cotangent[k * self.dim()..], &point.remainders[below_diagonal(k + 1)..]);
                // Σ cotangent · entry over the entries to the right, which all have sech xₖⱼ in them.
                let mut right = g[k].wide() * remainders[k].wide();
                for (j, at) in row.enumerate().rev() {
                    let [tanh, before, after] =
                        [point.tanh[at], remainders[j], remainders[j + 1]].map(T::wide);
                    let sech = if before == 0.0 { 0.0 } else { after / before };
                    out[at] = T::of(g[j].wide() * sech * after - tanh * right);
                    right += g[j].wide() * tanh * before;
                }
                if self.log_scales() > 0 {
                    out[k] = T::of(right);
                }
            }
        })
    }

    /// xₖⱼ = asinh(Lₖⱼ / the length of the row to its right), which has no 1 − y in it.
    pub(crate) fn inverse<T: Real>(&self, value: &View<T>, out: &mut dyn Output<T>) -> Result<()> {
        let (events, size, dim) = (value.events(self.event_shape())?, self.size(), self.dim());
        let (shape, leading) = (events.shape(), self.log_scales());
        let (walk, block) = (events.layout.over(shape), BLOCK.div_ceil(size));
        fill(
            Rows::new(out.reserve(&join(shape, &[size]))?, size),
            10.0 + 12.0 * size as f64,
            |first, run, pulse| {
                let (mut offsets, mut position) = (walk.from(first), first);
                let most = run.data.len().min(block * size);
                let (mut longer, mut shorter) = (zeroed::<T>(most)?, zeroed::<T>(most)?);
                for out in run.data.chunks_mut(block * size) {
                    let lengths = longer.chunks_exact_mut(size).zip(shorter.chunks_exact_mut(size));
                    for (out, (longer, shorter)) in out.chunks_exact_mut(size).zip(lengths) {
                        let factor = &events.data[offsets.step()..];
                        self.verify(factor, pulse)
                            .map_err(|why| events.refuse(position, shape, why))?;
                        position += 1;
                        for (k, row) in self.rows() {
                            let mut length = factor[k * dim + k].wide();
                            for (j, at) in row.enumerate().rev() {
                                (out[at], shorter[at]) = (factor[k * dim + j], T::of(length));
                                length = hypot(length, out[at].wide()).min(T::HUGE);
                                longer[at] = T::of(length);
                            }
                            if leading > 0 {
                                // asinh(sinh ln σ) would overflow, so ln σ is finished below.
                                (out[k], longer[k], shorter[k]) = (T::ZERO, T::of(length), T::ZERO);
                            }
                        }
                    }
                    lanewise!(out, |out, longer, shorter| {
                        let sinh = out.abs() / shorter;
                        let small = (sinh * (1.0 + out.abs() / (longer + shorter))).ln_1p();
                        let is_scale = shorter.eq(0.0);
                        let large = longer.ln_ratio(is_scale.select(1.0, shorter))
                            + (out.abs() / longer).ln_1p();
                        is_scale.select(large, sinh.lt(1.0).select(small, large).copysign(out))
                    });
                }
                Ok(())
            },
        )
    }

    fn verify<T: Real>(&self, value: &[T], pulse: &Pulse) -> Result<(), Violation> {
        let (dim, rank) = (self.dim(), self.support.rank());
        if rank == 2 {
            vectorized!(|simd| self.support.verify_factor(simd, value, dim, pulse))?;
        }
        match (0..dim)
            .map(|k| (k, value[k * dim + k]))
            .find(|(_, x)| !(*x > T::ZERO && x.wide().is_finite()))
        {
            Some((k, x)) => {
                Err(Violation::entry(&[k, k][..rank], x, "it must be positive and finite"))
            }
            None => Ok(()),
        }
    }
}

/// One x, and functions of it. The slices may run on past it.
struct Point<'a, T> {
    x: &'a [T],
    tanh: &'a [T],
    ln_cosh: &'a [T],
    /// For each entry of the factor's lower triangle, the length of its row from there on.
    remainders: &'a [T],
}

/// Replaces `x` by tanh x, and `ln_cosh` by ln cosh x.
pub(crate) fn ln_cosh_and_tanh<T: Real>(
    x: &mut [T],
    ln_cosh: &mut Vec<T>,
    pulse: &Pulse,
) -> Result<()> {
    if ln_cosh.len() < x.len() {
        *ln_cosh = zeroed(x.len())?;
    }
    vectorized!(|simd| for at in pulse.steps(x.len(), T::LANES) {
        let (ln, tanh) = Pack::load(simd, &x[at..]).ln_cosh();
        ln.store(&mut ln_cosh[at..]);
        tanh.store(&mut x[at..]);
    });
    Ok(())
}
