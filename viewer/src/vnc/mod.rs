//! A VNC server (RFC 6143, and the community's extensions for sizes and keys). Each client has two threads.

mod deadline;
mod encode;
mod handshake;
mod keysyms;
mod messages;
mod updates;

use std::io::{self, Read, Write};
use std::net::{Shutdown, TcpStream};
use std::os::unix::net::UnixStream;
use std::sync::Arc;
use std::thread;
use std::time::Duration;

use despina_renderer::guest_warn;

use self::deadline::Hurried;
pub use self::handshake::Password;
use self::updates::{Updates, Wishes};
use crate::Seat;

const MAX_CLIENTS: usize = 16;
/// For a whole greeting, in which a person may be typing a password, and for a client to take more of an update.
const PATIENCE: Duration = Duration::from_secs(60);

/// A socket of either kind.
pub trait Connection: Read + Write + Send + Sized + 'static {
    fn duplicate(&self) -> io::Result<Self>;

    fn set_timeouts(&self, read: Option<Duration>, write: Option<Duration>) -> io::Result<()>;

    fn hang_up(&self) -> io::Result<()>;
}

macro_rules! connections {
    ($($socket:ty),*) => {$(
        impl Connection for $socket {
            fn duplicate(&self) -> io::Result<Self> {
                self.try_clone()
            }

            fn set_timeouts(&self, read: Option<Duration>, write: Option<Duration>) -> io::Result<()> {
                self.set_read_timeout(read).and(self.set_write_timeout(write))
            }

            fn hang_up(&self) -> io::Result<()> {
                self.shutdown(Shutdown::Both)
            }
        }
    )*};
}

connections!(TcpStream, UnixStream);

struct Server {
    seat: Seat,
    password: Option<Password>,
    patience: Duration,
}

/// Serves what `accept` returns, from a thread that lasts as long as the process.
pub fn serve<C: Connection>(
    mut accept: impl FnMut() -> io::Result<C> + Send + 'static,
    seat: Seat,
    password: Option<Password>,
) -> io::Result<()> {
    let server = Arc::new(Server { seat, password, patience: PATIENCE });
    let mut admit = move || {
        let (mut client, server) = (accept()?, server.clone());
        // Each client's thread holds a reference.
        if Arc::strong_count(&server) > MAX_CLIENTS + 1 {
            guest_warn!("a VNC client is turned away, as there are {MAX_CLIENTS} already");
            // It may have gone already.
            let _ = handshake::turn_away(&mut client);
            return Ok(());
        }
        let converse = move || match server.converse(client) {
            Err(error) if error.kind() == io::ErrorKind::InvalidData => guest_warn!("a VNC client is dropped: {error}"),
            outcome => log::info!("a VNC client has gone: {outcome:?}"),
        };
        thread::Builder::new().name("vnc-input".to_owned()).spawn(converse).map(drop)
    };
    let listen = move || {
        loop {
            if let Err(error) = admit() {
                guest_warn!("a VNC client is turned away: {error}");
                thread::sleep(Duration::from_millis(100));
            }
        }
    };
    thread::Builder::new().name("vnc".to_owned()).spawn(listen).map(drop)
}

impl Server {
    fn converse(&self, mut client: impl Connection) -> io::Result<()> {
        handshake::greet(&mut Hurried::new(&mut client, self.patience), self.password.as_ref())?;
        client.set_timeouts(None, Some(self.patience))?;
        let wishes = Wishes::default();
        let mut updates = Updates::begin(&self.seat.screen, &wishes, client.duplicate()?)?;
        thread::scope(|scope| {
            thread::Builder::new().name("vnc-output".to_owned()).spawn_scoped(scope, move || {
                let outcome = updates.run().and(updates.client.hang_up());
                log::debug!("a VNC client's updates end: {outcome:?}");
            })?;
            let outcome = messages::serve(io::BufReader::new(&mut client), &self.seat, &wishes);
            wishes.change(|wishes| wishes.has_left = true);
            client.hang_up().ok();
            outcome
        })
    }
}

fn read<const N: usize>(client: &mut impl Read) -> io::Result<[u8; N]> {
    let mut bytes = [0; N];
    client.read_exact(&mut bytes).map(|()| bytes)
}

fn refusal(reason: &str) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, reason)
}

#[cfg(test)]
mod tests {
    use despina_vmm::{Hardware, HostmemSize, Remote};

    use super::*;

    /// Serves a client that sends these bytes, and then neither sends nor reads. Returns why it was dropped.
    fn outlast(sent: &[u8], patience: Duration) -> io::ErrorKind {
        let hardware = Hardware::new(1 << 20, HostmemSize::default(), Vec::new()).unwrap();
        let server = Server { seat: Seat::new(&hardware, &Remote::new().unwrap()), password: None, patience };
        let (ours, mut client) = UnixStream::pair().unwrap();
        client.write_all(sent).unwrap();
        server.converse(ours).unwrap_err().kind()
    }

    #[test]
    fn a_client_that_stalls_in_its_greeting_or_in_an_update_is_dropped() {
        let greeting_and_request = b"RFB 003.003\n\x01\x03\0\0\0\0\0\xff\xff\xff\xff";
        let patience = Duration::from_secs(1);
        assert_eq!(outlast(&greeting_and_request[..5], patience), io::ErrorKind::WouldBlock);
        assert_eq!(outlast(greeting_and_request, patience), io::ErrorKind::UnexpectedEof);
        // Bytes that keep coming buy it no time.
        assert_eq!(outlast(greeting_and_request, Duration::ZERO), io::ErrorKind::TimedOut);
    }
}
