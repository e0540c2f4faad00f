//! Flash with Intel's command set: on ARM64 two 16-bit chips side by side, and on x86-64 one of 8
//! bits.
//!
//! While a bank shows its data, the guest reads it as memory. A command takes that memory away, so
//! that reads of the status come to us. Editing the page instead would not do: firmware maps it
//! uncached, and could miss our stores.

use std::sync::Arc;

use despina_firmware::Architecture;

use super::backlog::Change;
use super::{Flash, Rom};
use crate::registers::{BusDevice, flag, read_dwords};
use crate::{Hypervisor, Room};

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

struct Chips {
    block_size: usize,
    /// Has a one in each byte of a word through which a chip answers.
    lanes: u32,
    /// At first, and after it is cleared.
    idle_status: u8,
}

impl Chips {
    fn of(architecture: Architecture) -> Self {
        match architecture {
            Architecture::Arm64 => Self {
                block_size: 256 << 10,
                lanes: 0x0001_0001,
                idle_status: READY,
            },
            // OVMF takes any other status for a sign that this is not flash, and then keeps its
            // variables in RAM.
            Architecture::X86_64 => Self {
                block_size: 4 << 10,
                lanes: 0x0101_0101,
                idle_status: 0,
            },
        }
    }
}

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
    room: Room,
    mode: Mode,
    chips: Chips,
    status: u8,
}

impl VariableFlash {
    pub(crate) fn new(
        flash: Flash,
        address: u64,
        hypervisor: Arc<dyn Hypervisor>,
        room: Room,
    ) -> Self {
        hypervisor.place_rom(address, Some(&flash.rom));
        let chips = Chips::of(flash.rom.architecture);
        Self {
            flash,
            address,
            hypervisor,
            room,
            mode: Mode::Data,
            status: chips.idle_status,
            chips,
        }
    }

    fn change(&mut self, change: Change, error: u8) -> Mode {
        let outcome = self.flash.change(change, &self.room);
        self.report(flag(outcome.is_err(), error))
    }

    /// The chips are busy while a change waits for room on the host's disk.
    fn poll_status(&mut self) -> u8 {
        let is_ready = self.flash.retry();
        self.status |= flag(self.flash.take_late_failure(), ERASE_ERROR | PROGRAM_ERROR);
        if is_ready {
            self.status
        } else {
            self.status & !READY
        }
    }

    fn report(&mut self, errors: u8) -> Mode {
        self.status |= READY | errors;
        Mode::Status
    }

    fn next_mode(&mut self, mode: Mode, offset: u64, data: &[u8]) -> Mode {
        let byte = |index: usize| data.get(index).copied().unwrap_or(0);
        match (mode, byte(0)) {
            (Mode::AwaitingWord, _) => self.change(
                Change::Program {
                    offset,
                    bytes: data.to_vec(),
                },
                PROGRAM_ERROR,
            ),
            (Mode::AwaitingErase, CONFIRM) => {
                let size = self.chips.block_size;
                self.change(
                    Change::Erase {
                        offset: offset - offset % size as u64,
                        size,
                    },
                    ERASE_ERROR,
                )
            }
            // No block is ever locked.
            (Mode::AwaitingLock, _) => Mode::Status,
            (Mode::AwaitingCount, low) => match usize::from(u16::from_le_bytes([low, byte(1)])) + 1
            {
                words_left @ ..=MAX_BUFFERED_WORDS => Mode::Buffering {
                    words_left,
                    start: None,
                    bytes: Vec::new(),
                },
                _ => self.report(PROGRAM_ERROR),
            },
            (
                Mode::Buffering {
                    words_left: 0,
                    start: Some(start),
                    bytes,
                },
                CONFIRM,
            ) => self.change(
                Change::Program {
                    offset: start,
                    bytes,
                },
                PROGRAM_ERROR,
            ),
            (
                Mode::Buffering {
                    words_left: words_left @ 1..,
                    start,
                    mut bytes,
                },
                _,
            ) if start.is_none_or(|start| offset == start + bytes.len() as u64) => {
                bytes.extend(data);
                Mode::Buffering {
                    words_left: words_left - 1,
                    start: start.or(Some(offset)),
                    bytes,
                }
            }
            (Mode::AwaitingErase | Mode::Buffering { .. }, _) => {
                self.report(ERASE_ERROR | PROGRAM_ERROR)
            }
            (_, command) if PROGRAM.contains(&command) => Mode::AwaitingWord,
            (_, ERASE) => Mode::AwaitingErase,
            (_, LOCK) => Mode::AwaitingLock,
            (_, PROGRAM_BUFFER) => Mode::AwaitingCount,
            (_, READ_STATUS) => Mode::Status,
            (_, IDENTIFY) => Mode::Identity,
            (_, CLEAR_STATUS) => {
                self.status = self.chips.idle_status;
                Mode::Data
            }
            _ => Mode::Data,
        }
    }
}

impl BusDevice for VariableFlash {
    fn read(&mut self, offset: u64, data: &mut [u8]) {
        let lanes = self.chips.lanes;
        let from_each_chip = |value: u8| u32::from(value) * lanes;
        match self.mode {
            // Another CPU got here while the memory was away.
            Mode::Data => self.flash.rom.read(offset, data),
            // In each block: the maker, the model, and that it is unlocked.
            Mode::Identity => read_dwords(offset, data, |register| {
                match register % self.chips.block_size as u64 {
                    0 => from_each_chip(0x89),
                    4 => from_each_chip(0x18),
                    _ => 0,
                }
            }),
            _ => {
                let status = self.poll_status();
                read_dwords(offset, data, |_| from_each_chip(status));
            }
        }
    }

    fn write(&mut self, offset: u64, data: &[u8]) {
        let mode = std::mem::take(&mut self.mode);
        let showed_data = mode == Mode::Data;
        self.mode = self.next_mode(mode, offset, data);
        if (self.mode == Mode::Data) != showed_data {
            self.hypervisor
                .place_rom(self.address, (!showed_data).then_some(&self.flash.rom));
        }
    }
}
