//! Admits a limited number of clients to a socket.

use std::io::Write;
use std::net::Shutdown;
use std::os::unix::net::{UnixListener, UnixStream};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Weak};
use std::thread;
use std::time::Duration;

use anyhow::{Result, bail};
use despina_renderer::guest_warn;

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
    /// Call this when it has finished its greeting. Until then, it gives way to a newcomer that finds no place.
    pub(crate) fn settle(&self) {
        self.is_settled.store(true, Ordering::Relaxed);
    }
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
        Self { listener, limit, refusal, admitted: Vec::new() }
    }

    /// Hands each client that is admitted to `start`, which must not wait for it.
    pub(crate) fn serve(mut self, kind: &str, mut start: impl FnMut(Arc<Client>) -> Result<()>) -> ! {
        loop {
            let accepted = self.listener.accept().inspect_err(|_| thread::sleep(PAUSE));
            if let Err(error) = accepted.map_err(Into::into).and_then(|(stream, _)| start(self.admit(stream)?)) {
                guest_warn!("a {kind} client is turned away: {error}");
            }
        }
    }

    fn admit(&mut self, mut stream: UnixStream) -> Result<Arc<Client>> {
        stream.set_write_timeout(Some(PATIENCE))?;
        self.admitted.retain(|client| client.strong_count() > 0);
        if self.admitted.len() >= self.limit && !self.make_room() {
            // It may have gone already.
            let _ = stream.write_all(&self.refusal);
            bail!("there are {} already", self.limit);
        }
        let client = Arc::new(Client { stream, is_settled: AtomicBool::new(false) });
        self.admitted.push(Arc::downgrade(&client));
        Ok(client)
    }

    fn make_room(&mut self) -> bool {
        let gives_way = |client: &mut Weak<Client>| {
            client.upgrade().is_none_or(|client| {
                !client.is_settled.load(Ordering::Relaxed) && client.stream.shutdown(Shutdown::Both).is_ok()
            })
        };
        self.admitted.extract_if(.., gives_way).next().is_some()
    }
}
