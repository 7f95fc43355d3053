//! When a thread may be in the graphics driver: not after `fork`, and not as the process exits.

use std::sync::atomic::{AtomicBool, AtomicU32, AtomicUsize, Ordering::SeqCst};
use std::time::Duration;

use crate::error::{Error, Fault, Result};
use crate::math::DefaultFloatMode;

/// The longest wait between two looks for an interrupt.
pub const POLL_INTERVAL: Duration = Duration::from_millis(1);

/// The process that first used the driver, or 0.
static OWNER: AtomicU32 = AtomicU32::new(0);
/// The calls of [`enter`] that have not returned.
static INSIDE: AtomicUsize = AtomicUsize::new(0);
static EXITING: AtomicBool = AtomicBool::new(false);

/// Runs `work`, which may use the driver and drop what belongs to it.
///
/// Every way to the driver or to one of this module's locks starts here. The driver compiles the
/// shader's constants and starts threads, so it too gets the default floating-point mode.
pub fn enter<R>(work: impl FnOnce() -> Result<R>) -> Result<R> {
    struct Inside;
    impl Drop for Inside {
        fn drop(&mut self) {
            INSIDE.fetch_sub(1, SeqCst);
        }
    }
    OWNER.compare_exchange(0, std::process::id(), SeqCst, SeqCst).ok();
    // Counting comes before checking, so `shut_down` either sees this thread or turns it away.
    INSIDE.fetch_add(1, SeqCst);
    let _inside = Inside;
    check()?;
    DefaultFloatMode::run(work)
}

/// Fails if a thread that has entered must leave.
pub fn check() -> Result<()> {
    if OWNER.load(SeqCst) != std::process::id() {
        Err(Error::Gpu(Fault::Forked))
    } else if EXITING.load(SeqCst) {
        Err(Error::Gpu(Fault::Exiting))
    } else {
        Ok(())
    }
}

/// Turns away every later call, and waits until no thread is in the driver and no device has work.
///
/// A driver tears itself down at exit, and some crash if they are still in use.
#[cfg(feature = "python")]
pub fn shut_down(devices_are_idle: impl Fn() -> bool) {
    /// A driver that hangs must not keep the process from ending.
    const LONGEST_WAIT: Duration = Duration::from_secs(20);

    EXITING.store(true, SeqCst);
    // A forked child has its parent's count, but neither its threads nor its devices.
    if OWNER.load(SeqCst) != std::process::id() {
        return;
    }
    let start = std::time::Instant::now();
    let is_quiet = || INSIDE.load(SeqCst) == 0 && devices_are_idle();
    while !is_quiet() && start.elapsed() < LONGEST_WAIT {
        std::thread::sleep(POLL_INTERVAL);
    }
}

/// Takes the value of one of wgpu's futures, which outside a browser never have to wait.
pub fn resolve<F: Future>(future: F) -> F::Output {
    use std::task::{Context, Poll, Waker};
    let mut future = std::pin::pin!(future);
    loop {
        match future.as_mut().poll(&mut Context::from_waker(Waker::noop())) {
            Poll::Ready(value) => return value,
            Poll::Pending => std::thread::yield_now(),
        }
    }
}
