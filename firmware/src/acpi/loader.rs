//! The commands of `etc/table-loader`, with which firmware places files in memory and links them.
//! The format is QEMU's, and EDK2 has it in `OvmfPkg/Include/IndustryStandard/QemuLoader.h`.

use std::ops::Range;

use zerocopy::{Immutable, IntoBytes};

use crate::fw_cfg::{FileName, file_name};
use crate::numbers::saturating_u32;

/// Every command is padded to this size. It starts with its type, and its arguments follow.
const COMMAND_SIZE: usize = 128;

const ALLOCATE: u32 = 1;
const ADD_POINTER: u32 = 2;
const ADD_CHECKSUM: u32 = 3;

/// The part of memory that a file is placed in.
#[derive(Clone, Copy, IntoBytes, Immutable)]
#[repr(u8)]
pub(super) enum Zone {
    High = 1,
    /// Just below 1 MiB, where a PC's operating system would search for the RSDP.
    FSegment = 2,
}

#[derive(IntoBytes, Immutable)]
#[repr(C, packed)]
struct Allocate {
    file: FileName,
    alignment: u32,
    zone: Zone,
}

#[derive(IntoBytes, Immutable)]
#[repr(C, packed)]
struct AddPointer {
    pointer_file: FileName,
    pointee_file: FileName,
    pointer_offset: u32,
    pointer_size: u8,
}

#[derive(IntoBytes, Immutable)]
#[repr(C, packed)]
struct AddChecksum {
    file: FileName,
    result_offset: u32,
    start: u32,
    length: u32,
}

/// The script so far. Firmware runs its commands in order.
#[derive(Default)]
pub(super) struct Loader {
    commands: Vec<u8>,
}

impl Loader {
    /// Reads a file into memory.
    pub(super) fn allocate(&mut self, file: &str, alignment: u32, zone: Zone) {
        let arguments = Allocate {
            file: file_name(file),
            alignment,
            zone,
        };
        self.push(ALLOCATE, arguments.as_bytes());
    }

    /// Adds the address of `pointee_file` to the 64 bits at an offset in `file`.
    pub(super) fn add_pointer(&mut self, file: &str, offset: usize, pointee_file: &str) {
        let arguments = AddPointer {
            pointer_file: file_name(file),
            pointee_file: file_name(pointee_file),
            pointer_offset: saturating_u32(offset),
            pointer_size: 8,
        };
        self.push(ADD_POINTER, arguments.as_bytes());
    }

    /// Sets the byte at an offset, so that a range sums to zero. The range's pointers must have
    /// been added before.
    pub(super) fn add_checksum(&mut self, file: &str, offset: usize, range: Range<usize>) {
        let arguments = AddChecksum {
            file: file_name(file),
            result_offset: saturating_u32(offset),
            start: saturating_u32(range.start),
            length: saturating_u32(range.len()),
        };
        self.push(ADD_CHECKSUM, arguments.as_bytes());
    }

    pub(super) fn finish(self) -> Vec<u8> {
        self.commands
    }

    fn push(&mut self, kind: u32, arguments: &[u8]) {
        let end = self.commands.len() + COMMAND_SIZE;
        self.commands.extend(kind.as_bytes());
        self.commands.extend(arguments);
        self.commands.resize(end, 0);
    }
}
