//! What reads and writes of the controller's registers do (chapter 5). The blocks of registers are
//! where QEMU has them.

use super::controller::Controller;
use super::limits::{INTERRUPTERS, PORTS, SLOTS, USB_2_PORTS, USB_3_PORTS};
use super::spec::context::CONTEXT_ALIGNMENT_MASK;
use super::spec::registers::{
    CONFIG, CRCR, CRCR_HIGH, CapabilityParameters, CapabilityRegisters, DCBAAP, DCBAAP_HIGH,
    DNCTRL, DNCTRL_MASK, INTERRUPTER_SET_SIZE, INTERRUPTER_SETS, MFINDEX, MICROFRAME,
    MICROFRAMES_PER_WRAP, PAGESIZE, PAGESIZE_4_KIB, PORT_SET_SIZE, PORT_SETS, PORTSC,
    StructuralParameters, SupportedProtocol, USBCMD, USBSTS, UsbCommand, UsbStatus,
};
use super::transfer::EndpointId;
use crate::registers::{byte, dword_index};

// Where each block starts in the BAR. The capability registers come first.
const OPERATIONAL: u64 = 0x40;
const RUNTIME: u64 = 0x1000;
const DOORBELLS: u64 = 0x2000;

#[expect(
    clippy::cast_possible_truncation,
    reason = "the offsets are small constants"
)]
const CAPABILITIES: CapabilityRegisters = CapabilityRegisters {
    caplength: OPERATIONAL as u8,
    reserved: 0,
    hciversion: 0x0100,
    hcsparams1: StructuralParameters::new()
        .with_max_slots(SLOTS)
        .with_max_interrupters(INTERRUPTERS as u16)
        .with_max_ports(PORTS),
    // An isochronous scheduling threshold of seven frames, and one segment for each event ring.
    hcsparams2: 0xf,
    hcsparams3: 0,
    hccparams1: CapabilityParameters::new()
        .with_has_64_bit_addresses(true)
        .with_extended_capabilities_pointer(
            std::mem::offset_of!(CapabilityRegisters, protocols) as u16 / 4,
        ),
    dboff: DOORBELLS as u32,
    rtsoff: RUNTIME as u32,
    hccparams2: 0,
    protocols: [
        SupportedProtocol {
            next: size_of::<SupportedProtocol>() as u8 / 4,
            ..protocol(0x0200, 1 + USB_3_PORTS, USB_2_PORTS)
        },
        protocol(0x0300, 1, USB_3_PORTS),
    ],
};

const CAPABILITY_DWORDS: [u32; 16] = zerocopy::transmute!(CAPABILITIES);

const fn protocol(revision: u16, first_port: u8, port_count: u8) -> SupportedProtocol {
    SupportedProtocol {
        capability_id: SupportedProtocol::CAPABILITY_ID,
        next: 0,
        revision,
        name: *b"USB ",
        first_port,
        port_count,
        protocol_defined: 0,
        slot_type: 0,
    }
}

/// Which of a row of register sets an offset is in, and where it is in that set.
fn locate(offset: u64, set_size: u64) -> (usize, u64) {
    let index = (offset / set_size).try_into().unwrap_or(usize::MAX);
    (index, offset % set_size)
}

impl Controller {
    pub(super) fn read(&self, offset: u64) -> u32 {
        match offset {
            ..OPERATIONAL => CAPABILITY_DWORDS[dword_index(offset)],
            OPERATIONAL..RUNTIME => self.read_operational(offset - OPERATIONAL),
            RUNTIME..DOORBELLS => self.read_runtime(offset - RUNTIME),
            DOORBELLS.. => 0,
        }
    }

    pub(super) fn write(&mut self, offset: u64, value: u32) {
        match offset {
            ..OPERATIONAL => {}
            OPERATIONAL..RUNTIME => self.write_operational(offset - OPERATIONAL, value),
            RUNTIME..DOORBELLS => self.write_runtime(offset - RUNTIME, value),
            DOORBELLS.. => {
                let slot = dword_index(offset - DOORBELLS);
                self.ring_doorbell(EndpointId {
                    slot: slot.try_into().unwrap_or(u8::MAX),
                    index: byte(value, 0),
                });
            }
        }
        self.deliver_events();
    }

    fn read_operational(&self, offset: u64) -> u32 {
        match offset {
            USBCMD if self.running_since.is_some() => (self.command | UsbCommand::RUN).bits(),
            USBCMD => self.command.bits(),
            USBSTS if self.running_since.is_some() => self.status.bits(),
            USBSTS => (self.status | UsbStatus::HALTED).bits(),
            PAGESIZE => PAGESIZE_4_KIB,
            DNCTRL => self.notifications,
            CRCR => self.command_ring.read_low(),
            DCBAAP => self.slots.context_array[0],
            DCBAAP_HIGH => self.slots.context_array[1],
            CONFIG => self.slots.limit.into(),
            PORT_SETS.. => {
                let (index, register) = locate(offset - PORT_SETS, PORT_SET_SIZE);
                match self.ports.get(index) {
                    Some(port) if register == PORTSC => port.read().into(),
                    _ => 0,
                }
            }
            _ => 0,
        }
    }

    fn write_operational(&mut self, offset: u64, value: u32) {
        match offset {
            USBCMD => self.write_command(UsbCommand::from_bits_truncate(value)),
            USBSTS => {
                let clearable = UsbStatus::EVENT_INTERRUPT
                    | UsbStatus::PORT_CHANGE_DETECT
                    | UsbStatus::SAVE_RESTORE_ERROR;
                self.status -= UsbStatus::from_bits_truncate(value) & clearable;
            }
            DNCTRL => self.notifications = value & DNCTRL_MASK,
            CRCR => self.command_ring.write_low(value),
            CRCR_HIGH => self.command_ring.write_high(value),
            DCBAAP => self.slots.context_array[0] = value & !CONTEXT_ALIGNMENT_MASK,
            DCBAAP_HIGH => self.slots.context_array[1] = value,
            CONFIG => self.slots.limit = byte(value, 0),
            PORT_SETS.. => {
                let (index, register) = locate(offset - PORT_SETS, PORT_SET_SIZE);
                if let Some(port) = self.ports.get_mut(index)
                    && register == PORTSC
                {
                    port.write(value.into());
                }
            }
            _ => {}
        }
    }

    fn write_command(&mut self, command: UsbCommand) {
        if command.contains(UsbCommand::RESET) {
            self.reset();
            return;
        }

        self.command = command - UsbCommand::RUN - UsbCommand::RESTORE_STATE;
        // No state is ever saved. On this error, a driver sets the controller up afresh.
        if command.contains(UsbCommand::RESTORE_STATE) {
            self.status |= UsbStatus::SAVE_RESTORE_ERROR;
        }

        let is_running = self.running_since.is_some();
        let should_run = command.contains(UsbCommand::RUN);
        let has_failed = self.status.contains(UsbStatus::CONTROLLER_ERROR);
        if is_running && !should_run {
            self.halt();
        } else if !is_running && should_run && !has_failed {
            self.start();
        }
    }

    fn read_runtime(&self, offset: u64) -> u32 {
        match offset {
            MFINDEX => self.microframe_index(),
            INTERRUPTER_SETS.. => {
                let (index, register) = locate(offset - INTERRUPTER_SETS, INTERRUPTER_SET_SIZE);
                match self.interrupters.get(index) {
                    Some(interrupter) => interrupter.read(register),
                    None => 0,
                }
            }
            _ => 0,
        }
    }

    fn write_runtime(&mut self, offset: u64, value: u32) {
        let Some(offset) = offset.checked_sub(INTERRUPTER_SETS) else {
            return;
        };
        let (index, register) = locate(offset, INTERRUPTER_SET_SIZE);
        if let Some(interrupter) = self.interrupters.get_mut(index) {
            interrupter.write(register, value);
        }
    }

    fn microframe_index(&self) -> u32 {
        let Some(start) = self.running_since else {
            return 0;
        };
        let microframes = start.elapsed().as_micros() / MICROFRAME.as_micros();
        let index = microframes % u128::from(MICROFRAMES_PER_WRAP);
        index.try_into().unwrap_or(0)
    }
}
