//! A VNC server (RFC 6143, and the community's extensions for sizes, keys and lights). Each client
//! has two threads.

mod encode;
mod guesses;
mod handshake;
mod keysyms;
mod messages;
mod password;
mod places;
mod socket;
mod typist;
mod updates;

use std::io::{self, BufReader, Read};
use std::os::fd::OwnedFd;
use std::sync::Arc;
use std::thread;
use std::time::{Duration, Instant};

use despina_renderer::guest_warn;

use self::guesses::Guesses;
pub use self::password::{Password, PasswordError};
use self::places::{MAX_CLIENTS, Places};
use self::socket::{Limit, Socket};
use self::updates::{Updates, Wishes};
use crate::Seat;

/// For a whole greeting, in which a person may be typing a password, and for a client to take more
/// of an update.
const PATIENCE: Duration = Duration::from_secs(60);
/// After a failure that is likely to repeat, such as having no descriptor left.
const PAUSE: Duration = Duration::from_millis(100);

struct Server {
    seat: Seat,
    password: Option<Password>,
    patience: Duration,
    places: Places,
    guesses: Guesses,
}

/// Serves the sockets that `accept` returns, from a thread that lasts as long as the process.
pub fn serve<C: Into<OwnedFd>>(
    mut accept: impl FnMut() -> io::Result<C> + Send + 'static,
    seat: Seat,
    password: Option<Password>,
) -> io::Result<()> {
    let server = Server::new(seat, password, PATIENCE);
    thread::Builder::new()
        .name("vnc".to_owned())
        .spawn(move || {
            loop {
                if let Err(error) = accept().and_then(|client| server.admit(Socket::new(client))) {
                    guest_warn!("a VNC client is turned away: {error}");
                    thread::sleep(PAUSE);
                }
            }
        })?;
    Ok(())
}

impl Server {
    fn new(seat: Seat, password: Option<Password>, patience: Duration) -> Arc<Self> {
        Arc::new(Self {
            seat,
            password,
            patience,
            places: Places::default(),
            guesses: Guesses::default(),
        })
    }

    fn admit(self: &Arc<Self>, client: Socket) -> io::Result<()> {
        if self.places.are_all_taken() {
            guest_warn!("a VNC client is turned away, as there are {MAX_CLIENTS} already");
            // It may have gone already.
            let _ = handshake::turn_away(&mut client.stream(Limit::Stall(PAUSE)));
            return Ok(());
        }
        let client = Arc::new(client);
        self.places.add_newcomer(&client);
        let server = self.clone();
        thread::Builder::new()
            .name("vnc-input".to_owned())
            .spawn(move || match server.converse(&client) {
                Err(error) if error.kind() == io::ErrorKind::InvalidData => {
                    guest_warn!("a VNC client is dropped: {error}")
                }
                outcome => log::info!("a VNC client has gone: {outcome:?}"),
            })?;
        Ok(())
    }

    fn converse(&self, client: &Arc<Socket>) -> io::Result<()> {
        let mut greeting = client.stream(Limit::Deadline(Instant::now() + self.patience));
        handshake::greet(&mut greeting, self.password.as_ref(), &self.guesses)?;
        let _place = self
            .places
            .take(client)
            .ok_or_else(|| refusal("there are too many clients"))?;

        let wishes = Wishes::default();
        let mut updates = Updates::begin(
            &self.seat,
            &wishes,
            client.stream(Limit::Stall(self.patience)),
        )?;
        thread::scope(|scope| {
            thread::Builder::new()
                .name("vnc-output".to_owned())
                .spawn_scoped(scope, move || {
                    let outcome = updates.run();
                    client.hang_up();
                    log::debug!("a VNC client's updates end: {outcome:?}");
                })?;
            let outcome = messages::serve(
                BufReader::new(client.stream(Limit::None)),
                &self.seat,
                &wishes,
            );
            wishes.change(|wishes| wishes.has_left = true);
            client.hang_up();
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
    use std::io::Write;
    use std::os::unix::net::UnixStream;

    use despina_vmm::{Hardware, HostmemSize, Remote};

    use super::*;

    /// Serves a client that sends these bytes, and then neither sends nor reads. Returns why it was
    /// dropped.
    fn outlast(sent: &[u8], patience: Duration) -> io::ErrorKind {
        let hardware = Hardware::new(1 << 20, HostmemSize::default(), Vec::new()).unwrap();
        let server = Server::new(
            Seat::new(&hardware, &Remote::new().unwrap()),
            None,
            patience,
        );
        let (ours, mut client) = UnixStream::pair().unwrap();
        client.write_all(sent).unwrap();
        server
            .converse(&Arc::new(Socket::new(ours)))
            .unwrap_err()
            .kind()
    }

    #[test]
    fn a_client_that_stalls_in_its_greeting_or_in_an_update_is_dropped() {
        let greeting_and_request = b"RFB 003.003\n\x01\x03\0\0\0\0\0\xff\xff\xff\xff";
        let patience = Duration::from_secs(1);
        assert_eq!(
            outlast(&greeting_and_request[..5], patience),
            io::ErrorKind::TimedOut
        );
        assert_eq!(
            outlast(greeting_and_request, patience),
            io::ErrorKind::UnexpectedEof
        );
        // Bytes that keep coming buy it no time.
        assert_eq!(
            outlast(greeting_and_request, Duration::ZERO),
            io::ErrorKind::TimedOut
        );
    }
}
