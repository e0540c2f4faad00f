//! Ends the process in good time, whatever its libraries have left to do.

use std::io::{self, Write};
use std::process::ExitCode;
use std::thread;
use std::time::Duration;

use despina_vhost_user::exit_at_once;

/// GPU drivers save their caches as the process exits, which is quick. NVIDIA's then does work that
/// grows faster than the number of devices that the guest has ever made.
const TIME_FOR_EXIT_HANDLERS: Duration = Duration::from_secs(2);

#[derive(Clone, Copy)]
pub(crate) enum Status {
    Success = 0,
    Failure = 1,
}

/// Gives `main` its result. Everything of the user's must have been saved.
pub(crate) fn soon(status: Status) -> ExitCode {
    // A slow reader is waited for. Without the thread, so are the handlers.
    let _ = io::stdout().flush();
    let _ = thread::Builder::new()
        .name("exit".to_owned())
        .spawn(move || {
            thread::sleep(TIME_FOR_EXIT_HANDLERS);
            exit_at_once(status as u8)
        });
    ExitCode::from(status as u8)
}
