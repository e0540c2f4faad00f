//! One limit on the time for a whole exchange. A socket's own timeouts start again with each byte.

use std::io::{self, ErrorKind, Read, Write};
use std::time::{Duration, Instant};

use super::Connection;

pub(super) struct Hurried<'a, C> {
    client: &'a mut C,
    deadline: Instant,
}

impl<'a, C: Connection> Hurried<'a, C> {
    pub(super) fn new(client: &'a mut C, patience: Duration) -> Self {
        Self { client, deadline: Instant::now() + patience }
    }

    fn in_time<T>(&mut self, transfer: impl FnOnce(&mut C) -> io::Result<T>) -> io::Result<T> {
        let left = self.deadline.checked_duration_since(Instant::now()).filter(|left| !left.is_zero());
        let left = Some(left.ok_or(ErrorKind::TimedOut)?);
        self.client.set_timeouts(left, left).and_then(|()| transfer(self.client))
    }
}

impl<C: Connection> Read for Hurried<'_, C> {
    fn read(&mut self, bytes: &mut [u8]) -> io::Result<usize> {
        self.in_time(|client| client.read(bytes))
    }
}

impl<C: Connection> Write for Hurried<'_, C> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.in_time(|client| client.write(bytes))
    }

    fn flush(&mut self) -> io::Result<()> {
        self.client.flush()
    }
}
