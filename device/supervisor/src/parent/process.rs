//! A child's process: how large it is, and its end.

use std::fs::File;
use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::fs::FileExt;
use std::process::{Child, ExitStatus};
use std::sync::Arc;
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags};
use rustix::param::page_size;
use rustix::process::{Pid, PidfdFlags, Signal, pidfd_open, pidfd_send_signal};

use super::waker::poll_for;

/// A process that is stuck in a GPU's kernel driver may take much longer to end, and is then left
/// behind.
const EXIT_TIMEOUT: Duration = Duration::from_secs(2);

/// A file that names the process. It becomes readable when the process has ended.
#[derive(Clone)]
pub(super) struct PidFd(Arc<OwnedFd>);

impl PidFd {
    pub(super) fn kill(&self) {
        // This only fails if the process has ended.
        let _ = pidfd_send_signal(&self.0, Signal::KILL);
    }
}

impl AsFd for PidFd {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}

/// Dropping this kills the process, and waits for it.
pub(super) struct Process {
    child: Child,
    pub(super) pidfd: PidFd,
    statm: File,
}

/// How many bytes of a process are in RAM.
pub(super) struct ResidentSize {
    pub(super) total: u64,
    /// The part that is in files, such as blobs.
    pub(super) shared: u64,
}

impl Process {
    pub(super) fn new(mut child: Child) -> io::Result<Self> {
        let open = || {
            let pidfd = pidfd_open(Pid::from_child(&child), PidfdFlags::empty())?;
            io::Result::Ok((pidfd, File::open(format!("/proc/{}/statm", child.id()))?))
        };
        match open() {
            Ok((pidfd, statm)) => Ok(Self {
                child,
                pidfd: PidFd(Arc::new(pidfd)),
                statm,
            }),
            Err(error) => {
                child.kill()?;
                child.wait()?;
                Err(error)
            }
        }
    }

    pub(super) fn id(&self) -> u32 {
        self.child.id()
    }

    pub(super) fn resident_size(&self) -> Option<ResidentSize> {
        let mut line = [0; 256];
        let length = self.statm.read_at(&mut line, 0).ok()?;
        // The first field is the size of the address space.
        let mut fields = str::from_utf8(&line[..length]).ok()?.split(' ').skip(1);
        let mut next_size = || Some(fields.next()?.parse::<u64>().ok()? * page_size() as u64);
        Some(ResidentSize {
            total: next_size()?,
            shared: next_size()?,
        })
    }

    /// Gives the process a moment to end, and returns how it did.
    pub(super) fn wait_briefly(&mut self) -> Option<ExitStatus> {
        let deadline = Instant::now() + EXIT_TIMEOUT;
        loop {
            let status = self.child.try_wait().ok()?;
            let left = deadline.saturating_duration_since(Instant::now());
            if status.is_some() || left.is_zero() {
                return status;
            }
            poll_for(&mut [PollFd::new(&self.pidfd, PollFlags::IN)], left);
        }
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.pidfd.kill();
        self.wait_briefly();
    }
}
