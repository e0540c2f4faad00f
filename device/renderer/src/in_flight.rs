//! Counts work that has been handed to other threads, so that shutting down can wait for it.

use std::sync::Arc;
use std::time::Instant;

use despina_wire::gpu::ContextId;
use parking_lot::{Condvar, Mutex};

/// A piece of work that has been started and has not finished.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct PendingWork {
    /// Tells it from all other work of its kind.
    pub serial: u64,
    /// Whose it is. The device's own copies have no context.
    pub context: Option<ContextId>,
}

/// The pieces of work that have neither run nor been dropped.
#[derive(Default)]
pub struct InFlight(Arc<Counter>);

#[derive(Default)]
struct Counter {
    count: Mutex<usize>,
    changed: Condvar,
}

/// Lowers the count when it is dropped.
struct CountGuard(Arc<Counter>);

impl Drop for CountGuard {
    fn drop(&mut self) {
        *self.0.count.lock() -= 1;
        self.0.changed.notify_all();
    }
}

impl InFlight {
    /// Counts `work` until the returned closure has run or is dropped.
    pub fn track<W: FnOnce()>(&self, work: W) -> impl FnOnce() + use<W> {
        *self.0.count.lock() += 1;
        let guard = CountGuard(self.0.clone());
        move || {
            work();
            drop(guard);
        }
    }

    /// Returns whether all the work ended in time.
    pub fn wait_for_all(&self, deadline: Instant) -> bool {
        let Counter { count, changed } = &*self.0;
        let mut count = count.lock();
        let wait = changed.wait_while_until(&mut count, |count| *count > 0, deadline);
        !wait.timed_out()
    }
}
