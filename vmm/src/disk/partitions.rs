//! What a disk's partition table says about the disk (UEFI 2.10, chapter 5).

use std::io;
use std::mem::offset_of;

use zerocopy::little_endian::U64;
use zerocopy::{FromBytes, IntoBytes};

use super::source::Source;

/// Section 5.2.1.
#[derive(FromBytes, IntoBytes)]
#[repr(C)]
struct MasterBootRecord {
    _boot_code_and_id: [u8; 446],
    partitions: [PartitionRecord; 4],
    signature: [u8; 2],
}

const _: () = assert!(size_of::<MasterBootRecord>() == 512);

#[derive(FromBytes, IntoBytes)]
#[repr(C)]
struct PartitionRecord {
    boot_indicator: u8,
    _type_and_extent: [u8; 15],
}

/// The start of a GUID partition table's header (section 5.3.2).
#[derive(FromBytes, IntoBytes)]
#[repr(C)]
struct GptHeader {
    signature: [u8; 8],
    _revision_size_and_checksum: [u8; 16],
    _my_lba: U64,
    alternate_lba: U64,
}

const _: () = assert!(offset_of!(GptHeader, alternate_lba) == 32);

/// Whether the disk starts with a master boot record.
pub(super) fn has_boot_sector(source: &impl Source) -> io::Result<bool> {
    let record: MasterBootRecord = source.read_obj(0)?;
    let is_valid = |partition: &PartitionRecord| matches!(partition.boot_indicator, 0 | 0x80);
    Ok(record.signature == [0x55, 0xaa] && record.partitions.iter().all(is_valid))
}

/// The disk's length by its GUID partition table, which ends the disk with a second header.
pub(super) fn length_by_gpt(source: &impl Source) -> io::Result<Option<u64>> {
    // Without its protective record, a table is a leftover that nothing reads.
    if !has_boot_sector(source)? {
        return Ok(None);
    }

    // The header is in the second block, and an image does not say how large its blocks are.
    for block_size in [512, 4096] {
        let header: GptHeader = source.read_obj(block_size)?;
        if header.signature == *b"EFI PART" {
            let blocks = header.alternate_lba.get().saturating_add(1);
            return Ok(Some(blocks.saturating_mul(block_size)));
        }
    }
    Ok(None)
}
