//! Flash with Intel's command set, as two 16-bit chips side by side.
//!
//! While a bank shows its data, the guest reads it as memory. A command takes that memory away, so that reads of the
//! status come to us. Editing the page instead would not do: firmware maps it uncached, and could miss our stores.

use std::io;
use std::sync::Arc;

use super::{Flash, Rom};
use crate::Hypervisor;
use crate::registers::{BusDevice, read_dwords};

const BLOCK_SIZE: usize = 256 << 10;
const MAX_BUFFERED_WORDS: usize = 1024;

const PROGRAM: [u8; 2] = [0x10, 0x40];
const ERASE: u8 = 0x20;
const CLEAR_STATUS: u8 = 0x50;
const LOCK: u8 = 0x60;
const READ_STATUS: u8 = 0x70;
const IDENTIFY: u8 = 0x90;
const CONFIRM: u8 = 0xd0;
const PROGRAM_BUFFER: u8 = 0xe8;

const READY: u8 = 0x80;
const ERASE_ERROR: u8 = 0x20;
const PROGRAM_ERROR: u8 = 0x10;

/// The bank that firmware runs from. Some builds write to it, and that is dropped.
pub(crate) struct CodeFlash(Rom);

impl CodeFlash {
    pub(crate) fn new(rom: Rom, address: u64, hypervisor: &dyn Hypervisor) -> Self {
        hypervisor.place_rom(address, Some(&rom));
        Self(rom)
    }
}

impl BusDevice for CodeFlash {
    fn read(&mut self, offset: u64, data: &mut [u8]) {
        self.0.read(offset, data);
    }

    fn write(&mut self, _: u64, _: &[u8]) {}
}

#[derive(Default, PartialEq)]
enum Mode {
    #[default]
    Data,
    Status,
    Identity,
    AwaitingWord,
    AwaitingErase,
    AwaitingLock,
    AwaitingCount,
    /// With no words left, it awaits confirmation.
    Buffering {
        words_left: usize,
        start: Option<u64>,
        bytes: Vec<u8>,
    },
}

pub(crate) struct VariableFlash {
    flash: Flash,
    address: u64,
    hypervisor: Arc<dyn Hypervisor>,
    mode: Mode,
    errors: u8,
}

impl VariableFlash {
    pub(crate) fn new(flash: Flash, address: u64, hypervisor: Arc<dyn Hypervisor>) -> Self {
        hypervisor.place_rom(address, Some(&flash.rom));
        Self { flash, address, hypervisor, mode: Mode::Data, errors: 0 }
    }

    fn finish(&mut self, outcome: io::Result<()>, error: u8) -> Mode {
        if outcome.is_ok() { Mode::Status } else { self.fail(error) }
    }

    fn fail(&mut self, error: u8) -> Mode {
        self.errors |= error;
        Mode::Status
    }

    fn next_mode(&mut self, mode: Mode, offset: u64, data: &[u8]) -> Mode {
        let byte = |index: usize| data.get(index).copied().unwrap_or(0);
        match (mode, byte(0)) {
            (Mode::AwaitingWord, _) => self.finish(self.flash.write(offset, data), PROGRAM_ERROR),
            (Mode::AwaitingErase, CONFIRM) => {
                self.finish(self.flash.erase(offset - offset % BLOCK_SIZE as u64, BLOCK_SIZE), ERASE_ERROR)
            }
            // No block is ever locked.
            (Mode::AwaitingLock, _) => Mode::Status,
            (Mode::AwaitingCount, low) => match usize::from(u16::from_le_bytes([low, byte(1)])) + 1 {
                words_left @ ..=MAX_BUFFERED_WORDS => Mode::Buffering { words_left, start: None, bytes: Vec::new() },
                _ => self.fail(PROGRAM_ERROR),
            },
            (Mode::Buffering { words_left: 0, start: Some(start), bytes }, CONFIRM) => {
                self.finish(self.flash.write(start, &bytes), PROGRAM_ERROR)
            }
            (Mode::Buffering { words_left: words_left @ 1.., start, mut bytes }, _)
                if start.is_none_or(|start| offset == start + bytes.len() as u64) =>
            {
                bytes.extend(data);
                Mode::Buffering { words_left: words_left - 1, start: start.or(Some(offset)), bytes }
            }
            (Mode::AwaitingErase | Mode::Buffering { .. }, _) => self.fail(ERASE_ERROR | PROGRAM_ERROR),
            (_, command) if PROGRAM.contains(&command) => Mode::AwaitingWord,
            (_, ERASE) => Mode::AwaitingErase,
            (_, LOCK) => Mode::AwaitingLock,
            (_, PROGRAM_BUFFER) => Mode::AwaitingCount,
            (_, READ_STATUS) => Mode::Status,
            (_, IDENTIFY) => Mode::Identity,
            (_, CLEAR_STATUS) => {
                self.errors = 0;
                Mode::Data
            }
            _ => Mode::Data,
        }
    }
}

impl BusDevice for VariableFlash {
    fn read(&mut self, offset: u64, data: &mut [u8]) {
        let from_both_chips = |value: u8| u32::from(value) * 0x1_0001;
        match self.mode {
            // Another CPU got here while the memory was away.
            Mode::Data => self.flash.rom.read(offset, data),
            // In each block: the maker, the model, and that it is unlocked.
            Mode::Identity => read_dwords(offset, data, |register| match register % BLOCK_SIZE as u64 {
                0 => from_both_chips(0x89),
                4 => from_both_chips(0x18),
                _ => 0,
            }),
            _ => read_dwords(offset, data, |_| from_both_chips(READY | self.errors)),
        }
    }

    fn write(&mut self, offset: u64, data: &[u8]) {
        let mode = std::mem::take(&mut self.mode);
        let showed_data = mode == Mode::Data;
        self.mode = self.next_mode(mode, offset, data);
        if (self.mode == Mode::Data) != showed_data {
            self.hypervisor.place_rom(self.address, (!showed_data).then_some(&self.flash.rom));
        }
    }
}
