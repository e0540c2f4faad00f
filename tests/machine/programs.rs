//! Runs other programs: tools that we did not write, and this test program itself.

use std::path::Path;
use std::process::Command;
use std::{env, thread};

/// Set in the process that `rerun` starts.
const IS_RERUN: &str = "DESPINA_RERUN";

/// Runs a tool in `folder`. Returns whether it succeeded, and all that it printed.
pub(crate) fn run_tool(folder: &Path, command: &[&str]) -> (bool, String) {
    let output = Command::new(command[0])
        .args(&command[1..])
        .current_dir(folder)
        .output()
        .unwrap();
    let printed = [output.stdout, output.stderr].concat();
    let printed = String::from_utf8_lossy(&printed).into_owned();
    (output.status.success(), printed)
}

/// Runs the current test again in a process of its own, as an environment cannot safely be changed
/// among threads.
pub(crate) fn rerun(variables: &[(&str, &str)]) {
    let output = Command::new(env::current_exe().unwrap())
        .args(["--exact", thread::current().name().unwrap()])
        .env(IS_RERUN, "1")
        .env_remove("WAYLAND_DISPLAY")
        .envs(variables.iter().copied())
        .output()
        .unwrap();
    let report = String::from_utf8_lossy(&output.stdout);
    assert!(
        output.status.success() && report.contains("1 passed"),
        "{report}"
    );
}

pub(crate) fn is_rerun() -> bool {
    env::var_os(IS_RERUN).is_some()
}
