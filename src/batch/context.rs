//! The execution context: the one way that work gets threads, and hears of an interrupt.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::mpsc::{self, TryRecvError};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use super::Cost;
use super::items::Items;
use crate::error::{Error, Result};
use crate::math::DefaultFloatMode;

/// The work that makes waking another thread worthwhile.
const WORTH_A_THREAD: Cost = Cost::microseconds(20);
/// The least and the most work that a thread takes at once.
const SHORTEST_RUN: Cost = Cost::microseconds(6);
const LONGEST_RUN: Cost = Cost::microseconds(4000);
/// How long the calling thread spins for its helpers, and how long it then sleeps at a time.
const SPIN: Duration = Duration::from_micros(300);
const SLEEP: Duration = Duration::from_millis(10);

/// A thread's link to the call that it works for.
#[derive(Clone, Copy)]
pub struct Context<'a> {
    interrupted: &'a AtomicBool,
    threads: Threads<'a>,
}

/// Where more threads come from.
#[derive(Clone, Copy)]
enum Threads<'a> {
    /// The call has none yet, and its host finds them.
    FromHost(Host),
    /// This thread is in a job, and may borrow `spare` threads that found no item of their own.
    InJob {
        pool: Option<&'a rayon::ThreadPool>,
        spare: usize,
        /// Asks the host whether to stop. Only the calling thread has it.
        poll: Option<&'a dyn Fn() -> bool>,
    },
}

impl Context<'_> {
    /// Makes a call, in the default floating-point mode, whose large jobs `host` runs.
    #[inline]
    pub fn enter<R>(host: Host, call: impl FnOnce(&Context) -> R) -> R {
        let interrupted = &AtomicBool::new(false);
        DefaultFloatMode::run(|| call(&Context { interrupted, threads: Threads::FromHost(host) }))
    }

    /// Calls `work(first, run, cx)` on runs that together cover `items`, where `first` is the
    /// number of the run's first item, and each item has this `cost`.
    ///
    /// How the items are cut depends on timing, so `work` must give results that do not. Of several
    /// errors, the one from the earliest run is returned.
    #[inline]
    pub fn for_each<I: Items>(
        &self,
        items: I,
        cost: Cost,
        work: impl Fn(usize, I, &Context) -> Result<()> + Sync,
    ) -> Result<()> {
        self.share_out(items, cost, &work)
    }

    /// Whether `holds` of every run of `items`. An interrupted call needs no verdict, and gets true.
    pub fn all<I: Items>(
        &self,
        items: I,
        cost: Cost,
        holds: impl Fn(usize, I, &Context) -> bool + Sync,
    ) -> bool {
        let all = AtomicBool::new(true);
        let done = self.for_each(items, cost, |first, run, cx| {
            all.fetch_and(holds(first, run, cx), Relaxed);
            Ok(())
        });
        done.is_err() || all.into_inner()
    }

    /// Calls `work`, which may wait for long, on this thread but as a job. So its context hears
    /// interrupts, and has the spare threads that parts with this total `cost` are worth.
    pub fn blocking(
        &self,
        cost: Cost,
        work: impl FnOnce(&Context) -> Result<()> + Send,
    ) -> Result<()> {
        let mut item = [Some(work)];
        self.for_each(super::Rows::new(&mut item, 1), cost + WORTH_A_THREAD * 2, |_, item, cx| {
            item.data[0].take().map_or(Ok(()), |work| work(cx))
        })
    }

    /// Whether the parts of this thread's item could be shared with other threads.
    pub fn has_spare_threads(&self) -> bool {
        matches!(self.threads, Threads::InJob { spare: 1.., .. })
    }

    /// Fails if the call has been interrupted. Only an item that can take long needs to ask.
    pub fn check(&self) -> Result<()> {
        if self.is_interrupted() { Err(Error::Interrupted) } else { Ok(()) }
    }

    /// 0, `step`, 2·`step`, … below `end`. An interrupt ends the steps early, and
    /// [`for_each`](Self::for_each) then discards the result.
    #[inline(always)]
    pub fn steps(&self, end: usize, step: usize) -> Steps<'_> {
        Steps::new(self, end, step, 1 << 20)
    }

    /// The rows of a matrix, in the same way.
    #[inline(always)]
    pub fn rows(&self, dim: usize) -> Steps<'_> {
        Steps::new(self, dim, 1, 64)
    }

    #[cold]
    fn is_interrupted(&self) -> bool {
        if let Threads::InJob { poll: Some(poll), .. } = self.threads
            && !self.interrupted.load(Relaxed)
            && poll()
        {
            self.interrupted.store(true, Relaxed);
        }
        self.interrupted.load(Relaxed)
    }

    /// `work` is not generic here, so that it is compiled once.
    #[inline(never)]
    fn share_out<I: Items>(&self, items: I, cost: Cost, work: &Work<I>) -> Result<()> {
        let count = items.count();
        let useful_threads = (cost * count).fits(WORTH_A_THREAD);
        if count == 0 {
            return Ok(());
        } else if useful_threads < 2 {
            return work(0, items, self);
        }
        let queue = Mutex::new(Queue { items, cost, next: 0, failure: None });
        let drain = |threads: usize, cx: &Context| {
            while cx.check().is_ok() {
                let Some((first, run)) = lock(&queue).take(threads) else { break };
                if let Err(error) = work(first, run, cx) {
                    lock(&queue).fail(first, error);
                }
            }
        };
        let job = Job { useful_threads, items: count, work: &drain, interrupted: self.interrupted };
        match self.threads {
            Threads::FromHost(host) => host(&job)?,
            Threads::InJob { pool, spare, poll } => {
                job.run(pool, spare.min(useful_threads - 1), poll);
            }
        }
        if self.interrupted.load(Relaxed) {
            return Err(Error::Interrupted);
        }
        lock(&queue).failure.take().map_or(Ok(()), |(_, error)| Err(error))
    }
}

type Work<'a, I> = dyn Fn(usize, I, &Context) -> Result<()> + Sync + 'a;

struct Queue<I> {
    items: I,
    cost: Cost,
    next: usize,
    failure: Option<(usize, Error)>,
}

impl<I: Items> Queue<I> {
    /// Long runs come first, which keeps threads on separate pages, and short ones last, which
    /// has them finish together.
    fn take(&mut self, threads: usize) -> Option<(usize, I)> {
        let left = self.items.count();
        if left == 0 || self.failure.is_some() {
            return None;
        }
        let share = left / (2 * threads - 1);
        let share = share.clamp(SHORTEST_RUN.fits(self.cost), LONGEST_RUN.fits(self.cost));
        let (first, count) = (self.next, share.clamp(1, left));
        self.next += count;
        Some((first, self.items.take_first(count)))
    }

    fn fail(&mut self, first: usize, error: Error) {
        if self.failure.as_ref().is_none_or(|(earliest, _)| first < *earliest) {
            self.failure = Some((first, error));
        }
    }
}

fn lock<V>(mutex: &Mutex<V>) -> MutexGuard<'_, V> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// A range that looks for an interrupt after each `stretch`.
pub struct Steps<'a> {
    cx: &'a Context<'a>,
    next: usize,
    pause: usize,
    end: usize,
    step: usize,
    stretch: usize,
}

impl<'a> Steps<'a> {
    #[inline(always)]
    fn new(cx: &'a Context, end: usize, step: usize, stretch: usize) -> Self {
        Self { cx, next: 0, pause: end.min(stretch), end, step, stretch }
    }
}

impl Iterator for Steps<'_> {
    type Item = usize;

    #[inline(always)]
    fn next(&mut self) -> Option<usize> {
        if self.next >= self.pause {
            if self.next >= self.end || self.cx.is_interrupted() {
                return None;
            }
            self.pause = self.end.min(self.next + self.stretch);
        }
        self.next += self.step;
        Some(self.next - self.step)
    }
}

/// What the calling program does with a job: it finds threads, and calls [`Job::run`].
pub type Host = fn(&Job) -> Result<()>;

/// The host of Rust callers: the current rayon pool, and no interrupts.
pub fn current_pool(job: &Job) -> Result<()> {
    job.run(None, job.useful_threads.min(rayon::current_num_threads()) - 1, None);
    Ok(())
}

/// Work that is worth several threads.
pub struct Job<'a> {
    /// The most threads that it can keep busy.
    pub useful_threads: usize,
    items: usize,
    /// What each of so many threads does.
    work: &'a (dyn Fn(usize, &Context) + Sync),
    interrupted: &'a AtomicBool,
}

impl Job<'_> {
    /// Works on this thread and on `helpers` more, from `pool` or else the current one. `poll` is
    /// asked often, on this thread, and returns true to interrupt the call.
    pub fn run(
        &self,
        pool: Option<&rayon::ThreadPool>,
        helpers: usize,
        poll: Option<&dyn Fn() -> bool>,
    ) {
        let workers = self.items.min(helpers + 1);
        let (spare, interrupted) = ((helpers + 1) / workers - 1, self.interrupted);
        let own = Context { interrupted, threads: Threads::InJob { pool, spare, poll } };
        if workers == 1 {
            return (self.work)(1, &own);
        }
        let help = || {
            let cx = Context { interrupted, threads: Threads::InJob { pool, spare, poll: None } };
            DefaultFloatMode::run(|| (self.work)(workers, &cx));
        };
        let work = || (self.work)(workers, &own);
        match pool {
            Some(pool) => pool.in_place_scope(|scope| together(scope, workers, &help, work, &own)),
            None => rayon::in_place_scope(|scope| together(scope, workers, &help, work, &own)),
        }
    }
}

/// Runs `work` here and `help` on the other workers, and listens for an interrupt until all end.
fn together<'s>(
    scope: &rayon::Scope<'s>,
    workers: usize,
    help: &'s (impl Fn() + Sync),
    work: impl Fn(),
    cx: &Context,
) {
    // A thread that cannot hear an interrupt leaves the waiting to rayon.
    let listens = matches!(cx.threads, Threads::InJob { poll: Some(_), .. });
    let (alive, all_done) = mpsc::channel::<()>();
    for _ in 1..workers {
        let alive = listens.then(|| alive.clone());
        scope.spawn(move |_| {
            help();
            drop(alive);
        });
    }
    drop(alive);
    work();
    // Helpers are about to finish, unless one has a long item.
    let waiting = Instant::now();
    while all_done.try_recv() == Err(TryRecvError::Empty) {
        if waiting.elapsed() < SPIN {
            std::thread::yield_now();
        } else if all_done.recv_timeout(SLEEP).is_err() {
            cx.check().ok();
        }
    }
}
