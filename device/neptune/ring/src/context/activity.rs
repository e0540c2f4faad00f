//! Signs that a context's threads are getting on, for the watchdog.

use std::collections::BTreeSet;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering};

use parking_lot::Mutex;

/// What a context's threads are doing.
#[derive(Default)]
pub(crate) struct Activity {
    /// How many threads are in a batch, other than those that wait for the guest.
    busy_threads: AtomicUsize,
    /// Rises whenever the holder of the execution lock gets on.
    turns: AtomicU64,
    jobs: Mutex<Jobs>,
}

#[derive(Default)]
struct Jobs {
    started: u64,
    /// The numbers of those that are running.
    running: BTreeSet<u64>,
}

/// Ends a job when it is dropped.
pub(crate) struct RunningJob<'a> {
    activity: &'a Activity,
    number: u64,
}

impl Activity {
    /// Counts this thread as busy while it does the work.
    #[inline]
    pub(crate) fn while_busy<T>(&self, work: impl FnOnce() -> T) -> T {
        self.busy_threads.fetch_add(1, Ordering::Relaxed);
        let result = work();
        self.busy_threads.fetch_sub(1, Ordering::Relaxed);
        result
    }

    /// Does not count this busy thread while it waits for something that is up to the guest.
    pub(crate) fn while_waiting<T>(&self, wait: impl FnOnce() -> T) -> T {
        self.busy_threads.fetch_sub(1, Ordering::Relaxed);
        let result = wait();
        self.busy_threads.fetch_add(1, Ordering::Relaxed);
        result
    }

    /// Only the holder of the execution lock calls this, so it needs no atomic addition.
    #[inline]
    pub(crate) fn note_turn(&self) {
        let turns = self.turns.load(Ordering::Relaxed);
        self.turns.store(turns + 1, Ordering::Relaxed);
    }

    /// The number of the turn that is being run, if any thread is busy.
    pub(crate) fn current_turn(&self) -> Option<u64> {
        let is_busy = self.busy_threads.load(Ordering::Relaxed) > 0;
        is_busy.then(|| self.turns.load(Ordering::Relaxed))
    }

    pub(crate) fn start_job(&self) -> RunningJob<'_> {
        let mut jobs = self.jobs.lock();
        jobs.started += 1;
        let number = jobs.started;
        jobs.running.insert(number);
        RunningJob {
            activity: self,
            number,
        }
    }

    /// The number of the job that has run longest.
    pub(crate) fn oldest_job(&self) -> Option<u64> {
        self.jobs.lock().running.first().copied()
    }
}

impl Drop for RunningJob<'_> {
    fn drop(&mut self) {
        self.activity.jobs.lock().running.remove(&self.number);
    }
}
