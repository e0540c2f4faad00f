//! Loads a statically linked, 64-bit ELF program.

use vm_memory::{Bytes, GuestAddress, GuestMemoryMmap};
use zerocopy::FromBytes;

use crate::Error;

const LOAD: u32 = 1;

#[derive(FromBytes)]
#[repr(C)]
struct FileHeader {
    _identity_and_kind: [u8; 24],
    entry: u64,
    segments_offset: usize,
    _sections_and_flags: [u8; 14],
    segment_size: u16,
    segment_count: u16,
}

#[derive(FromBytes)]
#[repr(C)]
struct Segment {
    kind: u32,
    _flags: u32,
    offset: usize,
    address: u64,
    _physical_address: u64,
    file_size: usize,
    memory_size: u64,
}

pub(crate) struct Loaded {
    pub(crate) entry: u64,
    pub(crate) end: u64,
}

/// The memory must be all zeros.
pub(crate) fn load(file: &[u8], memory: &GuestMemoryMmap) -> Result<Loaded, Error> {
    let malformed = || Error::Malformed("the program");
    let (header, _) = FileHeader::read_from_prefix(file).map_err(|_| malformed())?;
    let table = file.get(header.segments_offset..).ok_or_else(malformed)?;
    let mut end = 0;
    for entry in table
        .chunks(header.segment_size.max(1).into())
        .take(header.segment_count.into())
    {
        let (segment, _) = Segment::read_from_prefix(entry).map_err(|_| malformed())?;
        if segment.kind == LOAD {
            let bytes = file
                .get(segment.offset..)
                .and_then(|rest| rest.get(..segment.file_size))
                .ok_or_else(malformed)?;
            memory.write_slice(bytes, GuestAddress(segment.address))?;
            end = end.max(segment.address + segment.memory_size);
        }
    }
    Ok(Loaded {
        entry: header.entry,
        end,
    })
}
