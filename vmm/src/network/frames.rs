//! Ethernet frames on a stream socket that never blocks. Little is buffered, so a slow side holds
//! the other back.

use std::io::{self, ErrorKind, Read, Write};
use std::net::Shutdown;
use std::os::unix::net::UnixStream;
use std::time::{Duration, Instant};

use despina_renderer::guest_warn;
use rustix::event::{PollFlags, Timespec};

use super::firewall::Firewall;
use crate::registers::flag;

pub(super) const MAX_FRAME_SIZE: usize = 0xffff;
const LENGTH_SIZE: usize = 4;
const BUFFER_SIZE: usize = 2 * (LENGTH_SIZE + MAX_FRAME_SIZE);
/// For passt to take anything. Drivers wait for their buffers before they stop, so they cannot be
/// held back for long.
const PATIENCE: Duration = Duration::from_secs(2);

#[derive(Clone, Copy, Default)]
enum Flow {
    #[default]
    Moving,
    BlockedSince(Instant),
    /// Frames for which there is no room are lost.
    Stalled,
}

#[derive(Default)]
pub(super) struct Frames {
    incoming: Vec<u8>,
    /// How much of that has been taken.
    taken: usize,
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

    pub(super) fn close(&mut self, cause: &dyn std::fmt::Display) {
        log::error!(
            "passt is gone ({cause}). The guest runs on, with its network link down until Despina is run again"
        );
        *self = Self {
            is_closed: true,
            ..Self::default()
        };
    }

    /// What to wait for on the socket, besides its end, and for how long. A closed one would always
    /// be ready.
    pub(super) fn wanted(&self) -> (Option<PollFlags>, Option<Timespec>) {
        let events = flag(self.next_received().is_none(), PollFlags::IN.bits())
            | flag(!self.outgoing.is_empty(), PollFlags::OUT.bits());
        let timeout = PATIENCE
            .try_into()
            .ok()
            .filter(|_| !self.outgoing.is_empty() && !matches!(self.flow, Flow::Stalled));
        (
            self.is_connected()
                .then(|| PollFlags::from_bits_truncate(events)),
            timeout,
        )
    }

    pub(super) fn receive(&mut self, socket: &UnixStream) {
        if self.is_closed || self.next_received().is_some() {
            return;
        }
        self.incoming.drain(..std::mem::take(&mut self.taken));
        let room = BUFFER_SIZE - self.incoming.len();
        match socket.take(room as u64).read_to_end(&mut self.incoming) {
            Ok(0) if room == 0 => self.close(&"it sent a frame that is too long"),
            Ok(0) => self.close(&"it closed its socket"),
            Err(error) if error.kind() != ErrorKind::WouldBlock => self.close(&error),
            _ => {}
        }
    }

    pub(super) fn next_received(&self) -> Option<&[u8]> {
        let (length, rest) = self.incoming[self.taken..].split_first_chunk()?;
        rest.get(..u32::from_be_bytes(*length) as usize)
    }

    pub(super) fn drop_received(&mut self) {
        let Some(size) = self.next_received().map(<[u8]>::len) else {
            return;
        };
        let start = self.taken + LENGTH_SIZE;
        self.taken = start + size;
        self.firewall
            .note_received(&self.incoming[start..self.taken]);
    }

    fn has_room(&self) -> bool {
        self.outgoing.len() < BUFFER_SIZE
    }

    pub(super) fn can_queue(&self) -> bool {
        self.has_room() || matches!(self.flow, Flow::Stalled)
    }

    /// With the link down, the frame is lost.
    pub(super) fn queue(&mut self, frame: &[u8]) {
        if !self.firewall.allows(frame) {
            log::debug!(
                "a network frame for the host's loopback is dropped. --host-loopback would let it through"
            );
        } else if !self.has_room() {
            guest_warn!("a network frame is dropped, as passt has stopped reading");
        } else if let Some(length) = u32::try_from(frame.len())
            .ok()
            .filter(|_| self.is_connected())
        {
            self.outgoing
                .extend(length.to_be_bytes().iter().chain(frame));
        }
    }

    pub(super) fn send(&mut self, mut socket: &UnixStream) {
        if self.outgoing.is_empty() {
            return;
        }
        match socket.write(&self.outgoing) {
            Ok(sent) => {
                self.outgoing.drain(..sent);
                self.flow = Flow::Moving;
            }
            Err(error)
                if [ErrorKind::WouldBlock, ErrorKind::Interrupted].contains(&error.kind()) =>
            {
                match self.flow {
                    Flow::Moving => self.flow = Flow::BlockedSince(Instant::now()),
                    Flow::BlockedSince(start) if start.elapsed() >= PATIENCE => {
                        self.flow = Flow::Stalled
                    }
                    _ => {}
                }
            }
            Err(error) => self.close(&error),
        }
    }
}

/// Waits briefly for the other side to end, so that the ports that it forwards are free when we
/// have.
pub(super) fn hang_up(mut socket: &UnixStream) {
    let patience = Some(Duration::from_secs(1));
    // Whatever fails, closing the socket still ends it.
    let _ = (socket.shutdown(Shutdown::Write))
        .and_then(|()| socket.set_nonblocking(false))
        .and_then(|()| socket.set_read_timeout(patience))
        .and_then(|()| io::copy(&mut socket, &mut io::sink()));
}
