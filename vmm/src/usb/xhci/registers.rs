//! The controller's register map (xHCI 1.2, chapter 5), laid out as QEMU's is.

use super::controller::{Controller, EndpointId, MICROFRAME, MICROFRAMES_A_WRAP};
use super::ring::Ring;
use super::{INTERRUPTERS, PORTS, SLOTS};
use crate::registers::{byte, dword_index, flag, join_halves};

const OPERATIONAL: u32 = 0x40;
const COMMAND: u64 = 0x40;
const STATUS: u64 = 0x44;
const PAGE_SIZES: u64 = 0x48;
const NOTIFICATIONS: u64 = 0x54;
const COMMAND_RING: u64 = 0x58;
const COMMAND_RING_HIGH: u64 = 0x5c;
const CONTEXTS: u64 = 0x70;
const CONTEXTS_HIGH: u64 = 0x74;
const CONFIGURE: u64 = 0x78;
const PORT_REGISTERS: u64 = 0x440;
const MICROFRAME_INDEX: u64 = 0x1000;
const INTERRUPTER_REGISTERS: u64 = 0x1020;
const DOORBELLS: u64 = 0x2000;

const CAPABILITIES: [u32; 16] = {
    let (version, half) = (0x0100, PORTS as u32 / 2);
    let (has_64_bit_addresses, protocols) = (1, 8 << 16);
    let usb = u32::from_le_bytes(*b"USB ");
    [
        version << 16 | OPERATIONAL,
        (PORTS as u32) << 24 | (INTERRUPTERS as u32) << 8 | SLOTS as u32,
        0xf,
        0,
        protocols | has_64_bit_addresses,
        0x2000,
        0x1000,
        0,
        // Which ports have USB 2, and which USB 3.
        0x0200_0402,
        usb,
        half << 8 | (half + 1),
        0,
        0x0300_0002,
        usb,
        half << 8 | 1,
        0,
    ]
};

// In the command register.
const RUN: u32 = 1;
const RESET: u32 = 1 << 1;
pub(super) const INTERRUPTS_ENABLED: u32 = 1 << 2;
const SYSTEM_ERRORS_ENABLED: u32 = 1 << 3;
const RESTORE_STATE: u32 = 1 << 9;
pub(super) const WRAP_EVENTS_ENABLED: u32 = 1 << 10;
const STOPS_INDEX_IN_U3: u32 = 1 << 11;

// In the status register.
const HALTED: u32 = 1;
pub(super) const EVENT_INTERRUPT: u32 = 1 << 3;
pub(super) const PORT_CHANGED: u32 = 1 << 4;
const RESTORE_FAILED: u32 = 1 << 10;
pub(super) const CONTROLLER_ERROR: u32 = 1 << 12;

// In the command ring's.
const STOP_OR_ABORT: u32 = 0b110;
const RING_RUNNING: u32 = 1 << 3;

/// Which of a row of register blocks an offset is in, and where in it.
fn block(offset: u64, size: u64) -> (usize, u64) {
    (
        (offset / size).try_into().unwrap_or(usize::MAX),
        offset % size,
    )
}

impl Controller {
    pub(super) fn read(&self, offset: u64) -> u32 {
        match offset {
            ..COMMAND => CAPABILITIES[dword_index(offset)],
            COMMAND => self.command | flag(self.started.is_some(), RUN),
            STATUS => self.status | flag(self.started.is_none(), HALTED),
            PAGE_SIZES => 1,
            NOTIFICATIONS => self.notifications,
            COMMAND_RING => flag(self.commands.is_running, RING_RUNNING),
            CONTEXTS => self.slots.contexts[0],
            CONTEXTS_HIGH => self.slots.contexts[1],
            CONFIGURE => self.slots.limit.into(),
            PORT_REGISTERS..MICROFRAME_INDEX => match block(offset - PORT_REGISTERS, 16) {
                (index, 0) => self.ports.get(index).map_or(0, |port| port.read()),
                _ => 0,
            },
            MICROFRAME_INDEX => self.started.map_or(0, |time| {
                let microframes = time.elapsed().as_micros() / MICROFRAME.as_micros();
                (microframes % u128::from(MICROFRAMES_A_WRAP))
                    .try_into()
                    .unwrap_or(0)
            }),
            INTERRUPTER_REGISTERS..DOORBELLS => {
                let (index, offset) = block(offset - INTERRUPTER_REGISTERS, 32);
                self.interrupters
                    .get(index)
                    .map_or(0, |interrupter| interrupter.read(offset))
            }
            _ => 0,
        }
    }

    pub(super) fn write(&mut self, offset: u64, value: u32) {
        match offset {
            COMMAND if value & RESET != 0 => self.reset(),
            COMMAND => self.set_command(value),
            STATUS => self.status &= !(value & (EVENT_INTERRUPT | PORT_CHANGED | RESTORE_FAILED)),
            NOTIFICATIONS => self.notifications = value & 0xffff,
            COMMAND_RING if self.commands.is_running => {
                self.commands.must_stop |= value & STOP_OR_ABORT != 0
            }
            COMMAND_RING => self.commands.low_half = (value & STOP_OR_ABORT == 0).then_some(value),
            COMMAND_RING_HIGH => {
                self.commands.ring = self
                    .commands
                    .low_half
                    .take()
                    .map_or(self.commands.ring, |low| Ring(join_halves([low, value])));
            }
            CONTEXTS => self.slots.contexts[0] = value & !0x3f,
            CONTEXTS_HIGH => self.slots.contexts[1] = value,
            CONFIGURE => self.slots.limit = byte(value, 0),
            PORT_REGISTERS..MICROFRAME_INDEX => {
                if let (index, 0) = block(offset - PORT_REGISTERS, 16) {
                    self.ports
                        .get_mut(index)
                        .into_iter()
                        .for_each(|port| port.write(value));
                }
            }
            INTERRUPTER_REGISTERS..DOORBELLS => {
                let (index, offset) = block(offset - INTERRUPTER_REGISTERS, 32);
                self.interrupters
                    .get_mut(index)
                    .into_iter()
                    .for_each(|interrupter| interrupter.write(offset, value));
            }
            DOORBELLS.. => {
                let slot = dword_index(offset - DOORBELLS)
                    .try_into()
                    .unwrap_or(u8::MAX);
                self.ring_doorbell(EndpointId {
                    slot,
                    index: byte(value, 0),
                });
            }
            _ => {}
        }
        self.deliver_events();
    }

    fn set_command(&mut self, value: u32) {
        self.command = value
            & (INTERRUPTS_ENABLED
                | SYSTEM_ERRORS_ENABLED
                | WRAP_EVENTS_ENABLED
                | STOPS_INDEX_IN_U3);
        // A driver then sets the controller up afresh.
        self.status |= flag(value & RESTORE_STATE != 0, RESTORE_FAILED);
        match (self.started, value & RUN != 0) {
            (None, true) if self.status & CONTROLLER_ERROR == 0 => self.start(),
            (Some(_), false) => self.halt(),
            _ => {}
        }
    }
}
