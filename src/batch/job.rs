//! Putting threads to work on a large call.

use std::sync::atomic::AtomicBool;
use std::sync::mpsc::{self, TryRecvError};
use std::time::{Duration, Instant};

use super::context::{Context, Threads};
use crate::error::Result;
use crate::math::DefaultFloatMode;

/// How long the calling thread spins for its helpers, and how long it then sleeps at a time.
const SPIN: Duration = Duration::from_micros(300);
const SLEEP: Duration = Duration::from_millis(10);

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
    pub(super) items: usize,
    /// What each of so many threads does.
    pub(super) work: &'a (dyn Fn(usize, &Context) + Sync),
    pub(super) interrupted: &'a AtomicBool,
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
