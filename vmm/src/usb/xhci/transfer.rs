//! One transfer descriptor: its buffers, what it asks of a device, and its events (xHCI 1.2,
//! sections 4.10 and 4.11).

use vm_memory::{Bytes, GuestAddress, GuestMemoryMmap};

use super::controller::{EndpointId, Events};
use super::ring::{CYCLE, Chain, Code, Event, Ring, Trb};
use crate::registers::bits;
use crate::usb::device::{Device, Refusal, Setup, TO_HOST, Transfer};

/// An Event Data TRB cannot count further.
const MAX_LENGTH: usize = 0xff_ffff;
pub(super) const CONTROL_ENDPOINT: u8 = 1;

const NORMAL: u16 = 1;
const SETUP_STAGE: u16 = 2;
const DATA_STAGE: u16 = 3;
const STATUS_STAGE: u16 = 4;
const EVENT_DATA: u16 = 7;
const NO_OP: u16 = 8;

const EVENT_IF_SHORT: u32 = 1 << 2;
const EVENT_WHEN_DONE: u32 = 1 << 5;
const IMMEDIATE_DATA: u32 = 1 << 6;
/// In an event.
const CARRIES_EVENT_DATA: u32 = 1 << 2;

/// The data for the host, or none if the device is not ready.
pub(super) type Outcome = Result<Option<Vec<u8>>, Code>;

pub(super) struct Job {
    pub(super) port: u8,
    pub(super) after: Ring,
    id: EndpointId,
    chain: Chain,
    /// The first entry that is not a link, and its address.
    first: (u64, Trb),
    is_to_host: bool,
    /// None if the device has no part in it.
    transfer: Result<Option<Transfer>, Code>,
}

fn buffer_size(trb: &Trb) -> u32 {
    if [NORMAL, DATA_STAGE].contains(&trb.kind()) {
        trb.status & 0x1_ffff
    } else {
        0
    }
}

impl Job {
    /// Each stage of a control transfer is a job. The device gets the request with the one after
    /// the setup stage.
    pub(super) fn new(
        id: EndpointId,
        port: u8,
        chain: Chain,
        after: Ring,
        setup: Option<Setup>,
        memory: &GuestMemoryMmap,
    ) -> Self {
        let first = chain
            .iter()
            .copied()
            .find(|(_, trb)| !trb.is_link())
            .unwrap_or_default();
        let is_control = id.index == CONTROL_ENDPOINT;
        let is_to_host = if is_control {
            setup.is_some_and(|setup| setup.kind & TO_HOST != 0)
        } else {
            id.index % 2 == 1
        };
        let mut job = Self {
            port,
            after,
            id,
            chain,
            first,
            is_to_host,
            transfer: Ok(None),
        };
        let (endpoint, limit) = (id.index / 2, job.length());
        job.transfer = match (first.1.kind(), is_control, setup) {
            _ if limit > MAX_LENGTH => Err(Code::TrbError),
            (NO_OP | EVENT_DATA, ..) | (SETUP_STAGE, true, _) | (STATUS_STAGE, true, None) => {
                Ok(None)
            }
            (DATA_STAGE | STATUS_STAGE, true, Some(setup)) => job
                .gather(memory)
                .map(|data| Some(Transfer::Control(setup, data))),
            (NORMAL, false, _) if is_to_host => Ok(Some(Transfer::In { endpoint, limit })),
            (NORMAL, false, _) => job
                .gather(memory)
                .map(|data| Some(Transfer::Out { endpoint, data })),
            _ => Err(Code::TrbError),
        };
        job
    }

    fn length(&self) -> usize {
        self.chain
            .iter()
            .map(|(_, trb)| buffer_size(trb) as usize)
            .sum()
    }

    pub(super) fn start(&self) -> Ring {
        Ring(self.first.0 | u64::from(self.first.1.has(CYCLE)))
    }

    pub(super) fn setup(&self) -> Option<Setup> {
        (self.first.1.kind() == SETUP_STAGE).then(|| zerocopy::transmute!(self.first.1.parameter))
    }

    fn gather(&self, memory: &GuestMemoryMmap) -> Result<Vec<u8>, Code> {
        let mut data = Vec::new();
        for (_, trb) in self
            .chain
            .iter()
            .filter(|(_, trb)| !self.is_to_host && buffer_size(trb) != 0)
        {
            let (start, size) = (data.len(), buffer_size(trb) as usize);
            if trb.has(IMMEDIATE_DATA) {
                data.extend(
                    trb.parameter
                        .to_le_bytes()
                        .get(..size)
                        .ok_or(Code::TrbError)?,
                );
            } else {
                data.resize(start + size, 0);
                memory
                    .read_slice(&mut data[start..], GuestAddress(trb.parameter))
                    .map_err(|_| Code::TrbError)?;
            }
        }
        Ok(data)
    }

    pub(super) fn run(&self, device: Option<&mut Device>) -> Outcome {
        let Some(transfer) = self.transfer.as_ref().map_err(|code| *code)? else {
            return Ok(Some(Vec::new()));
        };
        match device.ok_or(Code::TransactionError)?.transfer(transfer) {
            Ok(reply) if self.is_to_host && reply.len() > self.length() => Err(Code::Babble),
            Ok(reply) => Ok(Some(reply)),
            Err(Refusal::NotYet) => Ok(None),
            Err(Refusal::Stall) => Err(Code::Stall),
        }
    }

    fn event(&self, trb: &Trb, code: Code, parameter: u64, length: u32) -> (u16, Trb) {
        let mut event = Trb::event(Event::Transfer, code, parameter, self.id.slot);
        event.status |= length;
        event.control |= u32::from(self.id.index) << 16;
        (bits(trb.status, 22, 10), event)
    }

    pub(super) fn fail(&self, code: Code) -> Events {
        let (address, trb) = &self.first;
        vec![self.event(trb, code, *address, buffer_size(trb))]
    }

    /// Hands the reply to the guest.
    pub(super) fn complete(
        &self,
        mut reply: &[u8],
        memory: &GuestMemoryMmap,
    ) -> Result<Events, Code> {
        let (mut events, mut code, mut moved_since_event_data) = (Events::new(), Code::Success, 0);
        // After a short packet, one ordinary entry tells of it, and one Event Data TRB.
        let (mut has_told, mut has_told_with_data) = (false, false);
        for (address, trb) in &self.chain {
            let (size, mut moved) = (buffer_size(trb), buffer_size(trb));
            if self.is_to_host {
                moved = size.min(reply.len().try_into().unwrap_or(u32::MAX));
                let part = reply.split_off(..moved as usize).unwrap_or_default();
                if !part.is_empty() {
                    memory
                        .write_slice(part, GuestAddress(trb.parameter))
                        .map_err(|_| Code::TrbError)?;
                }
            }
            moved_since_event_data += moved;
            if moved < size {
                code = Code::ShortPacket;
            }
            let is_short = code == Code::ShortPacket;
            if trb.kind() == EVENT_DATA {
                let mut event = self.event(
                    trb,
                    code,
                    trb.parameter,
                    std::mem::take(&mut moved_since_event_data),
                );
                event.1.control |= CARRIES_EVENT_DATA;
                if trb.has(EVENT_WHEN_DONE) && !std::mem::replace(&mut has_told_with_data, is_short)
                {
                    events.push(event);
                }
            } else if (trb.has(EVENT_WHEN_DONE) || moved < size && trb.has(EVENT_IF_SHORT))
                && !has_told
            {
                has_told = is_short;
                events.push(self.event(trb, code, *address, size - moved));
            }
        }
        Ok(events)
    }
}
