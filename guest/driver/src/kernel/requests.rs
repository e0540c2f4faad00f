//! Matches replies with requests. The device may answer in any order, so a request is known by its
//! queue and the head of its descriptor chain.

use alloc::collections::{BTreeMap, BTreeSet};
use alloc::vec::Vec;

use despina_wire::gpu::{Header, HeaderFlags};
use zerocopy::FromBytes;

use crate::{Error, Result};

/// Names a request whose reply can be waited for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct RequestId(u64);

/// The device's answer to a request.
#[derive(Clone, Debug)]
pub struct Reply {
    pub request: Header,
    pub header: Header,
    pub body: Vec<u8>,
}

impl Reply {
    /// Fails if the device answered with an error.
    pub fn check(self) -> Result<Self> {
        if self.header.kind.is_error() {
            return Err(Error::Refused {
                request: self.request.kind,
                response: self.header.kind,
            });
        }
        Ok(self)
    }

    /// Reads the start of the body.
    pub fn read<T: FromBytes>(&self) -> Result<T> {
        match T::read_from_prefix(&self.body) {
            Ok((value, _)) => Ok(value),
            Err(_) => Err(Error::Device("gave a short reply")),
        }
    }
}

/// A descriptor chain that the device has been given.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct ChainId {
    pub(super) queue: u16,
    pub(super) head: u16,
}

struct InFlight {
    id: RequestId,
    header: Header,
}

/// Every request from when it is sent until its reply has been collected.
#[derive(Default)]
pub(super) struct Requests {
    in_flight: BTreeMap<ChainId, InFlight>,
    answered: BTreeMap<RequestId, Reply>,
    /// The requests that nobody will wait for.
    forgotten: BTreeSet<RequestId>,
    /// The errors among the replies to forgotten requests, which Windows only logs.
    ignored_errors: Vec<Error>,
    last_id: u64,
}

impl Requests {
    pub(super) fn add(&mut self, chain: ChainId, header: Header) -> RequestId {
        self.last_id += 1;
        let id = RequestId(self.last_id);
        self.in_flight.insert(chain, InFlight { id, header });
        id
    }

    /// Takes in what the device wrote to a chain.
    pub(super) fn complete(&mut self, chain: ChainId, bytes: &[u8]) -> Result<()> {
        let Some(request) = self.in_flight.remove(&chain) else {
            return Err(Error::Device("invented a reply"));
        };
        // A cursor request has no room for a reply, and so gets an empty one.
        let (header, body) = Header::read_from_prefix(bytes).unwrap_or_default();

        let echo = Header {
            kind: header.kind,
            ..request.header
        };
        if request.header.flags.contains(HeaderFlags::FENCE) && header != echo {
            return Err(Error::Device("did not echo a fence"));
        }

        let reply = Reply {
            request: request.header,
            header,
            body: body.to_vec(),
        };
        if !self.forgotten.remove(&request.id) {
            self.answered.insert(request.id, reply);
        } else if let Err(error) = reply.check() {
            self.ignored_errors.push(error);
        }
        Ok(())
    }

    pub(super) fn forget(&mut self, id: RequestId) {
        self.forgotten.insert(id);
    }

    pub(super) fn is_answered(&self, id: RequestId) -> bool {
        self.answered.contains_key(&id)
    }

    pub(super) fn is_idle(&self) -> bool {
        self.in_flight.is_empty()
    }

    pub(super) fn take_reply(&mut self, id: RequestId) -> Option<Reply> {
        self.answered.remove(&id)
    }

    pub(super) fn take_ignored_errors(&mut self) -> Vec<Error> {
        core::mem::take(&mut self.ignored_errors)
    }
}
