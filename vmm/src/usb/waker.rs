//! How a device tells the controller that something has happened.

use std::sync::Arc;
use std::thread::Thread;

use parking_lot::Mutex;

/// Has the controller poll its devices again. The host's side of a device outlives the controller,
/// so a waker follows the controller of the current boot.
#[derive(Clone, Default)]
pub(crate) struct Waker(Arc<Mutex<Option<Thread>>>);

impl Waker {
    /// From now on, this waker and all its clones wake that thread.
    pub(super) fn register(&self, thread: Thread) {
        *self.0.lock() = Some(thread);
    }

    pub(super) fn wake(&self) {
        if let Some(thread) = &*self.0.lock() {
            thread.unpark();
        }
    }
}
