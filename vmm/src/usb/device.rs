//! What all USB devices do alike: the standard requests (USB 3.2, section 9.4) and halted
//! endpoints.

use std::collections::BTreeSet;
use std::time::Instant;

use zerocopy::FromBytes;

use super::descriptors::{Profile, Speed};

/// In an endpoint's address and in a request's type.
pub(super) const TO_HOST: u8 = 0x80;

// Types of request: the direction, the kind, and who receives it.
const SET_DEVICE: u8 = 0x00;
const SET_INTERFACE: u8 = 0x01;
const SET_ENDPOINT: u8 = 0x02;
const GET_DEVICE: u8 = 0x80;
pub(super) const GET_INTERFACE: u8 = 0x81;
const GET_ENDPOINT: u8 = 0x82;
pub(super) const SET_CLASS: u8 = 0x21;
pub(super) const GET_CLASS: u8 = 0xa1;

const STATUS: u8 = 0;
const CLEAR_FEATURE: u8 = 1;
const SET_FEATURE: u8 = 3;
pub(super) const DESCRIPTOR: u8 = 6;
const CONFIGURATION: u8 = 8;
const CONFIGURE: u8 = 9;
const ALTERNATIVE: u8 = 10;
const CHOOSE_ALTERNATIVE: u8 = 11;
const EXIT_LATENCIES: u8 = 0x30;
const ISOCHRONOUS_DELAY: u8 = 0x31;

const HALT: u16 = 0;
const U1_ENABLE: u16 = 48;
const U2_ENABLE: u16 = 49;

#[derive(Clone, Copy, FromBytes)]
#[repr(C)]
pub(super) struct Setup {
    pub(super) kind: u8,
    pub(super) request: u8,
    pub(super) value: u16,
    pub(super) index: u16,
    pub(super) length: u16,
}

pub(super) enum Transfer {
    /// With its data, if that goes to the device.
    Control(Setup, Vec<u8>),
    In {
        endpoint: u8,
        limit: usize,
    },
    Out {
        endpoint: u8,
        data: Vec<u8>,
    },
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Refusal {
    /// The transfer stays pending.
    NotYet,
    Stall,
}

/// The data for the host, if any.
pub(super) type Answer = Result<Vec<u8>, Refusal>;

/// What makes a device a keyboard or a drive. It has at most one endpoint in each direction.
pub(super) trait Class: Send {
    fn profile(&self) -> Profile;

    fn is_plugged(&self) -> bool {
        true
    }

    fn reset(&mut self);

    /// Gets the requests that are not standard.
    fn control(&mut self, setup: Setup, data: &[u8]) -> Answer;

    fn send(&mut self, limit: usize) -> Answer;

    /// When it will have something to send, even if nothing happens.
    fn next_due(&self) -> Option<Instant> {
        None
    }

    fn receive(&mut self, _: &[u8]) -> Result<(), Refusal> {
        Err(Refusal::Stall)
    }
}

pub(super) struct Device {
    pub(super) port: u8,
    class: Box<dyn Class>,
    profile: Profile,
    configuration: u8,
    halted: BTreeSet<u8>,
    /// By entering U1, and by entering U2.
    may_save_power: [bool; 2],
}

impl Device {
    pub(super) fn new(port: u8, class: impl Class + 'static) -> Self {
        let (profile, class) = (class.profile(), Box::new(class));
        Self {
            port,
            profile,
            class,
            configuration: 0,
            halted: BTreeSet::new(),
            may_save_power: [false; 2],
        }
    }

    pub(super) fn is_plugged(&self) -> bool {
        self.class.is_plugged()
    }

    pub(super) fn next_due(&self) -> Option<Instant> {
        self.class.next_due()
    }

    pub(super) fn reset(&mut self) {
        (self.configuration, self.may_save_power) = (0, [false; 2]);
        self.halted.clear();
        self.class.reset();
    }

    pub(super) fn transfer(&mut self, transfer: &Transfer) -> Answer {
        match *transfer {
            Transfer::Control(setup, ref data) => self.control(setup, data).map(|mut reply| {
                reply.truncate(setup.length.into());
                reply
            }),
            Transfer::In { endpoint, limit } => {
                self.use_endpoint(endpoint | TO_HOST, |class| class.send(limit))
            }
            Transfer::Out { endpoint, ref data } => {
                self.use_endpoint(endpoint, |class| class.receive(data).map(|()| Vec::new()))
            }
        }
    }

    fn has_endpoint(&self, address: u8) -> bool {
        self.profile
            .endpoints
            .iter()
            .any(|endpoint| endpoint.address() == address)
    }

    fn use_endpoint(
        &mut self,
        address: u8,
        transfer: impl FnOnce(&mut dyn Class) -> Answer,
    ) -> Answer {
        if !self.has_endpoint(address) || self.halted.contains(&address) {
            return Err(Refusal::Stall);
        }
        let answer = transfer(&mut *self.class);
        if answer == Err(Refusal::Stall) {
            self.halted.insert(address);
        }
        answer
    }

    fn control(&mut self, setup: Setup, data: &[u8]) -> Answer {
        let ([low, high], [endpoint, _]) = (setup.value.to_le_bytes(), setup.index.to_le_bytes());
        let is_super = self.profile.speed == Speed::Super;
        let is_endpoint = endpoint & !TO_HOST == 0 || self.has_endpoint(endpoint);
        match (setup.kind, setup.request, setup.value) {
            (GET_DEVICE, DESCRIPTOR, _) => {
                return self
                    .profile
                    .describe(high, low, self.port)
                    .ok_or(Refusal::Stall);
            }
            (GET_DEVICE, STATUS, _) => {
                let (self_powered, [u1, u2]) = (1, self.may_save_power.map(u8::from));
                return Ok(vec![self_powered | u1 << 2 | u2 << 3, 0]);
            }
            // There is only one interface.
            (GET_INTERFACE | SET_INTERFACE, ..) if endpoint != 0 => return Err(Refusal::Stall),
            (GET_INTERFACE, STATUS, _) => return Ok(vec![0, 0]),
            (GET_ENDPOINT, STATUS, _) if is_endpoint => {
                return Ok(vec![self.halted.contains(&endpoint).into(), 0]);
            }
            (GET_DEVICE, CONFIGURATION, _) => return Ok(vec![self.configuration]),
            (GET_INTERFACE, ALTERNATIVE, _) => return Ok(vec![0]),
            (SET_DEVICE, CONFIGURE, 0 | 1) => {
                (self.configuration, self.halted) = (low, BTreeSet::new())
            }
            (SET_INTERFACE, CHOOSE_ALTERNATIVE, 0) => self.halted.clear(),
            (SET_ENDPOINT, CLEAR_FEATURE, HALT) if is_endpoint => {
                drop(self.halted.remove(&endpoint))
            }
            (SET_ENDPOINT, SET_FEATURE, HALT) if self.has_endpoint(endpoint) => {
                drop(self.halted.insert(endpoint))
            }
            (SET_DEVICE, SET_FEATURE | CLEAR_FEATURE, U1_ENABLE | U2_ENABLE) if is_super => {
                self.may_save_power[usize::from(setup.value - U1_ENABLE)] =
                    setup.request == SET_FEATURE;
            }
            // There is no link whose power could be saved.
            (SET_DEVICE, EXIT_LATENCIES | ISOCHRONOUS_DELAY, _)
            | (SET_INTERFACE, SET_FEATURE | CLEAR_FEATURE, 0)
                if is_super => {}
            _ => return self.class.control(setup, data),
        }
        Ok(Vec::new())
    }
}
