//! Waits for what other threads do, or must not do.

use std::thread;
use std::time::{Duration, Instant};

/// Long enough for a loaded machine. The limit only keeps a failure from being a hang.
const TIMEOUT: Duration = Duration::from_secs(60);
const FIRST_PAUSE: Duration = Duration::from_micros(10);
const LONGEST_PAUSE: Duration = Duration::from_millis(1);

/// Polls until something that another thread will do has happened.
#[track_caller]
pub fn eventually(what: &str, mut has_happened: impl FnMut() -> bool) {
    let deadline = Instant::now() + TIMEOUT;
    let mut pause = FIRST_PAUSE;
    while !has_happened() {
        assert!(Instant::now() < deadline, "this never came: {what}");
        thread::sleep(pause);
        pause = LONGEST_PAUSE.min(2 * pause);
    }
}

/// Gives other threads the time to do something that they must not, before a test checks that they
/// did not.
pub fn let_other_threads_run() {
    thread::sleep(Duration::from_millis(100));
}
