//! Admits a limited number of clients to a socket.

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

/// For a client to take more of a reply.
const PATIENCE: Duration = Duration::from_secs(60);
/// After a failure that is likely to repeat, such as having no descriptor left.
const PAUSE: Duration = Duration::from_millis(100);

/// It has its place until it is dropped.
pub(crate) struct Client {
    pub(crate) stream: UnixStream,
    is_settled: AtomicBool,
}

impl Client {
    /// Call this when it has finished its greeting. Until then, it gives way to a newcomer that
    /// finds no place.
    pub(crate) fn settle(&self) {
        self.is_settled.store(true, Ordering::Relaxed);
    }

    /// Fails if the client takes nothing for a minute.
    pub(crate) fn send(&self, reply: &[u8]) -> io::Result<()> {
        send_unless_stalled(&self.stream, reply, PATIENCE)
    }
}

/// The socket's own timeout would count twice: a write that has sent a part waits it out, and then
/// still succeeds.
fn send_unless_stalled(
    stream: &UnixStream,
    mut bytes: &[u8],
    patience: Duration,
) -> io::Result<()> {
    let mut last_progress = Instant::now();
    while !bytes.is_empty() {
        match send(stream, bytes, SendFlags::DONTWAIT | SendFlags::NOSIGNAL) {
            Ok(size) => {
                bytes = &bytes[size..];
                last_progress = Instant::now();
            }
            Err(Errno::AGAIN) => {
                let Some(left) = patience.checked_sub(last_progress.elapsed()) else {
                    return Err(io::Error::new(
                        ErrorKind::TimedOut,
                        "it has stopped reading",
                    ));
                };
                let left = Timespec::try_from(left).map_err(io::Error::other)?;
                // However this ends, the next attempt shows how things stand.
                let _ = poll(&mut [PollFd::new(stream, PollFlags::OUT)], Some(&left));
            }
            Err(error) => return Err(error.into()),
        }
    }
    Ok(())
}

pub(crate) struct Clients {
    listener: UnixListener,
    limit: usize,
    /// What one that finds no place is sent.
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
            let accepted = self.listener.accept().inspect_err(|_| thread::sleep(PAUSE));
            if let Err(error) = accepted
                .map_err(Into::into)
                .and_then(|(stream, _)| start(self.admit(stream)?))
            {
                guest_warn!("a {kind} client is turned away: {error}");
            }
        }
    }

    fn admit(&mut self, mut stream: UnixStream) -> Result<Arc<Client>> {
        // For single bytes and descriptors, which cannot be sent in part.
        stream.set_write_timeout(Some(PATIENCE))?;
        self.admitted.retain(|client| client.strong_count() > 0);
        if self.admitted.len() >= self.limit && !self.make_room() {
            // It may have gone already.
            let _ = stream.write_all(&self.refusal);
            bail!("there are {} already", self.limit);
        }
        let client = Arc::new(Client {
            stream,
            is_settled: AtomicBool::new(false),
        });
        self.admitted.push(Arc::downgrade(&client));
        Ok(client)
    }

    fn make_room(&mut self) -> bool {
        let gives_way = |client: &mut Weak<Client>| {
            client.upgrade().is_none_or(|client| {
                !client.is_settled.load(Ordering::Relaxed)
                    && client.stream.shutdown(Shutdown::Both).is_ok()
            })
        };
        self.admitted.extract_if(.., gives_way).next().is_some()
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
        let sending = thread::spawn(move || send_unless_stalled(&ours, &reply, PATIENCE));
        let mut received = Vec::new();
        theirs.read_to_end(&mut received).unwrap();
        sending.join().unwrap().unwrap();
        assert!(received == expected);
    }
}
