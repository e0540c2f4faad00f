//! The controller's registers (High Definition Audio 1.0a, section 3.3), which drivers access at
//! every width.

use crate::registers::{read_registers, write_registers};

/// As in QEMU. The inputs come first, and have no codec behind them.
pub(super) const STREAMS: u64 = 8;
pub(super) const FIRST_OUTPUT: u64 = 4;
const SIZE: usize = 0x180;

/// A register's offset and its width in bytes.
#[derive(Clone, Copy)]
pub(super) struct Register(u64, usize);

const CAPABILITIES: Register = Register(0x00, 8);
pub(super) const CONTROL: Register = Register(0x08, 4);
pub(super) const WAKE_ENABLE: Register = Register(0x0c, 2);
pub(super) const CODEC_CHANGES: Register = Register(0x0e, 2);
pub(super) const INTERRUPT_ENABLE: Register = Register(0x20, 4);
pub(super) const INTERRUPT_STATUS: Register = Register(0x24, 4);
pub(super) const WALL_CLOCK: Register = Register(0x30, 4);
pub(super) const HELD_STREAMS: Register = Register(0x38, 4);
pub(super) const COMMANDS: Register = Register(0x40, 8);
pub(super) const COMMANDS_WRITTEN: Register = Register(0x48, 2);
pub(super) const COMMANDS_READ: Register = Register(0x4a, 2);
pub(super) const COMMANDS_CONTROL: Register = Register(0x4c, 1);
const COMMANDS_SIZE: Register = Register(0x4e, 1);
pub(super) const RESPONSES: Register = Register(0x50, 8);
pub(super) const RESPONSES_WRITTEN: Register = Register(0x58, 2);
const RESPONSES_AN_INTERRUPT: Register = Register(0x5a, 2);
pub(super) const RESPONSES_CONTROL: Register = Register(0x5c, 1);
pub(super) const RESPONSES_STATUS: Register = Register(0x5d, 1);
const RESPONSES_SIZE: Register = Register(0x5e, 1);
pub(super) const POSITIONS: Register = Register(0x70, 8);

// Those of the first stream.
pub(super) const STREAM_CONTROL: Register = Register(0x80, 3);
pub(super) const STREAM_STATUS: Register = Register(0x83, 1);
pub(super) const POSITION: Register = Register(0x84, 4);
pub(super) const CYCLE_LENGTH: Register = Register(0x88, 4);
pub(super) const LAST_BUFFER: Register = Register(0x8c, 2);
const FIFO_SIZE: Register = Register(0x90, 2);
const FORMAT: Register = Register(0x92, 2);
pub(super) const BUFFERS: Register = Register(0x98, 8);

/// In a ring's pointer.
pub(super) const RESET_POINTER: u64 = 1 << 15;

/// A register, what it starts as, the bits that can be written, and those that a one clears.
type Rule = (Register, u64, u64, u64);

const ALIGNED: u64 = !0x7f;
const ONLY_256_ENTRIES: u64 = 0x42;

const RULES: [Rule; 18] = [
    // Four streams each way and 64-bit addresses; version 1.0; and the link's payloads.
    (CAPABILITIES, 0x001d_003c_0100_4401, 0, 0),
    (CONTROL, 0, 0x101, 0),
    (WAKE_ENABLE, 0, 0x7fff, 0),
    (CODEC_CHANGES, 0, 0, 0x7fff),
    (INTERRUPT_ENABLE, 0, 0xc000_00ff, 0),
    (HELD_STREAMS, 0, 0xff, 0),
    (COMMANDS, 0, ALIGNED, 0),
    (COMMANDS_WRITTEN, 0, 0xff, 0),
    (COMMANDS_READ, 0, RESET_POINTER, 0),
    (COMMANDS_CONTROL, 0, 0b11, 0),
    (COMMANDS_SIZE, ONLY_256_ENTRIES, 0, 0),
    (RESPONSES, 0, ALIGNED, 0),
    (RESPONSES_WRITTEN, 0, RESET_POINTER, 0),
    (RESPONSES_AN_INTERRUPT, 0, 0xff, 0),
    (RESPONSES_CONTROL, 0, 0b111, 0),
    (RESPONSES_STATUS, 0, 0, 0b101),
    (RESPONSES_SIZE, ONLY_256_ENTRIES, 0, 0),
    (POSITIONS, 0, ALIGNED | 1, 0),
];

const STREAM_RULES: [Rule; 8] = [
    (STREAM_CONTROL, 0, 0xf7_001f, 0),
    // Its FIFO is always ready.
    (STREAM_STATUS, 0x20, 0, 0x1c),
    (POSITION, 0, 0, 0),
    (CYCLE_LENGTH, 0, 0xffff_ffff, 0),
    (LAST_BUFFER, 0, 0xff, 0),
    (FIFO_SIZE, 0xff, 0, 0),
    (FORMAT, 0, 0x7f7f, 0),
    (BUFFERS, 0, ALIGNED, 0),
];

impl Register {
    pub(super) fn of(self, stream: u64) -> Self {
        Self(self.0 + 0x20 * stream, self.1)
    }
}

fn stream_rules(stream: u64) -> impl Iterator<Item = Rule> {
    STREAM_RULES
        .into_iter()
        .map(move |(register, start, writable, cleared)| {
            (register.of(stream), start, writable, cleared)
        })
}

fn all_rules() -> impl Iterator<Item = Rule> {
    RULES.into_iter().chain((0..STREAMS).flat_map(stream_rules))
}

pub(super) struct Registers([u8; SIZE]);

impl Registers {
    pub(super) fn new() -> Self {
        let mut registers = Self([0; SIZE]);
        all_rules().for_each(|(register, start, ..)| registers.set(register, start));
        registers
    }

    /// Its control, status and position. The rest stay, as in QEMU.
    pub(super) fn reset_stream(&mut self, stream: u64) {
        stream_rules(stream)
            .take(3)
            .for_each(|(register, start, ..)| self.set(register, start));
    }

    pub(super) fn get(&self, Register(offset, width): Register) -> u64 {
        let mut bytes = [0; 8];
        self.read(offset, &mut bytes[..width]);
        u64::from_le_bytes(bytes)
    }

    pub(super) fn has(&self, register: Register, flags: u64) -> bool {
        self.get(register) & flags != 0
    }

    pub(super) fn set(&mut self, Register(offset, width): Register, value: u64) {
        write_registers(&mut self.0, offset, &value.to_le_bytes()[..width]);
    }

    pub(super) fn raise(&mut self, register: Register, flags: u64) {
        self.set(register, self.get(register) | flags);
    }

    pub(super) fn read(&self, offset: u64, data: &mut [u8]) {
        read_registers(&self.0, offset, data);
    }

    /// As the guest does.
    pub(super) fn write(&mut self, offset: u64, data: &[u8]) {
        for (address, &byte) in (offset..).zip(data) {
            let covers = |(Register(start, width), ..): &Rule| {
                (*start..start + *width as u64).contains(&address)
            };
            let Some((register, _, writable, cleared)) = all_rules().find(covers) else {
                continue;
            };
            let shift = 8 * (address - register.0);
            let (value, writable) = (u64::from(byte) << shift, writable & 0xff << shift);
            self.set(
                register,
                self.get(register) & !writable & !(value & cleared) | value & writable,
            );
        }
    }
}
