//! Compiling a kernel for several instruction sets, and choosing one at run time.
//!
//! Whatever a kernel calls on a [`Pack`](super::Pack) must be `#[inline(always)]`, closures
//! included: only code inlined into [`vectorized!`] is compiled with the chosen instructions.
//! A variable that a kernel captures is no constant within it.
//! Unoptimised builds leave the methods of packs out of line, or a kernel's stack frame takes megabytes.

use std::sync::LazyLock;

use fearless_simd::Level;

/// The best instruction set that the processor has and `ELLIPTOPE_SIMD` allows.
#[inline]
pub fn level() -> Level {
    static LEVEL: LazyLock<Level> = LazyLock::new(|| {
        let best = Level::new();
        match std::env::var("ELLIPTOPE_SIMD").as_deref() {
            Ok("portable") => Level::baseline(),
            #[cfg(target_arch = "x86_64")]
            Ok("avx2") => best.as_avx2().map_or(best, Level::Avx2),
            _ => best,
        }
    });
    *LEVEL
}

/// The kernels in use: `"avx512"`, `"avx2"`, `"neon"` or `"portable"`.
///
/// The environment variable `ELLIPTOPE_SIMD` can lower it to `avx2` or `portable`.
pub fn instruction_set() -> &'static str {
    match level() {
        #[cfg(target_arch = "x86_64")]
        Level::Avx512(_) => "avx512",
        #[cfg(target_arch = "x86_64")]
        Level::Avx2(_) => "avx2",
        #[cfg(target_arch = "aarch64")]
        Level::Neon(_) => "neon",
        _ => "portable",
    }
}

/// Has the calling function align its stack frame, so that no spilled vector straddles two cache
/// lines or two pages. Otherwise a kernel's speed depends on where the stack happens to be.
#[cfg(target_arch = "x86_64")]
#[inline(always)]
pub fn align_stack() {
    #[repr(align(64))]
    struct Aligned(#[expect(dead_code)] u8);
    std::hint::black_box(&mut Aligned(0));
}

/// Calls a closure, which can only be given attributes where it is an argument.
#[cfg(target_arch = "x86_64")]
#[inline(always)]
pub fn call<R>(closure: impl FnOnce() -> R) -> R {
    closure()
}

/// Evaluates the body with `simd` bound to the token of the instruction set in use.
/// `vectorized!(simd, body)` takes a token that the caller has.
#[cfg(target_arch = "x86_64")]
macro_rules! vectorized {
    (|$simd:ident| $body:expr) => {
        // Unlike `fearless_simd::dispatch!` this leaves out SSE4.2, which gains little over SSE2
        // and would add half to the build.
        match $crate::math::level() {
            fearless_simd::Level::Avx512($simd) => $crate::math::vectorized!($simd, $body),
            fearless_simd::Level::Avx2($simd) => $crate::math::vectorized!($simd, $body),
            level => {
                let $simd = level.as_sse2().expect("SSE2 is part of x86-64");
                // Inlined, it would make the caller pay for its stack frame on any processor.
                $crate::math::call(
                    #[cold]
                    #[inline(never)]
                    || $crate::math::vectorized!($simd, $body),
                )
            }
        }
    };
    ($simd:ident, $body:expr) => {
        fearless_simd::Simd::vectorize(
            $simd,
            #[inline(always)]
            || {
                $crate::math::align_stack();
                $body
            },
        )
    };
}

/// Evaluates the body with `simd` bound to the token of the instruction set in use.
#[cfg(not(target_arch = "x86_64"))]
macro_rules! vectorized {
    (|$simd:ident| $body:expr) => {
        fearless_simd::dispatch!($crate::math::level(), $simd => $body)
    };
    ($simd:ident, $body:expr) => {
        fearless_simd::Simd::vectorize(
            $simd,
            #[inline(always)]
            || $body,
        )
    };
}

/// `lanewise!(out, |a, b| a * b)` fills the slice `out` from the slices `a` and `b`, which the
/// body sees a pack at a time. `out` may be among them.
macro_rules! lanewise {
    ($out:ident, |$($input:ident),+| $body:expr) => {{
        $crate::math::vectorized!(|simd| for at in $crate::math::pack_starts(&$out[..]) {
            let result = {
                $(let $input = $crate::math::Pack::load(simd, &$input[at..]);)+
                $body
            };
            result.store(&mut $out[at..]);
        })
    }};
}

/// Evaluates `small` with `dim` a constant if it is at most 4, so that its loops unroll, and
/// `large` otherwise. Rows that short are quicker one number at a time than as packs.
///
/// Keep strided scalar loops outside [`vectorized!`]: given AVX-512, the compiler turns them into
/// gathers and scatters, which can be several times slower.
macro_rules! unrolled {
    ($dim:ident, $either:expr) => {
        $crate::math::unrolled!($dim, $either, $either)
    };
    ($dim:ident in $sizes:tt, $either:expr) => {
        $crate::math::unrolled!($dim in $sizes, $either, $either)
    };
    ($dim:ident, $small:expr, $large:expr) => {
        $crate::math::unrolled!($dim in [2, 3, 4], $small, $large)
    };
    ($dim:ident in [$($size:literal),*], $small:expr, $large:expr) => {
        match $dim {
            $($size => {
                let $dim: usize = $size;
                $small
            })*
            _ => $large,
        }
    };
}

pub(crate) use {lanewise, unrolled, vectorized};
