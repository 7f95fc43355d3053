//! Sharing a result out among threads, and stopping early.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Mutex, MutexGuard, OnceLock, PoisonError};

use crate::error::{Error, Result};

/// The work, in nanoseconds, that makes waking another thread worthwhile.
const WORTH_A_THREAD: f64 = 20e3;
/// The least and the most work, in nanoseconds, that a thread takes at once.
const SHARE: (f64, f64) = (6e3, 4e6);

/// A run of items that can be cut in two.
pub trait Items: Send + Sized {
    fn count(&self) -> usize;
    /// Removes the first `count` items and returns them.
    fn take_first(&mut self, count: usize) -> Self;
}

/// A slice, seen as items of equal width.
pub struct Rows<'a, T> {
    pub data: &'a mut [T],
    width: usize,
}

impl<'a, T> Rows<'a, T> {
    pub fn new(data: &'a mut [T], width: usize) -> Self {
        Self { data, width }
    }
}

impl<T: Send> Items for Rows<'_, T> {
    fn count(&self) -> usize {
        self.data.len().checked_div(self.width).unwrap_or(0)
    }

    fn take_first(&mut self, count: usize) -> Self {
        let (first, rest) = std::mem::take(&mut self.data).split_at_mut(count * self.width);
        self.data = rest;
        Self::new(first, self.width)
    }
}

/// Two results with as many items each.
impl<A: Items, B: Items> Items for (A, B) {
    fn count(&self) -> usize {
        self.0.count()
    }

    fn take_first(&mut self, count: usize) -> Self {
        (self.0.take_first(count), self.1.take_first(count))
    }
}

/// A result that may not be wanted, as the second of two.
impl<I: Items> Items for Option<I> {
    fn count(&self) -> usize {
        self.as_ref().map_or(0, I::count)
    }

    fn take_first(&mut self, count: usize) -> Self {
        self.as_mut().map(|items| items.take_first(count))
    }
}

/// So many items, with nothing to write.
impl Items for usize {
    fn count(&self) -> usize {
        *self
    }

    fn take_first(&mut self, count: usize) -> Self {
        *self -= count;
        count
    }
}

/// A thread's link to its call, for when a single item can take long: it tells whether the call
/// has been interrupted, and lends the threads that found no item of their own.
#[derive(Clone, Copy)]
pub struct Pulse<'a> {
    stopped: &'a AtomicBool,
    /// Asks the host, on the calling thread only.
    poll: Option<&'a dyn Fn() -> bool>,
    pool: Option<&'a rayon::ThreadPool>,
    spare_threads: usize,
}

impl Pulse<'_> {
    #[cold]
    fn is_interrupted(&self) -> bool {
        if self.poll.is_some_and(|poll| !self.stopped.load(Relaxed) && poll()) {
            self.stopped.store(true, Relaxed);
        }
        self.stopped.load(Relaxed)
    }

    pub fn check(&self) -> Result<()> {
        if self.is_interrupted() { Err(Error::Interrupted) } else { Ok(()) }
    }

    pub fn has_spare_threads(&self) -> bool {
        self.spare_threads > 0
    }

    /// [`fill`], for the parts of one item.
    pub fn fill<I: Items>(
        &self,
        items: I,
        cost: f64,
        work: impl Fn(usize, I, &Pulse) -> Result<()> + Sync,
    ) -> Result<()> {
        share_out(items, cost, work, self, &|job| {
            job.run(self.pool, self.spare_threads.min(job.useful_threads - 1), self.poll);
            Ok(())
        })
    }

    /// Whether `holds` of every run of the parts of one item. An interrupted call needs no verdict,
    /// and gets true.
    pub fn all<I: Items>(
        &self,
        items: I,
        cost: f64,
        holds: impl Fn(usize, I, &Pulse) -> bool + Sync,
    ) -> bool {
        let all = AtomicBool::new(true);
        let done = self.fill(items, cost, |first, run, pulse| {
            all.fetch_and(holds(first, run, pulse), Relaxed);
            Ok(())
        });
        done.is_err() || all.into_inner()
    }

    /// 0, `step`, 2·`step`, … below `end`. An interrupt ends the steps early, and [`fill`] then
    /// discards the result.
    #[inline(always)]
    pub fn steps(&self, end: usize, step: usize) -> Steps<'_> {
        self.pausing(end, step, 1 << 20)
    }

    /// The rows of a matrix, in the same way.
    #[inline(always)]
    pub fn rows(&self, dim: usize) -> Steps<'_> {
        self.pausing(dim, 1, 64)
    }

    #[inline(always)]
    fn pausing(&self, end: usize, step: usize, stretch: usize) -> Steps<'_> {
        Steps { pulse: self, next: 0, pause: end.min(stretch), end, step, stretch }
    }
}

pub struct Steps<'a> {
    pulse: &'a Pulse<'a>,
    next: usize,
    pause: usize,
    end: usize,
    step: usize,
    stretch: usize,
}

impl Iterator for Steps<'_> {
    type Item = usize;

    #[inline(always)]
    fn next(&mut self) -> Option<usize> {
        if self.next >= self.pause {
            if self.next >= self.end || self.pulse.is_interrupted() {
                return None;
            }
            self.pause = self.end.min(self.next + self.stretch);
        }
        self.next += self.step;
        Some(self.next - self.step)
    }
}

/// A large call, ready to run.
pub struct Job<'a> {
    /// The most threads that it can keep busy.
    pub useful_threads: usize,
    items: usize,
    work: &'a (dyn Fn(usize, &Pulse) + Sync),
    stopped: &'a AtomicBool,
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
        let spare_threads = (helpers + 1) / workers - 1;
        let pulse = Pulse { stopped: self.stopped, poll, pool, spare_threads };
        match pool {
            _ if workers == 1 => (self.work)(1, &pulse),
            Some(pool) => pool.in_place_scope(|scope| self.share(scope, workers, &pulse)),
            None => rayon::in_place_scope(|scope| self.share(scope, workers, &pulse)),
        }
    }

    fn share<'s>(&'s self, scope: &rayon::Scope<'s>, workers: usize, pulse: &Pulse<'s>) {
        let Pulse { stopped, poll, pool, spare_threads } = *pulse;
        let (alive, all_done) = std::sync::mpsc::channel::<()>();
        for _ in 1..workers {
            let alive = poll.map(|_| alive.clone());
            scope.spawn(move |_| {
                (self.work)(workers, &Pulse { stopped, poll: None, pool, spare_threads });
                drop(alive);
            });
        }
        drop(alive);
        (self.work)(workers, pulse);
        // Helpers are about to finish, unless one has a long item: then keep listening for it.
        let waiting = std::time::Instant::now();
        while all_done.try_recv() == Err(std::sync::mpsc::TryRecvError::Empty) {
            if waiting.elapsed().as_micros() < 300 {
                std::thread::yield_now();
            } else if all_done.recv_timeout(std::time::Duration::from_millis(10)).is_err() {
                pulse.check().ok();
            }
        }
    }
}

static HOST: OnceLock<fn(&Job) -> Result<()>> = OnceLock::new();

/// Has `host` run every large call, in place of the current rayon pool.
#[cfg(feature = "python")]
pub fn set_host(host: fn(&Job) -> Result<()>) {
    HOST.get_or_init(|| host);
}

fn run_on_current_pool(job: &Job) -> Result<()> {
    job.run(None, job.useful_threads.min(rayon::current_num_threads()) - 1, None);
    Ok(())
}

/// Calls `work(first, run, pulse)` on runs that together cover `items`, where `first` is the
/// number of the run's first item. An item takes about `cost` nanoseconds.
///
/// How the items are cut depends on timing, so `work` must give results that do not. Of several
/// errors, the one from the earliest run is returned.
pub fn fill<I: Items>(
    items: I,
    cost: f64,
    work: impl Fn(usize, I, &Pulse) -> Result<()> + Sync,
) -> Result<()> {
    let stopped = &AtomicBool::new(false);
    let pulse = Pulse { stopped, poll: None, pool: None, spare_threads: 0 };
    share_out(items, cost, work, &pulse, &|job| {
        HOST.get().unwrap_or(&(run_on_current_pool as _))(job)
    })
}

/// Works with `pulse` on the spot, or has `run` find threads.
#[inline]
fn share_out<I: Items>(
    items: I,
    cost: f64,
    work: impl Fn(usize, I, &Pulse) -> Result<()> + Sync,
    pulse: &Pulse,
    run: &dyn Fn(&Job) -> Result<()>,
) -> Result<()> {
    let (count, stopped) = (items.count(), pulse.stopped);
    let useful_threads = (count as f64 * cost / WORTH_A_THREAD) as usize;
    if count == 0 {
        return Ok(());
    } else if useful_threads < 2 {
        return work(0, items, pulse);
    }
    let queue = Mutex::new(Queue { items, next: 0, failure: None });
    let drain = |threads: usize, pulse: &Pulse| {
        while pulse.check().is_ok() {
            let Some((first, run)) = lock(&queue).take(threads, cost) else { break };
            if let Err(error) = work(first, run, pulse) {
                lock(&queue).fail(first, error);
            }
        }
    };
    run(&Job { useful_threads, items: count, work: &drain, stopped })?;
    if stopped.load(Relaxed) {
        return Err(Error::Interrupted);
    }
    lock(&queue).failure.take().map_or(Ok(()), |(_, error)| Err(error))
}

struct Queue<I> {
    items: I,
    next: usize,
    failure: Option<(usize, Error)>,
}

impl<I: Items> Queue<I> {
    /// Long runs come first, which keeps threads on separate pages, and short ones last, which
    /// has them finish together.
    fn take(&mut self, threads: usize, cost: f64) -> Option<(usize, I)> {
        let left = self.items.count();
        if left == 0 || self.failure.is_some() {
            return None;
        }
        let share = (left as f64 / (2 * threads - 1) as f64).clamp(SHARE.0 / cost, SHARE.1 / cost);
        let (first, count) = (self.next, (share as usize).clamp(1, left));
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
