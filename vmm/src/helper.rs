//! The programs that we rely on. Each gets one socket, and none outlives us.

#![expect(
    unsafe_code,
    reason = "runs code between fork and exec, and has the kernel send a signal for us"
)]

use std::io::{self, ErrorKind, PipeReader, PipeWriter, Read};
use std::os::fd::{AsRawFd, BorrowedFd, RawFd};
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};

use despina_sandbox::Role;
use rustix::io::{FdFlags, fcntl_setfd};
use rustix::process::Pid;

#[derive(Debug, thiserror::Error)]
pub enum HelperError {
    #[error("{0} is not installed. On Debian, run: sudo apt install {0}")]
    Missing(&'static str),
    #[error("{0} did not start: {1}")]
    Failed(&'static str, String),
}

/// Kills a process when it is closed, which the kernel does however we end. The process need not be
/// listening.
///
/// A parent-death signal would not do: it comes when the starting thread ends, and passt loses it
/// by changing its user.
struct Tether {
    _ends: (PipeReader, PipeWriter),
}

impl Tether {
    /// Whichever end of the pipe closes first, the other sends its signal for I/O (`fcntl(2)`).
    fn new(process: &Child) -> io::Result<Self> {
        const F_SETSIG: i32 = 10;
        let (ends, id) = (io::pipe()?, Pid::from_child(process).as_raw_nonzero().get());
        for end in [ends.0.as_raw_fd(), ends.1.as_raw_fd()] {
            for (command, value) in [
                (libc::F_SETOWN, id),
                (F_SETSIG, libc::SIGKILL),
                (libc::F_SETFL, libc::O_ASYNC),
            ] {
                // SAFETY: these commands take an integer and touch no memory.
                if unsafe { libc::fcntl(end, command, value) } < 0 {
                    return Err(io::Error::last_os_error());
                }
            }
        }
        Ok(Self { _ends: ends })
    }
}

/// A running helper. Dropping it kills it.
pub(crate) struct Helper {
    program: &'static str,
    process: Child,
    tether: Option<Tether>,
}

impl Helper {
    /// `configure` gets the number that `socket` will have in the helper.
    pub(crate) fn start(
        program: &'static str,
        socket: &UnixStream,
        configure: impl FnOnce(&mut Command, RawFd),
    ) -> Result<Self, HelperError> {
        let (mut command, socket) = (Command::new(program), socket.as_raw_fd());
        // In a group of its own, it does not get the terminal's Ctrl-C while the guest is still
        // shutting down.
        command
            .process_group(0)
            .stdin(Stdio::null())
            .stdout(Stdio::null())
            .stderr(Stdio::piped());
        crate::signals::block_in_child(&mut command);
        configure(&mut command, socket);
        // Only this child may inherit the socket, or we would not see it close.
        // SAFETY: the socket stays open until the child has started, and `fcntl` is safe to call
        // after a fork.
        unsafe {
            command.pre_exec(move || {
                Ok(fcntl_setfd(
                    BorrowedFd::borrow_raw(socket),
                    FdFlags::empty(),
                )?)
            })
        };
        let started = command.spawn().and_then(|process| {
            let mut helper = Self {
                program,
                process,
                tether: None,
            };
            helper.tether = Some(Tether::new(&helper.process)?);
            Ok(helper)
        });
        started.map_err(|error| match error.kind() {
            ErrorKind::NotFound => HelperError::Missing(program),
            _ => HelperError::Failed(program, error.to_string()),
        })
    }

    pub(crate) fn check_running(&mut self) -> io::Result<()> {
        self.process
            .try_wait()?
            .map_or(Ok(()), |status| Err(io::Error::other(status.to_string())))
    }

    /// Ends a helper that has failed to start. The error has its last words, or else the symptom.
    pub(crate) fn explain(mut self, symptom: &io::Error) -> HelperError {
        self.kill();
        let mut said = Vec::new();
        // If that fails, there is still the symptom.
        let _ = self
            .process
            .stderr
            .take()
            .map(|mut errors| errors.read_to_end(&mut said));
        let words = String::from_utf8_lossy(&said)
            .trim()
            .lines()
            .collect::<Vec<_>>()
            .join("; ");
        HelperError::Failed(
            self.program,
            if words.is_empty() {
                symptom.to_string()
            } else {
                words
            },
        )
    }

    /// Nobody reads what it says from here on, and it must not wait for that.
    pub(crate) fn stop_listening(&mut self) {
        self.process.stderr = None;
    }

    /// Lets it run until it ends by itself, or we do.
    pub(crate) fn leave_running(mut self) -> io::Result<()> {
        let name = self.program;
        let attend = move || {
            // Closing the pipe would kill a program that does not ignore SIGPIPE.
            let _ = self
                .process
                .stderr
                .take()
                .map(|mut errors| io::copy(&mut errors, &mut io::sink()));
            let status = self.process.wait();
            log::debug!("{} has ended: {status:?}", self.program);
        };
        despina_sandbox::spawn(Role::Device, name, attend).map(drop)
    }

    fn kill(&mut self) {
        // This way needs no right to send signals, which a sandbox may have taken.
        self.tether = None;
        // It has most likely ended already.
        let _ = self.process.kill();
    }
}

impl Drop for Helper {
    fn drop(&mut self) {
        self.kill();
        if let Err(error) = self.process.wait() {
            log::warn!("cannot wait for {}: {error}", self.program);
        }
    }
}
