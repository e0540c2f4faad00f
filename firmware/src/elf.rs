//! Loads a statically linked, 64-bit ELF program, which is what the test image is. The names of the
//! fields are those of the System V ABI.

use vm_memory::{Bytes, GuestAddress, GuestMemoryMmap};
use zerocopy::FromBytes;

use crate::Error;

const MALFORMED: Error = Error::Malformed("the program");

/// The type of a segment that is loaded into memory.
const PT_LOAD: u32 = 1;

/// `Elf64_Ehdr`, up to the fields that describe sections.
#[derive(FromBytes)]
#[repr(C)]
struct FileHeader {
    e_ident: [u8; 16],
    e_type: u16,
    e_machine: u16,
    e_version: u32,
    e_entry: u64,
    e_phoff: usize,
    e_shoff: usize,
    e_flags: u32,
    e_ehsize: u16,
    e_phentsize: u16,
    e_phnum: u16,
}

/// `Elf64_Phdr`, up to its alignment.
#[derive(FromBytes)]
#[repr(C)]
struct ProgramHeader {
    p_type: u32,
    p_flags: u32,
    p_offset: usize,
    p_vaddr: u64,
    p_paddr: u64,
    p_filesz: usize,
    p_memsz: u64,
}

/// Where a program is in guest memory.
pub(crate) struct Loaded {
    pub(crate) entry: u64,
    /// The first address after its last segment.
    pub(crate) end: u64,
}

/// Copies the program into guest memory. That memory must be all zeros, as nothing here clears the
/// part of a segment that is not in the file.
pub(crate) fn load(file: &[u8], memory: &GuestMemoryMmap) -> Result<Loaded, Error> {
    let (header, _) = FileHeader::read_from_prefix(file).map_err(|_| MALFORMED)?;
    let table = file.get(header.e_phoff..).ok_or(MALFORMED)?;
    let entry_size = usize::from(header.e_phentsize.max(1));

    let mut end = 0;
    for entry in table.chunks(entry_size).take(header.e_phnum.into()) {
        let (segment, _) = ProgramHeader::read_from_prefix(entry).map_err(|_| MALFORMED)?;
        if segment.p_type != PT_LOAD {
            continue;
        }
        let rest = file.get(segment.p_offset..).ok_or(MALFORMED)?;
        let bytes = rest.get(..segment.p_filesz).ok_or(MALFORMED)?;
        memory.write_slice(bytes, GuestAddress(segment.p_vaddr))?;
        end = end.max(segment.p_vaddr + segment.p_memsz);
    }

    Ok(Loaded {
        entry: header.e_entry,
        end,
    })
}
