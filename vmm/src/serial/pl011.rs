//! Arm's PL011 (technical reference manual DDI 0183, chapter 3). A byte is sent as soon as it is
//! written.

use std::io::Write;
use std::sync::Arc;

use zerocopy::IntoBytes;

use crate::registers::{BusDevice, read_registers, write_registers};
use crate::{Hypervisor, SerialOutput};

const DATA: u64 = 0x00;
const FLAGS: u64 = 0x18;
/// From the low-power divisor to the FIFO levels. They make no difference here, but read back.
const SETTINGS: std::ops::Range<u64> = 0x20..0x38;
const INTERRUPT_MASK: u64 = 0x38;
const RAW_INTERRUPTS: u64 = 0x3c;
const MASKED_INTERRUPTS: u64 = 0x40;
const INTERRUPT_CLEAR: u64 = 0x44;
const IDENTIFICATION: u64 = 0xfe0;

const SETTINGS_AT_RESET: [u32; 6] = [0, 0, 0, 0, 0x300, 0x12];
const IDS: [u32; 8] = [0x11, 0x10, 0x14, 0x00, 0x0d, 0xf0, 0x05, 0xb1];
const BOTH_FIFOS_EMPTY: u32 = 1 << 7 | 1 << 4;
const TRANSMIT_INTERRUPT: u32 = 1 << 5;

pub(crate) struct Pl011 {
    output: SerialOutput,
    hypervisor: Arc<dyn Hypervisor>,
    line: u32,
    settings: [u32; 6],
    mask: u32,
    raised: u32,
}

impl Pl011 {
    pub(crate) fn new(output: SerialOutput, hypervisor: Arc<dyn Hypervisor>, line: u32) -> Self {
        Self {
            output,
            hypervisor,
            line,
            settings: SETTINGS_AT_RESET,
            mask: 0,
            raised: 0,
        }
    }
}

impl BusDevice for Pl011 {
    fn read(&mut self, offset: u64, data: &mut [u8]) {
        let value = match offset {
            FLAGS => BOTH_FIFOS_EMPTY,
            INTERRUPT_MASK => self.mask,
            RAW_INTERRUPTS => self.raised,
            MASKED_INTERRUPTS => self.raised & self.mask,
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
        let was_high = self.raised & self.mask != 0;
        let mut value = 0_u32;
        write_registers(value.as_mut_bytes(), 0, data);
        match offset {
            DATA => {
                // As on a real port, the guest cannot tell that nobody is listening.
                let _ = self
                    .output
                    .write_all(&value.as_bytes()[..1])
                    .and_then(|()| self.output.flush());
                self.raised |= TRANSMIT_INTERRUPT;
            }
            INTERRUPT_MASK => self.mask = value,
            INTERRUPT_CLEAR => self.raised &= !value,
            _ if SETTINGS.contains(&offset) => {
                write_registers(self.settings.as_mut_bytes(), offset - SETTINGS.start, data)
            }
            _ => {}
        }
        if (self.raised & self.mask != 0) != was_high {
            self.hypervisor.set_line(self.line, !was_high);
        }
    }
}
