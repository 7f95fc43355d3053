//! The arrays that a distribution keeps, and how they are taken in.

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use super::{Layout, Pulse, Rows, View, fill, zeroed};
use crate::error::Result;
use crate::math::{Pack, Real, vectorized};

/// A parameter array, in memory that Rust or a binding owns. It is dense but for repeating axes.
#[derive(Clone)]
pub struct Parameter<T> {
    pub name: &'static str,
    memory: Arc<dyn AsRef<[T]> + Send + Sync>,
    pub layout: Layout,
}

impl<T: Real> Parameter<T> {
    pub fn new(
        name: &'static str,
        memory: impl AsRef<[T]> + Send + Sync + 'static,
        layout: Layout,
    ) -> Self {
        Self { name, memory: Arc::new(memory), layout }
    }

    pub fn scalar(name: &'static str, value: T) -> Self {
        Self::new(name, [value], Layout::dense(&[]))
    }

    pub fn vector(name: &'static str, values: &[T]) -> Self {
        Self::new(name, values.to_vec(), Layout::dense(&[values.len()]))
    }

    /// The parameter, if all of it is positive and finite.
    pub fn positive(mut intake: impl Intake<T>) -> Result<Self> {
        let (View { data, .. }, copy) = intake.open();
        let positive = screen(data, T::TINY * T::EPSILON, copy, None)?;
        let parameter = intake.keep();
        if !positive {
            parameter.view().require_positive()?;
        }
        Ok(parameter)
    }

    pub fn data(&self) -> &[T] {
        (*self.memory).as_ref()
    }

    pub fn shape(&self) -> &[usize] {
        &self.layout.shape
    }

    pub fn view(&self) -> View<'_, T> {
        View { name: self.name, data: self.data(), layout: self.layout.clone() }
    }

    pub fn widen(&self) -> Result<Parameter<f64>> {
        let (narrow, mut wide) = (self.data(), zeroed(self.data().len())?);
        fill(Rows::new(&mut wide, 1), 0.5, |first, rows, _| {
            rows.data.iter_mut().zip(&narrow[first..]).for_each(|(wide, x)| *wide = x.wide());
            Ok(())
        })?;
        Ok(Parameter::new(self.name, wide, self.layout.clone()))
    }
}

impl<T: Real> fmt::Debug for Parameter<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.data().fmt(f)
    }
}

/// Numbers that are to become a [`Parameter`]. Those that their owner might change are copied,
/// in the pass that checks them.
pub trait Intake<T> {
    /// The numbers, and the room that they must be copied to, if any.
    fn open(&mut self) -> (View<'_, T>, Option<&mut [T]>);
    fn keep(self) -> Parameter<T>;
}

impl<T: Real> Intake<T> for Parameter<T> {
    fn open(&mut self) -> (View<'_, T>, Option<&mut [T]>) {
        (self.view(), None)
    }

    fn keep(self) -> Self {
        self
    }
}

/// Whether all of `data` is from `lowest` to the largest finite number. It is copied meanwhile.
pub fn screen<T: Real>(
    data: &[T],
    lowest: f64,
    copy: Option<&mut [T]>,
    pulse: Option<&Pulse>,
) -> Result<bool> {
    let (legal, cost) = (AtomicBool::new(true), size_of::<T>() as f64 / 30.0);
    let items = (data.len(), copy.map(|copy| Rows::new(copy, 1)));
    let work = |first, (count, copy): (usize, Option<Rows<T>>), _: &Pulse| {
        if !screen_run(&data[first..][..count], lowest, copy.map(|copy| &mut copy.data[..count])) {
            legal.store(false, Relaxed);
        }
        Ok(())
    };
    match pulse {
        Some(pulse) => pulse.fill(items, cost, work),
        None => fill(items, cost, work),
    }?;
    Ok(legal.into_inner())
}

fn screen_run<T: Real>(data: &[T], lowest: f64, copy: Option<&mut [T]>) -> bool {
    vectorized!(|simd| {
        let (packs, lowest) = (data.chunks_exact(T::LANES), Pack::splat(simd, T::of(lowest)));
        let last = Pack::load(simd, packs.remainder());
        let mut legal = last.ge(lowest) & last.le(T::HUGE);
        if let Some(copy) = copy {
            let mut copies = copy.chunks_exact_mut(T::LANES);
            for (pack, copy) in packs.zip(&mut copies) {
                let x = Pack::load(simd, pack);
                legal = legal & (x.ge(lowest) & x.le(T::HUGE));
                x.store(copy);
            }
            last.store(copies.into_remainder());
        } else {
            for pack in packs {
                let x = Pack::load(simd, pack);
                legal = legal & (x.ge(lowest) & x.le(T::HUGE));
            }
        }
        legal.all()
    })
}
