//! The window's process, in builds that have one. The process starts early, as a confined thread
//! can start no programs.

use std::process::Command;
use std::{env, io};

use anyhow::Result;
use clap::Args;
use despina_sandbox::{Role, Status};
#[cfg(feature = "window")]
use despina_viewer::window as implementation;
use despina_viewer::{GuestConsole, WindowOptions};

use self::implementation::WindowProcess;
pub(crate) use self::implementation::{Window, has_desktop};
use super::optional::optional;
use crate::values::choices::Display;

/// What the window's process confines itself with.
#[derive(Args)]
pub(crate) struct Arguments {
    #[arg(long)]
    landlock: bool,

    #[arg(long)]
    seccomp: bool,
}

/// Runs the hidden subcommand that is the window's process.
pub(crate) fn run(arguments: &Arguments) -> Result<()> {
    despina_sandbox::use_only(Status {
        landlock: arguments.landlock,
        seccomp: arguments.seccomp,
    });
    implementation::serve(|| despina_sandbox::confine(Role::Host))?;
    Ok(())
}

/// A window that has not been opened yet.
pub(crate) struct PendingWindow {
    /// `None` if no window is wanted. A failure only matters once the window is opened.
    process: Option<io::Result<WindowProcess>>,
    is_required: bool,
}

impl PendingWindow {
    /// Starts the process, if a window is wanted. Call this on the main thread, before that is
    /// confined.
    pub(crate) fn start(display: Display, sandbox: Option<Status>) -> Self {
        let is_required = display == Display::Window;
        let is_wanted = is_required || (display == Display::Auto && has_desktop());
        Self {
            process: is_wanted.then(|| start_process(sandbox.unwrap_or_default())),
            is_required,
        }
    }

    /// Returns `None` if no window is wanted, or if one that was not asked for does not open.
    pub(crate) fn open(
        self,
        console: &GuestConsole,
        options: WindowOptions,
    ) -> Result<Option<Window>> {
        let Some(process) = self.process else {
            return Ok(None);
        };
        let window =
            despina_sandbox::within(Role::Device, || process?.open(console.clone(), options))?;
        let window = optional(self.is_required, "there is no window", window);
        window.map_err(|cause| cause.context("cannot open a window"))
    }
}

fn start_process(sandbox: Status) -> io::Result<WindowProcess> {
    let mut command = Command::new(env::current_exe()?);
    command.arg("window-process");
    if sandbox.landlock {
        command.arg("--landlock");
    }
    if sandbox.seccomp {
        command.arg("--seccomp");
    }
    WindowProcess::start(&mut command)
}

/// Stands in for the window in a build that has none.
#[cfg(not(feature = "window"))]
mod implementation {
    use std::io;
    use std::process::Command;
    use std::time::Duration;

    use despina_viewer::{GuestConsole, WindowOptions};

    pub(crate) enum WindowProcess {}

    pub(crate) enum Window {}

    fn absent() -> io::Error {
        io::Error::other("Despina was built without its window feature")
    }

    pub(crate) fn has_desktop() -> bool {
        false
    }

    pub(crate) fn serve(_: impl FnOnce() -> io::Result<()>) -> io::Result<()> {
        Err(absent())
    }

    impl WindowProcess {
        pub(crate) fn start(_: &mut Command) -> io::Result<Self> {
            Err(absent())
        }

        pub(crate) fn open(self, _: GuestConsole, _: WindowOptions) -> io::Result<Window> {
            match self {}
        }
    }

    impl Window {
        pub(crate) fn linger(self, _: Duration) {}
    }
}
