//! Ethernet frames on a stream socket that never blocks. Little is buffered, so a slow side holds
//! the other back.

use std::fmt::Display;
use std::io::{self, ErrorKind, Read, Write};
use std::net::Shutdown;
use std::os::unix::net::UnixStream;
use std::time::{Duration, Instant};

use despina_renderer::guest_warn;
use rustix::event::{PollFlags, Timespec};

use super::firewall::Firewall;

pub(super) const MAX_FRAME_SIZE: usize = 0xffff;
/// Each frame follows its length, as a big-endian `u32`.
const LENGTH_SIZE: usize = size_of::<u32>();
const BUFFER_SIZE: usize = 2 * (LENGTH_SIZE + MAX_FRAME_SIZE);
/// How long passt may take nothing before frames are dropped. Drivers wait for their buffers before
/// they stop, so they cannot be held back for long.
const STALL_TIMEOUT: Duration = Duration::from_secs(2);
const HANG_UP_TIMEOUT: Duration = Duration::from_secs(1);

/// Whether passt is taking what we send.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum Flow {
    #[default]
    Moving,
    BlockedSince(Instant),
    /// Frames for which the buffer has no space are lost.
    Stalled,
}

/// What to wait for before frames can move again.
pub(super) struct Interest {
    /// The events of the socket. A closed socket has `None`, as it would always be ready.
    pub(super) events: Option<PollFlags>,
    pub(super) timeout: Option<Timespec>,
}

/// The frames on their way to and from the socket.
#[derive(Default)]
pub(super) struct Frames {
    incoming: Vec<u8>,
    /// How many bytes at the start of `incoming` have been dealt with.
    consumed: usize,
    outgoing: Vec<u8>,
    flow: Flow,
    is_closed: bool,
    firewall: Firewall,
}

impl Frames {
    pub(super) fn new(firewall: Firewall) -> Self {
        Self {
            firewall,
            ..Self::default()
        }
    }

    pub(super) fn is_connected(&self) -> bool {
        !self.is_closed
    }

    /// Takes the link down for good, and drops what is buffered.
    pub(super) fn close(&mut self, cause: &dyn Display) {
        log::error!(
            "passt is gone ({cause}). The guest runs on, with its network link down until Despina \
             is run again"
        );
        *self = Self {
            is_closed: true,
            ..Self::default()
        };
    }

    pub(super) fn interest(&self) -> Interest {
        let has_outgoing = !self.outgoing.is_empty();
        let mut events = PollFlags::empty();
        events.set(PollFlags::IN, self.next_received().is_none());
        events.set(PollFlags::OUT, has_outgoing);

        let timeout = if has_outgoing && self.flow != Flow::Stalled {
            STALL_TIMEOUT.try_into().ok()
        } else {
            None
        };
        Interest {
            events: self.is_connected().then_some(events),
            timeout,
        }
    }

    /// Reads from the socket, unless a whole frame is still waiting for the guest.
    pub(super) fn receive(&mut self, socket: &UnixStream) {
        if self.is_closed || self.next_received().is_some() {
            return;
        }
        self.incoming.drain(..self.consumed);
        self.consumed = 0;

        let space = BUFFER_SIZE - self.incoming.len();
        match socket.take(space as u64).read_to_end(&mut self.incoming) {
            Ok(0) if space == 0 => self.close(&"it sent a frame that is too long"),
            Ok(0) => self.close(&"it closed its socket"),
            Err(error) if error.kind() != ErrorKind::WouldBlock => self.close(&error),
            _ => {}
        }
    }

    /// Returns the oldest frame for the guest, if all of it has arrived.
    pub(super) fn next_received(&self) -> Option<&[u8]> {
        let (length, rest) = self.incoming[self.consumed..].split_first_chunk()?;
        rest.get(..u32::from_be_bytes(*length) as usize)
    }

    /// Moves past the frame that [`next_received`](Self::next_received) returns.
    pub(super) fn consume_received(&mut self) {
        let Some(frame) = self.next_received() else {
            return;
        };
        let start = self.consumed + LENGTH_SIZE;
        let end = start + frame.len();
        self.consumed = end;
        self.firewall.note_received(&self.incoming[start..end]);
    }

    fn has_space(&self) -> bool {
        self.outgoing.len() < BUFFER_SIZE
    }

    /// Whether to take another frame from the guest, be it to buffer it or to drop it.
    pub(super) fn can_queue(&self) -> bool {
        self.has_space() || self.flow == Flow::Stalled
    }

    /// Buffers a frame from the guest. With the link down, the frame is lost.
    pub(super) fn queue(&mut self, frame: &[u8]) {
        if !self.firewall.allows(frame) {
            log::debug!(
                "a network frame for the host's loopback is dropped. --host-loopback would let it \
                 through"
            );
        } else if !self.has_space() {
            guest_warn!("a network frame is dropped, as passt has stopped reading");
        } else if self.is_connected()
            && let Ok(length) = u32::try_from(frame.len())
        {
            self.outgoing.extend_from_slice(&length.to_be_bytes());
            self.outgoing.extend_from_slice(frame);
        }
    }

    /// Writes as much to the socket as it takes now.
    pub(super) fn send(&mut self, mut socket: &UnixStream) {
        if self.outgoing.is_empty() {
            return;
        }
        match socket.write(&self.outgoing) {
            Ok(sent) => {
                self.outgoing.drain(..sent);
                self.flow = Flow::Moving;
            }
            Err(error) => match error.kind() {
                ErrorKind::WouldBlock | ErrorKind::Interrupted => self.note_blocked(),
                _ => self.close(&error),
            },
        }
    }

    fn note_blocked(&mut self) {
        self.flow = match self.flow {
            Flow::Moving => Flow::BlockedSince(Instant::now()),
            Flow::BlockedSince(start) if start.elapsed() >= STALL_TIMEOUT => Flow::Stalled,
            unchanged => unchanged,
        };
    }
}

/// Waits briefly for passt to end, so that the ports that it forwards are free by the time we do.
pub(super) fn hang_up(socket: &UnixStream) {
    // Whatever fails here, closing the socket still ends passt.
    let _ = shut_down_and_drain(socket);
}

fn shut_down_and_drain(mut socket: &UnixStream) -> io::Result<()> {
    socket.shutdown(Shutdown::Write)?;
    socket.set_nonblocking(false)?;
    socket.set_read_timeout(Some(HANG_UP_TIMEOUT))?;
    io::copy(&mut socket, &mut io::sink())?;
    Ok(())
}
