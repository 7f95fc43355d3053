//! A law's loops over blocks. Behind [`Kernels`], nothing else is compiled once for each law.

use std::marker::PhantomData;

use super::law::{Moments, Point, ScaleLaw, Term};
use super::parameters::Numbers;
use crate::batch::Cost;
use crate::error::Result;
use crate::family::{Curve, Statistic};
use crate::math::{
    Float, Mask, Pack, Simd, Slot, Wide, lanewise, pack_starts, vectorized, write_packs,
};
use crate::random::{Address, Owner, Purpose};
use crate::support::Support;

/// A block of each parameter.
pub type Blocks<'a, T> = &'a [&'a [T]];
pub type BoxedSampler<T> = Box<dyn FnMut(Blocks<T>, &mut [T])>;

/// Room for those results of [`ScaleLaw::in_log_space`] that are wanted.
#[derive(Default)]
pub struct LogSpaceTerms<'a, 'b, T> {
    pub log_density: Option<&'a mut [T]>,
    pub by_ln_x: Option<&'a mut [T]>,
    pub by_parameters: &'a mut [Option<&'b mut [T]>],
}

/// [`ScaleLaw`], on slices of one length. Whole densities and gradients come from a
/// [`Scorer`](super::Scorer), which adds the law's terms.
pub trait Kernels<T>: Send + Sync {
    fn owners(&self) -> [Owner; 2];
    fn support(&self) -> Support;
    fn no_density(&self) -> Option<&'static str>;
    fn curve_cost(&self) -> Cost;
    fn term(&self, parameter: usize) -> Term<T>;
    fn sampler(&self, first: Address, purpose: Purpose) -> BoxedSampler<T>;
    fn draw_by_inversion(&self, uniform: &mut dyn FnMut() -> f64, parameters: &[T]) -> Option<T>;
    /// `terms` is the sum of the law's terms, if it has any.
    fn densities(
        &self,
        x: &[T],
        parameters: Blocks<T>,
        terms: &[T],
        log: bool,
        out: &mut [Slot<T>],
    );
    fn gradients(
        &self,
        x: &[T],
        parameters: Blocks<T>,
        by_x: Option<&mut [T]>,
        by_parameters: &mut [Option<&mut [T]>],
    );
    fn in_log_space(&self, x: &[T], ln_x: &[T], parameters: Blocks<T>, out: &mut LogSpaceTerms<T>);
    fn moments(&self, parameters: Numbers) -> Moments;
    fn mode(&self, parameters: Numbers, power: f64) -> Option<f64>;
    fn statistics(&self, statistic: Statistic, parameters: Blocks<T>, out: &mut [T]);
    fn entropies(&self, parameters: Blocks<T>, out: &mut [T]);
    fn mean_logs(&self, parameters: Blocks<T>, out: &mut [T]);
    fn divergences(&self, p: Blocks<T>, q: Blocks<T>, out: &mut [T]) -> Result<()>;
    fn curve(&self, curve: Curve, x: &[T], parameters: Blocks<T>, out: &mut [T]) -> Result<()>;
}

pub struct KernelsOf<L, const N: usize>(pub PhantomData<fn() -> L>);

impl<T: Float, L: ScaleLaw<N>, const N: usize> Kernels<T> for KernelsOf<L, N> {
    fn owners(&self) -> [Owner; 2] {
        L::OWNERS
    }

    fn support(&self) -> Support {
        L::SUPPORT
    }

    fn no_density(&self) -> Option<&'static str> {
        L::NO_DENSITY
    }

    fn curve_cost(&self) -> Cost {
        L::CURVE_COST
    }

    fn term(&self, parameter: usize) -> Term<T> {
        L::terms()[parameter]
    }

    fn sampler(&self, first: Address, purpose: Purpose) -> BoxedSampler<T> {
        let mut sample = L::sampler(first, purpose);
        Box::new(move |parameters, out| sample(array(parameters), out))
    }

    fn draw_by_inversion(&self, uniform: &mut dyn FnMut() -> f64, parameters: &[T]) -> Option<T> {
        L::draw_by_inversion(uniform, array(parameters))
    }

    fn densities(
        &self,
        x: &[T],
        parameters: Blocks<T>,
        terms: &[T],
        log: bool,
        out: &mut [Slot<T>],
    ) {
        if let Some(densities) = L::shortcut() {
            return densities(x, array(parameters), log, out);
        }
        let out = log_densities::<L, T, N>(x, array(parameters), terms, out);
        if !log {
            exponentiate(out);
        }
    }

    fn gradients(
        &self,
        x: &[T],
        parameters: Blocks<T>,
        mut by_x: Option<&mut [T]>,
        by_parameters: &mut [Option<&mut [T]>],
    ) {
        let parameters = array(parameters);
        vectorized!(|simd| for at in pack_starts(x) {
            let gradient = L::gradient(Pack::load(simd, &x[at..]), load(simd, parameters, at));
            store([gradient.0], std::slice::from_mut(&mut by_x), at);
            store(gradient.1, by_parameters, at);
        });
    }

    fn in_log_space(&self, x: &[T], ln_x: &[T], parameters: Blocks<T>, out: &mut LogSpaceTerms<T>) {
        let parameters = array(parameters);
        let mut outs = [out.log_density.as_deref_mut(), out.by_ln_x.as_deref_mut()];
        vectorized!(|simd| for at in pack_starts(x) {
            let point =
                Point { x: Pack::load(simd, &x[at..]), ln_x: Pack::load(simd, &ln_x[at..]) };
            let terms = L::in_log_space(point, load(simd, parameters, at));
            store([terms.log_density, terms.by_ln_x], &mut outs, at);
            store(terms.by_parameters, out.by_parameters, at);
        });
    }

    fn moments(&self, parameters: Numbers) -> Moments {
        L::moments(array(&parameters))
    }

    fn mode(&self, parameters: Numbers, power: f64) -> Option<f64> {
        L::mode(array(&parameters), power)
    }

    fn statistics(&self, statistic: Statistic, parameters: Blocks<T>, out: &mut [T]) {
        let blocks: [&[T]; N] = array(parameters);
        if statistic != Statistic::Mode && quick_moments::<L, T, N>(statistic, blocks, out) {
            return;
        }
        for (i, out) in out.iter_mut().enumerate() {
            let parameters = blocks.map(|block| block[i].wide());
            *out = T::of(match statistic {
                Statistic::Mode => L::mode(parameters, 0.0).unwrap_or(0.0),
                _ if !out.wide().is_nan() => continue,
                Statistic::Mean => L::moments(parameters).mean.value(),
                Statistic::Stddev => L::moments(parameters).stddev.value(),
                Statistic::Variance => L::moments(parameters).stddev.value().powi(2),
            });
        }
    }

    fn entropies(&self, parameters: Blocks<T>, out: &mut [T]) {
        L::entropies(array(parameters), out);
    }

    fn mean_logs(&self, parameters: Blocks<T>, out: &mut [T]) {
        L::mean_logs(array(parameters), out);
    }

    fn divergences(&self, p: Blocks<T>, q: Blocks<T>, out: &mut [T]) -> Result<()> {
        L::divergences(array(p), array(q), out)
    }

    fn curve(&self, curve: Curve, x: &[T], parameters: Blocks<T>, out: &mut [T]) -> Result<()> {
        L::curve(curve, x, array(parameters), out)
    }
}

/// [`ScaleLaw::log_density`] of each x, plus its terms.
fn log_densities<'a, L: ScaleLaw<N>, T: Float, const N: usize>(
    x: &[T],
    parameters: [&[T]; N],
    terms: &[T],
    out: &'a mut [Slot<T>],
) -> &'a mut [T] {
    vectorized!(|simd| {
        // Slices of one length let the compiler check their bounds once for all.
        let (x, length) = (&x[..out.len()], out.len());
        let parameters = parameters.map(|block| &block[..length]);
        let terms = (!terms.is_empty()).then(|| &terms[..length]);
        write_packs(
            out,
            #[inline(always)]
            |at| {
                let x = Pack::load(simd, &x[at..]);
                let mut ln = L::log_density(x, load(simd, parameters, at));
                if let Some(terms) = terms {
                    ln += Pack::load(simd, &terms[at..]);
                }
                is_outside(L::SUPPORT, x).select(f64::NEG_INFINITY, ln)
            },
        )
    })
}

/// Writes a statistic from [`ScaleLaw::quick_moments`], and says whether none is NaN.
fn quick_moments<L: ScaleLaw<N>, T: Float, const N: usize>(
    statistic: Statistic,
    blocks: [&[T]; N],
    out: &mut [T],
) -> bool {
    vectorized!(|simd| {
        let (mut parameters, mut sum) = ([Wide::zero(simd); N], Wide::zero(simd));
        for at in (0..out.len()).step_by(f64::LANES) {
            for (pack, block) in parameters.iter_mut().zip(blocks) {
                *pack = Wide::load_widened(simd, &block[at..]);
            }
            let [mean, stddev] = L::quick_moments(parameters);
            let result = match statistic {
                Statistic::Mean => mean,
                Statistic::Variance => stddev * stddev,
                _ => stddev,
            };
            result.store_narrowed(&mut out[at..]);
            sum += result;
        }
        !sum.is_nan().any()
    })
}

fn exponentiate<T: Float>(out: &mut [T]) {
    lanewise!(out, |out| out.exp());
}

/// NaN is not, so that it stays NaN.
#[inline(always)]
pub fn is_outside<T: Float, S: Simd>(support: Support, x: Pack<T, S>) -> Mask<T, S> {
    if support == Support::Positive { x.le(0.0) } else { x.lt(0.0) }
}

fn array<I: Copy, const N: usize>(items: &[I]) -> [I; N] {
    std::array::from_fn(|i| items[i])
}

#[inline(always)]
fn load<T: Float, S: Simd, const N: usize>(
    simd: S,
    blocks: [&[T]; N],
    at: usize,
) -> [Pack<T, S>; N] {
    let mut packs = [Pack::zero(simd); N];
    for (pack, block) in packs.iter_mut().zip(blocks) {
        *pack = Pack::load(simd, &block[at..]);
    }
    packs
}

#[inline(always)]
fn store<T: Float, S: Simd, const N: usize>(
    packs: [Pack<T, S>; N],
    outs: &mut [Option<&mut [T]>],
    at: usize,
) {
    for (i, pack) in packs.into_iter().enumerate() {
        if let Some(Some(out)) = outs.get_mut(i) {
            pack.store(&mut out[at..]);
        }
    }
}
