//! Counts work that other threads have been given, so that shutting down can wait for it.

use std::sync::Arc;
use std::time::Instant;

use parking_lot::{Condvar, Mutex};

#[derive(Default)]
pub(crate) struct Underway(Arc<(Mutex<usize>, Condvar)>);

struct Counted(Arc<(Mutex<usize>, Condvar)>);

impl Drop for Counted {
    fn drop(&mut self) {
        let (count, changed) = &*self.0;
        *count.lock() -= 1;
        changed.notify_all();
    }
}

impl Underway {
    /// Counts `work` until it has run or is dropped.
    pub(crate) fn count<W: FnOnce()>(&self, work: W) -> impl FnOnce() + use<W> {
        *self.0.0.lock() += 1;
        let counted = Counted(self.0.clone());
        move || {
            work();
            drop(counted);
        }
    }

    /// Returns whether it all ended in time.
    pub(crate) fn wait_for_all(&self, deadline: Instant) -> bool {
        let (count, changed) = &*self.0;
        !changed
            .wait_while_until(&mut count.lock(), |count| *count > 0, deadline)
            .timed_out()
    }
}
