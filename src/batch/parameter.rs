//! The arrays that a distribution keeps, and the rules that they must meet.

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use super::{Broadcast, Context, Cost, Gather, Layout, Rows, View, Violation};
use crate::error::Result;
use crate::math::{Float, Pack, Slot, assume_written, pack_starts, slots, vectorized};

/// One row of a family's table of parameters.
#[derive(Clone, Copy, Debug)]
pub struct Declaration {
    pub name: &'static str,
    /// How many of its last axes belong to one distribution. The others are batch axes.
    pub event_rank: usize,
    pub constraint: Constraint,
}

impl Declaration {
    /// One number for each distribution.
    pub const fn scalar(name: &'static str, constraint: Constraint) -> Self {
        Self { name, event_rank: 0, constraint }
    }
}

/// What each number of a parameter must be.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Constraint {
    Finite,
    /// Finite, or NaN for a number that is not known.
    FiniteOrUnknown,
    Positive,
    PositiveOrInfinite,
    NonNegative,
    /// Finite, or −∞.
    Logit,
}

impl Constraint {
    /// The least legal number. The greatest finite one is always legal.
    pub fn lowest<T: Float>(self) -> f64 {
        match self {
            Self::Finite | Self::FiniteOrUnknown => -T::HUGE,
            Self::Positive | Self::PositiveOrInfinite => T::TINY * T::EPSILON,
            Self::NonNegative => 0.0,
            Self::Logit => f64::NEG_INFINITY,
        }
    }

    pub fn rule(self) -> &'static str {
        match self {
            Self::Finite => "it must be finite",
            Self::FiniteOrUnknown => "it must be finite, or NaN if it is not known",
            Self::Positive => "it must be positive and finite",
            Self::PositiveOrInfinite => "it must be positive",
            Self::NonNegative => "it must be finite and at least 0",
            Self::Logit => "it must be finite, or -inf to mask its category",
        }
    }

    /// Refuses the first number of `array` that is not legal.
    pub fn require<T: Float>(self, cx: &Context, array: &View<T>) -> Result<()> {
        let highest = if self == Self::PositiveOrInfinite { f64::INFINITY } else { T::HUGE };
        let (lowest, highest) = (T::of(self.lowest::<T>()), T::of(highest));
        let takes_nan = self == Self::FiniteOrUnknown;
        let legal = |x: T| (x >= lowest) & (x <= highest) | takes_nan & x.wide().is_nan();
        array.require(cx, legal, |x| Violation::entry(&[], x, self.rule()))
    }

    /// The numbers to keep, and whether all are legal and none is NaN or +∞. If there is room for a `copy`,
    /// the same pass makes it, and those are the numbers.
    pub fn check_and_copy<'a, T: Float>(
        self,
        cx: &Context,
        data: &'a [T],
        mut copy: Option<&'a mut [Slot<T>]>,
    ) -> Result<(&'a [T], bool)> {
        assert!(copy.as_ref().is_none_or(|copy| copy.len() == data.len()));
        let legal = AtomicBool::new(true);
        let items = (data.len(), copy.as_deref_mut().map(|copy| Rows::new(copy, 1)));
        cx.for_each(items, Cost::stream::<T>(1), |first, (count, copy), _| {
            let copy = copy.map(|copy| &mut copy.data[..count]);
            if !all_at_least(&data[first..][..count], self.lowest::<T>(), copy) {
                legal.store(false, Relaxed);
            }
            Ok(())
        })?;
        // SAFETY: the runs cover the copy, unless `for_each` fails, and each has been written.
        Ok((copy.map_or(data, |copy| unsafe { assume_written(copy) }), legal.into_inner()))
    }
}

/// Memory that Rust or a binding owns.
pub trait Memory<T>: Send + Sync {
    fn numbers(&self) -> &[T];
    fn slots(&mut self) -> &mut [Slot<T>];
}

impl<T: Float> Memory<T> for Vec<T> {
    fn numbers(&self) -> &[T] {
        self
    }

    fn slots(&mut self) -> &mut [Slot<T>] {
        slots(self)
    }
}

/// A parameter array that has been checked. It is dense but for repeating batch axes.
#[derive(Clone)]
pub struct Parameter<T> {
    pub declaration: &'static Declaration,
    pub layout: Layout,
    memory: Arc<dyn Memory<T>>,
}

impl<T: Float> Parameter<T> {
    pub fn name(&self) -> &'static str {
        self.declaration.name
    }

    pub fn data(&self) -> &[T] {
        self.memory.numbers()
    }

    pub fn shape(&self) -> &[usize] {
        &self.layout.shape
    }

    /// Its batch axes.
    pub fn batch(&self) -> Broadcast {
        Broadcast::of(&self.layout.outer(self.declaration.event_rank))
    }

    pub fn view(&self) -> View<'_, T> {
        View { name: self.name(), data: self.data(), layout: self.layout.clone() }
    }

    /// Reads it for the elements of `shape` from `first` on.
    #[inline]
    pub fn gather(&self, shape: &[usize], first: usize) -> Gather<'_, T> {
        Gather::new(self.data(), &self.layout, shape, first)
    }

    /// A table with an entry for each stored number, which `kernel` writes a block at a time.
    pub fn tabulate<O: bytemuck::Zeroable + Send>(
        &self,
        cx: &Context,
        cost: Cost,
        kernel: impl Fn(&[T], &mut [O]) + Sync,
    ) -> Result<Vec<O>> {
        let stored = View::dense("", self.data(), &[self.data().len()]);
        let mut table = super::zeroed(stored.data.len())?;
        super::map(cx, stored.shape(), [&stored], &mut table, cost, |[x], out| kernel(x, out))?;
        Ok(table)
    }
}

impl<T: Float> fmt::Debug for Parameter<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {:?}", self.name(), self.data())
    }
}

/// Numbers that are to become a [`Parameter`]. Those that their owner might change are copied, in
/// the pass that checks them.
pub struct Unchecked<'a, T> {
    parameter: Parameter<T>,
    /// The caller's numbers, if the parameter's memory has yet to be filled from them.
    original: Option<&'a [T]>,
}

impl<'a, T: Float> Unchecked<'a, T> {
    pub fn new(
        declaration: &'static Declaration,
        layout: Layout,
        memory: impl Memory<T> + 'static,
        original: Option<&'a [T]>,
    ) -> Self {
        debug_assert!(layout.is_compact(declaration.event_rank));
        Self { parameter: Parameter { declaration, layout, memory: Arc::new(memory) }, original }
    }

    /// The parameter, if every number meets its constraint.
    pub fn check(mut self, cx: &Context) -> Result<Parameter<T>> {
        let constraint = self.parameter.declaration.constraint;
        let (numbers, copy) = self.open();
        let (_, legal) = constraint.check_and_copy(cx, numbers.data, copy)?;
        if !legal {
            constraint.require(cx, &self.parameter.view())?;
        }
        Ok(self.parameter)
    }

    /// The parameter, once `mend` has checked its own copy, and perhaps changed it. `mend` gets the
    /// parameter's name, the shape that is stored, and the numbers.
    pub fn mend(
        mut self,
        cx: &Context,
        mend: impl FnOnce(&'static str, &[usize], &mut [T]) -> Result<()>,
    ) -> Result<Parameter<T>> {
        let Declaration { name, event_rank, constraint } = *self.parameter.declaration;
        if let (numbers, Some(copy)) = self.open() {
            constraint.check_and_copy(cx, numbers.data, Some(copy))?;
        }
        let shape = self.parameter.layout.stored_events(event_rank);
        let memory = Arc::get_mut(&mut self.parameter.memory).expect("nothing shares it yet");
        // SAFETY: the memory came filled, or has just been copied to.
        mend(name, &shape, unsafe { assume_written(memory.slots()) })?;
        Ok(self.parameter)
    }

    /// For a family that checks and copies in a pass of its own: the numbers, and where to copy them, if anywhere.
    pub fn open(&mut self) -> (View<'_, T>, Option<&mut [Slot<T>]>) {
        let Some(data) = self.original else { return (self.parameter.view(), None) };
        let Parameter { declaration, layout, memory } = &mut self.parameter;
        let memory = Arc::get_mut(memory).expect("nothing shares the memory yet");
        (View { name: declaration.name, data, layout: layout.clone() }, Some(memory.slots()))
    }

    /// The parameter, after that pass has succeeded.
    pub fn accept(self) -> Parameter<T> {
        self.parameter
    }
}

/// Whether all of `data` is from `lowest` to the largest finite number.
fn all_at_least<T: Float>(data: &[T], lowest: f64, mut copy: Option<&mut [Slot<T>]>) -> bool {
    vectorized!(|simd| {
        let lowest = Pack::splat(simd, T::of(lowest));
        let mut legal = lowest.eq(lowest);
        for at in pack_starts(data) {
            let x = Pack::load(simd, &data[at..]);
            legal = legal & (x.ge(lowest) & x.le(T::HUGE));
            if let Some(copy) = &mut copy {
                x.write(&mut copy[at..]);
            }
        }
        legal.all()
    })
}
