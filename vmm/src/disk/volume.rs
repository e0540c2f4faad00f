//! Finds a disc's ISO 9660 (ECMA-119) and UDF (ECMA-167) volumes, and how long they say that it is.

use std::io;
use std::mem::offset_of;

use zerocopy::little_endian::{U16, U32};
use zerocopy::{FromBytes, IntoBytes};

use super::source::{Source, require_length};

const SECTOR_SIZE: u64 = 2048;
/// Both formats announce themselves in a run of descriptors, a sector each, that starts here.
pub(super) const FIRST_DESCRIPTOR: u64 = 16 * SECTOR_SIZE;
/// Far more than real discs have in one run.
const MAX_DESCRIPTORS: u64 = 64;

/// ECMA-119, section 8.4. The first two fields are those of every descriptor in the run.
#[derive(FromBytes, IntoBytes)]
#[repr(C)]
struct VolumeDescriptor {
    kind: u8,
    identifier: [u8; 5],
    _names: [u8; 74],
    blocks: U32,
    _set: [u8; 44],
    block_size: U16,
}

/// ECMA-167, section 3/7.2.
#[derive(FromBytes, IntoBytes)]
#[repr(C)]
struct Tag {
    identifier: U16,
    _checks: [u8; 10],
    location: U32,
}

/// ECMA-167, section 3/10.2.
#[derive(FromBytes, IntoBytes)]
#[repr(C)]
struct Anchor {
    tag: Tag,
    sequence_length: U32,
    sequence_block: U32,
}

/// ECMA-167, section 3/10.5.
#[derive(FromBytes, IntoBytes)]
#[repr(C)]
struct PartitionDescriptor {
    tag: Tag,
    _contents: [u8; 168],
    access_type: U32,
    first_block: U32,
    blocks: U32,
}

const _: () = assert!(offset_of!(VolumeDescriptor, blocks) == 80);
const _: () = assert!(offset_of!(VolumeDescriptor, block_size) == 128);
const _: () = assert!(offset_of!(PartitionDescriptor, access_type) == 184);

/// A file system on a disc.
pub(super) struct Volume {
    /// How many bytes the disc must have.
    pub(super) length: u64,
    /// What to call the volume in a message.
    required_by: &'static str,
}

impl Volume {
    /// Returns the longer volume, if there are both. Windows's discs keep their files in UDF,
    /// beside a token ISO 9660 volume.
    pub(super) fn find(source: &impl Source) -> io::Result<Option<Self>> {
        const PRIMARY: u8 = 1;
        let mut volumes = Vec::new();
        for index in 0..MAX_DESCRIPTORS {
            let offset = FIRST_DESCRIPTOR + index * SECTOR_SIZE;
            let descriptor: VolumeDescriptor = source.read_obj(offset)?;
            match &descriptor.identifier {
                b"CD001" if descriptor.kind == PRIMARY => {
                    let blocks = u64::from(descriptor.blocks.get());
                    let length = blocks * u64::from(descriptor.block_size.get());
                    volumes.push(Self {
                        length: length.max(offset + SECTOR_SIZE),
                        required_by: "its ISO 9660 volume",
                    });
                }
                // UDF's part of the run starts here.
                b"BEA01" => volumes.push(Self {
                    length: udf_length(source)?,
                    required_by: "its UDF volume",
                }),
                b"CD001" | b"CDW02" | b"BOOT2" => {}
                _ => break,
            }
        }
        Ok(volumes.into_iter().max_by_key(|volume| volume.length))
    }

    pub(super) fn require_whole(&self, source: &impl Source) -> io::Result<()> {
        require_length(source, self.length, self.required_by)
    }
}

/// UDF does not record its block size, so this looks for the anchor at each.
fn udf_length(source: &impl Source) -> io::Result<u64> {
    const ANCHOR_BLOCK: u32 = 256;
    const ANCHOR: u16 = 2;
    for block_size in [SECTOR_SIZE, 512, 1024, 4096] {
        let anchor: Anchor = source.read_obj(u64::from(ANCHOR_BLOCK) * block_size)?;
        if anchor.tag.identifier == ANCHOR && anchor.tag.location == ANCHOR_BLOCK {
            return udf_length_from(source, &anchor, block_size);
        }
    }
    // The disc must at least reach the place of its anchor.
    Ok(u64::from(ANCHOR_BLOCK + 1) * SECTOR_SIZE)
}

/// How far the anchor's descriptors, and the partitions that they describe, reach.
fn udf_length_from(source: &impl Source, anchor: &Anchor, block_size: u64) -> io::Result<u64> {
    const PARTITION: u16 = 5;
    const TERMINATOR: u16 = 8;
    /// Such a partition spans the blank part of its disc too, which an image leaves out.
    const WRITE_ONCE: u32 = 2;

    let first = u64::from(anchor.sequence_block.get());
    let count = u64::from(anchor.sequence_length.get()) / block_size;
    let mut blocks = 0;
    for block in first..first + count.min(MAX_DESCRIPTORS) {
        blocks = blocks.max(block + 1);
        let descriptor: PartitionDescriptor = source.read_obj(block * block_size)?;
        match descriptor.tag.identifier.get() {
            PARTITION if descriptor.access_type != WRITE_ONCE => {
                let start = u64::from(descriptor.first_block.get());
                blocks = blocks.max(start + u64::from(descriptor.blocks.get()));
            }
            TERMINATOR => break,
            _ => {}
        }
    }
    Ok(blocks * block_size)
}
