//! Runs work on a thread of its own. Confinement cannot be undone, but it ends with the thread.

use std::{io, panic, thread};

/// As large as a main thread's stack, which GPU drivers expect to be loaded on.
const STACK_SIZE: usize = 8 << 20;

/// Runs `work` on a new thread, and waits for it. A panic there becomes one here.
pub(crate) fn run<T: Send>(work: impl FnOnce() -> T + Send) -> io::Result<T> {
    thread::scope(|scope| {
        let thread = thread::Builder::new()
            .stack_size(STACK_SIZE)
            .spawn_scoped(scope, work)?;
        match thread.join() {
            Ok(result) => Ok(result),
            Err(payload) => panic::resume_unwind(payload),
        }
    })
}
