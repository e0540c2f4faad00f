//! The ways in which the process ends, and its exit statuses.

use std::io::{self, Write};
use std::process::ExitCode;
use std::thread;
use std::time::Duration;

use clap::error::ErrorKind;

/// GPU drivers save their caches as the process exits, which is quick. NVIDIA's then does work that
/// grows faster than the number of devices that the guest has ever made.
const EXIT_HANDLERS_TIMEOUT: Duration = Duration::from_secs(2);

/// How a subcommand has ended. Status 2, for wrong usage, comes from clap.
#[derive(Clone, Copy)]
pub(crate) enum Status {
    Success = 0,
    Failure = 1,
}

/// Gives `main` its result, and makes sure that the process ends in good time whatever its
/// libraries have left to do. Everything of the user's must have been saved.
pub(crate) fn soon(status: Status) -> ExitCode {
    // A slow reader of our results is waited for, so this comes before the clock starts.
    let _ = io::stdout().flush();

    let cut_handlers_short = move || {
        thread::sleep(EXIT_HANDLERS_TIMEOUT);
        at_once(status)
    };
    // If the thread cannot start, the handlers take as long as they like.
    let _ = thread::Builder::new()
        .name("exit".to_owned())
        .spawn(cut_handlers_short);
    ExitCode::from(status as u8)
}

/// Ends the process without running its exit handlers, which would pull DXVK from under its threads.
#[expect(unsafe_code, reason = "the standard library has no such exit")]
pub(crate) fn at_once(status: Status) -> ! {
    // SAFETY: `_exit` has no preconditions, and runs no more of this process's code.
    unsafe { libc::_exit(status as i32) }
}

/// Ends the process with the status for wrong usage, if options conflict.
pub(crate) fn if_conflict(conflict: Option<&str>) {
    if let Some(conflict) = conflict {
        clap::Error::raw(ErrorKind::ArgumentConflict, format!("{conflict}\n")).exit();
    }
}
