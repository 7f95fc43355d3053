//! Running large calls without the GIL, on a private pool that survives `fork`.

use std::cell::Cell;
use std::num::NonZeroUsize;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use pyo3::exceptions::PyRuntimeError;
use pyo3::prelude::*;

use super::{Object, arguments, raise};
use crate::batch::Job;
use crate::error::Result;

const MAX_THREADS: u64 = 4096;
/// How often a call looks for a signal. Looking takes the GIL.
const POLL_INTERVAL: Duration = Duration::from_millis(25);

thread_local! {
    static THREAD_LIMIT: Cell<Option<NonZeroUsize>> = const { Cell::new(None) };
    /// Kept between calls, so that a run of short ones also looks for signals.
    static POLLED: Cell<Instant> = Cell::new(Instant::now());
}

/// The threads that help whichever thread makes a call.
struct Helpers {
    pool: rayon::ThreadPool,
    /// A call takes only idle helpers, so that it never waits for another call to end.
    idle: AtomicUsize,
    process: u32,
}

impl Helpers {
    fn borrow(&self, wanted: usize) -> Loan<'_> {
        let (Ok(idle) | Err(idle)) =
            self.idle.fetch_update(Relaxed, Relaxed, |idle| Some(idle.saturating_sub(wanted)));
        Loan { from: self, count: idle.min(wanted) }
    }
}

/// Helpers that a call has taken. They go back however it ends, a panic included.
struct Loan<'a> {
    from: &'a Helpers,
    count: usize,
}

impl Drop for Loan<'_> {
    fn drop(&mut self) {
        self.from.idle.fetch_add(self.count, Relaxed);
    }
}

struct State {
    threads: Option<usize>,
    helpers: Option<Arc<Helpers>>,
}

/// Python forks only while other threads are detached, so a child never finds this lock held.
fn state(_attached: Python) -> MutexGuard<'static, State> {
    static STATE: Mutex<State> = Mutex::new(State { threads: None, helpers: None });
    let mut state = STATE.lock().unwrap_or_else(PoisonError::into_inner);
    // A forked child has the parent's pool but none of its threads, and must not even drop it.
    std::mem::forget(state.helpers.take_if(|helpers| helpers.process != std::process::id()));
    state
}

impl State {
    fn threads(&mut self) -> usize {
        *self.threads.get_or_insert_with(|| {
            let asked = std::env::var("RAYON_NUM_THREADS").ok().and_then(|text| text.parse().ok());
            let cores = || std::thread::available_parallelism().map_or(1, usize::from);
            asked.filter(|&n| n > 0).unwrap_or_else(cores).min(MAX_THREADS as usize)
        })
    }

    fn helpers(&mut self) -> PyResult<Option<Arc<Helpers>>> {
        let count = self.threads() - 1;
        if self.helpers.is_none() && count > 0 {
            let builder = rayon::ThreadPoolBuilder::new().thread_name(|i| format!("elliptope-{i}"));
            let pool = builder.num_threads(count).build().map_err(|error| {
                PyRuntimeError::new_err(format!(
                    "cannot start threads ({error}): try set_num_threads(1)"
                ))
            })?;
            self.helpers =
                Some(Arc::new(Helpers { pool, idle: count.into(), process: std::process::id() }));
        }
        Ok(self.helpers.clone())
    }
}

/// Calls `wait` without the GIL. Its argument says, cheaply, whether a signal handler has raised.
fn interruptible<R: Send>(py: Python, wait: impl FnOnce(&dyn Fn() -> bool) -> R + Send) -> R {
    let main_thread = Cell::new(None);
    py.detach(move || {
        wait(&|| {
            if main_thread.get() == Some(false) || POLLED.get().elapsed() < POLL_INTERVAL {
                return false;
            }
            let raised = Python::try_attach(|py| {
                // Only the main thread gets signals, so any other need not take the GIL again.
                let checked = py
                    .check_signals()
                    .and_then(|()| main_thread.get().map_or_else(|| is_main_thread(py), Ok));
                checked
                    .map(|main| main_thread.set(Some(main)))
                    .map_err(|error| raise(py, error))
                    .is_err()
            });
            POLLED.set(Instant::now());
            raised.unwrap_or(false)
        })
    })
}

fn is_main_thread(py: Python) -> PyResult<bool> {
    let threading = py.import("threading")?;
    threading
        .call_method0("main_thread")?
        .getattr("ident")?
        .eq(threading.call_method0("get_ident")?)
}

/// The host of calls from Python.
pub fn run(job: &Job) -> Result<()> {
    Python::attach(|py| {
        let wanted = job.useful_threads.min(THREAD_LIMIT.get().map_or(usize::MAX, usize::from)) - 1;
        let helpers =
            if wanted > 0 { state(py).helpers().map_err(|error| raise(py, error))? } else { None };
        let loan = helpers.as_deref().map(|helpers| helpers.borrow(wanted));
        interruptible(py, |poll| match loan {
            Some(loan) => job.run(Some(&loan.from.pool), loan.count, Some(poll)),
            None => job.run(None, 0, Some(poll)),
        });
        Ok(())
    })
}

/// Set how many threads a large call uses, the calling one included.
///
/// Results do not depend on it. Calls that are running keep the threads they have.
#[pyfunction]
pub fn set_num_threads(n: &Object) -> PyResult<()> {
    let threads = Some(arguments::integer("n", n, 1, MAX_THREADS)? as usize);
    let mut state = state(n.py());
    if state.threads != threads {
        *state = State { threads, helpers: None };
    }
    Ok(())
}

/// How many threads a large call uses: at first ``RAYON_NUM_THREADS``, or else all cores.
#[pyfunction]
pub fn get_num_threads(py: Python) -> usize {
    state(py).threads()
}

/// Cap the threads of calls made from this thread, and return the previous cap.
#[pyfunction]
pub fn set_thread_limit(n: Option<NonZeroUsize>) -> Option<NonZeroUsize> {
    THREAD_LIMIT.replace(n)
}
