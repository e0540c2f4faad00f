//! A client's socket, with limits on time.
//!
//! The kernel's own timeouts would not do. They start again with each call, and a write that has
//! sent a little waits out its time and then succeeds.

use std::io::{self, ErrorKind, Read, Write};
use std::os::fd::OwnedFd;
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::{Errno, retry_on_intr};
use rustix::net::{RecvFlags, SendFlags, Shutdown, recv, send, shutdown};

/// A connection, which both of a client's threads use.
pub(super) struct Socket(OwnedFd);

/// When a read or a write gives up.
#[derive(Clone, Copy)]
pub(super) enum Timeout {
    None,
    /// At this time, however busy the client has been.
    Deadline(Instant),
    /// When the client has made no progress for this long.
    Stall(Duration),
}

impl Socket {
    pub(super) fn new(socket: impl Into<OwnedFd>) -> Self {
        Self(socket.into())
    }

    pub(super) fn stream(&self, timeout: Timeout) -> Stream<'_> {
        Stream {
            socket: self,
            timeout,
        }
    }

    /// Ends the connection, and with it the waits of other threads.
    pub(super) fn hang_up(&self) {
        // The client may have done so first.
        let _ = shutdown(&self.0, Shutdown::Both);
    }

    /// Sleeps, but fails as soon as either side hangs up.
    pub(super) fn pause(&self, duration: Duration) -> io::Result<()> {
        if self.wait_for(PollFlags::RDHUP, Some(duration))? {
            Err(ErrorKind::ConnectionAborted.into())
        } else {
            Ok(())
        }
    }

    /// Waits for one of the events, and returns whether it came in time.
    fn wait_for(&self, events: PollFlags, timeout: Option<Duration>) -> io::Result<bool> {
        let timeout = match timeout {
            Some(duration) => Some(Timespec::try_from(duration).map_err(io::Error::other)?),
            None => None,
        };
        let mut sockets = [PollFd::new(&self.0, events)];
        let ready_count = retry_on_intr(|| poll(&mut sockets, timeout.as_ref()))?;
        Ok(ready_count != 0)
    }
}

/// Reads and writes a [`Socket`] with a [`Timeout`].
pub(super) struct Stream<'a> {
    pub(super) socket: &'a Socket,
    timeout: Timeout,
}

impl Stream<'_> {
    /// Repeats a call that never blocks, waiting for `events` in between, until it makes progress.
    fn transfer(
        &self,
        events: PollFlags,
        mut attempt: impl FnMut() -> Result<usize, Errno>,
    ) -> io::Result<usize> {
        loop {
            let time_left = match self.timeout {
                Timeout::None => None,
                Timeout::Deadline(deadline) => {
                    Some(deadline.saturating_duration_since(Instant::now()))
                }
                Timeout::Stall(duration) => Some(duration),
            };
            if time_left == Some(Duration::ZERO) {
                return Err(ErrorKind::TimedOut.into());
            }
            match attempt() {
                Err(Errno::AGAIN) => {}
                outcome => return Ok(outcome?),
            }
            if !self.socket.wait_for(events, time_left)? {
                return Err(ErrorKind::TimedOut.into());
            }
        }
    }
}

impl Read for Stream<'_> {
    fn read(&mut self, bytes: &mut [u8]) -> io::Result<usize> {
        self.transfer(PollFlags::IN, || {
            recv(&self.socket.0, &mut *bytes, RecvFlags::DONTWAIT).map(|(size, _)| size)
        })
    }
}

impl Write for Stream<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.transfer(PollFlags::OUT, || {
            send(
                &self.socket.0,
                bytes,
                SendFlags::DONTWAIT | SendFlags::NOSIGNAL,
            )
        })
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use std::os::unix::net::UnixStream;

    use super::*;

    #[test]
    fn a_client_that_stalls_is_waited_for_only_once() {
        let (ours, _client) = UnixStream::pair().unwrap();
        let socket = Socket::new(ours);
        let update = vec![0; 16 << 20];
        // The write that fills the socket uses up none of the time.
        let sent = socket
            .stream(Timeout::Stall(Duration::from_secs(3600)))
            .write(&update)
            .unwrap();
        assert!(sent < update.len());
        let outcome = socket
            .stream(Timeout::Stall(Duration::from_millis(1)))
            .write_all(&update);
        assert_eq!(outcome.unwrap_err().kind(), ErrorKind::TimedOut);
    }
}
