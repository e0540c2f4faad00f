//! Wakes the threads that wait for something in a context to change: a ring's head, the set of
//! rings or resources, or the context's end.

use std::time::Duration;

use parking_lot::{Condvar, Mutex};

/// A count of announcements.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(crate) struct Generation(u64);

/// A thread reads the generation, then tests its condition, and then waits for a later generation.
/// That way it cannot miss a change that comes between the test and the wait.
#[derive(Default)]
pub(crate) struct ChangeSignal {
    generation: Mutex<Generation>,
    changed: Condvar,
}

impl ChangeSignal {
    pub(crate) fn generation(&self) -> Generation {
        *self.generation.lock()
    }

    #[inline]
    pub(crate) fn announce(&self) {
        self.generation.lock().0 += 1;
        self.changed.notify_all();
    }

    /// Waits until something has been announced since `seen`, or for `timeout`.
    pub(crate) fn wait(&self, seen: Generation, timeout: Duration) {
        let mut generation = self.generation.lock();
        self.changed
            .wait_while_for(&mut generation, |current| *current == seen, timeout);
    }
}
