//! An endpoint's state, which its context in guest memory mirrors (xHCI 1.2, sections 4.8 and
//! 6.2.3).

use std::time::{Duration, Instant};

use vm_memory::{Bytes, GuestAddress, GuestMemoryMmap};
use zerocopy::IntoBytes;

use super::controller::{EndpointId, Events, MICROFRAME};
use super::ring::{Code, Fault, Ring};
use super::transfer::Job;
use crate::registers::{bits, halves, join_halves};
use crate::usb::device::Setup;

pub(super) type Context = [u32; 8];

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum State {
    Disabled,
    Running,
    Halted,
    Stopped,
    /// An entry made no sense.
    Error,
}

pub(super) struct Endpoint {
    pub(super) port: u8,
    state: State,
    pub(super) ring: Ring,
    pub(super) context: Context,
    id: EndpointId,
    context_address: u64,
    is_ringing: bool,
    /// An interrupt endpoint waits this long after each transfer.
    interval: Duration,
    next_poll: Option<Instant>,
    /// A control transfer's request, until the device has had it.
    setup: Option<Setup>,
}

impl Endpoint {
    pub(super) fn new(id: EndpointId, port: u8, context: Context, context_address: u64) -> Self {
        const INTERRUPT: u16 = 3;
        let is_polled = bits(context[1], 3, 2) == INTERRUPT;
        let interval = if is_polled {
            MICROFRAME * (1 << bits(context[0], 16, 4))
        } else {
            Duration::ZERO
        };
        let (state, ring) = (State::Running, Ring(join_halves([context[2], context[3]])));
        Self {
            port,
            state,
            ring,
            context,
            id,
            context_address,
            is_ringing: false,
            interval,
            next_poll: None,
            setup: None,
        }
    }

    pub(super) fn save(&mut self, memory: &GuestMemoryMmap) -> Result<(), Fault> {
        self.context[0] = self.context[0] & !0b111 | self.state as u32;
        [self.context[2], self.context[3]] = halves(self.ring.0);
        Ok(memory.write_slice(self.context.as_bytes(), GuestAddress(self.context_address))?)
    }

    pub(super) fn enter(&mut self, state: State, memory: &GuestMemoryMmap) -> Result<(), Fault> {
        (self.state, self.is_ringing) = (state, self.is_ringing && state == State::Running);
        self.save(memory)
    }

    pub(super) fn ring_doorbell(&mut self) {
        self.is_ringing = matches!(self.state, State::Running | State::Stopped);
    }

    /// As the driver sees it, for which a doorbell restarts the endpoint at once.
    pub(super) fn state(&self) -> State {
        if self.is_ringing {
            State::Running
        } else {
            self.state
        }
    }

    pub(super) fn is_ringing(&self) -> bool {
        self.is_ringing
    }

    /// When a transfer that waits for the interval can start.
    pub(super) fn next_poll(&self) -> Option<Instant> {
        self.next_poll.filter(|_| self.is_ringing)
    }

    pub(super) fn begin(&mut self, memory: &GuestMemoryMmap) -> Result<Option<Job>, Fault> {
        if self.is_ringing && self.state == State::Stopped {
            self.enter(State::Running, memory)?;
        }
        self.next_poll.take_if(|time| *time <= Instant::now());
        if self.next_poll.is_some() {
            Ok(None)
        } else {
            self.pending(memory)
        }
    }

    fn pending(&mut self, memory: &GuestMemoryMmap) -> Result<Option<Job>, Fault> {
        let next = if self.is_ringing {
            self.ring.next_chain(memory)?
        } else {
            None
        };
        self.is_ringing = next.is_some();
        Ok(next
            .map(|(chain, after)| Job::new(self.id, self.port, chain, after, self.setup, memory)))
    }

    /// A failure leaves the endpoint at the start of the transfer.
    pub(super) fn finish(
        &mut self,
        job: &Job,
        reply: Result<Vec<u8>, Code>,
        memory: &GuestMemoryMmap,
    ) -> Result<Events, Fault> {
        self.setup = job.setup();
        match reply.and_then(|reply| job.complete(&reply, memory)) {
            Ok(events) => {
                (self.ring, self.is_ringing) = (job.after, !job.after.is_empty(memory));
                self.next_poll = (!self.interval.is_zero()).then(|| Instant::now() + self.interval);
                self.save(memory).map(|()| events)
            }
            Err(code) => {
                let state = if code == Code::TrbError {
                    State::Error
                } else {
                    State::Halted
                };
                self.enter(state, memory).map(|()| job.fail(code))
            }
        }
    }

    /// Tells of the transfer that was waiting for the device, if one was.
    pub(super) fn stop(&mut self, memory: &GuestMemoryMmap) -> Result<Events, Fault> {
        let job = self.pending(memory)?;
        self.ring = job.as_ref().map_or(self.ring, |job| job.start());
        self.enter(State::Stopped, memory)?;
        Ok(job.map(|job| job.fail(Code::Stopped)).unwrap_or_default())
    }
}
