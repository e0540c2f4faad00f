//! Runs a test in a process of its own, and looks at the processes that a test has started.

use std::path::Path;
use std::process::Command;
use std::{env, fs, thread};

use rustix::process::{Pid, Signal, kill_process};

use crate::eventually;

/// Starts the calling test again, alone in a new process whose command `prepare` may change.
///
/// In the new process, this runs `test` and returns `None`. In the first, it checks that the test
/// passed, and returns what the new process logged. What `prepare` returns lives until then.
#[track_caller]
pub fn in_own_process<T>(
    prepare: impl FnOnce(&mut Command) -> T,
    test: impl FnOnce(),
) -> Option<String> {
    const IS_CHILD: &str = "DESPINA_TEST_IS_ALONE";
    if env::var_os(IS_CHILD).is_some() {
        test();
        return None;
    }

    let mut command = Command::new(env::current_exe().unwrap());
    command.args(["--exact", "--nocapture", thread::current().name().unwrap()]);
    command.env(IS_CHILD, "1");
    let _prepared = prepare(&mut command);
    let output = command.output().unwrap();

    let printed = String::from_utf8_lossy(&output.stdout);
    let logged = String::from_utf8_lossy(&output.stderr);
    assert!(
        output.status.success() && printed.contains(" 1 passed"),
        "{}:\n{printed}{logged}",
        output.status
    );
    print!("{printed}");
    Some(logged.into_owned())
}

/// The ids of the processes that any thread of a process has started.
pub fn all_children(process: u32) -> Vec<u32> {
    let mut all = Vec::new();
    for thread in fs::read_dir(format!("/proc/{process}/task"))
        .unwrap()
        .flatten()
    {
        all.extend(children(thread.path()));
    }
    all
}

/// The same for one thread, given its folder in `/proc`. One that has just ended has none.
pub fn children(thread: impl AsRef<Path>) -> Vec<u32> {
    let ids = fs::read_to_string(thread.as_ref().join("children")).unwrap_or_default();
    ids.split_whitespace()
        .map(|id| id.parse().unwrap())
        .collect()
}

/// Sends a signal. After `STOP`, waits until every thread of the process has stopped.
pub fn signal(id: u32, signal: Signal) {
    kill_process(Pid::from_raw(id.cast_signed()).unwrap(), signal).unwrap();
    if signal == Signal::STOP {
        eventually("the process has stopped", || {
            let mut threads = fs::read_dir(format!("/proc/{id}/task")).unwrap().flatten();
            threads.all(|thread| is_stopped(&thread.path()))
        });
    }
}

fn is_stopped(thread: &Path) -> bool {
    fs::read_to_string(thread.join("status")).is_ok_and(|status| status.contains("State:\tT"))
}

/// Whether a process has ended, even if its parent has not collected it yet.
pub fn has_ended(id: u32) -> bool {
    match fs::read_to_string(format!("/proc/{id}/status")) {
        Ok(status) => status.contains("State:\tZ"),
        Err(_) => true,
    }
}
