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

pub(super) struct Socket(OwnedFd);

#[derive(Clone, Copy)]
pub(super) enum Limit {
    None,
    /// For a whole exchange.
    Deadline(Instant),
    /// For the client to make any progress.
    Stall(Duration),
}

impl Socket {
    pub(super) fn new(socket: impl Into<OwnedFd>) -> Self {
        Self(socket.into())
    }

    pub(super) fn stream(&self, limit: Limit) -> Stream<'_> {
        Stream {
            socket: self,
            limit,
        }
    }

    /// Also ends the waits of other threads.
    pub(super) fn hang_up(&self) {
        // The client may have done so first.
        let _ = shutdown(&self.0, Shutdown::Both);
    }

    /// Fails as soon as either side hangs up.
    pub(super) fn pause(&self, duration: Duration) -> io::Result<()> {
        if self.wait_for(PollFlags::RDHUP, Some(duration))? {
            Err(ErrorKind::ConnectionAborted.into())
        } else {
            Ok(())
        }
    }

    /// Returns whether that came in time.
    fn wait_for(&self, events: PollFlags, limit: Option<Duration>) -> io::Result<bool> {
        let limit = limit
            .map(Timespec::try_from)
            .transpose()
            .map_err(io::Error::other)?;
        Ok(retry_on_intr(|| poll(&mut [PollFd::new(&self.0, events)], limit.as_ref()))? != 0)
    }
}

pub(super) struct Stream<'a> {
    pub(super) socket: &'a Socket,
    limit: Limit,
}

impl Stream<'_> {
    fn transfer(
        &self,
        events: PollFlags,
        mut attempt: impl FnMut() -> Result<usize, Errno>,
    ) -> io::Result<usize> {
        loop {
            let time_left = match self.limit {
                Limit::None => None,
                Limit::Deadline(deadline) => {
                    Some(deadline.saturating_duration_since(Instant::now()))
                }
                Limit::Stall(duration) => Some(duration),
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
            .stream(Limit::Stall(Duration::from_secs(3600)))
            .write(&update)
            .unwrap();
        assert!(sent < update.len());
        let outcome = socket
            .stream(Limit::Stall(Duration::from_millis(1)))
            .write_all(&update);
        assert_eq!(outcome.unwrap_err().kind(), ErrorKind::TimedOut);
    }
}
