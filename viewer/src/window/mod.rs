//! A window on X11 or Wayland.
//!
//! The desktop's libraries end their process when the desktop goes, and wait for ever when it
//! hangs. So the window is in a process of its own, whose code is in `child`. The rest of this
//! module is the machine's side.

mod child;
mod input;
mod link;
mod output;

use std::os::fd::OwnedFd;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::time::Duration;
use std::{env, io, thread};

use rustix::process::{Pid, PidfdFlags, Signal, pidfd_open, pidfd_send_signal};

pub use self::child::serve;
use self::input::Input;
use self::link::{Link, Open};
use self::output::Output;
use crate::{Seat, WindowOptions};

/// How long start-up waits to learn whether the window opens.
const TIME_TO_OPEN: Duration = Duration::from_secs(2);
const TIME_TO_END: Duration = Duration::from_secs(1);

fn is_set(variable: &str) -> bool {
    env::var_os(variable).is_some_and(|value| !value.is_empty())
}

fn has_wayland() -> bool {
    is_set("WAYLAND_DISPLAY") || is_set("WAYLAND_SOCKET")
}

pub fn has_desktop() -> bool {
    has_wayland() || is_set("DISPLAY")
}

/// A process that is ready to open a window. It ends when this is dropped.
pub struct WindowProcess {
    child: Child,
    pidfd: OwnedFd,
    link: Link,
}

impl WindowProcess {
    /// The command must call [`serve`]. Its process is killed when the calling thread ends.
    pub fn start(command: &mut Command) -> io::Result<Self> {
        let (link, its_end) = Link::new()?;
        // We say in one line that the desktop has gone. Its libraries would take many.
        let errors = if log::log_enabled!(log::Level::Debug) {
            Stdio::inherit()
        } else {
            Stdio::null()
        };
        // In a group of its own, it outlasts the terminal's Ctrl-C, and shows the guest shutting
        // down.
        let spawned = command
            .process_group(0)
            .stdin(its_end)
            .stdout(Stdio::null())
            .stderr(errors)
            .spawn();
        // While the command keeps its end of the link, we would not see that close.
        command.stdin(Stdio::null());
        let child = spawned?;
        let pidfd = pidfd_open(Pid::from_child(&child), PidfdFlags::empty())?;
        Ok(Self { child, pidfd, link })
    }

    /// Fails if the desktop refuses. One that is slow to answer is not waited for, and gets the
    /// window when it does.
    pub fn open(self, seat: Seat, options: WindowOptions) -> io::Result<Window> {
        let Self {
            mut child,
            pidfd,
            link,
        } = self;
        let link = Arc::new(link);
        let size = [options.size.width(), options.size.height()];
        let request = Open {
            title: options.title.clone(),
            size,
            is_full_screen: options.is_full_screen,
        };
        // If the process has ended, the input thread finds out why.
        let _ = link.send(&request, None);

        let (ready, wait_until_ready) = mpsc::sync_channel(1);
        let output = Output::new(link.clone(), seat.clone(), wait_until_ready)?;
        thread::Builder::new()
            .name("window-output".to_owned())
            .spawn(move || output.run())?;

        // With no room in the channel, the thread can tell whether its report was heard.
        let (report, reports) = mpsc::sync_channel(0);
        let (running, has_ended) = mpsc::channel();
        let window = Window {
            pidfd,
            is_closing: Arc::default(),
            has_ended,
        };
        let input = Input {
            link,
            seat,
            options,
            ready,
            is_closing: window.is_closing.clone(),
        };
        thread::Builder::new()
            .name("window-input".to_owned())
            .spawn(move || {
                input.run(&report);
                log::debug!("the window's process has ended: {:?}", child.wait());
                drop(running);
            })?;

        match reports.recv_timeout(TIME_TO_OPEN) {
            Ok(outcome) => outcome?,
            Err(RecvTimeoutError::Timeout) => {
                log::warn!("the desktop does not answer. The window opens when it does")
            }
            Err(RecvTimeoutError::Disconnected) => {
                return Err(io::Error::other("the window's thread has ended"));
            }
        }
        Ok(window)
    }
}

/// Dropping it closes the window.
pub struct Window {
    pidfd: OwnedFd,
    is_closing: Arc<AtomicBool>,
    /// Disconnects when the window's process has ended.
    has_ended: Receiver<()>,
}

impl Window {
    /// For a machine that has stopped: keeps its last picture up until the window is closed, or for
    /// at most so long.
    pub fn linger(self, limit: Duration) {
        // Either way of ending is as good as the other.
        let _ = self.has_ended.recv_timeout(limit);
    }
}

impl Drop for Window {
    fn drop(&mut self) {
        self.is_closing.store(true, Ordering::SeqCst);
        // It has nothing to save, and may be stuck. This fails if it has ended already.
        let _ = pidfd_send_signal(&self.pidfd, Signal::KILL);
        let _ = self.has_ended.recv_timeout(TIME_TO_END);
    }
}
