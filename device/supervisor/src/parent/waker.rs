//! Wakes the supervisor's thread, and tells it when to end.

use std::io;
use std::os::fd::OwnedFd;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use rustix::event::{EventfdFlags, PollFd, PollFlags, Timespec, eventfd, poll};

pub(super) struct Waker {
    event: OwnedFd,
    is_stopping: AtomicBool,
}

impl Waker {
    pub(super) fn new() -> io::Result<Self> {
        Ok(Self {
            event: eventfd(0, EventfdFlags::CLOEXEC | EventfdFlags::NONBLOCK)?,
            is_stopping: AtomicBool::new(false),
        })
    }

    pub(super) fn wake(&self) {
        // This only fails when the count is full, and then the thread is due to wake anyway.
        let _ = rustix::io::write(&self.event, &1_u64.to_ne_bytes());
    }

    pub(super) fn stop(&self) {
        self.is_stopping.store(true, Ordering::SeqCst);
        self.wake();
    }

    pub(super) fn is_stopping(&self) -> bool {
        self.is_stopping.load(Ordering::SeqCst)
    }

    /// Waits until one of the files is ready, or someone calls [`Self::wake`], or the time is up.
    /// Returns what is ready in each file.
    pub(super) fn wait<const N: usize>(
        &self,
        files: [PollFd<'_>; N],
        timeout: Duration,
    ) -> [PollFlags; N] {
        let mut files = Vec::from(files);
        files.push(PollFd::new(&self.event, PollFlags::IN));
        poll_for(&mut files, timeout);
        if !files[N].revents().is_empty() {
            // Only this thread reads the count, so there is one.
            let _ = rustix::io::read(&self.event, &mut [0; 8]);
        }
        std::array::from_fn(|index| files[index].revents())
    }

    /// Sleeps, unless the thread is to end.
    pub(super) fn sleep(&self, duration: Duration) {
        let deadline = Instant::now() + duration;
        while !self.is_stopping() && Instant::now() < deadline {
            self.wait([], deadline.saturating_duration_since(Instant::now()));
        }
    }
}

/// Polls the files. After a signal or a failure, none of them is ready.
pub(super) fn poll_for(files: &mut [PollFd<'_>], timeout: Duration) {
    let _ = poll(files, Timespec::try_from(timeout).ok().as_ref());
}
