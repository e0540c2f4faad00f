//! Loads an ARM64 Linux kernel, by the rules of its `Documentation/arch/arm64/booting.rst`.

use vm_memory::{Bytes, GuestAddress, GuestMemoryMmap};
use zerocopy::FromBytes;

use crate::device_tree::{self, Reader};
use crate::{Description, Entry, Error, Kernel};

/// The kernel's alignment, and also the most that a device tree may take.
const BLOCK: u64 = 2 << 20;

#[derive(FromBytes)]
#[repr(C)]
struct ImageHeader {
    _code: u64,
    text_offset: u64,
    /// With the memory that it needs beyond the file.
    image_size: u64,
    _flags_and_reserved: [u64; 4],
    magic: [u8; 4],
}

/// From the start of RAM: the device tree, the kernel, and the RAM disk.
pub fn load(
    memory: &GuestMemoryMmap,
    machine: &Description,
    kernel: &Kernel,
) -> Result<Entry, Error> {
    let (
        layout,
        Kernel {
            image: kernel,
            initrd,
            cmdline,
        },
    ) = (&machine.layout, kernel);
    let header = ImageHeader::read_from_prefix(kernel)
        .ok()
        .map(|(header, _)| header);
    let header = header.filter(|header| header.magic == *b"ARMd" && header.text_offset < BLOCK);
    let header = header.ok_or(Error::Malformed(
        "the kernel, which must be an uncompressed ARM64 image,",
    ))?;
    let start = layout.ram.start + BLOCK + header.text_offset;
    let end = start
        .checked_add(header.image_size.max(kernel.len() as u64))
        .filter(|&end| end <= layout.ram.end);
    let initrd_start = end.ok_or(Error::TooLittleMemory)?.next_multiple_of(BLOCK);

    memory.write_slice(kernel, GuestAddress(start))?;
    memory.write_slice(initrd, GuestAddress(initrd_start))?;
    let reader = Reader::Linux {
        cmdline,
        initrd: initrd_start..initrd_start + initrd.len() as u64,
    };
    memory.write_slice(
        &device_tree::describe(machine, reader)?,
        GuestAddress(layout.ram.start),
    )?;
    Ok(Entry::Linux {
        start,
        device_tree: layout.ram.start,
    })
}
