//! The vector type that every kernel is written in.

use std::ops::{Add, AddAssign, BitAnd, BitOr, BitXor, Div, Mul, Neg, Not, Sub};

use fearless_simd::{prelude::*, u32x16};

use super::Float;
use super::slot::{slots, write_partly};

/// 512 bits of `T`, whatever the processor's registers hold.
///
/// One logical width means that sums across lanes round alike everywhere, and it gives narrower
/// processors independent chains to overlap. Plain `f64` operands are constants, rounded to `T`.
#[derive(Clone, Copy)]
pub struct Pack<T: Float, S: Simd>(T::Vector<S>);

/// The lanes of a [`Pack`] as unsigned integers.
pub type Bits<T, S> = <<T as super::Float>::Vector<S> as SimdFloat<S>>::Bits;

/// A pack of `f64`, for what `f32` could not compute accurately.
pub type Wide<S> = Pack<f64, S>;

/// A truth value for each lane of a [`Pack`].
#[derive(Clone, Copy)]
pub struct Mask<T: Float, S: Simd>(<T::Vector<S> as SimdBase<S>>::Mask);

/// A pack, or a constant that stands for one.
pub trait Operand<T: Float, S: Simd>: Copy {
    fn pack(self, simd: S) -> Pack<T, S>;
}

impl<T: Float, S: Simd> Operand<T, S> for Pack<T, S> {
    #[cfg_attr(optimized, inline(always))]
    fn pack(self, _: S) -> Self {
        self
    }
}

impl<T: Float, S: Simd> Operand<T, S> for f64 {
    #[cfg_attr(optimized, inline(always))]
    fn pack(self, simd: S) -> Pack<T, S> {
        Pack::splat(simd, T::of(self))
    }
}

macro_rules! binary_methods {
    ($($name:ident = $method:ident -> $result:ident;)*) => {$(
        #[cfg_attr(optimized, inline(always))]
        pub fn $name(self, other: impl Operand<T, S>) -> $result<T, S> {
            $result(self.0.$method(other.pack(self.simd()).0))
        }
    )*};
}

impl<T: Float, S: Simd> Pack<T, S> {
    #[cfg_attr(optimized, inline(always))]
    pub fn splat(simd: S, x: T) -> Self {
        Self(T::Vector::splat(simd, x))
    }

    #[cfg_attr(optimized, inline(always))]
    pub fn zero(simd: S) -> Self {
        Self::splat(simd, T::ZERO)
    }

    /// 0, 1, 2, … plus `first`.
    #[cfg_attr(optimized, inline(always))]
    pub fn count_from(simd: S, first: usize) -> Self {
        let steps: [T; 16] = std::array::from_fn(|lane| T::of(lane as f64));
        Self::load(simd, &steps) + first as i64 as f64
    }

    /// The first numbers of `data`, padded with ones if they run out.
    #[cfg_attr(optimized, inline(always))]
    pub fn load(simd: S, data: &[T]) -> Self {
        match data.get(..T::LANES) {
            Some(lanes) => Self(T::Vector::from_slice(simd, lanes)),
            None => Self(T::Vector::from_slice(simd, &padded(data)[..T::LANES])),
        }
    }

    /// Overwrites the start of `out` with as many lanes as fit.
    #[cfg_attr(optimized, inline(always))]
    pub fn store(self, out: &mut [T]) {
        match out.get_mut(..T::LANES) {
            Some(lanes) => self.0.store_slice(lanes),
            None => write_partly(self.to_array(), slots(out)),
        }
    }

    /// The lanes, followed by zeros if there are fewer than sixteen.
    #[cfg_attr(optimized, inline(always))]
    pub fn to_array(self) -> [T; 16] {
        let mut lanes = [T::ZERO; 16];
        self.0.store_slice(&mut lanes[..T::LANES]);
        lanes
    }

    /// Loads `f64` numbers, subtracts `offset` and only then rounds them to `T`.
    #[cfg_attr(optimized, inline(always))]
    pub fn load_offset(simd: S, data: &[f64], offset: f64) -> Self {
        Self(T::narrow(
            #[cfg_attr(optimized, inline(always))]
            |part| Pack::load(simd, &data[8 * part..]).0 - offset,
        ))
    }

    /// A number strictly between 0 and 1 from random bits.
    #[cfg_attr(optimized, inline(always))]
    pub fn uniform(bits: Bits<T, S>) -> Self {
        Self(T::uniform(bits))
    }

    /// A number from −½ to ½, and never 0, from all but the lowest two random bits.
    #[cfg_attr(optimized, inline(always))]
    pub fn centered_uniform(bits: Bits<T, S>) -> Self {
        Self(T::centered_uniform(bits))
    }

    #[cfg_attr(optimized, inline(always))]
    pub fn from_bits(bits: Bits<T, S>) -> Self {
        Self(T::Vector::from_bits(bits))
    }

    #[cfg_attr(optimized, inline(always))]
    pub fn bits(self) -> Bits<T, S> {
        self.0.to_bits()
    }

    #[cfg_attr(optimized, inline(always))]
    pub fn simd(self) -> S {
        self.0.token()
    }

    /// `x` in every lane of a pack like this one.
    #[cfg_attr(optimized, inline(always))]
    pub fn constant(self, x: f64) -> Self {
        x.pack(self.simd())
    }

    // What `min` and `max` make of NaN depends on the processor.
    binary_methods! {
        min = min -> Pack;
        max = max -> Pack;
        copysign = copysign -> Pack;
        eq = simd_eq -> Mask;
        ne = simd_ne -> Mask;
        lt = simd_lt -> Mask;
        le = simd_le -> Mask;
        gt = simd_gt -> Mask;
        ge = simd_ge -> Mask;
    }

    #[cfg_attr(optimized, inline(always))]
    pub fn is_nan(self) -> Mask<T, S> {
        Mask(self.0.is_nan())
    }

    /// Whether the sign bit is set.
    #[cfg_attr(optimized, inline(always))]
    pub fn is_negative(self) -> Mask<T, S> {
        Mask(self.0.is_sign_negative())
    }

    /// Whether a lane is positive, finite and not subnormal.
    #[cfg_attr(optimized, inline(always))]
    pub fn is_normal(self) -> Mask<T, S> {
        self.ge(T::TINY) & self.le(T::HUGE)
    }

    /// The nearest positive normal number.
    #[cfg_attr(optimized, inline(always))]
    pub fn clamp_normal(self) -> Self {
        self.max(T::TINY).min(T::HUGE)
    }

    #[cfg_attr(optimized, inline(always))]
    pub fn abs(self) -> Self {
        Self(self.0.abs())
    }

    #[cfg_attr(optimized, inline(always))]
    pub fn sqrt(self) -> Self {
        Self(self.0.sqrt())
    }

    /// `self · factor + term`, rounded once where the processor has FMA.
    #[cfg_attr(optimized, inline(always))]
    pub fn mul_add(self, factor: impl Operand<T, S>, term: impl Operand<T, S>) -> Self {
        Self(self.0.mul_add(factor.pack(self.simd()).0, term.pack(self.simd()).0))
    }

    /// Zeroes every lane from number `count` on.
    #[cfg_attr(optimized, inline(always))]
    pub fn zero_from(self, count: usize) -> Self {
        static WINDOW: [[u32; 16]; 2] = [[u32::MAX; 16], [0; 16]];
        let start = 16 - count.min(T::LANES) * (16 / T::LANES);
        let window = u32x16::from_slice(self.simd(), &WINDOW.as_flattened()[start..start + 16]);
        Self::from_bits(self.bits() & window.bitcast::<Bits<T, S>>())
    }

    /// Replaces every lane from number `count` on.
    #[cfg_attr(optimized, inline(always))]
    pub fn pad_from(self, count: usize, padding: T) -> Self {
        let padding = Self::splat(self.simd(), padding).bits();
        Self::from_bits(Self::from_bits(self.bits() ^ padding).zero_from(count).bits() ^ padding)
    }

    /// Of each lane and that of `x`.
    #[cfg_attr(optimized, inline(always))]
    pub fn keep_larger_return_smaller(&mut self, x: Self) -> Self {
        let lesser = self.min(x);
        *self = self.max(x);
        lesser
    }

    #[cfg_attr(optimized, inline(always))]
    pub fn sum(self) -> T {
        self.0.reduce_sum()
    }

    #[cfg_attr(optimized, inline(always))]
    pub fn largest(self) -> T {
        self.0.reduce_max()
    }
}

impl<S: Simd> Wide<S> {
    /// [`load`](Self::load), from either precision.
    #[cfg_attr(optimized, inline(always))]
    pub fn load_widened<T: Float>(simd: S, data: &[T]) -> Self {
        let Some(lanes) = data.first_chunk::<{ f64::LANES }>() else {
            return Self::load(simd, &padded(data).map(T::wide));
        };
        let mut wide = [0.0; f64::LANES];
        wide.iter_mut().zip(lanes).for_each(|(wide, x)| *wide = x.wide());
        Self::load(simd, &wide)
    }

    /// [`store`](Self::store), to either precision.
    #[cfg_attr(optimized, inline(always))]
    pub fn store_narrowed<T: Float>(self, out: &mut [T]) {
        match T::as_wide(out) {
            Some(out) => self.store(out),
            None => out.iter_mut().zip(&self.to_array()[..8]).for_each(|(out, &x)| *out = T::of(x)),
        }
    }
}

/// Where each pack of `data` starts.
#[cfg_attr(optimized, inline(always))]
pub fn pack_starts<T: Float>(data: &[T]) -> impl Iterator<Item = usize> + use<T> {
    (0..data.len().div_ceil(T::LANES)).map(|pack| pack * T::LANES)
}

#[cold]
#[inline(never)]
fn padded<T: Float>(data: &[T]) -> [T; 16] {
    let mut lanes = [T::ONE; 16];
    lanes[..data.len()].copy_from_slice(data);
    lanes
}

macro_rules! arithmetic {
    ($($operation:ident::$method:ident),*) => {$(
        impl<T: Float, S: Simd, O: Operand<T, S>> $operation<O> for Pack<T, S> {
            type Output = Self;

            #[cfg_attr(optimized, inline(always))]
            fn $method(self, other: O) -> Self {
                Self(self.0.$method(other.pack(self.simd()).0))
            }
        }

        impl<T: Float, S: Simd> $operation<Pack<T, S>> for f64 {
            type Output = Pack<T, S>;

            #[cfg_attr(optimized, inline(always))]
            fn $method(self, other: Pack<T, S>) -> Pack<T, S> {
                other.constant(self).$method(other)
            }
        }
    )*};
}

arithmetic!(Add::add, Sub::sub, Mul::mul, Div::div);

impl<T: Float, S: Simd> AddAssign for Pack<T, S> {
    #[cfg_attr(optimized, inline(always))]
    fn add_assign(&mut self, other: Self) {
        self.0 += other.0;
    }
}

impl<T: Float, S: Simd> Neg for Pack<T, S> {
    type Output = Self;

    #[cfg_attr(optimized, inline(always))]
    fn neg(self) -> Self {
        Self(-self.0)
    }
}

impl<T: Float, S: Simd> Mask<T, S> {
    #[cfg_attr(optimized, inline(always))]
    pub fn select(self, yes: impl Operand<T, S>, no: impl Operand<T, S>) -> Pack<T, S> {
        let simd = self.0.token();
        Pack(self.0.select(yes.pack(simd).0, no.pack(simd).0))
    }

    /// `select(x, 0.0)`, in one instruction.
    #[cfg_attr(optimized, inline(always))]
    pub fn select_or_zero(self, x: Pack<T, S>) -> Pack<T, S> {
        Pack::from_bits(x.bits() & T::mask_bits::<S>(self.0))
    }

    #[cfg_attr(optimized, inline(always))]
    pub fn any(self) -> bool {
        self.0.any_true()
    }

    #[cfg_attr(optimized, inline(always))]
    pub fn all(self) -> bool {
        self.0.all_true()
    }

    /// Bit i is lane i.
    #[cfg_attr(optimized, inline(always))]
    pub fn bits(self) -> u64 {
        self.0.to_bitmask()
    }
}

macro_rules! logic {
    ($($operation:ident::$method:ident),*) => {$(
        impl<T: Float, S: Simd> $operation for Mask<T, S> {
            type Output = Self;

            #[cfg_attr(optimized, inline(always))]
            fn $method(self, other: Self) -> Self {
                Self(self.0.$method(other.0))
            }
        }
    )*};
}

logic!(BitAnd::bitand, BitOr::bitor, BitXor::bitxor);

impl<T: Float, S: Simd> Not for Mask<T, S> {
    type Output = Self;

    #[cfg_attr(optimized, inline(always))]
    fn not(self) -> Self {
        Self(!self.0)
    }
}
