//! Device slots, and the commands that change them (xHCI 1.2, sections 4.5 and 4.6).

use std::collections::BTreeMap;
use std::time::Instant;

use vm_memory::{Bytes, GuestAddress, GuestMemoryError, GuestMemoryMmap};
use zerocopy::IntoBytes;

use super::SLOTS;
use super::controller::{EndpointId, Events};
use super::endpoint::{Context, Endpoint, State};
use super::port::Port;
use super::ring::{self, Code, Event, Fault, Ring, Trb};
use super::transfer::CONTROL_ENDPOINT;
use crate::registers::{byte, join_halves};

const ENABLE_SLOT: u16 = 9;
const DISABLE_SLOT: u16 = 10;
const ADDRESS_DEVICE: u16 = 11;
const CONFIGURE_ENDPOINT: u16 = 12;
const EVALUATE_CONTEXT: u16 = 13;
const RESET_ENDPOINT: u16 = 14;
const STOP_ENDPOINT: u16 = 15;
const SET_DEQUEUE: u16 = 16;
const RESET_DEVICE: u16 = 17;
const GET_PORT_BANDWIDTH: u16 = 21;
const NO_OP: u16 = 23;

const BLOCKS_ADDRESS: u32 = 1 << 9;
const DECONFIGURES: u32 = 1 << 9;

/// In a slot's context: the index of its last endpoint.
const LAST_ENDPOINT: u32 = 0x1f << 27;

#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
enum SlotState {
    #[default]
    Enabled,
    Default,
    Addressed,
    Configured,
}

enum Failure {
    Refused(Code),
    Fault(Fault),
}

impl From<Code> for Failure {
    fn from(code: Code) -> Self {
        Self::Refused(code)
    }
}

impl From<Fault> for Failure {
    fn from(fault: Fault) -> Self {
        Self::Fault(fault)
    }
}

impl From<GuestMemoryError> for Failure {
    fn from(error: GuestMemoryError) -> Self {
        Self::Fault(error.into())
    }
}

/// An input context. Its first entry says which of the others are dropped and added.
struct Input<'a>(u64, &'a GuestMemoryMmap);

impl Input<'_> {
    fn dropped_and_added(&self) -> Result<[u32; 2], GuestMemoryError> {
        ring::read(self.1, self.0)
    }

    /// The slot's is at index zero.
    fn context(&self, index: u8) -> Result<Context, GuestMemoryError> {
        ring::read(self.1, context_at(self.0, index + 1))
    }
}

fn context_at(start: u64, index: u8) -> u64 {
    start.saturating_add(u64::from(index) * size_of::<Context>() as u64)
}

#[derive(Default)]
struct Slot {
    id: u8,
    state: SlotState,
    port: u8,
    context: Context,
    /// Where the guest sees its contexts, once it has been addressed.
    output: u64,
    endpoints: BTreeMap<u8, Endpoint>,
}

impl Slot {
    fn require(&self, state: SlotState) -> Result<(), Code> {
        if self.state >= state {
            Ok(())
        } else {
            Err(Code::ContextStateError)
        }
    }

    fn enter(&mut self, state: SlotState, memory: &GuestMemoryMmap) -> Result<(), Failure> {
        let address = if state >= SlotState::Addressed {
            self.id
        } else {
            0
        };
        let last = self
            .endpoints
            .last_key_value()
            .map_or(0, |(index, _)| *index);
        self.state = state;
        self.context[0] = self.context[0] & !LAST_ENDPOINT | u32::from(last) << 27;
        self.context[3] = (state as u32) << 27 | u32::from(address);
        Ok(memory.write_slice(self.context.as_bytes(), GuestAddress(self.output))?)
    }

    fn add_endpoint(&mut self, index: u8, input: &Input<'_>) -> Result<(), Failure> {
        let id = EndpointId {
            slot: self.id,
            index,
        };
        let mut endpoint = Endpoint::new(
            id,
            self.port,
            input.context(index)?,
            context_at(self.output, index),
        );
        endpoint.save(input.1)?;
        self.endpoints.insert(index, endpoint);
        Ok(())
    }

    fn drop_endpoints(&mut self, indices: u32, memory: &GuestMemoryMmap) -> Result<(), Fault> {
        let mut dropped = self
            .endpoints
            .extract_if(.., |index, _| indices >> index & 1 != 0);
        dropped.try_for_each(|(_, mut endpoint)| endpoint.enter(State::Disabled, memory))
    }

    /// Leaves only the control endpoint.
    fn fall_back(&mut self, state: SlotState, memory: &GuestMemoryMmap) -> Result<(), Failure> {
        self.drop_endpoints(!0b11, memory)?;
        self.enter(state, memory)
    }

    fn configure(&mut self, input: &Input<'_>) -> Result<(), Failure> {
        let [dropped, added] = input.dropped_and_added()?;
        self.drop_endpoints(dropped & !0b11, input.1)?;
        (2..32)
            .filter(|index| added >> index & 1 != 0)
            .try_for_each(|index| self.add_endpoint(index, input))?;
        self.enter(
            if self.endpoints.len() > 1 {
                SlotState::Configured
            } else {
                SlotState::Addressed
            },
            input.1,
        )
    }

    /// Takes the slot's exit latency and interrupter, and the control endpoint's packet size.
    fn evaluate(&mut self, input: &Input<'_>) -> Result<(), Failure> {
        let take = |to: &mut Context, from: Context, index: usize, mask: u32| {
            to[index] = to[index] & !mask | from[index] & mask;
        };
        let [_, added] = input.dropped_and_added()?;
        if added & 1 != 0 {
            take(&mut self.context, input.context(0)?, 1, 0xffff);
            take(&mut self.context, input.context(0)?, 2, 0x3ff << 22);
        }
        if let Some(endpoint) = self
            .endpoints
            .get_mut(&CONTROL_ENDPOINT)
            .filter(|_| added & 2 != 0)
        {
            take(
                &mut endpoint.context,
                input.context(CONTROL_ENDPOINT)?,
                1,
                0xffff << 16,
            );
            endpoint.save(input.1)?;
        }
        self.enter(self.state, input.1)
    }
}

#[derive(Default)]
pub(super) struct Slots {
    /// The address of the array that says where each slot's contexts go.
    pub(super) contexts: [u32; 2],
    /// How many the driver says that it will use.
    pub(super) limit: u8,
    enabled: BTreeMap<u8, Slot>,
}

impl Slots {
    fn slot(&mut self, id: u8) -> Result<&mut Slot, Code> {
        self.enabled.get_mut(&id).ok_or(Code::SlotNotEnabled)
    }

    pub(super) fn endpoint(&mut self, id: EndpointId) -> Result<&mut Endpoint, Code> {
        self.slot(id.slot)?
            .endpoints
            .get_mut(&id.index)
            .ok_or(Code::EndpointNotEnabled)
    }

    fn endpoints(&self) -> impl Iterator<Item = (EndpointId, &Endpoint)> {
        let slots = self.enabled.iter();
        slots.flat_map(|(&slot, of)| {
            of.endpoints
                .iter()
                .map(move |(&index, one)| (EndpointId { slot, index }, one))
        })
    }

    pub(super) fn ringing(&self) -> Vec<EndpointId> {
        self.endpoints()
            .filter(|(_, endpoint)| endpoint.is_ringing())
            .map(|(id, _)| id)
            .collect()
    }

    pub(super) fn next_poll(&self) -> Option<Instant> {
        self.endpoints()
            .filter_map(|(_, endpoint)| endpoint.next_poll())
            .min()
    }

    /// The last of the events is the command's completion.
    pub(super) fn run(
        &mut self,
        address: u64,
        command: Trb,
        ports: &[Port],
        memory: &GuestMemoryMmap,
    ) -> Result<Events, Fault> {
        let mut events = Events::new();
        let outcome = match command.kind() {
            ENABLE_SLOT => self.enable().map_err(Failure::from),
            _ => self
                .change(command, ports, memory, &mut events)
                .map(|()| command.slot()),
        };
        let (code, slot) = match outcome {
            Ok(slot) => (Code::Success, slot),
            Err(Failure::Refused(code)) => (code, command.slot()),
            Err(Failure::Fault(fault)) => return Err(fault),
        };
        events.push((0, Trb::event(Event::Command, code, address, slot)));
        Ok(events)
    }

    fn enable(&mut self) -> Result<u8, Code> {
        let id = (1..=self.limit.min(SLOTS))
            .find(|id| !self.enabled.contains_key(id))
            .ok_or(Code::NoSlots)?;
        self.enabled.insert(
            id,
            Slot {
                id,
                ..Slot::default()
            },
        );
        Ok(id)
    }

    fn change(
        &mut self,
        command: Trb,
        ports: &[Port],
        memory: &GuestMemoryMmap,
        events: &mut Events,
    ) -> Result<(), Failure> {
        let id = EndpointId {
            slot: command.slot(),
            index: byte(command.control, 2) & 0x1f,
        };
        let input = Input(Ring(command.parameter).address(), memory);
        match command.kind() {
            NO_OP => Ok(()),
            // A reserved byte, and each port's percentage: all that periodic transfers may have of
            // a high-speed bus.
            GET_PORT_BANDWIDTH => Ok(memory.write_slice(
                &[vec![0], vec![80; ports.len()]].concat(),
                GuestAddress(input.0),
            )?),
            // Its contexts are left alone, as drivers free them early.
            DISABLE_SLOT => Ok(self
                .enabled
                .remove(&id.slot)
                .map(drop)
                .ok_or(Code::SlotNotEnabled)?),
            ADDRESS_DEVICE => self.address(id.slot, &input, command.has(BLOCKS_ADDRESS), ports),
            kind @ (CONFIGURE_ENDPOINT | EVALUATE_CONTEXT | RESET_DEVICE) => {
                let slot = self.slot(id.slot)?;
                slot.require(if kind == CONFIGURE_ENDPOINT {
                    SlotState::Addressed
                } else {
                    SlotState::Default
                })?;
                match kind {
                    EVALUATE_CONTEXT => slot.evaluate(&input),
                    RESET_DEVICE => slot.fall_back(SlotState::Default, memory),
                    _ if command.has(DECONFIGURES) => slot.fall_back(SlotState::Addressed, memory),
                    _ => slot.configure(&input),
                }
            }
            kind @ (RESET_ENDPOINT | STOP_ENDPOINT | SET_DEQUEUE) => {
                let endpoint = self.endpoint(id)?;
                match (kind, endpoint.state()) {
                    (RESET_ENDPOINT, State::Halted) => endpoint.enter(State::Stopped, memory)?,
                    (STOP_ENDPOINT, State::Running) => events.extend(endpoint.stop(memory)?),
                    (SET_DEQUEUE, State::Stopped | State::Error) => {
                        endpoint.ring = Ring(command.parameter);
                        endpoint.enter(State::Stopped, memory)?;
                    }
                    _ => return Err(Code::ContextStateError.into()),
                }
                Ok(())
            }
            _ => Err(Code::TrbError.into()),
        }
    }

    fn address(
        &mut self,
        id: u8,
        input: &Input<'_>,
        is_blocked: bool,
        ports: &[Port],
    ) -> Result<(), Failure> {
        let entry = join_halves(self.contexts).saturating_add(8 * u64::from(id));
        let (slot, context) = (self.slot(id)?, input.context(0)?);
        let (route, port) = (context[0] & 0xf_ffff, byte(context[1], 2));
        if slot.state
            > if is_blocked {
                SlotState::Enabled
            } else {
                SlotState::Default
            }
        {
            return Err(Code::ContextStateError.into());
        }
        if input.dropped_and_added()? != [0, 0b11] {
            return Err(Code::ParameterError.into());
        }
        if route != 0
            || !ports
                .get(usize::from(port).wrapping_sub(1))
                .is_some_and(Port::is_connected)
        {
            return Err(Code::TransactionError.into());
        }
        *slot = Slot {
            id,
            port,
            context,
            output: ring::read::<u64>(input.1, entry)? & !0x3f,
            ..Slot::default()
        };
        slot.add_endpoint(CONTROL_ENDPOINT, input)?;
        slot.enter(
            if is_blocked {
                SlotState::Default
            } else {
                SlotState::Addressed
            },
            input.1,
        )
    }
}
