//! The chunk that describes a shader's classes, for dynamic linkage.
//!
//! DXVK 3 allocates by the chunk's counts before it reads what they count. Nothing here needs the
//! chunk's contents, so it is only walked, to see that they are there.

use super::reader::Reader;
use crate::error::{ErrorKind, Quantity, ensure_in_range};
use crate::spec::limits::INTERFACE_SLOTS;
use crate::spec::token::WORD;

const MAX_CLASSES: u32 = 4096;

// The sizes of the records. Those of types and of instances start with the offset of a name.
const TYPE_SIZE: usize = 12;
const INSTANCE_SIZE: usize = 16;
const SLOT_SIZE: usize = 16;
/// Where a slot's record says how many types the slot may hold.
const SLOT_TYPE_COUNT_OFFSET: u32 = 4;

pub(super) fn check(chunk: Reader<'_>) -> Result<(), ErrorKind> {
    let mut header = chunk;
    let instance_count = header.word()?;
    let type_count = header.word()?;
    let slot_count = header.word()?;
    ensure_in_range(instance_count <= MAX_CLASSES, Quantity::ClassCount)?;
    ensure_in_range(type_count <= MAX_CLASSES, Quantity::ClassCount)?;
    ensure_in_range(slot_count <= INTERFACE_SLOTS, Quantity::ClassCount)?;

    // The next two words lead to no allocation.
    header.take(2 * WORD)?;
    // The records of the instances follow those of the types.
    let mut records = chunk.at(header.word()?)?;
    let mut slots = chunk.at(header.word()?)?;

    for (count, size) in [(type_count, TYPE_SIZE), (instance_count, INSTANCE_SIZE)] {
        for _ in 0..count {
            let name_offset = records.take(size)?.word()?;
            chunk.name_at(name_offset)?;
        }
    }
    for _ in 0..slot_count {
        let slot = slots.take(SLOT_SIZE)?;
        let types_in_slot = slot.at(SLOT_TYPE_COUNT_OFFSET)?.word()?;
        ensure_in_range(types_in_slot <= MAX_CLASSES, Quantity::ClassCount)?;
    }
    Ok(())
}
