//! Looks at the processes that a test has started, and signals them.

use std::fs;

use rustix::process::{Pid, Signal, kill_process};

/// Those of one thread, given its folder in `/proc`.
pub fn children(thread: &str) -> Vec<u32> {
    fs::read_to_string(format!("{thread}/children"))
        .unwrap()
        .split_whitespace()
        .map(|id| id.parse().unwrap())
        .collect()
}

/// After `STOP`, it waits until every thread has.
pub fn signal(id: u32, signal: Signal) {
    kill_process(Pid::from_raw(id.cast_signed()).unwrap(), signal).unwrap();
    if signal == Signal::STOP {
        crate::eventually("the process has stopped", || {
            let mut threads = fs::read_dir(format!("/proc/{id}/task")).unwrap().flatten();
            threads.all(|thread| {
                fs::read_to_string(thread.path().join("status"))
                    .is_ok_and(|it| it.contains("State:\tT"))
            })
        });
    }
}

/// Whether or not its parent has collected it.
pub fn has_ended(id: u32) -> bool {
    fs::read_to_string(format!("/proc/{id}/status"))
        .ok()
        .is_none_or(|status| status.contains("State:\tZ"))
}
