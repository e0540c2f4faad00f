//! The commands of `etc/table-loader`, with which firmware places files in memory and links them.

use std::ops::Range;

use crate::dword;
use crate::uefi::file_name;

const COMMAND_SIZE: usize = 128;
const ALLOCATE: u32 = 1;
const ADD_POINTER: u32 = 2;
const ADD_CHECKSUM: u32 = 3;

#[derive(Clone, Copy)]
pub(super) enum Zone {
    High = 1,
    /// Where a PC's operating system would search for it.
    Legacy = 2,
}

#[derive(Default)]
pub(super) struct Loader(Vec<u8>);

impl Loader {
    fn push(&mut self, mut command: Vec<u8>) {
        command.resize(COMMAND_SIZE, 0);
        self.0.extend(command);
    }

    pub(super) fn allocate(&mut self, file: &str, alignment: u32, zone: Zone) {
        self.push(fields![ALLOCATE, file_name(file), alignment, zone as u8]);
    }

    /// Adds the address of `target` to the 64 bits at an offset in `file`.
    pub(super) fn add_pointer(&mut self, file: &str, offset: usize, target: &str) {
        self.push(fields![
            ADD_POINTER,
            file_name(file),
            file_name(target),
            dword(offset),
            8_u8
        ]);
    }

    /// Sets the byte at an offset, so that a range sums to zero. The range's pointers must have
    /// been added.
    pub(super) fn add_checksum(&mut self, file: &str, offset: usize, range: Range<usize>) {
        self.push(fields![
            ADD_CHECKSUM,
            file_name(file),
            dword(offset),
            dword(range.start),
            dword(range.len())
        ]);
    }

    pub(super) fn finish(self) -> Vec<u8> {
        self.0
    }
}
