//! Arm's PL011 (technical reference manual DDI 0183, chapter 3). A byte is sent as soon as it is
//! written.

use std::io::Write;
use std::sync::Arc;

use zerocopy::IntoBytes;

use super::output::SerialOutput;
use crate::Hypervisor;
use crate::lifecycle::Passive;
use crate::registers::{BusDevice, read_registers, write_registers};

const DATA: u64 = 0x00;
const FLAGS: u64 = 0x18;
/// The registers from the low-power divisor to the FIFO levels. They make no difference here, but
/// read back.
const SETTINGS: std::ops::Range<u64> = 0x20..0x38;
const INTERRUPT_MASK: u64 = 0x38;
const RAW_INTERRUPTS: u64 = 0x3c;
const MASKED_INTERRUPTS: u64 = 0x40;
const INTERRUPT_CLEAR: u64 = 0x44;
const IDENTIFICATION: u64 = 0xfe0;

const SETTINGS_AT_RESET: [u32; 6] = [0, 0, 0, 0, 0x300, 0x12];
/// The PrimeCell peripheral and cell ids, a byte in each register.
const IDS: [u32; 8] = [0x11, 0x10, 0x14, 0x00, 0x0d, 0xf0, 0x05, 0xb1];

// In the flag register.
const RECEIVE_FIFO_EMPTY: u32 = 1 << 4;
const TRANSMIT_FIFO_EMPTY: u32 = 1 << 7;

/// In each of the interrupt registers.
const TRANSMIT_INTERRUPT: u32 = 1 << 5;

/// The serial port of an ARM64 guest.
pub(crate) struct Pl011 {
    output: SerialOutput,
    hypervisor: Arc<dyn Hypervisor>,
    line: u32,
    settings: [u32; 6],
    interrupt_mask: u32,
    raw_interrupts: u32,
}

impl Pl011 {
    pub(crate) fn new(output: SerialOutput, hypervisor: Arc<dyn Hypervisor>, line: u32) -> Self {
        Self {
            output,
            hypervisor,
            line,
            settings: SETTINGS_AT_RESET,
            interrupt_mask: 0,
            raw_interrupts: 0,
        }
    }

    fn is_interrupting(&self) -> bool {
        self.raw_interrupts & self.interrupt_mask != 0
    }

    fn transmit(&mut self, byte: u8) {
        // As on a real port, the guest cannot tell that nobody is listening.
        if self.output.write_all(&[byte]).is_ok() {
            let _ = self.output.flush();
        }
        self.raw_interrupts |= TRANSMIT_INTERRUPT;
    }
}

/// A byte is sent within the write that brings it, and none is ever received.
impl Passive for Pl011 {}

impl BusDevice for Pl011 {
    fn read(&mut self, offset: u64, data: &mut [u8]) {
        let value = match offset {
            FLAGS => RECEIVE_FIFO_EMPTY | TRANSMIT_FIFO_EMPTY,
            INTERRUPT_MASK => self.interrupt_mask,
            RAW_INTERRUPTS => self.raw_interrupts,
            MASKED_INTERRUPTS => self.raw_interrupts & self.interrupt_mask,
            IDENTIFICATION.. => {
                return read_registers(IDS.as_bytes(), offset - IDENTIFICATION, data);
            }
            _ if SETTINGS.contains(&offset) => {
                return read_registers(self.settings.as_bytes(), offset - SETTINGS.start, data);
            }
            _ => 0,
        };
        read_registers(value.as_bytes(), 0, data);
    }

    fn write(&mut self, offset: u64, data: &[u8]) {
        let was_interrupting = self.is_interrupting();
        let mut value = 0_u32;
        write_registers(value.as_mut_bytes(), 0, data);
        match offset {
            DATA => self.transmit(value.to_le_bytes()[0]),
            INTERRUPT_MASK => self.interrupt_mask = value,
            INTERRUPT_CLEAR => self.raw_interrupts &= !value,
            _ if SETTINGS.contains(&offset) => {
                write_registers(self.settings.as_mut_bytes(), offset - SETTINGS.start, data)
            }
            _ => {}
        }
        if self.is_interrupting() != was_interrupting {
            self.hypervisor.set_line(self.line, !was_interrupting);
        }
    }
}
