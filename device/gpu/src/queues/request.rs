//! A private copy of what the guest sent, and the duty to answer it.

use std::mem;
use std::sync::Arc;

use despina_renderer::{Completion, Outcome};
use despina_wire::gpu::{CommandType, Header, HeaderFlags};
use vm_memory::{Bytes, GuestAddress, GuestMemoryMmap};
use zerocopy::{FromBytes, IntoBytes};

use super::Queues;
use super::served::{Chain, Reply, Turn};
use crate::control::Error;

/// Enough to back a gigabyte page by page.
const MAX_REQUEST_SIZE: usize = (4 << 20) + 4096;
const MAX_REPLY_SIZE: usize = 4096;

pub(crate) struct Request {
    /// Zeros, which is no command, if the request is too short to have one.
    pub(crate) header: Header,
    /// What follows the header.
    pub(crate) body: Result<Vec<u8>, Error>,
    pub(crate) responder: Responder,
}

impl Request {
    /// A chain is a stream of bytes, which the driver may cut anywhere.
    pub(super) fn read(
        Chain { head, descriptors }: Chain,
        memory: &GuestMemoryMmap,
        (queues, queue): (Arc<Queues>, u16),
        next_turn: impl FnOnce() -> Turn,
    ) -> Self {
        let readable = descriptors
            .iter()
            .filter(|descriptor| !descriptor.is_write_only());
        let is_too_long = readable
            .map(|descriptor| descriptor.len() as usize)
            .sum::<usize>()
            > MAX_REQUEST_SIZE;
        let limit = if is_too_long {
            size_of::<Header>()
        } else {
            MAX_REQUEST_SIZE
        };
        let (mut bytes, mut is_readable) = (Vec::new(), true);
        let (mut buffers, mut room) = (Vec::new(), 0);
        for descriptor in descriptors.iter().filter(|descriptor| descriptor.len() > 0) {
            let (start, length) = (bytes.len(), descriptor.len() as usize);
            if descriptor.is_write_only() && room < MAX_REPLY_SIZE {
                buffers.push((descriptor.addr(), length));
                room += length;
            } else if !descriptor.is_write_only() && is_readable {
                bytes.resize((start + length).min(limit), 0);
                is_readable = memory
                    .read_slice(&mut bytes[start..], descriptor.addr())
                    .is_ok();
                if !is_readable {
                    bytes.truncate(start);
                }
            }
        }

        let header = Header::read_from_prefix(&bytes)
            .map(|(header, _)| header)
            .unwrap_or_default();
        bytes.drain(..bytes.len().min(size_of::<Header>()));
        let flags = header.flags & (HeaderFlags::FENCE | HeaderFlags::TIMELINE);
        let echo = flags.contains(HeaderFlags::FENCE).then_some(Header {
            flags,
            padding: [0; 3],
            ..header
        });
        let reply = Header {
            kind: CommandType::OK_NODATA,
            ..echo.unwrap_or_default()
        };
        // Linux takes a fence with no timeline to mean that all such before it are done.
        let turn = (flags == HeaderFlags::FENCE).then(next_turn);
        let responder = Responder {
            queues,
            queue,
            head,
            turn,
            buffers,
            header: reply,
            body: Vec::new(),
        };
        let body = if is_too_long {
            Err(Error::Parameter("it is longer than 4 MiB"))
        } else {
            Ok(bytes)
        };
        Self {
            header,
            body,
            responder,
        }
    }
}

/// Replies when it is dropped: with `OK_NODATA`, unless it has been told otherwise.
pub(crate) struct Responder {
    queues: Arc<Queues>,
    queue: u16,
    head: u16,
    turn: Option<Turn>,
    buffers: Vec<(GuestAddress, usize)>,
    header: Header,
    body: Vec<u8>,
}

impl Responder {
    pub(crate) fn guest(&self) -> &Arc<Queues> {
        &self.queues
    }

    pub(crate) fn set(&mut self, kind: CommandType, body: Vec<u8>) {
        (self.header.kind, self.body) = (kind, body);
    }

    pub(crate) fn into_completion(mut self) -> Completion {
        Completion::new(move |outcome| {
            if outcome == Outcome::Failed {
                self.set(CommandType::ERR_UNSPEC, Vec::new());
            }
        })
    }
}

impl Drop for Responder {
    fn drop(&mut self) {
        let (buffers, bytes) = (
            mem::take(&mut self.buffers),
            [self.header.as_bytes(), &self.body].concat(),
        );
        self.queues.reply(
            self.queue,
            Reply {
                head: self.head,
                buffers,
                bytes,
            },
            self.turn,
        );
    }
}
