//! What a disk's partition table says about the disk (UEFI 2.10, chapter 5).

use std::io;

use zerocopy::little_endian::U64;

use super::source::Source;

/// Whether it starts with a master boot record.
pub(super) fn has_boot_sector(source: &impl Source) -> io::Result<bool> {
    const RECORDS: u64 = 446;
    const SIGNATURE: u64 = 510;
    let records: [[u8; 16]; 4] = source.get(RECORDS)?;
    let has_boot_indicators = records.iter().all(|record| matches!(record[0], 0 | 0x80));
    Ok(has_boot_indicators && source.has(b"\x55\xaa", SIGNATURE)?)
}

/// The disk's length by its GUID partition table, which ends it with a second header.
pub(super) fn length_by_gpt(source: &impl Source) -> io::Result<Option<u64>> {
    const ALTERNATE_LBA: u64 = 32;
    // Without its protective record, a table is a leftover that nothing reads.
    if !has_boot_sector(source)? {
        return Ok(None);
    }
    // The header is in the second block.
    for block_size in [512, 4096] {
        if source.has(b"EFI PART", block_size)? {
            let last_block = source.get::<U64>(block_size + ALTERNATE_LBA)?.get();
            return Ok(Some(
                last_block.saturating_add(1).saturating_mul(block_size),
            ));
        }
    }
    Ok(None)
}
