//! Admits a limited number of clients to a Unix socket, for the control and vtest servers.

use std::io::{self, ErrorKind, Write};
use std::net::Shutdown;
use std::os::unix::net::{UnixListener, UnixStream};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Weak};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Result, bail};
use despina_renderer::guest_warn;
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::Errno;
use rustix::net::{SendFlags, send};

/// How long a client may take none of a reply.
const SEND_TIMEOUT: Duration = Duration::from_secs(60);
/// The pause after a failure that is likely to repeat, such as having no descriptor left.
const RETRY_DELAY: Duration = Duration::from_millis(100);

/// A connection, which counts towards the limit until it is dropped.
pub(crate) struct Client {
    pub(crate) stream: UnixStream,
    is_established: AtomicBool,
}

impl Client {
    /// Call this when the client has shown that it speaks the protocol. Until then, it is dropped
    /// if another client needs its place.
    pub(crate) fn mark_established(&self) {
        self.is_established.store(true, Ordering::Relaxed);
    }

    /// Sends all of a reply. Fails if the client takes nothing for a minute.
    pub(crate) fn send(&self, reply: &[u8]) -> io::Result<()> {
        send_unless_stalled(&self.stream, reply, SEND_TIMEOUT)
    }
}

/// Writes all of the bytes. The socket's own timeout would count twice: a write that has sent a
/// part waits it out, and then still succeeds.
fn send_unless_stalled(stream: &UnixStream, mut bytes: &[u8], timeout: Duration) -> io::Result<()> {
    let mut last_progress = Instant::now();
    while !bytes.is_empty() {
        match send(stream, bytes, SendFlags::DONTWAIT | SendFlags::NOSIGNAL) {
            Ok(size) => {
                bytes = &bytes[size..];
                last_progress = Instant::now();
            }
            Err(Errno::AGAIN) => {
                let Some(time_left) = timeout.checked_sub(last_progress.elapsed()) else {
                    return Err(io::Error::new(
                        ErrorKind::TimedOut,
                        "it has stopped reading",
                    ));
                };
                let time_left = Timespec::try_from(time_left).map_err(io::Error::other)?;
                // However this ends, the next attempt shows how things stand.
                let _ = poll(&mut [PollFd::new(stream, PollFlags::OUT)], Some(&time_left));
            }
            Err(error) => return Err(error.into()),
        }
    }
    Ok(())
}

/// A listening socket, and the clients that it has admitted.
pub(crate) struct Clients {
    listener: UnixListener,
    limit: usize,
    /// What a client that finds no place is sent.
    refusal: Vec<u8>,
    /// Oldest first.
    admitted: Vec<Weak<Client>>,
}

impl Clients {
    pub(crate) fn new(listener: UnixListener, limit: usize, refusal: Vec<u8>) -> Self {
        Self {
            listener,
            limit,
            refusal,
            admitted: Vec::new(),
        }
    }

    /// Hands each client that is admitted to `start`, which must not wait for it.
    pub(crate) fn serve(
        mut self,
        kind: &str,
        mut start: impl FnMut(Arc<Client>) -> Result<()>,
    ) -> ! {
        loop {
            if let Err(error) = self.accept().and_then(&mut start) {
                guest_warn!("a {kind} client is turned away: {error}");
            }
        }
    }

    fn accept(&mut self) -> Result<Arc<Client>> {
        match self.listener.accept() {
            Ok((stream, _)) => self.admit(stream),
            Err(error) => {
                thread::sleep(RETRY_DELAY);
                Err(error.into())
            }
        }
    }

    fn admit(&mut self, mut stream: UnixStream) -> Result<Arc<Client>> {
        // This timeout is for single bytes and descriptors, which cannot be sent in part.
        stream.set_write_timeout(Some(SEND_TIMEOUT))?;

        self.admitted.retain(|client| client.strong_count() > 0);
        if self.admitted.len() >= self.limit && !self.evict_one() {
            // The client may have gone already.
            let _ = stream.write_all(&self.refusal);
            bail!("there are {} already", self.limit);
        }

        let client = Arc::new(Client {
            stream,
            is_established: AtomicBool::new(false),
        });
        self.admitted.push(Arc::downgrade(&client));
        Ok(client)
    }

    /// Drops the oldest client that is not established. Returns whether there was one.
    fn evict_one(&mut self) -> bool {
        for (index, client) in self.admitted.iter().enumerate() {
            let is_gone = match client.upgrade() {
                None => true,
                Some(client) if client.is_established.load(Ordering::Relaxed) => false,
                Some(client) => client.stream.shutdown(Shutdown::Both).is_ok(),
            };
            if is_gone {
                self.admitted.remove(index);
                return true;
            }
        }
        false
    }
}

#[cfg(test)]
mod tests {
    use std::io::Read;

    use super::*;

    #[test]
    fn a_reply_that_is_sent_in_part_never_waits_for_the_sockets_own_timeout() {
        // This socket has none, so a write that blocked would never return.
        let (ours, _theirs) = UnixStream::pair().unwrap();
        let error =
            send_unless_stalled(&ours, &vec![0; 4 << 20], Duration::from_millis(10)).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::TimedOut);
    }

    #[test]
    fn a_client_that_reads_gets_all_of_a_long_reply() {
        let (ours, mut theirs) = UnixStream::pair().unwrap();
        let reply = Vec::from_iter((0..=250).cycle().take(4 << 20));
        let expected = reply.clone();
        let sending = thread::spawn(move || send_unless_stalled(&ours, &reply, SEND_TIMEOUT));
        let mut received = Vec::new();
        theirs.read_to_end(&mut received).unwrap();
        sending.join().unwrap().unwrap();
        assert!(received == expected);
    }
}
