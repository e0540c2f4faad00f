//! The chunk that describes a shader's classes. DXVK 3 allocates by its counts before it reads what
//! they count.

use super::error::{ErrorKind, Quantity, ShaderError};
use super::reader::{Reader, WORD};
use super::subroutines::INTERFACE_SLOTS;

const MAX_CLASSES: u32 = 4096;
/// Each record begins with its name's offset.
const TYPE_SIZE: usize = 12;
const INSTANCE_SIZE: usize = 16;

pub(crate) fn check(chunk: Reader<'_>) -> Result<(), ShaderError> {
    { chunk }.item(|header| {
        let (instances, types, slots) = (header.word()?, header.word()?, header.word()?);
        Quantity::ClassCount
            .require(instances.max(types) <= MAX_CLASSES && slots <= INTERFACE_SLOTS)?;
        header.take(2 * WORD)?;
        let (mut records, mut slot_records) =
            (chunk.after(header.word()?)?, chunk.after(header.word()?)?);
        for size in (0..types)
            .map(|_| TYPE_SIZE)
            .chain((0..instances).map(|_| INSTANCE_SIZE))
        {
            chunk.name_at(records.take(size)?.word()?)?;
        }
        (0..slots).try_for_each(|_| -> Result<(), ErrorKind> {
            let types_in_slot = slot_records.take(4 * WORD)?.after(4)?.word()?;
            Quantity::ClassCount.require(types_in_slot <= MAX_CLASSES)
        })
    })
}
