//! Keeping results independent of a thread's floating-point mode.
//!
//! Other libraries switch on flush-to-zero, or change the rounding, and new threads inherit that.
//! Rust assumes IEEE 754's defaults, and so do the kernels.

/// The default mode, which a thread is in until this is dropped.
pub struct DefaultFloatMode {
    previous: register::Bits,
}

impl DefaultFloatMode {
    /// Runs `work` in the default mode, and then restores the caller's.
    #[inline]
    pub fn run<R>(work: impl FnOnce() -> R) -> R {
        /// The compiler would otherwise be free to move arithmetic across the change of mode.
        #[inline(never)]
        fn apart<R>(work: impl FnOnce() -> R) -> R {
            std::hint::black_box(work)()
        }
        let mode = Self { previous: register::read() };
        // Writing costs far more than reading, and is rarely needed.
        if mode.is_a_change() {
            register::write(register::DEFAULT);
        }
        apart(work)
    }

    #[inline]
    fn is_a_change(&self) -> bool {
        self.previous & register::CONTROL != register::DEFAULT
    }
}

impl Drop for DefaultFloatMode {
    #[inline]
    fn drop(&mut self) {
        if self.is_a_change() {
            register::write(self.previous);
        }
    }
}

/// MXCSR.
#[cfg(target_arch = "x86_64")]
mod register {
    use std::arch::asm;

    pub type Bits = u32;
    /// Round to nearest, keep subnormal numbers, and trap on nothing.
    pub const DEFAULT: Bits = 0x1f80;
    /// The other bits only record which exceptions have occurred.
    pub const CONTROL: Bits = !0x3f;

    #[inline]
    pub fn read() -> Bits {
        let mut bits = 0;
        // SAFETY: it writes the four bytes of `bits`, and nothing else.
        unsafe { asm!("stmxcsr [{}]", in(reg) &raw mut bits, options(nostack, preserves_flags)) };
        bits
    }

    #[inline]
    pub fn write(bits: Bits) {
        // SAFETY: `bits` is the mode that Rust assumes, or the one that the caller already had.
        unsafe { asm!("ldmxcsr [{}]", in(reg) &raw const bits, options(nostack)) };
    }
}

/// FPCR.
#[cfg(target_arch = "aarch64")]
mod register {
    use std::arch::asm;

    pub type Bits = u64;
    /// Round to nearest, keep subnormal numbers, and trap on nothing.
    pub const DEFAULT: Bits = 0;
    pub const CONTROL: Bits = !0;

    #[inline]
    pub fn read() -> Bits {
        let bits;
        // SAFETY: it only copies the register.
        unsafe { asm!("mrs {}, fpcr", out(reg) bits, options(nostack, preserves_flags)) };
        bits
    }

    #[inline]
    pub fn write(bits: Bits) {
        // SAFETY: `bits` is the mode that Rust assumes, or the one that the caller already had.
        unsafe { asm!("msr fpcr, {}", in(reg) bits, options(nostack)) };
    }
}

/// On other processors the mode is left alone.
#[cfg(not(any(target_arch = "x86_64", target_arch = "aarch64")))]
mod register {
    pub type Bits = u8;
    pub const DEFAULT: Bits = 0;
    pub const CONTROL: Bits = 0;

    pub fn read() -> Bits {
        DEFAULT
    }

    pub fn write(_: Bits) {}
}

#[cfg(all(test, any(target_arch = "x86_64", target_arch = "aarch64")))]
mod tests {
    use std::hint::black_box;

    use super::*;
    use crate::ExpRelaxedCategorical;

    /// Flush to zero and round toward zero, and on x86-64 also read subnormal numbers as zero.
    const HOSTILE: register::Bits = if cfg!(target_arch = "x86_64") { 0xffc0 } else { 0x1c0_0000 };

    fn flushes() -> bool {
        black_box(black_box(f32::MIN_POSITIVE) / 2.0).to_bits() == 0
    }

    fn draws() -> Vec<u32> {
        let relaxed = ExpRelaxedCategorical::new(0.05f32, &[1.0; 5]).unwrap();
        let mut draws = vec![0.0; 5 * 20_000];
        relaxed.sample_into(7, 0, &mut draws).unwrap();
        draws.into_iter().map(f32::to_bits).collect()
    }

    #[test]
    fn draws_ignore_the_mode_of_every_thread_and_leave_it_as_it_was() {
        let expected = draws();
        assert!(expected.iter().any(|&bits| f32::from_bits(bits).is_subnormal()));
        let builder = rayon::ThreadPoolBuilder::new().start_handler(|_| register::write(HOSTILE));
        let pool = builder.num_threads(3).build().unwrap();
        assert!(pool.install(draws) == expected);
        assert_eq!(pool.broadcast(|_| flushes()), [true; 3]);
    }
}
