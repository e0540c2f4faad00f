//! Transfer request blocks, and the rings in which the guest hands them over (xHCI 1.2, sections
//! 4.9 and 6.4).

use vm_memory::{Bytes, GuestAddress, GuestMemoryError, GuestMemoryMmap};
use zerocopy::{FromBytes, Immutable, IntoBytes};

use crate::registers::{bits, byte};

pub(super) const TRB_SIZE: u64 = 16;
/// Enough for the largest transfer in single pages, and for Windows's long runs of links. It ends a
/// loop.
const MAX_TRBS: usize = 8192;

const LINK: u16 = 6;

pub(super) const CYCLE: u32 = 1;
const TOGGLE_CYCLE: u32 = 1 << 1;
const CHAIN: u32 = 1 << 4;

/// The guest has broken a rule in a way that stops the whole controller.
#[derive(Debug, thiserror::Error)]
pub(super) enum Fault {
    #[error("a ring or a context is not in RAM")]
    Memory(#[from] GuestMemoryError),
    #[error("a ring's entries are chained without end")]
    Loop,
}

/// How a command or a transfer ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Code {
    Success = 1,
    Babble = 3,
    TransactionError = 4,
    TrbError = 5,
    Stall = 6,
    NoSlots = 9,
    SlotNotEnabled = 11,
    EndpointNotEnabled = 12,
    ShortPacket = 13,
    ParameterError = 17,
    ContextStateError = 19,
    RingStopped = 24,
    Stopped = 26,
}

#[derive(Clone, Copy)]
pub(super) enum Event {
    Transfer = 32,
    Command = 33,
    PortChange = 34,
    IndexWrap = 39,
}

#[derive(Clone, Copy, Default, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub(super) struct Trb {
    pub(super) parameter: u64,
    pub(super) status: u32,
    pub(super) control: u32,
}

impl Trb {
    pub(super) fn event(kind: Event, code: Code, parameter: u64, slot: u8) -> Self {
        Self {
            parameter,
            status: (code as u32) << 24,
            control: u32::from(slot) << 24 | (kind as u32) << 10,
        }
    }

    pub(super) fn kind(&self) -> u16 {
        bits(self.control, 10, 6)
    }

    pub(super) fn has(&self, flag: u32) -> bool {
        self.control & flag != 0
    }

    pub(super) fn is_link(&self) -> bool {
        self.kind() == LINK
    }

    pub(super) fn slot(&self) -> u8 {
        byte(self.control, 3)
    }
}

pub(super) fn read<T: FromBytes + IntoBytes>(
    memory: &GuestMemoryMmap,
    address: u64,
) -> Result<T, GuestMemoryError> {
    let mut value = T::new_zeroed();
    memory
        .read_slice(value.as_mut_bytes(), GuestAddress(address))
        .map(|()| value)
}

/// Entries, each with its address.
pub(super) type Chain = Vec<(u64, Trb)>;

/// Where we are in a ring, as contexts and registers hold it: an address, with the cycle bit that
/// we expect.
#[derive(Clone, Copy, Default)]
pub(super) struct Ring(pub(super) u64);

impl Ring {
    pub(super) fn address(self) -> u64 {
        self.0 & !(TRB_SIZE - 1)
    }

    /// Ask this before telling the guest of the last entry, and if so, read no more until its
    /// doorbell. Firmware fills entries with no barrier before the cycle bit, so on ARM64 one could
    /// look whole before it is.
    pub(super) fn is_empty(self, memory: &GuestMemoryMmap) -> bool {
        matches!(self.next_chain(memory), Ok(None))
    }

    /// The next entries that are chained together and the place after them, once the guest has
    /// handed over all of them.
    pub(super) fn next_chain(
        mut self,
        memory: &GuestMemoryMmap,
    ) -> Result<Option<(Chain, Self)>, Fault> {
        let mut chain = Vec::new();
        while chain.len() < MAX_TRBS {
            let (address, cycle) = (self.address(), self.0 & 1);
            // The guest writes the cycle bit last.
            let control: u32 = memory.load(
                GuestAddress(address | 12),
                std::sync::atomic::Ordering::Acquire,
            )?;
            if u64::from(control & CYCLE) != cycle {
                return Ok(None);
            }
            let trb: Trb = read(memory, address)?;
            chain.push((address, trb));
            if trb.is_link() {
                self = Self(
                    Self(trb.parameter).address() | (cycle ^ u64::from(trb.has(TOGGLE_CYCLE))),
                );
            } else {
                self = Self((address + TRB_SIZE) | cycle);
                if !trb.has(CHAIN) {
                    return Ok(Some((chain, self)));
                }
            }
        }
        Err(Fault::Loop)
    }
}
