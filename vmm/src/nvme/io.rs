//! The commands that reach the disk (chapter 6). They run with no lock held.

use std::io;
use std::ops::Range;
use std::sync::Arc;

use despina_renderer::guest_warn;
use vm_memory::GuestMemoryMmap;
use zerocopy::IntoBytes;

use super::NAMESPACE;
use super::prp::Buffers;
use super::spec::{ALL_NAMESPACES, Command, Status, require};
use crate::DiskSpace;
use crate::disk::Disk;
use crate::registers::{bits, byte, join_halves};

/// Blocks have 512 bytes, as in images made under QEMU.
pub(super) const BLOCK_SHIFT: u8 = 9;

const FLUSH: u8 = 0x00;
const WRITE: u8 = 0x01;
const READ: u8 = 0x02;
const WRITE_ZEROES: u8 = 0x08;
const DATASET_MANAGEMENT: u8 = 0x09;

/// For the health log.
#[derive(Default)]
pub(super) struct Totals {
    pub(super) reads: u64,
    pub(super) writes: u64,
    pub(super) blocks_read: u64,
    pub(super) blocks_written: u64,
}

impl Totals {
    pub(super) fn count(&mut self, command: &Command) {
        let (commands, blocks) = match command.opcode {
            READ => (&mut self.reads, &mut self.blocks_read),
            WRITE => (&mut self.writes, &mut self.blocks_written),
            _ => return,
        };
        *commands += 1;
        *blocks += block_count(command);
    }
}

fn block_count(command: &Command) -> u64 {
    u64::from(bits(command.arguments[2], 0, 16)) + 1
}

fn byte_range(disk: &Disk, first_block: u64, blocks: u64) -> Result<Range<u64>, Status> {
    let end = first_block
        .checked_add(blocks)
        .filter(|&end| end <= disk.size() >> BLOCK_SHIFT);
    end.map(|end| first_block << BLOCK_SHIFT..end << BLOCK_SHIFT)
        .ok_or(Status::LBA_OUT_OF_RANGE)
}

fn read_failed(cause: io::Error) -> Status {
    guest_warn!("a disk cannot be read: {cause}");
    Status::UNRECOVERED_READ_ERROR
}

/// A disk whose writes wait if the host has no room for them.
pub(super) struct Medium {
    pub(super) disk: Arc<Disk>,
    pub(super) disk_space: DiskSpace,
}

impl Medium {
    pub(super) fn flush(&self) -> Result<(), Status> {
        self.change(|| self.disk.flush())
    }

    fn change(&self, attempt: impl FnMut() -> io::Result<()>) -> Result<(), Status> {
        // The disk tells the user of a failure.
        self.disk_space
            .retry(self.disk.path(), attempt)
            .map_err(|_| Status::WRITE_FAULT)
    }
}

pub(super) fn run(
    command: &Command,
    medium: &Medium,
    memory: &GuestMemoryMmap,
    has_write_cache: bool,
) -> Result<(), Status> {
    let disk = &medium.disk;
    require(command.flags == 0, Status::INVALID_FIELD)?;
    let is_ours = command.namespace == NAMESPACE
        || (command.opcode, command.namespace) == (FLUSH, ALL_NAMESPACES);
    require(is_ours, Status::INVALID_NAMESPACE)?;
    let range = byte_range(
        disk,
        join_halves([command.arguments[0], command.arguments[1]]),
        block_count(command),
    );
    let buffers = || Buffers::new(memory, command, block_count(command) << BLOCK_SHIFT);
    let forces_unit_access = bits(command.arguments[2], 30, 1) == 1;
    let settle = |()| {
        if forces_unit_access || !has_write_cache {
            medium.flush()
        } else {
            Ok(())
        }
    };
    match command.opcode {
        READ => {
            let (buffers, range) = (buffers()?, range?);
            // It must come from the medium, so what is cached goes there first (section 6.9).
            if forces_unit_access {
                medium.flush()?;
            }
            disk.read_to_guest(&buffers.0, range.start)
                .map_err(read_failed)
        }
        FLUSH => medium.flush(),
        WRITE | WRITE_ZEROES | DATASET_MANAGEMENT if disk.is_read_only() => {
            Err(Status::WRITE_PROTECTED)
        }
        WRITE => {
            let (buffers, range) = (buffers()?, range?);
            medium
                .change(|| disk.write_from_guest(&buffers.0, range.start))
                .and_then(settle)
        }
        WRITE_ZEROES => {
            let range = range?;
            medium
                .change(|| disk.write_zeros(range.clone()))
                .and_then(settle)
        }
        DATASET_MANAGEMENT => discard(command, medium, memory),
        _ => Err(Status::INVALID_OPCODE),
    }
}

fn discard(command: &Command, medium: &Medium, memory: &GuestMemoryMmap) -> Result<(), Status> {
    let disk = &medium.disk;
    // The other attributes are hints.
    if bits(command.arguments[1], 2, 1) == 0 {
        return Ok(());
    }
    let mut list = vec![[0_u32; 4]; usize::from(byte(command.arguments[0], 0)) + 1];
    Buffers::new(memory, command, list.as_bytes().len() as u64)?.copy_to(list.as_mut_bytes());
    let range = |[_, blocks, low, high]: [u32; 4]| {
        byte_range(disk, join_halves([low, high]), blocks.into())
    };
    let ranges: Vec<_> = list.into_iter().map(range).collect::<Result<_, _>>()?;
    for range in ranges {
        medium.change(|| disk.discard(range.clone()))?;
    }
    Ok(())
}
